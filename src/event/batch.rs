//! A stretch of a trace, in time order.
//!
//! An event stays as the bytes that the kernel wrote, and its schema says how to read them.
//! Sources that hold no such bytes lay some out, so everything downstream has one path. The exception is
//! for a reader that feeds only trackers, which may ask for switches and wakings as rows.

use std::sync::Arc;

use super::record::{Arena, Record};
use super::rows::{Row, Rows};
use super::side_event::SideEvent;
use crate::ftrace::Schema;

/// The schemas that a source has met so far. The list only grows, so an index stays good.
pub type Schemas = Arc<Vec<Arc<Schema>>>;

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub records: Vec<Record>,
    pub payloads: Arena,
    /// A row comes before any records with the same timestamp. There are no rows unless the source
    /// was asked for them.
    pub rows: Rows,
    /// A side event comes after any records with the same timestamp. Time 0 means before
    /// everything.
    pub side_events: Vec<(u64, SideEvent)>,
    pub schemas: Schemas,
    /// The time that the source has reached.
    pub until: u64,
    /// This is set only by a source that was asked to encode the events that it can. The batch's
    /// records may then be later than `until`.
    pub encoded: Option<Encoded>,
}

/// The events of a batch that were never made into records, as packets of a recording.
#[derive(Clone, Debug, Default)]
pub struct Encoded {
    pub packets: Vec<u8>,
    pub events: u64,
    /// The time of the first encoded event, or the batch's `until` if that is earlier.
    pub start: u64,
    /// Whether every CPU has been read up to about the same time, so that a file may end here.
    pub is_between_rounds: bool,
}

/// A place in a batch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    record: usize,
    row: usize,
    side_event: usize,
}

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Events(Run<'a>),
    SideEvent(u64, &'a SideEvent),
}

/// Events with no side event among them.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub records: &'a [Record],
    pub rows: &'a [Row],
}

impl Run<'_> {
    /// Returns the time of the first event, unless there is none.
    pub fn start(&self) -> Option<u64> {
        let of_rows = self.rows.first().map(|row| row.ts);
        self.records.first().map(|record| record.ts).into_iter().chain(of_rows).min()
    }

    /// Returns the time of the last event, or 0.
    pub fn end(&self) -> u64 {
        self.records.last().map_or(0, |it| it.ts).max(self.rows.last().map_or(0, |it| it.ts))
    }

    /// Removes the events up to and including this time, and returns them.
    pub fn take_up_to(&mut self, limit: u64) -> Self {
        let (records, rows);
        (records, self.records) =
            self.records.split_at(self.records.partition_point(|it| it.ts <= limit));
        (rows, self.rows) = self.rows.split_at(self.rows.partition_point(|it| it.ts <= limit));
        Self { records, rows }
    }
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub record: &'a Record,
    pub schema: &'a Schema,
    pub payload: &'a [u8],
}

impl Batch {
    /// Empties the batch and keeps its memory.
    pub fn clear(&mut self) {
        self.records.clear();
        self.payloads.clear();
        self.rows.clear();
        self.side_events.clear();
        self.encoded = None;
    }

    /// Returns the bytes that the batch holds, not counting the memory that its side events point
    /// to.
    pub fn bytes(&self) -> usize {
        let of_records = self.payloads.used() + size_of_val(&self.records[..]);
        of_records + self.rows.bytes() + size_of_val(&self.side_events[..])
    }

    pub fn shrink_to_fit(&mut self) {
        self.records.shrink_to_fit();
        self.payloads.shrink_to_fit();
        self.rows.list.shrink_to_fit();
        self.rows.threads.shrink_to_fit();
    }

    pub fn event_count(&self) -> usize {
        self.records.len() + self.rows.list.len()
    }

    /// Replaces `out` with a copy in which every row is a record again.
    pub fn unpack(&self, out: &mut Self) {
        out.clear();
        out.side_events.extend_from_slice(&self.side_events);
        (out.schemas, out.until) = (self.schemas.clone(), self.until);
        out.payloads.push(self.payloads.bytes());
        let mut records = self.records.iter().peekable();
        for row in &self.rows.list {
            out.records.extend(std::iter::from_fn(|| records.next_if(|it| it.ts < row.ts)));
            out.records.extend(self.rows.unpack(row, &mut out.payloads));
        }
        out.records.extend(records);
    }

    fn events_from(&self, cursor: &Cursor) -> Run<'_> {
        Run { records: &self.records[cursor.record..], rows: &self.rows.list[cursor.row..] }
    }

    #[inline(always)]
    pub fn payload(&self, record: &Record) -> &[u8] {
        self.payloads.get(record)
    }

    pub fn event<'a>(&'a self, record: &'a Record) -> Event<'a> {
        let schema = &self.schemas[usize::from(record.schema)];
        Event { record, schema, payload: self.payload(record) }
    }

    /// The next side event, or the run of events before it, as far as time `limit`.
    pub fn next(&self, cursor: &mut Cursor, limit: u64) -> Option<Item<'_>> {
        let side_event = self.side_events.get(cursor.side_event).filter(|(ts, _)| *ts <= limit);
        let limit = side_event.map_or(limit, |(ts, _)| *ts);
        let run = self.events_from(cursor).take_up_to(limit);
        if run.start().is_some() {
            cursor.record += run.records.len();
            cursor.row += run.rows.len();
            return Some(Item::Events(run));
        }
        let (ts, side_event) = side_event?;
        cursor.side_event += 1;
        Some(Item::SideEvent(*ts, side_event))
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let mut cursor = Cursor::default();
        std::iter::from_fn(move || self.next(&mut cursor, u64::MAX))
    }

    /// The time of the next event, if there is one.
    pub fn time_at(&self, cursor: &Cursor) -> Option<u64> {
        self.events_from(cursor).start()
    }

    /// Takes out all from the cursor on, as a batch of its own.
    pub fn split_off(&mut self, cursor: &Cursor) -> Self {
        let mut rows = Rows::default();
        self.rows.move_tail(cursor.row, &mut rows);
        Self {
            records: self.records.split_off(cursor.record),
            rows,
            side_events: self.side_events.split_off(cursor.side_event),
            payloads: self.payloads.clone(),
            schemas: self.schemas.clone(),
            until: self.until,
            encoded: None,
        }
    }

    /// Drops all that comes after `end`.
    pub fn end_at(&mut self, end: u64) {
        if self.until > end {
            self.records.retain(|record| record.ts <= end);
            self.rows.list.retain(|row| row.ts <= end);
            self.side_events.retain(|&(ts, _)| ts <= end);
            self.until = end;
        }
    }

    /// The time of the first thing in the batch that has one.
    pub fn start(&self) -> Option<u64> {
        let side_event = self.side_events.iter().map(|(ts, _)| *ts).find(|&ts| ts > 0);
        self.time_at(&Cursor::default()).into_iter().chain(side_event).min()
    }
}
