//! What a tracker is, and what it is given to work with.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::android::{AndroidSigns, CallSlices, Drawings};
use super::clusters::Changes;
use super::coverage::{Coverage, GroupId};
use super::interval::{Interval, IntervalKind, Sample};
use super::labels::Labels;
use super::names::NameId;
use super::sink::Sink;
use super::tasks::{Slot, TaskId, Tasks};
use crate::event::{Event, EventGroup, Record, SideEvent, System};
use crate::ftrace::Schema;

/// Turns the events of one subject into intervals and samples. It is cloned for each checkpoint.
pub trait Tracker: Clone + Default + Send + Sync + 'static {
    /// Where the fields of one of the tracker's events lie, and what the event means to the
    /// tracker.
    type Fields: Clone + Send + Sync;

    const EVENTS: &'static [EventGroup];

    /// Whether anything that it makes of its events can help to explain a wait.
    const IS_EVIDENCE: bool = true;

    /// Called once for each layout of an event that it has declared. `None` declines the layout.
    fn bind(schema: &Schema, labels: &mut Labels) -> Option<Self::Fields>;

    fn event(&mut self, fields: &Self::Fields, event: Event, context: &mut Context);

    /// Handles a side event. The scheduler has already seen it.
    fn side_event(&mut self, _event: &SideEvent, _shared: &mut Shared, _sink: &mut dyn Sink) {}

    /// Emits what it has held back to see what came next, and need hold no longer. This is called at
    /// least once for each batch.
    fn release(&mut self, _shared: &Shared, _sink: &mut dyn Sink) {}

    /// Returns the side event that restores this tracker's state in a recording that starts now. It
    /// is written after the threads and their states.
    fn preamble(&self, _shared: &Shared) -> Option<SideEvent> {
        None
    }

    /// Emits what has begun and not ended, with [`Shared::unfinished`].
    fn unfinished(&self, _shared: &Shared, _sink: &mut dyn Sink) {}

    /// The cgroups with these paths are gone, and their places in `Labels` will be given to others.
    fn forget_cgroups(&mut self, _paths: &FxHashSet<&str>, _shared: &mut Shared) {}

    /// Returns about how many intervals the tracker holds open. Only a tracker that can hold far
    /// more of them than there are threads needs to implement this.
    fn open_count(&self) -> usize {
        0
    }
}

/// The state that all trackers share.
#[derive(Clone)]
pub struct Shared {
    /// The `common_flags` of all wakings so far, ORed together.
    pub waking_flags: u8,
    pub has_user_stacks: bool,
    /// The first time seen, or 0.
    pub start: u64,
    pub now: u64,
    pub system: System,
    /// The online CPUs in ascending order, or `None` if the source does not list them.
    pub online_cpus: Option<Vec<u16>>,
    /// The cgroups that the kernel's files have shown, and have not shown to be removed.
    pub existing_cgroups: FxHashSet<NameId>,
    pub tasks: Tasks,
    pub coverage: Coverage,
    pub labels: Labels,
    pub android: AndroidSigns,
    pub drawings: Drawings,
    pub call_slices: CallSlices,
    /// By CPU.
    pub frequencies: Vec<Changes>,
}

impl Shared {
    /// Emits a complete interval whose end is not the current event.
    pub fn interval_of(
        &self,
        thread: TaskId,
        kind: IntervalKind,
        time: Range<u64>,
        sink: &mut dyn Sink,
    ) {
        let interval =
            Interval { thread: Some(thread), is_whole: true, ..Interval::unfinished(kind, time) };
        sink.interval(&interval, self.tasks.find_unless_reused(thread), &self.labels);
    }

    /// Emits something that is still going, unless its thread has ended.
    pub fn unfinished(&self, kind: IntervalKind, start: u64, owner: Owner, sink: &mut dyn Sink) {
        let thread = match owner {
            Owner::Thread(id) => match self.tasks.find_living(id) {
                None => return,
                living => living,
            },
            Owner::Idle(_) | Owner::Nobody => None,
        };
        let interval = Interval {
            thread: thread.map(|it| it.id),
            ..Interval::unfinished(kind, start..self.now)
        };
        sink.interval(&interval, thread, &self.labels);
    }
}

/// Whom a begin event belongs to. It is paired only with an end event of the same owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Thread(TaskId),
    /// The idle task of this CPU. Every idle task has tid 0, and an interrupt can begin an interval
    /// in any of them.
    Idle(u16),
    Nobody,
}

/// Given to a tracker with each event.
pub struct Context<'a> {
    pub shared: &'a mut Shared,
    pub record: &'a Record,
    /// The group in which the tracker declared this event.
    pub group: GroupId,
    pub sink: &'a mut dyn Sink,
    /// The event's own thread, once it has been looked up.
    own_thread: Option<Slot>,
}

impl<'a> Context<'a> {
    pub fn new(
        shared: &'a mut Shared,
        record: &'a Record,
        group: GroupId,
        sink: &'a mut dyn Sink,
    ) -> Self {
        Self { shared, record, group, sink, own_thread: None }
    }

    /// The thread that has this id now.
    pub fn thread(&mut self, tid: i32) -> Option<Slot> {
        (tid > 0).then(|| self.shared.tasks.mention(tid, self.record.ts))
    }

    /// The thread in which the event happened.
    #[inline]
    pub fn own_thread(&mut self) -> Option<Slot> {
        if self.own_thread.is_none() {
            self.own_thread = self.thread(self.record.tid);
        }
        self.own_thread
    }

    /// Puts the thread in the process `pid`, if its process is not yet known.
    pub fn learn_process(&mut self, thread: Slot, pid: i32) {
        if self.shared.tasks[thread].process.is_none() && pid > 0 {
            self.shared.tasks.join_if_possible(thread, pid, self.record.ts);
        }
    }

    /// Returns the owner of the current event, or `None` if the trace does not say which thread it
    /// happened in.
    pub fn owner(&mut self) -> Option<Owner> {
        match self.own_thread() {
            Some(slot) => Some(Owner::Thread(self.shared.tasks[slot].id)),
            None => (self.record.tid == 0).then_some(Owner::Idle(self.record.cpu)),
        }
    }

    /// Emits an interval of the event's own thread, which the event ends.
    pub fn interval(&mut self, kind: IntervalKind, start: u64) {
        let thread = self.own_thread();
        self.interval_of(thread, kind, start);
    }

    pub fn interval_of(&mut self, thread: Option<Slot>, kind: IntervalKind, start: u64) {
        let thread = thread.map(|slot| &self.shared.tasks[slot]);
        let interval = Interval {
            kind,
            start,
            end: self.record.ts,
            thread: thread.map(|thread| thread.id),
            cpu: Some(self.record.cpu),
            waker: None,
            stack: None,
            is_whole: true,
        };
        self.sink.interval(&interval, thread, &self.shared.labels);
    }

    pub fn sample(&mut self, sample: Sample, thread: Option<Slot>) {
        let thread = thread.map(|slot| &self.shared.tasks[slot]);
        self.sink.sample(sample, self.record, thread, &self.shared.labels);
    }
}

/// A tracker of any type, with the fields that it has bound.
pub trait AnyTracker: Send + Sync {
    fn groups(&self) -> &'static [EventGroup];
    fn is_evidence(&self) -> bool;
    /// Returns the number to give to `event` with each event of this layout.
    fn bind(&mut self, schema: &Schema, labels: &mut Labels) -> Option<usize>;
    fn event(&mut self, binding: usize, event: Event, context: &mut Context);
    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, sink: &mut dyn Sink);
    fn release(&mut self, shared: &Shared, sink: &mut dyn Sink);
    fn preamble(&self, shared: &Shared) -> Option<SideEvent>;
    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink);
    fn forget_cgroups(&mut self, paths: &FxHashSet<&str>, shared: &mut Shared);
    fn open_count(&self) -> usize;
    fn boxed_clone(&self) -> Box<dyn AnyTracker>;
}

#[derive(Clone)]
struct Bound<T: Tracker> {
    tracker: T,
    bindings: Vec<T::Fields>,
}

pub fn boxed<T: Tracker>() -> Box<dyn AnyTracker> {
    Box::new(Bound { tracker: T::default(), bindings: Vec::new() })
}

impl<T: Tracker> AnyTracker for Bound<T> {
    fn groups(&self) -> &'static [EventGroup] {
        T::EVENTS
    }

    fn is_evidence(&self) -> bool {
        T::IS_EVIDENCE
    }

    fn bind(&mut self, schema: &Schema, labels: &mut Labels) -> Option<usize> {
        self.bindings.push(T::bind(schema, labels)?);
        Some(self.bindings.len() - 1)
    }

    fn event(&mut self, binding: usize, event: Event, context: &mut Context) {
        self.tracker.event(&self.bindings[binding], event, context);
    }

    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, sink: &mut dyn Sink) {
        self.tracker.side_event(event, shared, sink);
    }

    fn release(&mut self, shared: &Shared, sink: &mut dyn Sink) {
        self.tracker.release(shared, sink);
    }

    fn preamble(&self, shared: &Shared) -> Option<SideEvent> {
        self.tracker.preamble(shared)
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        self.tracker.unfinished(shared, sink);
    }

    fn forget_cgroups(&mut self, paths: &FxHashSet<&str>, shared: &mut Shared) {
        self.tracker.forget_cgroups(paths, shared);
    }

    fn open_count(&self) -> usize {
        self.tracker.open_count()
    }

    fn boxed_clone(&self) -> Box<dyn AnyTracker> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn AnyTracker> {
    fn clone(&self) -> Self {
        self.boxed_clone()
    }
}
