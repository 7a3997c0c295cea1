//! Which request or answer each wait of a thread lay in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;

use super::evidence::{Evidence, Span, ThreadIndex};
use super::times::{Time, length};
use crate::event::{MILLISECOND, ThreadState};
use crate::track::{self, Pattern, Service, Side, TaskId};

/// Healthy services answer sooner than this.
pub const SLOW_ANSWER: u64 = 100 * MILLISECOND;

#[derive(Clone)]
pub struct Exchange {
    pub time: Time,
    pub facts: track::Exchange,
    /// The thread at the other end.
    pub peer: Option<ThreadIndex>,
    /// At a client, whether the server took only a small part of this time over it.
    pub is_delayed_on_way: bool,
}

#[derive(Default)]
pub struct Exchanges {
    /// As a client, and as a server. Each is in the order of their starts, and they may overlap.
    pub asked: Vec<Exchange>,
    pub owed: Vec<Exchange>,
    /// For each of the two lists: by a span's index, the index of the entry in which the span lay.
    of_spans: [Vec<Option<u32>>; 2],
}

impl Exchanges {
    pub fn add(&mut self, exchange: Exchange) {
        let list =
            if exchange.facts.side == Side::Server { &mut self.owed } else { &mut self.asked };
        list.push(exchange);
    }

    pub fn is_empty(&self) -> bool {
        self.asked.is_empty() && self.owed.is_empty()
    }

    pub fn asked_in(&self, span: usize) -> Option<&Exchange> {
        Some(&self.asked[(*self.of_spans[0].get(span)?)? as usize])
    }

    pub fn owed_in(&self, span: usize) -> Option<&Exchange> {
        Some(&self.owed[(*self.of_spans[1].get(span)?)? as usize])
    }
}

pub fn settle_exchanges(evidence: &mut Evidence) {
    for thread in &mut evidence.threads {
        thread.exchanges.owed.sort_by_key(|it| it.time.end);
    }
    for index in evidence.indices() {
        let asked = std::mem::take(&mut evidence.threads[index.0 as usize].exchanges.asked);
        let with_peer = |it: Exchange| match it.facts.is_unix {
            true => with_unix_peer(evidence, index, it),
            false => {
                Some(Exchange { is_delayed_on_way: is_delayed_on_way(evidence, index, &it), ..it })
            }
        };
        let asked = asked.into_iter().filter_map(with_peer).collect();
        evidence.threads[index.0 as usize].exchanges.asked = asked;
    }
    let seen_from = seen_from(evidence);
    for thread in evidence.threads.iter_mut().filter(|it| !it.exchanges.is_empty()) {
        let Exchanges { asked, owed, of_spans } = &mut thread.exchanges;
        for (list, places) in [&mut *asked, &mut *owed].into_iter().zip(of_spans) {
            list.sort_by_key(|it| (it.time.start, it.time.end));
            judge_first_by_next(list, seen_from);
            spread_polls(list);
            *places = covering(list, &thread.spans);
        }
        let is_sure = |it: &&Exchange| {
            it.facts.pattern
                <= if it.facts.is_answered { Pattern::Irregular } else { Pattern::First }
        };
        let slow = owed.iter().filter(is_sure).filter(|it| length(&it.time) >= SLOW_ANSWER);
        evidence.owing.entry(thread.process).or_default().0.extend(slow.map(|it| it.time.clone()));
    }
    evidence.owing.values_mut().for_each(|times| times.settle());
}

/// A request that was made before this time may have been missed at one end, or at both.
fn seen_from(evidence: &Evidence) -> u64 {
    evidence.trace_start.saturating_add(SLOW_ANSWER)
}

/// A request from before the trace was seen only in part, so it is taken to be like the next one.
fn judge_first_by_next(exchanges: &mut [Exchange], seen_from: u64) {
    if let [first, next, ..] = exchanges
        && first.time.start < seen_from
        && first.facts.service == next.facts.service
        && length(&first.time) >= SLOW_ANSWER
    {
        first.is_delayed_on_way = next.is_delayed_on_way;
        if matches!(next.facts.pattern, Pattern::LongPoll | Pattern::Prompted) {
            first.facts.pattern = next.facts.pattern;
        }
    }
}

/// The peer's own exchanges must be in the order of their ends.
fn is_delayed_on_way(evidence: &Evidence, client: ThreadIndex, asked: &Exchange) -> bool {
    const MOST_SEARCHED: usize = 256;
    let Exchange { time, facts, peer, .. } = asked;
    let is_slow =
        facts.is_answered && facts.pattern != Pattern::Continued && length(time) >= SLOW_ANSWER;
    let Some(peer) = peer.filter(|_| is_slow && time.start >= seen_from(evidence)) else {
        return false;
    };
    let owed = &evidence.thread(peer).exchanges.owed;
    let [first, end] =
        [time.start, time.end].map(|ts| owed.partition_point(|it| it.time.end <= ts));
    let process = evidence.thread(client).process;
    let may_be_it =
        |it: &&Exchange| it.peer.is_none_or(|it| evidence.thread(it).process == process);
    let lengths = owed[first..end].iter().filter(may_be_it).map(|it| length(&it.time));
    end - first <= MOST_SEARCHED && lengths.max().is_some_and(|ns| ns < length(time) / 4)
}

/// Not every long poll shows what it is. So if most of a thread's slow exchanges with a service do, all are taken
/// to be.
fn spread_polls(exchanges: &mut [Exchange]) {
    let is_slow =
        |it: &Exchange| length(&it.time) >= SLOW_ANSWER && it.facts.pattern != Pattern::Continued;
    let mut balances = FxHashMap::<Service, i64>::default();
    for it in exchanges.iter().filter(|it| is_slow(it) && it.facts.is_answered) {
        *balances.entry(it.facts.service).or_default() +=
            if it.facts.pattern == Pattern::Prompted { 1 } else { -1 };
    }
    for it in
        exchanges.iter_mut().filter(|it| is_slow(it) && balances.get(&it.facts.service) > Some(&0))
    {
        it.facts.pattern = Pattern::Prompted;
    }
}

/// A unix socket has no soft interrupt, so the thread that ended the client's last wait is the one that
/// answered. Returns `None` if the client did not wait, or if nothing shows that it is a client.
fn with_unix_peer(
    evidence: &Evidence,
    client: ThreadIndex,
    exchange: Exchange,
) -> Option<Exchange> {
    /// From the start of a send until it wakes the reader.
    const SENT_WITHIN: u64 = 20 * MILLISECOND;
    let Exchange { time, mut facts, .. } = exchange;
    if !facts.is_answered {
        return (facts.side == Side::Client).then_some(Exchange {
            time,
            facts,
            peer: None,
            is_delayed_on_way: false,
        });
    }
    let mut spans = evidence.thread(client).spans_during(&time).iter().rev();
    let wait = spans.find(|span| span.state == ThreadState::Sleeping)?;
    let (peer, end) = (wait.waking_thread()?, wait.time.end);
    let answers = &evidence.thread(peer).exchanges.owed;
    // Reading a request wakes its sender too, so the answer may come after the last wait has ended.
    let answer = answers[..answers.partition_point(|it| it.time.end <= time.end)].last();
    match answer
        .filter(|it| it.facts.is_unix && it.facts.is_answered && end < it.time.end + SENT_WITHIN)
    {
        Some(answer) => {
            facts.service = answer.facts.service;
            if answer.facts.pattern == Pattern::Prompted {
                facts.pattern = facts.pattern.max(Pattern::Prompted);
            }
        }
        None if facts.side == Side::Unknown => return None,
        None => {}
    }
    Some(Exchange { time: time.start..end, facts, peer: Some(peer), is_delayed_on_way: false })
}

/// Gives each sleep an exchange that covers its middle. Of several, the surest is taken, and then the one
/// that ends first. A thread that serves many clients sleeps until any of them has news.
fn covering(exchanges: &[Exchange], spans: &[Span]) -> Vec<Option<u32>> {
    let (mut begun, mut later) = (BinaryHeap::new(), (0..).zip(exchanges).peekable());
    let of_span = |span: &Span| {
        let middle = span.time.start + length(&span.time) / 2;
        while let Some((place, it)) = later.next_if(|(_, it)| it.time.start <= middle) {
            let is_doubtful = it.facts.pattern > Pattern::Irregular;
            begun.push(Reverse((is_doubtful, !it.facts.is_answered, it.time.end, place)));
        }
        while begun.peek().is_some_and(|&Reverse((_, _, end, _))| end <= middle) {
            begun.pop();
        }
        // A short exchange in the middle of a long sleep did not cause that sleep.
        let (_, _, end, place): (_, _, u64, u32) = begun.peek()?.0;
        let start = exchanges[place as usize].time.start.max(span.time.start);
        let is_most = end.min(span.time.end) - start > length(&span.time) / 2;
        (is_most && span.state == ThreadState::Sleeping).then_some(place)
    };
    spans.iter().take(if exchanges.is_empty() { 0 } else { usize::MAX }).map(of_span).collect()
}

/// Returns the client, other than the victim, whose requests a server had before the victim's for most of these
/// waits. Such a request was there when a wait began, and was answered within it.
pub fn other_client(
    evidence: &Evidence,
    server: ThreadIndex,
    victim: ThreadIndex,
    waits: &[Time],
) -> Option<ThreadIndex> {
    const MOST_SEARCHED: usize = 64;
    let (owed, own) = (&evidence.thread(server).exchanges.owed, evidence.thread(victim).process);
    let mut sums = BTreeMap::<TaskId, (u64, ThreadIndex)>::new();
    for wait in waits {
        let earlier = owed[..owed.partition_point(|it| it.time.start < wait.start)].iter().rev();
        let is_ahead =
            |it: &&Exchange| it.facts.pattern < Pattern::LongPoll && wait.contains(&it.time.end);
        let ahead = earlier.take(MOST_SEARCHED).filter(is_ahead).min_by_key(|it| it.time.start);
        if let Some((client, end)) = ahead.and_then(|it| Some((it.peer?, it.time.end))) {
            sums.entry(evidence.thread(client).process).or_insert((0, client)).0 +=
                end - wait.start;
        }
    }
    let (process, (ns, client)) = sums.into_iter().max_by_key(|(_, (ns, _))| *ns)?;
    (process != own && ns > waits.iter().map(length).sum::<u64>() / 2).then_some(client)
}
