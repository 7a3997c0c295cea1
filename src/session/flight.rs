//! The flight recorder: the recent past, already in the form of a recording.
//!
//! Chunks are kept uncompressed. Perfetto's compact form is a tenth the size of the kernel's, and
//! deflating what is seldom saved would cost more than all the rest of the dashboard.
//!
//! They are kept and let go in segments. Each starts with a checkpoint of the model, so that what
//! is kept can be replayed with every thread as it was.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Chunker, RangeReplay};
use crate::event::{Batch, Progress, SECOND, SideEvent};
use crate::model::{Checkpoint, Model, Settings};
use crate::perfetto::encode::{Chunk, put_plain};
use crate::source::Replay;
use crate::source::file;
use crate::track::Collector;

pub const FLIGHT_NS: u64 = 30 * SECOND;
/// A segment takes at most about this part of the time, and of the memory.
const SEGMENTS: u64 = 6;

#[derive(Clone)]
struct Segment {
    checkpoint: Arc<Checkpoint>,
    chunks: Vec<Arc<Chunk>>,
    bytes: usize,
}

impl Segment {
    fn start(&self) -> Option<u64> {
        let chunk_starts = self.chunks.iter().map(|chunk| chunk.start);
        [self.checkpoint.trackers.now()].into_iter().chain(chunk_starts).find(|&start| start > 0)
    }
}

pub struct Flight {
    chunker: Chunker,
    /// Never empty.
    segments: VecDeque<Segment>,
    max_bytes: usize,
}

impl Flight {
    /// `model` has seen nothing yet.
    pub fn new(max_bytes: usize, chunker: Chunker, model: &Model) -> Self {
        let mut flight = Self { chunker, segments: VecDeque::new(), max_bytes };
        flight.start_segment(model);
        flight
    }

    /// `model` has seen the batch. Returns the chunks that the batch completed.
    pub fn add(&mut self, batch: &Batch, model: &Model) -> Vec<Arc<Chunk>> {
        let chunks = self.chunker.add(batch);
        self.keep(&chunks, model);
        self.drop_oldest(&chunks);
        chunks
    }

    /// Adds the batch in which a hit came, and returns all the history that led up to it. The batch
    /// pushes none of that out.
    pub fn add_hit(&mut self, batch: &Batch, model: &Model) -> History {
        let chunks = [self.chunker.add(batch), vec![self.chunker.cut()]].concat();
        self.keep(&chunks, model);
        self.history()
    }

    /// Brings what it holds up to the last batch.
    pub fn cut(&mut self, model: &Model) -> Arc<Chunk> {
        let chunk = self.chunker.cut();
        self.keep(std::slice::from_ref(&chunk), model);
        self.drop_oldest(std::slice::from_ref(&chunk));
        chunk
    }

    /// Sets the size limit of the recordings that will be made of it.
    pub fn set_max_size(&mut self, max_size: Option<u64>) {
        self.chunker.max_size = max_size;
    }

    fn keep(&mut self, chunks: &[Arc<Chunk>], model: &Model) {
        let (Some(newest), Some(chunk)) = (self.segments.back_mut(), chunks.last()) else { return };
        newest.chunks.extend_from_slice(chunks);
        newest.bytes += chunks.iter().map(|chunk| chunk.packets.capacity()).sum::<usize>();
        let length_ns = newest.start().map_or(0, |start| chunk.until.saturating_sub(start));
        let is_complete =
            newest.bytes > self.max_bytes / SEGMENTS as usize || length_ns >= FLIGHT_NS / SEGMENTS;
        if is_complete {
            self.start_segment(model);
        }
    }

    fn drop_oldest(&mut self, added: &[Arc<Chunk>]) {
        while added.last().is_some_and(|chunk| self.can_drop_oldest(chunk.until)) {
            self.segments.pop_front();
        }
    }

    /// The newest events stay, however little room there is.
    fn can_drop_oldest(&self, now: u64) -> bool {
        let has_events = |segment: &Segment| segment.chunks.iter().any(|chunk| chunk.events > 0);
        let Some(next) = self.segments.get(1) else { return false };
        let is_old = next.start().is_some_and(|start| start.saturating_add(FLIGHT_NS) <= now);
        let bytes: usize = self.segments.iter().map(|segment| segment.bytes).sum();
        is_old || bytes > self.max_bytes && self.segments.iter().skip(1).any(has_events)
    }

    /// Lets a later recording start exactly here. `model` must be at the last cut.
    pub fn start_segment(&mut self, model: &Model) {
        let checkpoint = Arc::new(model.checkpoint());
        self.segments.push_back(Segment { checkpoint, chunks: Vec::new(), bytes: 0 });
    }

    pub fn start(&self) -> Option<u64> {
        self.segments.iter().find_map(Segment::start)
    }

    /// What it holds, up to the last cut.
    pub fn history(&self) -> History {
        History {
            layouts: self.chunker.layouts(),
            segments: self.segments.iter().cloned().collect(),
            start: self.start(),
            max_size: self.chunker.max_size,
        }
    }

    /// The start of a recording that goes on from the last cut, which is where `model` is.
    pub fn introduction(&self, model: &Model) -> Vec<Arc<Chunk>> {
        vec![self.chunker.layouts(), preamble(&model.checkpoint(), None)]
    }
}

/// What the flight recorder held at one time.
#[derive(Clone)]
pub struct History {
    layouts: Arc<Chunk>,
    segments: Vec<Segment>,
    pub start: Option<u64>,
    /// Of a recording that is made of it.
    max_size: Option<u64>,
}

impl History {
    /// Leaves out the segments that end by this time.
    pub fn since(mut self, ts: u64) -> Self {
        let first = self.segments.partition_point(|it| it.checkpoint.trackers.now() <= ts);
        self.segments.drain(..first.saturating_sub(1));
        Self { start: self.segments.iter().find_map(Segment::start), ..self }
    }

    /// The chunks, after the layouts that they need.
    pub fn chunks(&self) -> Vec<Arc<Chunk>> {
        self.chunks_of(&self.segments)
    }

    fn chunks_of(&self, segments: &[Segment]) -> Vec<Arc<Chunk>> {
        let chunks = segments.iter().flat_map(|segment| &segment.chunks);
        [&self.layouts].into_iter().chain(chunks).cloned().collect()
    }

    /// The time that the source had reached.
    pub fn until(&self) -> u64 {
        let last = self.segments.iter().rev().find_map(|segment| segment.chunks.last());
        last.map_or(0, |chunk| chunk.until)
    }

    /// The chunks alone, oldest first.
    pub fn events(&self) -> Vec<Arc<Chunk>> {
        self.segments.iter().flat_map(|segment| &segment.chunks).cloned().collect()
    }

    /// A whole recording.
    pub fn recording(&self) -> Vec<Arc<Chunk>> {
        let oldest = self.segments.first().map(|segment| &*segment.checkpoint);
        [self.introduction_at(oldest), self.events()].concat()
    }

    /// What a recording needs first, if it leaves out so many of the oldest chunks.
    pub fn introduction(&self, mut left_out: usize) -> Result<Vec<Arc<Chunk>>> {
        for segment in &self.segments {
            let Some(earlier) = segment.chunks.get(..left_out) else {
                left_out -= segment.chunks.len();
                continue;
            };
            let mut model = Model::resume(&segment.checkpoint, Settings::REPORT);
            let mut replay = replay(&[std::slice::from_ref(&self.layouts), earlier].concat())?;
            let mut batch = Batch::default();
            while replay.next(&mut batch) {
                model.add(&batch);
            }
            return Ok(self.introduction_at(Some(&model.checkpoint())));
        }
        Ok(self.introduction_at(None))
    }

    fn introduction_at(&self, checkpoint: Option<&Checkpoint>) -> Vec<Arc<Chunk>> {
        // Before anything has happened there is nothing to tell.
        let preamble =
            checkpoint.filter(|it| it.trackers.now() > 0).map(|it| preamble(it, self.max_size));
        [self.layouts.clone()].into_iter().chain(preamble).collect()
    }

    pub fn range(&self, range: Range<u64>) -> Result<RangeReplay> {
        let (checkpoint, replay) = self.replay(range.start..Collector::reads_until(&range))?;
        Ok(RangeReplay { trackers: checkpoint.trackers.clone(), replay, range })
    }

    /// The last checkpoint before a range, or else the oldest, and the events from there through it.
    pub fn replay(&self, range: Range<u64>) -> Result<(Arc<Checkpoint>, Box<dyn Replay>)> {
        let time = |segment: &Segment| segment.checkpoint.trackers.now();
        let first = self.segments.partition_point(|it| time(it) < range.start).saturating_sub(1);
        let end = self.segments.partition_point(|it| time(it) <= range.end).max(first + 1);
        let segments = self.segments.get(first..end).context("there is no history yet")?;
        Ok((segments[0].checkpoint.clone(), replay(&self.chunks_of(segments))?))
    }
}

fn preamble(checkpoint: &Checkpoint, max_size: Option<u64>) -> Arc<Chunk> {
    let ts = checkpoint.trackers.now();
    // Nobody chose this edge, so a slice that was cut at it would pass for a short one.
    let events =
        checkpoint.preamble().into_iter().filter(|it| !matches!(it, SideEvent::OpenSlices(_)));
    let events: Vec<_> = events.map(|event| (ts, event)).collect();
    Arc::new(Chunk::of_side_events(&events, max_size))
}

pub fn replay(chunks: &[Arc<Chunk>]) -> Result<Box<dyn Replay>> {
    Ok(file::from_bytes(Arc::new(put_plain(chunks)), &Progress::default())?.replay)
}
