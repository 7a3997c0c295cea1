//! The vendor's switch without which `sched_switch_with_ctrs` never fires.
//!
//! Every tracetop that needs it holds a shared lock on it, and the last to leave turns it off.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use nix::fcntl::{Flock, FlockArg};

use super::journal::Journal;
use super::lock::{retry, try_lock};
use super::tracefs::{can_write, read_setting, write_setting};

/// The switch's path on Tensor, on the Pixel 4 and on Qualcomm's kernels.
const PLACES: [&str; 3] = [
    "/sys/kernel/perf_debug_tp/enable",
    "/sys/kernel/debug/perf_debug_tp/enable",
    "/proc/sys/walt/sched_enable_tp",
];
const SUBJECT: &str = "counters";
const EXCLUSIVE: FlockArg = FlockArg::LockExclusiveNonblock;
const SHARED: FlockArg = FlockArg::LockSharedNonblock;

pub struct VendorSwitch {
    path: &'static Path,
    /// `None` until it is first locked.
    lock: Option<Flock<File>>,
    /// Whether we turned the switch on. The journal says so too, but it may not have been writable.
    turned_on: bool,
}

pub fn find() -> Option<&'static Path> {
    PLACES.into_iter().map(Path::new).find(|path| path.exists())
}

impl VendorSwitch {
    /// Dropping the result puts back what a killed run changed, unless another run needs it.
    pub fn open() -> Option<Self> {
        let path = find()?;
        // A switch that we may not open can't be locked either.
        File::open(path).ok()?;
        Some(Self { path, lock: None, turned_on: false })
    }

    pub fn turn_on(&mut self) -> Result<()> {
        // The first tracetop holds the lock exclusively until the switch is on, and the others wait
        // for that.
        retry(|| self.try_lock(EXCLUSIVE).or_else(|| self.try_lock(SHARED)));
        let is_off = read_setting(self.path).is_some_and(|value| value == "0");
        if is_off && can_write(self.path) {
            self.turned_on = true;
            Journal::open(SUBJECT).add("was", "0");
        }
        let written = if is_off { write_setting(self.path, "1") } else { Ok(()) };
        self.try_lock(SHARED);
        written
    }

    /// Takes the lock, or converts the one that we hold. A second open file would be refused
    /// because of our own lock. The kernel gives up the old lock even if the conversion fails, so of
    /// two runs that leave at once, one gets the exclusive lock.
    fn try_lock(&mut self, kind: FlockArg) -> Option<()> {
        match &self.lock {
            Some(lock) => lock.relock(kind).ok()?,
            None => self.lock = Some(try_lock(self.path, kind)?),
        }
        Some(())
    }
}

impl Drop for VendorSwitch {
    fn drop(&mut self) {
        let is_last_user = self.try_lock(EXCLUSIVE).is_some();
        if is_last_user {
            let mut journal = Journal::open(SUBJECT);
            if self.turned_on || journal.get("was").is_some() {
                let _ = write_setting(self.path, "0");
            }
            journal.discard();
        }
    }
}
