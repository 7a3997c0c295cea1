//! A finding's lists of the longest waits, the wakers and the preempters.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::cause::{Cause, ThreadName};
use super::evidence::{Evidence, Span, ThreadIndex, Waker};
use super::finding::{MOST_LISTED, Wait};
use super::pieces::Judge;
use super::rows::row;
use super::sums::sums;
use super::times::{Time, common, during, length};
use crate::event::ThreadState;

/// The thread's longest waits, among those that lost time or have no known cause. A memory stall
/// counts as one wait, whatever the thread's states within it.
pub fn longest_waits(judge: &Judge, index: ThreadIndex, time: &Time) -> Vec<Wait> {
    /// How many waits are examined at most. If a thread mostly sleeps by choice, its longest waits
    /// may all be such sleeps.
    const MOST_TRIED: usize = 2000;
    let evidence = judge.evidence;
    let thread = evidence.thread(index);
    let stalls_during = |time: &Time| during(&thread.stalls, time, |(time, _)| time);
    let is_part_of_stall = |span: &Span| {
        stalls_during(&span.time).iter().any(|(stall, _)| common(stall, &span.time) == span.time)
    };
    let spans = thread.spans_during(time).iter().filter(|span| {
        span.state == ThreadState::Runnable || span.is_wait() && !is_part_of_stall(span)
    });
    let times = spans.map(|span| &span.time).chain(stalls_during(time).iter().map(|it| &it.0));
    let mut times = Vec::from_iter(times.map(|wait| common(wait, time)));
    times.sort_by_key(|time| Reverse(length(time)));
    let waits = times.into_iter().take(MOST_TRIED).filter_map(|time| {
        let sums = sums(judge, index, std::slice::from_ref(&time));
        let (key, sum) =
            sums.first().filter(|((cause, _), _)| !matches!(cause, Cause::Sleep | Cause::Idle))?;
        let stack = stack_of_longest(evidence, thread.spans_during(&time));
        Some(Wait { time, cause: row(evidence, index, *key, sum), stack })
    });
    waits.take(MOST_LISTED).collect()
}

fn stack_of_longest(evidence: &Evidence, spans: &[Span]) -> Vec<String> {
    let with_own = spans.iter().filter(|span| span.stack.is_some() && !span.has_borrowed_stack);
    let id = with_own.max_by_key(|span| length(&span.time)).and_then(|span| span.stack);
    id.into_iter().flat_map(|id| evidence.labels.stacks.frames(id)).map(String::from).collect()
}

pub fn wakers(
    evidence: &Evidence,
    index: ThreadIndex,
    time: &Time,
) -> Vec<(Option<ThreadName>, u64)> {
    let spans = evidence.thread(index).spans_during(time).iter();
    let woken = spans.filter(|span| span.waker != Waker::Unknown && span.time.end <= time.end);
    let name = |thread: Option<ThreadIndex>| Some(evidence.thread(thread?).name());
    most_frequent(woken.map(|span| span.waking_thread()))
        .map(|(waker, count)| (name(waker), count))
        .collect()
}

/// The threads that were switched in when this thread left its CPU while still runnable.
pub fn preempters(evidence: &Evidence, index: ThreadIndex, time: &Time) -> Vec<(ThreadName, u64)> {
    let pairs = evidence.thread(index).spans_during(time).windows(2);
    let preempted = pairs.filter(|pair| {
        [pair[0].state, pair[1].state] == [ThreadState::Running, ThreadState::Runnable]
    });
    let next_ones = preempted.filter_map(|pair| {
        let time_slices = evidence.time_slices_of(pair[0].cpu?);
        let (time_slice, thread) = time_slices.get(
            time_slices.partition_point(|(time_slice, _)| time_slice.start < pair[0].time.end),
        )?;
        thread.filter(|_| time_slice.start == pair[0].time.end)
    });
    most_frequent(next_ones)
        .map(|(thread, count)| (evidence.thread(thread).name(), count))
        .collect()
}

fn most_frequent<T: Ord + Copy>(items: impl Iterator<Item = T>) -> impl Iterator<Item = (T, u64)> {
    let mut counts = BTreeMap::<T, u64>::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts.into_iter().take(MOST_LISTED)
}
