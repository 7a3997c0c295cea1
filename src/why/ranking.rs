//! Who lost most, when nobody is named.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::cause::{By, Cause};
use super::evidence::{Evidence, Span, Thread, ThreadIndex, Waker, split_point, without_digits};
use super::exchanges::Exchange;
use super::explain::explain;
use super::finding::Finding;
use super::pieces::Judge;
use super::sums::{Key, sums};
use super::times::{Time, common, length};
use crate::event::{KTHREADD, MILLISECOND, ThreadState};
use crate::ftrace::Comm;
use crate::parallel;
use crate::track::{Pattern, TaskId};

const MOST_UNASKED: usize = 10;
/// When the question names no thread, a thread is listed in two cases. Either it lost at least
/// `1 / NOTABLE_PART` of the time and at least `NOTABLE_NS`, or it lost `NOTABLE_AT_ONCE` at one
/// time.
const NOTABLE_PART: u64 = 10;
const NOTABLE_NS: u64 = 10 * MILLISECOND;
const NOTABLE_AT_ONCE: u64 = 250 * MILLISECOND;
/// Name prefixes of the kernel threads whose job is to wait for disks and to reclaim memory.
const KERNEL_WORKERS: [&str; 10] = [
    "kworker/",
    "jbd2/",
    "kswapd",
    "kcompactd",
    "khugepaged",
    "xfsaild/",
    "btrfs-",
    "f2fs_",
    "irq/",
    "rcu_",
];

/// Returns whether so much time, with so much of it at once, is worth telling.
pub fn is_much(ns: u64, longest_ns: u64, out_of_ns: u64) -> bool {
    ns >= NOTABLE_NS.max(out_of_ns / NOTABLE_PART) || longest_ns >= NOTABLE_AT_ONCE
}

/// What the ranking must know of a thread. `B` is the type of a culprit.
pub struct Standing<B> {
    pub id: TaskId,
    pub comm: Comm,
    pub is_background: bool,
    pub has_slept: bool,
    pub lost_ns: u64,
    pub longest_ns: u64,
    /// The cause of its largest loss. The culprit is left out if it is a thread, because each of many
    /// threads that are alike may wait for a thread of its own, such as its child.
    pub main: Option<(Cause, Option<B>)>,
    /// The thread's blocked time that has no known cause. This is 0 for kernel threads, because
    /// some drivers' threads idle in the blocked state.
    pub unexplained_ns: u64,
}

impl<B> Standing<B> {
    /// Returns mostly what the thread lost its time to, if that is worth telling unasked.
    fn notable_cause(&self, range_ns: u64) -> Option<(Cause, Option<&B>)> {
        if !is_much(self.lost_ns, self.longest_ns, range_ns) {
            return is_much(self.unexplained_ns, 0, range_ns).then_some((Cause::Unknown, None));
        }
        let (cause, by) = self.main.as_ref()?;
        (!is_kernel_worker(&self.comm) || *cause == Cause::Cpu).then_some((*cause, by.as_ref()))
    }
}

/// Returns the places of the threads to list, each with the number of others that are like it. Threads
/// that are alike count once, or ten hogs would hide the one victim that they have.
///
/// Also returns how many background threads are left out, which would otherwise have been listed. They
/// have asked to wait.
pub fn rank<B: Eq + Hash>(
    threads: Vec<Standing<B>>,
    range_ns: u64,
) -> (Vec<(usize, usize)>, usize) {
    let notable = threads.iter().enumerate();
    let notable = notable.filter_map(|(place, it)| Some((place, it, it.notable_cause(range_ns)?)));
    let (background, mut losers): (Vec<_>, Vec<_>) =
        notable.partition(|(_, it, _)| it.is_background);
    losers.sort_by_key(|(_, thread, _)| (Reverse(thread.lost_ns), thread.id));

    let mut listed = Vec::<(usize, usize)>::new();
    let mut rows = FxHashMap::<_, usize>::default();
    for (place, thread, cause) in losers {
        let name = without_digits(thread.comm.bytes());
        let key = (name, cause, thread.has_slept);
        if let Some(&row) = rows.get(&key) {
            listed[row].1 += 1;
        } else if listed.len() < MOST_UNASKED {
            rows.insert(key, listed.len());
            listed.push((place, 0));
        }
    }
    (listed, background.len())
}

/// Returns the findings of those who lost most, and how many background threads are left out.
pub fn worst_off(judge: &Judge) -> (Vec<Finding>, usize) {
    let evidence = judge.evidence;
    let indices = evidence.indices().filter(|&it| can_lose_unasked(evidence, evidence.thread(it)));
    let indices = Vec::from_iter(indices);
    let (listed, left_out) = rank(standings(evidence, &indices), length(&evidence.range));
    let finding = |(place, similar): (usize, usize)| {
        let time = common(&evidence.thread(indices[place]).life(), &evidence.range);
        Finding { similar, ..explain(judge, indices[place], time) }
    };
    (listed.into_iter().map(finding).collect(), left_out)
}

/// Returns the finding of the thread that has slept longest after a first message which has had no answer, if
/// that is long. It may be hung, so the machine can't be called calm.
pub fn longest_unanswered(judge: &Judge) -> Option<Finding> {
    let evidence = judge.evidence;
    let awaited = |index| {
        let thread = evidence.thread(index);
        let is_it = |it: &&Exchange| {
            !it.facts.is_answered && it.facts.pattern == Pattern::First && !it.facts.is_unix
        };
        let times =
            thread.exchanges.asked.iter().filter(is_it).map(|it| common(&it.time, &evidence.range));
        Some((common(&times.max_by_key(length)?, &thread.life()), index))
            .filter(|_| !thread.is_background)
    };
    let (time, index) =
        evidence.indices().filter_map(awaited).max_by_key(|(time, _)| length(time))?;
    (length(&time) >= NOTABLE_AT_ONCE)
        .then(|| explain(judge, index, time))
        .filter(|finding| finding.causes.first().is_some_and(|row| row.address.is_some()))
}

/// Returns whether a thread's waits are worth telling when nobody has named it. A shell waits for its
/// child for good, and a job that someone has stopped stays so.
pub fn can_lose_unasked(evidence: &Evidence, thread: &Thread) -> bool {
    let spans = thread.spans_during(&common(&thread.life(), &evidence.range));
    let is_still = |span: &Span| {
        let is_woken = span.waker != Waker::Unknown && span.time.end <= evidence.range.end;
        matches!(span.state, ThreadState::Sleeping | ThreadState::Stopped) && !is_woken
    };
    !matches!(spans, [only] if is_still(only)) && !evidence.tracetops.contains(&thread.process)
}

fn is_kernel_worker(comm: &Comm) -> bool {
    KERNEL_WORKERS.iter().any(|start| comm.bytes().starts_with(start.as_bytes()))
}

pub fn is_of_kernel(evidence: &Evidence, thread: &Thread) -> bool {
    let last_stack = thread.spans.iter().rev().find_map(|span| span.stack);
    is_kernel_worker(&thread.comm)
        || thread.ppid == Some(KTHREADD)
        || last_stack.is_some_and(|id| evidence.labels.stacks.frames(id).last() == Some("kthread"))
}

/// Judging every wait of every thread is most of an answer's work, so a large trace's threads are shared between two cores.
fn standings(evidence: &Evidence, indices: &[ThreadIndex]) -> Vec<Standing<By>> {
    let of_threads = |indices: &[ThreadIndex]| {
        let mut judge = Judge::new(evidence);
        judge.finds_who_ran = false;
        Vec::from_iter(indices.iter().map(|&index| standing(&judge, index)))
    };
    let Some(middle) = split_point(indices.iter().map(|&index| evidence.thread(index))) else {
        return of_threads(indices);
    };
    let (first, second) = indices.split_at(middle);
    let (later, mut standings) = parallel::join(|| of_threads(second), || of_threads(first));
    standings.extend(later);
    standings
}

fn standing(judge: &Judge, index: ThreadIndex) -> Standing<By> {
    let evidence = judge.evidence;
    let thread = evidence.thread(index);
    let time = common(&thread.life(), &evidence.range);
    let mut sums = sums(judge, index, std::slice::from_ref(&time));
    sums.retain(|(_, sum)| sum.notable.ns > 0);
    sums.sort_by_key(|(_, sum)| Reverse(sum.notable.ns));
    let without_thread = |(cause, by): Key| (cause, by.filter(|by| !matches!(by, By::Thread(_))));
    Standing {
        id: thread.id,
        comm: thread.comm,
        is_background: thread.is_background,
        has_slept: thread.spans_during(&evidence.range).iter().any(Span::is_wait),
        lost_ns: sums.iter().map(|(_, sum)| sum.notable.ns).sum(),
        longest_ns: sums.iter().map(|(_, sum)| sum.notable.longest_ns).max().unwrap_or(0),
        main: sums.first().map(|(key, _)| without_thread(*key)),
        unexplained_ns: match is_of_kernel(evidence, thread) {
            true => 0,
            false => blocked_for_no_known_reason(judge, index, thread, &time),
        },
    }
}

fn blocked_for_no_known_reason(
    judge: &Judge,
    index: ThreadIndex,
    thread: &Thread,
    time: &Time,
) -> u64 {
    let blocked = thread.spans_during(time).iter().filter(|it| it.state == ThreadState::Blocked);
    let times = Vec::from_iter(blocked.map(|span| common(&span.time, time)));
    let sums = sums(judge, index, &times).into_iter();
    sums.filter(|((cause, _), _)| *cause == Cause::Unknown).map(|(_, sum)| sum.ns).sum()
}
