//! What `metrics` sums must not depend on how often it writes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tracetop::internals::event::Batch;
use tracetop::internals::model::{Model, Settings};
use tracetop::internals::source::Feed;
use tracetop::internals::why::{Cause, LostTime};

use super::*;
use crate::schedule::{Rebatched, Schedule, saved, steps};

const PERIODS_MS: [u64; 5] = [7, 100, 1000, 3000, 1_000_000];
const WAIT_MS: std::ops::Range<u64> = 1000..11_000;

fn lost_to(cause: Cause, trace: &[u8], period_ms: u64) -> u64 {
    let mut feed = Rebatched::new(saved(trace), period_ms * MS);
    let mut model = Model::new(Settings::REPORT);
    let (mut lost, mut batch) = (LostTime::new(model.trackers()), Batch::default());
    while feed.next(&mut batch) {
        model.add_and_share(&batch, lost.sink());
        lost.sum(model.trackers());
    }
    lost.sums.values().filter_map(|of_cgroup| of_cgroup.get(&cause)).sum()
}

/// Thread 5 sleeps for 10 s, until thread 6 wakes it. That one runs for so much of every 100 ms,
/// and for all of the last second.
fn long_sleep(function: &str, busy_ms: u64) -> Vec<u8> {
    let (start, end) = (WAIT_MS.start * MS, WAIT_MS.end * MS);
    let mut events = vec![switch(start - MS, 0, 0, 5), switch(start, 5, 1, 6), reason(start, 5)];
    for ms in (WAIT_MS.start..WAIT_MS.end - 1000).step_by(100) {
        let (stops, starts) = ((ms + busy_ms) * MS, (ms + 100) * MS);
        events.extend([switch(stops, 6, 1, 0), waking(starts, 0, 6), switch(starts, 0, 0, 6)]);
    }
    events.extend([waking(end, 6, 5), switch(end, 6, 1, 5), switch(end + MS, 5, 1, 0)]);
    waiting_in(function, &events)
}

#[test]
fn a_long_sleep_counts_whole_or_not_at_all_as_why_finds_it() {
    let whole = (WAIT_MS.end - WAIT_MS.start) * MS;
    for (function, busy_ms, cause, wanted) in [
        ("futex_wait", 99, Cause::Lock, whole),
        ("futex_wait", 1, Cause::Lock, 0),
        ("do_wait", 1, Cause::Peer, whole),
        ("do_nanosleep", 99, Cause::Peer, 0),
    ] {
        let trace = long_sleep(function, busy_ms);
        assert_eq!(finding(&Scratch::holding(trace.clone()), &["--pid", "5"])["lost_ns"], wanted);
        for period_ms in PERIODS_MS {
            let case = format!("{function}, {busy_ms}% busy, every {period_ms} ms");
            assert_eq!(lost_to(cause, &trace, period_ms), wanted, "{case}");
        }
    }
}

#[test]
fn workers_that_are_seldom_handed_a_job_are_idle_in_every_period() {
    let mut events = vec![switch(MS, 0, 0, 6)];
    let mut turn = |ms: u64, worker| {
        let (starts, stops) = (ms * MS, (ms + 1) * MS);
        events.extend([waking(starts, 6, worker), switch(starts, 6, 0, worker)]);
        events.extend([switch(stops, worker, 1, 6), reason(stops, worker)]);
    };
    // The first jobs come together, which shows that thread 6 feeds a pool.
    for (ms, worker) in [(10, 7), (12, 8), (14, 7), (16, 8), (5000, 7), (9000, 8)] {
        turn(ms, worker);
    }
    let trace = waiting_in("futex_wait", &events);
    for period_ms in [100, 1000, 1_000_000] {
        assert_eq!(lost_to(Cause::Lock, &trace, period_ms), 0, "every {period_ms} ms");
    }
}

#[test]
fn a_sleep_is_judged_by_all_that_its_waker_did_however_long_ago() {
    const END_MS: u64 = 200_000;
    for (busy_from_ms, wanted_ms) in [(150_000, 0), (100, END_MS - 2)] {
        let mut events = vec![switch(MS, 0, 0, 5), switch(2 * MS, 5, 1, 6), reason(2 * MS, 5)];
        events.push(switch(3 * MS, 6, 1, 0));
        for ms in (busy_from_ms..END_MS).step_by(100) {
            let (starts, stops) = (ms * MS, (ms + 90) * MS);
            events.extend([waking(starts, 0, 6), switch(starts, 0, 0, 6), switch(stops, 6, 1, 0)]);
        }
        let end = END_MS * MS;
        events.extend([waking(end, 0, 6), switch(end, 0, 0, 6), waking(end, 6, 5)]);
        events.extend([switch(end, 6, 1, 5), switch(end + MS, 5, 1, 0)]);
        let trace = waiting_in("futex_wait", &events);
        for period_ms in [500, 1_000_000] {
            assert_eq!(lost_to(Cause::Lock, &trace, period_ms), wanted_ms * MS, "{period_ms} ms");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_wait_for_a_cpu_is_left_out_or_summed_twice(steps in steps(), period_ms in 20..3000u64) {
        let trace = Schedule::new(&steps).trace_with_stacks(&[]);
        prop_assert_eq!(lost_to(Cause::Cpu, &trace, period_ms), lost_to(Cause::Cpu, &trace, 1_000_000));
    }
}
