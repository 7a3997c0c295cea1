//! The flight recorder: the recent past, already in the form of a recording.
//!
//! Chunks are kept uncompressed. Perfetto's compact form is a tenth the size of the kernel's, and
//! deflating what is seldom saved would cost more than all the rest of the dashboard.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;

use super::census::Census;
use crate::event::{Batch, Note, Progress, SECOND};
use crate::perfetto::encode::{Chunk, Encoder, put_plain};
use crate::source::file::{self, Saved};

const FLIGHT_NS: u64 = 30 * SECOND;

pub struct Flight {
    encoder: Encoder,
    /// Each with the notes that the census will want when it goes.
    chunks: VecDeque<(Arc<Chunk>, Vec<Note>)>,
    notes: Vec<Note>,
    /// As of the oldest chunk.
    census: Census,
    /// Of the trace's clock, as of the last batch.
    second: u64,
    bytes: usize,
    max_bytes: usize,
}

impl Flight {
    pub fn new(max_bytes: usize) -> Self {
        let (encoder, chunks, notes, census) = Default::default();
        Self { encoder, chunks, notes, census, second: 0, bytes: 0, max_bytes }
    }

    /// Returns a chunk, if this batch completed one.
    pub fn add(&mut self, batch: &Batch) -> Option<Arc<Chunk>> {
        // A live source sends a batch just after each whole second.
        let is_due = std::mem::replace(&mut self.second, batch.until / SECOND) != self.second;
        self.encoder.add(batch);
        if self.max_bytes > 0 {
            self.notes.extend(
                batch.notes.iter().map(|note| &note.1).filter(|note| Census::counts(note)).cloned(),
            );
        }
        (is_due || self.encoder.is_full()).then(|| self.cut())
    }

    pub fn cut(&mut self) -> Arc<Chunk> {
        let chunk = Arc::new(self.encoder.take());
        self.bytes += chunk.packets.capacity();
        self.chunks.push_back((chunk.clone(), std::mem::take(&mut self.notes)));
        while let Some((oldest, notes)) = self.chunks.front()
            && self.chunks.len() > 1
            && (self.bytes > self.max_bytes || oldest.until.saturating_add(FLIGHT_NS) < chunk.until)
        {
            notes.iter().for_each(|note| self.census.add(note));
            self.bytes -= oldest.packets.capacity();
            self.chunks.pop_front();
        }
        chunk
    }

    pub fn start(&self) -> Option<u64> {
        self.chunks.iter().map(|chunk| chunk.0.start).find(|&start| start > 0)
    }

    /// The chunks, after the layouts that they need.
    pub fn events(&self) -> Vec<Arc<Chunk>> {
        let chunks = self.chunks.iter().map(|chunk| chunk.0.clone());
        [Arc::new(self.encoder.layouts())].into_iter().chain(chunks).collect()
    }

    /// A whole recording, up to the last cut.
    pub fn history(&self) -> Vec<Arc<Chunk>> {
        let mut chunks = self.events();
        chunks.insert(1, Arc::new(Chunk::of_notes(&self.census.notes(self.start().unwrap_or(0)))));
        chunks
    }

    /// The start of a recording that goes on from the last cut.
    pub fn introduction(&self) -> Vec<Arc<Chunk>> {
        let mut census = self.census.clone();
        self.chunks.iter().flat_map(|chunk| &chunk.1).for_each(|note| census.add(note));
        let now = self.chunks.back().map_or(0, |chunk| chunk.0.until);
        [self.encoder.layouts(), Chunk::of_notes(&census.notes(now))].map(Arc::new).into()
    }
}

pub fn start_of(chunks: &[Arc<Chunk>]) -> Option<u64> {
    chunks.iter().map(|chunk| chunk.start).find(|&start| start > 0)
}

pub fn replay(chunks: &[Arc<Chunk>]) -> Result<Saved> {
    let saved = file::from_bytes(Arc::new(put_plain(chunks)), &Progress::default())?;
    // The same ticks as the live view.
    Ok(Saved { duration: u64::MAX, ..saved })
}
