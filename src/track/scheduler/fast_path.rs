//! The fast path for switches and wakings, which are most of any trace.
//!
//! An event takes this path if its threads are known, it follows from the events before it, and no gap
//! is near it. The loop then has the effect that the general code would have, but writes only the fields
//! that change. At any other event it stops, having changed nothing, and the general code takes that event.
//!
//! All that must be true of a thread is checked once, when it is *enrolled*, and the loop then tests only
//! that one flag. The general code gives a thread a new [`OpenState`](super::OpenState), which is not
//! enrolled, or calls `OpenState::disenrol`.
//!
//! A sink that only adds intervals up can say so. The loop then adds a thread's intervals to the
//! thread's own [`Sums`], which [`emit_sums`] gives to the sink when a run of events ends. It also notes
//! each event as a [`Step`], and the sink gets those many at a time. So the loop never calls the sink,
//! and all that it needs stays in registers.

use super::fields::{Fields, StateBits};
use super::outages::LONGEST_STOP;
use super::{Cpu, GROUP, IDLE, Scheduler};
use crate::event::sched::{IN_INTERRUPT, ThreadBytes};
use crate::event::{Batch, Record, Row, Rows, ThreadState};
use crate::track::interval::{Interval, Sample, Waker};
use crate::track::labels::Labels;
use crate::track::sink::{Sink, Step, SummedFrom};
use crate::track::tasks::{Cache, Departure, Slot, Sums, Tasks, Thread};
use crate::track::tracker::Shared;

/// This many steps fit the processor's nearest cache, with room to spare.
const STEPS_AT_ONCE: usize = 128;

/// Where the events of one schema hold what the fast path reads.
#[derive(Clone, Copy)]
pub enum FastLayout {
    Switch {
        prev_pid: u32,
        prev_state: u32,
        /// The offset of the next thread's `ThreadBytes`.
        next: u32,
        states: StateBits,
    },
    Waking {
        tid: u32,
        flags: u32,
        /// This is 0 if the schema has no flags, so that the byte which is read in their place is
        /// ignored.
        flags_mask: u8,
    },
    /// The events of this schema always take the general path.
    None,
}

impl FastLayout {
    pub fn of(fields: &Fields) -> Self {
        match fields {
            Fields::Switch(switch) => {
                let (prev_pid, prev_state) = (switch.fields.prev_pid, switch.fields.prev_state);
                let next = switch.fields.next().together_at;
                if [prev_pid, prev_state, next].contains(&u32::MAX) {
                    return Self::None;
                }
                Self::Switch { prev_pid, prev_state, next, states: switch.states }
            }
            Fields::Waking(waking) => Self::Waking {
                tid: waking.tid,
                flags: waking.flags.unwrap_or(0),
                flags_mask: if waking.flags.is_some() { u8::MAX } else { 0 },
            },
            Fields::Other(_) => Self::None,
        }
    }
}

/// What the loop works on.
struct Loop<'a, S> {
    cpus: &'a mut [Cpu],
    threads: &'a mut [Thread],
    cache: &'a Cache,
    enrolled: &'a mut Vec<Slot>,
    labels: &'a Labels,
    waking_flags: u8,
    sink: &'a mut S,
    /// The fast path handles a state only if it began at these times or later.
    from: SummedFrom,
    longest_wait_ns: u64,
}

impl Scheduler {
    /// Gives `take` one event after another, for as long as it takes them. Returns the rest.
    #[inline(always)]
    fn run_loop<'a, E, S: Sink>(
        &mut self,
        (mut events, start): (&'a [E], u64),
        shared: &mut Shared,
        sink: &mut S,
        take: impl Fn(&mut Loop<S>, &E, &mut Step) -> Option<()>,
    ) -> &'a [E] {
        let seen_from = shared.coverage.unbroken_since(GROUP).filter(|&from| from <= start);
        let Some(seen_from) = seen_from else { return events };
        let from = sink.summed_from().later(SummedFrom::all(seen_from));
        let longest_wait_ns = sink.longest_summed_wait_ns();
        let ((threads, cache, enrolled), labels) = (shared.tasks.parts(), &shared.labels);
        let (cpus, waking_flags) = (&mut self.cpus[..], shared.waking_flags);
        let mut state = Loop {
            cpus,
            threads,
            cache,
            enrolled,
            labels,
            waking_flags,
            sink,
            from,
            longest_wait_ns,
        };
        self.steps.resize(STEPS_AT_ONCE, Step::default());
        loop {
            let mut count = 0;
            for (event, step) in events.iter().zip(&mut self.steps) {
                if take(&mut state, event, step).is_none() {
                    break;
                }
                count += 1;
            }
            if state.sink.takes_sums() && count > 0 {
                state.sink.summed(&self.steps[..count]);
            }
            events = &events[count..];
            if count < STEPS_AT_ONCE {
                shared.waking_flags = state.waking_flags;
                return events;
            }
        }
    }

    /// Takes records for as long as they fit the fast path, and returns the rest. `layouts` is by schema.
    #[inline(never)]
    pub fn take_records<'a, S: Sink>(
        &mut self,
        records: &'a [Record],
        batch: &Batch,
        layouts: &[FastLayout],
        shared: &mut Shared,
        sink: &mut S,
    ) -> &'a [Record] {
        // The general path must handle the first waking, from which it learns to ignore
        // `sched_wakeup`.
        let (takes_wakings, payloads) = (self.has_seen_waking, batch.payloads.bytes());
        let start = records.first().map_or(0, |first| first.ts);
        self.run_loop(
            (records, start),
            shared,
            sink,
            #[inline(always)]
            |state, record, step| match layouts[usize::from(record.schema)] {
                FastLayout::Switch { prev_pid, prev_state, next, ref states } => {
                    let tid = i32::from_le_bytes(*bytes_at(payloads, record, prev_pid)?);
                    let bits = u32::from_le_bytes(*bytes_at(payloads, record, prev_state)?);
                    let next = ThreadBytes::at(bytes_at::<24>(payloads, record, next)?, 0)?;
                    state.switch(record, tid, states.state(bits), &next, step)
                }
                FastLayout::Waking { tid, flags, flags_mask } if takes_wakings => {
                    let [flags] = bytes_at(payloads, record, flags)?;
                    let tid = i32::from_le_bytes(*bytes_at(payloads, record, tid)?);
                    state.wake(record, tid, flags & flags_mask, step)
                }
                _ => None,
            },
        )
    }

    /// Like `take_records`, for rows up to and including the time `until`.
    #[inline(never)]
    pub fn take_rows<'a, S: Sink>(
        &mut self,
        (list, until): (&'a [Row], u64),
        rows: &Rows,
        layouts: &[FastLayout],
        shared: &mut Shared,
        sink: &mut S,
    ) -> &'a [Row] {
        let [switch, waking] = rows.templates.each_ref().map(|it| it.as_ref().map(|it| it.schema));
        let layout_of = |schema: u16| Some((schema, layouts[usize::from(schema)]));
        let Some((switch, FastLayout::Switch { states, .. })) = switch.and_then(layout_of) else {
            return list;
        };
        let is_fast =
            |&schema: &u16| matches!(layouts[usize::from(schema)], FastLayout::Waking { .. });
        let waking = waking.filter(is_fast).filter(|_| self.has_seen_waking);
        let (start, threads) = (list.first().map_or(0, |first| first.ts), &rows.threads[..]);
        self.run_loop(
            (list, start),
            shared,
            sink,
            #[inline(always)]
            move |state, row, step| {
                let tid = threads.get(usize::from(row.running)).filter(|_| row.ts <= until)?.tid();
                let other = threads.get(usize::from(row.other))?;
                let record = Record { tid, cpu: row.cpu(), ..Record::placeholder(row.ts) };
                if row.is_waking() {
                    state.wake(
                        &Record { schema: waking?, ..record },
                        other.tid(),
                        row.flags(),
                        step,
                    )
                } else {
                    let record = Record { schema: switch, ..record };
                    state.switch(&record, tid, states.state(row.state()), other, step)
                }
            },
        )
    }
}

/// A source gives no record that is shorter than its schema, so only the end of `payloads` is checked for.
#[inline(always)]
fn bytes_at<'a, const N: usize>(
    payloads: &'a [u8],
    record: &Record,
    at: u32,
) -> Option<&'a [u8; N]> {
    let start = (record.offset as usize).wrapping_add(at as usize);
    payloads.get(start..start.wrapping_add(N))?.first_chunk()
}

impl<S: Sink> Loop<'_, S> {
    /// `state` is the one that the switch leaves `prev` in, or `None` if that thread has ended.
    #[inline(always)]
    fn switch(
        &mut self,
        record: &Record,
        prev: i32,
        state: Option<ThreadState>,
        next: &ThreadBytes,
        step: &mut Step,
    ) -> Option<()> {
        let Self { threads, enrolled, labels, sink, from, .. } = self;
        let (ts, cpu) = (record.ts, self.cpus.get_mut(usize::from(record.cpu))?);
        let ran_ns = ts.wrapping_sub(cpu.since);
        (cpu.tid == prev && ran_ns <= LONGEST_STOP).then_some(())?;
        (step.ts, step.running_since, step.cpu, step.schema) =
            (ts, cpu.since, record.cpu, record.schema);
        let mut next_slot = Step::NOBODY;
        if next.tid() == IDLE {
            step.other_since = ts;
        } else {
            next_slot = self.cache.find(next.tid())?;
            let thread = threads.get_mut(next_slot.0 as usize)?;
            thread.enrol(ThreadState::Runnable, from, enrolled)?;
            (!sink.takes_sums() || ts - thread.open.since <= self.longest_wait_ns).then_some(())?;
            (step.other_since, step.departure) = (thread.open.since, thread.departure);
        }
        step.other = next_slot;

        if prev > IDLE {
            let (state, thread) = (state?, threads.get_mut(cpu.slot.0 as usize)?);
            thread.enrol(ThreadState::Running, from, enrolled)?;
            step.running = cpu.slot;
            if sink.takes_sums() {
                if thread.sums.cpu != record.cpu {
                    move_sums(thread, record.cpu, *sink);
                }
                thread.sums.running_ns += ran_ns;
            } else {
                emit_event(*sink, record, Sample::Switch, labels);
                emit_state(*sink, ThreadState::Running, thread, ts, None, labels);
            }
            (thread.open.state, thread.open.since, thread.last_seen) = (state, ts, ts);
            thread.departure = Some(Departure::new(record.cpu, state));
        } else {
            (prev == IDLE).then_some(())?;
            step.running = Step::NOBODY;
            if !sink.takes_sums() {
                emit_event(*sink, record, Sample::Switch, labels);
                sink.interval(&Interval::idle(record.cpu, cpu.since..ts), None, labels);
            }
        }

        *cpu = Cpu { tid: next.tid(), slot: Slot::default(), since: ts };
        if let Some(thread) = threads.get_mut(next_slot.0 as usize) {
            cpu.slot = next_slot;
            (thread.comm, thread.last_seen, thread.open.cpu) = (next.comm(), ts, Some(record.cpu));
            if sink.takes_sums() {
                thread.sums.add_wait(ts - thread.open.since);
            } else {
                emit_state(*sink, ThreadState::Runnable, thread, ts, None, labels);
            }
            (thread.open.state, thread.open.since) = (ThreadState::Running, ts);
            thread.priority = Some(next.prio() as i16);
        }
        Some(())
    }

    #[inline(always)]
    fn wake(&mut self, record: &Record, tid: i32, flags: u8, step: &mut Step) -> Option<()> {
        let Self { threads, enrolled, labels, sink, from, .. } = self;
        let (ts, cpu) = (record.ts, self.cpus.get(usize::from(record.cpu))?);
        let slot = self.cache.find(tid)?;
        threads.get_mut(slot.0 as usize)?.enrol(ThreadState::Sleeping, from, enrolled)?;
        let (mut waker_slot, mut waker) = (Step::NOBODY, Waker::Interrupt);
        if flags & IN_INTERRUPT == 0 && record.tid != IDLE {
            (record.tid == cpu.tid && cpu.tid > IDLE).then_some(())?;
            let thread = threads.get_mut(cpu.slot.0 as usize)?;
            (thread.last_seen, waker_slot, waker) = (ts, cpu.slot, Waker::Thread(thread.id));
        }
        self.waking_flags |= flags;

        let thread = &mut threads[slot.0 as usize];
        if sink.takes_sums() {
            thread.sums.sleeping_ns += ts - thread.open.since;
            *step = Step::waking(record, waker_slot, slot, thread);
        } else {
            emit_event(*sink, record, Sample::Waking, labels);
            emit_state(*sink, ThreadState::Sleeping, thread, ts, Some(waker), labels);
        }
        (thread.open.state, thread.open.since, thread.last_seen) = (ThreadState::Runnable, ts, ts);
        Some(())
    }
}

#[inline(always)]
fn emit_event(sink: &mut impl Sink, record: &Record, sample: Sample, labels: &Labels) {
    sink.event(record);
    sink.sample(sample, record, None, labels);
}

#[inline(always)]
fn emit_state(
    sink: &mut impl Sink,
    state: ThreadState,
    thread: &Thread,
    end: u64,
    waker: Option<Waker>,
    labels: &Labels,
) {
    sink.interval(&Interval::whole_state(state, thread, end, waker), Some(thread), labels);
}

/// Emits the running time that has been summed so far, and starts a sum for another CPU. A thread's
/// sums hold its running time on one CPU only.
#[inline(never)]
fn move_sums(thread: &mut Thread, cpu: u16, sink: &mut impl Sink) {
    if thread.sums.running_ns > 0 {
        sink.running_sum(thread, thread.sums.cpu, thread.sums.running_ns);
    }
    (thread.sums.cpu, thread.sums.running_ns) = (cpu, 0);
}

impl Thread {
    /// Returns `None` unless the thread is in this state and is enrolled, or can be.
    #[inline(always)]
    fn enrol(&mut self, state: ThreadState, from: &SummedFrom, list: &mut Vec<Slot>) -> Option<()> {
        (self.open.state == state).then_some(())?;
        let from = || if state == ThreadState::Runnable { from.waits_for_cpu } else { from.states };
        (self.open.is_enrolled || self.enrol_anew(from(), list)).then_some(())
    }

    #[cold]
    #[inline(never)]
    fn enrol_anew(&mut self, from: u64, list: &mut Vec<Slot>) -> bool {
        let open = &mut self.open;
        // A thread that has ended is in no known state, so it never comes here.
        let is_plain = !open.is_in_doubt && open.early_waker.is_none() && open.stack.is_none();
        open.is_enrolled = open.has_start && open.since >= from && is_plain && !self.is_freed;
        if open.is_enrolled {
            list.push(self.slot);
        }
        open.is_enrolled
    }
}

/// Gives the sink what has been summed, and disenrols every thread. This must be called before
/// anything reads the sink's figures. It must also be called whenever an open state may no longer
/// qualify for the fast path.
pub fn emit_sums<S: Sink + ?Sized>(tasks: &mut Tasks, sink: &mut S) {
    while let Some(slot) = tasks.enrolled.pop() {
        let thread = &mut tasks[slot];
        thread.open.disenrol();
        let sums = thread.sums;
        thread.sums = Sums { cpu: sums.cpu, ..Sums::default() };
        if sums.running_ns > 0 {
            sink.running_sum(thread, sums.cpu, sums.running_ns);
        }
        if sums.wait_count > 0 || sums.sleeping_ns > 0 {
            sink.waiting_sums(thread, &sums);
        }
    }
}
