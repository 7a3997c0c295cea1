//! Announces the gaps that are discovered only at their ends.
//!
//! A missing switch shows only at the next switch on its CPU. By then, the waits that ended
//! meanwhile on other CPUs have been counted, although their threads may have run unseen. So a file
//! that has such gaps is read a second time, and each gap is then announced at its start.

use std::sync::Arc;

use crate::event::{Batch, Feed, Gap, GapReason, Replay, Run, SideEvent};
use crate::model::Model;

/// Gaps past this limit are not announced early, so the second reading also finds them late.
const MAX_GAPS: usize = 2_000_000;

#[derive(Default)]
pub struct LateGaps(pub Vec<Gap>);

impl LateGaps {
    /// To be called after each batch.
    pub fn take_from(&mut self, model: &mut Model) {
        let room = MAX_GAPS.saturating_sub(self.0.len());
        self.0.extend(model.take_late_gaps().into_iter().take(room));
    }

    /// `model` has read all of `from_start`. Returns the second reading, if one is needed.
    pub fn announce_in(
        mut self,
        from_start: Box<dyn Replay>,
        model: &Model,
    ) -> Option<Box<dyn Replay>> {
        self.0.extend(model.open_gaps());
        self.announce_all_in(from_start)
    }

    /// Like `announce_in`, when this list already holds all the gaps.
    pub fn announce_all_in(self, from_start: Box<dyn Replay>) -> Option<Box<dyn Replay>> {
        let Self(mut gaps) = self;
        gaps.retain(|gap| gap.reason == GapReason::MissingSwitch && gap.start < gap.end);
        gaps.sort_by_key(|gap| gap.start);
        if gaps.is_empty() {
            return None;
        }
        Some(Box::new(WithGaps { replay: from_start, gaps: gaps.into(), announced: 0 }))
    }
}

struct WithGaps {
    replay: Box<dyn Replay>,
    /// In order of their starts.
    gaps: Arc<[Gap]>,
    announced: usize,
}

impl Feed for WithGaps {
    fn next(&mut self, out: &mut Batch) -> bool {
        if !self.replay.next(out) {
            return false;
        }
        // A gap follows the switch at its start, which may be the first event of the next batch.
        let last_event = Run { records: &out.records, rows: &out.rows.list }.end();
        let rest = &self.gaps[self.announced..];
        let due = rest.partition_point(|gap| gap.start < out.until || gap.start <= last_event);
        out.side_events.extend(rest[..due].iter().map(|gap| (gap.start, SideEvent::Gap(*gap))));
        out.side_events.sort_by_key(|&(ts, _)| ts);
        self.announced += due;
        true
    }
}

impl Replay for WithGaps {
    fn fork(&self) -> Box<dyn Replay> {
        Box::new(Self { replay: self.replay.fork(), gaps: self.gaps.clone(), ..*self })
    }

    fn fraction(&self) -> f64 {
        self.replay.fraction()
    }

    fn weight(&self) -> usize {
        self.replay.weight()
    }

    fn allow_rows(&mut self) {
        self.replay.allow_rows();
    }
}
