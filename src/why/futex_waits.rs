//! Whether a wait on a futex was for a lock or for work. The kernel can't tell the two apart.

use super::cause::{By, Cause, Verdict};
use super::evidence::{Evidence, Span, Thread, Waker};
use super::times::length;
use super::wakers::was_busy;
use crate::event::{MILLISECOND, ThreadState};
use crate::track::TaskId;
use crate::track::reason::Kind;

/// A wait that times out sooner than this and at once begins again is one wait, as for Python's
/// interpreter lock.
const LONGEST_RETRY: u64 = 25 * MILLISECOND;
const MOST_BETWEEN_TRIES: u64 = 2 * MILLISECOND;
const MOST_SPANS_OF_RETRIES: usize = 200;
/// A thread that ends this soon after it woke another was being joined.
const JOIN_WITHIN: u64 = 5 * MILLISECOND;

/// Whose waits on a condition or a semaphore a thread has ended.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Signalled {
    #[default]
    Nobody,
    One(TaskId),
    Several,
}

impl Signalled {
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nobody, only) | (only, Self::Nobody) => only,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

pub fn find_who_signals(evidence: &mut Evidence) {
    let mut all = vec![Signalled::Nobody; evidence.threads.len()];
    for thread in &evidence.threads {
        let waits = thread.spans.iter().filter(|span| is_futex(evidence, span));
        for waker in waits.filter_map(Span::waking_thread) {
            let signalled = &mut all[waker.0 as usize];
            *signalled = signalled.and(Signalled::One(thread.id));
        }
    }
    for (thread, signalled) in evidence.threads.iter_mut().zip(all) {
        thread.signalled = signalled;
    }
}

fn is_futex(evidence: &Evidence, span: &Span) -> bool {
    evidence.reason_of(span).is_some_and(|reason| reason.kind == Kind::Futex)
}

/// It is taken for a lock if whoever ended it had been busy meanwhile, and was not handing out work.
pub fn judge(evidence: &Evidence, thread: &Thread, index: usize) -> Verdict {
    let time = &thread.spans[index].time;
    let last = last_try(evidence, thread, index);
    let Some(waker) = thread.spans[last].waking_thread() else {
        let is_cut_by_gap = thread.spans[last].waker == Waker::Unknown
            && thread.spans.get(last + 1).is_some_and(|next| next.state == ThreadState::Unknown);
        return match is_cut_by_gap {
            true => Verdict::new(Cause::Unknown, "on a futex, until a gap"),
            false => Verdict::new(Cause::Idle, "condition"),
        };
    };
    let (other, by) = (evidence.thread(waker), Some(By::Thread(waker)));
    let ended_after = other.ended_at.and_then(|at| at.checked_sub(thread.spans[last].time.end));
    if ended_after.is_some_and(|after| after < JOIN_WITHIN) {
        return Verdict::new(Cause::Peer, "a thread's end").by(by);
    }
    // Those who share a lock pass it on to each other. A pool's workers only take.
    let is_pool = other.signalled == Signalled::Several && thread.signalled == Signalled::Nobody;
    if (!is_pool && was_busy(evidence, waker, time)) || thread.in_slice.covers_most_of(time) {
        Verdict::new(Cause::Lock, "futex or condition").by(by)
    } else {
        Verdict::new(Cause::Idle, "condition")
    }
}

/// The wait that ends a run of short timeouts, or this one if it is no such timeout.
pub fn last_try(evidence: &Evidence, thread: &Thread, index: usize) -> usize {
    let has_timed_out =
        |span: &Span| span.waker == Waker::Interrupt && length(&span.time) < LONGEST_RETRY;
    let (mut last, mut between_ns) = (index, 0);
    for (at, span) in thread.spans.iter().enumerate().skip(index + 1).take(MOST_SPANS_OF_RETRIES) {
        if !has_timed_out(&thread.spans[last]) || between_ns > MOST_BETWEEN_TRIES {
            break;
        }
        if is_futex(evidence, span) {
            (last, between_ns) = (at, 0);
        } else if span.state != ThreadState::Runnable {
            between_ns += length(&span.time);
        }
    }
    last
}
