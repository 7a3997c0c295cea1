//! The chain of processes that set a command's wall time.
//!
//! It is found backwards from the end. Where a thread was woken by another of the command's, the time before
//! that is the waker's. Before a thread was born, the time is its parent's.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::cause::ThreadName;
use super::chain::main_cause;
use super::evidence::{Evidence, ThreadIndex};
use super::finding::CauseRow;
use super::pieces::Judge;
use super::times::{Time, common, length};
use crate::track::TaskId;

/// A process that has less than this part of the path gets no step.
const LEAST_PART: u64 = 50;

/// One process's part of the path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathStep {
    /// The thread that has most of it.
    pub thread: ThreadName,
    /// When its longest piece began.
    pub start: u64,
    pub ns: u64,
    /// What that thread mostly did.
    pub doing: CauseRow,
}

/// `family` is the root and all that it started. The steps are in order. There are none unless other
/// processes have most of the path.
pub fn critical_path(judge: &Judge, root: ThreadIndex, family: &[ThreadIndex]) -> Vec<PathStep> {
    let evidence = judge.evidence;
    let life = common(&evidence.thread(root).life(), &evidence.range);
    let mut processes = BTreeMap::<TaskId, BTreeMap<ThreadIndex, Vec<Time>>>::new();
    for (index, time) in walk_back(evidence, root, &life, family).into_iter().rev() {
        processes
            .entry(evidence.thread(index).process)
            .or_default()
            .entry(index)
            .or_default()
            .push(time);
    }
    let ns_of = |times: &Vec<Time>| times.iter().map(length).sum::<u64>();
    let own = processes.get(&evidence.thread(root).process).into_iter().flat_map(|it| it.values());
    if own.map(ns_of).sum::<u64>() >= length(&life) / 2 {
        return Vec::new();
    }
    let step = |threads: BTreeMap<ThreadIndex, Vec<Time>>| {
        let ns = Some(threads.values().map(ns_of).sum())
            .filter(|&ns| ns >= length(&life) / LEAST_PART)?;
        let (&index, times) = threads.iter().max_by_key(|(_, times)| ns_of(times))?;
        let start = times.iter().max_by_key(|time| length(time))?.start;
        let (_, doing, _) = main_cause(judge, index, times)?;
        Some(PathStep { thread: evidence.thread(index).name(), start, ns, doing })
    };
    let mut steps = Vec::from_iter(processes.into_values().filter_map(step));
    steps.sort_by_key(|step| step.start);
    steps
}

/// Returns the pieces of the path, the last first.
fn walk_back(
    evidence: &Evidence,
    root: ThreadIndex,
    life: &Time,
    family: &[ThreadIndex],
) -> Vec<(ThreadIndex, Time)> {
    let by_id = BTreeMap::from_iter(family.iter().map(|&index| (evidence.thread(index).id, index)));
    let family = FxHashSet::from_iter(family.iter().copied());
    let (mut pieces, mut next) = (Vec::new(), Some((root, life.end)));
    while let Some((index, end)) = next.filter(|&(_, end)| end > life.start) {
        let thread = evidence.thread(index);
        let mut earlier =
            thread.spans_during(&(life.start..end)).iter().rev().filter(|it| it.time.end < end);
        let woken = earlier.find_map(|it| {
            Some((it.waking_thread().filter(|it| family.contains(it))?, it.time.end))
        });
        let born_at = thread.life().start;
        let parent = || Some((*by_id.get(&thread.parent?)?, born_at)).filter(|_| born_at < end);
        next = woken.or_else(parent);
        pieces.push((index, next.map_or(born_at, |(_, ts)| ts).max(life.start)..end));
    }
    pieces
}
