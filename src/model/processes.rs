//! The rows of the process list: threads summed under their processes.

use std::sync::Arc;

use compact_str::CompactString;

use super::accounts::{Account, Accounts, PastThreads, ProcessAccount, entry};
use super::memory::Point;
use super::query::Query;
use super::requests::Requests;
use super::stalls::StallTimesBySource;
use super::states::StateTimes;
use super::unfinished::Unfinished;
use super::window::{Merge, Span, Tally};
use crate::event::Smaps;
use crate::event::text::lossy;
use crate::smaps::Usage;
use crate::track::{Hardware, Labels, ProcessLink, StallKind, TaskId, Thread, Trackers};

/// What a thread or process did in a window.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// The running time. While scheduling is not traced, this comes from /proc.
    pub cpu_ns: u64,
    /// For a thread, these times add up to its lifetime within the window.
    pub states: StateTimes,
    /// The longest wait for a CPU. One that was seen only in part counts for that part.
    pub wait_max_ns: Option<u64>,
    /// Time in memory stalls. Where several sources saw the same stall, it counts once.
    pub stall_ns: u64,
    pub hardware: Hardware,
    run_queue: Tally,
    /// The stalls of every kind except run-queue waits.
    stalls: Vec<(StallKind, Tally)>,
    /// By device.
    pub disks: Vec<(u32, Requests)>,
}

#[derive(Clone, Debug, Default)]
pub struct ThreadRow {
    pub tid: i32,
    /// Together with `tid`, this distinguishes the thread from others that had the same tid.
    pub born: u64,
    pub name: String,
    pub ended: bool,
    pub activity: Activity,
}

#[derive(Clone, Debug, Default)]
pub struct ProcessRow {
    pub pid: i32,
    /// Together with `pid`, this distinguishes the process from others that had the same pid.
    pub born: u64,
    /// How many had that id before it.
    pub generation: u32,
    /// A `CompactString` holds most names without an allocation. Each screen refresh would
    /// otherwise make thousands of allocations.
    pub name: CompactString,
    pub ended: bool,
    /// Whether the process is a tracetop, either this one or another.
    pub is_tracetop: bool,
    /// Some thread of it is neither at nice 19 nor in SCHED_IDLE.
    pub has_foreground_thread: bool,
    pub activity: Activity,
    pub ppid: Option<i32>,
    pub cmdline: Option<Arc<str>>,
    pub cgroup: Option<Arc<str>>,
    /// The number of threads that have not ended.
    pub thread_count: u32,
    /// Empty unless asked for.
    pub threads: Vec<ThreadRow>,
    pub memory: Usage,
    /// The growth of private dirty memory and swap, or of RSS if those cannot be read.
    pub growth_kb_per_second: Option<f64>,
    /// The same growth, measured over up to ten minutes. It is `None` unless the growth has been
    /// steady.
    pub steady_growth_kb_per_second: Option<f64>,
    /// The latest list of mappings, with the time at which it was read. `first_mappings` is the
    /// first such list.
    pub mappings: Option<(u64, Arc<Smaps>)>,
    pub first_mappings: Option<(u64, Arc<Smaps>)>,
    /// Empty unless it is the process in focus or has mappings.
    pub history: Vec<Point>,
}

impl Activity {
    /// `kind` is the `id` of a stall's row.
    pub fn stalls_of(&self, kind: usize) -> Option<Tally> {
        let tally = match StallKind(kind) {
            StallKind::RUN_QUEUE => self.run_queue,
            kind => self.stalls.iter().find(|stalls| stalls.0 == kind)?.1,
        };
        (tally.count > 0).then_some(tally)
    }

    pub fn is_idle(&self) -> bool {
        self.cpu_ns == 0 && self.stalls.is_empty() && self.disks.is_empty()
    }

    pub(super) fn of_past(threads: &PastThreads, span: &Span) -> Self {
        let mut activity = Self::default();
        activity.add_states(&threads.states.sum(span));
        activity.add_account(&threads.account, span);
        activity
    }

    pub(super) fn stalls_by_source(&self, labels: &Labels) -> StallTimesBySource {
        StallTimesBySource::of(&self.stalls, labels)
    }

    fn add_account(&mut self, account: &Account, span: &Span) {
        self.add_states(&account.states.sum(span));
        let waits = account.run_queue.sum(span);
        self.run_queue.merge(&waits.whole);
        self.add_wait(waits.whole.max_ns.max(waits.longest_part_ns));
        if let Some(hardware) = &account.hardware {
            self.hardware.merge(&hardware.sum(span));
        }
        for (kind, stalls) in &account.stalls {
            self.add_stalls(*kind, stalls.sum(span));
        }
        for (device, requests) in &account.disks {
            self.add_requests(*device, &requests.sum(span));
        }
    }

    fn add_states(&mut self, states: &StateTimes) {
        self.states.merge(states);
        self.cpu_ns.merge(&states.running_ns);
    }

    fn add_wait(&mut self, ns: u64) {
        if ns > 0 {
            self.wait_max_ns = self.wait_max_ns.max(Some(ns));
        }
    }

    fn add_stalls(&mut self, kind: StallKind, tally: Tally) {
        if tally.count > 0 {
            entry(&mut self.stalls, kind).merge(&tally);
        }
    }

    fn add_requests(&mut self, device: u32, requests: &Requests) {
        if requests.tally.count > 0 {
            entry(&mut self.disks, device).merge(requests);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.cpu_ns.merge(&other.cpu_ns);
        self.states.merge(&other.states);
        self.stall_ns.merge(&other.stall_ns);
        self.run_queue.merge(&other.run_queue);
        self.wait_max_ns = self.wait_max_ns.max(other.wait_max_ns);
        self.hardware.merge(&other.hardware);
        for (kind, tally) in &other.stalls {
            self.add_stalls(*kind, *tally);
        }
        for (device, requests) in &other.disks {
            self.add_requests(*device, requests);
        }
    }
}

impl ProcessRow {
    /// Adds another process to a row that sums several. Only living processes add to the memory.
    pub fn add(&mut self, other: &Self) {
        self.activity.add(&other.activity);
        if other.ended {
            return;
        }
        self.ended = false;
        self.thread_count += other.thread_count;
        self.memory = self.memory.plus(other.memory);
        let rates = [self.growth_kb_per_second, other.growth_kb_per_second];
        self.growth_kb_per_second = rates.into_iter().flatten().reduce(|one, other| one + other);
    }
}

/// Where the rows come from.
pub struct ProcessList<'a> {
    pub trackers: &'a Trackers,
    pub accounts: &'a Accounts,
    pub unfinished: &'a Unfinished,
    pub span: &'a Span,
    pub query: &'a Query,
    /// Whether the trace has wakings. Without them, only the waits of preempted threads are seen,
    /// and those would be mistaken for all waits.
    pub has_wakings: bool,
    /// Whether the figures are of a range. The trackers then also know threads from before and
    /// after the span.
    pub is_of_range: bool,
}

impl ProcessList<'_> {
    pub fn rows(&self) -> Vec<ProcessRow> {
        self.accounts.warm(self.span);
        let tasks = self.trackers.tasks();
        let alone = tasks.threads().filter(|thread| thread.process.is_none()).count();
        let mut rows = Vec::with_capacity(tasks.processes().len() + alone);
        for (index, process) in tasks.processes().iter().enumerate() {
            let mut row = ProcessRow {
                pid: process.id.tid,
                born: process.id.born,
                name: process.name.as_deref().unwrap_or_default().into(),
                ppid: process.ppid,
                cmdline: process.cmdline_on_screen.as_ref().or(process.cmdline.as_ref()).cloned(),
                ..ProcessRow::default()
            };
            if let Some(account) = self.accounts.find_process(ProcessLink { id: process.id, index })
            {
                self.add_own_figures(&mut row, account);
            }
            rows.push(row);
        }
        for thread in tasks.threads() {
            // If the trace does not give a thread's process, the thread gets a row of its own.
            let index = thread.process.map_or(rows.len(), |process| process.index);
            if index == rows.len() {
                let (pid, born) = (thread.id.tid, thread.id.born);
                rows.push(ProcessRow { pid, born, ..ProcessRow::default() });
            }
            self.add_thread(&mut rows[index], thread);
        }
        let tracetops = self.trackers.tracetops();
        rows.retain_mut(|row| {
            row.is_tracetop = tracetops.contains(&TaskId { tid: row.pid, born: row.born });
            row.ended = row.thread_count == 0;
            self.complete(&mut row.activity);
            let is_in_focus = self.query.pid == Some(row.pid);
            row.pid != 0 && (is_in_focus || self.is_shown(row.ended, &row.activity))
        });
        rows
    }

    fn is_shown(&self, has_ended: bool, activity: &Activity) -> bool {
        let has_lived = activity.states != StateTimes::default();
        let is_of_span = has_lived || !self.is_of_range;
        is_of_span && (self.query.ended || !has_ended) || !activity.is_idle()
    }

    fn add_own_figures(&self, row: &mut ProcessRow, account: &ProcessAccount) {
        let memory = &account.memory;
        row.memory = memory.usage;
        row.growth_kb_per_second = memory.growth(self.span);
        row.steady_growth_kb_per_second = memory.steady_growth(self.span.from + self.span.ns);
        row.mappings = memory.mappings.clone();
        row.first_mappings = memory.first_mappings.clone();
        if self.query.pid == Some(row.pid) || row.mappings.is_some() {
            row.history = memory.history.iter().copied().collect();
        }
        row.activity.cpu_ns = account.sampled_cpu_ns.sum(self.span);
        if let Some(forgotten) = &account.forgotten {
            row.activity.add(&Activity::of_past(forgotten, self.span));
        }
    }

    pub fn activity_of(&self, thread: &Thread) -> Activity {
        let mut activity = Activity::default();
        if let Some(account) = self.accounts.find_thread(thread) {
            activity.add_account(account, self.span);
        }
        let unfinished = self.unfinished.of_thread(thread);
        activity.add_states(&unfinished.states);
        activity.add_wait(unfinished.wait_ns);
        activity
    }

    fn has_ended(&self, thread: &Thread) -> bool {
        let end = self.span.from + self.span.ns;
        let ends_later = self.is_of_range && thread.ended_at.is_none_or(|ts| ts > end);
        self.trackers.tasks().has_ended(thread) && !ends_later
    }

    /// Returns whether the thread is alive at the end of the span.
    pub fn is_living(&self, thread: &Thread, activity: &Activity) -> bool {
        let is_born_later = self.is_of_range && activity.states == StateTimes::default();
        !self.has_ended(thread) && !is_born_later
    }

    fn add_thread(&self, row: &mut ProcessRow, thread: &Thread) {
        let mut activity = self.activity_of(thread);
        row.activity.add(&activity);
        let ended = self.has_ended(thread);
        row.has_foreground_thread |= !thread.is_background();
        row.thread_count += u32::from(self.is_living(thread, &activity));
        if let Some(id) = thread.cgroup.filter(|_| thread.id.tid == row.pid || row.cgroup.is_none())
        {
            row.cgroup = Some(self.trackers.labels().cgroups[id].text.clone());
        }
        if thread.id == thread.process_id() {
            row.generation = thread.generation;
        }
        if thread.id.tid == row.pid && row.name.is_empty() {
            row.name = String::from_utf8_lossy(thread.comm.bytes()).into();
        }
        if self.query.threads && self.is_shown(ended, &activity) {
            self.complete(&mut activity);
            let (tid, born) = (thread.id.tid, thread.id.born);
            // Most processes have one thread, and a `Vec` would start with room for four.
            if row.threads.is_empty() {
                row.threads.reserve_exact(1);
            }
            row.threads.push(ThreadRow {
                tid,
                born,
                name: match thread.comm.bytes() {
                    b"" if tid == row.pid => row.name.to_string(),
                    comm => lossy(comm),
                },
                ended,
                activity,
            });
        }
    }

    /// Works out what follows from the sums.
    fn complete(&self, activity: &mut Activity) {
        activity.stall_ns = activity.stalls_by_source(self.trackers.labels()).counted_once();
        if !self.has_wakings {
            activity.wait_max_ns = None;
        }
    }
}
