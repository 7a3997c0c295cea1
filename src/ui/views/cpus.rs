//! Each CPU, and who ran on the chosen one.
//!
//! ```text
//! ┌ heat map, if the CPUs don't all fit ┐
//! ┌ CPUs ───────────────────────────────┐
//! ┌ Threads on CPU 2 ───────────────────┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::frequencies;
use crate::columns;
use crate::model::{CpuRow, Query};
use crate::ui::route::{Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_top;
use crate::ui::widgets::{heat_map, table};

pub struct Cpus;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Cpus,
    Threads { cpu: u16 },
    Clusters,
    Frequencies { cpu: u16 },
}

impl TableView for Cpus {
    type Page = Page;

    const NAME: &'static str = "CPUs";
    const ABOUT: &'static str = "Load, run-queue waits, frequencies and hardware counters";
    const LISTS: &'static [Page] = &[Page::Cpus, Page::Clusters];

    fn is_filled(&self, state: &ViewState) -> bool {
        state.playhead.has_time()
    }

    fn needs(&self, open: &OpenPage<Page>, _state: &ViewState) -> Needs {
        let cpu = match open.page {
            Page::Cpus => cpu_of(open.table.selected()),
            Page::Threads { cpu } => Some(cpu),
            Page::Clusters | Page::Frequencies { .. } => {
                let query = Query { frequencies: true, counters: true, ..Query::default() };
                return Needs { query, ..Needs::default() };
            }
        };
        Needs { query: Query { cpu, ..Query::default() }, ..Needs::default() }
    }

    fn table<'a>(&self, page: &Page, state: &'a ViewState) -> TableData<'a> {
        let offline = |title| TableData::empty(title, "This CPU is offline.");
        match *page {
            Page::Cpus => table_of(state, &state.snapshot.cpus),
            Page::Clusters => frequencies::cluster_table(state),
            Page::Threads { cpu } => {
                find(state, cpu).map_or_else(|| offline("Threads"), |row| thread_table(state, row))
            }
            Page::Frequencies { cpu } => {
                find(state, cpu).map_or_else(|| offline("Frequencies"), frequencies::step_table)
            }
        }
    }

    fn open(&mut self, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        if let Some(cpu) = cpu_of(pages.current().table.selected()) {
            let is_cluster = pages.current().page == Page::Clusters;
            pages.push(if is_cluster { Page::Frequencies { cpu } } else { Page::Threads { cpu } });
        }
        Outcome::Handled
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        if *list.page == Page::Clusters {
            let selected = cpu_of(list.selected).and_then(|cpu| find(state, cpu));
            let height = table::height_for(list.data.rows.len().max(1), area.height / 2);
            list.draw(buffer, take_top(&mut area, height));
            return frequencies::draw_details(buffer, area, selected, state);
        }
        if *list.page != Page::Cpus {
            return list.draw(buffer, area);
        }
        let cpus = &state.snapshot.cpus;
        let selected = cpu_of(list.selected);
        if table::height_for(cpus.len(), u16::MAX) > area.height * 2 / 3 {
            let height = heat_map::height(cpus.len(), area.width).min(area.height / 3);
            heat_map::draw(buffer, take_top(&mut area, height), cpus, selected);
        }
        let Some(cpu) = cpus.iter().find(|row| Some(row.cpu) == selected) else {
            return list.draw(buffer, area);
        };
        let height = table::height_for(cpus.len(), area.height * 2 / 3);
        list.draw(buffer, take_top(&mut area, height));
        table::draw(buffer, area, &thread_table(state, cpu), None);
    }
}

fn find(state: &ViewState, cpu: u16) -> Option<&CpuRow> {
    state.snapshot.cpus.iter().find(|row| row.cpu == cpu)
}

fn cpu_of(target: &Target) -> Option<u16> {
    target.id()?.try_into().ok()
}

pub fn table_of<'a>(state: &'a ViewState, cpus: &'a [CpuRow]) -> TableData<'a> {
    let title = format!("CPUs, {}", state.period());
    let row_for = |row: &&CpuRow| Row::new(row.cpu).standing_for(Target::Id(row.cpu.into()));
    TableData::new(title, columns::cpus::cpus(&state.snapshot), cpus, row_for)
        .sorted_by("cpu")
        .with_footer(columns::cpus::footnote(&state.snapshot).unwrap_or_default())
        .or_because("This source says nothing of CPUs.")
}

fn thread_table<'a>(state: &'a ViewState, cpu: &'a CpuRow) -> TableData<'a> {
    let title = format!("Threads on CPU {}", cpu.cpu);
    let columns = columns::cpus::top_threads(cpu);
    let has_counters = columns::cpus::has_thread_counters(cpu);
    let row_for = |thread: &columns::cpus::Runner| {
        let subject = Subject::Thread { tid: thread.tid, born: None };
        Row::new(thread.tid).standing_for(Target::Route(Route::Why(subject)))
    };
    TableData::new(title, columns, columns::cpus::runners_of(cpu), row_for)
        .with_footer(if has_counters { "counters are the thread's on all CPUs" } else { "" })
        .or_because(state.why_no("running threads", state.snapshot.traces("/sched_switch")))
}
