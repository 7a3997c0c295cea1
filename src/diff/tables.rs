//! The figures of any table whose rows have names. A subject only says which of its columns to compare.
//!
//! A table's sums run from the start, so the difference between two snapshots is one sample.

use std::collections::BTreeMap;

use super::figure::{Absence, Figure, Figures, Key, Need, Scale, Spread};
use super::run::Run;
use crate::columns::stalls::{self, Kind};
use crate::columns::{self, Value};
use crate::event::text::without_numbers;
use crate::model::Snapshot;
use crate::report::Object;
use crate::subjects;

/// How a table is compared between two runs.
pub struct Table {
    /// The JSON keys of the columns by which a row is matched with a row of another run. They are names,
    /// because an id or a time differs from run to run.
    pub row_key: &'static [&'static str],
    pub measures: &'static [Measure],
    /// A run that traced an event whose name ends in one of these would have shown a row. So has one with any row.
    pub events: &'static [&'static str],
}

/// Each names its columns by their JSON keys.
#[derive(Clone, Copy)]
pub enum Measure {
    /// A column of nanoseconds, for each one of `count`. It goes by the name `mean_ns`.
    Mean { total: &'static str },
    /// The part of the run that a column of nanoseconds fills.
    ShareOfTime(&'static str),
    /// The part of `count` that a column counts.
    ShareOfCount(&'static str),
    /// How fast a column grows, where more is neither good nor bad.
    Rate(&'static str),
    /// From a column of microjoules, over the time in `observed_ns`.
    Power(&'static str),
    /// How many rows have the key.
    Occurrences,
}

impl Measure {
    /// For a table of operations, with the columns `count` and `total_ns`.
    pub const USUAL: &[Self] = &[Self::Mean { total: "total_ns" }, Self::Rate("count")];

    /// Returns its name, the column to divide, the one to divide by or else the time, and a factor.
    fn parts(self) -> (&'static str, Scale, &'static str, &'static str, f64) {
        match self {
            Self::Mean { total } => ("mean_ns", Scale::Time, total, "count", 1.0),
            Self::ShareOfTime(key) => (key.trim_end_matches("_ns"), Scale::Share, key, TIME, 1.0),
            Self::ShareOfCount(key) => (key, Scale::Share, key, "count", 1.0),
            Self::Rate(key) => (key, Scale::PerSecond, key, TIME, 1e9),
            Self::Power(key) => ("mean_mw", Scale::Milliwatts, key, "observed_ns", 1e6),
            Self::Occurrences => ("count", Scale::Count, ROWS, ROWS, 1.0),
        }
    }
}

/// These two stand for columns that no table has.
const TIME: &str = "(time)";
const ROWS: &str = "(rows)";

const STALLS: Table = Table {
    row_key: &["kind", "source"],
    measures: &[Measure::Mean { total: "total_ns" }, Measure::ShareOfTime("total_ns")],
    events: &[],
};
const MARKERS: Table = Table { row_key: &["name"], measures: Measure::USUAL, events: &[] };
const CGROUPS: Table = Table {
    row_key: &["name"],
    measures: &[
        Measure::ShareOfTime("cpu_ns"),
        Measure::ShareOfTime("throttled_ns"),
        Measure::ShareOfTime("runnable_ns"),
        Measure::ShareOfTime("blocked_ns"),
        Measure::ShareOfTime("stall_ns"),
    ],
    events: &[],
};

/// The core's tables, and then every subject's.
fn tables(snapshot: &Snapshot) -> Vec<(&'static str, &'static Table, Vec<Object<'_>>)> {
    let kinds = stalls::kinds(snapshot);
    let mut all = vec![
        ("latency", &STALLS, Object::list(&kinds, snapshot.stalls.iter().map(Kind::new))),
        (
            "markers",
            &MARKERS,
            Object::list(&columns::markers::slices(snapshot), &snapshot.markers.slices),
        ),
        (
            "cgroups",
            &CGROUPS,
            Object::list(&columns::cgroups::cgroups(snapshot), &snapshot.cgroups),
        ),
    ];
    let rows =
        |subject: &subjects::Subject| subject.rows(snapshot).into_iter().map(|row| row.0).collect();
    all.extend(
        subjects::ALL.iter().map(|subject| (subject.json_key, &subject.compared, rows(subject))),
    );
    all
}

/// The sums of one row and measure at each snapshot.
#[derive(Default)]
struct Sums {
    /// By the snapshot's place, what is divided and what it is divided by.
    points: BTreeMap<usize, [f64; 2]>,
    row_name: String,
    /// Its median at the last snapshot, where it has one.
    median_ns: Option<f64>,
}

#[derive(Default)]
pub struct TableSums {
    rows: BTreeMap<(Key, usize), Sums>,
    /// The length of the run at each snapshot.
    times_ns: Vec<f64>,
}

impl TableSums {
    pub fn add(&mut self, snapshot: &Snapshot) {
        let place = self.times_ns.len();
        self.times_ns.push(snapshot.window_ns as f64);
        for (name, table, rows) in tables(snapshot) {
            for row in &rows {
                let names =
                    Vec::from_iter(table.row_key.iter().filter_map(|key| name_in(row, key)));
                // These names have numbers of the run's own in them, such as a frame's or a container's.
                let has_ids = ["markers", "cgroups"].contains(&name);
                let owner =
                    if has_ids { without_numbers(&names.join(", ")) } else { names.join(", ") };
                let read = |key| if key == ROWS { Some(1.0) } else { row.get(key)?.as_metric() };
                for (index, measure) in table.measures.iter().enumerate() {
                    let (measure, _, top, bottom, _) = measure.parts();
                    let Some(top) = read(top).filter(|_| !owner.is_empty()) else { continue };
                    let sums = self
                        .rows
                        .entry((
                            Key { table: name, owner: owner.clone(), part: None, measure },
                            index,
                        ))
                        .or_default();
                    let point = sums.points.entry(place).or_default();
                    *point = [point[0] + top, point[1] + read(bottom).unwrap_or(0.0)];
                    sums.row_name = names.first().cloned().unwrap_or_default();
                    sums.median_ns = read("p50_ns");
                }
            }
        }
    }

    /// `last` is the snapshot that was added last.
    pub fn finish(self, last: &Snapshot, figures: &mut Figures) {
        let tables = tables(last);
        for (name, table, rows) in &tables {
            let is_traced = !rows.is_empty() || table.events.iter().any(|event| last.traces(event));
            figures.measured.extend(is_traced.then(|| (*name, String::new())));
            figures.measured.extend(traced_events(name, table, last));
            figures.measured.extend(table.events.iter().map(|&event| (Run::OWNER, event.into())));
        }
        for ((key, index), sums) in self.rows {
            let Some((_, table, _)) = tables.iter().find(|it| it.0 == key.table) else { continue };
            let Some(figure) = figure_of(table.measures[index], &sums, &self.times_ns) else {
                continue;
            };
            // Each run's own events decide which kinds of stall it can show.
            let is_of_kind = key.table == "latency";
            let figure = Figure {
                needs: traced_events(key.table, table, last)
                    .chain([(key.table, String::new())])
                    .collect(),
                absence: if is_of_kind { Absence::Untold } else { figure.absence },
                row_name: sums.row_name,
                ..figure
            };
            if let (Measure::Mean { .. }, Some(value), Spread::Samples(means)) =
                (table.measures[index], sums.median_ns, &figure.spread)
            {
                // A median has no samples of its own, and is taken to vary as the mean does.
                let spread = Spread::Samples(
                    means.iter().map(|mean| mean * value / figure.value.max(1.0)).collect(),
                );
                let median = Figure {
                    value,
                    spread,
                    weight: figure.weight / 2.0,
                    absence: Absence::Untold,
                    ..figure.clone()
                };
                figures.by_key.insert(Key { measure: "p50_ns", ..key.clone() }, median);
            }
            figures.by_key.insert(key, figure);
        }
    }
}

/// A row may have come from any of these, so the other run must have traced them all.
fn traced_events(name: &'static str, table: &Table, last: &Snapshot) -> impl Iterator<Item = Need> {
    let has_several_kinds = matches!(table.measures, [Measure::Occurrences]);
    let traced = table.events.iter().filter(move |event| has_several_kinds && last.traces(event));
    traced.map(move |&event| (name, event.into()))
}

fn name_in(row: &Object, key: &str) -> Option<String> {
    match row.get(key)? {
        Value::Text(text) => Some(text.to_string()).filter(|text| !text.is_empty()),
        Value::Flag(true) => Some(key.replace('_', "-")),
        _ => None,
    }
}

fn figure_of(measure: Measure, sums: &Sums, times_ns: &[f64]) -> Option<Figure> {
    let (_, scale, _, bottom, factor) = measure.parts();
    let point = |place: usize| {
        let [top, own] = sums.points.range(..=place).next_back().map_or([0.0; 2], |it| *it.1);
        [top, if bottom == TIME { times_ns[place] } else { own }]
    };
    let points = Vec::from_iter([[0.0; 2]].into_iter().chain((0..times_ns.len()).map(point)));
    let (&[top, bottom], &run_ns) = (points.last()?, times_ns.last()?);
    if scale == Scale::Count {
        return Some(Figure {
            weight: 3.0,
            ..Figure::new(top, scale, Spread::Exact { growth_per_second: 0.0 })
        });
    }
    let steps = points.windows(2).map(|pair| [pair[1][0] - pair[0][0], pair[1][1] - pair[0][1]]);
    let samples = Vec::from_iter(
        steps.filter(|step| step[1] > 0.0).map(|[top, bottom]| top / bottom * factor),
    );
    let figure = Figure::new(
        (bottom > 0.0).then(|| top / bottom * factor)?,
        scale,
        Spread::Samples(samples),
    );
    Some(match measure {
        // Many quick operations can add up to as much as a few slow ones.
        Measure::Mean { .. } => {
            let per_ns = bottom / run_ns.max(1.0);
            let least_difference =
                figure.least_difference.min(Scale::Share.least_difference() / per_ns);
            Figure { weight: per_ns / 2.0, least_difference, absence: Absence::NoOwner, ..figure }
        }
        Measure::Rate(_) => Figure {
            weight: 0.02 / figure.value.max(1.0),
            // A rate follows the load, which is never quite the same twice.
            least_change: 0.5,
            is_cost: false,
            absence: Absence::Untold,
            ..figure
        },
        Measure::Power(_) => Figure { weight: 1e-4, absence: Absence::Untold, ..figure },
        Measure::ShareOfCount(_) => {
            Figure { weight: 0.5, least_difference: 0.01, absence: Absence::Untold, ..figure }
        }
        // A cgroup's column is missing where it was not read.
        Measure::ShareOfTime(_) | Measure::Occurrences => {
            Figure { weight: 0.1, absence: Absence::Untold, ..figure }
        }
    })
}
