//! Why something lost time, in the words of `tracetop why`. It has no tab: `y` and Enter open it.
//!
//! ```text
//! ┌ Why, last 10s ────────────────────────┐
//! │ ██████░░░░░░▒▒▒▒────────────────────  │
//! │ causes, wakers, preempters and waits  │
//! ```

use std::time::Duration;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use terminput::MouseEvent;

use super::inquiry::Inquiry;
use crate::event::text::counted;
use crate::report::{Line, answer_lines, detail_lines};
use crate::session::Session;
use crate::track::TaskId;
use crate::ui::keys::Key::Letter;
use crate::ui::keys::{Binding, Key, KeyHint, Keymap};
use crate::ui::route::{Route, Subject};
use crate::ui::table_view::{self, Action, wheel_rows};
use crate::ui::theme::{CHOSEN, COOL, PLAIN, STRONG};
use crate::ui::view::{Context, Fetched, Needs, Outcome, View};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::{take_bottom, take_top};
use crate::ui::widgets::text::{LineWriter, wrap};
use crate::ui::widgets::{panel, state_bar};
use crate::why::{Answer, Question};

/// The page scrolls, so it has room for more than a screen.
const MOST_ROWS: usize = 200;
/// The continuation of a wrapped line is indented as far as the words of a cause.
const HANGING_INDENT: &str = "         ";

#[derive(Clone, Copy)]
enum Show {
    Timeline,
    Events,
}

#[rustfmt::skip]
const KEYS: Keymap<Show> = Keymap(&[
    Binding::new("t", "see it in the timeline", &[(Letter('t'), Show::Timeline)]).in_bar("timeline", 4),
    Binding::new("e", "the events at its end", &[(Letter('e'), Show::Events)]).in_bar("events", 5),
]);

#[derive(Default)]
pub struct Why {
    /// Each page was opened from the page before it.
    pages: Vec<Page>,
}

struct Page {
    inquiry: Inquiry<Answer>,
    answer: Option<Answer>,
    lines: Vec<Line>,
    cursor: usize,
    /// Whether the page was opened from another view.
    is_entry: bool,
}

impl Page {
    fn new(inquiry: Inquiry<Answer>, is_entry: bool) -> Self {
        let lines = vec![Line::plain("Working it out.")];
        Self { inquiry, answer: None, lines, cursor: 0, is_entry }
    }

    fn show(&mut self, answer: Result<Answer, String>) {
        self.lines = match &answer {
            Ok(answer) => lines_of(answer),
            Err(reason) => vec![Line::plain(reason)],
        };
        self.cursor = self.cursor.min(self.lines.len() - 1);
        self.answer = answer.ok();
    }

    /// The thread that the cursor's line is about, unless that is the page's own thread.
    fn selected(&self) -> Option<TaskId> {
        let line = &self.lines[self.cursor];
        let is_own = |thread: &TaskId| match &self.inquiry.question {
            Question::Thread { tid, .. } => *tid == thread.tid,
            question => {
                question.is_of_jobs() && line.wait.as_ref().is_some_and(|it| it.0 == *thread)
            }
        };
        line.thread.filter(|thread| !is_own(thread))
    }

    /// Opens the timeline at the wait on the cursor's line, or else at the page's first wait.
    fn to_timeline(&self) -> Outcome {
        let first = || self.lines.iter().find_map(|line| line.wait.as_ref());
        let wait = self.lines[self.cursor].wait.as_ref().or_else(first);
        let subject = wait.map_or(Subject::Machine, |(thread, time)| Subject::wait(*thread, time));
        Outcome::Go(Route::Timeline(subject))
    }

    fn move_by(&mut self, rows: isize) {
        self.cursor = self.cursor.saturating_add_signed(rows).min(self.lines.len() - 1);
        // A blank line is never the last, or the first.
        if self.lines[self.cursor].text.is_empty() {
            self.cursor = self.cursor.saturating_add_signed(rows.signum());
        }
    }
}

fn lines_of(answer: &Answer) -> Vec<Line> {
    let mut lines = answer_lines(answer, MOST_ROWS);
    if let [only] = &answer.findings[..] {
        lines.extend(detail_lines(only, answer.trace_start));
    }
    for warning in &answer.warnings {
        lines.extend([Line::default(), Line::plain(format!("Note: {warning}."))]);
    }
    lines
}

/// Wraps a line. Its first part keeps the line's own indent, and the continuation gets a deeper
/// indent.
fn wrapped(text: &str, room: usize) -> Vec<String> {
    let first = wrap(text, room).swap_remove(0);
    let rest = text.get(first.len()..).unwrap_or_default().trim_start();
    let indent = if text.starts_with("Note: ") || room < 40 { "" } else { HANGING_INDENT };
    let more = (!rest.is_empty()).then(|| wrap(rest, room - indent.len())).into_iter().flatten();
    [first].into_iter().chain(more.map(|line| format!("{indent}{line}"))).collect()
}

impl View for Why {
    fn name(&self) -> &'static str {
        "Why"
    }

    fn about(&self) -> &'static str {
        "Why the thing under the cursor lost time"
    }

    fn needs(&self, _state: &ViewState) -> Needs {
        // Only the first thread that a page watches is needed, because its culprits are followed
        // anyway.
        let explained = self.pages.iter().find_map(|page| page.inquiry.watched_thread());
        Needs { explained, ..Needs::default() }
    }

    fn fetch(&mut self, session: &mut Session, state: &ViewState, elapsed: Duration) -> Fetched {
        let Some(page) = self.pages.last_mut() else { return Fetched::All };
        if let Some(answer) = page.inquiry.fetch(session, state, elapsed, Question::answer) {
            page.show(answer);
        }
        page.inquiry.progress()
    }

    fn draw(&mut self, buffer: &mut Buffer, mut area: Rect, state: &ViewState) {
        let Some(page) = self.pages.last() else { return };
        let title = format!("Why, {}", page.inquiry.period(state));
        let only =
            page.answer.as_ref().and_then(|answer| <&[_; 1]>::try_from(&answer.findings[..]).ok());
        let split = only.filter(|_| area.height > 10).map(|[finding]| finding.states);
        if split.is_some() {
            state_bar::draw_legend(buffer, take_bottom(&mut area, 1));
        }
        let mut inner = panel::draw(buffer, area, &title, "", true);
        if let Some(states) = split {
            state_bar::draw(buffer, take_top(&mut inner, 1), &states);
        }

        let room = usize::from(inner.width).max(1);
        let rows_of = |(index, line): (usize, &Line)| {
            wrapped(&line.text, room).into_iter().map(move |it| (index, it))
        };
        let rows = Vec::from_iter(page.lines.iter().enumerate().flat_map(rows_of));
        let height = usize::from(inner.height);
        let cursor_row = rows.iter().position(|(index, _)| *index == page.cursor).unwrap_or(0);
        let first = cursor_row.saturating_sub(height / 2).min(rows.len().saturating_sub(height));
        if let below @ 1.. = rows.len().saturating_sub(first + height) {
            panel::draw_footer(buffer, area, &format!("↓ {}", counted(below as u64, "more line")));
        }
        for (index, text) in rows.iter().skip(first).take(height) {
            let (row, line) = (take_top(&mut inner, 1), &page.lines[*index]);
            let is_heading = *index == 0 || page.lines[index - 1].text.is_empty();
            let style = match line.thread {
                _ if *index == page.cursor => CHOSEN,
                _ if is_heading && !line.text.starts_with("Note: ") => STRONG,
                Some(_) => COOL,
                None => PLAIN,
            };
            buffer.set_style(row, style);
            LineWriter::new(buffer, row).write(text, style);
        }
    }

    fn key_hints(&self, _state: &ViewState) -> Vec<KeyHint> {
        let has_thread = self.pages.last().and_then(Page::selected).is_some();
        let mut hints = table_view::KEYS.hints(|action| action == Action::Open && has_thread);
        hints.retain(|hint| {
            matches!(table_view::KEYS.action(hint.keys[0]), Some(Action::Move(_) | Action::Open))
        });
        hints.extend(KEYS.hints(|_| true));
        hints
    }

    fn handle_key(&mut self, key: Key, context: &mut Context) -> Result<Outcome> {
        let Some(page) = self.pages.last_mut() else { return Ok(Outcome::Ignored) };
        Ok(match table_view::KEYS.action(key) {
            Some(Action::Move(rows)) => {
                page.move_by(rows);
                Outcome::Handled
            }
            action if action == Some(Action::Open) || key == Letter('y') => {
                let Some(thread) = page.selected() else {
                    return Ok(if action.is_some() {
                        page.to_timeline()
                    } else {
                        Outcome::Handled
                    });
                };
                let next = Inquiry::new(page.inquiry.subject_for(thread), context.state);
                self.pages.push(Page::new(next, false));
                Outcome::Refetch
            }
            _ => match KEYS.action(key).zip(page.inquiry.asked.as_ref()) {
                Some((Show::Timeline, _)) => page.to_timeline(),
                Some((Show::Events, range)) => Outcome::Go(Route::Moment(range.end)),
                None => Outcome::Ignored,
            },
        })
    }

    fn handle_mouse(&mut self, mouse: &MouseEvent, _context: &mut Context) -> Outcome {
        let Some((page, rows)) = self.pages.last_mut().zip(wheel_rows(mouse)) else {
            return Outcome::Ignored;
        };
        page.move_by(rows);
        Outcome::Handled
    }

    fn can_go_back(&self) -> bool {
        !self.pages.is_empty()
    }

    fn go_back(&mut self) -> Outcome {
        match self.pages.pop() {
            Some(Page { is_entry: false, .. }) => Outcome::Refetch,
            _ => Outcome::Ignored,
        }
    }

    fn follow(&mut self, route: Route, context: &mut Context) -> Result<bool> {
        let Route::Why(subject) = route else { return Ok(false) };
        self.pages.push(Page::new(Inquiry::new(subject, context.state), !context.is_current_view));
        Ok(true)
    }

    fn subject(&self, _state: &ViewState) -> Option<Subject> {
        Some(self.pages.last()?.inquiry.subject)
    }

    fn leave(&mut self) {
        self.pages.clear();
    }

    fn follows_time(&self) -> bool {
        self.pages.last().is_none_or(|page| page.inquiry.fixed_range.is_none())
    }
}
