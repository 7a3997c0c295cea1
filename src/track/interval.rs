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
    /// A wait for a CPU has the one that ended it, and a sleep the one that the thread left.
    pub cpu: Option<u16>,
    /// Set where a waking ended it.
    pub waker: Option<Waker>,
    /// Only a wait has one.
    pub stack: Option<StackId>,
    /// Whether both ends were seen. If not, the real thing was at least this long.
    pub is_whole: bool,
}

impl Interval {
    /// One that is nobody's, and has not been seen to end.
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
    /// `depth` counts the slices of the same thread that were open around it. An asynchronous
    /// slice has none, and its thread is the first of the process that it names, if any.
    Slice {
        name: NameId,
        depth: Option<u16>,
        parent: Option<PathId>,
        /// The time in the slices directly within it.
        children_ns: u64,
    },
    /// Its thread is the first of its process.
    Frame(Frame),
    /// Its thread is the app's main thread, where that is known.
    Startup(Startup),
    /// Its thread is the one that issued it.
    DiskRequest {
        device: u32,
        transfer: Transfer,
    },
    /// Its thread is the one that was interrupted. `nested_ns` of a soft one went to hard ones.
    Interrupt {
        name: NameId,
        is_soft: bool,
        nested_ns: u32,
    },
    /// From a call until its reply is received. Its waker is the thread that served it.
    BinderCall {
        server: TaskId,
        names: CallNames,
    },
    /// `name` is in `Labels::counters`.
    Power {
        name: NameId,
        level: PowerLevel,
    },
    /// Its thread is the one that read the answer or sent it, or else the last to use the socket. Its waker
    /// is the thread at the other end, if that is on this machine.
    Exchange(Exchange),
    /// Between two readings of a cgroup's counter. For a quota, `per_million` is how much of that
    /// time it was throttled, summed over CPUs. One that is not whole repeats the last reading.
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

    /// Returns whether it counts whole in the range in which it began. Half a frame, a start or a call would
    /// pass for a quick one. The other kinds are cut at a range's edges.
    pub fn counts_at_its_start(self) -> bool {
        match self {
            Self::Frame(_) | Self::Startup(_) | Self::BinderCall { .. } => true,
            Self::Exchange(_) => true,
            Self::State(_) | Self::Idle | Self::MemoryStall(_) | Self::Slice { .. } => false,
            Self::DiskRequest { .. } | Self::Interrupt { .. } | Self::Power { .. } => false,
            Self::LimitMet { .. } | Self::Gap(_) => false,
        }
    }

    /// Returns whether some figure counts it only once it has ended, so that a replay must wait for that.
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

/// What the slices around a binder call say of it. Both are in `Labels::slices`.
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
    /// The mean between two readings. It is unknown, and 0, since the last reading.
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
    /// The thread that was interrupted had nothing to do with it.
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
        /// Tells that process from others that had its id.
        generation: u32,
        unit: Unit,
        value: i64,
    },
    /// mm_event's summary of a thread's stalls. The times are `None` in jiffies of unknown length.
    StallSummary {
        kind: StallKind,
        count: u64,
        times: Option<StallTimes>,
    },
    /// Since the previous sample on this CPU.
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
    /// All of a frame that has begun has ended. It comes as an interval only once it is known that
    /// no drawing or layer follows, which may be much later.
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
    /// The thread has written to some pages that are to go to this device. It is 0 for a volume of btrfs.
    Dirtied {
        device: u32,
    },
    /// Of the thread's process. Its shared memory is unknown until that changes.
    Resident {
        kb: u64,
        lacks_shared: bool,
    },
    /// The thread was chosen to die. `name` is its process's, in `Labels::victims`.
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
