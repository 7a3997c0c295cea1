//! Lays out the screen.
//!
//! ```text
//!  4.2ms a column │00:41.20      │00:41.30
//!                     ├──────▾─────┤
//!   cpu 0         ▐miner█████████▐gateway██
//!  ▾checkout 12   ██─══════════════░███────
//!    slices       [handle order·······]
//!  █ running  ░ runnable  ▒ blocked
//!  what is selected, and why it waited
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::rows::{Group, Row, RowKey};
use super::ruler::{self, Marks};
use super::{Timeline, symbols, words};
use crate::columns::units::duration;
use crate::timeline::{Fill, Picture, TrackKey};
use crate::ui::theme::{CHOSEN, FAINT, PLAIN, STRONG, WARM};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::{take_bottom, take_left, take_top};
use crate::ui::widgets::panel;
use crate::ui::widgets::text::{LineWriter, ending, width, wrap};

/// Rows that stay in sight above and below the selected one.
const SCROLL_MARGIN: usize = 2;

/// Where things were last drawn, for the mouse.
#[derive(Default)]
pub struct Layout {
    pub label_width: u16,
    /// The tracks' columns, from the ruler down.
    pub columns: Rect,
    /// Each line on screen, and its row.
    pub lines: Vec<(u16, RowKey)>,
    /// The first of the rows that scroll, and the selected row's line among those.
    first_row: usize,
    selected: Option<(RowKey, usize)>,
}

impl Layout {
    /// Makes the next frame scroll so that the rows beneath the newly selected row are visible.
    pub fn expect_jump(&mut self) {
        self.selected = None;
    }
}

impl Timeline {
    pub(super) fn draw_all(
        &mut self,
        buffer: &mut Buffer,
        mut area: Rect,
        picture: &Picture,
        state: &ViewState,
    ) {
        let detail_lines = [6, 9, 16].iter().filter(|&&least| area.height >= least).count() as u16;
        // On a narrow screen, a reason takes another line to reach its culprit's function.
        let detail_lines = detail_lines + u16::from(area.height >= 20 && area.width < 100);
        let (has_legend, has_ruler) = (area.height >= 13, area.height >= 5);
        self.draw_details(buffer, take_bottom(&mut area, detail_lines), picture);
        self.draw_legend(buffer, take_bottom(&mut area, has_legend.into()), picture);

        let label_width = self.layout.label_width;
        self.layout.columns =
            Rect { x: area.x + label_width, width: area.width - label_width, ..area };
        let mut times = take_top(&mut area, has_ruler.into());
        let scale = format!(" {} a column", duration(picture.grid.column_ns));
        let room = usize::from(label_width);
        let scale = if width(&scale) < room { scale } else { scale.replace(" a column", "/col") };
        LineWriter::new(buffer, take_left(&mut times, label_width)).write(&scale, FAINT);
        ruler::draw_times(buffer, times, picture);

        let mut marks_line = take_top(&mut area, has_ruler.into());
        let note = if self.details.is_working() { " refining" } else { "" };
        LineWriter::new(buffer, take_left(&mut marks_line, label_width)).write(note, FAINT);
        let cursor = self.place.cursor;
        let marking = self.anchor.map(|anchor| anchor.min(cursor)..anchor.max(cursor) + 1);
        let selected = self.selection.map(|it| it.span.start..it.span.drawn_end());
        let marks = Marks { marked: marking.or(state.marked.clone()), selected, cursor };
        ruler::draw_marks(buffer, marks_line, &marks, picture);

        self.draw_rows(buffer, area, picture, state);
    }

    fn draw_legend(&self, buffer: &mut Buffer, area: Rect, picture: &Picture) {
        let mut line = LineWriter::new(buffer, area);
        if picture.summary.has_left_out_tracks {
            line.skip(1).write("too many tracks: later ones have no row ", WARM);
        }
        let note = match (&*self.rows.filter, self.rows.idle_count) {
            ("", 0) => String::new(),
            ("", count) => format!("  {count} idle tracks hidden"),
            (filter, _) => {
                line.skip(1).write(&format!("matching `{filter}` "), WARM);
                String::new()
            }
        };
        symbols::draw_legend(&mut line);
        if line.room() >= note.len() {
            line.write(&note, FAINT);
        }
    }

    fn draw_details(&self, buffer: &mut Buffer, mut area: Rect, picture: &Picture) {
        let what = match (&self.selection, self.selected_row()) {
            (Some(found), _) => words::of_span(found, picture),
            (None, Some(row)) => self.column_words(row, picture),
            (None, None) => String::new(),
        };
        let room = usize::from(area.width.saturating_sub(1)).max(1);
        let why = self.explanation.words();
        let mut why = if why.is_empty() { Vec::new() } else { wrap(why, room) };
        let mut what_lines = wrap(&what, room);
        // If both texts don't fit, the description is cut to one line and the reason gets the
        // remaining lines.
        if what_lines.len() + why.len() > area.height.into() {
            what_lines = vec![what];
        }
        // The last line takes all the rest, so that it ends in an ellipsis.
        let last = usize::from(area.height).saturating_sub(what_lines.len() + 1);
        if why.len() > last {
            let rest = why.split_off(last).join(" ");
            why.push(rest);
        }
        let what = what_lines;
        for (text, style) in
            what.iter().map(|it| (it, STRONG)).chain(why.iter().map(|it| (it, PLAIN)))
        {
            LineWriter::new(buffer, take_top(&mut area, 1)).skip(1).write(text, style);
        }
    }

    fn column_words(&self, row: &Row, picture: &Picture) -> String {
        let Some(at) = picture.grid.column_at(self.place.cursor) else { return String::new() };
        let title = row
            .key
            .track()
            .map_or_else(|| row.title(picture), |key| words::track_title(key, true, picture));
        let column = symbols::columns_of(row, picture)[at];
        match (row.key, row.key.track()) {
            (RowKey::Group(Group::Cpus), _) => {
                words::of_column(&title, &column, Some(row.members.len()))
            }
            (RowKey::Group(Group::Process(_)), _) => words::of_column(&title, &column, None),
            (RowKey::Group(_), _) => title,
            // These spans can overlap, so their sum can't be given as a share of the column.
            (_, Some(TrackKey::Stalls(_) | TrackKey::ThreadStalls(_) | TrackKey::Async(_)))
                if column.ns(Fill::Busy) > 0 || column.ns(Fill::Blocked) > 0 =>
            {
                format!("{title}: too short to tell apart here; press + to zoom in")
            }
            _ => words::of_column(&title, &column, Some(1)),
        }
    }

    fn draw_rows(
        &mut self,
        buffer: &mut Buffer,
        mut area: Rect,
        picture: &Picture,
        state: &ViewState,
    ) {
        self.layout.lines.clear();
        if self.rows.list.is_empty() {
            let text = match &*self.rows.filter {
                "" if state.playhead.loading.is_some() => "Reading the trace.".into(),
                "" if self.rows.idle_count > 0 => {
                    "Every track is idle here. Press a to see them.".into()
                }
                "" => state.why_no("tracks", false),
                filter => match picture.summary.longest_slice_named(filter) {
                    Some(_) => format!(
                        "No track matches `{filter}`. Enter goes to the longest slice that does."
                    ),
                    None => format!("Nothing matches `{filter}`. Esc clears the filter."),
                },
            };
            return panel::draw_paragraph(buffer, area, &text);
        }
        let selected = self.place.row.and_then(|key| self.rows.position(key));
        let pinned_count = self.rows.pinned_count;
        let pinned_lines = pinned_count.min(usize::from(area.height / 2));
        let last_pin =
            selected.filter(|&at| at < pinned_count).map_or(0, |at| at + 1).max(pinned_lines);
        let height = usize::from(area.height) - pinned_lines;
        self.scroll_to(selected.and_then(|at| at.checked_sub(pinned_count)), height);

        let scrolled = (pinned_count + self.layout.first_row..self.rows.list.len()).take(height);
        for index in (last_pin - pinned_lines..last_pin).chain(scrolled) {
            let (row, line) = (&self.rows.list[index], take_top(&mut area, 1));
            self.layout.lines.push((line.y, row.key));
            self.draw_row(buffer, line, row, selected == Some(index), picture);
        }
    }

    /// A row that stays selected stays on its line, whatever comes and goes above it.
    fn scroll_to(&mut self, selected: Option<usize>, height: usize) {
        let layout = &mut self.layout;
        let count = self.rows.list.len() - self.rows.pinned_count;
        if let Some((at, key)) = selected.zip(self.place.row) {
            let margin = SCROLL_MARGIN.min(height.saturating_sub(1) / 2);
            let wanted = match layout.selected {
                Some((before, line)) if before == key => at.saturating_sub(line),
                Some(_) => layout.first_row,
                None if at < height * 2 / 3 => 0,
                None => at - height / 3,
            };
            layout.first_row =
                wanted.max((at + margin + 1).saturating_sub(height)).min(at.saturating_sub(margin));
        }
        layout.first_row = layout.first_row.min(count.saturating_sub(height));
        if let Some((at, key)) = selected.zip(self.place.row) {
            layout.selected = Some((key, at.saturating_sub(layout.first_row)));
        }
    }

    fn draw_row(
        &self,
        buffer: &mut Buffer,
        line: Rect,
        row: &Row,
        is_selected: bool,
        picture: &Picture,
    ) {
        let mut columns = line;
        let label = take_left(&mut columns, self.layout.label_width);
        symbols::draw(buffer, columns, row, picture);
        if let Some(column) =
            picture.grid.column_at(self.place.cursor).filter(|&it| it < columns.width.into())
        {
            let cell = &mut buffer[(columns.x + column as u16, columns.y)];
            if symbols::is_idle(cell) {
                cell.reset();
                cell.set_symbol(if is_selected { "┃" } else { "│" }).set_style(if is_selected {
                    STRONG
                } else {
                    FAINT
                });
            }
        }

        let is_open_heading = row.key.track().is_none() && row.is_folded == Some(false);
        let style = match row.key.track() {
            _ if is_selected => CHOSEN,
            None => STRONG,
            Some(TrackKey::Slices(..) | TrackKey::ThreadStalls(_)) => FAINT,
            Some(_) => PLAIN,
        };
        // A heading's title may run over the cursor.
        let style = if is_open_heading { style.not_dim() } else { style };
        let label = Rect { width: label.width.saturating_sub(1), ..label };
        buffer.set_style(label, style);
        let mut writer = LineWriter::new(buffer, if is_open_heading { line } else { label });
        let sign = match (row.key, row.is_folded) {
            (RowKey::Pinned(_), _) => "●",
            (_, Some(true)) => "▸",
            (_, Some(false)) => "▾",
            (_, None) => " ",
        };
        writer.skip(row.indent).symbol(sign, style);
        writer.skip(1);
        let title = fitted(row.title(picture), writer.room(), row.key);
        writer.write(&title, style);
    }
}

/// A name matters more than its id, and the end of a package's name more than its start.
fn fitted(title: String, room: usize, key: RowKey) -> String {
    let has_id = matches!(key, RowKey::Group(Group::Process(_)))
        || matches!(key.track(), Some(TrackKey::Thread(_)));
    match title.rsplit_once(' ').filter(|_| has_id && width(&title) > room) {
        Some((name, _)) if name.contains('.') => ending(name, room),
        Some((name, _)) => name.into(),
        None => title,
    }
}
