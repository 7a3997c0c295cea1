//! Memory as it was, to show what has grown since.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::page::ProcessKey;
use crate::event::{SECOND, Smaps};
use crate::model::{ProcessRow, Snapshot};
use crate::smaps::Usage;

/// Processes whose mappings are remembered.
const MAX_OPENED: usize = 16;
/// Mappings read longer than this before the mark are no baseline.
const FRESH_NS: u64 = 3 * SECOND;

#[derive(Default)]
pub struct Baseline {
    /// When the user marked it.
    pub marked_at: Option<u64>,
    totals: FxHashMap<ProcessKey, Usage>,
    /// Mappings are read only for the open process, so these date from its first read since.
    mappings: Vec<(ProcessKey, u64, Arc<Smaps>)>,
}

impl Baseline {
    pub fn mark(snapshot: &Snapshot) -> Self {
        let totals =
            snapshot.processes.iter().map(|row| ((row.pid, row.born), row.memory)).collect();
        let mut baseline = Self { marked_at: Some(snapshot.now), totals, mappings: Vec::new() };
        snapshot.processes.iter().for_each(|row| baseline.see(row));
        baseline
    }

    pub fn see(&mut self, row: &ProcessRow) {
        let key = (row.pid, row.born);
        let is_fresh = |read: &&(u64, _)| {
            self.marked_at.is_some_and(|marked| read.0.saturating_add(FRESH_NS) >= marked)
        };
        if let (Some((ts, smaps)), None) =
            (row.mappings.as_ref().filter(is_fresh), self.mappings_of(key))
        {
            self.mappings.drain(..(self.mappings.len() + 1).saturating_sub(MAX_OPENED));
            self.mappings.push((key, *ts, smaps.clone()));
        }
    }

    pub fn mappings_of(&self, key: ProcessKey) -> Option<(u64, &Smaps)> {
        self.mappings.iter().find(|known| known.0 == key).map(|known| (known.1, &*known.2))
    }

    /// In bytes. All that a newer process holds is growth.
    pub fn growth(&self, row: &ProcessRow) -> Option<f64> {
        let before = self.totals.get(&(row.pid, row.born));
        if before.is_none() && row.born <= self.marked_at? {
            return None;
        }
        change(before, &row.memory)
    }
}

/// In bytes, of private dirty memory and swap, or of RSS where either side lacks those.
pub fn change(before: Option<&Usage>, now: &Usage) -> Option<f64> {
    let (before, now) = match before {
        Some(before) => before.held().zip(now.held()).or(before.rss.zip(now.rss))?,
        None => (0, now.held_or_resident()?),
    };
    Some((now as f64 - before as f64) * 1024.0)
}
