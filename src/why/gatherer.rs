//! Replays a range of a trace, and keeps its intervals as evidence.

use super::evidence::Evidence;
use super::kept::Kept;
use super::times::Time;
use crate::event::{Batch, Feed, read_while};
use crate::track::Trackers;

pub struct Gatherer {
    trackers: Trackers,
    kept: Kept,
}

impl Gatherer {
    /// `checkpoint` must be from before the range.
    pub fn new(checkpoint: Trackers, range: Time) -> Self {
        Self { kept: Kept::new(&checkpoint, range), trackers: checkpoint }
    }

    /// Returns whether the gatherer needs the next batch too.
    pub fn add(&mut self, batch: &Batch) -> bool {
        self.kept.add_side_events(batch);
        let needs_more = self.trackers.add_up_to(batch, self.kept.wanted.end, &mut self.kept);
        self.kept.evidence.is_cut_short = needs_more && self.kept.is_full();
        needs_more && !self.kept.evidence.is_cut_short
    }

    /// Reads as many batches as are needed from `feed`, and returns the finished evidence.
    pub fn read(mut self, feed: &mut dyn Feed) -> Evidence {
        read_while(feed, |batch| self.add(batch));
        self.finish()
    }

    pub fn finish(mut self) -> Evidence {
        self.trackers.unfinished(&mut self.kept);
        self.kept.into_evidence(&self.trackers)
    }
}
