//! A thread's longest stretch of work with no sleep in it. An event loop answers nobody during one.

use super::cause::Cause;
use super::evidence::{Span, ThreadIndex};
use super::finding::CauseRow;
use super::functions::{Places, has_stacks, share_out};
use super::pieces::Judge;
use super::times::{Time, common, length};
use crate::event::ThreadState;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub time: Time,
    /// The part of it that was spent on a CPU, and in which functions.
    pub running: CauseRow,
}

/// Returns the stretch that has most time on a CPU.
pub fn longest_stretch(judge: &Judge, index: ThreadIndex, time: &Time) -> Option<Stretch> {
    let is_awake = |span: &Span| matches!(span.state, ThreadState::Running | ThreadState::Runnable);
    let running_ns = |spans: &[Span]| {
        let running = spans.iter().filter(|span| span.state == ThreadState::Running);
        running.map(|span| length(&common(&span.time, time))).sum::<u64>()
    };
    let spans = judge.evidence.thread(index).spans_during(time);
    let (ns, spans) =
        spans.split(|span| !is_awake(span)).map(|it| (running_ns(it), it)).max_by_key(|it| it.0)?;
    let time = common(&(spans.first()?.time.start..spans.last()?.time.end), time);
    let mut running = CauseRow { ns, count: 1, longest_ns: ns, ..CauseRow::empty(Cause::Running) };
    if has_stacks(judge.evidence, index) {
        let times = std::slice::from_ref(&time);
        let mut shares = share_out(judge, index, times, |piece, _| piece.verdict.cause);
        running.places = shares.remove(&Cause::Running).map(Places::of).unwrap_or_default();
    }
    (ns > 0).then_some(Stretch { time, running })
}
