//! The vocabulary that crosses the channel from a source to the model and the recorder.

mod batch;
pub mod cgroup_path;
mod feed;
mod gap;
mod group;
pub mod heap;
mod hit;
pub mod line;
mod packer;
mod proc_samples;
mod progress;
mod readings;
mod record;
pub mod rounding;
mod rows;
pub mod sched;
mod side_event;
mod sockets;
pub mod text;
mod thread_names;
mod track_event;
mod user_stack;

use std::time::Duration;

pub use batch::{Batch, Cursor, Encoded, Event, Item, Run, Schemas};
pub use feed::{Feed, Replay, read_all, read_while};
pub use gap::{Gap, GapReason};
pub use group::{Demand, EventGroup};
pub use hit::{Hit, Killer};
pub use packer::Packer;
pub use proc_samples::{
    CgroupSample, CpuCounts, CpuTimes, DiskName, KTHREADD, Limit, Machine, OnCpu,
};
pub use proc_samples::{
    OpenSlice, ProcessDetails, ProcessSample, Smaps, StateSample, Stuck, TaskInfo,
};
pub use proc_samples::{ThreadSettings, ThreadState, WaitSample, is_background};
pub use progress::Progress;
pub use readings::{CgroupLevels, CgroupReading, Counts, InterruptCount, Pressure, Resource};
pub use record::{Arena, MAX_CPUS, NO_TID, Record};
pub use rows::{Row, Rows};
pub use side_event::{
    FramePacket, FrameStep, Loss, LossTotal, RailReading, SideEvent, Skipped, System,
};
pub use sockets::{Listener, SocketList, Unanswered, UnixServer};
pub use thread_names::ThreadNames;
pub use track_event::{Flow, Track, TrackEvent, TrackStep};
pub use user_stack::{MAX_FRAMES, MAX_NAME_BYTES, StackSample, Taken, UserFrame, UserStack};

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

/// A duration in nanoseconds, or `u64::MAX` if it is too long for that.
pub fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// The group under which our probes appear, whatever the kernel knows them by.
pub const PROBE_GROUP: &str = "tracetop";
