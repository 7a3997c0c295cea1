//! The live dashboard, on a terminal that may stall or go away.

use std::fs::File;

use nix::sys::termios::{FlowArg, tcflow};

use crate::common::pty::Pty;
use crate::support::*;

/// The row under the table's heading.
fn top_row(pty: &Pty) -> String {
    let screen = pty.screen().contents();
    let is_heading = |line: &str| line.contains(" RSS ") && line.contains(" PSS ");
    screen.lines().skip_while(|line| !is_heading(line)).nth(1).unwrap_or_default().into()
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_leak_tops_the_growth_column_and_its_mapping_is_named() {
    let _guest = Guest::enter();
    let mut pty = dashboard("");
    let _leak = Job::start("workload leak");
    pty.send("5");
    pty.wait_for("/s: workload");
    pty.send("b");
    pty.wait_for("growth since");
    pty.wait_until("the leak on top", |pty| {
        let row = top_row(pty);
        row.contains("workload")
            && row.split_once('+').is_some_and(|growth| growth.1.contains("MiB"))
    });
    // Rows keep their places once the cursor has moved, so Enter opens the one that was seen.
    pty.send("g\r");
    pty.wait_for("workload, pid");
    pty.wait_for("Categories");
    pty.wait_until("growth in the top category", |pty| top_row(pty).contains('+'));
    pty.send("g\r");
    pty.wait_until("the mapping on top", |pty| top_row(pty).contains("memfd:leaky-cache"));
    quit(pty);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_probes_are_armed_only_while_the_stalls_view_is_open() {
    let _guest = Guest::enter();
    // The kernel's own list of every probe, armed or not.
    let _debugfs = change("mount -t debugfs none /sys/kernel/debug", "umount /sys/kernel/debug");
    let armed = || {
        let list = read("/sys/kernel/debug/kprobes/list");
        list.lines()
            .filter(|line| line.contains("handle_mm_fault") && !line.contains("DISABLED"))
            .count()
    };
    let mut pty = dashboard("");
    assert_eq!(armed(), 0);
    for _ in 0..2 {
        pty.send("3");
        pty.wait_until("armed probes", |_| armed() == 2);
        sh("workload faults 100");
        wait_for_line(&mut pty, &["maj_flt", "kprobe"]);
        pty.send("1");
        pty.wait_until("disarmed probes", |_| armed() == 0);
    }
    quit(pty);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_tracepoint_is_switched_from_the_list_with_its_vendor_switch() {
    let _guest = Guest::enter();
    let mut pty = dashboard("");
    let event = in_instance("events/perf_trace_counters/sched_switch_with_ctrs/enable");
    pty.send("6vv/with_ctrs\r");
    for (shown, value) in [(true, "0"), (false, "1")] {
        pty.wait_until("the event's state", |pty| {
            let is_row = |line: &&str| line.contains("perf_trace_counters/");
            pty.screen()
                .contents()
                .lines()
                .find(is_row)
                .is_some_and(|row| row.contains("on ") == shown)
        });
        pty.send("\r");
        pty.wait_until("the switch", |_| read(&event) == value && read(VENDOR_SWITCH) == value);
    }
    quit(pty);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn keys_answer_during_a_flood() {
    let _guest = Guest::enter();
    let mut pty = dashboard("--buffer-kb 64");
    let flood = "sh -c 'while echo flood 100000; do :; done' >/proc/vendor_events";
    let mut floods = [0, 1].map(|cpu| Job::start(&format!("taskset -c {cpu} {flood}")));
    pty.wait_until("a loss", |pty| {
        pty.screen().contents().split_once("lost ").is_some_and(|rest| !rest.1.starts_with('0'))
    });
    for (key, answer) in [("6", "Events by rate"), ("4", "flood"), ("?", "choose a view")] {
        pty.send(key);
        pty.wait_for(answer);
    }
    quit(pty);
    assert!(floods.iter_mut().all(Job::is_running));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_stalled_terminal_costs_a_recording_nothing() {
    let _guest = Guest::enter();
    let mut pty = dashboard("--buffer-kb 512");
    let file = start_recording(&mut pty);
    let in_proc = |file| format!("/proc/{}/{file}", pty.child.id());
    let (terminal, call) = (File::open(in_proc("fd/1")).unwrap(), in_proc("syscall"));
    tcflow(&terminal, FlowArg::TCOOFF).unwrap();
    let is_stuck = || read(&call).starts_with(&format!("{} ", nix::libc::SYS_write));
    wait_until("it is stuck in a write", is_stuck);
    // Each round fits in the kernel's buffer, and together they are far more than it holds.
    for round in 1..=5 {
        fire("flood 8000");
        wait_until_recorded(&file, round * 2000);
    }
    assert!(is_stuck());
    tcflow(&terminal, FlowArg::TCOON).unwrap();
    quit(pty);
    assert_complete(&file, 10_000);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_write_error_is_shown_and_the_dashboard_goes_on() {
    let _guest = Guest::enter();
    let _disk = small_disk();
    let mut pty = on_terminal("cd small; exec tracetop");
    pty.send("r");
    pty.wait_for("● REC");
    fill_small_disk();
    pty.wait_for("No space left on device");
    fire("mali B 1 0 afterwards; mali E 1 0");
    pty.send("4w");
    pty.wait_for("afterwards");
    pty.send("q");
    assert_eq!(pty.wait_for_exit().code(), Some(1));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_hang_up_finishes_the_recording() {
    let _guest = Guest::enter();
    let mut pty = dashboard("--faults");
    let file = start_recording(&mut pty);
    fire("flood 40");
    pty.hang_up();
    assert_eq!(pty.wait_for_exit().code(), Some(0));
    assert_complete(&file, 10);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_finding_leads_to_the_timeline_to_the_culprit_and_back() {
    let _guest = Guest::enter();
    let hog = Job::start("taskset -c 1 nice -n -10 incidents hog").when_ready();
    let victim = Job::start("taskset -c 1 nice -n 10 incidents tick").when_ready();
    let mut pty = dashboard("");
    let finding = format!("▸ victim {} lost", victim.pid());
    let is_on_top = |pty: &mut Pty| {
        let screen = pty.screen().contents();
        let first = screen.lines().find(|line| line.contains('▸'));
        first.is_some_and(|line| line.contains(&finding) && line.contains("hog"))
    };
    pty.wait_until("the finding", is_on_top);
    let waited = format!("victim ({}) waited for cpu 1", victim.pid());
    let ran = format!("hog ({}) ran on cpu 1", hog.pid());
    for (key, text) in [("\r", &*waited), ("\r", &ran), ("\x1b", &waited), ("\x1b", "LIVE")] {
        pty.send(key);
        pty.wait_for(text);
    }
    pty.wait_for("▸ victim");
    quit(pty);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_timeline_follows_the_present_until_it_is_moved_and_saves_a_range() {
    let _guest = Guest::enter();
    let mut pty = dashboard("");
    pty.send("8");
    pty.wait_for("a column");
    let _hog = Job::start("taskset -c 1 incidents hog").when_ready();
    wait_for_line(&mut pty, &["cpu 1", "hog█████"]);
    pty.send("hhmhhhhm");
    pty.wait_for("MARKED");
    pty.send("s");
    pty.wait_for("saved tracetop-");
    pty.send(" ");
    pty.wait_for("LIVE");
    quit(pty);
    let file = names_in(".").into_iter().find(|name| name.ends_with(".pftrace")).unwrap();
    let report = Report::of_file(&file);
    let [length_ns] = numbers(&report.0, ["duration_ns"]);
    assert!((300_000_000..700_000_000).contains(&length_ns), "{length_ns}");
    assert_eq!(report["cpus"][1]["busy_ns"], length_ns);
}
