//! What each key and the mouse do. Any move in time pauses, so that the picture holds still.

use anyhow::{Context as _, Result};
use ratatui::layout::Position;
use terminput::{MouseButton, MouseEvent, MouseEventKind, ScrollDirection};

use super::Timeline;
use super::keys::Action;
use super::rows::{RowKey, group_of};
use super::viewport::Viewport;
use crate::columns::units::duration;
use crate::timeline::{Grid, TrackKey};
use crate::ui::route::{Route, Subject};
use crate::ui::view::{Context, Outcome, View};

/// Where the mouse button was pressed.
pub struct Drag {
    x: u16,
    grid: Grid,
}

pub fn hold_still(context: &mut Context) {
    if context.session.playhead().is_moving() {
        context.session.toggle_pause();
        context.state.playhead = context.session.playhead();
    }
}

impl Timeline {
    pub(super) fn act(&mut self, action: Action, context: &mut Context) -> Result<Outcome> {
        if !matches!(action, Action::Zoom { .. } | Action::Fold | Action::Pin | Action::ShowIdle) {
            hold_still(context);
        }
        match action {
            Action::Zoom { is_closer } => self.zoom(is_closer),
            Action::Step(columns) => self.step(columns),
            Action::Pan(quarters) => {
                self.pan(&self.grid.clone(), quarters * (self.grid.count as i64 / 4).max(1))
            }
            Action::Fit => self.fit(),
            Action::Edge(direction) => {
                self.with_picture(|view, picture| view.go_to_edge(direction, picture));
            }
            Action::LongWait(direction) => {
                let outcome =
                    self.with_picture(|view, picture| view.go_to_long_wait(direction, picture));
                return Ok(outcome.unwrap_or(Outcome::Handled));
            }
            Action::Culprit => return Ok(self.enter(context)),
            Action::Events => {
                let end = self
                    .selection
                    .map(|it| it.span.end)
                    .filter(|end| self.grid.time().contains(end));
                return Ok(Outcome::Go(Route::Moment(
                    self.bounds.clamp(end.unwrap_or(self.place.cursor)),
                )));
            }
            Action::Flame => {
                let subject = self.subject(context.state).unwrap_or(Subject::Machine);
                return Ok(Outcome::Go(Route::Flame(subject)));
            }
            Action::Mark => return self.mark(context),
            Action::ClearMark => {
                self.anchor = None;
                context.session.clear_mark();
            }
            Action::Fold => self.fold(),
            Action::Pin => {
                let track = self
                    .place
                    .row
                    .and_then(RowKey::track)
                    .context("only a track can be pinned; unfold this with o")?;
                self.rows.toggle_pin(track);
                self.place.row = Some(RowKey::Track(track));
            }
            Action::ShowIdle => {
                self.rows.shows_idle = !self.rows.shows_idle;
                self.rows.forget_activity();
            }
        }
        Ok(Outcome::Refetch)
    }

    pub(super) fn move_rows(&mut self, rows: isize) {
        let at = self.place.row.and_then(|key| self.rows.position(key)).unwrap_or(0);
        let next = at.saturating_add_signed(rows).min(self.rows.list.len().saturating_sub(1));
        self.choose_row(self.rows.list.get(next).map(|row| row.key));
    }

    fn choose_row(&mut self, row: Option<RowKey>) {
        (self.place.row, self.place.chosen, self.wait_tracks) = (row, None, None);
    }

    pub(super) fn put_cursor(&mut self, ts: u64) {
        (self.place.cursor, self.place.chosen, self.sought) = (ts, None, None);
    }

    /// Zooms around the selected span, even if that span is a small part of the cursor's column.
    fn zoom(&mut self, is_closer: bool) {
        if let Some(found) = self.selection.filter(|it| !it.span.is_idle()) {
            self.keep_cursor_in(&found.span);
            self.place.chosen = Some(found);
        }
        self.place.viewport =
            Viewport::zoomed(&self.grid, self.place.cursor, is_closer, &self.bounds);
        self.rows.forget_activity();
    }

    fn step(&mut self, columns: i64) {
        let ts = self
            .place
            .cursor
            .saturating_add_signed(columns.saturating_mul(self.grid.column_ns as i64));
        self.put_cursor(self.bounds.clamp(ts));
    }

    /// The cursor stays at its time for as long as that time is on screen.
    fn pan(&mut self, from: &Grid, columns: i64) {
        self.place.viewport = Viewport::panned(from, columns);
        let grid = self.place.viewport.grid(&self.bounds);
        if grid == self.grid && self.drag.is_none() {
            return self.step(columns);
        }
        let time = grid.time();
        if !time.contains(&self.place.cursor) {
            let chosen = self.place.chosen.filter(|it| it.span.overlap(&time) > 0);
            self.put_cursor(self.place.cursor.min(time.end.saturating_sub(1)).max(time.start));
            self.place.chosen = chosen;
        }
    }

    fn fit(&mut self) {
        self.remember_place(false);
        let around = self.selection.map(|it| Viewport::around(&it.span.time()));
        self.place.chosen = self.selection;
        if let Some(found) = self.selection {
            self.keep_cursor_in(&found.span);
        }
        self.place.viewport =
            around.filter(|it| it.grid(&self.bounds) != self.grid).unwrap_or_default();
        self.rows.forget_activity();
    }

    /// Enter goes to the culprit. If there is no culprit to go to, it explains the selection, or
    /// else zooms in.
    fn enter(&mut self, context: &Context) -> Outcome {
        if let Some(RowKey::Group(_)) = self.place.row {
            self.fold();
        } else if self.explanation.is_working() {
            self.awaits_culprit = true;
        } else if self.with_picture(Self::go_to_culprit) != Some(true) {
            if let Some(culprit) = self.end_of_chain() {
                return Outcome::Message(format!(
                    "the chain ends here, at {culprit}; y explains, Esc goes back"
                ));
            }
            match self.subject(context.state).filter(|_| self.explanation.finding.is_some()) {
                Some(subject) => return Outcome::Go(Route::Why(subject)),
                None => self.zoom(true),
            }
        }
        Outcome::Refetch
    }

    /// Folds or unfolds the selected row. If the row has no children, its parent is folded.
    fn fold(&mut self) {
        let Some(row) = self.selected_row() else { return };
        let (key, is_folded) = match (row.is_folded, row.key.track()) {
            (Some(is_folded), _) => (Some(row.key), !is_folded),
            (_, Some(TrackKey::Slices(id, _) | TrackKey::ThreadStalls(id))) => {
                (Some(RowKey::Track(TrackKey::Thread(id))), true)
            }
            (_, track) => {
                let group = self.with_picture(|_, picture| group_of(track?, picture));
                (group.flatten().map(RowKey::Group), true)
            }
        };
        if let Some(key) = key.filter(|&key| self.rows.position(key).is_some()) {
            self.rows.set_folded(key, is_folded);
            self.choose_row(Some(key));
        }
    }

    /// Marks one end of a range. If both ends are marked in the same place, the selected span
    /// becomes the range.
    fn mark(&mut self, context: &mut Context) -> Result<Outcome> {
        let cursor = self.place.cursor;
        let Some(anchor) = self.anchor.take() else {
            self.anchor = Some(cursor);
            return Ok(Outcome::Message(
                "move to the other end and press m; or press it now to mark the selection".into(),
            ));
        };
        let range = match self.selection {
            Some(found) if anchor == cursor => found.span.time(),
            _ => anchor.min(cursor)..anchor.max(cursor),
        };
        let length = duration(range.end - range.start);
        context.session.mark(range)?;
        Ok(Outcome::Message(format!(
            "marked {length}: every table and y cover just that; s saves it, M clears it"
        )))
    }

    pub(super) fn use_mouse(&mut self, mouse: &MouseEvent, context: &mut Context) -> Outcome {
        let columns = self.layout.columns;
        let column = columns
            .contains(Position::new(mouse.column, mouse.row))
            .then(|| usize::from(mouse.column - columns.x));
        let ts = column.map(|column| {
            self.bounds.clamp(self.grid.start_of(column).saturating_add(self.grid.column_ns / 2))
        });
        match (mouse.kind, ts) {
            (MouseEventKind::Scroll(ScrollDirection::Up), None) => self.move_rows(-1),
            (MouseEventKind::Scroll(ScrollDirection::Down), None) => self.move_rows(1),
            (
                MouseEventKind::Scroll(direction @ (ScrollDirection::Up | ScrollDirection::Down)),
                Some(ts),
            ) => {
                hold_still(context);
                if self.grid.column_at(self.place.cursor) != column {
                    self.put_cursor(ts);
                    self.selection = None;
                }
                self.zoom(direction == ScrollDirection::Up);
            }
            (MouseEventKind::Scroll(sideways), _) => {
                hold_still(context);
                self.pan(
                    &self.grid.clone(),
                    if sideways == ScrollDirection::Left { -2 } else { 2 },
                );
            }
            (MouseEventKind::Down(MouseButton::Left), _) => self.click(mouse, ts, context),
            (MouseEventKind::Drag(MouseButton::Left), _) => {
                let Some(&Drag { x, grid }) = self.drag.as_ref() else { return Outcome::Ignored };
                self.pan(&grid, i64::from(x) - i64::from(mouse.column));
            }
            _ => {
                self.drag = None;
                return Outcome::Ignored;
            }
        }
        Outcome::Refetch
    }

    /// A second click on a row's name folds it.
    fn click(&mut self, mouse: &MouseEvent, ts: Option<u64>, context: &mut Context) {
        let row = self.layout.lines.iter().find(|(y, _)| *y == mouse.row).map(|(_, key)| *key);
        let was_selected = row.is_some() && row == self.place.row;
        if row.is_some() {
            self.choose_row(row);
        }
        self.drag = ts.map(|_| Drag { x: mouse.column, grid: self.grid });
        match ts {
            Some(ts) => {
                hold_still(context);
                self.put_cursor(ts);
            }
            None if was_selected
                && self.selected_row().is_some_and(|row| row.is_folded.is_some()) =>
            {
                self.fold()
            }
            None => {}
        }
    }
}
