//! The limits on the tables, and which threads are removed to keep within them.

use super::{CACHE_SIZE, Slot, Tasks, Thread, not_cached};
use crate::event::ThreadState;

/// The limit on threads that have not been seen to end. Past this, those idle for longest are
/// removed.
const MAX_THREADS: usize = 250_000;
/// A file may add one process for each this many of its bytes. A process's row takes 3 KB of
/// memory, and a few bytes of a compressed file can claim a process. A real process takes more of
/// its file than this.
const FILE_BYTES_FOR_A_PROCESS: usize = 40;
/// A file of any size may have this many processes, which is the kernel's old default for
/// `pid_max`.
const LEAST_PROCESS_LIMIT: usize = 32_768;

impl Tasks {
    pub fn limit_to_file(&mut self, bytes: usize) {
        self.process_limit = LEAST_PROCESS_LIMIT + bytes / FILE_BYTES_FOR_A_PROCESS;
    }

    /// Whether enough threads have been added to be worth a search for some to let go.
    #[inline]
    pub fn needs_trim(&self) -> bool {
        let least = self.keep_ended.min(self.process_limit / 2) / 4;
        self.added_since_trim > least.max(self.threads.len() / 8)
    }

    /// The threads that are past our limits, which are those idle for longest.
    pub fn surplus(&mut self) -> Vec<Slot> {
        self.added_since_trim = 0;
        // A first thread stands for its process, so it stays as long as any other does.
        let leads_others = |thread: &Thread| {
            self.process_of(thread).is_some_and(|it| it.id == thread.id && it.thread_count > 1)
        };
        let can_go = self.threads().filter(|it| !it.open.is_running() && !leads_others(it));
        // A thread can hang within its exit, as when it closes a file on a dead server.
        let is_over = |it: &&Thread| self.has_ended(it) && it.open.state == ThreadState::Unknown;
        let (ended, living): (Vec<&Thread>, Vec<&Thread>) = can_go.partition(is_over);
        let is_alone =
            |thread: &&Thread| self.process_of(thread).is_none_or(|it| it.thread_count == 1);
        let mut surplus = Vec::new();
        let mut kept_alone = Vec::new();
        for (mut threads, limit) in [(ended, self.keep_ended), (living, MAX_THREADS)] {
            threads.sort_unstable_by_key(|thread| (thread.last_seen, thread.slot));
            let excess = threads.len().saturating_sub(limit);
            surplus.extend(threads[..excess].iter().map(|thread| thread.slot));
            kept_alone.extend(threads.drain(excess..).filter(is_alone));
        }
        let excess = kept_alone.len().saturating_sub(self.process_limit);
        surplus.extend(kept_alone[..excess].iter().map(|thread| thread.slot));
        surplus
    }

    pub fn remove(&mut self, slot: Slot) {
        let thread = std::mem::take(&mut self[slot]);
        if self.by_tid.get(&thread.id.tid) == Some(&slot) {
            self.by_tid.remove(&thread.id.tid);
            let place = thread.id.tid as usize % CACHE_SIZE;
            self.cache.0[place] = not_cached(place);
        }
        self.free_slots.push(slot);
        if let Some(process) = thread.process {
            self.leave(process);
        }
    }

    /// Makes each process's list of threads afresh, after some have been removed.
    pub fn relist_members(&mut self) {
        for process in &mut self.processes {
            process.members.clear();
        }
        for thread in &self.threads {
            if let Some(process) = thread.process {
                self.processes[process.index].members.push(thread.slot);
            }
        }
    }
}
