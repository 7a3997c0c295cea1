//! Waits for storage that do not look like one, and waits that only look like one for a disk.
//!
//! The incidents of one test run side by side, each beside a healthy twin.

use super::stage;
use crate::support::*;

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_sleep_for_the_threads_own_request_waits_for_the_disk_and_no_other_sleep_does() {
    let _guest = Guest::enter();
    let _disk = slow_disk();
    let start = |kind| stage(&format!("incidents {kind} /dev/nullb0"));
    let victims = ["uring", "aio", "aio-poll", "uring-sync"].map(start);
    let twins = [("uring-idle", "idle"), ("ahead", "sleep"), ("timerfd", "sleep")]
        .map(|(kind, cause)| (start(kind), cause));
    let all = Vec::from_iter(victims.iter().chain(twins.iter().map(|(twin, _)| twin)));
    for answer in both_answers_about(&all) {
        for victim in &victims {
            assert_eq!(blame(main_wait(&answer, victim)), "disk nullb0", "{answer:#}");
        }
        for (twin, cause) in &twins {
            assert_eq!(blame(main_wait(&answer, twin)), *cause, "{answer:#}");
            assert_never_blames(&answer, twin, "disk");
        }
    }
    // With nobody named, these sleeps have no stacks. Threads that are alike are listed as one.
    for answer in both_answers("") {
        let is_victim = |tid: &serde_json::Value| victims.iter().any(|it| *tid == it.pid());
        let found = rows(&answer["findings"]).iter().filter(|it| is_victim(&it["tid"]));
        let on_disk = found.filter(|it| blames(it)[0] == "disk nullb0");
        let count: u64 = on_disk.map(|it| 1 + numbers(it, ["similar"])[0]).sum();
        assert_eq!(count, 4, "{answer:#}");
        twins.iter().for_each(|(twin, _)| assert_never_blames(&answer, twin, "disk"));
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_missing_page_is_blamed_on_what_it_comes_from() {
    let _guest = Guest::enter();
    let _disk = slow_disk();
    let _cgroup = tight_cgroup("memory.max", "3M");
    sh("modprobe -d $KERNEL fuse");
    let _keeps_disk_busy = stage("incidents ahead /dev/nullb0");
    let [fuse, fuse_mapped, cold] = ["fuse one", "fuse-mapped other", "mapped /dev/nullb0"]
        .map(|it| stage(&format!("incidents {it}")));
    let cramped = start_in_tight_cgroup("incidents reread /dev/nullb0");
    wait_until("the cgroup is full", || {
        number_after("max", &read("/sys/fs/cgroup/tight/memory.events")) > 0
    });
    for answer in both_answers_about(&[&fuse, &fuse_mapped, &cold, &cramped]) {
        let blamed = [&fuse, &cold, &cramped].map(|job| blame(main_wait(&answer, job)));
        assert_eq!(blamed, ["peer server", "disk nullb0", "memory /tight"], "{answer:#}");
        assert_never_blames(&answer, &fuse, "nullb0");
        assert_never_blames(&answer, &fuse_mapped, "nullb0");
        assert_never_blames(&answer, &cold, "memory");
    }
}
