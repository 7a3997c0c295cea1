//! Kills for memory, by the kernel and by the daemons that act before it.

use serde_json::Value;

use crate::support::*;

const TIGHT: &str = "/sys/fs/cgroup/tight";

/// The victim and the killer of each, in the order of the victims' ids.
fn kills(report: &Report) -> Vec<(u64, &str)> {
    let kill = |row| (numbers(row, ["pid"])[0], Value::as_str(&row["by"]).unwrap());
    let mut kills = Vec::from_iter(rows(&report["kills"]).iter().map(kill));
    kills.sort_unstable();
    kills
}

fn kills_in(report: &Report, cgroup: &str) -> u64 {
    numbers(find(&report["cgroups"], |row| row["path"] == cgroup), ["oom_kills"])[0]
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_group_kill_counts_each_process_once() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("memory.max", "16M");
    write(format!("{TIGHT}/memory.swap.max"), "0");
    write(format!("{TIGHT}/memory.oom.group"), "1");
    let recording = record_counters("");
    let _others = [(); 2].map(|()| start_in_tight_cgroup("workload wait"));
    run(&format!("echo 0 >{TIGHT}/cgroup.procs; exec incidents touch"));
    recording.finish().succeeded();
    let report = Report::of_file("file");
    assert_eq!(kills(&report).len(), 3, "{}", report["kills"]);
    assert_eq!([kills_in(&report, "/tight"), kills_in(&report, "/")], [3, 3]);
}

/// systemd-oomd needs systemd, so a shell of its name stands in, and writes the file that it writes.
#[test]
#[ignore = "needs tests/kernel/run"]
fn earlyoom_and_systemd_oomd_kill_and_a_users_signal_does_not() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("memory.max", "max");
    sh("cp /run/bin/workload greedy; cp /bin/sh systemd-oomd");
    let recording = record_counters("");
    let mut watcher = Job::trace("tracetop record -o hit --when oom --repeat 0 --after 0");

    let [asked, killed] = [(); 2].map(|()| Job::start("workload wait").when_ready());
    sh(&format!("kill {}; kill -9 {}", asked.pid(), killed.pid()));
    let in_cgroup = start_in_tight_cgroup("workload wait");
    sh(&format!("./systemd-oomd -c 'echo 1 >{TIGHT}/cgroup.kill'"));
    watcher.wait_for("the systemd-oomd daemon chose workload");

    // Memory always counts as short. As an ordinary user, earlyoom may kill only `greedy`.
    let mut greedy = Job::start(&format!("{AS_VISITOR} ./greedy wait")).when_ready();
    write(format!("/proc/{}/oom_score_adj", greedy.pid()), "1000");
    let daemon =
        Job::start(&format!("{AS_VISITOR} earlyoom -m 99,1 -s 100,1 -r 0 --avoid earlyoom"));
    wait_until("earlyoom has killed it", || !greedy.is_running());
    drop(daemon);
    watcher.wait_for("the earlyoom daemon chose greedy");
    watcher.finish().succeeded();

    recording.finish().succeeded();
    let report = Report::of_file("file");
    let wanted = [(in_cgroup.pid().into(), "systemd-oomd"), (greedy.pid().into(), "earlyoom")];
    assert_eq!(kills(&report), wanted);
    assert_eq!([kills_in(&report, "/tight"), kills_in(&report, "/")], [1, 2]);
    let signals = sh("tracetop events file -e signal/signal_generate");
    assert!(
        signals.lines().all(|line| line.contains("sig=9") || line.contains("sig=15")),
        "{signals}"
    );
}
