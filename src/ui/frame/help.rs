//! Help has the source's notices, the keys that work in the current view, and what its columns mean. Its second page
//! lists the views.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::tab_bar::Tab;
use crate::columns::Heading;
use crate::event::text::counted;
use crate::ui::keys::KeyHint;
use crate::ui::theme::{FAINT, PLAIN, STRONG, WARM};
use crate::ui::view::View;
use crate::ui::widgets::layout::take_top;
use crate::ui::widgets::panel;
use crate::ui::widgets::text::{LineWriter, wrap};

/// A key or a column's title is right-aligned in this width, and a gap follows it.
const LABEL_WIDTH: usize = 8;
const LABEL_GAP: &str = "  ";
const KEY_HELP_WIDTH: usize = 28;
const MOST_KEYS_ON_A_LINE: usize = 3;

const NOTES: [&str; 2] = [
    "A dash is a figure that this source doesn't give, and a column with none at all is left out. `tracetop doctor` says how to get them.",
    "On the minimap ▃ ▅ █ are waits or stalls over 4, 16 and 100 ms, and x is a gap in the trace.",
];

struct Span {
    text: String,
    style: Style,
}

type Line = Vec<Span>;

#[derive(Default)]
pub struct Help {
    first_line: usize,
    pub lists_views: bool,
}

impl Help {
    pub fn of_views() -> Self {
        Self { lists_views: true, ..Self::default() }
    }

    pub fn draw_views(&mut self, buffer: &mut Buffer, area: Rect, views: &[Tab]) {
        let line = |tab: &Tab| {
            let style = if tab.is_filled { PLAIN } else { FAINT };
            let key = Span { text: format!("{}  ", tab.key), style: STRONG };
            vec![key, Span { text: format!("{:14}{}", tab.name, tab.about), style }]
        };
        let (filled, empty): (Vec<_>, Vec<_>) = views.iter().partition(|tab| tab.is_filled);
        let heading = (!empty.is_empty()).then_some("This source has nothing for these so far:");
        let mut lines = Vec::from_iter(filled.into_iter().map(line));
        lines.extend(paragraphs(heading.into_iter(), STRONG, area.width.into()));
        lines.extend(empty.into_iter().map(line));
        self.draw_lines(buffer, area, "Views: press a key", &lines);
    }

    pub fn scroll_by(&mut self, lines: isize) {
        self.first_line = self.first_line.saturating_add_signed(lines);
    }

    pub fn draw(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        hints: &[KeyHint],
        view: &dyn View,
        notices: &[&str],
    ) {
        let room = usize::from(panel::draw(buffer, area, "", "", true).width);
        let sections = [
            paragraphs(notices.iter().copied(), WARM, room),
            key_lines(hints, room),
            paragraphs(view.notes().iter().copied(), PLAIN, room),
            column_lines(view.headings(), room),
            paragraphs(NOTES.into_iter(), PLAIN, room),
        ];
        let mut lines: Vec<Line> = Vec::new();
        for section in sections.into_iter().filter(|section| !section.is_empty()) {
            lines.extend(section);
            lines.push(Line::new());
        }
        lines.pop();
        self.draw_lines(buffer, area, "Help", &lines);
    }

    fn draw_lines(&mut self, buffer: &mut Buffer, area: Rect, title: &str, lines: &[Line]) {
        let height = usize::from(panel::draw(buffer, area, "", "", true).height);
        self.first_line = self.first_line.min(lines.len().saturating_sub(height));
        let footer = match lines.len().saturating_sub(self.first_line + height) {
            0 => "esc closes".into(),
            below => format!("↓ for {}, esc closes", counted(below as u64, "more line")),
        };
        let mut inner = panel::draw(buffer, area, title, &footer, true);
        for spans in &lines[self.first_line..] {
            let mut line = LineWriter::new(buffer, take_top(&mut inner, 1));
            for span in spans {
                line.write(&span.text, span.style);
            }
        }
    }
}

fn labelled(label: &str, text: String) -> [Span; 2] {
    let label = Span { text: format!("{label:>LABEL_WIDTH$}{LABEL_GAP}"), style: STRONG };
    [label, Span { text, style: PLAIN }]
}

/// The keys, in as many columns as fit.
fn key_lines(hints: &[KeyHint], room: usize) -> Vec<Line> {
    let key_width = LABEL_WIDTH + LABEL_GAP.len() + KEY_HELP_WIDTH;
    let line_count = hints.len().div_ceil((room / key_width).clamp(1, MOST_KEYS_ON_A_LINE));
    let mut lines: Vec<Line> = (0..line_count).map(|_| Line::new()).collect();
    for (index, hint) in hints.iter().enumerate() {
        let help = format!("{:KEY_HELP_WIDTH$}", hint.help);
        lines[index % line_count].extend(labelled(&hint.label, help));
    }
    lines
}

fn column_lines(headings: &[Heading], room: usize) -> Vec<Line> {
    let text_room = room.saturating_sub(LABEL_WIDTH + LABEL_GAP.len()).max(1);
    let mut lines = Vec::new();
    for heading in headings.iter().filter(|heading| !heading.help.is_empty()) {
        // A long title gets a line of its own.
        let is_short = heading.title.len() <= LABEL_WIDTH;
        lines.extend((!is_short).then(|| labelled(heading.title, String::new()).into()));
        for (index, text) in wrap(heading.help, text_room).into_iter().enumerate() {
            let label = if index == 0 && is_short { heading.title } else { "" };
            lines.push(labelled(label, text).into());
        }
    }
    lines
}

fn paragraphs<'a>(texts: impl Iterator<Item = &'a str>, style: Style, room: usize) -> Vec<Line> {
    texts.flat_map(|text| wrap(text, room)).map(|text| vec![Span { text, style }]).collect()
}
