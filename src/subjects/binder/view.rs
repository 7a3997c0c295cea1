//! Binder calls by client and server, and the slowest of the selected pair.
//!
//! ```text
//! ┌ Binder calls ─┐
//! ┌ By method ────┐
//! ┌ Slowest ──────┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::columns;
use super::sums::{Binder, BinderRow, SlowCall};
use crate::model::Query;
use crate::ui::route::{ProcessKey, Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_top;
use crate::ui::widgets::table;

pub struct BinderView;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Pairs,
    Slowest { pair: u64 },
}

impl TableView for BinderView {
    type Page = Page;

    // The tab is not named "Binder", because the key B clears the baseline.
    const NAME: &'static str = "Calls";
    const ABOUT: &'static str = "Binder calls between processes, by method";
    const COMPARED: &'static [&'static str] = &["binder"];
    const LISTS: &'static [Page] = &[Page::Pairs];

    fn is_filled(&self, state: &ViewState) -> bool {
        state.snapshot.has_any::<Binder>()
    }

    fn needs(&self, _page: &OpenPage<Page>, _state: &ViewState) -> Needs {
        Needs { query: Query::of::<Binder>(), ..Needs::default() }
    }

    fn table<'a>(&self, page: &Page, state: &'a ViewState) -> TableData<'a> {
        match *page {
            Page::Pairs => pair_table(state, state.snapshot.rows::<Binder>()),
            Page::Slowest { pair } => slowest_table(state, find(state, pair)),
        }
    }

    fn open(&mut self, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        if let Some(pair) = pages.current().table.selected().id() {
            pages.push(Page::Slowest { pair });
        }
        Outcome::Handled
    }

    fn subject(&self, open: &OpenPage<Page>, state: &ViewState) -> Option<Subject> {
        match open.table.selected() {
            &Target::Id(pair) => Some(wait_of(find(state, pair)?.slowest.first()?)),
            other => other.subject(),
        }
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        let tallest = area.height * 2 / 5;
        match *list.page {
            Page::Pairs => {
                let height = table::height_for(list.data.rows.len().max(1), tallest);
                list.draw(buffer, take_top(&mut area, height));
                let pair = list.selected.id().and_then(|pair| find(state, pair));
                let methods = method_table(pair);
                if !methods.rows.is_empty() {
                    let height = table::height_for(methods.rows.len(), area.height / 2);
                    table::draw(buffer, take_top(&mut area, height), &methods, None);
                }
                table::draw(buffer, area, &slowest_table(state, pair), None);
            }
            Page::Slowest { pair } => {
                if let Some(pair) = find(state, pair) {
                    let summary = pair_table(state, std::slice::from_ref(pair));
                    let place = take_top(&mut area, table::height_for(1, tallest));
                    table::draw(buffer, place, &summary, None);
                }
                list.draw(buffer, area);
            }
        }
    }
}

fn row_of(pair: &BinderRow) -> Row {
    Row::new((pair.client.id, pair.server.id, pair.is_one_way))
}

fn find(state: &ViewState, key: u64) -> Option<&BinderRow> {
    state.snapshot.rows::<Binder>().iter().find(|pair| row_of(pair).key == key)
}

fn wait_of(call: &SlowCall) -> Subject {
    Subject::wait(call.client_thread.id, &(call.start..call.start + call.ns))
}

fn pair_table<'a>(state: &ViewState, pairs: &'a [BinderRow]) -> TableData<'a> {
    // With no call to show, Enter leads to the client.
    let row_for = |pair: &&BinderRow| {
        let (row, client) = (row_of(pair), pair.client.id);
        let target = match pair.slowest.is_empty() {
            true => {
                Target::Route(Route::Process(ProcessKey { pid: client.tid, born: client.born }))
            }
            false => Target::Id(row.key),
        };
        row.standing_for(target)
    };
    let is_traced = state.snapshot.traces("/binder_transaction");
    TableData::new(format!("Binder calls, {}", state.period()), columns::pairs(), pairs, row_for)
        .sorted_by("total")
        .or_because(state.why_no("binder calls", is_traced))
}

fn method_table(pair: Option<&BinderRow>) -> TableData<'_> {
    let rows = pair.into_iter().flat_map(|pair| pair.methods.iter().map(move |it| (pair, it)));
    let named = rows.filter(|(_, it)| it.names.method.is_some() || it.names.made_in.is_some());
    TableData::new("By method", columns::methods(), named, |(_, it)| {
        Row::new((&it.names.method, &it.names.made_in))
    })
}

fn slowest_table<'a>(state: &ViewState, pair: Option<&'a BinderRow>) -> TableData<'a> {
    let calls = pair.into_iter().flat_map(|pair| &pair.slowest);
    TableData::new("Slowest", columns::slowest(state.playhead.start), calls, |call| {
        Row::new((call.start, call.client_thread.id))
            .standing_for(Target::Route(Route::Timeline(wait_of(call))))
    })
    .sorted_by("took")
    .or_because("None has had a reply in this window.")
}
