//! Joins the session, the views and the frame around them. It knows no view by name.
//!
//! A key goes to help if that is open, then to the view in hand, then to the global keymap, and
//! last to any other view that has bound it to work anywhere.

use std::time::Duration;

use anyhow::{Result, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use terminput::{Event, MouseButton, MouseEvent, MouseEventKind};

use super::frame::tab_bar::Tab;
use super::frame::{self, Areas, Help, key_bar, minimap, status_line, tab_bar};
use super::global_keys::{self, Action};
use super::keys::{Key, KeyHint};
use super::messages::Messages;
use super::refresh::Refresher;
use super::route::{Route, Subject};
use super::trail::Trail;
use super::view::{Context, Outcome, View};
use super::view_state::{Labels, ViewState};
use super::{table_view, views};
use crate::columns::units;
use crate::session::{Follower, Mode, Session, Status};

/// What the terminal should do after an input.
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Draw,
    Repaint,
    Suspend,
    Quit,
}

pub struct App {
    session: Session,
    state: ViewState,
    views: Vec<Box<dyn View>>,
    /// The index of the current view.
    current: usize,
    /// The last that was in hand of those with a tab.
    tab: usize,
    /// Whether each view has ever had data. A tab stays once it has appeared, so that a step back
    /// in time does not move any tab.
    was_filled: Vec<bool>,
    trail: Trail,
    help: Option<Help>,
    messages: Messages,
    refresher: Refresher,
    finished_recordings: Vec<Status>,
    /// Whether a frame has been drawn since the last input.
    is_drawn: bool,
}

impl App {
    pub fn new(mut session: Session, mut labels: Labels) -> Self {
        session.update(Duration::ZERO);
        let notice = labels.notice.take();
        let state = ViewState::new(&mut session, labels);
        let mut views = views::all(&session);
        let has_events = state.playhead.is_live || !state.snapshot.cpus.is_empty();
        // Later views are more specialised, so they are asked first.
        let claimant = views.iter_mut().rposition(|view| {
            (!has_events || state.comparison.is_some()) && view.claims_source(&state)
        });
        Self {
            session,
            state,
            was_filled: vec![false; views.len()],
            views,
            current: claimant.unwrap_or(0),
            tab: claimant.unwrap_or(0),
            trail: Trail::default(),
            help: None,
            messages: Messages::new(notice),
            refresher: Refresher::default(),
            finished_recordings: Vec::new(),
            is_drawn: false,
        }
    }

    /// Stops tracing, and returns how every recording went.
    pub fn finish(self) -> Vec<Status> {
        self.finished_recordings.into_iter().chain(self.session.finish()).collect()
    }

    fn view(&self) -> &dyn View {
        &*self.views[self.current]
    }

    /// Whether the view needs something that has not been fetched.
    pub fn is_stale(&self) -> bool {
        self.refresher.is_stale(self.view(), &self.state)
    }

    /// Whether a seek or an analysis is still under way.
    #[cfg(feature = "internals")]
    pub fn is_busy(&self) -> bool {
        self.refresher.is_busy()
    }

    /// Advances time by `elapsed` and brings the figures up to date. Returns how long to wait
    /// before the next refresh.
    pub fn refresh(&mut self, elapsed: Duration) -> Duration {
        let view = &mut *self.views[self.current];
        self.refresher.refresh(&mut self.session, view, &mut self.state, elapsed);
        for (view, was_filled) in self.views.iter().zip(&mut self.was_filled) {
            *was_filled |= view.is_filled(&self.state);
        }
        self.messages.let_time_pass(elapsed);
        self.messages.take_news(&self.state.snapshot);
        if let Some(failure) = self.refresher.failure.take() {
            self.messages.set_failure(failure);
        }
        self.check_recordings();
        self.refresher.period(&self.state)
    }

    fn check_recordings(&mut self) {
        self.state.recording = self.session.follower().ok().and_then(Follower::recording);
        if self.session.is_saving() {
            self.refresher.expect_news();
        }
        for status in self.session.take_finished() {
            match &status.error {
                Some(error) => self.messages.set_failure(error.clone()),
                None => {
                    let contents = units::recording(&status);
                    self.messages.set_reply(format!("saved {}: {contents}", status.name));
                }
            }
            self.finished_recordings.push(status);
        }
    }

    pub fn draw(&mut self, buffer: &mut Buffer) {
        self.draw_once(buffer);
        // The cursor may have landed on a row whose details have not been fetched.
        if self.is_stale() {
            self.refresh(Duration::ZERO);
            buffer.reset();
            self.draw_once(buffer);
        }
        self.is_drawn = true;
    }

    fn draw_once(&mut self, buffer: &mut Buffer) {
        let mut areas = Areas::new(buffer.area, &self.state);
        let viewport = self.view().viewport();
        let position =
            viewport.as_ref().map_or(self.state.playhead.position, |(_, cursor)| *cursor);
        let notices = Vec::from_iter(self.messages.all(&self.state.snapshot));
        status_line::draw(buffer, areas.status, &self.state, position, notices.len());
        tab_bar::draw(buffer, areas.tabs, &self.tabs(), self.tab);
        if self.help.is_none() {
            frame::draw_messages(buffer, &mut areas, &self.messages);
        }
        minimap::draw(
            buffer,
            areas.minimap,
            &self.state.playhead,
            position,
            viewport.map(|it| it.0),
        );

        if self.help.is_none() {
            self.views[self.current].draw(buffer, areas.body, &self.state);
        }
        // Which keys are useful depends on where drawing the view has left the cursor.
        let hints = self.key_hints();
        let views = self.all_views();
        match &mut self.help {
            Some(help) if help.lists_views => help.draw_views(buffer, areas.body, &views),
            Some(help) => {
                help.draw(buffer, areas.body, &hints, &*self.views[self.current], &notices)
            }
            None => {}
        }
        match self.view().typed_filter() {
            Some(filter) => key_bar::draw_filter(buffer, areas.keys, filter),
            None => key_bar::draw(buffer, areas.keys, &hints),
        }
    }

    fn view_names(&self) -> Vec<&'static str> {
        self.views[..self.tab_count()].iter().map(|view| view.name()).collect()
    }

    /// The views that have no tab come last, with the keys of the actions that open them.
    fn all_views(&self) -> Vec<Tab> {
        let keys = global_keys::view_keys(&self.view_names()).chain(views::KEYS_WITHOUT_TAB);
        let tab = |(view, key): (usize, char)| Tab {
            view,
            key,
            name: self.views[view].name(),
            short_name: self.views[view].short_name(),
            about: self.views[view].about(),
            is_filled: self.was_filled[view],
        };
        keys.enumerate().map(tab).collect()
    }

    /// The tabs of the views that have had data so far, and of the view that the user has asked
    /// for.
    fn tabs(&self) -> Vec<Tab> {
        let with_tab = self.all_views().into_iter().take(self.tab_count());
        with_tab.filter(|tab| tab.is_filled || tab.view == self.tab).collect()
    }

    fn tab_count(&self) -> usize {
        self.views.len() - views::KEYS_WITHOUT_TAB.len()
    }

    /// Every key that does something in the current view. If a key has two bindings, only the one
    /// that receives the key is listed.
    fn key_hints(&self) -> Vec<KeyHint> {
        let mut hints = self.view().key_hints(&self.state);
        let global = global_keys::hints(|action| self.is_useful(action));
        let of_other_views = self.views.iter().flat_map(|view| view.key_hints(&self.state));
        let working_anywhere = of_other_views
            .filter(|hint| hint.works_anywhere)
            .map(|hint| KeyHint { in_bar: None, ..hint });
        for hint in global.into_iter().chain(working_anywhere) {
            let is_taken = hints.iter().any(|earlier| earlier.keys.contains(&hint.keys[0]));
            if !is_taken {
                hints.push(hint);
            }
        }
        hints
    }

    fn is_useful(&self, action: Action) -> bool {
        let is_live = self.state.playhead.is_live;
        let has_time = self.view().follows_time() && self.state.playhead.has_time();
        match action {
            Action::Back => {
                let has_way_back = self.view().can_go_back() || !self.trail.is_empty();
                self.help.is_some() || has_way_back || self.state.marked.is_some()
            }
            Action::Pause | Action::Step(_) => has_time,
            Action::ToStart | Action::ToEnd => has_time && self.state.playhead.mode == Mode::Paused,
            Action::Window => has_time && self.view().viewport().is_none(),
            Action::Why => has_time && self.current == self.tab,
            Action::Flame => self.state.is_local || self.state.snapshot.has_user_stacks,
            Action::Speed(_) => has_time && !is_live,
            Action::Record => is_live,
            Action::Save => is_live || self.state.marked.is_some(),
            _ => true,
        }
    }

    pub fn handle(&mut self, event: &Event, screen: Rect) -> Next {
        // When keys pile up, each must act on what the user would have seen before it.
        if !self.is_drawn {
            if self.is_stale() {
                self.refresh(Duration::ZERO);
            }
            self.draw(&mut Buffer::empty(screen));
        }
        self.is_drawn = false;
        self.refresher.note_input();
        self.messages.reply = None;
        let handled = match event {
            Event::Key(key) => self.handle_key(key.into()),
            Event::Mouse(mouse) => self.handle_mouse(mouse, screen).map(|()| Next::Draw),
            _ => Ok(Next::Draw),
        };
        handled.unwrap_or_else(|refusal| {
            self.messages.set_reply(format!("{refusal:#}"));
            Next::Draw
        })
    }

    fn handle_key(&mut self, key: Key) -> Result<Next> {
        let global_action = global_keys::action(key, &self.view_names());
        if self.help.is_some() && self.handle_key_in_help(key, global_action) {
            return Ok(Next::Draw);
        }
        if self.send_key(self.current, key)? {
            return Ok(Next::Draw);
        }
        if let Some(action) = global_action {
            return self.act(action);
        }
        let takes_key = |hint: &KeyHint| hint.works_anywhere && hint.keys.contains(&key);
        let owner =
            self.views.iter().position(|view| view.key_hints(&self.state).iter().any(takes_key));
        if let Some(owner) = owner {
            self.send_key(owner, key)?;
        }
        Ok(Next::Draw)
    }

    /// Returns whether the help screen consumed the key. A key that does something else closes help
    /// first.
    fn handle_key_in_help(&mut self, key: Key, global_action: Option<Action>) -> bool {
        let table_action = table_view::KEYS.action(key);
        if let (Some(help), Some(table_view::Action::Move(lines))) = (&mut self.help, table_action)
        {
            help.scroll_by(lines);
            return true;
        }
        let is_bound =
            global_action.is_some() || self.key_hints().iter().any(|hint| hint.keys.contains(&key));
        if !is_bound {
            return true;
        }
        let opener = match self.help.take() {
            Some(help) if help.lists_views => Action::ListViews,
            _ => Action::Help,
        };
        global_action.is_some_and(|action| action == opener || action == Action::Back)
            || table_action == Some(table_view::Action::Open)
    }

    /// Returns whether the view had a use for the key.
    fn send_key(&mut self, view: usize, key: Key) -> Result<bool> {
        let is_current_view = view == self.current;
        let mut context =
            Context { session: &mut self.session, state: &mut self.state, is_current_view };
        let outcome = self.views[view].handle_key(key, &mut context)?;
        self.apply(outcome)
    }

    /// Returns whether the input was used.
    fn apply(&mut self, outcome: Outcome) -> Result<bool> {
        match outcome {
            Outcome::Ignored => return Ok(false),
            Outcome::Handled => {}
            Outcome::Refetch => self.refresher.invalidate(),
            Outcome::Message(text) => {
                self.refresher.invalidate();
                self.messages.set_reply(text);
            }
            Outcome::Go(route) => self.follow(route)?,
        }
        Ok(true)
    }

    fn follow(&mut self, route: Route) -> Result<()> {
        if let Some((_, cursor)) = self.view().viewport().filter(|_| self.state.marked.is_none()) {
            self.session.catch_up_with(cursor)?;
        }
        let playhead = self.session.playhead();
        for index in 0..self.views.len() {
            let is_current_view = index == self.current;
            let mut context =
                Context { session: &mut self.session, state: &mut self.state, is_current_view };
            if self.views[index].follow(route, &mut context)? {
                if !is_current_view {
                    self.trail.push(self.current, &playhead);
                }
                self.show_view(index);
                break;
            }
        }
        Ok(())
    }

    /// If the user leaves a view that has its own time cursor, the other views move to that
    /// cursor's time.
    fn choose_tab(&mut self, index: usize) -> Result<()> {
        let cursor = self.view().viewport().map(|(_, cursor)| cursor);
        let is_leaving = index != self.current;
        self.views.iter_mut().for_each(|view| view.leave());
        self.trail.clear();
        self.show_view(index);
        match cursor.filter(|_| is_leaving && self.state.marked.is_none()) {
            Some(ts) => self.session.catch_up_with(ts),
            None => Ok(()),
        }
    }

    fn show_view(&mut self, index: usize) {
        if index < self.tab_count() {
            self.tab = index;
        }
        self.current = index;
        self.help = None;
        self.refresher.invalidate();
    }

    fn go_back(&mut self) -> Result<()> {
        let outcome = self.views[self.current].go_back();
        if self.apply(outcome)? {
            return Ok(());
        }
        if let Some((view, moved)) = self.trail.retrace(&mut self.session) {
            self.show_view(view);
            self.refresher.playback_changed();
            return moved;
        }
        if self.current != self.tab {
            self.show_view(self.tab);
        } else if self.session.clear_mark() {
            self.refresher.invalidate();
        } else {
            self.messages.dismiss_notice();
        }
        Ok(())
    }

    fn handle_mouse(&mut self, mouse: &MouseEvent, screen: Rect) -> Result<()> {
        if mouse.kind == MouseEventKind::Down(MouseButton::Left) {
            let areas = Areas::new(screen, &self.state);
            let click = (mouse.column, mouse.row).into();
            if let Some(index) = tab_bar::view_at(areas.tabs, &self.tabs(), self.tab, click) {
                return self.choose_tab(index);
            }
            if let Some(ts) = minimap::time_at(areas.minimap, &self.state.playhead, click) {
                return self.go_to(ts);
            }
        }
        if let Some(help) = &mut self.help {
            help.scroll_by(table_view::wheel_rows(mouse).unwrap_or(0));
            return Ok(());
        }
        let mut context =
            Context { session: &mut self.session, state: &mut self.state, is_current_view: true };
        let outcome = self.views[self.current].handle_mouse(mouse, &mut context);
        self.apply(outcome).map(drop)
    }

    fn act(&mut self, action: Action) -> Result<Next> {
        match action {
            Action::Quit => return Ok(Next::Quit),
            Action::Repaint => return Ok(Next::Repaint),
            Action::Suspend => return Ok(Next::Suspend),
            Action::Help => self.help = Some(Help::default()),
            Action::ListViews => self.help = Some(Help::of_views()),
            Action::ShowView(index) => self.choose_tab(index)?,
            Action::NextView(step) => {
                let tabs = self.tabs();
                let at = tabs.iter().position(|tab| tab.view == self.tab).unwrap_or(0);
                let next = (at as isize + step).rem_euclid(tabs.len() as isize);
                self.choose_tab(tabs[next as usize].view)?;
            }
            Action::Back => self.go_back()?,
            Action::Why | Action::Flame => {
                ensure!(self.state.playhead.has_time(), "this source has no time to explain");
                let route = if action == Action::Why { Route::Why } else { Route::Flame };
                self.follow(route(self.view().subject(&self.state).unwrap_or(Subject::Machine)))?;
            }
            Action::Window if self.session.clear_mark() => self.refresher.invalidate(),
            Action::Window => self.state.window = self.state.window.next(),
            Action::Pause => self.playback().toggle_pause(),
            Action::Step(steps) => self.playback().step(steps)?,
            Action::ToStart => self.go_to(self.session.playhead().from)?,
            Action::ToEnd if self.state.playhead.is_live => self.playback().seek(u64::MAX)?,
            Action::ToEnd => self.go_to(u64::MAX)?,
            Action::Speed(step) => {
                let speed = self.session.change_speed(step)?;
                self.messages.set_reply(format!("playing at {speed}x"));
            }
            Action::Record => {
                self.refresher.invalidate();
                self.session.follower()?.toggle_recording()?;
            }
            Action::Save => {
                self.refresher.invalidate();
                self.session.save()?;
            }
        }
        Ok(Next::Draw)
    }

    /// Moves to `ts`. A view with its own time cursor moves only that cursor, because seeking the
    /// model is slow and the view does not need it.
    fn go_to(&mut self, ts: u64) -> Result<()> {
        let mut context =
            Context { session: &mut self.session, state: &mut self.state, is_current_view: true };
        if self.views[self.current].move_cursor(ts, &mut context) {
            self.refresher.invalidate();
            return Ok(());
        }
        self.playback().seek(ts)
    }

    /// Returns the session, for a caller that is about to seek, pause or resume it.
    fn playback(&mut self) -> &mut Session {
        self.refresher.playback_changed();
        self.state.playback_changes += 1;
        &mut self.session
    }
}
