//! Everything that a screen or a report shows, for one window, as plain data.

use std::collections::BTreeMap;

use super::Model;
use super::binder::BinderRow;
use super::cgroups::CgroupRow;
use super::counted::Counted;
use super::cpus::{CpuRow, Load};
use super::disks::DiskRow;
use super::frames::FrameRow;
use super::frequency::clusters;
use super::gaps::{hidden_ns, unrecorded_ns};
use super::interrupts::InterruptRow;
use super::kills::Kills;
use super::machine::Faults;
use super::markers::MarkerRows;
use super::owners::Owners;
use super::processes::{ProcessList, ProcessRow};
use super::stalls::StallRow;
use super::startups::StartupRow;
use super::unfinished::Unfinished;
use super::watched::WatchedTimes;
use super::window::{Merge, Span, Window};
use crate::event::{Gap, Hit, Skipped, System};
use crate::track::{NameId, StallKind};

const NO_WAKINGS: &str = "the trace has no wakings, so each sleep includes the wait for a CPU that \
    followed it; record sched/sched_waking too";

const MERGED_CGROUPS: &str = "there have been too many cgroups, so the later ones share rows and \
    have no figures from the kernel's counters";

/// What to put in a snapshot. The costly parts are left out unless asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Query {
    pub window: Window,
    pub processes: bool,
    pub threads: bool,
    pub markers: bool,
    pub cgroups: bool,
    pub disks: bool,
    /// These come with markers too.
    pub counters: bool,
    /// The family of slices whose tree is wanted.
    pub marker: Option<NameId>,
    pub frames: bool,
    pub binder: bool,
    pub frequencies: bool,
    pub interrupts: bool,
    /// Also the processes that ended before the window.
    pub ended: bool,
    /// Keep apart the names that differ only by a number.
    pub exact: bool,
    pub cpu: Option<u16>,
    pub pid: Option<i32>,
}

impl Query {
    pub const REPORT: Self = Self {
        window: Window::All,
        processes: true,
        threads: true,
        markers: true,
        cgroups: true,
        disks: true,
        counters: true,
        marker: None,
        frames: true,
        binder: true,
        frequencies: true,
        interrupts: true,
        ended: true,
        exact: true,
        cpu: None,
        pid: None,
    };
}

#[derive(Clone, Debug)]
pub struct EventRow {
    /// `group/name`.
    pub name: String,
    pub count: u64,
    /// Since the start.
    pub total: u64,
}

/// What the source has shown any of so far, whatever the window and the query.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subjects {
    pub frames: bool,
    pub binder: bool,
    pub markers: bool,
    pub cgroups: bool,
    pub interrupts: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub system: System,
    /// What times on screen count from.
    pub trace_start: u64,
    /// The time from which there are sums.
    pub start: u64,
    pub now: u64,
    /// Whether it is of a range that the user chose, from `start` to `now`.
    pub is_of_range: bool,
    /// How long the window really is.
    pub window_ns: u64,
    pub events: Vec<EventRow>,
    /// Those that the trace has before or after a range, and so were traced in it too.
    pub events_outside: Vec<String>,
    /// `None` where the source doesn't say what was switched on.
    pub enabled: Option<Vec<String>>,
    pub watched: WatchedTimes,
    /// What the source was recorded for.
    pub hit: Option<Hit>,
    /// Whether some cgroups have had to share a row.
    pub has_merged_cgroups: bool,
    /// How much of the window lies in a gap that hides some CPU's events.
    pub unseen_ns: u64,
    /// Since the start.
    pub lost: u64,
    /// Some gap was of unknown size, and counted as one event.
    pub lost_is_floor: bool,
    pub skipped: Skipped,
    pub dropped_pairs: u64,
    pub cpus: Vec<CpuRow>,
    /// In memory.
    pub stalls: Vec<StallRow>,
    /// For a CPU, and blocked.
    pub waits: Vec<StallRow>,
    pub gaps: Vec<Gap>,
    pub faults: Faults,
    /// Available, and in all.
    pub memory_kb: Option<(u64, u64)>,
    pub markers: MarkerRows,
    pub frames: Vec<FrameRow>,
    /// Since the start.
    pub startups: Vec<StartupRow>,
    pub binder: Vec<BinderRow>,
    pub processes: Vec<ProcessRow>,
    /// Those that ended in the window, and are past the limit and have no row.
    pub dropped_processes: u64,
    pub cgroups: Vec<CgroupRow>,
    pub disks: Vec<DiskRow>,
    pub interrupts: Vec<InterruptRow>,
    /// The part of the window in which /proc counted them.
    pub interrupts_counted_ns: u64,
    pub pressure: Counted,
    /// Since the start.
    pub kills: Kills,
    pub subjects: Subjects,
    pub has_process_cpu: bool,
    /// With their times, oldest first.
    pub notices: Vec<(u64, String)>,
    /// What the figures themselves have shown to be missing.
    pub warnings: Vec<String>,
}

impl Snapshot {
    pub fn event_count(&self) -> u64 {
        self.events.iter().map(|row| row.count).sum()
    }

    pub fn events_since_start(&self) -> u64 {
        self.events.iter().map(|row| row.total).sum()
    }

    pub fn per_second(&self, count: u64) -> Option<f64> {
        per_second(count, self.window_ns)
    }

    /// The part of the window in which an event whose name ends so was traced. `None` if it is off
    /// or has never been seen, so that its count is unknown rather than 0.
    pub fn traced_ns(&self, ending: &str) -> Option<u64> {
        let names = || self.events.iter().map(|row| &row.name).chain(&self.events_outside);
        let is_seen = || names().any(|name| name.ends_with(ending));
        self.watched.ns(ending).filter(|_| self.watched.lists(ending) || is_seen())
    }

    pub fn traces(&self, ending: &str) -> bool {
        self.traced_ns(ending).is_some()
    }

    pub fn times_faults(&self) -> bool {
        self.traces("/mm_event_record") || self.traces("/fault_end")
    }

    pub fn traces_stalls(&self) -> bool {
        self.times_faults() || self.traces("reclaim_end") || self.traces("compaction_end")
    }

    pub fn disks_traced_ns(&self) -> Option<u64> {
        self.traced_ns("/block_rq_issue").min(self.traced_ns("/block_rq_complete"))
    }

    pub fn interrupts_traced_ns(&self) -> Option<u64> {
        self.traced_ns("/irq_handler_exit").max(self.traced_ns("/softirq_exit"))
    }

    pub fn traces_kills(&self) -> bool {
        self.traces("/mark_victim")
    }

    pub fn has_thread_states(&self) -> bool {
        self.traces("/sched_switch")
    }

    /// At the end of the window, whatever was on earlier.
    pub fn is_tracing_switches(&self) -> bool {
        let is_on =
            |events: &Vec<String>| events.iter().any(|name| name.ends_with("/sched_switch"));
        self.enabled.as_ref().map_or(self.has_thread_states(), is_on)
    }

    pub fn traces_wakeups(&self) -> bool {
        self.wakeups_traced_ns().is_some()
    }

    pub fn wakeups_traced_ns(&self) -> Option<u64> {
        self.traced_ns("/sched_waking").max(self.traced_ns("/sched_wakeup"))
    }
}

pub fn per_second(count: u64, ns: u64) -> Option<f64> {
    (ns > 0).then(|| count as f64 * 1e9 / ns as f64)
}

impl Model {
    pub fn snapshot(&mut self, query: &Query) -> Snapshot {
        self.totals.settle();
        let &Self { ref trackers, ref totals, is_of_range } = &*self;
        let (clock, labels) = (&totals.clock, trackers.labels());
        let window = if is_of_range { Window::All } else { query.window };
        let span = clock.span(window);
        let mut unfinished = Unfinished::new(span);
        if !is_of_range {
            trackers.unfinished_on_cpus(&mut unfinished);
        }
        let outside = totals.schemas.iter().zip(&totals.is_seen_outside).filter(|it| *it.1);
        let gaps = totals.gaps.within(&unfinished.gaps, &span);
        let seen_in_merged_ns = if span.is_all() { totals.gaps.seen_in_merged_ns } else { 0 };
        let unseen_ns = hidden_ns(&gaps).saturating_sub(seen_in_merged_ns);
        let watched = totals.watched.times(window, clock, &span);
        let mut snapshot = Snapshot {
            system: trackers.system().clone(),
            trace_start: trackers.start(),
            start: clock.start,
            is_of_range,
            events_outside: outside.map(|(schema, _)| schema.full_name()).collect(),
            now: clock.now,
            window_ns: span.ns,
            events: self.event_rows(&span),
            enabled: trackers.enabled().map(<[String]>::to_vec),
            lost: totals.machine.lost.events,
            lost_is_floor: totals.machine.lost.is_floor,
            skipped: totals.machine.skipped,
            dropped_pairs: totals.dropped_pairs,
            cpus: self.cpu_rows(query, &unfinished, &gaps, &span),
            stalls: totals.stalls.memory_rows(labels, &watched, clock, &span),
            gaps,
            watched,
            hit: totals.recorded_hit.clone(),
            faults: totals.machine.faults.sum(&span),
            memory_kb: totals.machine.memory_kb,
            dropped_processes: totals.accounts.dropped_processes.sum(&span),
            pressure: totals.machine.pressure.sum(&span),
            kills: totals.kills.clone(),
            startups: totals.startups.rows(trackers.android().launch_markers),
            subjects: Subjects {
                frames: totals.frames.table.count() > 0,
                binder: totals.binder.table.count() > 0,
                markers: labels.slices.count() + labels.counters.count() > 0,
                cgroups: labels.cgroups.count() > 0,
                interrupts: labels.interrupts.count() > 0,
            },
            notices: totals.notices.clone(),
            warnings: totals.gaps.warnings(&unfinished.gaps),
            has_merged_cgroups: labels.cgroups.has_overflowed,
            unseen_ns,
            ..Snapshot::default()
        };
        if snapshot.has_merged_cgroups {
            snapshot.warnings.push(MERGED_CGROUPS.into());
        }
        snapshot.has_process_cpu = totals.accounts.has_sampled_cpu || snapshot.has_thread_states();
        self.add_waits(&mut snapshot, &span);
        if query.markers || query.counters || query.marker.is_some() {
            snapshot.markers =
                totals.markers.rows(query, trackers, &snapshot.watched, clock, &span);
        }
        if (query.disks || query.frames) && !is_of_range {
            trackers.unfinished_pairs(&mut unfinished);
        }
        self.add_android(&mut snapshot, query, &unfinished, &span);
        if query.disks && snapshot.disks_traced_ns().is_some() {
            let pending = [&unfinished.disk_requests[..], &totals.outlasting_requests].concat();
            snapshot.disks = totals.disks.rows(labels, &pending, clock, &span);
        }
        if query.interrupts {
            let is_timed = snapshot.interrupts_traced_ns().is_some();
            snapshot.interrupts = totals.interrupts.rows(labels, is_timed, &span);
            snapshot.interrupts_counted_ns = totals.interrupts.counted_ns.sum(&span);
        }
        if query.processes || query.cgroups {
            if !is_of_range {
                trackers.unfinished_off_cpus(&mut unfinished);
            }
            let list = ProcessList {
                trackers,
                accounts: &totals.accounts,
                unfinished: &unfinished,
                span: &span,
                query,
                has_wakings: snapshot.traces_wakeups(),
                is_of_range,
            };
            if query.processes {
                snapshot.processes = list.rows();
            }
            if query.cgroups {
                let has_every_kill = snapshot.traced_ns("/mark_victim") == Some(span.ns)
                    && snapshot.unseen_ns == 0
                    && !snapshot.system.has_filter;
                snapshot.cgroups = totals.cgroups.rows(&list, has_every_kill);
            }
        }
        snapshot
    }

    fn add_android(
        &self,
        snapshot: &mut Snapshot,
        query: &Query,
        unfinished: &Unfinished,
        span: &Span,
    ) {
        let Self { trackers, totals, .. } = self;
        let owners = Owners::new(trackers.tasks());
        if query.frames {
            let is_estimate = !trackers.android().has_frame_timeline;
            snapshot.frames = totals.frames.rows(is_estimate, &unfinished.frames, &owners, span);
        }
        if query.binder {
            snapshot.binder = totals.binder.rows(&owners, span);
        }
        let tables = [
            (totals.markers.places.table.has_dropped, "markers' processes and threads"),
            (totals.frames.table.has_dropped, "processes with frames"),
            (totals.binder.table.has_dropped, "binder clients"),
            (totals.startups.has_dropped, "app starts"),
        ];
        for (_, what) in tables.into_iter().filter(|(has_dropped, _)| *has_dropped) {
            snapshot
                .warnings
                .push(format!("there have been too many {what}, so the older ones are left out"));
        }
    }

    fn event_rows(&self, span: &Span) -> Vec<EventRow> {
        // One event may have several schemas.
        let mut rows = BTreeMap::new();
        let counted = self.totals.schemas.iter().zip(&self.totals.event_counts);
        for (schema, counts) in counted.filter(|(_, counts)| counts.all() > 0) {
            let name = schema.full_name();
            let row = rows.entry(name.clone()).or_insert(EventRow { name, count: 0, total: 0 });
            row.count += counts.sum(span);
            row.total += counts.all();
        }
        rows.into_values().collect()
    }

    fn cpu_rows(
        &self,
        query: &Query,
        unfinished: &Unfinished,
        gaps: &[Gap],
        span: &Span,
    ) -> Vec<CpuRow> {
        let Self { trackers, totals, .. } = self;
        let mut rows = Vec::with_capacity(totals.cpus.len());
        let unrecorded_ns = unrecorded_ns(gaps, totals.cpus.len());
        let clusters =
            clusters(&Vec::from_iter(totals.cpus.iter().map(|cpu| cpu.frequency.changes)));
        for (number, cpu) in (0..).zip(&totals.cpus) {
            let now_on = unfinished.on_cpu(number);
            let mut row = cpu.row(number, now_on, &totals.clock, span);
            let is_offline =
                trackers.online_cpus().is_some_and(|it| it.binary_search(&number).is_err());
            if is_offline && row.load == Load::default() {
                continue;
            }
            row.recorded_ns = span.ns.saturating_sub(unrecorded_ns[usize::from(number)]);
            row.cluster = clusters[usize::from(number)];
            if query.frequencies {
                row.frequencies = cpu.frequency.steps(&totals.clock, span);
            }
            if query.cpu == Some(number) {
                row.top_threads = cpu.top_threads(now_on, trackers.tasks(), &totals.accounts, span);
            }
            rows.push(row);
        }
        rows
    }

    fn add_waits(&self, snapshot: &mut Snapshot, span: &Span) {
        if !snapshot.has_thread_states() {
            return;
        }
        let Self { trackers, totals, .. } = self;
        let watched = &snapshot.watched;
        let row = |kind| totals.stalls.row(kind, trackers.labels(), watched, &totals.clock, span);
        if snapshot.traces_wakeups() {
            // The CPUs have a histogram each, so no wait is put into two.
            let mut run_queue = row(StallKind::RUN_QUEUE);
            for cpu in &snapshot.cpus {
                run_queue.figures.histogram.merge(&cpu.waits);
            }
            snapshot.waits.push(run_queue);
        } else {
            // The waits of preempted threads alone would pass for all waits.
            for cpu in &mut snapshot.cpus {
                cpu.waits = Default::default();
            }
            snapshot.warnings.push(NO_WAKINGS.into());
        }
        snapshot.waits.push(row(StallKind::BLOCKED));
    }
}
