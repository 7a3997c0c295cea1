//! Sums the pieces of one stretch of one thread's time, and follows the largest loss to its end.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::cause::{By, Cause, Culprit, Detail, ThreadName, Verdict};
use super::clocks::{CpuShare, cpu_shares};
use super::cpu_waits;
use super::evidence::{Evidence, Span, ThreadIndex, Waker};
use super::exchanges::other_client;
use super::functions::{Places, has_stacks, share_out};
use super::pieces::{Asked, Job, Judge, Piece};
use super::remarks::of_mm_event;
use super::rivals::{self, Rival};
use super::slices::{SliceTime, self_times};
use super::starts::Phase;
use super::stretch::{Stretch, longest_stretch};
use super::times::{Time, common, during, length};
use crate::event::ThreadState;
use crate::event::rounding::duration;
use crate::ftrace::stack;
use crate::model::StateTimes;
use crate::track::{Frame, Monitor, StallKind, method_of};

const MAX_STEPS: usize = 8;
/// At most this many of the threads that had the CPU get a row each.
const MOST_CPU_CULPRITS: usize = 20;
/// The most entries in each of these lists: the longest waits, the wakers and the preempters.
const MOST_LISTED: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub thread: ThreadName,
    pub marker: Option<String>,
    /// The frame or launch that the finding belongs to, if naming it adds information.
    pub context: Option<String>,
    /// For a finding about a marker: the nested slices that have the most self time, with that
    /// time.
    pub slices: Vec<SliceTime>,
    /// For a late start or an ANR: the slice that the thread was in for most of the time.
    pub main_slice: Option<SliceTime>,
    /// The frame that it is a part of.
    pub frame: Option<Frame>,
    /// The phases of an app's start.
    pub phases: Vec<Phase>,
    /// Sentences on what bears on it, but has no share of its time.
    pub remarks: Vec<String>,
    pub time: Time,
    pub lost_ns: u64,
    pub states: StateTimes,
    /// The largest first. They add up to `whole_ns`.
    pub causes: Vec<CauseRow>,
    /// The chain of culprits. It starts at the culprit of the cause that lost the most time.
    pub chain: Vec<Step>,
    pub longest_waits: Vec<Wait>,
    /// Who woke the thread and how often, the most frequent first. `None` stands for interrupts.
    pub wakers: Vec<(Option<ThreadName>, u64)>,
    pub preempters: Vec<(ThreadName, u64)>,
    /// How many more threads of this name lost time in the same way, and are not listed.
    pub similar: usize,
    /// The part of `lost_ns` that a healthy program would not lose.
    pub notable: Notable,
    pub longest_stretch: Option<Stretch>,
    /// How many threads it is the sum of. All but the causes and the times are then the first one's.
    pub thread_count: usize,
    /// The time of all those threads together.
    pub whole_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notable {
    pub ns: u64,
    pub longest_ns: u64,
}

impl Notable {
    pub fn and(self, other: Self) -> Self {
        Self { ns: self.ns + other.ns, longest_ns: self.longest_ns.max(other.longest_ns) }
    }
}

impl Finding {
    /// Returns a finding that says nothing yet of this thread's time.
    pub fn empty(thread: ThreadName, time: Time) -> Self {
        Self {
            thread,
            marker: None,
            context: None,
            slices: Vec::new(),
            main_slice: None,
            frame: None,
            phases: Vec::new(),
            remarks: Vec::new(),
            notable: Notable::default(),
            longest_stretch: None,
            thread_count: 1,
            whole_ns: length(&time),
            time,
            lost_ns: 0,
            states: StateTimes::default(),
            causes: Vec::new(),
            chain: Vec::new(),
            longest_waits: Vec::new(),
            wakers: Vec::new(),
            preempters: Vec::new(),
            similar: 0,
        }
    }

    /// The time of one cause, with all its culprits.
    pub fn ns_of(&self, cause: Cause) -> u64 {
        self.causes.iter().filter(|row| row.cause == cause).map(|row| row.ns).sum()
    }

    /// The largest row of the cause that took most time, among the causes that are wanted. Many small
    /// culprits can add up to the main cause.
    pub fn main_row(&self, is_wanted: impl Fn(Cause) -> bool) -> Option<&CauseRow> {
        let causes = BTreeSet::from_iter(self.causes.iter().map(|row| row.cause));
        let totals = BTreeMap::from_iter(causes.into_iter().map(|it| (it, self.ns_of(it))));
        let wanted = self.causes.iter().filter(|row| is_wanted(row.cause));
        wanted.min_by_key(|row| Reverse(totals[&row.cause]))
    }

    /// The largest row of the cause that lost most time.
    pub fn main_loss(&self) -> Option<&CauseRow> {
        self.main_row(|cause| cause.is_lost() || cause == Cause::Sleep && self.marker.is_some())
    }

    /// Whether the thread's blocked time with no known cause is longer than its known lost time.
    pub fn is_mostly_blocked_unexplained(&self) -> bool {
        self.states.blocked_ns.saturating_sub(self.lost_ns) > self.lost_ns
    }

    /// The part of the finding's time that best shows what went wrong.
    pub fn time_to_see(&self) -> Time {
        let lost = self.longest_lost_wait().filter(|_| !self.is_mostly_blocked_unexplained());
        let wait = lost.or(self.longest_waits.first());
        wait.filter(|_| self.marker.is_none()).map_or(&self.time, |wait| &wait.time).clone()
    }

    /// The longest wait whose cause is the main cause of lost time. If there is none, the longest
    /// wait that lost time for any cause.
    pub fn longest_lost_wait(&self) -> Option<&Wait> {
        let main = self.main_loss()?;
        let mut waits = self.longest_waits.iter();
        let of_main = waits.clone().find(|wait| wait.cause.cause == main.cause);
        of_main.or_else(|| waits.find(|wait| wait.cause.cause.is_lost()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CauseRow {
    pub cause: Cause,
    pub by: Option<Culprit>,
    /// The detail that applies to most of this row's time.
    pub detail: Option<String>,
    pub ns: u64,
    /// How many waits or time slices contributed to this row.
    pub count: u64,
    pub longest_ns: u64,
    /// Empty if there are no user stacks.
    pub places: Places,
    /// The slices that had most of it as their self time.
    pub slices: Vec<SliceTime>,
    /// For running, where and how fast.
    pub cpus: Vec<CpuShare>,
    /// The address of the socket on which most of this time was spent.
    pub address: Option<String>,
    /// For a disk and for memory, who else took most of it.
    pub rivals: Vec<Rival>,
}

impl CauseRow {
    pub fn empty(cause: Cause) -> Self {
        Self {
            cause,
            by: None,
            detail: None,
            ns: 0,
            count: 0,
            longest_ns: 0,
            places: Places::default(),
            slices: Vec::new(),
            cpus: Vec::new(),
            address: None,
            rivals: Vec::new(),
        }
    }

    /// Returns one row for several that say the same. It says what the first of them does.
    pub fn merge<'a>(rows: impl Iterator<Item = &'a Self> + Clone) -> Option<Self> {
        let first = rows.clone().next()?.clone();
        let Self { ns, count, longest_ns, places, slices, .. } = Self::sum(first.cause, rows);
        Some(Self { ns, count, longest_ns, places, slices, ..first })
    }

    /// Returns one row for several of the same cause. It has no culprit and no detail.
    pub fn sum<'a>(cause: Cause, rows: impl Iterator<Item = &'a Self> + Clone) -> Self {
        Self {
            ns: rows.clone().map(|row| row.ns).sum(),
            count: rows.clone().map(|row| row.count).sum(),
            longest_ns: rows.clone().map(|row| row.longest_ns).max().unwrap_or(0),
            slices: SliceTime::sum(rows.clone().flat_map(|row| &row.slices)),
            places: Places::sum(rows.map(|row| &row.places)),
            ..Self::empty(cause)
        }
    }

    /// Returns whether it has enough of a finding's time for the text to say where in the program that went.
    pub fn is_worth_a_place(&self, whole_ns: u64) -> bool {
        const LEAST_PART: u64 = 10;
        self.ns >= whole_ns / LEAST_PART
    }
}

/// What a culprit was mostly doing during the waits that it is blamed for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub thread: ThreadName,
    pub doing: CauseRow,
    /// The total length of the waits that the culprit is blamed for.
    pub out_of_ns: u64,
    /// The total time of that cause, summed over all its culprits.
    pub cause_ns: u64,
    /// Another client, whose request it was mostly working on.
    pub serving: Option<ThreadName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub time: Time,
    /// The cause of the largest piece of the wait.
    pub cause: CauseRow,
    /// Function names, the innermost first.
    pub stack: Vec<String>,
}

#[derive(Default)]
pub struct Sum {
    pub ns: u64,
    count: u64,
    pub longest_ns: u64,
    pub notable: Notable,
    /// The index of the span that was added most recently, and how many nanoseconds of that span
    /// this sum holds.
    last_span: Option<(Option<usize>, u64)>,
    details: Vec<(Detail, u64)>,
    /// When the first piece of this sum began. This breaks ties between sums.
    first: u64,
    apart: Apart,
}

/// What keeps two rows apart that have the same cause and culprit.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Apart {
    #[default]
    Nothing,
    /// It is not among the waits that were seen and have no known cause.
    Unseen,
    /// A wait for a page to be read is not the work of reclaiming one.
    MajorFault,
}

impl Apart {
    fn of(verdict: &Verdict) -> Self {
        match (verdict.cause, verdict.detail) {
            (Cause::Unknown, Detail::NOT_SEEN) => Self::Unseen,
            (
                Cause::Memory,
                Detail::Words("major fault") | Detail::Stall(StallKind::MAJOR_FAULT),
            ) => Self::MajorFault,
            _ => Self::Nothing,
        }
    }
}

pub type Key = (Cause, Option<By>);

impl Sum {
    fn add(&mut self, piece: &Piece) {
        const MOST_DETAILS: usize = 16;
        let ns = length(&piece.time);
        if self.ns == 0 {
            self.first = piece.time.start;
        }
        self.ns += ns;
        let earlier_ns = self.last_span.filter(|(span, _)| *span == piece.span).map(|(_, ns)| ns);
        self.count += u64::from(earlier_ns.is_none());
        let of_span = earlier_ns.unwrap_or(0) + ns;
        self.last_span = Some((piece.span, of_span));
        self.longest_ns = self.longest_ns.max(of_span);
        if piece.verdict.is_notable() {
            self.notable = self.notable.and(Notable { ns, longest_ns: of_span });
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
fn fold_small_culprits(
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
            sums.entry((row_of((cause, by)), Apart::of(&piece.verdict))).or_default().add(&piece);
        });
    }
    let mut sums =
        Vec::from_iter(sums.into_iter().map(|((key, apart), sum)| (key, Sum { apart, ..sum })));
    sums.sort_by_key(|(_, sum)| (Reverse(sum.ns), sum.first));
    sums
}

/// For a job that has a name, such as a slice. Within a job, a timer's sleep is lost too.
pub fn explain_named(
    judge: &Judge,
    index: ThreadIndex,
    asked: Asked,
    time: Time,
    name: String,
) -> Finding {
    let before = judge.job.replace(Some(Job::new(index, asked, &time)));
    let finding = explain(judge, index, time.clone());
    judge.job.set(before);
    Finding {
        marker: Some(name),
        lost_ns: finding.lost_ns + finding.ns_of(Cause::Sleep),
        slices: self_times(judge, index, std::slice::from_ref(&time), &time, MOST_LISTED),
        remarks: Vec::from_iter(of_mm_event(judge.evidence, index, &time)),
        ..finding
    }
}

pub fn explain(judge: &Judge, index: ThreadIndex, time: Time) -> Finding {
    let evidence = judge.evidence;
    let thread = evidence.thread(index);
    let sums = sums(judge, index, std::slice::from_ref(&time));
    let largest_loss = sums.iter().map(|(key, _)| *key).find(|(cause, _)| cause.is_lost());
    let sums = fold_small_culprits(judge, index, &time, sums);
    let lost = sums.iter().filter(|((cause, _), _)| cause.is_lost());
    let mut states = StateTimes { unknown_ns: length(&time), ..StateTimes::default() };
    for span in thread.spans_during(&time) {
        states.unknown_ns -= length(&common(&span.time, &time));
        *states.of(span.state) += length(&common(&span.time, &time));
    }
    Finding {
        lost_ns: lost.map(|(_, sum)| sum.ns).sum(),
        notable: sums.iter().fold(Notable::default(), |all, (_, sum)| all.and(sum.notable)),
        longest_stretch: longest_stretch(judge, index, &time),
        states,
        causes: rows_with_places(judge, index, std::slice::from_ref(&time), &sums, true),
        chain: largest_loss
            .map_or(Vec::new(), |key| telling_chain(judge, index, key, &sums, &time)),
        longest_waits: longest_waits(judge, index, &time),
        wakers: wakers(evidence, index, &time),
        preempters: preempters(evidence, index, &time),
        ..Finding::empty(thread.name(), time)
    }
}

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
fn telling_chain(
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

fn row(evidence: &Evidence, victim: ThreadIndex, (cause, by): Key, sum: &Sum) -> CauseRow {
    let main = sum.details.iter().max_by_key(|(_, ns)| ns).map_or(Detail::None, |it| it.0);
    let detail = match by {
        Some(By::Thread(culprit)) if cause == Cause::Cpu => {
            cpu_waits::detail(evidence.thread(victim), evidence.thread(culprit))
        }
        _ => detail_words(evidence, main),
    };
    let detail = detail.map(|detail| detail + &hidden_part(sum, main));
    let by = by.map(|by| culprit(evidence, by));
    let address = match main {
        Detail::Socket(_, address) => Some(evidence.labels.addresses[address].text.to_string()),
        _ => None,
    };
    let Sum { ns, count, longest_ns, .. } = *sum;
    CauseRow { by, detail, ns, count, longest_ns, address, ..CauseRow::empty(cause) }
}

/// Returns the rows of these sums, each with its user stacks. With `is_folded`, a cause's row that has no
/// culprit also stands for the culprits that have no row.
fn rows_with_places(
    judge: &Judge,
    thread: ThreadIndex,
    times: &[Time],
    wanted: &[(Key, Sum)],
    is_folded: bool,
) -> Vec<CauseRow> {
    let mut rows =
        Vec::from_iter(wanted.iter().map(|(key, sum)| row(judge.evidence, thread, *key, sum)));
    for (row, (key, _)) in rows.iter_mut().zip(wanted) {
        row.rivals = rivals::find(judge, thread, *key, times);
    }
    let places = FxHashMap::from_iter(wanted.iter().map(|(key, sum)| (*key, sum.apart)).zip(0..));
    let place_of = |piece: &Piece| {
        let (Verdict { cause, by, .. }, apart) = (piece.verdict, Apart::of(&piece.verdict));
        let of_small_culprits = || places.get(&((cause, None), apart)).filter(|_| is_folded);
        places.get(&((cause, by), apart)).or_else(of_small_culprits).copied()
    };
    if !judge.evidence.thread(thread).innermost.is_empty() || judge.evidence.clocks.has_any() {
        let mut pieces = vec![Vec::new(); rows.len()];
        for time in times {
            judge.cut(thread, time, &mut |piece| {
                place_of(&piece)
                    .into_iter()
                    .for_each(|place: usize| pieces[place].push(piece.time.clone()))
            });
        }
        for (row, pieces) in rows.iter_mut().zip(pieces) {
            row.slices = self_times(
                judge,
                thread,
                &pieces,
                times.first().filter(|_| is_folded).unwrap_or(&(0..0)),
                MOST_LISTED,
            );
            if row.cause == Cause::Running {
                row.cpus =
                    cpu_shares(judge.evidence, pieces.into_iter().map(|time| (thread, time)));
            }
        }
    }
    if has_stacks(judge.evidence, thread) {
        for (place, shares) in share_out(judge, thread, times, |piece, _| place_of(piece)) {
            if let Some(row) = place.and_then(|place: usize| rows.get_mut(place)) {
                row.places = Places::of(shares);
            }
        }
    }
    rows
}

pub fn culprit(evidence: &Evidence, by: By) -> Culprit {
    let labels = &evidence.labels;
    match by {
        By::Thread(thread) => Culprit::Thread(evidence.thread(thread).name()),
        By::Cgroup(cgroup) => Culprit::Cgroup(labels.limit(cgroup).path.to_string()),
        By::Disk(device) => Culprit::Disk(labels.disk_name(device)),
        By::Address(name) => Culprit::Address(labels.addresses[name].text.to_string()),
        By::Irq(name) => Culprit::Irq(labels.interrupts[name].text.to_string()),
    }
}

pub fn detail_words(evidence: &Evidence, detail: Detail) -> Option<String> {
    let labels = &evidence.labels;
    match detail {
        Detail::None => None,
        Detail::Words(words) | Detail::Peer(words) | Detail::Socket(words, _) => {
            Some(words.to_owned())
        }
        Detail::Stall(kind) => Some(labels.stall(kind).name.to_string()),
        Detail::Stack(id) => {
            let is_telling = |name: &&str| {
                *name != stack::UNNAMED
                    && !name.starts_with("schedule")
                    && !name.contains("wait_for_co")
            };
            labels.stacks.frames(id).find(is_telling).map(|name| format!("in {name}"))
        }
        Detail::Monitor(slice) => {
            let method = Monitor::of(&labels.slices[slice].text).and_then(|it| it.held_in);
            method.map(|method| format!("monitor, held in {method}"))
        }
        Detail::Method(slice) => {
            method_of(&labels.slices[slice].text).map(|(method, _)| format!("binder, {method}"))
        }
        Detail::WokenBy(waker) => {
            let name = evidence.thread(waker).name();
            Some(format!(
                "asleep with no kernel stack, then woken by {} {}",
                name.thread, name.id.tid
            ))
        }
    }
}

/// All unexplained waits are one row, in which blocked time must not pass for sleep, nor sleep for
/// blocked time.
fn hidden_part(sum: &Sum, main: Detail) -> String {
    let ns_of = |is_it: fn(Detail) -> bool| {
        sum.details.iter().filter(|(detail, _)| is_it(*detail)).map(|(_, ns)| ns).sum::<u64>()
    };
    let (ns, state) = match main {
        Detail::BLOCKED_WITHOUT_STACK => {
            (ns_of(|it| matches!(it, Detail::ASLEEP_WITHOUT_STACK | Detail::WokenBy(_))), "asleep")
        }
        _ => (ns_of(|it| it == Detail::BLOCKED_WITHOUT_STACK), "blocked"),
    };
    if ns > sum.ns / 100 { format!("; {} of it {state}", duration(ns)) } else { String::new() }
}

/// The thread's longest waits, among those that lost time or have no known cause. A memory stall
/// counts as one wait, whatever the thread's states within it.
fn longest_waits(judge: &Judge, index: ThreadIndex, time: &Time) -> Vec<Wait> {
    /// How many waits are examined at most. If a thread mostly sleeps by choice, its longest waits
    /// may all be such sleeps.
    const MOST_TRIED: usize = 2000;
    let evidence = judge.evidence;
    let thread = evidence.thread(index);
    let stalls_during = |time: &Time| during(&thread.stalls, time, |(time, _)| time);
    let is_part_of_stall = |span: &Span| {
        stalls_during(&span.time).iter().any(|(stall, _)| common(stall, &span.time) == span.time)
    };
    let spans = thread.spans_during(time).iter().filter(|span| {
        span.state == ThreadState::Runnable || span.is_wait() && !is_part_of_stall(span)
    });
    let times = spans.map(|span| &span.time).chain(stalls_during(time).iter().map(|it| &it.0));
    let mut times = Vec::from_iter(times.map(|wait| common(wait, time)));
    times.sort_by_key(|time| Reverse(length(time)));
    let waits = times.into_iter().take(MOST_TRIED).filter_map(|time| {
        let sums = sums(judge, index, std::slice::from_ref(&time));
        let (key, sum) =
            sums.first().filter(|((cause, _), _)| !matches!(cause, Cause::Sleep | Cause::Idle))?;
        let stack = stack_of_longest(evidence, thread.spans_during(&time));
        Some(Wait { time, cause: row(evidence, index, *key, sum), stack })
    });
    waits.take(MOST_LISTED).collect()
}

fn stack_of_longest(evidence: &Evidence, spans: &[Span]) -> Vec<String> {
    let with_own = spans.iter().filter(|span| span.stack.is_some() && !span.has_borrowed_stack);
    let id = with_own.max_by_key(|span| length(&span.time)).and_then(|span| span.stack);
    id.into_iter().flat_map(|id| evidence.labels.stacks.frames(id)).map(String::from).collect()
}

fn wakers(evidence: &Evidence, index: ThreadIndex, time: &Time) -> Vec<(Option<ThreadName>, u64)> {
    let spans = evidence.thread(index).spans_during(time).iter();
    let woken = spans.filter(|span| span.waker != Waker::Unknown && span.time.end <= time.end);
    let name = |thread: Option<ThreadIndex>| Some(evidence.thread(thread?).name());
    most_frequent(woken.map(|span| span.waking_thread()))
        .map(|(waker, count)| (name(waker), count))
        .collect()
}

/// The threads that were switched in when this thread left its CPU while still runnable.
fn preempters(evidence: &Evidence, index: ThreadIndex, time: &Time) -> Vec<(ThreadName, u64)> {
    let pairs = evidence.thread(index).spans_during(time).windows(2);
    let preempted = pairs.filter(|pair| {
        [pair[0].state, pair[1].state] == [ThreadState::Running, ThreadState::Runnable]
    });
    let next_ones = preempted.filter_map(|pair| {
        let turns = evidence.turns_of(pair[0].cpu?);
        let (turn, thread) =
            turns.get(turns.partition_point(|(turn, _)| turn.start < pair[0].time.end))?;
        thread.filter(|_| turn.start == pair[0].time.end)
    });
    most_frequent(next_ones)
        .map(|(thread, count)| (evidence.thread(thread).name(), count))
        .collect()
}

fn most_frequent<T: Ord + Copy>(items: impl Iterator<Item = T>) -> impl Iterator<Item = (T, u64)> {
    let mut counts = BTreeMap::<T, u64>::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts.into_iter().take(MOST_LISTED)
}
