//! The vendor's switch without which `sched_switch_with_ctrs` never fires.
//!
//! Every tracetop that needs it holds a shared lock on it, and the last to leave turns it off.

use std::fs::File;
use std::path::Path;

use anyhow::Result;

use super::journal::Journal;
use super::lock::{retry, try_lock};
use super::tracefs::{can_write, read_setting, write_setting};

/// Tensor's, the Pixel 4's and Qualcomm's.
const PLACES: [&str; 3] = [
    "/sys/kernel/perf_debug_tp/enable",
    "/sys/kernel/debug/perf_debug_tp/enable",
    "/proc/sys/walt/sched_enable_tp",
];
const SUBJECT: &str = "counters";

pub struct VendorSwitch {
    path: &'static Path,
    lock: File,
    /// Kept in case no journal could be written.
    turned_on: bool,
}

pub fn find() -> Option<&'static Path> {
    PLACES.into_iter().map(Path::new).find(|path| path.exists())
}

impl VendorSwitch {
    /// Dropping the result puts back what a killed run changed, unless another run needs it.
    pub fn open() -> Option<Self> {
        let path = find()?;
        Some(Self { path, lock: File::open(path).ok()?, turned_on: false })
    }

    pub fn turn_on(&mut self) -> Result<()> {
        // The first to come has it alone until the switch is on, and the others wait for that.
        retry(|| try_lock(&self.lock, true) || try_lock(&self.lock, false));
        let is_off = read_setting(self.path).is_some_and(|value| value == "0");
        if is_off && can_write(self.path) {
            self.turned_on = true;
            Journal::open(SUBJECT).add("was", "0");
        }
        let written = if is_off { write_setting(self.path, "1") } else { Ok(()) };
        try_lock(&self.lock, false);
        written
    }
}

impl Drop for VendorSwitch {
    fn drop(&mut self) {
        if try_lock(&self.lock, true) {
            let mut journal = Journal::open(SUBJECT);
            if self.turned_on || journal.get("was").is_some() {
                let _ = write_setting(self.path, "0");
            }
            journal.discard();
        }
    }
}
