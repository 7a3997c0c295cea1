//! Users with few rights. File modes stand in for Android's SELinux policy.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use nix::sys::signal::Signal;

use crate::support::*;

/// The events that a user build allows, among those in this kernel.
const ALLOWED_EVENTS: &str = "sched/sched_switch sched/sched_waking sched/sched_wakeup \
    sched/sched_wakeup_new sched/sched_process_exit sched/sched_process_free task/task_newtask \
    task/task_rename power/cpu_frequency power/cpu_idle power/clock_set_rate kmem/rss_stat \
    vmscan/mm_vmscan_direct_reclaim_begin vmscan/mm_vmscan_direct_reclaim_end \
    vmscan/mm_vmscan_kswapd_wake vmscan/mm_vmscan_kswapd_sleep mm_event/mm_event_record \
    block/block_rq_issue";
const LIST: u32 = 0o5;
const READ: u32 = 0o4;
const READ_WRITE: u32 = 0o6;

/// Rights for other users, with the modes to put back.
pub struct Rights(Vec<(PathBuf, u32)>);

impl Rights {
    pub fn of_a_user_build() -> Self {
        let mut rights = Self(Vec::new());
        for folder in sh(&format!("cd {TRACEFS}; find . -maxdepth 3 -type d")).lines() {
            rights.grant(folder, LIST);
        }
        for file in ["tracing_on", "trace", "trace_clock", "buffer_size_kb", "trace_marker"] {
            rights.grant(file, READ_WRITE);
        }
        for file in sh(&format!(
            "cd {TRACEFS}; ls per_cpu/*/* events/header_page events/ftrace/print/format"
        ))
        .lines()
        {
            rights.grant(file, READ);
        }
        for event in ALLOWED_EVENTS.split(' ') {
            rights.grant(&format!("events/{event}/format"), READ);
            rights.grant(&format!("events/{event}/enable"), READ_WRITE);
        }
        // Of this group, only the whole can be switched.
        rights.grant("events/dma_fence/enable", READ_WRITE);
        for file in sh(&format!("cd {TRACEFS}; ls events/dma_fence/*/format")).lines() {
            rights.grant(file, READ);
        }
        rights
    }

    fn grant(&mut self, file: &str, rights: u32) {
        let mode = fs::metadata(tracefs(file)).unwrap().mode();
        if mode & 0o7 != rights {
            set_mode(tracefs(file), mode & !0o7 | rights);
            self.0.push((tracefs(file), mode));
        }
    }
}

impl Drop for Rights {
    fn drop(&mut self) {
        self.0.iter().rev().for_each(|(path, mode)| set_mode(path, *mode));
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_adb_shell_gets_what_is_allowed_and_restores_the_buffer() {
    let guest = Guest::enter();
    let mut rights = Rights::of_a_user_build();
    for file in
        ["set_event", "available_events", "saved_cmdlines", "current_tracer", "printk_formats"]
    {
        assert_has(&run(&format!("{AS_VISITOR} cat {TRACEFS}/{file}")).err, "Permission denied");
    }
    let report = format!("{AS_VISITOR} tracetop report --json");
    let observe = || {
        let job = Job::trace(&report);
        fire("flood 40");
        mark(&["B|7|doFrame", "E|7"]);
        let report = job.finish().report();
        guest.assert_unchanged();
        assert!(
            report.count(SWITCH) > 0 && report.named("markers", "user", "doFrame")["count"] == 1
        );
        [MM_EVENT, "mali/tracing_mark_write"].map(|event| report.count(event))
    };

    // A killed run's settings are put back by the next.
    Job::trace(&report).end_with(Signal::SIGKILL);
    assert_eq!(observe(), [10, 0]);
    run(&format!("{report} --faults -- true")).failed_saying("timing faults needs root");
    run(&format!("{report} -e 'mali/*' -- true"))
        .failed_saying("events/mali/tracing_mark_write/format");
    {
        let _busy = change("echo 1 >events/kmem/rss_stat/enable", "echo >set_event; echo >trace");
        assert_has(&run(&format!("{report} -- true")).succeeded().err, "kmem/rss_stat is on");
    }

    // A userdebug build lets it switch on the others by name.
    rights.grant("set_event", READ_WRITE);
    rights.grant("events/mali/tracing_mark_write/format", READ);
    assert_eq!(observe(), [10, 20]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_group_is_switched_whole_where_its_events_may_not_be() {
    let guest = Guest::enter();
    let _rights = Rights::of_a_user_build();
    let tracetop = format!("{AS_VISITOR} tracetop");
    assert_has(&sh(&format!("{tracetop} doctor")), "yes  fence waits");

    let job = Job::trace(&format!("{tracetop} report --json -e dma_fence_wait_end"));
    fire("fence 10; fence 10");
    let ended = job.finish();
    assert_has(&ended.err, "events/dma_fence/enable is the only switch allowed");
    let report = ended.report();
    guest.assert_unchanged();
    assert_eq!(report.named("markers", "dma_fence", "wait for test")["count"], 2);
    assert_eq!(report.count("dma_fence/dma_fence_init"), 2);
    assert_eq!(report["events"]["bad_records"], 0);
    assert!(!report["warnings"].to_string().contains("someone else"), "{}", report["warnings"]);

    let _busy = change("echo 1 >events/dma_fence/enable", "echo >set_event; echo >trace");
    assert_has(&run(&format!("{tracetop} report -- true")).succeeded().err, "in use: dma_fence/");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_shell_that_may_not_name_functions_still_tells_a_wait_for_io_from_another() {
    let _guest = Guest::enter();
    let _modules = ["blocked_reason", "first_waiter"].map(test_module);
    let _disk = slow_disk();
    let reader = Job::start("incidents read /dev/nullb0").when_ready();
    let other = Job::start("dd if=/proc/waiter of=/dev/null");
    let mut rights = Rights::of_a_user_build();
    rights.grant("events/sched/sched_blocked_reason/format", READ);
    rights.grant("events/sched/sched_blocked_reason/enable", READ_WRITE);
    let question = format!("--json --pid {} --pid {}", reader.pid(), other.pid());
    let live = run(&format!("{AS_VISITOR} tracetop why -d 700ms {question}")).report();
    sh(&format!("{AS_VISITOR} tracetop record -d 700ms -o shell.pftrace"));
    for answer in [live, run(&format!("tracetop why shell.pftrace {question}")).report()] {
        assert_eq!(blame(main_wait(&answer, &reader)), "disk", "{:#}", answer.0);
        assert_never_blames(&answer, &other, "disk");
    }
    assert_has_no_address("shell.pftrace", "sched_blocked_reason");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn with_no_access_it_runs_on_proc_and_says_so_in_one_line() {
    let _guest = Guest::enter();
    let ended = run(&format!("{AS_VISITOR} tracetop report --json -d 300ms"));
    assert_eq!(
        ended.err,
        format!("tracetop: showing /proc only: no access to {TRACEFS}; run with sudo")
    );
    let report = ended.report();
    assert!(report["cpus"][0]["context_switches"].is_null());
    assert!(report["cpus"][0]["busy_ns"].is_u64());
    assert!(numbers(&report.process(1)["memory"], ["rss_kb"])[0] > 0);
    for needs_trace in ["report --faults", "record -o file --when 'reclaim>1s'"] {
        run(&format!("{AS_VISITOR} tracetop {needs_trace} -- true")).failed_saying("run with sudo");
    }
}
