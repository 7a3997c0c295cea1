//! Turns intervals and samples into figures. Nothing here does I/O, and every table has a size
//! limit.

mod accounts;
mod cgroups;
mod checkpoint;
mod counted;
mod cpus;
mod cut_slices;
mod frequency;
mod gaps;
mod histogram;
mod hits;
mod machine;
mod markers;
mod memory;
mod minimap;
mod open_waits;
mod owners;
mod parts;
mod peaks;
mod processes;
mod query;
mod range;
mod recent;
mod requests;
mod slice_places;
mod snapshot;
mod snapshot_taking;
mod stalls;
mod states;
mod stretches;
mod subject;
mod totals;
mod trigger;
mod unfinished;
mod watched;
mod window;

use std::sync::Arc;

pub use self::cgroups::CgroupRow;
pub use self::checkpoint::Checkpoint;
pub use self::counted::Counted;
pub use self::cpus::CpuRow;
pub use self::frequency::FrequencyStep;
pub use self::histogram::Histogram;
pub use self::hits::chosen_threads;
pub use self::markers::{CounterRow, Level, MarkerRow, Slices, Writer};
pub use self::memory::Point;
pub use self::minimap::Minimap;
pub use self::owners::{Named, Who};
pub use self::peaks::Peak;
pub use self::processes::{Activity, ProcessRow};
pub use self::query::{Query, Wanted};
pub use self::range::RangeModel;
pub use self::recent::Recent;
pub use self::requests::Requests;
pub use self::slice_places::{TreeRow, WriterRow};
pub use self::snapshot::{Snapshot, per_second};
pub use self::stalls::{Figures, Outlier, StallRow};
pub use self::states::StateTimes;
pub use self::subject::{AnySums, RowSource, SubjectSums, SumContext, boxed_sums};
use self::totals::Totals;
pub use self::trigger::{NamePattern, Trigger};
use self::unfinished::Unfinished;
use self::window::HISTORY_TICKS;
pub use self::window::{Merge, Tally, Window, Windowed};
use crate::event::{Batch, Cursor, Gap, Hit, Item, MILLISECOND, SECOND};
use crate::ftrace::Comm;
use crate::track::{Both, Folded, Nothing, Sink, Trackers};
pub use crate::track::{Hardware, MeasuredBy, UNKNOWN_PID, Unit};

#[derive(Clone, Debug)]
pub struct Settings {
    pub tick_ns: u64,
    /// How many threads keep a row after they end.
    pub keep_ended: usize,
    pub triggers: Vec<Trigger>,
    /// The only processes that can fire the triggers, by pid or name. If the list is empty, any
    /// process can.
    pub trigger_processes: Vec<String>,
    /// Asks the running kernel whether the thread with this tid is a background thread. No event
    /// shows a change of scheduling policy, and a trigger cannot wait for the next reading of
    /// /proc.
    pub is_in_background_now: Option<fn(i32) -> bool>,
}

impl Settings {
    pub const SCREEN: Self = Self {
        tick_ns: SECOND,
        keep_ended: 2_000,
        triggers: Vec::new(),
        trigger_processes: Vec::new(),
        is_in_background_now: None,
    };
    /// Totals need no history, so there is one endless tick.
    pub const REPORT: Self = Self {
        tick_ns: 1 << 62,
        keep_ended: 100_000,
        triggers: Vec::new(),
        trigger_processes: Vec::new(),
        is_in_background_now: None,
    };

    /// Returns the settings for a range of this length. A range has only one window, which covers
    /// all of it.
    pub fn for_range(length_ns: u64) -> Self {
        Self { tick_ns: (length_ns / HISTORY_TICKS).max(MILLISECOND), ..Self::SCREEN }
    }

    /// A short trace gets short ticks, so that its history has a shape.
    pub fn to_play(duration: u64) -> Self {
        let ticks = [10, 20, 50, 100, 200, 500].map(|ms| ms * MILLISECOND);
        let fits = ticks.into_iter().find(|tick_ns| duration / tick_ns <= HISTORY_TICKS);
        Self { tick_ns: fits.unwrap_or(SECOND), ..Self::SCREEN }
    }
}

/// The trackers, and the sums of all that they have emitted. It only runs forwards.
#[derive(Clone)]
pub struct Model {
    trackers: Trackers,
    totals: Totals,
    /// Whether the model is the result of a `RangeModel`. Its sums are then complete, and its
    /// trackers have run past the end of the range.
    is_of_range: bool,
}

impl Model {
    pub fn new(settings: Settings) -> Self {
        let mut trackers = Trackers::new(settings.keep_ended);
        // A trigger must go on firing after weeks of other names. Its own glob is a name that it covers.
        let triggers = settings.triggers.clone();
        if !triggers.is_empty() {
            trackers.set_stand_in_for_slices(Arc::new(move |name| {
                let covering = triggers.iter().filter(|it| it.over_ns.is_some() && it.covers(name));
                covering.min_by_key(|it| it.over_ns).map(|it| it.subject.clone())
            }));
        }
        Self { trackers, totals: Totals::new(settings), is_of_range: false }
    }

    pub fn add(&mut self, batch: &Batch) {
        self.add_and_share(batch, &mut Cursor::default(), u64::MAX, &mut Nothing);
    }

    /// Adds what lies between the cursor and the time `limit`. The sink `other` gets everything
    /// that the sums get.
    pub fn add_and_share(
        &mut self,
        batch: &Batch,
        cursor: &mut Cursor,
        limit: u64,
        other: &mut impl Sink,
    ) {
        while let Some(item) = batch.next(cursor, limit) {
            self.share_item(batch, item, other);
        }
        self.reach_and_share(batch.until.min(limit), other);
    }

    pub fn add_item(&mut self, batch: &Batch, item: Item) {
        self.share_item(batch, item, &mut Nothing);
    }

    fn share_item(&mut self, batch: &Batch, item: Item, other: &mut impl Sink) {
        let Self { trackers, totals, .. } = self;
        match item {
            Item::SideEvent(ts, event) => {
                totals.advance(ts);
                trackers.add_side_event(ts, event, &mut Both(totals, other));
                totals.side_event(event, trackers);
            }
            Item::Events(mut run) => {
                totals.bind(&batch.schemas);
                while let Some(in_tick) = totals.take_tick(&mut run) {
                    trackers.add_events(batch, in_tick, &mut Both(totals, other));
                    totals.advance(trackers.now());
                    totals.hits.settle(trackers);
                }
            }
        }
    }

    /// Forgets the cgroups that have been removed, once there are many, and returns them. A sink
    /// that was given to `add_and_share` must not still hold any intervals.
    pub fn forget_if_due(&mut self) -> Vec<Folded> {
        if !self.trackers.has_much_to_forget() {
            return Vec::new();
        }
        let folded = self.trackers.forget();
        folded.iter().for_each(|it| self.totals.cgroups.fold(it, &self.totals.clock));
        folded
    }

    /// Advances the time to `ts` with no event. Does nothing before the trace's first timestamp.
    pub fn reach(&mut self, ts: u64) {
        self.reach_and_share(ts, &mut Nothing);
    }

    fn reach_and_share(&mut self, ts: u64, other: &mut impl Sink) {
        let Self { trackers, totals, .. } = self;
        trackers.reach(ts);
        totals.advance(trackers.now());
        trackers.release(&mut Both(totals, other));
        totals.hits.settle(trackers);
    }

    /// Returns the time at which the sums start, or 0.
    pub fn start(&self) -> u64 {
        self.totals.clock.start
    }

    pub fn now(&self) -> u64 {
        self.totals.clock.now
    }

    pub fn trackers(&self) -> &Trackers {
        &self.trackers
    }

    pub fn minimap(&self) -> &Minimap {
        &self.totals.minimap
    }

    pub fn hit(&self) -> Option<&Hit> {
        self.totals.hits.first()
    }

    /// Makes hits of the waits that are still going `patience_ns` after their limits passed. Returns
    /// when to call it again, unless an event comes first.
    pub fn check_open_waits(&mut self, patience_ns: u64) -> Option<u64> {
        self.totals.hits.check_open_waits(patience_ns, &self.trackers)
    }

    /// The hits since the first which are of another kind, or much worse.
    pub fn later_hits(&self) -> impl Iterator<Item = &Hit> {
        self.totals.hits.later()
    }

    /// Forgets the hit, and waits for another. Hits like it are ignored until this time.
    pub fn cool_down(&mut self, until: u64) {
        self.totals.hits.cool_down(until);
    }

    /// The gaps of missing switches that have been found since the last call.
    pub fn take_late_gaps(&mut self) -> Vec<Gap> {
        std::mem::take(&mut self.totals.gaps.late)
    }

    /// Returns the gaps that have no end yet, as far as now.
    pub fn open_gaps(&self) -> Vec<Gap> {
        let mut unfinished = Unfinished::new(self.totals.clock.span(Window::All));
        self.trackers.unfinished_on_cpus(&mut unfinished);
        unfinished.gaps
    }

    pub fn thread_name(&self, tid: i32) -> Comm {
        self.trackers.tasks().find(tid).map(|thread| thread.comm).unwrap_or_default()
    }
}
