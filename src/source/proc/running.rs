//! Finds the real-time thread that keeps a CPU to itself. No switch shows that one.
//!
//! /proc does not tell a running thread from a runnable one. But a thread whose CPU time grows has been
//! running, and it still is for as long as the kernel's counts of its switches stay the same.

use std::thread;
use std::time::Duration;

use super::stat::Stat;
use super::{numbered_entries, read_text, sibling_threads};
use crate::event::{OnCpu, SideEvent, TaskInfo};

/// A thread's CPU time grows in steps of 10 ms.
const PAUSE: Duration = Duration::from_millis(12);
const MOST_PAUSES: usize = 10;
/// On the kernel's scale, on which a lower number is more urgent.
const FIRST_ORDINARY_PRIORITY: i32 = 100;

/// The real-time threads that are runnable on some CPUs.
#[derive(Default)]
pub struct CpuHogs(Vec<Candidate>);

struct Candidate {
    pid: i32,
    tid: i32,
    cpu: u16,
    stat: Stat,
    /// The kernel's counts of the times that it has left a CPU.
    switches: String,
    /// Whether its CPU time has grown since `switches` was read.
    has_run: bool,
}

impl CpuHogs {
    /// Lists the runnable real-time threads on these CPUs, and watches them until it is clear which
    /// are running.
    pub fn find(cpus: &[u16]) -> Self {
        if cpus.is_empty() {
            return Self::default();
        }
        let threads_of = |pid| sibling_threads(pid).map(move |tid| (pid, tid));
        let threads = numbered_entries("/proc").flat_map(|process| threads_of(process.id));
        let candidates = threads.filter_map(|(pid, tid)| Candidate::read(pid, tid));
        let mut keepers = Self(candidates.filter(|it| cpus.contains(&it.cpu)).collect());
        keepers.watch();
        keepers
    }

    /// Returns when a thread on each of their CPUs has been seen to run, or after a short while.
    pub fn watch(&mut self) {
        for _ in 0..MOST_PAUSES {
            let is_settled = |cpu| self.0.iter().any(|it| it.cpu == cpu && it.has_run);
            if self.0.iter().all(|it| is_settled(it.cpu)) {
                return;
            }
            thread::sleep(PAUSE);
            self.read_again();
        }
    }

    fn read_again(&mut self) {
        let read_again = |earlier: &Candidate| {
            let now = Candidate::read(earlier.pid, earlier.tid)?;
            let has_stayed = (&now.switches, now.cpu) == (&earlier.switches, earlier.cpu);
            let has_run = has_stayed && (earlier.has_run || now.stat.cpu_ns > earlier.stat.cpu_ns);
            Some(Candidate { has_run, ..now })
        };
        self.0 = self.0.iter().filter_map(read_again).collect();
    }

    /// Says which threads have been running from when they were last watched until now. Their CPUs
    /// are taken out of `unknown_cpus`, and need no more watching.
    pub fn take_running(&mut self, unknown_cpus: &mut Vec<u16>) -> Vec<SideEvent> {
        let is_running = |it: &mut Candidate| {
            it.has_run && switches(it.pid, it.tid).as_ref() == Some(&it.switches)
        };
        let running = Vec::from_iter(self.0.extract_if(.., is_running));
        unknown_cpus.retain(|&cpu| running.iter().all(|it| it.cpu != cpu));
        self.0.retain(|it| unknown_cpus.contains(&it.cpu));
        self.read_again();
        if running.is_empty() {
            return Vec::new();
        }
        let task = |it: &Candidate| TaskInfo {
            tid: it.tid,
            tgid: Some(it.pid),
            name: Some(it.stat.comm.clone()),
            ..TaskInfo::default()
        };
        vec![
            SideEvent::Tasks(running.iter().map(task).collect()),
            SideEvent::Running(
                running.iter().map(|it| OnCpu { cpu: it.cpu, tid: it.tid }).collect(),
            ),
        ]
    }
}

impl Candidate {
    fn read(pid: i32, tid: i32) -> Option<Self> {
        let is_candidate = |stat: &Stat| {
            stat.waiting_state.is_none()
                && !stat.is_zombie
                && stat.priority.is_some_and(|priority| priority < FIRST_ORDINARY_PRIORITY)
        };
        let read_stat = || Stat::of_thread(pid, tid).filter(is_candidate);
        read_stat()?;
        // The switch counts are read before `stat`, so that any switch after that reading changes
        // them.
        let switches = switches(pid, tid)?;
        let stat = read_stat()?;
        Some(Self { pid, tid, cpu: stat.cpu?, stat, switches, has_run: false })
    }
}

fn switches(pid: i32, tid: i32) -> Option<String> {
    let status = read_text(format!("/proc/{pid}/task/{tid}/status"))?;
    let counts = status.lines().filter(|line| line.contains("voluntary_ctxt_switches:"));
    Some(String::from_iter(counts)).filter(|counts| !counts.is_empty())
}
