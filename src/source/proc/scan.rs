//! Collects what one scan of /proc finds, and sends it as side events.

use std::mem;

use rustc_hash::FxHashSet;

use super::stat::Stat;
use super::{Sink, Wanted};
use crate::event::{ProcessSample, SideEvent, StateSample, TaskInfo, ThreadSettings, ThreadState};

/// Thread states are sent after this many reads, so that each is dated soon after it was read.
pub const STATES_PER_SIDE_EVENT: usize = 256;

/// One scan, with what it has found and not yet sent.
pub struct Scan<'a> {
    pub sink: &'a mut dyn Sink,
    pub wanted: Wanted,
    pub start: u64,
    pub settings: Vec<ThreadSettings>,
    pub tasks: Vec<TaskInfo>,
    states: Vec<StateSample>,
    states_read: usize,
    pub not_asleep: Vec<i32>,
    pub samples: Vec<ProcessSample>,
}

impl<'a> Scan<'a> {
    pub fn new(wanted: Wanted, sink: &'a mut dyn Sink) -> Self {
        Self {
            start: sink.backdated(),
            sink,
            wanted,
            settings: Vec::new(),
            tasks: Vec::new(),
            states: Vec::new(),
            states_read: 0,
            not_asleep: Vec::new(),
            samples: Vec::new(),
        }
    }

    /// `idle_threads` holds the threads of its process that were last sent as being in SCHED_IDLE.
    pub fn add_policy(&mut self, tid: i32, is_idle: bool, idle_threads: &mut FxHashSet<i32>) {
        let has_changed =
            if is_idle { idle_threads.insert(tid) } else { idle_threads.remove(&tid) };
        if has_changed {
            self.settings.push(ThreadSettings {
                tid,
                has_idle_policy: Some(is_idle),
                cgroup: None,
            });
        }
    }

    pub fn add_state(&mut self, tid: i32, stat: &Stat) {
        if !self.wanted.thread_states {
            return;
        }
        if let Some(state) = stat.waiting_state {
            self.states.push(StateSample { tid, state });
        }
        if matches!(stat.waiting_state, None | Some(ThreadState::Blocked)) {
            self.not_asleep.push(tid);
        }
        self.states_read += 1;
        if self.states_read.is_multiple_of(STATES_PER_SIDE_EVENT) {
            self.send_threads();
        }
    }

    /// Sends names before states, so that each state is of a known thread. The names are dated
    /// before they were read, so that a rename or an exit that the trace shows meanwhile takes
    /// precedence.
    fn send_threads(&mut self) {
        let read_by = self.sink.now();
        // A thread with a cgroup of its own must not first be given its process's.
        if !self.settings.is_empty() {
            self.sink.send(self.start, SideEvent::ThreadSettings(mem::take(&mut self.settings)));
        }
        if !self.tasks.is_empty() {
            self.sink.send(self.start, SideEvent::Tasks(mem::take(&mut self.tasks)));
        }
        if !self.states.is_empty() {
            self.sink.send(read_by, SideEvent::ThreadStates(mem::take(&mut self.states)));
        }
    }

    pub fn finish(mut self) {
        self.send_threads();
        if !self.samples.is_empty() {
            self.sink.send(self.start, SideEvent::Processes(self.samples));
        }
    }
}
