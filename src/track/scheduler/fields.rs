//! The scheduler's events, and where their fields lie.

use crate::event::sched::SwitchFields;
use crate::event::{EventGroup, ThreadState};
use crate::ftrace::print_fmt::TaskStates;
use crate::ftrace::{Field, Schema};

pub const SWITCH_EVENT: &str = "sched/sched_switch";

pub const EVENTS: &[EventGroup] = &[
    EventGroup {
        name: "scheduling",
        events: &[
            SWITCH_EVENT,
            "sched/sched_waking|sched/sched_wakeup",
            "sched/sched_wakeup_new",
            "power/suspend_resume",
        ],
        needed: 2,
        ..EventGroup::DEFAULTS
    },
    EventGroup {
        name: "process lifetimes",
        events: &[
            "task/task_newtask",
            "task/task_rename",
            "sched/sched_process_exec",
            "sched/sched_process_exit",
        ],
        needed: 0,
        also_subscribed: &["sched/sched_process_free", "sched/sched_process_fork"],
        ..EventGroup::DEFAULTS
    },
];

#[derive(Clone)]
pub enum Fields {
    Switch(Switch),
    Waking(Waking),
    Other(Box<Other>),
}

#[derive(Clone)]
pub struct Switch {
    pub fields: SwitchFields,
    pub states: StateBits,
}

#[derive(Clone)]
pub struct Waking {
    pub tid: u32,
    pub comm: Option<Field>,
    pub priority: Option<Field>,
    /// The CPU on which the thread last ran. `sched_waking` comes before a new CPU is chosen.
    pub cpu: Option<Field>,
    /// The offset of `common_flags`.
    pub flags: Option<u32>,
}

#[derive(Clone)]
pub struct Suspend {
    pub step: Field,
    pub is_start: Field,
}

#[derive(Clone)]
pub enum Other {
    /// `sched_wakeup` follows `sched_waking`. It is used only if `sched_waking` is not traced.
    Wakeup(Waking),
    FirstWakeup(Waking),
    Suspend(Suspend),
    Spawn {
        tid: Field,
        comm: Field,
        clone_flags: Option<Field>,
    },
    /// `sched_process_fork` follows `task_newtask`. It is used only if `task_newtask` is not
    /// traced.
    Fork {
        tid: Field,
        comm: Field,
    },
    /// `task_rename`, which has no `pid` field in Linux 6.14.
    Rename {
        tid: Option<Field>,
        old: Option<Field>,
        new: Field,
    },
    Exec {
        tid: Field,
        old_tid: Field,
    },
    Exit {
        tid: Field,
    },
    Free {
        tid: Field,
    },
}

impl Fields {
    pub fn bind(schema: &Schema) -> Option<Self> {
        if let Some(fields) = SwitchFields::bind(schema) {
            return Some(Self::Switch(Switch { fields, states: StateBits::new(schema) }));
        }
        let int = |name| schema.int(&[name]);
        let text = |name| schema.text(&[name]);
        let waking = || {
            Some(Waking {
                tid: schema.word("pid")?,
                comm: text("comm"),
                priority: int("prio"),
                cpu: int("target_cpu"),
                flags: schema.flags_offset,
            })
        };
        let other = match (&*schema.group, &*schema.name) {
            ("sched", "sched_waking") => return waking().map(Self::Waking),
            ("sched", "sched_wakeup") => Other::Wakeup(waking()?),
            ("sched", "sched_wakeup_new") => Other::FirstWakeup(waking()?),
            ("power", "suspend_resume") => Other::Suspend(Suspend {
                step: schema.field("action")?.clone(),
                is_start: int("start")?,
            }),
            ("task", "task_newtask") => Other::Spawn {
                tid: int("pid")?,
                comm: text("comm")?,
                clone_flags: int("clone_flags"),
            },
            ("sched", "sched_process_fork") => {
                Other::Fork { tid: int("child_pid")?, comm: text("child_comm")? }
            }
            ("task", "task_rename") => {
                Other::Rename { tid: int("pid"), old: text("oldcomm"), new: text("newcomm")? }
            }
            ("sched", "sched_process_exec") => {
                Other::Exec { tid: int("pid")?, old_tid: int("old_pid")? }
            }
            ("sched", "sched_process_exit") => Other::Exit { tid: int("pid")? },
            ("sched", "sched_process_free") => Other::Free { tid: int("pid")? },
            _ => return None,
        };
        Some(Self::Other(Box::new(other)))
    }
}

/// What the bits of a switch's `prev_state` mean on this kernel.
#[derive(Clone, Copy)]
pub struct StateBits {
    /// A thread with none of these is runnable.
    off_queue: u32,
    blocked: u32,
    /// Before Linux 4.14, an idle kernel thread was uninterruptible with this bit.
    no_load: u32,
    stopped: u32,
    dead: u32,
}

impl StateBits {
    fn new(schema: &Schema) -> Self {
        /// The value of `TASK_NOLOAD` from Linux 4.2 to 4.13, for a trace that has lost the format.
        /// No kernel sets this bit together with `D` for any other reason.
        const OLD_TASK_NOLOAD: u32 = 0x400;
        let states = TaskStates::new(&schema.print_fmt);
        Self {
            off_queue: states.sleeping,
            blocked: states.bits_of(&["D"]),
            no_load: states.bits_of(&["N"]) | OLD_TASK_NOLOAD,
            stopped: states.bits_of(&["T", "t"]),
            dead: states.bits_of(&["X", "Z", "x"]),
        }
    }

    /// `None` for a thread that has ended.
    #[inline(always)]
    pub fn state(&self, bits: u32) -> Option<ThreadState> {
        if bits & self.off_queue == 0 {
            Some(ThreadState::Runnable)
        } else if bits & self.dead != 0 {
            None
        } else if bits & self.blocked != 0 && bits & self.no_load == 0 {
            Some(ThreadState::Blocked)
        } else if bits & self.stopped != 0 {
            Some(ThreadState::Stopped)
        } else {
            Some(ThreadState::Sleeping)
        }
    }
}
