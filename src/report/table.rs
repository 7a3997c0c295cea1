//! Plain text in aligned columns.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::columns::{Column, Columns, Output, Unit, Value, units};
use crate::event::text::printable;

pub const TOP: usize = 15;

/// A cell longer than this pushes the rest of its own row to the right, and does not widen the
/// column for other rows.
const WIDEST_COLUMN: usize = 48;

/// One column's title and cells, from the top down.
struct TextColumn {
    lines: Vec<String>,
    is_left_aligned: bool,
}

/// Writes the first rows, and says so if there are more.
pub fn write_top<R>(
    out: &mut dyn Write,
    title: &str,
    columns: &Columns<R>,
    rows: &[R],
) -> io::Result<()> {
    let rows = rows_with_figures(columns, rows);
    match rows.len() {
        ..=TOP => write_rows(out, title, columns, &rows),
        count => write_rows(out, &format!("{title} (top {TOP} of {count})"), columns, &rows[..TOP]),
    }
}

pub fn write_table<R>(
    out: &mut dyn Write,
    title: &str,
    columns: &Columns<R>,
    rows: &[R],
) -> io::Result<()> {
    write_rows(out, title, columns, &rows_with_figures(columns, rows))
}

/// Leaves out the rows whose figures are all zero.
fn rows_with_figures<'r, R>(columns: &Columns<R>, rows: &'r [R]) -> Vec<&'r R> {
    let in_text = columns.all().iter().filter(|column| column.is_in(Output::Text));
    let figures = in_text.filter(|column| column.heading.unit != Unit::Id);
    let has_figure =
        |row: &&R| figures.clone().any(|it| it.value(row).as_number().is_some_and(|n| n != 0.0));
    rows.iter().filter(has_figure).collect()
}

/// Leaves out a column with no figure in it, and writes nothing if there are no rows.
fn write_rows<R>(
    out: &mut dyn Write,
    title: &str,
    columns: &Columns<R>,
    rows: &[&R],
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let in_text = columns.all().iter().filter(|column| column.is_in(Output::Text));
    let first = in_text.clone().filter(|column| !column.is_last_in_text);
    let last = in_text.filter(|column| column.is_last_in_text).rev();
    let columns: Vec<_> = first.chain(last).filter_map(|column| fill(column, rows)).collect();
    writeln!(out, "\n{}", printable(title))?;
    write_aligned(out, &columns, rows.len() + 1)
}

fn fill<R>(column: &Column<R>, rows: &[&R]) -> Option<TextColumn> {
    let unit = column.heading.unit;
    let mut lines = vec![column.text_title.to_owned()];
    lines.extend(rows.iter().map(|row| cell(unit, &column.value(row))));
    let has_figures = lines[1..].iter().any(|cell| cell != units::UNKNOWN);
    has_figures.then_some(TextColumn { lines, is_left_aligned: unit.is_text() })
}

/// Unlike the dashboard, a report has room for every digit of a count.
fn cell(unit: Unit, value: &Value) -> String {
    match (unit, value) {
        (Unit::Count | Unit::Lost, Value::Integer(count)) => count.to_string(),
        _ => printable(&unit.format(value)).into(),
    }
}

fn write_aligned(out: &mut dyn Write, columns: &[TextColumn], line_count: usize) -> io::Result<()> {
    let mut lines = vec![String::new(); line_count];
    for column in columns {
        let widths = column.lines.iter().map(|cell| cell.width());
        let width = widths.filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(&column.lines) {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            if column.is_left_aligned {
                line.extend(["  ", cell, &padding]);
            } else {
                line.extend(["  ", &padding, cell]);
            }
        }
    }
    lines.iter().try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}
