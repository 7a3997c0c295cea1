//! Figures kept by the tick, so that any recent stretch of time can be summed.

use std::collections::VecDeque;

use crate::event::SECOND;

/// How many ticks a sparkline can show.
pub const HISTORY_TICKS: u64 = 120;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Window {
    Second,
    #[default]
    TenSeconds,
    Minute,
    All,
}

impl Window {
    pub fn next(self) -> Self {
        match self {
            Self::Second => Self::TenSeconds,
            Self::TenSeconds => Self::Minute,
            Self::Minute => Self::All,
            Self::All => Self::Second,
        }
    }

    pub fn ns(self) -> Option<u64> {
        match self {
            Self::Second => Some(SECOND),
            Self::TenSeconds => Some(10 * SECOND),
            Self::Minute => Some(60 * SECOND),
            Self::All => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// 0 until something with a time has been seen.
    pub start: u64,
    pub now: u64,
    pub tick_ns: u64,
    /// Counted from `start`.
    pub tick: u64,
    pub next_tick_at: u64,
}

/// A window, rounded to whole ticks and ending now.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    first_tick: u64,
    pub from: u64,
    pub ns: u64,
}

impl Clock {
    pub fn new(tick_ns: u64) -> Self {
        Self { start: 0, now: 0, tick_ns, tick: 0, next_tick_at: 0 }
    }

    /// Ticks that the longest window can reach back.
    pub fn kept_ticks(&self) -> u64 {
        60 * SECOND / self.tick_ns + 1
    }

    pub fn span(&self, window: Window) -> Span {
        let age = self.now - self.start;
        let before = window.ns().map_or(0, |ns| age.saturating_sub(ns));
        let first_tick = before.saturating_add(self.tick_ns / 2) / self.tick_ns;
        let skipped = first_tick * self.tick_ns;
        Span { first_tick, from: self.start + skipped, ns: age - skipped }
    }
}

pub trait Merge: Clone + Default {
    /// Whether it is drawn as history, and so kept for longer than any window needs.
    const HAS_HISTORY: bool = false;

    /// `later` follows `self` in time.
    fn merge(&mut self, later: &Self);
}

impl Merge for u64 {
    fn merge(&mut self, later: &Self) {
        *self = self.saturating_add(*later);
    }
}

/// Holds only the ticks in which it was touched, so what is idle costs no time and little memory.
#[derive(Clone, Debug, Default)]
pub struct Windowed<T> {
    tick: u64,
    /// The figures of that tick.
    pub latest: T,
    past: VecDeque<(u64, T)>,
    /// Of every tick before `tick`.
    total: T,
}

impl<T: Merge> Windowed<T> {
    #[inline(always)]
    pub fn at(&mut self, clock: &Clock) -> &mut T {
        if self.tick != clock.tick {
            self.roll(clock);
        }
        &mut self.latest
    }

    /// Moves on from a tick in which nothing was added, at no cost in memory.
    pub fn skip(&mut self, clock: &Clock) {
        self.tick = clock.tick;
    }

    #[cold]
    fn roll(&mut self, clock: &Clock) {
        let kept = clock.kept_ticks().max(if T::HAS_HISTORY { HISTORY_TICKS + 1 } else { 0 });
        while self.past.front().is_some_and(|(tick, _)| tick + kept < clock.tick) {
            self.past.pop_front();
        }
        self.total.merge(&self.latest);
        self.past.push_back((self.tick, std::mem::take(&mut self.latest)));
        self.tick = clock.tick;
    }

    fn ticks(&self) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        self.past.iter().map(|(tick, figures)| (*tick, figures)).chain([(self.tick, &self.latest)])
    }

    pub fn sum(&self, span: &Span) -> T {
        if span.first_tick == 0 {
            return self.all();
        }
        let mut sum = T::default();
        if self.tick >= span.first_tick {
            let first = self.past.partition_point(|(tick, _)| *tick < span.first_tick);
            self.past.range(first..).for_each(|(_, figures)| sum.merge(figures));
            sum.merge(&self.latest);
        }
        sum
    }

    pub fn all(&self) -> T {
        let mut sum = self.total.clone();
        sum.merge(&self.latest);
        sum
    }

    /// A value for each recent tick, oldest first. The present one is left out until half over.
    pub fn history<V: Clone + Default>(&self, clock: &Clock, value: impl Fn(&T) -> V) -> Vec<V> {
        let half_over = clock.next_tick_at.saturating_sub(clock.now) <= clock.tick_ns / 2;
        let end = clock.tick + u64::from(half_over || clock.tick == 0);
        let first = end.saturating_sub(HISTORY_TICKS);
        let mut values = vec![V::default(); (end - first) as usize];
        for (tick, figures) in self.ticks().filter(|(tick, _)| (first..end).contains(tick)) {
            values[(tick - first) as usize] = value(figures);
        }
        values
    }

    /// Adds another's figures, tick by tick.
    pub fn absorb(&mut self, other: &Self, clock: &Clock) {
        self.at(clock);
        self.total.merge(&other.total);
        for (tick, figures) in other.ticks() {
            if tick == clock.tick {
                self.latest.merge(figures);
                continue;
            }
            if tick == other.tick {
                self.total.merge(figures);
            }
            match self.past.binary_search_by_key(&tick, |past| past.0) {
                Ok(index) => self.past[index].1.merge(figures),
                Err(_) if tick + clock.kept_ticks() < clock.tick => {}
                Err(index) => self.past.insert(index, (tick, figures.clone())),
            }
        }
    }
}

/// Durations, summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub total_ns: u64,
    pub max_ns: u64,
}

impl Tally {
    pub fn one(ns: u64) -> Self {
        Self { count: 1, total_ns: ns, max_ns: ns }
    }

    pub fn mean_ns(&self) -> Option<u64> {
        self.total_ns.checked_div(self.count)
    }
}

impl Merge for Tally {
    fn merge(&mut self, later: &Self) {
        self.count.merge(&later.count);
        self.total_ns.merge(&later.total_ns);
        self.max_ns = self.max_ns.max(later.max_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_match_a_plain_sum_even_after_absorbing() {
        let mut clock = Clock::new(SECOND);
        let mut pair = [Windowed::<u64>::default(), Windowed::default()];
        let ticks = [0, 1, 1, 5, 70, 71, 130, 139, 140, 140];
        for (index, tick) in ticks.into_iter().enumerate() {
            (clock.tick, clock.now) = (tick, tick * SECOND);
            *pair[index % 2].at(&clock) += 1 << index;
        }
        let [mut both, other] = pair;
        both.absorb(&other, &clock);
        for (window, from) in [
            (Window::Second, 139),
            (Window::TenSeconds, 130),
            (Window::Minute, 80),
            (Window::All, 0),
        ] {
            let plain: u64 = (0..).zip(ticks).filter(|t| t.1 >= from).map(|t| 1 << t.0).sum();
            assert_eq!(both.sum(&clock.span(window)), plain, "{window:?}");
        }
    }
}
