//! How long one kind of reading may take in each pass.

use std::time::Duration;

use nix::time::ClockId;

use super::read_clock;

/// The allowance of the first and last passes, on which a short report depends.
const LARGE: Duration = Duration::from_millis(300);

pub struct Budget {
    clock: ClockId,
    each_pass: Duration,
    /// Time spent beyond earlier allowances, which comes out of the next.
    overspent: Duration,
}

/// One pass's part of a budget.
pub struct Allowance {
    clock: ClockId,
    start_ns: u64,
    /// The length of the allowance, from which `overspent` has not been subtracted.
    length: Duration,
    overspent: Duration,
}

impl Budget {
    pub fn new(each_pass: Duration, clock: ClockId) -> Self {
        Self { clock, each_pass, overspent: Duration::ZERO }
    }

    pub fn start(&self, is_large: bool) -> Allowance {
        let length = if is_large { LARGE + self.overspent } else { self.each_pass };
        Allowance {
            clock: self.clock,
            start_ns: read_clock(self.clock),
            length,
            overspent: self.overspent,
        }
    }

    pub fn finish(&mut self, allowance: Allowance) {
        self.overspent = (self.overspent + allowance.spent()).saturating_sub(allowance.length);
    }
}

impl Allowance {
    fn spent(&self) -> Duration {
        Duration::from_nanos(read_clock(self.clock).saturating_sub(self.start_ns))
    }

    pub fn has_time_left(&self) -> bool {
        self.spent() + self.overspent < self.length
    }
}
