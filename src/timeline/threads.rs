//! The names of every thread that a summary has met, long after the trackers have let it go.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::event::text::lossy;
use crate::ftrace::Comm;
use crate::track::{TaskId, Thread};

/// Later threads have no name. A summary has no room for their tracks either.
const MAX_THREADS: usize = 200_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThreadInfo {
    pub comm: Comm,
    pub process: Option<TaskId>,
    /// It is set where the process is known to have a longer name than its first thread.
    pub process_name: Option<Arc<str>>,
}

impl ThreadInfo {
    pub fn of(thread: &Thread) -> Self {
        Self { comm: thread.comm, process: thread.process.map(|it| it.id), process_name: None }
    }
}

#[derive(Default)]
pub struct Threads {
    /// The threads that have had each tid, in the order of their creation.
    holders: FxHashMap<i32, Vec<(u64, ThreadInfo)>>,
    count: usize,
}

impl Threads {
    pub(super) fn set(&mut self, id: TaskId, mut info: ThreadInfo) {
        let is_full = self.count >= MAX_THREADS;
        if is_full && !self.holders.contains_key(&id.tid) {
            return;
        }
        let holders = self.holders.entry(id.tid).or_insert_with(|| Vec::with_capacity(1));
        match holders.binary_search_by_key(&id.born, |(born, _)| *born) {
            Ok(at) => {
                // A thread that is no longer tracked arrives without its process name, so the known
                // name is kept.
                info.process_name = info.process_name.or(holders[at].1.process_name.take());
                holders[at].1 = info;
            }
            Err(at) if !is_full => {
                holders.insert(at, (id.born, info));
                self.count += 1;
            }
            // Add one nameless entry after the last holder of this tid. Otherwise that holder's
            // name would be mistaken for this thread's.
            Err(at) if at > 0 && holders[at - 1].1 != ThreadInfo::default() => {
                holders.insert(at, (id.born, ThreadInfo::default()));
            }
            Err(_) => {}
        }
    }

    fn get(&self, id: TaskId) -> Option<&ThreadInfo> {
        let holders = self.holders.get(&id.tid)?;
        Some(&holders[holders.binary_search_by_key(&id.born, |(born, _)| *born).ok()?].1)
    }

    /// The thread that had this tid at `ts`.
    pub fn holder_at(&self, tid: i32, ts: u64) -> Option<TaskId> {
        let holders = self.holders.get(&tid)?;
        let at = holders.partition_point(|(born, _)| *born <= ts).saturating_sub(1);
        Some(TaskId { tid, born: holders[at].0 })
    }

    /// The thread's process, or the thread's own id if its process is unknown.
    pub fn process_of(&self, id: TaskId) -> TaskId {
        self.get(id).and_then(|info| info.process).unwrap_or(id)
    }

    pub fn name(&self, id: TaskId) -> String {
        let name = self.get(id).map(|info| lossy(info.comm.bytes())).filter(|it| !it.is_empty());
        name.unwrap_or_else(|| "thread".into())
    }

    pub fn process_name(&self, process: TaskId) -> String {
        let long_name = self.get(process).and_then(|info| info.process_name.as_deref());
        long_name.map_or_else(|| self.name(process), String::from)
    }
}
