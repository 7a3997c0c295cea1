//! Which CPU a runnable thread was queued on, and what explains that it had to wait there.

use super::evidence::{Evidence, Thread};
use super::times::{Time, common, during, length};
use crate::event::ThreadState;

const NICE_0: i16 = 120;
const LEAST_REAL_TIME: i16 = 99;

pub fn idle_ns(evidence: &Evidence, cpu: u16, time: &Time) -> u64 {
    let time_slices = during(evidence.time_slices_of(cpu), time, |(time, _)| time);
    time_slices
        .iter()
        .filter(|(_, thread)| thread.is_none())
        .map(|(idle, _)| length(&common(idle, time)))
        .sum()
}

/// The trace shows only where a wait ended. A thread that moved was most likely pulled there at the
/// last moment, from where it was preempted or, if the new CPU stood idle, from where it last ran.
pub fn queue_of(evidence: &Evidence, thread: &Thread, index: usize) -> Option<u16> {
    let wait = &thread.spans[index];
    let before = index.checked_sub(1).map(|index| &thread.spans[index]);
    let Some((before, last_cpu)) = before.and_then(|before| Some((before, before.cpu?))) else {
        return wait.cpu;
    };
    let has_been_pulled = |cpu| {
        cpu != last_cpu
            && idle_ns(evidence, cpu, &wait.time) > idle_ns(evidence, last_cpu, &wait.time)
    };
    match wait.cpu {
        Some(cpu) if before.state != ThreadState::Running && !has_been_pulled(cpu) => Some(cpu),
        _ => Some(last_cpu),
    }
}

/// Describes how the two threads' priorities and the victim's CPU affinity contributed to the wait,
/// if they did.
pub fn detail(victim: &Thread, culprit: &Thread) -> Option<String> {
    let mut parts = Vec::new();
    let own = victim.priority.unwrap_or(NICE_0);
    match culprit.priority.filter(|&priority| priority < own) {
        Some(..0) => parts.push("deadline scheduling".to_owned()),
        Some(priority @ ..LEAST_REAL_TIME) => {
            parts.push(format!("real-time priority {}", LEAST_REAL_TIME - priority))
        }
        Some(priority) if own > LEAST_REAL_TIME => {
            parts.push(format!("nice {} against {}", priority - NICE_0, own - NICE_0));
        }
        _ => {}
    }
    let allowed = victim.sample.as_ref().and_then(|sample| sample.allowed_cpus.as_ref());
    parts.extend(allowed.map(|cpus| format!("affinity: only CPU {cpus}")));
    (!parts.is_empty()).then(|| parts.join("; "))
}
