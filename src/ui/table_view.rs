//! The behaviour that views made of tables share: a stack of pages, each with a list that has a
//! cursor, a filter and an order.

use std::time::Duration;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use terminput::{KeyCode, MouseEvent, MouseEventKind, ScrollDirection};

use super::filter_text;
use super::keys::Key::{Code, Ctrl, Letter};
use super::keys::{Binding, Key, KeyHint, Keymap};
use super::route::{Route, Subject, Target};
use super::table_data::TableData;
use super::table_state::TableState;
use super::view::{Context, Fetched, Needs, Outcome, View};
use super::view_state::ViewState;
use super::widgets::table;
use crate::columns::Heading;
use crate::session::Session;

const PAGE_ROWS: isize = 10;
const ALL_ROWS: isize = isize::MAX / 2;
const WHEEL_ROWS: isize = 3;
/// In less room than this, a page's list gets it all and the panels around it are left out.
const LEAST_WIDTH_FOR_PANELS: u16 = 40;
const LEAST_HEIGHT_FOR_PANELS: u16 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Move(isize),
    Open,
    NextList,
    Filter,
    Sort(isize),
    Reverse,
}

use Action::*;

#[rustfmt::skip]
pub const KEYS: Keymap<Action> = Keymap(&[
    Binding::new("↑↓ j k", "move; also page up, down", &[
        (Code(KeyCode::Up), Move(-1)), (Letter('k'), Move(-1)),
        (Code(KeyCode::Down), Move(1)), (Letter('j'), Move(1)),
        (Code(KeyCode::PageUp), Move(-PAGE_ROWS)), (Code(KeyCode::PageDown), Move(PAGE_ROWS)),
        (Ctrl('u'), Move(-PAGE_ROWS)), (Ctrl('d'), Move(PAGE_ROWS)),
        (Ctrl('b'), Move(-PAGE_ROWS)), (Ctrl('f'), Move(PAGE_ROWS)),
    ]),
    Binding::new("g G", "first row, last row", &[
        (Letter('g'), Move(-ALL_ROWS)), (Code(KeyCode::Home), Move(-ALL_ROWS)),
        (Letter('G'), Move(ALL_ROWS)), (Code(KeyCode::End), Move(ALL_ROWS)),
    ]),
    Binding::new("enter", "open, jump to or switch", &[
        (Code(KeyCode::Enter), Open), (Ctrl('j'), Open),
    ]).in_bar("open", 3),
    Binding::new("v", "this view's next list", &[(Letter('v'), NextList)]).in_bar("next list", 4),
    Binding::new("/", "filter by words", &[(Letter('/'), Filter)]).in_bar("filter", 30),
    Binding::new("< >", "sort by another column", &[
        (Letter('<'), Sort(-1)), (Letter('>'), Sort(1)),
    ]).in_bar("sort", 32),
    Binding::new("i", "invert the order", &[(Letter('i'), Reverse)]),
]);

/// How many rows a mouse event scrolls by, if it is the wheel.
pub fn wheel_rows(mouse: &MouseEvent) -> Option<isize> {
    match mouse.kind {
        MouseEventKind::Scroll(ScrollDirection::Up) => Some(-WHEEL_ROWS),
        MouseEventKind::Scroll(ScrollDirection::Down) => Some(WHEEL_ROWS),
        _ => None,
    }
}

/// A view in which each page has one list with a cursor. Wrap it in [`Tables`] to get a [`View`].
/// The methods that share a name with `View`'s are described there.
pub trait TableView {
    /// Identifies the view's pages. A view with only one page can use `()`.
    type Page: Clone + PartialEq + 'static;

    const NAME: &'static str;
    const SHORT_NAME: &'static str = Self::NAME;
    const ABOUT: &'static str;
    /// The pages that `v` steps through. The view starts on the first.
    const LISTS: &'static [Self::Page];
    const FOLLOWS_TIME: bool = true;
    /// The tables of `diff` whose changes its rows show, under `--baseline`.
    const COMPARED: &'static [&'static str] = &[];

    fn needs(&self, page: &OpenPage<Self::Page>, state: &ViewState) -> Needs;

    fn is_filled(&self, _state: &ViewState) -> bool {
        true
    }

    /// The page's list, before it is filtered and sorted.
    fn table<'a>(&'a self, page: &'a Self::Page, state: &'a ViewState) -> TableData<'a>;

    /// Lays out the list and any panels around it.
    fn draw(&self, buffer: &mut Buffer, area: Rect, list: &List<Self::Page>, _state: &ViewState) {
        list.draw(buffer, area);
    }

    /// Handles Enter on a row whose target is an id or a name. A target that is a route is followed
    /// without calling this.
    fn open(&mut self, _pages: &mut Pages<Self::Page>, _context: &mut Context) -> Outcome {
        Outcome::Handled
    }

    /// Whether the key bar should offer Enter on such a row.
    fn opens(&self, target: &Target) -> bool {
        *target != Target::Nothing
    }

    fn subject(&self, open: &OpenPage<Self::Page>, _state: &ViewState) -> Option<Subject> {
        open.table.selected().subject()
    }

    fn fetch(&mut self, _page: &Self::Page, _session: &mut Session) -> Fetched {
        Fetched::All
    }

    fn key_hints(&self, _page: &Self::Page, _state: &ViewState) -> Vec<KeyHint> {
        Vec::new()
    }

    fn handle_key(
        &mut self,
        _key: Key,
        _pages: &mut Pages<Self::Page>,
        _context: &mut Context,
    ) -> Outcome {
        Outcome::Ignored
    }

    fn follow(
        &mut self,
        _route: Route,
        _pages: &mut Pages<Self::Page>,
        _context: &mut Context,
    ) -> Result<bool> {
        Ok(false)
    }

    fn claims_source(&mut self, _pages: &mut Pages<Self::Page>, _state: &ViewState) -> bool {
        false
    }
}

/// A page, and what the user has done to its list.
pub struct OpenPage<P> {
    pub page: P,
    pub table: TableState,
}

/// One of a view's lists, and the pages that have been opened from it.
pub struct Pages<P> {
    root: OpenPage<P>,
    opened: Vec<OpenPage<P>>,
}

impl<P> Pages<P> {
    pub fn new(page: P) -> Self {
        Self { root: OpenPage { page, table: TableState::default() }, opened: Vec::new() }
    }

    pub fn current(&self) -> &OpenPage<P> {
        self.opened.last().unwrap_or(&self.root)
    }

    pub fn current_mut(&mut self) -> &mut OpenPage<P> {
        self.opened.last_mut().unwrap_or(&mut self.root)
    }

    pub fn push(&mut self, page: P) {
        self.opened.push(OpenPage { page, table: TableState::default() });
    }

    pub fn pop(&mut self) {
        self.opened.pop();
    }

    pub fn return_to_root(&mut self) {
        self.opened.clear();
    }
}

/// A page's list, filtered and sorted, ready to be drawn wherever its view puts it.
pub struct List<'a, P> {
    pub page: &'a P,
    pub data: TableData<'a>,
    pub cursor: usize,
    pub selected: &'a Target,
}

impl<P> List<'_, P> {
    pub fn draw(&self, buffer: &mut Buffer, area: Rect) {
        table::draw(buffer, area, &self.data, Some(self.cursor));
    }
}

/// Makes a [`View`] of a [`TableView`].
pub struct Tables<V: TableView> {
    pub view: V,
    pages: Pages<V::Page>,
    is_typing: bool,
    /// How many pages were open when a route from another view had been followed.
    entry_depth: Option<usize>,
}

impl<V: TableView + 'static> Tables<V> {
    pub fn new(view: V) -> Self {
        Self { view, pages: Pages::new(V::LISTS[0].clone()), is_typing: false, entry_depth: None }
    }

    pub fn boxed(view: V) -> Box<dyn View> {
        Box::new(Self::new(view))
    }
}

impl<V: TableView> Tables<V> {
    pub fn table(&self) -> &TableState {
        &self.pages.current().table
    }

    fn table_mut(&mut self) -> &mut TableState {
        &mut self.pages.current_mut().table
    }

    fn act(&mut self, action: Action, context: &mut Context) -> Outcome {
        match action {
            Move(rows) => self.table_mut().move_by(rows),
            Open => return self.open_selected(context),
            NextList => return self.next_list(),
            Filter => {
                self.is_typing = true;
                self.table_mut().release_cursor();
            }
            Sort(step) => self.table_mut().sort_by_next(step),
            Reverse => self.table_mut().reverse(),
        }
        Outcome::Handled
    }

    fn open_selected(&mut self, context: &mut Context) -> Outcome {
        match self.table().selected() {
            Target::Nothing => Outcome::Handled,
            Target::Route(route) => Outcome::Go(*route),
            Target::Id(_) | Target::Name(_) => self.view.open(&mut self.pages, context),
        }
    }

    fn next_list(&mut self) -> Outcome {
        if V::LISTS.len() == 1 {
            return Outcome::Handled;
        }
        let current = V::LISTS.iter().position(|page| *page == self.pages.root.page).unwrap_or(0);
        self.pages = Pages::new(V::LISTS[(current + 1) % V::LISTS.len()].clone());
        Outcome::Refetch
    }
}

impl<V: TableView> View for Tables<V> {
    fn name(&self) -> &'static str {
        V::NAME
    }

    fn about(&self) -> &'static str {
        V::ABOUT
    }

    fn short_name(&self) -> &'static str {
        V::SHORT_NAME
    }

    fn is_filled(&self, state: &ViewState) -> bool {
        self.view.is_filled(state)
    }

    fn needs(&self, state: &ViewState) -> Needs {
        self.view.needs(self.pages.current(), state)
    }

    fn fetch(&mut self, session: &mut Session, _state: &ViewState, elapsed: Duration) -> Fetched {
        self.table_mut().let_time_pass(elapsed);
        self.view.fetch(&self.pages.current().page, session)
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, state: &ViewState) {
        let OpenPage { page, table } = self.pages.current_mut();
        let mut data = self.view.table(page, state);
        state.comparison.iter().for_each(|comparison| data.add_changes(comparison, V::COMPARED));
        table.arrange(&mut data);
        let list = List { page, data, cursor: table.cursor(), selected: table.selected() };
        if area.height < LEAST_HEIGHT_FOR_PANELS || area.width < LEAST_WIDTH_FOR_PANELS {
            list.draw(buffer, area);
        } else {
            self.view.draw(buffer, area, &list, state);
        }
    }

    fn key_hints(&self, state: &ViewState) -> Vec<KeyHint> {
        let mut hints = KEYS.hints(|action| match action {
            Open => self.view.opens(self.table().selected()),
            NextList => V::LISTS.len() > 1,
            Sort(_) => self.table().is_sortable(),
            _ => true,
        });
        hints.extend(self.view.key_hints(&self.pages.current().page, state));
        hints
    }

    fn handle_key(&mut self, key: Key, context: &mut Context) -> Result<Outcome> {
        if filter_text::edit(&mut self.pages.current_mut().table.filter, &mut self.is_typing, key) {
            return Ok(Outcome::Handled);
        }
        Ok(match KEYS.action(key) {
            Some(action) => self.act(action, context),
            None => self.view.handle_key(key, &mut self.pages, context),
        })
    }

    fn handle_mouse(&mut self, mouse: &MouseEvent, _context: &mut Context) -> Outcome {
        let Some(rows) = wheel_rows(mouse) else { return Outcome::Ignored };
        self.table_mut().move_by(rows);
        Outcome::Handled
    }

    fn can_go_back(&self) -> bool {
        !self.pages.opened.is_empty() || !self.table().filter.is_empty()
    }

    fn go_back(&mut self) -> Outcome {
        if !self.table().filter.is_empty() {
            self.table_mut().filter.clear();
            Outcome::Handled
        } else if self.entry_depth.take_if(|depth| *depth >= self.pages.opened.len()).is_some() {
            self.pages.pop();
            Outcome::Ignored
        } else if self.pages.opened.pop().is_some() {
            Outcome::Refetch
        } else if self.table_mut().release_cursor() {
            Outcome::Handled
        } else {
            Outcome::Ignored
        }
    }

    fn follow(&mut self, route: Route, context: &mut Context) -> Result<bool> {
        let is_shown_here = self.view.follow(route, &mut self.pages, context)?;
        if is_shown_here && !context.is_current_view {
            self.entry_depth = Some(self.pages.opened.len());
        }
        Ok(is_shown_here)
    }

    fn subject(&self, state: &ViewState) -> Option<Subject> {
        self.view.subject(self.pages.current(), state)
    }

    fn leave(&mut self) {
        (self.is_typing, self.entry_depth) = (false, None);
    }

    fn claims_source(&mut self, state: &ViewState) -> bool {
        self.view.claims_source(&mut self.pages, state)
    }

    fn follows_time(&self) -> bool {
        V::FOLLOWS_TIME
    }

    fn typed_filter(&self) -> Option<&str> {
        self.is_typing.then_some(&self.table().filter)
    }

    fn headings(&self) -> &[Heading] {
        self.table().headings()
    }
}
