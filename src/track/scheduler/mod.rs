//! Cuts every thread's life into states, and every CPU's time into running and idle.
//!
//! Switches and wakings are most of any trace. So the scheduler is not a boxed
//! [`Tracker`](super::tracker::Tracker), but is called directly, and `fast_path` handles most of
//! its events.

mod fast_path;
mod fields;
mod lifetimes;
mod outages;
mod states;

use std::collections::BTreeMap;

pub use self::fast_path::{FastLayout, emit_sums};
pub use self::fields::{EVENTS, Fields};
use self::fields::{Other, SWITCH_EVENT, Switch, Waking};
use self::outages::{Misses, Outage};
use self::states::{End, emit, mark_ended};
pub use self::states::{OpenState, end_life};
use super::coverage::GroupId;
use super::interval::{Interval, Sample, Waker};
use super::sink::Sink;
use super::sink::Step;
use super::tasks::{Departure, Slot, Thread};
use super::tracker::Shared;
use crate::event::sched::IN_INTERRUPT;
use crate::event::{
    Event, Gap, MILLISECOND, NO_TID, OnCpu, Record, SideEvent, ThreadState, WaitSample,
};
use crate::ftrace::{Comm, u32_at};

/// The scheduler's groups come first.
const GROUP: GroupId = GroupId(0);
const IDLE: i32 = 0;

#[derive(Clone, Copy)]
struct Cpu {
    /// What the CPU is running: a thread's tid, `IDLE`, or `NO_TID` until a switch shows it.
    tid: i32,
    /// The slot of the running thread, if there is one.
    slot: Slot,
    since: u64,
}

const UNKNOWN_CPU: Cpu = Cpu { tid: NO_TID, slot: Slot(0), since: 0 };

#[derive(Clone, Default)]
pub struct Scheduler {
    cpus: Vec<Cpu>,
    has_seen_waking: bool,
    has_seen_spawn: bool,
    /// By CPU.
    outages: BTreeMap<u16, Outage>,
    /// By CPU.
    misses: BTreeMap<u16, Misses>,
    last_suspend_event: Option<u64>,
    /// A buffer that the fast path reuses to avoid allocations.
    steps: Vec<Step>,
}

impl Scheduler {
    pub fn event(
        &mut self,
        fields: &Fields,
        event: Event,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        let Event { record, payload, .. } = event;
        match fields {
            Fields::Switch(switch) => self.switch(switch, record, payload, shared, sink),
            Fields::Waking(waking) => {
                self.has_seen_waking = true;
                self.wake(waking, record, payload, shared, sink);
            }
            Fields::Other(other) => self.other_event(other, event, shared, sink),
        }
    }

    fn other_event(
        &mut self,
        fields: &Other,
        event: Event,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        let Event { record, payload, .. } = event;
        match fields {
            Other::Wakeup(_) if self.has_seen_waking => {}
            Other::Wakeup(waking) | Other::FirstWakeup(waking) => {
                self.wake(waking, record, payload, shared, sink);
            }
            Other::Suspend(fields) => self.suspend_event(fields, event, shared, sink),
            _ => self.lifetime_event(fields, record, payload, shared, sink),
        }
    }

    pub fn knows_cpu(&self, cpu: u16) -> bool {
        self.cpus.get(usize::from(cpu)).is_some_and(|cpu| cpu.tid != NO_TID)
    }

    pub fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, sink: &mut dyn Sink) {
        match event {
            SideEvent::Enabled(_) if shared.coverage.is_off(GROUP, SWITCH_EVENT) => {
                self.stop_every_cpu(shared.now, shared, sink);
            }
            SideEvent::ThreadStates(samples) => {
                let is_off_cpu =
                    |state| !matches!(state, ThreadState::Running | ThreadState::Unknown);
                for sample in samples.iter().filter(|sample| is_off_cpu(sample.state)) {
                    if let Some(slot) = shared.tasks.find(sample.tid).map(|thread| thread.slot) {
                        states::assume(slot, sample.state, shared, sink);
                    }
                }
            }
            SideEvent::Running(cpus) => {
                cpus.iter().for_each(|&on_cpu| self.assume_running(on_cpu, shared, sink));
            }
            SideEvent::Waits(samples) => {
                samples.iter().for_each(|sample| self.assume_wait(sample, shared, sink));
            }
            &SideEvent::Gone { pid, last_seen } => lifetimes::gone(pid, last_seen, shared, sink),
            _ => {}
        }
    }

    /// What each CPU is running now, where that is known and it may not have gone offline.
    pub fn running(&self, shared: &Shared) -> Vec<OnCpu> {
        let is_known = |&(number, cpu): &(u16, &Cpu)| {
            cpu.tid != NO_TID
                && !outages::is_running_its_stopper(number, *cpu, shared)
                && self.filtered_tail(number, shared.now).is_none()
        };
        let known = (0..).zip(&self.cpus).filter(is_known);
        known.map(|(number, cpu)| OnCpu { cpu: number, tid: cpu.tid }).collect()
    }

    /// Accepts a side event's word for what a CPU is running, unless that is already known. A
    /// switch with the same timestamp has been processed first, and is the newer fact.
    fn assume_running(&mut self, on_cpu: OnCpu, shared: &mut Shared, sink: &mut dyn Sink) {
        let (OnCpu { cpu, tid }, now) = (on_cpu, shared.now);
        if self.knows_cpu(cpu) || shared.coverage.is_in_gap(cpu, now) || tid < IDLE {
            return;
        }
        let mut slot = Slot(0);
        if tid != IDLE {
            let is_free = |it: &&Thread| it.ended_at.is_none() && !it.open.is_running();
            let Some(thread) = shared.tasks.find(tid).filter(is_free) else { return };
            emit(thread, End::unseen(now), shared, sink);
            slot = thread.slot;
            let running = OpenState::new(ThreadState::Running, now, Some(cpu));
            shared.tasks[slot].open = OpenState { has_start: false, ..running };
        }
        self.cpus.resize(self.cpus.len().max(usize::from(cpu) + 1), UNKNOWN_CPU);
        self.cpus[usize::from(cpu)] = Cpu { tid, slot, since: now };
    }

    /// /proc does not tell running from runnable, but the trace shows what the thread's CPU runs.
    fn assume_wait(&self, sample: &WaitSample, shared: &mut Shared, sink: &mut dyn Sink) {
        let Some(slot) = shared.tasks.find(sample.tid).map(|thread| thread.slot) else { return };
        match sample.state {
            ThreadState::Running | ThreadState::Unknown => {}
            ThreadState::Runnable => {
                let Some(cpu) = sample.cpu.filter(|&cpu| self.knows_cpu(cpu)) else { return };
                states::assume(slot, ThreadState::Runnable, shared, sink);
                shared.tasks[slot].open.cpu.get_or_insert(cpu);
            }
            waiting => states::assume(slot, waiting, shared, sink),
        }
    }

    fn switch(
        &mut self,
        switch: &Switch,
        record: &Record,
        payload: &[u8],
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        sink.sample(Sample::Switch, record, None, &shared.labels);
        let prev = u32_at(payload, switch.fields.prev_pid) as i32;
        let is_seen = shared.coverage.is_unbroken(GROUP, record.ts) || can_see_cpu(record, shared);
        match self.cpus.get(usize::from(record.cpu)) {
            Some(&cpu)
                if cpu.tid == prev && prev > 0 && !outages::was_offline(cpu, record, shared) =>
            {
                switch_out(cpu.slot, switch, record, payload, shared, sink);
            }
            Some(cpu) if cpu.tid == prev && prev == IDLE => {
                emit_idle(record.cpu, cpu.since, End::seen(record.ts), shared, sink);
            }
            _ => self.switch_from_unexpected(switch, record, payload, shared, sink),
        }

        let tid = (u32_at(payload, switch.fields.next_pid) as i32).max(NO_TID);
        let mut slot = Slot(0);
        if tid > 0 {
            let comm = switch.fields.next_comm.comm(payload);
            slot = self.switch_in(tid, comm, record, shared, sink);
            shared.tasks[slot].priority = Some(u32_at(payload, switch.fields.next_prio) as i16);
        }
        self.cpus[usize::from(record.cpu)] = Cpu { tid, slot, since: record.ts };
        if !is_seen {
            self.stop_cpu(record.cpu, record.ts, shared, sink);
        }
    }

    fn switch_in(
        &mut self,
        tid: i32,
        comm: Comm,
        record: &Record,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) -> Slot {
        let slot = shared.tasks.living(tid, || comm, record.ts);
        let thread = &mut shared.tasks[slot];
        thread.comm = comm;
        thread.last_seen = record.ts;
        if thread.open.state == ThreadState::Runnable {
            thread.open.cpu = Some(record.cpu);
            emit(&shared.tasks[slot], End::seen(record.ts), shared, sink);
        } else {
            self.end_state_with_no_waking(slot, record, shared, sink);
        }
        shared.tasks[slot].open = OpenState::new(ThreadState::Running, record.ts, Some(record.cpu));
        slot
    }

    fn wake(
        &self,
        waking: &Waking,
        record: &Record,
        payload: &[u8],
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        sink.sample(Sample::Waking, record, None, &shared.labels);
        let tid = u32_at(payload, waking.tid) as i32;
        if tid <= 0 {
            return;
        }
        let waker = waker(waking, record, payload, shared);
        let comm = || waking.comm.as_ref().map(|comm| comm.comm(payload)).unwrap_or_default();
        let slot = shared.tasks.living(tid, comm, record.ts);
        let open = &shared.tasks[slot].open;
        let is_known = open.state != ThreadState::Unknown && open.holds(shared);
        let mut runnable = OpenState::new(ThreadState::Runnable, record.ts, open.cpu);
        match open.state {
            ThreadState::Running => {
                shared.tasks[slot].open.early_waker = Some(waker);
                shared.tasks[slot].open.disenrol();
                return;
            }
            // The thread is already runnable, and its wait began at the first waking.
            ThreadState::Runnable if is_known => return,
            _ if is_known => {}
            _ => {
                runnable.cpu = waking.cpu.as_ref().map(|cpu| cpu.bits(payload) as u16);
                runnable.is_in_doubt = !runnable.cpu.is_some_and(|cpu| self.knows_cpu(cpu));
                if let Some(priority) = &waking.priority {
                    note_priority(&mut shared.tasks[slot], priority.bits(payload) as i16);
                }
                if shared.tasks[slot].comm == Comm::default() {
                    shared.tasks[slot].comm = comm();
                }
            }
        }
        let end = End { waker: Some(waker), ..End::seen(record.ts) };
        emit(&shared.tasks[slot], end, shared, sink);
        shared.tasks[slot].open = runnable;
        shared.tasks[slot].last_seen = record.ts;
    }

    /// A thread is switched in, and we did not have it on a run queue.
    fn end_state_with_no_waking(
        &mut self,
        slot: Slot,
        record: &Record,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        self.leave_other_cpu(slot, record.ts, shared, sink);
        let open = shared.tasks[slot].open;
        if open.early_waker.is_some() && open.holds(shared) {
            let woken_at_once = End { waker: open.early_waker, ..End::seen(open.since) };
            emit(&shared.tasks[slot], woken_at_once, shared, sink);
            shared.tasks[slot].open =
                OpenState::new(ThreadState::Runnable, open.since, Some(record.cpu));
        } else if self.has_seen_waking && open.holds(shared) && may_lack_early_waking(open, shared)
        {
            shared.tasks[slot].open = OpenState::unknown(open.since);
        }
        emit(&shared.tasks[slot], End::seen(record.ts), shared, sink);
    }

    /// The CPU's first switch, its first after a gap, or one that shows that some are missing.
    fn switch_from_unexpected(
        &mut self,
        switch: &Switch,
        record: &Record,
        payload: &[u8],
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        let index = usize::from(record.cpu);
        if index >= self.cpus.len() {
            self.cpus.resize(index + 1, UNKNOWN_CPU);
        }
        let prev = u32_at(payload, switch.fields.prev_pid) as i32;
        if let Some(caller) = self.caller_of_exec(record.cpu, prev, shared) {
            self.take_over_leader(caller, record, shared, sink);
            if self.cpus[index].tid == prev {
                return switch_out(self.cpus[index].slot, switch, record, payload, shared, sink);
            }
        }
        let next = u32_at(payload, switch.fields.next_pid) as i32;
        self.resume_cpu(record, next, shared, sink);
        if prev <= 0 {
            return;
        }
        let is_last = switch.states.state(u32_at(payload, switch.fields.prev_state)).is_none();
        if is_last && shared.tasks.find(prev).is_some_and(|thread| thread.is_freed) {
            return;
        }
        let comm = switch.fields.prev_comm.comm(payload);
        let slot = shared.tasks.living(prev, || comm, record.ts);
        self.leave_other_cpu(slot, record.ts, shared, sink);
        let open = shared.tasks[slot].open;
        // The thread has run unseen for some of its open state. If a gap lies in that state, the
        // time before the gap is still known. Otherwise all of the state is unknown.
        if open.holds(shared) {
            shared.tasks[slot].open = OpenState::unknown(open.since);
        }
        shared.tasks[slot].comm = comm;
        note_priority(&mut shared.tasks[slot], u32_at(payload, switch.fields.prev_prio) as i16);
        switch_out(slot, switch, record, payload, shared, sink);
    }

    /// A thread that turns up elsewhere has left the CPU that we thought was running it.
    fn leave_other_cpu(&mut self, slot: Slot, now: u64, shared: &mut Shared, sink: &mut dyn Sink) {
        let open = shared.tasks[slot].open;
        if let Some(cpu) = open.cpu.filter(|_| open.is_running()) {
            self.lose_cpu(cpu, now, shared, sink);
            // The thread is alive, even if it has begun to exit.
            shared.tasks[slot].ended_at = None;
        }
    }

    /// Records a gap. Every gap must come through here, because the CPUs that it covers are unknown
    /// from its start.
    pub fn add_gap(&mut self, gap: Gap, shared: &mut Shared, sink: &mut dyn Sink) {
        match gap.cpu {
            Some(cpu) => self.stop_cpu(cpu, gap.start, shared, sink),
            None => self.stop_every_cpu(gap.start, shared, sink),
        }
        emit_sums(&mut shared.tasks, sink);
        shared.coverage.add_gap(gap);
        sink.interval(&gap.into(), None, &shared.labels);
    }

    fn stop_every_cpu(&mut self, ts: u64, shared: &mut Shared, sink: &mut dyn Sink) {
        for cpu in 0..self.cpus.len() as u16 {
            self.stop_cpu(cpu, ts, shared, sink);
        }
    }

    /// From `ts` until its next switch, we don't know what the CPU runs.
    fn stop_cpu(&mut self, number: u16, ts: u64, shared: &mut Shared, sink: &mut dyn Sink) {
        let Some(cpu) = self.cpus.get_mut(usize::from(number)) else { return };
        let cpu = std::mem::replace(cpu, UNKNOWN_CPU);
        let end = End::unseen(ts.max(cpu.since));
        if cpu.tid == IDLE {
            emit_idle(number, cpu.since, end, shared, sink);
        } else if cpu.tid > 0 {
            emit(&shared.tasks[cpu.slot], end, shared, sink);
            let thread = &mut shared.tasks[cpu.slot];
            thread.open = OpenState::unknown(end.ts);
            // The last switch of an exiting thread may never be seen, so the thread ends here.
            if thread.has_exited {
                mark_ended(thread, end.ts);
            }
        }
    }

    /// Each CPU's present idle time, running thread or gap, up to now.
    pub fn unfinished_on_cpus(&self, shared: &Shared, sink: &mut dyn Sink) {
        let end = End::unseen(shared.now);
        for gap in self.open_gaps(shared) {
            emit_open_gap(gap, shared, sink);
        }
        for (number, cpu) in (0..).zip(&self.cpus) {
            if let Some(gap) = outages::gone_offline(number, *cpu, shared.now, shared)
                .or_else(|| self.filtered_tail(number, shared.now))
            {
                emit_open_gap(gap, shared, sink);
                if cpu.tid > 0 {
                    let mut last_seen = shared.tasks[cpu.slot].clone();
                    last_seen.open = OpenState::unknown(cpu.since);
                    emit(&last_seen, end, shared, sink);
                }
            } else if cpu.tid == IDLE {
                emit_idle(number, cpu.since, end, shared, sink);
            } else if cpu.tid > 0 {
                emit(&shared.tasks[cpu.slot], end, shared, sink);
            }
        }
    }

    /// The present state of each thread that is on no CPU, up to now.
    pub fn unfinished_off_cpus(&self, shared: &Shared, sink: &mut dyn Sink) {
        for thread in shared.tasks.threads() {
            if thread.ended_at.is_none() && !thread.open.is_running() {
                emit(thread, End::unseen(shared.now), shared, sink);
            }
        }
    }
}

/// Sets a thread's priority if none is known yet. A switch-in normally gives the priority, but a
/// starved thread is never switched in. A priority of 0 is ignored, because sources that omit the
/// field give 0.
fn note_priority(thread: &mut Thread, priority: i16) {
    thread.priority = thread.priority.or(Some(priority).filter(|&it| it != 0));
}

/// Whether a gap came so shortly before a sleep that it may hold the waking which was meant for it.
fn may_lack_early_waking(sleep: OpenState, shared: &Shared) -> bool {
    const EARLIEST_BY: u64 = 10 * MILLISECOND;
    !shared.coverage.is_unbroken(GROUP, sleep.since.saturating_sub(EARLIEST_BY))
}

pub fn emit_open_gap(gap: Gap, shared: &Shared, sink: &mut dyn Sink) {
    sink.interval(&Interval { is_whole: false, ..gap.into() }, None, &shared.labels);
}

/// Whether the CPU's later switches will be seen, as far as we know now.
fn can_see_cpu(record: &Record, shared: &Shared) -> bool {
    !shared.coverage.is_in_gap(record.cpu, record.ts)
        && !shared.coverage.is_off(GROUP, SWITCH_EVENT)
}

fn emit_idle(cpu: u16, since: u64, end: End, shared: &Shared, sink: &mut dyn Sink) {
    let interval = Interval { is_whole: end.is_seen, ..Interval::idle(cpu, since..end.ts) };
    sink.interval(&interval, None, &shared.labels);
}

fn switch_out(
    slot: Slot,
    switch: &Switch,
    record: &Record,
    payload: &[u8],
    shared: &mut Shared,
    sink: &mut dyn Sink,
) {
    emit(&shared.tasks[slot], End::seen(record.ts), shared, sink);
    let thread = &mut shared.tasks[slot];
    thread.last_seen = record.ts;
    match switch.states.state(u32_at(payload, switch.fields.prev_state)) {
        Some(state) if !thread.is_freed => {
            thread.departure = Some(Departure::new(record.cpu, state));
            let early_waker = thread.open.early_waker;
            thread.open =
                OpenState { early_waker, ..OpenState::new(state, record.ts, Some(record.cpu)) };
        }
        _ => mark_ended(thread, record.ts),
    }
}

#[inline(always)]
fn waker(waking: &Waking, record: &Record, payload: &[u8], shared: &mut Shared) -> Waker {
    let flags = waking.flags.and_then(|offset| payload.get(offset as usize)).copied().unwrap_or(0);
    shared.waking_flags |= flags;
    if flags & IN_INTERRUPT != 0 || record.tid == IDLE {
        Waker::Interrupt
    } else if record.tid > 0 {
        let slot = shared.tasks.mention(record.tid, record.ts);
        Waker::Thread(shared.tasks[slot].id)
    } else {
        Waker::Unknown
    }
}
