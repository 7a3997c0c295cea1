//! Which cgroup each thread is in.
//!
//! Lists from /proc give a process's cgroup, and `Tasks` starts a child in its parent's cgroup.
//! This tracker also follows moves between cgroups, and children that are started in a cgroup other
//! than their parent's.

use rustc_hash::FxHashSet;

use super::interval::Sample;
use super::labels::{Labels, LimitId};
use super::pairing::Pairing;
use super::scheduler::emit_sums;
use super::tasks::Slot;
use super::tracker::{Context, Shared, Tracker};
use super::{Sink, TaskId};
use crate::event::cgroup_path::{lineage, path_text};
use crate::event::{Event, EventGroup, Record, SideEvent};
use crate::ftrace::{Field, Schema};
use crate::track::NameId;

#[derive(Clone, Default)]
pub struct Cgroups {
    /// For each thread, the empty cgroup that it has just populated. systemd starts a service
    /// directly in a new cgroup, and no event names that cgroup for the child. But
    /// `cgroup_notify_populated` comes just before the child's birth.
    filled: Pairing<i32, NameId>,
}

#[derive(Clone)]
pub enum Fields {
    Move { place: Place, tid: Field },
    Filled { place: Place, has_tasks: Field },
    Birth { tid: Field },
}

#[derive(Clone)]
pub struct Place {
    hierarchy: Field,
    path: Field,
}

impl Place {
    fn bind(schema: &Schema) -> Option<Self> {
        Some(Self {
            hierarchy: schema.int(&["dst_root", "root"])?,
            path: schema.text(&["dst_path", "path"])?,
        })
    }

    /// Returns the event's cgroup, or `None` if processes were not listed by its hierarchy. Without
    /// such a list, a cgroup's figures would cover only the tasks that moved into it.
    fn cgroup(&self, event: Event, shared: &mut Shared) -> Option<NameId> {
        let is_listed =
            shared.system.cgroup_hierarchy == Some(self.hierarchy.bits(event.payload) as u32);
        let path = path_text(self.path.text(event.payload));
        is_listed.then(|| shared.labels.cgroups.plain_id(path.as_bytes()))
    }
}

impl Tracker for Cgroups {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[EventGroup {
        name: "cgroup moves",
        events: &["cgroup/cgroup_attach_task", "cgroup/cgroup_notify_populated"],
        needed: 0,
        also_subscribed: &["task/task_newtask"],
        if_missing: "use a kernel with CONFIG_CGROUPS",
        ..EventGroup::DEFAULTS
    }];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        Some(match &*schema.name {
            "cgroup_attach_task" => {
                Fields::Move { place: Place::bind(schema)?, tid: schema.int(&["pid"])? }
            }
            "cgroup_notify_populated" => {
                Fields::Filled { place: Place::bind(schema)?, has_tasks: schema.int(&["val"])? }
            }
            _ => Fields::Birth { tid: schema.int(&["pid"])? },
        })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let caller = context.record.tid;
        match fields {
            Fields::Move { place, tid } => {
                self.filled.cancel(caller);
                let Some(cgroup) = place.cgroup(event, context.shared) else { return };
                let Some(slot) = context.thread(tid.bits(event.payload) as i32) else { return };
                // The kernel reports the move of a whole process as a move of its leader.
                let members = threads_led_by(slot, context.shared);
                let thread = &mut context.shared.tasks[slot];
                thread.has_own_cgroup = thread.process.is_some();
                for &member in members.iter().flatten() {
                    context.shared.tasks[member].has_own_cgroup = false;
                }
                for slot in members.unwrap_or(vec![slot]) {
                    move_thread(slot, cgroup, context.record, context.shared, context.sink);
                }
            }
            // The same event follows for each ancestor that was empty too. The first event names
            // the innermost cgroup.
            Fields::Filled { place, has_tasks } if has_tasks.bits(event.payload) != 0 => {
                let innermost = self.filled.take(caller, context).map(|begun| begun.value);
                if let Some(cgroup) = innermost.or_else(|| place.cgroup(event, context.shared)) {
                    self.filled.begin(caller, cgroup, context);
                }
            }
            Fields::Filled { .. } => {}
            Fields::Birth { tid } => {
                let Some(filled) = self.filled.take(caller, context) else { return };
                let Some(slot) = context.thread(tid.bits(event.payload) as i32) else { return };
                let child = &mut context.shared.tasks[slot];
                if child.is_born_in_other_cgroup {
                    child.cgroup = Some(filled.value);
                }
            }
        }
    }

    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, sink: &mut dyn Sink) {
        match event {
            SideEvent::Tasks(list) => {
                let at = Record::placeholder(shared.now);
                let mut has_any = false;
                for info in list {
                    let Some(path) = &info.details.cgroup else { continue };
                    let Some(slot) = shared.tasks.find(info.tid).map(|it| it.slot) else {
                        continue;
                    };
                    let cgroup = shared.labels.cgroups.plain_id(path.as_bytes());
                    for slot in threads_led_by(slot, shared).unwrap_or(vec![slot]) {
                        if !shared.tasks[slot].has_own_cgroup {
                            move_thread(slot, cgroup, &at, shared, sink);
                        }
                    }
                    has_any = true;
                }
                if has_any {
                    inherit(shared);
                }
            }
            SideEvent::ThreadSettings(threads) => {
                for settings in threads {
                    let Some(path) = &settings.cgroup else { continue };
                    let Some(thread) = shared.tasks.find(settings.tid) else { continue };
                    let slot = thread.slot;
                    let cgroup = shared.labels.cgroups.plain_id(path.as_bytes());
                    shared.tasks[slot].has_own_cgroup = true;
                    move_thread(slot, cgroup, &Record::placeholder(shared.now), shared, sink);
                }
            }
            SideEvent::CgroupReadings(readings) => {
                for reading in readings {
                    let cgroup = shared.labels.cgroups.plain_id(reading.path.as_bytes());
                    if reading.has_figures() {
                        shared.existing_cgroups.insert(cgroup);
                    } else {
                        shared.existing_cgroups.remove(&cgroup);
                    }
                }
            }
            _ => {}
        }
    }

    fn forget_cgroups(&mut self, _: &FxHashSet<&str>, _: &mut Shared) {
        self.filled = Pairing::default();
    }
}

/// Returns all the threads of the process, if this thread is its leader.
fn threads_led_by(slot: Slot, shared: &Shared) -> Option<Vec<Slot>> {
    let thread = &shared.tasks[slot];
    let process = thread.process.filter(|process| process.id == thread.id)?;
    Some(shared.tasks.members(process).map(|member| member.slot).collect())
}

fn move_thread(slot: Slot, cgroup: NameId, at: &Record, shared: &mut Shared, sink: &mut dyn Sink) {
    // What the thread has done so far belongs to the cgroup that it leaves.
    emit_sums(&mut shared.tasks, sink);
    let thread = &mut shared.tasks[slot];
    if thread.cgroup.is_some() && thread.ended_at.is_some() {
        return;
    }
    if let Some(from) = thread.cgroup.replace(cgroup).filter(|&from| from != cgroup) {
        sink.sample(Sample::CgroupMove { from }, at, Some(thread), &shared.labels);
        // Under cgroups v1 a limit may be of another hierarchy, which this move says nothing about.
        let labels = &shared.labels;
        let is_under = |cgroup: NameId, limit: LimitId| {
            lineage(&labels.cgroups[cgroup].text).any(|path| *path == *labels.limit(limit).path)
        };
        for limit in &mut thread.limits {
            limit.take_if(|&mut limit| is_under(from, limit) && !is_under(cgroup, limit));
        }
    }
}

/// Gives its parent's cgroup to each thread that was born before that cgroup was known. Such a
/// thread may have ended before any list could show it.
fn inherit(shared: &mut Shared) {
    let tasks = &mut shared.tasks;
    let lacking = tasks.threads().filter(|it| it.cgroup.is_none() && !it.is_born_in_other_cgroup);
    let mut children: Vec<(TaskId, Slot, TaskId)> =
        lacking.filter_map(|it| Some((it.id, it.slot, it.parent?))).collect();
    children.sort_unstable_by_key(|(id, ..)| id.born);
    for (_, slot, parent) in children {
        tasks[slot].cgroup = tasks.find_unless_reused(parent).and_then(|parent| parent.cgroup);
    }
}
