//! What must hold of the intervals of any schedule, with any events lost from it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tracetop::internals::event::{MILLISECOND, SECOND, ThreadState};
use tracetop::internals::model::{Model, Query, Settings, StateTimes, Window};
use tracetop::internals::session::{Mode, Session};
use tracetop::internals::source::file::Saved;
use tracetop::internals::track::{Interval, IntervalKind, TaskId, Trackers};

use crate::collector::Intervals;
use crate::inputs::pipeline::each_batch;
use crate::machine::Machine;
use crate::schedule::{Rebatched, Schedule, cuts, saved, steps};

/// With no checkpoint.
fn from_the_start(mut saved: Saved, range: Range<u64>) -> Intervals {
    Intervals::replay(Trackers::new(100_000), &mut *saved.replay, range)
}

fn states_by_thread(all: &Intervals) -> BTreeMap<TaskId, Vec<(ThreadState, Interval)>> {
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for interval in all.intervals.iter().filter(|interval| interval.ns() > 0) {
        if let (IntervalKind::State(state), Some(thread)) = (interval.kind, interval.thread) {
            threads.entry(thread).or_default().push((state, *interval));
        }
    }
    threads
}

/// Intervals that start and end together have no order.
fn comparable(all: &Intervals) -> Vec<String> {
    let mut lines: Vec<_> = all.intervals.iter().map(|it| format!("{it:?}")).collect();
    lines.extend(all.threads.iter().map(|it| format!("{it:?}")));
    lines.sort();
    lines
}

/// As if it had arrived live.
fn followed(trace: &[u8], batch_ns: u64) -> Session {
    let session =
        Session::stream(Box::new(Rebatched::new(saved(trace), batch_ns)), 8 << 20).unwrap();
    while session.playhead().mode != Mode::Ended {
        std::thread::yield_now();
    }
    session
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Default::default() })]

    #[test]
    fn states_follow_each_other_are_true_and_never_span_a_gap(steps in steps(), cuts in cuts()) {
        let schedule = Schedule::new(&steps);
        let all = from_the_start(saved(&schedule.trace(&cuts)), 0..u64::MAX);
        let gaps: Vec<_> = all.intervals.iter().filter(|it| matches!(it.kind, IntervalKind::Gap(_))).collect();
        for (thread, states) in states_by_thread(&all) {
            for pair in states.windows(2) {
                prop_assert_eq!(pair[0].1.end, pair[1].1.start, "{:?}", pair);
            }
            for (state, it) in states.iter().filter(|it| it.0 != ThreadState::Unknown) {
                let changes = schedule.changes.iter().filter(|change| change.tid == thread.tid);
                let within = changes.filter(|change| it.start < change.ts && change.ts < it.end).count();
                prop_assert_eq!((schedule.state_at(thread.tid, it.start), within), (Some(*state), 0), "{:?}", it);
                // What another CPU runs is still seen.
                let matters = |gap: &&&Interval| *state != ThreadState::Running || gap.cpu == it.cpu;
                let spanned = gaps.iter().filter(matters).find(|gap| gap.start < it.end && it.start < gap.end);
                prop_assert_eq!(spanned, None, "{:?}", it);
            }
        }
    }

    #[test]
    fn with_nothing_lost_states_add_up_to_each_life_and_only_its_start_is_unknown(steps in steps()) {
        let schedule = Schedule::new(&steps);
        let all = from_the_start(saved(&schedule.trace(&[])), 0..u64::MAX);
        let threads = states_by_thread(&all);
        for (thread, states) in &threads {
            let start = states[0].1.start;
            let changes = || schedule.changes.iter().filter(|change| change.tid == thread.tid);
            prop_assert!(start == all.range.start || schedule.state_at(thread.tid, start - 1).is_none());
            let death = changes().find(|change| change.ts > start && change.state.is_none());
            let life_ns = death.map_or(all.range.end, |change| change.ts) - start;
            prop_assert_eq!(states.iter().map(|it| it.1.ns()).sum::<u64>(), life_ns, "{:?}", states);
            let mut once_known = states.iter().skip_while(|it| it.0 == ThreadState::Unknown);
            prop_assert!(once_known.all(|it| it.0 != ThreadState::Unknown), "{:?}", states);
        }
        let runs = schedule.changes.iter().filter(|it| it.tid != 0 && it.state == Some(ThreadState::Running));
        let seen = threads.values().flatten().filter(|it| it.0 == ThreadState::Running);
        prop_assert_eq!(seen.count(), runs.count());
    }

    #[test]
    fn the_sums_of_any_window_are_those_of_its_intervals(steps in steps(), cuts in cuts()) {
        let trace = Schedule::new(&steps).trace(&cuts);
        let mut model = Model::new(Settings::SCREEN);
        each_batch(&mut saved(&trace), |batch| model.add(batch));
        for window in [Window::Second, Window::TenSeconds, Window::All] {
            let snapshot = model.snapshot(&Query { window, ..Query::REPORT });
            let all = from_the_start(saved(&trace), snapshot.now - snapshot.window_ns..u64::MAX);
            let states = states_by_thread(&all);
            for row in snapshot.processes.iter().flat_map(|process| &process.threads) {
                let mut sums = StateTimes::default();
                for (state, it) in states.get(&TaskId { tid: row.tid, born: row.born }).into_iter().flatten() {
                    *sums.of(*state) += it.ns();
                }
                prop_assert_eq!(row.activity.states, sums, "thread {} in {:?}", row.tid, window);
            }
            for cpu in &snapshot.cpus {
                let time = |kind| -> u64 {
                    let on_it = all.intervals.iter().filter(|it| it.cpu == Some(cpu.cpu));
                    on_it.filter(|it| it.kind == kind).map(Interval::ns).sum()
                };
                let busy_ns = time(IntervalKind::State(ThreadState::Running));
                let wanted = (busy_ns, busy_ns + time(IntervalKind::Idle));
                prop_assert_eq!((cpu.load.busy_ns, cpu.load.observed_ns), wanted);
            }
        }
    }

    #[test]
    fn live_history_gives_the_intervals_of_a_replay_from_the_start(
        steps in steps(), cuts in cuts(), batch_ms in 200..3000u64, ends in [0.0..1.0f64, 0.0..1.0],
    ) {
        let trace = Schedule::new(&steps).trace(&cuts);
        let session = followed(&trace, batch_ms * MILLISECOND);
        let playhead = session.playhead();
        let [a, b] = ends.map(|share| playhead.from + ((playhead.until - playhead.from) as f64 * share) as u64);
        let range = a.min(b)..a.max(b);
        let wanted = from_the_start(saved(&trace), range.clone());
        prop_assert_eq!(comparable(&Intervals::of(&session, range)), comparable(&wanted));
    }

    #[test]
    fn a_thread_is_the_same_one_in_live_history(steps in steps(), cuts in cuts()) {
        // Long enough for the start to have been let go.
        let trace = Schedule::new(&[&steps[..], &steps, &steps, &steps].concat()).trace(&cuts);
        let mut session = followed(&trace, SECOND);
        let ts = session.playhead().until - SECOND;
        let mut file = Session::play(saved(&trace)).unwrap();
        let [live, file] = [&mut session, &mut file].map(|session| {
            session.seek(ts).unwrap();
            while session.update(Duration::ZERO) {}
            let processes = session.snapshot(&Query::REPORT).processes;
            processes.iter().map(|it| (it.pid, it.born, it.ended)).collect::<Vec<_>>()
        });
        prop_assert_eq!(live, file);
    }
}

#[test]
fn a_files_checkpoints_give_the_intervals_of_a_replay_from_the_start() {
    // Long enough to leave checkpoints.
    let machine = Machine { cpus: 4, processes: 40, switches: 60_000, gap_ns: 50_000 };
    let mut session = Session::play(machine.saved()).unwrap();
    while session.update(Duration::ZERO) {}
    let playhead = session.playhead();
    for percent in [0, 45, 90, 100] {
        let start = playhead.from + (playhead.until - playhead.from) * percent / 100 - MILLISECOND;
        let range = start..start + 20 * MILLISECOND;
        let found = Intervals::of(&session, range.clone());
        assert!(found.intervals.len() > 40);
        assert_eq!(comparable(&found), comparable(&from_the_start(machine.saved(), range)));
    }
}
