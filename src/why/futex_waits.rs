//! Whether a wait on a futex was for a lock or for work. The kernel can't tell the two apart.
//!
//! A user stack that names a mutex or a condition decides. Otherwise there are only hints: the futex's value, what
//! the waker was doing, and whether threads take turns.

use super::cause::{By, Cause, Detail, Verdict};
use super::evidence::{Evidence, Span, Thread, ThreadIndex, Waker};
use super::lock_holders::holders;
use super::sites::Class;
use super::times::{Times, length};
use super::wakers::was_busy;
use crate::event::{MILLISECOND, ThreadState};
use crate::track::TaskId;
use crate::track::reason::{Kind, Reason};

/// If a wait times out sooner than this and begins again at once, the retries count as one wait. A
/// thread waits for Python's interpreter lock in this way.
const LONGEST_RETRY: u64 = 25 * MILLISECOND;
const MOST_BETWEEN_TRIES: u64 = 2 * MILLISECOND;
const MOST_SPANS_OF_RETRIES: usize = 200;
/// A thread that ends this soon after it woke another, and does not sleep before, was being joined.
const JOIN_WITHIN: u64 = 50 * MILLISECOND;
const FIRST_STACKS_WITHIN: u64 = 1000 * MILLISECOND;
/// The kernel's stack and the futex's value are those of a wait for glibc's mutex.
const LIKE_MUTEX: Reason = Reason { kind: Kind::Lock, detail: "futex" };

pub const CONDITION: &str = "condition";
pub const LOCK_OR_QUEUE: &str = "on a futex that may be a lock or a queue";

/// Which threads a thread has woken from waits on a condition variable or a semaphore.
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

pub fn is_any_futex(reason: Reason) -> bool {
    reason.kind == Kind::Futex || reason == LIKE_MUTEX
}

/// Returns `None` unless the wait's user stack decides it. The holder of a lock is left to
/// [`holders`], since there may be several.
pub fn judge_by_site(evidence: &Evidence, thread: &Thread, span: &Span) -> Option<Verdict> {
    let site = evidence.site_of(span)?;
    // A pool of Rust's threads may share a channel under a mutex, and all but one then wait for that.
    let receiving = evidence.sites.receiving.get(&(thread.process, site.function));
    // The first waits of a run may have no user stacks, so a wait among them is judged by the time that follows.
    let is_turn = |receiving: &Times| {
        let start = receiving.0.first().map_or(0, |first| first.start).max(span.time.start);
        receiving.covers_most_of(&span.time)
            || start < evidence.range.start + FIRST_STACKS_WITHIN
                && receiving.covers_most_of(&(start..start + length(&span.time)))
    };
    match site.class {
        Class::Lock(_) if receiving.is_some_and(is_turn) => {
            Some(Verdict::new(Cause::Idle, "its turn at a queue"))
        }
        Class::Lock(kind) => Some(Verdict::new(Cause::Lock, kind)),
        Class::Timer => Some(Verdict::new(Cause::Sleep, "timer")),
        Class::Awaiting(peer) => Some(
            Verdict::plain(Cause::Peer)
                .with(Detail::Peer(peer))
                .by(span.waking_thread().map(By::Thread)),
        ),
        Class::Gil => Some(Verdict::new(Cause::Lock, "GIL")),
        Class::Gc => Some(Verdict::new(Cause::Gc, "safepoint")),
        _ => None,
    }
}

/// Returns whether the threads of one pool wake each other at this site, and others of them were awake for
/// most of this wait. In a queue, wakings go one way.
fn takes_turns(evidence: &Evidence, waiter: ThreadIndex, index: usize) -> bool {
    let (thread, sites) = (evidence.thread(waiter), &evidence.sites);
    let span = &thread.spans[index];
    let Some(site) = span.site.filter(|&site| sites.waking.contains(&(waiter, site))) else {
        return false;
    };
    let is_fellow = |holder: ThreadIndex| {
        sites.woken.contains(&(holder, site))
            && evidence.thread(holder).kind_of_name() == thread.kind_of_name()
    };
    let parts = holders(evidence, thread, index)
        .into_iter()
        .filter(|(_, holder)| holder.is_some_and(is_fellow));
    parts.map(|(time, _)| length(&time)).sum::<u64>() > length(&span.time) / 2
}

/// `is_at_work` says that the thread is in the middle of a job, and so is not waiting for another.
pub fn judge(
    evidence: &Evidence,
    waiter: ThreadIndex,
    index: usize,
    reason: Reason,
    is_at_work: bool,
) -> Verdict {
    let thread = evidence.thread(waiter);
    let span = &thread.spans[index];
    let is_sampled = evidence.sites.sampled.contains(&thread.process);
    if reason == LIKE_MUTEX && !is_sampled {
        return Verdict::new(Cause::Lock, reason.detail).by(span.waking_thread().map(By::Thread));
    }
    let (idle, last) = (Verdict::new(Cause::Idle, CONDITION), last_try(evidence, thread, index));
    let Some(waker) = thread.spans[last].waking_thread() else {
        let is_cut_by_gap = thread.spans[last].waker == Waker::Unknown
            && thread.spans.get(last + 1).is_some_and(|next| next.state == ThreadState::Unknown);
        return if is_cut_by_gap {
            Verdict::new(Cause::Unknown, "on a futex, until a gap")
        } else {
            idle
        };
    };
    let (other, by) = (evidence.thread(waker), Some(By::Thread(waker)));
    if is_ending(other, thread.spans[last].time.end) {
        let cause = if is_at_work { Cause::Peer } else { Cause::Idle };
        return Verdict::new(cause, "a thread's end").by(by.filter(|_| is_at_work));
    }
    // Threads that share a lock wake each other. The workers of a pool are woken, but wake nobody.
    let is_pool = other.signalled == Signalled::Several && thread.signalled == Signalled::Nobody;
    let wakes_others = !is_sampled && thread.signalled != Signalled::Nobody;
    let may_be_holder = || !is_pool && was_busy(evidence, waker, &span.time);
    let lock = Verdict::new(Cause::Lock, "futex or condition").by(by);
    match evidence.site_of(span).map_or(Class::Untelling, |site| site.class) {
        _ if is_at_work => lock,
        Class::Parked if takes_turns(evidence, waiter, index) => {
            Verdict::new(Cause::Unknown, LOCK_OR_QUEUE)
        }
        Class::Untelling | Class::Semaphore if takes_turns(evidence, waiter, index) => lock,
        Class::Semaphore if may_be_holder() => lock,
        // A busy waker may be a queue's producer, so a lock needs a second hint.
        Class::Untelling if may_be_holder() => match reason == LIKE_MUTEX || wakes_others {
            true => lock,
            false => Verdict::new(Cause::Unknown, LOCK_OR_QUEUE),
        },
        _ => idle,
    }
}

fn is_ending(waker: &Thread, woke_at: u64) -> bool {
    let rest = waker.ended_at.map(|at| woke_at..at).filter(|rest| length(rest) < JOIN_WITHIN);
    rest.is_some_and(|rest| {
        waker.spans_during(&rest).iter().all(|it| it.state != ThreadState::Sleeping)
    })
}

/// Returns the index of the wait that ends a run of short timeouts. Returns `index` if the wait
/// there is not a short timeout.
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
