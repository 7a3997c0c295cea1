//! The intervals that are still going at a snapshot. They count in it, and are added to no sum,
//! since a gap that is found later may cut them short.

use std::ops::Range;

use super::states::StateTimes;
use super::window::Span;
use crate::event::{Gap, ThreadState};
use crate::track::{Interval, IntervalKind, Labels, Sink, TaskId, Thread};

pub struct OnCpu {
    /// `None` while it idles.
    pub thread: Option<TaskId>,
    pub time: Range<u64>,
}

#[derive(Clone, Copy, Default)]
pub struct OfThread {
    /// Within the window.
    pub states: StateTimes,
    /// How long it has waited for a CPU so far.
    pub wait_ns: u64,
}

pub struct Unfinished {
    span: Span,
    cpus: Vec<Option<OnCpu>>,
    /// By slot.
    threads: Vec<OfThread>,
    pub gaps: Vec<Gap>,
    /// The open intervals other than slices and those of the scheduler.
    pub others: Vec<Interval>,
}

impl Unfinished {
    pub fn new(span: Span) -> Self {
        Self { span, cpus: Vec::new(), threads: Vec::new(), gaps: Vec::new(), others: Vec::new() }
    }

    pub fn on_cpu(&self, cpu: u16) -> Option<&OnCpu> {
        self.cpus.get(usize::from(cpu))?.as_ref()
    }

    pub fn of_thread(&self, thread: &Thread) -> OfThread {
        self.threads.get(thread.slot.0 as usize).copied().unwrap_or_default()
    }
}

impl Sink for Unfinished {
    fn interval(&mut self, interval: &Interval, thread: Option<&Thread>, _: &Labels) {
        let time = interval.start..interval.end;
        if !matches!(
            interval.kind,
            IntervalKind::State(_)
                | IntervalKind::Idle
                | IntervalKind::Gap(_)
                | IntervalKind::Slice { .. }
        ) {
            self.others.push(*interval);
        }
        if let IntervalKind::Gap(reason) = interval.kind {
            self.gaps.push(Gap { cpu: interval.cpu, start: time.start, end: time.end, reason });
        }
        if let (IntervalKind::State(state), Some(thread)) = (interval.kind, thread) {
            let index = thread.slot.0 as usize;
            self.threads.resize(self.threads.len().max(index + 1), OfThread::default());
            let ns = self.span.overlap(&time);
            *self.threads[index].states.of(state) += ns;
            if state == ThreadState::Runnable && ns > 0 {
                self.threads[index].wait_ns = interval.ns();
            }
        }
        if let IntervalKind::Idle | IntervalKind::State(ThreadState::Running) = interval.kind
            && let Some(cpu) = interval.cpu.map(usize::from)
        {
            self.cpus.resize_with(self.cpus.len().max(cpu + 1), || None);
            self.cpus[cpu] = Some(OnCpu { thread: interval.thread, time });
        }
    }
}
