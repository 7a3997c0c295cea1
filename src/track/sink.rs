//! The trait through which trackers emit what they make of events.

use super::interval::{Interval, Sample};
use super::labels::Labels;
use super::tasks::{Departure, Slot, Sums, Thread};
use crate::event::{Record, StackSample};

/// Takes what the trackers make. An interval comes once its end is known, so intervals do not come in
/// the order of their starts. One thread's states do come in order.
///
/// A sink that returns true from `takes_sums` gets most switches and wakings in a cheaper form. Such an
/// event comes as one of the steps of a call of `summed`, in place of the event, its sample and its
/// intervals. The lengths of those intervals come later, added up for each thread, but before the
/// trackers return from the run of events.
pub trait Sink {
    /// Takes every event, before any tracker does.
    fn event(&mut self, _record: &Record) {}

    /// Takes an interval. `thread` is the thread that the interval belongs to.
    fn interval(&mut self, interval: &Interval, thread: Option<&Thread>, labels: &Labels);

    /// Takes a sample. `record` is the event that the sample came from.
    fn sample(
        &mut self,
        _sample: Sample,
        _record: &Record,
        _thread: Option<&Thread>,
        _labels: &Labels,
    ) {
    }

    /// A user stack comes some time after it was taken, and may follow the interval that it lies in.
    fn user_stack(&mut self, _sample: &StackSample, _thread: &Thread) {}

    /// Called when the thread table is full, just before this thread is removed and its slot is
    /// reused.
    fn forget_thread(&mut self, _thread: &Thread, _is_last_of_process: bool) {}

    /// Returns whether the sink accepts the summed form. The answer must be a constant, so that the
    /// fast path is compiled for just one case.
    #[inline(always)]
    fn takes_sums(&self) -> bool {
        false
    }

    /// Returns the earliest start that a state may have if it is to be summed. The answer must not
    /// change within a run of events.
    #[inline(always)]
    fn summed_from(&self) -> SummedFrom {
        SummedFrom::all(0)
    }

    /// Returns the length of the longest wait for a CPU that may be summed.
    #[inline(always)]
    fn longest_summed_wait_ns(&self) -> u64 {
        u64::MAX
    }

    /// The steps are in the order of their times. A waking among them ends a sleep that has no stack.
    fn summed(&mut self, _steps: &[Step]) {}

    fn running_sum(&mut self, _thread: &Thread, _cpu: u16, _ns: u64) {}

    /// Takes a thread's sleeps and its waits for a CPU.
    fn waiting_sums(&mut self, _thread: &Thread, _sums: &Sums) {}
}

#[derive(Clone, Copy)]
pub struct SummedFrom {
    pub states: u64,
    /// The earliest start for a run-queue wait. This is never earlier than `states`.
    pub waits_for_cpu: u64,
}

impl SummedFrom {
    #[inline(always)]
    pub fn all(ts: u64) -> Self {
        Self { states: ts, waits_for_cpu: ts }
    }

    #[inline(always)]
    pub fn later(self, other: Self) -> Self {
        Self {
            states: self.states.max(other.states),
            waits_for_cpu: self.waits_for_cpu.max(other.waits_for_cpu),
        }
    }
}

/// A switch or a waking whose intervals are summed.
#[derive(Clone, Copy, Default)]
pub struct Step {
    pub ts: u64,
    /// For a switch, the start of the time slice that it ends. For a waking, this is `u64::MAX`.
    pub running_since: u64,
    /// When the other thread's wait or sleep began.
    pub other_since: u64,
    /// The thread that a switch leaves, or that makes a waking. It is `NOBODY` for an idle CPU or an interrupt.
    pub running: Slot,
    /// The thread that is switched to, or woken. It is `NOBODY` if the CPU goes idle.
    pub other: Slot,
    /// How the other thread last left a CPU.
    pub departure: Option<Departure>,
    pub cpu: u16,
    pub schema: u16,
}

impl Step {
    pub const NOBODY: Slot = Slot(u32::MAX);

    #[inline(always)]
    pub fn waking(record: &Record, running: Slot, other: Slot, woken: &Thread) -> Self {
        let (&Record { ts, cpu, schema, .. }, departure) = (record, woken.departure);
        let (running_since, other_since) = (u64::MAX, woken.open.since);
        Self { ts, running_since, other_since, running, other, departure, cpu, schema }
    }

    #[inline(always)]
    pub fn is_waking(&self) -> bool {
        self.running_since == u64::MAX
    }
}

/// Gives everything to two sinks.
pub struct Both<'a, A, B>(pub &'a mut A, pub &'a mut B);

/// Writes the methods that only call the same method of both sinks.
macro_rules! to_both {
    ($($method:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[inline(always)]
        fn $method(&mut self, $($argument: $type),*) {
            self.0.$method($($argument),*);
            self.1.$method($($argument),*);
        }
    )*};
}

impl<A: Sink, B: Sink> Sink for Both<'_, A, B> {
    to_both! {
        event(record: &Record);
        interval(interval: &Interval, thread: Option<&Thread>, labels: &Labels);
        sample(sample: Sample, record: &Record, thread: Option<&Thread>, labels: &Labels);
        user_stack(sample: &StackSample, thread: &Thread);
        forget_thread(thread: &Thread, is_last_of_process: bool);
        summed(steps: &[Step]);
        running_sum(thread: &Thread, cpu: u16, ns: u64);
        waiting_sums(thread: &Thread, sums: &Sums);
    }

    #[inline(always)]
    fn takes_sums(&self) -> bool {
        self.0.takes_sums() && self.1.takes_sums()
    }

    #[inline(always)]
    fn summed_from(&self) -> SummedFrom {
        self.0.summed_from().later(self.1.summed_from())
    }

    #[inline(always)]
    fn longest_summed_wait_ns(&self) -> u64 {
        self.0.longest_summed_wait_ns().min(self.1.longest_summed_wait_ns())
    }
}

/// A sink that keeps nothing.
pub struct Nothing;

impl Sink for Nothing {
    #[inline(always)]
    fn interval(&mut self, _: &Interval, _: Option<&Thread>, _: &Labels) {}

    #[inline(always)]
    fn takes_sums(&self) -> bool {
        true
    }
}
