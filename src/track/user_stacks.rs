//! Gives sinks the user stacks, and remembers the one in which each thread last left its CPU.

use super::labels::Labels;
use super::sink::Sink;
use super::tasks::Thread;
use super::tracker::{Context, Shared, Tracker};
use crate::event::{Event, EventGroup, SideEvent, StackSample, Taken, TaskInfo};
use crate::ftrace::Schema;

#[derive(Clone, Default)]
pub struct UserStacks;

impl Tracker for UserStacks {
    type Fields = ();

    const EVENTS: &'static [EventGroup] = &[];

    fn bind(_: &Schema, _: &mut Labels) -> Option<()> {
        None
    }

    fn event(&mut self, (): &(), _: Event, _: &mut Context) {}

    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, sink: &mut dyn Sink) {
        let SideEvent::UserStacks(samples) = event else { return };
        for sample in samples.iter().filter(|sample| sample.tid > 0) {
            // In a profile with no scheduler events, a sample may be the only mention of a thread.
            if shared.tasks.find(sample.tid).is_none() {
                let tgid = Some(sample.pid).filter(|&pid| pid > 0);
                shared.tasks.describe(
                    &TaskInfo { tid: sample.tid, tgid, ..TaskInfo::default() },
                    shared.now,
                );
            }
            let Some(slot) = shared.tasks.find(sample.tid).map(|thread| thread.slot) else {
                continue;
            };
            let thread = &mut shared.tasks[slot];
            let is_latest = thread.last_wait_stack.as_ref().is_none_or(|last| last.ts <= sample.ts);
            if sample.taken == Taken::Waiting && is_latest {
                thread.last_wait_stack = Some(Box::new(sample.clone()));
            }
            shared.has_user_stacks = true;
            sink.user_stack(sample, thread);
        }
    }

    fn preamble(&self, shared: &Shared) -> Option<SideEvent> {
        let of_present_wait = |thread: &Thread| {
            let is_waiting = !thread.open.is_running() && thread.open.holds(shared);
            let last = thread
                .last_wait_stack
                .as_deref()
                .filter(|it| is_waiting && thread.open.since <= it.ts);
            Some(StackSample { ts: shared.now, ..last?.clone() })
        };
        let samples = Vec::from_iter(shared.tasks.threads().filter_map(of_present_wait));
        (!samples.is_empty()).then_some(SideEvent::UserStacks(samples))
    }
}
