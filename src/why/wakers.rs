//! What the thread that ended a wait had to do with it.

use super::evidence::{Evidence, Span, ThreadIndex};
use super::futex_waits::last_try;
use super::own_requests::{awaited_disk, outstanding_on};
use super::times::{Time, common, length};
use crate::event::ThreadState;
use crate::track::reason::Kind;

/// At this many moments of a wait, its waker is looked at.
const LOOKS: u64 = 8;
/// Of the waker's own waits, this many before its answer are searched for the question.
const MOST_WAITS_SEARCHED: usize = 64;
/// A thread that waits for another is followed through this many wakers.
const MOST_STEPS: u8 = 3;

/// Whether it was working for most of this time, or waiting for something that was.
pub fn was_busy(evidence: &Evidence, waker: ThreadIndex, time: &Time) -> bool {
    let thread = evidence.thread(waker);
    let life = thread.life();
    let seen = common(time, &(thread.earlier.as_ref().map_or(life.start, |it| it.since)..life.end));
    let moments = (0..LOOKS).map(|look| seen.start + length(&seen) / (2 * LOOKS) * (2 * look + 1));
    moments.filter(|&ts| is_held_up(evidence, waker, ts)).count() as u64 * 2 > LOOKS
}

/// Whether a read was a wait for work: the writer is of the same process, had not been asked for
/// anything, and had nothing to do itself.
pub fn is_feeding(evidence: &Evidence, reader: ThreadIndex, wait: &Span) -> bool {
    let Some(waker) = wait.waking_thread() else { return false };
    let writer = evidence.thread(waker);
    let its_waits = writer.spans_during(&(0..wait.time.end)).iter().rev().filter(|it| it.is_wait());
    let mut its_wakers = its_waits.take(MOST_WAITS_SEARCHED).map(Span::waking_thread);
    writer.process == evidence.thread(reader).process
        && !its_wakers.any(|it| it == Some(reader))
        && !was_busy(evidence, waker, &wait.time)
}

/// Whether a thread was working at this moment, or waiting for something that was.
pub fn is_held_up(evidence: &Evidence, thread: ThreadIndex, ts: u64) -> bool {
    leads_to_work(evidence, thread, ts, MOST_STEPS)
}

fn leads_to_work(evidence: &Evidence, thread: ThreadIndex, ts: u64, steps: u8) -> bool {
    let thread = evidence.thread(thread);
    let at = thread.spans.partition_point(|span| span.time.end <= ts);
    let Some(span) = thread.spans.get(at).filter(|span| span.time.start <= ts) else {
        let moment = ts..ts.saturating_add(1);
        return thread.earlier.as_ref().is_some_and(|it| !it.busy.during(&moment).is_empty());
    };
    let kind = evidence.reason_of(span).map(|reason| reason.kind);
    match (span.state, kind) {
        (_, Some(Kind::Completion)) => outstanding_on(thread, span).is_some(),
        (_, Some(Kind::Poll)) => awaited_disk(evidence, thread, span).is_some(),
        (ThreadState::Unknown, _) | (_, Some(Kind::Sleep | Kind::Idle | Kind::FuseServer)) => false,
        (
            ThreadState::Sleeping,
            None
            | Some(
                Kind::Futex | Kind::Peer | Kind::Child | Kind::Read | Kind::Binder | Kind::Unknown,
            ),
        ) => {
            let last = if kind == Some(Kind::Futex) { last_try(evidence, thread, at) } else { at };
            let waker = thread.spans[last].waking_thread().filter(|_| steps > 0);
            waker.is_some_and(|waker| leads_to_work(evidence, waker, ts, steps - 1))
        }
        _ => true,
    }
}
