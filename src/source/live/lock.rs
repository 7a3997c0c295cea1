//! Locks on the kernel's own files, by which tracetops keep out of each other's way.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::thread;
use std::time::{Duration, Instant};

use nix::libc;

/// Takes or converts the lock on an open file, without waiting. It lasts until the file closes.
pub fn try_lock(file: &File, exclusive: bool) -> bool {
    let kind = if exclusive { libc::LOCK_EX } else { libc::LOCK_SH };
    // SAFETY: the call takes only a descriptor, which `file` keeps open, and flags.
    unsafe { libc::flock(file.as_raw_fd(), kind | libc::LOCK_NB) == 0 }
}

/// Gives up after a few seconds.
pub fn retry(mut attempt: impl FnMut() -> bool) -> Option<()> {
    let deadline = Instant::now() + Duration::from_secs(5);
    while !attempt() {
        (Instant::now() < deadline).then(|| thread::sleep(Duration::from_millis(20)))?;
    }
    Some(())
}
