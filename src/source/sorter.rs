//! Puts what was read from several CPUs into time order.
//!
//! A source adds records and side events in any order, and now and then promises that nothing earlier
//! than some time is still to come. What lies before that time is cut off as a batch.

use std::mem;

use super::radix_sort::RadixSort;
use crate::event::{Batch, Record, Row, Run};
use crate::perfetto::encode::PageEncoder;

/// Past this much, a batch is cut whether or not its source can promise anything.
const MAX_BYTES: usize = 256 << 20;

#[derive(Clone, Default)]
pub struct Sorter {
    pub batch: Batch,
    /// Everything before this has been handed out.
    cut_at: u64,
    /// The latest time that has been seen.
    latest: u64,
    /// How many records and side events were too late for the last cut, and were kept for the next.
    carried: usize,
    record_sort: RadixSort<Record>,
    row_sort: RadixSort<Row>,
}

impl Sorter {
    /// Whether a cut is worth its sort, which also covers the records carried over.
    pub fn is_worth_cutting(&self) -> bool {
        const RECORDS: usize = 4096;
        const SIDE_EVENTS: usize = 256;
        /// Rows are small, so more of them make a batch that is worth handing to another thread.
        const BYTES: usize = 256 << 10;
        let has_enough_records =
            self.batch.event_count() >= RECORDS.max(4 * self.carried) && self.bytes() >= BYTES;
        let has_enough_side_events =
            self.carried == 0 && self.batch.side_events.len() >= SIDE_EVENTS;
        has_enough_records || has_enough_side_events || self.is_full()
    }

    /// Returns the size of the events that the sorter holds.
    pub fn bytes(&self) -> usize {
        self.batch.bytes()
    }

    fn is_full(&self) -> bool {
        self.bytes() >= MAX_BYTES
    }

    /// Moves everything before `until` to `out`. `u64::MAX` moves all.
    pub fn cut(&mut self, until: u64, out: &mut Batch) {
        self.cut_at(until, true, out);
    }

    /// Like `cut`, but also moves the later records, together with the events that were encoded
    /// beside them. In a file, a record must not come after those events, because a reader needs
    /// the record to tell their threads.
    pub fn cut_with_encoded(
        &mut self,
        until: u64,
        encoder: &mut PageEncoder,
        is_between_rounds: bool,
        out: &mut Batch,
    ) {
        self.latest = self.latest.max(encoder.latest());
        self.cut_at(until, false, out);
        out.encoded = Some(encoder.finish(out.until, is_between_rounds));
    }

    fn cut_at(&mut self, until: u64, keeps_later_records: bool, out: &mut Batch) {
        let until = if self.is_full() { u64::MAX } else { until.max(self.cut_at) };
        // Nearly everything is due, so the whole batch is moved at once and the remainder is copied
        // back.
        out.clear();
        mem::swap(&mut self.batch, out);
        self.batch.schemas = out.schemas.clone();
        self.sort(out);

        let is_due = |ts: u64| ts < until || until == u64::MAX;
        let due_records =
            out.records.partition_point(|record| is_due(record.ts) || !keeps_later_records);
        for record in out.records.drain(due_records..) {
            let offset = self.batch.payloads.push(out.payloads.get(&record));
            self.batch.records.push(Record { offset, ..record });
        }
        let due_rows = out.rows.list.partition_point(|row| is_due(row.ts));
        out.rows.move_tail(due_rows, &mut self.batch.rows);
        let due_side_events = out.side_events.partition_point(|&(ts, _)| ts == 0 || is_due(ts));
        self.batch.side_events.extend(out.side_events.drain(due_side_events..));
        self.carried = self.batch.event_count() + self.batch.side_events.len();

        self.cut_at = if until == u64::MAX { self.latest.max(self.cut_at) } else { until };
        out.until = self.cut_at;
    }

    fn sort(&mut self, batch: &mut Batch) {
        self.record_sort.sort(&mut batch.records);
        self.row_sort.sort(&mut batch.rows.list);
        // Anything dated before the last cut is moved up to it, so that time never runs backwards.
        // Time 0 means "before everything", which a side event may be and a record may not.
        let earliest = self.cut_at.max(1);
        for record in batch.records.iter_mut().take_while(|record| record.ts < earliest) {
            record.ts = earliest;
        }
        for row in batch.rows.list.iter_mut().take_while(|row| row.ts < earliest) {
            row.ts = earliest;
        }
        for (ts, _) in batch.side_events.iter_mut().filter(|(ts, _)| *ts > 0) {
            *ts = self.cut_at.max(*ts);
        }
        batch.side_events.sort_by_key(|&(ts, _)| ts);
        let last_event = Run { records: &batch.records, rows: &batch.rows.list }.end();
        let last_side_event = batch.side_events.last().map_or(0, |&(ts, _)| ts);
        self.latest = self.latest.max(last_event).max(last_side_event);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(sorter: &mut Sorter, ts: u64, cpu: u16) {
        let offset = sorter.batch.payloads.push(&[ts as u8]);
        sorter.batch.records.push(Record { ts, offset, len: 1, tid: 0, cpu, schema: 0 });
    }

    fn cut(sorter: &mut Sorter, until: u64) -> Vec<(u64, u16, u8)> {
        let mut out = Batch::default();
        sorter.cut(until, &mut out);
        out.records.iter().map(|record| (record.ts, record.cpu, out.payload(record)[0])).collect()
    }

    #[test]
    fn records_with_no_payload_fill_a_batch_too() {
        let mut sorter = Sorter::default();
        let empty = Record { ts: 1, offset: 0, len: 0, tid: 0, cpu: 0, schema: 0 };
        sorter.batch.records = vec![empty; MAX_BYTES.div_ceil(size_of::<Record>())];
        assert!(sorter.is_full());
    }

    #[test]
    fn later_records_wait_and_late_ones_keep_the_order() {
        let mut sorter = Sorter::default();
        for (ts, cpu) in [(3, 1), (9, 1), (3, 0), (5, 0)] {
            add(&mut sorter, ts, cpu);
        }
        assert_eq!(cut(&mut sorter, 5), [(3, 0, 3), (3, 1, 3)]);
        add(&mut sorter, 4, 2);
        assert_eq!(cut(&mut sorter, u64::MAX), [(5, 2, 4), (5, 0, 5), (9, 1, 9)]);
    }
}
