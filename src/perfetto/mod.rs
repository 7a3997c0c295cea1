//! Events to and from Perfetto's wire format. `docs/recording.md` describes our files.

pub mod compress;
pub mod decode;
pub mod encode;
pub mod from_text;
pub mod heap_graph;
pub mod layout;
pub mod listed;
mod readings;
mod sockets;
pub mod switch_states;
pub mod wire;

#[allow(dead_code, clippy::all, reason = "generated")]
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/tracetop.rs"));
}

/// The recording format that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// Numbers of the fields that are read or written in place; `protos/trace.proto` has them all.
pub mod number {
    pub const PACKET: u32 = 1;

    pub const FTRACE_EVENTS: u32 = 1;
    pub const PROCESS_TREE: u32 = 2;
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const SYS_STATS: u32 = 7;
    pub const TIMESTAMP: u32 = 8;
    pub const PROCESS_STATS: u32 = 9;
    pub const SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const TRACE_CONFIG: u32 = 33;
    pub const FTRACE_STATS: u32 = 34;
    pub const TRACE_STATS: u32 = 35;
    pub const POWER_RAILS: u32 = 40;
    pub const PREVIOUS_DROPPED: u32 = 42;
    pub const OLD_STATE_CLEARED: u32 = 41;
    pub const SYSTEM_INFO: u32 = 45;
    pub const DEFLATED: u32 = 50;
    pub const HEAP_GRAPH: u32 = 56;
    pub const CLOCK_ID: u32 = 58;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK_DESCRIPTOR: u32 = 60;
    pub const PERF_SAMPLE: u32 = 66;
    pub const SMAPS: u32 = 68;
    pub const FRAME_TIMELINE: u32 = 76;
    pub const FIRST_ON_SEQUENCE: u32 = 87;
    pub const MACHINE_ID: u32 = 98;
    pub const ZSTD: u32 = 133;
    pub const EXTENSION: u32 = 29812;

    pub const BUNDLE_CPU: u32 = 1;
    pub const BUNDLE_EVENT: u32 = 2;
    pub const BUNDLE_LOST: u32 = 3;
    pub const BUNDLE_COMPACT: u32 = 4;
    pub const BUNDLE_CLOCK: u32 = 5;
    pub const BUNDLE_FTRACE_TIME: u32 = 6;
    pub const BUNDLE_BOOT_TIME: u32 = 7;
    pub const BUNDLE_PREVIOUS_END: u32 = 10;
    pub const BUNDLE_DESCRIPTOR: u32 = 11;

    pub const INTERN_TABLE: u32 = 5;
    /// Timestamp, previous state, pid, priority, name index.
    pub const SWITCH_COLUMNS: [u32; 5] = [1, 2, 3, 4, 6];
    /// Timestamp, pid, target CPU, priority, name index, flags.
    pub const WAKING_COLUMNS: [u32; 6] = [7, 8, 9, 10, 11, 12];

    pub const EVENT_TIMESTAMP: u32 = 1;
    pub const EVENT_TID: u32 = 2;
    /// Read, but not written: Perfetto's trace processor takes it for a second, nameless event.
    pub const EVENT_FLAGS: u32 = 5;
    /// Where we write the same flags, and Perfetto ignores them.
    pub const EVENT_OWN_FLAGS: u32 = EXTENSION;
    pub const SCHED_SWITCH: u32 = 4;
    /// In a `sched_switch` that is not compact.
    pub const PREV_STATE: u32 = 4;
    pub const SCHED_WAKEUP: u32 = 17;
    pub const SCHED_WAKING: u32 = 20;
    pub const SCHED_WAKEUP_NEW: u32 = 114;
    /// The events whose `common_flags` are kept, as they say whether an interrupt did the waking.
    pub const EVENTS_WITH_FLAGS: [u32; 3] = [SCHED_WAKEUP, SCHED_WAKING, SCHED_WAKEUP_NEW];
    pub const OLD_GENERIC: u32 = 327;
    pub const FIRST_GENERIC: u32 = 65536;

    pub const KERNEL_SYMBOLS: u32 = 26;
    /// A bit in `sequence_flags`.
    pub const STATE_CLEARED: u32 = 1;
    pub const NEEDS_STATE: u32 = 2;
    /// In `trace_packet_defaults`.
    pub const PERF_SAMPLE_DEFAULTS: u32 = 12;

    /// The types of a track event.
    pub const SLICE_BEGIN: u32 = 1;
    pub const SLICE_END: u32 = 2;
    pub const INSTANT: u32 = 3;
    pub const COUNTER: u32 = 4;

    pub const MEM_TOTAL: u32 = 1;
    pub const MEM_AVAILABLE: u32 = 3;
    pub const PGFAULT: u32 = 49;
    pub const PGMAJFAULT: u32 = 50;
    pub const REALTIME_CLOCK: u32 = 1;
    pub const MONOTONIC_CLOCK: u32 = 3;
    pub const RAW_CLOCK: u32 = 5;
    pub const BOOT_CLOCK: u32 = 6;
    pub const START_PHASE: u32 = 1;
    pub const END_PHASE: u32 = 2;
}
