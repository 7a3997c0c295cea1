//! What has been charged to each thread and process, in tables that mirror the trackers' own.

use std::hint::black_box;
use std::sync::Arc;

use super::memory::Memory;
use super::requests::Requests;
use super::states::{StateHistory, StateTimes};
use super::window::{Clock, Merge, Span, Tally, Windowed};
use crate::event::{ProcessSample, Smaps};
use crate::smaps::Usage;
use crate::track::{Hardware, ProcessLink, StallKind, TaskId, Tasks, Thread, UNKNOWN_PID};

/// The memory that the lists of mappings may take. Past this, the oldest lists are dropped, but
/// their totals are kept.
const MAX_MAPPING_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct RunQueueWaits {
    pub whole: Tally,
    /// The longest of the waits that were seen only in part.
    pub longest_part_ns: u64,
}

impl Merge for RunQueueWaits {
    fn merge(&mut self, later: &Self) {
        self.whole.merge(&later.whole);
        self.longest_part_ns = self.longest_part_ns.max(later.longest_part_ns);
    }
}

#[derive(Clone, Default)]
pub struct Account {
    pub states: StateHistory,
    pub run_queue: Windowed<RunQueueWaits>,
    pub hardware: Option<Box<Windowed<Hardware>>>,
    /// The stalls of every kind except run-queue waits.
    pub stalls: Vec<(StallKind, Windowed<Tally>)>,
    /// By device.
    pub disks: Vec<(u32, Windowed<Requests>)>,
}

impl Account {
    pub fn add_stalls(&mut self, kind: StallKind, tally: &Tally, clock: &Clock) {
        entry(&mut self.stalls, kind).at(clock).merge(tally);
    }

    pub fn add_requests(&mut self, device: u32, requests: &Requests, clock: &Clock) {
        entry(&mut self.disks, device).at(clock).merge(requests);
    }
}

/// Most threads have no entry or one, so a list takes less room than a map would.
pub fn entry<K: PartialEq, V: Default>(list: &mut Vec<(K, V)>, key: K) -> &mut V {
    let index = list.iter().position(|entry| entry.0 == key).unwrap_or_else(|| {
        list.reserve_exact(1);
        list.push((key, V::default()));
        list.len() - 1
    });
    &mut list[index].1
}

#[derive(Clone, Default)]
pub struct ProcessAccount {
    id: TaskId,
    pub memory: Memory,
    /// Whether /proc has given its RSS, which is then never replaced by a sum that lacks a part.
    has_sampled_rss: bool,
    /// From /proc, while scheduling is not traced.
    pub sampled_cpu_ns: Windowed<u64>,
    pub forgotten: Option<Box<PastThreads>>,
}

/// The figures of some threads together, such as those that no longer have a row.
#[derive(Clone, Default)]
pub struct PastThreads {
    pub states: Windowed<StateTimes>,
    /// All the figures of those threads except their state times.
    pub account: Account,
}

impl PastThreads {
    pub fn absorb(&mut self, thread: &Account, clock: &Clock) {
        for (tick, times) in thread.states.by_tick(clock) {
            self.states.add_at(tick, &times, clock);
        }
        self.absorb_all_but_states(thread, clock);
    }

    pub fn absorb_others(&mut self, others: &Self, clock: &Clock) {
        self.states.absorb(&others.states, clock);
        self.absorb_all_but_states(&others.account, clock);
    }

    fn absorb_all_but_states(&mut self, thread: &Account, clock: &Clock) {
        self.account.run_queue.absorb(&thread.run_queue, clock);
        if let Some(hardware) = &thread.hardware {
            self.account.hardware.get_or_insert_default().absorb(hardware, clock);
        }
        for (kind, stalls) in &thread.stalls {
            entry(&mut self.account.stalls, *kind).absorb(stalls, clock);
        }
        for (device, requests) in &thread.disks {
            entry(&mut self.account.disks, *device).absorb(requests, clock);
        }
    }
}

#[derive(Clone, Default)]
pub struct Accounts {
    /// By slot.
    threads: Vec<Account>,
    /// By index.
    processes: Vec<ProcessAccount>,
    /// The processes that were dropped from the table, and so have no row. Each counts in the tick
    /// in which it ended.
    pub dropped_processes: Windowed<u64>,
    pub has_sampled_cpu: bool,
    /// The bytes of the mappings that have been added since `trim_mappings` last ran.
    added_mapping_bytes: usize,
}

impl Accounts {
    #[inline(always)]
    pub fn thread(&mut self, thread: &Thread) -> &mut Account {
        let index = thread.slot.0 as usize;
        if index >= self.threads.len() {
            self.add_threads_up_to(index);
        }
        &mut self.threads[index]
    }

    #[cold]
    fn add_threads_up_to(&mut self, index: usize) {
        self.threads.resize_with(index + 1, Account::default);
    }

    /// Prefetches the marks that the span's sums need into the CPU's cache. In this short loop the
    /// cache misses overlap. While rows are being built, each miss would stall separately.
    pub fn warm(&self, span: &Span) {
        for account in &self.threads {
            black_box(account.states.sum(span));
        }
    }

    pub fn find_thread(&self, thread: &Thread) -> Option<&Account> {
        self.threads.get(thread.slot.0 as usize)
    }

    fn process(&mut self, process: ProcessLink) -> &mut ProcessAccount {
        if process.index >= self.processes.len() {
            self.processes.resize_with(process.index + 1, ProcessAccount::default);
        }
        let account = &mut self.processes[process.index];
        // The index may have been reused with no notice. That happens when a process's last thread
        // turns out to belong to another process.
        if account.id != process.id {
            *account = ProcessAccount { id: process.id, ..ProcessAccount::default() };
        }
        account
    }

    pub fn find_process(&self, process: ProcessLink) -> Option<&ProcessAccount> {
        self.processes.get(process.index).filter(|account| account.id == process.id)
    }

    /// Keeps each process's present memory, and drops all the sums.
    pub fn into_memory_only(self, clock: &Clock) -> Self {
        let restart = |old: ProcessAccount| ProcessAccount {
            id: old.id,
            memory: old.memory.restarted(clock),
            has_sampled_rss: old.has_sampled_rss,
            ..ProcessAccount::default()
        };
        Self { processes: self.processes.into_iter().map(restart).collect(), ..Self::default() }
    }

    /// Clears the account of a thread that is leaving the table. Its figures pass to its process,
    /// if the process still has a row.
    pub fn forget(&mut self, thread: &Thread, is_last_of_process: bool, clock: &Clock) {
        let account = std::mem::take(self.thread(thread));
        if is_last_of_process {
            let tick = thread.ended_at.map_or(clock.tick, |ts| clock.tick_of(ts));
            self.dropped_processes.add_at(tick, &1, clock);
        }
        let Some(process) = thread.process.map(|process| self.process(process)) else { return };
        if is_last_of_process {
            *process = ProcessAccount::default();
        } else {
            process.forgotten.get_or_insert_default().absorb(&account, clock);
        }
    }

    pub fn add_samples(&mut self, samples: &[ProcessSample], tasks: &Tasks, clock: &Clock) {
        for sample in samples {
            let Some(process) = tasks.find_process(sample.pid) else { continue };
            self.has_sampled_cpu |= sample.cpu_ns.is_some();
            let account = self.process(process);
            account.memory.update(sample.memory, clock);
            account.has_sampled_rss |= sample.memory.rss.is_some();
            if let Some(ns) = &sample.cpu_ns {
                account.sampled_cpu_ns.at(clock).merge(ns);
            }
        }
    }

    pub fn set_traced_rss(
        &mut self,
        process: ProcessLink,
        kb: u64,
        lacks_shared: bool,
        clock: &Clock,
    ) {
        let account = self.process(process);
        if !(lacks_shared && account.has_sampled_rss) {
            account.memory.update(Usage { rss: Some(kb), ..Usage::default() }, clock);
        }
    }

    pub fn add_mappings(&mut self, smaps: &Arc<Smaps>, tasks: &Tasks, clock: &Clock) {
        let pid = if smaps.pid > 0 { smaps.pid } else { UNKNOWN_PID };
        let Some(process) = tasks.find_process(pid) else { return };
        let memory = &mut self.process(process).memory;
        memory.update(Usage::total(&smaps.mappings), clock);
        memory.mappings = Some((clock.now, smaps.clone()));
        memory.first_mappings.get_or_insert((clock.now, smaps.clone()));
        self.added_mapping_bytes += bytes_held(smaps);
        if self.added_mapping_bytes >= MAX_MAPPING_BYTES / 8 {
            self.trim_mappings();
        }
    }

    fn trim_mappings(&mut self) {
        self.added_mapping_bytes = 0;
        let mut memories: Vec<_> = self.processes.iter_mut().map(|it| &mut it.memory).collect();
        memories.sort_by_key(|memory| memory.mappings.as_ref().map(|(ts, _)| *ts));
        let mut held = 0;
        for (age, memory) in memories.into_iter().rev().enumerate() {
            let mut lists: Vec<_> = memory.mappings.iter().chain(&memory.first_mappings).collect();
            lists.dedup_by(|(_, one), (_, other)| Arc::ptr_eq(one, other));
            held += lists.iter().map(|(_, smaps)| bytes_held(smaps)).sum::<usize>();
            if held > MAX_MAPPING_BYTES && age > 0 {
                memory.mappings = None;
                memory.first_mappings = None;
            }
        }
    }

    /// Returns the latest memory figures of each living process that has any.
    pub fn latest_memory(&self, tasks: &Tasks) -> Vec<ProcessSample> {
        let mut samples = Vec::new();
        for (account, process) in self.processes.iter().zip(tasks.processes()) {
            let is_current =
                tasks.find_process(process.id.tid).is_some_and(|it| it.id == account.id);
            if is_current && !process.is_gone && account.memory.usage != Usage::default() {
                let memory = account.memory.usage;
                samples.push(ProcessSample { pid: process.id.tid, cpu_ns: None, memory });
            }
        }
        samples
    }
}

fn bytes_held(smaps: &Smaps) -> usize {
    smaps.mappings.iter().map(|mapping| size_of_val(mapping) + mapping.name.len()).sum()
}
