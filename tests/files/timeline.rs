//! What the timeline draws at any zoom, from however small a summary, against the plain intervals.

use std::collections::BTreeMap;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tracetop::internals::event::{Batch, MILLISECOND, ThreadState};
use tracetop::internals::session::Session;
use tracetop::internals::source::file::{self, Saved};
use tracetop::internals::timeline::*;
use tracetop::internals::track::{Interval, IntervalKind, Trackers};

use crate::collector::Intervals;
use crate::common::in_project;
use crate::ranges::overlap;
use crate::schedule::{Schedule, cuts, saved, steps};

/// It must let go of nearly every span, and double its buckets.
pub const TINY: Limits = Limits { bucket_ns: 1 << 16, runs: 2_000, spans: 20 };
pub const AMPLE: Limits = Limits { bucket_ns: 1 << 20, runs: usize::MAX, spans: usize::MAX / 2 };

pub struct Trace {
    pub summary: SharedSummary,
    pub session: Session,
}

impl Trace {
    pub fn new(saved: Saved, limits: Limits) -> Self {
        let summary = SharedSummary::new(limits);
        let session = Session::play(saved).unwrap();
        while session.playhead().loading.is_some() {
            std::thread::yield_now();
        }
        let mut replay = session.place_before(0..u64::MAX).unwrap().replay;
        let (mut trackers, mut sink, mut batch) =
            (Trackers::new(2_000), SpanSink::default(), Batch::default());
        while replay.next(&mut batch) {
            trackers.add_up_to(&batch, u64::MAX, &mut sink);
            summary.apply(sink.update(&trackers), 1.0);
        }
        Self { summary, session }
    }

    pub fn detail(&self, range: &Range<u64>) -> Detail {
        let plan = self.summary.lock().plan_detail(range);
        let mut place = self.session.place_before(plan.margins.clone()).unwrap();
        plan.run(place.checkpoint.trackers.clone(), &mut *place.replay)
    }

    /// Every span that touches the range.
    pub fn spans(&self, range: &Range<u64>) -> Vec<(TrackKey, Span)> {
        let (detail, summary) = (self.detail(range), self.summary.lock());
        let grid = Grid { start: range.start, column_ns: range.end - range.start, count: 1 };
        let picture = Picture::new(&summary, Some(&detail), grid);
        let on_track = |key| picture.spans(key, range.clone()).map(move |span| (key, *span));
        let mut spans = Vec::from_iter(picture.tracks().flat_map(on_track));
        spans.sort_by_key(|(key, span)| (*key, span.start, span.end, format!("{span:?}")));
        spans
    }
}

/// Where an interval is drawn, and as what.
fn places(it: &Interval) -> Vec<(TrackKey, Fill)> {
    let fill = match it.kind {
        IntervalKind::State(ThreadState::Running) => {
            let keys = [TrackKey::Thread(it.thread.unwrap()), TrackKey::Cpu(it.cpu.unwrap())];
            return keys.map(|key| (key, Fill::Busy)).into();
        }
        IntervalKind::State(ThreadState::Runnable) => Fill::Runnable,
        IntervalKind::State(ThreadState::Blocked) => Fill::Blocked,
        IntervalKind::State(ThreadState::Unknown) => Fill::Unseen,
        _ => return Vec::new(),
    };
    vec![(TrackKey::Thread(it.thread.unwrap()), fill)]
}

/// `slack` is the share of a column by which a figure may be too high.
fn assert_columns_are_true(picture: &Picture, intervals: &[Interval], slack: f64) {
    let (grid, summary) = (picture.grid, picture.summary);
    let drawn = BTreeMap::from_iter(picture.tracks().map(|key| (key, picture.columns(key))));
    for index in 0..grid.count {
        let time = grid.time_of(index);
        let mut wanted = BTreeMap::<_, [u64; 6]>::new();
        let mut turns = BTreeMap::<_, BTreeMap<i32, u64>>::new();
        let mut seen_ns = BTreeMap::<u16, u64>::new();
        for it in intervals {
            let ns = overlap(&(it.start..it.end), &time);
            if ns == 0 {
                continue;
            }
            for (key, fill) in places(it) {
                wanted.entry(key).or_default()[fill as usize] += ns;
                let is_long_wait =
                    matches!(fill, Fill::Runnable | Fill::Blocked) && it.ns() >= 16 * MILLISECOND;
                assert!(
                    !is_long_wait || grid.always_shows(drawn[&key][index].wait_ms.into()),
                    "{it:?} is hidden"
                );
                *turns.entry(key).or_default().entry(it.thread.unwrap().tid).or_default() += ns;
            }
            if let IntervalKind::Idle | IntervalKind::State(ThreadState::Running) = it.kind {
                *seen_ns.entry(it.cpu.unwrap()).or_default() += ns;
            }
            if let IntervalKind::Gap(_) = it.kind {
                assert!(drawn[&TrackKey::Gaps][index].ns(Fill::Unseen) > 0, "{it:?} is hidden");
            }
        }
        for (&key, columns) in
            drawn.iter().filter(|it| matches!(it.0, TrackKey::Thread(_) | TrackKey::Cpu(_)))
        {
            let mut wanted = wanted.get(&key).copied().unwrap_or_default();
            if let TrackKey::Cpu(cpu) = key {
                let in_trace_ns = overlap(&(summary.from..summary.until), &time);
                wanted[Fill::Unseen as usize] = in_trace_ns - seen_ns.get(&cpu).unwrap_or(&0);
                if let Some(leader) = columns[index].leader().filter(|_| slack == 0.0) {
                    assert_eq!(turns[&key].get(&(leader as i32)), turns[&key].values().max());
                }
            }
            for fill in [Fill::Busy, Fill::Runnable, Fill::Blocked, Fill::Unseen] {
                let (found, wanted) = (columns[index].ns(fill), wanted[fill as usize]);
                let most =
                    if wanted == 0 { 0 } else { wanted + (grid.column_ns as f64 * slack) as u64 };
                assert!(
                    (wanted..=most).contains(&found),
                    "{key:?} {fill:?} in {time:?}: {found}, not {wanted}"
                );
            }
        }
    }
}

/// `at` and `length` are millionths of the trace.
fn check(open: impl Fn() -> Saved, ranges: &[(u64, u64)]) {
    let (tiny, ample) = (Trace::new(open(), TINY), Trace::new(open(), AMPLE));
    let all = Intervals::of(&ample.session, 0..u64::MAX);
    let millionth = (all.range.end - all.range.start) / 1_000_000;
    for (at, length) in ranges {
        let start = all.range.start + at * millionth;
        let grid = Grid { start, column_ns: (length * millionth / 16).max(1), count: 16 };
        assert_eq!(tiny.spans(&grid.time()), ample.spans(&grid.time()));
        let (detail, summary) = (tiny.detail(&grid.time()), tiny.summary.lock());
        assert_columns_are_true(&Picture::new(&summary, Some(&detail), grid), &all.intervals, 0.0);

        let column_ns = grid.column_ns.next_multiple_of(summary.bucket_ns());
        let grid =
            Grid { start: start - (start - summary.start) % column_ns, column_ns, count: 16 };
        assert_columns_are_true(&Picture::new(&summary, None, grid), &all.intervals, 0.05);
    }
}

fn ranges() -> impl Strategy<Value = Vec<(u64, u64)>> {
    let length = prop_oneof![1..100_u64, 100..20_000_u64, 20_000..100_000_u64];
    prop::collection::vec((0..1_000_000_u64, length), 4)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(12), failure_persistence: None, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn any_schedule_with_any_losses_is_drawn_truly(steps in steps(), cuts in cuts(), ranges in ranges()) {
        let trace = Schedule::new(&steps).trace(&cuts);
        check(|| saved(&trace), &ranges);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2, rng_seed: RngSeed::Fixed(12), failure_persistence: None, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn real_traces_are_drawn_truly(ranges in ranges()) {
        for path in ["src/cli/demo.pftrace", "tests/data/captures/pressure-6.12", "tests/data/captures/overrun-6.12"] {
            check(|| file::open(&in_project(path), &Default::default()).unwrap(), &ranges);
        }
    }
}
