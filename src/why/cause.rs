//! The vocabulary of a finding.

use super::evidence::{ThreadIndex, without_digits};
use crate::track::{LimitId, NameId, StackId, TaskId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Running,
    Cpu,
    Quota,
    Interrupt,
    Disk,
    Memory,
    Lock,
    Peer,
    Gc,
    Gpu,
    Stopped,
    Sleep,
    Idle,
    Unknown,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Cpu => "cpu",
            Self::Quota => "quota",
            Self::Interrupt => "interrupt",
            Self::Disk => "disk",
            Self::Memory => "memory",
            Self::Lock => "lock",
            Self::Peer => "peer",
            Self::Gc => "gc",
            Self::Gpu => "gpu",
            Self::Stopped => "stopped",
            Self::Sleep => "sleep",
            Self::Idle => "idle",
            Self::Unknown => "unknown",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        use Cause::*;
        let all = [
            Running, Cpu, Quota, Interrupt, Disk, Memory, Lock, Peer, Gc, Gpu, Stopped, Sleep,
            Idle, Unknown,
        ];
        all.into_iter().find(|cause| cause.name() == name)
    }

    /// Whether this cause counts as lost time: without it, the thread would have gone on working.
    pub fn is_lost(self) -> bool {
        !matches!(self, Self::Running | Self::Sleep | Self::Idle | Self::Unknown)
    }
}

/// A culprit, identified by its index or id in the evidence. [`Culprit`] is the form with names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum By {
    Thread(ThreadIndex),
    Cgroup(LimitId),
    Disk(u32),
    Irq(NameId),
    /// A peer that has no thread here. It is in `Labels::addresses`.
    Address(NameId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    None,
    Words(&'static str),
    Stall(crate::track::StallKind),
    /// The innermost function of a stack that the table does not know.
    Stack(StackId),
    /// The monitor contention slice that names the method in which the monitor's owner was.
    Monitor(NameId),
    /// The slice that names a binder call's method.
    Method(NameId),
    /// The thread that ended the wait. Without a stack, a wakeup alone is no reason to blame that
    /// thread.
    WokenBy(ThreadIndex),
    /// The kind of peer that a user stack shows to be awaited.
    Peer(&'static str),
    /// With the address that was dialled.
    Socket(&'static str, NameId),
}

impl Detail {
    pub const NOT_SEEN: Self = Self::Words("not seen");
    pub const BLOCKED_WITHOUT_STACK: Self = Self::Words("blocked, with no kernel stack");
    pub const ASLEEP_WITHOUT_STACK: Self = Self::Words("asleep, with no kernel stack");
}

/// The cause to which a part of a thread's time is attributed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub cause: Cause,
    pub by: Option<By>,
    pub detail: Detail,
    /// Whether healthy programs lose time in this way, as in a quick answer or a long poll.
    pub is_routine: bool,
}

impl Verdict {
    pub fn plain(cause: Cause) -> Self {
        Self { cause, by: None, detail: Detail::None, is_routine: false }
    }

    pub fn new(cause: Cause, detail: &'static str) -> Self {
        Self { detail: Detail::Words(detail), ..Self::plain(cause) }
    }

    pub fn by(self, by: Option<By>) -> Self {
        Self { by, ..self }
    }

    pub fn with(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }

    /// Returns whether it is a loss that is worth telling unasked. A wait for a peer that never answers may
    /// be a wait for work.
    pub fn is_notable(&self) -> bool {
        self.cause.is_lost()
            && !self.is_routine
            && (self.cause != Cause::Peer
                || self.by.is_some()
                || matches!(self.detail, Detail::Peer(_)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ThreadName {
    pub id: TaskId,
    pub thread: String,
    /// If the thread's process is unknown, the thread's own id and name stand in for those of the
    /// process.
    pub pid: i32,
    pub process: String,
    /// The program and its script, or else the name of the process.
    pub command: String,
}

impl ThreadName {
    /// Returns what the threads of one pool share: their process, and their name without its digits.
    pub fn pool(&self) -> (i32, Vec<u8>) {
        (self.pid, without_digits(self.thread.as_bytes()))
    }

    /// Returns the name of its process, with its script if it has one.
    pub fn program(&self) -> String {
        const LONGEST_COMMAND: usize = 40;
        let file_name = |word: &str| word.rsplit('/').next().unwrap_or(word).to_owned();
        let command = Vec::from_iter(self.command.split(' ').map(file_name)).join(" ");
        let says_more = command.split(' ').count() == 2
            && command.contains(&self.process)
            && command.len() <= LONGEST_COMMAND;
        if says_more { command } else { self.process.clone() }
    }
}

/// A culprit by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Culprit {
    Thread(ThreadName),
    Cgroup(String),
    Disk(String),
    Irq(String),
    Address(String),
}
