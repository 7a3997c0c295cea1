//! The figures of each cgroup.
//!
//! Charging each switch to a cgroup would slow down every event. So a cgroup's figures are worked
//! out from the threads that are in it now. What those threads did before they arrived is
//! subtracted, and what other threads did before they left is added.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::accounts::{Account, PastThreads};
use super::counted::Counted;
use super::processes::{Activity, ProcessList};
use super::stalls::StallTimesBySource;
use super::states::StateTimes;
use super::window::{Clock, Merge, Windowed};
use crate::event::cgroup_path::{ROOT, lineage};
use crate::event::{CgroupLevels, CgroupReading, Counts};
use crate::track::{Folded, Labels, NameId, Thread};

#[derive(Clone, Default)]
struct Cgroup {
    departed: PastThreads,
    arrived: PastThreads,
    counted: Windowed<Counted>,
    levels: CgroupLevels,
    /// OOM kills are counted twice: here from the trace, and in `counted_kills` from the kernel's
    /// counter.
    traced_kills: Windowed<u64>,
    counted_kills: Windowed<u64>,
    has_kill_counter: bool,
}

#[derive(Clone, Default)]
pub struct Cgroups {
    /// `None` stands for threads whose cgroup is unknown. They count for the root.
    all: FxHashMap<Option<NameId>, Cgroup>,
}

/// Each figure includes the descendant cgroups, except for throttling.
#[derive(Clone, Debug, Default)]
pub struct CgroupRow {
    pub path: String,
    /// The number of processes that have not ended.
    pub process_count: u64,
    pub states: StateTimes,
    stalls: StallTimesBySource,
    pub counted: Counted,
    pub levels: CgroupLevels,
    pub oom_kills: u64,
    pub has_kill_counter: bool,
}

impl CgroupRow {
    pub fn stall_ns(&self) -> u64 {
        self.stalls.counted_once()
    }

    fn add(&mut self, activity: &Activity, labels: &Labels) {
        self.states.merge(&activity.states);
        self.stalls.merge(&activity.stalls_by_source(labels));
    }

    fn is_worth_a_row(&self) -> bool {
        let StateTimes { running_ns, runnable_ns, blocked_ns, .. } = self.states;
        let Counts { cpu_ns, throttled_ns, .. } = self.counted.counts;
        let counted = [cpu_ns, throttled_ns].map(Option::unwrap_or_default);
        let figures = [self.process_count, running_ns, runnable_ns, blocked_ns, self.oom_kills];
        figures.into_iter().chain(counted).any(|figure| figure > 0)
    }
}

impl Cgroups {
    /// Records a thread's move between cgroups. Everything in the thread's account happened before
    /// the move, and so did its open state up to now.
    pub fn add_move(&mut self, from: NameId, thread: &Thread, account: &Account, clock: &Clock) {
        let present: Range<u64> = thread.open.since..clock.now;
        let absorb = |past: &mut PastThreads| {
            past.absorb(account, clock);
            past.states.spread(present.clone(), clock, |ns| {
                let mut times = StateTimes::default();
                *times.of(thread.open.state) = ns;
                times
            });
        };
        absorb(&mut self.all.entry(Some(from)).or_default().departed);
        absorb(&mut self.all.entry(thread.cgroup).or_default().arrived);
    }

    pub fn forget(&mut self, thread: &Thread, account: &Account, clock: &Clock) {
        self.all.entry(thread.cgroup).or_default().departed.absorb(account, clock);
    }

    /// Passes a removed cgroup's figures to its ancestor. The kernel's counters are not passed on,
    /// because the ancestor's counters include them already.
    pub fn fold(&mut self, folded: &Folded, clock: &Clock) {
        let Some(gone) = self.all.remove(&Some(folded.cgroup)) else { return };
        let heir = self.all.entry(Some(folded.into)).or_default();
        heir.departed.absorb_others(&gone.departed, clock);
        heir.arrived.absorb_others(&gone.arrived, clock);
        heir.traced_kills.absorb(&gone.traced_kills, clock);
    }

    pub fn add_kill(&mut self, cgroup: Option<NameId>, clock: &Clock) {
        *self.all.entry(cgroup).or_default().traced_kills.at(clock) += 1;
    }

    pub fn add_readings(&mut self, readings: &[CgroupReading], labels: &Labels, clock: &Clock) {
        self.add_counts(readings, clock.now, labels, clock);
        for CgroupReading { path, since, counts, levels } in readings {
            let Some(id) = labels.cgroups.find_plain(path) else { continue };
            let cgroup = self.all.entry(Some(id)).or_default();
            cgroup.levels = *levels;
            cgroup.has_kill_counter |= counts.oom_kills.is_some();
            // A kill cannot be spread over time. So it counts only if the whole period of the
            // reading lies after the start of the sums.
            if let Some(kills @ 1..) = counts.oom_kills.filter(|_| *since >= clock.start) {
                cgroup.counted_kills.at(clock).merge(&kills);
            }
        }
    }

    pub fn add_counts(
        &mut self,
        readings: &[CgroupReading],
        read_at: u64,
        labels: &Labels,
        clock: &Clock,
    ) {
        for CgroupReading { path, since, counts, .. } in readings {
            let Some(id) = labels.cgroups.find_plain(path) else { continue };
            self.all.entry(Some(id)).or_default().counted.add_reading(
                *since..read_at,
                counts,
                clock,
            );
        }
    }

    /// Returns each cgroup's memory use and limits, as readings with no counts.
    pub fn levels(&self, labels: &Labels) -> Vec<CgroupReading> {
        let known = self.all.iter().filter(|(_, cgroup)| cgroup.levels != CgroupLevels::default());
        let reading = |(id, cgroup): (&Option<NameId>, &Cgroup)| {
            let path = labels.cgroups[(*id)?].text.to_string();
            Some(CgroupReading { path, levels: cgroup.levels, ..CgroupReading::default() })
        };
        known.filter_map(reading).collect()
    }

    /// Parents come before their children. `has_every_kill` says that the trace can have missed none.
    pub fn rows(&self, list: &ProcessList, has_every_kill: bool) -> Vec<CgroupRow> {
        let labels = list.trackers.labels();
        if labels.cgroups.count() == 0 {
            return Vec::new();
        }
        let path_of = |id: Option<NameId>| id.map_or(ROOT, |id| &*labels.cgroups[id].text);
        let mut rows = BTreeMap::<&str, CgroupRow>::new();
        for (id, own) in self.own_figures(list) {
            for path in lineage(path_of(id)) {
                let row = rows.entry(path).or_default();
                row.process_count += own.process_count;
                row.states.merge(&own.states);
                row.stalls.merge(&own.stalls);
                row.oom_kills.merge(&own.oom_kills);
            }
        }
        let unplaced_kills = self.all.get(&None).map_or(0, |it| it.traced_kills.sum(list.span));
        for (&id, cgroup) in self.all.iter().filter(|(id, _)| id.is_some()) {
            let row = rows.entry(path_of(id)).or_default();
            row.counted = cgroup.counted.sum(list.span);
            row.levels = cgroup.levels;
            row.has_kill_counter = cgroup.has_kill_counter;
            // The counter can count a victim twice. So it adds only the kills that the trace may have
            // missed, or whose cgroup the trace does not know.
            let most = if has_every_kill { row.oom_kills + unplaced_kills } else { u64::MAX };
            row.oom_kills = row.oom_kills.max(cgroup.counted_kills.sum(list.span).min(most));
        }
        let worthy = rows.iter().filter(|(_, row)| row.is_worth_a_row());
        let shown = FxHashSet::from_iter(worthy.flat_map(|(&path, _)| lineage(path)));
        rows.retain(|path, _| shown.contains(path));
        rows.into_iter().map(|(path, row)| CgroupRow { path: path.into(), ..row }).collect()
    }

    /// What the trace gives each cgroup, without those beneath it.
    fn own_figures(&self, list: &ProcessList) -> FxHashMap<Option<NameId>, CgroupRow> {
        let labels = list.trackers.labels();
        let mut rows = FxHashMap::<_, CgroupRow>::default();
        let mut living = FxHashSet::default();
        for thread in list.trackers.tasks().threads() {
            let activity = list.activity_of(thread);
            let row = rows.entry(thread.cgroup).or_default();
            row.add(&activity, labels);
            // A process counts where its first thread is, and not where a single thread was put.
            let stands_for_process = !thread.has_own_cgroup && list.is_living(thread, &activity);
            row.process_count +=
                u64::from(stands_for_process && living.insert(thread.process_id()));
        }
        for (&id, cgroup) in &self.all {
            let row = rows.entry(id).or_default();
            row.add(&Activity::of_past(&cgroup.departed, list.span), labels);
            let earlier = Activity::of_past(&cgroup.arrived, list.span);
            row.states = row.states.less(&earlier.states);
            row.stalls = row.stalls.less(&earlier.stalls_by_source(labels));
            row.oom_kills = cgroup.traced_kills.sum(list.span);
        }
        rows
    }
}
