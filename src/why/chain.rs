//! Follows a loss from each culprit to the next.

use std::collections::BTreeMap;

use super::cause::{By, Cause, Detail};
use super::evidence::ThreadIndex;
use super::exchanges::other_client;
use super::finding::{CauseRow, Step};
use super::pieces::Judge;
use super::rows::rows_with_places;
use super::sums::{Key, Sum, sums};
use super::times::{Time, length};

const MAX_STEPS: usize = 8;

/// Returns the largest row of the cause that took most of these times, and all of that cause's time.
pub fn main_cause(
    judge: &Judge,
    index: ThreadIndex,
    times: &[Time],
) -> Option<(Key, CauseRow, u64)> {
    let (sums, whole_ns) = (sums(judge, index, times), times.iter().map(length).sum::<u64>());
    let mut by_cause = BTreeMap::<Cause, u64>::new();
    for ((cause, _), sum) in &sums {
        *by_cause.entry(*cause).or_default() += sum.ns;
    }
    // A culprit's first waits have no stack, as it had not been found yet.
    let is_telling = |cause: Cause, ns| cause != Cause::Unknown && ns > whole_ns / 4;
    let (cause, cause_ns) =
        by_cause.into_iter().max_by_key(|&(cause, ns)| (is_telling(cause, ns), ns))?;
    let at = sums.iter().position(|(key, _)| key.0 == cause)?;
    let row = rows_with_places(judge, index, times, &sums[at..=at], false).swap_remove(0);
    Some((sums[at].0, row, cause_ns))
}

/// A server may start a thread for each request, and the first of those waited before it was found to be a culprit.
/// So where the largest row leads nowhere, a few others of the same peer are tried.
pub fn telling_chain(
    judge: &Judge,
    victim: ThreadIndex,
    largest: Key,
    sums: &[(Key, Sum)],
    time: &Time,
) -> Vec<Step> {
    const MOST_TRIED: usize = 3;
    let steps = chain(judge, victim, largest, time);
    let is_telling =
        |steps: &Vec<Step>| steps.first().is_none_or(|step| step.doing.cause != Cause::Unknown);
    let peer = |key: Key| match key {
        (Cause::Peer, Some(By::Thread(peer))) => Some(judge.evidence.thread(peer).process),
        _ => None,
    };
    let is_on_socket =
        |sum: &Sum| sum.details.iter().any(|(detail, _)| matches!(detail, Detail::Socket(..)));
    let is_alike = |(key, sum): &&(Key, Sum)| {
        *key != largest && peer(*key).is_some() && peer(*key) == peer(largest) && is_on_socket(sum)
    };
    let others = sums.iter().filter(is_alike).take(if is_telling(&steps) { 0 } else { MOST_TRIED });
    others.map(|(key, _)| chain(judge, victim, *key, time)).find(is_telling).unwrap_or(steps)
}

fn chain(judge: &Judge, victim: ThreadIndex, mut key: Key, time: &Time) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut visited = vec![victim];
    let mut times = vec![time.clone()];
    while let (_, Some(By::Thread(culprit))) = key
        && !visited.contains(&culprit)
        && steps.len() < MAX_STEPS
    {
        let mut waits = Vec::new();
        for time in &times {
            judge.cut(visited[steps.len()], time, &mut |piece| {
                waits
                    .extend(((piece.verdict.cause, piece.verdict.by) == key).then_some(piece.time));
            });
        }
        let out_of_ns = waits.iter().map(length).sum();
        let Some((next_key, doing, cause_ns)) = main_cause(judge, culprit, &waits) else { break };
        let thread = judge.evidence.thread(culprit).name();
        let is_at_work = !matches!(doing.cause, Cause::Idle | Cause::Unknown | Cause::Peer);
        let serving = other_client(judge.evidence, culprit, visited[steps.len()], &waits)
            .filter(|_| is_at_work);
        let serving = serving.map(|client| judge.evidence.thread(client).name());
        steps.push(Step { thread, doing, out_of_ns, cause_ns, serving });
        visited.push(culprit);
        (key, times) = (next_key, waits);
    }
    steps
}
