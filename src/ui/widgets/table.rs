//! Draws a sheet: as many of its columns as fit, and the rows around the cursor.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::text::{Pen, ending, take_left, take_top, width};
use super::{level_symbol, panel};
use crate::ui::sheet::{Cell, Column, Kind, Row, Sheet};
use crate::ui::theme::{self, CHOSEN, COOL, FAINT, PLAIN, STRONG};

const GAP: u16 = 1;
/// Where there is room to spare.
const WIDE_GAP: u16 = 2;
const WIDEST_TEXT: u16 = 48;

/// The numbers on screen, written out once for both measuring and drawing.
struct Numbers {
    columns: usize,
    cells: Vec<Option<(String, Style)>>,
}

impl Numbers {
    fn new(sheet: &Sheet, rows: &[Row]) -> Self {
        let cells = rows.iter().flat_map(|row| row.cells.iter().zip(sheet.columns));
        let cells = cells.map(|(cell, column)| match (cell, column.kind) {
            (Cell::Number(value), Kind::Number(unit)) => Some(unit.show(*value)),
            _ => None,
        });
        Self { columns: sheet.columns.len(), cells: cells.collect() }
    }

    fn get(&self, line: usize, column: usize) -> Option<&(String, Style)> {
        self.cells[line * self.columns + column].as_ref()
    }
}

pub fn draw(buffer: &mut Buffer, area: Rect, sheet: &Sheet, cursor: Option<usize>) {
    let mut inner = panel::frame(buffer, area, &sheet.title, &sheet.footer, cursor.is_some());
    if sheet.rows.is_empty() {
        return panel::paragraph(buffer, inner, &sheet.why_empty);
    }
    let header = take_top(&mut inner, u16::from(area.height > 1));
    let (height, count) = (usize::from(inner.height), sheet.rows.len());
    let first = cursor
        .or(sheet.home)
        .unwrap_or(0)
        .saturating_sub(height / 2)
        .min(count.saturating_sub(height));
    let rows = &sheet.rows[first..count.min(first + height)];
    let numbers = Numbers::new(sheet, rows);
    let (widths, gap) = fit(sheet, rows, &numbers, inner.width, cursor.is_some());
    let places = |mut line: Rect| {
        let shown = widths.iter().enumerate().filter(|(_, width)| **width > 0);
        shown.map(move |(index, &width)| {
            (index, (take_left(&mut line, width), take_left(&mut line, gap)).0)
        })
    };

    for (index, place) in places(header) {
        let (column, is_sort) =
            (&sheet.columns[index], cursor.is_some() && sheet.sort == Some(index));
        let style = if is_sort { STRONG.underlined() } else { FAINT };
        put(buffer, place, column, column.title, style);
    }
    for (number, row) in (first..).zip(rows) {
        let line = take_top(&mut inner, 1);
        let is_chosen = cursor == Some(number);
        if is_chosen {
            buffer.set_style(line, CHOSEN);
        }
        for (index, place) in places(line) {
            let (column, style) = (&sheet.columns[index], (!is_chosen).then_some(row.style));
            match numbers.get(number - first, index) {
                Some((text, own)) => {
                    put(buffer, place, column, text, style.map_or(PLAIN, |row| own.patch(row)))
                }
                None => draw_cell(buffer, place, column, &row.cells[index], style),
            }
        }
    }
    if count > height && area.height >= 4 && area.width >= 20 {
        let place = cursor.map_or(format!(" {} of {count} ", rows.len()), |cursor| {
            format!(" {}/{count} ", cursor + 1)
        });
        let x = area.right().saturating_sub(1 + place.len() as u16).max(area.x);
        if usize::from(x - area.x) > width(&sheet.title) + 3 {
            Pen::new(buffer, Rect { x, width: place.len() as u16, ..area })
                .put(&place, FAINT.fg(ratatui::style::Color::Reset));
        }
    }
}

/// `style` is the row's, or `None` under the cursor, where colours would turn into backgrounds.
fn draw_cell(buffer: &mut Buffer, place: Rect, column: &Column, cell: &Cell, style: Option<Style>) {
    let styled = |own: Style| style.map_or(PLAIN, |row| own.patch(row));
    match (cell, column.kind) {
        (Cell::Number(share), _) => {
            let cells = (share.unwrap_or(0.0) * f64::from(place.width)).ceil() as usize;
            let mut pen = Pen::new(buffer, place);
            (0..cells).for_each(|_| pen.symbol("▇", styled(COOL)));
        }
        (Cell::Text(text), Kind::Path) => {
            put(buffer, place, column, &ending(text, place.width.into()), styled(PLAIN))
        }
        (Cell::Text(text), _) => put(buffer, place, column, text, styled(PLAIN)),
        (Cell::Spark(values, high_is_bad), _) => {
            let shown = &values[values.len().saturating_sub(place.width.into())..];
            // Reversed, a sparkline would read upside down.
            buffer.set_style(place, PLAIN.not_reversed());
            let mut pen = Pen::new(buffer, place);
            pen.skip(place.width - shown.len() as u16);
            for value in shown {
                let heat = value
                    .filter(|_| *high_is_bad)
                    .map_or(COOL, |share| theme::for_load(share.into(), COOL));
                pen.symbol(value.map_or(" ", level_symbol), heat.not_bold());
            }
        }
    }
}

fn put(buffer: &mut Buffer, place: Rect, column: &Column, text: &str, style: Style) {
    let is_right = matches!(column.kind, Kind::Number(_) | Kind::Value);
    let padding = if is_right { place.width.saturating_sub(width(text) as u16) } else { 0 };
    Pen::new(buffer, place).skip(padding).put(text, style);
}

/// Each column's width, 0 if it is left out, and the gap between them.
fn fit(
    sheet: &Sheet,
    rows: &[Row],
    numbers: &Numbers,
    room: u16,
    keeps_sort: bool,
) -> (Vec<u16>, u16) {
    let content = |index: usize| {
        let cells = rows.iter().enumerate().map(|(line, row)| match &row.cells[index] {
            Cell::Text(text) => width(text),
            _ => numbers.get(line, index).map_or(0, |number| width(&number.0)),
        });
        cells.max().unwrap_or(0).min(1000) as u16
    };
    let contents: Vec<_> = (0..sheet.columns.len()).map(content).collect();
    // A number is never cut, since that would make it another number.
    let least = |(column, &content): (&Column, &u16)| {
        let whole = if matches!(column.kind, Kind::Text(1..) | Kind::Path) { 0 } else { content };
        column.width.max(column.title.len() as u16).max(whole)
    };
    let mut widths: Vec<_> = sheet.columns.iter().zip(&contents).map(least).collect();
    let used = |widths: &[u16], gap: u16| {
        widths.iter().filter(|&&w| w > 0).map(|w| w + gap).sum::<u16>().saturating_sub(gap)
    };

    let is_blank =
        |index: usize| sheet.rows.iter().all(|row| matches!(row.cells[index], Cell::Number(None)));
    let blanks: Vec<_> = (0..widths.len()).map(is_blank).collect();
    while used(&widths, GAP) > room {
        let rank = |&index: &usize| {
            let rank = sheet.columns[index].rank;
            (!(keeps_sort && sheet.sort == Some(index)) && rank > 0, blanks[index], rank, index)
        };
        let Some(index) = (0..widths.len()).filter(|&index| widths[index] > 0).max_by_key(rank)
        else {
            break;
        };
        let excess = used(&widths, GAP) - room;
        let text = (0..widths.len()).find(|&index| {
            matches!(sheet.columns[index].kind, Kind::Text(_) | Kind::Path)
                && widths[index] > excess
        });
        match text.filter(|_| !rank(&index).0) {
            Some(text) => widths[text] -= excess,
            None => widths[index] = 0,
        }
    }

    let growth = |index: usize| match sheet.columns[index].kind {
        Kind::Text(growth) => growth,
        Kind::Spark | Kind::Bar | Kind::Path => 2,
        _ => 0,
    };
    let wanted = |index: usize| {
        if matches!(sheet.columns[index].kind, Kind::Text(_)) { contents[index] } else { 20 }
    };
    let wants: u16 = (0..widths.len())
        .filter(|&i| widths[i] > 0 && growth(i) > 0)
        .map(|i| wanted(i).saturating_sub(widths[i]).min(16))
        .sum();
    let gap = if used(&widths, WIDE_GAP) + wants / 2 <= room { WIDE_GAP } else { GAP };
    let mut spare = room.saturating_sub(used(&widths, gap));
    let mut shares: u16 = (0..widths.len()).filter(|&index| widths[index] > 0).map(growth).sum();
    for index in (0..widths.len()).filter(|&index| growth(index) > 0) {
        if widths[index] > 0 {
            // Numbers far from their names are hard to follow.
            let is_text = matches!(sheet.columns[index].kind, Kind::Text(_) | Kind::Path);
            let most = if is_text {
                contents[index].max(WIDEST_TEXT).saturating_sub(widths[index])
            } else {
                spare
            };
            let extra = most.min(spare * growth(index) / shares);
            (widths[index], spare, shares) =
                (widths[index] + extra, spare - extra, shares - growth(index));
        }
    }
    (widths, gap)
}
