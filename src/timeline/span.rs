//! Tracks, and the spans that lie on them.

use std::ops::Range;

use crate::event::{GapReason, Killer, ThreadState};
use crate::track::{NameId, StallKind, TaskId, Unit};

/// A thread's tracks sort together by kind, and its slices by depth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TrackKey {
    Gaps,
    /// The gaps in which events of any kind may be missing.
    Losses,
    Anrs,
    Cpu(u16),
    /// The stalls of one kind, from every thread.
    Stalls(StallKind),
    Kills,
    /// The queue of the disk with this device number.
    DiskQueue(u32),
    Thread(TaskId),
    ThreadStalls(TaskId),
    Slices(TaskId, Lane),
    /// Slices and instants that belong to no thread. The key is the hash of their name without its
    /// numbers.
    Async(u64),
    Counter {
        name: NameId,
        pid: Option<i32>,
        generation: u32,
    },
}

/// Each writer's slices nest among themselves, so each has its own rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    pub writer: Writer,
    pub depth: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Writer {
    App,
    Driver,
    Fence,
}

impl TrackKey {
    pub fn has_levels(self) -> bool {
        matches!(self, Self::Counter { .. } | Self::DiskQueue(_))
    }

    pub fn thread(self) -> Option<TaskId> {
        match self {
            Self::Thread(id) | Self::ThreadStalls(id) | Self::Slices(id, _) => Some(id),
            _ => None,
        }
    }
}

/// A compact form of an interval, less than half its size. A thread is stored as only its tid, and
/// the span's time tells which thread had that tid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub what: What,
    /// Whether both ends were seen.
    pub is_whole: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
    State {
        state: ThreadState,
        cpu: Option<u16>,
        woken_by: WokenBy,
        /// A sleep whose stack shows that it waited for a lock, an answer or the like.
        is_held_up: bool,
    },
    /// A time slice: one thread's time on a CPU.
    TimeSlice {
        tid: i32,
    },
    Idle,
    Slice(NameId),
    /// `tid` is 0 if the stall belongs to no thread.
    Stall {
        kind: StallKind,
        tid: i32,
    },
    Kill {
        by: Killer,
        tid: i32,
    },
    /// The id is that of the app's main thread, or 0.
    Anr {
        tid: i32,
    },
    /// A counter holds its value until it is set again.
    Level {
        value: i64,
        unit: Unit,
    },
    Gap {
        reason: GapReason,
        cpu: Option<u16>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WokenBy {
    Thread(i32),
    Interrupt,
    Unknown,
}

impl Span {
    pub fn ns(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    pub fn time(&self) -> Range<u64> {
        self.start..self.end
    }

    /// An instant is drawn as if it lasted a nanosecond.
    pub fn drawn_end(&self) -> u64 {
        self.end.max(self.start.saturating_add(1))
    }

    pub fn overlap(&self, range: &Range<u64>) -> u64 {
        self.drawn_end().min(range.end).saturating_sub(self.start.max(range.start))
    }

    /// Whether its thread was losing time.
    pub fn is_wait(&self) -> bool {
        match self.what {
            What::State { state: ThreadState::Runnable | ThreadState::Blocked, .. } => true,
            What::State { is_held_up, .. } => is_held_up,
            What::Stall { kind, .. } => kind != StallKind::MINOR_FAULT,
            _ => false,
        }
    }

    /// Whether the span is idle time, which has nothing to show.
    pub fn is_idle(&self) -> bool {
        match self.what {
            What::State { state, .. } => state != ThreadState::Running && !self.is_wait(),
            what => what == What::Idle,
        }
    }

    /// Whether the span is kept by a summary that keeps spans of `least_ns` or longer. Waits matter
    /// more, so they are kept down to a sixteenth of that length.
    pub fn is_long(&self, least_ns: u64) -> bool {
        self.ns() >= if self.is_wait() { least_ns / 16 } else { least_ns }
    }
}
