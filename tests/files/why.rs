//! `why` on traces without our stacks: small ones worked out by hand, and a phone's.

mod functions;
mod periods;
mod reasons;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::common::stdout;
use crate::packets::{int, one_event};
use crate::sched_text::*;
use crate::support::*;
use crate::tools::{in_corpus, perfetto_sql};

const MS: u64 = 1_000_000;

fn why(source: &Path, question: &[&str]) -> Value {
    json_of(source, &[&["why"], question].concat())
}

/// The first finding, which the source's recording must give too.
fn finding(source: &Path, question: &[&str]) -> Value {
    let answer = why(source, question);
    assert_same(&why(&Scratch::recording_of(source), question)["findings"], &answer["findings"]);
    answer["findings"][0].clone()
}

/// Thread 5 runs for 10 ms, waits for 80 while 6 runs and wakes it, and runs for 10 more.
fn wait_between(before: &[String], state: u32, after: &[String]) -> Vec<String> {
    let wait = [switch(110 * MS, 5, state, 6), waking(190 * MS, 6, 5), switch(190 * MS, 6, 0, 5)];
    [&[switch(100 * MS, 0, 0, 5)], before, &wait, after, &[switch(200 * MS, 5, 1, 0)]].concat()
}

#[track_caller]
fn assert_wait_is(events: &[String], wanted: Value) {
    let found = finding(&trace(&[bundle(0, events)]), &["--pid", "5"]);
    let causes = json!([wanted, {"cause": "running", "ns": 20 * MS}]);
    assert_holds(&found, &json!({"duration_ns": 100 * MS, "causes": causes}));
}

#[test]
fn a_wait_for_a_cpu_is_shared_among_those_who_had_it() {
    let events = [
        switch(100 * MS, 0, 0, 7),
        waking(100 * MS, 7, 5),
        switch(170 * MS, 7, 0, 8),
        switch(190 * MS, 8, 1, 5),
        switch(200 * MS, 5, 1, 7),
    ];
    let causes = json!([
        {"cause": "cpu", "ns": 70 * MS, "count": 1, "by": {"kind": "thread", "tid": 7, "name": "t7"}},
        {"cause": "cpu", "ns": 20 * MS, "count": 1, "by": {"tid": 8}},
        {"cause": "running", "ns": 10 * MS, "by": null},
    ]);
    let chain = json!([{"tid": 7, "cause": "running", "ns": 70 * MS}]);
    let wanted = json!({"tid": 5, "lost_ns": 90 * MS, "causes": causes, "chain": chain});
    assert_holds(&finding(&trace(&[bundle(0, &events)]), &[]), &wanted);
}

#[test]
fn a_waker_alone_is_no_evidence_and_a_warning_says_what_would_be() {
    let events = wait_between(&[], 1, &[]);
    assert_wait_is(&events, json!({"cause": "unknown", "ns": 80 * MS, "by": null}));
    assert!(warns(&why(&trace(&[bundle(0, &events)]), &["--pid", "5"]), "no kernel stacks"));
}

#[test]
fn a_binder_call_waits_for_the_thread_that_replies() {
    let call = |flags| {
        event(
            105 * MS,
            5,
            &format!(
                "binder_transaction {{ debug_id: 1 to_proc: 6 to_thread: 0 reply: 0 flags: {flags} }}"
            ),
        )
    };
    let received = [event(191 * MS, 5, "binder_transaction_received { debug_id: 2 }")];
    let answered = |flags| {
        let mut events = wait_between(&[call(flags)], 1, &received);
        events.insert(
            3,
            event(
                189 * MS,
                6,
                "binder_transaction { debug_id: 2 to_proc: 5 to_thread: 5 reply: 1 flags: 0 }",
            ),
        );
        events
    };
    let peer = json!({"cause": "peer", "ns": 80 * MS, "detail": "binder", "by": {"tid": 6}});
    assert_wait_is(&answered(0), peer);
    assert_wait_is(&answered(1), json!({"cause": "unknown"}));
    // The call failed, and what came was the next job.
    assert_wait_is(&wait_between(&[call(0)], 1, &received), json!({"cause": "unknown"}));
}

#[test]
fn markers_tell_a_monitor_and_a_fence() {
    let within = |name: &str| {
        let begin = [mark(105 * MS, 5, &format!("B|5|{name}"))];
        wait_between(&begin, 1, &[mark(191 * MS, 5, "E|5")])
    };
    let lock = json!({"cause": "lock", "ns": 80 * MS, "detail": "monitor", "by": {"tid": 6}});
    assert_wait_is(&within("monitor contention with owner t6 (6)"), lock);
    let fence = json!({"cause": "gpu", "ns": 80 * MS, "by": null});
    assert_wait_is(&within("waiting for GPU completion 7"), fence.clone());

    let of_kernel = |ts, end| event(ts, 5, &format!("dma_fence_wait_{end} {{ timeline: 'gfx' }}"));
    let events = wait_between(&[of_kernel(109 * MS, "start")], 1, &[of_kernel(191 * MS, "end")]);
    assert_wait_is(&events, fence);
}

#[test]
fn a_monitors_owner_is_the_one_that_the_markers_name_and_not_the_waker() {
    let owner = |slices: &[&str]| {
        let begins = slices.iter().map(|name| mark(105 * MS, 5, &format!("B|5|{name}")));
        let ends = Vec::from_iter(slices.iter().map(|_| mark(191 * MS, 5, "E|5")));
        let mut events = wait_between(&Vec::from_iter(begins), 1, &ends);
        events.extend([
            switch(200 * MS, 0, 0, 7),
            mark(201 * MS, 7, "E|5"),
            switch(202 * MS, 7, 1, 0),
        ]);
        finding(&trace(&[bundle(0, &events)]), &["--pid", "5", "--marker", "*ontention*"])["causes"]
            [0]
        .clone()
    };
    let outer = "monitor contention with owner t7 (19) at void a.b.Store.put(int)(Store.java:1) \
                 waiters=0 blocking from void a.b.Store.get()(Store.java:2)";
    let wanted = json!({"cause": "lock", "detail": "monitor, held in Store.put", "by": {"tid": 7}});
    assert_holds(&owner(&[outer]), &wanted);
    let inner = "Lock contention on a monitor lock (owner tid: 7)";
    assert_holds(&owner(&[&outer.replace("t7", "renamed"), inner]), &wanted);
}

#[test]
fn perfettos_names_of_blocked_functions_are_read_through_each_renumbering() {
    let packet = |start: u64, function: &str| {
        let events = [
            switch(start, 0, 0, 5),
            switch(start + 10 * MS, 5, 2, 6),
            waking(start + 90 * MS, 6, 5),
            event(start + 90 * MS, 6, "sched_blocked_reason { pid: 5 caller: 1 io_wait: 0 }"),
            switch(start + 90 * MS, 6, 0, 5),
            switch(start + 100 * MS, 5, 0, 0),
        ];
        format!(
            "packet {{ sequence_flags: 1 interned_data {{ kernel_symbols {{ iid: 1 str: '{function}' }} }}
             ftrace_events {{ cpu: 0 {} }} }}",
            events.join(" ")
        )
    };
    let source = trace(&[packet(100 * MS, "__mutex_lock"), packet(200 * MS, "filemap_fault")]);
    let causes = json!([
        {"cause": "lock", "ns": 80 * MS, "detail": "kernel lock", "by": {"tid": 6}},
        {"cause": "disk", "ns": 80 * MS, "detail": "major fault", "by": null},
        {"cause": "running"},
    ]);
    assert_holds(&finding(&source, &["--pid", "5"])["causes"], &causes);
}

#[test]
fn whoever_an_interrupt_finds_running_is_not_blamed() {
    let events = [
        switch(100 * MS, 0, 0, 5),
        mark(105 * MS, 5, "B|5|monitor contention"),
        switch(110 * MS, 5, 1, 6),
        event(190 * MS, 6, "common_flags: 8 sched_waking { pid: 5 }"),
        switch(190 * MS, 6, 0, 5),
        mark(191 * MS, 5, "E|5"),
        switch(200 * MS, 5, 1, 0),
    ];
    assert_wait_is(&events, json!({"cause": "lock", "by": null}));
}

#[test]
fn a_stranger_is_blamed_within_a_slice_only_if_the_trace_tells_interrupts() {
    let mut events = wait_between(&[mark(105 * MS, 5, "B|5|load")], 1, &[mark(191 * MS, 5, "E|5")]);
    let wait = |events: &[String]| {
        let answer = json_of(&trace(&[bundle(0, events)]), &["why", "--marker", "load"]);
        answer["findings"][0]["causes"][0].clone()
    };
    assert_holds(&wait(&events), &json!({"cause": "unknown", "by": null}));
    events[3] = event(190 * MS, 6, "common_flags: 1 sched_waking { pid: 5 }");
    assert_holds(&wait(&events), &json!({"cause": "peer", "by": {"tid": 6}}));
}

#[test]
fn a_thread_that_is_blocked_for_no_known_reason_is_not_calm() {
    let output = run_on(&trace(&[bundle(0, &wait_between(&[], 2, &[]))]), &["why"]);
    assert!(stderr(&output).contains("no kernel stacks"));
    assert!(stdout(output).contains("t5 (5) went unexplained for 80ms"));
}

/// Their `sched_blocked_reason` events all name this function.
fn waiting_in(function: &str, events: &[String]) -> Vec<u8> {
    from_text(&format!(
        "packet {{ sequence_flags: 1 interned_data {{ kernel_symbols {{ iid: 1 str: '{function}' }} }}
         ftrace_events {{ cpu: 0 {} }} }}",
        events.join(" ")
    ))
}

fn reason(ts: u64, tid: i32) -> String {
    event(ts, tid, &format!("sched_blocked_reason {{ pid: {tid} caller: 1 io_wait: 0 }}"))
}

/// A request of thread 7's to a disk.
fn request_between(issued_ms: u64, completed_ms: u64) -> Vec<u8> {
    let request = [int(1, 8 << 20), int(2, 8), int(3, 8)].concat();
    let step = |ms: u64, number| one_event((ms * MS) as i64, number, &request);
    // Perfetto's numbers for `block_rq_issue` and `block_rq_complete`.
    [step(issued_ms, 45), step(completed_ms, 125)].concat()
}

#[test]
fn a_disk_that_is_merely_busy_is_not_blamed() {
    for (completed_at, by) in [(189, json!({"kind": "disk"})), (160, json!(null))] {
        let events = [
            switch(100 * MS, 0, 0, 5),
            switch(110 * MS, 5, 2, 6),
            reason(110 * MS, 5),
            event(190 * MS, 6, "common_flags: 8 sched_waking { pid: 5 }"),
            switch(190 * MS, 6, 0, 5),
            switch(200 * MS, 5, 1, 0),
        ];
        let packets = [waiting_in("io_schedule", &events), request_between(111, completed_at)];
        let found = finding(&Scratch::holding(packets.concat()), &["--pid", "5"]);
        assert_holds(&found["causes"][0], &json!({"cause": "disk", "by": by}));
    }
}

#[test]
fn a_wait_for_its_own_request_does_not_take_the_stack_of_waits_that_had_none() {
    let blocked = |from: u64, to: u64| {
        let woken = event(to * MS, 6, "common_flags: 8 sched_waking { pid: 7 }");
        vec![switch(from * MS, 7, 2, 6), woken, switch(to * MS, 6, 0, 7)]
    };
    let mut events = vec![switch(100 * MS, 0, 0, 7)];
    for start in [101, 104] {
        let mut wait = blocked(start, start + 1);
        wait.insert(1, reason(start * MS, 7));
        events.extend(wait);
    }
    events.extend(blocked(110, 190));
    events.push(switch(200 * MS, 7, 1, 0));
    let first_cause = |request: &[u8]| {
        let packets = [&waiting_in("p9_client_rpc", &events), request].concat();
        finding(&Scratch::holding(packets), &["--pid", "7"])["causes"][0].clone()
    };
    assert_holds(&first_cause(&[]), &json!({"ns": 82 * MS, "detail": "network file system"}));

    let own = json!({"ns": 80 * MS, "detail": "its own request", "by": {"kind": "disk"}});
    assert_holds(&first_cause(&request_between(110, 189)), &own);
}

#[test]
fn workers_that_a_busy_thread_hands_jobs_to_are_idle() {
    // A single waiter may be a queue's consumer, or may want a lock.
    for (second_woken, cause) in [(false, "unknown"), (true, "idle")] {
        let mut events = vec![
            switch(100 * MS, 0, 0, 5),
            switch(101 * MS, 5, 1, 7),
            reason(101 * MS, 5),
            switch(102 * MS, 7, 1, 6),
            reason(102 * MS, 7),
        ];
        events.extend(second_woken.then(|| waking(150 * MS, 6, 7)));
        events.extend([
            waking(190 * MS, 6, 5),
            switch(190 * MS, 6, 0, 5),
            switch(200 * MS, 5, 1, 0),
        ]);
        let found = finding(&Scratch::holding(waiting_in("futex_wait", &events)), &["--pid", "5"]);
        assert_eq!(found["causes"][0]["cause"], cause);
    }
}

#[test]
fn a_chain_sums_a_cause_over_its_culprits() {
    let mut events =
        vec![switch(100 * MS, 0, 0, 5), switch(101 * MS, 5, 1, 6), reason(101 * MS, 5)];
    // Thread 6 runs for longer than any one of the three that it shares the CPU with.
    events.extend(
        [(131, 6, 7), (156, 7, 8), (176, 8, 9), (196, 9, 6)]
            .map(|(ms, prev, next)| switch(ms * MS, prev, 0, next)),
    );
    events.extend([waking(197 * MS, 6, 5), switch(197 * MS, 6, 0, 5), switch(200 * MS, 5, 1, 0)]);
    let source = Scratch::holding(waiting_in("do_wait", &events));
    let step = json!({"tid": 6, "cause": "cpu", "ns": 25 * MS, "by": {"tid": 7}});
    assert_holds(&finding(&source, &["--pid", "5"])["chain"][0], &step);
    let text = stdout(run_on(&source, &["why", "--pid", "5"]));
    assert!(text.contains("t6 was waiting for a CPU for 68% of that, 26% because of t7"), "{text}");
}

#[test]
fn a_memory_stall_is_one_of_the_longest_waits() {
    let events = [
        switch(100 * MS, 0, 0, 5),
        event(110 * MS, 5, "mm_vmscan_direct_reclaim_begin { order: 0 }"),
        switch(120 * MS, 5, 2, 6),
        waking(130 * MS, 6, 5),
        switch(130 * MS, 6, 0, 5),
        event(190 * MS, 5, "mm_vmscan_direct_reclaim_end { nr_reclaimed: 1 }"),
        switch(200 * MS, 5, 1, 0),
    ];
    let found = finding(&trace(&[bundle(0, &events)]), &["--pid", "5"]);
    let stall = json!({"start_ns": 110 * MS, "duration_ns": 80 * MS, "cause": "memory"});
    assert_holds(&found["longest_waits"], &json!([stall]));
}

#[test]
fn blocked_time_with_no_reason_does_not_pass_for_sleep() {
    let blocked = [switch(102 * MS, 5, 2, 6), waking(107 * MS, 6, 5), switch(107 * MS, 6, 0, 5)];
    let found = finding(&trace(&[bundle(0, &wait_between(&blocked, 1, &[]))]), &["--pid", "5"]);
    assert_holds(&found["causes"][0], &json!({"cause": "unknown", "ns": 85 * MS}));
    assert!(found["causes"][0]["detail"].as_str().unwrap().ends_with("; 5.0ms of it blocked"));
}

#[test]
fn the_text_fits_a_screen_and_counts_every_thread_that_it_leaves_out() {
    let demo = Path::new("src/cli/demo.pftrace");
    let count = why(demo, &["--pid", "*"])["findings"].as_array().unwrap().len();
    let number_in = |line: &str, before: &str| {
        line.split_once(before).and_then(|it| it.0.rsplit(' ').next()?.parse::<usize>().ok())
    };
    let threads_in = |text: &str| {
        let of_line =
            |line: &str| match line.contains(" lost ") || line.contains(" went unexplained") {
                true => number_in(line, " more")
                    .or(number_in(line, " like it").map(|it| it + 1))
                    .unwrap_or(1),
                false => 0,
            };
        text.lines().map(of_line).sum::<usize>()
    };
    let [screen, all] = [&[][..], &["--all"]]
        .map(|flag| stdout(run_on(demo, &[&["why", "--pid", "*"], flag].concat())));
    let rows: usize = screen.lines().map(|line| line.chars().count().div_ceil(80).max(1)).sum();
    assert!(rows <= 24 && screen.contains("--all") && !all.contains("--all"), "{screen}");
    assert_eq!([threads_in(&screen), threads_in(&all)], [count; 2], "{screen}\n{all}");
}

#[test]
fn a_mistyped_thread_gets_its_name() {
    for name in ["RenderThred", "maps/RenderThread"] {
        let output = run_on(Path::new("src/cli/demo.pftrace"), &["why", "--pid", name]);
        assert!(stderr(&output).contains("did you mean `RenderThread`"), "{}", stderr(&output));
    }
}

#[test]
fn a_marker_gives_its_five_longest_slices() {
    let slice = |n: u64| {
        [mark(n * 100 * MS, 5, &format!("B|5|draw {n}")), mark(n * 101 * MS, 5, "E|5")].concat()
    };
    let events = Vec::from_iter([switch(MS, 0, 0, 5)].into_iter().chain((1..8).map(slice)));
    let wanted =
        [7, 6, 5, 4, 3].map(|n| json!({"marker": format!("draw {n}"), "duration_ns": n * MS}));
    let answer = why(&trace(&[bundle(0, &events)]), &["--marker", "draw*"]);
    assert_holds(&answer["findings"], &json!(wanted));
}

#[test]
fn what_is_not_in_the_trace_is_an_error_with_near_matches() {
    let begin = [mark(105 * MS, 5, "B|5|inflate")];
    let source = trace(&[bundle(0, &wait_between(&begin, 1, &[mark(191 * MS, 5, "E|5")]))]);
    for (question, near) in [(["--marker", "inflat"], "`inflate`"), (["--pid", "t55"], "`t5`")] {
        let output = run_on(&source, &["why", question[0], question[1]]);
        assert_eq!(output.status.code(), Some(1));
        assert!(stderr(&output).contains(near), "{}", stderr(&output));
    }
}

#[test]
fn a_trace_without_switches_or_wakings_is_not_called_calm() {
    let switches = [switch(100 * MS, 0, 0, 5), switch(200 * MS, 5, 1, 0)];
    let marks = [mark(100 * MS, 5, "B|5|a"), mark(200 * MS, 5, "E|5")];
    for (events, lack) in [(switches, "no wakings"), (marks, "no context switches")] {
        let output = run_on(&trace(&[bundle(0, &events)]), &["why"]);
        assert!(stderr(&output).contains(lack));
        assert!(stdout(output).starts_with("Too little"));
    }
}

#[test]
fn names_stay_text() {
    let events = [
        switch(100 * MS, 0, 0, 7),
        waking(100 * MS, 7, 5),
        switch(190 * MS, 7, 0, 5),
        switch(200 * MS, 5, 1, 0),
    ];
    let source = trace(&[bundle(0, &events).replace("'t7'", r"'\033[2J\n'")]);
    assert!(stdout(run_on(&source, &["why"])).contains("[2J"));
    for args in [&["why"][..], &["why", "--json"], &["why", "--pid", "x[2J"]] {
        let output = run_on(&source, args);
        assert!(!output.stdout.contains(&0x1b) && !output.stderr.contains(&0x1b));
    }
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and node"]
fn a_pixel_6a_slice_is_split_as_perfetto_splits_it() {
    let source = in_corpus("perfetto-testdata/api32_startup_warm.perfetto-trace");
    let found = finding(&source, &["--marker", "activityResume"]);
    assert_eq!(found["duration_ns"], 106_506_104);

    let sql = "select printf('%s %d', substr(state, 1, 2), \
         sum(min(t.ts + t.dur, s.ts + s.dur) - max(t.ts, s.ts))) \
         from slice s join thread_track k on s.track_id = k.id join thread_state t using (utid) \
         where s.name = 'activityResume' and s.dur = 106506104 \
         and t.ts < s.ts + s.dur and t.ts + t.dur > s.ts group by state";
    let mut theirs = BTreeMap::<_, u64>::new();
    for line in perfetto_sql(&source, sql) {
        let (state, ns) = line.split_once(' ').unwrap();
        let key = match state {
            "Ru" => "cpu_ns",
            "R" | "R+" => "runnable_ns",
            "S" => "sleeping_ns",
            _ => "blocked_ns",
        };
        *theirs.entry(key).or_default() += ns.parse::<u64>().unwrap();
    }
    assert_eq!(theirs.values().sum::<u64>(), 106_506_104);
    assert_holds(&found["states"], &json!(theirs));
    let of_cpu = rows(&found["causes"]).iter().filter(|row| row["cause"] == "cpu");
    assert_eq!(of_cpu.map(|row| number(&row["ns"])).sum::<u64>(), theirs["runnable_ns"]);
}

/// So many threads of process 10 take turns of 1 ms on one CPU, five times round.
fn crowd(threads: i32) -> Scratch {
    use crate::sched_text::{bundle, switch, trace, waking};
    let tid = |turn: i32| 10 + turn % threads;
    let members = (0..threads).map(|turn| format!("threads {{ tid: {} tgid: 10 }}", tid(turn)));
    let mut events = vec![switch(1, 0, 0, 10)];
    events.extend((1..threads).map(|turn| waking(1 + turn as u64, 10, tid(turn))));
    events.extend(
        (1..5 * threads).map(|turn| switch(turn as u64 * 1_000_000, tid(turn - 1), 0, tid(turn))),
    );
    let listed =
        format!("packet {{ timestamp: 1 process_tree {{ {} }} }}", String::from_iter(members));
    trace(&[listed, bundle(0, &events)])
}

#[test]
fn a_crowd_on_one_cpu_gets_a_bounded_answer_whose_causes_still_add_up() {
    for (threads, all_have_culprits) in [(50, true), (500, false)] {
        let source = crowd(threads);
        let (answer, figures) =
            (json_of(&source, &["why", "--pid", "10"]), crate::common::report(&source));
        let findings = rows(&answer["findings"]);
        assert_eq!(findings.len(), threads as usize);
        for finding in findings {
            let causes = rows(&finding["causes"]);
            assert!(causes.len() <= 23, "{finding}");
            let of_cpu = causes.iter().filter(|row| row["cause"] == "cpu");
            let thread = crate::sched_text::thread(&figures, number(&finding["tid"]) as i32);
            assert_eq!(of_cpu.map(|row| number(&row["ns"])).sum::<u64>(), thread["runnable_ns"]);
        }
        let has_culprits =
            |it: &Value| rows(&it["causes"]).iter().any(|row| row["by"]["kind"] == "thread");
        assert!(findings[..10].iter().all(has_culprits));
        assert_eq!(findings.iter().all(has_culprits), all_have_culprits);
    }
}
