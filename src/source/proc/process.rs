//! What is remembered of one process from scan to scan.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::stat::Stat;
use crate::event::ProcessDetails;
use crate::smaps::Usage;

#[derive(Default)]
pub struct Process {
    /// As last read.
    pub stat: Stat,
    /// Its whole name, where the kernel's is cut short.
    pub name: String,
    /// As last sent.
    pub details: ProcessDetails,
    /// Its command line could not be read when that was last tried.
    pub lacks_cmdline: bool,
    /// The inode of the process's folder in /proc.
    pub inode: u64,
    /// The time and the number of the last scan that found this process.
    pub last_seen: u64,
    pub last_scan: u64,
    /// Its end has been reported. /proc may still list it, as a zombie.
    pub is_gone: bool,
    pub threads: FxHashSet<i32>,
    /// The threads that were in SCHED_IDLE when they were last read.
    pub idle_threads: FxHashSet<i32>,
    /// Each thread's cgroup, as last read. It is empty while they are all in one.
    pub thread_cgroups: Vec<(i32, String)>,
    pub memory: Usage,
    /// Its figures are sent again by the next scan even if unchanged, to show that growth is 0.
    pub needs_second_sample: bool,
    pub last_rollup: Option<RollupRead>,
    /// How `stat` has changed since the last rollup. It is `None` if the memory seems not to have
    /// changed.
    pub memory_change: Option<MemoryChange>,
}

/// One read of a process's `smaps_rollup`.
#[derive(Clone, Copy)]
pub struct RollupRead {
    pub at: Instant,
    pub took: Duration,
}

#[derive(Clone, Copy, Default)]
pub struct MemoryChange {
    pub faults: u64,
    /// Growth and shrinkage both add to it.
    pub rss_kb: u64,
}

impl Process {
    /// Updates the memory figures from `self.stat`. `old` is the previous reading.
    pub fn update_memory(&mut self, old: &Stat) {
        let stat = &self.stat;
        if !stat.has_memory() || stat.memory_signs() == old.memory_signs() {
            return;
        }
        let change = self.memory_change.get_or_insert_default();
        change.faults += stat.faults.saturating_sub(old.faults);
        change.rss_kb += stat.rss_kb.abs_diff(old.rss_kb);
        self.memory.size = Some(stat.size_kb);
        // The rollup's RSS is exact and the RSS in `stat` is an estimate. So the estimate is used
        // only if there is no rollup or RSS has changed.
        let has_rollup = self.memory.pss.is_some();
        if !has_rollup || stat.rss_kb != old.rss_kb {
            self.memory.rss = Some(stat.rss_kb);
        }
    }
}
