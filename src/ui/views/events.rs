//! The latest events, their rates, and the kernel's list of tracepoints.
//!
//! ```text
//! ┌ Events by rate ──────────────┐
//! ┌ Latest events ───────────────┐
//! ┌ The selected event, in full ─┐
//! ```

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::columns::events::{self, EventCount};
use crate::columns::{Columns, Unit, Value};
use crate::event::text::lossy;
use crate::model::Snapshot;
use crate::session::TailLine;
use crate::source::live::Request;
use crate::ui::route::{Route, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::theme::PLAIN;
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::{take_bottom, take_top};
use crate::ui::widgets::text::{LineWriter, wrap};
use crate::ui::widgets::{panel, table};

pub struct Events;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Tail,
    Rates,
    Tracepoints,
}

impl TableView for Events {
    type Page = Page;

    const NAME: &'static str = "Events";
    const ABOUT: &'static str = "The latest events, and which ones are traced";
    const LISTS: &'static [Page] = &[Page::Tail, Page::Rates, Page::Tracepoints];

    fn is_filled(&self, state: &ViewState) -> bool {
        state.has_events()
    }

    fn needs(&self, open: &OpenPage<Page>, _state: &ViewState) -> Needs {
        // A tail requires decoding and formatting events, so only the page that lists events asks
        // for one.
        Needs {
            tail: (open.page == Page::Tail).then(|| open.table.filter.clone()),
            catalogue: open.page == Page::Tracepoints,
            ..Needs::default()
        }
    }

    fn table<'a>(&self, page: &Page, state: &'a ViewState) -> TableData<'a> {
        match page {
            Page::Tail => tail_table(state),
            Page::Rates => rate_table(state),
            Page::Tracepoints => tracepoint_table(state),
        }
    }

    fn open(&mut self, pages: &mut Pages<Page>, context: &mut Context) -> Outcome {
        let open = pages.current();
        let Target::Name(event) = open.table.selected().clone() else { return Outcome::Handled };
        if open.page == Page::Tracepoints {
            let switch_on = !is_enabled(&context.state.snapshot, &event);
            context.session.request(Request::Switch(event, switch_on));
        } else {
            *pages = Pages::new(Page::Tail);
            pages.current_mut().table.filter = event;
        }
        Outcome::Refetch
    }

    fn follow(
        &mut self,
        route: Route,
        pages: &mut Pages<Page>,
        context: &mut Context,
    ) -> Result<bool> {
        let Route::Moment(ts) = route else { return Ok(false) };
        context.session.seek(ts)?;
        *pages = Pages::new(Page::Tail);
        Ok(true)
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        if *list.page == Page::Tail {
            let height = table::height_for(state.snapshot.events.len(), area.height * 3 / 10);
            table::draw(buffer, take_top(&mut area, height), &rate_table(state).in_order(), None);
            if let Some(line) = state.tail.get(list.cursor).filter(|_| area.height >= 10) {
                draw_whole_event(buffer, take_bottom(&mut area, 4), line);
            }
        }
        list.draw(buffer, area);
    }
}

/// The table cuts most lines short, so the selected one is given whole.
fn draw_whole_event(buffer: &mut Buffer, area: Rect, line: &TailLine) {
    let thread = lossy(line.comm.bytes());
    let title =
        format!("{} in {thread}-{} on CPU {}", line.event, line.record.tid, line.record.cpu);
    let mut inner = panel::draw(buffer, area, &title, "", false);
    for text in wrap(&line.text, inner.width.into()) {
        LineWriter::new(buffer, take_top(&mut inner, 1)).write(&text, PLAIN);
    }
}

fn rate_table(state: &ViewState) -> TableData<'_> {
    let title = format!("Events by rate, {}", state.period());
    let row_for = |row: &EventCount| Row::new(row.name).standing_for(Target::Name(row.name.into()));
    TableData::new(
        title,
        events::rates(&state.snapshot),
        events::counts_of(&state.snapshot),
        row_for,
    )
    .sorted_by("/s")
    .or_because(state.why_no("events", false))
}

fn tail_table(state: &ViewState) -> TableData<'_> {
    let mut columns = Columns::<&TailLine>::default();
    columns.add("at", Unit::Clock(6), |line| state.since_start(line.record.ts)).rank(1);
    columns.add("cpu", Unit::Id, |line| u64::from(line.record.cpu)).rank(3);
    columns.add("tid", Unit::Id, |line| Value::id(Some(line.record.tid))).rank(4);
    columns.add("thread", Unit::Text, |line| lossy(line.comm.bytes())).width(9).stretch(1).rank(2);
    columns.add("event", Unit::Text, |line| short_name(&line.event)).width(14).stretch(2);
    columns.add("text", Unit::Text, |line| &*line.text).width(24).stretch(12);

    let is_paused = state.tail.last().is_some_and(|line| line.is_ahead);
    let title = if is_paused { "Events around this moment" } else { "Latest events" };
    let mut data = TableData::new(title, columns, &state.tail, |line| {
        let key = (line.record.ts, line.record.cpu, &line.event, &line.text);
        Row::new(key).faint_if(line.is_ahead)
    });
    data.home_row = state.tail.iter().rposition(|line| !line.is_ahead);
    // The session filters far more events than the tail holds.
    data.is_prefiltered = true;
    if state.snapshot.events.is_empty() {
        data.or_because(state.why_no("events", false))
    } else {
        data.or_because("No recent event matches.")
    }
}

/// Leaves out the event's group, unless the name says nothing without it.
fn short_name(event: &str) -> &str {
    let name = event.rsplit('/').next().unwrap_or_default();
    if name.len() < 6 || name == "tracing_mark_write" { event } else { name }
}

fn is_enabled(snapshot: &Snapshot, event: &str) -> bool {
    snapshot.enabled.iter().flatten().any(|enabled| enabled == event)
}

fn tracepoint_table(state: &ViewState) -> TableData<'_> {
    let snapshot = &state.snapshot;
    let rate = |event: &&String| {
        if !is_enabled(snapshot, event) {
            return None;
        }
        let row = snapshot.events.iter().find(|row| row.name == **event);
        snapshot.per_second(row.map_or(0, |row| row.count))
    };
    let mut columns = Columns::<&String>::default();
    columns
        .add("on", Unit::Text, |event| if is_enabled(snapshot, event) { "on" } else { "" })
        .width(2);
    columns.add("event", Unit::Text, |event| event.as_str()).width(20).stretch(1);
    columns.add("/s", Unit::Count, rate).rank(1);

    let why_empty = if state.is_local {
        state.why_no("tracepoints", false)
    } else {
        "Tracepoints can be switched only on this machine, live.".into()
    };
    let row_for = |event: &&String| Row::new(event).standing_for(Target::Name(event.to_string()));
    TableData::new("The kernel's tracepoints", columns, &state.catalogue, row_for)
        .sorted_by("event")
        .with_footer("enter switches one, / searches")
        .or_because(why_empty)
}
