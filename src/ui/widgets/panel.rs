//! A titled box, and a paragraph inside one.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::{Color, Style};
use ratatui::widgets::{Block, Widget};

use super::layout::{take_bottom, take_top};
use super::text::{LineWriter, wrap};
use crate::ui::theme::{COOL, FAINT, PLAIN, STRONG};

/// A very small panel spends no room on a border.
pub fn has_border(area: Rect) -> bool {
    area.height >= 4 && area.width >= 20
}

/// Returns the area inside the panel.
pub fn draw(buffer: &mut Buffer, area: Rect, title: &str, footer: &str, has_cursor: bool) -> Rect {
    if !has_border(area) {
        return area;
    }
    Block::bordered().border_style(if has_cursor { COOL } else { FAINT }).render(area, buffer);
    let mut between_corners = area.inner(Margin::new(1, 0));
    write_on_border(buffer, take_top(&mut between_corners, 1), title, STRONG);
    draw_footer(buffer, area, footer);
    let side_margin = if area.width < 44 { 1 } else { 2 };
    area.inner(Margin::new(side_margin, 1))
}

/// Writes on the bottom border of the panel that fills `area`.
pub fn draw_footer(buffer: &mut Buffer, area: Rect, footer: &str) {
    if has_border(area) {
        write_on_border(buffer, take_bottom(&mut area.inner(Margin::new(1, 0)), 1), footer, PLAIN);
    }
}

fn write_on_border(buffer: &mut Buffer, line: Rect, text: &str, style: Style) {
    if !text.is_empty() {
        let style = style.fg(Color::Reset).not_dim();
        LineWriter::new(buffer, line).write(" ", style).write(text, style).write(" ", style);
    }
}

pub fn draw_paragraph(buffer: &mut Buffer, mut area: Rect, text: &str) {
    for line in wrap(text, area.width.into()) {
        LineWriter::new(buffer, take_top(&mut area, 1)).write(&line, FAINT);
    }
}
