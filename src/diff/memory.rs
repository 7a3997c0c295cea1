//! The figures of memory: by program, by category of mapping, and by class in a heap.

use std::collections::BTreeMap;

use super::figure::{Absence, Figure, Figures, Key, Scale, Spread, mean};
use crate::heap::Analysis;
use crate::model::{ProcessRow, Snapshot};
use crate::smaps::{self, Usage};

const KIB: f64 = 1024.0;
const MAPPINGS: &str = "mappings";

/// Returns the growth in bytes of private dirty memory and swap, or of RSS where either side lacks those.
/// All that something new holds is growth.
pub fn held_change(before: Option<&Usage>, now: &Usage) -> Option<f64> {
    let (before_kb, now_kb) = match before {
        Some(before) => before.held().zip(now.held()).or(before.rss.zip(now.rss))?,
        None => (0, now.held_or_resident()?),
    };
    Some((now_kb as f64 - before_kb as f64) * KIB)
}

/// A saved smaps file names no process.
fn name_of(process: &ProcessRow) -> String {
    if process.name.is_empty() { "the process".into() } else { process.name.to_string() }
}

/// By program, the time and the resident bytes at each snapshot that had a reading of it.
#[derive(Default)]
pub struct MemorySums(BTreeMap<String, Vec<[f64; 2]>>);

impl MemorySums {
    pub fn add(&mut self, snapshot: &Snapshot) {
        let mut sums = BTreeMap::<String, f64>::new();
        for process in snapshot.processes.iter().filter(|it| !it.ended && &*it.name != "tracetop") {
            if let Some(kb) = process.memory.rss {
                *sums.entry(name_of(process)).or_default() += kb as f64 * KIB;
            }
        }
        let seconds = snapshot.window_ns as f64 / 1e9;
        sums.into_iter()
            .for_each(|(name, bytes)| self.0.entry(name).or_default().push([seconds, bytes]));
    }

    pub fn finish(self, last: &Snapshot, figures: &mut Figures) {
        for (name, points) in self.0 {
            let &[seconds, bytes] = points.last().unwrap_or(&[0.0; 2]);
            let rates = points
                .windows(2)
                .map(|pair| (pair[1][1] - pair[0][1]) / (pair[1][0] - pair[0][0]).max(1e-9));
            let rates = Vec::from_iter(rates);
            let mut add = |measure, figure| {
                let key = Key { table: "processes", owner: name.clone(), part: None, measure };
                figures.by_key.insert(
                    key,
                    Figure {
                        needs: vec![("processes' memory", String::new())],
                        row_name: name.clone(),
                        ..figure
                    },
                );
            };
            let growth_per_second = mean(&rates);
            add(
                "rss_bytes",
                Figure { absence: Absence::NoOwner, ..level(bytes, growth_per_second) },
            );
            let growth =
                Figure::new(growth_per_second, Scale::BytesPerSecond, Spread::Samples(rates));
            add(
                "growth",
                Figure {
                    weight: 0.4 * seconds / bytes.max(64.0 * KIB * KIB),
                    absence: Absence::Untold,
                    ..growth
                },
            );
            figures.measured.insert(("processes' memory", String::new()));
        }
        for process in &last.processes {
            let Some((_, smaps)) = &process.mappings else { continue };
            let name = name_of(process);
            figures.measured.extend([(MAPPINGS, name.clone()), (super::Run::OWNER, name.clone())]);
            for group in smaps::by_category(&smaps.mappings) {
                let Some(bytes) = held_change(None, &group.usage) else { continue };
                let key = Key {
                    table: "categories",
                    owner: name.clone(),
                    part: Some(group.name.into()),
                    measure: "held_bytes",
                };
                let needs = vec![(MAPPINGS, name.clone()), (super::Run::OWNER, name.clone())];
                let growth_per_second = figures
                    .by_key
                    .get(&Key { table: "processes", part: None, measure: "growth", ..key.clone() })
                    .map_or(0.0, |it| it.value);
                let figure = Figure {
                    needs,
                    least_difference: KIB * KIB,
                    row_name: group.name.into(),
                    ..level(0.0, growth_per_second)
                };
                let sum = figures.by_key.entry(key).or_insert(figure);
                sum.value += bytes;
                sum.weight = level(sum.value, 0.0).weight / 2.0;
            }
        }
    }
}

/// A change is as important as its share of the larger size, unless both are small.
fn level(bytes: f64, growth_per_second: f64) -> Figure {
    Figure {
        weight: 0.3 / bytes.max(256.0 * KIB * KIB),
        ..Figure::new(bytes, Scale::Bytes, Spread::Exact { growth_per_second })
    }
}

pub fn add_heap(analysis: &Analysis, figures: &mut Figures) {
    const HEAPS: &str = "heap dumps";
    let all = analysis.reachable_bytes().max(1) as f64;
    let whole = ("the heap", "reachable_bytes", analysis.reachable_bytes());
    let classes = analysis
        .classes_by_name()
        .iter()
        .map(|class| (&*class.name, "retained_bytes", class.retained_bytes));
    for (name, measure, bytes) in classes.chain([whole]) {
        let figure = Figure {
            weight: if name == whole.0 { 0.1 } else { 0.4 } / all,
            least_difference: (all / 200.0).max(4.0 * KIB),
            needs: vec![(HEAPS, String::new())],
            row_name: name.into(),
            ..level(bytes as f64, 0.0)
        };
        figures
            .by_key
            .insert(Key { table: "heaps", owner: name.into(), part: None, measure }, figure);
    }
    figures.measured.insert((HEAPS, String::new()));
}
