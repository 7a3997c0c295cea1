//! What a thread was waiting for while it was asleep, blocked or stopped.

use super::agreement::agreed_examples;
use super::cause::{By, Cause, Detail, Verdict};
use super::disk_waits::disk_of;
use super::evidence::{Evidence, Span, Thread, ThreadIndex, Waker};
use super::fuse_waits::{is_ended_by_fuse_server, judge_fuse};
use super::futex_waits::{self, CONDITION, is_any_futex, judge_by_site};
use super::memory_waits::{is_memory_short, limit_met};
use super::monitors::judge_monitor;
use super::own_requests::{awaited_disk, io_worker_wait, outstanding_on};
use super::sites::Class;
use super::socket_waits::{awaits_request, is_socket_read, judge_asked, judge_owed};
use super::times::{common, length};
use super::wakers::{is_feeding, was_busy};
use crate::event::ThreadState;
use crate::track::StackId;
use crate::track::reason::{CHILD, Kind, POLL, Reason};

/// The detail of a sleep that is taken for a timer's, although the trace does not say which interrupt ended it.
pub const ENDED_BY_INTERRUPT: &str = "an interrupt ended it, which may have been a device's";

/// What the trace shows of a wait, apart from its stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Signs {
    is_sleep: bool,
    waker: Waker,
    own_request_to: Option<u32>,
    on_fence: bool,
    on_monitor: bool,
    in_binder_call: bool,
}

impl Signs {
    /// Returns `None` unless the span is a wait whose end was seen.
    fn of(evidence: &Evidence, thread: &Thread, span: &Span) -> Option<Self> {
        (span.is_wait() && span.waker != Waker::Unknown).then(|| Self {
            is_sleep: span.state == ThreadState::Sleeping,
            waker: span.waker,
            own_request_to: awaited_disk(evidence, thread, span),
            on_fence: thread.on_fence.covers_most_of(&span.time),
            on_monitor: thread.on_monitor.covers_most_of(&span.time),
            in_binder_call: thread.in_binder_call.covers_most_of(&span.time),
        })
    }
}

/// Gives a stack to each wait that has none, where the thread's other waits leave little doubt.
/// Stacks are missing before a culprit is found, while the trigger is changed, and over budget.
pub fn fill_in_stacks(evidence: &mut Evidence) {
    for index in evidence.indices() {
        for (at, stack) in stacks_to_borrow(evidence, evidence.thread(index)) {
            let span = &mut evidence.threads[index.0 as usize].spans[at];
            (span.stack, span.has_borrowed_stack) = (Some(stack), true);
        }
    }
}

/// Returns pairs of a wait's index among the thread's spans and the stack that the wait should
/// borrow.
fn stacks_to_borrow(evidence: &Evidence, thread: &Thread) -> Vec<(usize, StackId)> {
    let stacks = &evidence.labels.stacks;
    let seen = thread.spans.iter().filter_map(|span| {
        let stack = span.stack?;
        Some((Signs::of(evidence, thread, span)?, stacks.reason(stack), stack))
    });
    let stack_by_signs = agreed_examples(seen, 2);
    if stack_by_signs.is_empty() {
        return Vec::new();
    }
    let to_borrow = |(at, span): (usize, &Span)| {
        let stack = *stack_by_signs.get(&Signs::of(evidence, thread, span)?)?;
        // A stack from /proc lacks the frames of a kernel lock.
        let is_part_of_it = |own: StackId| {
            stacks.reason(own) == Reason::UNKNOWN
                && stacks.outwards(stack).skip(1).any(|outer| outer == own)
        };
        span.stack.is_none_or(is_part_of_it).then_some((at, stack))
    };
    thread.spans.iter().enumerate().filter_map(to_borrow).collect()
}

/// `index` is the wait's place among the thread's spans. `is_at_work` says that the thread is in the middle of a job,
/// and so is not waiting for another.
pub fn judge(evidence: &Evidence, waiter: ThreadIndex, index: usize, is_at_work: bool) -> Verdict {
    let thread = evidence.thread(waiter);
    let span = &thread.spans[index];
    let reason = evidence.reason_of(span).unwrap_or(Reason::UNKNOWN);
    // A lock's own functions may sleep for other reasons, such as a page fault.
    let may_be_at_site = is_any_futex(reason) || reason.kind == Kind::Poll || span.stack.is_none();
    let is_marked = || thread.on_monitor.covers_most_of(&span.time);
    let at_site = judge_by_site(evidence, thread, span).filter(|_| may_be_at_site && !is_marked());
    let verdict =
        at_site.unwrap_or_else(|| judge_by_reason(evidence, waiter, index, reason, is_at_work));
    let verdict =
        match thread.exchanges.is_empty() || at_site.is_some() || verdict.cause == Cause::Disk {
            true => verdict,
            false => judge_by_exchanges(evidence, thread, index, reason, verdict),
        };
    // A thread in the middle of a job is not waiting for work, whichever call it sleeps in.
    match verdict.detail {
        Detail::Words(POLL | CONDITION) if is_at_work && verdict.cause == Cause::Idle => {
            let unknown = Verdict { cause: Cause::Unknown, ..verdict };
            judge_by_waker(evidence, thread, span).unwrap_or(unknown)
        }
        _ => verdict,
    }
}

/// `verdict` is what the wait's stack suggests, and stands unless a socket shows that something was owed.
fn judge_by_exchanges(
    evidence: &Evidence,
    thread: &Thread,
    index: usize,
    reason: Reason,
    verdict: Verdict,
) -> Verdict {
    let is_open =
        verdict.cause == Cause::Idle || verdict.cause == Cause::Unknown && is_any_futex(reason);
    let owed = || judge_owed(evidence, thread, index, reason).filter(|_| is_open);
    match judge_asked(evidence, thread, index, reason) {
        Some(asked) if asked.cause == Cause::Unknown => owed().unwrap_or(asked),
        asked => asked.or_else(owed).unwrap_or(verdict),
    }
}

fn judge_by_reason(
    evidence: &Evidence,
    waiter: ThreadIndex,
    index: usize,
    reason: Reason,
    is_at_work: bool,
) -> Verdict {
    let thread = evidence.thread(waiter);
    let span = &thread.spans[index];
    let waker = span.waking_thread().map(By::Thread);
    let of = |cause| Verdict::new(cause, reason.detail);
    let for_memory =
        |is_at_limit| of(Cause::Memory).by(limit_met(evidence, thread, &span.time, is_at_limit));
    if span.state == ThreadState::Stopped {
        return if reason.kind == Kind::Stopped {
            of(Cause::Stopped)
        } else {
            Verdict::plain(Cause::Stopped)
        };
    }
    match reason.kind {
        Kind::Lock | Kind::Rwsem | Kind::Futex | Kind::Unknown
            if thread.on_monitor.covers_most_of(&span.time) =>
        {
            judge_monitor(evidence, thread, span)
        }
        Kind::Lock if is_any_futex(reason) => {
            futex_waits::judge(evidence, waiter, index, reason, is_at_work)
        }
        Kind::Lock | Kind::Rwsem => of(Cause::Lock).by(waker),
        Kind::FileLock => judge_file_lock(evidence, thread, span),
        Kind::Futex => futex_waits::judge(evidence, waiter, index, reason, is_at_work),
        Kind::Read if is_socket_read(reason) && awaits_request(evidence, thread, index) => {
            Verdict::new(Cause::Idle, "waiting for a request")
        }
        Kind::Read if is_feeding(evidence, waiter, span) => of(Cause::Idle),
        Kind::Peer | Kind::Child | Kind::Read => of(Cause::Peer).by(waker),
        Kind::Binder | Kind::Unknown if thread.in_binder_call.covers_most_of(&span.time) => {
            judge_binder_call(evidence, thread, span, is_at_work)
        }
        Kind::Binder | Kind::Idle | Kind::FuseServer => of(Cause::Idle),
        Kind::Completion | Kind::Poll => {
            let own_io = judge_own_io(evidence, thread, span, reason.kind);
            own_io.or_else(|| judge_child(evidence, thread, span)).unwrap_or(of(Cause::Idle))
        }
        Kind::Swap => for_memory(false),
        Kind::FileFault if is_memory_short(evidence, thread, &span.time) => for_memory(false),
        Kind::Disk | Kind::FileFault if is_ended_by_fuse_server(evidence, thread, span) => {
            judge_fuse(evidence, thread, span)
        }
        Kind::Disk | Kind::Dirtying | Kind::FileFault => {
            of(Cause::Disk).by(disk_of(evidence, thread, span, reason.kind).map(By::Disk))
        }
        Kind::Fuse => judge_fuse(evidence, thread, span),
        Kind::OtherStorage => of(Cause::Disk),
        Kind::Memory => of(Cause::Memory),
        Kind::CgroupMemory => for_memory(true),
        Kind::Gpu => of(Cause::Gpu),
        Kind::Stopped => of(Cause::Stopped),
        Kind::Sleep if evidence.site_of(span).is_some_and(|site| site.class == Class::Sqlite) => {
            let holder =
                thread.sample.as_ref().and_then(|sample| evidence.find(sample.lock_holder?));
            Verdict::new(Cause::Lock, "SQLite's, which it retries").by(holder.map(By::Thread))
        }
        Kind::Sleep => of(Cause::Sleep),
        Kind::Unknown => judge_without_reason(evidence, thread, span, is_at_work),
    }
}

/// `None` unless the thread was waiting for storage that it had itself set to work.
fn judge_own_io(evidence: &Evidence, thread: &Thread, span: &Span, kind: Kind) -> Option<Verdict> {
    let device = match kind {
        Kind::Completion => outstanding_on(thread, span),
        _ => awaited_disk(evidence, thread, span),
    };
    if let Some(device) = device {
        return Some(Verdict::new(Cause::Disk, "its own request").by(Some(By::Disk(device))));
    }
    let (worker, index) = io_worker_wait(evidence, thread, span)?;
    Some(judge(evidence, worker, index, false)).filter(|verdict| verdict.cause == Cause::Disk)
}

/// A program that runs a command and collects its output waits in `poll`. A child that lives on and writes
/// now and then is not being waited for, and neither are a server's children.
fn judge_child(evidence: &Evidence, thread: &Thread, span: &Span) -> Option<Verdict> {
    let waker = span.waking_thread()?;
    let (child, pid) = (evidence.thread(waker), thread.process.tid);
    let is_command = match child.parent {
        // The wait and the child's life so far are much the same time.
        Some(_) => child.id.born.abs_diff(span.time.start) < length(&span.time) / 2,
        None => child.ended_at.is_some(),
    };
    let is_awaited = is_command
        && child.ppid == Some(pid)
        && child.id == child.process
        && evidence.labels.services.iter().all(|service| service.pid != pid);
    is_awaited.then(|| Verdict::new(Cause::Peer, CHILD).by(Some(By::Thread(waker))))
}

/// Some services have a thread that makes a call which returns only when there is news, such as a sensor's reading.
/// Its server sleeps meanwhile, and nobody is held up.
fn judge_binder_call(
    evidence: &Evidence,
    thread: &Thread,
    span: &Span,
    is_at_work: bool,
) -> Verdict {
    let call = thread.call_around(&span.time);
    let server = call
        .map(|it| it.server)
        .or(span.waking_thread())
        .filter(|_| span.state == ThreadState::Sleeping);
    let only_sleeps = |server: ThreadIndex| {
        let server = evidence.thread(server);
        let sleeps =
            server.spans_during(&span.time).iter().filter(|it| it.state == ThreadState::Sleeping);
        sleeps.map(|it| length(&common(&it.time, &span.time))).sum::<u64>()
            > length(&span.time) / 10 * 9
            && !server.on_monitor.covers_most_of(&span.time)
    };
    Verdict {
        cause: Cause::Peer,
        by: server.map(By::Thread),
        detail: call.and_then(|it| it.method).map_or(Detail::Words("binder"), Detail::Method),
        is_routine: !is_at_work && thread.id != thread.process && server.is_some_and(only_sleeps),
    }
}

/// Judges the sleep of a thread that is known to be at work, by what ended that sleep.
fn judge_by_waker(evidence: &Evidence, thread: &Thread, span: &Span) -> Option<Verdict> {
    if span.waker == Waker::Interrupt {
        return Some(match evidence.timer_interrupts.during(&(span.time.end..span.time.end + 1)) {
            [] => Verdict::new(Cause::Sleep, ENDED_BY_INTERRUPT),
            _ => Verdict::plain(Cause::Sleep),
        });
    }
    // If the trace does not mark wakeups from interrupts, a waker in another process is most likely
    // just the thread that a timer interrupted.
    let waker = span.waking_thread().filter(|&waker| {
        evidence.tells_interrupts || evidence.thread(waker).process == thread.process
    })?;
    Some(Verdict::plain(Cause::Peer).by(Some(By::Thread(waker))))
}

fn judge_without_reason(
    evidence: &Evidence,
    thread: &Thread,
    span: &Span,
    is_at_work: bool,
) -> Verdict {
    let is_blocked = span.state == ThreadState::Blocked;
    let waker = span.waking_thread();
    // An idle worker may sleep within a slice, and a busy thread may hand out work. Together, they are a wait.
    let is_awaited = || {
        waker.is_some_and(|it| {
            thread.is_mostly_in_slices(&span.time) && was_busy(evidence, it, &span.time)
        })
    };
    if thread.on_fence.covers_most_of(&span.time) {
        Verdict::new(Cause::Gpu, "fence")
    } else if let Some(verdict) = judge_own_io(evidence, thread, span, Kind::Unknown) {
        verdict
    } else if !is_blocked
        && (is_at_work || is_awaited())
        && let Some(verdict) = judge_by_waker(evidence, thread, span)
    {
        verdict
    } else {
        let without_stack = match waker {
            _ if is_blocked => Detail::BLOCKED_WITHOUT_STACK,
            Some(waker) => Detail::WokenBy(waker),
            None => Detail::ASLEEP_WITHOUT_STACK,
        };
        let stack = span.stack.filter(|&id| evidence.labels.stacks.has_names(id));
        Verdict::plain(Cause::Unknown).with(stack.map_or(without_stack, Detail::Stack))
    }
}

/// The culprit is the thread that released the lock. If the lock has not been released yet, /proc
/// may say who holds it.
fn judge_file_lock(evidence: &Evidence, thread: &Thread, span: &Span) -> Verdict {
    let sample = thread
        .sample
        .as_deref()
        .filter(|it| (span.time.start..=span.time.end).contains(&it.read_from));
    let holder = sample.and_then(|it| it.lock_holder);
    let culprit = span.waking_thread().or_else(|| evidence.find(holder?));
    Verdict::new(Cause::Lock, "file lock").by(culprit.map(By::Thread))
}
