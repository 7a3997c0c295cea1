//! Borrowing the buffer that everyone shares.

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
#[ignore = "needs tests/kernel/run"]
fn app_markers_arrive_and_unusual_settings_come_back() {
    let _guest = Guest::enter();
    let _reset = reset_top_level_later();
    let _unusual =
        change("echo uptime >trace_clock; echo 300 >buffer_size_kb; echo 0 >tracing_on", "");
    let unusual = kernel_state();
    let job = Job::trace("tracetop report --json --top-level");
    assert_eq!(instances(), [""; 0]);
    mark(&["B|7|doFrame", "E|7", "B|7|doFrame", "E", "C|7|queued|4", "S|7|load|1", "F|7|load|1"]);
    let report = job.finish().report();
    assert_eq!(
        ["doFrame", "load"].map(|name| &report.named("markers", "user", name)["count"]),
        [2, 1]
    );
    assert_eq!(report.named("counters", "user", "queued")["last"], 4);
    assert_eq!(kernel_state(), unusual);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_busy_buffer_is_refused_with_the_reason() {
    let _guest = Guest::enter();
    let uses = [
        ("echo 1 >events/mali/enable", "mali/tracing_mark_write is on"),
        ("echo blk >current_tracer", "the blk tracer"),
        ("echo boot >trace_clock", "Perfetto's and atrace's clock"),
        ("echo evidence >trace_marker; echo 0 >tracing_on", "holds a stopped trace"),
        ("echo 1 >set_event_pid", "set_event_pid"),
    ];
    for (script, reason) in uses {
        let _reset = reset_top_level_later();
        let _use = change(script, "echo nop >current_tracer; echo >set_event_pid");
        let busy = (kernel_state(), read(tracefs("trace")));
        run("tracetop report --top-level -- true").failed_saying(reason);
        assert_eq!((kernel_state(), read(tracefs("trace"))), busy);
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_second_tracetop_leaves_the_first_ones_buffer_alone() {
    let _guest = Guest::enter();
    let first = Job::trace("tracetop report --json --top-level");
    run("tracetop report --top-level -- true").failed_saying("another tracetop");
    sh("tracetop report -- true");
    fire("mm 0 1 1 1");
    assert_eq!(first.finish().report().count(MM_EVENT), 1);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn when_perfetto_takes_the_buffer_we_say_so_and_leave_it_alone() {
    let _guest = Guest::enter();
    let _reset = reset_top_level_later();
    let filter = "-e mm_event_record --filter 'count > 5'";
    let mut job = Job::trace(&format!("tracetop report --json --top-level {filter}"));
    let perfetto = PerfettoRecorder::start();
    job.wait_for("another tracer took the top-level buffer");
    (1..=10).for_each(|count| fire(&format!("mm 0 {count} 1 1")));
    assert_eq!(job.finish().report().count(MM_EVENT), 0);
    (0..10).for_each(|_| fire("mm 0 1 1 1"));
    assert_eq!(perfetto.finish().count(MM_EVENT), 20);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_killed_runs_settings_are_not_restored_over_a_newer_tracers() {
    let _guest = Guest::enter();
    let _reset = reset_top_level_later();
    Job::trace("tracetop report --top-level").end_with(Signal::SIGKILL);
    let perfetto = PerfettoRecorder::start();
    sh("tracetop report -- true");
    fire("mm 0 1 1 1");
    assert_eq!(perfetto.finish().count(MM_EVENT), 1);
}
