//! Which time is on screen.
//!
//! Columns start at whole multiples of their length from the start of the trace. So a pan moves
//! the picture without changing it, and a summary's buckets each lie within one column.

use std::ops::Range;

use crate::timeline::{Grid, Summary};

/// At this zoom, the whole screen shows about a microsecond.
const SHORTEST_COLUMN_NS: u64 = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Viewport {
    /// The whole trace, even as it grows.
    #[default]
    Whole,
    Fitting(Range<u64>),
    At {
        start: u64,
        column_ns: u64,
    },
}

/// What a viewport is laid out within.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    trace_start: u64,
    pub from: u64,
    pub until: u64,
    bucket_ns: u64,
    pub count: usize,
}

impl Bounds {
    pub fn new(summary: &Summary, count: usize) -> Self {
        let until = summary.until.max(summary.from);
        Self {
            trace_start: summary.start,
            from: summary.from,
            until,
            bucket_ns: summary.bucket_ns(),
            count,
        }
    }

    pub fn clamp(&self, ts: u64) -> u64 {
        ts.min(self.until.saturating_sub(1)).max(self.from)
    }

    /// The shortest column length at which `length_ns` fits on screen, however it is aligned with
    /// the columns.
    fn column_for(&self, length_ns: u64) -> u64 {
        let exact =
            length_ns.div_ceil(self.count.max(2) as u64 - 1).clamp(SHORTEST_COLUMN_NS, 1 << 60);
        let quarter = 1 << (exact.ilog2() - 2);
        let step = if exact > self.bucket_ns / 2 { self.bucket_ns.max(quarter) } else { quarter };
        exact.next_multiple_of(step)
    }

    fn longest_column(&self) -> u64 {
        self.column_for(self.until - self.from)
    }

    fn round_down(&self, ts: u64, column_ns: u64) -> u64 {
        ts - ts.saturating_sub(self.trace_start) % column_ns
    }
}

impl Viewport {
    /// A viewport that has `time` in its middle half.
    pub fn around(time: &Range<u64>) -> Self {
        let margin = (time.end.saturating_sub(time.start) / 2).max(100);
        Self::Fitting(time.start.saturating_sub(margin)..time.end.saturating_add(margin))
    }

    pub fn grid(&self, bounds: &Bounds) -> Grid {
        let count = bounds.count;
        let (start, column_ns) = match self {
            Self::Whole => (bounds.from, bounds.longest_column()),
            Self::Fitting(time) => {
                let column_ns = bounds
                    .column_for(time.end.saturating_sub(time.start))
                    .min(bounds.longest_column());
                let half_ns = column_ns.saturating_mul(count.saturating_sub(1) as u64) / 2;
                (time.start.midpoint(time.end).saturating_sub(half_ns), column_ns)
            }
            &Self::At { start, column_ns } => (start, column_ns),
        };
        let before_last_ns = column_ns.saturating_mul(count.saturating_sub(1) as u64);
        let latest_start = bounds.clamp(u64::MAX).saturating_sub(before_last_ns);
        let start = bounds.round_down(start.min(latest_start).max(bounds.from), column_ns);
        Grid { start, column_ns, count }
    }

    /// A viewport on the last `length_ns`. If the trace is shorter than that, the rest is room for
    /// what is yet to come.
    pub fn latest(length_ns: u64, bounds: &Bounds) -> Self {
        Self::At { start: u64::MAX, column_ns: bounds.column_for(length_ns) }
    }

    pub fn panned(grid: &Grid, columns: i64) -> Self {
        let by_ns = columns.saturating_mul(grid.column_ns as i64);
        Self::At { start: grid.start.saturating_add_signed(by_ns), column_ns: grid.column_ns }
    }

    /// A viewport that has `ts` in the given column.
    pub fn placing(ts: u64, column: usize, column_ns: u64) -> Self {
        Self::At { start: ts.saturating_sub(column_ns.saturating_mul(column as u64)), column_ns }
    }

    /// Zooms to the next column length that is a power of two. `ts` stays in its column.
    pub fn zoomed(grid: &Grid, ts: u64, is_closer: bool, bounds: &Bounds) -> Self {
        let column_ns = match is_closer {
            true => (1 << (grid.column_ns * 3 / 4).ilog2()).max(SHORTEST_COLUMN_NS),
            false => (grid.column_ns * 4 / 3).next_power_of_two(),
        };
        if !is_closer && column_ns >= bounds.longest_column() {
            return Self::Whole;
        }
        Self::placing(ts, grid.column_at(ts).unwrap_or(grid.count / 2), column_ns)
    }
}
