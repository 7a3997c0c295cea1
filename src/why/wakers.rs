//! What the thread that ended a wait had to do with it.

use super::evidence::{Evidence, Span, Thread, ThreadIndex, Waker};
use super::futex_waits::last_try;
use super::own_requests::{awaited_disk, outstanding_on};
use super::sites::Class;
use super::times::{Time, common, length};
use crate::event::ThreadState;
use crate::track::Pattern;
use crate::track::reason::Kind;

/// The waker's state is checked at this many evenly spaced moments of a wait.
const LOOKS: u64 = 8;
/// This many of the waker's latest waits are searched for a wakeup by the waiting thread. Such a
/// wakeup counts as a request, which the waker then answered.
const MOST_WAITS_SEARCHED: usize = 64;
/// A thread that waits for another is followed through this many wakers.
const MOST_STEPS: u8 = 3;

/// Whether the waker was working for most of `time`, or waiting for something that was working.
pub fn was_busy(evidence: &Evidence, waker: ThreadIndex, time: &Time) -> bool {
    let thread = evidence.thread(waker);
    let life = thread.life();
    let seen = common(time, &(thread.earlier.as_ref().map_or(life.start, |it| it.since)..life.end));
    let moments = (0..LOOKS).map(|look| seen.start + length(&seen) / (2 * LOOKS) * (2 * look + 1));
    moments.filter(|&ts| is_held_up(evidence, waker, ts)).count() as u64 * 2 > LOOKS
}

/// Returns the thread that ended a wait, and when. A wait that times out may begin again, so later waits count
/// as parts of it for as long as `goes_on` says so.
pub fn waker_after_timeouts(
    thread: &Thread,
    index: usize,
    goes_on: impl Fn(&Span) -> bool,
) -> Option<(ThreadIndex, u64)> {
    const MOST_TRIES: usize = 64;
    let sleeps = thread.spans[index..].iter().filter(|span| span.state == ThreadState::Sleeping);
    let mut tries = sleeps.take(MOST_TRIES).take_while(|span| goes_on(span));
    let last = tries.find(|span| span.waker != Waker::Interrupt)?;
    Some((last.waking_thread()?, last.time.end))
}

/// Whether a read was only a wait for work. That is so if the writer is in the reader's process,
/// had not been woken by the reader, and was not busy itself.
pub fn is_feeding(evidence: &Evidence, reader: ThreadIndex, wait: &Span) -> bool {
    let Some(waker) = wait.waking_thread() else { return false };
    let writer = evidence.thread(waker);
    let its_waits = writer.spans_during(&(0..wait.time.end)).iter().rev().filter(|it| it.is_wait());
    let mut its_wakers = its_waits.take(MOST_WAITS_SEARCHED).map(Span::waking_thread);
    writer.process == evidence.thread(reader).process
        && !its_wakers.any(|it| it == Some(reader))
        && !was_busy(evidence, waker, &wait.time)
}

/// Whether a thread was working at `ts`, or waiting for something that was working.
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
    if thread
        .exchanges
        .asked_in(at)
        .is_some_and(|it| it.facts.is_answered && it.facts.pattern < Pattern::LongPoll)
    {
        return true;
    }
    let class = evidence.site_of(span).map(|site| site.class);
    // Some libraries give a condition's futex the value that marks a mutex in others.
    let kind = match class {
        Some(Class::Gc | Class::Gil) => return true,
        Some(Class::Condition | Class::Channel | Class::Scheduler) if kind == Some(Kind::Lock) => {
            Some(Kind::Futex)
        }
        _ => kind,
    };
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
