//! Holds the trackers, and gives each event to those that subscribe to it.

use rustc_hash::FxHashSet;

use super::coverage::Coverage;
use super::names::StandIn;
use super::scheduler::{self, FastLayout, Scheduler};
use super::{
    AndroidSigns, AnyTracker, Context, GroupId, Labels, Shared, Sink, Slot, TaskId, Tasks, Thread,
    UNKNOWN_PID,
};
use super::{all_trackers, clusters, event_groups};
use crate::event::{
    Arena, Batch, Cursor, Event, Gap, GapReason, Item, MILLISECOND, Run, Schemas, SideEvent,
    System, TaskInfo,
};
use crate::ftrace::Schema;

/// Each event on the general path can add a thread or two, so the size of the thread table is
/// checked after this many events.
const TRIM_EVERY: usize = 8192;

/// Who subscribes to the events of one schema.
#[derive(Clone)]
struct Route {
    scheduler: Option<scheduler::Fields>,
    listeners: Vec<Listener>,
}

#[derive(Clone, Copy)]
struct Listener {
    tracker: usize,
    binding: usize,
    group: GroupId,
}

/// All that is remembered of the events so far. A clone is a checkpoint to replay from.
#[derive(Clone)]
pub struct Trackers {
    pub(super) shared: Shared,
    pub(super) scheduler: Scheduler,
    pub(super) others: Vec<Box<dyn AnyTracker>>,
    /// By schema.
    routes: Vec<Route>,
    /// By schema. An event takes the fast path only if no other tracker subscribes to it.
    pub(super) fast_layouts: Vec<FastLayout>,
    /// How many cgroups and stacks were left when some were last forgotten.
    pub(super) names_remembered: usize,
    /// Whether events go only to the trackers that can help to explain a wait.
    wants_only_evidence: bool,
}

impl Trackers {
    /// `keep_ended` is how many threads stay in the table after they end.
    pub fn new(keep_ended: usize) -> Self {
        let shared = Shared {
            waking_flags: 0,
            has_user_stacks: false,
            start: 0,
            now: 0,
            system: System::default(),
            online_cpus: None,
            existing_cgroups: FxHashSet::default(),
            tasks: Tasks::new(keep_ended),
            coverage: Coverage::new(&event_groups()),
            labels: Labels::default(),
            android: AndroidSigns::default(),
            drawings: Default::default(),
            call_slices: Default::default(),
            frequencies: Vec::new(),
        };
        Self {
            shared,
            scheduler: Scheduler::default(),
            others: all_trackers(),
            routes: Vec::new(),
            fast_layouts: Vec::new(),
            names_remembered: 0,
            wants_only_evidence: false,
        }
    }

    /// Returns trackers that leave out what can't explain a wait, such as idle states. That is
    /// much of a phone's trace.
    pub fn for_evidence(keep_ended: usize) -> Self {
        Self { wants_only_evidence: true, ..Self::new(keep_ended) }
    }

    pub fn set_stand_in_for_slices(&mut self, stand_in: StandIn) {
        self.shared.labels.slices.stand_in = Some(stand_in);
    }

    /// Returns the first timestamp seen, or 0 if there has been none.
    pub fn start(&self) -> u64 {
        self.shared.start
    }

    pub fn now(&self) -> u64 {
        self.shared.now
    }

    pub fn system(&self) -> &System {
        &self.shared.system
    }

    /// Returns whether any waking had `common_flags` set. A kernel always sets some, so a trace
    /// with none has left the flags out.
    pub fn has_waking_flags(&self) -> bool {
        self.shared.waking_flags != 0
    }

    pub fn has_user_stacks(&self) -> bool {
        self.shared.has_user_stacks
    }

    pub fn tasks(&self) -> &Tasks {
        &self.shared.tasks
    }

    /// Returns the tracetop processes: the one that made the trace, and any other. They are
    /// recognised by their threads' names, which works even if the program has been renamed.
    pub fn tracetops(&self) -> FxHashSet<TaskId> {
        let is_tracetop = |thread: &&Thread| {
            let (name, process) = (thread.comm.bytes(), thread.process_id());
            self.shared.system.own_pid == Some(process.tid)
                || name == b"tracetop-read"
                || name == b"tracetop" && thread.id == process
                || name.starts_with(b"tracetop-") && thread.process.is_none()
        };
        self.tasks().threads().filter(is_tracetop).map(Thread::process_id).collect()
    }

    pub fn android(&self) -> AndroidSigns {
        self.shared.android
    }

    /// By CPU.
    pub fn frequencies(&self) -> &[clusters::Changes] {
        &self.shared.frequencies
    }

    pub fn labels(&self) -> &Labels {
        &self.shared.labels
    }

    /// Returns the enabled events as `group/name`, or `None` if the source does not list them.
    pub fn enabled(&self) -> Option<&[String]> {
        self.shared.coverage.enabled()
    }

    /// Roughly the bytes that a copy takes.
    pub fn weight(&self) -> usize {
        let Shared { tasks, labels, .. } = &self.shared;
        let open: usize = self.others.iter().map(|tracker| tracker.open_count()).sum();
        let names = labels.slices.count()
            + labels.slice_paths.count()
            + labels.counters.count()
            + labels.addresses.count()
            + labels.hosts.count()
            + labels.stacks.node_count()
            + 4 * labels.cgroups.count();
        40_000 + tasks.slot_count() * (size_of::<Thread>() + 40) + names * 100 + open * 100
    }

    /// Returns the online CPUs in ascending order, or `None` if the source does not list them.
    pub fn online_cpus(&self) -> Option<&[u16]> {
        self.shared.online_cpus.as_deref()
    }

    /// Whether the last second or two have had no gap.
    pub fn has_seen_all_lately(&self) -> bool {
        const LATELY: u64 = 1500 * MILLISECOND;
        self.shared.coverage.is_unbroken(GroupId(0), self.shared.now.saturating_sub(LATELY))
    }

    /// Whether the trace shows what this CPU is running now.
    pub fn knows_cpu(&self, cpu: u16) -> bool {
        self.scheduler.knows_cpu(cpu)
    }

    /// Advances the time to `ts` with no event. Does nothing before the trace's first timestamp.
    pub fn reach(&mut self, ts: u64) {
        if self.shared.start > 0 {
            self.shared.now = self.shared.now.max(ts);
        }
    }

    /// Has the trackers emit what they need no longer hold back, now that time has passed.
    pub fn release(&mut self, sink: &mut dyn Sink) {
        self.others.iter_mut().for_each(|tracker| tracker.release(&self.shared, sink));
    }

    fn advance(&mut self, ts: u64) {
        if self.shared.start == 0 {
            self.shared.start = ts;
        }
        self.reach(ts);
    }

    /// Processes everything in the batch up to the time `end`. Returns whether the next batch may
    /// hold more from before `end`.
    pub fn add_up_to<S: Sink>(&mut self, batch: &Batch, end: u64, sink: &mut S) -> bool {
        let mut cursor = Cursor::default();
        while let Some(item) = batch.next(&mut cursor, end) {
            match item {
                Item::Events(run) => self.add_events(batch, run, sink),
                Item::SideEvent(ts, event) => self.add_side_event(ts, event, sink),
            }
        }
        self.reach(batch.until.min(end));
        self.release(sink);
        batch.until <= end
    }

    pub fn add_events<S: Sink>(&mut self, batch: &Batch, mut run: Run, sink: &mut S) {
        let (Some(start), end) = (run.start(), run.end()) else { return };
        self.bind(&batch.schemas);
        self.advance(start);
        let mut unpacked = Arena::default();
        for count in 1.. {
            self.take_fast(batch, &mut run, sink);
            let next_record_ts = run.records.first().map_or(u64::MAX, |record| record.ts);
            let (record, payloads) = if run.rows.first().is_some_and(|row| row.ts <= next_record_ts)
            {
                unpacked.clear();
                (
                    run.rows
                        .split_off_first()
                        .and_then(|row| batch.rows.unpack(row, &mut unpacked)),
                    &unpacked,
                )
            } else {
                (run.records.split_off_first().copied(), &batch.payloads)
            };
            let Some(record) = &record else { break };
            let schema = &batch.schemas[usize::from(record.schema)];
            sink.event(record);
            self.add_event(Event { record, schema, payload: payloads.get(record) }, sink);
            if count % TRIM_EVERY == 0 {
                self.end_run(record.ts, sink);
            }
        }
        self.end_run(end, sink);
    }

    /// Removes events from the start of the run for as long as the scheduler's fast path takes them.
    #[inline(always)]
    fn take_fast<S: Sink>(&mut self, batch: &Batch, run: &mut Run, sink: &mut S) {
        let Self { scheduler, fast_layouts: layouts, shared, .. } = self;
        let next_record = run.records.first();
        let until = next_record.map_or(u64::MAX, |record| record.ts);
        match run.rows.first() {
            Some(row) if row.ts <= until => {
                run.rows =
                    scheduler.take_rows((run.rows, until), &batch.rows, layouts, shared, sink);
            }
            // A source that makes rows leaves few switches and wakings among its records.
            Some(_) => {}
            None if next_record
                .is_none_or(|it| matches!(layouts[usize::from(it.schema)], FastLayout::None)) => {}
            None => run.records = scheduler.take_records(run.records, batch, layouts, shared, sink),
        }
    }

    fn end_run(&mut self, ts: u64, sink: &mut impl Sink) {
        scheduler::emit_sums(&mut self.shared.tasks, sink);
        self.advance(ts);
        self.trim(sink);
    }

    fn add_event(&mut self, event: Event, sink: &mut dyn Sink) {
        let route = &self.routes[usize::from(event.record.schema)];
        if let Some(fields) = &route.scheduler {
            self.scheduler.event(fields, event, &mut self.shared, sink);
        }
        for listener in &route.listeners {
            let mut context = Context::new(&mut self.shared, event.record, listener.group, sink);
            self.others[listener.tracker].event(listener.binding, event, &mut context);
        }
    }

    pub fn add_side_event(&mut self, ts: u64, event: &SideEvent, sink: &mut dyn Sink) {
        self.advance(ts);
        let shared = &mut self.shared;
        let now = shared.now;
        match event {
            SideEvent::Loss(loss) => {
                let reason = GapReason::LostEvents;
                let gap = Gap { cpu: Some(loss.cpu), start: now, end: loss.until.max(now), reason };
                self.scheduler.add_gap(gap, shared, sink);
            }
            SideEvent::Gap(gap) => self.scheduler.add_gap(*gap, shared, sink),
            SideEvent::OnlineCpus(cpus) => {
                let mut cpus = cpus.clone();
                cpus.sort_unstable();
                self.scheduler.set_online(cpus, shared, sink);
            }
            SideEvent::Enabled(events) => {
                for gap in shared.coverage.set_enabled(events, now) {
                    sink.interval(&gap.into(), None, &shared.labels);
                }
            }
            SideEvent::System(system) => update_system(&mut shared.system, system),
            SideEvent::FileSize(bytes) => shared.tasks.limit_to_file(*bytes),
            SideEvent::Tasks(list) => {
                for info in list {
                    self.shared.tasks.describe(info, now);
                    self.trim(sink);
                }
            }
            SideEvent::Waits(samples) => {
                for sample in samples {
                    self.add_if_unlisted(sample.tid);
                    self.trim(sink);
                }
            }
            SideEvent::ThreadSettings(threads) => {
                for settings in threads {
                    let slot = self.add_if_unlisted(settings.tid);
                    if let Some((slot, is_idle)) = slot.zip(settings.has_idle_policy) {
                        self.shared.tasks[slot].has_idle_policy = is_idle;
                    }
                    self.trim(sink);
                }
            }
            SideEvent::Processes(samples) => {
                for sample in samples.iter().filter(|sample| sample.pid > 0) {
                    self.shared.tasks.sampled_process(sample.pid, now);
                    self.trim(sink);
                }
            }
            SideEvent::Smaps(smaps) => {
                shared.tasks.process(if smaps.pid > 0 { smaps.pid } else { UNKNOWN_PID }, now);
            }
            _ => {}
        }
        self.scheduler.side_event(event, &mut self.shared, sink);
        for tracker in &mut self.others {
            tracker.side_event(event, &mut self.shared, sink);
        }
        self.trim(sink);
    }

    /// Returns the thread's slot, and adds the thread if it is new. A side event about a thread may
    /// come before the list of threads does.
    fn add_if_unlisted(&mut self, tid: i32) -> Option<Slot> {
        let Shared { tasks, now, .. } = &mut self.shared;
        if tasks.find(tid).is_none() {
            tasks.describe(&TaskInfo { tid, ..TaskInfo::default() }, *now);
        }
        tasks.find(tid).map(|thread| thread.slot)
    }

    pub(super) fn bind(&mut self, schemas: &Schemas) {
        for schema in schemas.iter().skip(self.routes.len()) {
            let route = self.route(schema);
            let unshared = route.scheduler.as_ref().filter(|_| route.listeners.is_empty());
            self.fast_layouts.push(unshared.map_or(FastLayout::None, FastLayout::of));
            self.routes.push(route);
        }
    }

    fn route(&mut self, schema: &Schema) -> Route {
        let mut listeners = Vec::new();
        let mut first_group = scheduler::EVENTS.len();
        for (index, tracker) in self.others.iter_mut().enumerate() {
            let groups = tracker.groups();
            if let Some(own) = groups.iter().position(|group| group.subscribes_to(&schema.name))
                && (tracker.is_evidence() || !self.wants_only_evidence)
                && let Some(binding) = tracker.bind(schema, &mut self.shared.labels)
            {
                listeners.push(Listener {
                    tracker: index,
                    binding,
                    group: GroupId(first_group + own),
                });
            }
            first_group += groups.len();
        }
        let is_scheduling = scheduler::EVENTS.iter().any(|group| group.subscribes_to(&schema.name));
        let scheduler = is_scheduling.then(|| scheduler::Fields::bind(schema)).flatten();
        Route { scheduler, listeners }
    }

    /// Removes threads from the table if it has grown past its limits.
    fn trim(&mut self, sink: &mut dyn Sink) {
        let shared = &mut self.shared;
        if !shared.tasks.needs_trim() {
            return;
        }
        for slot in shared.tasks.surplus() {
            scheduler::end_life(slot, shared.now, shared, sink);
            let thread = &shared.tasks[slot];
            let process = shared.tasks.process_of(thread);
            sink.forget_thread(thread, process.is_none_or(|process| process.thread_count == 1));
            shared.tasks.remove(slot);
        }
        shared.tasks.relist_members();
    }

    /// Emits, as far as now, what each CPU is doing and the gaps that have no end yet.
    pub fn unfinished_on_cpus(&self, sink: &mut dyn Sink) {
        self.scheduler.unfinished_on_cpus(&self.shared, sink);
        for gap in self.shared.coverage.open_gaps(self.shared.now) {
            scheduler::emit_open_gap(gap, &self.shared, sink);
        }
    }

    /// Emits, as far as now, the state of each thread that is on no CPU.
    pub fn unfinished_off_cpus(&self, sink: &mut dyn Sink) {
        self.scheduler.unfinished_off_cpus(&self.shared, sink);
    }

    /// Emits everything that has begun and not ended, as far as now. Nothing is changed.
    pub fn unfinished(&self, sink: &mut dyn Sink) {
        self.unfinished_on_cpus(sink);
        self.unfinished_off_cpus(sink);
        self.unfinished_pairs(sink);
    }

    /// Emits, as far as now, all that is open in any tracker but the scheduler.
    pub fn unfinished_pairs(&self, sink: &mut dyn Sink) {
        for tracker in &self.others {
            tracker.unfinished(&self.shared, sink);
        }
    }

    /// Emits again the gaps that reach past now, for a sink that starts here.
    pub fn gaps_ahead(&self, sink: &mut dyn Sink) {
        for gap in self.shared.coverage.gaps_ahead(self.shared.now) {
            sink.interval(&gap.into(), None, &self.shared.labels);
        }
    }
}

/// Merges what a side event says about the system into what is known. A source may send the facts
/// in several parts.
fn update_system(known: &mut System, told: &System) {
    let texts = [
        (&mut known.host, &told.host),
        (&mut known.release, &told.release),
        (&mut known.machine, &told.machine),
    ];
    for (known, told) in texts.into_iter().filter(|(_, told)| !told.is_empty()) {
        known.clone_from(told);
    }
    known.cpus = told.cpus.or(known.cpus);
    known.own_pid = told.own_pid.or(known.own_pid);
    known.cgroup_hierarchy = told.cgroup_hierarchy.or(known.cgroup_hierarchy);
    known.has_filter |= told.has_filter;
    // A value that the user gave comes first in the stream, so the first value wins.
    known.jiffy_ns = known.jiffy_ns.or(told.jiffy_ns);
    known.boot_realtime_ns = known.boot_realtime_ns.or(told.boot_realtime_ns);
}
