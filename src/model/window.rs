//! Figures kept by the tick, so that any recent stretch of time can be summed.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;

use super::peaks::{Peak, Peaks};
use crate::event::SECOND;

/// About how many ticks a short trace or a range is cut into.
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
    pub tick_start: u64,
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
        Self { start: 0, now: 0, tick_ns, tick: 0, tick_start: 0, next_tick_at: 0 }
    }

    /// The first time that it is given becomes its start.
    pub fn move_to(&mut self, ts: u64) {
        if self.start == 0 {
            self.start = ts;
        }
        self.now = ts;
        self.tick = self.tick_of(ts);
        self.tick_start = self.start_of(self.tick);
        self.next_tick_at = self.start_of(self.tick + 1);
    }

    pub fn tick_of(&self, ts: u64) -> u64 {
        ts.saturating_sub(self.start) / self.tick_ns
    }

    pub fn start_of(&self, tick: u64) -> u64 {
        self.start.saturating_add(tick.saturating_mul(self.tick_ns))
    }

    /// The ticks that a sparkline shows. The present one is left out until it is half over.
    fn history_ticks(&self, span: &Span) -> Range<u64> {
        let is_half_over = self.next_tick_at.saturating_sub(self.now) <= self.tick_ns / 2;
        span.first_tick..self.tick + u64::from(is_half_over || self.tick <= span.first_tick)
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

impl Span {
    /// Whether it reaches back to the start.
    pub fn is_all(&self) -> bool {
        self.first_tick == 0
    }

    /// How much of a stretch that ends by now lies in it.
    pub fn overlap(&self, time: &Range<u64>) -> u64 {
        time.end.saturating_sub(time.start.max(self.from))
    }
}

pub trait Merge: Clone + Default {
    /// `later` follows `self` in time.
    fn merge(&mut self, later: &Self);

    /// What a sparkline shows of one tick, for figures that have one.
    fn peak(&self) -> Option<Peak> {
        None
    }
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
    /// The sum of all the ticks before `tick`.
    total: T,
    /// The sparkline peaks of the ticks that are no longer in `past`.
    older: Option<Box<Peaks>>,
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
        while let Some((tick, figures)) = self.past.front()
            && *tick < Self::oldest_kept(clock)
        {
            self.add_older(*tick..tick + 1, figures.peak());
            self.past.pop_front();
        }
        self.total.merge(&self.latest);
        self.past.push_back((self.tick, std::mem::take(&mut self.latest)));
        self.tick = clock.tick;
    }

    fn add_older(&mut self, ticks: Range<u64>, peak: Option<Peak>) {
        let Some(peak) = peak else { return };
        let older = self.older.get_or_insert_with(|| Box::new(Peaks::over(0..0)));
        older.extend_to(ticks.end);
        older.add(ticks, peak);
    }

    fn ticks(&self) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        self.past.iter().map(|(tick, figures)| (*tick, figures)).chain([(self.tick, &self.latest)])
    }

    pub fn sum(&self, span: &Span) -> T {
        if span.is_all() {
            return self.all();
        }
        let mut sum = T::default();
        if self.tick >= span.first_tick {
            // A linear scan misses the cache less than a binary search, because the ticks in the
            // span are read anyway.
            let in_span = self.past.iter().rev().take_while(|(tick, _)| *tick >= span.first_tick);
            let first = self.past.len() - in_span.count();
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

    /// The points of a sparkline that covers the window. `peak` gives that of one tick's figures.
    pub fn history(
        &self,
        clock: &Clock,
        span: &Span,
        peak: impl Fn(u64, &T) -> Option<Peak>,
    ) -> Peaks {
        let shown = clock.history_ticks(span);
        let mut peaks = Peaks::over(shown.clone());
        for (ticks, peak) in self.older.iter().filter(|_| span.is_all()).flat_map(|it| it.iter()) {
            peaks.add(ticks, peak);
        }
        for (tick, figures) in self.ticks().filter(|(tick, _)| shown.contains(tick)) {
            if let Some(peak) = peak(tick, figures) {
                peaks.add(tick..tick + 1, peak);
            }
        }
        peaks
    }

    /// Returns the peak of the last tick before the window that has a peak.
    pub fn peak_before(&self, span: &Span) -> Option<Peak> {
        let earlier = self.ticks().rev().filter(|(tick, _)| *tick < span.first_tick);
        let older = || Some(self.older.as_ref().filter(|_| !span.is_all())?.iter().last()?.1);
        earlier.filter_map(|(_, figures)| figures.peak()).next().or_else(older)
    }

    fn oldest_kept(clock: &Clock) -> u64 {
        clock.tick.saturating_sub(clock.kept_ticks())
    }

    /// Adds to a tick that may have passed. The order of merging must not matter to `T`.
    pub fn add_at(&mut self, tick: u64, figures: &T, clock: &Clock) {
        let latest = self.at(clock);
        if tick >= clock.tick {
            return latest.merge(figures);
        }
        self.total.merge(figures);
        match self.past.binary_search_by_key(&tick, |past| past.0) {
            Ok(index) => self.past[index].1.merge(figures),
            Err(_) if tick < Self::oldest_kept(clock) => {}
            Err(index) => self.past.insert(index, (tick, figures.clone())),
        }
    }

    /// Divides a stretch of time among the ticks that it covers. `figures` returns the figures for
    /// a given number of nanoseconds.
    pub fn spread(&mut self, time: Range<u64>, clock: &Clock, figures: impl Fn(u64) -> T) {
        let mut start = time.start.max(clock.start);
        while start < time.end {
            let tick = clock.tick_of(start);
            // All that is older than any window goes in one step.
            let next = (tick + 1).max(Self::oldest_kept(clock));
            let end =
                if tick >= clock.tick { time.end } else { clock.start_of(next).min(time.end) };
            let part = figures(end - start);
            if tick < Self::oldest_kept(clock) {
                self.add_older(tick..clock.tick_of(end - 1) + 1, part.peak());
            }
            self.add_at(tick, &part, clock);
            start = end;
        }
    }

    /// Like `spread`, for what a counter gained between two readings. The gain is assumed to be
    /// even over that time. The share of any time before the start or after now is left out.
    pub fn share_out(&mut self, time: Range<u64>, clock: &Clock, figures: impl Fn(Part) -> T) {
        let whole_ns = time.end.saturating_sub(time.start);
        if whole_ns == 0 {
            return;
        }
        let done_ns = Cell::new(clock.start.saturating_sub(time.start));
        self.spread(time.start..time.end.min(clock.now), clock, |ns| {
            let before_ns = done_ns.replace(done_ns.get() + ns);
            figures(Part { ns, before_ns, whole_ns })
        });
    }

    /// Adds another's figures, tick by tick.
    pub fn absorb(&mut self, other: &Self, clock: &Clock) {
        self.at(clock);
        let mut total = self.total.clone();
        total.merge(&other.total);
        if other.tick < clock.tick {
            total.merge(&other.latest);
        }
        for (tick, figures) in other.ticks() {
            self.add_at(tick, figures, clock);
        }
        // The other's total also has the ticks that it no longer lists.
        self.total = total;
    }
}

/// A part of the time between two readings of a counter.
#[derive(Clone, Copy)]
pub struct Part {
    pub ns: u64,
    before_ns: u64,
    whole_ns: u64,
}

impl Part {
    /// Returns this part's share of an amount. The shares of all the parts add up to the amount
    /// exactly, despite rounding.
    pub fn of(self, amount: u64) -> u64 {
        let up_to =
            |ns: u64| (u128::from(amount) * u128::from(ns) / u128::from(self.whole_ns)) as u64;
        up_to(self.before_ns + self.ns) - up_to(self.before_ns)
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

    /// Adds a duration with no check for overflow. Use it only for intervals that never overlap,
    /// because their sum cannot overflow.
    #[inline(always)]
    pub fn add(&mut self, ns: u64) {
        self.count += 1;
        self.total_ns += ns;
        self.max_ns = self.max_ns.max(ns);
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
    fn a_long_stretch_is_shared_out_among_its_ticks() {
        let mut clock = Clock::new(SECOND);
        clock.move_to(SECOND);
        clock.move_to(1001 * SECOND);
        let mut busy = Windowed::<u64>::default();
        busy.spread(3 * SECOND..996 * SECOND + 7, &clock, |ns| ns);
        let sums = [Window::Second, Window::TenSeconds, Window::All];
        let sums = sums.map(|window| busy.sum(&clock.span(window)));
        assert_eq!(sums, [0, 5 * SECOND + 7, 993 * SECOND + 7]);
    }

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
