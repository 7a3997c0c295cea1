//! All that a summary keeps of one track.

use std::ops::Range;

use super::column::Cell;
use super::level::Level;
use super::span::{Span, What};

/// Each level's buckets are eight times as long as those of the one before.
const LEVEL_SHIFTS: [u32; 3] = [0, 3, 6];

/// Spans in the order of their ends.
#[derive(Clone, Default)]
pub struct Spans {
    list: Vec<Span>,
    longest_ns: u64,
    pub has_overlaps: bool,
}

impl Spans {
    /// The list must be in the order of the spans' ends.
    pub fn of_sorted(list: Vec<Span>) -> Self {
        let longest_ns = list.iter().map(Span::ns).max().unwrap_or(0);
        let has_overlaps = list.windows(2).any(|pair| pair[0].end > pair[1].start);
        Self { list, longest_ns, has_overlaps }
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    pub fn add(&mut self, span: Span) {
        self.longest_ns = self.longest_ns.max(span.ns());
        if self.list.last().is_none_or(|last| last.end <= span.start) {
            return self.list.push(span);
        }
        self.has_overlaps = true;
        self.list.insert(self.list.partition_point(|it| it.end <= span.end), span);
    }

    pub fn keep_long(&mut self, least_ns: u64) {
        self.list.retain(|span| span.is_long(least_ns));
        self.list.shrink_to_fit();
    }

    /// A part of the list that holds every span which touches the range.
    pub fn near(&self, range: &Range<u64>) -> &[Span] {
        let rest = &self.list[self.list.partition_point(|it| it.end < range.start)..];
        let count = match self.has_overlaps {
            true => rest.partition_point(|it| it.end.saturating_sub(self.longest_ns) < range.end),
            false => rest.partition_point(|it| it.start < range.end),
        };
        &rest[..count]
    }
}

pub struct Track {
    /// The finest level comes first. Each coarser level is built from the closed buckets of the
    /// level before it.
    pub levels: [Level; 3],
    /// Whether a span was cut short in the levels because it began before the previous span had
    /// ended.
    pub has_overlaps: bool,
    pub long: Spans,
    /// The spans that are still open at the time that the summary has reached.
    pub open: Vec<Span>,
    /// What the track's first span is. This gives the track its name and unit.
    pub first: What,
    /// The time in which the track was not idle.
    pub active_ns: u64,
    /// A counter's lowest and highest value. The range always includes 0.
    pub lowest: i64,
    pub highest: i64,
}

impl Track {
    pub fn new(shift: u32, first: What) -> Self {
        Self {
            levels: LEVEL_SHIFTS.map(|more| Level::new(shift + more)),
            has_overlaps: false,
            long: Spans::default(),
            open: Vec::new(),
            first,
            active_ns: 0,
            lowest: 0,
            highest: 0,
        }
    }

    pub fn run_count(&self) -> usize {
        self.levels.iter().map(Level::run_count).sum()
    }

    /// `time` is the span's time, counted from the start of the trace.
    #[inline]
    pub fn add(&mut self, span: &Span, time: Range<u64>) {
        // A CPU always runs something or idles, so the rest of its time was not seen.
        if matches!(span.what, What::TimeSlice { .. } | What::Idle) {
            self.fill(self.reached()..time.start, &Cell::UNSEEN);
        }
        self.has_overlaps |= time.start < self.reached();
        self.fill(time.start.max(self.reached())..time.end, &Cell::of(span));
        if !span.is_idle() {
            self.active_ns = self.active_ns.saturating_add(span.ns().max(1));
        }
        self.note_value(span);
    }

    pub fn note_value(&mut self, span: &Span) {
        if let What::Level { value, .. } = span.what {
            (self.lowest, self.highest) = (self.lowest.min(value), self.highest.max(value));
        }
    }

    #[inline]
    fn fill(&mut self, time: Range<u64>, cell: &Cell) {
        if !time.is_empty() {
            self.levels[0].add(time, cell);
        }
    }

    /// The finest level holds everything before this time, which is counted from the start of the
    /// trace.
    pub fn reached(&self) -> u64 {
        self.levels[0].reached
    }

    pub fn update_coarser_levels(&mut self) {
        let [finest, middle, coarsest] = &mut self.levels;
        middle.catch_up_with(finest);
        coarsest.catch_up_with(middle);
    }

    pub fn double_buckets(&mut self) {
        self.levels[0].double_buckets();
        for (index, more) in LEVEL_SHIFTS.into_iter().enumerate().skip(1) {
            self.levels[index] = Level::new(self.levels[0].shift + more);
        }
        self.update_coarser_levels();
    }
}
