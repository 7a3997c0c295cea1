//! Command lines: what stays on the screen, and what may leave it.

use std::fs;

use serde_json::Value;

use crate::support::*;

const SECRET: &str = "hunter2";

/// An ordinary program, an interpreter, and a program with a long name that has joined its arguments
/// into its title. Each comes with the command line that it should be left with.
fn programs() -> [(Job, &'static str); 3] {
    fs::write("job.sh", "echo ready; read line").unwrap();
    sh("cp /run/bin/workload a-rather-long-program");
    let title = format!("a-rather-long-program --key={SECRET}");
    [
        (format!("workload wait --password={SECRET}"), "workload"),
        (format!("sh -e job.sh {SECRET}"), "sh job.sh"),
        (
            format!("bash -c 'exec -a \"{title}\" ./a-rather-long-program wait'"),
            "a-rather-long-program",
        ),
    ]
    .map(|(command, kept)| (Job::start(&command).when_ready(), kept))
}

/// Everything that a recording says, in every field.
pub fn expanded(file: &str) -> String {
    use tracetop::internals::event::{Batch, Progress};
    let saved = tracetop::internals::source::file::open(file.as_ref(), &Progress::default());
    let (mut replay, mut batch, mut text) =
        (saved.unwrap().replay, Batch::default(), String::new());
    while replay.next(&mut batch) {
        text += &format!("{:?}", batch.side_events);
    }
    text + &sh(&format!("tracetop events --json {file}"))
}

fn cmdline<'a>(report: &'a Report, job: &Job) -> &'a Value {
    &report.process(job.pid())["cmdline"]
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn arguments_leave_a_live_run_only_when_asked_for() {
    let _guest = Guest::enter();
    let programs = programs();
    sh(&format!(
        "tracetop record -o plain -- true {SECRET}; tracetop record -o whole --cmdlines -- true"
    ));
    let live = run("tracetop report --json -- true").report();
    assert!(!live.to_string().contains(SECRET) && !expanded("plain").contains(SECRET));
    assert!(!sh("tracetop why --json -d 100ms --pid a-rather-long-program").contains(SECRET));

    let whole =
        [run("tracetop report --json --cmdlines -- true").report(), Report::of_file("whole")];
    for (job, kept) in &programs {
        assert_eq!([cmdline(&live, job), cmdline(&Report::of_file("plain"), job)], [*kept; 2]);
        let all =
            read(format!("/proc/{}/cmdline", job.pid())).trim_end_matches('\0').replace('\0', " ");
        assert_eq!(whole.each_ref().map(|report| cmdline(report, job)), [&all; 2]);
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_dashboard_shows_arguments_and_saves_none() {
    let _guest = Guest::enter();
    let job = Job::start(&format!("workload wait --password={SECRET}")).when_ready();
    let mut pty = dashboard(&format!("--pid {}", job.pid()));
    pty.send("5");
    wait_for_line(&mut pty, &[&job.pid().to_string(), "workload"]);
    pty.send("g\r");
    pty.wait_for(SECRET);
    start_recording(&mut pty);
    pty.send("s");
    pty.wait_until("a second file", |_| names_in(".").len() == 2);
    quit(pty);
    for file in names_in(".") {
        assert_eq!(cmdline(&Report::of_file(&file), &job), "workload");
        assert!(!expanded(&file).contains(SECRET));
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_process_that_is_blocked_throughout_has_its_command_and_its_whole_name() {
    let _guest = Guest::enter();
    sh("cp /run/bin/workload a-rather-long-program");
    let job = Job::start("./a-rather-long-program vfork").when_ready();
    wait_until("it is blocked", || read(format!("/proc/{}/stat", job.pid())).contains(") D "));
    let recording = Job::trace("tracetop record -o file");
    wait_until("it has its command", || {
        let ended = run("tracetop report file --json");
        let is_it = |row: &Value| {
            row["pid"] == job.pid()
                && row["name"] == "a-rather-long-program"
                && row["cmdline"] == "./a-rather-long-program"
        };
        ended.code == Some(0) && rows(&ended.report()["processes"]).iter().any(is_it)
    });
    recording.finish().succeeded();
}
