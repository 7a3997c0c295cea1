//! Who held a Java monitor, by the slices that Android's runtime writes around a wait for one.

use super::cause::{By, Cause, Detail, Verdict};
use super::evidence::{Evidence, Span, Thread, ThreadIndex};
use super::times::{Time, common, length};
use crate::track::Monitor;

/// For a wait that lies in a slice of contention. Where that names no owner, the waker let it go.
pub fn judge_monitor(evidence: &Evidence, thread: &Thread, span: &Span) -> Verdict {
    // The slices are sorted by end time, so the inner slice of a pair comes just before the outer
    // one.
    let first = thread.monitors.partition_point(|(time, _)| time.end <= span.time.start);
    let around = thread.monitors[first..].iter().take(3);
    let around =
        around.filter(|(time, _)| length(&common(time, &span.time)) > length(&span.time) / 2);
    let read =
        |(_, name): &(Time, _)| Some((*name, Monitor::of(&evidence.labels.slices[*name].text)?));
    let said = Vec::from_iter(around.filter_map(read));

    let threads = || evidence.threads_of(thread.process);
    let by_tid = |tid| threads().find(|&it| evidence.thread(it).id.tid == tid);
    let owner = said.iter().find_map(|(_, it)| by_tid(it.owner_tid?));
    let owner = owner.or_else(|| {
        only_one_named(evidence, thread, said.iter().find_map(|(_, it)| it.owner_name)?)
    });
    let with_method = said.iter().find(|(_, it)| it.held_in.is_some());
    Verdict {
        cause: Cause::Lock,
        by: owner.or(span.waking_thread()).map(By::Thread),
        detail: with_method.map_or(Detail::Words("monitor"), |&(name, _)| Detail::Monitor(name)),
        is_routine: false,
    }
}

fn only_one_named(evidence: &Evidence, waiter: &Thread, java_name: &str) -> Option<ThreadIndex> {
    let has_name = |&index: &ThreadIndex| {
        let thread = evidence.thread(index);
        match (java_name.as_bytes(), thread.comm.bytes()) {
            (b"main", _) => thread.id == thread.process,
            // The kernel keeps 15 bytes, from either end.
            (name, comm) if comm.len() == 15 => name.starts_with(comm) || name.ends_with(comm),
            (name, comm) => name == comm,
        }
    };
    let mut named = evidence.threads_of(waiter.process).filter(has_name);
    named.next().filter(|&it| named.next().is_none() && evidence.thread(it).id != waiter.id)
}
