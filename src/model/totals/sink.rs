//! The sink that sums: it sends each interval and sample to the figures that it belongs to.

use super::Totals;
use crate::event::{Gap, GapReason, Record, ThreadState};
use crate::model::markers::{CounterKey, Slices};
use crate::model::open_waits::{WaitKind, response};
use crate::model::stalls::Outlier;
use crate::model::trigger::Trigger;
use crate::model::window::{Merge, Tally};
use crate::track::{
    Interval, IntervalKind, Labels, Sample, Sink, StallKind, StallTimes, Step, SummedFrom, Sums,
    TRACK_EVENTS, Thread,
};

impl Totals {
    fn add_state(&mut self, state: ThreadState, it: &Interval, thread: &Thread, labels: &Labels) {
        if let Some(stretch) =
            self.hits.stretches.as_mut().and_then(|all| all.add(state, it, thread))
        {
            self.hits.check(WaitKind::Named(Trigger::RUNNING), stretch, labels);
        }
        if !it.is_whole && thread.open.has_start && self.hits.could_hit(it.ns()) {
            let kind = match state {
                ThreadState::Runnable => Some(StallKind::RUN_QUEUE),
                _ => (state == ThreadState::Blocked).then_some(StallKind::BLOCKED),
            };
            if let Some(kind) = kind {
                self.hits.check_cut(WaitKind::Stall(kind), Outlier::of(it, Some(thread)), labels);
            }
        }
        let account = self.accounts.thread(thread);
        account.states.add(state, it.start..it.end, &self.clock);
        match (state, it.cpu) {
            (ThreadState::Running, Some(cpu)) => {
                self.cpu(cpu);
                self.cpus[usize::from(cpu)].add_running(thread, it.start..it.end, &self.clock);
            }
            (ThreadState::Runnable, Some(cpu)) if it.is_whole => {
                account.run_queue.at(&self.clock).whole.add(it.ns());
                self.cpu(cpu).waits.latest.add(it.ns());
                self.add_stall(StallKind::RUN_QUEUE, Tally::one(it.ns()), it, Some(thread), labels);
                let figures = self.stalls.figures(StallKind::RUN_QUEUE, &self.clock);
                self.unremarkable_wait_ns = figures.longest_unlisted_ns().min(self.hits.floor_ns);
            }
            (ThreadState::Runnable, _) => {
                let waits = account.run_queue.at(&self.clock);
                waits.longest_part_ns = waits.longest_part_ns.max(it.ns());
            }
            // A blocked state of zero length means that the thread was woken before it left its
            // CPU.
            (ThreadState::Blocked, _) if it.is_whole && it.ns() > 0 => {
                self.add_timed_stall(StallKind::BLOCKED, it, Some(thread), labels);
            }
            _ => {}
        }
    }

    fn add_timed_stall(
        &mut self,
        kind: StallKind,
        interval: &Interval,
        thread: Option<&Thread>,
        labels: &Labels,
    ) {
        let tally = Tally::one(interval.ns());
        self.stalls.figures(kind, &self.clock).histogram.add(interval.ns());
        if let Some(thread) = thread {
            self.accounts.thread(thread).add_stalls(kind, &tally, &self.clock);
        }
        self.add_stall(kind, tally, interval, thread, labels);
    }

    /// Does the accounting that all kinds of stall share. `longest` is the longest stall in
    /// `tally`.
    #[inline(always)]
    fn add_stall(
        &mut self,
        kind: StallKind,
        tally: Tally,
        longest: &Interval,
        thread: Option<&Thread>,
        labels: &Labels,
    ) {
        let figures = self.stalls.figures(kind, &self.clock);
        figures.tally.merge(&tally);
        if figures.would_list(tally.max_ns) || self.hits.could_hit(tally.max_ns) {
            self.add_outlier(
                kind,
                Outlier { ns: tally.max_ns, ..Outlier::of(longest, thread) },
                labels,
            );
        }
    }

    #[cold]
    #[inline(never)]
    fn add_outlier(&mut self, kind: StallKind, outlier: Outlier, labels: &Labels) {
        let figures = self.stalls.figures(kind, &self.clock);
        if figures.would_list(outlier.ns) {
            figures.list(outlier);
            self.minimap.mark_stall(outlier.ts.saturating_sub(self.clock.start), outlier.ns);
        }
        if self.hits.could_hit(outlier.ns) {
            self.hits.check(WaitKind::Stall(kind), outlier, labels);
        }
    }

    /// mm_event says only when it made its summary, so the longest stall is taken to end then.
    fn add_summary(
        &mut self,
        kind: StallKind,
        count: u64,
        times: Option<StallTimes>,
        record: &Record,
        thread: Option<&Thread>,
        labels: &Labels,
    ) {
        let StallTimes { total_ns, max_ns } =
            times.unwrap_or(StallTimes { total_ns: 0, max_ns: 0 });
        let tally = Tally { count, total_ns, max_ns };
        if let Some(thread) = thread {
            self.accounts.thread(thread).add_stalls(kind, &tally, &self.clock);
        }
        let longest = Interval {
            kind: IntervalKind::MemoryStall(kind),
            start: record.ts.saturating_sub(max_ns),
            end: record.ts,
            thread: thread.map(|thread| thread.id),
            cpu: Some(record.cpu),
            waker: None,
            stack: None,
            is_whole: true,
        };
        self.add_stall(kind, tally, &longest, thread, labels);
        if times.is_none() {
            self.stalls.mark_untimed(kind);
        }
    }

    fn check_wait(
        &mut self,
        kind: WaitKind,
        wait: &Interval,
        thread: Option<&Thread>,
        labels: &Labels,
    ) {
        if self.hits.could_hit(wait.ns()) {
            self.hits.check(kind, Outlier::of(wait, thread), labels);
        }
    }

    fn check_frame(&mut self, frame: &Interval, main_thread: Option<&Thread>) {
        if self.hits.could_hit(frame.ns()) {
            self.hits.check_frame(Outlier::of(frame, main_thread));
        }
    }

    fn add_gap(&mut self, gap: Gap) {
        self.gaps.add(gap);
        if self.clock.start > 0 {
            let [start, end] = [gap.start, gap.end].map(|ts| ts.saturating_sub(self.clock.start));
            self.minimap.mark_gap(start, end);
        }
        // A CPU's change of frequency may be logged on any CPU, so a gap on one CPU makes every
        // frequency unknown.
        let may_hide_frequency = gap.reason.hides_events()
            && !matches!(gap.reason, GapReason::MissingSwitch | GapReason::EventOff);
        if may_hide_frequency {
            for cpu in &mut self.cpus {
                cpu.frequency.set(None, gap.start, &self.clock);
            }
        } else if let (GapReason::CpuOffline, Some(cpu)) = (gap.reason, gap.cpu) {
            let clock = self.clock;
            self.cpu(cpu).frequency.leave_out(gap.start..gap.end, &clock);
        }
    }

    #[inline(never)]
    fn add_other_sample(
        &mut self,
        sample: Sample,
        record: &Record,
        thread: Option<&Thread>,
        labels: &Labels,
    ) {
        match sample {
            Sample::Instant(name) => {
                self.markers.add(name, None, thread, &Slices::INSTANT, &self.clock)
            }
            Sample::FrameSoFar { frame, start, end } => {
                let so_far = Interval::unfinished(IntervalKind::Frame(frame), start..end);
                self.check_frame(&Interval { thread: thread.map(|it| it.id), ..so_far }, thread);
            }
            Sample::Resident { kb, lacks_shared } => {
                if let Some(process) = thread.and_then(|thread| thread.process) {
                    self.accounts.set_traced_rss(process, kb, lacks_shared, &self.clock);
                }
            }
            Sample::Counter { name, pid, generation, unit, value } => {
                let is_of_track = &*labels.counters[name].source == TRACK_EVENTS;
                let event = self.schemas.get(usize::from(record.schema)).filter(|_| !is_of_track);
                let key = CounterKey { name, pid, generation };
                self.markers.set_counter(key, event, unit, value, &self.clock);
            }
            Sample::StallSummary { kind, count, times } => {
                self.add_summary(kind, count, times, record, thread, labels);
            }
            Sample::Hardware(counts) => {
                self.cpu(record.cpu).hardware.latest.merge(&counts);
                if let Some(thread) = thread {
                    let hardware = self.accounts.thread(thread).hardware.get_or_insert_default();
                    hardware.at(&self.clock).merge(&counts);
                }
            }
            Sample::Frequency { cpu, khz } => {
                let clock = self.clock;
                let lower = cpu.checked_sub(1).map(|lower| self.cpu(lower).frequency.changes);
                self.cpu(cpu).frequency.change(khz, record.ts, lower.unwrap_or_default(), &clock);
            }
            Sample::Kill { by, .. } => {
                if let Some(thread) = thread {
                    if by.is_oom() {
                        self.cgroups.add_kill(thread.cgroup, &self.clock);
                    }
                    self.hits.check_kill(by, record, thread);
                }
            }
            Sample::Anr { .. } => self.hits.check_anr(record, thread),
            Sample::CgroupMove { from } => {
                if let Some(thread) = thread {
                    self.cgroups.add_move(from, thread, self.accounts.thread(thread), &self.clock);
                }
            }
            Sample::UnmatchedEnd => self.markers.add_unmatched_end(&self.clock),
            Sample::DroppedPair => self.dropped_pairs += 1,
            Sample::Switch | Sample::Waking | Sample::LateStack(_) | Sample::DiskQueue { .. } => {}
            Sample::FrameLayer { .. } | Sample::BinderCall { .. } => {}
            Sample::Retransmit(_) | Sample::Dirtied { .. } | Sample::Flow(_) => {}
            Sample::AnrSubject { .. } | Sample::FullyDrawn | Sample::WakeReason(_) => {}
        }
        self.for_each_subject(thread, labels, |sums, context| {
            sums.add_sample(sample, record.ts, context)
        });
    }
}

impl Sink for Totals {
    #[inline(always)]
    fn event(&mut self, record: &Record) {
        self.unsettled_counts[usize::from(record.schema)] += 1;
        self.cpu(record.cpu).load.latest.events += 1;
    }

    fn interval(&mut self, it: &Interval, thread: Option<&Thread>, labels: &Labels) {
        match it.kind {
            IntervalKind::State(state) => {
                return thread
                    .into_iter()
                    .for_each(|thread| self.add_state(state, it, thread, labels));
            }
            IntervalKind::Idle => {
                let clock = self.clock;
                return it
                    .cpu
                    .into_iter()
                    .for_each(|cpu| self.cpu(cpu).add_idle(it.start..it.end, &clock));
            }
            IntervalKind::Slice { name, parent, children_ns, .. } => {
                self.markers.add(name, parent, thread, &Slices::one(it, children_ns), &self.clock);
                return self.check_wait(WaitKind::Slice(name), it, thread, labels);
            }
            IntervalKind::MemoryStall(kind) => self.add_timed_stall(kind, it, thread, labels),
            // A frame meets a trigger by its `FrameSoFar`, which comes sooner.
            IntervalKind::Frame(_) => {}
            IntervalKind::DiskRequest { device, .. } => {
                self.check_wait(WaitKind::Disk(device), it, thread, labels);
            }
            IntervalKind::Gap(reason) => {
                self.add_gap(Gap { cpu: it.cpu, start: it.start, end: it.end, reason });
            }
            IntervalKind::Exchange(_) => {
                if let Some(answer) = response(it, thread).filter(|it| self.hits.could_hit(it.ns)) {
                    self.hits.check(WaitKind::Named(Trigger::RESPONSE), answer, labels);
                }
            }
            // These meet no trigger.
            IntervalKind::Startup(_)
            | IntervalKind::BinderCall { .. }
            | IntervalKind::Power { .. } => {}
            IntervalKind::Interrupt { .. } | IntervalKind::LimitMet { .. } => {}
        }
        self.for_each_subject(thread, labels, |sums, context| sums.add_interval(it, context));
    }

    fn sample(
        &mut self,
        sample: Sample,
        record: &Record,
        thread: Option<&Thread>,
        labels: &Labels,
    ) {
        match sample {
            Sample::Switch => self.cpu(record.cpu).add_switch(),
            Sample::Waking => self.cpu(record.cpu).load.latest.wakeups += 1,
            _ => self.add_other_sample(sample, record, thread, labels),
        }
    }

    fn forget_thread(&mut self, thread: &Thread, is_last_of_process: bool) {
        self.cgroups.forget(thread, self.accounts.thread(thread), &self.clock);
        self.accounts.forget(thread, is_last_of_process, &self.clock);
    }

    #[inline(always)]
    fn takes_sums(&self) -> bool {
        true
    }

    #[inline(always)]
    fn summed_from(&self) -> SummedFrom {
        SummedFrom::all(if self.hits.stretches.is_some() {
            u64::MAX
        } else {
            self.clock.tick_start
        })
    }

    #[inline(always)]
    fn longest_summed_wait_ns(&self) -> u64 {
        self.unremarkable_wait_ns
    }

    #[inline(never)]
    fn summed(&mut self, mut steps: &[Step]) {
        // The outer loop repeats only when a step is on a CPU that is new, which is rare.
        while let Some(first) = steps.first() {
            self.cpu(first.cpu);
            let (cpus, counts) = (&mut self.cpus[..], &mut self.unsettled_counts[..]);
            let mut rest = steps.iter();
            while let Some(step) = rest.as_slice().first()
                && let Some(cpu) = cpus.get_mut(usize::from(step.cpu))
            {
                counts[usize::from(step.schema)] += 1;
                cpu.add_step(step, &self.clock);
                rest.next();
            }
            steps = rest.as_slice();
        }
    }

    #[inline]
    fn running_sum(&mut self, thread: &Thread, cpu: u16, ns: u64) {
        self.accounts.thread(thread).states.add_within_tick(ThreadState::Running, ns, &self.clock);
        self.cpu(cpu).add_running_within_tick(thread, ns);
    }

    fn waiting_sums(&mut self, thread: &Thread, sums: &Sums) {
        let (account, clock) = (self.accounts.thread(thread), &self.clock);
        account.states.add_within_tick(ThreadState::Sleeping, sums.sleeping_ns, clock);
        account.states.add_within_tick(ThreadState::Runnable, sums.runnable_ns, clock);
        let &Sums { wait_count: count, runnable_ns: total_ns, longest_wait_ns: max_ns, .. } = sums;
        if count > 0 {
            let waits = Tally { count: count.into(), total_ns, max_ns };
            account.run_queue.at(clock).whole.merge(&waits);
            self.stalls.figures(StallKind::RUN_QUEUE, clock).tally.merge(&waits);
        }
    }
}
