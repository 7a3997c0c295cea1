//! mm_event in its variants, and stalls that are paired from tracepoints.

use serde_json::{Value, json};

use crate::common::stdout;
use crate::inputs::synthetic::{Trace, layout_text};
use crate::support::*;

/// Two summaries of one type, under the usual format as `change` leaves it.
fn mm_events(kind: u32, change: impl Fn(String) -> String) -> Scratch {
    let mut trace = Trace::default();
    let id = trace.format("mm_event", &change(layout_text("mm_event/mm_event_record/format")));
    trace.event(id, (0, 10, 7), json!({"type": kind, "count": 9, "avg_lat": 2, "max_lat": 5}));
    trace.event(id, (1, 20, 7), json!({"type": kind, "count": 1, "avg_lat": 12, "max_lat": 12}));
    Scratch::of(&trace)
}

#[test]
fn means_are_weighted_by_count_and_give_no_percentiles() {
    let wanted = json!([{"source": "mm_event", "kind": "reclaim", "count": 10,
        "total_ns": 30_000, "max_ns": 12_000, "p50_ns": null, "p99_ns": null}]);
    assert_holds(&lasting_report(&mm_events(4, |usual| usual))["latency"], &wanted);
}

#[test]
fn jiffies_have_no_length_until_the_tick_rate_is_given() {
    let source = mm_events(1, |usual| {
        usual.replace(
            "REC->avg_lat, REC->max_lat",
            "jiffies_to_usecs(REC->avg_lat), jiffies_to_usecs(REC->max_lat)",
        )
    });
    let unknown = json!([{"kind": "maj_flt", "count": 10, "total_ns": null, "max_ns": null}]);
    assert_holds(&lasting_report(&source)["latency"], &unknown);
    assert!(stdout(run_on(&source, &["report"])).contains("give --hz"));

    let at_250_hz = json!([{"count": 10, "total_ns": 120_000_000, "max_ns": 48_000_000}]);
    let told = stdout(run_on(&source, &["report", "--json", "--hz", "250"]));
    assert_holds(&serde_json::from_str::<Value>(&told).unwrap()["latency"], &at_250_hz);
    let recording = Scratch::holding(run_on(&source, &["record", "--hz", "250", "-o", "-"]).stdout);
    assert_holds(&lasting_report(&recording)["latency"], &at_250_hz);
}

#[test]
fn types_are_named_by_the_kernels_own_list() {
    let early = |usual: String| usual.replace(r#"{ MM_READ_IO, "read_io" }, "#, "");
    for (number, kind) in [(1, "maj_flt"), (2, "compaction"), (3, "reclaim"), (6, "type_6")] {
        assert_holds(
            &lasting_report(&mm_events(number, early))["latency"],
            &json!([{"kind": kind}]),
        );
    }
}

#[test]
fn a_stall_at_time_zero_lies_within_its_trace() {
    let stall = "mm_event_record { type: 1 count: 1 avg_lat: 5 max_lat: 5 }";
    let events = format!("event {{ pid: 7 {stall} }} event {{ timestamp: 900 pid: 7 {stall} }}");
    let trace = Scratch::holding(from_text(&format!("packet {{ ftrace_events {{ {events} }} }}")));
    assert!(stdout(run_on(&trace, &["report"])).contains("-7 at 00:00.000"));
}

#[test]
fn pairs_cross_cpus_but_not_a_loss() {
    let mut trace = Trace::default();
    let [begin, end] = ["begin", "end"]
        .map(|edge| trace.layout(&format!("vmscan/mm_vmscan_direct_reclaim_{edge}/format")));
    let mark = trace.layout("ftrace/print/format");
    trace.event(end, (0, 50, 7), json!({}));
    trace.event(begin, (0, 100, 7), json!({}));
    trace.event(begin, (0, 110, 8), json!({}));
    trace.event(end, (1, 140, 7), json!({}));
    trace.event(mark, (1, 150, 8), json!({"buf": "B|8|broken"}));
    trace.lose(1, 500, 4);
    trace.event(end, (0, 600, 8), json!({}));
    trace.event(mark, (0, 610, 8), json!({"buf": "E|8"}));
    trace.event(begin, (0, 700, 8), json!({}));
    trace.event(end, (0, 705, 8), json!({}));
    let wanted = json!({
        "events": {"lost": 4, "dropped_pairs": 2},
        "latency": [{"source": "tracepoint", "kind": "reclaim", "count": 2, "total_ns": 45}],
        "markers": [],
    });
    assert_holds(&lasting_report(&Scratch::of(&trace)), &wanted);
}
