//! What the dashboard asks of a view. A view that is made of tables implements the simpler
//! [`TableView`](super::table_view::TableView) instead.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use terminput::MouseEvent;

use super::keys::{Key, KeyHint};
use super::route::{Route, Subject};
use super::view_state::ViewState;
use crate::columns::Heading;
use crate::model::Query;
use crate::session::Session;

/// What a view wants fetched into the [`ViewState`]. Nothing else is fetched, so nothing else has a
/// cost.
#[derive(Clone, Default, PartialEq)]
pub struct Needs {
    /// The view need not set the query's window, which is filled in for it.
    pub query: Query,
    /// The latest events that match this filter.
    pub tail: Option<String>,
    pub catalogue: bool,
    /// Whether the probes that time page faults are to be armed.
    pub timed_faults: bool,
    pub timed_interrupts: bool,
    pub idle_states: bool,
    /// Whether messages on sockets are to be traced, as they are for a thread that is explained.
    pub sockets: bool,
    /// A thread whose process is to get stacks for its sleeps.
    pub explained: Option<i32>,
    /// The width of a timeline, which needs the session's summary.
    pub timeline_columns: Option<usize>,
}

/// What a view may change when it handles input.
pub struct Context<'a> {
    pub session: &'a mut Session,
    pub state: &'a mut ViewState,
    /// Whether this is the current view. False if a route, or a key that works anywhere, has
    /// reached the view from another view.
    pub is_current_view: bool,
}

/// What became of an input.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The view has no use for the input.
    Ignored,
    Handled,
    /// The input was handled, and the figures must be fetched again.
    Refetch,
    /// As `Refetch`, with something to tell the user.
    Message(String),
    /// The view that can show this place should show it.
    Go(Route),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetched {
    All,
    /// Work goes on in the background, so the view wants to be asked again soon.
    Waiting,
}

/// One tab of the dashboard. It holds its own state and handles its own keys.
pub trait View {
    fn name(&self) -> &'static str;

    /// One line for the list of views, of at most 56 characters.
    fn about(&self) -> &'static str;

    /// For a tab bar with little room.
    fn short_name(&self) -> &'static str {
        self.name()
    }

    /// Whether the source has any data for this view. A view with no data has no tab, but its key
    /// still opens it.
    fn is_filled(&self, _state: &ViewState) -> bool {
        true
    }

    fn needs(&self, state: &ViewState) -> Needs;

    /// Gets whatever only this view uses, after its `needs` have been met. `elapsed` is the real
    /// time since the last refresh.
    fn fetch(&mut self, session: &mut Session, state: &ViewState, elapsed: Duration) -> Fetched;

    /// As with ratatui's stateful widgets, drawing may settle the cursor and the scroll position.
    fn draw(&mut self, buffer: &mut Buffer, area: Rect, state: &ViewState);

    /// The view's own keys, for help and the key bar. They override global keys that clash with
    /// them.
    fn key_hints(&self, state: &ViewState) -> Vec<KeyHint>;

    /// An error is shown to the user.
    fn handle_key(&mut self, key: Key, context: &mut Context) -> Result<Outcome>;

    fn handle_mouse(&mut self, mouse: &MouseEvent, context: &mut Context) -> Outcome;

    /// Whether Esc has something to undo that the key bar should offer.
    fn can_go_back(&self) -> bool;

    /// Undoes one thing, the most local first. Returns `Ignored` after undoing a `follow` from
    /// another view, and when there is nothing to undo.
    fn go_back(&mut self) -> Outcome;

    /// Shows the route's place if this is the view for it, and returns whether it did.
    fn follow(&mut self, route: Route, context: &mut Context) -> Result<bool>;

    /// What `y` explains here. `None` for the whole machine.
    fn subject(&self, _state: &ViewState) -> Option<Subject> {
        None
    }

    /// Called when the user chooses a tab, which ends any way back through this view.
    fn leave(&mut self) {}

    /// The time on screen and the cursor in it, if the view has its own.
    fn viewport(&self) -> Option<(Range<u64>, u64)> {
        None
    }

    /// Moves the view's time cursor. Returns false if the view has none.
    fn move_cursor(&mut self, _ts: u64, _context: &mut Context) -> bool {
        false
    }

    /// Paragraphs for help.
    fn notes(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether to start here for a source with no events, such as a heap dump. The view may open
    /// the page that has something to show.
    fn claims_source(&mut self, _state: &ViewState) -> bool {
        false
    }

    /// Whether the view's content changes with the playhead.
    fn follows_time(&self) -> bool {
        true
    }

    /// The filter, while the user is typing one.
    fn typed_filter(&self) -> Option<&str> {
        None
    }

    /// The columns for help to explain.
    fn headings(&self) -> &[Heading] {
        &[]
    }
}
