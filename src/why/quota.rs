//! When each cgroup was throttled on each CPU.
//!
//! In the trace, throttling looks like a wait for a CPU, and the kernel counts only its total. It
//! can have happened only while some of the cgroup's threads were queued on a CPU and none ran there.
//! Those stretches in which the CPU stood idle are certain. The rest of the total goes to the longest
//! of the others, since throttling lasts until a period ends and a fair time slice only milliseconds.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::cpu_waits::{idle_ns, queue_of};
use super::evidence::{Evidence, Thread};
use super::times::{Time, Times, common, cut, flatten, length};
use crate::event::{Limit, MILLISECOND, ThreadState};
use crate::track::LimitId;

/// An idle CPU takes far less than this to start a thread that it may run.
const LEAST_IDLE: u64 = 2 * MILLISECOND;
/// The kernel adds to its total when throttling ends, which is up to a period later.
const COUNTED_WITHIN: u64 = 250 * MILLISECOND;

/// By a thread's innermost cgroup and a CPU: when it was throttled there, and by which cgroup.
#[derive(Default)]
pub struct Throttling(FxHashMap<(LimitId, u16), Vec<(Time, LimitId)>>);

impl Throttling {
    pub fn find(evidence: &Evidence) -> Self {
        let labels = &evidence.labels;
        let mut members = BTreeMap::<u16, Vec<&Thread>>::new();
        for thread in &evidence.threads {
            if let Some(own) = thread.limits[Limit::Cpu as usize] {
                members.entry(own.0).or_default().push(thread);
            }
        }
        let mut found = Self::default();
        // Where two fit one stretch, the first keeps it: that whose counter has moved.
        let mut limited = Vec::from_iter(evidence.limits_met.keys().map(|&id| LimitId(id)));
        limited.sort_by_key(|&id| evidence.limits_met(id).iter().all(|met| met.per_million == 0));
        let hiding = evidence.gaps.iter().filter(|gap| gap.reason.hides_events());
        let mut unseen = Times(hiding.map(|gap| gap.start..gap.end).collect());
        unseen.settle();
        for cgroup in limited {
            let is_inside = |&&id: &&u16| labels.limit(cgroup).contains(labels.limit(LimitId(id)));
            let inside = Vec::from_iter(members.keys().filter(is_inside));
            let threads = inside.iter().flat_map(|id| &members[id]).copied();
            for (cpu, time) in throttled(evidence, cgroup, threads, &unseen) {
                for &&id in &inside {
                    found.0.entry((LimitId(id), cpu)).or_default().push((time.clone(), cgroup));
                }
            }
        }
        found.0.values_mut().for_each(flatten);
        found
    }

    pub fn of(&self, thread: &Thread, cpu: Option<u16>) -> &[(Time, LimitId)] {
        let key = thread.limits[Limit::Cpu as usize].zip(cpu);
        key.and_then(|key| self.0.get(&key)).map_or(&[], Vec::as_slice)
    }
}

fn throttled<'a>(
    evidence: &Evidence,
    cgroup: LimitId,
    threads: impl Iterator<Item = &'a Thread>,
    unseen: &Times,
) -> Vec<(u16, Time)> {
    let readings = evidence.limits_met(cgroup);
    let kept = evidence
        .time_slices
        .iter()
        .filter_map(|time_slices| Some(time_slices.first()?.0.start..time_slices.last()?.0.end));
    let kept = kept
        .reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))
        .unwrap_or(0..0);
    let share =
        |ns: u64, per_million: u32| (u128::from(ns) * u128::from(per_million) / 1_000_000) as u64;
    let seen_ns = |time: Time| length(&time) - unseen.ns_during(&time);
    let counted =
        readings.iter().map(|met| share(seen_ns(common(&met.time, &kept)), met.per_million));
    let mut unplaced_ns = counted.fold(0, u64::saturating_add);
    let mut possible = Times(
        readings
            .iter()
            .map(|it| it.time.start.saturating_sub(COUNTED_WITHIN)..it.time.end)
            .collect(),
    );
    possible.settle();

    let mut stretches =
        Vec::from_iter(kept_off(evidence, threads).into_iter().filter_map(|(cpu, time)| {
            let is_certain = idle_ns(evidence, cpu, &time) >= LEAST_IDLE;
            (!possible.during(&time).is_empty()).then_some((is_certain, cpu, time))
        }));
    stretches.sort_by_key(|(is_certain, cpu, time)| {
        (Reverse((*is_certain, length(time))), time.start, *cpu)
    });
    stretches.retain(|(is_certain, _, time)| {
        let is_throttled = *is_certain || unplaced_ns > length(time) / 2;
        unplaced_ns = if is_throttled { unplaced_ns.saturating_sub(length(time)) } else { 0 };
        is_throttled
    });
    stretches.into_iter().map(|(_, cpu, time)| (cpu, time)).collect()
}

/// The stretches in which some of these threads were queued on a CPU, and none of them ran there.
fn kept_off<'a>(
    evidence: &Evidence,
    threads: impl Iterator<Item = &'a Thread>,
) -> Vec<(u16, Time)> {
    let mut by_cpu = BTreeMap::<u16, [Times; 2]>::new();
    for thread in threads {
        for (index, span) in thread.spans.iter().enumerate() {
            let place = match span.state {
                ThreadState::Runnable => queue_of(evidence, thread, index).map(|cpu| (cpu, 0)),
                ThreadState::Running => span.cpu.map(|cpu| (cpu, 1)),
                _ => None,
            };
            if let Some((cpu, list)) = place {
                by_cpu.entry(cpu).or_default()[list].0.push(span.time.clone());
            }
        }
    }
    let mut stretches = Vec::new();
    for (cpu, [mut queued, mut running]) in by_cpu {
        queued.settle();
        running.settle();
        for time in &queued.0 {
            cut(
                time,
                &running.0,
                |it| it,
                |part, time_slice| stretches.extend(time_slice.is_none().then_some((cpu, part))),
            );
        }
    }
    stretches
}
