//! Whether memory was short at some time, and under whose limit.

use super::cause::By;
use super::evidence::{Evidence, Thread};
use super::times::{Time, during};
use crate::event::{Limit, SECOND, ThreadState};
use crate::ftrace::Comm;
use crate::track::{LimitId, StallKind};

/// Reclaim comes in bursts, so memory counts as short for this long on either side of one.
const AROUND_RECLAIM: u64 = SECOND;

pub fn is_kswapd(comm: &Comm) -> bool {
    comm.0.starts_with(b"kswapd")
}

/// Fills in [`Evidence::reclaiming`], from direct reclaim and from kswapd's time on a CPU.
pub fn find_reclaim(evidence: &mut Evidence) {
    let Evidence { threads, reclaiming, .. } = evidence;
    for thread in threads {
        let direct = thread.stalls.iter().filter(|(_, kind)| *kind == StallKind::RECLAIM);
        reclaiming.0.extend(direct.map(|(time, _)| time.clone()));
        if is_kswapd(&thread.comm) {
            let running = thread.spans.iter().filter(|span| span.state == ThreadState::Running);
            reclaiming.0.extend(running.map(|span| span.time.clone()));
        }
    }
    reclaiming.settle();
}

/// Whether the machine, or a cgroup around the thread, was reclaiming pages at about this time. If
/// neither was, a file's page is missing because nobody has read it yet.
pub fn is_memory_short(evidence: &Evidence, thread: &Thread, time: &Time) -> bool {
    let around = time.start.saturating_sub(AROUND_RECLAIM)..time.end.saturating_add(AROUND_RECLAIM);
    let own_stalls = during(&thread.stalls, &around, |(time, _)| time);
    !evidence.reclaiming.during(&around).is_empty()
        || limit_met(evidence, thread, &around, false).is_some()
        || own_stalls.iter().any(|(_, kind)| *kind == StallKind::CGROUP_RECLAIM)
}

/// The innermost cgroup around a thread that met its memory limit then. If a limit is known to be
/// the cause and no counter has shown whose, it is the innermost that has one.
pub fn limit_met(
    evidence: &Evidence,
    thread: &Thread,
    time: &Time,
    is_certain: bool,
) -> Option<By> {
    let labels = &evidence.labels;
    let own = thread.limits[Limit::Memory as usize]?;
    let has_met_it = |&id: &LimitId| {
        let readings = during(evidence.limits_met(id), time, |met| &met.time);
        labels.limit(id).contains(labels.limit(own))
            && readings.iter().any(|met| met.per_million > 0)
    };
    let around = evidence.limits_met.keys().map(|&id| LimitId(id)).filter(has_met_it);
    let innermost = around.max_by_key(|&id| labels.limit(id).path.len());
    innermost.or(is_certain.then_some(own)).map(By::Cgroup)
}
