//! The states of one period that are no loss by themselves, or are simply waits for a CPU. They are most
//! of any trace, so each is only appended to a list, and names its thread by a slot.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::event::{MICROSECOND, ThreadState};
use crate::track::{
    Departure, Interval, IntervalKind, Labels, Sink, Slot, Step, Tasks, Thread, Waker,
};
use crate::why::times::{Time, length};

/// A time slice or a wait that is longer than this is listed by itself.
const LONG: u64 = 250 * MICROSECOND;

/// A stretch of one CPU's time.
#[derive(Clone)]
pub struct TimeSlice {
    pub time: Time,
    /// `None` while the CPU idles.
    pub slot: Option<Slot>,
}

/// A wait for a CPU.
pub struct Queued {
    pub time: Time,
    pub slot: Slot,
    /// The CPU on which the wait ended.
    pub cpu: Option<u16>,
    pub departure: Option<Departure>,
}

impl TimeSlice {
    fn ended_by(switch: &Step) -> Self {
        Self {
            time: switch.running_since..switch.ts,
            slot: Some(switch.running).filter(|&it| it != Step::NOBODY),
        }
    }
}

impl Queued {
    #[inline(always)]
    pub fn ended_by(switch: &Step) -> Option<Self> {
        let &Step { other: slot, cpu, departure, .. } = switch;
        let time = switch.other_since..switch.ts;
        (slot != Step::NOBODY).then_some(Self { time, slot, cpu: Some(cpu), departure })
    }
}

/// What the steps of one thread add up to, in a run of events.
pub struct Summed {
    pub slot: Slot,
    /// The last of them was no later than this.
    pub end: u64,
    pub runnable_ns: u64,
    pub has_slept: bool,
}

/// A sleep with no stack, or time that was not seen.
pub struct OffQueue {
    pub time: Time,
    pub slot: Slot,
    pub state: ThreadState,
    cpu: Option<u16>,
    waker: Option<Waker>,
}

#[derive(Default)]
pub struct Plain {
    /// These have the states that the scheduler's fast path has summed, in the order of their ends.
    steps: Vec<Step>,
    pub sums: Vec<Summed>,
    /// Those of the switches' waits that are long.
    pub long_waits: Vec<Queued>,
    /// These three have the other states. Time slices are by CPU, in order.
    time_slices: Vec<Vec<TimeSlice>>,
    pub queued: Vec<Queued>,
    pub off_queue: Vec<OffQueue>,
    /// So many of those have ended. Later events may yet show that one which is still going was no sleep.
    pub off_queue_ended: usize,
    /// The times in which the thread in a slot has something that needs a verdict.
    pub of_interest: Vec<(Slot, Time)>,
    /// The threads that have given up their slots in this period, in the order in which they did.
    pub forgotten: Vec<Thread>,
    /// For each of those slots, the places of its threads in `forgotten`.
    former_holders: FxHashMap<Slot, Vec<usize>>,
}

impl Plain {
    pub fn count(&self) -> usize {
        let time_slices: usize = self.time_slices.iter().map(Vec::len).sum();
        self.steps.len() + time_slices + self.queued.len() + self.off_queue.len()
    }

    pub fn clear(&mut self) {
        // A burst on one CPU of many must not hold memory for good.
        let most = 4 * self.count() / self.time_slices.len().max(1);
        for time_slices in &mut self.time_slices {
            time_slices.shrink_to(most.max(2 * time_slices.len()));
            time_slices.clear();
        }
        self.steps.clear();
        self.sums.clear();
        self.long_waits.clear();
        self.queued.clear();
        self.off_queue.clear();
        self.of_interest.clear();
        self.forgotten.clear();
        self.former_holders.clear();
    }

    pub fn add(&mut self, state: ThreadState, interval: &Interval, thread: &Thread) {
        let (time, slot, cpu) = (interval.start..interval.end, thread.slot, interval.cpu);
        match (state, cpu) {
            (ThreadState::Running, Some(cpu)) => self.add_time_slice(cpu, time, Some(slot)),
            (ThreadState::Runnable, _) => {
                self.queued.push(Queued { time, slot, cpu, departure: thread.departure });
            }
            _ => self.off_queue.push(OffQueue { time, slot, state, cpu, waker: interval.waker }),
        }
    }

    pub fn add_time_slice(&mut self, cpu: u16, time: Time, slot: Option<Slot>) {
        let cpu = usize::from(cpu);
        self.time_slices.resize_with(self.time_slices.len().max(cpu + 1), Vec::new);
        self.time_slices[cpu].push(TimeSlice { time, slot });
    }

    #[inline(never)]
    pub fn add_steps(&mut self, steps: &[Step]) {
        let first = self.steps.len();
        self.steps.extend_from_slice(steps);
        for (index, step) in steps.iter().enumerate() {
            if !step.is_waking() && step.ts - step.running_since.min(step.other_since) > LONG {
                self.note_long_states(first + index);
            }
        }
    }

    pub fn switches(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| !step.is_waking())
    }

    /// Lists a switch's time slice and wait where they can be found without a search, if they are long.
    #[inline(never)]
    fn note_long_states(&mut self, index: usize) {
        let step = &mut self.steps[index];
        let time_slice = TimeSlice::ended_by(step);
        if step.ts - step.other_since > LONG {
            self.long_waits.extend(Queued::ended_by(step));
        }
        if length(&time_slice.time) > LONG {
            step.running_since = step.ts;
            let cpu = step.cpu;
            self.add_time_slice(cpu, time_slice.time, time_slice.slot);
        }
    }

    /// Returns the time slice that a CPU was in at some time, if that was seen.
    pub fn time_slice_at(&self, cpu: u16, ts: u64) -> Option<TimeSlice> {
        let time_slices = self.time_slices.get(usize::from(cpu)).map_or(&[][..], Vec::as_slice);
        let listed = time_slices
            .get(time_slices.partition_point(|time_slice| time_slice.time.end <= ts))
            .cloned();
        let is_it = |time_slice: &TimeSlice| time_slice.time.start <= ts;
        listed.filter(is_it).or_else(|| {
            let later = &self.steps[self.steps.partition_point(|step| step.ts <= ts)..];
            let mut soon = later.iter().take_while(|step| step.ts - ts <= LONG);
            soon.find(|step| step.cpu == cpu && !step.is_waking())
                .map(TimeSlice::ended_by)
                .filter(is_it)
        })
    }

    /// The thread has ended, and its slot is about to be another's.
    pub fn forget(&mut self, thread: &Thread) {
        self.former_holders.entry(thread.slot).or_default().push(self.forgotten.len());
        self.forgotten.push(thread.clone());
    }

    /// Numbers the thread whose state in this slot ended at `end`. A thread that still has its slot has
    /// that as its number, and those in `forgotten` follow the last slot.
    #[inline(always)]
    pub fn number_of(&self, slot: Slot, end: u64, tasks: &Tasks) -> usize {
        if self.forgotten.is_empty() { slot.0 as usize } else { self.search(slot, end, tasks) }
    }

    #[inline(never)]
    fn search(&self, slot: Slot, end: u64, tasks: &Tasks) -> usize {
        let mut places = self.former_holders.get(&slot).into_iter().flatten();
        let former = places.find(|&&place| Some(end) <= self.forgotten[place].ended_at);
        former.map_or(slot.0 as usize, |place| tasks.slot_count() + place)
    }

    /// Returns every thread that has a number, in order. A free slot has a thread with the id 0.
    pub fn threads<'a>(&'a self, tasks: &'a Tasks) -> Vec<&'a Thread> {
        let slots = (0..tasks.slot_count() as u32).map(Slot);
        slots.map(|slot| &tasks[slot]).chain(&self.forgotten).collect()
    }

    /// Emits again the states of the threads that are wanted. `wanted` is indexed by a thread's number.
    /// A thread's states do not come in order. Unless `needs_all` holds of a thread, a summed state of it
    /// comes only if it touches a time of interest.
    pub fn emit(
        &self,
        wanted: &[Option<&Thread>],
        needs_all: impl Fn(&Thread) -> bool,
        tasks: &Tasks,
        labels: &Labels,
        sink: &mut impl Sink,
    ) {
        let mut emit = |slot, state, time: &Time, cpu, waker| {
            if let Some(thread) = wanted[self.number_of(slot, time.end, tasks)] {
                let interval = Interval::unfinished(IntervalKind::State(state), time.clone());
                sink.interval(&Interval { cpu, waker, ..interval }, Some(thread), labels);
            }
        };
        for (cpu, time_slices) in (0..).zip(&self.time_slices) {
            for (slot, time) in time_slices
                .iter()
                .filter_map(|time_slice| Some((time_slice.slot?, &time_slice.time)))
            {
                emit(slot, ThreadState::Running, time, Some(cpu), None);
            }
        }
        for Queued { time, slot, cpu, .. } in &self.queued {
            emit(*slot, ThreadState::Runnable, time, *cpu, None);
        }
        for OffQueue { time, slot, state, cpu, waker } in &self.off_queue {
            emit(*slot, *state, time, *cpu, *waker);
        }
        let mut interest = self.interest_by_slot(wanted, needs_all, tasks);
        let mut touches = |slot: Slot, start: u64, end: u64| {
            let Some(times) = interest.get_mut(slot.0 as usize) else { return false };
            while times.pop_if(|time| time.end < start).is_some() {}
            times.last().is_some_and(|time| time.start <= end)
        };
        let threads = self.threads(tasks);
        for step in &self.steps {
            let &Step { ts, running, running_since, other, other_since, cpu, .. } = step;
            if !step.is_waking() {
                if touches(running, running_since, ts) {
                    emit(running, ThreadState::Running, &(running_since..ts), Some(cpu), None);
                }
                if touches(other, other_since, ts) {
                    emit(other, ThreadState::Runnable, &(other_since..ts), Some(cpu), None);
                }
            } else if touches(other, other_since, ts) {
                let waker = match running {
                    Step::NOBODY => Waker::Interrupt,
                    slot => Waker::Thread(threads[self.number_of(slot, ts, tasks)].id),
                };
                let cpu = step.departure.map(|departure| departure.cpu);
                emit(other, ThreadState::Sleeping, &(other_since..ts), cpu, Some(waker));
            }
        }
    }

    /// Returns for each slot the times of interest, with the one that starts first at the end of the list.
    fn interest_by_slot(
        &self,
        wanted: &[Option<&Thread>],
        needs_all: impl Fn(&Thread) -> bool,
        tasks: &Tasks,
    ) -> Vec<Vec<Time>> {
        let mut by_slot = vec![Vec::new(); tasks.slot_count()];
        let whole = wanted.iter().flatten().filter(|thread| needs_all(thread));
        let whole = whole.map(|thread| (thread.slot, 0..u64::MAX));
        for (slot, time) in self.of_interest.iter().cloned().chain(whole) {
            by_slot[slot.0 as usize].push(time);
        }
        by_slot.iter_mut().for_each(|times| times.sort_unstable_by_key(|it| Reverse(it.start)));
        by_slot
    }

    pub fn emit_idle_time(&self, labels: &Labels, sink: &mut impl Sink) {
        for (cpu, time_slices) in (0..).zip(&self.time_slices) {
            for time_slice in time_slices.iter().filter(|time_slice| time_slice.slot.is_none()) {
                sink.interval(&Interval::idle(cpu, time_slice.time.clone()), None, labels);
            }
        }
        for step in self.switches().filter(|step| step.running == Step::NOBODY) {
            sink.interval(&Interval::idle(step.cpu, step.running_since..step.ts), None, labels);
        }
    }
}
