//! A stretch of a trace, in time order.
//!
//! An event stays as the bytes that the kernel wrote, and its schema says how to read them.
//! Sources that hold no such bytes lay some out, so everything downstream has one path.

use std::sync::Arc;

use super::SideEvent;
use crate::ftrace::Schema;

/// The kernel's own largest `NR_CPUS`.
pub const MAX_CPUS: usize = 8192;
/// The thread of an event whose source doesn't say.
pub const NO_TID: i32 = -1;

/// The schemas that a source has met so far. The list only grows, so an index stays good.
pub type Schemas = Arc<Vec<Arc<Schema>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub ts: u64,
    pub offset: u32,
    pub len: u32,
    pub tid: i32,
    pub cpu: u16,
    pub schema: u16,
}

impl Record {
    /// Stands in for an event, where a side event gives a sample.
    pub fn nobodys(ts: u64) -> Self {
        Self { ts, offset: 0, len: 0, tid: NO_TID, cpu: 0, schema: 0 }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub records: Vec<Record>,
    pub payloads: Arena,
    /// Each follows the records of its own time. Time 0 means before everything.
    pub side_events: Vec<(u64, SideEvent)>,
    pub schemas: Schemas,
    /// The time that the source has reached.
    pub until: u64,
    /// Only from a source that was asked to encode what it can. Its records may then pass `until`.
    pub encoded: Option<Encoded>,
}

/// The events of a batch that were never made into records, as packets of a recording.
#[derive(Clone, Debug, Default)]
pub struct Encoded {
    pub packets: Vec<u8>,
    pub events: u64,
    /// The time of the first, or the batch's `until` if that is earlier.
    pub start: u64,
    /// Whether every CPU has been read up to about the same time, so that a file may end here.
    pub is_between_rounds: bool,
}

/// A place in a batch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    record: usize,
    side_event: usize,
}

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Records(&'a [Record]),
    SideEvent(u64, &'a SideEvent),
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
        self.side_events.clear();
        self.encoded = None;
    }

    /// Of what it holds, apart from what its side events point to.
    pub fn bytes(&self) -> usize {
        self.payloads.used() + size_of_val(&self.records[..]) + size_of_val(&self.side_events[..])
    }

    #[inline(always)]
    pub fn payload(&self, record: &Record) -> &[u8] {
        self.payloads.get(record)
    }

    pub fn event<'a>(&'a self, record: &'a Record) -> Event<'a> {
        let schema = &self.schemas[usize::from(record.schema)];
        Event { record, schema, payload: self.payload(record) }
    }

    /// The next side event, or the run of records before it, as far as time `limit`.
    pub fn next(&self, cursor: &mut Cursor, limit: u64) -> Option<Item<'_>> {
        let side_event = self.side_events.get(cursor.side_event).filter(|(ts, _)| *ts <= limit);
        let limit = side_event.map_or(limit, |(ts, _)| *ts);
        let rest = &self.records[cursor.record..];
        let run = &rest[..rest.partition_point(|record| record.ts <= limit)];
        if !run.is_empty() {
            cursor.record += run.len();
            return Some(Item::Records(run));
        }
        let (ts, side_event) = side_event?;
        cursor.side_event += 1;
        Some(Item::SideEvent(*ts, side_event))
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let mut cursor = Cursor::default();
        std::iter::from_fn(move || self.next(&mut cursor, u64::MAX))
    }

    /// The time of the next record, if there is one.
    pub fn time_at(&self, cursor: &Cursor) -> Option<u64> {
        Some(self.records.get(cursor.record)?.ts)
    }

    /// Takes out all from the cursor on, as a batch of its own.
    pub fn split_off(&mut self, cursor: &Cursor) -> Self {
        Self {
            records: self.records.split_off(cursor.record),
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
            self.side_events.retain(|&(ts, _)| ts <= end);
            self.until = end;
        }
    }

    /// The time of the first thing in the batch that has one.
    pub fn start(&self) -> Option<u64> {
        let side_event = self.side_events.iter().map(|(ts, _)| *ts).find(|&ts| ts > 0);
        self.records.first().map(|record| record.ts).into_iter().chain(side_event).min()
    }
}

/// Bytes that are added at the end. Cleared space is reused without being zeroed again, so the
/// kernel can copy pages straight in.
#[derive(Debug, Default)]
pub struct Arena {
    bytes: Vec<u8>,
    used: usize,
}

impl Clone for Arena {
    fn clone(&self) -> Self {
        Self { bytes: self.bytes[..self.used].to_vec(), used: self.used }
    }
}

impl Arena {
    pub fn used(&self) -> usize {
        self.used
    }

    pub fn clear(&mut self) {
        self.used = 0;
    }

    /// Room at the end, with arbitrary contents, that `commit` makes part of the arena.
    #[inline]
    pub fn spare(&mut self, len: usize) -> &mut [u8] {
        if self.bytes.len() < self.used + len {
            self.bytes.resize((self.used + len).next_multiple_of(4096), 0);
        }
        &mut self.bytes[self.used..self.used + len]
    }

    /// Returns the offset of the bytes committed.
    #[inline]
    pub fn commit(&mut self, len: usize) -> u32 {
        self.used += len;
        (self.used - len) as u32
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> u32 {
        self.spare(bytes.len()).copy_from_slice(bytes);
        self.commit(bytes.len())
    }

    #[inline(always)]
    pub fn get(&self, record: &Record) -> &[u8] {
        &self.bytes[record.offset as usize..record.offset as usize + record.len as usize]
    }

    #[inline(always)]
    pub fn get_mut(&mut self, record: &Record) -> &mut [u8] {
        &mut self.bytes[record.offset as usize..record.offset as usize + record.len as usize]
    }
}
