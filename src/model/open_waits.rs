//! The waits that have not ended, for the triggers. The worst hang is the one that never ends.

use super::stretches::Stretches;
use super::{Outlier, Trigger};
use crate::event::{KTHREADD, ThreadState};
use crate::track::{
    Interval, IntervalKind, Labels, NameId, Pattern, Side, Sink, StallKind, Tasks, Thread,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaitKind {
    Stall(StallKind),
    Slice(NameId),
    /// A request to the disk with this device number.
    Disk(u32),
    /// By the name of its trigger.
    Named(&'static str),
}

/// Returns a server's exchange as a case for the trigger `response`, unless it is surely slow on purpose.
pub fn response(interval: &Interval, thread: Option<&Thread>) -> Option<Outlier> {
    let IntervalKind::Exchange(exchange) = interval.kind else { return None };
    // Some messages need no answer. For such a message, only an answer shows that the client was
    // waiting.
    let least_sure = if exchange.is_answered { Pattern::LongPoll } else { Pattern::First };
    let outlier = Outlier::of(interval, thread);
    let pid = outlier.pid.or(Some(exchange.service.pid));
    (exchange.side == Side::Server && exchange.pattern <= least_sure)
        .then_some(Outlier { pid, ..outlier })
}

/// A sink that lists the open waits, each with the length that it has reached so far.
pub struct OpenWaits<'a> {
    tasks: &'a Tasks,
    stretches: Option<&'a Stretches>,
    pub list: Vec<(WaitKind, Outlier)>,
}

impl<'a> OpenWaits<'a> {
    pub fn new(tasks: &'a Tasks, stretches: Option<&'a Stretches>) -> Self {
        Self { tasks, stretches, list: Vec::new() }
    }

    /// Some drivers' threads wait for work in the blocked state, from boot until they are needed.
    fn may_be_idle(&self, thread: &Thread) -> bool {
        let parent = self.tasks.process_of(thread).and_then(|process| process.ppid);
        !thread.open.has_start && parent == Some(KTHREADD)
    }
}

impl Sink for OpenWaits<'_> {
    fn interval(&mut self, interval: &Interval, thread: Option<&Thread>, _: &Labels) {
        if let (IntervalKind::State(state), Some(thread)) = (interval.kind, thread) {
            let stretch = self.stretches.and_then(|all| all.so_far(state, interval, thread));
            self.list.extend(stretch.map(|it| (WaitKind::Named(Trigger::RUNNING), it)));
        }
        let kind = match interval.kind {
            IntervalKind::Exchange(_) => {
                let kind = WaitKind::Named(Trigger::RESPONSE);
                return self.list.extend(response(interval, thread).map(|it| (kind, it)));
            }
            IntervalKind::State(ThreadState::Runnable) => WaitKind::Stall(StallKind::RUN_QUEUE),
            IntervalKind::State(ThreadState::Blocked)
                if !thread.is_some_and(|thread| self.may_be_idle(thread)) =>
            {
                WaitKind::Stall(StallKind::BLOCKED)
            }
            IntervalKind::MemoryStall(kind) => WaitKind::Stall(kind),
            // An asynchronous slice is often left without an end, and no thread is held up by that.
            IntervalKind::Slice { name, depth: Some(_), .. } => WaitKind::Slice(name),
            IntervalKind::DiskRequest { device, .. } => WaitKind::Disk(device),
            IntervalKind::State(_) | IntervalKind::Slice { .. } | IntervalKind::Idle => return,
            IntervalKind::Frame(_) | IntervalKind::Startup(_) | IntervalKind::BinderCall { .. } => {
                return;
            }
            IntervalKind::Interrupt { .. }
            | IntervalKind::LimitMet { .. }
            | IntervalKind::Power { .. }
            | IntervalKind::Gap(_) => return,
        };
        self.list.push((kind, Outlier::of(interval, thread)));
    }
}
