//! Each thread's time by state, on small traces worked out by hand and against Perfetto's table.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use serde_json::{Value, json};
use tracetop::internals::event::ThreadState;
use tracetop::internals::session::Session;
use tracetop::internals::track::{IntervalKind, Waker};

use crate::collector::Intervals;
use crate::common::{in_project, report};
use crate::sched_text::*;
use crate::schedule::saved;
use crate::support::*;
use crate::tools::{in_corpus, perfetto_sql};

const KEYS: [&str; 6] =
    ["cpu_ns", "runnable_ns", "sleeping_ns", "blocked_ns", "stopped_ns", "unknown_ns"];

fn times(figures: &Value, tid: i32) -> [u64; 6] {
    KEYS.map(|key| number(&thread(figures, tid)[key]))
}

#[test]
fn every_state_gets_its_time() {
    let events = [
        switch(100, 0, 0, 9),
        waking(110, 9, 5),
        waking(112, 9, 5),
        switch(115, 9, 0x100, 5),
        switch(135, 5, 2, 9),
        waking(175, 9, 5),
        switch(176, 9, 0, 5),
        switch(177, 5, 4, 9),
        waking(257, 9, 5),
        switch(260, 9, 1, 5),
        switch(261, 5, 0x80, 0),
        switch(500, 0, 0, 7),
    ];
    let figures = lasting_report(&trace(&[bundle(0, &events)]));
    assert_eq!(times(&figures, 5), [22, 9, 239, 40, 80, 10]);
    assert_eq!(times(&figures, 9), [139, 21, 240, 0, 0, 0]);
    assert_eq!(thread(&figures, 9)["wait_max_ns"], 20);
    let waits = json!([
        {"kind": "runqueue", "count": 5, "total_ns": 30, "max_ns": 20},
        {"kind": "blocked", "count": 1, "total_ns": 40, "worst": [{"ts": 175, "tid": 5}]},
    ]);
    assert_holds(&figures, &json!({"waits": waits, "latency": [], "gaps": [], "warnings": []}));
}

#[test]
fn a_waking_that_comes_before_the_switch_out_is_kept() {
    let first = [switch(100, 0, 0, 5), switch(200, 5, 1, 0), switch(420, 0, 0, 5)];
    let then = [switch(505, 5, 1, 0), switch(555, 0, 0, 5)];
    // The first finds it running, and is for no sleep.
    let wakings = [waking(150, 8, 5), waking(400, 8, 5), waking(500, 8, 5)];
    let packets = [bundle(0, &first), bundle(0, &then), bundle(1, &wakings)];
    let figures = lasting_report(&trace(&packets));
    assert_eq!(times(&figures, 5), [185, 70, 200, 0, 0, 0]);
    assert_eq!(figures["cpus"][0]["wait_max_ns"], 50);
}

#[test]
fn a_thread_woken_before_it_could_block_has_no_blocked_stall() {
    let events =
        [switch(100, 0, 0, 5), waking(195, 0, 5), switch(200, 5, 2, 0), switch(230, 0, 0, 5)];
    let waits =
        json!([{"kind": "runqueue", "count": 1, "max_ns": 30}, {"kind": "blocked", "count": 0}]);
    assert_holds(&lasting_report(&trace(&[bundle(0, &events)]))["waits"], &waits);
}

#[test]
fn a_process_is_the_same_after_a_late_exec_from_a_thread() {
    let event = |ts: u64, body: &str| format!("event {{ timestamp: {ts} pid: 5 {body} }}");
    let events = [
        switch(100, 0, 0, 5),
        event(110, "task_newtask { pid: 6 comm: 't6' clone_flags: 0x10000 }"),
        switch(200, 5, 0x20, 6),
        event(3_000_000_000, "task_rename { pid: 5 oldcomm: 't6' newcomm: 'next' }"),
        event(3_000_000_200, "sched_process_exec { pid: 5 old_pid: 6 }"),
        switch(3_000_000_900, 5, 1, 0),
    ];
    let figures = lasting_report(&trace(&[bundle(0, &events)]));
    let threads = json!([{"tid": 5, "cpu_ns": 800}, {"tid": 6, "cpu_ns": 3_000_000_000u64}]);
    let process = json!({"pid": 5, "name": "next", "ended": false, "threads": threads});
    assert_holds(&figures, &json!({"processes": [process], "gaps": []}));
}

#[test]
fn with_no_wakings_a_sleep_lasts_until_the_switch_in_and_a_warning_says_so() {
    let events = [switch(100, 0, 0, 5), switch(110, 5, 1, 0), switch(300, 0, 0, 5)];
    let source = trace(&[bundle(0, &events)]);
    let figures = lasting_report(&source);
    assert_eq!(times(&figures, 5), [10, 0, 190, 0, 0, 0]);
    assert!(thread(&figures, 5)["wait_max_ns"].is_null());
    assert!(figures["warnings"][0].as_str().unwrap().contains("no wakings"));
    assert!(stderr(&run_on(&source, &["report"])).contains("no wakings"));
}

#[test]
fn with_no_switches_states_are_null() {
    let mark = "event { timestamp: 5 pid: 7 print { buf: 'B|7|a' } }".to_owned();
    let figures = lasting_report(&trace(&[bundle(0, &[mark])]));
    assert!(KEYS.iter().all(|key| thread(&figures, 7).get(key) == Some(&Value::Null)));
}

#[test]
fn a_state_from_proc_holds_only_for_a_thread_that_no_event_has_touched() {
    let events = [switch(100, 0, 0, 9), waking(150, 9, 6), switch(900, 9, 1, 0)];
    let listed = "packet { timestamp: 200 process_tree { threads { tid: 5 tgid: 5 } } }";
    let found = "packet { timestamp: 300 tracetop { thread_states { \
        tid_deltas: [5, 1] states: [BLOCKED, BLOCKED] } } }";
    let figures = lasting_report(&trace(&[bundle(0, &events), listed.into(), found.into()]));
    assert_eq!(times(&figures, 5), [0, 0, 0, 800, 0, 0]);
    assert_eq!(times(&figures, 6), [0, 750, 0, 0, 0, 50]);
}

#[test]
fn a_sleep_names_its_waker_unless_that_was_an_interrupt() {
    let in_softirq = waking(400, 9, 5).replace("pid: 9", "pid: 9 common_flags: 16");
    let events = [
        switch(100, 5, 1, 9),
        waking(200, 9, 5),
        switch(210, 9, 0, 5),
        switch(220, 5, 1, 9),
        in_softirq,
        switch(410, 9, 0, 5),
    ];
    let recording = Scratch::recording_of(&trace(&[bundle(0, &events)]));
    let session = Session::play(saved(&std::fs::read(&*recording).unwrap())).unwrap();
    let all = Intervals::of(&session, 0..1000);
    let sleeps =
        all.intervals.iter().filter(|it| it.kind == IntervalKind::State(ThreadState::Sleeping));
    let wakers: Vec<_> = sleeps.map(|it| it.waker.unwrap()).collect();
    assert!(
        matches!(wakers[..], [Waker::Thread(id), Waker::Interrupt] if id.tid == 9),
        "{wakers:?}"
    );
}

/// Perfetto gives no length to a thread's last state, or to one that it finds to have been wrong.
const THREAD_STATES: &str = "select printf('%d %d %d %s', tid, ts, ts + dur, state) \
    from thread_state join thread using (utid) where tid != 0 and dur > 0";

/// How our intervals compare with the rows of Perfetto's `thread_state`.
#[derive(Debug, Default)]
struct Comparison {
    same: usize,
    /// It loses a waking that comes before its switch-out, and shows a sleep.
    early_wakings: usize,
    /// It drops each CPU's first compact switch, and the wakings before that.
    at_the_start: usize,
}

fn compare_with_perfetto(source: &Path) -> Comparison {
    use ThreadState::*;
    let session = Session::play(saved(&std::fs::read(source).unwrap())).unwrap();
    let all = Intervals::of(&session, 0..u64::MAX).intervals;
    let mut ours = BTreeMap::<_, Vec<_>>::new();
    for it in &all {
        if let (IntervalKind::State(state), Some(thread)) = (it.kind, it.thread) {
            ours.entry(thread.tid).or_default().push((state, it.start..it.end));
        }
    }
    let figures = report(source);
    for (&tid, own) in &ours {
        let time = |state| {
            own.iter().filter(|it| it.0 == state).map(|it| it.1.end - it.1.start).sum::<u64>()
        };
        assert_eq!(
            times(&figures, tid),
            [Running, Runnable, Sleeping, Blocked, Stopped, Unknown].map(time)
        );
    }
    // When each thread is named by an event that Perfetto drops.
    let events = events(source);
    let dropped = events.iter().filter(|it| it["tid"].is_null()).map(|it| {
        let tid = it["fields"].get("next_pid").unwrap_or(&it["fields"]["pid"]);
        (number(tid) as i32, number(&it["ts"]))
    });
    let dropped: Vec<_> = dropped.collect();

    let mut comparison = Comparison::default();
    for line in perfetto_sql(source, THREAD_STATES) {
        let words: Vec<_> = line.split(' ').collect();
        let tid: i32 = words[0].parse().unwrap();
        let time = words[1].parse().unwrap()..words[2].parse::<u64>().unwrap();
        let state = match words[3] {
            "Running" => Running,
            "R" | "R+" => Runnable,
            "S" | "I" | "P" => Sleeping,
            "D" | "DK" => Blocked,
            "T" | "t" => Stopped,
            _ => continue,
        };
        let has = |state, time: &Range<u64>| ours[&tid].contains(&(state, time.clone()));
        if has(state, &time) {
            comparison.same += 1;
        } else if has(state, &(time.start..time.start)) && has(Runnable, &time) {
            comparison.early_wakings += 1;
        } else {
            let is_explained = dropped.iter().any(|it| it.0 == tid && it.1 <= time.end);
            let near: Vec<_> = ours[&tid]
                .iter()
                .filter(|it| it.1.start <= time.end && it.1.end >= time.start)
                .collect();
            assert!(is_explained, "Perfetto has {line}, and we have {near:?}");
            comparison.at_the_start += 1;
        }
    }
    println!("{comparison:?}");
    comparison
}

#[test]
#[ignore = "needs node"]
fn a_trace_from_perfettos_recorder_agrees_with_its_thread_states() {
    let found = compare_with_perfetto(&in_project("tests/data/perfetto-v56.pftrace"));
    assert!(found.same > 1000 && found.at_the_start < 10, "{found:?}");
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and node"]
fn the_pixel_6a_trace_agrees_with_perfettos_thread_states() {
    let source = in_corpus("perfetto-testdata/api32_startup_warm.perfetto-trace");
    let found = compare_with_perfetto(&source);
    assert!(found.same > 10_000 && found.at_the_start < 10, "{found:?}");
    assert_eq!(times(&report(&source), 7663)[..2], [33_866_089, 7_575_888]);
}
