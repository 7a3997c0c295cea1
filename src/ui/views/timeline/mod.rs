//! Every track against time, from the whole trace down to a microsecond.

mod background;
mod draw;
mod input;
mod jumps;
mod keys;
mod rows;
mod ruler;
mod symbols;
mod viewport;
mod words;

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use terminput::MouseEvent;

use self::background::{Details, Explanation};
use self::draw::Layout;
use self::input::{Drag, hold_still};
use self::jumps::Sought;
use self::keys::{Action, KEYS, NOTES};
use self::rows::{Group, Row, RowKey, Rows};
use self::viewport::{Bounds, Viewport};
use crate::event::{SECOND, ThreadState};
use crate::session::Session;
use crate::timeline::{Found, Grid, Picture, SharedSummary, TrackKey, What};
use crate::ui::filter_text;
use crate::ui::global_keys::{self, Action as GlobalAction};
use crate::ui::keys::{Key, KeyHint};
use crate::ui::route::{ProcessKey, Route, Subject};
use crate::ui::table_view::{self, Action as ListAction};
use crate::ui::view::{Context, Fetched, Needs, Outcome, View};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::panel;

/// The length of time that is on screen when a live run starts.
const LIVE_LENGTH: u64 = 10 * SECOND;

/// The state that Esc restores.
#[derive(Clone, Default)]
struct Place {
    viewport: Viewport,
    cursor: u64,
    row: Option<RowKey>,
    /// A span that stays selected until the cursor moves, whatever else is in its column.
    chosen: Option<Found>,
    /// The tracks that led here, which stay at the top.
    beside: Vec<TrackKey>,
}

#[derive(Default)]
pub struct Timeline {
    place: Place,
    /// The earlier places, each with whether it was left to follow a route from another view.
    earlier: Vec<(Place, bool)>,
    rows: Rows,
    is_typing: bool,
    /// The first end of a range that is being marked.
    anchor: Option<u64>,
    drag: Option<Drag>,
    sought: Option<Sought>,
    /// Enter was pressed before the selection had been explained.
    awaits_culprit: bool,
    /// The tracks that `n` searches, until the user chooses another row.
    wait_tracks: Option<Vec<TrackKey>>,

    has_opened: bool,
    /// The value of `ViewState::playback_changes` when the cursor last moved to the playhead.
    /// `None` makes the cursor move there at once.
    playback_changes: Option<u64>,
    /// The generation of the summary when the view last looked at it.
    seen_generation: u32,
    /// Whether the source was fully loaded when the rows were last laid out.
    was_whole: bool,
    summary: Option<SharedSummary>,
    details: Details,
    explanation: Explanation,

    // As of the last fetch or frame.
    column_count: usize,
    bounds: Bounds,
    grid: Grid,
    selection: Option<Found>,
    layout: Layout,
}

impl Timeline {
    /// Runs `work` on the current picture. Returns `None` until there is something to draw.
    fn with_picture<T>(&mut self, work: impl FnOnce(&mut Self, &Picture) -> T) -> Option<T> {
        let shared = self.summary.clone().filter(|_| self.grid.count > 0)?;
        let summary = shared.lock();
        if summary.generation != self.seen_generation {
            self.seen_generation = summary.generation;
            self.was_whole = false;
            self.rows.forget_activity();
            // Forget the selected spans. If the file is being read again, their names may not have
            // been read yet.
            if summary.from == summary.start {
                self.earlier.iter_mut().for_each(|(place, _)| place.chosen = None);
                (self.selection, self.place.chosen) = (None, None);
                self.explanation = Explanation::default();
            }
        }
        let detail = self.details.ready.take();
        let result = work(self, &Picture::new(&summary, detail.as_ref(), self.grid));
        self.details.ready = detail;
        Some(result)
    }

    fn selected_row(&self) -> Option<&Row> {
        self.rows.list.get(self.rows.position(self.place.row?)?)
    }

    /// What the user would want to see first.
    fn choose_first_place(&mut self, session: &Session, state: &ViewState) {
        if let Some(range) = &state.marked {
            let end = range.end.min(state.playhead.until).max(range.start);
            let margin = (end - range.start) / 20;
            let time = range.start.saturating_sub(margin)..range.end.saturating_add(margin);
            // A range with no end would have its middle beyond the trace, so it is shown up to the
            // trace's end.
            let is_open_ended = range.end == u64::MAX && state.playhead.loading.is_none();
            self.place.viewport =
                Viewport::Fitting(if is_open_ended { time.start..end } else { time });
            self.place.cursor = range.start;
            self.playback_changes = Some(state.playback_changes);
        } else if let Some(hit) = session.hit().filter(|_| state.playback_changes == 0) {
            self.open(Subject::hit(hit));
            self.playback_changes = Some(state.playback_changes);
        } else if state.playhead.is_live && state.playhead.is_moving() {
            self.place.viewport = Viewport::latest(LIVE_LENGTH, &self.bounds);
        }
    }

    /// Puts the cursor at the playhead if that has moved, and scrolls to keep the cursor on screen.
    fn settle_time(&mut self, state: &ViewState) {
        let has_changed =
            self.playback_changes.replace(state.playback_changes) != Some(state.playback_changes);
        if state.playhead.is_moving() || has_changed && state.marked.is_none() {
            self.put_cursor(state.playhead.position);
        }
        self.grid = self.place.viewport.grid(&self.bounds);
        // While a file loads, the cursor may wait beyond what has been read.
        let cursor = self.bounds.clamp(self.place.cursor);
        if self.sought.is_none() && (state.playhead.loading.is_none() || state.playhead.is_moving())
        {
            self.place.cursor = cursor;
        }
        if self.sought.is_none() && !self.grid.time().contains(&cursor) {
            let column = if cursor < self.grid.start { 0 } else { self.grid.count - 1 };
            let is_near = cursor.abs_diff(self.grid.start_of(column)) / self.grid.column_ns
                < self.grid.count as u64 / 2;
            let column =
                if is_near || state.playhead.is_moving() { column } else { self.grid.count / 2 };
            self.place.viewport = Viewport::placing(cursor, column, self.grid.column_ns);
            self.grid = self.place.viewport.grid(&self.bounds);
        }
    }

    fn settle_rows(&mut self, picture: &Picture, is_whole: bool) {
        if is_whole != std::mem::replace(&mut self.was_whole, is_whole) {
            self.rows.forget_order();
        }
        let was_at = self.place.row.and_then(|key| self.rows.position(key));
        self.rows.lay_out(picture, self.place.row, &self.place.beside);
        if self.selected_row().is_none() && self.sought.is_none() && !self.rows.list.is_empty() {
            let list = &self.rows.list;
            let is_first_choice =
                |row: &&Row| row.is_folded != Some(false) || row.key.track().is_some();
            let mut scrolled = list.iter().skip(self.rows.pinned_count);
            let is_thread = |row: &&Row| matches!(row.key, RowKey::Track(TrackKey::Thread(_)));
            let searched_for =
                scrolled.clone().find(is_thread).filter(|_| !self.rows.filter.is_empty());
            let first = searched_for.or_else(|| scrolled.find(is_first_choice));
            let same_place =
                was_at.filter(|_| self.rows.filter.is_empty()).and_then(|at| list.get(at));
            (self.place.row, self.place.chosen) =
                (same_place.or(first).or(list.first()).map(|row| row.key), None);
        }
        if self.rows.list.is_empty() {
            self.selection = None;
            return;
        }
        self.selection = self.place.chosen.or_else(|| {
            let (track, column) =
                (self.place.row?.track()?, picture.grid.column_at(self.place.cursor)?);
            let gap = || {
                let span = picture.main_span(TrackKey::Gaps, column)?;
                let is_here = |cpu: Option<u16>| cpu.is_none_or(|cpu| track == TrackKey::Cpu(cpu));
                let is_its_gap = matches!(span.what, What::Gap { cpu, .. } if is_here(cpu));
                (is_its_gap && picture.has_every_span())
                    .then_some(Found { track: TrackKey::Gaps, span })
            };
            picture.main_span(track, column).map(|span| Found { track, span }).or_else(gap)
        });
    }
}

impl View for Timeline {
    fn name(&self) -> &'static str {
        "Timeline"
    }

    fn about(&self) -> &'static str {
        "What ran and what waited, along a time axis"
    }

    fn short_name(&self) -> &'static str {
        "Time"
    }

    fn is_filled(&self, state: &ViewState) -> bool {
        state.has_events()
    }

    fn needs(&self, _state: &ViewState) -> Needs {
        Needs { timeline_columns: Some(self.column_count), ..Needs::default() }
    }

    fn fetch(&mut self, session: &mut Session, state: &ViewState, _elapsed: Duration) -> Fetched {
        self.summary = session.summary().filter(|shared| shared.lock().start > 0).cloned();
        let Some(shared) = self.summary.clone().filter(|_| self.column_count > 0) else {
            return Fetched::All;
        };
        self.bounds = Bounds::new(&shared.lock(), self.column_count);
        if !std::mem::replace(&mut self.has_opened, true) {
            self.choose_first_place(session, state);
        }
        self.settle_time(state);

        let (is_moving, is_whole) = (state.playhead.is_moving(), state.playhead.loading.is_none());
        self.details.fetch(session, &shared, self.grid, is_moving);
        let is_read = |sought: &mut Sought| {
            self.bounds.until >= sought.time.end || is_whole && !state.playhead.is_live
        };
        let sought = self.sought.take_if(|sought| is_read(sought) && !self.details.is_working());
        self.with_picture(|view, picture| {
            sought.into_iter().for_each(|sought| view.find(sought, picture));
            view.settle_rows(picture, is_whole);
        });

        self.explanation.fetch(
            session,
            self.selection.filter(|_| !is_moving),
            &shared,
            state.snapshot.has_user_stacks,
        );
        if !self.explanation.is_working() && std::mem::take(&mut self.awaits_culprit) {
            self.with_picture(Self::go_to_culprit);
            return self.fetch(session, state, Duration::ZERO);
        }
        let is_working = self.details.is_working() || self.explanation.is_working();
        if is_working { Fetched::Waiting } else { Fetched::All }
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, state: &ViewState) {
        self.layout.label_width = (area.width / 5).min(30);
        self.column_count = usize::from(area.width - self.layout.label_width);
        if self.with_picture(|view, picture| view.draw_all(buffer, area, picture, state)).is_none()
        {
            let has_time = state.playhead.has_time() || state.playhead.loading.is_some();
            let text =
                if has_time { "Reading the trace." } else { "This source has no time to show." };
            panel::draw_paragraph(buffer, area, text);
        }
    }

    fn key_hints(&self, state: &ViewState) -> Vec<KeyHint> {
        let is_on_thread = self.selection.is_some_and(|it| {
            it.track.thread().is_some()
                || matches!(
                    it.span.what,
                    What::TimeSlice { .. } | What::Stall { .. } | What::Kill { .. }
                )
        });
        let mut hints = KEYS.hints(|action| match action {
            Action::Culprit => is_on_thread,
            Action::Flame => state.snapshot.has_user_stacks,
            _ => true,
        });
        let mut of_lists = table_view::KEYS.hints(|_| true);
        of_lists.retain(|hint| {
            matches!(
                table_view::KEYS.action(hint.keys[0]),
                Some(ListAction::Move(_) | ListAction::Filter)
            )
        });
        hints.extend(of_lists);
        hints
    }

    fn handle_key(&mut self, key: Key, context: &mut Context) -> Result<Outcome> {
        self.awaits_culprit = false;
        if filter_text::edit(&mut self.rows.filter, &mut self.is_typing, key) {
            (self.wait_tracks, self.place.chosen) = (None, None);
            if self.is_typing {
                self.place.row = None;
            } else if self.rows.list.len() == self.rows.pinned_count && !self.rows.filter.is_empty()
            {
                hold_still(context);
                self.with_picture(Self::go_to_named_slice);
            }
            return Ok(Outcome::Refetch);
        }
        if let Some(action) = KEYS.action(key) {
            return if self.grid.count > 0 {
                self.act(action, context)
            } else {
                Ok(Outcome::Handled)
            };
        }
        match (table_view::KEYS.action(key), global_keys::action(key, &[])) {
            (Some(ListAction::Move(rows)), _) => self.move_rows(rows),
            (Some(ListAction::Filter), _) => self.is_typing = true,
            (_, Some(GlobalAction::Pause)) => {
                // A file resumes playing from the cursor.
                if !context.state.playhead.is_live {
                    context.session.catch_up_with(self.place.cursor)?;
                }
                return Ok(Outcome::Ignored);
            }
            _ => return Ok(Outcome::Ignored),
        }
        Ok(Outcome::Refetch)
    }

    fn handle_mouse(&mut self, mouse: &MouseEvent, context: &mut Context) -> Outcome {
        if self.grid.count > 0 { self.use_mouse(mouse, context) } else { Outcome::Ignored }
    }

    fn can_go_back(&self) -> bool {
        self.anchor.is_some() || !self.earlier.is_empty() || !self.rows.filter.is_empty()
    }

    fn go_back(&mut self) -> Outcome {
        let is_at_entry = self.earlier.last().is_none_or(|(_, is_entry)| *is_entry);
        if self.anchor.take().is_some() {
            return Outcome::Refetch;
        }
        if is_at_entry && !std::mem::take(&mut self.rows.filter).is_empty() {
            self.layout.expect_jump();
            return Outcome::Refetch;
        }
        if let Some((place, _)) = self.earlier.pop() {
            // The place may date from before the view was first opened.
            if place.row.is_none() {
                (self.has_opened, self.playback_changes) = (false, None);
            }
            self.restore(place);
        }
        if is_at_entry { Outcome::Ignored } else { Outcome::Refetch }
    }

    fn follow(&mut self, route: Route, context: &mut Context) -> Result<bool> {
        let Route::Timeline(subject) = route else { return Ok(false) };
        if let Subject::Stall { end, .. }
        | Subject::Slice { end, .. }
        | Subject::Frame { end, .. }
        | Subject::Anr { end, .. }
        | Subject::Startup { end, .. } = subject
        {
            let is_kept = end >= context.session.playhead().from;
            ensure!(
                is_kept,
                "that is older than the history in memory; press r to record for longer"
            );
            hold_still(context);
            self.has_opened = true;
        }
        self.remember_place(!context.is_current_view);
        self.open(subject);
        self.playback_changes = self.sought.is_some().then_some(context.state.playback_changes);
        Ok(true)
    }

    /// If a range is marked, it replaces any selection that is not within it.
    fn subject(&self, state: &ViewState) -> Option<Subject> {
        let summary = self.summary.as_ref()?.lock();
        let around = if state.marked.is_some() { state.summed_time() } else { self.grid.time() };
        let Some(Found { track, span }) = self.selection.filter(|it| it.span.ns() > 0) else {
            return match self.place.row? {
                RowKey::Group(Group::Process(id)) => {
                    Some(Subject::Process(ProcessKey { pid: id.tid, born: id.born }))
                }
                row => Some(Subject::wait(row.track()?.thread()?, &around)),
            };
        };
        let thread = match span.what {
            What::TimeSlice { tid } | What::Stall { tid, .. } => {
                summary.threads.holder_at(tid, span.end)?
            }
            _ => track.thread()?,
        };
        let is_outside_mark = state.marked.as_ref().is_some_and(|it| span.overlap(it) < span.ns());
        Some(match span.what {
            _ if is_outside_mark => Subject::wait(thread, &around),
            // No time is lost while a thread runs, so the question is about the time around this
            // span.
            What::TimeSlice { .. } | What::State { state: ThreadState::Running, .. } => {
                Subject::wait(thread, &around)
            }
            What::Slice(_) if span.is_whole => Subject::Slice { start: span.start, end: span.end },
            _ if words::is_reported_late(&span, &summary) => {
                Subject::wait(thread, &span.time()).reported_late()
            }
            _ => Subject::wait(thread, &span.time()),
        })
    }

    fn leave(&mut self) {
        (self.is_typing, self.anchor, self.summary) = (false, None, None);
        self.details = Details::default();
        self.earlier.clear();
    }

    fn viewport(&self) -> Option<(Range<u64>, u64)> {
        self.summary
            .as_ref()
            .filter(|_| self.grid.count > 0)
            .map(|_| (self.grid.time(), self.place.cursor))
    }

    fn move_cursor(&mut self, ts: u64, context: &mut Context) -> bool {
        hold_still(context);
        self.put_cursor(ts);
        self.rows.forget_activity();
        true
    }

    fn notes(&self) -> &'static [&'static str] {
        &NOTES
    }

    fn typed_filter(&self) -> Option<&str> {
        self.is_typing.then_some(&self.rows.filter)
    }
}
