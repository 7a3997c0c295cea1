//! What to tell the user about a CPU on which the kernel's workers get no time to run.
//!
//! To resize a buffer the kernel waits for a worker on every CPU. No signal ends that wait, and
//! nobody can open a file of tracefs meanwhile.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};

use super::cpu_visit::starved_cpus;
use crate::source::wake_schedule::receive;

pub const FIX: &str = "stop that thread, or make it an ordinary one with `chrt --other -p 0 TID`";
/// The kernel seldom takes longer than this over any request of ours.
const EXPLAIN_AFTER: Duration = Duration::from_secs(2);

/// Shows the user one line at once.
pub type Tell = fn(&str);

pub fn describe(starved: &[u16]) -> String {
    let numbers: Vec<_> = starved.iter().map(u16::to_string).collect();
    format!("a thread keeps all others off CPU {}", numbers.join(", "))
}

/// While this value lives, a thread watches for a long wait. If a starved CPU would account for the
/// wait, the thread tells the user, once.
pub struct WaitExplainer {
    closes_when_done: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl WaitExplainer {
    pub fn start(tell: Tell, cpus: Vec<u16>) -> Self {
        let (closes_when_done, done) = bounded::<()>(0);
        let is_waiting_after = move |time| {
            receive(&done, Some(Instant::now() + time)) == Err(RecvTimeoutError::Timeout)
        };
        let explain = move || {
            while is_waiting_after(EXPLAIN_AFTER) {
                let starved = starved_cpus(&cpus);
                if !starved.is_empty() && is_waiting_after(Duration::ZERO) {
                    let cause = describe(&starved);
                    return tell(&format!("waiting for the kernel, as {cause}; {FIX}"));
                }
            }
        };
        let thread = thread::Builder::new().name("tracetop-wait".into()).spawn(explain).ok();
        Self { closes_when_done: Some(closes_when_done), thread }
    }
}

impl Drop for WaitExplainer {
    /// If the process ended during a visit, the visitor would be left on the starved CPU for good.
    fn drop(&mut self) {
        self.closes_when_done = None;
        self.thread.take().map(JoinHandle::join);
    }
}
