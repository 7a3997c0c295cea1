//! Tells a change from noise.
//!
//! A difference is a change only if it is large enough to care about, both in itself and beside the smaller value,
//! and stands clear of the spread within each run. The first two guard against what no run shows of itself, such
//! as a machine that is a little slower today. Every test here treats the two sides alike, so that swapping them
//! mirrors the result.

use std::collections::BTreeSet;

use super::figure::time_tables;
use super::figure::{Absence, Figure, Key, Scale, Spread, mean};
use super::pairs::pair_up;
use super::run::Run;
use crate::why::Cause;

/// The larger value must exceed the smaller by this share of it.
pub const DEFAULT_LEAST_CHANGE: f64 = 0.25;
/// Fewer samples show no spread.
const LEAST_SAMPLES: usize = 3;
/// So many standard errors. Hundreds of figures are compared, and none may pass by chance.
const LEAST_ERRORS: f64 = 4.5;
/// A row that only one run has is told of if it is at least this important.
const LEAST_IMPORTANCE_OF_NEW: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
    Appeared,
    Vanished,
}

impl Direction {
    pub fn name(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Down => "down",
            Self::Appeared => "appeared",
            Self::Vanished => "vanished",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub key: Key,
    pub scale: Scale,
    /// One of them is `None` where the owner has appeared or vanished.
    pub before: Option<f64>,
    pub after: Option<f64>,
    pub importance: f64,
    pub is_cost: bool,
    /// False if there were too few samples to tell it from noise.
    pub is_sure: bool,
    pub row_name: String,
    /// That of the side with the larger value.
    pub detail: Option<String>,
}

impl Change {
    pub fn direction(&self) -> Direction {
        match (self.before, self.after) {
            (None, _) => Direction::Appeared,
            (_, None) => Direction::Vanished,
            (before, after) if after > before => Direction::Up,
            _ => Direction::Down,
        }
    }

    pub fn difference(&self) -> f64 {
        self.after.unwrap_or(0.0) - self.before.unwrap_or(0.0)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// The most important first.
    pub changes: Vec<Change>,
    /// How many figures both runs have measured.
    pub compared: usize,
    /// Whether some slice, frame or start came too seldom in a run to show its spread.
    pub has_few_samples: bool,
    /// The kinds of evidence that only one run has, with whether that is the one after.
    pub not_comparable: BTreeSet<(&'static str, bool)>,
    pub warnings: Vec<String>,
}

impl Comparison {
    /// Returns a cost that has grown by more than this share of what it was. A new row has no such share.
    pub fn worse_by(&self, share: f64) -> Option<&Change> {
        // A thread that waits less runs more, and is no worse for it.
        let waits_less = |running: &Change| {
            let of_owner = self.changes.iter().filter(|it| {
                (it.key.table, &it.key.owner) == (time_tables::CAUSES, &running.key.owner)
            });
            running.key.measure == Cause::Running.name()
                && of_owner.map(Change::difference).sum::<f64>() <= 0.0
        };
        let has_grown = |(before, after): (f64, f64)| after > before.max(0.0) * (1.0 + share);
        self.changes.iter().find(|it| {
            it.is_cost && it.before.zip(it.after).is_some_and(has_grown) && !waits_less(it)
        })
    }
}

#[derive(Debug)]
pub struct NothingInCommon;

pub fn compare(
    before: &Run,
    after: &Run,
    least_change: f64,
) -> Result<Comparison, NothingInCommon> {
    let mut comparison =
        Comparison { warnings: before.differences_from(after), ..Comparison::default() };
    let runs = [before, after];
    let spare_seconds = (before.seconds - after.seconds).abs();
    for (key, pair) in pair_up(runs.map(|run| run.figures.by_key.iter())) {
        let Some(any) = pair[0].or(pair[1]) else { continue };
        let needs = pair.iter().flatten().flat_map(|figure| &figure.needs);
        let lacking = needs.flat_map(|need| {
            let has = runs.map(|run| run.figures.measured.contains(need));
            // Evidence of an owner that a run lacks is not missed there.
            let has_owner = |run: &Run| {
                need.1.is_empty() || run.figures.measured.contains(&(Run::OWNER, need.1.clone()))
            };
            (has[0] != has[1] && runs.into_iter().all(has_owner)).then_some((need.0, has[1]))
        });
        // The parts of a job or of some threads that only one run has are no changes.
        let needs_owner = any.needs.iter().find(|need| need.0 == Run::OWNER);
        if needs_owner
            .is_some_and(|need| runs.iter().any(|run| !run.figures.measured.contains(need)))
        {
            continue;
        }
        if let lacking @ [_, ..] = &Vec::from_iter(lacking)[..] {
            let matters = pair.iter().flatten().any(|it| it.value.abs() >= it.least_difference);
            comparison.not_comparable.extend(lacking.iter().filter(|_| matters));
            continue;
        }
        comparison.compared += usize::from(pair.iter().all(Option::is_some));
        let is_seldom =
            |it: &&Figure| matches!(&it.spread, Spread::Jobs(all) if all.len() < LEAST_SAMPLES);
        comparison.has_few_samples |= is_length_of_job(key)
            && pair.iter().all(Option::is_some)
            && pair.iter().flatten().any(is_seldom);
        let sure = match (pair, any.absence) {
            ([Some(_), Some(_)], Absence::OnlyOwner) => None,
            ([Some(one), Some(other)], _) => judge(one, other, least_change, spare_seconds),
            (_, Absence::Zero) => judge(any, &zero_like(any), least_change, 0.0),
            (_, Absence::NoOwner | Absence::OnlyOwner) => (any.value >= any.least_difference
                && any.value * any.weight >= LEAST_IMPORTANCE_OF_NEW)
                .then_some(true),
            (_, Absence::Untold) => None,
        };
        let Some(is_sure) = sure else { continue };
        let [before, after] =
            pair.map(|it| it.map(|it| it.value).or((any.absence == Absence::Zero).then_some(0.0)));
        let larger = if after > before { pair[1] } else { pair[0] }.unwrap_or(any);
        let weight = pair.iter().flatten().map(|it| it.weight).fold(0.0, f64::max);
        let difference = (after.unwrap_or(0.0) - before.unwrap_or(0.0)).abs();
        comparison.changes.push(Change {
            key: key.clone(),
            scale: any.scale,
            before,
            after,
            importance: (difference * weight)
                .min(most_importance(key, before.zip(after).is_none())),
            is_cost: any.is_cost,
            is_sure,
            row_name: larger.row_name.clone(),
            detail: larger.detail.clone(),
        });
    }
    comparison.changes.sort_by(|one, other| other.importance.total_cmp(&one.importance));
    if comparison.compared == 0 { Err(NothingInCommon) } else { Ok(comparison) }
}

fn is_length_of_job(key: &Key) -> bool {
    key.measure == "duration_ns" && key.table != "commands"
}

/// A table's row is a symptom, and must not come before the threads' time that says what caused it.
fn most_importance(key: &Key, is_of_one_run: bool) -> f64 {
    match key.table {
        "kills" | "anrs" => 3.0,
        "threads" => f64::MAX,
        _ if is_of_one_run && is_length_of_job(key) => LEAST_IMPORTANCE_OF_NEW,
        _ if key.measure == "max_ns" => 1.0,
        table if time_tables::has(table) => f64::MAX,
        _ if is_length_of_job(key) => f64::MAX,
        "processes" | "categories" | "heaps" => 0.5,
        _ => 0.1,
    }
}

fn zero_like(figure: &Figure) -> Figure {
    let zeros = |samples: &[f64]| vec![0.0; samples.len()];
    let spread = match &figure.spread {
        Spread::Samples(samples) => Spread::Samples(zeros(samples)),
        Spread::Jobs(samples) => Spread::Jobs(zeros(samples)),
        Spread::Exact { .. } => Spread::Exact { growth_per_second: 0.0 },
    };
    Figure { value: 0.0, spread, ..figure.clone() }
}

/// Returns `None` for noise, and otherwise whether the change is sure. One run is `spare_seconds` longer.
fn judge(one: &Figure, other: &Figure, least_change: f64, spare_seconds: f64) -> Option<bool> {
    let (low, high) = if one.value < other.value { (one, other) } else { (other, one) };
    let difference = high.value - low.value;
    let least_change = least_change.max(high.least_change);
    if difference < low.least_difference.min(high.least_difference)
        || difference <= low.value.abs() * least_change
    {
        return None;
    }
    match (&low.spread, &high.spread) {
        (Spread::Exact { growth_per_second: one }, Spread::Exact { growth_per_second: other }) => {
            (difference > one.min(*other).max(0.0) * spare_seconds * 2.0).then_some(true)
        }
        (
            Spread::Samples(lows) | Spread::Jobs(lows),
            Spread::Samples(highs) | Spread::Jobs(highs),
        ) if lows.len().min(highs.len()) >= LEAST_SAMPLES
            && (is_clear_of_spread(lows, highs, difference)
                || is_new_in_bursts(lows, highs, high.least_difference)) =>
        {
            Some(true)
        }
        (Spread::Jobs(lows), Spread::Jobs(highs)) => {
            let is_apart = lows.iter().all(|low| highs.iter().all(|high| high > low));
            (is_apart
                && difference >= low.least_unsure_difference.max(high.least_unsure_difference))
            .then_some(false)
        }
        _ => None,
    }
}

/// This is Welch's test, with a wider margin where a side has few samples.
fn is_clear_of_spread(lows: &[f64], highs: &[f64], difference: f64) -> bool {
    let squared_error = |samples: &[f64]| {
        let (mean, count) = (mean(samples), samples.len() as f64);
        let variance = samples.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0);
        variance / count * (7.0 / (count - 1.0)).max(1.0)
    };
    difference > LEAST_ERRORS * (squared_error(lows) + squared_error(highs)).sqrt()
}

/// A loss that comes in bursts has a wide spread. It is still a change if the other run has nothing like it.
fn is_new_in_bursts(lows: &[f64], highs: &[f64], least_difference: f64) -> bool {
    let highest_low = lows.iter().copied().fold(0.0, f64::max);
    let bursts =
        highs.iter().filter(|&&high| high > (5.0 * highest_low).max(2.0 * least_difference));
    bursts.count() >= LEAST_SAMPLES.max(highs.len() / 4) && lows.len() >= highs.len() / 2
}
