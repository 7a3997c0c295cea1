//! Probes that time page faults, since no tracepoint marks a fault's end.
//!
//! Probes are global. Ours are in a group named after our instance, and are only ever appended to
//! or removed from `kprobe_events` by name.

use anyhow::{Context, Result};

use super::{Tracefs, instance};

const FILE: &str = "kprobe_events";
pub const NAMES: [&str; 2] = ["fault_begin", "fault_end"];
/// Faults that can be in progress at once, which is the kernel's limit. They sleep on I/O.
const MAX_ACTIVE: u32 = 4096;

pub struct Probes {
    top: Tracefs,
    group: String,
}

impl Probes {
    pub fn define(top: &Tracefs, instance: &str) -> Result<Self> {
        let probes = Self { top: top.clone(), group: instance.replace('-', "_") };
        let [begin, end] = probes.events();
        // Before Linux 4.20 a probe can't name an argument.
        top.write(FILE, &format!("p:{begin} handle_mm_fault flags=$arg3:u32"))
            .or_else(|_| top.write(FILE, &format!("p:{begin} handle_mm_fault")))
            .and_then(|()| {
                top.write(FILE, &format!("r{MAX_ACTIVE}:{end} handle_mm_fault result=$retval:u32"))
            })
            .context("this kernel does not allow a kprobe on handle_mm_fault")?;
        Ok(probes)
    }

    pub fn events(&self) -> [String; 2] {
        NAMES.map(|name| format!("{}/{name}", self.group))
    }
}

impl Drop for Probes {
    fn drop(&mut self) {
        for event in self.events() {
            let _ = self.top.write(FILE, &format!("-:{event}"));
        }
    }
}

pub fn is_ours(event: &str) -> bool {
    event.split('/').next().is_some_and(|group| instance::is_ours(&group.replace('_', "-")))
}

/// Removes our probes whose instance has gone.
pub fn remove_orphans(top: &Tracefs) {
    let instances = instance::ours(top);
    for line in top.read(FILE).unwrap_or_default().lines() {
        let Some((_, event)) = line.split(' ').next().and_then(|head| head.split_once(':')) else {
            continue;
        };
        let has_owner = instances.iter().any(|name| event.starts_with(&name.replace('-', "_")));
        if is_ours(event) && !has_owner {
            let _ = top.write(FILE, &format!("-:{event}"));
        }
    }
}
