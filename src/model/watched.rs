//! For how long each event has been switched on, where the source says. A count of an event that
//! was off is unknown, and its rate is over the time that it was on.

use std::collections::BTreeMap;

use super::window::{Clock, Span, Window, Windowed};

/// A kernel has about half this many events.
const MAX_EVENTS: usize = 8192;

#[derive(Clone, Default)]
struct OnTime {
    /// The time for which the event was on, up to `since`.
    ns: Windowed<u64>,
    since: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Watched {
    /// By `group/name`.
    events: BTreeMap<String, OnTime>,
}

/// The events that have ever been switched on, as of one window.
#[derive(Clone, Debug, Default)]
pub struct WatchedTimes {
    /// Each event's name, and the time for which it was on. The time is `None` if the event's
    /// figures must not be shown.
    events: Vec<(String, Option<u64>)>,
    window_ns: u64,
}

impl Watched {
    /// Copies the names of the events that were on earlier. Each is then known to be off, unless it
    /// is switched on again.
    pub fn keep_listed(&mut self, earlier: &Self) {
        self.events.extend(earlier.events.keys().map(|name| (name.clone(), OnTime::default())));
    }

    pub fn set_enabled(&mut self, enabled: &[String], clock: &Clock) {
        for time in self.events.values_mut() {
            if let Some(since) = time.since.take() {
                time.ns.spread(since..clock.now, clock, |ns| ns);
            }
        }
        for name in enabled {
            if self.events.len() < MAX_EVENTS || self.events.contains_key(name) {
                self.events.entry(name.clone()).or_default().since = Some(clock.now);
            }
        }
    }

    /// Returns how long each event was on in the window. A recent window describes the present, so
    /// it gives no time for an event that is off now.
    pub fn times(&self, window: Window, clock: &Clock, span: &Span) -> WatchedTimes {
        let in_window = |time: &OnTime| match time.since {
            Some(since) => Some(time.ns.sum(span) + span.overlap(&(since..clock.now))),
            None => Some(time.ns.sum(span)).filter(|&ns| window == Window::All && ns > 0),
        };
        let events = self.events.iter().map(|(name, time)| (name.clone(), in_window(time)));
        WatchedTimes { events: events.collect(), window_ns: span.ns }
    }
}

impl WatchedTimes {
    fn ending_in(&self, ending: &str) -> impl Iterator<Item = Option<u64>> {
        self.events.iter().filter(move |(name, _)| name.ends_with(ending)).map(|(_, ns)| *ns)
    }

    /// Returns whether the source has ever listed as enabled an event whose name ends with
    /// `ending`.
    pub fn lists(&self, ending: &str) -> bool {
        self.ending_in(ending).next().is_some()
    }

    /// The part of the window in which such an event was on, or `None` if it is off. One that the
    /// source has never listed is taken to be on throughout.
    pub fn ns(&self, ending: &str) -> Option<u64> {
        self.ending_in(ending).max().unwrap_or(Some(self.window_ns))
    }
}
