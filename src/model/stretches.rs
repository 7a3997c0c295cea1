//! Each thread's present stretch of work with no sleep in it, for the trigger `running`.

use rustc_hash::FxHashMap;

use super::Outlier;
use crate::event::ThreadState;
use crate::track::{Interval, TaskId, Tasks, Thread};

#[derive(Clone, Default)]
pub struct Stretches(FxHashMap<TaskId, Stretch>);

#[derive(Clone, Copy)]
struct Stretch {
    so_far: Outlier,
    running_ns: u64,
}

impl Stretch {
    /// A stretch that was mostly a wait for a CPU is one for the trigger `runqueue`.
    fn if_mostly_running(self) -> Option<Outlier> {
        (self.running_ns > self.so_far.ns / 2).then_some(self.so_far)
    }
}

fn is_awake(state: ThreadState) -> bool {
    matches!(state, ThreadState::Running | ThreadState::Runnable)
}

impl Stretches {
    /// Adds a thread's next state. Returns the stretch that this state ends, if any.
    pub fn add(&mut self, state: ThreadState, it: &Interval, thread: &Thread) -> Option<Outlier> {
        if !is_awake(state) {
            return self.0.remove(&thread.id)?.if_mostly_running();
        }
        let longer = self.with(state, it, thread);
        self.0.insert(thread.id, longer);
        None
    }

    fn with(&self, state: ThreadState, it: &Interval, thread: &Thread) -> Stretch {
        let before = self.0.get(&thread.id).filter(|before| before.so_far.ts == it.start);
        let (ns, running_ns) = before.map_or((0, 0), |it| (it.so_far.ns, it.running_ns));
        Stretch {
            so_far: Outlier { ns: ns + it.ns(), ..Outlier::of(it, Some(thread)) },
            running_ns: running_ns + if state == ThreadState::Running { it.ns() } else { 0 },
        }
    }

    /// Returns a thread's stretch as far as a state that it is still in.
    pub fn so_far(&self, state: ThreadState, it: &Interval, thread: &Thread) -> Option<Outlier> {
        self.with(state, it, thread).if_mostly_running().filter(|_| is_awake(state))
    }

    /// Removes the stretches of the threads that are asleep or gone by now, and returns them. A sleep is
    /// emitted only when it ends.
    pub fn take_ended(&mut self, tasks: &Tasks) -> Vec<Outlier> {
        let goes_on = |id| tasks.find_living(id).is_some_and(|thread| is_awake(thread.open.state));
        let ended = self.0.extract_if(|&id, _| !goes_on(id));
        let mut ended =
            Vec::from_iter(ended.filter_map(|(_, stretch)| stretch.if_mostly_running()));
        ended.sort_by_key(|it| (it.ts, it.tid));
        ended
    }
}
