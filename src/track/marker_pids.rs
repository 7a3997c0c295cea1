//! Finds the process that a program's marker belongs to.
//!
//! A marker names a pid, which is nearly always what `getpid` gave its writer. In a PID namespace,
//! that is not the pid that the kernel's events have, and every container has a process 1. But a
//! counter or an asynchronous slice may also be written on behalf of another process.
//!
//! The begin marker of an ordinary slice always names its own writer, so it shows which pid a
//! process has in its own namespace. Until a process has written such a marker, a pid that it names
//! is taken to mean another process in only two cases. Either the pid belongs to a known process
//! other than init and the kernel's threads, or the pid is unknown and higher than the writer's
//! own.

use rustc_hash::FxHashMap;

use super::tasks::{TaskId, Tasks};
use super::tracker::Context;
use crate::event::KTHREADD;

/// Past this many processes, all are forgotten. Each is learned again from its next slice.
const MAX_WRITERS: usize = 65_536;

#[derive(Clone, Default)]
pub struct MarkerPids {
    /// The pid by which each process has called itself.
    own_pids: FxHashMap<TaskId, i32>,
}

impl MarkerPids {
    /// Handles either end of an ordinary slice, whose marker has the pid `named`. Returns the
    /// kernel's pid for the writer's process.
    pub fn of_slice(&mut self, named: i32, context: &mut Context) -> i32 {
        let Some(thread) = context.own_thread() else { return named };
        context.learn_process(thread, named);
        let Some(writer) = context.shared.tasks[thread].process else { return named };
        if self.own_pids.len() == MAX_WRITERS {
            self.own_pids.clear();
        }
        self.own_pids.insert(writer.id, named);
        writer.id.tid
    }

    /// Handles any other marker. Returns the kernel's pid for the process that `named` refers to.
    pub fn of_other(&self, named: i32, context: &Context) -> i32 {
        let tasks = &context.shared.tasks;
        let writer = tasks.find(context.record.tid).and_then(|thread| thread.process);
        let Some(writer) = writer.map(|it| it.id).filter(|it| it.tid != named) else {
            return named;
        };
        // A driver's marker in a text trace looks like a program's, and may name any process.
        if parent_of(writer.tid, tasks) == Some(Some(KTHREADD)) {
            return named;
        }
        let names_itself = match self.own_pids.get(&writer) {
            Some(&own_pid) => own_pid == named,
            None => {
                // A namespace counts its pids from 1, so they are lower than the kernel's own.
                let parent = parent_of(named, tasks);
                named <= KTHREADD
                    || parent == Some(Some(KTHREADD))
                    || parent.is_none() && named < writer.tid
            }
        };
        if names_itself { writer.tid } else { named }
    }
}

/// Returns `None` if no process is known to have this pid, and otherwise its parent if that is known.
fn parent_of(pid: i32, tasks: &Tasks) -> Option<Option<i32>> {
    Some(tasks.processes()[tasks.find_process(pid)?.index].ppid)
}
