//! Explains many threads at once, in time that grows no faster than the trace.
//!
//! A wait for a CPU is shared among all the threads that ran during it. With N runnable threads on one
//! CPU, each waits through the time slices of all the others, which makes N times as much work as there are
//! time slices. So the work has a budget. Ordinary questions are far within it. Past it, every thread still
//! gets all its causes, but only those who lost most are told who had the CPU.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::evidence::{Evidence, ThreadIndex};
use super::explain::explain;
use super::finding::Finding;
use super::pieces::Judge;
use super::times::{Time, common, during};
use crate::event::ThreadState;

/// Each time slice may be visited this many times, and any trace may have this many visits.
const VISITS_A_TIME_SLICE: usize = 16;
const LEAST_VISITS: usize = 200_000;

pub fn explain_all(judge: &mut Judge, threads: &[(ThreadIndex, Time)]) -> Vec<Finding> {
    let evidence = judge.evidence;
    let costs = Vec::from_iter(threads.iter().map(|(it, time)| turns_waited(evidence, *it, time)));
    let time_slices: usize = evidence.time_slices.iter().map(Vec::len).sum();
    let mut budget = LEAST_VISITS.max(VISITS_A_TIME_SLICE * time_slices);
    let fits = costs.iter().sum::<usize>() <= budget;

    judge.finds_who_ran = fits;
    let mut findings =
        Vec::from_iter(threads.iter().map(|(index, time)| explain(judge, *index, time.clone())));
    judge.finds_who_ran = true;
    for place in if fits { Vec::new() } else { most_telling_first(&findings) } {
        if let Some(left) = budget.checked_sub(costs[place]) {
            let (index, time) = &threads[place];
            (findings[place], budget) = (explain(judge, *index, time.clone()), left);
        }
    }
    findings
}

/// How many time slices others took while a thread waited for their CPU.
fn turns_waited(evidence: &Evidence, index: ThreadIndex, time: &Time) -> usize {
    let spans = evidence.thread(index).spans_during(time).iter();
    let waits = spans.filter(|span| span.state == ThreadState::Runnable);
    let time_slices = waits.filter_map(|wait| {
        let wait_time = common(&wait.time, time);
        Some(during(evidence.time_slices_of(wait.cpu?), &wait_time, |(time, _)| time).len())
    });
    time_slices.sum()
}

/// The places of the findings. The worst two of each name come first, since the text shows those when
/// it can't show all.
fn most_telling_first(findings: &[Finding]) -> Vec<usize> {
    const OF_EACH_NAME: usize = 2;
    let mut places = Vec::from_iter(0..findings.len());
    places.sort_by_key(|&place| Reverse(findings[place].lost_ns));
    let mut counts = FxHashMap::<&str, usize>::default();
    let (first, rest): (Vec<_>, Vec<_>) = places.into_iter().partition(|&place| {
        let count = counts.entry(&findings[place].thread.thread).or_default();
        *count += 1;
        *count <= OF_EACH_NAME
    });
    [first, rest].concat()
}
