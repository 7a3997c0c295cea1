//! Traces from Perfetto's own recorder, against what its trace processor makes of them.

use std::path::Path;

use serde_json::{Value, json};

use crate::common::in_project;
use crate::perfetto_reads_ours::*;
use crate::support::*;
use crate::tools::{in_corpus, perfetto_sql};

const BUSY: &str = "
    select printf('busy %d %d', cpu, sum(dur)) from sched join thread using (utid)
    where tid != 0 and dur >= 0 group by cpu";

/// Our busy time less the two stretches that Perfetto has no length for: the one that the CPU's
/// first switch begins, and the one that is still running at the end.
fn busy_row(cpu: &Value, events: &[Value], end: u64) -> String {
    let switches = named(events, "sched/sched_switch").filter(|it| it["cpu"] == cpu["cpu"]);
    let switches: Vec<_> = switches.collect();
    let busy = |switch: &Value, until| match switch["fields"]["next_pid"] == 0 {
        true => 0,
        false => until - number(&switch["ts"]),
    };
    let left_out =
        busy(switches[0], number(&switches[1]["ts"])) + busy(switches.last().unwrap(), end);
    println!("CPU {}: {left_out} ns more than Perfetto", cpu["cpu"]);
    format!("busy {} {}", cpu["cpu"], number(&cpu["busy_ns"]) - left_out)
}

/// Returns our report.
fn assert_agrees(trace: &Path) -> Value {
    let (events, figures) = (events(trace), lasting_report(trace));
    let cpus = rows(&figures["cpus"]);
    // The compact form doesn't say whose these are, so Perfetto drops them and we keep them.
    let (dropped, kept): (Vec<_>, Vec<_>) = events.iter().partition(|it| it["tid"].is_null());
    for cpu in cpus {
        let mut names = dropped.iter().filter(|it| it["cpu"] == cpu["cpu"]).map(|it| &it["event"]);
        assert_eq!(names.next_back().unwrap(), "sched/sched_switch");
        assert!(names.all(|name| name == "sched/sched_waking"));
    }
    let end = number(&figures["start_ns"]) + number(&figures["duration_ns"]);
    let mut ours = [count_rows(kept), slice_rows(&figures), counter_rows(&figures)].concat();
    ours.extend(cpus.iter().map(|cpu| busy_row(cpu, &events, end)));

    let sql = all_of(&[EVENT_COUNTS, SLICES, COUNTERS, BUSY]);
    assert_same_rows(ours.clone(), perfetto_sql(trace, &sql));
    assert_same_rows(ours, perfetto_sql(&Scratch::recording_of(trace), &sql));
    figures
}

#[test]
#[ignore = "needs node"]
fn the_trace_with_the_vendor_events_agrees() {
    let figures = assert_agrees(&in_project("tests/data/perfetto-v56.pftrace"));
    assert_holds(&figures, &json!({"events": {"bad_records": 0}, "warnings": []}));
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and node"]
fn the_pixel_6a_trace_agrees_and_fills_the_gpu_view() {
    let figures = assert_agrees(&in_corpus("perfetto-testdata/api32_startup_warm.perfetto-trace"));
    let count = |list, matches: &dyn Fn(&Value) -> bool| -> u64 {
        rows(&figures[list]).iter().filter(|it| matches(it)).map(|it| number(&it["count"])).sum()
    };
    let events = |name| number(&figures["events"]["by_name"][name]);
    let is_frequency = |it: &Value| it["name"].as_str().unwrap().starts_with("gpu_frequency");
    assert_eq!(count("counters", &is_frequency), events("power/gpu_frequency"));
    assert!(count("counters", &|it| it["name"] == "gpu_util") > 0);
    let waits = count("markers", &|it| it["source"] == "dma_fence");
    assert_eq!(waits, events("dma_fence/dma_fence_wait_end"));
    assert!(count("markers", &|it| it["source"] == "dpu") > 0);
}
