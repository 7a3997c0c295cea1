//! Finds the process and the names that figures belong to. A trace may give a thread's process and
//! name only after the thread's first events. So figures are kept by thread, and are grouped by
//! process when rows are made.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use crate::event::text::lossy;
use crate::track::{TaskId, Tasks, Thread};

/// A thread, and the process that it seemed to be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Who {
    pub thread: TaskId,
    process: TaskId,
}

impl Who {
    pub fn of(thread: &Thread) -> Self {
        Self { thread: thread.id, process: thread.process_id() }
    }
}

/// A process or a thread. The name is empty once the trackers have let it go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Named {
    pub id: TaskId,
    pub name: String,
}

pub struct Owners<'a> {
    tasks: &'a Tasks,
    /// An index of all threads. It is built only when a lookup by tid fails, as after the tid is
    /// reused.
    by_id: OnceCell<FxHashMap<TaskId, &'a Thread>>,
}

impl<'a> Owners<'a> {
    pub fn new(tasks: &'a Tasks) -> Self {
        Self { tasks, by_id: OnceCell::new() }
    }

    fn find(&self, id: TaskId) -> Option<&'a Thread> {
        let all = || self.tasks.threads().map(|thread| (thread.id, thread)).collect();
        self.tasks.find_unless_reused(id).or_else(|| self.by_id.get_or_init(all).get(&id).copied())
    }

    pub fn process_of(&self, who: Who) -> TaskId {
        self.find(who.thread).map_or(who.process, Thread::process_id)
    }

    pub fn process(&self, id: TaskId) -> Named {
        Named {
            id,
            name: self.find(id).map(|it| self.tasks.process_name_of_leader(it)).unwrap_or_default(),
        }
    }

    pub fn thread(&self, id: TaskId) -> Named {
        Named { id, name: self.find(id).map(|it| lossy(it.comm.bytes())).unwrap_or_default() }
    }
}
