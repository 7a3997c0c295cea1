//! What filled a stretch of one track: summed exactly as a `Column`, and kept small as a `Cell`.

use std::ops::Range;

use super::span::{Span, What};
use crate::event::{MILLISECOND, ThreadState};

const FULL_SHARE: u64 = u8::MAX as u64;
/// A wait of at least this length is shown at any zoom. This is one frame at 60 Hz.
const ALWAYS_SHOWN_MS: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// Running, or within a slice.
    Busy,
    Runnable,
    /// Blocked, or in a memory stall.
    Blocked,
    /// Asleep while waiting for a lock, a reply or the like.
    HeldUp,
    Idle,
    Unseen,
}

impl Fill {
    pub const ALL: [Self; 6] =
        [Self::Busy, Self::Runnable, Self::Blocked, Self::HeldUp, Self::Idle, Self::Unseen];
}

/// The content of one bucket. Shares are in 255ths and rounded up, so that a short time never
/// rounds to zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Empty,
    Filled {
        fill: Fill,
        wait_ms: u8,
    },
    Mixed {
        shares: [u8; 6],
        wait_ms: u8,
    },
    /// Busy throughout with one thread or slice.
    Owned(u32),
    Shared {
        busy: u8,
        unseen: u8,
        lead: u8,
        leader: u32,
    },
    Peak(f32),
}

impl Cell {
    pub const UNSEEN: Self = Self::Filled { fill: Fill::Unseen, wait_ms: 0 };

    #[inline]
    pub fn of(span: &Span) -> Self {
        let fill = match span.what {
            What::TimeSlice { tid } => return Self::Owned(tid as u32),
            What::Slice(name) => return Self::Owned(name.0),
            What::Level { value, .. } => return Self::Peak(value as f32),
            What::State { state: ThreadState::Running, .. }
            | What::Kill { .. }
            | What::Anr { .. } => Fill::Busy,
            What::State { state: ThreadState::Runnable, .. } => Fill::Runnable,
            What::State { state: ThreadState::Blocked, .. } | What::Stall { .. } => Fill::Blocked,
            What::State { state: ThreadState::Unknown, .. } | What::Gap { .. } => Fill::Unseen,
            What::State { is_held_up: true, .. } => Fill::HeldUp,
            What::State { .. } | What::Idle => Fill::Idle,
        };
        let wait_ns = if span.is_wait() { span.ns() } else { 0 };
        Self::Filled { fill, wait_ms: u8::try_from(wait_ns / MILLISECOND).unwrap_or(u8::MAX) }
    }

    pub fn is_idle(&self) -> bool {
        match *self {
            Self::Empty | Self::Filled { fill: Fill::Idle | Fill::Unseen, .. } => true,
            Self::Mixed { shares, .. } => shares[..Fill::Idle as usize] == [0; 4],
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Column {
    /// For a column on screen, the length of the part that lies within the trace.
    pub length_ns: u64,
    /// Nanoseconds, indexed by `Fill`. For a summary's CPU and slice tracks, idle time is left out.
    ns: [u64; 6],
    /// The whole length of the longest wait that touches the column, capped at 255 ms.
    pub wait_ms: u8,
    /// The current candidate of a running majority vote among the column's threads or slices.
    candidate: Option<u32>,
    lead_ns: u64,
    /// A counter's highest value.
    pub peak: Option<f32>,
    /// Whether a span that is at least a column long has an edge at this side.
    pub has_start: bool,
    pub has_end: bool,
}

impl Column {
    pub fn ns(&self, fill: Fill) -> u64 {
        self.ns[fill as usize]
    }

    /// The thread or slice that had the most time in the column. The candidate counts only if it
    /// leads by a third of the busy time, because then no other can have more.
    pub fn leader(&self) -> Option<u32> {
        self.candidate.filter(|_| self.lead_ns >= self.ns(Fill::Busy).div_ceil(3))
    }

    #[inline]
    pub fn add(&mut self, ns: u64, cell: &Cell) {
        let part = |share: u8| {
            ns / FULL_SHARE * u64::from(share)
                + (ns % FULL_SHARE * u64::from(share)).div_ceil(FULL_SHARE)
        };
        match *cell {
            Cell::Empty => {}
            Cell::Filled { fill, wait_ms } => {
                self.add_ns(fill, ns);
                self.wait_ms = self.wait_ms.max(wait_ms);
            }
            Cell::Mixed { shares, wait_ms } => {
                for (fill, share) in Fill::ALL.into_iter().zip(shares).filter(|it| it.1 > 0) {
                    self.add_ns(fill, part(share));
                }
                self.wait_ms = self.wait_ms.max(wait_ms);
            }
            Cell::Owned(owner) => {
                self.add_ns(Fill::Busy, ns);
                self.vote(owner, ns);
            }
            Cell::Shared { busy, unseen, lead, leader } => {
                self.add_ns(Fill::Busy, part(busy));
                self.add_ns(Fill::Unseen, part(unseen));
                self.vote(leader, part(lead));
            }
            Cell::Peak(value) => self.peak = Some(self.peak.map_or(value, |peak| peak.max(value))),
        }
    }

    fn add_ns(&mut self, fill: Fill, ns: u64) {
        self.ns[fill as usize] = self.ns(fill).saturating_add(ns);
    }

    /// Merges in the column that covers the same time on another track.
    pub fn merge(&mut self, other: &Self) {
        self.length_ns = other.length_ns;
        Fill::ALL.into_iter().for_each(|fill| self.add_ns(fill, other.ns(fill)));
        self.wait_ms = self.wait_ms.max(other.wait_ms);
    }

    pub(super) fn raise_to(&mut self, other: &Self) {
        self.ns = Fill::ALL.map(|fill| self.ns(fill).max(other.ns(fill)));
        self.wait_ms = self.wait_ms.max(other.wait_ms);
    }

    fn vote(&mut self, owner: u32, ns: u64) {
        if self.candidate == Some(owner) {
            self.lead_ns = self.lead_ns.saturating_add(ns);
        } else if ns > self.lead_ns || self.candidate.is_none() {
            (self.candidate, self.lead_ns) = (Some(owner), ns - self.lead_ns);
        } else {
            self.lead_ns -= ns;
        }
    }

    /// Converts the column to a cell, for a bucket of `1 << shift` nanoseconds.
    pub fn cell(&self, shift: u32) -> Cell {
        // Nanoseconds are counted in coarser units where 255 times a bucket would overflow.
        let unit = shift.saturating_sub(48);
        let scaled = |ns: u64| ((ns.min(1 << shift) + (1 << unit) - 1) >> unit) * FULL_SHARE;
        let share = |ns: u64| ((scaled(ns) + (1 << (shift - unit)) - 1) >> (shift - unit)) as u8;
        if let Some(peak) = self.peak {
            return Cell::Peak(peak);
        }
        match self.candidate {
            Some(owner) if self.lead_ns >> shift > 0 => Cell::Owned(owner),
            Some(leader) => Cell::Shared {
                busy: share(self.ns(Fill::Busy)),
                unseen: share(self.ns(Fill::Unseen)),
                lead: (scaled(self.lead_ns) >> (shift - unit)) as u8,
                leader,
            },
            None if self.ns == [0; 6] => Cell::Empty,
            None => Cell::Mixed { shares: self.ns.map(share), wait_ms: self.wait_ms },
        }
    }
}

/// The columns on screen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grid {
    pub start: u64,
    /// Never 0 once the grid has columns.
    pub column_ns: u64,
    pub count: usize,
}

impl Grid {
    pub fn start_of(&self, column: usize) -> u64 {
        self.start.saturating_add(self.column_ns.saturating_mul(column as u64))
    }

    pub fn time(&self) -> Range<u64> {
        self.start..self.start_of(self.count)
    }

    pub fn time_of(&self, column: usize) -> Range<u64> {
        self.start_of(column)..self.start_of(column + 1)
    }

    pub fn column_at(&self, ts: u64) -> Option<usize> {
        self.time().contains(&ts).then(|| ((ts - self.start) / self.column_ns) as usize)
    }

    /// The indices of the columns that `time` touches.
    pub fn columns_of(&self, time: &Range<u64>) -> Range<usize> {
        let clamp = |column: u64| column.min(self.count as u64) as usize;
        let first = time.start.saturating_sub(self.start) / self.column_ns;
        clamp(first)..clamp(time.end.saturating_sub(self.start).div_ceil(self.column_ns))
    }

    /// Whether a wait of this length is shown even where something else fills most of its column.
    pub fn always_shows(&self, wait_ms: u64) -> bool {
        wait_ms >= ALWAYS_SHOWN_MS || wait_ms > 0 && wait_ms * MILLISECOND >= self.column_ns / 8
    }

    pub(super) fn is_long_wait(&self, span: &Span) -> bool {
        span.is_wait() && self.always_shows(span.ns() / MILLISECOND)
    }

    pub(super) fn paint(&self, columns: &mut [Column], time: Range<u64>, cell: &Cell) {
        for index in self.columns_of(&time) {
            let column = self.time_of(index);
            let ns = column.end.min(time.end).saturating_sub(column.start.max(time.start));
            if ns > 0 {
                columns[index].add(ns, cell);
            }
        }
    }

    /// Assigns the columns that a long time slice or marker slice mostly fills to that span, and
    /// marks the span's edges.
    pub(super) fn mark_edges(&self, columns: &mut [Column], span: &Span) {
        let Cell::Owned(owner) = Cell::of(span) else { return };
        let is_mostly_its =
            |&index: &usize| span.overlap(&self.time_of(index)) > self.column_ns / 2;
        for index in self.columns_of(&span.time()).filter(is_mostly_its) {
            let (time, column) = (self.time_of(index), &mut columns[index]);
            (column.candidate, column.lead_ns) = (Some(owner), column.ns(Fill::Busy));
            column.has_start = time.start.saturating_sub(span.start) <= self.column_ns / 2;
            column.has_end = span.end.saturating_sub(time.end) <= self.column_ns / 2;
        }
    }
}
