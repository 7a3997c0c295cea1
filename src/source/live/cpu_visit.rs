//! Runs a thread on each CPU in turn, without being held up by a CPU that gives it no time.
//!
//! The thread is an ordinary one. At a real-time priority it would reach every CPU, but only by
//! holding up the very threads that are being watched.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, bounded, unbounded};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, gettid};

use crate::source::wake_schedule::receive;

/// By default the kernel takes a CPU from a real-time thread once a second.
const PATIENCE: Duration = Duration::from_millis(1500);
/// A CPU that is shared fairly gives a thread a time slice sooner than this.
const FAIR_WAIT: Duration = Duration::from_millis(30);
/// After this long, a visitor is left waiting for its CPU and another goes on to the next.
const HEAD_START: Duration = Duration::from_millis(2);
const THIS_THREAD: Pid = Pid::from_raw(0);

/// Returns the online CPUs on which an ordinary thread gets no time, as when a real-time thread
/// never sleeps. The kernel's own workers are ordinary threads.
pub fn starved_cpus(cpus: &[u16]) -> Vec<u16> {
    visit(cpus, PATIENCE)
}

/// Returns the CPUs that one thread may be monopolizing, even if only for a while.
pub fn slow_cpus(cpus: &[u16]) -> Vec<u16> {
    visit(cpus, FAIR_WAIT)
}

/// Causes a context switch on each CPU that we may use. Only a switch shows what a CPU is running,
/// and one that runs a single thread might otherwise make none.
pub fn cause_switches(cpus: &[u16]) {
    let Ok(allowed) = sched_getaffinity(THIS_THREAD) else { return };
    let is_allowed = |cpu: &u16| allowed.is_set(usize::from(*cpu)) == Ok(true);
    visit(&cpus.iter().copied().filter(is_allowed).collect::<Vec<_>>(), PATIENCE);
}

/// Returns the CPUs that were not reached.
fn visit(cpus: &[u16], patience: Duration) -> Vec<u16> {
    let (arrival_sender, arrivals) = unbounded();
    let mut free: Vec<Visitor> = Vec::new();
    let mut waiting = BTreeMap::new();
    let collect = |waiting: &mut BTreeMap<u16, Visitor>, free: &mut Vec<Visitor>, time| {
        let deadline = Instant::now() + time;
        while !waiting.is_empty()
            && let Ok(cpu) = receive(&arrivals, Some(deadline))
        {
            free.extend(waiting.remove(&cpu));
        }
    };
    for &cpu in cpus {
        let Some(visitor) = free.pop().or_else(|| Visitor::start(&arrival_sender)) else {
            break;
        };
        if visitor.send_to(cpu) {
            waiting.insert(cpu, visitor);
            collect(&mut waiting, &mut free, HEAD_START);
        } else {
            free.push(visitor);
        }
    }
    collect(&mut waiting, &mut free, patience);

    // A thread needs CPU time even to exit, and the process can't exit before its threads. So the
    // visitors are moved off the starved CPUs.
    let starved: Vec<u16> = waiting.keys().copied().collect();
    if let Ok(mut others) = sched_getaffinity(THIS_THREAD) {
        for &cpu in &starved {
            let _ = others.unset(cpu.into());
        }
        for visitor in free.iter().chain(waiting.values()) {
            let _ = sched_setaffinity(visitor.tid, &others);
        }
    }
    starved
}

/// A thread that sleeps until it is sent somewhere, and ends when this is dropped.
struct Visitor {
    tid: Pid,
    destinations: Sender<u16>,
}

impl Visitor {
    fn start(arrivals: &Sender<u16>) -> Option<Self> {
        let (tid_sender, tid) = bounded(1);
        let (destinations, destination_receiver) = bounded(1);
        let arrivals = arrivals.clone();
        let work = move || {
            let _ = tid_sender.send(gettid());
            while let Ok(cpu) = receive(&destination_receiver, None) {
                let _ = arrivals.send(cpu);
            }
        };
        thread::Builder::new().name("tracetop-cpus".into()).spawn(work).ok()?;
        Some(Self { tid: receive(&tid, None).ok()?, destinations })
    }

    /// False for a CPU that is offline, or outside our cpuset.
    fn send_to(&self, cpu: u16) -> bool {
        let mut only = CpuSet::new();
        only.set(cpu.into()).is_ok()
            && sched_setaffinity(self.tid, &only).is_ok()
            && self.destinations.send(cpu).is_ok()
    }
}
