//! Reads a process's `cmdline` and `smaps` without being held up by that process.
//!
//! The kernel makes these files under the process's mmap lock. A blocked thread may hold that lock
//! for as long as it is blocked, and its process is the one that the user wants to know about. So
//! where a thread may be blocked, a helper thread does the reading, and can be left waiting.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use nix::unistd::gettid;
use rustc_hash::FxHashMap;

use super::read_into;
use super::stat::Stat;
use crate::event::ThreadState;
use crate::source::wake_schedule::receive;

/// A helper is left behind once it has been blocked for this long. A large process's mappings may
/// rightly take longer, and their reader often waits a little for the lock.
const PATIENCE: Duration = Duration::from_millis(50);
/// While this many reads are waiting, other processes that need a helper are left for a later scan.
const MAX_WAITING: usize = 16;

#[derive(Default)]
pub struct MemoryFiles {
    idle_helper: Option<Helper>,
    /// By the process's id and start time.
    waiting: FxHashMap<(i32, u64), Helper>,
}

/// The file could not be read yet, so a later scan should ask again.
pub struct NotYet;

/// A thread that reads files on request. The thread ends when this is dropped.
struct Helper {
    tid: i32,
    paths: Sender<String>,
    texts: Receiver<Option<Vec<u8>>>,
}

impl MemoryFiles {
    /// Returns `None` if the process has ended, or we may not read the file.
    pub fn read(&mut self, pid: i32, stat: &Stat, name: &str) -> Result<Option<Vec<u8>>, NotYet> {
        // A late result is discarded, because it may be from before an `exec`.
        self.waiting.retain(|_, helper| helper.texts.is_empty());
        let (key, path) = ((pid, stat.started), stat.memory_file(pid, name));
        if self.waiting.contains_key(&key) {
            return Err(NotYet);
        }
        // `stat` gives the state of only the first thread.
        if stat.threads <= 1 && stat.waiting_state != Some(ThreadState::Blocked) {
            return Ok(read_whole(&path));
        }
        if self.waiting.len() == MAX_WAITING {
            return Err(NotYet);
        }
        let helper = self.idle_helper.take().or_else(Helper::start).ok_or(NotYet)?;
        let text = helper.read(path);
        match text {
            Ok(_) => self.idle_helper = Some(helper),
            Err(NotYet) => drop(self.waiting.insert(key, helper)),
        }
        text
    }
}

impl Helper {
    fn start() -> Option<Self> {
        let ((paths, asked), (answer, texts)) = (bounded::<String>(1), bounded(1));
        let (tell_tid, tid) = bounded(1);
        let serve = move || {
            _ = tell_tid.send(gettid().as_raw());
            while let Ok(path) = receive(&asked, None) {
                _ = answer.send(read_whole(&path));
            }
        };
        thread::Builder::new().name("tracetop-mem".into()).spawn(serve).ok()?;
        Some(Self { tid: receive(&tid, None).ok()?, paths, texts })
    }

    fn read(&self, path: String) -> Result<Option<Vec<u8>>, NotYet> {
        _ = self.paths.send(path);
        let mut last_seen = None;
        loop {
            match receive(&self.texts, Some(Instant::now() + PATIENCE)) {
                Err(RecvTimeoutError::Timeout) => {}
                text => return Ok(text.ok().flatten()),
            }
            let stat = Stat::of_thread(self.tid, self.tid).ok_or(NotYet)?;
            let seen = (stat.waiting_state == Some(ThreadState::Blocked)).then_some(stat.cpu_ns);
            if std::mem::replace(&mut last_seen, seen) == seen && seen.is_some() {
                return Err(NotYet);
            }
        }
    }
}

fn read_whole(path: &str) -> Option<Vec<u8>> {
    let mut text = Vec::with_capacity(1024);
    read_into(path, &mut text)?;
    Some(text)
}
