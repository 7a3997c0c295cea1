//! A trace buffer of our own, and the removal of those that dead runs have left.

use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::process;

use anyhow::{Context, Result};

use super::lock::{retry, try_lock};
use super::{Tracefs, probes};

pub struct Instance {
    pub tracefs: Tracefs,
    /// Unique to this run, even among PID namespaces.
    pub name: String,
    /// Closing it, as dying does, makes the kernel stop tracing and free the buffer. Until then
    /// nobody can remove the instance.
    free_buffer: Option<File>,
}

impl Instance {
    pub fn create(top: &Tracefs) -> Result<Self> {
        // A new instance looks dead until its `free_buffer` is open.
        let lock = lock(top);
        if lock.is_some() {
            sweep(top);
        }
        let name =
            format!("tracetop-{}-{:08x}", process::id(), RandomState::new().hash_one(0) as u32);
        let tracefs = Tracefs::at(top.path("instances").join(&name));
        fs::create_dir(tracefs.root())
            .with_context(|| format!("cannot make {}", tracefs.root().display()))?;
        let mut instance = Self { tracefs, name, free_buffer: None };
        instance.tracefs.write("tracing_on", "0")?;
        instance.free_buffer =
            Some(OpenOptions::new().write(true).open(instance.tracefs.path("free_buffer"))?);
        instance.tracefs.write("options/disable_on_free", "1")?;
        // It inherits the top level's options. These add work to every switch, or drop events.
        let options = [
            ("record-cmd", "0"),
            ("record-tgid", "0"),
            ("stacktrace", "0"),
            ("userstacktrace", "0"),
        ];
        for (option, value) in options.into_iter().chain([("overwrite", "1"), ("markers", "1")]) {
            let _ = instance.tracefs.write(&format!("options/{option}"), value);
        }
        Ok(instance)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.free_buffer = None;
        // Someone may have a file of it open for a moment. Failing that, the next run removes it.
        let busy = |cause: std::io::Error| cause.kind() == std::io::ErrorKind::ResourceBusy;
        if retry(|| !fs::remove_dir(self.tracefs.root()).is_err_and(busy)).is_none() {
            let _ = self.tracefs.write("events/enable", "0");
        }
    }
}

/// Removes what dead runs have left, if we may.
pub fn sweep_if_allowed(top: &Tracefs) {
    if !ours(top).is_empty()
        && let Some(_lock) = lock(top)
    {
        sweep(top);
    }
}

/// The instances that some tracetop made.
pub fn ours(top: &Tracefs) -> Vec<String> {
    top.list("instances").into_iter().filter(|name| is_ours(name)).collect()
}

pub fn is_ours(name: &str) -> bool {
    let parts = name.strip_prefix("tracetop-").and_then(|rest| rest.split_once('-'));
    parts.is_some_and(|(pid, tag)| {
        pid.parse::<u32>().is_ok() && tag.len() == 8 && u32::from_str_radix(tag, 16).is_ok()
    })
}

fn sweep(top: &Tracefs) {
    for name in ours(top) {
        // The kernel refuses while the owner lives.
        let _ = fs::remove_dir(top.path("instances").join(name));
    }
    probes::remove_orphans(top);
}

/// Anyone who can read the folder can hold its lock, so the wait is bounded.
fn lock(top: &Tracefs) -> Option<File> {
    let folder = File::open(top.path("instances")).ok()?;
    retry(|| try_lock(&folder, true)).map(|()| folder)
}
