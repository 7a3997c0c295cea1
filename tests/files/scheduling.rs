//! CPUs, threads and hardware counters, on made-up traces whose figures can be worked out by hand.

use serde_json::{Value, json};

use crate::inputs::synthetic::{Trace, known_layouts};
use crate::support::*;

fn switch(trace: &mut Trace, id: u16, ts: u64, (prev, next): (i32, i32), name: &str) {
    let values = json!({"prev_pid": prev, "prev_state": 1, "next_pid": next, "next_comm": name});
    trace.event(id, (0, ts, prev), values);
}

#[test]
fn every_counter_layout_sums_its_deltas_but_the_first() {
    // Cycles, instructions, stalls, L3 misses and L2 misses.
    let meanings = [
        ("format", ["cyc", "inst", "stallbm", "l3dm", ""]),
        ("format.pixel4", ["cyc", "inst", "", "", "l2dm"]),
        ("format.qualcomm-3.4", ["cctr", "", "", "", ""]),
        ("format.qualcomm-4.4", ["cctr", "", "", "", ""]),
        ("format.qualcomm-transitional", ["amu0", "amu1", "", "", ""]),
        ("format.walt", ["amu0", "amu1", "amu2", "", ""]),
    ];
    for layout in known_layouts().iter().filter(|it| it.contains("sched_switch_with_ctrs")) {
        let meaning = meanings.iter().find(|it| layout.ends_with(it.0)).expect(layout).1;
        let mut trace = Trace::default();
        let id = trace.layout(layout);
        let fields = trace.formats[0].fields.clone();
        // Each field has a value of its own, so that reading the wrong one shows.
        let unit = |name: &str| Some(fields.iter().position(|it| it.name == name)? as u64 + 1);
        for (ts, scale) in [(10, 1_000_000), (20, 100), (30, 10_000)] {
            let value =
                |name: &str| if name.ends_with("pid") { 7 } else { unit(name).unwrap() * scale };
            let numbers = fields.iter().filter(|it| !it.is_text);
            trace.event(id, (0, ts, 7), numbers.map(|it| (&it.name, value(&it.name))).collect());
        }
        let keys = ["cycles", "instructions", "stall_cycles", "l3_misses", "l2_misses"];
        let sums = meaning.map(|name| unit(name).map(|unit| unit * 10_100));
        let wanted: Value = keys.into_iter().zip(sums).collect();
        let figures = lasting_report(&Scratch::of(&trace));
        assert_holds(&figures["cpus"][0], &wanted);
        assert_holds(&figures["processes"][0], &wanted);
    }
}

#[test]
fn busy_time_and_waits_follow_the_switches_and_stop_at_a_loss() {
    let mut trace = Trace::default();
    let [id, waking] =
        ["sched/sched_switch/format", "sched/sched_waking/format"].map(|it| trace.layout(it));
    trace.event(waking, (0, 1_000, 0), json!({"pid": 5}));
    switch(&mut trace, id, 1_030, (0, 5), "five");
    switch(&mut trace, id, 1_130, (5, 0), "swapper/0");
    switch(&mut trace, id, 2_000, (0, 6), "six");
    trace.lose(0, 9_000, 11);
    switch(&mut trace, id, 9_000, (6, 5), "five");
    switch(&mut trace, id, 9_007, (5, 0), "swapper/0");
    let wanted = json!({
        "cpus": [{"context_switches": 5, "wakeups": 1, "busy_ns": 107, "observed_ns": 977,
                  "wait_max_ns": 30, "lost": 11, "cycles": null}],
        "processes": [{"pid": 5, "name": "five", "cpu_ns": 107}, {"pid": 6, "cpu_ns": 0}],
    });
    assert_holds(&lasting_report(&Scratch::of(&trace)), &wanted);
}

#[test]
fn a_reused_pid_is_another_process() {
    let mut trace = Trace::default();
    let [id, spawn, exit] = [
        "sched/sched_switch/format",
        "task/task_newtask/format",
        "sched/sched_process_exit/format",
    ]
    .map(|it| trace.layout(it));
    for (start, name, ns) in [(1_000, "first", 100), (2_000, "second", 30)] {
        trace.event(spawn, (0, start, 0), json!({"pid": 50, "comm": name}));
        switch(&mut trace, id, start + 1, (0, 50), name);
        if name == "first" {
            trace.event(exit, (0, start + 2, 50), json!({"pid": 50}));
        }
        switch(&mut trace, id, start + 1 + ns, (50, 0), "swapper/0");
    }
    let figures = lasting_report(&Scratch::of(&trace));
    let wanted = json!([
        {"name": "first", "cpu_ns": 100, "ended": true},
        {"name": "second", "cpu_ns": 30, "ended": false},
    ]);
    assert_holds(&figures["processes"], &wanted);
}
