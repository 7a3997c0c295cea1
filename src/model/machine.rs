//! Figures for the whole machine and the whole source, which come from side events.

use super::counted::Counted;
use super::window::{Clock, Merge, Windowed};
use crate::event::{Counts, LossTotal, Machine, Pressure, Skipped};

/// Counted by the kernel, as /proc gives them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub minor: u64,
    pub major: u64,
    pub over_ns: u64,
}

impl Merge for Faults {
    fn merge(&mut self, later: &Self) {
        self.minor.merge(&later.minor);
        self.major.merge(&later.major);
        self.over_ns.merge(&later.over_ns);
    }
}

/// The kernel's fault counts since boot.
#[derive(Clone, Copy)]
struct FaultCounts {
    ts: u64,
    all: u64,
    major: u64,
}

#[derive(Clone, Default)]
pub struct MachineTotals {
    pub faults: Windowed<Faults>,
    last_counts: Option<FaultCounts>,
    pub pressure: Windowed<Counted>,
    /// The time of the last reading of pressure, and its counts since boot.
    last_pressure: Option<(u64, Counts)>,
    /// The available memory and the total memory.
    pub memory_kb: Option<(u64, u64)>,
    pub lost: LossTotal,
    pub skipped: Skipped,
}

impl MachineTotals {
    pub fn add_sample(&mut self, sample: &Machine, clock: &Clock) {
        if let Some((all, major)) = sample.faults.zip(sample.major_faults)
            && let Some(last) = self.last_counts.replace(FaultCounts { ts: clock.now, all, major })
        {
            let major = major.saturating_sub(last.major);
            let minor = all.saturating_sub(last.all).saturating_sub(major);
            self.faults.at(clock).merge(&Faults { minor, major, over_ns: clock.now - last.ts });
        }
        self.add_pressure(sample.pressure, clock.now, clock);
        self.memory_kb = sample.available_kb.zip(sample.total_kb).or(self.memory_kb);
    }

    pub fn add_pressure(&mut self, pressure: Pressure, read_at: u64, clock: &Clock) {
        let counts = Counts { pressure, ..Counts::default() };
        if pressure != Pressure::default()
            && let Some((since, last)) = self.last_pressure.replace((read_at, counts))
        {
            self.pressure.add_reading(since..read_at, &counts.since(&last), clock);
        }
    }

    /// Returns a copy that keeps the present levels and drops the sums.
    pub fn restarted(self) -> Self {
        let Self { memory_kb, skipped, last_pressure, .. } = self;
        Self { memory_kb, skipped, last_pressure, ..Self::default() }
    }

    pub fn add_skipped(&mut self, skipped: &Skipped) {
        self.skipped.bad_pages.merge(&skipped.bad_pages);
        self.skipped.bad_records.merge(&skipped.bad_records);
        self.skipped.unknown_packets.merge(&skipped.unknown_packets);
    }
}
