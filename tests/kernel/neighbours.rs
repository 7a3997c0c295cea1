//! Other tracers at work beside our instance.

use crate::support::*;

#[test]
#[ignore = "needs tests/kernel/run"]
fn two_at_once_each_see_everything_and_the_last_turns_the_switch_off() {
    let _guest = Guest::enter();
    let start = |()| Job::begin_trace("tracetop report --json --faults", None);
    let [first, second] = [(); 2].map(start).map(Job::when_ready);
    let counters = "perf_trace_counters/sched_switch_with_ctrs";
    fire("flood 400");
    assert_eq!(first.finish().report().count(counters), 100);
    fire("flood 400");
    sh("workload faults 500");
    let report = second.finish().report();
    assert_eq!(report.count(counters), 200);
    assert!(numbers(report.latency("kprobe", "min_flt"), ["count"])[0] >= 500);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_vendor_switch_that_was_on_stays_on() {
    let _guest = Guest::enter();
    let _on = change(&format!("echo 1 >{VENDOR_SWITCH}"), &format!("echo 0 >{VENDOR_SWITCH}"));
    sh("tracetop report -- true");
    assert_eq!(read(VENDOR_SWITCH), "1");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn perfetto_and_tracetop_each_see_everything() {
    let _guest = Guest::enter();
    let _reset = reset_top_level_later();
    let job = Job::trace("tracetop report --json");
    let perfetto = PerfettoRecorder::start();
    fire("flood 400");
    assert_eq!(perfetto.finish().count(MM_EVENT), 100);
    fire("flood 400");
    assert_eq!(job.finish().report().count(MM_EVENT), 200);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn trace_cmd_and_tracetop_each_see_everything() {
    let _guest = Guest::enter();
    let _reset = reset_top_level_later();
    sh("trace-cmd start -e mm_event");
    fire("flood 40");
    let job = Job::trace("tracetop report --json");
    fire("flood 400");
    assert_eq!(job.finish().report().count(MM_EVENT), 100);
    fire("flood 40");
    assert_eq!(sh("trace-cmd stop; trace-cmd show").matches("mm_event_record").count(), 120);
}
