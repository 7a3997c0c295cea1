//! A thread's time in each state, for any recent window.
//!
//! Most threads sleep through most ticks, and adding to each tick would make every idle thread cost
//! time. So the sums only ever grow, and a mark is left where an interval reaches into a new tick.
//! The sums at any tick's start follow from the marks.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;

use super::window::{Clock, Merge, Span};
use crate::event::ThreadState;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateTimes {
    pub running_ns: u64,
    pub runnable_ns: u64,
    pub sleeping_ns: u64,
    pub blocked_ns: u64,
    pub stopped_ns: u64,
    pub unknown_ns: u64,
}

impl StateTimes {
    #[inline(always)]
    pub fn of(&mut self, state: ThreadState) -> &mut u64 {
        match state {
            ThreadState::Running => &mut self.running_ns,
            ThreadState::Runnable => &mut self.runnable_ns,
            ThreadState::Sleeping => &mut self.sleeping_ns,
            ThreadState::Blocked => &mut self.blocked_ns,
            ThreadState::Stopped => &mut self.stopped_ns,
            ThreadState::Unknown => &mut self.unknown_ns,
        }
    }

    /// Returns the time spent runnable or blocked.
    pub fn waited_ns(&self) -> u64 {
        self.runnable_ns.saturating_add(self.blocked_ns)
    }

    pub fn is_mostly_unknown(&self) -> bool {
        let known =
            [self.running_ns, self.runnable_ns, self.sleeping_ns, self.blocked_ns, self.stopped_ns];
        self.unknown_ns > known.into_iter().fold(0, u64::saturating_add)
    }

    fn combine(&self, other: &Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            running_ns: operation(self.running_ns, other.running_ns),
            runnable_ns: operation(self.runnable_ns, other.runnable_ns),
            sleeping_ns: operation(self.sleeping_ns, other.sleeping_ns),
            blocked_ns: operation(self.blocked_ns, other.blocked_ns),
            stopped_ns: operation(self.stopped_ns, other.stopped_ns),
            unknown_ns: operation(self.unknown_ns, other.unknown_ns),
        }
    }

    pub fn less(&self, earlier: &Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

impl Merge for StateTimes {
    fn merge(&mut self, later: &Self) {
        *self = self.combine(later, u64::saturating_add);
    }
}

#[derive(Clone)]
struct Mark {
    state: ThreadState,
    time: Range<u64>,
    /// The sums at its start.
    before: StateTimes,
}

#[derive(Clone, Default)]
pub struct StateHistory {
    sums: StateTimes,
    /// The start of the tick after the one in which the last interval ended.
    next_tick_at: u64,
    marks: VecDeque<Mark>,
    /// Where the next search starts. A window moves slowly, and a binary search would miss the cache.
    last_found: Cell<usize>,
}

impl StateHistory {
    /// Each interval starts where the last one ended.
    #[inline(always)]
    pub fn add(&mut self, state: ThreadState, time: Range<u64>, clock: &Clock) {
        if time.end < clock.start {
            return;
        }
        let time = time.start.max(clock.start)..time.end;
        if time.end >= self.next_tick_at {
            self.mark(state, time.clone(), clock);
        }
        // A thread's states never overlap, so this can't overflow.
        *self.sums.of(state) += time.end.saturating_sub(time.start);
    }

    /// Adds the sum of some intervals that all lie within the present tick.
    #[inline]
    pub fn add_within_tick(&mut self, state: ThreadState, ns: u64, clock: &Clock) {
        self.add(state, clock.tick_start..clock.tick_start, clock);
        *self.sums.of(state) += ns;
    }

    #[cold]
    fn mark(&mut self, state: ThreadState, time: Range<u64>, clock: &Clock) {
        let tick = clock.tick_of(time.end);
        self.next_tick_at = clock.start_of(tick + 1);
        let oldest_needed = clock.start_of(clock.tick.saturating_sub(clock.kept_ticks()));
        while self.marks.front().is_some_and(|mark| mark.time.end < oldest_needed) {
            self.marks.pop_front();
        }
        // The first tick needs no mark. Only `Window::All` starts there, and it uses `sums`
        // directly.
        if tick > 0 {
            self.marks.push_back(Mark { state, time, before: self.sums });
        }
    }

    /// `ts` is the start of a recent tick other than the first.
    fn sums_at(&self, ts: u64) -> StateTimes {
        let is_earlier = |mark: &&Mark| mark.time.end < ts;
        let start = self.last_found.get().min(self.marks.len());
        let index =
            start - self.marks.range(..start).rev().take_while(|mark| !is_earlier(mark)).count();
        let index = index + self.marks.range(index..).take_while(is_earlier).count();
        self.last_found.set(index);
        let Some(mark) = self.marks.get(index) else { return self.sums };
        let mut sums = mark.before;
        *sums.of(mark.state) += ts.saturating_sub(mark.time.start);
        sums
    }

    pub fn sum(&self, span: &Span) -> StateTimes {
        if span.is_all() { self.sums } else { self.sums.less(&self.sums_at(span.from)) }
    }

    /// Returns each recent tick that has any time, with its number. The oldest tick also includes
    /// all the time before it.
    pub fn by_tick(&self, clock: &Clock) -> impl Iterator<Item = (u64, StateTimes)> {
        let oldest = clock.tick.saturating_sub(clock.kept_ticks() + 1);
        let mut before = StateTimes::default();
        let ticks = (oldest..=clock.tick).map(move |tick| {
            let after = self.sums_at(clock.start_of(tick + 1));
            (tick, after.less(&std::mem::replace(&mut before, after)))
        });
        ticks.filter(|(_, times)| *times != StateTimes::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{MILLISECOND, SECOND};
    use crate::model::window::{Window, Windowed};

    #[test]
    fn any_window_matches_the_intervals_clipped_to_it() {
        let mut clock = Clock::new(SECOND);
        clock.move_to(SECOND);
        let mut history = StateHistory::default();
        let mut intervals = Vec::new();
        let lengths_ms = [300, 90_000, 20, 1, 55_500, 700, 700, 8_200, 5, 1_400, 100];
        let states = [ThreadState::Running, ThreadState::Sleeping, ThreadState::Blocked];
        for (ms, state) in lengths_ms.into_iter().zip(states.into_iter().cycle()) {
            let time = clock.now..clock.now + ms * MILLISECOND;
            clock.move_to(time.end);
            history.add(state, time.clone(), &clock);
            intervals.push((state, time));

            let mut by_tick = Windowed::<StateTimes>::default();
            history.by_tick(&clock).for_each(|(tick, times)| by_tick.add_at(tick, &times, &clock));
            for window in [Window::Second, Window::TenSeconds, Window::Minute, Window::All] {
                let span = clock.span(window);
                let mut plain = StateTimes::default();
                intervals.iter().for_each(|(state, time)| *plain.of(*state) += span.overlap(time));
                assert_eq!([history.sum(&span), by_tick.sum(&span)], [plain; 2], "{window:?}");
            }
        }
    }
}
