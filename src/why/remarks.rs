//! What bears on a marked stretch, but can't be given a share of its time.

use super::evidence::{Evidence, Slice, ThreadIndex};
use super::times::{Time, length};
use crate::event::SECOND;
use crate::event::rounding::duration;

/// mm_event sums a thread's stalls, and reports them some time later. So they may lie within a stretch or near it.
pub fn of_mm_event(evidence: &Evidence, thread: ThreadIndex, time: &Time) -> Option<String> {
    let reports = evidence.thread(thread).stall_reports.iter();
    let reports =
        reports.filter(|it| (time.start..time.end.saturating_add(SECOND)).contains(&it.ts));
    let report = reports
        .max_by_key(|it| it.times.total_ns)
        .filter(|it| it.times.total_ns >= length(time) / 10)?;
    Some(format!(
        "Around then, mm_event reported {} of {} in this thread, the longest {}. It does not say just when",
        duration(report.times.total_ns),
        evidence.labels.stall(report.kind).name,
        duration(report.times.max_ns),
    ))
}

/// Says where the flow that led to a slice came from.
pub fn of_flow(evidence: &Evidence, slice: &Slice) -> Option<String> {
    let flows = &evidence.flows;
    let start = flows.partition_point(|it| it.ts < slice.time.start);
    let mut own = (start..).zip(&flows[start..]).take_while(|(_, it)| it.ts == slice.time.start);
    let (place, step) = own.find(|(_, it)| it.thread == Some(slice.thread))?;
    let from = flows[..place]
        .iter()
        .rfind(|it| it.flow.id == step.flow.id)
        .filter(|it| !it.flow.is_last)?;
    let sender = evidence.thread(from.thread?);
    let at = sender.innermost.partition_point(|(time, _)| time.end <= from.ts);
    let around = sender.innermost.get(at).filter(|(time, _)| time.start <= from.ts);
    let around = around.map(|&(_, place)| {
        format!(" in {}", evidence.labels.slices[evidence.slices[place].name].text)
    });
    let (name, before) = (sender.name(), duration(step.ts - from.ts));
    Some(format!(
        "It follows from what {} ({}) did{} {before} before",
        name.thread,
        name.id.tid,
        around.unwrap_or_default()
    ))
}
