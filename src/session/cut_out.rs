//! Cuts one range out of a trace, so that it can stand alone as a recording.

use std::ops::Range;

use crate::event::{Batch, Cursor, Gap, GapReason, Replay, SideEvent, System, read_while};
use crate::model::{Model, Query, RangeModel, Settings};

pub struct CutOut {
    /// The model that gets everything before the range. It is dropped when the range begins.
    before: Option<Box<Model>>,
    /// Side events from before the range that still apply within it, and that no checkpoint holds.
    carried: Vec<(u64, SideEvent)>,
    /// The gaps at the edges of the range that have not been announced yet.
    edge_gaps: Vec<Gap>,
    /// Events at its very end are kept.
    range: Range<u64>,
    pub is_complete: bool,
}

impl CutOut {
    /// `model` has seen nothing in the range. `ahead` is another reader of all that follows it.
    pub fn new(model: Model, range: Range<u64>, ahead: Option<Box<dyn Replay>>) -> Self {
        let edge_gaps =
            ahead.map(|replay| gaps_at_edges(model.clone(), &range, replay)).unwrap_or_default();
        Self {
            before: Some(Box::new(model)),
            carried: Vec::new(),
            edge_gaps,
            range,
            is_complete: false,
        }
    }

    /// Leaves in the batch only what belongs in the recording. Returns whether the range has begun.
    pub fn trim(&mut self, batch: &mut Batch) -> bool {
        if let Some(mut model) = self.before.take() {
            self.take_earlier(&mut model, batch);
            if batch.until < self.range.start {
                self.before = Some(model);
                return false;
            }
            let start = self.range.start;
            model.reach(start);
            // Before anything has happened there is nothing to tell.
            let preamble = if model.start() > 0 { model.preamble() } else { Vec::new() };
            let first = self.carried.drain(..).chain(preamble.into_iter().map(|it| (start, it)));
            batch.side_events.splice(..0, first);
        }
        // The gaps go before the preamble, so that the preamble cannot mark a CPU as running inside
        // a gap.
        let due = self.edge_gaps.extract_if(.., |gap| gap.start <= batch.until);
        batch.side_events.splice(..0, due.map(|gap| (gap.start, SideEvent::Gap(gap))));
        batch.side_events.sort_by_key(|&(ts, _)| ts);
        // A gap that reached outside the range would make the recording longer.
        for (_, event) in &mut batch.side_events {
            if let SideEvent::Gap(gap) = event {
                [gap.start, gap.end] =
                    [gap.start, gap.end].map(|ts| ts.clamp(self.range.start, self.range.end));
            }
        }
        if batch.until > self.range.end {
            batch.end_at(self.range.end);
            // A recording lasts until its last item. This empty side event makes it last to the end
            // of the range, and changes nothing else.
            batch.side_events.push((self.range.end, SideEvent::System(System::default())));
            self.is_complete = true;
        }
        true
    }

    /// Moves what comes before the range from the batch to the model.
    fn take_earlier(&mut self, model: &mut Model, batch: &mut Batch) {
        let Range { start, end } = self.range;
        let mut cursor = Cursor::default();
        while let Some(item) = batch.next(&mut cursor, start.saturating_sub(1)) {
            model.add_item(batch, item);
        }
        batch.records.retain(|record| record.ts >= start);
        let has_begun = model.start() > 0;
        for (ts, event) in batch.side_events.extract_if(.., |(ts, _)| *ts < start) {
            match &event {
                SideEvent::Hit(hit) if hit.end < start || hit.start > end => {}
                SideEvent::Hit(_) | SideEvent::Notice(_) => self.carried.push((0, event)),
                _ if !has_begun => self.carried.push((ts, event)),
                _ => {}
            }
        }
    }
}

/// Returns the gaps at the range's edges that a reader would infer from the events at both ends of
/// the gap. The recording will lack one of those events, so these gaps must be written explicitly.
fn gaps_at_edges(model: Model, range: &Range<u64>, mut replay: Box<dyn Replay>) -> Vec<Gap> {
    let mut sums = RangeModel::new(model, range.clone(), &Settings::REPORT);
    read_while(&mut *replay, |batch| sums.add(batch));
    let mut gaps = sums.finish().snapshot(&Query::default()).gaps;
    gaps.retain(|gap| {
        use GapReason::{CpuOffline, MissingSwitch, Suspended};
        let is_at_edge = gap.start == range.start || gap.end == range.end;
        is_at_edge && matches!(gap.reason, CpuOffline | MissingSwitch | Suspended)
    });
    gaps
}
