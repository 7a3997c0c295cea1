//! Which disk a wait for storage was for.
//!
//! A stack does not say, and a wait for a page looks the same whether a disk, a FUSE server or the
//! network fills that page. That a disk was busy meanwhile is no evidence either, since some disk often
//! is. So a disk is named only if it had the thread's own request, or if the waking leads back to it.

use super::evidence::{Evidence, Requests, Span, Thread, Waker};
use super::own_requests::{PASSED_ON_WITHIN, outstanding_on};
use super::times::length;
use crate::event::{MILLISECOND, ThreadState};
use crate::track::reason::Kind;

/// How long before a waking from an interrupt that interrupt may have completed a request.
const SAME_INTERRUPT: u64 = 2 * MILLISECOND;
/// A journal's thread can stand between a waiter and the disk, and a worker between that and the disk.
const MOST_THREADS_BETWEEN: u8 = 2;

/// The disk that the thread waited for. Returns `None` if several disks fit, or if none does.
pub fn disk_of(evidence: &Evidence, thread: &Thread, wait: &Span, kind: Kind) -> Option<u32> {
    if kind == Kind::Dirtying {
        // A timer ends such a pause, which the kernel imposes while it writes the thread's pages back.
        let least_ns = length(&wait.time) / 4;
        return only_disk(evidence, |disk| disk.writing.ns_during(&wait.time) > least_ns);
    }
    follow_waking(evidence, thread, wait, MOST_THREADS_BETWEEN)
}

fn follow_waking(evidence: &Evidence, thread: &Thread, wait: &Span, steps: u8) -> Option<u32> {
    if let Some(device) = outstanding_on(thread, wait) {
        return Some(device);
    }
    let completed_within = |ns| {
        only_disk(evidence, |disk| {
            disk.has_completed_before(wait.time.end, ns)
                && disk.busy.ns_during(&wait.time) > length(&wait.time) / 4
        })
    };
    let waker = match wait.waker {
        Waker::Interrupt => return completed_within(SAME_INTERRUPT),
        Waker::Unknown => return only_disk(evidence, |disk| disk.hang_throughout(wait)),
        Waker::Thread(waker) => evidence.thread(waker),
    };
    let earlier = waker.spans_during(&wait.time).iter().rev();
    let its_wait = earlier.filter(|it| it.time.end <= wait.time.end).find(|it| it.is_wait())?;
    let is_for_storage = evidence
        .reason_of(its_wait)
        .is_none_or(|it| matches!(it.kind, Kind::Disk | Kind::FileFault | Kind::Unknown));
    if its_wait.state == ThreadState::Blocked && is_for_storage {
        return follow_waking(evidence, waker, its_wait, steps.checked_sub(1)?);
    }
    // Either the worker has completed the request itself, or the interrupt that did has woken it.
    let awake_ns = wait.time.end - its_wait.time.end;
    let before_ns = if its_wait.waker == Waker::Interrupt { SAME_INTERRUPT } else { 0 };
    completed_within((awake_ns + before_ns).min(PASSED_ON_WITHIN))
        .filter(|_| waker.is_kernel_worker())
}

fn only_disk(evidence: &Evidence, fits: impl Fn(&Requests) -> bool) -> Option<u32> {
    let mut fitting = evidence.disks.iter().filter(|(_, disk)| fits(disk));
    fitting.next().filter(|_| fitting.next().is_none()).map(|(&device, _)| device)
}
