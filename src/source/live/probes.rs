//! Our kprobes: those that time page faults, and those that a group of events declares.
//!
//! Probes are global. Ours are in a group named after our instance, and are only ever appended to
//! or removed from `kprobe_events` by name.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};

use super::{Tracefs, instance_name};

const FILE: &str = "kprobe_events";
pub const OF_FAULTS: [&str; 2] = ["fault_begin", "fault_end"];
/// The kretprobe's `maxactive`: how many faults can be in progress at once. Faults sleep on I/O, so
/// this is the most that the kernel allows.
const MAX_ACTIVE: u32 = 4096;

/// In Android's Linux 5.15 the first is an inline wrapper of the second, which speculative faults
/// go through too. Both take the flags as their third argument.
const FUNCTIONS: [&str; 2] = ["handle_mm_fault", "do_handle_mm_fault"];
const REFUSED: &str = "this kernel does not allow a kprobe on handle_mm_fault; use one with \
    CONFIG_KPROBE_EVENTS and CONFIG_KRETPROBES";
pub const PARTIAL: &str = "fault timing is partial, as this kernel handles many faults \
    speculatively and those are not timed";

pub struct Probes {
    top: Tracefs,
    group: String,
    /// The probes that are defined. A probe stays defined while it is off, which costs nothing and
    /// keeps its event id.
    defined: BTreeSet<&'static str>,
}

impl Probes {
    pub fn new(top: &Tracefs, instance: &str) -> Self {
        Self { top: top.clone(), group: group_of(instance), defined: BTreeSet::new() }
    }

    /// Returns the kernel's `group/name` for one of them.
    pub fn event(&self, name: &str) -> String {
        format!("{}/{name}", self.group)
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.defined.contains(name)
    }

    pub fn define(&mut self, name: &'static str, target: &str) -> Result<()> {
        if !self.is_defined(name) {
            let function = target.split(' ').next().unwrap_or(target);
            let written = self.top.write(FILE, &format!("p:{} {target}", self.event(name)));
            written
                .with_context(|| format!("this kernel does not allow a kprobe on {function}"))?;
            self.defined.insert(name);
        }
        Ok(())
    }

    pub fn define_for_faults(&mut self) -> Result<()> {
        let events = OF_FAULTS.map(|name| self.event(name));
        let added = add_probes(&events, |line| self.top.write(FILE, line)).context(REFUSED);
        match added {
            Ok(()) => self.defined.extend(OF_FAULTS),
            Err(_) => OF_FAULTS.iter().for_each(|name| self.remove(name)),
        }
        added
    }

    fn remove(&self, name: &str) {
        let _ = self.top.write(FILE, &format!("-:{}", self.event(name)));
    }
}

impl Drop for Probes {
    fn drop(&mut self) {
        self.defined.iter().for_each(|name| self.remove(name));
    }
}

/// `add` gives the kernel one line of `kprobe_events`.
fn add_probes([begin, end]: &[String; 2], mut add: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut add_both = |function| {
        // Before Linux 4.20 a probe can't name an argument.
        add(&format!("p:{begin} {function} flags=$arg3:u32"))
            .or_else(|_| add(&format!("p:{begin} {function}")))?;
        add(&format!("r{MAX_ACTIVE}:{end} {function} result=$retval:u32"))
    };
    let [upstream, on_android] = FUNCTIONS;
    add_both(upstream).or_else(|cause| add_both(on_android).map_err(|_| cause))
}

/// Android's kernels up to Linux 5.10 first try `__handle_speculative_fault`, which our probes
/// don't see. Only they have this counter.
pub fn are_partial() -> bool {
    fs::read_to_string("/proc/vmstat").is_ok_and(|text| text.contains("\nspeculative_pgfault"))
}

/// The name of a group of events can't hold a dash.
fn group_of(instance: &str) -> String {
    instance.replace('-', "_")
}

/// Whether this `group/name` is a probe of some tracetop.
pub fn is_ours(event: &str) -> bool {
    let group = event.split('/').next().unwrap_or_default();
    instance_name::is_ours(&group.replace('_', "-"))
}

/// Removes our probes whose instance has gone.
pub fn remove_orphans(top: &Tracefs) {
    let instances = instance_name::list_ours(top);
    for line in top.read(FILE).unwrap_or_default().lines() {
        // A line begins `p:group/name `.
        let first_word = line.split(' ').next().unwrap_or_default();
        let Some((_kind, event)) = first_word.split_once(':') else { continue };
        let has_owner = instances.iter().any(|name| event.starts_with(&group_of(name)));
        if is_ours(event) && !has_owner {
            let _ = top.write(FILE, &format!("-:{event}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    /// The lines that a kernel with this function takes.
    fn accepted_with(function: &str) -> Vec<String> {
        let mut accepted = Vec::new();
        let added = add_probes(&["g/begin".into(), "g/end".into()], |line| {
            ensure!(line.split(' ').nth(1) == Some(function), "no such symbol");
            accepted.push(line.to_owned());
            Ok(())
        });
        assert_eq!(added.is_ok(), !accepted.is_empty());
        accepted
    }

    #[test]
    fn the_probes_go_on_whichever_function_the_kernel_has() {
        for function in ["handle_mm_fault", "do_handle_mm_fault"] {
            let begin = format!("p:g/begin {function} flags=$arg3:u32");
            let end = format!("r4096:g/end {function} result=$retval:u32");
            assert_eq!(accepted_with(function), [begin, end]);
        }
        assert_eq!(accepted_with("something_else"), [""; 0]);
    }
}
