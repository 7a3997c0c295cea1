//! `tracetop diff` on recordings of `tests/lab/shop/orders.c`, before and after one change.

use serde_json::Value;

use crate::support::*;

fn record(job: Job, file: &str, options: &str) {
    sh(&format!("tracetop record -o {file} --force --pid {} {options}", job.pid()));
}

fn orders(arguments: &str) -> Job {
    Job::start(&format!("orders {arguments}")).when_ready()
}

fn diff(before: &str, after: &str) -> Value {
    run(&format!("tracetop diff {before} {after} --pid orders --json")).report().0
}

#[track_caller]
fn assert_leads_with(after: &str, words: &[&str]) {
    let answer = diff("before", after);
    let summary = answer["summary"].as_str().unwrap();
    println!("{summary}");
    assert!(words.iter().all(|word| summary.contains(word)), "{answer:#}");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn it_leads_with_an_fsync_a_function_a_lock_and_a_quota() {
    let _guest = Guest::enter();
    let (_slow, _tight) = (slow_file_system(), tight_cgroup("cpu.max", "'5000 100000'"));
    for change in ["before", "fsync", "cpu", "lock"] {
        record(orders(&format!("{change} /run/slow/journal")), change, "-d 3s");
    }
    record(start_in_tight_cgroup("orders same /run/slow/journal"), "quota", "-d 3s");
    assert_leads_with("fsync", &["orders now spends", "fsync", "sync_journal", "up from 0%"]);
    assert_leads_with("cpu", &["orders now spends", "running in check_rules", "up from"]);
    assert_leads_with("lock", &["orders now spends", "lock", "auditor", "post_to_ledger"]);
    assert_leads_with("quota", &["orders now spends", "quota", "/tight"]);
    assert_eq!(run("tracetop diff before fsync --pid orders --fail-above 20%").code, Some(3));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn it_leads_with_a_leak() {
    let _guest = Guest::enter();
    for change in ["before", "leak"] {
        record(orders(change), change, "-d 6s");
    }
    assert_leads_with("leak", &["orders", "MiB"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn ten_pairs_of_unchanged_runs_have_no_change() {
    let _guest = Guest::enter();
    for run in 0..5 {
        record(orders("same"), &format!("run{run}"), "-d 3s");
        for earlier in 0..run {
            let answer = diff(&format!("run{earlier}"), &format!("run{run}"));
            assert!(rows(&answer["changes"]).is_empty(), "{answer:#}");
        }
    }
}
