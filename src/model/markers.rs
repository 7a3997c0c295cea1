//! Slices and counters by name: from markers, and from the GPU's own events.

use std::ops::Range;
use std::sync::Arc;

use crate::subjects::power::CLOCKS;
use crate::track::TRACK_EVENTS;
use rustc_hash::FxHashMap;

use super::owners::{Owners, Who};
use super::peaks::Peak;
use super::query::Query;
use super::slice_places::{Place, SlicePlaces, TreeRow, WriterRow};
use super::watched::WatchedTimes;
use super::window::{Clock, Merge, Span, Tally, Windowed};
use crate::ftrace::Schema;
use crate::track::{
    Interval, Labels, Name, NameId, PathId, RESIDENT, THERMAL, Thread, Trackers, Unit,
};

/// The limit on counters, for all processes together. Further counters get no row.
const MAX_COUNTERS: usize = 65_536;

#[derive(Clone, Copy, Debug, Default)]
pub struct Slices {
    pub tally: Tally,
    pub instants: u64,
    /// The time in these slices that was not spent in a child slice.
    pub self_ns: u64,
    /// When the longest ended.
    pub longest_at: u64,
}

impl Slices {
    pub const INSTANT: Self = Self {
        tally: Tally { count: 0, total_ns: 0, max_ns: 0 },
        instants: 1,
        self_ns: 0,
        longest_at: 0,
    };

    pub fn one(slice: &Interval, children_ns: u64) -> Self {
        let self_ns = slice.ns().saturating_sub(children_ns);
        Self { tally: Tally::one(slice.ns()), instants: 0, self_ns, longest_at: slice.end }
    }

    pub fn is_empty(&self) -> bool {
        self.tally.count + self.instants == 0
    }

    /// `None` if there are only instants.
    pub fn longest(&self) -> Option<Range<u64>> {
        (self.tally.count > 0)
            .then(|| self.longest_at.saturating_sub(self.tally.max_ns)..self.longest_at)
    }
}

impl Merge for Slices {
    fn merge(&mut self, later: &Self) {
        if later.tally.max_ns > self.tally.max_ns || self.tally.count == 0 {
            self.longest_at = later.longest_at;
        }
        self.tally.merge(&later.tally);
        self.instants.merge(&later.instants);
        self.self_ns.merge(&later.self_ns);
    }
}

/// The slices of names that differ only by a number.
#[derive(Clone, Debug)]
pub struct NameGroup {
    /// The name with `#` for its numbers, unless all the slices have exactly the same name.
    pub name: Arc<str>,
    pub slices: Slices,
}

impl NameGroup {
    pub fn new(first: &Name) -> Self {
        Self { name: first.text.clone(), slices: Slices::default() }
    }

    pub fn add(&mut self, name: &Name, slices: &Slices) {
        if name.text != self.name {
            self.name = name.folded.clone();
        }
        self.slices.merge(slices);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Level {
    pub count: u64,
    pub last: i64,
    pub min: i64,
    pub max: i64,
}

impl Merge for Level {
    fn peak(&self) -> Option<Peak> {
        (self.count > 0).then_some(Peak { highest: self.max as f64, last: self.last as f64 })
    }

    fn merge(&mut self, later: &Self) {
        *self = match (self.count, later.count) {
            (_, 0) => *self,
            (0, _) => *later,
            _ => Self {
                count: self.count + later.count,
                last: later.last,
                min: self.min.min(later.min),
                max: self.max.max(later.max),
            },
        };
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CounterKey {
    pub name: NameId,
    pub pid: Option<i32>,
    pub generation: u32,
}

#[derive(Clone)]
struct Counter {
    /// The event that first set the counter. It is `None` for a track event.
    event: Option<Arc<Schema>>,
    unit: Unit,
    levels: Windowed<Level>,
    /// The counter's value when the sums began.
    first_value: Option<i64>,
}

#[derive(Clone, Default)]
pub struct Markers {
    /// By name.
    slices: Vec<Windowed<Slices>>,
    pub places: SlicePlaces,
    counters: FxHashMap<CounterKey, Counter>,
    has_dropped_counters: bool,
    unmatched_ends: Windowed<u64>,
}

#[derive(Clone, Debug)]
pub struct MarkerRow {
    /// The name's id, or the id of its family if names share rows.
    pub id: NameId,
    pub source: Arc<str>,
    pub name: Arc<str>,
    pub slices: Slices,
    /// The processes that wrote the slices, the busiest first. A GPU job has no writer.
    pub writers: Vec<WriterRow>,
}

#[derive(Clone, Debug)]
pub struct CounterRow {
    pub source: Arc<str>,
    pub name: Arc<str>,
    pub pid: Option<i32>,
    /// Distinguishes the process from others that had the same pid.
    pub generation: u32,
    pub unit: Unit,
    /// If the level's count is 0, the counter has held this value throughout the window. This is
    /// `None` if the counter's event is off.
    pub level: Option<Level>,
    /// The points of the counter's sparkline over the window.
    pub history: Vec<Option<f64>>,
}

impl CounterRow {
    pub fn is_thermal(&self) -> bool {
        &*self.source == THERMAL
    }

    /// Whether it is a part of some process's memory, from `rss_stat`.
    pub fn is_resident(&self) -> bool {
        &*self.source == RESIDENT
    }

    /// Whether it is the rate of a clock other than a CPU's or the GPU's.
    pub fn is_clock(&self) -> bool {
        &*self.source == CLOCKS
    }

    pub fn is_about_gpu(&self) -> bool {
        is_gpu_name(&self.name) || &*self.source == "mali"
    }
}

fn is_gpu_name(name: &str) -> bool {
    name.starts_with("gpu") || name.starts_with("GPU U")
}

/// Who writes a slice or a counter. It decides which view shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// A GPU's or a display's driver.
    Driver,
    Program,
}

impl Writer {
    /// Returns `None` for a counter that is shown with its own subject, such as a temperature.
    pub fn of(source: &str, name: &str) -> Option<Self> {
        match source {
            THERMAL | RESIDENT | CLOCKS | "anr" => None,
            "power" => is_gpu_name(name).then_some(Self::Driver),
            // Any of a vendor's drivers may write this event, and most that do are not the GPU's.
            "systrace" if !is_gpu_name(name) && !name.contains("mali") => Some(Self::Program),
            "user" | TRACK_EVENTS => Some(Self::Program),
            _ => Some(Self::Driver),
        }
    }

    pub(super) fn has_written(self, labels: &Labels) -> bool {
        let mut names = labels.slices.iter().chain(labels.counters.iter());
        names.any(|name| Self::of(&name.source, &name.text) == Some(self))
    }
}

#[derive(Clone, Debug, Default)]
pub struct MarkerRows {
    pub slices: Vec<MarkerRow>,
    /// The tree of slices for `Query::marker`.
    pub tree: Vec<TreeRow>,
    pub counters: Vec<CounterRow>,
    pub unmatched_ends: u64,
    pub overflowed: bool,
}

fn by_name<T: Default>(table: &mut Vec<T>, name: NameId) -> &mut T {
    let index = name.0 as usize;
    table.resize_with(table.len().max(index + 1), T::default);
    &mut table[index]
}

impl Markers {
    pub fn add(
        &mut self,
        name: NameId,
        parent: Option<PathId>,
        thread: Option<&Thread>,
        slices: &Slices,
        clock: &Clock,
    ) {
        by_name(&mut self.slices, name).at(clock).merge(slices);
        if let Some(who) = thread.map(Who::of) {
            self.places.table.entry(Place { who, parent, name }).at(clock).merge(slices);
        }
    }

    pub fn add_unmatched_end(&mut self, clock: &Clock) {
        *self.unmatched_ends.at(clock) += 1;
    }

    /// Each counter's present value, and no sums.
    pub fn into_counters_only(mut self) -> Self {
        for counter in self.counters.values_mut() {
            counter.first_value = counter.last();
            counter.levels = Windowed::default();
        }
        Self { counters: self.counters, ..Self::default() }
    }

    pub fn counter_count(&self) -> usize {
        self.counters.len()
    }

    pub fn set_counter(
        &mut self,
        key: CounterKey,
        event: Option<&Arc<Schema>>,
        unit: Unit,
        value: i64,
        clock: &Clock,
    ) {
        if self.counters.len() == MAX_COUNTERS && !self.counters.contains_key(&key) {
            self.has_dropped_counters = true;
            return;
        }
        let new = || Counter {
            event: event.cloned(),
            unit,
            levels: Windowed::default(),
            first_value: None,
        };
        let counter = self.counters.entry(key).or_insert_with(new);
        counter.levels.at(clock).merge(&Level { count: 1, last: value, min: value, max: value });
    }

    /// Sorted by source and name. Unless the query is exact, names that differ only by a number
    /// share a row, and counters have their history.
    pub fn rows(
        &self,
        query: &Query,
        trackers: &Trackers,
        watched: &WatchedTimes,
        clock: &Clock,
        span: &Span,
    ) -> MarkerRows {
        let (labels, owners) = (trackers.labels(), Owners::new(trackers.tasks()));
        let is_known = |family: &NameId| (family.0 as usize) < labels.slices.count();
        let tree = query
            .marker
            .filter(is_known)
            .map(|family| self.places.tree(family, labels, &owners, span));
        MarkerRows {
            slices: if query.markers {
                self.slice_rows(labels, &owners, span, !query.exact)
            } else {
                Vec::new()
            },
            tree: tree.unwrap_or_default(),
            counters: self.counter_rows(labels, watched, clock, span, !query.exact),
            unmatched_ends: self.unmatched_ends.sum(span),
            overflowed: labels.slices.has_overflowed
                || labels.slice_paths.has_overflowed
                || labels.counters.has_overflowed
                || self.has_dropped_counters,
        }
    }

    fn slice_rows(
        &self,
        labels: &Labels,
        owners: &Owners,
        span: &Span,
        fold: bool,
    ) -> Vec<MarkerRow> {
        let row_of = |id: NameId| if fold { labels.slices[id].family } else { id };
        let mut groups = FxHashMap::default();
        for (id, figures) in (0..).map(NameId).zip(&self.slices) {
            let (slices, name) = (figures.sum(span), &labels.slices[id]);
            if !slices.is_empty() {
                groups.entry(row_of(id)).or_insert_with(|| NameGroup::new(name)).add(name, &slices);
            }
        }
        let mut writers = self.places.writers(row_of, owners, span);
        let row = |(id, NameGroup { name, slices })| MarkerRow {
            id,
            source: labels.slices[id].source.clone(),
            name,
            slices,
            writers: writers.remove(&id).unwrap_or_default(),
        };
        let mut rows = Vec::from_iter(groups.into_iter().map(row));
        rows.sort_by(|one, other| {
            (&one.source, &one.name, one.id).cmp(&(&other.source, &other.name, other.id))
        });
        rows
    }

    fn counter_rows(
        &self,
        labels: &Labels,
        watched: &WatchedTimes,
        clock: &Clock,
        span: &Span,
        with_history: bool,
    ) -> Vec<CounterRow> {
        let mut rows = Vec::new();
        for (key, counter) in &self.counters {
            let Some(last) = counter.last() else { continue };
            let mut level = counter.levels.sum(span);
            if level.count == 0 {
                level = Level { count: 0, last, min: last, max: last };
            }
            let name = &labels.counters[key.name];
            let is_on =
                counter.event.as_ref().is_none_or(|it| watched.ns(&it.full_name()).is_some());
            rows.push(CounterRow {
                source: name.source.clone(),
                name: name.text.clone(),
                pid: key.pid,
                generation: key.generation,
                unit: counter.unit,
                level: is_on.then_some(level),
                history: if with_history && is_on {
                    counter.history(clock, span)
                } else {
                    Vec::new()
                },
            });
        }
        rows.sort_by_cached_key(|it| (it.source.clone(), it.name.clone(), it.pid, it.generation));
        rows
    }
}

impl Counter {
    fn last(&self) -> Option<i64> {
        let level = self.levels.all();
        if level.count > 0 { Some(level.last) } else { self.first_value }
    }

    /// A counter holds its value until it is set again.
    fn history(&self, clock: &Clock, span: &Span) -> Vec<Option<f64>> {
        let before = self.levels.peak_before(span).map(|peak| peak.last);
        let mut held = before.or(self.first_value.map(|value| value as f64));
        let points = self.levels.history(clock, span, |_, level| level.peak()).points;
        let value = |point: Option<Peak>| {
            held = point.map(|peak| peak.last).or(held);
            point.map(|peak| peak.highest).or(held)
        };
        points.into_iter().map(value).collect()
    }
}
