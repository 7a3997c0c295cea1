//! The one way that text reaches the screen, so that all of it is made printable.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::event::text::printable;

/// Writes along the first line of an area.
pub struct Pen<'a> {
    buffer: &'a mut Buffer,
    x: u16,
    y: u16,
    end: u16,
}

impl<'a> Pen<'a> {
    pub fn new(buffer: &'a mut Buffer, area: Rect) -> Self {
        Self {
            buffer,
            x: area.x,
            y: area.y,
            end: if area.is_empty() { area.x } else { area.right() },
        }
    }

    pub fn room(&self) -> usize {
        usize::from(self.end - self.x)
    }

    pub fn skip(&mut self, cells: u16) -> &mut Self {
        self.x = self.x.saturating_add(cells).min(self.end);
        self
    }

    /// What doesn't fit ends in an ellipsis.
    pub fn put(&mut self, text: &str, style: Style) -> &mut Self {
        let room = self.room();
        if room == 0 {
            return self;
        }
        if text.len() <= room && is_plain(text) {
            (0..text.len()).for_each(|at| self.symbol(&text[at..=at], style));
            return self;
        }
        let text = printable(text);
        let is_cut = text.width() > room;
        self.x = self.buffer.set_stringn(self.x, self.y, text, room - usize::from(is_cut), style).0;
        if is_cut {
            self.symbol("…", style);
        }
        self
    }

    /// One of our own, one cell wide.
    pub fn symbol(&mut self, symbol: &str, style: Style) {
        if self.x < self.end {
            self.buffer[(self.x, self.y)].set_symbol(symbol).set_style(style);
            self.x += 1;
        }
    }
}

pub fn width(text: &str) -> usize {
    if is_plain(text) { text.len() } else { printable(text).width() }
}

/// Nearly all text is, and then needs no search for graphemes or widths.
fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

/// As much of the end of the text as fits.
pub fn ending(text: &str, room: usize) -> String {
    let text = printable(text);
    if text.width() <= room {
        return text.into();
    }
    let mut used = 1;
    let fits = |(_, letter): &(usize, char)| {
        used += letter.width().unwrap_or(0);
        used <= room
    };
    format!(
        "…{}",
        text.char_indices().rev().take_while(fits).last().map_or("", |(at, _)| &text[at..])
    )
}

/// Breaks at spaces, and within a word only if it is too long for a line.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines = vec![(String::new(), 0)];
    for word in printable(text).split_inclusive(' ') {
        let mut needed = word.trim_end().width().min(room);
        for letter in word.chars() {
            let cells = letter.width().unwrap_or(0);
            if lines.last().is_some_and(|line| {
                line.1 > 0 && line.1 + needed.max(cells) > room && letter != ' '
            }) {
                lines.push(Default::default());
            }
            let last = lines.len() - 1;
            lines[last].0.push(letter);
            (lines[last].1, needed) = (lines[last].1 + cells, 0);
        }
    }
    lines.into_iter().map(|line| line.0.trim_end().to_owned()).collect()
}

pub fn take_top(area: &mut Rect, rows: u16) -> Rect {
    let taken = Rect { height: rows.min(area.height), ..*area };
    (area.y, area.height) = (taken.bottom(), area.height - taken.height);
    taken
}

pub fn take_bottom(area: &mut Rect, rows: u16) -> Rect {
    let rest = take_top(area, area.height.saturating_sub(rows));
    std::mem::replace(area, rest)
}

pub fn take_left(area: &mut Rect, columns: u16) -> Rect {
    let taken = Rect { width: columns.min(area.width), ..*area };
    (area.x, area.width) = (taken.right(), area.width - taken.width);
    taken
}
