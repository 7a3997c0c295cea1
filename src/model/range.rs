//! The figures of one range of time, with every interval cut at its edges.
//!
//! The trackers get everything before the range, so a thread that is already running at its start
//! counts. They also go on past its end, since an interval is emitted only once it has ended.

use std::ops::Range;

use super::cut_slices::CutSlices;
use super::totals::Totals;
use super::unfinished::Unfinished;
use super::{Model, Settings, Window};
use crate::event::{Batch, Cursor, Item, Record, SECOND};
use crate::source::proc::SLOW_PERIOD;
use crate::track::{Interval, IntervalKind, Labels, Sample, Sink, Thread};

/// A slice or a request that is still open this long after the range is taken never to end. Otherwise one
/// begin marker with no end would have every range replayed to the end of the file.
const LONGEST_MARGIN: u64 = 60 * SECOND;

pub struct RangeModel {
    model: Model,
    /// Events at its very end count.
    range: Range<u64>,
    tick_ns: u64,
    has_begun: bool,
    cut_slices: CutSlices,
    /// How far past the range to read before looking again for intervals that have yet to end.
    margin_ns: u64,
}

impl RangeModel {
    /// `model` has seen nothing in the range.
    pub fn new(model: Model, range: Range<u64>, settings: &Settings) -> Self {
        Self {
            model,
            range,
            tick_ns: settings.tick_ns,
            has_begun: false,
            cut_slices: CutSlices::default(),
            margin_ns: SECOND,
        }
    }

    /// Returns whether it needs the next batch too.
    pub fn add(&mut self, batch: &Batch) -> bool {
        let mut cursor = Cursor::default();
        if !self.has_begun {
            while let Some(item) = batch.next(&mut cursor, self.range.start.saturating_sub(1)) {
                self.model.add_item(batch, item);
            }
            self.model.reach(batch.until.min(self.range.start));
            if batch.until < self.range.start {
                return true;
            }
            self.has_begun = true;
            let Model { trackers, totals, .. } = &mut self.model;
            totals.restart_at(self.range.start, self.tick_ns, trackers);
        }
        self.model.totals.bind(&batch.schemas);
        while let Some(item) = batch.next(&mut cursor, self.range.end) {
            self.add_within(batch, item);
        }
        self.model.totals.advance(batch.until.min(self.range.end));
        while let Some(item) = batch.next(&mut cursor, u64::MAX) {
            self.add_after(batch, item);
        }
        self.model.trackers.reach(batch.until);
        self.needs_more(batch.until)
    }

    fn add_within(&mut self, batch: &Batch, item: Item) {
        let Model { trackers, totals, .. } = &mut self.model;
        let (range, cut_slices, trace_start) =
            (&self.range, &mut self.cut_slices, trackers.start());
        match item {
            Item::SideEvent(ts, event) => {
                totals.advance(ts);
                trackers.add_side_event(
                    ts,
                    event,
                    &mut Clipped { totals, range, cut_slices, trace_start },
                );
                totals.side_event(event, trackers);
            }
            Item::Events(mut run) => {
                while let Some(in_tick) = totals.take_tick(&mut run) {
                    trackers.add_events(
                        batch,
                        in_tick,
                        &mut Clipped { totals, range, cut_slices, trace_start },
                    );
                }
            }
        }
    }

    fn add_after(&mut self, batch: &Batch, item: Item) {
        let Model { trackers, totals, .. } = &mut self.model;
        let mut sink = Clipped {
            totals,
            range: &self.range,
            cut_slices: &mut self.cut_slices,
            trace_start: trackers.start(),
        };
        match item {
            Item::Events(run) => trackers.add_events(batch, run, &mut sink),
            Item::SideEvent(ts, event) => {
                trackers.add_side_event(ts, event, &mut sink);
                totals.later_side_event(ts, event, trackers);
            }
        }
    }

    fn needs_more(&mut self, reached: u64) -> bool {
        // The next reading of each kernel counter covers part of the range, so the replay must
        // reach that reading.
        let labels = self.model.trackers.labels();
        let has_counters = labels.cgroups.count() + labels.interrupts.count() > 0;
        let least_ns = if has_counters { SLOW_PERIOD + 2 * SECOND } else { 0 };
        let past_ns = reached.saturating_sub(self.range.end);
        if past_ns < self.margin_ns.max(least_ns) || past_ns > LONGEST_MARGIN {
            return past_ns <= LONGEST_MARGIN;
        }
        self.margin_ns = self.margin_ns.saturating_mul(2);
        let mut search = StillOpen { begun_before: self.range.end, is_found: false };
        self.model.trackers.unfinished(&mut search);
        search.is_found
    }

    /// A model whose window of everything is the range. Nothing may be added to it.
    pub fn finish(mut self) -> Model {
        let Model { trackers, mut totals, .. } = self.model;
        let mut sink = Clipped {
            totals: &mut totals,
            range: &self.range,
            cut_slices: &mut self.cut_slices,
            trace_start: trackers.start(),
        };
        trackers.unfinished_on_cpus(&mut sink);
        trackers.unfinished_off_cpus(&mut sink);
        let mut unfinished = Unfinished::new(sink.totals.clock.span(Window::All));
        trackers.unfinished_pairs(&mut unfinished);
        unfinished.others.iter().for_each(|interval| sink.add_outlasting(interval));
        Model { trackers, totals, is_of_range: true }
    }
}

/// Passes on to the sums only what lies in the range.
struct Clipped<'a> {
    totals: &'a mut Totals,
    range: &'a Range<u64>,
    cut_slices: &'a mut CutSlices,
    trace_start: u64,
}

impl Clipped<'_> {
    /// Returns whether an interval began in the range. A frame that began before the trace counts
    /// as beginning at the trace's start.
    fn has_begun_within(&self, start: u64) -> bool {
        (self.range.start..=self.range.end).contains(&start.max(self.trace_start))
    }

    /// Keeps an interval that is still going at the end of the range. It is shown as unfinished, as
    /// it would be on a live screen at that time.
    fn add_outlasting(&mut self, interval: &Interval) {
        let is_in_range = match interval.kind.counts_at_its_start() {
            true => self.has_begun_within(interval.start),
            false => interval.start <= self.range.end,
        };
        self.totals.outlasting.extend(is_in_range.then_some(*interval));
    }
}

impl Sink for Clipped<'_> {
    fn event(&mut self, record: &Record) {
        if record.ts <= self.range.end {
            self.totals.event(record);
        } else {
            self.totals.is_seen_outside[usize::from(record.schema)] = true;
        }
    }

    fn interval(&mut self, interval: &Interval, thread: Option<&Thread>, labels: &Labels) {
        if matches!(interval.kind, IntervalKind::DiskRequest { .. })
            && interval.end > self.range.end
        {
            return self.add_outlasting(interval);
        }
        if interval.kind.counts_at_its_start() {
            if self.has_begun_within(interval.start) {
                self.totals.interval(interval, thread, labels);
            }
            return;
        }
        let kind = self.cut_slices.kind_within(interval, self.range, labels);
        let start = interval.start.max(self.range.start);
        let end = interval.end.min(self.range.end);
        if start < end || start == end && interval.ns() == 0 {
            self.totals.interval(&Interval { kind, start, end, ..*interval }, thread, labels);
        }
    }

    fn sample(
        &mut self,
        sample: Sample,
        record: &Record,
        thread: Option<&Thread>,
        labels: &Labels,
    ) {
        // What a thread did in the range stays with the cgroup that it leaves later.
        let counts = match sample {
            Sample::CgroupMove { .. } => true,
            Sample::FrameLayer { start, .. } => self.has_begun_within(start),
            _ => record.ts <= self.range.end,
        };
        if counts {
            self.totals.sample(sample, record, thread, labels);
        }
    }

    fn forget_thread(&mut self, thread: &Thread, is_last_of_process: bool) {
        self.totals.forget_thread(thread, is_last_of_process);
    }
}

/// Looks for an interval that counts as a slice or a stall only if its end is seen.
struct StillOpen {
    begun_before: u64,
    is_found: bool,
}

impl Sink for StillOpen {
    fn interval(&mut self, interval: &Interval, _: Option<&Thread>, _: &Labels) {
        let needs_its_end = interval.kind.needs_its_end();
        self.is_found |= needs_its_end && !interval.is_whole && interval.start < self.begun_before;
    }
}
