//! The time that threads spend in each state, against what the kernel says of them.

use std::sync::mpsc;
use std::thread;

use nix::sys::signal::Signal;
use nix::unistd::gettid;
use serde_json::Value;

use crate::support::*;

const STATE_KEYS: [&str; 6] =
    ["cpu_ns", "runnable_ns", "sleeping_ns", "blocked_ns", "stopped_ns", "unknown_ns"];

#[derive(Debug)]
struct Times {
    running_ns: u64,
    runnable_ns: u64,
}

#[track_caller]
fn wait_for_state(tid: u32, letter: char) {
    let stat = format!("/proc/{tid}/task/{tid}/stat");
    wait_until(&format!("{tid} is in state {letter}"), || {
        read(&stat).contains(&format!(") {letter} "))
    });
}

#[track_caller]
fn thread_row(report: &Report, pid: u32, tid: u32) -> &Value {
    find(&report.process(pid)["threads"], |row| row["tid"] == tid)
}

fn schedstat(tid: u32) -> Times {
    let text = read(format!("/proc/{tid}/task/{tid}/schedstat"));
    let fields: Vec<u64> = text.split(' ').map(|field| field.parse().unwrap()).collect();
    Times { running_ns: fields[0], runnable_ns: fields[1] }
}

/// Traces a worker on CPU 1, and returns our times for it and those of its `schedstat`.
///
/// The worker is asleep at both ends of the trace, so both cover the same stretches of running and
/// waiting. Our wait begins at `sched_waking`, and the kernel's when the thread is queued. Here those
/// are about 50 µs apart when a timer does the waking, but up to 4 ms when it is the interrupt of the
/// emulated shared folder. So the worker's programs are loaded before the trace begins.
fn trace_worker() -> [Times; 2] {
    let mut worker = Job::start("taskset -c 1 workload work 100");
    let pid = worker.pid();
    worker.wait_for("set");
    wait_for_state(pid, 'S');
    let tracer = Job::trace("tracetop report --json");
    let before = schedstat(pid);
    worker.signal(Signal::SIGUSR1);
    worker.wait_for("ready");
    wait_for_state(pid, 'S');
    let report = tracer.finish().report();
    let after = schedstat(pid);
    assert_eq!(report["events"]["lost"], 0);

    let [running_ns, runnable_ns] =
        numbers(thread_row(&report, pid, pid), ["cpu_ns", "runnable_ns"]);
    let ours = Times { running_ns, runnable_ns };
    let kernels = Times {
        running_ns: after.running_ns - before.running_ns,
        runnable_ns: after.runnable_ns - before.runnable_ns,
    };
    println!("traced {ours:?}, schedstat {kernels:?}");
    [ours, kernels]
}

#[track_caller]
fn assert_within_3_percent_of(whole: u64, ours: u64, kernels: u64) {
    assert!(ours.abs_diff(kernels) * 100 <= whole * 3, "{ours} ns, but {kernels} by schedstat");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_thread_alone_agrees_with_schedstat() {
    let _guest = Guest::enter();
    despite_pauses(30, || {
        let [ours, kernels] = trace_worker();
        assert_within_3_percent_of(kernels.running_ns, ours.running_ns, kernels.running_ns);
        // Alone, it waits for little more than its wake-ups take, and part of each comes before the
        // kernel starts counting. So the bound is a share of all the time that it was awake.
        let awake_ns = kernels.running_ns + kernels.runnable_ns;
        assert!(ours.runnable_ns > 0);
        assert_within_3_percent_of(awake_ns, ours.runnable_ns, kernels.runnable_ns);
    });
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_thread_against_a_hog_agrees_with_schedstat() {
    let _guest = Guest::enter();
    let _hog = Job::start("taskset -c 1 sh -c 'echo ready; while :; do :; done'").when_ready();
    despite_pauses(30, || {
        let [ours, kernels] = trace_worker();
        assert!(kernels.runnable_ns > kernels.running_ns / 2, "the hog did not compete");
        assert_within_3_percent_of(kernels.running_ns, ours.running_ns, kernels.running_ns);
        assert_within_3_percent_of(kernels.runnable_ns, ours.runnable_ns, kernels.runnable_ns);
    });
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn threads_that_waited_before_the_run_have_that_state_throughout() {
    let _guest = Guest::enter();
    let asleep = Job::start("workload wait").when_ready();
    let blocked = Job::start("workload vfork").when_ready();
    let stopped = Job::start("workload wait").when_ready();
    stopped.signal(Signal::SIGSTOP);
    // A thread that is not the first of its process. It sleeps until `_keep_asleep` is dropped.
    let (tid_sender, tid_receiver) = mpsc::channel();
    let (_keep_asleep, end) = mpsc::channel::<()>();
    thread::spawn(move || {
        tid_sender.send(gettid().as_raw() as u32).unwrap();
        let _ = end.recv();
    });
    let cases = [
        (asleep.pid(), asleep.pid(), 'S', "sleeping_ns"),
        (blocked.pid(), blocked.pid(), 'D', "blocked_ns"),
        (stopped.pid(), stopped.pid(), 'T', "stopped_ns"),
        (std::process::id(), tid_receiver.recv().unwrap(), 'S', "sleeping_ns"),
    ];
    for (_, tid, letter, _) in cases {
        wait_for_state(tid, letter);
    }

    let live = run("tracetop report --json -d 500ms").report();
    sh("tracetop record -o states.pftrace -d 500ms");
    for report in [live, Report::of_file("states.pftrace")] {
        let [duration_ns] = numbers(&report, ["duration_ns"]);
        for (pid, tid, _, state_key) in cases {
            let wanted = STATE_KEYS.map(|key| if key == state_key { duration_ns } else { 0 });
            assert_eq!(numbers(thread_row(&report, pid, tid), STATE_KEYS), wanted, "{state_key}");
        }
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_long_sleeper_is_known_again_after_a_loss() {
    let _guest = Guest::enter();
    let sleeper = Job::start("workload wait").when_ready();
    let pid = sleeper.pid();
    wait_for_state(pid, 'S');
    let recorder = Job::trace("tracetop record -o loss.pftrace --buffer-kb 256");
    wait_until_recorded("loss.pftrace", 0);
    recorder.while_stopped(|| fire("flood 40000"));

    // What it slept before the last gap ended can't add up to this much.
    wait_until("it is seen asleep after the loss", || {
        let report = Report::of_file("loss.pftrace");
        let gap_ends = rows(&report["gaps"]).iter().filter_map(|gap| gap["end_ns"].as_u64());
        let [start_ns] = numbers(&report, ["start_ns"]);
        let [sleeping_ns, unknown_ns] =
            numbers(thread_row(&report, pid, pid), ["sleeping_ns", "unknown_ns"]);
        unknown_ns > 0 && gap_ends.max().is_some_and(|end_ns| sleeping_ns > end_ns - start_ns)
    });
    recorder.finish().succeeded();
}
