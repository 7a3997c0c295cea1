//! `tracetop diff` on files. `tests/kernel/diff.rs` has real programs.

use std::path::Path;
use std::process::Output;

use proptest::prelude::*;
use serde_json::{Value, json};
use tracetop::internals::diff::{Change, DEFAULT_LEAST_CHANGE, Run, compare};
use tracetop::internals::why::Question;

use crate::common::{in_project, stdout};
use crate::input_cases::case;
use crate::inputs::targets::SMAPS_TEXT;
use crate::mutation::seeded;
use crate::schedule::{Schedule, cuts, saved, steps};
use crate::support::*;

fn run_diff(before: &Path, after: &Path, options: &[&str]) -> Output {
    run_on(after, &[&["diff"], options, &[before.to_str().unwrap()]].concat())
}

fn diff(before: &Path, after: &Path, options: &[&str]) -> Value {
    serde_json::from_str(&stdout(run_diff(before, after, &[options, &["--json"]].concat())))
        .unwrap()
}

fn changes(before: &[u8], after: &[u8]) -> Option<Vec<Change>> {
    let [before, after] =
        [before, after].map(|it| Run::read(saved(it), &Question::Anyone).ok().unwrap());
    Some(compare(&before, &after, DEFAULT_LEAST_CHANGE).ok()?.changes)
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_source_against_itself_has_no_change(steps in steps(), cuts in cuts()) {
        let trace = Schedule::new(&steps).trace_with_stacks(&cuts);
        prop_assert_eq!(changes(&trace, &trace).unwrap_or_default(), []);
    }

    #[test]
    fn swapping_the_sides_mirrors_the_changes(one in steps(), other in steps(), cuts in cuts()) {
        let (one, other) = (Schedule::new(&one).trace_with_stacks(&cuts), Schedule::new(&other).trace_with_stacks(&[]));
        let mirror = |it: Change| Change { before: it.after, after: it.before, ..it };
        let mirrored = changes(&other, &one).map(|all| Vec::from_iter(all.into_iter().map(mirror)));
        prop_assert_eq!(changes(&one, &other), mirrored);
    }
}

#[test]
fn real_sources_mirror_too_and_equal_their_own_recordings() {
    let sources =
        ["src/cli/demo.pftrace", "tests/data/server.pftrace", "tests/data/services.pftrace"]
            .map(in_project);
    for source in &sources {
        assert_eq!(diff(source, &Scratch::recording_of(source), &[])["changes"], json!([]));
    }
    let sides = |answer: Value, keys: [&str; 5]| {
        Vec::from_iter(rows(&answer["changes"]).iter().map(|it| keys.map(|key| it[key].clone())))
    };
    let forth =
        sides(diff(&sources[0], &sources[1], &[]), ["table", "name", "measure", "before", "after"]);
    let back =
        sides(diff(&sources[1], &sources[0], &[]), ["table", "name", "measure", "after", "before"]);
    assert!(forth.len() > 3 && forth == back);
}

#[test]
fn a_slower_start_is_laid_to_its_slices_and_fails_a_gate() {
    let (before, after) = (case("cold-before.txt"), case("cold-after.txt"));
    let answer = diff(&before, &Scratch::recording_of(&after), &["--starts"]);
    let summary = answer["summary"].as_str().unwrap();
    assert!(summary.contains("380ms slower, all in VerifyClass"), "{summary}");
    assert!(warns(&answer, "too few samples to tell it from noise"));

    let code = |before, after, most| {
        run_diff(before, after, &["--starts", "--fail-above", most]).status.code()
    };
    assert_eq!(code(&before, &after, "20%"), Some(3));
    assert_eq!(code(&after, &before, "20%"), Some(0));
    assert_eq!(code(&before, &before, "20%"), Some(0));

    let mut gate = std::process::Command::new(crate::common::TRACETOP);
    gate.args(["diff", "--starts", "--fail-above", "20%"]).args([&*before, &*after]);
    let (_, closed) = std::io::pipe().unwrap();
    assert_eq!(gate.stdout(closed).output().unwrap().status.code(), Some(3));
}

#[test]
fn heaps_and_mappings_are_compared() {
    let [before, after] =
        ["before", "after"].map(|it| in_project(&format!("tests/data/leak-{it}.hprof")));
    assert_holds(
        &diff(&before, &after, &[])["changes"][0],
        &json!({"table": "heaps", "direction": "up"}),
    );
    assert_eq!(diff(&before, &before, &[])["changes"], json!([]));

    let grown = SMAPS_TEXT.replace(
        "Rss: 64 kB\nPss: 60 kB\nPrivate_Dirty: 56",
        "Rss: 90064 kB\nPss: 90060 kB\nPrivate_Dirty: 90056",
    );
    let answer = diff(&Scratch::holding(SMAPS_TEXT), &Scratch::holding(grown), &[]);
    let category = rows(&answer["changes"]).iter().find(|it| it["table"] == "categories").unwrap();
    assert_eq!(
        category["after"].as_f64().unwrap() - category["before"].as_f64().unwrap(),
        90_000.0 * 1024.0
    );
}

#[test]
fn what_only_one_side_measured_is_no_change() {
    let text = std::fs::read_to_string(case("cold-after.txt")).unwrap();
    let markers =
        text.lines().filter(|line| !line.contains(" sched_")).map(|line| format!("{line}\n"));
    let answer =
        diff(&Scratch::holding(String::from_iter(markers)), &case("cold-after.txt"), &["--starts"]);
    assert_eq!(answer["changes"], json!([]));
    assert!(
        warns(&answer, "not comparable, as only AFTER measured them: context switches"),
        "{answer:#}"
    );
}

#[test]
fn an_unreadable_side_and_unrelated_sources_are_refused() {
    let (trace, junk) = (case("cold-after.txt"), Scratch::holding([0xfe_u8; 99]));
    let heap = in_project("tests/data/leak-before.hprof");
    let refusals = [
        (run_diff(&junk, &trace, &[]), junk.to_str().unwrap()),
        (run_diff(&trace, &junk, &[]), junk.to_str().unwrap()),
        (run_diff(&heap, &trace, &[]), "in common"),
        (run_diff(&trace, &trace, &["--pid", "nobody"]), "cold-after.txt has no"),
    ];
    for (output, words) in refusals {
        assert!(output.status.code() == Some(1) && stderr(&output).contains(words), "{output:?}");
    }
}

/// Each thread has a CPU of its own, and runs for this share of every 20 ms. It then waits in this state.
fn machine(threads: &[(&str, f64, char)]) -> Scratch {
    let mut lines = Vec::new();
    for (round, (cpu, &(name, share, state))) in
        (0..100).flat_map(|round| threads.iter().enumerate().map(move |it| (round, it)))
    {
        let (start, tid) = (100.0 + f64::from(round) * 0.02, 10 + cpu);
        let switch = |(prev, from), state, (next, to)| {
            format!(
                "sched_switch: prev_comm={prev} prev_pid={from} prev_prio=120 prev_state={state} ==> next_comm={next} next_pid={to} next_prio=120"
            )
        };
        let (idle, own) = (("swapper", 0), (name, tid));
        let events = [
            (
                start,
                idle,
                format!("sched_waking: comm={name} pid={tid} prio=120 target_cpu={cpu:03}"),
            ),
            (start + 1e-5, idle, switch(idle, 'R', own)),
            (start + 0.02 * share, own, switch(own, state, idle)),
        ];
        lines.extend(events.map(|(at, (name, tid), event)| {
            (at, format!("{name}-{tid} [{cpu:03}] d..2. {at:.6}: {event}\n"))
        }));
    }
    lines.sort_by(|one, other| one.0.total_cmp(&other.0));
    Scratch::holding(String::from_iter(lines.into_iter().map(|it| it.1)))
}

#[test]
fn the_gate_fails_for_more_work_and_not_for_less_waiting_or_a_new_program() {
    let gate = |before: &[_], after: &[_]| {
        let output = run_diff(&machine(before), &machine(after), &["--fail-above", "20%"]);
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let worker = ("worker", 0.5, 'S');
    assert_eq!(gate(&[worker], &[worker]).0, 0);
    assert_eq!(gate(&[("worker", 0.1, 'D')], &[worker]).0, 0);
    let (code, text) = gate(&[worker], &[worker; 4]);
    assert!(
        code == 3
            && text.starts_with("worker now spends 20")
            && text.contains("% of a CPU's time running"),
        "{text}"
    );
    let (code, text) = gate(&[worker], &[worker, ("backup", 0.5, 'S')]);
    assert!(code == 0 && text.starts_with("backup is new"), "{text}");
}

#[test]
fn an_anr_leads_and_a_frame_that_the_gpu_slowed_says_so() {
    assert_eq!(
        diff(&case("cold-before.txt"), &case("anr-busy.txt"), &[])["changes"][0]["table"],
        "anrs"
    );
    let answer = diff(&case("little-core.txt"), &case("gpu-bound.txt"), &["--frames"]);
    assert!(answer["summary"].as_str().unwrap().contains("the GPU's work"), "{answer:#}");
}

#[test]
fn a_job_that_hangs_fails_the_gate_and_one_that_the_trace_cuts_short_does_not() {
    let run = |last_ms: u64| {
        let mark = |ms: u64, text: &str| {
            let time = format!("{}.{:03}000", 100 + ms / 1000, ms % 1000);
            format!("app-1 [000] .... {time}: tracing_mark_write: {text}\n")
        };
        let jobs = (0..20).map(|job| mark(job * 100, "B|1|job") + &mark(job * 100 + 3, "E|1"));
        let last = mark(2000, "B|1|job") + &mark(2000 + last_ms, "C|1|alive|1");
        Scratch::holding(format!("# tracer: nop\n{}{last}", String::from_iter(jobs)))
    };
    let (before, options) = (run(2), ["--marker", "job", "--fail-above", "20%"]);
    assert_eq!(run_diff(&before, &run(1), &options).status.code(), Some(0));
    assert_eq!(run_diff(&before, &run(3000), &options).status.code(), Some(3));
    assert!(warns(&diff(&before, &run(3000), &options[..2]), "job had not ended after 3.0s"));
}
