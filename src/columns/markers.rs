//! The columns of markers' slices, and of counters.

use super::Output::{Dashboard, Text};
use super::{Columns, Unit, Value, units};
use crate::model::{CounterRow, Level, MarkerRow, Slices, Snapshot, TreeRow, WriterRow};

const SOURCE_HELP: &str = "The group of the event that carried it, or `user` for a program's own.";

fn if_any_slice(slices: &Slices, ns: u64) -> Value<'static> {
    if slices.tally.count == 0 { Value::NoSamples } else { ns.into() }
}

/// Adds the figures to the columns of any row that has some slices.
fn add_figures<'a, R: 'a>(columns: &mut Columns<'a, R>, of: fn(&R) -> Slices) {
    columns.add("count", Unit::Count, move |row| of(row).tally.count).only_in(Text).json("count");
    columns
        .add("count", Unit::Count, move |row| of(row).tally.count + of(row).instants)
        .only_in(Dashboard)
        .rank(1)
        .help("Completed slices, and instants.");
    columns
        .add("total", Unit::Time, move |row| if_any_slice(&of(row), of(row).tally.total_ns))
        .json("total_ns")
        .help("The time in all its slices, with those nested in them.");
    columns
        .add("self", Unit::Time, move |row| if_any_slice(&of(row), of(row).self_ns))
        .json("self_ns")
        .rank(2)
        .help("The same, without the slices directly within them.");
    columns.add("mean", Unit::Time, move |row| of(row).tally.mean_ns()).rank(4);
    columns
        .add("max", Unit::Stall, move |row| if_any_slice(&of(row), of(row).tally.max_ns))
        .json("max_ns")
        .help("The longest slice, which y explains.");
    columns.add_json("instants", Unit::Count, move |row| of(row).instants);
}

pub fn slices(snapshot: &Snapshot) -> Columns<'_, &MarkerRow> {
    let writers = |row: &&MarkerRow| {
        let [busiest, others @ ..] = &row.writers[..] else { return None };
        let name = Some(&busiest.process.name).filter(|name| !name.is_empty());
        let name = name.cloned().unwrap_or_else(|| busiest.process.id.tid.to_string());
        Some(if others.is_empty() { name } else { format!("{name} +{}", others.len()) })
    };
    let mut columns = Columns::<&MarkerRow>::default();
    columns
        .add("name", Unit::Text, |row| &*row.name)
        .json("name")
        .width(28)
        .stretch(3)
        .last_in_text();
    columns
        .add("process", Unit::Path, writers)
        .width(14)
        .stretch(1)
        .rank(3)
        .last_in_text()
        .help("The one with most time in it, and how many others there are. Enter lists them.");
    columns
        .add("source", Unit::Text, |row| &*row.source)
        .json("source")
        .rank(6)
        .last_in_text()
        .help(SOURCE_HELP);
    columns
        .add("/s", Unit::Count, |row| {
            snapshot.per_second(row.slices.tally.count + row.slices.instants)
        })
        .only_in(Dashboard)
        .rank(5);
    add_figures(&mut columns, |row| row.slices);
    columns
}

pub fn writers<'a>() -> Columns<'a, &'a WriterRow> {
    let mut columns = Columns::<&WriterRow>::default();
    columns.add_json("pid", Unit::Id, |row| i64::from(row.process.id.tid));
    columns.add_json("name", Unit::Text, |row| &*row.process.name);
    add_figures(&mut columns, |row| row.slices);
    columns
}

/// The columns of a slice tree. The first row of each thread names the thread.
pub fn tree<'a>() -> Columns<'a, &'a TreeRow> {
    /// Deeper rows would have no room for their names.
    const MOST_INDENTS: usize = 12;
    let label = |row: &&TreeRow| match row.depth {
        0 if row.thread.id == row.process.id => units::named(&row.process),
        0 => format!("{}, in {}", units::named(&row.thread), units::named(&row.process)),
        depth => format!("{}└ {}", " ".repeat(depth.min(MOST_INDENTS) - 1), row.group.name),
    };
    let mut columns = Columns::<&TreeRow>::default();
    columns.add("thread, and slices within", Unit::Text, label).width(30).stretch(1);
    add_figures(&mut columns, |row| row.group.slices);
    columns
}

/// The columns for counters that all have the same source, and belong to one process or to none.
pub fn levels<'a>() -> Columns<'a, &'a CounterRow> {
    let mut columns = counters();
    columns.remove(&["source", "pid"]);
    columns.titled("name").width(26);
    columns
}

pub fn counters<'a>() -> Columns<'a, &'a CounterRow> {
    let level = |row: &CounterRow, read: fn(Level) -> i64| {
        let exact = read(row.level?);
        Some(match row.unit {
            crate::model::Unit::Millionths => Value::Real(exact as f64 / 1e6),
            unit => Value::Formatted { exact, text: units::level(unit, exact) },
        })
    };
    let history = |row: &&CounterRow| Value::history(row.history.iter().copied());

    let mut columns = Columns::<&CounterRow>::default();
    columns
        .add("name", Unit::Text, |row| &*row.name)
        .json("name")
        .width(13)
        .stretch(1)
        .last_in_text();
    columns
        .add("source", Unit::Text, |row| &*row.source)
        .json("source")
        .rank(4)
        .last_in_text()
        .help(SOURCE_HELP);
    columns
        .add("pid", Unit::Id, |row| Value::id(row.pid))
        .json("pid")
        .rank(4)
        .help("The process that it belongs to.");
    columns.add("", Unit::Sparkline, history).width(10).rank(1);
    columns.add("count", Unit::Count, |row| Some(row.level?.count)).only_in(Text).json("count");
    columns
        .add("now", Unit::Formatted, move |row| level(row, |it| it.last))
        .text_title("last")
        .json("last")
        .help("The value that it was last set to.");
    columns.add("min", Unit::Formatted, move |row| level(row, |it| it.min)).json("min").rank(3);
    columns.add("max", Unit::Formatted, move |row| level(row, |it| it.max)).json("max").rank(2);
    columns
}
