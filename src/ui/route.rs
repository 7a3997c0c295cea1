//! What a row stands for, and the places that one view can send the user to in another.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use crate::event::{Hit, SECOND};
use crate::model::{Outlier, ProcessRow, Slices};
use crate::subjects::anrs::Anr;
use crate::subjects::frames::TimedFrame;
use crate::subjects::kills::Kill;
use crate::subjects::startups::StartupRow;
use crate::track::TaskId;

/// Identifies a process uniquely, even among processes that had the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessKey {
    pub pid: i32,
    pub born: u64,
}

impl ProcessKey {
    pub fn of(process: &ProcessRow) -> Self {
        Self { pid: process.pid, born: process.born }
    }
}

/// Stands for a cgroup's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CgroupKey(u64);

impl CgroupKey {
    pub fn of(path: &str) -> Self {
        Self(FxBuildHasher.hash_one(path))
    }
}

/// A place that is named without knowing which view shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Process(ProcessKey),
    /// A time in the trace.
    Moment(u64),
    Why(Subject),
    Flame(Subject),
    Timeline(Subject),
}

/// Something whose time can be explained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// This variant and the next three are explained over the time window that is on screen.
    Machine,
    Cgroup(CgroupKey),
    Process(ProcessKey),
    Thread {
        tid: i32,
        born: Option<u64>,
    },
    /// Any stretch of one thread's time. `tid` is 0 for a stall that belongs to no thread.
    Stall {
        tid: i32,
        born: Option<u64>,
        start: u64,
        end: u64,
    },
    Slice {
        start: u64,
        end: u64,
    },
    Frame {
        process: TaskId,
        token: Option<i64>,
        /// When the frame should have begun.
        due: u64,
        start: u64,
        end: u64,
    },
    Startup {
        main_thread: TaskId,
        start: u64,
        end: u64,
    },
    /// The time before an ANR, which ends when the ANR was declared.
    Anr {
        main_thread: TaskId,
        start: u64,
        end: u64,
    },
}

impl Subject {
    /// The time that Android waited for its main thread, or everyone's where that is not known.
    pub fn anr(anr: &Anr) -> Self {
        let Range { start, end } = anr.time();
        match anr.main_thread {
            Some(main_thread) => Self::Anr { main_thread, start, end },
            None => Self::wait(TaskId::default(), &(start..end)),
        }
    }

    pub fn wait(thread: TaskId, time: &Range<u64>) -> Self {
        Self::Stall { tid: thread.tid, born: Some(thread.born), start: time.start, end: time.end }
    }

    pub fn hit(hit: &Hit) -> Self {
        let Range { start, end } = hit.time_to_explain();
        Self::Stall { tid: hit.tid, born: None, start, end }
    }

    pub fn frame(it: &TimedFrame) -> Self {
        Self::Frame {
            process: it.process,
            token: it.frame.token,
            due: it.due_start(),
            start: it.start,
            end: it.start + it.ns,
        }
    }

    /// The main thread's time during the launch, or the time of all threads if the main thread is
    /// not known.
    pub fn startup(row: &StartupRow) -> Self {
        let (start, end) = (row.start, row.start + row.ns);
        match row.main_thread {
            Some(main_thread) => Self::Startup { main_thread, start, end },
            None => Self::wait(TaskId::default(), &(start..end)),
        }
    }

    pub fn longest(slices: &Slices) -> Option<Self> {
        slices.longest().map(|Range { start, end }| Self::Slice { start, end })
    }

    /// The victim's last second.
    pub fn kill(kill: &Kill) -> Self {
        Self::wait(kill.thread, &(kill.ts.saturating_sub(Hit::BEFORE_KILL_NS)..kill.ts))
    }

    /// mm_event reports a stall late. This widens the subject to all the time in which the stall
    /// may have happened.
    pub fn reported_late(mut self) -> Self {
        if let Self::Stall { start, .. } = &mut self {
            *start = start.saturating_sub(SECOND);
        }
        self
    }

    pub fn stall(case: &Outlier) -> Self {
        Self::Stall {
            tid: case.tid,
            born: Some(case.born),
            start: case.ts.saturating_sub(case.ns),
            end: case.ts,
        }
    }
}

/// What a row stands for, and so what Enter does with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Target {
    #[default]
    Nothing,
    Route(Route),
    /// Something that only the row's own view knows, by its number or by its name.
    Id(u64),
    Name(String),
}

impl Target {
    pub fn subject(&self) -> Option<Subject> {
        match *self {
            Self::Route(Route::Process(process)) => Some(Subject::Process(process)),
            Self::Route(Route::Why(subject) | Route::Timeline(subject)) => Some(subject),
            _ => None,
        }
    }

    pub fn id(&self) -> Option<u64> {
        match *self {
            Self::Id(id) => Some(id),
            _ => None,
        }
    }
}
