//! A CPU's frequency: its mean over time and the time at each.

use std::collections::BTreeMap;
use std::ops::Range;

use super::window::{Clock, Merge, Span, Windowed};
use crate::track::clusters::Changes;

/// A phone has about twenty frequency steps. A driver with no fixed steps can report any number,
/// and past this limit the time at each is not kept.
const MAX_STEPS: usize = 128;

#[derive(Clone, Copy, Default)]
struct Sum {
    khz_ns: u128,
    ns: u64,
}

impl Sum {
    fn over(ns: u64, khz: u32) -> Self {
        Self { khz_ns: u128::from(khz) * u128::from(ns), ns }
    }
}

impl Merge for Sum {
    fn merge(&mut self, later: &Self) {
        self.khz_ns += later.khz_ns;
        self.ns.merge(&later.ns);
    }
}

#[derive(Clone, Default)]
pub struct Frequency {
    /// The present frequency. It is `None` until the source gives it, and after a gap.
    khz: Option<u32>,
    since: u64,
    /// The sums up to `since`.
    sums: Windowed<Sum>,
    /// The time at each frequency, up to `since`. Periodic samples cannot show this, so it is kept
    /// only once a change has been traced.
    ns_by_khz: BTreeMap<u32, Windowed<u64>>,
    pub changes: Changes,
}

impl Frequency {
    pub fn khz(&self) -> Option<u32> {
        self.khz
    }

    /// Returns a copy that has the same frequency from `ts` on, and no sums.
    pub fn restarted(&self, ts: u64) -> Self {
        Self { khz: self.khz, since: ts, changes: self.changes, ..Self::default() }
    }

    /// Records a change that an event has shown. `lower` holds the changes of the CPU numbered one
    /// lower.
    pub fn change(&mut self, khz: u32, ts: u64, lower: Changes, clock: &Clock) {
        self.changes.add(khz, ts, lower);
        self.set(Some(khz), ts, clock);
    }

    pub fn set(&mut self, khz: Option<u32>, ts: u64, clock: &Clock) {
        if let Some(before) = std::mem::replace(&mut self.khz, khz) {
            self.sums.spread(self.since..ts, clock, |ns| Sum::over(ns, before));
            if self.has_steps() {
                self.ns_by_khz.entry(before).or_default().spread(self.since..ts, clock, |ns| ns);
            }
        }
        self.since = self.since.max(ts);
    }

    fn has_steps(&self) -> bool {
        self.changes.is_any() && self.ns_by_khz.len() <= MAX_STEPS
    }

    /// Leaves out a time in which the CPU was offline. The CPU comes back at the frequency that it
    /// had.
    pub fn leave_out(&mut self, time: Range<u64>, clock: &Clock) {
        self.set(self.khz, time.start, clock);
        self.since = self.since.max(time.end);
    }

    /// Returns the mean frequency, over the part of the window for which the frequency is known.
    pub fn mean_khz(&self, clock: &Clock, span: &Span) -> Option<u32> {
        let mut sum = self.sums.sum(span);
        if let Some(khz) = self.khz {
            sum.merge(&Sum::over(span.overlap(&(self.since..clock.now)), khz));
        }
        let ns = u128::from(sum.ns);
        let mean = (sum.khz_ns + ns / 2).checked_div(ns);
        mean.map(|khz| khz as u32).or(self.khz)
    }

    /// Returns the time at each frequency, busy or idle, with the lowest frequency first. The list
    /// is empty if no change has been traced.
    pub fn steps(&self, clock: &Clock, span: &Span) -> Vec<FrequencyStep> {
        if !self.has_steps() {
            return Vec::new();
        }
        let mut sums =
            BTreeMap::from_iter(self.ns_by_khz.iter().map(|(&khz, ns)| (khz, ns.sum(span))));
        if let Some(khz) = self.khz {
            *sums.entry(khz).or_default() += span.overlap(&(self.since..clock.now));
        }
        let used = sums.into_iter().filter(|&(_, ns)| ns > 0);
        used.map(|(khz, ns)| FrequencyStep { khz, ns }).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrequencyStep {
    pub khz: u32,
    pub ns: u64,
}
