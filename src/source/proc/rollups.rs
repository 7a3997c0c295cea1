//! Each process's memory totals, read within a time budget.
//!
//! Reading `smaps_rollup` walks a process's page tables and holds up its changes to its mappings.
//! So it is read only when it may have changed, and a slow one is read seldom.

use std::cmp::Reverse;
use std::fs;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::time::ClockId;

use super::budget::Budget;
use super::process::{Process, RollupRead};
use super::processes::Processes;
use super::{Pass, Sink};
use crate::event::{ProcessSample, SideEvent};
use crate::smaps::{self, Usage};

/// The time for reading all rollups, each second.
const BUDGET: Duration = Duration::from_millis(20);

/// After a read, a process is left alone for this many times as long as the read took.
pub const PAUSE_FACTOR: u32 = 50;
/// PSS also changes with what other processes do, so even an unchanged process is read again.
const MAX_AGE_IF_UNCHANGED: Duration = Duration::from_secs(60);
const MAX_AGE_IF_SLIGHTLY_CHANGED: Duration = Duration::from_secs(5);
/// A change is slight while it is below both of these.
const SLIGHT_FAULTS: u64 = 64;
const SLIGHT_RSS_KB: u64 = 256;

pub struct Rollups {
    budget: Budget,
}

impl Default for Rollups {
    fn default() -> Self {
        Self { budget: Budget::new(BUDGET, ClockId::CLOCK_MONOTONIC) }
    }
}

impl Rollups {
    pub fn read_due(&mut self, processes: &mut Processes, pass: Pass, sink: &mut dyn Sink) {
        let start = Instant::now();
        let known = processes.known.iter_mut();
        let mut due: Vec<_> = known.filter(|(_, process)| is_due(process, pass, start)).collect();
        // Processes whose memory has changed come first, then those that were read longest ago,
        // then the largest.
        due.sort_by_key(|(_, process)| {
            let read_at = process.last_rollup.map(|read| read.at);
            (process.memory_change.is_none(), read_at, Reverse(process.stat.rss_kb))
        });

        let allowance = self.budget.start(pass != Pass::Routine);
        let mut samples = Vec::new();
        for (&pid, process) in due.into_iter().take_while(|_| allowance.has_time_left()) {
            let at = Instant::now();
            let text = processes.memory_files.read(pid, &process.stat, rollup_file());
            process.last_rollup = Some(RollupRead { at, took: at.elapsed() });
            let Ok(text) = text else { continue };
            let usage = text.and_then(|text| total_of(&text));
            process.memory_change = None;
            let Some(usage) = usage else { continue };
            // Growth is measured afresh from the first rollup.
            process.needs_second_sample |= process.memory.held().is_none();
            process.memory = usage.or(process.memory);
            samples.push(ProcessSample { pid, cpu_ns: None, memory: process.memory });
        }
        self.budget.finish(allowance);
        if !samples.is_empty() {
            sink.send_backdated(SideEvent::Processes(samples));
        }
    }
}

fn is_due(process: &Process, pass: Pass, now: Instant) -> bool {
    if !process.stat.has_memory() {
        return false;
    }
    match process.last_rollup {
        Some(read) if pass == Pass::Routine => {
            now - read.at >= max_age(process).max(read.took * PAUSE_FACTOR)
        }
        _ => process.memory_change.is_some(),
    }
}

/// How old a process's rollup may get.
fn max_age(process: &Process) -> Duration {
    match process.memory_change {
        None => MAX_AGE_IF_UNCHANGED,
        // RSS has fallen below the rollup's figures, which can't be shown until they are read again.
        Some(_) if process.memory.consistent() != process.memory => Duration::ZERO,
        Some(change) if change.faults < SLIGHT_FAULTS && change.rss_kb < SLIGHT_RSS_KB => {
            MAX_AGE_IF_SLIGHTLY_CHANGED
        }
        Some(_) => Duration::ZERO,
    }
}

fn rollup_file() -> &'static str {
    static HAS_ROLLUP: LazyLock<bool> =
        LazyLock::new(|| fs::metadata("/proc/self/smaps_rollup").is_ok());
    // Before Linux 4.14 there is no rollup, and the mappings must be added up.
    if *HAS_ROLLUP { "smaps_rollup" } else { "smaps" }
}

fn total_of(text: &[u8]) -> Option<Usage> {
    let (mappings, end) = smaps::parse_from_kernel(text);
    end.ok()?;
    let Usage { size, rss, pss, private_dirty, swap, swap_pss, hugetlb, .. } =
        Usage::total(&mappings);
    Some(Usage { size, rss, pss, private_dirty, swap, swap_pss, hugetlb, ..Usage::default() })
}
