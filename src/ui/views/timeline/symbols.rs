//! Draws one row's columns. A column shows what filled most of it, unless that would hide a long
//! wait or time that was not seen.

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

use super::rows::{Group, Row, RowKey};
use crate::event::MILLISECOND;
use crate::timeline::{Column, Fill, Grid, Picture, TrackKey};
use crate::track::NameId;
use crate::ui::theme::{self, COOL, FAINT, GOOD, HOT, PLAIN, WARM};
use crate::ui::widgets::level_symbol;
use crate::ui::widgets::text::LineWriter;

type Symbol = (&'static str, Style);

const BLANK: Symbol = (" ", PLAIN);
const RUNNING: Symbol = ("█", COOL);
const RUNNABLE: Symbol = ("░", WARM);
const BLOCKED: Symbol = ("▒", HOT);
const HELD_UP: Symbol = ("═", WARM);
const ASLEEP: Symbol = ("─", FAINT);
pub const UNSEEN: Symbol = ("╳", FAINT);
const LONG_WAIT: &str = "!";

const LEGEND: [(Symbol, &str); 7] = [
    (RUNNING, "running"),
    (RUNNABLE, "runnable"),
    (BLOCKED, "blocked"),
    (HELD_UP, "held up"),
    (ASLEEP, "asleep"),
    (UNSEEN, "not seen"),
    ((LONG_WAIT, WARM), "long wait"),
];

pub fn draw_legend(line: &mut LineWriter) {
    for ((symbol, style), name) in LEGEND {
        if line.room() >= name.len() + 3 {
            line.skip(1).write(symbol, style).skip(1).write(name, FAINT).skip(1);
        }
    }
}

/// Whether the cell shows only idle time, so that the cursor can be drawn over it without hiding
/// anything.
pub fn is_idle(cell: &Cell) -> bool {
    let is_in_name = cell.symbol() == " " && cell.fg != Color::Reset;
    [BLANK.0, ASLEEP.0, "·"].contains(&cell.symbol()) && !is_in_name
}

/// The columns of a row. A folded group's columns are the sums of its members' columns.
pub fn columns_of(row: &Row, picture: &Picture) -> Vec<Column> {
    if let Some(key) = row.key.track() {
        return picture.columns(key);
    }
    let mut sums = vec![Column::default(); picture.grid.count];
    for &member in row.members.iter().filter(|key| !key.has_levels()) {
        sums.iter_mut().zip(picture.columns(member)).for_each(|(sum, column)| sum.merge(&column));
        // A thread may be running throughout a long memory stall.
        if let TrackKey::Thread(thread) = member {
            let stalls = picture.columns(TrackKey::ThreadStalls(thread));
            sums.iter_mut()
                .zip(stalls)
                .for_each(|(sum, it)| sum.wait_ms = sum.wait_ms.max(it.wait_ms));
        }
    }
    sums
}

pub fn draw(buffer: &mut Buffer, area: Rect, row: &Row, picture: &Picture) {
    if row.is_folded == Some(false) && row.key.track().is_none() {
        return;
    }
    let (grid, mut columns) = (&picture.grid, columns_of(row, picture));
    if row.key.track().is_some() {
        unmark_ends_of_waits(&mut columns, grid);
    }
    let value_range = row.key.track().and_then(|key| picture.value_range(key)).unwrap_or_default();
    let symbol = |column: &Column| match (row.key, row.key.track()) {
        (RowKey::Group(Group::Cpus), _) => {
            of_cpus(column, column.length_ns.saturating_mul(row.members.len() as u64))
        }
        (_, Some(TrackKey::Cpu(_))) => of_cpus(column, column.length_ns),
        (RowKey::Group(Group::Process(_)), _) => of_process(column, grid),
        (_, Some(TrackKey::Thread(_))) => of_thread(column, grid),
        (RowKey::Group(Group::Stalls), _)
        | (_, Some(TrackKey::Stalls(_) | TrackKey::ThreadStalls(_))) => of_stalls(column, grid),
        (_, Some(key)) if key.has_levels() => of_counter(column, value_range),
        (_, Some(TrackKey::Kills | TrackKey::Anrs)) if column.ns(Fill::Busy) > 0 => ("!", HOT),
        _ if column.ns(Fill::Busy) > 0 => ("▪", GOOD),
        _ => BLANK,
    };
    // The tracks of threads and CPUs record their own unseen time. Other tracks take it from the
    // track of losses.
    let has_states = matches!(row.key, RowKey::Group(Group::Cpus | Group::Process(_)))
        || matches!(row.key.track(), Some(TrackKey::Cpu(_) | TrackKey::Thread(_)));
    let losses = if has_states { Vec::new() } else { picture.columns(TrackKey::Losses) };
    let is_lost =
        |index: usize| losses.get(index).is_some_and(|it| it.ns(Fill::Unseen) > it.length_ns / 2);
    let mut line = LineWriter::new(buffer, area);
    for (index, column) in columns.iter().enumerate() {
        let drawn = symbol(column);
        let is_in_doubt = drawn == BLANK || column.peak.is_some();
        let (symbol, style) = if is_in_doubt && is_lost(index) { UNSEEN } else { drawn };
        line.symbol(symbol, style);
    }
    if let Some(key @ (TrackKey::Cpu(_) | TrackKey::Slices(..) | TrackKey::Async(_))) =
        row.key.track()
    {
        draw_names(buffer, area, key, &columns, picture);
    }
}

/// A wait that fills a neighbouring column is already visible, so its ends need no mark.
fn unmark_ends_of_waits(columns: &mut [Column], grid: &Grid) {
    let fills_it = |column: &Column| {
        [Fill::Runnable, Fill::Blocked, Fill::HeldUp]
            .iter()
            .any(|&fill| column.ns(fill) > grid.column_ns / 2)
    };
    let filling_ms = Vec::from_iter(columns.iter().map(|it| fills_it(it).then_some(it.wait_ms)));
    for (index, column) in columns.iter_mut().enumerate() {
        let neighbours = &filling_ms[index.saturating_sub(1)..filling_ms.len().min(index + 2)];
        // `wait_ms` is capped at 255, so two waits at the cap may have different lengths.
        let is_told_apart = column.wait_ms < u8::MAX || grid.column_ns < 255 * MILLISECOND;
        if is_told_apart && neighbours.contains(&Some(column.wait_ms)) {
            column.wait_ms = 0;
        }
    }
}

fn share(ns: u64, whole_ns: u64) -> f32 {
    (ns as f64 / whole_ns.max(1) as f64).min(1.0) as f32
}

fn level(ns: u64, whole_ns: u64, style: Style) -> Symbol {
    match share(ns, whole_ns) {
        0.95.. => (RUNNING.0, style),
        // Two block heights are skipped, because their ASCII replacements would look like sleeps.
        0.7.. => ("▆", style),
        0.45.. => ("▅", style),
        0.15.. => ("▃", style),
        _ => ("▁", style),
    }
}

fn long_wait(column: &Column, grid: &Grid) -> Option<Symbol> {
    let wait_ms = u64::from(column.wait_ms);
    let style = WARM.bold().patch(theme::for_stall(wait_ms * MILLISECOND));
    grid.always_shows(wait_ms).then_some((LONG_WAIT, style))
}

fn of_cpus(column: &Column, whole_ns: u64) -> Symbol {
    match (column.ns(Fill::Busy), column.ns(Fill::Unseen)) {
        (0, 0) => BLANK,
        (busy_ns, unseen_ns) if unseen_ns > busy_ns => UNSEEN,
        (busy_ns, _) => level(busy_ns, whole_ns, COOL),
    }
}

fn of_thread(column: &Column, grid: &Grid) -> Symbol {
    let largest = |fills: &[Fill]| {
        let there = fills.iter().copied().filter(|&fill| column.ns(fill) > 0);
        there.max_by_key(|&fill| column.ns(fill))
    };
    let otherwise = match largest(&Fill::ALL) {
        None => return BLANK,
        Some(Fill::Runnable) => return RUNNABLE,
        Some(Fill::Blocked) => return BLOCKED,
        Some(Fill::HeldUp) => return HELD_UP,
        Some(Fill::Unseen) => UNSEEN,
        // A thread that is mostly asleep shows what else it did, as a low bar.
        Some(Fill::Busy | Fill::Idle) => {
            match largest(&[Fill::Unseen, Fill::HeldUp, Fill::Blocked, Fill::Runnable, Fill::Busy])
            {
                None => ASLEEP,
                Some(Fill::Unseen) => UNSEEN,
                Some(Fill::Busy) => level(column.ns(Fill::Busy), column.length_ns, COOL),
                // Every wakeup is followed by a short wait for a CPU.
                Some(wait) if column.ns(wait) < grid.column_ns / 16 => level(0, 1, COOL),
                Some(wait) => level(column.ns(wait), column.length_ns, WARM),
            }
        }
    };
    long_wait(column, grid).unwrap_or(otherwise)
}

/// The symbol for a process. The bar is full when its threads together used one whole CPU.
fn of_process(column: &Column, grid: &Grid) -> Symbol {
    let otherwise = match [Fill::Busy, Fill::Unseen, Fill::Idle].map(|fill| column.ns(fill)) {
        [0, 0, 0] => BLANK,
        [0, unseen_ns, idle_ns] if unseen_ns > idle_ns => UNSEEN,
        [0, ..] => ASLEEP,
        [busy_ns, ..] => level(busy_ns, column.length_ns, COOL),
    };
    long_wait(column, grid).unwrap_or(otherwise)
}

fn of_stalls(column: &Column, grid: &Grid) -> Symbol {
    match column.ns(Fill::Blocked) {
        0 => BLANK,
        ns if ns > column.length_ns / 2 => BLOCKED,
        ns => long_wait(column, grid).unwrap_or(level(ns, column.length_ns, WARM)),
    }
}

fn of_counter(column: &Column, [lowest, highest]: [i64; 2]) -> Symbol {
    let height = |peak: f32| (peak - lowest as f32) / (highest as f32 - lowest as f32).max(1.0);
    column.peak.map_or(BLANK, |peak| (level_symbol(height(peak)), COOL))
}

/// Writes a name over each run of columns that one thread or slice mostly fills.
fn draw_names(
    buffer: &mut Buffer,
    area: Rect,
    key: TrackKey,
    columns: &[Column],
    picture: &Picture,
) {
    let (grid, summary) = (&picture.grid, picture.summary);
    let owner_of =
        |column: &Column| column.leader().filter(|_| column.ns(Fill::Busy) > grid.column_ns / 2);
    let goes_on = |one: &Column, next: &Column| {
        // Consecutive time slices of one thread are drawn as one bar, unless each is wide enough to
        // tell apart.
        let is_edge = match key {
            TrackKey::Cpu(_) => one.has_end && next.has_start,
            _ => one.has_end || next.has_start,
        };
        owner_of(one) == owner_of(next) && !is_edge
    };
    let mut first = 0;
    for run in columns.chunk_by(goes_on) {
        let place =
            Rect { x: area.x + first as u16, width: run.len() as u16, ..area }.intersection(area);
        let middle = grid.start_of(first + run.len() / 2);
        first += run.len();
        let Some(owner) = owner_of(&run[0]).filter(|_| run.len() > 1) else { continue };
        if let TrackKey::Cpu(_) = key {
            let thread = summary.threads.holder_at(owner as i32, middle);
            draw_time_slice(
                buffer,
                place,
                &thread.map(|id| summary.threads.name(id)).unwrap_or_default(),
            );
        } else {
            draw_slice(buffer, place, &summary.labels.slices[NameId(owner)].text, run);
        }
    }
}

/// A thread's or slice's name is not written where only a letter or two would fit.
const LEAST_NAME_WIDTH: usize = 3;

fn draw_time_slice(buffer: &mut Buffer, place: Rect, name: &str) {
    let mut line = LineWriter::new(buffer, place);
    if line.room() > LEAST_NAME_WIDTH {
        line.symbol("▐", COOL);
        line.write(name, COOL.reversed());
    }
}

fn draw_slice(buffer: &mut Buffer, mut place: Rect, name: &str, run: &[Column]) {
    let mut line = LineWriter::new(buffer, place);
    run.iter().for_each(|_| line.symbol("·", GOOD));
    if run[run.len() - 1].has_end && !place.is_empty() {
        place.width -= 1;
        LineWriter::new(buffer, Rect { x: place.right(), width: 1, ..place }).symbol("]", GOOD);
    }
    let mut line = LineWriter::new(buffer, place);
    if run[0].has_start {
        line.symbol("[", GOOD);
    }
    if line.room() >= LEAST_NAME_WIDTH {
        line.write(name, GOOD);
    }
}
