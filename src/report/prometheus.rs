//! Prometheus's text format.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt::Write;

use crate::columns::{Columns, Unit};
use crate::event::text::printable;
use crate::model::Figures;

/// The buckets' upper edges as powers of two nanoseconds, from 16 µs to 17 s. Our own histograms
/// have edges there, so the counts are exact.
const EDGE_POWERS: [u32; 11] = [14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34];

pub type Labels = Vec<(&'static str, String)>;

struct Family {
    help: &'static str,
    kind: &'static str,
    /// Each series as it is written, with its value.
    series: Vec<(String, f64)>,
}

/// One file's worth of series. Each name gets `tracetop_` before it.
#[derive(Default)]
pub struct Exposition {
    families: BTreeMap<&'static str, Family>,
}

pub fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

impl Exposition {
    /// A counter if the name ends in `_total`, and otherwise a gauge.
    pub fn add(&mut self, name: &'static str, help: &'static str, labels: &Labels, value: f64) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.family(name, help, kind).push((series(name, labels), value));
    }

    /// Adds each of the row's columns that is a metric and has a value.
    pub fn add_row<R>(&mut self, columns: &Columns<R>, row: &R, labels: &Labels) {
        for column in columns.all() {
            let Some((name, value)) = column.metric.zip(column.value(row).as_metric()) else {
                continue;
            };
            let is_time = matches!(column.heading.unit, Unit::Time | Unit::Stall);
            self.add(name, column.heading.help, labels, if is_time { value / 1e9 } else { value });
        }
    }

    pub fn add_histogram(
        &mut self,
        name: &'static str,
        help: &'static str,
        labels: &Labels,
        of: &Figures,
    ) {
        let all = self.family(name, help, "histogram");
        let bucket = |edge: String| {
            series(&format!("{name}_bucket"), &[labels.clone(), vec![("le", edge)]].concat())
        };
        for edge_ns in EDGE_POWERS.map(|power| 1 << power) {
            let below = of.histogram.doublings().take_while(|&(least_ns, _)| least_ns < edge_ns);
            let count: u64 = below.map(|(_, count)| count).sum();
            all.push((bucket(seconds(edge_ns).to_string()), count as f64));
        }
        all.push((bucket("+Inf".into()), of.tally.count as f64));
        all.push((series(&format!("{name}_sum"), labels), seconds(of.tally.total_ns)));
        all.push((series(&format!("{name}_count"), labels), of.tally.count as f64));
    }

    fn family(
        &mut self,
        name: &'static str,
        help: &'static str,
        kind: &'static str,
    ) -> &mut Vec<(String, f64)> {
        &mut self.families.entry(name).or_insert(Family { help, kind, series: Vec::new() }).series
    }

    /// `written` holds the values of the last file, and then those of this one.
    ///
    /// A gap that is found late can take back some of a wait that was under way. Prometheus would
    /// take any fall of a counter for a restart, and count the whole of it again.
    pub fn into_text(self, written: &mut BTreeMap<String, f64>) -> String {
        let earlier = std::mem::take(written);
        let mut text = String::new();
        for (name, Family { help, kind, series }) in self.families {
            let _ = writeln!(text, "# HELP tracetop_{name} {help}\n# TYPE tracetop_{name} {kind}");
            for (series, value) in series {
                let least = earlier.get(&series).filter(|_| kind == "counter");
                let value = least.map_or(value, |least| value.max(*least));
                // Two unusual names can become equal once they are made printable. A duplicate
                // series would make the file invalid.
                if let Entry::Vacant(entry) = written.entry(series) {
                    let _ = writeln!(text, "{} {value}", entry.key());
                    entry.insert(value);
                }
            }
        }
        text
    }
}

/// Returns a label as a series has it.
pub fn label(key: &str, value: &str) -> String {
    format!("{key}=\"{}\"", printable(value).replace('\\', r"\\").replace('"', r#"\""#))
}

fn series(name: &str, labels: &Labels) -> String {
    let pairs = Vec::from_iter(labels.iter().map(|(key, value)| label(key, value)));
    if pairs.is_empty() {
        format!("tracetop_{name}")
    } else {
        format!("tracetop_{name}{{{}}}", pairs.join(","))
    }
}
