//! One process's memory: its categories, a category's mappings by name, or one name's mappings.
//!
//! ```text
//! ┌ maps 4211: totals, with history ┐
//! ┌ Categories ─────────────────────┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use rustc_hash::FxHashMap;

use crate::columns::memory::GROWTH_HELP;
use crate::columns::units::{self, clock, kb};
use crate::columns::{self, Columns, Unit, Value};
use crate::diff::held_change;
use crate::event::SECOND;
use crate::model::{self, CounterRow, Point, ProcessRow};
use crate::smaps::{self, Group, Mapping, Usage};
use crate::ui::route::{ProcessKey, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_top;
use crate::ui::widgets::table;

#[derive(Clone, PartialEq, Eq)]
pub struct MemoryPage {
    pub process: ProcessKey,
    level: Level,
}

#[derive(Clone, PartialEq, Eq)]
enum Level {
    Categories,
    Names { category: String },
    Mappings { category: String, name: String },
}

/// A process's mappings at one time.
#[derive(Clone, Copy)]
struct Reading<'a> {
    /// 0 for a saved smaps file.
    ts: u64,
    mappings: &'a [Mapping],
}

impl MemoryPage {
    pub fn new(process: ProcessKey) -> Self {
        Self { process, level: Level::Categories }
    }

    /// The page for one of this page's rows.
    pub fn beneath(&self, row_name: String) -> Option<Self> {
        let level = match self.level.clone() {
            Level::Categories => Level::Names { category: row_name },
            Level::Names { category } => Level::Mappings { category, name: row_name },
            Level::Mappings { .. } => return None,
        };
        Some(Self { process: self.process, level })
    }

    fn find<'a>(&self, state: &'a ViewState) -> Option<&'a ProcessRow> {
        state.snapshot.processes.iter().find(|row| ProcessKey::of(row) == self.process)
    }

    pub fn table<'a>(&'a self, state: &'a ViewState) -> TableData<'a> {
        let process = self.find(state);
        let latest = process.and_then(|process| {
            let (ts, smaps) = process.mappings.as_ref()?;
            Some(Reading { ts: *ts, mappings: &smaps.mappings })
        });
        let earlier = self.earlier_reading(state, latest);
        let now = latest.map_or(&[][..], |reading| reading.mappings);
        let before = earlier.map(|reading| reading.mappings);
        let has_hugetlb = now.iter().any(|mapping| mapping.usage.has_hugetlb());

        let data = match &self.level {
            Level::Categories => {
                let mut columns = group_columns(before.map(smaps::by_category), has_hugetlb);
                let name = &mut columns.titled("name").width(12).stretch(1).heading;
                name.title = "category";
                name.unit = Unit::Text;
                TableData::new("Categories", columns, smaps::by_category(now), group_row)
            }
            Level::Names { category } => {
                let by_name = |mappings| smaps::by_name(in_category(mappings, category));
                let columns = group_columns(before.map(by_name), has_hugetlb);
                TableData::new(category, columns, by_name(now), group_row)
            }
            Level::Mappings { category, name } => {
                let named = |mappings| {
                    in_category(mappings, category).filter(|mapping| mapping.label() == name)
                };
                let columns = mapping_columns(before.map(named), has_hugetlb);
                let title = format!("{category} ▸ {name}");
                TableData::new(title, columns, named(now).enumerate(), |(index, mapping)| {
                    Row::new(mapping.start.unwrap_or(*index as u64))
                })
            }
        };
        let sort_title = if state.baseline.marked_at.is_some() {
            "growth"
        } else if now.iter().any(|mapping| mapping.usage.pss.is_some()) {
            "PSS"
        } else {
            "dirty"
        };
        let mut data = data.sorted_by(sort_title);
        data.order_version = state.baseline.marked_at;
        data.with_footer(footer(state, latest, earlier)).or_because(why_empty(state, process))
    }

    /// What growth is measured from: the baseline, or else the first reading.
    fn earlier_reading<'a>(
        &self,
        state: &'a ViewState,
        latest: Option<Reading>,
    ) -> Option<Reading<'a>> {
        let (ts, smaps) = if state.baseline.marked_at.is_some() {
            state.baseline.mappings_of(self.process)?
        } else {
            self.find(state)?.first_mappings.as_ref().map(|(ts, smaps)| (*ts, &**smaps))?
        };
        // A single reading has nothing to be compared with.
        (ts != latest?.ts).then_some(Reading { ts, mappings: &smaps.mappings })
    }

    /// Removes the lines that it draws on from the top of `area`.
    pub fn draw_totals(&self, buffer: &mut Buffer, area: &mut Rect, state: &ViewState) {
        if let Some(process) = self.find(state) {
            let totals = totals_table(state, process);
            let height = table::height_for(totals.rows.len(), area.height);
            table::draw(buffer, take_top(area, height), &totals, None);
            let traced = traced_table(state, process);
            if !traced.rows.is_empty() {
                let height = table::height_for(traced.rows.len(), area.height * 2 / 3);
                table::draw(buffer, take_top(area, height), &traced, None);
            }
        }
    }
}

fn in_category<'a>(mappings: &'a [Mapping], wanted: &str) -> impl Iterator<Item = &'a Mapping> {
    let with_categories = mappings.iter().zip(smaps::categories(mappings));
    with_categories.filter(move |(_, category)| *category == wanted).map(|(mapping, _)| mapping)
}

fn group_row(group: &Group) -> Row {
    Row::new(group.name).standing_for(Target::Name(group.name.into()))
}

fn group_columns<'a>(before: Option<Vec<Group<'a>>>, has_hugetlb: bool) -> Columns<'a, Group<'a>> {
    let before: Option<FxHashMap<&str, Usage>> =
        before.map(|groups| groups.into_iter().map(|group| (group.name, group.usage)).collect());
    let mut columns = columns::memory::groups();
    if has_hugetlb {
        columns::memory::add_hugetlb(&mut columns, |group| Some(&group.usage));
    }
    add_growth(&mut columns, move |group| {
        held_change(before.as_ref()?.get(group.name), &group.usage)
    });
    columns
}

/// A mapping may grow at either end, so it is matched between readings by whichever end has not
/// moved.
#[derive(PartialEq, Eq, Hash)]
enum Edge {
    Start(u64),
    End(u64),
}

fn edges(mapping: &Mapping) -> impl Iterator<Item = Edge> {
    let end = mapping.start.zip(mapping.usage.size).map(|(start, kb)| start.wrapping_add(kb << 10));
    mapping.start.map(Edge::Start).into_iter().chain(end.map(Edge::End))
}

/// Rows are numbered, since some sources give no addresses to tell mappings apart by.
fn mapping_columns<'a>(
    before: Option<impl Iterator<Item = &'a Mapping>>,
    has_hugetlb: bool,
) -> Columns<'a, (usize, &'a Mapping)> {
    let usage_by_edge = |mapping: &'a Mapping| edges(mapping).map(|edge| (edge, mapping.usage));
    let before: Option<FxHashMap<Edge, Usage>> =
        before.map(|mappings| mappings.flat_map(usage_by_edge).collect());

    let mut columns = Columns::<(usize, &Mapping)>::default();
    columns.add("address", Unit::Address, |(_, mapping)| mapping.start);
    columns.add("mode", Unit::Text, |(_, mapping)| mapping.protection.map(mode)).stretch(1);
    columns::memory::add_usage(&mut columns, |(_, mapping)| Some(&mapping.usage));
    if has_hugetlb {
        columns::memory::add_hugetlb(&mut columns, |(_, mapping)| Some(&mapping.usage));
    }
    add_growth(&mut columns, move |(_, mapping)| {
        let before = before.as_ref().filter(|_| mapping.start.is_some())?;
        held_change(edges(mapping).find_map(|edge| before.get(&edge)), &mapping.usage)
    });
    columns
}

fn add_growth<'a, R>(columns: &mut Columns<'a, R>, growth: impl Fn(&R) -> Option<f64> + 'a) {
    columns.add("growth", Unit::ByteChange, growth).rank(4).help(GROWTH_HELP);
}

/// Formats the protection bits as smaps does, such as `rw-p`.
fn mode(protection: u32) -> String {
    let letter = |bit: u32, if_set, if_clear| if protection & bit != 0 { if_set } else { if_clear };
    let letters =
        [letter(4, 'r', '-'), letter(2, 'w', '-'), letter(1, 'x', '-'), letter(128, 's', 'p')];
    String::from_iter(letters)
}

fn footer(state: &ViewState, latest: Option<Reading>, earlier: Option<Reading>) -> String {
    let mut notes = Vec::new();
    if let Some(Reading { ts: ts @ 1.., .. }) = latest {
        notes.push(format!("read {} s ago", state.snapshot.now.saturating_sub(ts) / SECOND));
    }
    if let Some(Reading { ts: ts @ 1.., .. }) = earlier {
        notes.push(format!("growth since {}", clock(state.since_start(ts), 0)));
    }
    notes.join(", ")
}

fn why_empty(state: &ViewState, process: Option<&ProcessRow>) -> &'static str {
    let Some(process) = process else { return "The process is not there at this time." };
    match &process.mappings {
        Some((_, smaps)) if smaps.mappings.is_empty() => {
            "A kernel thread has no memory of its own."
        }
        Some(_) => "These mappings have gone.",
        None if process.ended => "The process ended before its mappings were read.",
        None if !state.is_local => {
            "The trace has no mappings for this process so far. Record with --pid to get them."
        }
        None if state.playhead.position < state.playhead.until => {
            "Its mappings had not been read at this time. Press space to go on."
        }
        None => "Reading its mappings. Another user's need root.",
    }
}

/// One measure of a whole process's memory.
struct Total {
    name: &'static str,
    of_point: fn(&Point) -> u64,
    now_kb: Option<u64>,
    growth_kb_per_second: Option<f64>,
}

fn totals_table<'a>(state: &'a ViewState, process: &'a ProcessRow) -> TableData<'a> {
    let usage = &process.memory;
    let resident = Total {
        name: if usage.pss.is_some() { "PSS" } else { "RSS" },
        of_point: |point| point.resident,
        now_kb: usage.pss.or(usage.rss),
        growth_kb_per_second: None,
    };
    let held = Total {
        name: if usage.held().is_some() { "dirty+swap" } else { "RSS" },
        of_point: |point| point.held,
        now_kb: usage.held_or_resident(),
        growth_kb_per_second: process.growth_kb_per_second,
    };

    let mut columns = Columns::<Total>::default();
    columns.add("", Unit::Text, |total| total.name).width(10);
    columns
        .add("", Unit::Sparkline, move |total| history(state, process, total.of_point))
        .width(10)
        .rank(1);
    columns.add("now", Unit::Kilobytes, |total| total.now_kb);
    columns
        .add("growth", Unit::ByteRate, |total| Some(total.growth_kb_per_second? * 1024.0))
        .rank(2);

    let mut title = match units::known_pid(process.pid) {
        Some(pid) => format!("{}, pid {pid}", process.name),
        None => "Totals".into(),
    };
    if process.ended {
        title += ", ended";
    }
    let [size, rss, dirty, swap] = [usage.size, usage.rss, usage.private_dirty, usage.swap].map(kb);
    let mut footer = format!("size {size}, RSS {rss}, dirty {dirty}, swap {swap}");
    if usage.has_hugetlb() {
        footer += &format!(", huge {}", kb(usage.hugetlb));
    }
    if usage.swap_pss.is_some_and(|kb| kb > 0) {
        footer += &format!(", swap PSS {}", kb(usage.swap_pss));
    }
    let totals = if resident.name == held.name { vec![held] } else { vec![resident, held] };
    TableData::new(title, columns, totals, |total| Row::new(total.name)).with_footer(footer)
}

/// The parts of the process's memory that trace events report, and the size of its Java heap.
fn traced_table<'a>(state: &'a ViewState, process: &ProcessRow) -> TableData<'a> {
    let is_memory =
        |row: &&CounterRow| row.unit == model::Unit::Bytes || &*row.name == "Heap size (KB)";
    let is_own =
        |row: &&CounterRow| (row.pid, row.generation) == (Some(process.pid), process.generation);
    let own = state.snapshot.markers.counters.iter().filter(is_own).filter(is_memory);
    TableData::new("Traced", columns::markers::levels(), own, |row| Row::new(&row.name))
}

/// The highest value in each part of the window.
fn history(state: &ViewState, process: &ProcessRow, of_point: fn(&Point) -> u64) -> Value<'static> {
    const PARTS: u64 = 120;
    let (now, part_ns) = (state.snapshot.now, state.snapshot.window_ns / PARTS);
    let highest = |parts_ago: u64| {
        let edges = [parts_ago + 1, parts_ago].map(|parts| now.saturating_sub(parts * part_ns));
        let [first, end] = edges.map(|ts| process.history.partition_point(|point| point.ts <= ts));
        process.history[first.saturating_sub(1)..end].iter().map(of_point).max()
    };
    let values: Vec<_> = (0..PARTS).rev().map(highest).collect();
    // A leak is small beside the whole, so the floor is just under the least value.
    let floor = 0.9 * values.iter().flatten().copied().min().unwrap_or(0) as f64;
    Value::history(values.iter().map(|value| value.map(|kb| kb as f64 - floor)))
}
