//! How many samples may be unwound, which bounds our CPU time and what is kept.

use crate::event::SECOND;

/// An allowance that fills at a steady rate, up to what one second gives.
pub struct Budget {
    samples_a_second: f64,
    left: f64,
    filled_at: u64,
    /// How many samples have been considered for thinning.
    count: u64,
}

impl Budget {
    pub fn new(samples_a_second: u32, now: u64) -> Self {
        let samples_a_second = samples_a_second.into();
        Self { samples_a_second, left: samples_a_second, filled_at: now, count: 0 }
    }

    pub fn fill(&mut self, now: u64) {
        let seconds = now.saturating_sub(self.filled_at) as f64 / SECOND as f64;
        self.left = (self.left + seconds * self.samples_a_second).min(self.samples_a_second);
        self.filled_at = now;
    }

    /// Charges for samples. The balance may become negative, by at most one second's allowance.
    pub fn spend(&mut self, samples: f64) {
        self.left = (self.left - samples).max(-self.samples_a_second);
    }

    /// Returns the balance, as the number of seconds that it takes to earn that much.
    pub fn seconds_saved(&self) -> f64 {
        self.left / self.samples_a_second
    }

    /// Returns the stride N, such that the budget can afford one in every N of these samples.
    pub fn stride_for(&self, samples: usize) -> u64 {
        (samples as f64 / self.left.max(1.0)).ceil().max(1.0) as u64
    }

    /// Returns whether to keep the next sample, and charges for it if it is kept. Multiplying by
    /// the golden ratio spreads the choices, so that they can't fall in step with threads or CPUs
    /// that alternate.
    pub fn keeps_next(&mut self, stride: u64) -> bool {
        self.count += 1;
        let is_kept = self.count.wrapping_mul(0x9e37_79b9_7f4a_7c15) <= u64::MAX / stride;
        self.spend(f64::from(u8::from(is_kept)));
        is_kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_thinned_to_the_rate_and_each_source_keeps_its_weight() {
        let (mut budget, mut kept, mut weights) = (Budget::new(1000, 0), 0, [0; 4]);
        for round in 1..=1000 {
            budget.fill(round * SECOND / 50);
            let stride = budget.stride_for(400);
            for sample in (0..400).filter(|_| budget.keeps_next(stride)) {
                kept += 1;
                weights[sample % 4] += stride;
            }
        }
        assert!((19_000..=21_100).contains(&kept), "{kept} in 20 s");
        assert!(weights.iter().all(|weight| weight.abs_diff(100_000) < 3000), "{weights:?}");
    }
}
