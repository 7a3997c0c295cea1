//! Each disk, and the selected one in detail.
//!
//! ```text
//! ┌ Disks ───────────────────────────────┐
//! ┌ Histogram ─┐┌ Issued by ─────────────┐
//! │            │┌ Slowest ───────────────┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::columns;
use super::sums::{DiskRow, Disks, traced_ns};
use crate::model::Query;
use crate::ui::route::{ProcessKey, Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::{take_left, take_top};
use crate::ui::widgets::{histogram, table};

const NONE_COMPLETED: &str = "None completed in this window.";

pub struct DisksView;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Disks,
    Slowest { device: u64 },
}

impl TableView for DisksView {
    type Page = Page;

    const NAME: &'static str = "Disks";
    const ABOUT: &'static str = "Requests and their latency on each disk";
    const COMPARED: &'static [&'static str] = &["disks"];
    const LISTS: &'static [Page] = &[Page::Disks];

    fn is_filled(&self, state: &ViewState) -> bool {
        traced_ns(|event| state.snapshot.traced_ns(event)).is_some()
    }

    fn needs(&self, _page: &OpenPage<Page>, _state: &ViewState) -> Needs {
        Needs { query: Query { processes: true, ..Query::of::<Disks>() }, ..Needs::default() }
    }

    fn table<'a>(&self, page: &Page, state: &'a ViewState) -> TableData<'a> {
        match *page {
            Page::Disks => disk_table(state, state.snapshot.rows::<Disks>()),
            Page::Slowest { device } => slowest_table(state, find(state, device)),
        }
    }

    fn open(&mut self, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        if let Some(device) = pages.current().table.selected().id() {
            pages.push(Page::Slowest { device });
        }
        Outcome::Handled
    }

    fn subject(&self, open: &OpenPage<Page>, state: &ViewState) -> Option<Subject> {
        match open.table.selected() {
            &Target::Id(device) => {
                Some(Subject::stall(find(state, device)?.latency.worst.first()?))
            }
            request => request.subject(),
        }
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        let tallest = area.height * 9 / 20;
        match *list.page {
            Page::Disks => {
                let Some(disk) = list.selected.id().and_then(|device| find(state, device)) else {
                    return list.draw(buffer, area);
                };
                list.draw(
                    buffer,
                    take_top(&mut area, table::height_for(list.data.rows.len(), tallest)),
                );
                draw_histogram_and_issuers(buffer, &mut area, state, disk);
                table::draw(buffer, area, &slowest_table(state, Some(disk)), None);
            }
            Page::Slowest { device } => {
                if let Some(disk) = find(state, device) {
                    let summary = disk_table(state, std::slice::from_ref(disk));
                    table::draw(
                        buffer,
                        take_top(&mut area, table::height_for(1, tallest)),
                        &summary,
                        None,
                    );
                    draw_histogram_and_issuers(buffer, &mut area, state, disk);
                }
                list.draw(buffer, area);
            }
        }
    }
}

fn find(state: &ViewState, device: u64) -> Option<&DiskRow> {
    state.snapshot.rows::<Disks>().iter().find(|row| u64::from(row.device) == device)
}

/// Leaves in `area` the room for the slowest requests.
fn draw_histogram_and_issuers(
    buffer: &mut Buffer,
    area: &mut Rect,
    state: &ViewState,
    disk: &DiskRow,
) {
    let title = format!("{}, by length", disk.name);
    let lengths = histogram::table(title, Some(&disk.latency.histogram), area.height);
    table::draw(buffer, take_left(area, area.width / 3), &lengths.or_because(NONE_COMPLETED), None);

    let issuers = columns::issuers_of(&state.snapshot, disk);
    let issuers = TableData::new("Issued by", columns::issuers(), issuers, |it| {
        Row::new(ProcessKey::of(it.process))
    });
    let place = take_top(area, table::height_for(issuers.rows.len(), area.height / 2));
    table::draw(buffer, place, &issuers.or_because("Nobody in this window."), None);
}

fn disk_table<'a>(state: &'a ViewState, rows: &'a [DiskRow]) -> TableData<'a> {
    let row_for = |row: &&DiskRow| {
        Row::new(row.device)
            .standing_for(Target::Id(row.device.into()))
            .faint_if(row.in_flight_ns == 0)
    };
    let is_traced = traced_ns(|event| state.snapshot.traced_ns(event)).is_some();
    TableData::new(
        format!("Disks, {}", state.period()),
        columns::disks(&state.snapshot),
        rows,
        row_for,
    )
    .sorted_by("depth")
    .or_because(state.why_no("disk requests", is_traced))
}

fn slowest_table<'a>(state: &ViewState, disk: Option<&'a DiskRow>) -> TableData<'a> {
    let cases = disk.into_iter().flat_map(|row| &row.latency.worst);
    TableData::new("Slowest", columns::slowest(state.playhead.start), cases, |case| {
        Row::new((case.ts, case.ns))
            .standing_for(Target::Route(Route::Timeline(Subject::stall(case))))
    })
    .sorted_by("took")
    .or_because(NONE_COMPLETED)
}
