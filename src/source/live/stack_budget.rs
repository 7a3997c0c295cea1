//! Keeps the number of kernel stacks within a budget, by allowing them for fewer kinds of wait.

use super::focus::Allowed;
use crate::event::{Batch, MILLISECOND, SECOND, SideEvent};

/// Each stack takes a few microseconds, so this many take a few percent of one CPU.
const MAX_STACKS_A_SECOND: u64 = 10_000;
/// After the budget is exceeded, stacks are restricted for this long before all are tried again.
const PAUSE: u64 = 10 * SECOND;
/// The sampler thread has about this long to change the kernel's trigger.
const TIME_TO_ARM: u64 = 50 * MILLISECOND;
const OVER_BUDGET: &str = "threads wait more than 10,000 times a second, so stacks are taken for only \
    part of the time; the rest is judged by the waits that have them";

#[derive(Default)]
pub struct Budget {
    /// Stacks and futex calls, since the start of this second.
    count: u64,
    second_start: u64,
    exceeded_at: Option<u64>,
}

impl Budget {
    /// Counts a stack or a futex call that the kernel wrote at this time.
    pub fn spend(&mut self, ts: u64) {
        self.count += u64::from(ts >= self.second_start);
    }

    /// Returns which waits may have stacks from now on. The first time that the budget is exceeded,
    /// a notice is added to the batch.
    ///
    /// `now` is the time on the trace's clock, which may be well past the batch. What the kernel has
    /// written until then was taken under the old allowance, and is not charged to the new one.
    pub fn check(
        &mut self,
        allowed: Allowed,
        has_focus: bool,
        now: u64,
        batch: &mut Batch,
    ) -> Allowed {
        let elapsed = batch.until.saturating_sub(self.second_start);
        if self.count > MAX_STACKS_A_SECOND * elapsed.div_ceil(SECOND).clamp(1, 2) {
            if self.exceeded_at.is_none() {
                batch.side_events.push((batch.until, SideEvent::Notice(OVER_BUDGET.into())));
            }
            *self = Self { count: 0, second_start: now + TIME_TO_ARM, exceeded_at: Some(now) };
            let had_sleeps = allowed == Allowed::All && has_focus;
            return if had_sleeps { Allowed::Uninterruptible } else { Allowed::None };
        }
        if elapsed >= SECOND {
            (self.count, self.second_start) = (0, batch.until);
        }
        if self.exceeded_at.is_some_and(|at| now < at + PAUSE) { allowed } else { Allowed::All }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_stacks_that_were_taken_after_a_restriction_lead_to_the_next() {
        let (mut budget, mut allowed) = (Budget::default(), Allowed::All);
        let mut after_flood = |written_ms: u64, read_ms: u64| {
            (0..=MAX_STACKS_A_SECOND).for_each(|_| budget.spend(written_ms * MILLISECOND));
            let mut batch = Batch { until: written_ms * MILLISECOND, ..Batch::default() };
            allowed = budget.check(allowed, true, read_ms * MILLISECOND, &mut batch);
            allowed
        };
        assert_eq!(after_flood(300, 1000), Allowed::Uninterruptible);
        assert_eq!(after_flood(900, 1010), Allowed::Uninterruptible);
        assert_eq!(after_flood(1500, 2000), Allowed::None);
    }
}
