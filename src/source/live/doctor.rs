//! Which sources of data work here, and how to get the others. Nothing is changed.

use std::fs;
use std::path::Path;

use nix::unistd::{AccessFlags, access};
use serde::Serialize;

use super::catalogue::{self, WANTED};
use super::tracefs::{can_write, read_setting};
use super::{Tracefs, instance, top_level, vendor};
use crate::source::proc::{self, Counters};

const AS_ROOT: &str = "run with sudo, or after `adb root` on a phone";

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

/// Our errors give the cause, a semicolon and the fix.
fn refused(name: &'static str, error: &anyhow::Error) -> Check {
    let text = error.to_string();
    let (reason, fix) = text.split_once("; ").unwrap_or((&text, AS_ROOT));
    fails(name, reason, fix)
}

pub fn examine(chosen: Option<&Path>) -> Vec<Check> {
    let mut checks = match Tracefs::find(chosen) {
        Ok(top) => tracing(&top),
        Err(error) => {
            let needs = |name| fails(name, "needs tracefs", "see tracefs above");
            let subjects =
                WANTED.iter().map(|subject| subject.0).chain(["fault timing", "app markers"]);
            [refused("tracefs", &error)].into_iter().chain(subjects.map(needs)).collect()
        }
    };
    checks.push(match Counters::open() {
        Ok(_) => works("counters per CPU", "perf events count cycles"),
        Err(error) => refused("counters per CPU", &error),
    });
    checks.push(match proc::is_in_pid_namespace() {
        false => works("processes", "/proc and the trace use the same pids"),
        true => fails(
            "processes",
            "in a PID namespace, where the trace's pids are not those in /proc",
            "run on the host (`docker run --pid=host`), or use --no-trace",
        ),
    });
    checks.push(match fs::File::open("/proc/1/smaps") {
        Ok(_) => works("process memory", "other users' smaps can be read"),
        Err(_) => fails("process memory", "PSS and mappings only of your own processes", AS_ROOT),
    });
    checks
}

fn tracing(top: &Tracefs) -> Vec<Check> {
    let own = access(&top.path("instances"), AccessFlags::W_OK).is_ok();
    let mut checks = vec![match top.can_write("tracing_on") {
        true => works("tracefs", top.root().display().to_string()),
        false => fails("tracefs", format!("no access to {}", top.root().display()), AS_ROOT),
    }];
    checks.push(match instance::ours(top).len() {
        _ if !own => fails(
            "own buffer",
            "may not make an instance, so the top-level buffer is used",
            AS_ROOT,
        ),
        0 => works("own buffer", "an instance keeps us apart from other tracers"),
        count => works(
            "own buffer",
            format!("{count} of other tracetops; the next run removes any that are dead"),
        ),
    });
    checks.extend(WANTED.iter().map(|(name, entries)| subject(top, name, entries)));
    checks.push(match top.path("kprobe_events").exists() {
        true if own && top.can_write("kprobe_events") => {
            works("fault timing", "kprobes can be added")
        }
        true => fails("fault timing", "may not add kprobes", AS_ROOT),
        false => fails(
            "fault timing",
            "this kernel has no kprobe events",
            "use a kernel with CONFIG_KPROBE_EVENTS",
        ),
    });
    checks.push(match top_level::check_free(top) {
        _ if !top.can_write("tracing_on") => {
            fails("app markers", "no access to the top-level buffer", AS_ROOT)
        }
        Ok(()) => works("app markers", "the top-level buffer is free; ask for it with --top-level"),
        Err(_) if top_level::has_journal() => fails(
            "app markers",
            "a tracetop has the top-level buffer, or was killed with it",
            "stop it; the next run cleans up",
        ),
        Err(error) => refused("app markers", &error),
    });
    checks
}

fn subject(top: &Tracefs, name: &'static str, entries: &[&'static str]) -> Check {
    let present = catalogue::present(top, entries);
    let allowed = |event: &&str| {
        top.can_write(&format!("events/{event}/enable")) || top.can_write("set_event")
    };
    let usable: Vec<_> =
        present.iter().filter_map(|events| events.iter().copied().find(allowed)).collect();
    if present.is_empty() {
        let first = entries[0].split('|').next().unwrap_or_default();
        return fails(name, format!("this kernel has no {first}"), how_to_get(name));
    }
    if usable.is_empty() {
        return fails(name, format!("may not switch on {}", present[0][0]), AS_ROOT);
    }
    let is_stuck_off =
        |path: &&Path| read_setting(path).is_none_or(|on| on == "0") && !can_write(path);
    if usable == [catalogue::COUNTERS_EVENT]
        && let Some(switch) = vendor::find().filter(is_stuck_off)
    {
        return fails(
            name,
            "the vendor's switch is off",
            format!("as root, write 1 to {}", switch.display()),
        );
    }
    let names: Vec<_> = usable
        .iter()
        .filter_map(|event| event.split('/').nth(usize::from(name != "driver markers")))
        .collect();
    works(name, names.join(", "))
}

fn how_to_get(subject: &str) -> &'static str {
    match subject {
        "mm_event" => {
            "only some Pixel kernels have it; reclaim, compaction and fault timing stand in"
        }
        "counters per thread" => {
            "only Pixel and Qualcomm kernels have it; counters per CPU stand in"
        }
        "driver markers" | "GPU load" | "GPU memory" => {
            "load the GPU's driver; mostly phones have these"
        }
        "GPU jobs" => {
            "load a GPU driver that uses the DRM scheduler, such as amdgpu, msm, panfrost or xe"
        }
        "cgroup reclaim" => "use a kernel with CONFIG_MEMCG",
        "compaction" => "use a kernel with CONFIG_COMPACTION",
        "fence waits" => "use a kernel with CONFIG_DMA_SHARED_BUFFER",
        _ => "use a kernel with CONFIG_FTRACE and CONFIG_TRACEPOINTS",
    }
}
