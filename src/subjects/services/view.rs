//! Listening sockets, with the clients and the slowest answers of the selected one.
//!
//! ```text
//! ┌ Services ─────┐
//! ┌ Clients ──────┐
//! ┌ Slowest ──────┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::columns;
use super::sums::{ServiceRow, Services};
use crate::model::{Outlier, Query};
use crate::track::TaskId;
use crate::ui::route::{ProcessKey, Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_top;
use crate::ui::widgets::table;

pub struct ServicesView;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    All,
    Slowest { service: u64 },
}

impl TableView for ServicesView {
    type Page = Page;

    const NAME: &'static str = "Services";
    const ABOUT: &'static str = "Response times of each listening socket";
    const COMPARED: &'static [&'static str] = &["services"];
    const LISTS: &'static [Page] = &[Page::All];

    /// A live run has none until the view is opened.
    fn is_filled(&self, state: &ViewState) -> bool {
        state.snapshot.has_any::<Services>() || state.is_local && !state.is_proc_only()
    }

    fn needs(&self, open: &OpenPage<Page>, state: &ViewState) -> Needs {
        let explained = match open.page {
            Page::All => None,
            Page::Slowest { service } => {
                find(state, service).and_then(|row| Some(row.answers.worst.first()?.tid))
            }
        };
        Needs { query: Query::of::<Services>(), sockets: true, explained, ..Needs::default() }
    }

    fn table<'a>(&self, page: &Page, state: &'a ViewState) -> TableData<'a> {
        match *page {
            Page::All => service_table(state, state.snapshot.rows::<Services>()),
            Page::Slowest { service } => slowest_table(state, find(state, service)),
        }
    }

    fn open(&mut self, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        if let Some(service) = pages.current().table.selected().id() {
            pages.push(Page::Slowest { service });
        }
        Outcome::Handled
    }

    fn subject(&self, open: &OpenPage<Page>, state: &ViewState) -> Option<Subject> {
        match open.table.selected() {
            &Target::Id(service) => Some(answer_of(find(state, service)?.answers.worst.first()?)),
            other => other.subject(),
        }
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        let tallest = area.height * 2 / 5;
        match *list.page {
            Page::All => {
                let height = table::height_for(list.data.rows.len().max(1), tallest);
                list.draw(buffer, take_top(&mut area, height));
                let service = list.selected.id().and_then(|service| find(state, service));
                let clients = client_table(service);
                let height = table::height_for(clients.rows.len().max(1), area.height / 2);
                table::draw(buffer, take_top(&mut area, height), &clients, None);
                table::draw(buffer, area, &slowest_table(state, service), None);
            }
            Page::Slowest { service } => {
                if let Some(service) = find(state, service) {
                    let summary = service_table(state, std::slice::from_ref(service));
                    let place = take_top(&mut area, table::height_for(1, tallest));
                    table::draw(buffer, place, &summary, None);
                }
                list.draw(buffer, area);
            }
        }
    }
}

fn row_of(service: &ServiceRow) -> Row {
    Row::new((service.process.as_ref().map(|it| it.id), &service.address))
}

fn find(state: &ViewState, key: u64) -> Option<&ServiceRow> {
    state.snapshot.rows::<Services>().iter().find(|service| row_of(service).key == key)
}

fn answer_of(answer: &Outlier) -> Subject {
    Subject::wait(
        TaskId { tid: answer.tid, born: answer.born },
        &(answer.ts - answer.ns..answer.ts),
    )
}

fn service_table<'a>(state: &ViewState, services: &'a [ServiceRow]) -> TableData<'a> {
    // With no answer to show, Enter leads to the process.
    let row_for = |service: &&ServiceRow| {
        let row = row_of(service);
        let target = match service.process.as_ref().filter(|_| service.answers.worst.is_empty()) {
            Some(it) => {
                Target::Route(Route::Process(ProcessKey { pid: it.id.tid, born: it.id.born }))
            }
            None => Target::Id(row.key),
        };
        row.standing_for(target)
    };
    let why_none = match state.snapshot.traces("/tcp_send") {
        false if !state.is_local => {
            "This trace has no sockets. Record with --pid or --sockets.".into()
        }
        is_traced => state.why_no("services", is_traced),
    };
    TableData::new(format!("Services, {}", state.period()), columns::services(), services, row_for)
        .sorted_by("max")
        .or_because(why_none)
}

fn client_table(service: Option<&ServiceRow>) -> TableData<'_> {
    let clients = service.into_iter().flat_map(|service| &service.clients);
    TableData::new("Clients", columns::clients(), clients, |it| Row::new((it.process, &it.name)))
        .sorted_by("total")
        .or_because("None is known in this window.")
}

fn slowest_table<'a>(state: &ViewState, service: Option<&'a ServiceRow>) -> TableData<'a> {
    let answers = service.into_iter().flat_map(|service| &service.answers.worst);
    TableData::new("Slowest answers", columns::slowest(state.playhead.start), answers, |answer| {
        Row::new((answer.ts, answer.tid))
            .standing_for(Target::Route(Route::Timeline(answer_of(answer))))
    })
    .sorted_by("took")
    .or_because("It has answered nothing in this window.")
}
