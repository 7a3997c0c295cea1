//! The two lines above the tracks: times, and then gaps, the marked range, the selection and the cursor.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::symbols::UNSEEN;
use super::words;
use crate::timeline::{Fill, Grid, Picture, TrackKey};
use crate::ui::theme::{FAINT, HOT, STRONG, WARM};
use crate::ui::widgets::text::LineWriter;

pub fn draw_times(buffer: &mut Buffer, area: Rect, picture: &Picture) {
    let (grid, summary) = (&picture.grid, picture.summary);
    let room = words::time(summary.until, grid.column_ns, summary).len() as u64 + 3;
    let step_ns = round_step(grid.column_ns.saturating_mul(room));
    let first = grid.start.saturating_sub(summary.start).div_ceil(step_ns);
    for step in (first..).take(grid.count) {
        let ts = summary.start.saturating_add(step.saturating_mul(step_ns));
        let Some(column) = grid.column_at(ts) else { break };
        let label = words::time(ts, step_ns, summary);
        let mut line = LineWriter::new(buffer, area);
        if line.skip(column as u16).room() > label.len() {
            line.write("│", FAINT).write(&label, FAINT);
        }
    }
}

/// The smallest of 1, 2, 5, 10, 20 and so on that is at least `least`.
fn round_step(least: u64) -> u64 {
    let power = 10_u64.pow(least.max(1).ilog10());
    [1, 2, 5, 10]
        .map(|times| power.saturating_mul(times))
        .into_iter()
        .find(|&it| it >= least)
        .unwrap_or(least)
}

pub struct Marks {
    pub marked: Option<Range<u64>>,
    pub selected: Option<Range<u64>>,
    pub cursor: u64,
}

pub fn draw_marks(buffer: &mut Buffer, area: Rect, marks: &Marks, picture: &Picture) {
    let grid = &picture.grid;
    let mut put = |column: usize, symbol: &str, style: Style| {
        LineWriter::new(buffer, area)
            .skip(column as u16)
            .symbol(symbol, Style::reset().patch(style));
    };
    if let Some(marked) = &marks.marked {
        grid.columns_of(marked).for_each(|column| put(column, "━", WARM));
    }
    if let Some(selected) = &marks.selected {
        let is_in_mark =
            |column| marks.marked.as_ref().is_some_and(|it| grid.columns_of(it).contains(&column));
        for column in grid.columns_of(selected).filter(|&column| !is_in_mark(column)) {
            put(column, bracket(column, selected, grid), STRONG);
        }
    }
    let gaps = picture.columns(TrackKey::Gaps);
    for column in (0..grid.count).filter(|&column| gaps[column].ns(Fill::Unseen) > 0) {
        put(column, UNSEEN.0, HOT);
    }
    if let Some(column) = grid.column_at(marks.cursor) {
        match gaps[column].ns(Fill::Unseen) {
            0 => put(column, "▾", STRONG),
            _ => put(column, UNSEEN.0, HOT.reversed()),
        }
    }
}

fn bracket(column: usize, time: &Range<u64>, grid: &Grid) -> &'static str {
    match [time.start, time.end.saturating_sub(1)].map(|ts| grid.column_at(ts) == Some(column)) {
        [true, _] => "├",
        [_, true] => "┤",
        _ => "─",
    }
}
