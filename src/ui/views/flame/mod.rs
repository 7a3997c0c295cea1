//! Where threads ran and waited, by function. It has no tab: `f` opens it on whatever is selected.
//!
//! ```text
//! ┌ Flame: catalog, 3 threads, last 10s ──────────────┐
//! │ │·run············································ │
//! │ │▒lookup_price▒▒▒▒│░rebuild_index░░░│█parse_rules │
//! └ lookup_price: 8.9s, 40%, waiting for a lock ──────┘
//! ```

mod draw;
mod page;
mod tree;

use std::time::Duration;

use anyhow::{Context as _, Result};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use terminput::{KeyCode, MouseButton, MouseEvent, MouseEventKind};

use self::page::Page;
use self::tree::Shape;
use super::inquiry::Inquiry;
use crate::columns::units::duration;
use crate::session::Session;
use crate::ui::filter_text;
use crate::ui::keys::Key::{Code, Ctrl, Letter};
use crate::ui::keys::{Binding, Key, KeyHint, Keymap};
use crate::ui::route::{Route, Subject};
use crate::ui::table_view::{self, Action as ListAction, wheel_rows};
use crate::ui::view::{Context, Fetched, Needs, Outcome, View};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_bottom;
use crate::ui::widgets::panel;
use crate::ui::widgets::text::{ending, width};
use crate::why::Profile;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Sideways { is_right: bool },
    Zoom,
    Search,
    NextMatch,
    Invert,
    ShowIdle,
    Culprit,
    Timeline,
    Why,
    Whole,
}

use Action::*;

const LEFT: Action = Sideways { is_right: false };
const RIGHT: Action = Sideways { is_right: true };

#[rustfmt::skip]
const KEYS: Keymap<Action> = Keymap(&[
    Binding::new("←→", "move sideways; also h l", &[
        (Code(KeyCode::Left), LEFT), (Letter('h'), LEFT), (Code(KeyCode::Right), RIGHT), (Letter('l'), RIGHT),
    ]),
    Binding::new("enter", "zoom to the function", &[(Code(KeyCode::Enter), Zoom), (Ctrl('j'), Zoom)]).in_bar("zoom", 3),
    Binding::new("c", "what its culprit was doing", &[(Letter('c'), Culprit)]).in_bar("culprit", 4),
    Binding::new("/", "search for a function", &[(Letter('/'), Search)]).in_bar("search", 5),
    Binding::new("n", "the next match", &[(Letter('n'), NextMatch)]).in_bar("next", 5),
    Binding::new("i", "invert: callees on top", &[(Letter('i'), Invert)]).in_bar("invert", 6),
    Binding::new("a", "show or hide idle time", &[(Letter('a'), ShowIdle)]).in_bar("idle", 7),
    Binding::new("t", "see it in the timeline", &[(Letter('t'), Timeline)]).in_bar("timeline", 8),
    Binding::new("y", "why its thread lost time", &[(Letter('y'), Why)]).in_bar("why", 9),
    Binding::new("f", "back to the whole graph", &[(Letter('f'), Whole)]),
]);

const NOTES: [&str; 2] = [
    "Each bar is a function, beneath its caller. Its width is its share of the time, running and waiting \
     together, and left to right is only the order of names. A dotted bar has several causes.",
    "Live, a process is sampled from the moment that its page is opened, so earlier time has no stack. \
     w changes the window, and a range that is marked in the timeline takes its place.",
];

#[derive(Default)]
pub struct Flame {
    /// Each was opened from the one before.
    pages: Vec<Page>,
    shape: Shape,
    search: String,
    is_typing: bool,
    /// Where the bars were last drawn.
    area: Rect,
}

impl Flame {
    fn act(&mut self, action: Action, state: &ViewState) -> Result<Outcome> {
        let (Some(page), shape) = (self.pages.last_mut(), self.shape) else {
            return Ok(Outcome::Ignored);
        };
        let cursor = page.cursor(shape);
        match action {
            Sideways { is_right } => page.move_sideways(is_right, shape),
            Zoom if cursor != page.zoom() => {
                page.choose(cursor);
                page.zooms.push(page.tree.path(cursor));
            }
            Zoom => {}
            Whole => page.forget_place(),
            Search => (self.search, self.is_typing) = (String::new(), true),
            NextMatch => {
                let matches = page.matches(&self.search);
                let next = matches.iter().position(|&at| at == cursor).map_or(0, |place| place + 1);
                let found = matches.get(next).or(matches.first()).context("no function matches")?;
                page.forget_place();
                page.choose(*found);
            }
            Invert | ShowIdle => {
                self.shape.is_inverted ^= action == Invert;
                self.shape.shows_idle ^= action == ShowIdle;
                for page in &mut self.pages {
                    page.rebuild(self.shape);
                    page.forget_place();
                }
            }
            Culprit => {
                let culprit =
                    page.culprit(shape).context("nothing here waited for another thread")?;
                let culprits = page.culprits.iter().chain([culprit]).cloned().collect();
                let mut inquiry = Inquiry::new(page.inquiry.subject, state);
                inquiry.question = page.inquiry.question.clone();
                self.pages.push(Page::new(inquiry, culprits, false));
                self.search.clear();
                return Ok(Outcome::Refetch);
            }
            Timeline => {
                let subject = page.longest(shape).unwrap_or(page.inquiry.subject);
                return Ok(Outcome::Go(Route::Timeline(subject)));
            }
            Why => {
                let subject = page.thread(shape).map(|thread| page.inquiry.subject_for(thread.id));
                return Ok(Outcome::Go(Route::Why(subject.unwrap_or(page.inquiry.subject))));
            }
        }
        Ok(Outcome::Handled)
    }
}

/// Returns why a page has no bars, if it has none.
fn reason_for_nothing(page: &Page, state: &ViewState) -> Option<String> {
    let is_live = state.is_local && page.inquiry.fixed_range.is_none();
    let text = match &page.failure {
        Some(failure) => failure,
        None if page.profile.has_stacks() && page.tree.nodes.len() > 1 => return None,
        None if page.profile.has_stacks() => {
            "These threads were idle throughout. Press a to see where."
        }
        None if is_live && page.inquiry.watched_thread().is_some() => {
            "Sampling has begun. If no stacks come in a few seconds, run `tracetop doctor`."
        }
        None if is_live => {
            "Nothing is sampled until it is asked for. Select a process or a thread, and press f."
        }
        None => {
            "There are no user stacks of this in this time. `tracetop record --pid` takes them, and so does \
             f on a live process."
        }
    };
    Some(text.into())
}

impl View for Flame {
    fn name(&self) -> &'static str {
        "Flame"
    }

    fn about(&self) -> &'static str {
        "Its functions, running and waiting, as a flame graph"
    }

    fn needs(&self, _state: &ViewState) -> Needs {
        Needs {
            explained: self.pages.iter().find_map(|it| it.inquiry.watched_thread()),
            ..Needs::default()
        }
    }

    fn fetch(&mut self, session: &mut Session, state: &ViewState, elapsed: Duration) -> Fetched {
        let Some(page) = self.pages.last_mut() else { return Fetched::All };
        let culprits = Vec::from_iter(page.culprits.iter().map(|culprit| culprit.id));
        let news = page.inquiry.fetch(session, state, elapsed, move |question, evidence| {
            Profile::of(evidence, question, &culprits)
        });
        if let Some(result) = news {
            page.failure = result.as_ref().err().cloned();
            page.profile = result.unwrap_or_default();
            page.rebuild(self.shape);
        }
        page.inquiry.progress()
    }

    fn draw(&mut self, buffer: &mut Buffer, mut area: Rect, state: &ViewState) {
        let Some(page) = self.pages.last_mut() else { return };
        let period = page.inquiry.period(state);
        if let Some(text) = reason_for_nothing(page, state) {
            let inner = panel::draw(buffer, area, &format!("Flame, {period}"), "", true);
            return panel::draw_paragraph(buffer, inner, &text);
        }
        let legend = take_bottom(&mut area, 1);
        let (cursor, matches) = (page.cursor(self.shape), page.matches(&self.search));
        let inverted = if self.shape.is_inverted { ", inverted" } else { "" };
        let title = format!("Flame: {}, {period}{inverted}", page.whose());
        let words = page.describe(cursor);
        let room = usize::from(area.width).saturating_sub(width(&words) + 6).max(20);
        let footer = format!("{}: {words}", ending(&page.tree.nodes[cursor].name, room));
        self.area = panel::draw(buffer, area, &title, &footer, true);

        page.bars = draw::bars(&page.tree, page.zoom(), self.area.width);
        let (height, depth) = (usize::from(self.area.height), page.tree.nodes[cursor].depth);
        let deepest = page.bars.last().map_or(0, |bar| bar.depth).max(depth);
        // What a function calls says how it waited, so some rows beneath the cursor stay in sight.
        let least_first = ((depth + height / 3).min(deepest) + 1).saturating_sub(height);
        page.first_depth = page
            .first_depth
            .min(depth)
            .min((deepest + 1).saturating_sub(height))
            .max(least_first)
            .max(1);
        let changes = state.comparison.as_deref().map(draw::Changes::new);
        for bar in &page.bars {
            let Some(row) = bar.depth.checked_sub(page.first_depth).filter(|&row| row < height)
            else {
                continue;
            };
            let (x, y) = (self.area.x + bar.columns.start, self.area.y + row as u16);
            let line = Rect::new(x, y, bar.columns.len() as u16, 1);
            draw::draw_bar(
                buffer,
                line,
                &page.tree.nodes[bar.node],
                bar.node == cursor,
                matches.contains(&bar.node),
                changes.as_ref(),
            );
        }

        let note = match page.tree.hidden_ns {
            _ if !self.search.is_empty() && matches.is_empty() => {
                format!("no function matches `{}`", self.search)
            }
            _ if !self.search.is_empty() => {
                let ns =
                    matches.iter().map(|&at| page.tree.nodes[at].ns).fold(0, u64::saturating_add);
                format!("`{}` matches {}, {}", self.search, duration(ns), page.share(ns))
            }
            0 => String::new(),
            ns => format!("{} idle is hidden", duration(ns)),
        };
        draw::draw_legend(buffer, legend, &page.tree, &page.bars, &note, changes.is_some());
    }

    fn key_hints(&self, _state: &ViewState) -> Vec<KeyHint> {
        let mut hints = table_view::KEYS.hints(|_| true);
        hints.retain(|hint| {
            matches!(table_view::KEYS.action(hint.keys[0]), Some(ListAction::Move(_)))
        });
        hints.extend(KEYS.hints(|action| match action {
            Culprit => self.pages.last().is_some_and(|page| page.culprit(self.shape).is_some()),
            ShowIdle => self.pages.last().is_some_and(|page| !page.profile.is_all_awaited),
            NextMatch => !self.search.is_empty(),
            _ => true,
        }));
        hints
    }

    fn handle_key(&mut self, key: Key, context: &mut Context) -> Result<Outcome> {
        if filter_text::edit(&mut self.search, &mut self.is_typing, key) {
            let is_entered = !self.is_typing && !self.search.is_empty();
            return if is_entered {
                self.act(NextMatch, context.state)
            } else {
                Ok(Outcome::Handled)
            };
        }
        match (KEYS.action(key), table_view::KEYS.action(key), self.pages.last_mut()) {
            (Some(action), ..) => self.act(action, context.state),
            (_, Some(ListAction::Move(rows)), Some(page)) => {
                page.move_by(rows, self.shape);
                Ok(Outcome::Handled)
            }
            _ => Ok(Outcome::Ignored),
        }
    }

    fn handle_mouse(&mut self, mouse: &MouseEvent, _context: &mut Context) -> Outcome {
        let Some(page) = self.pages.last_mut() else { return Outcome::Ignored };
        let is_click = mouse.kind == MouseEventKind::Down(MouseButton::Left);
        if let Some(rows) = wheel_rows(mouse) {
            page.move_by(rows, self.shape);
        } else if is_click && self.area.contains(Position::new(mouse.column, mouse.row)) {
            let (depth, column) = (
                page.first_depth + usize::from(mouse.row - self.area.y),
                mouse.column - self.area.x,
            );
            let bar =
                page.bars.iter().find(|bar| bar.depth == depth && bar.columns.contains(&column));
            bar.map(|bar| bar.node).into_iter().for_each(|at| page.choose(at));
        }
        Outcome::Handled
    }

    fn can_go_back(&self) -> bool {
        !self.pages.is_empty()
    }

    fn go_back(&mut self) -> Outcome {
        let has_unzoomed = self.pages.last_mut().and_then(|page| page.zooms.pop()).is_some();
        if has_unzoomed || !std::mem::take(&mut self.search).is_empty() {
            return Outcome::Handled;
        }
        match self.pages.pop() {
            Some(Page { is_entry: false, .. }) => Outcome::Refetch,
            _ => Outcome::Ignored,
        }
    }

    fn follow(&mut self, route: Route, context: &mut Context) -> Result<bool> {
        let Route::Flame(subject) = route else { return Ok(false) };
        self.pages.push(Page::new(
            Inquiry::new(subject, context.state),
            Vec::new(),
            !context.is_current_view,
        ));
        Ok(true)
    }

    fn subject(&self, _state: &ViewState) -> Option<Subject> {
        Some(self.pages.last()?.inquiry.subject)
    }

    fn leave(&mut self) {
        *self = Self { shape: self.shape, ..Self::default() };
    }

    fn notes(&self) -> &'static [&'static str] {
        &NOTES
    }

    fn follows_time(&self) -> bool {
        self.pages.last().is_none_or(|page| page.inquiry.fixed_range.is_none())
    }

    fn typed_filter(&self) -> Option<&str> {
        self.is_typing.then_some(&self.search)
    }
}
