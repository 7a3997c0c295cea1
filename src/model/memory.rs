//! A process's memory over time.

use std::collections::VecDeque;
use std::sync::Arc;

use super::window::{Clock, HISTORY_TICKS, Span};
use crate::event::{SECOND, Smaps};
use crate::smaps::Usage;

/// This many of the newest points are never thinned out, so that growth over the longest window is
/// exact.
const RECENT_POINTS: usize = 64;
/// Steady growth is looked for over a time between these two lengths, and must add up to at least
/// `LEAST_TREND_KB`.
const SHORTEST_TREND: u64 = 20 * SECOND;
const LONGEST_TREND: u64 = 600 * SECOND;
const LEAST_TREND_KB: u64 = 64;

/// Figures in kB, which hold until the next point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub ts: u64,
    /// The memory that a leak makes grow: private dirty memory and swap, or RSS if those are
    /// unknown.
    pub held: u64,
    /// PSS, or RSS where that is unknown.
    pub resident: u64,
}

#[derive(Clone, Default)]
pub struct Memory {
    /// The latest of each figure, without those that a later RSS shows to be out of date.
    pub usage: Usage,
    /// The latest of each figure, including outdated ones, so that the history always uses the same
    /// measure.
    latest: Usage,
    /// When any figure was last read, changed or not.
    read_at: u64,
    /// The latest list of mappings, with the time at which it was read. `first_mappings` is the
    /// first such list.
    pub mappings: Option<(u64, Arc<Smaps>)>,
    pub first_mappings: Option<(u64, Arc<Smaps>)>,
    /// At most one point a tick. The first is kept for good.
    pub history: VecDeque<Point>,
}

impl Memory {
    pub fn update(&mut self, news: Usage, clock: &Clock) {
        if news == Usage::default() {
            return;
        }
        // A change of measure is not growth.
        if self.latest.held().is_none() && news.held().is_some() {
            self.history.clear();
        }
        self.latest = news.or(self.latest);
        self.usage = self.latest.consistent();
        self.read_at = clock.now;
        let Some(held) = self.latest.held_or_resident() else { return };
        let resident = self.usage.pss.or(self.usage.rss).unwrap_or(held);
        let point = Point { ts: clock.now, held, resident };
        match self.history.back() {
            Some(last) if (last.held, last.resident) == (point.held, point.resident) => return,
            Some(last) if last.ts >= clock.tick_start && self.history.len() > 1 => {
                self.history.pop_back();
            }
            _ if self.history.len() as u64 > HISTORY_TICKS => self.thin_history(),
            _ => {}
        }
        self.history.push_back(point);
    }

    /// The latest figures, as the first of a new history.
    pub fn restarted(self, clock: &Clock) -> Self {
        let first_mappings = self.mappings.clone();
        let mut memory = Self { mappings: self.mappings, first_mappings, ..Self::default() };
        memory.update(self.latest, clock);
        memory
    }

    /// Lets go of the older point that is closest to its neighbours in time, but never the highest.
    fn thin_history(&mut self) {
        let older = 1..self.history.len() - RECENT_POINTS;
        let highest = older.clone().max_by_key(|&index| self.history[index].resident);
        let spacing = |&index: &usize| self.history[index + 1].ts - self.history[index - 1].ts;
        if let Some(index) = older.filter(|&index| Some(index) != highest).min_by_key(spacing) {
            self.history.remove(index);
        }
    }

    /// Returns the growth in kB a second, if memory has grown in each quarter of a long history,
    /// however slowly.
    pub fn steady_growth(&self, now: u64) -> Option<f64> {
        let start = self.history.front()?.ts;
        let ns = now.saturating_sub(start).min(LONGEST_TREND);
        if self.history.len() < 5 || ns < SHORTEST_TREND {
            return None;
        }
        let held_at = |ts: u64| {
            self.history[self.history.partition_point(|point| point.ts <= ts).saturating_sub(1)]
                .held
        };
        let held = [4, 3, 2, 1, 0].map(|quarters| held_at(now - ns / 4 * quarters));
        let grown_kb = held[4].saturating_sub(held[0]);
        // A jump with a little noise around it is no trend.
        let has_grown_enough = |pair: &[u64]| pair[1].saturating_sub(pair[0]) >= grown_kb / 16;
        let is_steady = grown_kb >= LEAST_TREND_KB && held.windows(2).all(has_grown_enough);
        is_steady.then(|| grown_kb as f64 / (ns as f64 / SECOND as f64))
    }

    /// Returns the growth over the window in kB a second, or `None` if there has been only one
    /// sample.
    pub fn growth(&self, span: &Span) -> Option<f64> {
        if self.read_at == self.history.front()?.ts {
            return None;
        }
        let (now, last) = (span.from + span.ns, self.history.back()?);
        let before = self.history.partition_point(|point| point.ts <= span.from);
        let first = self.history[before.saturating_sub(1)];
        let ns = now.saturating_sub(first.ts.max(span.from));
        (ns >= SECOND / 2)
            .then(|| (last.held as f64 - first.held as f64) / (ns as f64 / SECOND as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Read once a second for an hour.
    fn after_an_hour(rss_kb: impl Fn(u64) -> u64) -> Memory {
        let (mut memory, mut clock) = (Memory::default(), Clock::new(SECOND));
        for second in 1..=3600 {
            clock.move_to(second * SECOND);
            memory.update(Usage { rss: Some(rss_kb(second)), ..Usage::default() }, &clock);
        }
        memory
    }

    #[test]
    fn a_slow_leak_is_steady_and_a_jump_or_a_wobble_is_not() {
        let steady_growth =
            |rss_kb: fn(u64) -> u64| after_an_hour(rss_kb).steady_growth(3600 * SECOND);
        let rate = steady_growth(|second| 5000 + 2 * second).unwrap();
        assert!((1.8..2.3).contains(&rate), "{rate}");
        assert_eq!(
            steady_growth(|second| 5000 + second % 7 + if second > 3400 { 900 } else { 0 }),
            None
        );
        assert_eq!(steady_growth(|second| 5000 + second % 11 * 40), None);
    }

    #[test]
    fn a_long_history_stays_short_and_keeps_its_spike() {
        let memory = after_an_hour(|second| if second == 700 { 99_000 } else { 5000 + second });
        assert!(memory.history.len() <= HISTORY_TICKS as usize + 1);
        assert!(memory.history.iter().any(|point| point.resident == 99_000));
    }
}
