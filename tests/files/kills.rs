//! The OOM killer's victims.

use serde_json::json;

use crate::common::{report, stdout};
use crate::inputs::synthetic::{Trace, format_text};
use crate::support::*;

/// On a kernel that gives only the id: two threads of one process are marked, and then another's.
fn two_kills() -> Scratch {
    let mut trace = Trace::default();
    let spawn = trace.layout("task/task_newtask/format");
    let mark = trace.format("oom", &format_text("mark_victim", &[("int pid", 4)]));
    trace.event(spawn, (0, 1000, 1), json!({"pid": 20, "comm": "java"}));
    trace.event(spawn, (0, 1100, 20), json!({"pid": 21, "comm": "worker", "clone_flags": 0x10000}));
    for (ts, tid) in [(2000, 21), (2100, 20), (9000, 30)] {
        trace.event(mark, (0, ts, 5), json!({"pid": tid}));
    }
    Scratch::of(&trace)
}

#[test]
fn a_process_is_killed_once_however_many_of_its_threads_are_marked() {
    let wanted = json!([
        {"ts": 2000, "pid": 20, "name": "java", "by": "oom", "cgroup": null, "rss_kb": null},
        {"ts": 9000, "pid": 30},
    ]);
    assert_holds(&lasting_report(&two_kills())["kills"], &wanted);
}

#[test]
fn a_kill_fires_its_trigger_and_why_tells_of_it() {
    let file = Scratch::unused();
    let saved = run_on(
        &two_kills(),
        &["record", "--when", "oom", "--after", "1us", "-o", file.to_str().unwrap()],
    );
    assert!(stderr(&saved).contains("hit: the OOM killer chose worker-21"), "{}", stderr(&saved));
    assert_holds(
        &report(&file),
        &json!({"hit": {"what": "oom", "tid": 21}, "kills": [{"pid": 20}]}),
    );
    let text = stdout(run_on(&file, &["why"]));
    assert!(text.contains("\nRecorded because the OOM killer chose worker-21."), "{text}");
    assert!(
        text.starts_with("At 00:00.000 the OOM killer chose java (20).")
            && text.contains("why --pid 21 "),
        "{text}"
    );
    let answer = json_of(&file, &["why"]);
    assert_holds(&answer["kills"], &json!([{"pid": 20}]));
}

/// A made-up trace with signals and victims. Processes 20 to 23 exist, and so does `sender`, as 10.
struct Signals {
    trace: Trace,
    signal: u16,
    mark: u16,
}

impl Signals {
    fn new(sender: &str) -> Self {
        let mut trace = Trace::default();
        let spawn = trace.layout("task/task_newtask/format");
        let fields = [("int sig", 4), ("int pid", 4)];
        let signal = trace.format("signal", &format_text("signal_generate", &fields));
        let mark = trace.format("oom", &format_text("mark_victim", &[("int pid", 4)]));
        for (pid, comm) in [(10, sender), (20, "a"), (21, "b"), (22, "c"), (23, "d")] {
            trace.event(spawn, (0, 1000 + pid, 1), json!({"pid": pid, "comm": comm}));
        }
        trace.event(spawn, (0, 1100, 10), json!({"pid": 30, "comm": "notify-send"}));
        Self { trace, signal, mark }
    }

    fn send(&mut self, ts: u64, sender: i32, number: u32, target: i32) {
        self.trace.event(self.signal, (0, ts, sender), json!({"sig": number, "pid": target}));
    }
}

#[test]
fn a_daemons_deadly_signals_are_kills_and_nobody_elses_are() {
    for sender in ["earlyoom", "systemd-oomd", "bash"] {
        let mut signals = Signals::new(sender);
        // It asks, then insists, kills another, sends a harmless signal, and ends its own helper.
        for (ts, number, target) in
            [(2000, 15, 20), (3000, 9, 20), (4000, 9, 21), (5000, 17, 22), (6000, 9, 30)]
        {
            signals.send(ts, 10, number, target);
        }
        let (source, file) = (Scratch::of(&signals.trace), Scratch::unused());
        let is_daemon = sender != "bash";
        let kills =
            [json!({"ts": 2000, "pid": 20, "by": sender}), json!({"pid": 21, "by": sender})];
        let wanted = if is_daemon { &kills[..] } else { &[] };
        assert_holds(&lasting_report(&source)["kills"], &json!(wanted));
        stdout(run_on(&source, &["record", "--when", "oom", "-o", file.to_str().unwrap()]));
        assert_eq!(
            file.exists().then(|| report(&file)["hit"]["what"].clone()),
            is_daemon.then(|| json!(sender))
        );
    }
}

#[test]
fn a_task_that_was_dying_anyway_is_no_victim() {
    let mut signals = Signals::new("bash");
    signals.send(2000, 10, 9, 20);
    signals.trace.event(signals.mark, (0, 3000, 20), json!({"pid": 20}));
    signals.send(4000, 22, 9, 21);
    signals.trace.event(signals.mark, (0, 4001, 22), json!({"pid": 21}));
    assert_holds(&lasting_report(&Scratch::of(&signals.trace))["kills"], &json!([{"pid": 21}]));
}

#[test]
fn a_group_kill_counts_each_victim_once_in_every_cgroup_above_it() {
    let figures = lasting_report(&crate::in_project("tests/data/cases/oom-group.pftrace"));
    assert_eq!(Vec::from_iter(rows(&figures["cgroups"]).iter().map(|it| &it["oom_kills"])), [3; 4]);
}

#[test]
fn a_daemons_kill_is_read_from_text_too() {
    let source = Scratch::holding(
        "# tracer: nop
         <idle>-0 (0) [000] d..2 100.0: sched_switch: prev_comm=swapper prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=earlyoom next_pid=50 next_prio=120
         earlyoom-50 (50) [000] .... 100.1: signal_generate: sig=15 errno=0 code=0 comm=hog pid=900 grp=1 res=0
",
    );
    assert_holds(
        &lasting_report(&source)["kills"],
        &json!([{"pid": 900, "name": "hog", "by": "earlyoom"}]),
    );
}

#[test]
fn a_cooldown_hides_another_kill_of_the_same_program_and_not_of_another() {
    let mut signals = Signals::new("bash");
    let spawn = signals.trace.layout("task/task_newtask/format");
    signals.trace.event(spawn, (0, 2000, 1), json!({"pid": 40, "comm": "a"}));
    for (second, pid) in [(10, 20), (20, 40), (30, 21)] {
        signals.trace.event(signals.mark, (0, second * 1_000_000_000, 1), json!({"pid": pid}));
    }
    let name = Scratch::unused();
    let options = [
        "record",
        "--when",
        "oom",
        "--repeat",
        "0",
        "--cooldown",
        "1h",
        "-o",
        name.to_str().unwrap(),
    ];
    let lines = stdout(run_on(&Scratch::of(&signals.trace), &options));
    let [first, second] = Vec::from_iter(lines.lines())[..] else { panic!("{lines}") };
    assert!(first.contains("chose a (20)") && second.contains("chose b (21)"), "{lines}");
}
