//! What the kernel's own counters gained in a window.

use std::ops::Range;

use super::window::{Clock, Merge, Windowed};
use crate::event::Counts;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counted {
    pub counts: Counts,
    /// The part of the window that lies between readings.
    pub over_ns: u64,
}

impl Merge for Counted {
    fn merge(&mut self, later: &Self) {
        self.counts = self.counts.combine(&later.counts, |one, other| match (one, other) {
            (Some(one), Some(other)) => Some(one.saturating_add(other)),
            _ => one.or(other),
        });
        self.over_ns.merge(&later.over_ns);
    }
}

impl Counted {
    /// Returns `ns` as a share of the time that the readings cover.
    pub fn share(&self, ns: Option<u64>) -> Option<f64> {
        (self.over_ns > 0).then_some(ns? as f64 / self.over_ns as f64)
    }
}

impl Windowed<Counted> {
    /// Adds what the counters gained during `time`.
    pub fn add_reading(&mut self, time: Range<u64>, counts: &Counts, clock: &Clock) {
        if *counts != Counts::default() {
            self.share_out(time, clock, |part| Counted {
                counts: counts.map(|count| part.of(count)),
                over_ns: part.ns,
            });
        }
    }
}
