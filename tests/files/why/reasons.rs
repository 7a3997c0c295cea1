//! Waits whose reason is easily mistaken, each beside one that only looks like it.

use std::path::PathBuf;

use super::*;
use crate::common::in_project;

fn case(name: &str) -> PathBuf {
    in_project("tests/data/cases").join(name)
}

fn main_cause(source: &Path, pid: &str) -> Value {
    finding(source, &["--pid", pid])["causes"][0].clone()
}

/// A text trace in the making. Times are in microseconds, and each thread has a CPU to itself.
#[derive(Default)]
struct Text(Vec<(u64, String)>);

type Who = (&'static str, u32);
const APP: Who = ("app", 1);
const INTERRUPT: Who = ("<idle>", 0);

impl Text {
    fn add(&mut self, us: u64, (name, tid): Who, cpu: u32, text: String) {
        let flags = if tid == 0 { "d.h2" } else { "d..2" };
        let time = format!("{}.{:06}", 100 + us / 1_000_000, us % 1_000_000);
        self.0.push((us, format!("{name}-{tid} [{cpu:03}] {flags} {time}: {text}\n")));
    }

    fn switch(&mut self, us: u64, prev: Who, state: char, next: Who) {
        let text = format!(
            "sched_switch: prev_comm={} prev_pid={} prev_prio=120 prev_state={state} ==> \
             next_comm={} next_pid={} next_prio=120",
            prev.0, prev.1, next.0, next.1
        );
        self.add(us, prev, prev.1 + next.1, text);
    }

    /// The thread runs from the start of the trace.
    fn start(&mut self, thread: Who) {
        self.switch(0, INTERRUPT, 'R', thread);
    }

    fn wait(&mut self, thread: Who, state: char, us: std::ops::Range<u64>, waker: Who) {
        let (name, tid) = thread;
        self.switch(us.start, thread, state, INTERRUPT);
        let text = format!("sched_waking: comm={name} pid={tid} prio=120 target_cpu={tid:03}");
        self.add(us.end, waker, if waker == INTERRUPT { tid } else { waker.1 }, text);
        self.switch(us.end + 1, INTERRUPT, 'R', thread);
    }

    fn reason(&mut self, us: u64, io_wait: u8, caller: &str) {
        let text = format!("sched_blocked_reason: pid=1 iowait={io_wait} caller={caller}");
        self.add(us + 1, INTERRUPT, APP.1, text);
    }

    /// It is queued at the first time, given to the driver at the second, and completes at the third.
    fn request(&mut self, thread: Who, [inserted, issued, completed]: [u64; 3]) {
        let (request, cpu) = (format!("() {inserted} + 8"), thread.1);
        self.add(inserted, thread, cpu, format!("block_rq_insert: 8,0 R 4096 {request} [a]"));
        self.add(issued, INTERRUPT, cpu, format!("block_rq_issue: 8,0 R 4096 {request} [a]"));
        self.add(completed, INTERRUPT, cpu, format!("block_rq_complete: 8,0 R {request} [0]"));
    }

    fn slice(&mut self, name: &str, us: std::ops::Range<u64>) {
        self.add(us.start, APP, APP.1, format!("tracing_mark_write: B|1|{name}"));
        self.add(us.end, APP, APP.1, "tracing_mark_write: E|1".into());
    }

    fn file(mut self) -> Scratch {
        self.0.sort_by_key(|(us, _)| *us);
        Scratch::holding(String::from_iter(
            ["# tracer: nop\n".into()].into_iter().chain(self.0.into_iter().map(|it| it.1)),
        ))
    }
}

#[test]
fn a_timerfd_is_a_timer() {
    assert_holds(&main_cause(&case("timerfd.txt"), "10"), &json!({"cause": "sleep"}));
}

#[test]
fn time_that_was_seen_asleep_does_not_pass_for_unseen() {
    let causes = &finding(&case("not-seen.txt"), &["--pid", "200"])["causes"];
    let rounded = |row: &Value| (number(&row["ns"]) + MS / 2) / MS;
    assert_eq!([rounded(&causes[0]), rounded(&causes[1])], [600, 392]);
    assert_eq!(
        [&causes[0]["detail"], &causes[1]["detail"]],
        ["not seen", "asleep, with no kernel stack"]
    );
}

#[test]
fn zfs_preempt_rt_migration_and_a_file_fault_are_what_they_are() {
    for (pid, cause, detail) in [
        ("101", "disk", "ZFS write throttle"),
        ("102", "lock", "kernel lock"),
        ("103", "memory", "page migration"),
        ("104", "disk", "major fault"),
    ] {
        let found = main_cause(&case("misread-stacks.pftrace"), pid);
        assert_holds(&found, &json!({"cause": cause, "detail": detail}));
    }
}

#[test]
fn a_file_fault_is_for_memory_only_while_memory_is_reclaimed() {
    for (other, cause) in [("kswapd0", "memory"), ("cat", "disk")] {
        let mut text = Text::default();
        text.start(APP);
        text.start((other, 2));
        text.wait(APP, 'D', 100..80_000, INTERRUPT);
        text.reason(100, 1, "filemap_fault+0x1/0x2");
        assert_eq!(main_cause(&text.file(), "1")["cause"], cause);
    }
}

/// Ten sleeps of 20 ms. `request` gives the times of a request of the thread's own, from each one's start.
fn sleeps(function: Option<&str>, request: impl Fn(u64) -> Option<[u64; 2]>) -> Scratch {
    let mut text = Text::default();
    text.start(APP);
    for round in 0..10 {
        let start = 100 + round * 20_100;
        if let Some([issued, completed]) = request(round) {
            text.request(APP, [start - 10, start + issued, start + completed]);
        }
        text.wait(APP, 'S', start..start + 20_000, INTERRUPT);
        function.inspect(|function| text.reason(start, 0, &format!("{function}+0x1/0x2")));
    }
    text.file()
}

#[test]
fn a_sleep_that_its_own_request_ends_is_for_the_disk() {
    let on_disk = json!({"cause": "disk", "ns": 200 * MS, "by": {"name": "8:0"}});
    for function in [Some("io_cqring_wait"), Some("read_events"), Some("ep_poll"), None] {
        // The second spends most of its time in the I/O scheduler's queue.
        for request in [[0, 19_990], [18_000, 19_990]] {
            let source = sleeps(function, |_| Some(request));
            assert_holds(&finding(&source, &[])["causes"][0], &on_disk);
        }
        let cause = if function.is_some() { "idle" } else { "unknown" };
        assert_eq!(main_cause(&sleeps(function, |_| None), "1")["cause"], cause);
    }
}

#[test]
fn a_sleep_that_its_own_request_only_overlaps_is_not() {
    // Two of them end just after a completion, by chance.
    let by_chance = |round| Some([0, if round < 2 { 19_990 } else { 15_000 }]);
    for function in [Some("ep_poll"), Some("do_nanosleep"), None] {
        let found = finding(&sleeps(function, by_chance), &["--pid", "1"]);
        assert_eq!(found["lost_ns"], found["states"]["runnable_ns"]);
    }
}

#[test]
fn a_page_is_blamed_on_a_disk_only_if_the_waking_leads_back_to_one() {
    let (server, worker, journal) = (("server", 2), ("kworker/0:1", 3), ("jbd2/sda-8", 4));
    // Each is the waker, the state in which it waited until just before, and who had woken it.
    for (waker, state, its_waker, by) in [
        (server, 'S', INTERRUPT, json!(null)),
        (worker, 'I', server, json!(null)),
        (worker, 'I', INTERRUPT, json!({"name": "8:0"})),
        (journal, 'D', INTERRUPT, json!({"name": "8:0"})),
    ] {
        let mut text = Text::default();
        let other = ("other", 5);
        [APP, server, worker, journal, other].into_iter().for_each(|it| text.start(it));
        text.request(other, [50, 50, 79_800]);
        text.wait(waker, state, 200..79_900, its_waker);
        text.wait(APP, 'D', 100..80_000, waker);
        text.reason(100, 1, "folio_wait_bit_common+0x1/0x2");
        assert_holds(&main_cause(&text.file(), "1"), &json!({"cause": "disk", "by": by}));
    }
}

#[test]
fn a_wait_that_never_ends_is_not_blamed_on_a_disk_that_works() {
    let mut text = Text::default();
    let other = ("other", 5);
    [APP, other].into_iter().for_each(|it| text.start(it));
    (1..50).for_each(|n| text.request(other, [n * 20_000, n * 20_000, n * 20_000 + 19_990]));
    text.switch(100, APP, 'D', INTERRUPT);
    text.reason(100, 1, "folio_wait_bit_common+0x1/0x2");
    assert_holds(&main_cause(&text.file(), "1"), &json!({"cause": "disk", "by": null}));
}

#[test]
fn with_no_names_only_the_waits_that_the_kernel_marks_are_for_io() {
    let mut events = vec![switch(100 * MS, 0, 0, 5)];
    for (start, io_wait) in [(110, 1), (130, 1), (150, 0)] {
        let end = (start + 10) * MS;
        events.extend([
            switch(start * MS, 5, 2, 6),
            waking(end, 6, 5),
            event(end, 6, &format!("sched_blocked_reason {{ pid: 5 io_wait: {io_wait} }}")),
            switch(end, 6, 0, 5),
        ]);
    }
    let causes = json!([
        {"cause": "running"},
        {"cause": "disk", "ns": 20 * MS},
        {"cause": "unknown", "ns": 10 * MS, "detail": "blocked, with no kernel stack"},
    ]);
    assert_holds(&finding(&trace(&[bundle(0, &events)]), &["--pid", "5"])["causes"], &causes);
}

#[test]
fn the_longest_slice_leads_though_a_short_one_lost_more() {
    let mut text = Text::default();
    text.start(APP);
    text.slice("job", 100..2_000_100);
    text.slice("job", 2_100_000..2_105_000);
    text.wait(APP, 'D', 2_101_000..2_104_000, INTERRUPT);
    text.reason(2_101_000, 1, "io_schedule+0x1/0x2");
    let answer = why(&text.file(), &["--marker", "job"]);
    assert_holds(&answer, &json!({"verdict": "busy", "summary": "job took 2.0s: running."}));
}

#[test]
fn much_blocked_time_with_no_reason_is_neither_calm_nor_busy() {
    // Each thread works in ten rounds of 100 ms, and sleeps on a timer for what is left of them.
    for (running_ms, blocked_ms, verdict) in
        [(30, 45, "unclear"), (30, 2, "calm"), (60, 35, "unclear"), (60, 2, "busy")]
    {
        let mut text = Text::default();
        text.start(APP);
        for start in (0..10).map(|round| round * 100_000 + running_ms * 1000) {
            let (unblocked, end) = (start + blocked_ms * 1000, start + (100 - running_ms) * 1000);
            text.wait(APP, 'D', start..unblocked, INTERRUPT);
            text.wait(APP, 'S', unblocked + 10..end, INTERRUPT);
            text.reason(unblocked + 10, 0, "do_nanosleep+0x1/0x2");
        }
        let answer = why(&text.file(), &["--pid", "1"]);
        assert_eq!(answer["verdict"], verdict, "{}", answer["summary"]);
    }
}

#[test]
fn a_busy_waker_is_a_locks_holder_only_if_wakings_go_both_ways() {
    let other = ("other", 2);
    for (is_mutual, cause) in [(false, "unknown"), (true, "lock")] {
        let mut text = Text::default();
        text.start(APP);
        text.start(other);
        for start in (0..10).map(|round| 100 + round * 100_000) {
            text.wait(APP, 'S', start..start + 90_000, other);
            text.reason(start, 0, "futex_wait_queue+0x1/0x2");
            if is_mutual {
                text.wait(other, 'S', start + 91_000..start + 99_000, APP);
                let reason = "sched_blocked_reason: pid=2 iowait=0 caller=futex_wait_queue+0x1/0x2";
                text.add(start + 91_001, INTERRUPT, other.1, reason.into());
            }
        }
        assert_eq!(main_cause(&text.file(), "1")["cause"], cause);
    }
}

#[test]
fn a_wait_within_a_slice_that_was_asked_about_is_never_idle() {
    for function in ["do_epoll_wait", "futex_wait_queue"] {
        let mut text = Text::default();
        text.start(APP);
        text.slice("job", 100..200_000);
        text.wait(APP, 'S', 1_000..199_000, INTERRUPT);
        text.reason(1_000, 0, &format!("{function}+0x1/0x2"));
        let source = text.file();
        let of_job = finding(&source, &["--marker", "job"]);
        assert!(of_job["causes"][0]["cause"] == "sleep" && number(&of_job["lost_ns"]) >= 198 * MS);
        assert_eq!(main_cause(&source, "1")["cause"], "idle");
    }
}

#[test]
fn a_client_that_polls_many_times_for_one_answer_has_waited_once() {
    let source = in_project("tests/data/services.pftrace");
    let services = json_of(&source, &["report"])["services"].clone();
    let nginx = rows(&services).iter().find(|it| it["name"] == "nginx").unwrap();
    let answer = why(&source, &["--pid", "curl"]);
    let causes = rows(&answer["findings"]).iter().flat_map(|it| rows(&it["causes"]));
    let waits = Vec::from_iter(causes.filter(|it| it["cause"] == "peer"));
    assert_eq!(
        waits.iter().map(|it| number(&it["count"])).sum::<u64>(),
        number(&nginx["count"]) + number(&nginx["pending"])
    );
}

#[test]
fn a_culprits_small_share_is_not_told_as_all_of_it() {
    let answer = why(&case("oom-group.pftrace"), &[]);
    let (summary, step) = (answer["summary"].as_str().unwrap(), &answer["findings"][0]["chain"][0]);
    assert!(number(&step["ns"]) < number(&answer["findings"][0]["lost_ns"]) / 2);
    assert!(summary.split_once("Meanwhile").unwrap().1.contains("% of that"), "{summary}");
}

#[test]
fn a_short_range_that_was_mostly_lost_is_not_calm() {
    for (lost_us, verdict) in [(7_000, "held_up"), (100, "busy")] {
        let mut text = Text::default();
        text.start(APP);
        text.wait(APP, 'D', 500..500 + lost_us, INTERRUPT);
        text.reason(500, 1, "io_schedule+0x1/0x2");
        text.switch(9_000, APP, 'S', INTERRUPT);
        assert_eq!(why(&text.file(), &["--pid", "1"])["verdict"], verdict);
    }
}

#[test]
fn threads_that_are_ranked_on_two_cores_keep_their_own_losses() {
    let mut text = Text::default();
    for (thread, waited_us) in [(APP, 20), (("idler", 2), 0), (("other", 3), 40)] {
        text.start(thread);
        for start in (0..15_000).map(|round| 10 + round * 100) {
            text.wait(thread, 'D', start..start + waited_us + 1, INTERRUPT);
            let reason =
                format!("sched_blocked_reason: pid={} iowait=1 caller=io_schedule", thread.1);
            text.add(start + 1, INTERRUPT, thread.1, reason);
        }
    }
    let on_disk = |us: u64| json!({"cause": "disk", "ns": 15_000 * us * 1000});
    let findings = why(&text.file(), &[])["findings"].clone();
    assert_eq!(Vec::from_iter(rows(&findings).iter().map(|it| number(&it["tid"]))), [3, 1]);
    assert_holds(&findings[0]["causes"][1], &on_disk(41));
    assert_holds(&findings[1]["causes"][1], &on_disk(21));
}
