//! What trackers make of events.

use std::ops::Range;

use super::android::{LaunchMarkers, StartKind};
use super::cpu_counters::Hardware;
use super::exchange::{Exchange, Service, Side};
use super::frame::{Frame, Jank};
use super::labels::{LimitId, StallKind};
use super::names::NameId;
use super::slice_paths::PathId;
use super::stacks::StackId;
use super::tasks::{TaskId, Thread};
use crate::event::{Flow, Gap, GapReason, Killer, ThreadState};

/// Who did what, from when to when, and who ended it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub kind: IntervalKind,
    pub start: u64,
    pub end: u64,
    pub thread: Option<TaskId>,
    /// For a run-queue wait, this is the CPU that ran the thread next. For a sleep, it is the CPU
    /// that the thread left.
    pub cpu: Option<u16>,
    /// This is set if a waking ended the interval.
    pub waker: Option<Waker>,
    /// The kernel stack. Only a wait has one.
    pub stack: Option<StackId>,
    /// Whether both ends were seen. If they were not, the real interval was at least this long.
    pub is_whole: bool,
}

impl Interval {
    /// Returns an interval that belongs to no thread, and whose end has not been seen.
    pub fn unfinished(kind: IntervalKind, time: Range<u64>) -> Self {
        let Range { start, end } = time;
        Self {
            kind,
            start,
            end,
            thread: None,
            cpu: None,
            waker: None,
            stack: None,
            is_whole: false,
        }
    }

    /// The state that a thread has been in until `end`, which was seen throughout.
    #[inline(always)]
    pub fn whole_state(
        state: ThreadState,
        thread: &Thread,
        end: u64,
        waker: Option<Waker>,
    ) -> Self {
        Self {
            kind: IntervalKind::State(state),
            start: thread.open.since,
            end,
            thread: Some(thread.id),
            cpu: thread.open.cpu,
            waker,
            stack: thread.open.stack,
            is_whole: true,
        }
    }

    #[inline(always)]
    pub fn idle(cpu: u16, time: Range<u64>) -> Self {
        Self { cpu: Some(cpu), is_whole: true, ..Self::unfinished(IntervalKind::Idle, time) }
    }

    #[inline(always)]
    pub fn ns(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntervalKind {
    /// A thread's states follow one another without a break, from its birth to its end.
    State(ThreadState),
    /// A CPU had nothing to run.
    Idle,
    MemoryStall(StallKind),
    /// `depth` counts the slices of the same thread that enclose this one. An asynchronous slice
    /// has no depth. Its thread is the leader of the process that its marker names, if any.
    Slice {
        name: NameId,
        depth: Option<u16>,
        parent: Option<PathId>,
        /// The time in the slices directly within it.
        children_ns: u64,
    },
    /// The interval's thread is the leader of the frame's process.
    Frame(Frame),
    /// The interval's thread is the app's main thread, if that is known.
    Startup(Startup),
    /// The interval's thread is the one that issued the request.
    DiskRequest {
        device: u32,
        transfer: Transfer,
    },
    /// The interval's thread is the one that was interrupted. For a softirq, `nested_ns` is the
    /// time that hard interrupts took from it.
    Interrupt {
        name: NameId,
        is_soft: bool,
        nested_ns: u32,
    },
    /// Lasts from a call until its reply is received. The interval's waker is the thread that
    /// served the call.
    BinderCall {
        server: TaskId,
        names: CallNames,
    },
    /// `name` is in `Labels::counters`.
    Power {
        name: NameId,
        level: PowerLevel,
    },
    /// The interval's thread is the one that read or sent the answer, or else the last thread to
    /// use the socket. The waker is the thread at the other end, if that end is local.
    Exchange(Exchange),
    /// The time between two readings of a cgroup's counter. For a CPU quota, `per_million` is the
    /// share of that time for which the cgroup was throttled, summed over CPUs. An interval that is
    /// not whole repeats the value of the last reading.
    LimitMet {
        cgroup: LimitId,
        per_million: u32,
    },
    Gap(GapReason),
}

impl IntervalKind {
    pub fn async_slice(name: NameId) -> Self {
        Self::Slice { name, depth: None, parent: None, children_ns: 0 }
    }

    /// Returns whether an interval of this kind counts in full in the range in which it began. Half
    /// of a frame, a launch or a call would look like a fast one. Intervals of the other kinds are
    /// cut at a range's edges.
    pub fn counts_at_its_start(self) -> bool {
        match self {
            Self::Frame(_) | Self::Startup(_) | Self::BinderCall { .. } => true,
            Self::Exchange(_) => true,
            Self::State(_) | Self::Idle | Self::MemoryStall(_) | Self::Slice { .. } => false,
            Self::DiskRequest { .. } | Self::Interrupt { .. } | Self::Power { .. } => false,
            Self::LimitMet { .. } | Self::Gap(_) => false,
        }
    }

    /// Returns whether some figure counts an interval of this kind only once it has ended. A replay
    /// must then read on until that end.
    pub fn needs_its_end(self) -> bool {
        match self {
            Self::State(state) => matches!(state, ThreadState::Runnable | ThreadState::Blocked),
            Self::Slice { .. } | Self::Frame(_) | Self::BinderCall { .. } => true,
            Self::MemoryStall(_) | Self::DiskRequest { .. } => true,
            Self::Exchange(exchange) => exchange.side == Side::Server,
            Self::Power { level, .. } => matches!(level, PowerLevel::Rail { .. }),
            Self::Idle | Self::Startup(_) | Self::Interrupt { .. } => false,
            Self::LimitMet { .. } | Self::Gap(_) => false,
        }
    }
}

/// The names that the slices around a binder call give to it. Both are ids in `Labels::slices`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallNames {
    /// The slice that AIDL or HIDL wrote for it, on either side.
    pub method: Option<NameId>,
    /// The innermost other slice that the client was in.
    pub made_in: Option<NameId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerLevel {
    /// The interval's CPU was in the idle state with this number.
    Idle(u8),
    /// The mean power between two readings. For the time since the last reading, the power is
    /// unknown and this is 0.
    Rail {
        picowatts: u64,
    },
    Suspended,
}

/// What is known of a kill, apart from its victim.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KillFacts {
    pub rss_kb: Option<u64>,
    /// lmkd's number for why it had to kill.
    pub reason: Option<u8>,
    /// The victim's `oom_score_adj`.
    pub adj: Option<i16>,
}

/// An app's launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Startup {
    /// In `Labels::packages`.
    pub package: NameId,
    pub kind: Option<StartKind>,
    pub markers: LaunchMarkers,
}

/// What a disk was asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub operation: Operation,
    pub bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Read,
    Write,
    Flush,
    Discard,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Waker {
    Thread(TaskId),
    /// An interrupt did the waking. The thread that was interrupted had nothing to do with it.
    Interrupt,
    Unknown,
}

/// What happens at an instant, and so is no interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sample {
    Switch,
    Waking,
    /// The stack of the thread's last wait, which ended before the stack came.
    LateStack(StackId),
    Instant(NameId),
    Counter {
        name: NameId,
        /// The process that it belongs to, if any.
        pid: Option<i32>,
        /// Distinguishes the process from others that had the same pid.
        generation: u32,
        unit: Unit,
        value: i64,
    },
    /// mm_event's summary of a thread's stalls. `times` is `None` if the event gives jiffies and
    /// the length of a jiffy is unknown.
    StallSummary {
        kind: StallKind,
        count: u64,
        times: Option<StallTimes>,
    },
    /// What the hardware counters gained since the previous sample on this CPU.
    Hardware(Hardware),
    Frequency {
        cpu: u16,
        khz: u32,
    },
    /// How many requests a disk has in flight from now.
    DiskQueue {
        device: u32,
        depth: u32,
    },
    /// A layer of a frame in the frame timeline has begun. `before` is `None` for the first.
    FrameLayer {
        start: u64,
        before: Option<Jank>,
        jank: Jank,
    },
    /// Every part of a frame that has begun so far has ended. The frame's interval is emitted only
    /// once it is known that no drawing or layer follows, which may be much later.
    FrameSoFar {
        frame: Frame,
        start: u64,
        end: u64,
    },
    /// The thread has made a call, which may never have a reply.
    BinderCall {
        server: TaskId,
        is_one_way: bool,
    },
    /// One end of a connection to this service has sent a segment again.
    Retransmit(Service),
    /// The thread has dirtied some pages that will be written to this device. `device` is 0 for a
    /// btrfs volume.
    Dirtied {
        device: u32,
    },
    /// The resident memory of the thread's process. The shared part is unknown until an event shows
    /// it changing, and `lacks_shared` is true until then.
    Resident {
        kb: u64,
        lacks_shared: bool,
    },
    /// The thread was chosen to be killed. `name` is its process's name, in `Labels::victims`.
    Kill {
        by: Killer,
        name: NameId,
        facts: KillFacts,
    },
    /// Android has declared that the app, whose main thread this is, is not responding. `name` is its process's,
    /// in `Labels::packages`.
    Anr {
        id: u64,
        name: NameId,
    },
    /// What the ANR with this id had waited for. It is in `Labels::counters`.
    AnrSubject {
        id: u64,
        subject: NameId,
    },
    /// The app whose main thread this is says that its content is ready.
    FullyDrawn,
    /// What ended a suspend, or made one fail. It is in `Labels::counters`.
    WakeReason(NameId),
    /// The thread's latest track event is a step of this flow.
    Flow(Flow),
    /// The thread has just left this cgroup for the one that it is in now.
    CgroupMove {
        from: NameId,
    },
    /// The end of a slice that never began.
    UnmatchedEnd,
    /// A beginning and an end that can't be trusted to belong together.
    DroppedPair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StallTimes {
    pub total_ns: u64,
    pub max_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    Plain,
    Kilohertz,
    Bytes,
    Millidegrees,
    Microwatts,
    /// A plain number that has a fraction.
    Millionths,
}

impl From<Gap> for Interval {
    fn from(gap: Gap) -> Self {
        Self {
            kind: IntervalKind::Gap(gap.reason),
            start: gap.start,
            end: gap.end,
            thread: None,
            cpu: gap.cpu,
            waker: None,
            stack: None,
            is_whole: true,
        }
    }
}
