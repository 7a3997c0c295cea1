//! Cgroups, pressure and kills, against the kernel's own files.

use serde_json::Value;

use crate::support::*;

const TIGHT: &str = "/sys/fs/cgroup/tight";
const COMPUTE: &str = "i=0; while [ $i -lt 10000 ]; do i=$((i+1)); done";

fn cgroup<'a>(report: &'a Report, path: &str) -> &'a Value {
    find(&report["cgroups"], |row| row["path"] == path)
}

fn finish(recording: Job) -> Report {
    recording.finish().succeeded();
    Report::of_file("file")
}

/// The kernel's clock for tasks and the trace's differ a little at each switch.
#[track_caller]
fn assert_cpu_agrees(row: &Value, kernels_ns: u64) {
    let [ours] = numbers(row, ["cpu_ns"]);
    println!("cpu: {ours} ns, and {kernels_ns} by the kernel");
    assert!(ours.abs_diff(kernels_ns) * 20 <= kernels_ns, "{ours}, but {kernels_ns}");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_quota_agrees_with_cpu_stat_and_earlier_work_stays_outside() {
    let _guest = Guest::enter();
    let recording = record_counters("");
    let _cgroup = tight_cgroup("cpu.max", "30000 100000");
    sh(&format!("{COMPUTE}; echo 0 >{TIGHT}/cgroup.procs; {COMPUTE}"));
    let report = finish(recording);

    let (row, stat) = (cgroup(&report, "/tight"), read(format!("{TIGHT}/cpu.stat")));
    let [throttled_ns, runnable_ns] = numbers(row, ["throttled_ns", "runnable_ns"]);
    assert!(throttled_ns > 0);
    assert_eq!(throttled_ns, number_after("throttled_usec", &stat) * 1000);
    assert!(runnable_ns * 10 >= throttled_ns * 8, "{row}");
    assert_cpu_agrees(row, number_after("usage_usec", &stat) * 1000);
    assert_eq!(
        row["cpu_pressure_ns"],
        number_after("total", &read(format!("{TIGHT}/cpu.pressure"))) * 1000
    );
    assert_eq!(row["quota_cpus"], 0.3);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn short_lived_processes_count_for_their_cgroup_and_make_one_row() {
    let _guest = Guest::enter();
    let recording = record_counters("");
    let _cgroup = tight_cgroup("cpu.max", "max");
    sh(&format!(
        "cp /run/bin/workload cc1; echo 0 >{TIGHT}/cgroup.procs; for i in $(seq 100); do ./cc1 wait </dev/null; done"
    ));
    let report = finish(recording);
    let used_ns = number_after("usage_usec", &read(format!("{TIGHT}/cpu.stat"))) * 1000;
    assert_cpu_agrees(cgroup(&report, "/tight"), used_ns);

    let short =
        Vec::from_iter(rows(&report["processes"]).iter().filter(|row| row["name"] == "cc1"));
    assert!(short.iter().all(|row| row["cgroup"] == "/tight" && row["ppid"] == short[0]["ppid"]));
    let grouped = run("tracetop report file --json --group-by name").report();
    let row = find(&grouped["groups"], |row| row["name"] == "cc1");
    assert_eq!(
        numbers(row, ["processes", "cpu_ns"]),
        [100, short.iter().map(|it| numbers(it, ["cpu_ns"])[0]).sum()]
    );
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn children_that_are_started_in_a_cgroup_count_for_it() {
    let _guest = Guest::enter();
    let recording = record_counters("");
    let _cgroup = tight_cgroup("cpu.max", "max");
    sh(&format!("workload start-in {TIGHT} 8"));
    let report = finish(recording);
    let used_ns = number_after("usage_usec", &read(format!("{TIGHT}/cpu.stat"))) * 1000;
    assert_cpu_agrees(cgroup(&report, "/tight"), used_ns);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_live_report_has_each_process_with_its_command_line_parent_and_cgroup() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("memory.max", "64M");
    let job = start_in_tight_cgroup("workload hold 100");
    for options in ["", "--no-trace"] {
        let report = run(&format!("tracetop report --json -d 1s {options}")).report();
        let process = report.process(job.pid());
        assert_eq!([&process["cmdline"], &process["cgroup"]], ["workload", "/tight"]);
        assert_eq!(process["ppid"], std::process::id());
        let row = cgroup(&report, "/tight");
        assert_eq!(numbers(row, ["processes", "cpu_ns", "memory_limit_bytes"]), [1, 0, 64 << 20]);
        assert!((50 << 12..4 << 20).contains(&numbers(row, ["memory_bytes"])[0]), "{row}");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_live_why_of_a_cgroup_explains_its_ordinary_sleeps() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("cpu.max", "max");
    let job = start_in_tight_cgroup("workload ping-pong");
    let answer = run("tracetop why --json -d 1s --cgroup tight").report();
    let finding = find(&answer["findings"], |it| it["tid"] == job.pid());
    find(&finding["causes"], |row| row["cause"] == "peer" && row["by"]["name"] == "workload");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn kills_agree_with_memory_events() {
    let _guest = Guest::enter();
    let recording = record_counters("");
    let _cgroup = tight_cgroup("memory.max", "16M");
    write(format!("{TIGHT}/memory.swap.max"), "0");
    let kill_one = || {
        let job =
            Job::start(&format!("sh -c 'echo 0 >{TIGHT}/cgroup.procs; exec incidents touch'"));
        let pid = job.pid();
        assert_eq!(job.wait().code, None);
        pid
    };
    let victims = [kill_one(), kill_one()];
    let report = finish(recording);

    assert_eq!(number_after("oom_kill", &read(format!("{TIGHT}/memory.events"))), 2);
    assert_eq!(
        [&cgroup(&report, "/tight")["oom_kills"], &cgroup(&report, "/")["oom_kills"]],
        [2, 2]
    );
    assert_eq!(rows(&report["kills"]).len(), 2);
    let log = sh("dmesg | grep 'Killed process'");
    for (kill, pid) in rows(&report["kills"]).iter().zip(victims) {
        assert_eq!([&kill["by"], &kill["cgroup"]], ["oom", "/tight"]);
        assert_eq!(kill["pid"], pid);
        let line = log.lines().rfind(|line| line.contains(&format!("process {pid} "))).unwrap();
        assert_has(line, &format!("({})", kill["name"].as_str().unwrap()));
        let sizes = line
            .split("-rss:")
            .skip(1)
            .map(|rest| rest.split_once("kB").unwrap().0.parse::<u64>().unwrap());
        // The kernel reads the sizes again for its log, and they lag by some pages for each CPU.
        assert!(numbers(kill, ["rss_kb"])[0].abs_diff(sizes.sum()) <= 1024, "{kill} but {line}");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_machines_pressure_lies_between_readings_inside_and_outside_the_run() {
    let _guest = Guest::enter();
    let _disk = slow_disk();
    let totals = || {
        ["cpu", "io"].map(|it| number_after("total", &read(format!("/proc/pressure/{it}"))) * 1000)
    };
    let before = totals();
    let recording = record_counters("");
    let first = totals();
    sh(&format!(
        "for n in 1 2 3 4; do ({COMPUTE}) & done; dd if=/dev/nullb0 of=/dev/null count=40 iflag=direct; wait"
    ));
    let last = totals();
    recording.finish().succeeded();
    let after = totals();
    let report = Report::of_file("file");
    for (index, resource) in ["cpu", "io"].into_iter().enumerate() {
        let [ours] = numbers(&report["pressure"][resource], ["some_ns"]);
        let (least, most) = (last[index] - first[index], after[index] - before[index]);
        println!("{resource}: {ours} ns, between {least} and {most}");
        assert!(least > 0 && (least..=most).contains(&ours));
    }
    let gained = "select cast(max(value) - min(value) as int) from counter join counter_track track \
                  on track.id = track_id where name = 'psi.io.some'";
    expect_in_perfetto(
        "pressure",
        "file",
        &[(gained, numbers(&report["pressure"]["io"], ["some_ns"])[0])],
    );
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn version_1_agrees_with_its_own_files_and_has_the_hybrid_layouts_pressure() {
    let _guest = Guest::enter();
    let _hierarchies = change(
        "echo -cpu >/sys/fs/cgroup/cgroup.subtree_control; mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup
         mkdir cpu unified; mount -t cgroup2 none unified; ln -s cpu cpuacct; until mount -t cgroup -o cpu,cpuacct none cpu; do sleep 0.1; done",
        "cd /sys/fs; until rmdir cgroup/unified/old || [ ! -d cgroup/unified/old ]; do sleep 0.1; done
         until rmdir cgroup/cpu/old || [ ! -d cgroup/cpu/old ]; do sleep 0.1; done
         until grep -qP '^cpu\\t\\d+\\t1\\t' /proc/cgroups; do sleep 0.1; done; umount cgroup/cpu cgroup/unified cgroup
         until echo +cpu >cgroup/cgroup.subtree_control; do sleep 0.1; done",
    );
    let (old, unified) = ("/sys/fs/cgroup/cpu/old", "/sys/fs/cgroup/unified/old");
    let recording = record_counters("");
    sh(&format!(
        "mkdir {old} {unified}; echo 30000 >{old}/cpu.cfs_quota_us
         echo 0 >{unified}/cgroup.procs; echo 0 >{old}/cgroup.procs; {COMPUTE}"
    ));
    let report = finish(recording);
    let row = cgroup(&report, "/old");
    assert!(numbers(row, ["throttled_ns"])[0] > 0);
    assert_eq!(
        row["throttled_ns"],
        number_after("throttled_time", &read(format!("{old}/cpu.stat")))
    );
    assert_cpu_agrees(row, read(format!("{old}/cpuacct.usage")).parse().unwrap());
    let pressure_ns = number_after("total", &read(format!("{unified}/cpu.pressure"))) * 1000;
    assert!(pressure_ns > 0);
    assert_eq!(row["cpu_pressure_ns"], pressure_ns);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_thread_counts_for_its_own_cgroup_and_not_for_its_processs() {
    let _guest = Guest::enter();
    let _cgroups = change(
        "cd /sys/fs/cgroup; mkdir vm vm/emulator vm/vcpu0; cd vm
         echo threaded | tee emulator/cgroup.type >vcpu0/cgroup.type
         echo +cpu >cgroup.subtree_control; echo 30000 100000 >vcpu0/cpu.max",
        "cd /sys/fs/cgroup; until rmdir vm/*/; rmdir vm; do sleep 0.1; done",
    );
    let vm = Job::start(
        "sh -c 'echo 0 >/sys/fs/cgroup/vm/emulator/cgroup.procs
         exec workload spin-in /sys/fs/cgroup/vm/vcpu0'",
    )
    .when_ready();
    let report = finish(record_counters(""));
    let cpu_ns = |path| numbers(cgroup(&report, path), ["cpu_ns"])[0];
    assert!(cpu_ns("/vm/vcpu0") > 10 * cpu_ns("/vm/emulator"), "{}", report["cgroups"]);
    assert_eq!(["/vm/emulator", "/vm/vcpu0"].map(|it| &cgroup(&report, it)["processes"]), [1, 0]);
    for answer in [
        run("tracetop why --json -d 2s --cgroup vcpu0"),
        run("tracetop why file --json --cgroup vcpu0"),
    ] {
        let answer = answer.report();
        let [finding] = rows(&answer["findings"]) else { panic!("{}", answer.0) };
        assert!(finding["pid"] == vm.pid() && finding["tid"] != vm.pid());
        assert_eq!(blames(finding)[0], "quota /vm/vcpu0");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn cgroups_whose_names_are_not_utf8_keep_their_own_figures() {
    let _guest = Guest::enter();
    let names = r#"cd /sys/fs/cgroup; one=$(printf 'caf\351'); other=$(printf 'caf\350')"#;
    let _cgroups = change(
        &format!(
            "{names}; mkdir $one $other; echo 30000 >$one/cpu.max; echo 60000 >$other/cpu.max"
        ),
        &format!(
            "{names}; until rmdir $one; do sleep 0.1; done; until rmdir $other; do sleep 0.1; done"
        ),
    );
    let listed = Job::start("workload wait").when_ready();
    sh(&format!("{names}; echo {} >$other/cgroup.procs", listed.pid()));
    let recording = record_counters("");
    sh(&format!("{names}; echo 0 >$one/cgroup.procs; {COMPUTE}"));
    let report = finish(recording);
    let [one, other] = [r"/caf\xe9", r"/caf\xe8"].map(|path| cgroup(&report, path));
    assert_eq!([&one["quota_cpus"], &other["quota_cpus"]], [0.3, 0.6]);
    assert!(numbers(one, ["cpu_ns", "throttled_ns"]).iter().all(|&ns| ns > 0), "{one}");
    assert_eq!(numbers(other, ["processes", "throttled_ns"]), [1, 0]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn in_a_container_it_says_that_it_cannot_tell_cgroups() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("cpu.max", "max");
    for namespaces in ["--cgroup", "--cgroup --pid --fork --mount-proc"] {
        let script = format!(
            "echo 0 >{TIGHT}/cgroup.procs; unshare {namespaces} tracetop report --json -d 1s"
        );
        let report = run(&script).report();
        assert_eq!(rows(&report["cgroups"]).len(), 0);
        assert!(rows(&report["processes"]).iter().all(|row| row["cgroup"].is_null()));
        assert_has(&report["warnings"].to_string(), "cgroups");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn among_a_thousand_the_throttled_one_is_shown_and_explained() {
    let _guest = Guest::enter();
    let _crowd = change(
        "cd /sys/fs/cgroup; mkdir crowd; cd crowd; seq 1000 | xargs mkdir",
        "cd /sys/fs/cgroup/crowd; seq 1000 | xargs rmdir; rmdir ../crowd",
    );
    let _cgroup = tight_cgroup("cpu.max", "20000 100000");
    let _job = start_in_tight_cgroup("workload spin");
    let mut pty = dashboard("");
    pty.wait_for("9 Cgroups");
    pty.send("9/tight\r");
    wait_for_line(&mut pty, &["tight", "20%", "KiB"]);
    pty.send("\r");
    wait_for_line(&mut pty, &["Processes in tight"]);
    pty.wait_for("workload");
    pty.send("\x7fy");
    pty.wait_for("throttled by the CPU quota of cgroup /tight");
    quit(pty);
}
