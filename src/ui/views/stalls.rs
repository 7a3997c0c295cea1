//! Each kind of wait and memory stall, and the selected one in detail.
//!
//! ```text
//! ┌ Waits and memory stalls ─────────────┐
//! ┌ Histogram ─┐┌ Suffered most ─────────┐
//! │            │┌ Worst ─────────────────┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::columns::stalls::{self, Kind};
use crate::columns::{Columns, Unit, units};
use crate::event::text::lossy;
use crate::model::{MeasuredBy, Query, Snapshot, StallRow};
use crate::ui::route::{Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::{take_left, take_top};
use crate::ui::widgets::{histogram, table};

/// From this width on, the three panels of detail are side by side.
const WIDE_SCREEN: u16 = 130;
/// In a narrower panel than this, sources have no column.
const LEAST_WIDTH_FOR_SOURCES: u16 = 56;

pub struct Stalls;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Kinds,
    Worst { kind_id: u64 },
}

impl TableView for Stalls {
    type Page = Page;

    const NAME: &'static str = "Stalls";
    const ABOUT: &'static str = "Faults, reclaim and other waits: how long, and for whom";
    const COMPARED: &'static [&'static str] = &["latency"];
    const LISTS: &'static [Page] = &[Page::Kinds];

    fn is_filled(&self, state: &ViewState) -> bool {
        state.playhead.has_time()
    }

    fn needs(&self, _page: &OpenPage<Page>, _state: &ViewState) -> Needs {
        let query = Query { processes: true, ..Query::default() };
        Needs { query, timed_faults: true, ..Needs::default() }
    }

    fn table<'a>(&self, page: &Page, state: &'a ViewState) -> TableData<'a> {
        match *page {
            Page::Kinds => all_kinds_table(state, all_kinds(&state.snapshot)),
            Page::Worst { kind_id } => worst_table(state, find(&state.snapshot, kind_id)),
        }
    }

    fn open(&mut self, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        if let Some(kind_id) = pages.current().table.selected().id() {
            pages.push(Page::Worst { kind_id });
        }
        Outcome::Handled
    }

    fn subject(&self, open: &OpenPage<Page>, state: &ViewState) -> Option<Subject> {
        let (kind, subject) = match open.page {
            Page::Kinds => {
                let kind = find(&state.snapshot, open.table.selected().id()?)?;
                (kind, Subject::stall(kind.figures.worst.first()?))
            }
            Page::Worst { kind_id } => {
                (find(&state.snapshot, kind_id)?, open.table.selected().subject()?)
            }
        };
        Some(if kind.source == MeasuredBy::MmEvent { subject.reported_late() } else { subject })
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        let snapshot = &state.snapshot;
        let tallest = area.height * 9 / 20;
        match *list.page {
            Page::Kinds => {
                let height = table::height_for(all_kinds(snapshot).len(), tallest);
                list.draw(buffer, take_top(&mut area, height));
                let kind = list.selected.id().and_then(|id| find(snapshot, id));
                draw_histogram_and_victims(buffer, &mut area, state, kind);
                table::draw(buffer, area, &worst_table(state, kind), None);
            }
            Page::Worst { kind_id } => {
                let kind = find(snapshot, kind_id);
                let summary = all_kinds_table(state, kind.into_iter().map(Kind::new).collect());
                table::draw(
                    buffer,
                    take_top(&mut area, table::height_for(1, tallest)),
                    &summary,
                    None,
                );
                draw_histogram_and_victims(buffer, &mut area, state, kind);
                list.draw(buffer, area);
            }
        }
    }
}

/// Leaves in `area` the room for the worst cases.
fn draw_histogram_and_victims(
    buffer: &mut Buffer,
    area: &mut Rect,
    state: &ViewState,
    kind: Option<&StallRow>,
) {
    let is_wide = area.width >= WIDE_SCREEN;
    let third = area.width / 3;
    let title = kind.map_or("Histogram".into(), |row| format!("{}, by length", row.kind));
    let lengths = kind.map(|row| &row.figures.histogram);
    let histogram = histogram::table(title, lengths, area.height).or_because(why_no_detail(kind));
    table::draw(buffer, take_left(area, third), &histogram, None);

    let victims = victim_table(state, kind);
    let place = if is_wide {
        take_left(area, third)
    } else {
        take_top(area, table::height_for(victims.rows.len(), area.height / 2))
    };
    table::draw(buffer, place, &victims, None);
}

fn find(snapshot: &Snapshot, kind_id: u64) -> Option<&StallRow> {
    snapshot.waits.iter().chain(&snapshot.stalls).find(|row| row.id as u64 == kind_id)
}

fn all_kinds(snapshot: &Snapshot) -> Vec<Kind<'_>> {
    snapshot.waits.iter().map(Kind::new).chain(memory_kinds(snapshot)).collect()
}

fn memory_kinds(snapshot: &Snapshot) -> Vec<Kind<'_>> {
    // The kprobes are armed only while this view is open. Their row is hidden when they measured
    // nothing.
    let is_shown = |row: &&StallRow| row.source != MeasuredBy::Kprobe || row.watched_ns.is_some();
    let mut kinds: Vec<_> = snapshot.stalls.iter().filter(is_shown).map(Kind::new).collect();
    // Without the probes, /proc still counts faults.
    let faults = snapshot.faults;
    let is_probed =
        |row: &StallRow| row.source == MeasuredBy::Kprobe && row.figures.tally.count > 0;
    if faults.over_ns > 0 && !snapshot.stalls.iter().any(is_probed) {
        for (name, count) in [("min_flt", faults.minor), ("maj_flt", faults.major)] {
            kinds.push(Kind {
                name,
                source: "/proc",
                count,
                watched_ns: Some(faults.over_ns),
                row: None,
            });
        }
    }
    kinds
}

fn all_kinds_table<'a>(state: &'a ViewState, kinds: Vec<Kind<'a>>) -> TableData<'a> {
    let subject =
        if state.snapshot.waits.is_empty() { "Memory stalls" } else { "Waits and memory stalls" };
    kind_table(state, subject, stalls::kinds(&state.snapshot), kinds)
}

fn kind_table<'a>(
    state: &'a ViewState,
    subject: &str,
    columns: Columns<'a, Kind<'a>>,
    kinds: Vec<Kind<'a>>,
) -> TableData<'a> {
    let snapshot = &state.snapshot;
    let row_for = |kind: &Kind| match kind.row {
        Some(row) => {
            Row::new(row.id).standing_for(Target::Id(row.id as u64)).faint_if(kind.count == 0)
        }
        None => Row::new(kind.name),
    };
    let footer = if snapshot.stalls.iter().any(|row| !row.timed) {
        "mm_event counts jiffies here; give --hz for its times".into()
    } else if let Some((available, total)) = snapshot.memory_kb {
        format!("{} of {} available", units::kb(Some(available)), units::kb(Some(total)))
    } else {
        String::new()
    };
    TableData::new(format!("{subject}, {}", state.period()), columns, kinds, row_for)
        .sorted_by("max")
        .with_footer(footer)
        .or_because(why_no_stalls(state))
}

/// Names only what was measured.
fn why_no_stalls(state: &ViewState) -> String {
    let snapshot = &state.snapshot;
    if snapshot.times_faults() {
        state.why_no("memory stalls", true)
    } else if snapshot.traces_stalls() {
        "No reclaim or compaction in this window. Faults are not timed.".into()
    } else if state.is_local {
        state.why_no("memory stalls", false)
    } else {
        "Not measured: no fault, reclaim or compaction events so far.".into()
    }
}

/// For the Overview: the kinds of memory stall that there have been, with the worst stall of all beneath.
pub fn memory_summary(state: &ViewState, width: u16) -> TableData<'_> {
    let snapshot = &state.snapshot;
    let mut columns = stalls::kinds(snapshot);
    if width < LEAST_WIDTH_FOR_SOURCES {
        // mm_event and the kernel's own events may both measure a kind.
        let name = |kind: &Kind| match kind.source == MeasuredBy::MmEvent.name() {
            true => format!("{}, mm_event", kind.name),
            false => kind.name.into(),
        };
        columns.redefine("kind", Unit::Text, name);
        columns.remove(&["source"]);
    }
    let mut kinds = memory_kinds(snapshot);
    kinds.retain(|kind| kind.count > 0);
    let mut data = kind_table(state, "Memory stalls", columns, kinds).in_order();
    let worst_of_each = snapshot.stalls.iter().filter_map(|row| row.figures.worst.first());
    if let Some(worst) = worst_of_each.max_by_key(|worst| worst.ns) {
        let length = units::duration(worst.ns);
        let at = units::clock(state.since_start(worst.ts), 1);
        data.footer = format!("worst {length} {} {at}", lossy(worst.comm.bytes()));
    }
    data
}

fn why_no_detail(kind: Option<&StallRow>) -> &'static str {
    match kind {
        None => "Only timed stalls have this.",
        Some(row) if row.watched_ns.is_none() => "Its events are switched off.",
        Some(row) if !row.timed => "Times need --hz.",
        Some(row) if row.figures.tally.count == 0 => "None in this window.",
        Some(row) if row.source == MeasuredBy::MmEvent => {
            "mm_event gives only count, mean and maximum."
        }
        Some(_) => "The trace doesn't say whose they were.",
    }
}

fn worst_table<'a>(state: &ViewState, kind: Option<&'a StallRow>) -> TableData<'a> {
    let cases = kind.into_iter().flat_map(|row| &row.figures.worst);
    let is_reported_late = kind.is_some_and(|row| row.source == MeasuredBy::MmEvent);
    TableData::new("Worst", stalls::worst(state.playhead.start), cases, |case| {
        let route = Route::Timeline(Subject::stall(case));
        Row::new((case.ts, case.tid)).standing_for(Target::Route(route))
    })
    .sorted_by("took")
    .with_footer(if is_reported_late { "at: when it was reported" } else { "" })
    .or_because(why_no_detail(kind))
}

fn victim_table<'a>(state: &'a ViewState, kind: Option<&StallRow>) -> TableData<'a> {
    let mut victims =
        kind.map(|kind| stalls::victims_of(&state.snapshot, kind)).unwrap_or_default();
    victims.retain(|victim| state.lists(victim.process));
    if victims.is_empty() && state.is_narrowed() {
        return TableData::empty("Suffered most", "None that --pid chose. Press a for all.");
    }
    TableData::new("Suffered most", stalls::victims(), victims, |victim| {
        Row::new(victim.process.pid)
    })
    .or_because(why_no_detail(kind))
}
