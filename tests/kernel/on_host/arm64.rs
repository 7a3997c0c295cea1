//! The files that `in-arm64-guest` has left.

use crate::common;
use crate::functions::{IN_C, assert_answer_names};
use crate::support::*;

fn left(file: &str) -> String {
    read(stage().join("out").join(file))
}

fn report(file: &str) -> Report {
    let report = Report(left(file).parse().unwrap());
    assert_eq!(numbers(&report["events"], ["lost", "bad_pages", "bad_records"]), [0; 3]);
    assert!(report.count(SWITCH) > 0);
    report
}

#[test]
#[ignore = "needs tests/kernel/run-arm64"]
fn timed_faults_agree_with_getrusage() {
    report("faults.json").assert_faults_agree("min_flt", &left("counted"));
}

#[test]
#[ignore = "needs tests/kernel/run-arm64"]
fn memory_is_counted_in_16_kib_pages() {
    report("held.json").assert_holds(left("held").parse().unwrap(), 200, 16, &left("rollup"));
}

#[test]
#[ignore = "needs tests/kernel/run-arm64"]
fn markers_are_recorded_whole_and_read_the_same_on_this_machine() {
    let report = report("markers.json");
    assert_eq!(report.named("markers", "user", "doFrame")["count"], 1000);
    let frames = numbers(report.named("counters", "user", "frame"), ["count", "min", "last"]);
    assert_eq!(frames, [1000, 1, 1000]);
    assert_eq!(*report, common::report(&stage().join("out/markers.pftrace")));
}

#[test]
#[ignore = "needs tests/kernel/run-arm64"]
fn c_without_frame_pointers_is_named_live_and_on_this_machine() {
    assert_answer_names(&left("shop.json").parse().unwrap(), IN_C);
    let recording = stage().join("out/shop.pftrace");
    let question = ["why", recording.to_str().unwrap(), "--json", "--pid", "shop"];
    assert_answer_names(&common::stdout(common::tracetop(question)).parse().unwrap(), IN_C);
}

#[test]
#[ignore = "needs tests/kernel/run-arm64"]
fn tracing_goes_on_after_a_suspend() {
    let report = report("suspend.json");
    assert_eq!(left("suspends"), "1");
    assert_eq!(report.named("markers", "user", "awake")["instants"], 1);
    // The alarm is 8 s ahead, and the trace's clock counts time asleep.
    assert!(numbers(report.named("markers", "user", "asleep"), ["total_ns"])[0] > 6_000_000_000);
}

#[test]
#[ignore = "needs tests/kernel/run-arm64"]
fn the_dashboard_draws_on_a_serial_console() {
    let console = left("console");
    ["LIVE", "Overview", "┌"].iter().for_each(|part| assert_has(&console, part));
}

#[test]
#[ignore = "needs tests/kernel/run-arm64"]
fn tracefs_is_as_it_was() {
    assert_eq!(left("state-after"), left("state-before"));
}
