//! `why` on real programs, which `tests/lab/programs/stage` runs. Each incident has a healthy twin.

mod rivals;
mod runtimes;
mod services;
mod sockets;

use serde_json::Value;

use crate::support::*;

/// Dropping it ends the programs.
struct Staged {
    _undo: Undo,
}

impl Staged {
    fn new(name: &str, state: &str) -> Self {
        let staged = Self { _undo: change("", "stage end") };
        sh(&format!("rm -rf ./*; stage {name} {state} >&2"));
        staged
    }

    /// Returns the pid of the `victim` or of the `culprit`.
    fn pid(&self, role: &str) -> u64 {
        read(role).parse().unwrap()
    }

    fn about_victim(&self) -> [Value; 2] {
        answers(&format!("--pid {}", self.pid("victim")))
    }
}

/// Returns the answers with these options: live, and from a recording. Its text must fit a screen.
fn answers(options: &str) -> [Value; 2] {
    let live = run(&format!("tracetop why --json -d 3s {options}")).report().0;
    sh(&format!("tracetop record -o why.pftrace --force -d 3s --sockets {options}"));
    let recorded = run(&format!("tracetop why why.pftrace --json {options}")).report().0;
    let text = sh(&format!("tracetop why why.pftrace {options}"));
    assert!(
        text.lines().count() <= 24 && text.replace('\n', " ").starts_with(summary(&recorded)),
        "{text}"
    );
    [live, recorded]
}

fn summary(answer: &Value) -> &str {
    answer["summary"].as_str().unwrap()
}

fn all_causes(answer: &Value) -> impl Iterator<Item = &Value> {
    rows(&answer["findings"]).iter().flat_map(|finding| rows(&finding["causes"]))
}

fn ns(row: &Value) -> u64 {
    numbers(row, ["ns"])[0]
}

/// Returns the largest row of this cause, of any thread.
#[track_caller]
fn largest<'a>(answer: &'a Value, cause: &str) -> &'a Value {
    let of_cause = all_causes(answer).filter(|row| row["cause"] == cause);
    of_cause.max_by_key(|row| ns(row)).unwrap_or_else(|| panic!("no {cause}: {answer:#}"))
}

#[track_caller]
fn assert_says(answer: &Value, verdict: &str, words: &[&str]) {
    let says_all = words.iter().all(|word| summary(answer).contains(word));
    assert!(answer["verdict"] == verdict && says_all, "{answer:#}");
}

/// How long threads wait for a CPU depends on how busy the emulator's host is, so that may be the verdict.
#[track_caller]
fn assert_blames_nobody(answer: &Value) {
    let is_of_cpu = summary(answer).contains("waiting for a CPU");
    assert!(answer["verdict"] == "calm" || is_of_cpu, "{answer:#}");
    for row in all_causes(answer).filter(|row| ["lock", "gc"].iter().any(|it| row["cause"] == *it))
    {
        assert!(ns(row) < numbers(answer, ["duration_ns"])[0] / 5, "{answer:#}");
    }
}

#[track_caller]
fn assert_twin_blames_nobody(name: &str) {
    let twin = Staged::new(name, "well");
    assert_all_blame_nobody(|| twin.about_victim());
}

/// A pause of the guest within a request, or within a thread's work, is a true finding.
fn assert_all_blame_nobody(ask: impl Fn() -> [Value; 2]) {
    despite_pauses(100, || ask().iter().for_each(assert_blames_nobody));
}
