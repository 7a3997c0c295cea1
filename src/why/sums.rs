//! Sums the pieces of a thread's time by cause and culprit.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::cause::{By, Cause, Detail, Verdict};
use super::evidence::{Thread, ThreadIndex};
use super::finding::Notable;
use super::pieces::{Judge, Piece};
use super::times::{Time, length};
use crate::track::StallKind;
use crate::track::reason::MAJOR_FAULT;

/// At most this many of the threads that had the CPU get a row each.
const MOST_CPU_CULPRITS: usize = 20;

#[derive(Default)]
pub struct Sum {
    pub ns: u64,
    pub count: u64,
    pub longest_ns: u64,
    pub notable: Notable,
    /// The wait that was added to most recently, and how many nanoseconds of it this sum holds.
    last_wait: Option<(WaitId, u64)>,
    pub details: Vec<(Detail, u64)>,
    /// When the first piece of this sum began. This breaks ties between sums.
    first: u64,
    pub apart: Apart,
}

/// What keeps two rows apart that have the same cause and culprit.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Apart {
    #[default]
    Nothing,
    /// It is not among the waits that were seen and have no known cause.
    Unseen,
    /// A wait for a page to be read is not the work of reclaiming one.
    MajorFault,
}

impl Apart {
    pub fn of(verdict: &Verdict) -> Self {
        match (verdict.cause, verdict.detail) {
            (Cause::Unknown, Detail::NOT_SEEN) => Self::Unseen,
            (Cause::Memory, Detail::Words(MAJOR_FAULT) | Detail::Stall(StallKind::MAJOR_FAULT)) => {
                Self::MajorFault
            }
            _ => Self::Nothing,
        }
    }
}

/// Pieces with the same id count as one wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WaitId {
    /// The index among the thread's spans.
    Span(Option<usize>),
    /// A client may poll many times for one answer. The request is known by when it was sent.
    Request(u64),
}

impl WaitId {
    fn of(piece: &Piece, thread: &Thread) -> Self {
        let is_for_answer = piece.verdict.cause == Cause::Peer
            && matches!(piece.verdict.detail, Detail::Socket(..));
        let request =
            piece.span.filter(|_| is_for_answer).and_then(|at| thread.exchanges.asked_in(at));
        request.map_or(Self::Span(piece.span), |it| Self::Request(it.time.start))
    }
}

pub type Key = (Cause, Option<By>);

impl Sum {
    fn add(&mut self, piece: &Piece, wait: WaitId) {
        const MOST_DETAILS: usize = 16;
        let ns = length(&piece.time);
        if self.ns == 0 {
            self.first = piece.time.start;
        }
        self.ns += ns;
        let earlier_ns = self.last_wait.filter(|(last, _)| *last == wait).map(|(_, ns)| ns);
        self.count += u64::from(earlier_ns.is_none());
        let wait_ns = earlier_ns.unwrap_or(0) + ns;
        self.last_wait = Some((wait, wait_ns));
        self.longest_ns = self.longest_ns.max(wait_ns);
        if piece.verdict.is_notable() {
            self.notable = self.notable.and(Notable { ns, longest_ns: wait_ns });
        }
        let has_room =
            self.details.len() < MOST_DETAILS || matches!(piece.verdict.detail, Detail::Words(_));
        match self.details.iter_mut().find(|(detail, _)| *detail == piece.verdict.detail) {
            Some((_, total)) => *total += ns,
            None if has_room => self.details.push((piece.verdict.detail, ns)),
            None => {}
        }
    }
}

/// Sums the thread's time by cause and culprit. The largest sum comes first.
pub fn sums(judge: &Judge, thread: ThreadIndex, times: &[Time]) -> Vec<(Key, Sum)> {
    sums_by(judge, thread, times, |key| key)
}

/// Sums the waits for a CPU behind all but the largest culprits in one row, which has no culprit.
pub fn fold_small_culprits(
    judge: &Judge,
    thread: ThreadIndex,
    time: &Time,
    sums: Vec<(Key, Sum)>,
) -> Vec<(Key, Sum)> {
    let of_cpu = sums.iter().filter(|((cause, by), _)| *cause == Cause::Cpu && by.is_some());
    let mut largest = Vec::from_iter(of_cpu.map(|(key, _)| *key).take(MOST_CPU_CULPRITS + 1));
    if largest.len() <= MOST_CPU_CULPRITS {
        return sums;
    }
    largest.pop();
    sums_by(judge, thread, std::slice::from_ref(time), |key| match key {
        (Cause::Cpu, _) if !largest.contains(&key) => (Cause::Cpu, None),
        _ => key,
    })
}

/// `row_of` says which row a cause and its culprit belong to.
fn sums_by(
    judge: &Judge,
    thread: ThreadIndex,
    times: &[Time],
    row_of: impl Fn(Key) -> Key,
) -> Vec<(Key, Sum)> {
    let mut sums = FxHashMap::<(Key, Apart), Sum>::default();
    for time in times {
        judge.cut(thread, time, &mut |piece| {
            let Verdict { cause, by, .. } = piece.verdict;
            let sum = sums.entry((row_of((cause, by)), Apart::of(&piece.verdict))).or_default();
            sum.add(&piece, WaitId::of(&piece, judge.evidence.thread(thread)));
        });
    }
    let mut sums =
        Vec::from_iter(sums.into_iter().map(|((key, apart), sum)| (key, Sum { apart, ..sum })));
    sums.sort_by_key(|(_, sum)| (Reverse(sum.ns), sum.first));
    sums
}
