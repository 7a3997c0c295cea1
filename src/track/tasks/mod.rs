//! Who is who: threads and their processes, in dense tables.
//!
//! An id that the kernel reuses gets a new slot. The old slot keeps its thread until the table is
//! full, so that its figures still have a row.

mod identity;
mod trim;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::identity::Listing;
use super::labels::LimitId;
use super::names::NameId;
use super::scheduler::OpenState;
use crate::event::StackSample;
use crate::event::text::lossy;
use crate::event::{ThreadState, WaitSample, is_background};
use crate::ftrace::Comm;

const CACHE_SIZE: usize = 4096;

/// Identifies a thread for all time, even if its tid is reused. A process has the `TaskId` of its
/// leader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub tid: i32,
    /// When the trace first mentioned the thread. That is its birth, if the birth was seen.
    pub born: u64,
}

/// A thread's index in the table. Slots are reused, so a slot does not identify a thread for all
/// time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessLink {
    pub id: TaskId,
    /// The process's index in the table of processes.
    pub index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Departure {
    pub cpu: u16,
    /// Whether the thread stayed runnable.
    pub is_preempted: bool,
}

impl Departure {
    #[inline(always)]
    pub fn new(cpu: u16, state: ThreadState) -> Self {
        Self { cpu, is_preempted: state == ThreadState::Runnable }
    }
}

/// The intervals of one thread that the scheduler's fast path has added up, and no sink has had yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    pub running_ns: u64,
    /// The CPU on which all of that time was spent.
    pub cpu: u16,
    pub sleeping_ns: u64,
    pub runnable_ns: u64,
    pub wait_count: u32,
    pub longest_wait_ns: u64,
}

impl Sums {
    #[inline(always)]
    pub fn add_wait(&mut self, ns: u64) {
        self.runnable_ns += ns;
        self.wait_count += 1;
        self.longest_wait_ns = self.longest_wait_ns.max(ns);
    }
}

#[derive(Clone, Default)]
pub struct Thread {
    /// The id is 0 in a free slot.
    pub id: TaskId,
    pub slot: Slot,
    pub comm: Comm,
    pub process: Option<ProcessLink>,
    pub open: OpenState,
    pub sums: Sums,
    /// When an event last showed the thread, or 0.
    pub last_seen: u64,
    /// How it last left a CPU.
    pub departure: Option<Departure>,
    /// The thread has begun to exit. It may still run and wait for a while.
    pub has_exited: bool,
    /// When its life ended. From then on it has no state.
    pub ended_at: Option<u64>,
    /// The kernel has freed the thread, so its tid can be reused.
    pub is_freed: bool,
    /// The thread that made it, if its birth was seen.
    pub parent: Option<TaskId>,
    /// The priority on the kernel's scale, on which 120 is nice 0 and anything under 100 is
    /// real-time.
    pub priority: Option<i16>,
    /// Whether its scheduling policy is SCHED_IDLE, which only /proc shows.
    pub has_idle_policy: bool,
    /// In `Labels::cgroups`.
    pub cgroup: Option<NameId>,
    /// The thread was put in its cgroup by itself, so the cgroup that a list gives for its process
    /// does not apply to it.
    pub has_own_cgroup: bool,
    /// The thread was started in a cgroup other than its parent's, with `CLONE_INTO_CGROUP`. The
    /// birth event does not name that cgroup.
    pub is_born_in_other_cgroup: bool,
    /// For each kind of `Limit`, the innermost cgroup around the thread that has such a limit.
    pub limits: [Option<LimitId>; 2],
    /// The latest sample from /proc. It is kept only if it names a lock's holder or a restricted
    /// set of CPUs.
    pub sample: Option<Arc<WaitSample>>,
    /// The latest user stack that was taken off a CPU. A replay that starts within a long wait needs it.
    pub last_wait_stack: Option<Box<StackSample>>,
    /// How many threads that we know of had its id before it.
    pub generation: u32,
    /// The previous holder of this tid had not been freed at this thread's birth. The kernel frees
    /// threads late, so the next `sched_process_free` may be about that holder.
    pub follows_unfreed: bool,
    /// What a list said of its id after it had ended, which may be about the id's next holder.
    late_listing: Option<Box<Listing>>,
}

impl Thread {
    /// Whether it is at nice 19 or in SCHED_IDLE.
    pub fn is_background(&self) -> bool {
        is_background(self.priority.map(i32::from), self.has_idle_policy)
    }

    /// Returns the id of the thread's process, or the thread's own id while its process is unknown.
    pub fn process_id(&self) -> TaskId {
        self.process.map_or(self.id, |process| process.id)
    }
}

#[derive(Clone, Default)]
pub struct Process {
    /// The id is 0 in a free place.
    pub id: TaskId,
    /// The process's full name, if one is known. It may be longer than the leader's comm.
    pub name: Option<Arc<str>>,
    /// When a list last changed `name`, and the name before that.
    renamed: Option<(u64, Option<Arc<str>>)>,
    pub ppid: Option<i32>,
    pub cmdline: Option<Arc<str>>,
    /// The command line with all its arguments. Only a live dashboard has it.
    pub cmdline_on_screen: Option<Arc<str>>,
    /// /proc no longer has it.
    pub is_gone: bool,
    /// How many of the process's threads are in the table, including those that have ended.
    pub thread_count: u32,
    /// The slots of the process's threads. The list may also hold slots that have since left the
    /// process.
    members: Vec<Slot>,
}

#[derive(Clone, Copy)]
struct CacheEntry {
    tid: i32,
    slot: Slot,
}

/// Returns an empty cache entry. Its tid maps to another index of the cache, so no lookup matches
/// it.
fn not_cached(place: usize) -> CacheEntry {
    CacheEntry { tid: place as i32 + 1, slot: Slot(0) }
}

/// A direct-mapped cache in front of `by_tid`, which saves a hash lookup for most scheduler events.
#[derive(Clone)]
pub struct Cache([CacheEntry; CACHE_SIZE]);

impl Cache {
    /// Returns the latest holder of this id, if it is in the cache. It may have ended.
    #[inline(always)]
    pub fn find(&self, tid: i32) -> Option<Slot> {
        let cached = self.0[tid as usize % CACHE_SIZE];
        (cached.tid == tid).then_some(cached.slot)
    }
}

#[derive(Clone)]
pub struct Tasks {
    threads: Vec<Thread>,
    processes: Vec<Process>,
    /// Each id's latest holder.
    by_tid: FxHashMap<i32, Slot>,
    cache: Box<Cache>,
    free_slots: Vec<Slot>,
    free_processes: Vec<usize>,
    /// How many ended threads keep a slot.
    keep_ended: usize,
    /// The limit on single-threaded processes, living and ended together.
    process_limit: usize,
    added_since_trim: usize,
    /// The threads that the scheduler's fast path has enrolled, some of them more than once.
    pub(super) enrolled: Vec<Slot>,
}

impl Tasks {
    pub fn new(keep_ended: usize) -> Self {
        Self {
            threads: Vec::new(),
            processes: Vec::new(),
            by_tid: FxHashMap::default(),
            cache: Box::new(Cache(std::array::from_fn(not_cached))),
            free_slots: Vec::new(),
            free_processes: Vec::new(),
            keep_ended,
            process_limit: usize::MAX,
            added_since_trim: 0,
            enrolled: Vec::new(),
        }
    }

    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.iter().filter(|thread| thread.id.tid != 0)
    }

    pub fn slot_count(&self) -> usize {
        self.threads.len()
    }

    /// Returns the table of processes, including its free entries.
    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    /// The latest holder of this id.
    pub fn find(&self, tid: i32) -> Option<&Thread> {
        Some(&self[*self.by_tid.get(&tid)?])
    }

    /// Returns the thread, unless its tid has been reused. The thread may have ended.
    pub fn find_unless_reused(&self, id: TaskId) -> Option<&Thread> {
        self.find(id.tid).filter(|thread| thread.id == id)
    }

    /// Returns the thread even if its tid has been reused, though that case is slow.
    pub fn find_by_id(&self, id: TaskId) -> Option<&Thread> {
        self.find_unless_reused(id).or_else(|| self.threads().find(|thread| thread.id == id))
    }

    pub fn find_living(&self, id: TaskId) -> Option<&Thread> {
        self.find_unless_reused(id).filter(|thread| thread.ended_at.is_none())
    }

    /// The latest process with this id.
    pub fn find_process(&self, pid: i32) -> Option<ProcessLink> {
        self.find(pid)?.process.filter(|process| process.id.tid == pid)
    }

    pub fn process_of(&self, thread: &Thread) -> Option<&Process> {
        Some(&self.processes[thread.process?.index])
    }

    /// Returns the process's name. It is empty if no name is known, or if the pid has been reused.
    pub fn process_name(&self, process: TaskId) -> String {
        self.find_unless_reused(process)
            .map(|leader| self.process_name_of_leader(leader))
            .unwrap_or_default()
    }

    /// Returns the name of the process that this thread leads.
    pub fn process_name_of_leader(&self, leader: &Thread) -> String {
        let long_name = self.process_of(leader).and_then(|process| process.name.as_deref());
        long_name.map_or_else(|| lossy(leader.comm.bytes()), String::from)
    }

    pub fn members(&self, process: ProcessLink) -> impl Iterator<Item = &Thread> {
        let listed = self.processes[process.index].members.iter().map(|&slot| &self[slot]);
        listed.filter(move |thread| thread.process == Some(process))
    }

    pub fn has_ended(&self, thread: &Thread) -> bool {
        thread.has_exited || self.process_of(thread).is_some_and(|process| process.is_gone)
    }

    /// Returns the latest holder of a positive tid, which may have ended. Adds a new thread if the
    /// tid has had no holder.
    #[inline(always)]
    fn holder(&mut self, tid: i32, now: u64) -> Slot {
        let cached = self.cache.0[tid as usize % CACHE_SIZE];
        if cached.tid == tid { cached.slot } else { self.find_or_add(tid, now) }
    }

    /// Returns what the scheduler's fast path works on: the threads by slot, the cache and `enrolled`.
    #[inline(always)]
    pub(super) fn parts(&mut self) -> (&mut [Thread], &Cache, &mut Vec<Slot>) {
        (&mut self.threads, &self.cache, &mut self.enrolled)
    }

    #[inline(never)]
    fn find_or_add(&mut self, tid: i32, now: u64) -> Slot {
        let Some(&slot) = self.by_tid.get(&tid) else { return self.add(TaskId { tid, born: now }) };
        self.cache.0[tid as usize % CACHE_SIZE] = CacheEntry { tid, slot };
        slot
    }

    fn add(&mut self, id: TaskId) -> Slot {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.threads.push(Thread::default());
            Slot(self.threads.len() as u32 - 1)
        });
        self[slot] = Thread { id, slot, ..Thread::default() };
        self.by_tid.insert(id.tid, slot);
        self.cache.0[id.tid as usize % CACHE_SIZE] = CacheEntry { tid: id.tid, slot };
        self.added_since_trim += 1;
        slot
    }

    /// The process with this id, which is added with its first thread if it is new.
    pub fn process(&mut self, pid: i32, now: u64) -> ProcessLink {
        let leader = self.holder(pid, now);
        let id = self[leader].id;
        if let Some(process) = self[leader].process.filter(|process| process.id == id) {
            return process;
        }
        let index = self.free_processes.pop().unwrap_or_else(|| {
            self.processes.push(Process::default());
            self.processes.len() - 1
        });
        self.processes[index].id = id;
        let process = ProcessLink { id, index };
        self.move_to(leader, process);
        process
    }

    pub fn join(&mut self, slot: Slot, pid: i32, now: u64) {
        let process = self.process(pid, now);
        self.move_to(slot, process);
    }

    /// Like `join`, for a pid that the thread merely claims in a marker. In a PID namespace, that
    /// pid may belong to any thread or to none.
    pub fn join_if_possible(&mut self, slot: Slot, pid: i32, now: u64) {
        let cannot_lead = |holder: &Thread| match holder.process {
            Some(process) => process.id != holder.id || self.processes[process.index].is_gone,
            None => holder.is_freed,
        };
        if !self.find(pid).is_some_and(cannot_lead) {
            self.join(slot, pid, now);
        }
    }

    fn move_to(&mut self, slot: Slot, process: ProcessLink) {
        let former = self[slot].process.replace(process);
        if former == Some(process) {
            return;
        }
        self.processes[process.index].thread_count += 1;
        self.processes[process.index].members.push(slot);
        if self[slot].cgroup.is_none() {
            self[slot].cgroup = self.find(process.id.tid).and_then(|leader| leader.cgroup);
        }
        if let Some(former) = former {
            self.leave(former);
        }
    }

    fn leave(&mut self, process: ProcessLink) {
        let left = &mut self.processes[process.index];
        left.thread_count -= 1;
        if left.thread_count == 0 {
            *left = Process::default();
            self.free_processes.push(process.index);
        }
    }
}

impl Index<Slot> for Tasks {
    type Output = Thread;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &Thread {
        &self.threads[slot.0 as usize]
    }
}

impl IndexMut<Slot> for Tasks {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot) -> &mut Thread {
        &mut self.threads[slot.0 as usize]
    }
}
