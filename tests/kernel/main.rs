//! tracetop on a real kernel. `tests/kernel/run` boots one and runs these in it.

#[path = "../common/mod.rs"]
mod common;
mod support;

mod atrace;
mod cgroups;
mod dashboard;
mod diff;
mod disks;
mod doctor;
mod endings;
mod event_text;
mod figures;
mod functions;
mod interference;
mod interrupts;
mod kills;
mod machine;
mod memory;
mod neighbours;
mod on_host;
mod output_file;
mod phone;
mod programs;
mod recording;
mod sampler;
mod secrets;
mod selection;
mod ssh;
mod thread_states;
mod top_level;
mod triggers;
mod trouble;
mod unattended;
mod why;
