//! Which stretches of which threads explain a frame or a launch, and who held a Java monitor.

use super::cause::{By, Cause, Detail, Verdict};
use super::evidence::{Evidence, Slice, Span, Thread, ThreadIndex};
use super::finding::{Finding, explain_named};
use super::pieces::Judge;
use super::times::{Time, common, length};
use crate::event::rounding::duration;
use crate::subjects::frames::TimedFrame;
use crate::subjects::startups::StartupRow;
use crate::track::{FramePart, Monitor, TaskId};

/// The frame's `doFrame` and `DrawFrame`. With neither, as in SurfaceFlinger, its main thread.
pub fn explain_frame(
    judge: &Judge,
    process: TaskId,
    token: Option<i64>,
    time: &Time,
) -> Vec<Finding> {
    let evidence = judge.evidence;
    let name = |slice: &Slice| &evidence.labels.slices[slice.name].text;
    let is_part = |slice: &&Slice| {
        evidence.thread(slice.thread).process == process
            && FramePart::of(name(slice).as_bytes())
                .is_some_and(|it| it.is_of(token, &slice.time, time))
    };
    let of_slice = |slice: &Slice| {
        explain_named(judge, slice.thread, slice.time.clone(), name(slice).to_string())
    };
    let mut findings = Vec::from_iter(evidence.slices.iter().filter(is_part).map(of_slice));
    if findings.is_empty() {
        let name = token.map_or("frame".into(), |token| format!("frame {token}"));
        findings.extend(explain_as(judge, process, time, name));
    }
    findings
}

/// Its parts in order, the first with a line on the whole.
pub fn explain_timed_frame(judge: &Judge, timed: &TimedFrame) -> Vec<Finding> {
    let time = timed.start..timed.start + timed.ns;
    let mut parts = explain_frame(judge, timed.process, timed.frame.token, &time);
    parts.sort_by_key(|part| part.time.start);
    let what = if timed.frame.is_estimate() { "An estimated frame" } else { "A frame" };
    let jank = timed.frame.jank.reasons().unwrap_or_else(|| "not janky".into());
    if let Some(first) = parts.first_mut() {
        first.context = Some(format!("{what} of {}: {jank}", duration(timed.ns)));
    }
    parts
}

pub fn explain_startup(judge: &Judge, startup: &StartupRow) -> Option<Finding> {
    let kind = startup.kind.map_or(String::new(), |kind| format!("{} ", kind.name()));
    let time = startup.start..startup.start + startup.ns;
    let name = format!("{kind}start of {}", startup.package);
    let mut finding = explain_as(judge, startup.main_thread?, &time, name)?;
    if finding.time.start > time.start {
        let [whole, before] = [startup.ns, finding.time.start - time.start].map(duration);
        finding.context = Some(format!(
            "The start took {whole}, of which {before} passed before its process began"
        ));
    }
    Some(finding)
}

/// For as much of the time as the thread lived.
fn explain_as(judge: &Judge, thread: TaskId, time: &Time, name: String) -> Option<Finding> {
    let evidence = judge.evidence;
    let index = evidence.indices().find(|&index| evidence.thread(index).id == thread)?;
    let time = common(time, &evidence.thread(index).life());
    (!time.is_empty()).then(|| explain_named(judge, index, time, name))
}

/// For a wait that lies in a slice of contention. Where that names no owner, the waker let it go.
pub fn judge_monitor(evidence: &Evidence, thread: &Thread, span: &Span) -> Verdict {
    // They are in the order of their ends, so the inner slice of a pair comes just before the outer.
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
