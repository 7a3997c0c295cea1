//! The processes that are killed for memory, by the kernel or by a daemon such as systemd-oomd. Those of
//! Android's lmkd come from markers.
//!
//! The kernel has an event for its own victims. It also marks a task that was dying anyway, only to let
//! it finish, and that is no kill. A daemon's kill shows only as a signal that it sends.

use std::collections::VecDeque;

use crate::event::sched::IN_INTERRUPT;
use crate::event::{Event, EventGroup, Killer, MILLISECOND};
use crate::ftrace::{Field, Schema};
use crate::track::{Context, KillFacts, Labels, Tracker, Victims};

const SIGNAL_EVENT: &str = "signal/signal_generate";
const SIGKILL: u64 = 9;
const SIGTERM: u64 = 15;

/// This many of the latest SIGKILLs are remembered.
const REMEMBERED: usize = 64;
/// The kernel marks its victim straight after it has sent the signal, under the same lock.
const MARKED_WITHIN: u64 = 100 * MILLISECOND;

#[derive(Clone, Default)]
pub struct Kills {
    victims: Victims,
    /// The latest SIGKILLs, the newest first.
    sigkills: VecDeque<Sigkill>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Sigkill {
    sender: i32,
    target: i32,
}

#[derive(Clone)]
pub struct Fields {
    tid: Field,
    /// Older kernels give only the id of a victim.
    comm: Option<Field>,
    adj: Option<Field>,
    meaning: Meaning,
}

#[derive(Clone)]
enum Meaning {
    Victim { by: Killer, resident_kb: Vec<Field> },
    Signal { number: Field, flags_offset: Option<u32> },
}

impl Tracker for Kills {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[
        EventGroup {
            name: "OOM kills",
            events: &["oom/mark_victim"],
            needed: 0,
            also_subscribed: &["lowmemorykiller/lowmemory_kill"],
            if_missing: "use Linux 4.13 or later",
            ..EventGroup::DEFAULTS
        },
        EventGroup {
            name: "kills by daemons",
            events: &[SIGNAL_EVENT],
            needed: 0,
            filter: Some("sig == 9 || sig == 15"),
            ..EventGroup::DEFAULTS
        },
    ];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        let parts = ["anon_rss", "file_rss", "shmem_rss"].into_iter();
        let resident_kb = parts.filter_map(|name| schema.int(&[name])).collect();
        let meaning = match &*schema.name {
            "signal_generate" => {
                Meaning::Signal { number: schema.int(&["sig"])?, flags_offset: schema.flags_offset }
            }
            "mark_victim" => Meaning::Victim { by: Killer::Oom, resident_kb },
            _ => Meaning::Victim { by: Killer::LowMemory, resident_kb },
        };
        Some(Fields {
            tid: schema.int(&["pid", "field#1"])?,
            comm: schema.text(&["comm"]),
            adj: schema.int(&["oom_score_adj"]),
            meaning,
        })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let tid = fields.tid.bits(event.payload) as i32;
        let (by, rss_kb) = match &fields.meaning {
            Meaning::Victim { by: Killer::Oom, .. } if self.was_dying(tid, context) => return,
            Meaning::Victim { by, resident_kb } => {
                let parts = resident_kb.iter().map(|part| part.bits(event.payload));
                (*by, parts.reduce(u64::saturating_add))
            }
            Meaning::Signal { number, flags_offset } => {
                let number = number.bits(event.payload);
                if number == SIGKILL {
                    self.sigkills.truncate(REMEMBERED - 1);
                    self.sigkills.push_front(Sigkill { sender: context.record.tid, target: tid });
                }
                // A timer's signal has nothing to do with the thread that the timer interrupted.
                let flags = flags_offset.and_then(|at| event.payload.get(at as usize));
                let is_own_act = flags.is_none_or(|flags| flags & IN_INTERRUPT == 0);
                let is_deadly = is_own_act && [SIGKILL, SIGTERM].contains(&number);
                let Some(by) = is_deadly.then(|| sending_daemon(tid, context)).flatten() else {
                    return;
                };
                (by, None)
            }
        };
        let Some(slot) = context.thread(tid) else { return };
        if let Some(comm) = &fields.comm {
            context.shared.tasks[slot].comm = comm.comm(event.payload);
        }
        let adj = fields.adj.as_ref().map(|adj| adj.bits(event.payload) as i16);
        self.victims.add(slot, by, KillFacts { rss_kb, adj, reason: None }, context);
    }
}

impl Kills {
    /// Whether a thread that the kernel has just marked was on its way out already.
    fn was_dying(&self, tid: i32, context: &Context) -> bool {
        let (shared, record) = (&context.shared, context.record);
        if self.sigkills.contains(&Sigkill { sender: record.tid, target: tid }) {
            return false;
        }
        let signals_are_on = shared.coverage.enabled().is_some_and(|events| {
            events.iter().any(|event| event == SIGNAL_EVENT) && !shared.system.has_filter
        });
        let since = record.ts.saturating_sub(MARKED_WITHIN);
        let would_show_its_signal = signals_are_on
            && since > shared.start
            && shared.coverage.is_unbroken(context.group, since);
        let has_exited =
            shared.tasks.find(tid).is_some_and(|it| it.has_exited && it.ended_at.is_none());
        would_show_its_signal || has_exited || self.sigkills.iter().any(|it| it.target == tid)
    }
}

/// The daemon in which this event happened, if `target` is some other process and none of its helpers.
fn sending_daemon(target: i32, context: &Context) -> Option<Killer> {
    let tasks = &context.shared.tasks;
    let sender = tasks.find(context.record.tid)?;
    let daemon =
        Killer::DAEMONS.into_iter().find(|it| it.name().as_bytes() == sender.comm.bytes())?;
    let daemon_pid = sender.process_id().tid;
    let is_its_own = tasks.find(target).is_some_and(|target| {
        let parent = tasks.process_of(target).and_then(|process| process.ppid);
        target.process_id().tid == daemon_pid || parent == Some(daemon_pid)
    });
    (!is_its_own).then_some(daemon)
}
