//! A larger share of the CPU while the kernel is set up and put back. The run itself keeps the
//! priority that it was given, so as not to change what it watches.

use nix::errno::Errno;
use nix::libc::{self, PRIO_PROCESS, id_t};
use nix::unistd::gettid;

const LEAST_NICE: i32 = -20;

/// Where we may, the thread that made this has the lowest nice value until it is dropped.
pub struct RaisedPriority {
    /// On Linux a nice value belongs to one thread.
    tid: id_t,
    original_nice: i32,
}

impl RaisedPriority {
    pub fn new() -> Option<Self> {
        let tid = gettid().as_raw() as id_t;
        // SAFETY: it takes only integers. It can't fail for our own thread, so -1 is a value.
        let original_nice = unsafe { libc::getpriority(PRIO_PROCESS, tid) };
        set_nice(tid, LEAST_NICE).ok()?;
        Some(Self { tid, original_nice })
    }
}

impl Drop for RaisedPriority {
    fn drop(&mut self) {
        let _ = set_nice(self.tid, self.original_nice);
    }
}

fn set_nice(tid: id_t, nice: i32) -> nix::Result<()> {
    // SAFETY: it takes only integers.
    Errno::result(unsafe { libc::setpriority(PRIO_PROCESS, tid, nice) }).map(drop)
}
