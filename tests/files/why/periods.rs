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

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_wait_for_a_cpu_is_left_out_or_summed_twice(steps in steps(), period_ms in 20..3000u64) {
        let trace = Schedule::new(&steps).trace_with_stacks(&[]);
        prop_assert_eq!(lost_to(Cause::Cpu, &trace, period_ms), lost_to(Cause::Cpu, &trace, 1_000_000));
    }
}
