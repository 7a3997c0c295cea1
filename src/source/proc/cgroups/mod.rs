//! Reads the cgroups' own figures, within a time budget.
//!
//! A machine may have thousands. They are read in rotation, and running ones are read more often.
//! Their counters only rise, so a late reading loses nothing.

mod files;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use nix::time::ClockId;
use rustc_hash::FxHashSet;

pub use self::files::Hierarchy;
use self::files::{Figures, Listed};
use super::budget::Budget;
use super::kept_file::KeptFile;
use super::{Pass, SLOW_PERIOD, Sink, Wanted};
use crate::event::cgroup_path::lineage;
use crate::event::{CgroupReading, CgroupSample, Limit, SECOND, SideEvent};

/// The CPU time for reading all cgroups, each second. It is not wall time, because our own wait for
/// a CPU must not delay the reading that explains such waits.
const READING_BUDGET: Duration = Duration::from_millis(8);
const LISTING_BUDGET: Duration = Duration::from_millis(2);

/// A cgroup is read this much sooner for each of these that holds: it is running, it is running and
/// has a limit, and it is hitting a limit.
const HEAD_START: u64 = 30 * SECOND;

pub struct Cgroups {
    hierarchy: Hierarchy,
    /// Whether readings are sent, beside the limits that were met.
    sends_readings: bool,
    /// By path.
    known: BTreeMap<String, Cgroup>,
    /// /proc/cgroups at the last listing. It changes with the number of cgroups.
    summary: Option<String>,
    summary_file: KeptFile,
    listed_at: Option<u64>,
    /// The last time at which the number of cgroups was as listed.
    unchanged_at: u64,
    /// The time of the last pass.
    passed_at: u64,
    reading: Budget,
    listing: Budget,
}

#[derive(Default)]
struct Cgroup {
    place: PathBuf,
    inode: u64,
    /// Whether it was made after `read_at`, so that its counters were 0 then.
    is_new: bool,
    last: Option<Figures>,
    read_at: u64,
    /// When its CPU time was last looked at, which may have shown no need to read the rest.
    checked_at: u64,
    is_at_a_limit: bool,
}

/// What one pass has to send.
#[derive(Default)]
struct Found {
    readings: Vec<CgroupReading>,
    limits: Vec<CgroupSample>,
}

impl Cgroups {
    pub fn new(hierarchy: Hierarchy, sends_readings: bool) -> Self {
        Self {
            hierarchy,
            sends_readings,
            known: BTreeMap::new(),
            summary: None,
            summary_file: KeptFile::open("/proc/cgroups"),
            listed_at: None,
            passed_at: 0,
            unchanged_at: 0,
            reading: Budget::new(READING_BUDGET, ClockId::CLOCK_THREAD_CPUTIME_ID),
            listing: Budget::new(LISTING_BUDGET, ClockId::CLOCK_THREAD_CPUTIME_ID),
        }
    }

    /// `running` holds the cgroups of the processes that have run since the last pass.
    pub fn read(
        &mut self,
        pass: Pass,
        wanted: Wanted,
        running: &FxHashSet<String>,
        sink: &mut dyn Sink,
    ) {
        let now = sink.now();
        // A short run has no later pass to make up for what this one leaves.
        let is_thorough = pass != Pass::Routine || wanted.is_only_explaining;

        let mut found = Found::default();
        let allowance = self.listing.start(is_thorough);
        if allowance.has_time_left() {
            self.list_if_due(now, is_thorough, &mut found);
        }
        self.listing.finish(allowance);

        let allowance = self.reading.start(is_thorough);
        let running = FxHashSet::from_iter(running.iter().flat_map(|path| lineage(path)));

        let is_due = |cgroup: &Cgroup| {
            is_thorough || wanted.cgroups || cgroup.has_limit() || cgroup.is_stale(now)
        };
        let mut due = Vec::from_iter(self.known.iter_mut().filter(|(_, cgroup)| is_due(cgroup)));
        due.sort_by_cached_key(|(path, cgroup)| {
            let is_running = running.contains(path.as_str());
            let reasons = [is_running, is_running && cgroup.has_limit(), cgroup.is_at_a_limit];
            let head_starts: u64 = reasons.into_iter().map(u64::from).sum();
            Reverse(now.saturating_sub(cgroup.checked_at) + head_starts * HEAD_START)
        });
        for (path, cgroup) in due.into_iter().take_while(|_| allowance.has_time_left()) {
            let last_checked = cgroup.checked_at;
            let Some(change) = cgroup.read(self.hierarchy, path, now, pass == Pass::Last) else {
                continue;
            };
            let limits = change.limits.into_iter().filter(|_| wanted.evidence);
            found.limits.extend(limits.map(|(limit, amount)| CgroupSample {
                limit,
                path: path.clone(),
                amount,
                last_read: (last_checked != self.passed_at).then_some(last_checked),
                tids: self.hierarchy.threads_under(&cgroup.place, limit),
            }));
            found.readings.push(change.reading);
        }
        self.reading.finish(allowance);

        let last_read = std::mem::replace(&mut self.passed_at, now);
        let has_limits = !found.limits.is_empty() || self.known.values().any(Cgroup::has_limit);
        if wanted.evidence && has_limits {
            sink.send(now, SideEvent::Cgroups { last_read, samples: found.limits });
        }
        if self.sends_readings && !found.readings.is_empty() {
            sink.send(now, SideEvent::CgroupReadings(found.readings));
        }
    }

    fn list_if_due(&mut self, now: u64, is_thorough: bool, found: &mut Found) {
        let summary = self.summary_file.read_text();
        let is_old = self.listed_at.is_none_or(|listed_at| now >= listed_at + SLOW_PERIOD);
        if !is_thorough && !is_old && summary == self.summary {
            self.unchanged_at = now;
            return;
        }

        let made_after =
            self.listed_at.map(|at| if summary == self.summary { at } else { self.unchanged_at });
        (self.summary, self.listed_at, self.unchanged_at) = (summary, Some(now), now);
        let mut earlier = std::mem::take(&mut self.known);
        for Listed { path, place, inode } in self.hierarchy.list() {
            let same = earlier.remove(&path).filter(|cgroup| cgroup.inode == inode);
            let since = made_after.unwrap_or(0);
            let is_new = made_after.is_some();
            let new = || Cgroup {
                place,
                inode,
                is_new,
                read_at: since,
                checked_at: since,
                ..Cgroup::default()
            };
            self.known.entry(path).or_insert_with(|| same.unwrap_or_else(new));
        }
        let removed = |path| CgroupReading { path, since: now, ..CgroupReading::default() };
        found.readings.extend(earlier.into_keys().map(removed));
    }
}

struct Change {
    reading: CgroupReading,
    /// The limits that are new or have been hit, each with the growth of its counter.
    limits: Vec<(Limit, u64)>,
}

impl Cgroup {
    fn has_limit(&self) -> bool {
        self.last.is_some_and(|last| [Limit::Cpu, Limit::Memory].iter().any(|&it| has(&last, it)))
    }

    fn is_stale(&self, now: u64) -> bool {
        self.last.is_none() || now >= self.read_at + SLOW_PERIOD
    }

    /// Returns `None` if the cgroup has not run since the last reading, and that reading is recent.
    fn read(
        &mut self,
        hierarchy: Hierarchy,
        path: &str,
        now: u64,
        is_last: bool,
    ) -> Option<Change> {
        self.checked_at = now;
        let cpu = hierarchy.read_cpu(&self.place);
        let is_unchanged = |last: Figures| {
            cpu.cpu_ns.is_some()
                && (last.counts.cpu_ns, last.counts.throttled_ns) == (cpu.cpu_ns, cpu.throttled_ns)
        };
        if self.last.is_some_and(is_unchanged) && !self.is_stale(now) && !is_last {
            self.is_at_a_limit = false;
            return None;
        }
        let figures = hierarchy.read_rest(&self.place, cpu);
        let last = self.last.replace(figures);
        let at_birth = || Figures {
            counts: figures.counts.map(|_| 0),
            times_short_of_memory: Some(0),
            group_kills: Some(0),
            ..Figures::default()
        };
        let before = last.or_else(|| self.is_new.then(at_birth));
        let since = std::mem::replace(&mut self.read_at, now);
        let mut counts = before.map(|it| figures.counts.since(&it.counts)).unwrap_or_default();
        // When the OOM killer kills a whole group, the kernel counts some victims several times. So
        // only one victim is counted for each group kill.
        let group_kills = before.and_then(|it| figures.group_kills?.checked_sub(it.group_kills?));
        counts.oom_kills = group_kills.filter(|&groups| groups > 0).or(counts.oom_kills);

        let times_short =
            |it: Figures| figures.times_short_of_memory?.checked_sub(it.times_short_of_memory?);
        let amounts =
            [(Limit::Cpu, counts.throttled_ns), (Limit::Memory, before.and_then(times_short))];
        let mut limits = Vec::from(amounts.map(|(limit, amount)| (limit, amount.unwrap_or(0))));
        limits.retain(|&(limit, amount)| {
            let (has_it, had_it) = (has(&figures, limit), last.is_some_and(|it| has(&it, limit)));
            // A limit may be lifted before its counter is read. Throttling is always a cgroup's
            // own, but shortages of memory count for those above it too.
            let is_own = limit == Limit::Cpu || has_it || had_it;
            (amount > 0 && is_own) || (has_it && !had_it)
        });
        self.is_at_a_limit = limits.iter().any(|&(_, amount)| amount > 0);
        let since = if before.is_some() { since } else { now };
        let reading = CgroupReading { path: path.into(), since, counts, levels: figures.levels };
        Some(Change { reading, limits })
    }
}

fn has(figures: &Figures, limit: Limit) -> bool {
    match limit {
        Limit::Cpu => figures.levels.quota_millicpus.is_some(),
        Limit::Memory => figures.levels.memory_limit_bytes.is_some(),
    }
}
