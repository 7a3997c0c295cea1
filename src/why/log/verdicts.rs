//! Has the judge that `why` uses give its verdicts on the waits of one period that need any.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cpu_waits::CpuWaits;
use super::earlier::remember;
use super::plain::Plain;
use crate::event::{Limit, MILLISECOND, ThreadState};
use crate::track::reason::{Kind, Reason};
use crate::track::{self, NameId, TaskId, Trackers};
use crate::why::cause::{By, Cause, Culprit, Detail};
use crate::why::evidence::{Earlier, Evidence, Span, Thread, ThreadIndex, Waker};
use crate::why::futex_waits::is_any_futex;
use crate::why::kept::Kept;
use crate::why::memory_waits::is_kswapd;
use crate::why::own_requests::io_thread_owner;
use crate::why::pieces::{Judge, Piece};
use crate::why::ranking::{can_lose_unasked, is_of_kernel};
use crate::why::rows::{culprit, detail_words};
use crate::why::times::{Time, common, length};

/// Before a quota's counter is read, only a wait at least this long can be seen to be throttled.
const LEAST_THROTTLED: u64 = MILLISECOND;

/// What one thread lost in one period to one cause and one culprit.
#[derive(Clone)]
pub struct Loss {
    pub cgroup: Option<NameId>,
    pub cause: Cause,
    pub by: Option<Culprit>,
    pub detail: Option<String>,
    pub ns: u64,
    /// When the first of it began. A sleep that was judged at its end may have begun in an earlier period.
    pub from: u64,
    /// The longest wait, including any part of it that earlier periods have counted.
    pub longest: Time,
    /// The part of its first wait that earlier periods have counted, before its culprit was known.
    pub counted_before: Time,
}

#[derive(Default)]
pub struct Judged {
    pub losses: Vec<Loss>,
    /// Whether `losses` has its waits for a CPU too. Otherwise their plain sum is right.
    pub has_cpu_waits: bool,
    pub is_background: bool,
    /// Whether any wait of it has ended.
    pub has_slept: bool,
    pub blocked_ns: u64,
    /// The part of its blocked time that has no known cause. It is 0 for the kernel's own threads.
    pub unexplained_ns: u64,
    pub longest_unexplained: Time,
}

/// What the judge must be told of earlier periods.
#[derive(Default)]
pub struct Verdicts {
    earlier: FxHashMap<TaskId, Earlier>,
    last_reclaim: Option<Time>,
}

impl Verdicts {
    /// `kept` has all of the period's intervals that are not in `plain`.
    pub fn judge(
        &mut self,
        mut kept: Kept,
        plain: &Plain,
        cpu_waits: &CpuWaits,
        trackers: &Trackers,
        tracetops: &FxHashSet<TaskId>,
    ) -> FxHashMap<TaskId, Judged> {
        let (tasks, labels, period) = (trackers.tasks(), trackers.labels(), &cpu_waits.period);
        self.earlier.retain(|&id, _| kept.has_thread(id) || tasks.find_living(id).is_some());
        let may_be_throttled = may_be_throttled(&kept, cpu_waits);
        let needs_all = may_be_throttled || needs_every_waker(&kept, trackers, tracetops);
        let io_owners = FxHashSet::from_iter(
            kept.threads()
                .iter()
                .filter_map(|thread| io_thread_owner(&tasks.find_unless_reused(thread.id)?.comm)),
        );
        let is_witness = |thread: &track::Thread| {
            let is_active = thread.last_seen >= period.start || !thread.open.is_waiting();
            thread.id.tid != 0 && is_active && (needs_all || is_kswapd(&thread.comm))
                || io_owners.contains(&thread.id.tid)
        };
        let is_wanted = |thread: &&track::Thread| kept.has_thread(thread.id) || is_witness(thread);
        let threads = plain.threads(tasks).into_iter();
        let wanted = Vec::from_iter(threads.map(|thread| Some(thread).filter(is_wanted)));
        if wanted.iter().flatten().all(|thread| is_among(tracetops, thread)) {
            return FxHashMap::default();
        }

        plain.emit(&wanted, is_witness, tasks, labels, &mut kept);
        if may_be_throttled {
            plain.emit_idle_time(labels, &mut kept);
        }
        plain.forgotten.iter().for_each(|thread| kept.describe(thread));
        let evidence = self.complete(kept, trackers);
        let mut judge = Judge::new(&evidence);
        judge.finds_who_ran = false;
        let mut judged = FxHashMap::default();
        for index in evidence.indices().filter(|&it| !evidence.thread(it).spans.is_empty()) {
            let thread = evidence.thread(index);
            let has_quota = may_be_throttled && thread.limits[Limit::Cpu as usize].is_some();
            let open = tasks.find_living(thread.id).map(|it| it.open);
            let until =
                open.filter(|it| it.is_waking_in_doubt(period.end)).map_or(u64::MAX, |it| it.since);
            let (of_thread, summed_until) = judge_thread(&judge, index, period, until, has_quota);
            judged.insert(thread.id, of_thread);
            self.earlier.insert(thread.id, remember(&evidence, index, summed_until));
        }
        judged
    }

    fn complete(&mut self, kept: Kept, trackers: &Trackers) -> Evidence {
        let mut evidence = kept.into_evidence(trackers);
        for thread in evidence.threads.iter_mut().filter(|thread| !thread.spans.is_empty()) {
            thread.earlier = self.earlier.remove(&thread.id);
            if let Some(earlier) = &thread.earlier {
                thread.signalled = thread.signalled.and(earlier.signalled);
            }
        }
        evidence.reclaiming.0.extend(self.last_reclaim.take());
        evidence.reclaiming.settle();
        self.last_reclaim = evidence.reclaiming.0.last().cloned();
        evidence
    }
}

fn is_among(processes: &FxHashSet<TaskId>, thread: &track::Thread) -> bool {
    processes.contains(&thread.process_id())
}

/// A quota is told from other waits for a CPU by what all the threads under it were doing.
fn may_be_throttled(kept: &Kept, cpu_waits: &CpuWaits) -> bool {
    let is_counted = kept.has_met_a_limit();
    let mut limited =
        cpu_waits.threads.iter().filter(|it| it.thread.limits[Limit::Cpu as usize].is_some());
    limited.any(|waits| is_counted || length(&waits.longest) >= LEAST_THROTTLED)
}

/// A sleep on a futex, in a read, within a slice or for an answer is judged by what its waker was doing meanwhile, and any thread may
/// turn out to be that waker. Only the threads that someone has asked about have stacks for their sleeps.
fn needs_every_waker(kept: &Kept, trackers: &Trackers, tracetops: &FxHashSet<TaskId>) -> bool {
    let is_ours = |thread: &&Thread| {
        trackers.tasks().find_unless_reused(thread.id).is_some_and(|it| is_among(tracetops, it))
    };
    let others = kept.threads().iter().filter(|thread| !is_ours(thread));
    let mut stacks = others.flat_map(|thread| &thread.spans).filter_map(|span| span.stack);
    let needs_waker = |reason: Reason| is_any_futex(reason) || reason.kind == Kind::Read;
    stacks.any(|id| needs_waker(trackers.labels().stacks.reason(id)))
        || kept
            .threads()
            .iter()
            .any(|thread| !thread.exchanges.is_empty() || !thread.innermost.is_empty())
}

/// Returns the thread's losses, and the time up to which its waits have now been summed. A wait that
/// begins at `until` or later is left for another period.
fn judge_thread(
    judge: &Judge,
    index: ThreadIndex,
    period: &Time,
    until: u64,
    has_quota: bool,
) -> (Judged, u64) {
    let (evidence, thread) = (judge.evidence, judge.evidence.thread(index));
    let waits_from = thread.earlier.as_ref().map_or(evidence.trace_start, |it| it.summed_until);
    // The plain sum can't be shared between the cgroups of a thread that has moved.
    let has_cpu_waits = has_quota || !thread.moves.is_empty();
    let mut sums = Sums::default();
    let has_ended = |span: &Span| span.time.end < period.end || span.waker != Waker::Unknown;
    let mut judged = Judged {
        has_cpu_waits,
        is_background: thread.is_background,
        has_slept: thread.spans.iter().any(|span| span.is_wait() && has_ended(span)),
        ..Judged::default()
    };
    // A wait whose start was seen goes on counting through periods in which the thread does nothing else.
    let was_seen_awake = thread.life().start > evidence.trace_start;
    if evidence.tracetops.contains(&thread.process)
        || !was_seen_awake && !can_lose_unasked(evidence, thread)
    {
        return (judged, waits_from);
    }

    let mut is_last_summed = false;
    let stays = thread.stays(&(0..period.end));
    for span in &thread.spans {
        is_last_summed = !span.is_wait();
        if span.time.start >= until || !may_be_lost(evidence, thread, span, has_cpu_waits) {
            continue;
        }
        let from = if span.is_wait() { waits_from } else { period.start };
        for (cgroup, stay) in &stays {
            judge.cut(
                index,
                &common(&span.time, &(from.max(stay.start)..stay.end)),
                &mut |piece| {
                    if piece.verdict.is_notable() {
                        is_last_summed = true;
                        let began = if piece.time.start == from {
                            span.time.start
                        } else {
                            piece.time.start
                        };
                        sums.add(*cgroup, &piece, began);
                    }
                    if span.state == ThreadState::Blocked {
                        judged.add_blocked(&piece, span, period);
                    }
                },
            );
        }
    }
    if is_of_kernel(evidence, thread) {
        judged.unexplained_ns = 0;
    }
    judged.losses = sums.into_losses(evidence);
    let last_start = thread.spans.last().map_or(0, |span| span.time.start);
    (judged, if is_last_summed { period.end } else { last_start.max(waits_from) })
}

/// Returns false for a state that the judge is sure to find no loss in, or whose plain sum is used.
fn may_be_lost(evidence: &Evidence, thread: &Thread, span: &Span, has_cpu_waits: bool) -> bool {
    let is_marked = || {
        let marks =
            [&thread.in_frame, &thread.in_binder_call, &thread.on_monitor, &thread.on_fence];
        let is_io_thread = |waker| io_thread_owner(&evidence.thread(waker).comm).is_some();
        marks.iter().any(|times| !times.0.is_empty())
            || !thread.innermost.is_empty()
            || !thread.requests.is_empty()
            || !thread.exchanges.is_empty()
            || span.waking_thread().is_some_and(is_io_thread)
    };
    match span.state {
        ThreadState::Running => !thread.stalls.is_empty() || !thread.interrupts.is_empty(),
        ThreadState::Runnable => has_cpu_waits,
        ThreadState::Sleeping => span.stack.is_some() || !thread.stalls.is_empty() || is_marked(),
        ThreadState::Blocked | ThreadState::Stopped => true,
        ThreadState::Unknown => false,
    }
}

impl Judged {
    fn add_blocked(&mut self, piece: &Piece, span: &Span, period: &Time) {
        let ns = length(&common(&piece.time, period));
        self.blocked_ns += ns;
        if piece.verdict.cause == Cause::Unknown {
            self.unexplained_ns += ns;
            if length(&span.time) > length(&self.longest_unexplained) {
                self.longest_unexplained = span.time.clone();
            }
        }
    }
}

#[derive(Default)]
struct Sums(FxHashMap<(Option<NameId>, Cause, Option<By>, Detail), Loss>);

impl Sums {
    /// `began` is when the piece would have begun, had earlier periods not counted a part of it.
    fn add(&mut self, cgroup: Option<NameId>, Piece { time, verdict, .. }: &Piece, began: u64) {
        let (cause, from) = (verdict.cause, time.start);
        let new = || Loss {
            cgroup,
            cause,
            by: None,
            detail: None,
            ns: 0,
            from,
            longest: 0..0,
            counted_before: began..from,
        };
        let loss = self.0.entry((cgroup, cause, verdict.by, verdict.detail)).or_insert_with(new);
        loss.ns += length(time);
        if time.end - began > length(&loss.longest) {
            loss.longest = began..time.end;
        }
    }

    fn into_losses(self, evidence: &Evidence) -> Vec<Loss> {
        let name = |((_, _, by, detail), loss): ((_, _, Option<By>, _), Loss)| Loss {
            by: by.map(|by| culprit(evidence, by)),
            detail: detail_words(evidence, detail),
            ..loss
        };
        self.0.into_iter().map(name).collect()
    }
}
