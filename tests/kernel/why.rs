//! Staged incidents, each explained live and from its recording.

mod stacks;
mod storage;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

fn stage(command: &str) -> Job {
    Job::start(command).when_ready()
}

fn detail_of(finding: &Value, cause: &str) -> String {
    find(&finding["causes"], |row| row["cause"] == cause)["detail"].to_string()
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_nicer_thread_loses_its_cpu_to_a_hog() {
    let _guest = Guest::enter();
    let _hog = stage("taskset -c 1 nice -n -10 incidents hog");
    let victim = stage("taskset -c 1 nice -n 10 incidents tick");
    for finding in assert_blames(&victim, &["cpu hog", "running"]) {
        assert_has(&detail_of(&finding, "cpu"), "nice -10 against 10; affinity: only CPU 1");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_victim_of_many_hogs_is_found_unasked() {
    let _guest = Guest::enter();
    let _hogs = [(); 5].map(|()| stage("taskset -c 1 incidents hog"));
    assert_found_unasked(&stage("taskset -c 1 nice -n 10 incidents tick"), "cpu hog");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_real_time_loop_starves_a_thread() {
    let _guest = Guest::enter();
    let victim = stage("taskset -c 1 incidents tick");
    let _hog = stage("taskset -c 1 chrt --fifo 50 incidents hog");
    for finding in assert_blames(&victim, &["cpu hog", "running"]) {
        assert_has(&detail_of(&finding, "cpu"), "real-time priority 50");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_quota_is_told_from_a_wait_for_a_cpu() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("cpu.max", "10000 100000");
    let victim = start_in_tight_cgroup("taskset -c 1 incidents hog");
    assert_blames(&victim, &["quota /tight"]);
    assert_found_unasked(&victim, "quota /tight");
    // Whoever has the CPU while the cgroup is throttled is a bystander.
    let _bystander = stage("taskset -c 1 workload spin");
    assert_blames(&victim, &["quota /tight"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_quota_that_a_command_sets_up_for_itself_is_found() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("cgroup.subtree_control", "+cpu");
    let script = "cd /sys/fs/cgroup/tight; mkdir job; echo 10000 100000 >job/cpu.max; \
                  echo $$ >job/cgroup.procs; exec incidents hog";
    let answer = run(&format!("tracetop why --json -d 4s -- busybox sh -c '{script}'")).report();
    wait_until("it has ended", || run("rmdir /sys/fs/cgroup/tight/job").code == Some(0));
    assert_eq!(blames(&answer["findings"][0]), ["quota /tight/job"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_quota_that_comes_and_goes_between_two_readings_is_found() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("cpu.max", "max");
    let victim = start_in_tight_cgroup("incidents tick");
    let pid = victim.pid();
    let recorder = Job::trace(&format!("tracetop record -o brief.pftrace --pid {pid}"));
    wait_until("the cgroups have been read", || {
        run("tracetop report brief.pftrace --json").out.contains("/tight")
    });
    recorder.while_stopped(|| {
        write("/sys/fs/cgroup/tight/cpu.max", "10000 200000");
        wait_until("it has been throttled", || {
            number_after("throttled_usec", &read("/sys/fs/cgroup/tight/cpu.stat")) > 500_000
        });
        write("/sys/fs/cgroup/tight/cpu.max", "max");
        drop(victim);
    });
    recorder.end_with(Signal::SIGINT).succeeded();
    let answer = run(&format!("tracetop why brief.pftrace --json --pid {pid}")).report();
    assert_eq!(blames(&answer["findings"][0]), ["quota /tight"], "{:#}", answer.0);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_quota_that_is_not_met_is_not_blamed() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("cpu.max", "90000 100000");
    let _hog = stage("taskset -c 1 nice -n -10 incidents hog");
    assert_blames(&start_in_tight_cgroup("taskset -c 1 incidents tick"), &["cpu hog", "running"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn fsync_waits_for_a_slow_disk() {
    let _guest = Guest::enter();
    let _disk = slow_file_system();
    let victim = stage("incidents fsync /run/slow/file");
    for finding in assert_blames(&victim, &["disk nullb0"]) {
        assert_has(&detail_of(&finding, "disk"), "fsync");
    }
    let in_fsync =
        "select count(*) > 5 from thread_state where blocked_function like '%ext4_sync_file%'";
    expect_in_perfetto("fsync", "why.pftrace", &[(in_fsync, 1)]);
    assert_has_no_address("why.pftrace", "ext4_sync_file");
    assert_found_unasked(&victim, "disk nullb0");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_direct_read_waits_for_a_slow_disk() {
    let _guest = Guest::enter();
    let _disk = slow_disk();
    assert_blames(&stage("incidents read /dev/nullb0"), &["disk nullb0"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_cgroup_at_its_memory_limit_reclaims() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("memory.max", "16M");
    // Otherwise, on a busy host, it may wait longer behind tracetop than it reclaims.
    write("/sys/fs/cgroup/tight/cpu.weight", "10000");
    let victim = start_in_tight_cgroup("taskset -c 1 incidents touch");
    for answer in both_answers_about(&[&victim]) {
        assert_eq!(blame(main_wait(&answer, &victim)), "memory /tight", "{answer:#}");
    }
    assert_found_unasked(&victim, "memory /tight");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_cgroup_over_memory_high_is_throttled() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("memory.high", "16M");
    write("/sys/fs/cgroup/tight/memory.swap.max", "0");
    assert_blames(&start_in_tight_cgroup("incidents touch"), &["memory /tight"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_mutex_is_kept_by_a_thread_that_sleeps() {
    let _guest = Guest::enter();
    assert_blames(&stage("incidents mutex"), &["lock holder", "sleep"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_semaphore_is_kept_by_a_thread_that_computes() {
    let _guest = Guest::enter();
    assert_blames(&stage("incidents semaphore"), &["lock holder", "running"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_file_lock_is_kept_by_another_process() {
    let _guest = Guest::enter();
    assert_blames(&stage("incidents flock lock"), &["lock holder", "sleep"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_kernel_lock_is_kept_through_a_write() {
    let _guest = Guest::enter();
    let _disk = slow_file_system();
    assert_blames(&stage("incidents inode /run/slow/file"), &["lock holder", "disk nullb0"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_chain_leads_from_a_lock_through_a_server_to_a_disk() {
    let _guest = Guest::enter();
    let _disk = slow_file_system();
    let victim = stage("incidents chain /run/slow/file");
    assert_blames(&victim, &["lock holder", "peer server", "disk nullb0"]);
    let text = sh("tracetop why why.pftrace --pid victim");
    assert_has(&text, "└ server was waiting for disk nullb0 (fsync)");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_chain_leads_from_a_pipe_through_its_writer_to_a_hog() {
    let _guest = Guest::enter();
    let _hog = stage("taskset -c 1 nice -n -8 incidents hog");
    let victim = stage("taskset -c 1 incidents pipe");
    sh(&format!("taskset -p -c 0 {}", victim.pid()));
    assert_blames(&victim, &["peer writer", "cpu hog", "running"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_parent_waits_for_its_children() {
    let _guest = Guest::enter();
    assert_blames(&stage("incidents children"), &["peer child", "running"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn soft_interrupts_take_a_threads_time() {
    let _guest = Guest::enter();
    let victim = stage("taskset -c 1 incidents flood");
    for finding in both_findings(&victim) {
        assert_eq!(
            blame(find(&finding["causes"], |row| row["cause"] == "interrupt")),
            "interrupt NET_RX"
        );
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_stopped_and_a_frozen_process_are_stopped() {
    let _guest = Guest::enter();
    let signalled = stage("incidents tick");
    signalled.signal(Signal::SIGSTOP);
    wait_until_stuck_in(&signalled, "do_signal_stop");
    assert_blames(&signalled, &["stopped"]);

    let _cgroup = tight_cgroup("cgroup.freeze", "0");
    let frozen = start_in_tight_cgroup("incidents tick");
    write("/sys/fs/cgroup/tight/cgroup.freeze", "1");
    wait_until_stuck_in(&frozen, "get_signal");
    assert_blames(&frozen, &["stopped"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_deadlock_on_mutexes_is_a_lock_that_nobody_is_blamed_for() {
    let _guest = Guest::enter();
    let victim = stage("incidents deadlock");
    wait_until_stuck_in(&victim, "futex");
    for finding in assert_blames(&victim, &["lock"]) {
        assert_eq!(finding["lost_ns"], finding["duration_ns"]);
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_deadlock_on_file_locks_comes_back_to_its_victim() {
    let _guest = Guest::enter();
    let victim = stage("incidents crossed lock");
    wait_until("both wait", || read("/proc/locks").matches("->").count() == 2);
    assert_blames(&victim, &["lock other", "lock victim"]);
    assert_has(&sh("tracetop why why.pftrace --pid victim"), "a deadlock");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn an_idle_pool_and_a_timer_blame_nobody() {
    let _guest = Guest::enter();
    let pool = stage("incidents pool");
    for answer in both_answers(&format!("--pid {}", pool.pid())) {
        assert_eq!(rows(&answer["findings"]).len(), 8);
        for finding in rows(&answer["findings"]) {
            let wanted = if finding["tid"] == pool.pid() { "sleep" } else { "idle" };
            assert_eq!(blame(&finding["causes"][0]), wanted, "{finding:#}");
            assert!(
                rows(&finding["causes"]).iter().all(|row| row["cause"] != "lock"),
                "{finding:#}"
            );
        }
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_calm_machine_says_so_in_one_line() {
    let _guest = Guest::enter();
    let _pool = stage("incidents pool");
    // The emulator's host may hold a CPU up at any time, which is then a true finding.
    wait_until("it is calm", || {
        let text = sh("tracetop why -d 1s");
        text.starts_with("Calm") && text.lines().count() == 1
    });
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_command_is_explained_with_its_children_and_nothing_else() {
    let _guest = Guest::enter();
    let _other = stage("incidents tick");
    let answer = run("tracetop why --json -- busybox sh -c 'busybox sleep 1; true'").report();
    let causes = rows(&answer["findings"]).iter().map(|finding| rows(&finding["causes"]));
    let has = |causes: &[Value], wanted| causes.iter().any(|row| blame(row) == wanted);
    assert_eq!(
        Vec::from_iter(causes.map(|it| [has(it, "peer busybox"), has(it, "sleep")])),
        [[true, false], [false, true]]
    );
    run("tracetop why --pid victom -d 100ms").failed_saying("did you mean `victim`");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_trigger_explains_its_hit() {
    let _guest = Guest::enter();
    let _disk = slow_disk();
    let _victim = stage("incidents read /dev/nullb0");
    let said = run("tracetop record -o file --when 'blocked>15ms' --pid victim --after 0s")
        .succeeded()
        .err;
    assert_has(&said, "waiting for disk nullb0");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_thread_opens_in_the_dashboard_and_a_saved_file_agrees() {
    let _guest = Guest::enter();
    let victim = stage("incidents mutex");
    let mut pty = dashboard("");
    pty.send("5/victim\r");
    wait_for_line(&mut pty, &["victim", &victim.pid().to_string()]);
    pty.send("y");
    wait_for_line(&mut pty, &["waiting for a lock (mutex) that victim/holder"]);
    pty.send("s");
    wait_for_line(&mut pty, &["saved"]);
    quit(pty);
    assert_has(&sh("tracetop why tracetop-*.pftrace --pid victim"), "that victim/holder");
}
