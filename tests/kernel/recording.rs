//! Live recordings: what they hold, and what is left of them when something goes wrong.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

const SCHEDULING_SQL: &str = "select count(*) > 0 from sched";

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_recording_replays_to_the_figures_of_a_live_report() {
    let _guest = Guest::enter();
    let held = Job::start("workload hold 100").when_ready();
    let mappings = read(format!("/proc/{}/maps", held.pid())).lines().count() as u64;
    let recorder = Job::trace(&format!("tracetop record -o file --pid {}", held.pid()));
    let reporter = Job::trace("tracetop report --json");
    let of_held = run(&format!("tracetop report --json --pid {} -- true", held.pid())).report();
    for n in 1..=20 {
        fire(&format!("mm 0 {n} {} 900; mali C 1 {n} gpu_util", n * 3));
        fire("mali B 1 0 job; ctrs 2000 1000 300 7; mali E 1 0");
    }
    let live = reporter.finish().report();
    let summary = recorder.finish().succeeded().err;
    let replay = Report::of_file("file");

    assert_has(&summary, &format!("{} events, 0 lost", replay["events"]["total"]));
    // Each buffer takes its own timestamps, so only what the events carry can be equal.
    let carried = |report: &Report, of_held: &Report| {
        let held = find(&of_held.process(held.pid())["mappings"], |row| row["count"] == 100);
        (
            numbers(report.latency("mm_event", "min_flt"), ["count", "total_ns", "max_ns"]),
            [&report["counters"], &report.named("markers", "mali", "job")["count"], held]
                .map(Value::clone),
            ["cycles", "instructions", "stall_cycles", "l3_misses"].map(|key| report.cpu_sum(key)),
        )
    };
    assert_eq!(carried(&replay, &replay), carried(&live, &of_held));
    let last_smaps =
        "select count(*) from profiler_smaps where ts = (select max(ts) from profiler_smaps)";
    let answers = [
        (MINOR_FAULTS_SQL, 210),
        ("select count(*) from slice where name = 'job' and dur >= 0", 20),
        ("select count(*) from sched", replay.count(SWITCH)),
        (last_smaps, mappings),
    ];
    expect_in_perfetto("live", "file", &answers);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_recording_keeps_the_count_of_lost_events() {
    let _guest = Guest::enter();
    let job = Job::trace(&format!("tracetop record -o file --buffer-kb 64 {ONLY_VENDOR}"));
    job.while_stopped(|| fire("flood 20000"));
    job.finish().succeeded();
    let [received, lost] = numbers(&Report::of_file("file")["events"], ["total", "lost"]);
    assert!(lost > 0 && received + lost == 20_000, "{received} received, {lost} lost");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_recording_that_is_killed_opens_in_both_tools() {
    let _guest = Guest::enter();
    let job = Job::trace("tracetop record -o file");
    (0..5).for_each(|_| fire("mm 0 7 1 1"));
    wait_until_recorded("file", 5);
    job.end_with(Signal::SIGKILL);
    assert_eq!(Report::of_file("file").latency("mm_event", "min_flt")["count"], 35);
    expect_in_perfetto("killed", "file", &[(MINOR_FAULTS_SQL, 35), (SCHEDULING_SQL, 1)]);
    sh("tracetop report -- true");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_first_chunk_of_a_recording_lists_the_processes() {
    let _guest = Guest::enter();
    let held = Job::start("workload hold 10").when_ready();
    Job::begin_trace("tracetop record -o file -d 300ms", None).wait().succeeded();
    // The shortest start of the file that has an event, as if the run had been killed there.
    let whole = fs::read("file").unwrap();
    let report_up_to = |end: usize| {
        fs::write("start", &whole[..end]).unwrap();
        Some(run("tracetop report start --json")).filter(|it| it.code == Some(0)).map(Ended::report)
    };
    let mut reports = packet_ends(&whole).into_iter().filter_map(report_up_to);
    let first = reports.find(|report| report["events"]["total"] != 0).unwrap();
    assert_eq!(first.process(held.pid())["name"], "workload");
    assert!(numbers(&first.process(held.pid())["memory"], ["rss_kb"])[0] > 0);
}

/// A trace is a run of packets, each a one-byte tag, a length and that many bytes.
fn packet_ends(trace: &[u8]) -> Vec<usize> {
    let (mut rest, mut ends) = (trace, Vec::new());
    while let Some(mut packet) = rest.get(1..) {
        let len = prost::decode_length_delimiter(&mut packet).unwrap();
        rest = &packet[len..];
        ends.push(trace.len() - rest.len());
    }
    ends
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_recording_keeps_the_flags_by_which_a_retried_fault_is_known() {
    const FROM_USER: u64 = 0x40;
    let _guest = Guest::enter();
    sh("tracetop record -o file --faults -- workload faults 100");
    let lines = sh("tracetop events file --json -e fault_begin");
    let flags =
        |line| numbers(&serde_json::from_str::<Value>(line).unwrap()["fields"], ["flags"])[0];
    assert!(lines.lines().map(flags).filter(|flags| flags & FROM_USER != 0).count() >= 100);
}

/// Floods until the job ends by itself.
fn flood_to_the_end(mut job: Job) -> Ended {
    wait_until("it ends", || {
        fire("flood 2000");
        !job.is_running()
    });
    job.wait()
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_full_disk_ends_the_recording_at_a_whole_packet() {
    let _guest = Guest::enter();
    let _disk = small_disk();
    let job = Job::trace("tracetop record -o small/file");
    fire("mm 0 7 1 1");
    wait_until_recorded("small/file", 1);
    fill_small_disk();
    let ended = job.wait();
    ended.failed_saying("cannot write small/file: No space left on device");
    assert_has(&ended.err, "free some space");
    let report = Report::of_file("small/file");
    assert_eq!((report.count(MM_EVENT), rows(&report["warnings"])), (1, &[][..]));
    expect_in_perfetto("full-disk", "small/file", &[(MINOR_FAULTS_SQL, 7), (SCHEDULING_SQL, 1)]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_recording_stops_before_its_size_limit() {
    let _guest = Guest::enter();
    let job = Job::trace("tracetop record -o file --max-size 100K");
    fire("mm 0 1 1 1");
    wait_until_recorded("file", 1);
    assert_has(&flood_to_the_end(job).succeeded().err, "stopped at the size limit");
    assert!(fs::metadata("file").unwrap().len() <= 100 << 10);
    assert_eq!(rows(&Report::of_file("file")["warnings"]).len(), 0);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_pipe_carries_the_same_as_a_file() {
    let _guest = Guest::enter();
    let record =
        "tracetop record -o - -- sh -c 'echo noise; echo mm 4 3 10 20 >/proc/vendor_events'";
    let piped = run(&format!("{record} | tee copy | tracetop report - --json")).report();
    assert_eq!(numbers(piped.latency("mm_event", "reclaim"), ["count", "total_ns"]), [3, 30_000]);
    assert_eq!(*piped, *Report::of_file("copy"));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_trigger_saves_the_time_around_the_hit() {
    let _guest = Guest::enter();
    let mut job = Job::trace("tracetop record -o file --when 'reclaim>50ms' --after 60s");
    fire("mm 4 1 49000 49000; mm 0 1 90000 90000");
    assert_eq!(names_in("."), [""; 0]);
    fire("mm 4 1 71000 71000");
    job.wait_for("hit: reclaim took 71ms");
    fire("mm 4 1 5 5");
    job.finish().succeeded();
    let report = Report::of_file("file");
    assert_eq!(
        numbers(report.latency("mm_event", "reclaim"), ["count", "total_ns"]),
        [3, 120_005_000]
    );
    assert_eq!(report.count(MM_EVENT), 4);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_trigger_on_faults_times_them_from_the_start_and_ends_the_run() {
    let _guest = Guest::enter();
    let record = "tracetop record -o file --when 'min_flt>1ns'";
    let said = run(&format!("{record} --after 60s -- workload faults 100")).succeeded().err;
    assert_has(&said, "hit: min_flt");
    let report = Report::of_file("file");
    let victims = &report.latency("kprobe", "min_flt")["processes"];
    assert!(numbers(find(victims, |row| row["name"] == "workload"), ["count"])[0] >= 100);

    let endless = Job::start(&format!("{record} --after 100ms --force -- workload wait"));
    assert_has(&endless.wait().succeeded().err, "wrote file");
}
