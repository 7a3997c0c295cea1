//! Memory as it was, to show what has grown since.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::route::ProcessKey;
use crate::diff::held_change;
use crate::event::{SECOND, Smaps};
use crate::model::{ProcessRow, Snapshot};
use crate::smaps::Usage;

/// How many processes have their mappings remembered.
const MAX_READINGS: usize = 16;
/// Mappings that were read longer than this before the mark are too old to compare with.
const FRESH_NS: u64 = 3 * SECOND;

#[derive(Default)]
pub struct Baseline {
    /// When the user marked the baseline.
    pub marked_at: Option<u64>,
    totals: FxHashMap<ProcessKey, Usage>,
    /// Each process's first reading of its mappings since the mark. Mappings are read only for the
    /// process whose page is open.
    readings: Vec<Reading>,
}

struct Reading {
    process: ProcessKey,
    ts: u64,
    smaps: Arc<Smaps>,
}

impl Baseline {
    pub fn mark(snapshot: &Snapshot) -> Self {
        let mut baseline = Self { marked_at: Some(snapshot.now), ..Self::default() };
        for process in &snapshot.processes {
            baseline.totals.insert(ProcessKey::of(process), process.memory);
            baseline.remember_mappings(process);
        }
        baseline
    }

    /// Keeps the process's mappings, if they are the first that are fresh enough.
    pub fn remember_mappings(&mut self, row: &ProcessRow) {
        let (Some(marked_at), Some((ts, smaps))) = (self.marked_at, &row.mappings) else { return };
        let process = ProcessKey::of(row);
        if ts.saturating_add(FRESH_NS) < marked_at || self.mappings_of(process).is_some() {
            return;
        }
        if self.readings.len() == MAX_READINGS {
            self.readings.remove(0);
        }
        self.readings.push(Reading { process, ts: *ts, smaps: smaps.clone() });
    }

    /// The process's remembered mappings, with the time at which they were read.
    pub fn mappings_of(&self, process: ProcessKey) -> Option<(u64, &Smaps)> {
        let reading = self.readings.iter().find(|reading| reading.process == process)?;
        Some((reading.ts, &reading.smaps))
    }

    /// The process's growth since the mark, in bytes. If the process started after the mark, all of
    /// its memory counts as growth.
    pub fn growth(&self, row: &ProcessRow) -> Option<f64> {
        let before = self.totals.get(&ProcessKey::of(row));
        if before.is_none() && row.born <= self.marked_at? {
            return None;
        }
        // A process with only one sample would be compared with itself, so its 0 is not shown.
        held_change(before, &row.memory)
            .filter(|&bytes| bytes != 0.0 || row.growth_kb_per_second.is_some())
    }
}
