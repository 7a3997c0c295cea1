//! What the evidence lacks, and how to get it.

use super::cause::Cause;
use super::evidence::Evidence;
use super::finding::Finding;
use super::hints::naming_hints;
use super::times::{common, length};
use crate::event::UserStack;

const NO_SWITCHES: &str = "the trace has no context switches, so no time can be explained; record \
    sched/sched_switch and sched/sched_waking";
const NO_WAKINGS: &str = "the trace has no wakings, so nobody can be blamed for a sleep and most waits \
    for a CPU are missed; record sched/sched_waking too";
const GAPS: &str = "part of the time lies in gaps, and is unknown; `tracetop report` lists them";
const CUT_SHORT: &str = "there are too many events to hold, so only the first part is explained; \
    use a shorter time";
const NO_STACKS: &str = "there are no kernel stacks, so many waits have no reason; `tracetop why --pid` \
    and `tracetop record --pid` take them, and `tracetop doctor` says if they can";
const NO_STACKS_ON_PHONE: &str = "there are no kernel stacks, so many waits have no reason; Perfetto's \
    `symbolize_ksyms` names the function in sched/sched_blocked_reason";
const NO_SLEEP_STACKS: &str = "ordinary sleeps have stacks only in processes that were named when the \
    trace was made; trace again, with --pid on `tracetop record` or a live `tracetop why`";
const NO_FLAGS: &str = "the trace does not say which wakings came from interrupts, so a thread that is \
    blamed for a wait may only have been running as a timer ended it; a newer Perfetto records that";
const NO_DISK_EVENTS: &str = "no disk can be named, as the trace has no requests; either block/block_rq_issue \
    and block/block_rq_complete were not recorded, or the wait is not for a disk's driver";

/// Returns the warnings that hold whatever the question is.
pub fn about_the_trace(evidence: &Evidence) -> Vec<String> {
    let has_switches = evidence.time_slices.iter().any(|time_slices| !time_slices.is_empty());
    let has_gaps = evidence.gaps.iter().any(|gap| {
        gap.reason.hides_events() && !common(&(gap.start..gap.end), &evidence.range).is_empty()
    });
    those_that_hold([
        (!has_switches, NO_SWITCHES),
        (has_switches && !evidence.has_wakings, NO_WAKINGS),
        (has_gaps, GAPS),
        (evidence.is_cut_short, CUT_SHORT),
    ])
}

fn those_that_hold<const N: usize>(conditions: [(bool, &str); N]) -> Vec<String> {
    conditions.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_owned()).collect()
}

/// Returns the stacks that name the main causes of the first few findings. Where threads idle matters only if
/// they do nothing else.
fn main_stacks(findings: &[Finding]) -> impl Iterator<Item = &UserStack> {
    const MOST_FINDINGS: usize = 10;
    let rows = findings.iter().take(MOST_FINDINGS).flat_map(|finding| {
        let rows = finding.causes.iter().filter(|row| row.is_worth_a_place(length(&finding.time)));
        rows.chain(finding.chain.iter().map(|step| &step.doing))
    });
    let (idle, others): (Vec<_>, Vec<_>) =
        rows.partition(|row| matches!(row.cause, Cause::Idle | Cause::Sleep));
    let rows = if others.is_empty() { idle } else { others };
    rows.into_iter()
        .flat_map(|row| row.places.functions.iter().filter(|it| it.ns >= row.ns / 10))
        .map(|it| &it.stack)
}

pub fn warnings(evidence: &Evidence, findings: &[Finding]) -> Vec<String> {
    let has_much = |is_it: &dyn Fn(Cause, &str) -> bool| {
        findings.iter().any(|finding| {
            let rows = finding.causes.iter().filter(|row| row.by.is_none());
            let mut rows =
                rows.filter(|row| is_it(row.cause, row.detail.as_deref().unwrap_or_default()));
            rows.any(|row| row.ns > length(&finding.time) / 10)
        })
    };
    let lacks_stacks =
        has_much(&|cause, detail| cause == Cause::Unknown && detail.contains("no kernel stack"));
    let has_stacks = evidence.labels.stacks.has_callers();
    let lacks_disks = evidence.disks.is_empty()
        && has_much(&|cause, detail| cause == Cause::Disk && !detail.starts_with("network"));
    let blames_wakers = findings
        .iter()
        .flat_map(|finding| &finding.causes)
        .any(|row| matches!(row.cause, Cause::Lock | Cause::Peer) && row.by.is_some());
    let conditions = [
        (
            lacks_stacks && !has_stacks,
            if evidence.is_of_phone { NO_STACKS_ON_PHONE } else { NO_STACKS },
        ),
        (lacks_stacks && has_stacks, NO_SLEEP_STACKS),
        (lacks_disks, NO_DISK_EVENTS),
        (blames_wakers && !evidence.tells_interrupts, NO_FLAGS),
    ];
    [about_the_trace(evidence), those_that_hold(conditions), naming_hints(main_stacks(findings))]
        .concat()
}
