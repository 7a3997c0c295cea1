//! The bits of `prev_state` before Linux 4.14, in traces that do not hold the kernel's format.

use serde_json::{Value, json};

use crate::input_cases::case;
use crate::sched_text::*;
use crate::support::*;

const MS: u64 = 1_000_000;

#[test]
fn a_dead_thread_of_an_old_kernel_does_not_sleep() {
    let figures = lasting_report(&case("dead-state.pftrace"));
    assert_holds(thread(&figures, 40), &json!({"cpu_ns": 10 * MS, "sleeping_ns": 0}));
}

/// What thread 7 does for the last 10 ms of the trace.
fn last_state(figures: &Value) -> &'static str {
    let is_in = |state: &&str| thread(figures, 7)[format!("{state}_ns")] == 10 * MS;
    ["runnable", "sleeping", "blocked"].into_iter().find(is_in).unwrap_or("dead")
}

/// Each is a time in ms, the thread that leaves the CPU, its state and the next thread.
fn switches(state: u32, other_state: u32) -> [(u64, i32, u32, i32); 3] {
    [(1, 0, 0, 7), (2, 7, state, 8), (12, 8, other_state, 0)]
}

/// The values are those of the `print fmt` of each kernel, and of Perfetto's `task_state.cc`.
#[test]
fn the_release_tells_what_the_bits_mean() {
    for (release, state, wanted) in [
        ("3.4.0-perf", 512, "runnable"),
        ("3.10.49", 512, "sleeping"),
        ("3.10.49", 1024, "runnable"),
        ("4.4.88", 2048, "runnable"),
        ("4.4.88", 1026, "sleeping"),
        ("4.9.270-g1", 64, "dead"),
        ("4.9.270-g1", 130, "blocked"),
        ("4.9.270-g1", 256, "sleeping"),
        ("4.9.270-g1", 4096, "runnable"),
        ("4.14.180", 64, "sleeping"),
        ("4.19.1", 256, "runnable"),
        ("6.1", 64, "sleeping"),
    ] {
        let events =
            switches(state, 1).map(|(ms, prev, state, next)| switch(ms * MS, prev, state, next));
        let system = format!("packet {{ system_info {{ utsname {{ release: '{release}' }} }} }}");
        let figures = lasting_report(&trace(&[bundle(0, &events), system]));
        assert_eq!(last_state(&figures), wanted, "{state} on {release}");
    }
}

#[test]
fn without_a_release_the_other_states_tell() {
    for (state, other_state, wanted) in [
        (64, 1, "dead"),
        (64, 4096, "dead"),
        (64, 128, "sleeping"),
        (64, 256, "sleeping"),
        (256, 1, "runnable"),
        (256, 130, "sleeping"),
        (512, 1, "runnable"),
        (512, 1024, "sleeping"),
        (1024, 512, "runnable"),
        (1026, 2048, "sleeping"),
    ] {
        let switches = switches(state, other_state);
        let compact =
            compact_switches(&switches.map(|(ms, _, state, next)| (ms * MS, state, next, "t")));
        let text = switches.map(|(ms, prev, state, next)| {
            format!(
                "t-{prev} [000] 1.{ms:03}000: sched_switch: prev_comm=t prev_pid={prev} prev_prio=1 \
                 prev_state={state} next_comm=t next_pid={next} next_prio=1\n"
            )
        });
        let raw_report = Scratch::holding(format!("cpus=1\n{}", text.concat()));
        for source in [trace(&[bundle(0, &[compact])]), raw_report] {
            assert_eq!(last_state(&lasting_report(&source)), wanted, "{state} and {other_state}");
        }
    }
}
