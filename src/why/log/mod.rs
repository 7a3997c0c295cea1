//! The log of waits, which judges each wait of an endless run once, for the live Overview and `metrics`.
//!
//! `why` keeps every interval of a range and judges them all, which costs more than a thousand
//! instructions an event. But nearly all intervals need no judging. Time on a CPU is no loss, nor is a
//! sleep with no stack and nothing around it, and a wait for a CPU is lost unless a quota explains it.
//! So the log only appends those to flat lists ([`Plain`]), and sums the waits for a CPU.
//!
//! Everything else is kept as evidence: blocked time, waits with a stack, stalls, slices and disk
//! requests. At the end of each period, the threads that have any of that get back the plain states
//! around it. Where a verdict depends on what other threads were doing, those get all of theirs.
//! The judge that `why` uses then gives its verdicts. A wait that is still going is judged as it
//! stands, and a sleep that is no loss so far is left until it ends.

mod cpu_waits;
mod earlier;
mod plain;
mod recent;
mod verdicts;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::cpu_waits::CpuWaits;
use self::plain::{Plain, Queued, Summed};
use self::recent::{KEPT_NS, Recent};
use self::verdicts::{Judged, Verdicts};
use super::cause::Cause;
use super::kept::Kept;
use super::question::Answer;
use crate::event::cgroup_path::ROOT;
use crate::event::{Batch, Cursor, Record, SECOND, StackSample, Taken, ThreadState};
use crate::model::Model;
use crate::track::{
    Interval, IntervalKind, Labels, NameId, Sample, Sink, Step, SummedFrom, Sums, TaskId, Thread,
    Trackers,
};

/// A period ends once it has this many entries, which take about 40 bytes each. A longer period gives
/// the judge more to go by, and a shorter one takes less memory.
const ENTRIES_FOR_TOTALS: usize = 200_000;
const ENTRIES_FOR_FINDINGS: usize = 30_000;
/// Every thread is visited at the end of a period, so a period has room for this many of each.
const ENTRIES_A_THREAD: usize = 16;

/// What threads have lost since the start, in nanoseconds, by their own cgroups.
type Totals = BTreeMap<Arc<str>, BTreeMap<Cause, u64>>;

pub struct WaitLog {
    /// Everything before this time has been judged.
    judged_until: u64,
    /// The threads whose waits for a CPU have been counted up to that time.
    were_queued: FxHashSet<TaskId>,
    plain: Plain,
    kept: Kept,
    verdicts: Verdicts,
    pub totals: Totals,
    /// `None` in a log that keeps only totals.
    recent: Option<Recent>,
}

impl WaitLog {
    /// Returns a log that keeps only totals. It must be given all that the model is given from now on.
    pub fn for_totals(model: &Model) -> Self {
        let trackers = model.trackers();
        Self {
            judged_until: trackers.now(),
            were_queued: FxHashSet::default(),
            plain: Plain::default(),
            kept: Kept::new(trackers, trackers.now()..u64::MAX),
            verdicts: Verdicts::default(),
            totals: BTreeMap::new(),
            recent: None,
        }
    }

    /// Returns a log that also knows who lost most in the last minute.
    pub fn for_findings(model: &Model) -> Self {
        Self { recent: Some(Recent::default()), ..Self::for_totals(model) }
    }

    /// Adds a batch to the model and to this log, and lets both forget the cgroups that are gone.
    /// Returns the paths of those.
    pub fn add(&mut self, batch: &Batch, model: &mut Model) -> Vec<Arc<str>> {
        let mut cursor = Cursor::default();
        // A quiet stream's batch can last far longer than a window, which is made of whole periods.
        if self.recent.is_some() {
            let start = Some(model.trackers().now())
                .filter(|&now| now > 0)
                .or(batch.start())
                .unwrap_or(batch.until);
            let first = start.max(batch.until.saturating_sub(KEPT_NS + SECOND));
            let is_long = batch.until.saturating_sub(first) > 2 * SECOND;
            for second in (first / SECOND + 1..batch.until / SECOND).filter(|_| is_long) {
                model.add_and_share(batch, &mut cursor, second * SECOND, self);
                self.judge(model.trackers());
            }
        }
        model.add_and_share(batch, &mut cursor, u64::MAX, self);
        let mut forgotten = Vec::new();
        if self.is_period_over(model.trackers()) || model.trackers().has_much_to_forget() {
            self.judge(model.trackers());
            for folded in model.forget_if_due() {
                let heir = &model.trackers().labels().cgroups[folded.into].text;
                for (cause, ns) in self.totals.remove(&folded.path).into_iter().flatten() {
                    add(&mut self.totals, heir, cause, ns);
                }
                forgotten.push(folded.path);
            }
        }
        forgotten
    }

    fn is_period_over(&self, trackers: &Trackers) -> bool {
        let most = if self.recent.is_some() { ENTRIES_FOR_FINDINGS } else { ENTRIES_FOR_TOTALS };
        let most = most.max(ENTRIES_A_THREAD * trackers.tasks().slot_count());
        // A window is made of whole periods, so those that it may be made of are kept short.
        self.plain.count() + self.kept.interval_count() > most
            || self.recent.is_some() && trackers.now() / SECOND > self.judged_until / SECOND
    }

    /// Ends the period, which brings the totals up to now.
    pub fn judge(&mut self, trackers: &Trackers) {
        let period = self.judged_until.max(trackers.start())..trackers.now();
        if !period.is_empty() {
            let ended = self.plain.queued.len();
            self.plain.off_queue_ended = self.plain.off_queue.len();
            trackers.unfinished(self);
            let id_of = |wait: &Queued| trackers.tasks()[wait.slot].id;
            self.were_queued = self.plain.queued[ended..].iter().map(id_of).collect();
        }
        let kept = Kept::new(trackers, trackers.now()..u64::MAX);
        let kept = std::mem::replace(&mut self.kept, kept);
        if !period.is_empty() {
            let tracetops = trackers.tracetops();
            let mut cpu_waits = CpuWaits::sum(&self.plain, trackers.tasks(), &period);
            let judged = self.verdicts.judge(kept, &self.plain, &cpu_waits, trackers, &tracetops);
            cpu_waits.threads.retain(|waits| !tracetops.contains(&waits.thread.process_id()));
            add_period(&mut self.totals, &cpu_waits, &judged, trackers.labels());
            if let Some(recent) = &mut self.recent {
                cpu_waits.look_for_culprits(&self.plain, trackers.tasks());
                recent.add(cpu_waits, judged);
            }
        }
        self.plain.clear();
        self.judged_until = trackers.now();
    }

    /// Returns who lost most in about the last `window_ns`. The findings have only what a headline needs,
    /// and the answer has no kills or warnings, nor does it say whether the time was well seen.
    pub fn findings(&mut self, window_ns: u64, trackers: &Trackers) -> Answer {
        self.judge(trackers);
        let of_window = |recent: &Recent| recent.findings(window_ns, trackers.tasks());
        let answer = self.recent.as_ref().map(of_window).unwrap_or_default();
        Answer { trace_start: trackers.start(), ..answer }
    }
}

fn add(totals: &mut Totals, cgroup: &Arc<str>, cause: Cause, ns: u64) {
    let sum = totals.entry(cgroup.clone()).or_default().entry(cause).or_default();
    *sum = sum.saturating_add(ns);
}

fn add_period(
    totals: &mut Totals,
    cpu_waits: &CpuWaits,
    judged: &FxHashMap<TaskId, Judged>,
    labels: &Labels,
) {
    let mut sums = FxHashMap::<(Option<NameId>, Cause), u64>::default();
    let mut add_to_sums = |key, ns: u64| {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(ns);
    };
    // A background thread has asked to wait for a CPU, though not for a disk or a quota.
    for waits in cpu_waits.threads.iter().filter(|waits| !waits.thread.is_background()) {
        if !judged.get(&waits.thread.id).is_some_and(|judged| judged.has_cpu_waits) {
            add_to_sums((waits.thread.cgroup, Cause::Cpu), waits.ns);
        }
    }
    for judged in judged.values() {
        let counts = |cause| cause != Cause::Cpu || !judged.is_background;
        for loss in judged.losses.iter().filter(|loss| counts(loss.cause)) {
            add_to_sums((loss.cgroup, loss.cause), loss.ns);
        }
    }
    let root = Arc::from(ROOT);
    for ((cgroup, cause), ns) in sums.into_iter().filter(|&(_, ns)| ns > 0) {
        add(totals, cgroup.map_or(&root, |id| &labels.cgroups[id].text), cause, ns);
    }
}

/// Only a wait that is blocked or has a stack can be a loss whatever is around it.
#[inline(always)]
fn needs_verdict(state: ThreadState, has_stack: bool) -> bool {
    match state {
        ThreadState::Running | ThreadState::Runnable | ThreadState::Unknown => false,
        ThreadState::Sleeping => has_stack,
        ThreadState::Blocked | ThreadState::Stopped => true,
    }
}

impl Sink for WaitLog {
    fn interval(&mut self, interval: &Interval, thread: Option<&Thread>, labels: &Labels) {
        match (interval.kind, thread, interval.cpu) {
            (IntervalKind::State(state), Some(thread), _)
                if !needs_verdict(state, interval.stack.is_some()) =>
            {
                self.plain.add(state, interval, thread);
                // Sometimes only its end shows that a state was a wait for a CPU.
                let earlier_ns = self.judged_until.min(interval.end).saturating_sub(interval.start);
                if earlier_ns > 0
                    && state == ThreadState::Runnable
                    && !self.were_queued.contains(&thread.id)
                {
                    let (slot, end) = (thread.slot, interval.end);
                    let late = Summed { slot, end, runnable_ns: earlier_ns, has_slept: false };
                    self.plain.sums.push(late);
                }
            }
            (IntervalKind::Idle, _, Some(cpu)) => {
                self.plain.add_time_slice(cpu, interval.start..interval.end, None);
            }
            (kind, ..) => {
                // Any other sleep of the thread may borrow this one's stack.
                let bears_on_all = kind == IntervalKind::State(ThreadState::Sleeping);
                let time = if bears_on_all { 0..u64::MAX } else { interval.start..interval.end };
                self.plain.of_interest.extend(thread.map(|thread| (thread.slot, time)));
                self.kept.interval(interval, thread, labels);
            }
        }
    }

    #[inline(always)]
    fn sample(
        &mut self,
        sample: Sample,
        record: &Record,
        thread: Option<&Thread>,
        labels: &Labels,
    ) {
        if let (Sample::CgroupMove { .. } | Sample::LateStack(_), Some(thread)) = (sample, thread) {
            self.plain.of_interest.push((thread.slot, 0..u64::MAX));
        }
        if !matches!(sample, Sample::Switch | Sample::Waking) {
            self.kept.sample(sample, record, thread, labels);
        }
    }

    fn user_stack(&mut self, sample: &StackSample, thread: &Thread) {
        if sample.taken == Taken::Waiting {
            self.kept.user_stack(sample, thread);
        }
    }

    fn forget_thread(&mut self, thread: &Thread, is_last_of_process: bool) {
        self.plain.forget(thread);
        self.kept.forget_thread(thread, is_last_of_process);
    }

    #[inline(always)]
    fn takes_sums(&self) -> bool {
        true
    }

    /// The earlier part of a wait that was going when the last period ended has been counted already.
    #[inline(always)]
    fn summed_from(&self) -> SummedFrom {
        SummedFrom { states: 0, waits_for_cpu: self.judged_until }
    }

    #[inline(always)]
    fn summed(&mut self, steps: &[Step]) {
        self.plain.add_steps(steps);
    }

    fn waiting_sums(&mut self, thread: &Thread, sums: &Sums) {
        let (slot, end) = (thread.slot, thread.open.since);
        self.plain.sums.push(Summed {
            slot,
            end,
            runnable_ns: sums.runnable_ns,
            has_slept: sums.sleeping_ns > 0,
        });
    }
}
