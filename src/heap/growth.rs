//! What changed between two dumps.

use std::cmp::Reverse;

use super::{Analysis, ClassSummary};
use crate::diff::pair_up;

/// A class's figures in the later dump minus those in the earlier dump.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassGrowth {
    pub name: String,
    pub count: i64,
    pub self_bytes: i64,
    pub retained_bytes: i64,
}

/// The classes that changed, matched by name, with the most growth in retained size first.
pub fn growth(before: &Analysis, after: &Analysis) -> Vec<ClassGrowth> {
    let pairs = pair_up(
        [before, after].map(|it| it.classes_by_name().iter().map(|class| (&*class.name, class))),
    );
    let mut rows: Vec<_> = pairs
        .into_iter()
        .map(|(name, pair)| {
            let change = |figure: fn(&ClassSummary) -> u64| {
                let [before, after] = pair.map(|class| i128::from(class.map_or(0, figure)));
                (after - before).clamp(i64::MIN.into(), i64::MAX.into()) as i64
            };
            ClassGrowth {
                name: name.to_owned(),
                count: change(|class| class.count),
                self_bytes: change(|class| class.self_bytes),
                retained_bytes: change(|class| class.retained_bytes),
            }
        })
        .filter(|row| (row.count, row.self_bytes, row.retained_bytes) != (0, 0, 0))
        .collect();
    rows.sort_by_key(|row| Reverse((row.retained_bytes, row.self_bytes)));
    rows
}
