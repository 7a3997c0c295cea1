//! Cgroups: whose time is whose.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use serde_json::{Value, json};
use tracetop::internals::event::{ProcessDetails, SideEvent, TaskInfo};
use tracetop::internals::model::{Model, Query, Settings, Window};

use crate::common::stdout;
use crate::inputs::pipeline::{each_batch, open};
use crate::mutation::seeded;
use crate::sched_text::*;
use crate::support::*;

const MS: u64 = 1_000_000;

pub fn listed(ts: u64, pid: i32, cgroup: &str) -> String {
    format!(
        "packet {{ timestamp: {ts} process_tree {{ processes {{ pid: {pid} cgroup: '{cgroup}' }} }} }}"
    )
}

fn cpu_ms(figures: &Value) -> BTreeMap<&str, u64> {
    let row = |row: &'_ Value| number(&row["cpu_ns"]) / MS;
    rows(&figures["cgroups"]).iter().map(|it| (it["path"].as_str().unwrap(), row(it))).collect()
}

/// Process 10 runs from 100 to 200 ms, and is moved at 130.
fn moved_while_running() -> Scratch {
    trace(&[
        listed(100 * MS, 10, "/a/old"),
        listed(130 * MS, 10, "/a/new"),
        bundle(0, &[switch(100 * MS, 0, 0, 10), switch(200 * MS, 10, 1, 0)]),
    ])
}

#[test]
fn a_move_divides_a_turn_and_a_parent_has_both_parts() {
    let figures = lasting_report(&moved_while_running());
    assert_eq!(cpu_ms(&figures), [("/", 100), ("/a", 100), ("/a/new", 70), ("/a/old", 30)].into());
}

#[test]
fn a_range_before_or_after_a_move_has_only_the_cgroup_of_that_time() {
    for (range, path, ms) in [(["--to", "20ms"], "/a/old", 20), (["--from", "40ms"], "/a/new", 60)]
    {
        let out = stdout(run_on(&moved_while_running(), &["report", "--json", range[0], range[1]]));
        let figures: Value = serde_json::from_str(&out).unwrap();
        let mut found = cpu_ms(&figures);
        found.retain(|_, ms| *ms > 0);
        assert_eq!(found, [("/", ms), ("/a", ms), (path, ms)].into());
    }
}

#[test]
fn a_child_has_its_parents_cgroup_even_if_that_is_listed_later_unless_it_was_born_elsewhere() {
    let spawn = |ts: u64, pid: i32, flags: u64| {
        format!(
            "event {{ timestamp: {ts} pid: 10 task_newtask {{ pid: {pid} comm: 'cc' clone_flags: {flags} }} }}"
        )
    };
    let source = trace(&[
        bundle(0, &[switch(MS, 0, 0, 10), spawn(2 * MS, 11, 0), spawn(3 * MS, 12, 1 << 33)]),
        listed(5 * MS, 10, "/shop"),
    ]);
    let wanted = json!([
        {"pid": 10, "cgroup": "/shop"},
        {"pid": 11, "ppid": 10, "cgroup": "/shop"},
        {"pid": 12, "ppid": 10, "cgroup": null},
    ]);
    assert_holds(&lasting_report(&source)["processes"], &wanted);
}

#[test]
fn the_two_sides_of_any_time_share_what_the_counters_gained() {
    let source = crate::in_project("tests/data/server.pftrace");
    let gains = |range: &[&str]| {
        let out = stdout(run_on(&source, &[&["report", "--json"], range].concat()));
        let figures: Value = serde_json::from_str(&out).unwrap();
        let sum = |list: &str, key: &str| {
            rows(&figures[list]).iter().filter_map(|row| row[key].as_u64()).sum()
        };
        [
            sum("cgroups", "throttled_ns"),
            sum("interrupts", "count"),
            number(&figures["pressure"]["cpu"]["some_ns"]),
        ]
    };
    let [before, after] = ["--to", "--from"].map(|flag| gains(&[flag, "3.5s"]));
    assert!(before.iter().chain(&after).all(|&gain| gain > 0));
    assert_eq!([0, 1, 2].map(|at| before[at] + after[at]), gains(&[]));
}

#[test]
fn a_trace_with_no_list_of_cgroups_or_pressure_has_none() {
    let figures = lasting_report(&capture("pressure-6.12"));
    assert_eq!(figures["cgroups"], json!([]));
    assert_eq!(figures["pressure"]["memory"], json!({"some_ns": null, "full_ns": null}));
}

proptest! {
    #![proptest_config(seeded(40))]

    /// Each step is a process's turn on the CPU, in which it may be moved, and after which it may end.
    #[test]
    fn any_window_matches_a_plain_sum_though_processes_move_and_are_forgotten(
        steps in prop::collection::vec((0..4usize, 1..900u64, prop::option::of(0..3usize), any::<bool>()), 1..120)
    ) {
        const PATHS: [&str; 3] = ["/x", "/y", "/z"];
        let (mut pids, mut homes, mut next_pid) = ([100, 101, 102, 103], [0; 4], 104);
        let (mut events, mut lists, mut turns) = (Vec::new(), Vec::new(), Vec::new());
        let mut now = 1000 * MS;
        for (who, ms, moved_to, ends) in steps {
            let (pid, middle, end) = (pids[who], now + ms * MS, now + 2 * ms * MS);
            events.push(switch(now, 0, 0, pid));
            lists.push((now, pid, PATHS[homes[who]]));
            turns.push((PATHS[homes[who]], now..middle));
            homes[who] = moved_to.unwrap_or(homes[who]);
            lists.push((middle, pid, PATHS[homes[who]]));
            turns.push((PATHS[homes[who]], middle..end));
            events.push(switch(end, pid, if ends { 0x10 } else { 1 }, 0));
            if ends {
                pids[who] = next_pid;
                next_pid += 1;
            }
            now = end + MS;
        }
        let mut model = Model::new(Settings { keep_ended: 0, ..Settings::SCREEN });
        let mut lists = lists.into_iter().peekable();
        each_batch(&mut open(&from_text(&bundle(0, &events))).unwrap(), |batch| {
            let mut batch = batch.clone();
            while let Some((ts, tid, path)) = lists.next_if(|list| list.0 <= batch.until) {
                let details = ProcessDetails { cgroup: Some(path.into()), ..ProcessDetails::default() };
                let info = TaskInfo { tid, tgid: Some(tid), details, ..TaskInfo::default() };
                batch.side_events.push((ts, SideEvent::Tasks(vec![info])));
            }
            // So many more threads make the table let go of those that have ended.
            let passing = (0..3000).map(|n| TaskInfo { tid: 10_000 + n, ..TaskInfo::default() });
            batch.side_events.push((batch.until, SideEvent::Tasks(passing.collect())));
            batch.side_events.sort_by_key(|it| it.0);
            model.add(&batch);
        });
        for window in [Window::Second, Window::TenSeconds, Window::Minute, Window::All] {
            let snapshot = model.snapshot(&Query { window, cgroups: true, ..Query::default() });
            let from = snapshot.now - snapshot.window_ns;
            for path in PATHS {
                let own = turns.iter().filter(|turn| turn.0 == path);
                let plain: u64 = own.map(|(_, time)| time.end.saturating_sub(time.start.max(from))).sum();
                let row = snapshot.cgroups.iter().find(|row| row.path == path);
                prop_assert_eq!(row.map_or(0, |row| row.states.running_ns), plain, "{} {:?}", path, window);
            }
        }
    }
}

#[test]
fn a_pod_is_found_where_it_shares_one_name_with_its_container() {
    let source = crate::in_project("tests/data/cases/pod-in-name.pftrace");
    let answer = json_of(&source, &["why", "--cgroup", "5a7e21c9-03bd-4e68-9f12-c4d8b6a0e753"]);
    let pids = BTreeSet::from_iter(rows(&answer["findings"]).iter().map(|it| number(&it["pid"])));
    assert_eq!(pids, [240].into());
}

#[test]
fn a_thread_keeps_its_own_cgroup_when_its_process_is_listed_and_in_a_part_of_the_recording() {
    let source = trace(&[
        "packet { timestamp: 1 tracetop { thread_settings { tid: 11 cgroup: '/vm/vcpu0' } } }
         packet { timestamp: 1 process_tree { threads { tid: 11 tgid: 10 } } }"
            .into(),
        listed(1, 10, "/vm/emulator"),
        listed(150 * MS, 10, "/vm/emulator"),
        bundle(
            0,
            &[switch(100 * MS, 0, 0, 11), switch(200 * MS, 11, 1, 10), switch(210 * MS, 10, 1, 0)],
        ),
    ]);
    let wanted =
        |ms| [("/", ms + 10), ("/vm", ms + 10), ("/vm/emulator", 10), ("/vm/vcpu0", ms)].into();
    assert_eq!(cpu_ms(&lasting_report(&source)), wanted(100));
    let part = Scratch::unused();
    stdout(run_on(&source, &["record", "--from", "159999999ns", "-o", part.to_str().unwrap()]));
    assert_eq!(cpu_ms(&lasting_report(&part)), wanted(40));
}
