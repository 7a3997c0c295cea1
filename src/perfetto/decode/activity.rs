//! Finds the time that is covered by frames, and by packets that we don't read.
//!
//! Their times are less sure than the kernel's. Some phones write frames that are years off, and one
//! of those must not make a trace last for years.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::event::SECOND;

const MINUTE: u64 = 60 * SECOND;
/// A packet that is further than this from all others does not lengthen the trace.
const LONGEST_SILENCE: u64 = 60 * MINUTE;
/// This is more than a month.
const MAX_MINUTES: usize = 65_536;

#[derive(Default)]
pub struct Activity {
    minutes: BTreeMap<u64, Minute>,
}

#[derive(Clone, Copy)]
struct Minute {
    first: u64,
    last: u64,
    packets: u64,
}

impl Activity {
    pub fn add(&mut self, ts: u64) {
        self.add_minute(Minute { first: ts, last: ts, packets: 1 });
    }

    pub fn merge(&mut self, other: &Self) {
        other.minutes.values().for_each(|minute| self.add_minute(*minute));
    }

    fn add_minute(&mut self, new: Minute) {
        if self.minutes.len() < MAX_MINUTES {
            let minute =
                self.minutes.entry(new.first / MINUTE).or_insert(Minute { packets: 0, ..new });
            minute.first = minute.first.min(new.first);
            minute.last = minute.last.max(new.last);
            minute.packets += new.packets;
        }
    }

    /// Widens the time that the rest of the trace covers. With none, it starts from its own busiest
    /// minute.
    pub fn widen(&self, known: Option<RangeInclusive<u64>>) -> Option<RangeInclusive<u64>> {
        let busiest =
            || self.minutes.values().max_by_key(|it| it.packets).map(|it| it.first..=it.last);
        let (mut start, mut end) = known.or_else(busiest)?.into_inner();
        for minute in self.minutes.values() {
            if minute.first.saturating_sub(end) <= LONGEST_SILENCE {
                end = end.max(minute.last);
            }
        }
        for minute in self.minutes.values().rev() {
            if start.saturating_sub(minute.last) <= LONGEST_SILENCE {
                start = start.min(minute.first);
            }
        }
        Some(start..=end)
    }
}
