//! `record --repeat` and `metrics`, which run with nobody watching.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;

use crate::support::*;

const TIGHT: &str = "/sys/fs/cgroup/tight";

fn why(file: &str) -> Report {
    run(&format!("tracetop why {file} --json")).report()
}

fn main_blame(file: &str) -> String {
    blames(find(&why(file)["findings"], |it| it["thread"] == "victim")).remove(0)
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn three_incidents_make_three_files_that_why_explains() {
    let _guest = Guest::enter();
    let _disk = slow_disk();
    sh(
        "cd /sys/kernel/config/nullb/nullb0; echo 0 >power; echo 400000000 >completion_nsec; echo 1 >power",
    );
    let _cgroup = tight_cgroup("memory.max", "16M");
    write(format!("{TIGHT}/memory.swap.max"), "0");
    let triggers = "--when 'disk>100ms' --when 'runqueue>700ms' --when oom --pid victim";
    let mut recorder = Job::trace(&format!(
        "tracetop record -o stall.pftrace --repeat 3 --after 3s --cooldown 0 {triggers}"
    ));

    sh("cp /bin/dd victim; ./victim if=/dev/nullb0 of=/dev/null count=1 iflag=direct");
    recorder.wait_for("stall-1.pftrace: ");

    let throttled = start_in_tight_cgroup("incidents tick");
    write(format!("{TIGHT}/cpu.max"), "10000 1000000");
    wait_until("it has been hit", || fs::exists("stall-2.pftrace").unwrap());
    write(format!("{TIGHT}/cpu.max"), "max");
    drop(throttled);
    recorder.wait_for("stall-2.pftrace: ");

    run(&format!("echo 0 >{TIGHT}/cgroup.procs; exec incidents touch"));
    let lines = recorder.wait().succeeded().out;
    println!("{lines}");
    let causes = [
        "waiting for disk nullb0",
        "throttled by the CPU quota of cgroup /tight",
        "in tight; it was at the limit of cgroup /tight",
    ];
    assert_eq!(lines.lines().count(), 3);
    lines.lines().zip(causes).for_each(|(line, cause)| assert_has(line, cause));

    assert_eq!(main_blame("stall-1.pftrace"), "disk nullb0");
    assert_eq!(main_blame("stall-2.pftrace"), "quota /tight");
    let answer = why("stall-3.pftrace");
    assert_eq!([&answer["kills"][0]["name"], &answer["kills"][0]["cgroup"]], ["victim", "/tight"]);
    let last_second = find(&answer["findings"], |it| it["pid"] == answer["kills"][0]["pid"]);
    find(&last_second["causes"], |row| blame(row) == "memory /tight");
    expect_in_perfetto(
        "second-incident",
        "stall-2.pftrace",
        &[("select count(*) > 0 from sched", 1)],
    );
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_full_disk_keeps_the_earlier_files_and_says_so() {
    let _guest = Guest::enter();
    let _disk = small_disk();
    let mut recorder = Job::trace(
        "tracetop record -o small/f --when 'reclaim>50ms' --repeat 3 --after 0 --cooldown 0",
    );
    fire("mm 4 1 71000 71000");
    recorder.wait_for("small/f-1: ");
    let first = fs::read("small/f-1").unwrap();
    fill_small_disk();
    fire("mm 4 1 72000 72000");
    let ended = recorder.wait();
    ended.failed_saying(
        "stopped at incident 2, and the earlier files are whole: cannot write small/f-2",
    );
    ended.failed_saying("free some space");
    assert_eq!(names_in("small"), ["f-1", "filler"]);
    assert_eq!(fs::read("small/f-1").unwrap(), first);
    assert_eq!(Report::of_file("small/f-1")["hit"]["what"], "reclaim");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn on_a_full_disk_keep_newest_gives_up_the_oldest_incident_and_goes_on() {
    let _guest = Guest::enter();
    let _disk = small_disk();
    let mut recorder = Job::trace(&format!(
        "tracetop record -o small/f {ONLY_VENDOR} --when 'reclaim>50ms' --repeat 3 --after 0 --cooldown 0 --keep-newest"
    ));
    for number in 1..=3 {
        if number == 3 {
            fill_small_disk();
        }
        fire("mm 4 1 71000 71000");
        recorder.wait_for(&format!("small/f-{number}: "));
    }
    recorder.wait().succeeded();
    assert!(!fs::exists("small/f-1").unwrap() && fs::exists("small/filler").unwrap());
    assert_eq!(Report::of_file("small/f-3")["hit"]["what"], "reclaim");
}

fn metric(file: &str, series: &str) -> Option<f64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines()
        .find_map(|line| line.strip_prefix("tracetop_")?.strip_prefix(series)?.trim().parse().ok())
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_metrics_file_is_kept_current_through_a_full_disk_with_no_socket() {
    let _guest = Guest::enter();
    let _disk = small_disk();
    let file = "small/tracetop.prom";
    let mut exporter = Job::start(&format!("tracetop metrics -o {file} --every 1s"));
    wait_until("there have been readings", || {
        metric(file, r#"pressure_some_seconds_total{resource="io"}"#).is_some()
    });
    assert_eq!(metric(file, "running"), Some(1.0));
    assert_eq!(fs::metadata(file).unwrap().mode() & 0o777, 0o644);
    // `ls` fails if a file is closed while it lists them.
    let files = run(&format!("ls -l /proc/{}/fd", exporter.pid())).out;
    assert!(files.contains("trace_pipe_raw") && !files.contains("socket:"), "{files}");

    let _cgroup = tight_cgroup("cpu.max", "20000 100000");
    let hog = start_in_tight_cgroup("workload spin");
    let lost = r#"lost_seconds_total{cgroup="/tight",name="tight",cause="quota"}"#;
    wait_until("it has lost time", || metric(file, lost) > Some(3.0));
    drop(hog);

    fill_small_disk();
    exporter.wait_for("it is stale until a write succeeds");
    assert!(metric(file, lost) > Some(3.0));
    fs::remove_file("small/filler").unwrap();
    exporter.end_with(Signal::SIGTERM).succeeded();
    assert_eq!(metric(file, "running"), Some(0.0));
    assert_eq!(names_in("small"), ["tracetop.prom"]);
    let throttled = number_after("throttled_usec", &read(format!("{TIGHT}/cpu.stat"))) as f64 / 1e6;
    let ours =
        metric(file, r#"cgroup_throttled_seconds_total{cgroup="/tight",name="tight"}"#).unwrap();
    let lost = metric(file, lost).unwrap();
    println!("throttled for {throttled} s by the kernel, {ours} s by us, and {lost} s lost");
    assert!((ours - throttled).abs() < 1e-6 && (0.8..1.1).contains(&(lost / throttled)));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_commands_status_is_passed_on_only_when_asked_for() {
    let _guest = Guest::enter();
    for (command, status) in [
        ("report -- sh -c 'exit 7'", 0),
        ("report --exit-status -- sh -c 'exit 7'", 7),
        ("why --exit-status -- true", 0),
        ("record -o file --exit-status -- sh -c 'kill -9 $$'", 137),
        ("events --exit-status -d 1s -- sleep 1000", 143),
    ] {
        assert_eq!(run(&format!("tracetop {command}")).code, Some(status), "{command}");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_metrics_show_whether_a_recorder_is_watching() {
    let _guest = Guest::enter();
    let exporter = Job::start("tracetop metrics -o tracetop.prom --every 1s");
    let wait_for = |count: f64| {
        wait_until("the count is right", || {
            metric("tracetop.prom", "recorders_watching") == Some(count)
        })
    };
    wait_for(0.0);
    let recorder = Job::trace("tracetop record -o hit --when oom --repeat 0");
    wait_for(1.0);
    recorder.while_stopped(|| wait_for(0.0));
    wait_for(1.0);
    for is_on in [0, 1] {
        sh(&format!(
            "cd {TRACEFS}/instances/tracetop-{}-*; echo {is_on} >tracing_on",
            recorder.pid()
        ));
        wait_for(is_on.into());
    }
    recorder.finish().succeeded();
    wait_for(0.0);
    exporter.end_with(Signal::SIGTERM).succeeded();
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_hit_is_saved_even_if_its_name_was_taken_during_the_wait() {
    let _guest = Guest::enter();
    let mut recorder = Job::trace("tracetop record -o hit --when 'reclaim>50ms' --after 0");
    fs::write("hit", "someone else's").unwrap();
    fire("mm 4 1 71000 71000");
    recorder.wait_for("wrote hit-1");
    recorder.finish().succeeded();
    assert_eq!(read("hit"), "someone else's");
    assert_eq!(Report::of_file("hit-1")["hit"]["what"], "reclaim");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn background_threads_that_wait_for_a_cpu_fire_nothing_and_lead_no_finding() {
    let _guest = Guest::enter();
    sh("for name in niced idler; do cp /run/bin/workload $name; done");
    let _hog = Job::start("taskset -c 1 workload spin").when_ready();
    let recorder = Job::trace(
        "tracetop record -o hit --when 'runqueue>150ms' --repeat 0 --cooldown 0 --after 0",
    );
    // Each is in the background before it meets the hog.
    let background =
        ["nice -n 19 taskset -c 1 ./niced spin", "chrt --idle 0 taskset -c 1 ./idler spin"]
            .map(Job::start);
    // The kernel's own count of their waits shows that a trigger had its chance.
    let has_waited = |job: &Job| {
        let text = read(format!("/proc/{}/schedstat", job.pid()));
        text.split(' ').nth(1).unwrap().parse::<u64>().unwrap() > 3_000_000_000
    };
    wait_until("both have waited", || background.iter().all(has_waited));
    let answers = both_answers("");
    let lines = recorder.finish().succeeded().out;
    assert!(!lines.contains(" in niced-") && !lines.contains(" in idler-"), "{lines}");
    for answer in answers {
        let is_background =
            |it: &serde_json::Value| background.iter().any(|job| it["pid"] == job.pid());
        assert!(!rows(&answer["findings"]).iter().any(is_background), "{answer:#}");
    }
    let named = Job::start(&format!(
        "tracetop record -o named --when 'runqueue>150ms' --after 0 --pid {}",
        background[1].pid()
    ));
    assert_has(&named.wait().succeeded().err, "hit: runqueue");
}
