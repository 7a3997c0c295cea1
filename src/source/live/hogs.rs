//! Finds the threads that have a CPU while a thread in focus waits for it, so that they get stacks too.

use rustc_hash::FxHashMap;

use crate::event::{MILLISECOND, Record, SECOND};

/// A thread is followed once it has kept threads in focus waiting for this long within one second.
const LEAST_NS: u64 = 20 * MILLISECOND;

#[derive(Default)]
pub struct Hogs {
    /// By CPU, the time of its last switch.
    switched_at: Vec<u64>,
    /// For the threads in focus that wait for a CPU, since when they do.
    runnable_since: FxHashMap<i32, u64>,
    kept_waiting_ns: FxHashMap<i32, u64>,
    counted_from: u64,
}

impl Hogs {
    /// Notes that a thread has become runnable. The thread must be in focus.
    pub fn note_runnable(&mut self, tid: i32, ts: u64) {
        self.runnable_since.entry(tid).or_insert(ts);
    }

    /// Handles a context switch. Returns the outgoing thread, if that has now kept threads in focus
    /// waiting for `LEAST_NS`. `is_in_focus` says whether that thread is in focus itself.
    pub fn switch(
        &mut self,
        record: &Record,
        is_preempted: bool,
        next: i32,
        is_in_focus: bool,
    ) -> Option<i32> {
        let (&Record { ts, tid: prev, .. }, cpu) = (record, usize::from(record.cpu));
        self.switched_at.resize(self.switched_at.len().max(cpu + 1), 0);
        let running_since = std::mem::replace(&mut self.switched_at[cpu], ts);
        let waiting_since = self.runnable_since.remove(&next);
        if is_in_focus {
            self.runnable_since.remove(&prev);
            self.runnable_since.extend(is_preempted.then_some((prev, ts)));
            return None;
        }
        let ns = ts.saturating_sub(waiting_since.filter(|_| prev > 0)?.max(running_since));
        if ts > self.counted_from + SECOND {
            self.kept_waiting_ns.clear();
            self.counted_from = ts;
        }
        let sum = self.kept_waiting_ns.entry(prev).or_default();
        *sum += ns;
        (*sum >= LEAST_NS).then_some(prev)
    }
}
