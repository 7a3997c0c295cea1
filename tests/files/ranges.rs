//! `--from` and `--to`, against the whole trace's intervals and events, clipped here.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use tracetop::internals::event::{SECOND, ThreadState};
use tracetop::internals::session::Session;
use tracetop::internals::source::file;
use tracetop::internals::track::IntervalKind;

use crate::collector::Intervals;
use crate::common::{TRACETOP, in_project, report, stdout};
use crate::sched_text::*;
use crate::support::*;

const DEMO: &str = "src/cli/demo.pftrace";
const KEYS: [(&str, ThreadState); 4] = [
    ("cpu_ns", ThreadState::Running),
    ("runnable_ns", ThreadState::Runnable),
    ("sleeping_ns", ThreadState::Sleeping),
    ("blocked_ns", ThreadState::Blocked),
];

/// `offsets` count from the source's start.
pub fn in_range(source: &Path, offsets: &Range<u64>, args: &[&str]) -> String {
    let [from, to] = [offsets.start, offsets.end].map(|ns| format!("{ns}ns"));
    stdout(run_on(source, &[args, &["--from", &from, "--to", &to]].concat()))
}

pub fn report_of(source: &Path, offsets: &Range<u64>) -> Value {
    serde_json::from_str(&in_range(source, offsets, &["report", "--json"])).unwrap()
}

/// By thread id and key, where it is not 0.
pub fn thread_times(figures: &Value, keys: &[&'static str]) -> BTreeMap<(u64, &'static str), u64> {
    let mut times = BTreeMap::new();
    for thread in rows(&figures["processes"]).iter().flat_map(|it| rows(&it["threads"])) {
        for &key in keys.iter().filter(|key| number(&thread[key]) > 0) {
            *times.entry((number(&thread["tid"]), key)).or_default() += number(&thread[key]);
        }
    }
    times
}

pub fn overlap(time: &Range<u64>, range: &Range<u64>) -> u64 {
    time.end.min(range.end).saturating_sub(time.start.max(range.start))
}

fn all_intervals(source: &Path) -> Intervals {
    let session = Session::play(file::open(source, &Default::default()).unwrap()).unwrap();
    Intervals::of(&session, 0..u64::MAX)
}

fn offsets() -> impl Strategy<Value = Range<u64>> {
    let length = prop_oneof![1..1_000_000_u64, 1_000_000..6 * SECOND];
    (1..15 * SECOND, length).prop_map(|(from, length)| from..from + length)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5, rng_seed: RngSeed::Fixed(12), failure_persistence: None, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn a_report_sums_the_intervals_clipped_to_its_range(offsets in offsets()) {
        for source in [capture("pressure-6.12"), in_project(DEMO)] {
            let all = all_intervals(&source);
            let range = all.range.start + offsets.start..all.range.start + offsets.end;
            let (mut wanted, mut slices_ns, mut idle_ns) = (BTreeMap::new(), 0, 0);
            for it in &all.intervals {
                let ns = overlap(&(it.start..it.end), &range);
                let key = KEYS.iter().find(|key| it.kind == IntervalKind::State(key.1));
                match (it.kind, key) {
                    (_, Some((key, _))) if ns > 0 => *wanted.entry((it.thread.unwrap().tid as u64, *key)).or_default() += ns,
                    (IntervalKind::Slice { .. }, _) if it.is_whole => slices_ns += ns,
                    (IntervalKind::Idle, _) => idle_ns += ns,
                    _ => {}
                }
            }
            let figures = report_of(&source, &offsets);
            prop_assert_eq!([&figures["start_ns"], &figures["duration_ns"]].map(number), [range.start, range.end - range.start]);
            prop_assert_eq!(thread_times(&figures, &KEYS.map(|it| it.0)), wanted);
            let total = |list: &str, key: &str| rows(&figures[list]).iter().map(|it| number(&it[key])).sum::<u64>();
            prop_assert_eq!(total("markers", "total_ns"), slices_ns);
            prop_assert_eq!(total("cpus", "observed_ns") - total("cpus", "busy_ns"), idle_ns);
        }
    }

    #[test]
    fn events_and_a_recording_hold_just_the_range(offsets in offsets()) {
        let source = in_project(DEMO);
        let start = number(&report(&source)["start_ns"]);
        let range = start + offsets.start..=start + offsets.end;
        let mut wanted = events(&source);
        wanted.retain(|event| range.contains(&number(&event["ts"])));
        let lines = in_range(&source, &offsets, &["events", "--json"]);
        let found = Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        prop_assert!(found == wanted, "{} events, not {}", found.len(), wanted.len());

        let cut = Scratch::unused();
        in_range(&source, &offsets, &["record", "-o", cut.to_str().unwrap()]);
        prop_assert!(events(&cut) == wanted);
        let (of_cut, of_range) = (report(&cut), report_of(&source, &offsets));
        prop_assert_eq!([&of_cut["start_ns"], &of_cut["duration_ns"]], [&of_range["start_ns"], &of_range["duration_ns"]]);
        let keys = ["cpu_ns", "runnable_ns", "blocked_ns"];
        prop_assert_eq!(thread_times(&of_cut, &keys), thread_times(&of_range, &keys));
    }
}

/// Thread 5 runs from 100 to 1100, and is in a slice from 200 to 1000.
fn long_turn() -> Scratch {
    let mark = |ts: u64, text: &str| {
        format!("event {{ timestamp: {ts} pid: 5 print {{ buf: '{text}' }} }}")
    };
    let events = [
        switch(100, 0, 0, 5),
        mark(150, "C|5|depth|7"),
        mark(200, "B|5|work"),
        mark(1000, "E|5"),
        switch(1100, 5, 1, 0),
        waking(1200, 0, 5),
    ];
    trace(&[bundle(0, &events)])
}

#[test]
fn what_is_going_on_throughout_a_range_with_no_events_counts() {
    let source = long_turn();
    let figures = report_of(&source, &(300..700));
    assert_eq!(thread(&figures, 5)["cpu_ns"], 400);
    let wanted = serde_json::json!({
        "cpus": [{"busy_ns": 400}],
        "markers": [{"name": "work", "total_ns": 400}],
        "counters": [{"name": "depth", "last": 7}],
    });
    assert_holds(&figures, &wanted);
    let answer: Value = serde_json::from_str(&in_range(
        &source,
        &(300..700),
        &["why", "--json", "--marker", "work"],
    ))
    .unwrap();
    assert_holds(&answer["findings"], &serde_json::json!([{"start_ns": 400, "duration_ns": 400}]));
}

#[test]
fn either_works_alone_and_through_a_pipe() {
    let source = long_turn();
    let cpu_ns = |args: &[&str]| {
        let figures =
            serde_json::from_str(&stdout(run_on(&source, &[&["report", "--json"], args].concat())))
                .unwrap();
        thread(&figures, 5)["cpu_ns"].clone()
    };
    assert_eq!(cpu_ns(&["--from", "300ns"]), 700);
    assert_eq!(cpu_ns(&["--to", "300ns"]), 300);
    assert_eq!(cpu_ns(&["--from", "300ns", "-d", "50ns"]), 50);

    let recording = Scratch::recording_of(&source);
    let mut piped = Command::new(TRACETOP);
    piped.args(["report", "--json", "--from", "300ns", "--to", "700ns", "-"]);
    let output = piped.stdin(File::open(&*recording).unwrap()).output().unwrap();
    assert_eq!(thread(&serde_json::from_str(&stdout(output)).unwrap(), 5)["cpu_ns"], 400);
}

#[test]
fn a_range_past_the_end_or_backwards_is_refused_and_leaves_no_file() {
    let (source, out) = (long_turn(), Scratch::unused());
    let record = ["record", "-o", out.to_str().unwrap()];
    for command in [&["report"][..], &["events"], &["why"], &record, &[]] {
        for (range, words) in [
            (&["--from", "2s"][..], "ends at 0.0000011s, and the range starts at 2s"),
            (&["--from", "2s", "--to", "3s"], "give an earlier --from"),
            (&["--from", "500ns", "--to", "400ns"], "backwards"),
            (&["--to", "0"], "empty"),
        ] {
            let output = run_on(&source, &[command, range].concat());
            assert!(stderr(&output).contains(words), "{command:?} {range:?}: {}", stderr(&output));
            assert_eq!(
                (output.status.code(), &*output.stdout, out.exists()),
                (Some(1), &[][..], false)
            );
        }
        let output = run_on(&source, &[command, &["--to", "1s"]].concat());
        assert!(output.status.success() && stderr(&output).contains("so the range ends there too"));
        let _ = std::fs::remove_file(&*out);
    }
    let output = run_on(&in_project("tests/data/leak-after.hprof"), &["report", "--from", "1s"]);
    assert_eq!(output.status.code(), Some(1), "{}", stderr(&output));
}

#[test]
fn why_ends_with_a_command_that_explains_the_longest_wait() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("it's a $trace");
    std::fs::copy(in_project(DEMO), &source).unwrap();
    let text = stdout(run_on(&source, &["why", "--pid", "RenderThread"]));
    let command = text.lines().last().unwrap().strip_prefix("Next: tracetop").unwrap();
    let output =
        Command::new("sh").args(["-c", &format!("\"$0\" {command}"), TRACETOP]).output().unwrap();
    let next = stdout(output);
    assert!(next.contains("100%  waiting for a lock (mutex) that maps/TileWriter"), "{next}");
    assert!(!next.contains("Next:"), "{next}");
}

#[test]
fn a_cut_through_a_gap_keeps_it_and_gains_no_time() {
    for name in ["hotplug", "filtered-switch", "recorder-loss", "ring-start"] {
        let source = in_project(&format!("tests/data/faults/{name}.pftrace"));
        let whole = report(&source);
        let longest = rows(&whole["gaps"])
            .iter()
            .max_by_key(|it| number(&it["end_ns"]) - number(&it["start_ns"]));
        let [start, end] = ["start_ns", "end_ns"]
            .map(|key| number(&longest.unwrap()[key]) - number(&whole["start_ns"]));
        let (third, middle) = ((end - start) / 3, start.midpoint(end));
        for offsets in
            [start + third..end - third, start.saturating_sub(third)..middle, middle..end + third]
        {
            let cut = Scratch::unused();
            in_range(&source, &offsets, &["record", "-o", cut.to_str().unwrap()]);
            let (of_cut, of_range) = (report(&cut), report_of(&source, &offsets));
            assert_eq!(of_cut["gaps"], of_range["gaps"], "{name} {offsets:?}");
            let times = |figures: &Value| {
                if figures["events"]["total"] == 0 {
                    BTreeMap::new()
                } else {
                    thread_times(figures, &["cpu_ns"])
                }
            };
            assert_eq!(times(&of_cut), times(&of_range), "{name} {offsets:?}");
        }
    }
}

#[test]
fn a_cut_keeps_the_slice_that_was_open_at_its_start() {
    let (source, cut) = (long_turn(), Scratch::unused());
    stdout(run_on(&source, &["record", "--from", "00:00.0000003", "-o", cut.to_str().unwrap()]));
    let wanted =
        serde_json::json!({"markers": [{"name": "work", "total_ns": 600}], "unmatched_ends": 0});
    assert_holds(&report(&cut), &wanted);
}
