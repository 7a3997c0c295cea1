//! Shares a thread's time among the user stacks that it was in.
//!
//! The scheduler's events say exactly how long each wait and each stretch of running lasted, and the
//! samples only say where. So samples are never counted as time. They divide a time that is known:
//!
//! - A wait has the stack that was taken as it began, and so has the wait for a CPU that follows it.
//! - Waits with no sample are divided as the sampled waits of the same cause and about the same length
//!   are, if there are a few of those. Otherwise they have no stack.
//! - Time from before a thread's first sample has no stack, since it may have done other things then.
//! - Running time is divided by the samples taken in it. No sample stands for much more than its period,
//!   so that one sample can't claim a long time in which nothing was sampled.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::cause::Cause;
use super::evidence::{Evidence, Span, Thread, ThreadIndex};
use super::pieces::{Judge, Piece};
use super::times::{Time, length};
use crate::event::{MICROSECOND, StackSample, Taken, ThreadState, UserStack};

/// Fewer sampled waits than this stand only for themselves.
const LEAST_TO_STAND_FOR_OTHERS: u64 = 3;
const MOST_PERIODS_A_SAMPLE: u64 = 2;
/// Other recorders may take a wait's stack just before the switch is recorded.
const MOST_AHEAD_OF_SWITCH: u64 = 50 * MICROSECOND;

/// So much time that was spent in one stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackTime {
    pub stack: UserStack,
    pub ns: u64,
    /// The longest wait, or time slice, in which the stack was seen.
    pub longest: Time,
}

impl StackTime {
    fn add(&mut self, ns: u64, time: &Time) {
        self.ns = self.ns.saturating_add(ns);
        if (length(time), Reverse(time.start))
            > (length(&self.longest), Reverse(self.longest.start))
        {
            self.longest = time.clone();
        }
    }

    fn empty(stack: &UserStack) -> Self {
        Self { stack: stack.clone(), ns: 0, longest: 0..0 }
    }
}

/// The user stacks of one thread.
#[derive(Default)]
pub struct ThreadStacks {
    pub samples: Vec<StackSample>,
    /// For each span's index, the index of its sample. Empty if the thread has no samples.
    of_spans: Vec<Option<u32>>,
}

impl ThreadStacks {
    /// Gives each wait its sample. The spans must be in order.
    pub fn settle(&mut self, spans: &[Span]) {
        if self.samples.is_empty() {
            return;
        }
        self.samples.sort_by_key(|sample| sample.ts);
        self.of_spans = vec![None; spans.len()];
        let is_off_cpu = |span: &Span| span.is_wait() || span.state == ThreadState::Runnable;
        for (place, sample) in (0..).zip(&self.samples).filter(|(_, it)| it.taken == Taken::Waiting)
        {
            let at = spans.partition_point(|span| span.time.end <= sample.ts);
            let is_it = |&at: &usize| {
                let starts_by = sample.ts.saturating_add(MOST_AHEAD_OF_SWITCH);
                spans.get(at).is_some_and(|span| is_off_cpu(span) && span.time.start <= starts_by)
            };
            // The first is from the switch, with every register, and a later one is from /proc.
            if let Some(at) = (at..at + 2).find(is_it) {
                self.of_spans[at].get_or_insert(place);
            }
        }
        for (at, pair) in spans.windows(2).enumerate() {
            if is_off_cpu(&pair[0])
                && is_off_cpu(&pair[1])
                && pair[0].time.end == pair[1].time.start
            {
                self.of_spans[at + 1] = self.of_spans[at].or(self.of_spans[at + 1]);
            }
        }
    }

    pub fn of_span(&self, at: usize) -> Option<&UserStack> {
        Some(&self.samples[(*self.of_spans.get(at)?)? as usize].stack)
    }

    /// Returns the stacks that were taken while it ran in this time, each with its period.
    fn running_in(&self, time: &Time) -> impl Iterator<Item = (&UserStack, u64)> {
        let later = &self.samples[self.samples.partition_point(|sample| sample.ts < time.start)..];
        later.iter().take_while(|sample| sample.ts < time.end).filter_map(|sample| {
            match sample.taken {
                Taken::Running { period_ns } => Some((&sample.stack, period_ns)),
                Taken::Waiting => None,
            }
        })
    }
}

/// Time whose samples may stand for each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Class {
    Running,
    /// The thread's state was not seen, so that only its samples tell of running.
    Unseen,
    /// Waits whose lengths have this logarithm.
    Waits(u32),
    BeforeSampling,
}

#[derive(Default)]
struct Group {
    ns: u64,
    /// By the address of a stack, how much time its samples stand for.
    weights: FxHashMap<usize, StackTime>,
    sampled_waits: u64,
    last_span: Option<usize>,
    has_unknown_period: bool,
}

impl Group {
    fn add(&mut self, stack: &UserStack, weight: u64, time: &Time) {
        self.weights
            .entry(stack.address())
            .or_insert_with(|| StackTime::empty(stack))
            .add(weight, time);
    }

    fn add_piece(&mut self, thread: &Thread, piece: &Piece, class: Class) {
        self.ns += length(&piece.time);
        if class == Class::BeforeSampling {
            return;
        }
        if let Class::Waits(_) = class {
            if let Some(stack) = piece.span.and_then(|at| thread.stacks.of_span(at)) {
                self.add(stack, length(&piece.time), &piece.time);
                self.sampled_waits += u64::from(self.last_span != piece.span);
                self.last_span = piece.span;
            }
            return;
        }
        // A sample is taken in the timer's interrupt, which arm64 traces like any other. It shows what ran before that.
        let next = thread.interrupts.partition_point(|(time, _)| time.start < piece.time.end);
        let interrupt =
            thread.interrupts.get(next).filter(|(time, _)| time.start == piece.time.end);
        let end = interrupt.map_or(piece.time.end, |(time, _)| time.end);
        for (stack, period_ns) in thread.stacks.running_in(&(piece.time.start..end)) {
            self.has_unknown_period |= period_ns == 0;
            self.add(stack, period_ns.max((class == Class::Running).into()), &piece.time);
        }
    }

    /// Returns each stack with its part of the group's time.
    fn shares(&self, class: Class) -> impl Iterator<Item = (&StackTime, u64)> {
        let weight: u128 = self.weights.values().map(|it| u128::from(it.ns)).sum();
        let most_ns = match class {
            Class::Running if self.has_unknown_period => u128::MAX,
            Class::Running => weight * u128::from(MOST_PERIODS_A_SAMPLE),
            Class::Waits(_) if self.sampled_waits >= LEAST_TO_STAND_FOR_OTHERS => u128::MAX,
            Class::Waits(_) | Class::Unseen | Class::BeforeSampling => weight,
        };
        let ns = most_ns.min(self.ns.into());
        self.weights.values().map(move |it| (it, (ns * u128::from(it.ns) / weight.max(1)) as u64))
    }
}

/// The time of one row, and the part of it that each stack has.
#[derive(Default)]
pub struct Shares {
    pub ns: u64,
    /// The most time comes first. They never add up to more than `ns`.
    pub stacks: Vec<StackTime>,
}

/// Cuts these times of a thread into pieces, and shares out each row's. `row_of` gives a piece's row, and is
/// also told whether the thread's state was seen.
pub fn share_out<Row: Copy + Eq + Hash>(
    judge: &Judge,
    index: ThreadIndex,
    times: &[Time],
    row_of: impl Fn(&Piece, bool) -> Row,
) -> FxHashMap<Row, Shares> {
    let thread = judge.evidence.thread(index);
    let first_sample = thread.stacks.samples.first().map_or(0, |sample| sample.ts);
    let mut groups = FxHashMap::<(Row, Cause, Class), Group>::default();
    for time in times {
        judge.cut(index, time, &mut |piece| {
            let class = match piece.span.map(|at| &thread.spans[at]) {
                None | Some(Span { state: ThreadState::Unknown, .. }) => Class::Unseen,
                Some(Span { state: ThreadState::Running, .. }) => Class::Running,
                Some(wait) if wait.time.end <= first_sample => Class::BeforeSampling,
                Some(wait) => Class::Waits(length(&wait.time).max(1).ilog2()),
            };
            let key = (row_of(&piece, class != Class::Unseen), piece.verdict.cause, class);
            groups.entry(key).or_default().add_piece(thread, &piece, class);
        });
    }
    let mut rows = FxHashMap::<Row, (u64, FxHashMap<&UserStack, StackTime>)>::default();
    for (&(row, _, class), group) in &groups {
        let (row_ns, stacks) = rows.entry(row).or_default();
        *row_ns += group.ns;
        for (StackTime { stack, longest, .. }, ns) in group.shares(class) {
            stacks.entry(stack).or_insert_with(|| StackTime::empty(stack)).add(ns, longest);
        }
    }
    let in_order = |(row, (ns, stacks)): (Row, (u64, FxHashMap<&UserStack, StackTime>))| {
        let mut stacks = Vec::from_iter(stacks.into_values().filter(|it| it.ns > 0));
        stacks.sort_unstable_by(|one, other| {
            other.ns.cmp(&one.ns).then_with(|| one.stack.cmp(&other.stack))
        });
        (row, Shares { ns, stacks })
    };
    rows.into_iter().map(in_order).collect()
}

/// Where in its program a thread spent one cause's time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Places {
    /// The stacks that have most of it.
    pub stacks: Vec<StackTime>,
    /// The program's own innermost functions that have most of it. Each has its largest stack, and the time
    /// of all its stacks.
    pub functions: Vec<StackTime>,
}

impl Places {
    const MOST_STACKS: usize = 5;
    const MOST_FUNCTIONS: usize = 3;

    pub fn of(Shares { stacks, .. }: Shares) -> Self {
        Self::of_largest(stacks.iter(), stacks.iter())
    }

    /// Returns the places of several rows together.
    pub fn sum<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Self {
        Self::of_largest(all.clone().flat_map(|it| &it.stacks), all.flat_map(|it| &it.functions))
    }

    fn of_largest<'a>(
        stacks: impl Iterator<Item = &'a StackTime>,
        functions: impl Iterator<Item = &'a StackTime>,
    ) -> Self {
        Self {
            stacks: largest_by(stacks, |stack| stack, Self::MOST_STACKS),
            functions: largest_by(functions, |it| it.own_part().first(), Self::MOST_FUNCTIONS),
        }
    }
}

/// Adds up the times that have the same key, under the first stack of each, and returns the largest sums.
fn largest_by<'a, Key: Eq + Hash>(
    times: impl Iterator<Item = &'a StackTime>,
    key_of: impl Fn(&'a UserStack) -> Key,
    count: usize,
) -> Vec<StackTime> {
    let (mut sums, mut places) = (Vec::<StackTime>::new(), FxHashMap::default());
    for StackTime { stack, ns, longest } in times {
        let place = *places.entry(key_of(stack)).or_insert_with(|| {
            sums.push(StackTime::empty(stack));
            sums.len() - 1
        });
        sums[place].add(*ns, longest);
    }
    sums.sort_by_key(|sum| Reverse(sum.ns));
    sums.truncate(count);
    sums
}

pub fn has_stacks(evidence: &Evidence, index: ThreadIndex) -> bool {
    !evidence.thread(index).stacks.samples.is_empty()
}
