//! Gives each wait the kernel stack that it is in.

use std::sync::Arc;

use super::interval::Sample;
use super::labels::Labels;
use super::sink::Sink;
use super::stacks::StackId;
use super::tasks::Thread;
use super::tracker::{Context, Shared, Tracker};
use crate::event::sched::BLOCKED_REASON;
use crate::event::{Event, EventGroup, SideEvent, WaitSample};
use crate::ftrace::{Field, Schema, stack};

/// No unwinder gives more.
const MAX_FRAMES: usize = 128;

#[derive(Clone, Default)]
pub struct WaitStacks;

#[derive(Clone)]
pub enum Fields {
    /// `sched_blocked_reason`. From Android's kernel, the caller is one function. In our own
    /// recordings, the caller's name is a whole stack. A recorder that has no symbols may leave the
    /// caller out.
    BlockedReason { tid: Field, caller: Option<Field>, io_wait: Option<Field> },
    /// A `kernel_stack` event that follows a switch, as `trace-cmd record -T` writes.
    KernelStack { callers: Field },
}

impl Tracker for WaitStacks {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[EventGroup {
        name: "blocked functions",
        events: &["sched/sched_blocked_reason"],
        needed: 0,
        also_subscribed: &["ftrace/kernel_stack"],
        if_missing: "only Android's kernels have it; elsewhere `why` uses kernel stacks",
        ..EventGroup::DEFAULTS
    }];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        if schema.name != BLOCKED_REASON {
            return Some(Fields::KernelStack { callers: schema.field("caller")?.clone() });
        }
        let int = |name| schema.int(&[name]);
        Some(Fields::BlockedReason {
            tid: int("pid")?,
            caller: int("caller"),
            io_wait: int("io_wait"),
        })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let name_at = |address| event.schema.symbols.find(address).map(|symbol| symbol.name);
        let (tid, line) = match fields {
            Fields::BlockedReason { tid, caller, io_wait } => {
                let name = caller.as_ref().and_then(|caller| name_at(caller.bits(event.payload)));
                let mut line = name.unwrap_or_default();
                let is_io = io_wait.as_ref().is_some_and(|flag| flag.bits(event.payload) != 0);
                if is_io && !stack::is_io_wait(&line) {
                    let names = [stack::IO_WAIT_FRAME].into_iter().chain(stack::frames(&line));
                    line = stack::line(&Vec::from_iter(names)).into();
                } else if line.is_empty() && io_wait.is_some() {
                    // A wait with no stack at all would be assumed to be like the thread's I/O
                    // waits, and this wait is known not to be for I/O.
                    line = stack::UNNAMED.into();
                }
                (tid.bits(event.payload) as i32, line)
            }
            Fields::KernelStack { callers } => {
                let addresses = event.schema.value(callers, event.payload).items().take(MAX_FRAMES);
                let name_of =
                    |address| name_at(address as u64).unwrap_or_else(|| stack::UNNAMED.into());
                let names = Vec::from_iter(addresses.map(name_of));
                // A trace with `kernel_stack` events also has one after each switch from a thread
                // that stays runnable. Those stacks are not of waits.
                let thread = context.shared.tasks.find(event.record.tid);
                if !stack::is_of_switch(&names) || !thread.is_some_and(|it| it.open.is_waiting()) {
                    return;
                }
                (event.record.tid, stack::line(&names).into())
            }
        };
        let Some(slot) = context.thread(tid).filter(|_| !line.is_empty()) else { return };
        let Shared { tasks, labels, .. } = &mut *context.shared;
        let Some(id) = labels.stacks.add_line(&line) else { return };
        if tasks[slot].open.is_waiting() {
            keep_the_fuller(&mut tasks[slot], id, labels);
        } else {
            context.sample(Sample::LateStack(id), Some(slot));
        }
    }

    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, _: &mut dyn Sink) {
        let SideEvent::Waits(samples) = event else { return };
        let Shared { tasks, labels, .. } = shared;
        for sample in samples {
            let Some(slot) = tasks.find(sample.tid).map(|thread| thread.slot) else { continue };
            let thread = &mut tasks[slot];
            thread.priority = thread.priority.or(sample.priority.map(|it| it as i16));
            let is_worth_keeping = sample.lock_holder.is_some() || sample.allowed_cpus.is_some();
            // A thread that retries a lock may be read between two of its waits.
            let with_holder = thread
                .sample
                .take()
                .filter(|it| it.lock_holder.is_some() && it.allowed_cpus.is_none());
            thread.sample = is_worth_keeping.then(|| Arc::new(sample.clone())).or(with_holder);
            let is_of_this_wait = thread.open.is_waiting() && thread.open.since <= sample.read_from;
            // A stack from the trace is preferred, because /proc leaves out the frames of locking
            // functions.
            let has_names = |id| labels.stacks.has_names(id);
            let is_wanted = is_of_this_wait && !thread.open.stack.is_some_and(has_names);
            if let Some(line) = sample.stack.as_ref().filter(|_| is_wanted) {
                thread.open.stack = labels.stacks.add_line(line);
            }
        }
    }

    fn preamble(&self, shared: &Shared) -> Option<SideEvent> {
        let describe = |thread: &Thread| {
            let sampled = thread.sample.as_deref();
            let is_of_this_wait = |it: &&WaitSample| thread.open.since <= it.read_from;
            WaitSample {
                tid: thread.id.tid,
                read_from: shared.now,
                state: thread.open.state,
                cpu: None,
                stack: thread.open.stack.map(|id| shared.labels.stacks.line(id)),
                lock_holder: sampled.filter(is_of_this_wait).and_then(|it| it.lock_holder),
                priority: thread.priority.map(i32::from),
                allowed_cpus: sampled.and_then(|it| it.allowed_cpus.clone()),
            }
        };
        let has_something = |it: &&Thread| it.open.stack.is_some() || it.sample.is_some();
        let is_current = |it: &&Thread| it.ended_at.is_none() && it.open.holds(shared);
        let threads = shared.tasks.threads().filter(has_something).filter(is_current);
        Some(SideEvent::Waits(threads.map(describe).collect()))
    }
}

/// Gives the thread this stack, unless it already has a more detailed one. Android's kernel may
/// name one function of a wait for which we have the whole stack.
fn keep_the_fuller(thread: &mut Thread, stack: StackId, labels: &Labels) {
    thread.open.disenrol();
    let both = thread.open.stack.into_iter().chain([stack]);
    thread.open.stack =
        both.max_by_key(|&id| labels.stacks.frames(id).map(str::len).sum::<usize>());
}
