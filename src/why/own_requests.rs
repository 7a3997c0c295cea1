//! Whether a thread was waiting for a disk request of its own.
//!
//! A thread that blocks while its request is outstanding is waiting for it. A thread that sleeps may
//! not be: it can start readahead or writeback, and then wait for a timer or for its next job. The
//! stack of a wait in io_uring or libaio settles that. For a `poll`, and for a sleep with no stack, the
//! evidence is that the thread's sleeps keep ending just as its requests complete.

use super::evidence::{Evidence, Requests, Span, Thread, ThreadIndex, Waker};
use super::times::{common, length};
use crate::event::{MILLISECOND, ThreadState};
use crate::ftrace::Comm;

/// How soon the interrupt that completes a request wakes its waiter.
const WOKEN_WITHIN: u64 = MILLISECOND;
/// How long a kernel thread may take to pass a completion on, as for a file system's direct writes.
pub const PASSED_ON_WITHIN: u64 = 5 * MILLISECOND;

/// The thread for which one of io_uring's kernel threads works. The kernel puts its id in the name.
pub fn io_thread_owner(comm: &Comm) -> Option<i32> {
    comm.0.starts_with(b"iou-").then_some(())?;
    let name = str::from_utf8(comm.bytes()).ok()?;
    name.strip_prefix("iou-wrk-").or(name.strip_prefix("iou-sqp-"))?.parse().ok()
}

/// Counts the requests that io_uring's threads have made as their owners' too.
pub fn credit_io_threads(evidence: &mut Evidence) {
    for index in evidence.indices() {
        let helper = evidence.thread(index);
        let Some(tid) = io_thread_owner(&helper.comm) else { continue };
        let Some(owner) = evidence.find(tid) else { continue };
        for (device, requests) in helper.requests.clone() {
            evidence.threads[owner.0 as usize].requests.entry(device).or_default().extend(requests);
        }
    }
}

/// How long into a wait some of the thread's requests were outstanding. A thread submits nothing while
/// it waits, so a request that the driver got later was in the I/O scheduler's queue until then.
fn outstanding_ns(requests: &Requests, wait: &Span) -> u64 {
    let last = requests.busy.during(&wait.time).last();
    last.map_or(0, |last| last.end.min(wait.time.end) - wait.time.start)
}

/// The disk on which a request of the thread's own was outstanding for most of a wait.
pub fn outstanding_on(thread: &Thread, wait: &Span) -> Option<u32> {
    let own = thread.requests.iter().map(|(&device, it)| (outstanding_ns(it, wait), device));
    own.max().filter(|&(ns, _)| ns > length(&wait.time) / 2).map(|(_, device)| device)
}

fn ends_at_completion(evidence: &Evidence, requests: &Requests, wait: &Span) -> bool {
    let passes_on = |it: &Thread| it.is_kernel_worker() || io_thread_owner(&it.comm).is_some();
    let within = match wait.waker {
        Waker::Interrupt => WOKEN_WITHIN,
        Waker::Thread(waker) if passes_on(evidence.thread(waker)) => PASSED_ON_WITHIN,
        // A trace that does not mark wakeups from interrupts names whichever thread was
        // interrupted.
        Waker::Thread(_) if !evidence.tells_interrupts => WOKEN_WITHIN,
        Waker::Thread(_) | Waker::Unknown => return false,
    };
    requests.has_completed_before(wait.time.end, within.min(length(&wait.time) / 2))
}

/// Fills in [`Thread::wakes_on_completions`]. A timer or a client may end one sleep just after a
/// completion by chance, but will not end most of them so.
pub fn find_who_wakes_on_completions(evidence: &mut Evidence) {
    for index in evidence.indices() {
        let thread = evidence.thread(index);
        if thread.requests.is_empty() {
            continue;
        }
        let (mut covered, mut ended) = (0, 0);
        let is_ended_sleep =
            |it: &&Span| it.state == ThreadState::Sleeping && it.waker != Waker::Unknown;
        for sleep in thread.spans.iter().filter(is_ended_sleep) {
            let Some(device) = outstanding_on(thread, sleep) else { continue };
            let is_ended_by_it = ends_at_completion(evidence, &thread.requests[&device], sleep);
            covered += 1;
            ended += u64::from(is_ended_by_it);
        }
        evidence.threads[index.0 as usize].wakes_on_completions = ended * 3 > covered * 2;
    }
}

/// The disk whose request of the thread's own it was waiting for, where no stack says that it was.
pub fn awaited_disk(evidence: &Evidence, thread: &Thread, wait: &Span) -> Option<u32> {
    outstanding_on(thread, wait).filter(|device| {
        let requests = &thread.requests[device];
        wait.state == ThreadState::Blocked
            || (thread.wakes_on_completions && ends_at_completion(evidence, requests, wait))
            || requests.hang_throughout(wait)
    })
}

/// io_uring gives what must block, such as an `fsync`, to a worker. If the thread's own worker ended a
/// sleep and was blocked for most of it, this is that worker and the place of its longest wait.
pub fn io_worker_wait(
    evidence: &Evidence,
    thread: &Thread,
    sleep: &Span,
) -> Option<(ThreadIndex, usize)> {
    let waker = sleep.waking_thread().filter(|_| sleep.state == ThreadState::Sleeping)?;
    let worker = Some(evidence.thread(waker))
        .filter(|it| io_thread_owner(&it.comm) == Some(thread.id.tid))?;
    let first = worker.spans.partition_point(|span| span.time.end <= sleep.time.start);
    let blocked = (first..)
        .zip(worker.spans_during(&sleep.time))
        .filter(|(_, span)| span.state == ThreadState::Blocked)
        .map(|(index, span)| (length(&common(&span.time, &sleep.time)), index));
    let is_mostly_blocked =
        blocked.clone().map(|(ns, _)| ns).sum::<u64>() > length(&sleep.time) / 2;
    blocked.max().filter(|_| is_mostly_blocked).map(|(_, index)| (waker, index))
}
