//! Who lost most, when nobody is named.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::cause::{By, Cause};
use super::evidence::{Evidence, Span, Thread, ThreadIndex, Waker};
use super::finding::{Finding, Key, explain, sums};
use super::pieces::Judge;
use super::times::{Time, common, length};
use crate::event::{MILLISECOND, ThreadState};

const MOST_UNASKED: usize = 10;
/// With no question, a thread is listed if it lost this part of the range and at least this much,
/// or this much at once.
const NOTABLE_PART: u64 = 10;
const NOTABLE_NS: u64 = 10 * MILLISECOND;
const NOTABLE_AT_ONCE: u64 = 250 * MILLISECOND;
/// How the names start of the kernel's threads whose job is to wait for disks and to reclaim.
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

/// Threads that are alike count once, or ten hogs would hide the one victim that they have.
///
/// Also returns how many background threads are left out, which would otherwise have been listed. They
/// have asked to wait.
pub fn worst_off(judge: &mut Judge) -> (Vec<Finding>, usize) {
    let evidence = judge.evidence;
    judge.finds_who_ran = false;
    let mut losers = Vec::from_iter(
        evidence.indices().filter_map(|index| Some((index, notable_loss(judge, index)?))),
    );
    judge.finds_who_ran = true;
    let left_out =
        losers.extract_if(.., |(index, _)| evidence.thread(*index).is_background).count();
    losers.sort_by_key(|&(index, (lost_ns, _))| (Reverse(lost_ns), evidence.thread(index).id));

    let mut findings = Vec::<Finding>::new();
    let mut places = FxHashMap::<_, usize>::default();
    for (index, (_, (cause, by))) in losers {
        let thread = evidence.thread(index);
        let name = Vec::from_iter(thread.comm.bytes().iter().filter(|byte| !byte.is_ascii_digit()));
        let sleeps = thread.spans_during(&evidence.range).iter().any(|span| span.is_wait());
        // Each of many alike waits for a thread of its own, such as its child.
        let key = (name, cause, by.filter(|by| !matches!(by, By::Thread(_))), sleeps);
        if let Some(&place) = places.get(&key) {
            findings[place].similar += 1;
        } else if findings.len() < MOST_UNASKED {
            places.insert(key, findings.len());
            findings.push(explain(judge, index, common(&thread.life(), &evidence.range)));
        }
    }
    (findings, left_out)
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

/// A wait for a peer that never answers may be a wait for work.
pub fn is_lost_unasked((cause, by): &Key) -> bool {
    cause.is_lost() && (*cause != Cause::Peer || by.is_some())
}

/// How much a thread lost, and mostly to what. `None` if that is not worth telling unasked.
fn notable_loss(judge: &Judge, index: ThreadIndex) -> Option<(u64, Key)> {
    let evidence = judge.evidence;
    let thread = evidence.thread(index);
    let time = common(&thread.life(), &evidence.range);
    if !can_lose_unasked(evidence, thread) {
        return None;
    }
    let least_ns = NOTABLE_NS.max(length(&evidence.range) / NOTABLE_PART);
    let is_worker =
        KERNEL_WORKERS.iter().any(|start| thread.comm.bytes().starts_with(start.as_bytes()));
    let mut sums = sums(judge, index, std::slice::from_ref(&time));
    sums.retain(|(key, _)| is_lost_unasked(key));
    let lost_ns: u64 = sums.iter().map(|(_, sum)| sum.ns).sum();
    let is_notable =
        lost_ns >= least_ns || sums.iter().any(|(_, sum)| sum.longest_ns >= NOTABLE_AT_ONCE);
    if is_notable {
        let (key, _) = sums[0];
        return (!is_worker || key.0 == Cause::Cpu).then_some((lost_ns, key));
    }
    // Some drivers' threads idle in that state, but a program that is in it is not calm.
    let last_stack = thread.spans.iter().rev().find_map(|span| span.stack);
    let is_of_kernel = is_worker
        || last_stack.is_some_and(|id| evidence.labels.stacks[id].text.ends_with("kthread"));
    let is_stuck =
        !is_of_kernel && blocked_for_no_known_reason(judge, index, thread, &time) >= least_ns;
    is_stuck.then_some((lost_ns, (Cause::Unknown, None)))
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
