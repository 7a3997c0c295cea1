//! Keeps the intervals of one range of time, as a replay passes through it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use tracetop::internals::event::{Feed, SECOND, read_while};
use tracetop::internals::ftrace::Comm;
use tracetop::internals::session::Session;
use tracetop::internals::track::{Interval, Labels, Sink, TaskId, Thread, Trackers, Waker};

/// Its name, its process, and that process's long name.
pub type ThreadInfo = (Comm, Option<TaskId>, Option<Arc<str>>);

fn info_of(thread: &Thread) -> ThreadInfo {
    (thread.comm, thread.process.map(|it| it.id), None)
}

/// Everything that overlaps a range of time, cut at its edges.
pub struct Intervals {
    /// What was asked for, less any part that lies outside the trace.
    pub range: Range<u64>,
    /// By start, then the longest first.
    pub intervals: Vec<Interval>,
    /// Those that the intervals name, as of just after the range.
    pub threads: BTreeMap<TaskId, ThreadInfo>,
}

impl Intervals {
    /// They are replayed from the session's last checkpoint before the range.
    pub fn of(session: &Session, range: Range<u64>) -> Self {
        let mut place = session.place_before(range.clone()).unwrap();
        Self::replay(place.checkpoint.trackers.clone(), &mut *place.replay, range)
    }

    pub fn replay(mut trackers: Trackers, feed: &mut dyn Feed, range: Range<u64>) -> Self {
        // How an interval ends can change what it was, so the replay goes a little past the range.
        let end = range.end.saturating_add(SECOND);
        let mut kept = Self { range, intervals: Vec::new(), threads: BTreeMap::new() };
        trackers.gaps_ahead(&mut kept);
        read_while(feed, |batch| trackers.add_up_to(batch, end, &mut kept));
        trackers.unfinished(&mut kept);
        let tasks = trackers.tasks();
        for thread in tasks.threads() {
            if let Some(info) = kept.threads.get_mut(&thread.id) {
                *info = info_of(thread);
                info.2 = tasks.process_of(thread).and_then(|it| it.name.clone());
            }
        }
        let start = kept.range.start.max(trackers.start());
        kept.range = start..kept.range.end.min(trackers.now()).max(start);
        // A gap can reach outside the trace.
        kept.intervals.retain_mut(|interval| clip(interval, &kept.range));
        kept.intervals.sort_by_key(|it| (it.start, std::cmp::Reverse(it.end), it.thread, it.cpu));
        kept
    }
}

/// Returns false if none of it lies in the range.
fn clip(interval: &mut Interval, range: &Range<u64>) -> bool {
    let is_instant_within =
        interval.is_whole && interval.ns() == 0 && range.contains(&interval.start);
    if interval.end > range.end {
        interval.waker = None;
    }
    interval.is_whole &= range.start <= interval.start && interval.end <= range.end;
    interval.start = interval.start.max(range.start);
    interval.end = interval.end.min(range.end);
    interval.start < interval.end || is_instant_within
}

impl Sink for Intervals {
    fn interval(&mut self, interval: &Interval, _: Option<&Thread>, _: &Labels) {
        let mut interval = *interval;
        if !clip(&mut interval, &self.range) {
            return;
        }
        if let Some(thread) = interval.thread {
            self.threads.entry(thread).or_default();
        }
        if let Some(Waker::Thread(waker)) = interval.waker {
            self.threads.entry(waker).or_default();
        }
        self.intervals.push(interval);
    }

    fn forget_thread(&mut self, thread: &Thread, _: bool) {
        if let Some(info) = self.threads.get_mut(&thread.id) {
            *info = info_of(thread);
        }
    }
}
