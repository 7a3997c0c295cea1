//! Locks, pauses and idle pools of Go, the JVM, Python, node, musl and Rust, and a build's slow step.

use super::*;

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_go_server_with_a_contended_mutex_is_slow_while_its_threads_idle() {
    let _guest = Guest::enter();
    let staged = Staged::new("go", "sick");
    // Otherwise, on a busy host, it may truly lose more time behind tracetop's threads.
    write("/sys/fs/cgroup/staged/cpu.weight", "10000");
    for answer in staged.about_victim() {
        assert_says(&answer, "held_up", &["Answers at 127.0.0.1:8081 take", "inside its runtime"]);
        assert!(numbers(&answer["responses"], ["p50_ns"])[0] > 200_000_000, "{answer:#}");
    }
    drop(staged);
    assert_twin_blames_nobody("go");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn healthy_pools_and_a_join_are_idle() {
    let _guest = Guest::enter();
    ["pool-glibc", "pool-musl", "pool-rust", "executor"]
        .into_iter()
        .for_each(assert_twin_blames_nobody);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_monitor_is_blamed_on_its_holder_and_not_on_fellow_victims() {
    let _guest = Guest::enter();
    for answer in Staged::new("monitor", "sick").about_victim() {
        let clerks = rows(&answer["findings"])
            .iter()
            .filter(|it| it["thread"].as_str().unwrap().starts_with("clerk"));
        assert_eq!(
            Vec::from_iter(clerks.map(|it| blame(&it["causes"][0]))),
            ["lock indexer"; 4],
            "{answer:#}"
        );
        assert_says(&answer, "held_up", &["3 threads like it", "monitor", "indexer"]);
    }
    assert_twin_blames_nobody("monitor");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_collection_is_a_cause_of_its_own() {
    let _guest = Guest::enter();
    for answer in Staged::new("gc", "sick").about_victim() {
        assert_says(&answer, "held_up", &["clerk-0", "garbage collection"]);
    }
    assert_twin_blames_nobody("gc");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn sqlite_sleeps_for_a_lock_that_another_process_holds() {
    let _guest = Guest::enter();
    let staged = Staged::new("sqlite", "sick");
    // Before Linux 5.14, /proc does not give the inodes of a process's files.
    let has_inodes = read("/proc/self/fdinfo/0").contains("ino:");
    for answer in staged.about_victim() {
        assert_says(&answer, "held_up", &["SQLite"]);
        assert_eq!(
            largest(&answer, "lock")["by"]["pid"].as_u64(),
            has_inodes.then(|| staged.pid("culprit")),
            "{answer:#}"
        );
    }
    drop(staged);
    assert_twin_blames_nobody("sqlite");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_gil_is_one_lock() {
    let _guest = Guest::enter();
    for answer in Staged::new("gil", "sick").about_victim() {
        assert_says(&answer, "held_up", &["GIL"]);
        for finding in &rows(&answer["findings"])[..3] {
            let locks = Vec::from_iter(
                rows(&finding["causes"]).iter().filter(|row| row["cause"] == "lock"),
            );
            let all_ns: u64 = locks.iter().copied().map(ns).sum();
            assert!(locks[0]["detail"] == "GIL" && ns(locks[0]) > all_ns / 10 * 8, "{answer:#}");
        }
    }
    assert_twin_blames_nobody("gil");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn node_with_a_long_handler_is_busy_and_meets_a_trigger() {
    let _guest = Guest::enter();
    let wait = |staged: &Staged, limit, time| {
        let pid = staged.pid("victim");
        let trigger = format!("--when 'running>{limit}' --after 0 --pid {pid}");
        run(&format!("tracetop record -o hit.pftrace --force {trigger} -d {time}")).succeeded().err
    };
    let _maps = change("mount -t tmpfs maps /tmp", "umount -l /tmp");
    let staged = Staged::new("node", "sick");
    // Samples are dropped while node's symbols are read, which on a busy host can take the whole run.
    let has_samples = |answer: &Value| {
        let stretch = &answer["findings"][0]["longest_stretch"];
        let sampled: u64 = rows(&stretch["functions"]).iter().map(ns).sum();
        sampled * 2 > numbers(stretch, ["cpu_ns"])[0]
    };
    let mut runs = (0..5).flat_map(|_| staged.about_victim().into_iter().enumerate());
    let mut sampled = [None, None];
    while sampled.contains(&None) {
        let (kind, answer) = runs.next().expect("no run sampled the long handler");
        assert_says(&answer, "busy", &["without a pause"]);
        if has_samples(&answer) {
            sampled[kind] = Some(answer);
        }
    }
    for answer in sampled.into_iter().flatten() {
        assert_says(&answer, "busy", &["renderReport"]);
        let stretches = rows(&answer["findings"])
            .iter()
            .map(|it| it["longest_stretch"]["duration_ns"].as_u64());
        assert!(stretches.max().flatten() > Some(590_000_000), "{answer:#}");
    }
    assert_has(&wait(&staged, "500ms", "60s"), "hit: running took");
    drop(staged);
    let twin = Staged::new("node", "well");
    // Under emulation even a healthy node now and then works for 300 ms at a time, and for longer on
    // a busy host. So it may truly be busy at first, and is held to a limit that only a hang can pass.
    assert_all_blame_nobody(|| {
        let mut answers = twin.about_victim();
        wait_until("it is not busy", || {
            let is_busy = answers.iter().any(|it| it["verdict"] == "busy");
            if is_busy {
                answers = twin.about_victim();
            }
            !is_busy
        });
        answers
    });
    let said = wait(&twin, "2500ms", "4s");
    assert!(!said.contains("hit:"), "{said}");
    let _hangs = Job::start("curl -s --rate 12/m 'http://127.0.0.1:8082/hang/[1-100]'");
    assert_has(&wait(&twin, "2500ms", "60s"), "hit: running");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_build_is_explained_by_the_path_that_set_its_time() {
    let _guest = Guest::enter();
    let makefile = "all: link\nlink: slow a b c d e\n\tsleep 0.5\nslow: first\n\ttimeout 3 sha256sum /dev/zero || true\n\
                    first:\n\tsleep 0.5\na b c d e:\n\ttail -f /dev/null --pid=999999 -s 0.2\n";
    std::fs::write("Makefile", makefile).unwrap();
    let live = run("tracetop why --json -- make -sj4").report().0;
    sh("tracetop record -o make.pftrace -- make -sj4");
    for answer in [live, run("tracetop why make.pftrace --json --pid make").report().0] {
        let long_steps = rows(&answer["path"])
            .iter()
            .filter(|it| numbers(it, ["duration_ns"])[0] >= 500_000_000);
        let names = long_steps
            .map(|step| step["process"].as_str().unwrap())
            .filter(|it| !["make", "sh", "timeout", "tail"].contains(it));
        assert_eq!(Vec::from_iter(names), ["sleep", "sha256sum", "sleep"], "{answer:#}");
        assert_says(&answer, "busy", &["make took", "sha256sum"]);
    }
    assert!(sh("tracetop why make.pftrace --pid make").lines().count() <= 24);
    std::fs::write("Makefile", "nap:\n\tsleep 4\n").unwrap();
    let twin = run("tracetop why --json -- make -s nap").report().0;
    assert_says(&twin, "busy", &["sleep", "asleep on its own timer"]);
}
