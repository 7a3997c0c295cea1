//! Whether a sleep was a wait for an answer, a wait for work, or a wait with an answer owed.
//!
//! A server sleeps in the same calls whether it is idle or stuck. What tells those apart is whether anything
//! was owed meanwhile, by it or to it.

use super::cause::{By, Cause, Detail, Verdict};
use super::evidence::{Evidence, Span, Thread, ThreadIndex, Waker};
use super::exchanges::{Exchange, SLOW_ANSWER};
use super::futex_waits::is_any_futex;
use super::sites::Class;
use super::times::length;
use super::wakers::{waker_after_timeouts, was_busy};
use crate::event::{MILLISECOND, ThreadState};
use crate::track::Pattern;
use crate::track::reason::{CONNECT, Kind, Reason, SOCKET};

pub const LONG_POLL: &str = "socket; perhaps a long poll";
/// A worker that awaits jobs from a queue on another machine looks just like this.
pub const KEPT_OPEN: &str = "socket that is kept open";
const ON_THE_WAY: &str = "delayed in the network; the server answers promptly";
pub const OWED: &str = "it has a request to answer";
pub const AWAITED: &str = "it has sent a message that may need no answer";

/// Returns `None` unless the thread had sent a request, and this sleep may be the wait for its answer.
pub fn judge_asked(
    evidence: &Evidence,
    thread: &Thread,
    index: usize,
    reason: Reason,
) -> Option<Verdict> {
    let (exchange, span) = (thread.exchanges.asked_in(index)?, &thread.spans[index]);
    let Exchange { time, facts, peer, is_delayed_on_way } = exchange;
    let is_read = is_socket_read(reason);
    let is_stackless = span.stack.is_none() && evidence.site_of(span).is_none();
    let may_be_it = is_read
        || is_stackless
        || reason.detail == CONNECT
        || matches!(reason.kind, Kind::Poll | Kind::Completion);
    if !may_be_it || facts.pattern == Pattern::Continued && !is_read {
        return None;
    }
    let is_passed_on = is_awaited_in_turn(evidence, thread, index, exchange);
    let is_peer_at_work = || peer.is_some_and(|peer| is_at_work(evidence, peer, span));
    let is_first = facts.pattern == Pattern::First;
    let is_sure = facts.is_answered
        || facts.is_connect
        || is_passed_on
        || is_first && is_peer_at_work()
        || !is_stackless
            && (facts.pattern == Pattern::Regular || is_read || names_its_sockets(evidence, span));
    let on_socket = |words| Detail::Socket(words, facts.service.address);
    if !is_sure {
        return (!is_stackless || is_first)
            .then(|| Verdict::plain(Cause::Unknown).with(on_socket(AWAITED)));
    }
    let of_network =
        if facts.is_connect { Some(CONNECT) } else { is_delayed_on_way.then_some(ON_THE_WAY) };
    if let Some(words) = of_network {
        let verdict = Verdict::plain(Cause::Peer).by(Some(By::Address(facts.service.address)));
        return Some(Verdict {
            is_routine: length(time) < SLOW_ANSWER,
            ..verdict.with(on_socket(words))
        });
    }
    // A message that needs no answer, in a program that polls all its sockets, looks like a long poll.
    let may_be_polling = facts.pattern >= Pattern::LongPoll
        || !facts.is_answered && facts.pattern == Pattern::Irregular && !is_read;
    let is_long_poll = may_be_polling && !is_passed_on && !is_peer_at_work();
    if is_long_poll && facts.pattern == Pattern::Prompted {
        return Some(Verdict::plain(Cause::Idle).with(on_socket("a long poll for work")));
    }
    let words = match peer {
        _ if is_long_poll => LONG_POLL,
        None if !is_first && !is_passed_on => KEPT_OPEN,
        _ => SOCKET,
    };
    Some(Verdict {
        cause: Cause::Peer,
        by: Some(peer.map_or(By::Address(facts.service.address), By::Thread)),
        detail: on_socket(words),
        is_routine: is_long_poll || !is_passed_on && length(time) < SLOW_ANSWER,
    })
}

pub fn is_socket_read(reason: Reason) -> bool {
    reason == Reason { kind: Kind::Read, detail: SOCKET }
}

/// `poll` and `select` are given just the sockets that are awaited. An epoll set often has all of them.
fn names_its_sockets(evidence: &Evidence, span: &Span) -> bool {
    has_frame(evidence, span, &["select", "do_poll", "sys_poll"])
}

fn has_frame(evidence: &Evidence, span: &Span, parts: &[&str]) -> bool {
    let mut frames = span.stack.into_iter().flat_map(|id| evidence.labels.stacks.frames(id));
    frames.any(|name| parts.iter().any(|part| name.contains(part)))
}

/// Returns whether a client of the thread's own process was being kept waiting meanwhile.
fn is_awaited_in_turn(
    evidence: &Evidence,
    thread: &Thread,
    index: usize,
    asked: &Exchange,
) -> bool {
    /// A list of sockets gives their times to within a tick of the kernel's clock.
    const TICK: u64 = 10 * MILLISECOND;
    let has_prompted_it = |owed: &Exchange| {
        let soon_after = owed.time.start.saturating_sub(TICK)..owed.time.start + SLOW_ANSWER;
        !owed.facts.is_answered
            && length(&owed.time) >= SLOW_ANSWER
            && soon_after.contains(&asked.time.start)
    };
    let is_owing =
        evidence.owing.get(&thread.process).is_some_and(|it| it.covers_most_of(&asked.time));
    is_owing && asked.facts.pattern < Pattern::LongPoll
        || thread.exchanges.owed_in(index).is_some_and(has_prompted_it)
}

/// A server that holds a long poll waits for events meanwhile. One that is slow does something else.
fn is_at_work(evidence: &Evidence, peer: ThreadIndex, wait: &Span) -> bool {
    let middle = wait.time.start + length(&wait.time) / 2;
    let is_held = |span: &Span| {
        evidence.reason_of(span).is_some_and(|it| it.kind == Kind::Sleep || it.is_lost())
            || evidence.site_of(span).is_some_and(|it| {
                matches!(it.class, Class::Lock(_) | Class::Gc | Class::Timer | Class::Awaiting(_))
            })
    };
    was_busy(evidence, peer, &wait.time)
        || evidence.thread(peer).spans_during(&(middle..middle + 1)).iter().any(is_held)
}

/// Returns whether a read from a socket was a server's wait for its client's next request.
pub fn awaits_request(evidence: &Evidence, thread: &Thread, index: usize) -> bool {
    let (span, owed) = (&thread.spans[index], &thread.exchanges.owed);
    if thread.exchanges.owed_in(index).is_some()
        || !evidence.with_sockets.covers_most_of(&span.time)
    {
        return false;
    }
    let is_sleep = |span: &&Span| span.state == ThreadState::Sleeping;
    let woke_at = thread.spans[..index].iter().rev().find(is_sleep).map_or(0, |it| it.time.end);
    let sleeps_at =
        thread.spans[index + 1..].iter().find(is_sleep).map_or(u64::MAX, |it| it.time.start);
    let next = owed.partition_point(|it| it.time.start < span.time.start);
    let has_just_answered = owed[..next].last().is_some_and(|it| it.time.end >= woke_at);
    let listens = |pid| evidence.labels.services.iter().any(|service| service.pid == pid);
    let is_server =
        || listens(thread.process.tid) || forked_from(evidence, thread).is_some_and(listens);
    has_just_answered
        || owed.get(next).is_some_and(|it| it.time.start < sleeps_at)
        // A list would have shown a request of its own that had no answer, but only on TCP.
        || span.waker == Waker::Unknown && has_frame(evidence, span, &["tcp_", "sk_wait_data"]) && is_server()
}

/// Returns the pid of the parent of a thread's process, if that is the same program.
fn forked_from(evidence: &Evidence, thread: &Thread) -> Option<i32> {
    thread
        .ppid
        .filter(|&pid| evidence.find(pid).is_some_and(|it| evidence.thread(it).comm == thread.comm))
}

/// Judges a sleep that would pass for idle. Returns `None` unless the thread had a request to answer.
pub fn judge_owed(
    evidence: &Evidence,
    thread: &Thread,
    index: usize,
    reason: Reason,
) -> Option<Verdict> {
    let (exchange, span) = (thread.exchanges.owed_in(index)?, &thread.spans[index]);
    if exchange.facts.pattern >= Pattern::LongPoll || reason.kind == Kind::Idle {
        return None;
    }
    let is_runtime = evidence.site_of(span).is_some_and(|site| site.class == Class::Scheduler);
    let ended = waker_after_timeouts(thread, index, |it| it.time.end <= exchange.time.end);
    if let Some((waker, _)) = ended.filter(|_| !is_runtime) {
        let (other, by) = (evidence.thread(waker), Some(By::Thread(waker)));
        if other.process == thread.process && was_busy(evidence, waker, &span.time) {
            // Threads of one pool wait for each other only to get something that they share.
            let cause = if other.kind_of_name() == thread.kind_of_name() && is_any_futex(reason) {
                Cause::Lock
            } else {
                Cause::Peer
            };
            return Some(Verdict::new(cause, "while serving a request").by(by));
        }
        // A client of a unix socket wakes the thread too, with another request.
        let is_helper = other.process != thread.process && other.exchanges.asked.is_empty();
        let is_child = other.process != thread.process && other.ppid == Some(thread.process.tid);
        if other.comm != thread.comm
            && (is_child || is_helper && was_busy(evidence, waker, &span.time))
        {
            return Some(Verdict::new(Cause::Peer, "while serving a request").by(by));
        }
        // The processes of one server wake each other when a lock in their shared memory is free.
        let is_sibling = other.process != thread.process
            && (other.comm, other.ppid) == (thread.comm, thread.ppid);
        if is_sibling && forked_from(evidence, thread).is_some() {
            return Some(Verdict::new(Cause::Lock, "while serving a request").by(by));
        }
    }
    // Only a timer ends a wait on a futex from an interrupt. Ruby's `sleep` is such a wait.
    if is_any_futex(reason) && !is_runtime && ended.is_none() && span.waker == Waker::Interrupt {
        return Some(Verdict::new(Cause::Sleep, "timer"));
    }
    let detail = Detail::Socket(OWED, exchange.facts.service.address);
    (length(&exchange.time) >= SLOW_ANSWER).then(|| Verdict::plain(Cause::Unknown).with(detail))
}
