//! The flight recorder: the recent past of a source that is arriving, kept in memory.
//!
//! Batches are kept packed, and are encoded as a recording only when somebody saves them. They are kept
//! and let go in segments. Each segment starts with a checkpoint of the model, so that what is kept can
//! be replayed with every thread as it was.

use std::collections::VecDeque;
use std::sync::Arc;

use super::place::{History, Place};
use crate::event::{Batch, Feed, Packer, Replay, SECOND};
use crate::model::{Checkpoint, Model};

pub const FLIGHT_NS: u64 = 30 * SECOND;
/// The time and the memory are divided among about this many segments. If checkpoints are large,
/// there are fewer segments, down to `LEAST_SEGMENTS`.
const MOST_SEGMENTS: usize = 6;
const LEAST_SEGMENTS: usize = 2;

#[derive(Clone)]
struct Segment {
    checkpoint: Arc<Checkpoint>,
    /// The number of its first batch.
    first: usize,
    /// When its first batch begins, or its checkpoint was taken.
    start: Option<u64>,
    checkpoint_bytes: usize,
    batch_bytes: usize,
    events: usize,
}

pub struct Flight {
    packer: Packer,
    /// There is always at least one segment.
    segments: VecDeque<Segment>,
    batches: VecDeque<Arc<Batch>>,
    /// How many batches there have been, which is the number of the next.
    count: usize,
    max_bytes: usize,
}

impl Flight {
    /// `model` has seen nothing yet.
    pub fn new(max_bytes: usize, model: &Model) -> Self {
        let (segments, batches) = Default::default();
        let mut flight = Self { packer: Packer::default(), segments, batches, count: 0, max_bytes };
        flight.start_segment(model);
        flight
    }

    /// `model` has seen the batch.
    pub fn add(&mut self, batch: &Batch, model: &Model) {
        self.keep(batch, model);
        while self.can_drop_oldest(batch.until) {
            let oldest = self.segments.pop_front().map_or(0, |oldest| oldest.first);
            self.batches.drain(..self.segments[0].first - oldest);
        }
    }

    /// Adds a batch without evicting any older segment. This is for the batch in which a trigger
    /// fires.
    pub fn keep(&mut self, batch: &Batch, model: &Model) {
        let (packed, (segments, room)) = (self.packer.pack(batch), self.segments_and_room());
        let Some(newest) = self.segments.back_mut() else { return };
        newest.start = newest.start.or(packed.start());
        let side_events = packed.side_events.iter().map(|(_, event)| event.weight());
        newest.batch_bytes += size_of::<Batch>() + packed.bytes() + side_events.sum::<usize>();
        newest.events += packed.event_count();
        self.batches.push_back(Arc::new(packed));
        self.count += 1;
        let length_ns = newest.start.map_or(0, |start| batch.until.saturating_sub(start));
        if newest.batch_bytes > room / segments || length_ns >= FLIGHT_NS / segments as u64 {
            self.start_segment(model);
        }
    }

    /// Returns how many segments to aim for, and the bytes that their batches may take together.
    ///
    /// Checkpoints count toward the limit, but take at most half of it from the events. A machine with
    /// so many threads that the fewest checkpoints need more would otherwise have no history at all.
    fn segments_and_room(&self) -> (usize, usize) {
        let half = self.max_bytes / 2;
        let newest_bytes = self.segments.back().map_or(1, |newest| newest.checkpoint_bytes);
        let segments = (half / newest_bytes).saturating_sub(1).clamp(LEAST_SEGMENTS, MOST_SEGMENTS);
        (segments, self.max_bytes - half.min((segments + 1) * newest_bytes))
    }

    /// Returns whether the oldest segment is too old or takes too much memory. The newest events
    /// are never dropped for lack of memory.
    fn can_drop_oldest(&self, now: u64) -> bool {
        let Some(next) = self.segments.get(1) else { return false };
        let is_old = next.start.is_some_and(|start| start.saturating_add(FLIGHT_NS) <= now);
        let bytes: usize = self.segments.iter().map(|segment| segment.batch_bytes).sum();
        let has_later_events = self.segments.iter().skip(1).any(|segment| segment.events > 0);
        is_old || bytes > self.segments_and_room().1 && has_later_events
    }

    /// Lets a later recording start exactly here. `model` must have seen the last batch and no more.
    pub fn start_segment(&mut self, model: &Model) {
        let checkpoint = model.checkpoint();
        self.segments.push_back(Segment {
            first: self.count,
            start: Some(checkpoint.trackers.now()).filter(|&now| now > 0),
            checkpoint_bytes: checkpoint.weight(),
            checkpoint: Arc::new(checkpoint),
            batch_bytes: 0,
            events: 0,
        });
    }

    pub fn start(&self) -> Option<u64> {
        self.segments.iter().find_map(|segment| segment.start)
    }

    pub fn history(&self) -> FlightHistory {
        FlightHistory {
            segments: self.segments.iter().cloned().collect(),
            batches: self.batches.iter().cloned().collect(),
            first: self.segments[0].first,
        }
    }
}

/// What the flight recorder held at one time. Its batches are numbered from the start of the run.
#[derive(Clone)]
pub struct FlightHistory {
    /// There is always at least one segment.
    segments: Vec<Segment>,
    batches: Arc<[Arc<Batch>]>,
    /// The number of the first of `batches`.
    first: usize,
}

impl FlightHistory {
    pub fn start(&self) -> Option<u64> {
        self.segments.iter().find_map(|segment| segment.start)
    }

    /// Returns the time that the source had reached.
    pub fn until(&self) -> u64 {
        self.batches.last().map_or(0, |last| last.until)
    }

    /// Leaves out the segments that end by this time.
    pub fn since(mut self, ts: u64) -> Self {
        let first = self.segments.partition_point(|it| it.checkpoint.trackers.now() <= ts);
        self.segments.drain(..first.saturating_sub(1));
        self
    }

    /// Returns the number that the next batch will have.
    pub fn end(&self) -> usize {
        self.first + self.batches.len()
    }

    /// Returns the number of the batch from which about `events` events remain until the end.
    pub fn start_of_last(&self, events: usize) -> usize {
        let mut left = events;
        let is_needed = |batch: &&Arc<Batch>| {
            let after = left.saturating_sub(batch.event_count());
            std::mem::replace(&mut left, after) > 0
        };
        self.end() - self.batches.iter().rev().take_while(is_needed).count()
    }

    /// Returns a reader of the batches from this number on, or `None` if some of those are gone.
    pub fn replay_from(&self, number: usize) -> Option<Box<dyn Replay>> {
        let next = number.checked_sub(self.first).filter(|_| number <= self.end())?;
        Some(self.reader_at(next))
    }

    fn reader_at(&self, next: usize) -> Box<dyn Replay> {
        Box::new(Reader { batches: self.batches.clone(), next })
    }
}

impl History for FlightHistory {
    fn before(&self, ts: u64) -> Place {
        let later = self.segments.partition_point(|it| it.checkpoint.trackers.now() < ts);
        let Segment { checkpoint, first, .. } = &self.segments[later.saturating_sub(1)];
        Place { checkpoint: checkpoint.clone(), replay: self.reader_at(first - self.first) }
    }
}

#[derive(Clone)]
struct Reader {
    batches: Arc<[Arc<Batch>]>,
    next: usize,
}

impl Feed for Reader {
    fn next(&mut self, out: &mut Batch) -> bool {
        let Some(batch) = self.batches.get(self.next) else { return false };
        batch.unpack(out);
        self.next += 1;
        true
    }
}

impl Replay for Reader {
    fn fork(&self) -> Box<dyn Replay> {
        Box::new(self.clone())
    }

    fn fraction(&self) -> f64 {
        self.next as f64 / self.batches.len().max(1) as f64
    }

    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}
