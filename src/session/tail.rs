//! The latest events that match a filter, as text. The tail exists only while it is on screen.

use std::collections::VecDeque;

use super::history::FlightHistory;
use crate::event::line::LineFormats;
use crate::event::text::{lossy, push_int};
use crate::event::{Batch, Item, Record, Run, ThreadNames, read_all};
use crate::ftrace::Comm;

const LINES: usize = 500;
const LINES_AHEAD: usize = 200;
/// A new live tail reads back about `FIRST_EVENTS` events. Each later refresh reads about
/// `LATER_EVENTS` at most. Older events are skipped.
const FIRST_EVENTS: usize = 300_000;
const LATER_EVENTS: usize = 100_000;
/// A line shows at most this many bytes of an event's text.
const MAX_TEXT: usize = 2048;

#[derive(Clone, Debug)]
pub struct TailLine {
    pub record: Record,
    pub comm: Comm,
    pub event: String,
    pub text: String,
    /// Whether the event comes after the present position on the timeline.
    pub is_ahead: bool,
}

#[derive(Default)]
pub struct Tail {
    filter: String,
    /// The filter's words in lower case. A line matches if it contains them all, ignoring case.
    words: Vec<Vec<u8>>,
    lines: VecDeque<TailLine>,
    ahead: Vec<TailLine>,
    names: ThreadNames,
    formats: LineFormats,
    /// The thread name for each record of the current run of events.
    comms: Vec<Comm>,
    text: Vec<u8>,
    /// The number of the first batch of live history that the tail has not read.
    unread: Option<usize>,
    is_playing: bool,
}

impl Tail {
    pub fn new(filter: &str) -> Self {
        let words =
            filter.split_whitespace().map(|word| word.to_ascii_lowercase().into()).collect();
        Self { filter: filter.into(), words, ..Self::default() }
    }

    pub fn filter(&self) -> &str {
        &self.filter
    }

    pub fn clear(&mut self) {
        *self = Self::new(&self.filter);
    }

    /// Marks the tail as fed by a player. Returns true if no player had fed it before.
    pub fn start_playing(&mut self) -> bool {
        !std::mem::replace(&mut self.is_playing, true)
    }

    pub fn restart(&mut self) {
        *self = Self { is_playing: true, ..Self::new(&self.filter) };
    }

    pub fn add(&mut self, batch: &Batch, item: Item) {
        let records = self.learn(batch, item);
        let newest = (0..records.len()).rev().filter_map(|index| self.line(batch, records, index));
        let newest: Vec<_> = newest.take(LINES).collect();
        self.lines.extend(newest.into_iter().rev());
        self.lines.drain(..self.lines.len().saturating_sub(LINES));
    }

    /// Adds events that come after the playhead. Returns whether there is room for more.
    pub fn add_ahead(&mut self, batch: &Batch, item: Item) -> bool {
        let (records, room) = (self.learn(batch, item), LINES_AHEAD - self.ahead.len());
        let next: Vec<_> = (0..records.len())
            .filter_map(|index| self.line(batch, records, index))
            .take(room)
            .collect();
        self.ahead.extend(next.into_iter().map(|line| TailLine { is_ahead: true, ..line }));
        self.ahead.len() < LINES_AHEAD
    }

    /// Reads the batches that the tail has not seen yet.
    pub fn read_history(&mut self, history: &FlightHistory) {
        let room = match self.unread {
            _ if self.words.is_empty() => LINES,
            Some(_) => LATER_EVENTS,
            None => FIRST_EVENTS,
        };
        let first = history.start_of_last(room).max(self.unread.unwrap_or(0));
        if let Some(mut replay) = history.replay_from(first) {
            self.unread = Some(history.end());
            read_all(&mut *replay, |batch| batch.items().for_each(|item| self.add(batch, item)));
        }
    }

    pub fn lines(&mut self) -> Vec<TailLine> {
        self.lines.iter().cloned().chain(self.ahead.drain(..)).collect()
    }

    fn learn<'a>(&mut self, batch: &Batch, item: Item<'a>) -> &'a [Record] {
        let Item::Events(Run { records, .. }) = item else {
            if let Item::SideEvent(_, side_event) = item {
                self.names.side_event(side_event);
            }
            return &[];
        };
        self.formats.update(&batch.schemas);
        self.comms.clear();
        self.comms.extend(
            records.iter().map(|record| self.names.see(batch.event(record), &batch.schemas)),
        );
        records
    }

    fn line(&mut self, batch: &Batch, records: &[Record], index: usize) -> Option<TailLine> {
        let (event, comm) = (batch.event(&records[index]), self.comms[index]);
        let (format, text) = (&self.formats[event.record.schema], &mut self.text);
        text.clear();
        format.push_text_line(text, event.schema, event.payload);
        let shown = text.len();
        if !self.words.is_empty() {
            text.extend_from_within(..);
            [b" ", format.name.as_bytes(), b" ", comm.bytes(), b"-"]
                .iter()
                .for_each(|part| text.extend_from_slice(part));
            push_int(text, event.record.tid);
            text[shown..].make_ascii_lowercase();
            self.words
                .iter()
                .try_for_each(|word| memchr::memmem::find(&text[shown..], word).map(drop))?;
        }
        Some(TailLine {
            record: *event.record,
            comm,
            event: format.name.clone(),
            text: lossy(&text[..shown.min(MAX_TEXT)]),
            is_ahead: false,
        })
    }
}
