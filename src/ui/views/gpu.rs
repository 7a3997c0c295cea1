//! Counters and markers, from GPU and display drivers and from programs.
//!
//! ```text
//! ┌ Counters ─┐
//! ┌ Markers ──┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::columns;
use crate::model::{CounterRow, MarkerRow, Query, Slices, Snapshot};
use crate::track::NameId;
use crate::ui::route::{Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_top;
use crate::ui::widgets::table;

pub struct Gpu;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Markers,
    Counters,
    /// Who wrote one family of slices, and what lies within them.
    Tree(NameId),
}

impl TableView for Gpu {
    type Page = Page;

    const NAME: &'static str = "GPU";
    const COMPARED: &'static [&'static str] = &["markers"];
    const LISTS: &'static [Page] = &[Page::Markers, Page::Counters];

    fn is_filled(&self, state: &ViewState) -> bool {
        state.snapshot.has_markers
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
            Page::Markers => marker_table(state),
            Page::Counters => counter_table(state),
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
        let counter_rows = counters_of(state).count().max(2);
        match list.page {
            Page::Tree(_) => list.draw(buffer, area),
            Page::Markers => {
                let height = table::height_for(counter_rows, area.height * 2 / 5);
                table::draw(buffer, take_top(&mut area, height), &counter_table(state), None);
                list.draw(buffer, area);
            }
            Page::Counters => {
                let height = table::height_for(counter_rows, area.height * 3 / 4);
                list.draw(buffer, take_top(&mut area, height));
                table::draw(buffer, area, &marker_table(state).in_order(), None);
            }
        }
    }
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

pub fn marker_table(state: &ViewState) -> TableData<'_> {
    let snapshot = &state.snapshot;
    let row_for = |row: &&MarkerRow| {
        let target = if row.writers.is_empty() {
            to_longest(&row.slices)
        } else {
            Target::Id(row.id.0.into())
        };
        Row::new(row.id).standing_for(target)
    };
    let title = format!("GPU and app markers, {}", state.period());
    TableData::new(title, columns::markers::slices(snapshot), &snapshot.markers.slices, row_for)
        .sorted_by("total")
        .with_footer(what_was_skipped(snapshot))
        .or_because(why_empty(state, "markers"))
}

fn what_was_skipped(snapshot: &Snapshot) -> String {
    let mut notes = Vec::new();
    if snapshot.markers.unmatched_ends > 0 {
        notes.push(format!("{} unmatched ends", snapshot.markers.unmatched_ends));
    }
    if snapshot.dropped_pairs > 0 {
        notes.push(format!("{} dropped at losses", snapshot.dropped_pairs));
    }
    if snapshot.markers.overflowed {
        notes.push("too many names: some share rows".into());
    }
    notes.join(", ")
}

/// Heat has its place among the CPUs, and `rss_stat` in each process's memory.
fn counters_of(state: &ViewState) -> impl Iterator<Item = &CounterRow> {
    state
        .snapshot
        .markers
        .counters
        .iter()
        .filter(|row| !row.is_thermal() && !row.is_resident() && !row.is_clock())
}

/// The GPU's own counters come first, and its totals before their parts.
pub fn counter_table(state: &ViewState) -> TableData<'_> {
    let mut counters = Vec::from_iter(counters_of(state));
    counters.sort_by_key(|row| {
        let is_of_one_user = row.name.contains(" of ");
        let is_part_of_utilisation = row.name.starts_with("gpu_util") && &*row.name != "gpu_util";
        (!row.is_about_gpu(), is_of_one_user, is_part_of_utilisation)
    });
    let columns = columns::markers::counters();
    TableData::new("GPU and app counters", columns, counters, |row| {
        Row::new((&row.source, &row.name, row.pid, row.generation))
    })
    .or_because(why_empty(state, "counters"))
}

fn why_empty(state: &ViewState, subject: &str) -> String {
    if !state.is_local || state.is_proc_only() {
        return state.why_no(subject, false);
    }
    format!(
        "No {subject} in this window. Apps' markers need --top-level, or --atrace on Android; `tracetop doctor` lists \
         the GPU's events."
    )
}
