//! Which sources of data work here, and how to get the others. Nothing is changed.

use std::fs;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{self, AccessFlags, geteuid};
use serde::Serialize;

use super::atrace::{self, Categories};
use super::tracefs::{can_write, read_setting};
use super::{
    Tracefs, access, android, catalogue, instance_name, kallsyms, probes, protection, sampling,
    top_level, tracer, vendor,
};
use crate::event::EventGroup;
use crate::source::proc::{self, Counters};

const FAULT_TIMING: &str = "fault timing";
const SOCKETS: &str = "sockets";
const KERNEL_STACKS: &str = "kernel stacks";
const APP_MARKERS: &str = "app markers";

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub ok: bool,
    pub reason: String,
    /// `None` where it works.
    pub fix: Option<String>,
}

fn works(name: &'static str, reason: impl Into<String>) -> Check {
    Check { name, ok: true, reason: reason.into(), fix: None }
}

fn fails(name: &'static str, reason: impl Into<String>, fix: impl Into<String>) -> Check {
    Check { name, ok: false, reason: reason.into(), fix: Some(fix.into()) }
}

fn as_root() -> String {
    let on_phone = if geteuid().is_root() { "" } else { ", or after `adb root` on a phone" };
    format!("{}{on_phone}", access::more_rights())
}

fn to_write_in(top: &Tracefs) -> String {
    access::to_remount(top.root()).unwrap_or_else(as_root)
}

/// Our errors give the cause, a semicolon and the fix.
fn refused(name: &'static str, error: &anyhow::Error) -> Check {
    let text = error.to_string();
    match text.split_once("; ") {
        Some((reason, fix)) => fails(name, reason, fix),
        None => fails(name, text, as_root()),
    }
}

/// Each of the `groups` that a live run would switch on gets a check of its own.
pub fn examine(tracefs: Option<&Path>, groups: &[&'static EventGroup]) -> Vec<Check> {
    let mut checks = Vec::new();
    match Tracefs::find(tracefs) {
        Ok(top) => {
            checks.extend([tracefs_access(&top), own_buffer(&top)]);
            checks.extend(catalogue::defaults(groups).map(|group| event_group(&top, group)));
            checks.extend([
                fault_timing(&top),
                app_markers(&top, groups),
                kernel_stacks(&top),
                sockets(&top),
            ]);
        }
        Err(error) => {
            checks.push(refused("tracefs", &error));
            let names = catalogue::defaults(groups).map(|group| group.name);
            for name in names.chain([FAULT_TIMING, APP_MARKERS, KERNEL_STACKS, SOCKETS]) {
                checks.push(fails(name, "needs tracefs", "see tracefs above"));
            }
        }
    }
    checks.extend(android::is_android().then(atrace_categories));
    checks.extend([
        user_stacks(),
        cpu_counters(),
        processes(),
        process_memory(),
        oom_killer(),
        locked_memory(),
    ]);
    checks
}

fn tracefs_access(top: &Tracefs) -> Check {
    let folder = top.root().display();
    if top.can_write("tracing_on") {
        works("tracefs", folder.to_string())
    } else {
        fails("tracefs", format!("no access to {folder}"), to_write_in(top))
    }
}

fn may_make_instance(top: &Tracefs) -> bool {
    unistd::access(&top.path("instances"), AccessFlags::W_OK).is_ok()
}

fn own_buffer(top: &Tracefs) -> Check {
    const NAME: &str = "own buffer";
    if !may_make_instance(top) {
        return fails(
            NAME,
            "may not make an instance, so the top-level buffer is used",
            to_write_in(top),
        );
    }
    match instance_name::list_ours(top).len() {
        0 => works(NAME, "an instance keeps us apart from other tracers"),
        count => works(
            NAME,
            format!("{count} of other tracetops; the next run removes any that are dead"),
        ),
    }
}

fn event_group(top: &Tracefs, group: &EventGroup) -> Check {
    let name = group.name;
    let present = catalogue::present(top, group);
    let Some(first_present) = present.iter().flatten().next() else {
        let first = group.switchable().next().unwrap_or_default();
        return fails(name, format!("this kernel has no {first}"), group.if_missing);
    };
    let may_switch = |event: &&str| {
        let own = format!("events/{event}/enable");
        [&own, "set_event", &catalogue::group_switch(event)].iter().any(|file| top.can_write(file))
    };
    let usable: Vec<_> = present
        .iter()
        .filter_map(|alternatives| alternatives.iter().copied().find(may_switch))
        .collect();
    if usable.is_empty() {
        return fails(name, format!("may not switch on {first_present}"), to_write_in(top));
    }
    if usable.contains(&catalogue::COUNTERS_EVENT)
        && let Some(switch) = vendor::find()
        && read_setting(switch).is_none_or(|value| value == "0")
        && !can_write(switch)
    {
        let fix = format!("as root, write 1 to {}", switch.display());
        return fails(name, "the vendor's switch is off", fix);
    }
    let short_names: Vec<_> = usable.into_iter().map(short_name).collect();
    works(name, short_names.join(", "))
}

/// An event's own name. Drivers name their marker events alike, so those go by the driver's.
fn short_name(event: &str) -> &str {
    match event.split_once('/') {
        Some((driver, "tracing_mark_write" | "panel_write_generic" | "0")) => driver,
        Some((_, name)) => name,
        None => event,
    }
}

fn fault_timing(top: &Tracefs) -> Check {
    if !top.path("kprobe_events").exists() {
        let fix = "use a kernel with CONFIG_KPROBE_EVENTS";
        fails(FAULT_TIMING, "this kernel has no kprobe events", fix)
    } else if may_make_instance(top) && top.can_write("kprobe_events") {
        let reason = if probes::are_partial() { probes::PARTIAL } else { "kprobes can be added" };
        works(FAULT_TIMING, reason)
    } else {
        fails(FAULT_TIMING, "may not add kprobes", to_write_in(top))
    }
}

fn sockets(top: &Tracefs) -> Check {
    const LACK: &str = "so waiting for an answer looks like waiting for work";
    if !top.path("kprobe_events").exists() || !top.has_event("tcp/tcp_rcv_space_adjust") {
        let fix = "use Linux 4.20 or later, with CONFIG_KPROBE_EVENTS";
        fails(SOCKETS, format!("this kernel lacks kprobe or TCP events, {LACK}"), fix)
    } else if may_make_instance(top) && top.can_write("kprobe_events") {
        works(SOCKETS, "requests and answers can be traced")
    } else {
        fails(SOCKETS, format!("may not add kprobes, {LACK}"), to_write_in(top))
    }
}

fn kernel_stacks(top: &Tracefs) -> Check {
    let triggers = top.read("events/sched/sched_switch/trigger");
    if !may_make_instance(top) || triggers.is_none() {
        fails(
            KERNEL_STACKS,
            "may not set a trigger, so `why` knows fewer reasons",
            to_write_in(top),
        )
    } else if !kallsyms::can_be_read() {
        let fix =
            "run with CAP_SYSLOG and `kernel.kptr_restrict` at 1, on a kernel with CONFIG_KALLSYMS";
        fails(KERNEL_STACKS, "/proc/kallsyms hides its addresses", fix)
    } else if tracer::may_misdirect_stacks() {
        works(KERNEL_STACKS, "if this kernel has the fix from Linux 5.17, which each run checks")
    } else {
        works(KERNEL_STACKS, "`why` can tell what each wait is for")
    }
}

fn app_markers(top: &Tracefs, groups: &[&'static EventGroup]) -> Check {
    if !top.can_write("tracing_on") {
        return fails(APP_MARKERS, "no access to the top-level buffer", to_write_in(top));
    }
    match top_level::check_free(top, groups) {
        Ok(()) => works(APP_MARKERS, "the top-level buffer is free; ask for it with --top-level"),
        Err(_) if top_level::has_journal() => fails(
            APP_MARKERS,
            "a tracetop has the top-level buffer, or was killed with it",
            "stop it; the next run cleans up",
        ),
        Err(error) => refused(APP_MARKERS, &error),
    }
}

fn atrace_categories() -> Check {
    const NAME: &str = "atrace";
    match Categories::of_this_phone() {
        Ok(_) if atrace::has_journal() => fails(
            NAME,
            "a tracetop has categories on, or was killed with them",
            "stop it; the next run cleans up",
        ),
        Ok(categories) => {
            works(NAME, format!("--atrace takes {}", categories.of_markers.join(", ")))
        }
        Err(error) => refused(NAME, &error),
    }
}

fn user_stacks() -> Check {
    const NAME: &str = "user stacks";
    match sampling::check() {
        Ok(()) => works(NAME, "perf events can sample the threads in question"),
        Err(refusal) => refused(NAME, &anyhow::Error::msg(refusal)),
    }
}

fn cpu_counters() -> Check {
    const NAME: &str = "counters per CPU";
    match Counters::open() {
        Ok(_) => works(NAME, "perf events count cycles"),
        Err(error) => refused(NAME, &error),
    }
}

fn processes() -> Check {
    const NAME: &str = "processes";
    if proc::is_in_pid_namespace() {
        let reason = "in a PID namespace, where the trace's pids are not those in /proc";
        fails(NAME, reason, "run on the host (`docker run --pid=host`), or use --no-trace")
    } else {
        works(NAME, "/proc and the trace use the same pids")
    }
}

fn process_memory() -> Check {
    const NAME: &str = "process memory";
    match fs::File::open("/proc/1/smaps") {
        Ok(_) => works(NAME, "other users' smaps can be read"),
        Err(_) => fails(NAME, "PSS and mappings only of your own processes", as_root()),
    }
}

/// This check and `locked_memory` try the change on the doctor's own process, which is about to
/// end.
fn oom_killer() -> Check {
    const NAME: &str = "OOM protection";
    if protection::avoid_oom_killer() {
        works(NAME, "a live run is the OOM killer's last choice")
    } else {
        fails(NAME, "may not lower oom_score_adj, which takes CAP_SYS_RESOURCE", as_root())
    }
}

fn locked_memory() -> Check {
    const NAME: &str = "locked memory";
    match protection::lock_memory() {
        Ok(()) => works(NAME, "a live run is not paged out"),
        Err(Errno::EINVAL) => {
            fails(NAME, "this kernel can't lock pages as they are used", "use Linux 4.4 or later")
        }
        Err(_) => {
            fails(NAME, "may not lock memory without limit, which takes CAP_IPC_LOCK", as_root())
        }
    }
}
