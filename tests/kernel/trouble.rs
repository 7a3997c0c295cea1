//! Machines that have no memory left, or a CPU that one thread keeps to itself.

use std::path::Path;

use nix::sys::signal::Signal;

use crate::support::*;

const GROUP: &str = "/sys/fs/cgroup/crowded";
const RT_RUNTIME: &str = "/proc/sys/kernel/sched_rt_runtime_us";
const FAIR_RUNTIME: &str = "/run/debugfs/sched/fair_server/cpu1/runtime";

fn status_kb(pid: u32, key: &str) -> u64 {
    let status = read(format!("/proc/{pid}/status"));
    let value = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    value.trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_oom_killer_takes_the_commands_small_processes_and_not_us() {
    let _guest = Guest::enter();
    let limits = format!("echo 24M >{GROUP}/memory.max; echo 0 >{GROUP}/memory.swap.max");
    let _group = change(
        &format!("mkdir {GROUP}; {limits}"),
        &format!("until rmdir {GROUP}; do sleep 0.1; done"),
    );
    let traced = "exec tracetop report --json -e mark_victim -- workload crowd";
    let report = run(&format!("echo 0 >{GROUP}/cgroup.procs; {traced}")).report();
    assert!(report.count("oom/mark_victim") > 0);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn only_a_live_run_is_protected_and_its_command_is_not() {
    let _guest = Guest::enter();
    let protection =
        |pid: u32| (read(format!("/proc/{pid}/oom_score_adj")), status_kb(pid, "VmLck:") > 0);
    let command = "sh -c 'echo $$ >command; exec workload wait'";
    let job =
        Job::start(&format!("choom -n 7 -- tracetop record -o file -- {command}")).when_ready();
    let command_pid = read("command").parse().unwrap();
    assert_eq!(protection(job.pid()), ("-999".into(), true));
    assert_eq!(protection(command_pid), ("7".into(), false));
    // Locking has brought in nothing that was not used, such as the threads' whole stacks.
    assert!(status_kb(job.pid(), "VmRSS:") * 4 < status_kb(job.pid(), "VmSize:"));
    let nice = |pid: u32| read(format!("/proc/{pid}/stat")).split(' ').nth(18).map(String::from);
    assert_eq!([nice(job.pid()), nice(command_pid)], [Some("0".into()), Some("0".into())]);
    let limits = |pid: u32| read(format!("/proc/{pid}/limits"));
    assert_eq!(limits(command_pid), limits(std::process::id()));
    job.finish().succeeded();

    // A user's limit on locked memory would make allocations fail.
    let user = Job::trace(&format!("{AS_VISITOR} tracetop report"));
    assert_eq!(protection(user.pid()), ("0".into(), false));
    user.finish().succeeded();

    sh("mkfifo pipe");
    let _feeder = Job::start("cat file - >pipe");
    let mut replay = Job::start("tracetop events - <pipe");
    replay.wait_for("sched_switch");
    assert_eq!(protection(replay.pid()), ("0".into(), false));
}

/// A real-time loop on CPU 1 that the kernel never interrupts for an ordinary thread.
struct Hog {
    _job: Job,
    _settings: Undo,
}

impl Hog {
    fn start() -> Self {
        sh("mkdir -p /run/debugfs; mount -t debugfs none /run/debugfs");
        let mut files = vec![(RT_RUNTIME, "-1")];
        // From Linux 6.12.
        files.extend(Path::new(FAIR_RUNTIME).exists().then_some((FAIR_RUNTIME, "0")));
        let set: String = files.iter().map(|(file, new)| format!("echo {new} >{file}; ")).collect();
        let undo: String =
            files.iter().map(|(file, _)| format!("echo {} >{file}; ", read(file))).collect();
        let settings = change(&set, &format!("{undo} umount /run/debugfs"));
        let job = Job::start("taskset -c 1 chrt --fifo 50 workload spin").when_ready();
        Self { _job: job, _settings: settings }
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_run_starts_and_ends_beside_a_real_time_loop() {
    let guest = Guest::enter();
    // There, removing an instance waits for an RCU grace period, which such a loop holds up.
    if read("/proc/sys/kernel/osrelease").starts_with("6.1.") {
        return;
    }
    let earlier = Job::trace("tracetop report --json");
    let _hog = Hog::start();
    assert!(earlier.finish().report().count(SWITCH) > 0);

    let report = run("tracetop report --json -d 300ms").report();
    guest.assert_unchanged();
    assert_has(&report["warnings"].to_string(), "keeps all others off CPU 1");
    let hog = find(&report["processes"], |row| row["name"] == "workload");
    assert!(numbers(hog, ["cpu_ns"])[0] > 0);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn starting_takes_no_cpu_from_a_real_time_thread() {
    let _guest = Guest::enter();
    let victim = Job::start("taskset -c 1 chrt --fifo 50 incidents hog").when_ready();
    sh("tracetop record -o start.pftrace -d 300ms");
    let switches = sh("tracetop events start.pftrace --json -e sched_switch");
    let ours =
        Vec::from_iter(switches.lines().filter(|it| it.contains(r#""next_comm":"tracetop"#)));
    assert!(!ours.is_empty(), "{switches}");
    assert_eq!(ours.iter().find(|it| !it.contains(r#""next_prio":120"#)), None);
    assert!(numbers(Report::of_file("start.pftrace").process(victim.pid()), ["cpu_ns"])[0] > 0);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn where_the_kernel_must_wait_for_a_cpu_we_say_so() {
    let _guest = Guest::enter();
    let mut job = Job::trace("tracetop report --top-level");
    let hog = Hog::start();
    // Only resizing gives the top-level buffer back as it was.
    job.signal(Signal::SIGINT);
    job.wait_for("waiting for the kernel, as a thread keeps all others off CPU 1");
    drop(hog);
    job.wait().succeeded();
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_process_whose_mmap_lock_is_stuck_holds_up_no_run() {
    let _guest = Guest::enter();
    let _file_system = slow_file_system();
    let stuck = Job::start("incidents remap /run/slow/mapped").when_ready();
    let has_memory = || {
        let report = run(&format!("tracetop report --json -d 1s --pid {}", stuck.pid()));
        !report.report().process(stuck.pid())["memory"]["pss_kb"].is_null()
    };
    // The writer's fault waits for a frozen file system, and the mapper takes the lock behind it. A
    // freeze may instead catch the writer where it holds no lock.
    let is_stuck =
        || run(&format!("timeout -s KILL 3 cat /proc/{}/smaps", stuck.pid())).code != Some(0);
    let mut frozen = None;
    wait_until("its mappings can't be read", || {
        frozen = None;
        frozen = Some(change("fsfreeze -f /run/slow", "fsfreeze -u /run/slow"));
        run("sleep 0.5");
        is_stuck()
    });
    assert!(!has_memory());
    drop(frozen);
    wait_until("its memory is read", has_memory);
}
