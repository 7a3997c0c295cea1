//! Names for the threads that never run in a trace, from events that only mention them.

use super::labels::Labels;
use super::tracker::{Context, Tracker};
use crate::event::{Event, EventGroup};
use crate::ftrace::{Field, Schema};

#[derive(Clone, Default)]
pub struct Mentions;

#[derive(Clone)]
pub struct Fields {
    tid: Field,
    comm: Field,
}

impl Tracker for Mentions {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[EventGroup {
        name: "thread names",
        also_subscribed: &[
            "cgroup/cgroup_attach_task",
            "oom/oom_score_adj_update",
            "sched/sched_migrate_task",
            "sched/sched_pi_setprio",
            "sched/sched_process_exit",
            "sched/sched_process_free",
        ],
        is_default: false,
        ..EventGroup::DEFAULTS
    }];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        Some(Fields { tid: schema.int(&["pid"])?, comm: schema.text(&["comm"])? })
    }

    /// A mention does not show that the thread is alive, so it never adds a thread to the table.
    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let tasks = &mut context.shared.tasks;
        let thread = tasks.find(fields.tid.bits(event.payload) as i32);
        if let Some(slot) = thread.filter(|it| it.comm.bytes().is_empty()).map(|it| it.slot) {
            tasks[slot].comm = fields.comm.comm(event.payload);
        }
    }
}
