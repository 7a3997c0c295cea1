//! Makes a snapshot from the sums, and from the intervals that are still going.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::Model;
use super::cpus::{CpuRow, Load};
use super::gaps::{hidden_ns, unrecorded_ns};
use super::hits::chosen_threads;
use super::owners::Owners;
use super::parts::Parts;
use super::processes::ProcessList;
use super::query::{Query, Wanted};
use super::snapshot::{EventRow, Snapshot};
use super::subject::RowSource;
use super::unfinished::Unfinished;
use super::window::{Merge, Span, Window};
use crate::event::Gap;
use crate::track::StallKind;
use crate::track::clusters::clusters;

const NO_WAKINGS: &str = "the trace has no wakings, so each sleep includes the wait for a CPU that \
    followed it; record sched/sched_waking too";

const MERGED_CGROUPS: &str = "there have been too many cgroups, so the later ones share rows and \
    have no figures from the kernel's counters";

impl Model {
    pub fn snapshot(&mut self, query: &Query) -> Snapshot {
        self.snapshot_of(query, &[])
    }

    /// Like `snapshot`, but lists only the processes whose pids or names are in `words`. If `words`
    /// is empty, all processes are listed.
    pub fn snapshot_of(&mut self, query: &Query, words: &[String]) -> Snapshot {
        self.totals.settle();
        let chosen = chosen_threads(self.trackers.tasks(), words).filter(|_| !words.is_empty());
        let pids = FxHashSet::from_iter(chosen.map(|thread| thread.process_id().tid));
        let is_chosen: &dyn Fn(i32) -> bool = &|pid| pids.contains(&pid);
        let is_chosen = (!words.is_empty()).then_some(is_chosen);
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
            has_user_stacks: trackers.has_user_stacks(),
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
            has_driver_markers: super::Writer::Driver.has_written(labels),
            has_program_markers: super::Writer::Program.has_written(labels),
            has_cgroups: labels.cgroups.count() > 0,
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
        if query.subjects != Wanted::None && !is_of_range {
            trackers.unfinished_pairs(&mut unfinished);
        }
        let source = RowSource {
            trackers,
            owners: Owners::new(trackers.tasks()),
            clock,
            span: &span,
            unfinished: if is_of_range { &totals.outlasting } else { &unfinished.others },
            is_chosen,
            traced_ns: &|ending| snapshot.traced_ns(ending),
        };
        snapshot.subjects = Parts::new(&totals.subjects, query.subjects, &source);
        self.warn_of_dropped_rows(&mut snapshot);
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
        is_chosen.into_iter().for_each(|is_chosen| snapshot.narrow(is_chosen));
        snapshot
    }

    fn warn_of_dropped_rows(&self, snapshot: &mut Snapshot) {
        let has_dropped_writers = self.totals.markers.places.table.has_dropped;
        let of_markers = has_dropped_writers.then_some("markers' processes and threads");
        let of_subjects = self.totals.subjects.iter().filter_map(|sums| sums.dropped());
        let warning =
            |what| format!("there have been too many {what}, so the older ones are left out");
        snapshot.warnings.extend(of_markers.into_iter().chain(of_subjects).map(warning));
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
        let (name, counts) = ("track_event/track_event".to_owned(), &self.totals.track_events);
        let of_tracks = EventRow { name, count: counts.sum(span), total: counts.all() };
        rows.into_values().chain(Some(of_tracks).filter(|row| row.total > 0)).collect()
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
            // Each run-queue wait is recorded only in its CPU's histogram, so the overall histogram
            // is merged from those.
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
