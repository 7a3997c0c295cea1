//! The rows of the process list: threads summed under their processes.

use std::sync::Arc;

use super::hardware::Hardware;
use super::memory::Point;
use super::stalls::Stalls;
use super::tasks::{Account, Tasks, Thread};
use super::window::{Merge, Span, Tally};
use crate::event::Smaps;
use crate::event::text::lossy;
use crate::smaps::Usage;

/// What a thread or process did in a window.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub cpu_ns: u64,
    /// Time in stalls. Where several sources saw the same stall, it counts once.
    pub stall_ns: u64,
    /// By the `id` of the kind of stall.
    pub stalls: Vec<(usize, Tally)>,
    pub hardware: Hardware,
}

#[derive(Clone, Debug, Default)]
pub struct ThreadRow {
    pub tid: i32,
    pub name: String,
    pub ended: bool,
    pub activity: Activity,
}

#[derive(Clone, Debug, Default)]
pub struct ProcessRow {
    pub pid: i32,
    /// With `pid`, tells it from other processes that had that id.
    pub born: u64,
    pub name: String,
    pub ended: bool,
    pub activity: Activity,
    /// Those that have not ended.
    pub thread_count: u32,
    /// Empty unless asked for.
    pub threads: Vec<ThreadRow>,
    pub memory: Usage,
    /// Of private dirty memory and swap, or of RSS where those can't be read.
    pub growth_kb_per_second: Option<f64>,
    /// The latest and the first, with the times that they were read.
    pub mappings: Option<(u64, Arc<Smaps>)>,
    pub first_mappings: Option<(u64, Arc<Smaps>)>,
    /// Empty unless it is the process in focus or has mappings.
    pub history: Vec<Point>,
}

impl Activity {
    fn add(&mut self, account: &Account, span: &Span) {
        self.cpu_ns.merge(&account.cpu_ns.sum(span));
        if let Some(hardware) = &account.hardware {
            self.hardware.merge(&hardware.sum(span));
        }
        for (kind, tally) in account.stalls.iter().map(|(kind, stalls)| (*kind, stalls.sum(span))) {
            match self.stalls.iter_mut().find(|stalls| stalls.0 == kind) {
                Some(stalls) => stalls.1.merge(&tally),
                None => self.stalls.extend((tally.count > 0).then_some((kind, tally))),
            }
        }
    }

    pub fn stalls_of(&self, kind: usize) -> Option<Tally> {
        self.stalls.iter().find(|stalls| stalls.0 == kind).map(|stalls| stalls.1)
    }

    pub fn is_idle(&self) -> bool {
        self.cpu_ns == 0 && self.stalls.is_empty()
    }
}

pub struct Wanted {
    pub threads: bool,
    pub focus: Option<i32>,
    /// Also those that ended before the window.
    pub ended: bool,
}

pub fn rows(tasks: &Tasks, stalls: &Stalls, span: &Span, wanted: &Wanted) -> Vec<ProcessRow> {
    let mut rows = Vec::with_capacity(tasks.processes.len());
    for process in &tasks.processes {
        let memory = &process.memory;
        let mut row = ProcessRow {
            pid: process.pid,
            born: process.born,
            name: process.name.as_deref().unwrap_or_default().to_owned(),
            memory: memory.usage,
            growth_kb_per_second: memory.growth(span),
            mappings: memory.mappings.clone(),
            first_mappings: memory.first_mappings.clone(),
            ..ProcessRow::default()
        };
        if wanted.focus == Some(process.pid) || row.mappings.is_some() {
            row.history = memory.history.iter().copied().collect();
        }
        row.activity.add(&process.account, span);
        rows.push(row);
    }
    for thread in tasks.threads.iter().filter(|thread| thread.tid != 0) {
        // Where a trace doesn't say whose a thread is, it stands alone.
        if thread.process.is_none() {
            rows.push(ProcessRow { pid: thread.tid, ..ProcessRow::default() });
        }
        let index = thread.process.map_or(rows.len() - 1, |slot| slot as usize);
        add_thread(&mut rows[index], thread, tasks.has_ended(thread), span, wanted);
    }
    for row in &mut rows {
        row.ended = row.thread_count == 0;
        let threads = row.threads.iter_mut().map(|thread| &mut thread.activity);
        for activity in threads.chain([&mut row.activity]) {
            activity.stall_ns = stalls.time_stalled(&activity.stalls);
        }
    }
    let matters = |row: &ProcessRow| {
        wanted.ended || !row.ended || !row.activity.is_idle() || wanted.focus == Some(row.pid)
    };
    rows.retain(|row| row.pid != 0 && matters(row));
    rows
}

fn add_thread(row: &mut ProcessRow, thread: &Thread, ended: bool, span: &Span, wanted: &Wanted) {
    row.activity.add(&thread.account, span);
    row.thread_count += u32::from(!ended);
    if thread.tid == row.pid && row.name.is_empty() {
        row.name = lossy(thread.comm.bytes());
    }
    if wanted.threads {
        let mut activity = Activity::default();
        activity.add(&thread.account, span);
        if wanted.ended || !ended || !activity.is_idle() {
            row.threads.push(ThreadRow {
                tid: thread.tid,
                name: lossy(thread.comm.bytes()),
                ended,
                activity,
            });
        }
    }
}
