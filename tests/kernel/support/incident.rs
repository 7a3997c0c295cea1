//! Slow disks and tight cgroups, and asking `why` about what suffers from them.

use serde_json::Value;

use super::{Job, Undo, assert_has, change, find, numbers, rows, run, sh, wait_until};

const TRACED_FOR: &str = "-d 1500ms";

/// `/dev/nullb0`, which takes 20 ms over each request.
pub fn slow_disk() -> Undo {
    let settings =
        "echo 64 >size; echo 1 >memory_backed; echo 2 >irqmode; echo 20000000 >completion_nsec";
    change(
        &format!(
            "modprobe -d $KERNEL null_blk nr_devices=0; mount -t configfs none /sys/kernel/config
             cd /sys/kernel/config/nullb; mkdir nullb0; cd nullb0; {settings}; echo 1 >power"
        ),
        "rmdir /sys/kernel/config/nullb/nullb0; umount /sys/kernel/config",
    )
}

/// ext4 on a slow disk, at `/run/slow`. The two are undone in order.
pub fn slow_file_system() -> [Undo; 2] {
    let disk = slow_disk();
    let mounted = change(
        "modprobe -d $KERNEL -a ext4 crc32c_generic
         mkfs.ext4 -q -E nodiscard,lazy_itable_init=1,lazy_journal_init=1 /dev/nullb0
         mkdir -p /run/slow; mount -o noinit_itable /dev/nullb0 /run/slow",
        "until umount /run/slow; do sleep 0.1; done",
    );
    [mounted, disk]
}

/// Loads one of the modules in `tests/lab/vendor-events`.
pub fn test_module(name: &str) -> Undo {
    change(&format!("insmod $TRACETOP_STAGE/{name}.ko"), &format!("rmmod {name}"))
}

/// That a recording has this event, and that no event has a number as large as the kernel's addresses.
#[track_caller]
pub fn assert_has_no_address(file: &str, event: &str) {
    let events = sh(&format!("tracetop events {file} --json"));
    assert_has(&events, event);
    assert_eq!(events.lines().find(|it| it.contains(":18446") || it.contains("0xffff")), None);
}

/// The cgroup `/tight`, with this in one of its files.
pub fn tight_cgroup(file: &str, value: &str) -> Undo {
    change(
        &format!("mkdir /sys/fs/cgroup/tight; echo {value} >/sys/fs/cgroup/tight/{file}"),
        "until rmdir /sys/fs/cgroup/tight; do sleep 0.1; done",
    )
}

pub fn start_in_tight_cgroup(command: &str) -> Job {
    Job::start(&format!("sh -c 'echo $$ >/sys/fs/cgroup/tight/cgroup.procs; exec {command}'"))
        .when_ready()
}

/// Waits until all the process's threads are in a kernel function with this in its name.
pub fn wait_until_stuck_in(job: &Job, function: &str) {
    let script = format!(
        "for task in /proc/{}/task/*; do grep -q {function} $task/stack || exit 1; done",
        job.pid()
    );
    wait_until("it is stuck", || run(&script).code == Some(0));
}

/// The answers with these options: live, and from a recording.
pub fn both_answers(options: &str) -> [Value; 2] {
    let live = run(&format!("tracetop why --json {TRACED_FOR} {options}")).report().0;
    sh(&format!("tracetop record -o why.pftrace --force {TRACED_FOR} {options}"));
    let recorded = run(&format!("tracetop why why.pftrace --json {options}")).report().0;
    for finding in [&live, &recorded].into_iter().flat_map(|answer| rows(&answer["findings"])) {
        let sum: u64 = rows(&finding["causes"]).iter().map(|row| numbers(row, ["ns"])[0]).sum();
        assert_eq!(finding["duration_ns"], sum);
    }
    [live, recorded]
}

/// The findings for the job's first thread.
pub fn both_findings(job: &Job) -> [Value; 2] {
    both_answers_about(&[job]).map(|answer| finding_of(&answer, job).clone())
}

pub fn both_answers_about(jobs: &[&Job]) -> [Value; 2] {
    both_answers(&String::from_iter(jobs.iter().map(|job| format!(" --pid {}", job.pid()))))
}

#[track_caller]
pub fn finding_of<'a>(answer: &'a Value, job: &Job) -> &'a Value {
    find(&answer["findings"], |it| it["tid"] == job.pid())
}

/// The cause and culprit of most of the time for which the job's first thread waited. Its time on a
/// CPU and in a run queue is left out, since that depends on how busy the emulator's host is.
#[track_caller]
pub fn main_wait<'a>(answer: &'a Value, job: &Job) -> &'a Value {
    let is_wait =
        |row: &&Value| !["running", "cpu", "interrupt"].iter().any(|it| row["cause"] == *it);
    let finding = finding_of(answer, job);
    rows(&finding["causes"]).iter().find(is_wait).unwrap_or_else(|| panic!("no wait: {finding:#}"))
}

/// That the job's first thread lost no time to this cause, or with this culprit.
#[track_caller]
pub fn assert_never_blames(answer: &Value, job: &Job, word: &str) {
    for finding in rows(&answer["findings"]).iter().filter(|it| it["tid"] == job.pid()) {
        assert!(
            rows(&finding["causes"]).iter().all(|row| !blame(row).contains(word)),
            "{finding:#}"
        );
    }
}

/// A cause's or a step's cause and culprit, such as `lock holder`.
pub fn blame(row: &Value) -> String {
    let words = [&row["cause"], &row["by"]["name"]].map(|word| word.as_str().unwrap_or_default());
    words.join(" ").trim().into()
}

/// The largest lost cause, and then the chain.
pub fn blames(finding: &Value) -> Vec<String> {
    let is_lost = |row: &&Value| {
        !["running", "sleep", "idle", "unknown"].contains(&row["cause"].as_str().unwrap())
    };
    rows(&finding["causes"])
        .iter()
        .filter(is_lost)
        .take(1)
        .chain(rows(&finding["chain"]))
        .map(blame)
        .collect()
}

/// Returns the findings.
#[track_caller]
pub fn assert_blames(victim: &Job, wanted: &[&str]) -> [Value; 2] {
    let findings = both_findings(victim);
    for finding in &findings {
        assert_eq!(blames(finding), wanted, "{finding:#}");
    }
    findings
}

/// That the victim is among the first three, with nobody named.
#[track_caller]
pub fn assert_found_unasked(victim: &Job, wanted: &str) {
    for answer in both_answers("") {
        let found = rows(&answer["findings"]).iter().take(3).find(|it| it["tid"] == victim.pid());
        assert_eq!(found.map(|it| blames(it).remove(0)).as_deref(), Some(wanted), "{answer:#}");
    }
}
