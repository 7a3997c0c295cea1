//! User stacks in `why` and `profile`, on traces whose answers are worked out by hand.

use std::process::Command;

use proptest::prelude::*;
use tracetop::internals::event::{SideEvent, StackSample, Taken};

use super::*;
use crate::common::tracetop;
use crate::inputs::pipeline::{each_batch, exercise, open};
use crate::inputs::stacks::{recording_with, sample, samples_alone};
use crate::mutation::seeded;
use crate::schedule::{Schedule, cuts, steps};

const RUNNING: Taken = Taken::Running { period_ns: 5 * MS };

/// Thread 5 runs for 20 ms, and waits for 80 for a mutex that thread 6 holds as it runs.
fn contended(delay_ns: u64) -> Scratch {
    let events = wait_between(&[], 2, &[]);
    let events = [&events[..2], &[reason(110 * MS, 5)], &events[2..]].concat();
    let own =
        [(101, "main,parse"), (106, "main,parse"), (191, "main,parse,memcpy"), (196, "main,score")];
    let mut samples = Vec::from(own.map(|(ms, calls)| sample(ms * MS, 5, RUNNING, calls)));
    samples.push(sample(110 * MS + 1, 5, Taken::Waiting, "main,handle,lookup,pthread_mutex_lock"));
    samples
        .extend((0..16).map(|turn| sample((111 + 5 * turn) * MS, 6, RUNNING, "main,rebuild,hash")));
    Scratch::holding(recording_with(&waiting_in("__mutex_lock", &events), &samples, delay_ns))
}

fn run(command: &str, source: &Path, options: &[&str]) -> String {
    stdout(tracetop([&[command, source.to_str().unwrap()], options].concat()))
}

#[test]
fn each_cause_and_step_has_its_function_however_late_the_samples_come() {
    let lock = json!({"cause": "lock", "functions": [{"name": "lookup", "file": "/usr/bin/shop", "ns": 80 * MS}],
        "stacks": [{"ns": 80 * MS, "frames": ["pthread_mutex_lock", "lookup", "handle", "main"]}]});
    let running = json!({"cause": "running", "functions": [{"name": "parse", "ns": 15 * MS}, {"name": "score", "ns": 5 * MS}]});
    let chain =
        json!([{"tid": 6, "stacks": [{"ns": 80 * MS, "frames": ["hash", "rebuild", "main"]}]}]);
    for delay_ns in [0, 200 * MS] {
        let source = contended(delay_ns);
        assert_holds(
            &finding(&source, &["--pid", "5"]),
            &json!({"causes": [lock, running], "chain": chain}),
        );
        let text = run("why", &source, &["--pid", "5"]);
        for words in
            ["in lookup ← handle ← main", "in hash ← rebuild ← main", "in parse (75%), score (25%)"]
        {
            assert!(text.contains(words), "{text}");
        }
    }
}

#[test]
fn a_profile_is_weighted_by_time_with_running_and_waiting_alike() {
    let wanted = [
        "t5;t5;main;handle;lookup;pthread_mutex_lock;[lock] 80000000",
        "t5;t5;main;parse;[running] 10000000",
        "t5;t5;main;parse;memcpy;[running] 5000000",
        "t5;t5;main;score;[running] 5000000",
    ];
    assert_eq!(Vec::from_iter(run("profile", &contended(0), &["--pid", "5"]).lines()), wanted);
}

#[test]
fn a_range_or_a_cut_out_that_starts_within_a_wait_has_its_stack() {
    let (source, range) = (contended(0), ["--from", "40ms", "--to", "60ms"]);
    let wanted = "t5;t5;main;handle;lookup;pthread_mutex_lock;[lock] 20000000\n";
    assert_eq!(run("profile", &source, &[&range[..], &["--pid", "5"]].concat()), wanted);
    let cut_out =
        tracetop([&["record", source.to_str().unwrap(), "-o", "-"], &range[..]].concat()).stdout;
    assert_eq!(run("profile", &Scratch::holding(cut_out), &["--pid", "5"]), wanted);
}

#[test]
fn samples_stand_for_waits_like_their_own_and_for_no_long_time_that_has_none() {
    let (mut events, mut samples) = (vec![switch(MS, 0, 0, 5)], Vec::new());
    let mut wait = |start: u64, ms: u64| {
        let end = (start + ms) * MS;
        events.extend([
            switch(start * MS, 5, 2, 0),
            reason(start * MS, 5),
            waking(end, 0, 5),
            switch(end, 0, 0, 5),
        ]);
    };
    (0..100).for_each(|turn| wait(10 + 2 * turn, 1));
    wait(300, 500);
    events.push(switch(2000 * MS, 5, 1, 0));
    let calls = ["main,log", "main,log", "main,log", "main,save"];
    samples.extend(
        (0..)
            .zip(calls)
            .map(|(turn, calls)| sample((10 + 2 * turn) * MS + 1, 5, Taken::Waiting, calls)),
    );
    samples.push(sample(1000 * MS, 5, RUNNING, "main,parse"));
    let source = Scratch::holding(recording_with(&waiting_in("io_schedule", &events), &samples, 0));
    let wanted = [
        "t5;t5;[no stack];[disk] 500000000",
        "t5;t5;[no stack];[running] 1389000000",
        "t5;t5;main;log;[disk] 75000000",
        "t5;t5;main;parse;[running] 10000000",
        "t5;t5;main;save;[disk] 25000000",
    ];
    assert_eq!(Vec::from_iter(run("profile", &source, &[]).lines()), wanted);
    assert!(run("why", &source, &["--pid", "5"]).contains("in log (13%)"));
}

#[test]
fn waits_from_before_a_thread_was_sampled_have_no_stack() {
    let (mut events, mut samples) = (vec![switch(MS, 0, 0, 5)], Vec::new());
    for turn in 0..10 {
        let (start, end) = ((10 + 2 * turn) * MS, (11 + 2 * turn) * MS);
        events.extend([
            switch(start, 5, 2, 0),
            reason(start, 5),
            waking(end, 0, 5),
            switch(end, 0, 0, 5),
        ]);
        samples.extend((turn >= 6).then(|| sample(start + 1, 5, Taken::Waiting, "main,log")));
    }
    let source = Scratch::holding(recording_with(&waiting_in("io_schedule", &events), &samples, 0));
    let folded = run("profile", &source, &[]);
    for line in ["t5;t5;[no stack];[disk] 6000000\n", "t5;t5;main;log;[disk] 4000000\n"] {
        assert!(folded.contains(line), "{folded}");
    }
}

#[test]
fn another_recorders_samples_make_a_profile_with_no_scheduling() {
    let samples = Vec::from_iter(
        (1..=10).map(|turn| sample(turn * 50 * MS, 5, RUNNING, "main,_ZN4shop5parseEv")),
    );
    let folded = run("profile", &Scratch::holding(samples_alone(&samples)), &[]);
    assert_eq!(folded, "5;5;main;shop::parse;[running] 45000000\n");
}

#[test]
fn a_functions_name_stays_text() {
    let samples = [105, 195].map(|ms| sample(ms * MS, 5, RUNNING, "a;b 7\nc\x1b[2J"));
    let recording =
        recording_with(&waiting_in("io_schedule", &wait_between(&[], 2, &[])), &samples, 0);
    assert!(exercise(&recording));
    let folded = run("profile", &Scratch::holding(recording), &[]);
    assert!(folded.contains("t5;t5;a:b 7\\nc\\u{1b}[2J;[running] 20000000\n"), "{folded}");
}

#[test]
fn a_profile_that_cannot_be_made_says_what_would_make_one() {
    let without = trace(&[bundle(0, &wait_between(&[], 1, &[]))]);
    for (args, fix) in [
        (vec!["profile"], "--pid"),
        (vec!["profile", without.to_str().unwrap()], "record with --pid"),
    ] {
        let output = tracetop(args);
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(String::from_utf8_lossy(&output.stderr).contains(fix), "{output:?}");
    }
}

fn samples_in(trace: &[u8]) -> Vec<StackSample> {
    let mut samples = Vec::new();
    each_batch(&mut open(trace).unwrap(), |batch| {
        for (_, event) in &batch.side_events {
            if let SideEvent::UserStacks(some) = event {
                samples.extend(some.iter().cloned());
            }
        }
    });
    samples.sort_by_key(|it| it.ts);
    samples
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_recording_keeps_every_sample_and_stacks_never_exceed_their_cause(
        steps in steps(), cuts in cuts(), delay_ms in 0..500u64,
        taken in prop::collection::btree_map(1100..3000u64, (10..16, 0..40u64, "[a-c](,[a-c]){0,4}"), 0..200),
    ) {
        let trace = Schedule::new(&steps).trace_with_stacks(&cuts);
        let how = |ms| if ms < 20 { Taken::Running { period_ns: ms * MS } } else { Taken::Waiting };
        let samples = Vec::from_iter(taken.iter().map(|(at, (tid, ms, calls))| sample(at * MS, *tid, how(*ms), calls)));
        let recording = recording_with(&trace, &samples, delay_ms * MS);
        prop_assert_eq!(samples_in(&recording), samples);
        prop_assert!(exercise(&recording));
    }
}

#[test]
#[ignore = "needs TRACETOP_CORPUS"]
fn systings_samples_are_those_that_perfetto_finds() {
    let path = in_corpus("systing/trace.pb");
    let sql = "select s.ts || ' ' || t.tid || ' ' || (c.depth + 1) from perf_sample s join thread t using (utid) \
        join stack_profile_callsite c on s.callsite_id = c.id";
    let line = |it: &StackSample| format!("{} {} {}", it.ts, it.tid, it.stack.0.len());
    let mut lists = [
        perfetto_sql(&path, sql),
        samples_in(&std::fs::read(&path).unwrap()).iter().map(line).collect(),
    ];
    lists.iter_mut().for_each(|list| list.sort());
    assert_eq!((lists[1].len(), &lists[1]), (355, &lists[0]));
    let folded = run("profile", &path, &[]);
    assert!(
        folded.contains(";kthread;rcu_gp_kthread;rcu_gp_fqs_loop;") && !folded.contains("0xffff"),
        "{folded}"
    );
}

#[test]
#[ignore = "needs Go"]
fn go_reads_the_pprof_file() {
    let profile =
        tracetop(["profile", contended(0).to_str().unwrap(), "--pid", "5", "--format", "pprof"])
            .stdout;
    let file = Scratch::holding(profile);
    let flat = |options: &[&str]| {
        let text = crate::tools::run(
            Command::new("go").args(["tool", "pprof", "-top"]).args(options).arg(&*file),
        );
        let rows = text.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let rows = rows.filter(|words| words.len() == 6 && words[0].ends_with("ms"));
        Vec::from_iter(rows.map(|words| format!("{} {}", words[0], words[5])))
    };
    assert_eq!(flat(&[]), ["80ms pthread_mutex_lock", "10ms parse", "5ms memcpy", "5ms score"]);
    assert_eq!(flat(&["-sample_index=cpu"]), ["10ms parse", "5ms memcpy", "5ms score"]);
    assert_eq!(flat(&["-tagfocus=cause=lock"]), ["80ms pthread_mutex_lock"]);
}
