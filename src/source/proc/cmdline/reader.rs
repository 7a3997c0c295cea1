//! Reads command lines without being held up by the process that is read.
//!
//! The kernel copies a command line out of the process's memory, under its mmap lock. A blocked
//! process may hold that lock for as long as it is blocked, and it is the one that the user wants to
//! know about. So a blocked process is read on a thread of its own, which can be left waiting.

use std::fs;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, TryRecvError, bounded};
use rustc_hash::FxHashMap;

use super::Cmdline;
use crate::event::ThreadState;
use crate::source::proc::stat::Stat;

/// A read that takes longer is collected by a later scan.
const PATIENCE: Duration = Duration::from_millis(50);
/// While this many reads are waiting, other blocked processes are left for a later scan.
const MAX_WAITING: usize = 16;

#[derive(Default)]
pub struct CmdlineReader {
    /// By the process's id and start time.
    waiting: FxHashMap<(i32, u64), Receiver<Option<Cmdline>>>,
}

/// The command line could not be read yet, so the next scan should ask again.
pub struct NotYet;

impl CmdlineReader {
    /// Returns `None` for a process that has no command line, or has ended.
    pub fn read(&mut self, pid: i32, stat: &Stat) -> Result<Option<Cmdline>, NotYet> {
        if !stat.has_memory() {
            return Ok(None);
        }
        let (key, path) = ((pid, stat.started), stat.memory_file(pid, "cmdline"));
        let read = move || Cmdline::of_process(pid, &fs::read(path).ok()?);
        if let Some(earlier) = self.waiting.get(&key) {
            if matches!(earlier.try_recv(), Err(TryRecvError::Empty)) {
                return Err(NotYet);
            }
            // The mmap lock is free again. The earlier result is discarded, because it may be from
            // before an `exec`.
            self.waiting.remove(&key);
        }
        if stat.waiting_state != Some(ThreadState::Blocked) {
            return Ok(read());
        }

        self.waiting.retain(|_, it| matches!(it.try_recv(), Err(TryRecvError::Empty)));
        if self.waiting.len() == MAX_WAITING {
            return Err(NotYet);
        }
        let (sender, receiver) = bounded(1);
        let thread = thread::Builder::new().name("tracetop-cmd".into());
        thread.spawn(move || drop(sender.send(read()))).map_err(|_| NotYet)?;
        receiver.recv_timeout(PATIENCE).map_err(|_| {
            self.waiting.insert(key, receiver);
            NotYet
        })
    }
}
