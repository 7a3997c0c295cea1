//! Sorts records by time without comparing them.
//!
//! CPUs interleave their events at random, so a merge pays for each doubling of their number. This
//! takes two passes however many there are.

use crate::event::{Record, Row};

/// The number of buckets in each pass. With more, the places that a pass writes to no longer fit in
/// the L1 cache.
const BUCKETS: usize = 512;
/// With fewer records than this, a comparison sort is faster than setting up the buckets.
const LEAST_RECORDS: usize = 256;

/// This is a record or a row.
pub trait Timed: Copy {
    fn ts(&self) -> u64;
    fn cpu(&self) -> u16;
}

impl Timed for Record {
    #[inline(always)]
    fn ts(&self) -> u64 {
        self.ts
    }

    fn cpu(&self) -> u16 {
        self.cpu
    }
}

impl Timed for Row {
    #[inline(always)]
    fn ts(&self) -> u64 {
        self.ts
    }

    fn cpu(&self) -> u16 {
        Row::cpu(self)
    }
}

/// Returns the sort key. Records with equal keys keep their order.
fn key<T: Timed>(record: &T) -> (u64, u16) {
    (record.ts(), record.cpu())
}

pub struct RadixSort<T> {
    /// A buffer that is kept only to reuse its allocation.
    scratch: Vec<T>,
}

impl<T> Default for RadixSort<T> {
    fn default() -> Self {
        Self { scratch: Vec::new() }
    }
}

impl<T> Clone for RadixSort<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<T: Timed> RadixSort<T> {
    /// By time, and then by CPU.
    pub fn sort(&mut self, records: &mut [T]) {
        /// The sort needs a copy of the records. For more than this many, the copy would add too
        /// much to the memory that a dense file takes.
        const MOST_RECORDS: usize = 1 << 18;
        let is_in_order = |one: &T, next: &T| one.ts() < next.ts() || key(one) <= key(next);
        if records.is_sorted_by(is_in_order) {
            return;
        }
        if !(LEAST_RECORDS..=MOST_RECORDS).contains(&records.len()) {
            return sort_by_comparing(records);
        }
        let steps = Steps::covering(records);
        let low = |record: &T| steps.of(record) % BUCKETS;
        let high = |record: &T| steps.of(record) / BUCKETS % BUCKETS;
        let (mut low_counts, mut high_counts) = ([0; BUCKETS], [0; BUCKETS]);
        for record in &*records {
            low_counts[low(record)] += 1;
            high_counts[high(record)] += 1;
        }
        self.scratch.resize(self.scratch.len().max(records.len()), records[0]);
        let scratch = &mut self.scratch[..records.len()];
        scatter(records, scratch, low_counts, low);
        scatter(scratch, records, high_counts, high);
        sort_within_steps(records, steps);
    }
}

/// The time that some records cover, cut into as many equal steps as two passes tell apart.
#[derive(Clone, Copy)]
struct Steps {
    start: u64,
    shift: u32,
}

impl Steps {
    fn covering<T: Timed>(records: &[T]) -> Self {
        let widen = |(start, end): (u64, u64), it: &T| (start.min(it.ts()), end.max(it.ts()));
        let (start, end) = records.iter().fold((u64::MAX, 0), widen);
        let bits = u64::BITS - (end - start).leading_zeros();
        Self { start, shift: bits.saturating_sub(2 * BUCKETS.ilog2()) }
    }

    #[inline(always)]
    fn of<T: Timed>(self, record: &T) -> usize {
        ((record.ts() - self.start) >> self.shift) as usize
    }
}

/// Copies records in the order of their buckets, and within each as they were.
#[inline(always)]
fn scatter<T: Timed>(
    from: &[T],
    to: &mut [T],
    counts: [u32; BUCKETS],
    bucket: impl Fn(&T) -> usize,
) {
    let (mut places, mut total) = (counts, 0);
    for place in &mut places {
        (*place, total) = (total, total + *place);
    }
    for record in from {
        let place = &mut places[bucket(record)];
        to[*place as usize] = *record;
        *place += 1;
    }
}

/// Sorts the records within each time step. Few steps hold more than one record, so it is quickest
/// to look for neighbours that are out of order.
fn sort_within_steps<T: Timed>(mut rest: &mut [T], steps: Steps) {
    let is_reversed = |pair: &[T]| pair[0].ts() >= pair[1].ts() && key(&pair[0]) > key(&pair[1]);
    while let Some(at) = rest.windows(2).position(is_reversed) {
        let step = steps.of(&rest[at]);
        let is_in_step = |record: &&T| steps.of(*record) == step;
        let start = at - rest[..at].iter().rev().take_while(is_in_step).count();
        let end = at + rest[at..].iter().take_while(is_in_step).count();
        sort_by_comparing(&mut rest[start..end]);
        rest = &mut rest[end..];
    }
}

fn sort_by_comparing<T: Timed>(records: &mut [T]) {
    records.sort_by_key(key);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// The shift takes the times from all equal to spread over every bit.
        #[test]
        fn it_gives_the_order_of_a_stable_sort(
            events in prop::collection::vec((any::<u64>(), 0..4u16), 0..4 * LEAST_RECORDS),
            shift in 0..64u32,
            outlier in prop::option::of(any::<u64>()),
        ) {
            let events = events.into_iter().map(|(ts, cpu)| (ts >> shift, cpu));
            let events = events.chain(outlier.map(|ts| (ts, 0)));
            let record = |(tid, (ts, cpu))| Record { tid, cpu, ..Record::placeholder(ts) };
            let mut records = Vec::from_iter((0..).zip(events).map(record));
            let mut expected = records.clone();
            sort_by_comparing(&mut expected);
            RadixSort::default().sort(&mut records);
            prop_assert_eq!(records, expected);
        }
    }
}
