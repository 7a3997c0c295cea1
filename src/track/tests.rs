//! The scheduler's fast path, checked against its general code.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::scheduler::FastLayout;
use super::*;
use crate::event::{Batch, Gap, GapReason, SideEvent};
use crate::event::{Packer, Progress, Record, ThreadState};
use crate::source::file;

const TRACES: [&[u8]; 2] =
    [include_bytes!("../cli/demo.pftrace"), include_bytes!("../../tests/data/server.pftrace")];

/// All that a sink can see.
#[derive(Default)]
struct Log(Vec<String>);

impl Sink for Log {
    fn event(&mut self, record: &Record) {
        self.0.push(record.ts.to_string());
    }

    fn interval(&mut self, interval: &Interval, thread: Option<&Thread>, _: &Labels) {
        let thread = thread.map(|it| {
            let mut open = it.open;
            open.disenrol();
            (it.comm.bytes(), open, it.last_seen, it.priority, it.departure)
        });
        self.0.push(format!("{interval:?} {thread:?}"));
    }

    fn sample(&mut self, sample: Sample, _: &Record, _: Option<&Thread>, _: &Labels) {
        self.0.push(format!("{sample:?}"));
    }
}

/// Adds up each thread's time in each state, and its running time on each CPU.
#[derive(Default)]
struct Adder {
    times: BTreeMap<(TaskId, usize, Option<u16>), u64>,
    events: usize,
    summed_events: usize,
}

impl Adder {
    fn add(&mut self, thread: TaskId, state: ThreadState, cpu: Option<u16>, ns: u64) {
        if ns > 0 {
            let cpu = cpu.filter(|_| state == ThreadState::Running);
            *self.times.entry((thread, state as usize, cpu)).or_default() += ns;
        }
    }
}

impl Sink for Adder {
    fn event(&mut self, _: &Record) {
        self.events += 1;
    }

    fn interval(&mut self, interval: &Interval, _: Option<&Thread>, _: &Labels) {
        if let (IntervalKind::State(state), Some(thread)) = (interval.kind, interval.thread) {
            self.add(thread, state, interval.cpu, interval.end - interval.start);
        }
    }

    fn takes_sums(&self) -> bool {
        true
    }

    fn summed(&mut self, steps: &[Step]) {
        self.summed_events += steps.len();
    }

    fn running_sum(&mut self, thread: &Thread, cpu: u16, ns: u64) {
        self.add(thread.id, ThreadState::Running, Some(cpu), ns);
    }

    fn waiting_sums(&mut self, thread: &Thread, sums: &Sums) {
        self.add(thread.id, ThreadState::Sleeping, None, sums.sleeping_ns);
        self.add(thread.id, ThreadState::Runnable, None, sums.runnable_ns);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Path {
    General,
    Records,
    Rows,
}

/// Every so many records go missing, and some batches start with a gap.
fn track<S: Sink + Default>(trace: &[u8], drop_every: usize, gap_ns: u64, path: Path) -> S {
    let mut replay =
        file::from_bytes(std::sync::Arc::new(trace.to_vec()), &Progress::default()).unwrap().replay;
    let (mut trackers, mut sink, mut batch) = (Trackers::new(10), S::default(), Batch::default());
    let (mut numbers, mut packer) = (1.., Packer::default());
    while replay.next(&mut batch) {
        batch.records.retain(|_| numbers.next().unwrap() % drop_every != 0);
        if let Some(&Record { ts, cpu, .. }) = batch.records.get(drop_every) {
            let gap =
                Gap { cpu: Some(cpu), start: ts, end: ts + gap_ns, reason: GapReason::LostEvents };
            let place = batch.side_events.partition_point(|&(earlier, _)| earlier < ts);
            batch.side_events.insert(place, (ts, SideEvent::Gap(gap)));
        }
        trackers.bind(&batch.schemas);
        if path == Path::General {
            trackers.fast_layouts.fill(FastLayout::None);
        }
        let packed = (path == Path::Rows).then(|| packer.pack(&batch));
        trackers.add_up_to(packed.as_ref().unwrap_or(&batch), u64::MAX, &mut sink);
    }
    trackers.unfinished(&mut sink);
    assert!(trackers.has_waking_flags());
    let mut layouts = trackers.fast_layouts.iter();
    assert_eq!(layouts.any(|it| matches!(it, FastLayout::Switch { .. })), path != Path::General);
    sink
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn the_fast_path_gives_what_the_general_code_does(
        drop_every in prop_oneof![3..40usize, 40..2000usize],
        gap_ns in 1..5_000_000u64,
    ) {
        for trace in TRACES {
            let Log(general) = track(trace, drop_every, gap_ns, Path::General);
            for path in [Path::Records, Path::Rows] {
                let Log(fast) = track(trace, drop_every, gap_ns, path);
                prop_assert_eq!(fast.iter().zip(&general).find(|(one, other)| one != other), None);
                prop_assert_eq!(fast.len(), general.len());
            }
        }
    }

    #[test]
    fn the_sums_of_the_fast_path_are_those_of_the_intervals(
        drop_every in 40..2000usize,
        gap_ns in 1..5_000_000u64,
    ) {
        for trace in TRACES {
            let general: Adder = track(trace, drop_every, gap_ns, Path::General);
            for path in [Path::Records, Path::Rows] {
                let fast: Adder = track(trace, drop_every, gap_ns, path);
                prop_assert!(fast.summed_events > 0 && fast.times == general.times);
                prop_assert_eq!(fast.events + fast.summed_events, general.events);
            }
        }
    }
}
