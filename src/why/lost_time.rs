//! Sums what every thread has lost, by cgroup and cause, for a run that has no end.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cause::Cause;
use super::finding::{Key, sums};
use super::gatherer::Kept;
use super::pieces::Judge;
use super::ranking::{can_lose_unasked, is_lost_unasked};
use super::times::common;
use crate::event::cgroup_path::ROOT;
use crate::track::{Folded, Labels, Sink, Trackers};

/// Each takes about 60 bytes, until it is summed.
const MOST_UNSUMMED: usize = 500_000;

pub struct LostTime {
    unsummed: Kept,
    /// By the threads' own cgroups, in nanoseconds.
    pub sums: BTreeMap<Arc<str>, BTreeMap<Cause, u64>>,
}

impl LostTime {
    pub fn new(trackers: &Trackers) -> Self {
        Self { unsummed: from_now(trackers), sums: BTreeMap::new() }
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

    /// Brings the sums up to now.
    pub fn sum(&mut self, trackers: &Trackers) {
        let evidence = std::mem::replace(&mut self.unsummed, from_now(trackers)).finish(trackers);
        let mut judge = Judge::new(&evidence);
        judge.finds_who_ran = false;
        let root = Arc::<str>::from(ROOT);
        for index in evidence.indices() {
            let thread = evidence.thread(index);
            if !can_lose_unasked(&evidence, thread) {
                continue;
            }
            for (cgroup, time) in thread.stays(&common(&thread.life(), &evidence.range)) {
                let path = cgroup.map_or(&root, |id| &evidence.labels.cgroups[id].text);
                // A background thread has asked to wait for a CPU, though not for a disk or a quota.
                let counts = |key: &Key| {
                    is_lost_unasked(key) && !(thread.is_background && key.0 == Cause::Cpu)
                };
                let lost = sums(&judge, index, &[time]).into_iter().filter(|(key, _)| counts(key));
                for ((cause, _), sum) in lost {
                    self.add(path, cause, sum.ns);
                }
            }
        }
    }
}

fn from_now(trackers: &Trackers) -> Kept {
    Kept::new(trackers, trackers.now()..u64::MAX)
}
