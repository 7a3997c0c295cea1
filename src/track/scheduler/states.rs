//! The state that a thread is in, and the intervals that the state becomes when it ends.
//!
//! Announcing a gap does not touch the threads that are asleep or waiting. Instead, `Coverage` is
//! consulted when a state ends. So a gap costs the same however many threads there are, and a gap
//! may be announced late.

use super::GROUP;
use crate::event::{SECOND, ThreadState};
use crate::track::interval::{Interval, IntervalKind, Waker};
use crate::track::sink::Sink;
use crate::track::stacks::StackId;
use crate::track::tasks::{Slot, Thread};
use crate::track::tracker::Shared;

/// The state that the last event left a thread in. A gap since then makes it unreliable.
#[derive(Clone, Copy, Debug)]
pub struct OpenState {
    pub state: ThreadState,
    /// 0 stands for the start of the trace.
    pub since: u64,
    pub cpu: Option<u16>,
    /// False if the thread was found in this state, having entered it earlier.
    pub has_start: bool,
    /// A waking made the thread runnable, but the thread may have been running on a CPU that we
    /// could not see. Only a switch-in confirms that it waited.
    pub is_in_doubt: bool,
    /// Who woke the thread while it was still running. If the thread then sleeps and runs again
    /// with no other waking, this waking was meant for that sleep. The thread was then runnable
    /// throughout.
    pub early_waker: Option<Waker>,
    /// The kernel stack in which the thread waits.
    pub stack: Option<StackId>,
    /// Whether the fast path has checked that it may take the event which ends this state.
    pub(super) is_enrolled: bool,
}

impl OpenState {
    #[inline(always)]
    pub fn new(state: ThreadState, since: u64, cpu: Option<u16>) -> Self {
        Self {
            state,
            since,
            cpu,
            has_start: true,
            is_in_doubt: false,
            early_waker: None,
            stack: None,
            is_enrolled: false,
        }
    }

    /// Must be called when anything but the fast path changes a state without replacing it.
    pub fn disenrol(&mut self) {
        self.is_enrolled = false;
    }

    pub fn unknown(since: u64) -> Self {
        Self { has_start: false, ..Self::new(ThreadState::Unknown, since, None) }
    }

    #[inline(always)]
    pub fn is_running(&self) -> bool {
        self.state == ThreadState::Running
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.state, ThreadState::Sleeping | ThreadState::Blocked | ThreadState::Stopped)
    }

    /// Returns whether a sleep may really be a run-queue wait, because the thread was woken just
    /// before it left its CPU. Only the end of the sleep settles that. After one second, it is
    /// taken to be a real sleep.
    pub fn is_waking_in_doubt(&self, now: u64) -> bool {
        self.is_waiting() && self.early_waker.is_some() && now.saturating_sub(self.since) < SECOND
    }

    /// Whether the thread can be trusted to be in this state still.
    #[inline(always)]
    pub fn holds(&self, shared: &Shared) -> bool {
        self.is_running() || shared.coverage.is_unbroken(GROUP, self.since)
    }
}

impl Default for OpenState {
    fn default() -> Self {
        Self::unknown(0)
    }
}

/// How a state came to an end.
#[derive(Clone, Copy)]
pub struct End {
    pub ts: u64,
    pub waker: Option<Waker>,
    /// False if we only stopped looking.
    pub is_seen: bool,
}

impl End {
    #[inline(always)]
    pub fn seen(ts: u64) -> Self {
        Self { ts, waker: None, is_seen: true }
    }

    pub fn unseen(ts: u64) -> Self {
        Self { ts, waker: None, is_seen: false }
    }
}

/// Emits the thread's open state, up to `end`. The caller must then set the thread's next state.
pub fn emit(thread: &Thread, end: End, shared: &Shared, sink: &mut dyn Sink) {
    let open = &thread.open;
    if open.has_start && end.is_seen && open.holds(shared) {
        let interval = Interval::whole_state(open.state, thread, end.ts, end.waker);
        sink.interval(&interval, Some(thread), &shared.labels);
    } else {
        emit_in_parts(thread, end, shared, sink);
    }
}

/// Emits the open state as far as it was seen, and the rest of the time as unknown.
fn emit_in_parts(thread: &Thread, end: End, shared: &Shared, sink: &mut dyn Sink) {
    let open = &thread.open;
    let start = open.since.max(shared.start).min(end.ts);
    let unbroken_until =
        shared.coverage.first_break(GROUP, start).map_or(end.ts, |ts| ts.min(end.ts));
    let seen_until = match open.state {
        ThreadState::Running => end.ts,
        ThreadState::Unknown => start,
        _ if open.is_in_doubt => start,
        ThreadState::Sleeping | ThreadState::Blocked | ThreadState::Stopped
            // A gap hides the end of the sleep, which alone could have shown whether the early
            // waking was meant for it.
            if open.is_waking_in_doubt(unbroken_until) && !open.holds(shared) => start,
        _ => unbroken_until,
    };
    let parts = [
        (open.state, start..seen_until, open.cpu),
        (ThreadState::Unknown, seen_until..end.ts, None),
    ];
    for (state, time, cpu) in parts.into_iter().filter(|(_, time, _)| !time.is_empty()) {
        let interval = Interval {
            kind: IntervalKind::State(state),
            start: time.start,
            end: time.end,
            thread: Some(thread.id),
            cpu,
            waker: end.waker.filter(|_| time.end == end.ts),
            stack: open.stack.filter(|_| state != ThreadState::Unknown),
            is_whole: false,
        };
        sink.interval(&interval, Some(thread), &shared.labels);
    }
}

/// Ends the life of a thread that is on no CPU, if it has not ended yet.
pub fn end_life(slot: Slot, ts: u64, shared: &mut Shared, sink: &mut dyn Sink) {
    if shared.tasks[slot].ended_at.is_none() {
        let ts = ts.max(shared.tasks[slot].open.since);
        emit(&shared.tasks[slot], End::unseen(ts), shared, sink);
        mark_ended(&mut shared.tasks[slot], ts);
    }
}

/// Marks the thread as ended. The caller must already have emitted its states up to `ts`.
pub fn mark_ended(thread: &mut Thread, ts: u64) {
    thread.open = OpenState::unknown(ts);
    thread.has_exited = true;
    thread.ended_at = Some(ts);
}

/// Takes a state that /proc or an earlier part of the run gives for this time. If no event has
/// touched the thread since we could last see, it has been in that state ever since.
pub fn assume(slot: Slot, state: ThreadState, shared: &mut Shared, sink: &mut dyn Sink) {
    let thread = &shared.tasks[slot];
    let is_known = thread.open.state != ThreadState::Unknown && thread.open.holds(shared);
    if is_known || thread.ended_at.is_some() {
        return;
    }
    let Some(seen_from) = shared.coverage.unbroken_since(GROUP) else { return };
    if seen_from > shared.now {
        return;
    }
    let since = seen_from.max(thread.open.since).max(shared.start);
    emit(thread, End::unseen(since), shared, sink);
    shared.tasks[slot].open = OpenState { has_start: false, ..OpenState::new(state, since, None) };
}
