//! Sums what every thread has lost, by cgroup and cause, for a run that has no end.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cause::Cause;
use super::earlier::remember;
use super::evidence::{Earlier, ThreadIndex};
use super::finding::{Key, sums};
use super::gatherer::Kept;
use super::pieces::Judge;
use super::ranking::{can_lose_unasked, is_lost_unasked};
use super::times::{Time, common};
use crate::event::cgroup_path::ROOT;
use crate::track::{Folded, Labels, Sink, TaskId, Trackers};

/// Each takes about 60 bytes, until it is summed.
const MOST_UNSUMMED: usize = 500_000;

pub struct LostTime {
    unsummed: Kept,
    earlier: FxHashMap<TaskId, Earlier>,
    /// By the threads' own cgroups, in nanoseconds.
    pub sums: BTreeMap<Arc<str>, BTreeMap<Cause, u64>>,
}

impl LostTime {
    pub fn new(trackers: &Trackers) -> Self {
        Self { unsummed: from_now(trackers), earlier: FxHashMap::default(), sums: BTreeMap::new() }
    }

    /// It must be handed all that the trackers make.
    pub fn sink(&mut self) -> &mut impl Sink {
        &mut self.unsummed
    }

    pub fn is_full(&self) -> bool {
        self.unsummed.interval_count() > MOST_UNSUMMED
    }

    /// Gives the sums of a cgroup that has been forgotten to the one that takes its place.
    pub fn fold(&mut self, folded: &Folded, labels: &Labels) {
        for (cause, ns) in self.sums.remove(&folded.path).into_iter().flatten() {
            self.add(&labels.cgroups[folded.into].text, cause, ns);
        }
    }

    fn add(&mut self, cgroup: &Arc<str>, cause: Cause, ns: u64) {
        let sum = self.sums.entry(cgroup.clone()).or_default().entry(cause).or_default();
        *sum = sum.saturating_add(ns);
    }

    /// Brings the sums up to now, except for the sleeps that only their ends can show to be losses.
    pub fn sum(&mut self, trackers: &Trackers) {
        let kept = std::mem::replace(&mut self.unsummed, from_now(trackers));
        let mut evidence = kept.finish(trackers);
        let mut earlier = std::mem::take(&mut self.earlier);
        for thread in &mut evidence.threads {
            thread.earlier = earlier.remove(&thread.id);
            if let Some(earlier) = &thread.earlier {
                thread.signalled = thread.signalled.and(earlier.signalled);
            }
        }
        let mut judge = Judge::new(&evidence);
        judge.finds_who_ran = false;
        let root = Arc::<str>::from(ROOT);
        for index in evidence.indices() {
            let thread = evidence.thread(index);
            let time = time_to_sum(&judge, index);
            for (cgroup, time) in thread.stays(&time) {
                let path = cgroup.map_or(&root, |id| &evidence.labels.cgroups[id].text);
                for (cause, ns) in losses(&judge, index, time) {
                    self.add(path, cause, ns);
                }
            }
            if thread.life().end >= evidence.range.end {
                self.earlier.insert(thread.id, remember(&evidence, index, time.end));
            }
        }
    }
}

/// From where the last sum stopped to now, or to the start of a state that is no loss so far.
fn time_to_sum(judge: &Judge, index: ThreadIndex) -> Time {
    let (evidence, thread) = (judge.evidence, judge.evidence.thread(index));
    let from = thread.earlier.as_ref().map_or(evidence.trace_start, |it| it.summed_until);
    let time = common(&thread.life(), &(from..evidence.range.end));
    match thread.spans.last().map(|span| common(&span.time, &time)) {
        Some(last) if losses(judge, index, last.clone()).is_empty() => time.start..last.start,
        _ => time,
    }
}

fn losses(judge: &Judge, index: ThreadIndex, time: Time) -> Vec<(Cause, u64)> {
    let thread = judge.evidence.thread(index);
    if !can_lose_unasked(judge.evidence, thread) {
        return Vec::new();
    }
    // A background thread has asked to wait for a CPU, though not for a disk or a quota.
    let counts = |key: &Key| is_lost_unasked(key) && !(thread.is_background && key.0 == Cause::Cpu);
    let lost = sums(judge, index, &[time]).into_iter().filter(|(key, _)| counts(key));
    lost.map(|((cause, _), sum)| (cause, sum.ns)).collect()
}

fn from_now(trackers: &Trackers) -> Kept {
    Kept::new(trackers, trackers.now()..u64::MAX)
}
