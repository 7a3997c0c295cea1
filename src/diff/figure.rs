//! One number of one run, and what is needed to judge a change in it.

use std::collections::{BTreeMap, BTreeSet};

use crate::event::MILLISECOND;

/// The names of the tables that divide up the time of threads and jobs. Other tables go by their keys in
/// `report --json`.
pub mod time_tables {
    pub const CAUSES: &str = "causes";
    pub const CULPRITS: &str = "culprits";
    pub const FUNCTIONS: &str = "functions";
    pub const SLICES: &str = "slices";
    pub const PHASES: &str = "phases";

    /// Returns whether each measure of the table is the name of a cause.
    pub fn is_by_cause(table: &str) -> bool {
        matches!(table, CAUSES | CULPRITS | FUNCTIONS)
    }

    pub fn has(table: &str) -> bool {
        is_by_cause(table) || matches!(table, SLICES | PHASES)
    }
}

/// It names a figure in any run, so it holds no id and no time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub table: &'static str,
    /// Whose figure it is: some threads, a job or a row of a table.
    pub owner: String,
    /// The culprit, function, slice or phase that it is narrowed to.
    pub part: Option<String>,
    pub measure: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// From 0 to 1.
    Share,
    /// Nanoseconds for one operation.
    Time,
    PerSecond,
    /// How often something happened that never should.
    Count,
    Bytes,
    BytesPerSecond,
    Milliwatts,
}

impl Scale {
    pub fn name(self) -> &'static str {
        match self {
            Self::Share => "share",
            Self::Time => "ns",
            Self::PerSecond => "per_second",
            Self::Count => "count",
            Self::Bytes => "bytes",
            Self::BytesPerSecond => "bytes_per_second",
            Self::Milliwatts => "mw",
        }
    }

    /// Returns the least difference that anyone would care about.
    pub fn least_difference(self) -> f64 {
        match self {
            Self::Share => 0.05,
            Self::Time => MILLISECOND as f64,
            Self::PerSecond => 5.0,
            Self::Count => 1.0,
            Self::Bytes => 8.0 * 1024.0 * 1024.0,
            Self::BytesPerSecond => 256.0 * 1024.0,
            Self::Milliwatts => 10.0,
        }
    }
}

/// How a figure's spread is known.
#[derive(Clone, Debug, PartialEq)]
pub enum Spread {
    /// Its value in each part of the run, or in each job. With too few, nothing is said of it.
    Samples(Vec<f64>),
    /// The same, for a job that may come only once. A large change is then told, with a warning.
    Jobs(Vec<f64>),
    /// It was counted, or is a level at the end of the run that had grown by so much a second.
    Exact { growth_per_second: f64 },
}

/// What it means that only one run has a figure, although the other would have shown it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    Zero,
    /// Its owner has appeared or vanished.
    NoOwner,
    /// The same, and that is all that the figure is for.
    OnlyOwner,
    /// Another figure of its owner tells of that.
    Untold,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Figure {
    pub value: f64,
    pub scale: Scale,
    pub spread: Spread,
    pub least_difference: f64,
    /// The same, for where there are too few samples to show its spread.
    pub least_unsure_difference: f64,
    /// The larger value must exceed the smaller by this share of it, whatever the user has asked for.
    pub least_change: f64,
    /// A difference times this is its importance, on which all of one thread's time is 1.
    pub weight: f64,
    /// Whether `--fail-above` looks at it. It doesn't at a part of another figure, or at a rate of requests.
    pub is_cost: bool,
    pub absence: Absence,
    /// What a run must have measured for this figure to be known in it.
    pub needs: Vec<Need>,
    /// What its row is called in the dashboard's tables.
    pub row_name: String,
    /// Such as `fsync`, for a wait for a disk.
    pub detail: Option<String>,
}

/// A kind of evidence in words, and the owner that it is of. That is empty for the whole run.
pub type Need = (&'static str, String);

impl Figure {
    pub fn new(value: f64, scale: Scale, spread: Spread) -> Self {
        Self {
            value,
            scale,
            spread,
            least_difference: scale.least_difference(),
            least_unsure_difference: 0.0,
            least_change: 0.0,
            weight: 0.0,
            is_cost: true,
            absence: Absence::Zero,
            needs: Vec::new(),
            row_name: String::new(),
            detail: None,
        }
    }
}

/// All that one run has measured.
#[derive(Default)]
pub struct Figures {
    pub by_key: BTreeMap<Key, Figure>,
    pub measured: BTreeSet<Need>,
}

pub fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len().max(1) as f64
}
