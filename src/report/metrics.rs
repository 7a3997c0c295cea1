//! What `tracetop metrics` exports. Dashboards and alerts depend on these names and labels.

use std::collections::BTreeMap;
use std::time::Duration;

use super::prometheus::{Exposition, Labels, label, seconds};
use crate::columns;
use crate::event::Resource;
use crate::event::cgroup_path::{ROOT, cgroup_name, lineage};
use crate::model::{CgroupRow, Figures, MeasuredBy, Snapshot};
use crate::subjects;
use crate::track::{StallKind, known_stalls};
use crate::why::{Cause, WaitLog};

/// These causes have a series from the start, because a rate calculation misses a counter's first
/// value.
const USUAL_CAUSES: [Cause; 4] = [Cause::Cpu, Cause::Quota, Cause::Disk, Cause::Memory];

/// Cgroups are ranked by a score of recently lost time. This share of a cgroup's score carries over
/// from one file to the next.
const KEPT_EACH_FILE: f64 = 0.9;
/// What a kill adds to that score, in seconds lost. A cgroup that has no process and scores less
/// than `LEAST_WORTH` is not ranked, unless it is new.
const WORTH_OF_A_KILL: f64 = 60.0;
const LEAST_WORTH: f64 = 0.001;

type LostByCause = BTreeMap<Cause, u64>;

/// What is known of a run on this machine.
pub struct Run {
    /// Since the epoch.
    pub started: Duration,
    pub now: Duration,
    pub period: Duration,
    pub is_running: bool,
    pub cpu_time: Duration,
    pub rss_kb: Option<u64>,
    /// The `record --when` runs that are waiting for a hit. `None` where other processes can't be seen.
    pub recorders_watching: Option<usize>,
}

pub struct Metrics {
    max_cgroups: usize,
    /// By path.
    standings: BTreeMap<String, Standing>,
    written: BTreeMap<String, f64>,
}

/// How much time a cgroup has lost, in total and recently.
#[derive(Clone, Copy, Default)]
struct Standing {
    total: f64,
    recent: f64,
}

impl Metrics {
    pub fn new(max_cgroups: usize) -> Self {
        Self { max_cgroups, standings: BTreeMap::new(), written: BTreeMap::new() }
    }

    /// The figures of a cgroup that is made again under this path will start from 0.
    pub fn forget_cgroup(&mut self, path: &str) {
        if self.standings.remove(path).is_some() {
            let label = label("cgroup", path);
            self.written.retain(|series, _| !series.contains(&label));
        }
    }

    pub fn text(&mut self, snapshot: &Snapshot, lost: &WaitLog, run: Option<&Run>) -> String {
        let mut out = Exposition::default();
        add_trace(&mut out, snapshot);
        add_stalls(&mut out, snapshot);
        subjects::ALL.iter().for_each(|subject| (subject.add_metrics)(&mut out, snapshot));
        self.add_cgroups(&mut out, snapshot, lost);
        let pressure = columns::pressure::resources(&snapshot.pressure);
        for resource in Resource::ALL {
            out.add_row(&pressure, &resource, &vec![("resource", resource.name().into())]);
        }
        if let Some(run) = run {
            add_run(&mut out, run);
        }
        out.into_text(&mut self.written)
    }

    fn add_cgroups(&mut self, out: &mut Exposition, snapshot: &Snapshot, lost: &WaitLog) {
        let lost = with_those_beneath(lost);
        let mut rows = self.ranked(&snapshot.cgroups, &lost);
        let left_out = rows.len().saturating_sub(self.max_cgroups);
        rows.truncate(self.max_cgroups);
        let help = "Cgroups past --max-cgroups. They still count for those above them.";
        out.add("cgroups_left_out", help, &Labels::new(), left_out as f64);

        let labels_of = |path: &str| vec![("cgroup", path.into()), ("name", cgroup_name(path))];
        let columns = columns::cgroups::cgroups(snapshot);
        let root = snapshot.cgroups.iter().find(|row| row.path == ROOT);
        for row in root.iter().chain(&rows) {
            out.add_row(&columns, row, &labels_of(&row.path));
        }
        // Without wakeup events, only the waits of preempted threads are seen, and they would be
        // mistaken for all waits.
        if !(snapshot.has_thread_states() && snapshot.traces_wakeups()) {
            return;
        }
        for path in [ROOT].into_iter().chain(rows.iter().map(|row| &*row.path)) {
            let mut by_cause = LostByCause::from(USUAL_CAUSES.map(|cause| (cause, 0)));
            by_cause.extend(lost.get(path).into_iter().flatten());
            for (cause, ns) in by_cause {
                let labels = [labels_of(path), vec![("cause", cause.name().into())]].concat();
                let help = "Time that threads in and beneath the cgroup lost, by the cause that `why` gives.";
                out.add("lost_seconds_total", help, &labels, seconds(ns));
            }
        }
    }

    /// Ranks the cgroups, with those that recently lost the most time first. The root is left out,
    /// because it always has series.
    fn ranked<'a>(
        &mut self,
        rows: &'a [CgroupRow],
        lost: &BTreeMap<&str, LostByCause>,
    ) -> Vec<&'a CgroupRow> {
        let earlier = std::mem::take(&mut self.standings);
        let mut ranked = Vec::new();
        for row in rows.iter().filter(|row| row.path != ROOT) {
            let lost_ns = lost.get(&*row.path).into_iter().flatten().map(|(_, &ns)| ns);
            let throttled_ns = row.counted.counts.throttled_ns.unwrap_or(0);
            let total = seconds(lost_ns.fold(throttled_ns, u64::saturating_add))
                + row.oom_kills as f64 * WORTH_OF_A_KILL;
            let before = earlier.get(&row.path).copied().unwrap_or_default();
            let recent = before.recent * KEPT_EACH_FILE + (total - before.total);
            self.standings.insert(row.path.clone(), Standing { total, recent });
            if row.process_count > 0 || recent >= LEAST_WORTH || !earlier.contains_key(&row.path) {
                ranked.push((recent, row));
            }
        }
        ranked.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        ranked.into_iter().map(|(_, row)| row).collect()
    }
}

fn with_those_beneath(lost: &WaitLog) -> BTreeMap<&str, LostByCause> {
    let mut all = BTreeMap::<&str, LostByCause>::new();
    for (own, by_cause) in &lost.totals {
        for path in lineage(own) {
            for (&cause, &ns) in by_cause {
                let sum = all.entry(path).or_default().entry(cause).or_default();
                *sum = sum.saturating_add(ns);
            }
        }
    }
    all
}

fn add_trace(out: &mut Exposition, snapshot: &Snapshot) {
    let mut add = |name, help, value| out.add(name, help, &Labels::new(), value);
    add("tracing", "1 while the scheduler is traced.", f64::from(snapshot.is_tracing_switches()));
    add("covered_seconds_total", "The time that the figures are of.", seconds(snapshot.window_ns));
    add(
        "unseen_seconds_total",
        "The part of it that lies in gaps of the trace.",
        seconds(snapshot.unseen_ns),
    );
    add("events_total", "Events that were read.", snapshot.event_count() as f64);
    add(
        "events_lost_total",
        "Events that the kernel overwrote before they were read.",
        snapshot.lost as f64,
    );
}

fn add_stalls(out: &mut Exposition, snapshot: &Snapshot) {
    for row in &snapshot.waits {
        let (name, help) = match StallKind(row.id) {
            StallKind::RUN_QUEUE => ("runqueue_wait_seconds", "Waits for a CPU."),
            _ => ("blocked_seconds", "Uninterruptible sleeps (state D)."),
        };
        out.add_histogram(name, help, &Labels::new(), &row.figures);
    }
    // mm_event reports no individual stalls, so there is nothing to put in histogram buckets.
    let kinds = known_stalls().into_iter().enumerate();
    let with_lengths = kinds
        .filter(|(id, it)| StallKind(*id).is_memory() && it.measured_by != MeasuredBy::MmEvent);
    for (id, kind) in
        with_lengths.filter(|(_, it)| it.events.iter().all(|event| snapshot.traces(event)))
    {
        let none = Figures::default();
        let figures =
            snapshot.stalls.iter().find(|row| row.id == id).map_or(&none, |row| &row.figures);
        let help = "Stalls in reclaim and compaction, and with --faults in page faults.";
        out.add_histogram(
            "memory_stall_seconds",
            help,
            &vec![("kind", kind.name.to_string())],
            figures,
        );
    }
}

fn add_run(out: &mut Exposition, run: &Run) {
    let mut add = |name, help, value| out.add(name, help, &Labels::new(), value);
    add("start_time_seconds", "When this run began.", run.started.as_secs() as f64);
    add("written_time_seconds", "When this file was written.", run.now.as_secs() as f64);
    add("write_interval_seconds", "How often it is written.", run.period.as_secs_f64());
    add("running", "0 in the last file of a run.", f64::from(run.is_running));
    add(
        "own_cpu_seconds_total",
        "The CPU time that tracetop has used.",
        run.cpu_time.as_secs_f64(),
    );
    if let Some(count) = run.recorders_watching {
        add(
            "recorders_watching",
            "Runs of `record --when` that would catch an incident.",
            count as f64,
        );
    }
    if let Some(kb) = run.rss_kb {
        add("own_resident_bytes", "The memory that tracetop holds.", kb as f64 * 1024.0);
    }
}
