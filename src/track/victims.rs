//! The processes that have been killed for memory lately, of which several trackers may learn.

use std::collections::VecDeque;

use super::interval::{KillFacts, Sample};
use super::tasks::{Slot, TaskId};
use super::tracker::Context;
use crate::event::Killer;

/// A victim's threads are gone long before this many more have been killed.
const REMEMBERED: usize = 64;

/// The processes that were killed most recently. One kill is often reported several times, and must
/// count once.
#[derive(Clone, Default)]
pub struct Victims(VecDeque<TaskId>);

impl Victims {
    pub fn add(&mut self, slot: Slot, by: Killer, facts: KillFacts, context: &mut Context) {
        let tasks = &context.shared.tasks;
        let thread = &tasks[slot];
        let process = thread.process_id();
        if self.0.contains(&process) {
            return;
        }
        self.0.truncate(REMEMBERED - 1);
        self.0.push_front(process);

        let long_name = tasks.process_of(thread).and_then(|process| process.name.as_deref());
        let leader = tasks.find(process.tid).unwrap_or(thread);
        let name = long_name.map_or(leader.comm.bytes(), str::as_bytes);
        let name = context.shared.labels.victims.plain_id(name);
        context.sample(Sample::Kill { by, name, facts }, Some(slot));
    }
}
