//! The live Overview and `metrics` must find what `why` finds in the file, whatever their batches and periods.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tracetop::internals::event::read_all;
use tracetop::internals::model::{Model, Settings};
use tracetop::internals::track::{TaskId, Trackers};
use tracetop::internals::why::{Answer, Cause, Culprit, Finding, Gatherer, Question, WaitLog};

use super::*;
use crate::cgroups::listed as listed_in;
use crate::schedule::{Rebatched, Schedule, cuts, saved, steps};

const PERIODS_MS: [u64; 5] = [7, 100, 1000, 3000, 1_000_000];
const WAIT_MS: std::ops::Range<u64> = 1000..11_000;

/// Returns the totals by cause, and the findings for the whole trace. A period has so many batches.
fn logged(trace: &[u8], batch_ms: u64, period: usize) -> (BTreeMap<Cause, u64>, Answer) {
    // Threads are forgotten as soon as they end, as on a busy machine they are within a period.
    let mut models =
        [0, 100_000].map(|keep_ended| Model::new(Settings { keep_ended, ..Settings::SCREEN }));
    let mut logs = [WaitLog::for_totals(&models[0]), WaitLog::for_findings(&models[1])];
    let mut batches = 0;
    read_all(&mut Rebatched::new(saved(trace), batch_ms * MS), |batch| {
        batches += 1;
        for (log, model) in logs.iter_mut().zip(&mut models) {
            log.add(batch, model);
            if batches % period == 0 {
                log.judge(model.trackers());
            }
        }
    });
    logs[0].judge(models[0].trackers());
    let mut totals = BTreeMap::new();
    for (cause, ns) in logs[0].totals.values().flatten() {
        *totals.entry(*cause).or_default() += ns;
    }
    (totals, logs[1].findings(u64::MAX, models[1].trackers()))
}

fn lost_to(cause: Cause, trace: &[u8], period_ms: u64) -> u64 {
    logged(trace, period_ms, 1).0.get(&cause).copied().unwrap_or(0)
}

/// Returns the same from the whole file at once.
fn replayed(trace: &[u8]) -> (BTreeMap<Cause, u64>, Answer) {
    let evidence =
        Gatherer::new(Trackers::new(100_000), 0..u64::MAX).read(&mut *saved(trace).replay);
    let mut totals = BTreeMap::new();
    for thread in &evidence.threads {
        let question = Question::Thread { tid: thread.id.tid, born: Some(thread.id.born) };
        let findings = question.answer(&evidence).into_iter().flat_map(|answer| answer.findings);
        for (cause, ns) in findings.flat_map(|finding| losses(&finding)) {
            *totals.entry(cause).or_default() += ns;
        }
    }
    (totals, Question::Anyone.answer(&evidence).unwrap())
}

/// A peer that never answers may have had nothing to say, so only `why --pid` counts that.
fn losses(finding: &Finding) -> BTreeMap<Cause, u64> {
    let mut losses = BTreeMap::new();
    for row in finding.causes.iter().filter(|it| it.cause.is_lost()) {
        if row.cause != Cause::Peer || row.by.is_some() {
            *losses.entry(row.cause).or_default() += row.ns;
        }
    }
    losses
}

fn listed(answer: &Answer) -> BTreeMap<TaskId, (BTreeMap<Cause, u64>, usize)> {
    answer.findings.iter().map(|it| (it.thread.id, (losses(it), it.similar))).collect()
}

/// Thread 5 starts to run, and wakes thread 7 from a futex. A queue's consumer wakes nobody, so this is
/// a hint that its own futex is a lock.
fn waking_another(ts: u64) -> Vec<String> {
    let (sleeps, is_woken) = (ts + 1000, ts + 2000);
    vec![switch(ts, 0, 0, 7), switch(sleeps, 7, 1, 5), reason(sleeps, 7), waking(is_woken, 5, 7)]
}

/// Thread 5 sleeps for 10 s, until thread 6 wakes it. That one runs for so much of every 100 ms,
/// and for all of the last second.
fn long_sleep(function: &str, busy_ms: u64) -> Vec<u8> {
    let (start, end) = (WAIT_MS.start * MS, WAIT_MS.end * MS);
    let mut events = match function {
        "futex_wait" => waking_another(start - MS),
        _ => vec![switch(start - MS, 0, 0, 5)],
    };
    events.extend([switch(start, 5, 1, 6), reason(start, 5)]);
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
        let mut events = waking_another(MS);
        events.extend([switch(2 * MS, 5, 1, 6), reason(2 * MS, 5), switch(3 * MS, 6, 1, 0)]);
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

/// The verdict on these needs no guess at what the waker was doing.
const PLAIN_WAITS: [&str; 6] =
    ["__mutex_lock", "do_wait", "acme_wait", "io_schedule", "do_nanosleep", "do_epoll_wait"];

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(19), failure_persistence: None, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn findings_and_totals_are_those_of_the_file_in_any_batches_and_periods(
        steps in steps(), cuts in cuts(), batch_ms in 20..3000u64, period in 1..20usize,
    ) {
        // A file drops a slice that a loss cuts. The log has by then gone by the part that it saw.
        let whole = Schedule::waking_all_at_end(&steps);
        let lossy = Schedule::waking_all_at_end(&steps).without_slices();
        let traces = |schedule: &Schedule, cuts| [schedule.trace(cuts), schedule.trace_waiting_in(PLAIN_WAITS, cuts)];
        for trace in [traces(&whole, &[]), traces(&lossy, &cuts)].concat() {
            let ((totals, live), (wanted, of_file)) = (logged(&trace, batch_ms, period), replayed(&trace));
            prop_assert_eq!(totals, wanted);
            prop_assert_eq!(&live.range, &of_file.range);
            prop_assert_eq!(listed(&live), listed(&of_file));
        }
    }

    #[test]
    fn waits_on_futexes_and_pipes_change_no_other_total(
        steps in steps(), batch_ms in 20..3000u64, period in 1..20usize,
    ) {
        let trace = Schedule::waking_all_at_end(&steps).trace_with_stacks(&[]);
        let [mut totals, mut wanted] = [logged(&trace, batch_ms, period).0, replayed(&trace).0];
        prop_assert_eq!(&logged(&trace, 1_000_000, usize::MAX).0, &wanted);
        for totals in [&mut totals, &mut wanted] {
            totals.retain(|cause, _| ![Cause::Lock, Cause::Peer].contains(cause));
        }
        prop_assert_eq!(totals, wanted);
    }
}

/// Threads 6 and 7 take 3 and 1 of every 4 turns, while thread 5 waits for all but a moment of each round.
#[test]
fn the_culprit_of_many_short_waits_and_its_share_are_those_of_the_file() {
    const TURN: u64 = 50_000;
    let mut events = vec![switch(MS, 0, 0, 5)];
    for start in (2 * MS..3000 * MS).step_by(5 * TURN as usize) {
        let turns = [(0, 5, 6), (3, 6, 7), (4, 7, 5)];
        events.extend(turns.map(|(turn, from, to)| switch(start + turn * TURN, from, 0, to)));
    }
    let trace = waiting_in("futex_wait", &events);
    let share_of_culprit = |answer: Answer| {
        let finding = &answer.findings[0];
        let row = finding.main_loss().unwrap();
        let Some(Culprit::Thread(culprit)) = &row.by else { panic!("{row:?}") };
        (finding.thread.id.tid, culprit.id.tid, row.ns as f64 / finding.ns_of(Cause::Cpu) as f64)
    };
    let (victim, culprit, share) = share_of_culprit(replayed(&trace).1);
    assert_eq!((culprit, (share * 100.0).round()), (6, 75.0));
    for batch_ms in [7, 100, 1000, 1_000_000] {
        let live = share_of_culprit(logged(&trace, batch_ms, 1).1);
        // The live share comes from at least 256 looks, so this is three standard errors.
        assert!((live.0, live.1) == (victim, culprit) && (live.2 - share).abs() < 0.08, "{live:?}");
    }
}

#[test]
fn the_culprit_of_a_wait_over_many_periods_gets_all_of_it() {
    let trace = long_sleep("__mutex_lock", 99);
    for period_ms in PERIODS_MS {
        let answer = logged(&trace, period_ms, 1).1;
        let row = answer.findings[0].main_loss().unwrap();
        let Some(Culprit::Thread(culprit)) = &row.by else { panic!("{row:?}") };
        let whole = (WAIT_MS.end - WAIT_MS.start) * MS;
        assert_eq!((culprit.id.tid, row.ns), (6, whole), "every {period_ms} ms");
    }
}

#[test]
fn a_wait_that_never_ends_goes_on_counting_in_every_period() {
    let mut events = vec![switch(MS, 0, 0, 5), switch(2 * MS, 5, 1, 6), reason(2 * MS, 5)];
    events.extend((1..=50).flat_map(|turn| {
        [switch(100 * turn * MS, 6, 0, 7), switch((100 * turn + 2) * MS, 7, 0, 6)]
    }));
    let trace = waiting_in("__mutex_lock", &events);
    assert_eq!(replayed(&trace).0[&Cause::Lock], 5000 * MS);
    for period_ms in PERIODS_MS {
        assert_eq!(lost_to(Cause::Lock, &trace, period_ms), 5000 * MS, "every {period_ms} ms");
    }
}

/// For 10 s, thread 5 of `/tight` runs for 20 ms of every 100, and thread 6 for the rest. The cgroup's
/// counter is read each second, and has gained `throttled_ms` each time.
fn under_a_quota(throttled_ms: u64, moves_out_at: Option<u64>) -> Scratch {
    let mut events = vec![switch(MS, 0, 0, 6), switch(2 * MS, 6, 0, 5)];
    events.extend((1..100).flat_map(|turn| {
        [switch((100 * turn - 80) * MS, 5, 0, 6), switch(100 * turn * MS, 6, 0, 5)]
    }));
    let reading = |second: u64| {
        let ts = (1000 * second * MS).max(3 * MS);
        let (last_read, amount) = (ts.saturating_sub(1000 * MS), second.min(1) * throttled_ms * MS);
        let member = if moves_out_at.is_some_and(|at| at <= ts) { "" } else { "tids: 5" };
        let sample = format!("samples {{ path: '/tight' amount: {amount} {member} }}");
        format!(
            "packet {{ timestamp: {ts} tracetop {{ cgroups {{ last_read: {last_read} {sample} }} }} }}"
        )
    };
    let mut packets = vec![listed_in(MS, 5, "/tight"), bundle(0, &events)];
    packets.extend((0..10).map(reading).chain(moves_out_at.map(|ts| listed_in(ts, 5, "/free"))));
    trace(&packets)
}

#[test]
fn throttling_on_a_busy_cpu_is_found_in_periods_that_have_no_reading() {
    for (throttled_ms, wanted_ms) in [(800, 7000..8000), (0, 0..1)] {
        let trace = std::fs::read(&*under_a_quota(throttled_ms, None)).unwrap();
        let of_file = replayed(&trace).0.get(&Cause::Quota).copied().unwrap_or(0);
        let of_periods = [100, 1000, 3000].map(|ms| lost_to(Cause::Quota, &trace, ms));
        let is_right = |ns: &u64| wanted_ms.contains(&(ns / MS));
        assert!(is_right(&of_file) && of_periods.iter().all(is_right), "{of_file}, {of_periods:?}");
    }
}

#[test]
fn a_thread_that_has_left_a_cgroup_is_not_throttled_by_it() {
    let source = under_a_quota(800, Some(4500 * MS));
    let main_cause = |range: [&str; 2]| {
        why(&source, &["--pid", "5", range[0], range[1]])["findings"][0]["causes"][0]["cause"]
            .clone()
    };
    assert_eq!([["--to", "4s"], ["--from", "7s"]].map(main_cause), ["quota", "cpu"]);
}

#[test]
fn a_stall_from_before_the_window_is_no_finding_however_long_a_batch_is() {
    let stall = [switch(MS, 0, 0, 5), switch(2 * MS, 5, 0, 6), switch(5000 * MS, 6, 1, 5)];
    let trace = waiting_in("futex_wait", &[&stall[..], &[switch(40_000 * MS, 5, 1, 0)]].concat());
    let mut model = Model::new(Settings::SCREEN);
    let mut log = WaitLog::for_findings(&model);
    read_all(&mut Rebatched::new(saved(&trace), u64::MAX / 2), |batch| {
        drop(log.add(batch, &mut model))
    });
    let counts = [10_000, 60_000].map(|ms| log.findings(ms * MS, model.trackers()).findings.len());
    assert_eq!(counts, [0, 1]);
}
