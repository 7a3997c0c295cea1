//! A point from which a trace can be replayed, and the trait of everything that keeps such points.

use std::ops::Range;
use std::sync::Arc;

use crate::event::Replay;
use crate::model::Checkpoint;
use crate::track::Trackers;
use crate::why::{Evidence, Gatherer, MARGIN};

/// The checkpoint has seen all that came before the reader's next batch, and nothing else.
pub struct Place {
    pub checkpoint: Arc<Checkpoint>,
    pub replay: Box<dyn Replay>,
}

impl Place {
    /// Returns the start of a trace that `replay` has not begun to read.
    pub fn at_start(replay: Box<dyn Replay>, trackers: Trackers) -> Self {
        Self { checkpoint: Arc::new(Checkpoint::of_trackers(trackers)), replay }
    }

    pub fn fork(&self) -> Self {
        Self { checkpoint: self.checkpoint.clone(), replay: self.replay.fork() }
    }

    pub fn time(&self) -> u64 {
        self.checkpoint.trackers.now()
    }

    /// Replays a range, and keeps what `why` needs of it.
    pub fn evidence(mut self, range: Range<u64>) -> Evidence {
        Gatherer::new(self.checkpoint.trackers.clone(), range).read(&mut *self.replay)
    }
}

/// Finds the place to replay from. Each method is quick, because the caller does the replaying. If
/// the history does not reach back far enough, a method returns the oldest place.
pub trait History {
    /// Returns the last place that has seen nothing from `ts` on. Its checkpoint may have only trackers.
    fn before(&self, ts: u64) -> Place;

    /// Like `before`, but the checkpoint also knows the levels at its time, such as each process's
    /// memory.
    fn with_levels_before(&self, ts: u64) -> Place {
        self.before(ts)
    }

    /// Returns a place from which a range gets the evidence that it would get from the trace's start.
    fn to_explain(&self, range: &Range<u64>) -> Place {
        self.before(range.start.saturating_sub(MARGIN))
    }
}
