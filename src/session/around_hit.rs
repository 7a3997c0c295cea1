//! Chooses what the recording of a hit starts with. Under a size limit, the hit comes first and
//! history gives way.

use std::io;
use std::sync::Arc;

use anyhow::Result;

use super::chunker::{Chunker, preamble};
use super::history::{FLIGHT_NS, FlightHistory, History, Place};
use crate::event::{Cursor, Hit, Record, SideEvent, read_all, read_while};
use crate::model::Model;
use crate::perfetto::encode::{Chunk, Encoder, FileWriter};

const TOO_BUSY: &str = "the events during the hit did not fit in the file, so only the hit was kept; \
    raise --max-size, or with --repeat --max-total, to see what caused it";
const BEFORE_TRACE: &str = "the hit began before the trace did, so only its end is here";
const TOO_LONG: &str = "the hit lasted longer than the 30 s of history that are kept, so only its end \
    is here";
const NO_ROOM: &str = "the hit began before the history in memory, so only its end is here; raise \
    --flight-size";

pub struct Opening {
    pub chunks: Vec<Arc<Chunk>>,
    /// The chunker that encodes the events which follow. It is `None` if the chunks do not run up
    /// to the present.
    pub chunker: Option<Chunker>,
    pub warning: Option<&'static str>,
}

/// With `wants_more`, a quarter of `max_size` is left for what follows, if the hit allows.
pub fn opening(
    history: &FlightHistory,
    hit: &Hit,
    trace_start: u64,
    max_size: Option<u64>,
    wants_more: bool,
) -> Result<Opening> {
    let missing_start = why_start_is_missing(history, hit, trace_start);
    let encoded = Encoded::of(history, max_size);
    let (rest, can_continue) = match max_size {
        None => (encoded.recording_from(0), true),
        Some(max_size) => {
            let room = max_size.saturating_sub(file_size(&[heading(hit, missing_start)])?);
            let spare = if wants_more { max_size / 4 } else { 0 };
            match newest_that_fit(&encoded, hit, room, spare)? {
                Some(chunks) => (chunks, true),
                None => (hit_alone(history, hit), false),
            }
        }
    };
    let warning = if can_continue { missing_start } else { Some(TOO_BUSY) };
    let chunks = [heading(hit, warning)].into_iter().chain(rest).collect();
    Ok(Opening { chunks, chunker: can_continue.then_some(encoded.chunker), warning })
}

/// A whole history in the form of a recording.
struct Encoded<'a> {
    history: &'a FlightHistory,
    chunks: Vec<Arc<Chunk>>,
    chunker: Chunker,
    max_size: Option<u64>,
}

impl<'a> Encoded<'a> {
    fn of(history: &'a FlightHistory, max_size: Option<u64>) -> Self {
        let (mut chunker, mut chunks) = (Chunker::new(max_size), Vec::new());
        read_all(&mut *history.before(0).replay, |batch| chunks.extend(chunker.add(batch)));
        chunks.push(chunker.cut());
        Self { history, chunks, chunker, max_size }
    }

    /// Returns what a recording needs first, if it starts with the chunk at this place.
    fn introduction(&self, first: usize) -> Vec<Arc<Chunk>> {
        let model = match first.checked_sub(1) {
            Some(last_left_out) => model_at(self.history, self.chunks[last_left_out].until),
            None => self.history.before(0).checkpoint.model(),
        };
        [self.chunker.layouts()].into_iter().chain(preamble(&model, self.max_size)).collect()
    }

    fn recording_from(&self, first: usize) -> Vec<Arc<Chunk>> {
        [&self.introduction(first), &self.chunks[first..]].concat()
    }
}

/// Returns a model that has seen everything up to this time.
fn model_at(history: &FlightHistory, ts: u64) -> Model {
    let Place { checkpoint, mut replay } = history.before(ts);
    let mut model = checkpoint.model();
    read_while(&mut *replay, |batch| {
        let mut cursor = Cursor::default();
        while let Some(item) = batch.next(&mut cursor, ts) {
            model.add_item(batch, item);
        }
        model.reach(batch.until.min(ts));
        batch.until <= ts
    });
    model
}

/// Returns a warning if the history does not reach back to the hit's start. The warning advises
/// more memory only if that would have helped.
fn why_start_is_missing(
    history: &FlightHistory,
    hit: &Hit,
    trace_start: u64,
) -> Option<&'static str> {
    if history.start().is_some_and(|start| start <= hit.start) {
        None
    } else if hit.start < trace_start {
        Some(BEFORE_TRACE)
    } else if history.until().saturating_sub(hit.start) > FLIGHT_NS {
        Some(TOO_LONG)
    } else {
        Some(NO_ROOM)
    }
}

fn heading(hit: &Hit, warning: Option<&str>) -> Arc<Chunk> {
    let mut events = vec![(0, SideEvent::Hit(hit.clone()))];
    events.extend(warning.map(|text| (0, SideEvent::Notice(text.into()))));
    Arc::new(Chunk::of_side_events(&events, None))
}

/// The bytes of a file that holds just these.
fn file_size(chunks: &[Arc<Chunk>]) -> io::Result<u64> {
    let mut writer = FileWriter::new(io::sink(), None, false)?;
    for chunk in chunks {
        writer.write(chunk)?;
    }
    Ok(writer.written.bytes)
}

/// Returns a recording in which everything up to the hit's end takes at most `room` bytes. Earlier
/// history is added only while `spare` bytes of that room stay free. Returns `None` if the hit's
/// own chunks do not fit.
fn newest_that_fit(
    encoded: &Encoded,
    hit: &Hit,
    room: u64,
    spare: u64,
) -> Result<Option<Vec<Arc<Chunk>>>> {
    let chunks = &encoded.chunks;
    let first_of_hit = chunks.partition_point(|chunk| chunk.until < hit.start);
    let end_of_hit = chunks.partition_point(|chunk| chunk.start <= hit.end).max(first_of_hit);
    let size_from = |first: usize| -> Result<u64> {
        Ok(file_size(&encoded.introduction(first))? + file_size(&chunks[first..end_of_hit])?)
    };

    let mut size = size_from(first_of_hit)?;
    if size > room {
        return Ok(None);
    }
    let mut first = first_of_hit;
    while first > 0 {
        size += file_size(&chunks[first - 1..first])?;
        if size + spare > room {
            break;
        }
        first -= 1;
    }
    // The preamble for an earlier start may be larger, because there may have been more threads at
    // that time.
    while first < first_of_hit && size_from(first)? > room {
        first = (first + first_of_hit).div_ceil(2);
    }
    Ok(Some(encoded.recording_from(first)))
}

/// The events at the hit's two ends, and its thread's name.
fn hit_alone(history: &FlightHistory, hit: &Hit) -> Vec<Arc<Chunk>> {
    let mut encoder = Encoder::default();
    read_while(&mut *history.before(hit.start).replay, |batch| {
        // Two switches with those between them left out would show a CPU's time wrongly.
        let schemas = batch.schemas.clone();
        let is_scheduling = |record: &Record| schemas[usize::from(record.schema)].group == "sched";
        batch.records.retain(|it| [hit.start, hit.end].contains(&it.ts) && !is_scheduling(it));
        batch.side_events.clear();
        encoder.add(batch);
        batch.until <= hit.end
    });
    let preamble = model_at(history, hit.start).trackers().preamble_of(hit.tid).into_iter();
    let preamble: Vec<_> = preamble.map(|event| (hit.start, event)).collect();
    let events = Chunk { start: hit.start, until: hit.end, ..encoder.take() };
    [Chunk::of_side_events(&preamble, None), events].map(Arc::new).into()
}
