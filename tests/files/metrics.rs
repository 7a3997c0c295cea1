//! `tracetop metrics` on files. `tests/prometheus.rs` gives them to Prometheus itself.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::cgroups::listed;
use crate::common::{TRACETOP, stdout};
use crate::disks::Step::{Complete, Issue};
use crate::disks::requests;
use crate::sched_text::*;
use crate::support::*;

fn metrics(source: &Path, args: &[&str]) -> String {
    stdout(run_on(source, &[&["metrics", "-o", "-"], args].concat()))
}

fn lines_of<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    text.lines().filter_map(|line| line.strip_prefix("tracetop_")?.strip_prefix(name)).collect()
}

/// Each process waits for the CPU for 1 ms longer than the one before.
fn waiting_in(cgroups: &[&str]) -> Scratch {
    let (mut packets, mut events, mut now) = (Vec::new(), vec![switch(1000, 9, 1, 0)], 2000);
    for (pid, cgroup) in (10..).zip(cgroups) {
        packets.push(listed(1000, pid, cgroup));
        events.push(waking(now, 0, pid));
        now += (pid as u64 - 9) * 1_000_000;
        events.extend([switch(now, 0, 0, pid), switch(now + 10, pid, 1, 0)]);
        now += 20;
    }
    trace(&[packets, vec![bundle(0, &events)]].concat())
}

#[test]
fn past_the_limit_those_that_lost_most_have_series_and_the_root_has_everyones_time() {
    let text = metrics(&waiting_in(&["/a", "/b", "/c", "/d"]), &["--max-cgroups", "2"]);
    let mut lost = lines_of(&text, "lost_seconds_total");
    lost.retain(|line| line.contains("cpu"));
    let wanted =
        [("/", "/", 0.01), ("/d", "d", 0.004), ("/c", "c", 0.003)].map(|(path, name, lost)| {
            format!(r#"{{cgroup="{path}",name="{name}",cause="cpu"}} {lost}"#)
        });
    assert_eq!(lost, wanted);
    assert_eq!(lines_of(&text, "cgroups_left_out"), [" 2"]);
}

#[test]
fn names_stay_text_and_no_series_comes_twice() {
    let text = metrics(&waiting_in(&[r#"/q\"} 9\x1b[2J"#, r"/a\nb", r"/a\\nb"]), &[]);
    let wanted = [
        r#"{cgroup="/",name="/"} 0.006"#,
        r#"{cgroup="/a\\nb",name="a\\nb"} 0.003"#,
        r#"{cgroup="/q\"} 9\\u{1b}[2J",name="q\"} 9\\u{1b}[2J"} 0.001"#,
    ];
    assert_eq!(lines_of(&text, "cgroup_runnable_seconds_total"), wanted);
}

#[test]
fn each_bucket_holds_just_the_requests_up_to_its_edge() {
    let lengths_ms = [1, 2, 4, 5, 16, 17, 67, 68, 20_000];
    let issues = (0..).zip(lengths_ms).map(|(sector, _)| (0, 10, Issue, "R", sector, 1));
    let completions = (0..).zip(lengths_ms).map(|(sector, ms)| (ms, 0, Complete, "R", sector, 1));
    let text = metrics(&Scratch::of(&requests(&Vec::from_iter(issues.chain(completions)))), &[]);
    let buckets = lines_of(&text, r#"disk_request_seconds_bucket{disk="8:0",le=""#);
    assert_eq!(buckets.len(), 12);
    for (edge, count) in buckets.iter().map(|line| line.split_once("\"} ").unwrap()) {
        let within = lengths_ms.iter().filter(|&&ms| ms as f64 / 1e3 <= edge.parse().unwrap());
        assert_eq!(count, within.count().to_string(), "{edge}");
    }
}

#[test]
fn what_was_not_traced_has_no_series() {
    let text = metrics(&Scratch::of(&requests(&[(0, 10, Issue, "R", 8, 8)])), &[]);
    for name in
        ["lost_seconds", "runqueue", "memory_stall", "oom_kills", "pressure", "disk", "own_cpu"]
    {
        assert_eq!(lines_of(&text, name), [""; 0], "{name}");
    }
}

#[test]
fn only_a_regular_file_that_is_not_the_source_is_replaced() {
    let source = waiting_in(&["/a"]);
    let (link, before) = (source.with_file_name("link"), fs::read(&*source).unwrap());
    std::os::unix::fs::symlink(&*source, &link).unwrap();
    for (output, cause) in [
        (&*source, "is the SOURCE too"),
        (&link, "not a regular file"),
        (source.parent().unwrap(), "not a regular file"),
        (&source.with_file_name("missing/file"), "whose folder must exist"),
    ] {
        let ended = run_on(&source, &["metrics", "-o", output.to_str().unwrap()]);
        assert!(!ended.status.success() && stderr(&ended).contains(cause), "{}", stderr(&ended));
    }
    assert_eq!(fs::read(&*source).unwrap(), before);
}

#[test]
fn a_file_is_replaced_only_if_it_holds_our_metrics_and_nobody_is_writing_it() {
    let source = waiting_in(&["/a"]);
    let write = |output: &Path| run_on(&source, &["metrics", "-o", output.to_str().unwrap()]);
    let ours = metrics(&source, &[]);
    let recording = fs::read(&*Scratch::recording_of(&source)).unwrap();
    for contents in [
        recording,
        "node_load1 3\n".into(),
        "tracetop_notes: keep\n".into(),
        format!("{ours}mine 1\n").into(),
    ] {
        let other = Scratch::holding(&contents);
        assert!(stderr(&write(&other)).contains("is not a file of tracetop's metrics"));
        assert_eq!(fs::read(&*other).unwrap(), contents);
    }
    for file in [
        Scratch::unused(),
        Scratch::holding(""),
        Scratch::holding("# HELP tracetop_running\ntracetop_running 0\n"),
    ] {
        stdout(write(&file));
        assert_eq!(fs::read_to_string(&*file).unwrap(), ours);
        assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);
    }
}

#[test]
fn a_second_run_is_refused_before_and_after_the_first_has_written() {
    let (source, file) = (waiting_in(&["/a"]), Scratch::unused());
    let args = ["metrics", "--every", "1s", "-o", file.to_str().unwrap()];
    let mut first =
        Command::new(TRACETOP).args(args).arg("-").stdin(Stdio::piped()).spawn().unwrap();
    let is_refused = || stderr(&run_on(&source, &args)).contains("another `tracetop metrics`");
    let recording = fs::read(crate::in_project("tests/data/server.pftrace")).unwrap();
    let (start, rest) = recording.split_at(8);
    let mut pipe = first.stdin.take().unwrap();
    pipe.write_all(start).unwrap();
    // It reads its source only once it holds the lock.
    wait_until(|| unread_bytes(&pipe) == 0);
    assert!(is_refused() && !file.exists());
    pipe.write_all(rest).unwrap();
    wait_until(|| file.exists());
    assert!(is_refused());
    drop(pipe);
    assert!(first.wait().unwrap().success());
    assert!(!is_refused());
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain");
        thread::sleep(Duration::from_millis(10));
    }
}

fn unread_bytes(pipe: &impl AsRawFd) -> i32 {
    nix::ioctl_read_bad!(unread, nix::libc::FIONREAD, i32);
    let mut count = 0;
    // SAFETY: the descriptor is open, and the kernel writes one `int`.
    unsafe { unread(pipe.as_raw_fd(), &mut count) }.unwrap();
    count
}

#[test]
fn too_many_cgroups_at_once_end_no_run_and_are_flagged_in_a_report() {
    let long = "x".repeat(1000);
    let paths = Vec::from_iter((0..2200).map(|number| format!("/{long}-{number}")));
    let file = waiting_in(&Vec::from_iter(paths.iter().map(String::as_str)));
    let lost = r#"lost_seconds_total{cgroup="/",name="/",cause="cpu"}"#;
    assert_eq!(lines_of(&metrics(&file, &[]), lost), [" 2421.1"]);

    let figures: serde_json::Value =
        serde_json::from_slice(&run_on(&file, &["report", "--json"]).stdout).unwrap();
    assert_eq!(figures["capped"]["names"], true);
    assert!(figures["warnings"].to_string().contains("too many cgroups"));
}

/// 20,000 jobs, one after the other, each in a cgroup of its own with a quota, which is then removed.
/// Each waits 1 ms for a CPU and runs for 2 ms.
fn many_jobs() -> Scratch {
    const MS: u64 = 1_000_000;
    let mut packets = vec![listed(1, 9, "/jobs"), bundle(0, &[switch(1, 9, 1, 0)])];
    for job in 0..20_000 {
        let (pid, path, at) = (10 + job, format!("/jobs/{job}"), (1 + job as u64) * 10 * MS);
        let extension = |ts, body| format!("packet {{ timestamp: {ts} tracetop {{ {body} }} }}");
        packets.extend([
            listed(at, pid, &path),
            extension(at, format!("cgroup_readings {{ path: '{path}' memory_bytes: 1 }}")),
            extension(at, format!("cgroups {{ samples {{ path: '{path}' tids: {pid} }} }}")),
            bundle(
                0,
                &[
                    waking(at + MS, 0, pid),
                    switch(at + 2 * MS, 0, 0, pid),
                    switch(at + 4 * MS, pid, 16, 0),
                ],
            ),
            extension(at + 5 * MS, format!("cgroup_readings {{ path: '{path}' }}")),
        ]);
    }
    trace(&packets)
}

#[test]
fn removed_cgroups_are_folded_into_their_parent_with_all_their_time() {
    let text = metrics(&many_jobs(), &[]);
    let of_jobs =
        |name, rest| lines_of(&text, &format!(r#"{name}{{cgroup="/jobs",name="jobs"{rest}}}"#));
    assert_eq!(of_jobs("cgroup_cpu_seconds_total", ""), [" 40"]);
    assert_eq!(of_jobs("cgroup_runnable_seconds_total", ""), [" 20"]);
    assert_eq!(of_jobs("lost_seconds_total", r#",cause="cpu""#), [" 20"]);
    let left_out: u64 = lines_of(&text, "cgroups_left_out")[0].trim().parse().unwrap();
    assert!(
        left_out < 2000 && !text.contains('\u{fffd}') && !text.contains("/jobs/#"),
        "{left_out}"
    );
}

#[test]
fn lost_time_stays_with_the_cgroup_that_it_was_lost_in() {
    const MS: u64 = 1_000_000;
    let events = [switch(MS, 9, 1, 0), waking(2 * MS, 0, 10), switch(12 * MS, 0, 0, 10)];
    let source = trace(&[listed(MS, 10, "/old"), listed(9 * MS, 10, "/new"), bundle(0, &events)]);
    let text = metrics(&source, &[]);
    for (name, lost) in [("old", 0.007), ("new", 0.003)] {
        let series = format!(r#"lost_seconds_total{{cgroup="/{name}",name="{name}",cause="cpu"}}"#);
        assert_eq!(lines_of(&text, &series), [format!(" {lost}")]);
        assert!(stdout(run_on(&source, &["why", "--cgroup", name])).contains("(10)"));
    }
}

#[test]
fn the_time_between_gaps_is_seen_however_many_there_have_been() {
    const GAPS: u64 = 21_000;
    let mut trace = requests(&[]);
    let at = |number: u64| (1 + number) * 1_000_000_000;
    for number in 0..GAPS {
        trace.event(1, (0, at(number), 0), serde_json::json!({}));
        trace.lose(0, at(number) + 1_000_000, 1);
        trace.event(1, (0, at(number) + 1_000_000, 0), serde_json::json!({}));
    }
    let text = metrics(&Scratch::of(&trace), &[]);
    assert_eq!(lines_of(&text, "unseen_seconds_total"), [" 21"]);
}
