//! Taking and naming stacks on kernels that make it hard.

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;

use nix::libc::O_NONBLOCK;
use nix::sys::signal::Signal;
use serde_json::Value;

use super::stage;
use crate::support::*;

const RESTRICTION: &str = "/proc/sys/kernel/kptr_restrict";
/// Makes the kernel give its version as 2.6.
const AS_OLD_KERNEL: &str = "setarch --uname-2.6";

fn hide_addresses() -> Undo {
    change(&format!("echo 2 >{RESTRICTION}"), &format!("echo {} >{RESTRICTION}", read(RESTRICTION)))
}

/// Which of the test modules' functions a thread's waits were in.
fn waiting_functions(file: &str, job: &Job) -> BTreeSet<&'static str> {
    let events = run(&format!("tracetop events {file} --json -e sched_blocked_reason")).out;
    let own = Vec::from_iter(
        events.lines().filter(|it| it.contains(&format!(r#""pid":{},"#, job.pid()))),
    );
    let names = ["first_wait", "second_wait"].into_iter();
    names.filter(|name| own.iter().any(|line| line.contains(name))).collect()
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_module_that_comes_during_a_run_has_its_own_names() {
    let _guest = Guest::enter();
    let _hidden = hide_addresses();
    let recorder = Job::trace("tracetop record -o modules.pftrace");
    let readers = ["first", "second"].map(|name| {
        let _module = test_module(&format!("{name}_waiter"));
        let reader = Job::start("dd if=/proc/waiter of=/dev/null");
        wait_until("its function is named", || {
            !waiting_functions("modules.pftrace", &reader).is_empty()
        });
        reader.signal(Signal::SIGKILL);
        reader
    });
    recorder.finish().succeeded();
    let named = readers
        .each_ref()
        .map(|reader| Vec::from_iter(waiting_functions("modules.pftrace", reader)));
    assert_eq!(named, [["first_wait"], ["second_wait"]]);
    assert_eq!(read(RESTRICTION), "2");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn root_names_functions_that_are_hidden_and_keeps_no_address() {
    let _guest = Guest::enter();
    let _hidden = hide_addresses();
    let victim = stage("incidents timerfd");
    let options = format!("--pid {} --faults", victim.pid());
    let recorder = Job::trace(&format!("tracetop record -o hidden.pftrace {options}"));
    assert_eq!(read(RESTRICTION), "2");
    write(in_instance("trace_marker"), "I|7|here");
    wait_until("it has a stack", || {
        run("tracetop events hidden.pftrace --json").out.contains("timerfd_read")
    });
    recorder.finish().succeeded();
    assert_has_no_address("hidden.pftrace", "fault_end");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_restriction_is_put_back_after_any_signal() {
    let guest = Guest::enter();
    let _hidden = hide_addresses();
    sh("mkfifo symbols");
    // With a pipe in the place of kallsyms, each opening of that file waits for us.
    let let_it_open =
        || OpenOptions::new().write(true).custom_flags(O_NONBLOCK).open("symbols").is_ok();
    let script = "mount --bind symbols /proc/kallsyms; exec tracetop why -d 100ms";
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut job = Job::start(&format!("unshare --mount sh -c '{script}'"));
        wait_until("it has found no addresses", let_it_open);
        wait_until("it has lowered the restriction", || read(RESTRICTION) == "1");
        job.signal(signal);
        wait_until("it ends", || !let_it_open() && !job.is_running());
        if signal == Signal::SIGKILL {
            sh("tracetop report -- true");
        }
        assert_eq!(read(RESTRICTION), "2");
        guest.assert_unchanged();
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn an_old_kernel_gives_stacks_only_if_they_stay_out_of_the_top_level_buffer() {
    let guest = Guest::enter();
    let _emptied = change("echo >trace; echo kept >trace_marker", "echo >trace");
    let victim = stage("incidents mutex");
    let ask = || {
        let pid = victim.pid();
        let said = run(&format!(
            "{AS_OLD_KERNEL} tracetop record -o old.pftrace --force -d 1s --pid {pid}"
        ));
        let answer: Value = run(&format!("tracetop why old.pftrace --json --pid {pid}")).report().0;
        assert_eq!(blame(main_wait(&answer, &victim)), "lock holder", "{answer:#}");
        let top_level = read(tracefs("trace"));
        assert!(top_level.contains("kept") && !top_level.contains("<stack trace>"), "{top_level}");
        guest.assert_unchanged();
        said.succeeded().err
    };
    let said = ask();
    assert!(!said.contains("no kernel stacks"), "{said}");
    assert_has(&sh("tracetop events old.pftrace --json -e sched_blocked_reason"), "do_nanosleep");

    // The lock still shows, by the arguments of the futex calls.
    let _bug = test_module("old_trigger");
    assert_has(&ask(), "this kernel would write them to the top-level buffer");

    // Someone else's trace is neither stopped nor written to.
    let _busy = change("echo 1 >events/oom/mark_victim/enable", "echo >set_event");
    let said = run(&format!("{AS_OLD_KERNEL} tracetop why -d 100ms")).succeeded().err;
    assert_has(&said, "the top-level buffer is in use");
    assert!(!read(tracefs("trace")).contains("<stack trace>"));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_commands_children_have_stacks_after_ids_wrap_around() {
    const LAST_ID: &str = "/proc/sys/kernel/ns_last_pid";
    let _guest = Guest::enter();
    let usual: u32 = read(LAST_ID).parse().unwrap();
    write(LAST_ID, &(usual + 1000).to_string());
    let script = format!(
        "echo {usual} >{LAST_ID}; trigger={TRACEFS}/instances/*/events/sched/sched_switch/trigger
         until grep -q \"prev_pid>=1&\" $trigger; do sleep 0.1; done; mkfifo said
         incidents timerfd >said & read word <said
         until grep -q ^voluntary.*[0-9][0-9] /proc/$!/status; do sleep 0.1; done; kill $!"
    );
    let answer = run(&format!("tracetop why --json -- busybox sh -c '{script}'")).report();
    let causes = &find(&answer["findings"], |it| it["thread"] == "victim")["causes"];
    assert!(rows(causes).iter().any(|row| row["cause"] == "sleep"), "{causes:#}");
}
