//! Every kind of file that tracetop reads or writes, against what other tools make of it.

#[path = "../heap/allocation.rs"]
mod allocation;
#[path = "../../examples/add-event/catalogue.rs"]
mod catalogue;
#[path = "../common/mod.rs"]
mod common;
mod inputs;
#[path = "../../benches/support/mod.rs"]
mod machine;
#[path = "../common/mutation.rs"]
mod mutation;
mod sched_text;
mod schedule;
mod support;
#[path = "../common/tools.rs"]
mod tools;

mod add_event;
mod android;
mod any_bytes;
mod binder;
mod captures;
mod cgroups;
mod clocks;
mod collector;
mod commands;
mod cut_off;
mod cut_outs;
mod device_trees;
mod diff;
mod disks;
mod event_text;
mod fault_retries;
mod faults;
mod filters;
mod frames;
mod frequencies;
mod input_cases;
mod interrupts;
mod intervals;
mod kernel_text;
mod kills;
mod limits;
mod markers;
mod metrics;
mod old_kernels;
mod packed;
mod packets;
mod perfetto_inputs;
mod perfetto_memory;
mod perfetto_reads_ours;
mod perfetto_traces;
mod phone;
mod ranges;
mod released;
mod resident;
mod reused_ids;
mod scheduling;
mod self_time;
mod series;
mod smaps;
mod stalls;
mod startups;
mod symbols;
mod text_forms;
mod text_lines;
mod text_peers;
mod thread_names;
mod thread_states;
mod timeline;
mod timeline_perfetto;
mod trace_cmd;
mod trace_dat_buffers;
mod trace_dat_memory;
mod trace_dat_times;
mod track_events;
mod triggers;
mod truncated;
mod unseen;
mod variable_fields;
mod waking_flags;
mod why;
mod why_properties;

use common::in_project;
