//! A titled box, and a paragraph inside one.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::widgets::{Block, Widget};

use super::text::{Pen, take_bottom, take_top, wrap};
use crate::ui::theme::{COOL, FAINT, PLAIN, STRONG};

/// Returns the room inside. A very small panel spends none on its border.
pub fn frame(buffer: &mut Buffer, area: Rect, title: &str, footer: &str, has_cursor: bool) -> Rect {
    if area.height < 4 || area.width < 20 {
        return area;
    }
    Block::bordered().border_style(if has_cursor { COOL } else { FAINT }).render(area, buffer);
    let mut edges = area.inner(Margin::new(1, 0));
    for (text, line, style) in
        [(title, take_top(&mut edges, 1), STRONG), (footer, take_bottom(&mut edges, 1), PLAIN)]
    {
        if !text.is_empty() {
            let style = style.fg(ratatui::style::Color::Reset).not_dim();
            Pen::new(buffer, line).put(" ", style).put(text, style).put(" ", style);
        }
    }
    area.inner(Margin::new(if area.width < 44 { 1 } else { 2 }, 1))
}

pub fn paragraph(buffer: &mut Buffer, mut area: Rect, text: &str) {
    for line in wrap(text, area.width.into()) {
        Pen::new(buffer, take_top(&mut area, 1)).put(&line, FAINT);
    }
}
