//! User stacks of the programs in `tests/lab/shop`, whose functions are known.

use std::collections::BTreeMap;
use std::fs;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

const CUT: &str = "[stack cut]";
const FAILED: &str = "[unwind failed]";

fn stage(command: &str) -> Job {
    Job::start(command).when_ready()
}

#[track_caller]
fn thread<'a>(answer: &'a Value, name: &str) -> &'a Value {
    find(&answer["findings"], |it| it["thread"] == name)
}

#[track_caller]
fn cause<'a>(finding: &'a Value, name: &str) -> &'a Value {
    find(&finding["causes"], |it| it["cause"] == name)
}

/// Returns the program's own function that has most of a cause's or a step's time.
fn function(row: &Value) -> &str {
    row["functions"][0]["name"].as_str().unwrap_or_default()
}

/// Returns the frames of its largest stack, the innermost first.
fn frames(row: &Value) -> Vec<&str> {
    row["stacks"][0]["frames"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

#[track_caller]
fn assert_is_whole_with(row: &Value, calls: &[&str]) {
    let frames = frames(row);
    assert!(frames.windows(calls.len()).any(|part| part == calls), "{row:#}");
    assert!(!frames.contains(&CUT) && !frames.contains(&FAILED), "{row:#}");
}

/// Returns the answers about a copy of a program: live, and from a recording once the copy is gone.
fn answers_about(program: &str) -> [Value; 2] {
    sh(&format!("cp /run/bin/{program} shop"));
    let shop = stage("./shop contend");
    let options = format!("-d 2s --pid {}", shop.pid());
    let live = run(&format!("tracetop why --json {options}")).report().0;
    sh(&format!("tracetop record -o shop.pftrace --force {options}"));
    let question = format!("tracetop why shop.pftrace --json --pid {}", shop.pid());
    drop(shop);
    fs::remove_file("shop").unwrap();
    [live, run(&question).report().0]
}

#[track_caller]
fn assert_names(program: &str, functions: [&str; 3]) {
    answers_about(program).iter().for_each(|answer| assert_answer_names(answer, functions));
}

/// Checks an answer about `shop contend`.
#[track_caller]
pub fn assert_answer_names(answer: &Value, [waiter, holder, hot]: [&str; 3]) {
    let catalog = thread(answer, "catalog");
    let (lock, step) = (cause(catalog, "lock"), &catalog["chain"][0]);
    assert_eq!((function(lock), &lock["by"]["name"]), (waiter, &"indexer".into()), "{catalog:#}");
    assert_is_whole_with(lock, &[waiter]);
    assert_eq!((function(step), &step["cause"]), (hot, &"running".into()), "{catalog:#}");
    assert_is_whole_with(step, &[hot, holder]);
    assert_eq!(function(cause(thread(answer, "indexer"), "running")), hot, "{answer:#}");
    for finding in rows(&answer["findings"]) {
        for row in rows(&finding["causes"]).iter().chain(rows(&finding["chain"])) {
            let sum: u64 = rows(&row["stacks"]).iter().map(|it| numbers(it, ["ns"])[0]).sum();
            assert!(sum <= numbers(row, ["ns"])[0] && rows(&row["stacks"]).len() <= 5, "{row:#}");
        }
    }
}

pub const IN_C: [&str; 3] = ["lookup_price", "rebuild_index", "hash_rows"];

#[test]
#[ignore = "needs tests/kernel/run"]
fn c_without_frame_pointers_is_named_and_perfetto_has_its_samples() {
    let _guest = Guest::enter();
    assert_names("shop-static", IN_C);
    assert_names("shop-c", IN_C);
    let with_leaf = |name| {
        format!(
            "select count(*) > 20 from perf_sample s join stack_profile_callsite c on s.callsite_id = c.id \
             join stack_profile_frame f on c.frame_id = f.id where f.name = '{name}'"
        )
    };
    let without_stack = "select count(*) from perf_sample where callsite_id is null";
    let files = "select count(*) > 0 from stack_profile_mapping where name like '%/libc.so.6'";
    expect_in_perfetto(
        "stacks",
        "shop.pftrace",
        &[(&with_leaf("hash_rows"), 1), (without_stack, 0), (files, 1)],
    );
    let text = sh("tracetop why shop.pftrace --pid catalog");
    assert_has(&text, "in lookup_price ← catalog");
    assert_has(&text, "in hash_rows ← rebuild_index ← indexer");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn cpp_and_rust_are_demangled() {
    let _guest = Guest::enter();
    let in_cpp = IN_C.map(|name| format!("shop::Catalog::{name}"));
    assert_names("shop-cpp", in_cpp.each_ref().map(String::as_str));
    assert_names(
        "shop-rust",
        IN_C.map(|name| format!("shop::{name}")).each_ref().map(String::as_str),
    );
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn stripped_go_is_named_by_its_own_table() {
    let _guest = Guest::enter();
    assert_names("shop-go", ["main.lookupPrice", "main.rebuildIndex", "main.hashRows"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_same_threads_with_no_work_are_idle_where_they_wait_for_it() {
    let _guest = Guest::enter();
    let shop = stage("shop-c idle");
    for answer in both_answers_about(&[&shop]) {
        assert_eq!(
            function(cause(thread(&answer, "catalog"), "sleep")),
            "await_order",
            "{answer:#}"
        );
        assert!(IN_C.iter().all(|name| !answer.to_string().contains(name)), "{answer:#}");
        assert!(!answer.to_string().contains(r#""cause":"lock""#), "{answer:#}");
    }
    let recording = crate::secrets::expanded("why.pftrace");
    assert!(recording.contains("await_order") && !recording.contains("hunter2"));
}

/// Returns an address in a program as `nm` gives it, such as `0x1410`.
fn start_of(name: &str) -> String {
    let line = sh(&format!("nm /run/bin/shop-c | grep ' {name}$'"));
    format!("0x{}", line.split(' ').next().unwrap().trim_start_matches('0'))
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_stripped_program_has_addresses_and_a_hint_until_its_names_are_found() {
    let _guest = Guest::enter();
    let by_address = IN_C.map(|name| format!("shop+{}", start_of(name)));
    assert_names("shop-stripped", by_address.each_ref().map(String::as_str));
    assert_has(&run("tracetop why shop.pftrace --pid catalog").err, "/shop is stripped");
    assert_names("shop-mini", IN_C);

    // Only the program's own mount namespace has the debug file, or the program itself.
    let id = sh("readelf -n /run/bin/shop-stripped | sed -n 's/.*Build ID: //p'");
    let (folder, name) = id.trim().split_at(2);
    let folder = format!("/mnt/lib/debug/.build-id/{folder}");
    sh("modprobe -d $KERNEL overlay");
    let contained = stage(&format!(
        "unshare -m sh -ec 'mount -t tmpfs none /mnt; cp /run/bin/shop-stripped /mnt/shop
         mkdir -p {folder}; cp /run/bin/shop.debug {folder}/{name}.debug
         mount -t overlay -o lowerdir=/mnt/lib:/usr/lib none /usr/lib; exec /mnt/shop contend'"
    ));
    for answer in both_answers_about(&[&contained]) {
        assert_eq!(
            function(cause(thread(&answer, "catalog"), "lock")),
            "lookup_price",
            "{answer:#}"
        );
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_deadlock_shows_where_each_thread_stands_though_its_program_is_deleted() {
    let _guest = Guest::enter();
    for program in ["shop-c", "shop-fp"] {
        sh(&format!("cp /run/bin/{program} shop"));
        let shop = stage("./shop deadlock");
        sh("rm shop; mkfifo shop");
        let in_mutex = format!(
            "[ $(cat /proc/{}/task/*/syscall | grep -c '^202 .* 0x80 0x2 ') = 2 ]",
            shop.pid()
        );
        wait_until("both wait", || run(&in_mutex).code == Some(0));
        let switches = || sh(&format!("grep ctxt /proc/{}/task/*/status", shop.pid()));
        let before = switches();
        for answer in both_answers_about(&[&shop]) {
            for (name, caller) in [("pricer", "reprice"), ("stocker", "restock")] {
                let row = &thread(&answer, name)["causes"][0];
                assert!(
                    frames(row).windows(3).any(|it| it == ["take_both", caller, "deadlock"]),
                    "{row:#}"
                );
            }
        }
        assert_eq!(switches(), before, "the threads were never stopped or woken");
        sh("rm shop");
    }
}

/// Returns each innermost function's share of the weights of some lines, which start with that name.
fn shares<'a>(lines: impl Iterator<Item = (&'a str, f64)>) -> BTreeMap<&'a str, f64> {
    let mut sums = BTreeMap::<_, f64>::new();
    lines.for_each(|(name, weight)| *sums.entry(name).or_default() += weight);
    let total: f64 = sums.values().sum();
    sums.into_iter().map(|(name, sum)| (name, 100.0 * sum / total)).collect()
}

fn running_shares(folded: &str) -> BTreeMap<&str, f64> {
    let running = folded.lines().filter_map(|line| line.split_once(";[running] "));
    shares(running.map(|(stack, ns)| (stack.rsplit(';').next().unwrap(), ns.parse().unwrap())))
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn shares_of_running_time_agree_with_perf() {
    let _guest = Guest::enter();
    let shop = stage("shop-c compute");
    let folded = sh(&format!("tracetop profile -d 6s --pid {}", shop.pid()));
    let record = "perf record -q -N -B -e cpu-clock -F 397 --call-graph dwarf,1024 -o perf.data";
    sh(&format!("{record} -p {} -- sleep 6", shop.pid()));
    let script = sh("perf script --no-inline -G -F ip,sym -i perf.data");
    let perf =
        shares(script.lines().filter_map(|line| Some((line.split_whitespace().nth(1)?, 1.0))));
    let ours = running_shares(&folded);
    for name in ["parse_rules", "score_rows"] {
        println!("{name}: {:.1}%, and {:.1}% by perf", ours[name], perf[name]);
        assert!((ours[name] - perf[name]).abs() <= 5.0, "{ours:?} {perf:?}");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_command_and_its_short_lived_children_are_sampled_from_their_start() {
    let _guest = Guest::enter();
    let folded = sh("tracetop profile -- sh -c 'shop-c burst; shop-static burst; true'");
    for program in ["shop-c", "shop-static"] {
        let is_it = |line: &str| {
            line.starts_with(&format!("{program};"))
                && line.contains(";main;parse_rules;[running] ")
        };
        assert!(folded.lines().any(is_it), "{folded}");
    }
    assert!(!folded.contains("tracetop"), "{folded}");
    assert_eq!(
        sh("tracetop profile -- sh -c 'ulimit -n >limit; shop-c burst' >/dev/null; cat limit"),
        sh("ulimit -n")
    );
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_thread_that_takes_the_cpu_is_named_with_its_function() {
    let _guest = Guest::enter();
    let _hog = stage("taskset -c 1 nice -n -10 shop-c compute");
    let victim = stage("taskset -c 1 nice -n 10 incidents tick");
    let answer = run(&format!("tracetop why --json -d 4s --pid {}", victim.pid())).report();
    assert_eq!(
        function(&finding_of(&answer, &victim)["chain"][0]),
        "parse_rules",
        "{:#}",
        answer.0
    );
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn past_the_budget_short_waits_are_sampled_and_a_long_one_is_still_found() {
    let _guest = Guest::enter();
    let shop = stage("taskset -c 1 shop-c flood");
    let answer = run(&format!("tracetop why --json -d 6s --pid {}", shop.pid())).report();
    assert_has(&answer["warnings"].to_string(), "only some waits have user stacks");
    assert_eq!(function(&finding_of(&answer, &shop)["causes"][0]), "long_nap", "{:#}", answer.0);
    assert_eq!(function(&thread(&answer, "player")["causes"][0]), "volley", "{:#}", answer.0);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_stack_that_is_deeper_than_its_copy_is_marked_as_cut() {
    let _guest = Guest::enter();
    for finding in both_findings(&stage("shop-c deep")) {
        let frames = frames(cause(&finding, "sleep"));
        assert!(
            frames.ends_with(&["descend", "descend", CUT]) && frames.contains(&"await_order"),
            "{frames:?}"
        );
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_stack_goes_on_past_a_signal_handler_and_outlives_the_main_thread() {
    let _guest = Guest::enter();
    for finding in both_findings(&stage("shop-c signal")) {
        assert_is_whole_with(cause(&finding, "sleep"), &["await_order", "on_signal", "[signal]"]);
        assert_is_whole_with(cause(&finding, "sleep"), &["reload", "main"]);
    }
    let orphans = stage("shop-c orphan");
    both_answers_about(&[&orphans]).iter().for_each(|answer| assert_answer_names(answer, IN_C));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn generated_code_is_named_only_by_a_regular_file_of_its_own_user() {
    let _guest = Guest::enter();
    let hottest = |shop: &Job| {
        let ended = run(&format!("tracetop profile -d 1s --pid {}", shop.pid())).succeeded();
        let line = ended
            .out
            .lines()
            .find(|it| it.contains(";main;run_generated;") && it.contains("[running]"));
        (
            line.unwrap_or_else(|| panic!("{ended:?}")).rsplit(';').nth(1).unwrap().to_owned(),
            ended.err,
        )
    };
    let in_container = "unshare -m sh -c 'mount -t tmpfs none /tmp; exec shop-fp jit \"$0\"'";
    let shop = stage(&format!("{in_container} \"$(printf 'price;\\033[2J')\""));
    assert_eq!(hottest(&shop).0, r"price:\u{1b}[2J");

    let map = format!("/proc/{0}/root/tmp/perf-{0}.map", shop.pid());
    sh(&format!("cp {map} /run/genuine"));
    let links = [
        "ln -s /run/genuine MAP",
        "mkfifo MAP",
        "cp /run/genuine MAP; chown 2000 MAP",
        "cp /run/genuine MAP; truncate -s 1T MAP",
    ];
    for trick in links {
        sh(&format!("rm {map}; {}", trick.replace("MAP", &map)));
        let (name, warnings) = hottest(&shop);
        assert_eq!(name, "[generated code]", "{trick}");
        assert_has(&warnings, "/tmp/perf-PID.map");
    }
    sh("rm /run/genuine");
}

fn perf_events_of(pid: u32) -> usize {
    let links = names_in(&format!("/proc/{pid}/fd")).into_iter();
    let targets = links.filter_map(|fd| fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok());
    targets.filter(|it| it.to_string_lossy().contains("perf_event")).count()
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_dashboard_samples_only_while_a_page_is_open_and_leads_to_the_holder() {
    let _guest = Guest::enter();
    let _shop = stage("shop-c contend");
    let mut pty = dashboard("");
    let pid = sh("pgrep -x tracetop").trim().parse().unwrap();
    pty.send("5/shop-c\r");
    wait_for_line(&mut pty, &["shop-c", "%"]);
    assert_eq!(perf_events_of(pid), 0);
    pty.send("f");
    pty.wait_for("lookup_price");
    pty.send("/lookup\r");
    wait_for_line(&mut pty, &["lookup_price:", "lock that indexer held"]);
    assert!(perf_events_of(pid) > 0);
    pty.send("c");
    pty.wait_for("indexer while it was waited for");
    pty.wait_for("hash_rows");
    pty.send("1");
    wait_until("sampling ends", || perf_events_of(pid) == 0);
    quit(pty);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn without_perf_events_all_else_works_and_the_fix_is_given() {
    let _guest = Guest::enter();
    let shop = stage("shop-c contend");
    let without = "setpriv --bounding-set -perfmon,-sys_admin";
    let answer = run(&format!("{without} tracetop why --json -d 2s --pid {}", shop.pid())).report();
    assert_eq!(blames(thread(&answer, "catalog"))[0], "lock indexer");
    assert_has(&answer["warnings"].to_string(), "CAP_PERFMON");
    let doctor = run(&format!("{without} tracetop doctor")).out;
    assert_has(&doctor, "perf_event_paranoid=1");

    let answer =
        run(&format!("tracetop why --json -d 2s --no-sampling --pid {}", shop.pid())).report();
    assert_eq!(blames(thread(&answer, "catalog"))[0], "lock indexer");
    assert!(!answer.to_string().contains("lookup_price"), "{:#}", answer.0);
}

/// Records with these options while `later` starts a job. The recording is repeated for longer until its
/// stacks have `wanted`, since a busy host can delay any step.
fn assert_later_job_has_stacks(options: &str, later: impl Fn() -> Job, wanted: &str) {
    let mut seconds = 2;
    wait_until("the later job has stacks", || {
        let recorder = Job::start(&format!("tracetop record -o later.pftrace --force {options}"));
        wait_until("it records", || fs::metadata("later.pftrace").is_ok_and(|it| it.len() > 0));
        let _job = later();
        seconds *= 2;
        sh(&format!("sleep {seconds}"));
        recorder.end_with(Signal::SIGINT).succeeded();
        let folded = run("tracetop profile later.pftrace; rm later.pftrace").out;
        folded.contains(wanted)
    });
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_culprit_that_starts_during_the_run_has_stacks() {
    let _guest = Guest::enter();
    let victim = stage("taskset 1 incidents hog");
    let culprit = || stage("taskset 1 shop-static compute");
    assert_later_job_has_stacks(&format!("--pid {}", victim.pid()), culprit, "parse_rules");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_service_that_starts_in_the_chosen_cgroup_during_the_run_has_stacks() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("cpu.weight", "100");
    let service = || start_in_tight_cgroup("shop-static compute");
    assert_later_job_has_stacks("--cgroup /tight", service, "parse_rules");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_threads_name_counts_beside_a_name_that_several_processes_have() {
    let _guest = Guest::enter();
    let _others = [(); 2].map(|()| stage("incidents timerfd"));
    let _shop = stage("shop-static contend");
    let answer = run("tracetop why --json -d 2s --pid victim --pid catalog").report().0;
    assert_eq!(function(cause(thread(&answer, "catalog"), "lock")), IN_C[0], "{answer:#}");
}
