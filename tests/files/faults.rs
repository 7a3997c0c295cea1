//! Small files that each once gave a false figure, with the right one. `tests/data/faults` has them.

use serde_json::{Value, json};

use crate::common::{in_project, report};
use crate::support::*;

const MS: u64 = 1_000_000;

fn figures(name: &str) -> Value {
    lasting_report(&in_project("tests/data/faults").join(name))
}

fn process<'a>(figures: &'a Value, name: &str) -> &'a Value {
    rows(&figures["processes"]).iter().find(|row| row["name"] == name).unwrap()
}

#[test]
fn nothing_is_paired_or_charged_across_packets_that_the_recorder_dropped() {
    let figures = figures("recorder-loss.pftrace");
    assert!(number(&figures["events"]["lost"]) > 0 && warns(&figures, "dropped packets"));
    let frames = json!([{"name": "frame", "count": 45, "max_ns": 12 * MS}]);
    assert_holds(&figures["markers"], &frames);
    assert_eq!(figures["waits"][0]["max_ns"], 3 * MS);
    assert!(number(&process(&figures, "render")["cpu_ns"]).abs_diff(366 * MS) <= 2 * MS);
    assert_eq!(reasons(&figures), ["lost_events"; 4]);
}

#[test]
fn a_cpu_that_starts_late_in_a_ring_buffer_is_unknown_until_then() {
    let figures = figures("ring-start.pftrace");
    assert_holds(&figures["cpus"], &json!([{"wait_max_ns": MS / 2}, {"wait_max_ns": 2 * MS}]));
    assert_eq!(process(&figures, "net")["wait_max_ns"], 2 * MS);
    assert_holds(&figures["gaps"], &json!([{"cpu": 1, "reason": "overwritten"}]));
    assert!(warns(&figures, "start late"));
}

#[test]
fn an_early_waking_starts_a_wait() {
    let figures = figures("early-waking.pftrace");
    assert_eq!(figures["cpus"][1]["wait_max_ns"], 50 * MS);
    assert!(number(&process(&figures, "client")["sleeping_ns"]) >= 200 * MS);
}

#[test]
fn only_the_host_is_read_of_two_machines() {
    let figures = figures("machines.pftrace");
    let wanted = json!({
        "cpus": [{"context_switches": 40}],
        "processes": [{"pid": 700, "name": "compile", "cpu_ns": 200 * MS}],
        "markers": [{"count": 20}],
        "gaps": [],
    });
    assert_holds(&figures, &wanted);
    assert!(warns(&figures, "machine 7331"));
}

#[test]
fn a_dead_process_that_is_listed_again_has_one_row() {
    let wanted = json!([
        {"name": "sh"},
        {"pid": 500, "name": "gzip", "cpu_ns": 30 * MS, "ended": true},
        {"name": "date", "cpu_ns": 4 * MS, "ended": true},
    ]);
    assert_holds(&figures("ghost-rows.pftrace")["processes"], &wanted);
}

#[test]
fn each_holder_of_a_pid_has_its_own_row() {
    let row = |name, ms| json!({"pid": 500, "name": name, "cpu_ns": ms * MS});
    let wanted = json!([{"name": "sh"}, row("gzip", 30), row("sort", 20), row("awk", 10)]);
    assert_holds(&figures("pid-reuse.pftrace")["processes"], &wanted);
}

#[test]
fn the_time_between_filtered_switches_is_nobodys() {
    let figures = figures("filtered-switch.pftrace");
    let wanted = json!({
        "cpus": [{"busy_ns": 100 * MS, "observed_ns": 100 * MS}],
        "processes": [{"name": "kworker/0:1", "cpu_ns": 0}, {"name": "app", "cpu_ns": 100 * MS}],
    });
    assert_holds(&figures, &wanted);
    assert_eq!(reasons(&figures), ["missing_switch"; 19]);
    assert!(warns(&figures, "switches are missing"));
}

#[test]
fn each_process_has_its_own_counter_of_a_name() {
    let wanted = json!([
        {"name": "queued", "pid": 810, "count": 3, "min": 1, "max": 3, "last": 2},
        {"name": "queued", "pid": 820, "count": 3, "min": 700, "max": 900, "last": 800},
    ]);
    assert_holds(&figures("counters-by-process.pftrace")["counters"], &wanted);
}

#[test]
fn markers_group_threads_where_nothing_else_does() {
    let wanted = json!([
        {"pid": 910, "threads": [{"tid": 910}, {"tid": 911}, {"tid": 912}]},
        {"pid": 920, "threads": [{"tid": 920}, {"tid": 921}]},
    ]);
    assert_holds(&figures("marker-pids.pftrace")["processes"], &wanted);
}

#[test]
fn adrenos_frequency_is_in_khz_already() {
    let wanted = json!([{"min": 257_000, "max": 585_000, "last": 427_000, "pid": null}]);
    assert_holds(&figures("kgsl-frequency.pftrace")["counters"], &wanted);
}

#[test]
fn packets_that_are_not_read_are_named_and_counted() {
    let mut trace = std::fs::read(in_project("tests/data/faults/track-events.pftrace")).unwrap();
    // Two packets with an empty field 38, which is the battery's counters.
    trace.extend([0x0a, 3, 0xb2, 0x02, 0].repeat(2));
    let (source, file) = (Scratch::holding(trace), Scratch::unused());
    let warning = "2 battery packets were not read";
    assert!(warns(&report(&source), warning));
    assert_eq!(report(&source)["markers"][0]["count"], 120);
    for args in [&["report"][..], &["events"], &["record", "-o", file.to_str().unwrap()]] {
        assert!(stderr(&run_on(&source, args)).contains(warning), "{args:?}");
    }
}

#[test]
fn an_offline_cpu_is_not_busy_and_leaves_other_threads_known() {
    let figures = figures("hotplug.pftrace");
    assert!(number(&figures["cpus"][1]["busy_ns"]).abs_diff(650 * MS) < 10 * MS);
    assert!(number(&process(&figures, "migration/1")["cpu_ns"]) < 10 * MS);
    assert_holds(&figures["gaps"], &json!([{"cpu": 1, "reason": "cpu_offline"}]));
    assert!(number(&process(&figures, "sh")["sleeping_ns"]) > 3000 * MS);
}

#[test]
fn a_trace_may_end_with_a_cpu_offline() {
    let source = in_project("tests/data/faults/hotplug.pftrace");
    let output = run_on(&source, &["report", "--json", "-d", "3s"]);
    let figures: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(number(&figures["cpus"][1]["busy_ns"]) < 650 * MS);
    assert!(number(&process(&figures, "migration/1")["cpu_ns"]) < 10 * MS);
    assert_holds(&figures["gaps"], &json!([{"cpu": 1, "reason": "cpu_offline"}]));
}

#[test]
fn a_thread_that_calls_exec_goes_on_as_the_first_thread() {
    let figures = figures("thread-exec.dat");
    let process = process(&figures, "spinner");
    assert_holds(process, &json!({"pid": 235, "ended": true, "threads": [{}, {"tid": 236}]}));
    assert_eq!(number(&process["cpu_ns"]) / MS, 823);
    assert!(number(&process["threads"][1]["cpu_ns"]) <= 306 * MS);
    assert_eq!(figures["gaps"], json!([]));
}
