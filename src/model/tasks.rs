//! Who is who: threads, their processes, and what has been charged to each.
//!
//! Both live in slots that don't move. An id that the kernel reuses gets a new slot, and the old
//! one keeps its figures until the table is full.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::hardware::Hardware;
use super::markers::OpenSlice;
use super::memory::Memory;
use super::stalls::OpenStalls;
use super::window::{Clock, Tally, Windowed};
use crate::event::{SECOND, Smaps, TaskInfo};
use crate::ftrace::Comm;

/// Threads that have not been seen to end. Past this, those idle for longest are let go.
pub const MAX_THREADS: usize = 250_000;
/// What the lists of mappings may take. Past this the oldest are let go, and their totals stay.
const MAX_MAPPING_BYTES: usize = 300 << 20;
const CACHE_SLOTS: usize = 4096;
const NOT_CACHED: (i32, u32) = (i32::MIN, 0);

#[derive(Clone, Default)]
pub struct Account {
    pub cpu_ns: Windowed<u64>,
    pub hardware: Option<Box<Windowed<Hardware>>>,
    /// By kind of stall.
    pub stalls: Vec<(usize, Windowed<Tally>)>,
}

impl Account {
    pub fn stalls_of(&mut self, kind: usize) -> &mut Windowed<Tally> {
        let index = self.stalls.iter().position(|stalls| stalls.0 == kind).unwrap_or_else(|| {
            self.stalls.reserve_exact(1);
            self.stalls.push((kind, Windowed::default()));
            self.stalls.len() - 1
        });
        &mut self.stalls[index].1
    }

    fn absorb(&mut self, other: &Self, clock: &Clock) {
        self.cpu_ns.absorb(&other.cpu_ns, clock);
        if let Some(hardware) = &other.hardware {
            self.hardware.get_or_insert_default().absorb(hardware, clock);
        }
        other.stalls.iter().for_each(|(kind, stalls)| self.stalls_of(*kind).absorb(stalls, clock));
    }
}

#[derive(Clone, Default)]
pub struct Thread {
    /// 0 in a free slot.
    pub tid: i32,
    pub comm: Comm,
    pub process: Option<u32>,
    pub exited: bool,
    /// When it joined a run queue, or 0.
    pub ready_since: u64,
    /// When the trace last showed it, or 0.
    pub last_seen: u64,
    pub account: Account,
    pub open: Option<Box<Open>>,
}

/// What a thread has begun and not ended.
#[derive(Clone, Default)]
pub struct Open {
    pub stalls: OpenStalls,
    pub slices: Vec<OpenSlice>,
}

#[derive(Clone, Default)]
pub struct Process {
    pub pid: i32,
    /// Where it is known to be longer than its first thread's.
    pub name: Option<Arc<str>>,
    /// When we first knew of it.
    pub born: u64,
    pub gone: bool,
    pub memory: Memory,
    /// What is not charged to a thread that we still hold.
    pub account: Account,
    /// 0 in a free slot.
    pub threads: u32,
}

#[derive(Clone)]
pub struct Tasks {
    pub threads: Vec<Thread>,
    pub processes: Vec<Process>,
    /// Processes that were let go, and so have no row.
    pub dropped: u64,
    /// By CPU.
    idle: Vec<Open>,
    by_tid: FxHashMap<i32, u32>,
    cache: Box<[(i32, u32); CACHE_SLOTS]>,
    free_threads: Vec<u32>,
    free_processes: Vec<u32>,
    /// How many ended threads keep a row.
    keep_ended: usize,
    /// Threads added since the last clear-out.
    added: usize,
    /// Of the mappings added since they were last weighed.
    added_mapping_bytes: usize,
}

impl Tasks {
    pub fn new(keep_ended: usize) -> Self {
        let (threads, processes, by_tid, free_threads, free_processes) = Default::default();
        let cache = Box::new([NOT_CACHED; CACHE_SLOTS]);
        Self {
            threads,
            processes,
            dropped: 0,
            idle: Vec::new(),
            by_tid,
            cache,
            free_threads,
            free_processes,
            keep_ended,
            added: 0,
            added_mapping_bytes: 0,
        }
    }

    /// `tid` must be positive.
    #[inline(always)]
    pub fn thread(&mut self, tid: i32) -> &mut Thread {
        let slot = self.slot(tid);
        &mut self.threads[slot]
    }

    #[inline(always)]
    fn slot(&mut self, tid: i32) -> usize {
        match self.cache[tid as usize % CACHE_SLOTS] {
            (cached, slot) if cached == tid => slot as usize,
            _ => self.find_or_add(tid),
        }
    }

    #[inline(never)]
    fn find_or_add(&mut self, tid: i32) -> usize {
        let slot = *self.by_tid.entry(tid).or_insert_with(|| {
            self.added += 1;
            place(&mut self.threads, &mut self.free_threads, Thread { tid, ..Thread::default() })
        });
        self.cache[tid as usize % CACHE_SLOTS] = (tid, slot);
        slot as usize
    }

    /// What interrupts have begun while a CPU was idle.
    pub fn idle(&mut self, cpu: u16) -> &mut Open {
        self.idle.resize_with(self.idle.len().max(usize::from(cpu) + 1), Open::default);
        &mut self.idle[usize::from(cpu)]
    }

    pub fn find(&self, tid: i32) -> Option<&Thread> {
        Some(&self.threads[*self.by_tid.get(&tid)? as usize])
    }

    pub fn process_of(&self, thread: &Thread) -> Option<&Process> {
        Some(&self.processes[thread.process? as usize])
    }

    pub fn process(&mut self, pid: i32, now: u64) -> &mut Process {
        let slot = self.process_slot(pid, now);
        &mut self.processes[slot as usize]
    }

    /// A process is found through its first thread, which has its id.
    fn process_slot(&mut self, pid: i32, now: u64) -> u32 {
        let leader = self.slot(pid);
        if let Some(slot) =
            self.threads[leader].process.filter(|&slot| self.processes[slot as usize].pid == pid)
        {
            return slot;
        }
        let process = Process { pid, born: now, ..Process::default() };
        let slot = place(&mut self.processes, &mut self.free_processes, process);
        self.join(leader, slot);
        slot
    }

    fn join(&mut self, thread: usize, process: u32) {
        self.processes[process as usize].threads += 1;
        if let Some(former) = self.threads[thread].process.replace(process) {
            self.leave(former);
        }
    }

    /// Returns whether that was its last thread.
    fn leave(&mut self, slot: u32) -> bool {
        let process = &mut self.processes[slot as usize];
        process.threads -= 1;
        let is_empty = process.threads == 0;
        if is_empty {
            *process = Process::default();
            self.free_processes.push(slot);
        }
        is_empty
    }

    /// From here on `tid` means another thread.
    fn retire(&mut self, tid: i32) {
        if let Some(slot) = self.by_tid.remove(&tid) {
            self.threads[slot as usize].exited = true;
            self.cache[tid as usize % CACHE_SLOTS] = NOT_CACHED;
        }
    }

    pub fn describe(&mut self, info: &TaskInfo, now: u64) {
        if info.tid <= 0 {
            return;
        }
        if self.find(info.tid).and_then(|thread| self.process_of(thread)).is_some_and(|p| p.gone) {
            self.retire(info.tid);
        }
        let thread = self.slot(info.tid);
        // Names in the trace are newer than any list.
        if let Some(name) = info.name.as_ref().filter(|_| {
            self.threads[thread].last_seen == 0 || self.threads[thread].comm == Comm::default()
        }) {
            self.threads[thread].comm = Comm::new(name.as_bytes());
        }
        if let Some(tgid) = info.tgid.filter(|&tgid| tgid > 0) {
            let process = self.process_slot(tgid, now);
            self.join(thread, process);
            if let Some(name) = &info.process_name {
                self.processes[process as usize].name = Some(name.as_str().into());
            }
        }
    }

    /// `sibling` is the thread that made it, if they share a process.
    pub fn spawn(&mut self, tid: i32, comm: Comm, sibling: Option<i32>, now: u64) {
        // A scan of /proc is dated from its start, so it can bring news of a task before this does.
        let is_foretold = |thread: &Thread| {
            thread.last_seen == 0
                && self
                    .process_of(thread)
                    .is_some_and(|p| !p.gone && now.saturating_sub(p.born) < 5 * SECOND)
        };
        if !self.find(tid).is_some_and(is_foretold) {
            self.retire(tid);
        }
        let thread = self.slot(tid);
        (self.threads[thread].comm, self.threads[thread].last_seen) = (comm, now);
        let process = match sibling {
            Some(sibling) if sibling > 0 => {
                let known = self.thread(sibling).process;
                known.unwrap_or_else(|| self.process_slot(sibling, now))
            }
            Some(_) => return,
            None => self.process_slot(tid, now),
        };
        self.join(thread, process);
    }

    pub fn rename(&mut self, tid: i32, comm: Comm, now: u64) {
        let thread = self.thread(tid);
        (thread.comm, thread.last_seen) = (comm, now);
        if let Some(slot) = thread.process
            && let process = &mut self.processes[slot as usize]
            && process.pid == tid
        {
            process.name.take_if(|name| {
                comm.bytes().len() < 15
                    || memchr::memmem::find(name.as_bytes(), comm.bytes()).is_none()
            });
        }
    }

    pub fn mark_gone(&mut self, pid: i32, last_seen: u64) {
        let Some(slot) = self.find(pid).and_then(|leader| leader.process) else { return };
        let process = &mut self.processes[slot as usize];
        // The trace may already have shown the next process with this id.
        process.gone |= process.pid == pid && process.born <= last_seen.saturating_add(SECOND / 2);
    }

    pub fn has_ended(&self, thread: &Thread) -> bool {
        thread.exited || self.process_of(thread).is_some_and(|process| process.gone)
    }

    /// Lets go of the oldest ended threads, once enough have been added to be worth the search.
    #[inline]
    pub fn trim(&mut self, clock: &Clock) {
        if self.added > (self.keep_ended / 4).max(self.threads.len() / 8) {
            self.clear_out(clock);
        }
    }

    pub fn trim_mappings(&mut self, added: &Smaps) {
        let bytes = |smaps: &Smaps| -> usize {
            smaps.mappings.iter().map(|mapping| size_of_val(mapping) + mapping.name.len()).sum()
        };
        self.added_mapping_bytes += bytes(added);
        if self.added_mapping_bytes < MAX_MAPPING_BYTES / 8 {
            return;
        }
        self.added_mapping_bytes = 0;
        let mut memories: Vec<_> = self.processes.iter_mut().map(|it| &mut it.memory).collect();
        memories.sort_by_key(|memory| memory.mappings.as_ref().map(|(ts, _)| *ts));
        let mut held = 0;
        for (age, memory) in memories.into_iter().rev().enumerate() {
            let lists = memory.mappings.iter().chain(&memory.first_mappings);
            held += lists.map(|(_, smaps)| bytes(smaps)).sum::<usize>();
            if held > MAX_MAPPING_BYTES && age > 0 {
                (memory.mappings, memory.first_mappings) = (None, None);
            }
        }
    }

    fn clear_out(&mut self, clock: &Clock) {
        self.added = 0;
        let mut lists = [Vec::new(), Vec::new()];
        for (slot, thread) in self.threads.iter().enumerate().filter(|(_, thread)| thread.tid != 0)
        {
            // A first thread stands for its process, so it stays as long as any other does.
            let leads =
                self.process_of(thread).is_some_and(|p| p.pid == thread.tid && p.threads > 1);
            lists[usize::from(self.has_ended(thread))]
                .extend((!leads).then_some((thread.last_seen, slot)));
        }
        for (mut list, limit) in lists.into_iter().zip([MAX_THREADS, self.keep_ended]) {
            list.sort_unstable();
            list.truncate(list.len().saturating_sub(limit));
            list.into_iter().for_each(|(_, slot)| self.evict(slot, clock));
        }
    }

    fn evict(&mut self, slot: usize, clock: &Clock) {
        if self.by_tid.get(&self.threads[slot].tid) == Some(&(slot as u32)) {
            self.retire(self.threads[slot].tid);
        }
        let thread = std::mem::take(&mut self.threads[slot]);
        self.free_threads.push(slot as u32);
        match thread.process {
            Some(process) => {
                self.processes[process as usize].account.absorb(&thread.account, clock);
                self.dropped += u64::from(self.leave(process));
            }
            None => self.dropped += 1,
        }
    }
}

fn place<T>(slots: &mut Vec<T>, free: &mut Vec<u32>, item: T) -> u32 {
    let slot = free.pop().unwrap_or(slots.len() as u32);
    match slots.get_mut(slot as usize) {
        Some(free) => *free = item,
        None => slots.push(item),
    }
    slot
}
