//! Cuts batches into chunks, about one a second.

use std::sync::Arc;

use crate::event::{Batch, Cursor, SECOND, SideEvent};
use crate::model::Model;
use crate::perfetto::encode::{Chunk, Encoder};

/// A chunk that reaches either of these sizes is large enough to compress well.
const CHUNK_EVENTS: u64 = 30_000;
const CHUNK_BYTES: usize = 1 << 20;
/// Events that were encoded straight from pages are normally cut only between two rounds of reading
/// the CPUs. Past this size, they are cut within a round.
const MAX_ROUND_BYTES: usize = 8 << 20;
/// A file is written in whole chunks. So if the file has a size limit, a chunk is kept to the limit
/// divided by this number.
const CHUNKS_IN_LIMIT: u64 = 8;
/// Events are added in steps, and the chunk's size is checked after each step. A step has one event
/// for each this many bytes of a full chunk.
const BYTES_FOR_A_STEP_EVENT: usize = 32;

pub struct Chunker {
    encoder: Encoder,
    max_size: Option<u64>,
    /// The whole second of the trace's clock that the last batch reached.
    second: u64,
    /// A buffer that is reused to avoid allocations.
    unpacked: Batch,
}

impl Chunker {
    /// For a file of at most `max_size` bytes.
    pub fn new(max_size: Option<u64>) -> Self {
        Self {
            encoder: Encoder::for_size(max_size),
            max_size,
            second: 0,
            unpacked: Batch::default(),
        }
    }

    fn chunk_bytes(&self) -> usize {
        let share = self.max_size.map_or(u64::MAX, |size| size / CHUNKS_IN_LIMIT);
        share.min(CHUNK_BYTES as u64) as usize
    }

    /// The chunks that this batch completes. If there are any, the last ends where the batch does.
    pub fn add(&mut self, batch: &Batch) -> Vec<Arc<Chunk>> {
        if !batch.rows.list.is_empty() {
            let mut unpacked = std::mem::take(&mut self.unpacked);
            batch.unpack(&mut unpacked);
            let chunks = self.add(&unpacked);
            self.unpacked = unpacked;
            return chunks;
        }
        let mut chunks = Vec::new();
        if let Some(encoded) = &batch.encoded {
            self.encoder.add(batch);
            if !encoded.is_between_rounds && self.encoder.bytes() < MAX_ROUND_BYTES {
                return chunks;
            }
        } else {
            let mut cursor = Cursor::default();
            let step = (self.chunk_bytes() / BYTES_FOR_A_STEP_EVENT).max(1);
            for record in batch.records.iter().skip(step).step_by(step) {
                self.encoder.add_up_to(batch, &mut cursor, record.ts);
                if self.is_full() {
                    chunks.push(self.cut());
                }
            }
            self.encoder.add_up_to(batch, &mut cursor, u64::MAX);
        }
        // A live source sends a batch just after each whole second.
        let is_due = batch.until / SECOND != self.second;
        self.second = batch.until / SECOND;
        if is_due || self.is_full() || !chunks.is_empty() {
            chunks.push(self.cut());
        }
        chunks
    }

    fn is_full(&self) -> bool {
        self.encoder.event_count() >= CHUNK_EVENTS || self.encoder.bytes() >= self.chunk_bytes()
    }

    pub fn cut(&mut self) -> Arc<Chunk> {
        Arc::new(self.encoder.take())
    }

    /// The packets that describe every event met so far.
    pub fn layouts(&self) -> Arc<Chunk> {
        Arc::new(self.encoder.layouts())
    }
}

/// Returns the first chunk of a recording that starts where the model is, unless nothing has happened yet.
pub fn preamble(model: &Model, max_size: Option<u64>) -> Option<Arc<Chunk>> {
    let ts = Some(model.trackers().now()).filter(|&now| now > 0)?;
    // Open slices are left out. The user did not choose this start time, so a slice that was cut
    // here would be mistaken for a short slice.
    let events = model.preamble().into_iter().filter(|it| !matches!(it, SideEvent::OpenSlices(_)));
    let events = Vec::from_iter(events.map(|event| (ts, event)));
    Some(Arc::new(Chunk::of_side_events(&events, max_size)))
}
