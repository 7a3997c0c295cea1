//! Draws a table: as many of its columns as fit, and the rows around the cursor.

use std::cell::OnceCell;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

use super::column_widths::{self, Demand, Fit};
use super::layout::{take_left, take_top};
use super::text::{LineWriter, ending, width};
use super::{level_symbol, panel, state_bar};
use crate::columns::{Unit, Value};
use crate::ui::table_data::{Row, TableData};
use crate::ui::theme::{self, CHOSEN, COOL, FAINT, PLAIN, STRONG};

/// The two borders and the header.
pub const TRIM_LINES: u16 = 3;

/// A cell on screen. Its text is written out once, for both measuring and drawing.
struct Cell<'a> {
    value: Value<'a>,
    text: String,
}

/// The height of a table with this many rows, up to `most`.
pub fn height_for(rows: usize, most: u16) -> u16 {
    let rows = u16::try_from(rows).unwrap_or(u16::MAX);
    rows.saturating_add(TRIM_LINES).min(most).max(TRIM_LINES + 1)
}

pub fn draw(buffer: &mut Buffer, area: Rect, data: &TableData, cursor: Option<usize>) {
    let mut inner = panel::draw(buffer, area, &data.title, &data.footer, cursor.is_some());
    if data.rows.is_empty() {
        return panel::draw_paragraph(buffer, inner, &data.why_empty);
    }
    let header = take_top(&mut inner, u16::from(area.height > 1));
    let height = usize::from(inner.height);
    let middle_row = cursor.or(data.home_row).unwrap_or(0);
    let first = middle_row.saturating_sub(height / 2).min(data.rows.len().saturating_sub(height));
    let rows = &data.rows[first..data.rows.len().min(first + height)];
    let cells: Vec<_> = rows.iter().map(|row| cells_of(data, row)).collect();

    // Only the table with the cursor shows its order, since only there can the user change it.
    let sort_column = cursor.and(data.sort_column);
    // Rows off screen count too, or columns would come and go as the table scrolls.
    let blanks = vec![OnceCell::new(); data.headings.len()];
    let is_blank = |column: usize| *blanks[column].get_or_init(|| data.is_blank(column));
    let fit = column_widths::fit(&demands(data, &cells, sort_column), inner.width, &is_blank);
    for (column, place) in places(&fit, header) {
        let heading = &data.headings[column];
        let style = if sort_column == Some(column) { STRONG.underlined() } else { FAINT };
        write_aligned(buffer, place, heading.unit, heading.title, style);
    }
    for (offset, row) in rows.iter().enumerate() {
        let line = take_top(&mut inner, 1);
        let look = if cursor == Some(first + offset) {
            buffer.set_style(line, CHOSEN);
            RowLook::Selected
        } else if row.is_faint {
            RowLook::Faint
        } else {
            RowLook::Plain
        };
        for (column, place) in places(&fit, line) {
            draw_cell(buffer, place, data.headings[column].unit, &cells[offset][column], look);
        }
    }
    if data.rows.len() > height && panel::has_border(area) {
        let position = match cursor {
            Some(cursor) => format!(" {}/{} ", cursor + 1, data.rows.len()),
            None => format!(" {} of {} ", rows.len(), data.rows.len()),
        };
        draw_position(buffer, area, &data.title, &position);
    }
}

fn cells_of<'a>(data: &TableData<'a>, row: &Row) -> Vec<Cell<'a>> {
    let mut cells = Vec::with_capacity(data.headings.len());
    for (column, heading) in data.headings.iter().enumerate() {
        let value = data.value(row, column);
        let is_drawn = heading.unit.is_graphic();
        let text = if is_drawn { String::new() } else { heading.unit.format(&value) };
        cells.push(Cell { value, text });
    }
    cells
}

fn demands(data: &TableData, cells: &[Vec<Cell>], sort_column: Option<usize>) -> Vec<Demand> {
    let demand = |column: usize| {
        let widest_cell = cells.iter().map(|row| width(&row[column].text)).max().unwrap_or(0);
        Demand {
            heading: data.headings[column],
            content_width: widest_cell.min(1000) as u16,
            is_unknown: cells
                .iter()
                .all(|row| matches!(row[column].value, Value::Unknown | Value::Absent)),
            is_sorted_by: sort_column == Some(column),
        }
    };
    (0..data.headings.len()).map(demand).collect()
}

/// Each column that is shown, with its part of the line.
fn places(fit: &Fit, mut line: Rect) -> impl Iterator<Item = (usize, Rect)> {
    fit.columns.iter().map(move |column| {
        let place = take_left(&mut line, column.width);
        take_left(&mut line, fit.gap);
        (column.index, place)
    })
}

#[derive(Clone, Copy)]
enum RowLook {
    Plain,
    Faint,
    Selected,
}

impl RowLook {
    fn apply(self, style: Style) -> Style {
        match self {
            Self::Plain => style,
            Self::Faint => style.patch(FAINT),
            // The row is in reverse video, so colours would turn into backgrounds.
            Self::Selected => PLAIN,
        }
    }
}

fn draw_cell(buffer: &mut Buffer, place: Rect, unit: Unit, cell: &Cell, look: RowLook) {
    let style = look.apply(theme::for_value(unit, &cell.value));
    match (unit, &cell.value) {
        (_, Value::History(heights)) => draw_sparkline(buffer, place, unit, heights),
        (_, Value::States(times)) => state_bar::draw(buffer, place, times),
        (Unit::Bar, share) => {
            let length = (share.as_number().unwrap_or(0.0) * f64::from(place.width)).ceil();
            let mut line = LineWriter::new(buffer, place);
            for _ in 0..length as usize {
                line.symbol("▇", look.apply(COOL));
            }
        }
        (Unit::Path, _) => {
            write_aligned(buffer, place, unit, &ending(&cell.text, place.width.into()), style);
        }
        _ => write_aligned(buffer, place, unit, &cell.text, style),
    }
}

/// The heights are stretched or squeezed to fill `place`. If several heights share a cell, the
/// highest is shown.
fn draw_sparkline(buffer: &mut Buffer, place: Rect, unit: Unit, heights: &[Option<f32>]) {
    // In reverse video, a sparkline would read upside down.
    buffer.set_style(place, PLAIN.not_reversed());
    let cells = usize::from(place.width);
    let mut line = LineWriter::new(buffer, place);
    for cell in 0..cells {
        let [first, end] = [cell, cell + 1].map(|edge| edge * heights.len() / cells);
        let shared = heights.get(first..end.max(first + 1)).unwrap_or_default();
        let height = shared.iter().flatten().copied().reduce(f32::max);
        let style = match (unit, height) {
            (Unit::LoadSparkline, Some(share)) => theme::for_load(f64::from(share), COOL),
            _ => COOL,
        };
        line.symbol(height.map_or(" ", level_symbol), style.not_bold());
    }
}

/// Numbers go to the right, and everything else to the left.
fn write_aligned(buffer: &mut Buffer, place: Rect, unit: Unit, text: &str, style: Style) {
    let is_number = !unit.is_text() && !unit.is_graphic();
    let padding = if is_number { place.width.saturating_sub(width(text) as u16) } else { 0 };
    LineWriter::new(buffer, place).skip(padding).write(text, style);
}

/// Draws the position on the top border, if the title leaves room.
fn draw_position(buffer: &mut Buffer, area: Rect, title: &str, position: &str) {
    let length = position.len() as u16;
    let x = area.right().saturating_sub(1 + length).max(area.x);
    if usize::from(x - area.x) > width(title) + 3 {
        let place = Rect { x, width: length, ..area };
        LineWriter::new(buffer, place).write(position, FAINT.fg(Color::Reset));
    }
}
