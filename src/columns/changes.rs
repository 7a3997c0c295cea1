//! The columns of a change between two runs, and its words.

use super::{Columns, Unit, Value, units};
use crate::diff::time_tables;
use crate::diff::{Change, Direction, Key, Scale};
use crate::event::rounding::fixed;

pub fn changes<'a>() -> Columns<'a, &'a Change> {
    let figure = |change: &Change, value: Option<f64>| {
        value.map(|value| Value::Formatted {
            exact: value as i64,
            text: amount(change.scale, value),
        })
    };
    let mut columns = Columns::<&Change>::default();
    columns.add_json("table", Unit::Text, |it| it.key.table);
    columns
        .add("what", Unit::Path, |it| name(&it.key))
        .json("name")
        .width(24)
        .stretch(3)
        .last_in_text();
    columns.add_json("measure", Unit::Text, |it| it.key.measure);
    columns.add("measure", Unit::Text, |it| measure_words(it)).last_in_text().help(
        "Length is the time that a job took. A phase is one step of an app's start. Self time is a slice's time \
         outside the slices within it. A cause, such as running, is the time spent that way.",
    );
    columns.add("before", Unit::Formatted, move |it| figure(it, it.before)).width(7);
    columns.add("after", Unit::Formatted, move |it| figure(it, it.after)).width(7);
    columns.add_json("before", Unit::Ratio, |it| it.before);
    columns.add_json("after", Unit::Ratio, |it| it.after);
    columns.add_json("unit", Unit::Text, |it| it.scale.name());
    columns.add_json("direction", Unit::Text, |it| it.direction().name());
    columns
        .add("change", Unit::Formatted, |it| Value::Formatted {
            exact: (it.importance * 1e9) as i64 + 1,
            text: difference(it),
        })
        .width(8)
        .help("With a ?, there were too few samples to tell it from noise.");
    columns.add_json("is_sure", Unit::Text, |it| it.is_sure);
    columns.add_json("detail", Unit::Text, |it| it.detail.as_deref());
    columns
}

/// Returns words such as `shop/indexer in hash_rows`.
pub fn name(key: &Key) -> String {
    let link = match key.table {
        time_tables::CULPRITS => "behind",
        _ => "in",
    };
    key.part.as_ref().map_or(key.owner.clone(), |part| format!("{} {link} {part}", key.owner))
}

pub fn amount(scale: Scale, value: f64) -> String {
    let (sign, size) = (if value < 0.0 { "-" } else { "" }, value.abs());
    sign.to_owned()
        + &match scale {
            Scale::Share => units::percent(size),
            Scale::Time => units::duration(size as u64),
            Scale::PerSecond => units::number(size) + "/s",
            Scale::Count => units::number(size),
            Scale::Bytes => units::bytes(size as u64),
            Scale::BytesPerSecond => units::bytes(size as u64) + "/s",
            Scale::Milliwatts => fixed(size, 0, " mW"),
        }
}

/// Returns words such as `+380ms` or `new`.
pub fn difference(change: &Change) -> String {
    let doubt = if change.is_sure { "" } else { "?" };
    match change.direction() {
        Direction::Appeared => "new".into(),
        Direction::Vanished => "gone".into(),
        Direction::Up => format!("+{}{doubt}", amount(change.scale, change.difference())),
        Direction::Down => format!("{}{doubt}", amount(change.scale, change.difference())),
    }
}

/// Returns what was measured, such as `disk (fsync)` or `response time`.
pub fn measure_words(change: &Change) -> String {
    let Key { table, measure, .. } = change.key;
    let operation = match table {
        "services" => "response",
        "disks" => "request",
        "frames" => "frame",
        "markers" => "slice",
        "binder" => "call",
        "latency" => "stall",
        _ => table,
    };
    match (table, measure) {
        (table, "cpu") if time_tables::is_by_cause(table) => "waiting for a CPU".into(),
        (table, _) if time_tables::is_by_cause(table) => {
            change.detail.as_ref().map_or(measure.into(), |it| format!("{measure} ({it})"))
        }
        (time_tables::SLICES, _) => "self time".into(),
        (time_tables::PHASES, _) => "phase".into(),
        ("kills", _) => "kills".into(),
        ("anrs", _) => "ANRs".into(),
        ("cgroups", _) => format!("cgroup's {measure} time"),
        (_, "active") => "time running or held up".into(),
        (_, "max_ns") => "longest".into(),
        (_, "duration_ns") => "length".into(),
        (_, "mean_ns") => format!("mean {operation} time"),
        (_, "p50_ns") => format!("median {operation} time"),
        (_, "count") => format!("{operation} rate"),
        (_, "total") => format!("time in {operation}"),
        (_, "janky") => "share of janky frames".into(),
        (_, "rss_bytes") => "resident memory".into(),
        (_, "growth") => "growth in memory".into(),
        (_, "held_bytes") => "private memory".into(),
        (_, "mean_mw") => "power".into(),
        _ => measure.replace("_bytes", " size").replace('_', " "),
    }
}
