//! Reads a track for the screen, from the most exact thing at hand.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::column::{Cell, Column, Grid};
use super::detail::Detail;
use super::level::Level;
use super::span::{Span, TrackKey, What};
use super::summary::Summary;
use super::track::{Spans, Track};

/// With more spans than this per column, drawing from buckets is quicker and looks the same.
const MOST_SPANS_A_COLUMN: usize = 32;

#[derive(Clone, Copy)]
pub struct Picture<'a> {
    pub summary: &'a Summary,
    pub grid: Grid,
    /// Every span of the grid's time.
    detail: Option<&'a FxHashMap<TrackKey, Spans>>,
}

impl<'a> Picture<'a> {
    pub fn new(summary: &'a Summary, detail: Option<&'a Detail>, grid: Grid) -> Self {
        let detail = detail.filter(|detail| detail.is_for(&grid.time(), summary));
        Self { summary, grid, detail: detail.and_then(|detail| detail.tracks.as_ref()) }
    }

    /// Whether `spans` also returns the short spans.
    pub fn has_every_span(&self) -> bool {
        self.detail.is_some() || self.summary.least_ns == 0
    }

    /// Whether buckets are stretched over columns, or spans that are wide on screen are missing.
    pub fn lacks_detail(&self) -> bool {
        let time = self.grid.time();
        let lacks_wide_spans = self.summary.least_ns > (time.end - time.start) / 4;
        !self.has_every_span() && (lacks_wide_spans || !self.lines_up_with(self.summary.shift))
    }

    fn lines_up_with(&self, shift: u32) -> bool {
        let edges = [self.summary.offset(self.grid.start), self.grid.column_ns];
        edges.iter().all(|ns| ns.trailing_zeros() >= shift)
    }

    pub fn tracks(&self) -> impl Iterator<Item = TrackKey> + use<'a> {
        self.summary.tracks.keys().copied()
    }

    fn track(&self, key: TrackKey) -> Option<&'a Track> {
        self.summary.tracks.get(&key).map(|track| &**track)
    }

    /// What the track's first span is. The track's name comes from that span.
    pub fn first_of(&self, key: TrackKey) -> Option<What> {
        Some(self.track(key)?.first)
    }

    /// The time in which the track was not idle, over the whole summary.
    pub fn active_ns(&self, key: TrackKey) -> u64 {
        let Some(track) = self.track(key) else { return 0 };
        let open = track.open.iter().filter(|span| !span.is_idle());
        open.fold(track.active_ns, |ns, span| ns.saturating_add(span.ns()))
    }

    /// The lowest and highest value of a counter. The range always includes 0.
    pub fn value_range(&self, key: TrackKey) -> Option<[i64; 2]> {
        self.track(key).map(|track| [track.lowest, track.highest])
    }

    /// Two lists that together hold every known span that touches `time`, which is a part of the
    /// grid's time.
    fn near(&self, key: TrackKey, time: &Range<u64>) -> [&'a [Span]; 2] {
        match self.detail {
            Some(detail) => [detail.get(&key).map_or(&[], |spans| spans.near(time)), &[]],
            None => {
                self.track(key).map_or([&[], &[]], |track| [track.long.near(time), &track.open])
            }
        }
    }

    /// The track's spans that touch `time`, which is a part of the grid's time.
    pub fn spans(
        &self,
        key: TrackKey,
        time: Range<u64>,
    ) -> impl Iterator<Item = &'a Span> + use<'a> {
        self.near(key, &time).into_iter().flatten().filter(move |span| span.overlap(&time) > 0)
    }

    /// Whether the track has anything to show in the grid's time, or just beside it.
    pub fn is_active(&self, key: TrackKey) -> bool {
        let time = self.grid.time();
        if self.has_every_span() {
            return self.spans(key, time).any(|span| !span.is_idle());
        }
        let Some(track) = self.track(key) else { return false };
        let is_active = |span: &Span| !span.is_idle() && span.overlap(&time) > 0;
        let levels = self.levels_of(track).unwrap_or(&track.levels[..1]);
        track.open.iter().any(is_active) || self.cells(levels).any(|(_, cell)| !cell.is_idle())
    }

    /// The track's levels whose buckets each lie within one column.
    fn levels_of(&self, track: &'a Track) -> Option<&'a [Level]> {
        let coarsest = track.levels.iter().rposition(|level| self.lines_up_with(level.shift))?;
        Some(&track.levels[..=coarsest])
    }

    /// The cells of the coarsest level, followed by the cells of each finer level that the coarser
    /// one does not hold yet.
    fn cells(&self, levels: &'a [Level]) -> impl Iterator<Item = (Range<u64>, Cell)> + use<'a> {
        let (time, summary) = (self.grid.time(), self.summary);
        let in_trace = move |offset: u64| summary.start.saturating_add(offset);
        (0..levels.len()).rev().flat_map(move |index| {
            let taken_in = levels.get(index + 1).map_or(0, |coarser| coarser.reached);
            let wanted = summary.offset(time.start).max(taken_in)..summary.offset(time.end);
            let cells = levels[index].cells(wanted);
            cells.map(move |(time, cell)| {
                (in_trace(time.start.max(taken_in))..in_trace(time.end), cell)
            })
        })
    }

    pub fn columns(&self, key: TrackKey) -> Vec<Column> {
        let (grid, time) = (self.grid, self.grid.time());
        let mut columns = vec![Column::default(); grid.count];
        for (index, column) in columns.iter_mut().enumerate() {
            let Range { start, end } = grid.time_of(index);
            column.length_ns =
                end.min(self.summary.until).saturating_sub(start.max(self.summary.from));
        }
        let Some(track) = self.track(key) else { return columns };
        let span_count: usize = self.near(key, &time).iter().map(|list| list.len()).sum();
        let has_few = span_count <= MOST_SPANS_A_COLUMN * grid.count;
        let levels = self.levels_of(track);

        if self.has_every_span() && (has_few || levels.is_none()) {
            self.paint_spans(&mut columns, key, self.spans(key, time.clone()), 0);
        } else {
            for (time, cell) in self.cells(levels.unwrap_or(&track.levels[..1])) {
                grid.paint(&mut columns, time, &cell);
            }
            let reached = self.summary.start.saturating_add(track.reached());
            self.paint_spans(&mut columns, key, track.open.iter(), reached);
            // The buckets lack the part of each span that an earlier one overlaps, and have the rest.
            if track.has_overlaps {
                let mut of_long = vec![Column::default(); grid.count];
                self.paint_spans(&mut of_long, key, track.long.near(&time).iter(), u64::MAX);
                columns.iter_mut().zip(&of_long).for_each(|(column, long)| column.raise_to(long));
            }
        }
        if has_few {
            let long = self.spans(key, time).filter(|span| span.ns() >= grid.column_ns);
            long.for_each(|span| grid.mark_edges(&mut columns, span));
        }
        columns
    }

    /// On a CPU's track, any time after `reached` that no span covers is painted as not seen.
    fn paint_spans(
        &self,
        columns: &mut [Column],
        key: TrackKey,
        spans: impl Iterator<Item = &'a Span>,
        mut reached: u64,
    ) {
        let is_cpu = matches!(key, TrackKey::Cpu(_));
        reached = reached.max(self.summary.from);
        for span in spans {
            if is_cpu && reached < span.start {
                self.grid.paint(columns, reached..span.start, &Cell::UNSEEN);
            }
            reached = reached.max(span.end);
            self.grid.paint(columns, span.start..span.drawn_end(), &Cell::of(span));
        }
        if is_cpu && reached < self.summary.until {
            self.grid.paint(columns, reached..self.summary.until, &Cell::UNSEEN);
        }
    }
}
