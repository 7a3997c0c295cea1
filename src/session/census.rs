//! What a recording must be told at its start, because the notes that said it have gone by.

use std::collections::{BTreeMap, VecDeque};

use crate::event::{Note, ProcessSample, TaskInfo};
use crate::smaps::Usage;

/// No note says that a thread has ended, so each process keeps only its newest.
const MAX_THREADS_EACH: usize = 2048;
const MAX_PROCESSES: usize = 100_000;
const MAX_SYSTEM_NOTES: usize = 8;

#[derive(Clone, Default)]
struct Process {
    leader: Option<TaskInfo>,
    threads: VecDeque<TaskInfo>,
    memory: Usage,
}

#[derive(Clone, Default)]
pub struct Census {
    system: Vec<Note>,
    enabled: Option<Note>,
    processes: BTreeMap<i32, Process>,
}

impl Census {
    pub fn counts(note: &Note) -> bool {
        matches!(
            note,
            Note::System(_)
                | Note::Enabled(_)
                | Note::Tasks(_)
                | Note::Processes(_)
                | Note::Gone { .. }
        )
    }

    pub fn add(&mut self, note: &Note) {
        match note {
            Note::System(_) if self.system.len() < MAX_SYSTEM_NOTES => {
                self.system.push(note.clone())
            }
            Note::Enabled(_) => self.enabled = Some(note.clone()),
            Note::Tasks(tasks) => tasks.iter().for_each(|task| self.add_task(task)),
            Note::Processes(samples) => {
                for sample in samples {
                    let process = self.processes.entry(sample.pid).or_default();
                    process.memory = sample.memory.or(process.memory);
                }
            }
            Note::Gone { pid, .. } => drop(self.processes.remove(pid)),
            _ => {}
        }
        while self.processes.len() > MAX_PROCESSES {
            self.processes.pop_first();
        }
    }

    fn add_task(&mut self, task: &TaskInfo) {
        let process = self.processes.entry(task.tgid.unwrap_or(task.tid)).or_default();
        if task.tgid == Some(task.tid) && (task.process_name.is_some() || process.leader.is_none())
        {
            process.leader = Some(task.clone());
        } else {
            process.threads.drain(..(process.threads.len() + 1).saturating_sub(MAX_THREADS_EACH));
            process.threads.push_back(task.clone());
        }
    }

    pub fn notes(&self, ts: u64) -> Vec<(u64, Note)> {
        let tasks = self
            .processes
            .values()
            .flat_map(|process| process.leader.iter().chain(&process.threads));
        let measured =
            self.processes.iter().filter(|(_, process)| process.memory != Usage::default());
        let samples = measured.map(|(&pid, process)| ProcessSample {
            pid,
            cpu_ns: None,
            memory: process.memory,
        });
        let people = [Note::Tasks(tasks.cloned().collect()), Note::Processes(samples.collect())];
        self.system
            .iter()
            .chain(&self.enabled)
            .cloned()
            .chain(people)
            .map(|note| (ts, note))
            .collect()
    }
}
