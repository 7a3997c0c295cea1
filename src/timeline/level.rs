//! One track's time in buckets of one size. Equal neighbours share a run, so idle time costs nothing.

use std::ops::Range;

use super::column::{Cell, Column};

/// A run of equal buckets. It lasts until the next run starts, or until the open bucket if it is
/// the last run.
struct Run {
    first_bucket: u32,
    cell: Cell,
}

/// Times count from the start of the trace, and no bucket's number may pass `u32::MAX`.
pub struct Level {
    /// A bucket lasts `1 << shift` nanoseconds.
    pub shift: u32,
    runs: Vec<Run>,
    open_bucket: u64,
    open: Column,
    /// The level holds everything before this time.
    pub reached: u64,
}

impl Level {
    pub fn new(shift: u32) -> Self {
        Self { shift, runs: Vec::new(), open_bucket: 0, open: Column::default(), reached: 0 }
    }

    pub fn run_count(&self) -> usize {
        self.runs.len()
    }

    /// `time` must not be empty, and must not start before the previously added time ended.
    #[inline]
    pub fn add(&mut self, time: Range<u64>, cell: &Cell) {
        self.reached = time.end;
        if (time.end - 1) >> self.shift == self.open_bucket {
            self.open.add(time.end - time.start, cell);
        } else {
            self.add_past_open_bucket(time, cell);
        }
    }

    fn add_past_open_bucket(&mut self, time: Range<u64>, cell: &Cell) {
        let [first, last] = [time.start, time.end - 1].map(|ts| ts >> self.shift);
        if first > self.open_bucket {
            self.open_at(first, Cell::Empty);
        }
        if last > first {
            self.open.add(((first + 1) << self.shift) - time.start, cell);
            self.open_at(last, *cell);
        }
        self.open.add(time.end - time.start.max(last << self.shift), cell);
    }

    fn open_at(&mut self, bucket: u64, between: Cell) {
        let closed = std::mem::take(&mut self.open).cell(self.shift);
        self.push(self.open_bucket, closed);
        if bucket > self.open_bucket + 1 {
            self.push(self.open_bucket + 1, between);
        }
        self.open_bucket = bucket;
    }

    fn push(&mut self, first_bucket: u64, cell: Cell) {
        if self.runs.last().map_or(Cell::Empty, |run| run.cell) != cell {
            self.runs.push(Run { first_bucket: first_bucket as u32, cell });
        }
    }

    /// The cells that touch `time`, in time order.
    pub fn cells(&self, time: Range<u64>) -> impl Iterator<Item = (Range<u64>, Cell)> {
        let start_of = |bucket: u64| bucket << self.shift;
        let open = start_of(self.open_bucket)..start_of(self.open_bucket + 1);
        let open_start = open.start;
        let start_of_run = move |run: &Run| start_of(run.first_bucket.into());
        let first =
            self.runs.partition_point(|run| start_of_run(run) <= time.start).saturating_sub(1);
        let runs = (first..self.runs.len()).map(move |index| {
            let end = self.runs.get(index + 1).map_or(open_start, start_of_run);
            (start_of_run(&self.runs[index])..end, self.runs[index].cell)
        });
        let all = runs.chain(std::iter::once_with(|| (open, self.open.cell(self.shift))));
        all.take_while(move |(it, _)| it.start < time.end)
            .filter(move |(it, _)| it.end > time.start)
    }

    /// Adds the buckets that a finer level has closed since the last call.
    pub fn catch_up_with(&mut self, finer: &Self) {
        let (from, until) = (self.reached, finer.open_bucket << finer.shift);
        if from < until {
            for (time, cell) in finer.cells(from..until) {
                self.add(time.start.max(from)..time.end, &cell);
            }
        }
    }

    pub fn double_buckets(&mut self) {
        let mut coarser = Self::new(self.shift + 1);
        for (time, cell) in self.cells(0..u64::MAX) {
            coarser.add(time, &cell);
        }
        *self = Self { reached: self.reached, ..coarser };
    }
}
