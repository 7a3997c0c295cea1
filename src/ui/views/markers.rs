//! Counters and slices. The GPU view has those of GPU and display drivers, and the Slices view those of programs.
//!
//! ```text
//! ┌ Counters ─┐
//! ┌ Markers ──┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::columns::{self, Columns};
use crate::event::text::counted;
use crate::model::{CounterRow, MarkerRow, Query, Slices, Snapshot, Writer};
use crate::track::NameId;
use crate::ui::route::{Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_top;
use crate::ui::widgets::table;

pub struct Markers<const OF_DRIVERS: bool>;

pub type Gpu = Markers<true>;
pub type ProgramSlices = Markers<false>;

impl<const OF_DRIVERS: bool> Markers<OF_DRIVERS> {
    const WRITER: Writer = if OF_DRIVERS { Writer::Driver } else { Writer::Program };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Markers,
    Counters,
    /// The writers of one family of slices, and the slices nested within that family.
    Tree(NameId),
}

impl<const OF_DRIVERS: bool> TableView for Markers<OF_DRIVERS> {
    type Page = Page;

    const NAME: &'static str = if OF_DRIVERS { "GPU" } else { "Trace slices" };
    const SHORT_NAME: &'static str = if OF_DRIVERS { "GPU" } else { "Slices" };
    const ABOUT: &'static str = if OF_DRIVERS {
        "Jobs, fences and counters of GPU and display drivers"
    } else {
        "The slices and counters that programs write"
    };
    const COMPARED: &'static [&'static str] = &["markers"];
    const LISTS: &'static [Page] = &[Page::Markers, Page::Counters];

    fn is_filled(&self, state: &ViewState) -> bool {
        if OF_DRIVERS {
            state.snapshot.has_driver_markers
        } else {
            state.snapshot.has_program_markers
        }
    }

    fn needs(&self, open: &OpenPage<Page>, _state: &ViewState) -> Needs {
        let marker = match open.page {
            Page::Tree(family) => Some(family),
            Page::Markers | Page::Counters => None,
        };
        Needs { query: Query { markers: true, marker, ..Query::default() }, ..Needs::default() }
    }

    fn table<'a>(&self, page: &Page, state: &'a ViewState) -> TableData<'a> {
        match page {
            Page::Markers => marker_table(state, Self::WRITER),
            Page::Counters => counter_table(state, Self::WRITER),
            &Page::Tree(family) => tree_table(state, family),
        }
    }

    fn open(&mut self, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        let Some(id) = pages.current().table.selected().id() else { return Outcome::Handled };
        pages.push(Page::Tree(NameId(id as u32)));
        Outcome::Refetch
    }

    fn subject(&self, open: &OpenPage<Page>, state: &ViewState) -> Option<Subject> {
        match open.table.selected() {
            &Target::Id(id) => Subject::longest(&find(state, NameId(id as u32))?.slices),
            other => other.subject(),
        }
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        let counter_rows = counters_of(state, Self::WRITER).count();
        match list.page {
            Page::Tree(_) => list.draw(buffer, area),
            Page::Markers if counter_rows == 0 => list.draw(buffer, area),
            Page::Markers => {
                let height =
                    table::height_for(counter_rows, most_for_counters(area, list.data.rows.len()));
                table::draw(
                    buffer,
                    take_top(&mut area, height),
                    &counter_table(state, Self::WRITER),
                    None,
                );
                list.draw(buffer, area);
            }
            Page::Counters => {
                let height = table::height_for(counter_rows, area.height * 3 / 4);
                list.draw(buffer, take_top(&mut area, height));
                table::draw(buffer, area, &marker_table(state, Self::WRITER).in_order(), None);
            }
        }
    }
}

/// Counters get the lines that the slices leave, and at least a third.
fn most_for_counters(area: Rect, slice_rows: usize) -> u16 {
    (area.height - table::height_for(slice_rows.max(2), area.height)).max(area.height / 3)
}

fn find(state: &ViewState, family: NameId) -> Option<&MarkerRow> {
    state.snapshot.markers.slices.iter().find(|row| row.id == family)
}

fn to_longest(slices: &Slices) -> Target {
    Subject::longest(slices).map_or(Target::Nothing, |it| Target::Route(Route::Timeline(it)))
}

fn tree_table(state: &ViewState, family: NameId) -> TableData<'_> {
    let name = find(state, family).map_or("Marker", |row| &row.name);
    let title = format!("{name}, {}", state.period());
    TableData::new(title, columns::markers::tree(), &state.snapshot.markers.tree, |row| {
        Row::new((row.thread.id, row.key, row.depth)).standing_for(to_longest(&row.group.slices))
    })
    .or_because(state.why_no("such slices", true))
}

fn marker_table(state: &ViewState, writer: Writer) -> TableData<'_> {
    table_with(state, writer, columns::markers::slices(&state.snapshot))
}

/// For a narrow panel, where names give way to the counts.
pub fn marker_summary(state: &ViewState, writer: Writer) -> TableData<'_> {
    let mut columns = columns::markers::slices(&state.snapshot);
    columns.titled("name").width(18);
    table_with(state, writer, columns).in_order()
}

fn table_with<'a>(
    state: &'a ViewState,
    writer: Writer,
    columns: Columns<'a, &'a MarkerRow>,
) -> TableData<'a> {
    let snapshot = &state.snapshot;
    let row_for = |row: &&MarkerRow| {
        let target = if row.writers.is_empty() {
            to_longest(&row.slices)
        } else {
            Target::Id(row.id.0.into())
        };
        Row::new(row.id).standing_for(target)
    };
    let what = if writer == Writer::Driver { "GPU markers" } else { "Slices" };
    let title = format!("{what}, {}", state.period());
    let slices = snapshot.markers.slices.iter();
    let slices = slices.filter(|row| Writer::of(&row.source, &row.name) == Some(writer));
    TableData::new(title, columns, slices, row_for)
        .sorted_by("total")
        .with_footer(what_was_skipped(snapshot))
        .or_because(why_empty(state, writer, "markers"))
}

fn what_was_skipped(snapshot: &Snapshot) -> String {
    let mut notes = Vec::new();
    if snapshot.markers.unmatched_ends > 0 {
        notes.push(format!("{} began unseen", counted(snapshot.markers.unmatched_ends, "slice")));
    }
    if snapshot.dropped_pairs > 0 {
        notes.push(format!("{} cut by lost events", snapshot.dropped_pairs));
    }
    if snapshot.markers.overflowed {
        notes.push("too many names: some share rows".into());
    }
    notes.join(", ")
}

fn counters_of(state: &ViewState, writer: Writer) -> impl Iterator<Item = &CounterRow> {
    let counters = state.snapshot.markers.counters.iter();
    counters.filter(move |row| Writer::of(&row.source, &row.name) == Some(writer))
}

/// The GPU's own counters come first, and its totals before their parts.
pub fn counter_table(state: &ViewState, writer: Writer) -> TableData<'_> {
    let mut counters = Vec::from_iter(counters_of(state, writer));
    counters.sort_by_key(|row| {
        let is_of_one_user = row.name.contains(" of ");
        let is_part_of_utilisation = row.name.starts_with("gpu_util") && &*row.name != "gpu_util";
        (!row.is_about_gpu(), is_of_one_user, is_part_of_utilisation)
    });
    let columns = columns::markers::counters();
    let title = if writer == Writer::Driver { "GPU counters" } else { "Counters" };
    TableData::new(title, columns, counters, |row| {
        Row::new((&row.source, &row.name, row.pid, row.generation))
    })
    .or_because(why_empty(state, writer, "counters"))
}

fn why_empty(state: &ViewState, writer: Writer, subject: &str) -> String {
    let is_tracing_here = state.is_local && !state.is_proc_only();
    match writer {
        Writer::Driver if is_tracing_here => {
            format!("No GPU {subject} in this window. `tracetop doctor` lists the GPU's events.")
        }
        Writer::Driver if state.snapshot.has_program_markers => {
            format!("No GPU {subject} in this window. Press T for those of programs.")
        }
        Writer::Program if is_tracing_here => format!(
            "No {subject} in this window. Programs' {subject} need --top-level, or --atrace on Android."
        ),
        Writer::Driver | Writer::Program => state.why_no(subject, false),
    }
}
