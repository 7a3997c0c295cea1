//! How long the threads in question took over their clients' requests, and what they did meanwhile.

use super::chain::main_cause;
use super::evidence::ThreadIndex;
use super::exchanges::{Exchange, SLOW_ANSWER};
use super::finding::CauseRow;
use super::pieces::Judge;
use super::ranking::is_much;
use super::times::{Times, common, length};
use crate::track::Pattern;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Responses {
    /// The address of the service that took longest over one request. The other fields are about
    /// that service alone.
    pub address: String,
    pub count: usize,
    pub median_ns: u64,
    pub longest_ns: u64,
    /// How long the oldest request that has had no answer has waited, if that is long.
    pub owed_ns: Option<u64>,
    /// Whether the slow answers may all be long polls or streams.
    pub may_be_polls: bool,
    /// The time in slow answers, summed over threads.
    pub slow_ns: u64,
    /// If answers were slow, what mostly took the time of the thread that had most of those.
    pub slowed_by: Option<CauseRow>,
}

impl Responses {
    pub fn is_mostly_slow(&self) -> bool {
        self.median_ns >= SLOW_ANSWER
    }
}

/// Requests that are certainly long polls are left out.
pub fn responses(judge: &Judge, threads: &[ThreadIndex]) -> Option<Responses> {
    let (evidence, range) = (judge.evidence, &judge.evidence.range);
    let counts = |it: &&Exchange| {
        let least_sure = if it.facts.is_answered { Pattern::LongPoll } else { Pattern::Irregular };
        it.facts.pattern <= least_sure && !common(&it.time, range).is_empty()
    };
    let of_thread =
        |&index: &ThreadIndex| evidence.thread(index).exchanges.owed.iter().filter(counts);
    let service =
        threads.iter().flat_map(of_thread).max_by_key(|it| length(&it.time))?.facts.service;
    let of_thread = |index| of_thread(index).filter(|it| it.facts.service == service);
    let (answered, unanswered): (Vec<_>, Vec<_>) =
        threads.iter().flat_map(of_thread).partition(|it| it.facts.is_answered);
    let mut lengths = Vec::from_iter(answered.iter().map(|it| length(&it.time)));
    lengths.sort_unstable();
    let longest_ns = lengths.last().copied().unwrap_or(0);

    let slow_times = |index| {
        let slow =
            of_thread(index).filter(|it| it.facts.is_answered && length(&it.time) >= SLOW_ANSWER);
        let mut times = Times(slow.map(|it| common(&it.time, range)).collect());
        times.settle();
        (*index, times)
    };
    let slow = Vec::from_iter(threads.iter().map(slow_times));
    let slow_ns = slow.iter().map(|(_, times)| times.ns_during(range)).sum();
    let slowest = slow.iter().max_by_key(|(_, times)| times.ns_during(range));
    let slowest = slowest.filter(|_| is_much(slow_ns, longest_ns, length(range)));
    Some(Responses {
        address: evidence.labels.addresses[service.address].text.to_string(),
        count: lengths.len(),
        median_ns: lengths.get(lengths.len() / 2).copied().unwrap_or(0),
        longest_ns,
        may_be_polls: answered
            .iter()
            .all(|it| length(&it.time) < SLOW_ANSWER || it.facts.pattern == Pattern::LongPoll),
        slow_ns,
        // A request that has only just arrived may turn out as slow as the others, so it adds no
        // information.
        owed_ns: unanswered
            .iter()
            .map(|it| length(&it.time))
            .max()
            .filter(|&ns| is_much(0, ns, 0) && ns > 2 * longest_ns),
        slowed_by: slowest
            .and_then(|(index, times)| main_cause(judge, *index, &times.0))
            .map(|it| it.1),
    })
}
