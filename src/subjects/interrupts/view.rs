//! Each interrupt, and the selected one on each CPU. They are timed while this view is open.
//!
//! ```text
//! ┌ Interrupts ──────────────────────────┐
//! ┌ On each CPU ─────┐┌ Longest ─────────┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::columns;
use super::sums::{InterruptRow, Interrupts};
use crate::columns::{Unit, stalls, units};
use crate::event::text::lossy;
use crate::model::{Outlier, Query};
use crate::ui::route::{Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::{take_left, take_top};
use crate::ui::widgets::table;

pub struct InterruptsView;

#[derive(Clone, PartialEq, Eq)]
pub enum Page {
    All,
    Longest { key: String },
}

impl TableView for InterruptsView {
    type Page = Page;

    const NAME: &'static str = "Interrupts";
    const ABOUT: &'static str = "Rates and times of interrupts and softirqs";
    const COMPARED: &'static [&'static str] = &["interrupts"];
    const SHORT_NAME: &'static str = "IRQs";
    const LISTS: &'static [Page] = &[Page::All];

    fn is_filled(&self, state: &ViewState) -> bool {
        state.is_local || state.snapshot.has_any::<Interrupts>()
    }

    fn needs(&self, _page: &OpenPage<Page>, _state: &ViewState) -> Needs {
        let query = Query::of::<Interrupts>();
        Needs { query, timed_interrupts: true, ..Needs::default() }
    }

    fn table<'a>(&self, page: &Page, state: &'a ViewState) -> TableData<'a> {
        match page {
            Page::All => interrupt_table(state, &state.snapshot.rows::<Interrupts>().list),
            Page::Longest { key } => longest_table(state, find(state, key)),
        }
    }

    fn open(&mut self, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        if let Target::Name(key) = pages.current().table.selected().clone() {
            pages.push(Page::Longest { key });
        }
        Outcome::Handled
    }

    fn subject(&self, open: &OpenPage<Page>, state: &ViewState) -> Option<Subject> {
        match open.table.selected() {
            Target::Name(key) => Some(Subject::stall(find(state, key)?.longest.first()?)),
            case => case.subject(),
        }
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        let ((Page::Longest { key }, _) | (_, Target::Name(key))) = (list.page, list.selected)
        else {
            return list.draw(buffer, area);
        };
        let Some(interrupt) = find(state, key) else { return list.draw(buffer, area) };
        let tallest = area.height * 3 / 5;
        if *list.page == Page::All {
            list.draw(
                buffer,
                take_top(&mut area, table::height_for(list.data.rows.len(), tallest)),
            );
        } else {
            let summary = interrupt_table(state, std::slice::from_ref(interrupt));
            table::draw(buffer, take_top(&mut area, table::height_for(1, tallest)), &summary, None);
        }
        let half = area.width / 2;
        table::draw(buffer, take_left(&mut area, half), &cpu_table(state, interrupt), None);
        if *list.page == Page::All {
            table::draw(buffer, area, &longest_table(state, Some(interrupt)), None);
        } else {
            list.draw(buffer, area);
        }
    }
}

/// A device may give its interrupt the name of a softirq.
fn key_of(row: &InterruptRow) -> String {
    format!("{} {}", row.is_soft, row.name)
}

fn find<'a>(state: &'a ViewState, key: &str) -> Option<&'a InterruptRow> {
    state.snapshot.rows::<Interrupts>().list.iter().find(|row| key_of(row) == key)
}

fn order(state: &ViewState) -> &'static str {
    if state.snapshot.rows::<Interrupts>().traced_ns.is_some() { "total" } else { "/s" }
}

fn interrupt_table<'a>(state: &'a ViewState, rows: &'a [InterruptRow]) -> TableData<'a> {
    let snapshot = &state.snapshot;
    let row_for =
        |row: &&InterruptRow| Row::new(key_of(row)).standing_for(Target::Name(key_of(row)));
    let footer = match snapshot.rows::<Interrupts>().traced_ns {
        Some(ns) if ns < snapshot.window_ns => format!("timed for {}", units::duration(ns)),
        Some(_) => String::new(),
        None if state.is_local => "counted by /proc, and not timed".into(),
        None => "counted by /proc; record with --interrupts to time them".into(),
    };
    TableData::new(
        format!("Interrupts, {}", state.period()),
        columns::interrupts(snapshot),
        rows,
        row_for,
    )
    .sorted_by(order(state))
    .with_footer(footer)
    .or_because(state.why_no("interrupts", snapshot.has_any::<Interrupts>()))
}

fn cpu_table<'a>(state: &'a ViewState, interrupt: &'a InterruptRow) -> TableData<'a> {
    let columns = columns::cpus(&state.snapshot);
    TableData::new("On each CPU", columns, &interrupt.by_cpu, |row| Row::new(row.0))
        .sorted_by(if interrupt.longest.is_empty() { "/s" } else { "total" })
        .in_order()
}

fn longest_table<'a>(state: &ViewState, interrupt: Option<&'a InterruptRow>) -> TableData<'a> {
    let cases = interrupt.into_iter().flat_map(|row| &row.longest);
    let mut columns = stalls::worst(state.playhead.start);
    let thread =
        |case: &&Outlier| if case.tid == 0 { "(idle)".into() } else { lossy(case.comm.bytes()) };
    columns.redefine("thread", Unit::Text, thread).retitle("interrupted").width(12);
    columns.titled("cpu").rank(2);
    columns.titled("tid").rank(3);
    TableData::new("Longest", columns, cases, |case| {
        Row::new((case.ts, case.cpu))
            .standing_for(Target::Route(Route::Timeline(Subject::stall(case))))
    })
    .sorted_by("took")
    .or_because("It was counted, and not timed.")
}
