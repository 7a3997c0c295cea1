//! A trace buffer of our own, and the removal of those that dead runs have left.

use std::fs::{self, File, OpenOptions};
use std::io::ErrorKind;

use anyhow::{Context, Result};
use nix::fcntl::{Flock, FlockArg};
use nix::sched::sched_getcpu;

use super::lock::{retry, try_lock};
use super::{Tracefs, instance_name, probes};

/// An instance inherits the top level's options. The first four would add work to every switch, and
/// without the last two it would drop events.
const OPTIONS: [(&str, &str); 6] = [
    ("record-cmd", "0"),
    ("record-tgid", "0"),
    ("stacktrace", "0"),
    ("userstacktrace", "0"),
    ("overwrite", "1"),
    ("markers", "1"),
];

pub struct Instance {
    pub tracefs: Tracefs,
    /// Unique to this run, even among PID namespaces.
    pub name: String,
    /// When this file is closed, which also happens if we die, the kernel stops tracing and frees
    /// the buffer. While it is open, nobody can remove the instance.
    free_buffer: Option<File>,
}

impl Instance {
    pub fn create(top: &Tracefs) -> Result<Self> {
        // A new instance looks dead until its `free_buffer` is open. The lock keeps other runs from
        // removing it until then.
        let lock = lock_instances(top);
        if lock.is_some() {
            remove_dead(top);
        }
        let name = instance_name::unique();
        let tracefs = Tracefs::at(top.path("instances").join(&name));
        fs::create_dir(tracefs.root())
            .with_context(|| format!("cannot make {}", tracefs.root().display()))?;
        let mut instance = Self { tracefs, name, free_buffer: None };
        instance.tracefs.write("tracing_on", "0")?;
        instance.free_buffer =
            Some(OpenOptions::new().write(true).open(instance.tracefs.path("free_buffer"))?);
        instance.tracefs.write("options/disable_on_free", "1")?;
        for (option, value) in OPTIONS {
            let _ = instance.tracefs.write(&format!("options/{option}"), value);
        }
        Ok(instance)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // Closing `free_buffer` shrinks the buffer, and to do that the kernel waits for every CPU.
        // The kernel skips the shrinking while a `trace` file is open. Removing the instance frees
        // the whole buffer anyway.
        let shrinking_blocked = sched_getcpu()
            .ok()
            .and_then(|cpu| File::open(self.tracefs.path(&format!("per_cpu/cpu{cpu}/trace"))).ok());
        self.free_buffer = None;
        drop(shrinking_blocked);
        // Someone may have one of the instance's files open for a moment, so the removal is
        // retried. If it still fails, the next run removes the instance.
        let remove = || match fs::remove_dir(self.tracefs.root()) {
            Err(cause) if cause.kind() == ErrorKind::ResourceBusy => None,
            _ => Some(()),
        };
        if retry(remove).is_none() {
            let _ = self.tracefs.write("events/enable", "0");
        }
    }
}

/// Removes what dead runs have left, if we may.
pub fn remove_dead_if_allowed(top: &Tracefs) {
    if !instance_name::list_ours(top).is_empty()
        && let Some(_lock) = lock_instances(top)
    {
        remove_dead(top);
    }
}

fn remove_dead(top: &Tracefs) {
    for name in instance_name::list_ours(top) {
        // The kernel refuses to remove an instance while its owner is alive.
        let _ = fs::remove_dir(top.path("instances").join(name));
    }
    probes::remove_orphans(top);
}

/// Anyone who can read the folder can hold its lock, so the wait is bounded.
fn lock_instances(top: &Tracefs) -> Option<Flock<File>> {
    let folder = top.path("instances");
    // There is no use in waiting for a folder that we may not open.
    File::open(&folder).ok()?;
    retry(|| try_lock(&folder, FlockArg::LockExclusiveNonblock))
}
