//! Every way in which a run can end leaves the kernel as it was.

use std::io;

use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use crate::support::*;

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_signal_finishes_the_recording_and_cleans_up() {
    let guest = Guest::enter();
    for (signal, options) in [(SIGHUP, "--faults"), (SIGTERM, "--top-level"), (SIGINT, "")] {
        let job = Job::trace(&format!("tracetop record --force -o file {options}"));
        fire("mm 0 1 1 1");
        job.end_with(signal).succeeded();
        guest.assert_unchanged();
        assert_eq!(Report::of_file("file").count(MM_EVENT), 1, "{signal}");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_signal_during_start_up_cleans_up() {
    let _guest = Guest::enter();
    let job = Job::start("tracetop report --faults");
    wait_until("it has an instance", || !instances().is_empty());
    job.end_with(SIGTERM).succeeded();
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_duration_or_a_closed_pipe_ends_the_run() {
    let guest = Guest::enter();
    assert!(
        numbers(&run("tracetop report --json -d 300ms").report(), ["duration_ns"])[0]
            >= 300_000_000
    );
    for command in ["events", "record -o -"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        Job::begin_trace(&format!("tracetop {command}"), Some(writer.into())).wait().succeeded();
        guest.assert_unchanged();
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_command_that_fails_is_mentioned_and_the_report_stands() {
    let _guest = Guest::enter();
    for (script, said) in [("exit 3", "exited with status 3"), ("kill -9 $$", "killed by signal 9")]
    {
        let ended = run(&format!("tracetop report --json -- sh -c '{script}'"));
        assert_has(&ended.err, said);
        assert!(ended.report().count(SWITCH) > 0);
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn output_that_nobody_reads_does_not_keep_the_kernel_tracing() {
    let guest = Guest::enter();
    let [(pager, interrupted), (_unread, terminated)] = [(); 2].map(|()| {
        let (reader, writer) = io::pipe().unwrap();
        let command = format!("tracetop events {ONLY_VENDOR}");
        (reader, Job::begin_trace(&command, Some(writer.into())).when_ready())
    });
    // A reader that can send drains the kernel's buffer at least once a second.
    wait_until("the pipes and the batches on their way to them are full", || {
        fire("flood 30000");
        sh("sleep 2");
        instances().iter().all(|name| {
            let stats = sh(&format!("cat {TRACEFS}/instances/{name}/per_cpu/*/stats"));
            stats.lines().any(|line| line.starts_with("entries:") && line != "entries: 0")
        })
    });
    interrupted.signal(SIGINT);
    terminated.signal(SIGINT);
    terminated.end_with(SIGTERM).failed_saying("the output is stuck");

    // After Ctrl-C it stays for a pager, but lets go of the kernel.
    wait_until("the kernel is as it was", || instances().is_empty() && journals().is_empty());
    guest.assert_unchanged();
    assert_has(&io::read_to_string(pager).unwrap(), "mm_event_record");
    assert_has(&interrupted.wait().succeeded().err, "the last events were dropped");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn after_sigkill_the_kernel_stops_and_the_next_run_removes_only_what_was_left() {
    let _guest = Guest::enter();
    let _theirs = change(
        "mkdir instances/tracetop-side_events; echo 'p:tracetop_notes/open do_sys_openat2' >>kprobe_events",
        "rmdir instances/tracetop-side_events; echo -:tracetop_notes/open >>kprobe_events",
    );
    let with_theirs = kernel_state();
    let job = Job::trace("tracetop report --faults");
    let prefix = format!("tracetop-{}-", job.pid());
    let ours = instances().into_iter().find(|name| name.starts_with(&prefix)).unwrap();
    let is_tracing = || read(tracefs(&format!("instances/{ours}/tracing_on"))) == "1";
    assert!(is_tracing());

    job.end_with(SIGKILL);
    wait_until("the kernel stops tracing", || !is_tracing());
    assert_has(&read(tracefs("kprobe_events")), "handle_mm_fault");
    assert_eq!(read(VENDOR_SWITCH), "1");
    sh("tracetop report --only -e sched_switch -- true");
    assert_eq!(kernel_state(), with_theirs);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn after_sigkill_the_next_run_restores_the_top_level_buffer() {
    let _guest = Guest::enter();
    Job::trace("tracetop report --top-level -e mm_event_record --filter 'count > 1'")
        .end_with(SIGKILL);
    assert_has(&read(tracefs("set_event")), "sched:sched_switch");
    sh("tracetop report -- true");
}
