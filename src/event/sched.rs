//! The two scheduler events that make up most of any trace, bound to plain offsets.

use crate::ftrace::{Comm, Field, Place, Schema, u32_at};

/// A thread's name, id and priority, as the kernel lays them out. Cheap to copy and compare whole.
///
/// It is held as words, which stay in registers where an array of bytes would be copied about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadBytes {
    comm_start: u64,
    comm_end: u64,
    /// The id is in the lower half.
    tid_and_prio: u64,
}

impl From<&[u8; ThreadBytes::LEN]> for ThreadBytes {
    #[inline(always)]
    fn from(bytes: &[u8; Self::LEN]) -> Self {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        Self { comm_start: word(0), comm_end: word(1), tid_and_prio: word(2) }
    }
}

impl ThreadBytes {
    const LEN: usize = 24;

    pub fn to_bytes(self) -> [u8; Self::LEN] {
        let words = [self.comm_start, self.comm_end, self.tid_and_prio].map(u64::to_le_bytes);
        std::array::from_fn(|index| words[index / 8][index % 8])
    }

    #[inline(always)]
    pub fn at(payload: &[u8], offset: u32) -> Option<Self> {
        payload.get(offset as usize..)?.first_chunk().map(Self::from)
    }

    pub fn new(comm: Comm, tid: i32, prio: i32) -> Self {
        let comm = u128::from_le_bytes(comm.0);
        let tid_and_prio = u64::from(tid as u32) | u64::from(prio as u32) << 32;
        Self { comm_start: comm as u64, comm_end: (comm >> 64) as u64, tid_and_prio }
    }

    #[inline(always)]
    pub fn comm(&self) -> Comm {
        Comm((u128::from(self.comm_start) | u128::from(self.comm_end) << 64).to_le_bytes())
    }

    #[inline(always)]
    pub fn tid(&self) -> i32 {
        self.tid_and_prio as i32
    }

    #[inline(always)]
    pub fn prio(&self) -> i32 {
        (self.tid_and_prio >> 32) as i32
    }
}

/// Where an event has a thread's name, id and priority.
#[derive(Clone, Debug)]
pub struct ThreadFields {
    /// The offset at which the three fields lie together as `ThreadBytes`, as they nearly always
    /// do. If they do not, this is `u32::MAX`, which is past any payload.
    pub together_at: u32,
    comm: Field,
    tid: u32,
    prio: u32,
}

impl ThreadFields {
    fn new(comm: &Field, tid: u32, prio: u32) -> Self {
        let at = comm.offset;
        let is_together = comm.place == Place::Fixed
            && comm.size == 16
            && [tid, prio] == [at.saturating_add(16), at.saturating_add(20)];
        Self { together_at: if is_together { at } else { u32::MAX }, comm: comm.clone(), tid, prio }
    }

    pub fn read(&self, payload: &[u8]) -> ThreadBytes {
        let word = |offset| u32_at(payload, offset) as i32;
        ThreadBytes::new(self.comm.comm(payload), word(self.tid), word(self.prio))
    }
}

#[derive(Clone, Debug)]
pub struct SwitchFields {
    pub prev_comm: Field,
    pub prev_pid: u32,
    pub prev_prio: u32,
    pub prev_state: u32,
    pub next_comm: Field,
    pub next_pid: u32,
    pub next_prio: u32,
}

impl SwitchFields {
    pub fn bind(schema: &Schema) -> Option<Self> {
        (schema.group == "sched" && schema.name == "sched_switch").then_some(())?;
        Some(Self {
            prev_comm: schema.text(&["prev_comm"])?,
            prev_pid: schema.word("prev_pid")?,
            prev_prio: schema.word("prev_prio")?,
            prev_state: schema.word("prev_state")?,
            next_comm: schema.text(&["next_comm"])?,
            next_pid: schema.word("next_pid")?,
            next_prio: schema.word("next_prio")?,
        })
    }

    pub fn prev(&self) -> ThreadFields {
        ThreadFields::new(&self.prev_comm, self.prev_pid, self.prev_prio)
    }

    pub fn next(&self) -> ThreadFields {
        ThreadFields::new(&self.next_comm, self.next_pid, self.next_prio)
    }
}

#[derive(Clone, Debug)]
pub struct WakingFields {
    pub comm: Field,
    pub pid: u32,
    pub prio: u32,
    pub target_cpu: u32,
}

impl WakingFields {
    pub fn bind(schema: &Schema) -> Option<Self> {
        (schema.group == "sched" && schema.name == "sched_waking").then_some(())?;
        Some(Self {
            comm: schema.text(&["comm"])?,
            pid: schema.word("pid")?,
            prio: schema.word("prio")?,
            target_cpu: schema.word("target_cpu")?,
        })
    }

    pub fn woken(&self) -> ThreadFields {
        ThreadFields::new(&self.comm, self.pid, self.prio)
    }
}

/// Where the fields of a switch or a waking lie. `flags` is past any payload if there are none.
pub enum SchedLayout {
    Switch { prev: ThreadFields, state: u32, next: ThreadFields, flags: u32 },
    Waking { woken: ThreadFields, target_cpu: u32, flags: u32 },
    Other,
}

impl SchedLayout {
    /// A layout to which a vendor has added fields counts as `Other`, so that those are not lost.
    pub fn bind(schema: &Schema) -> Self {
        let fields = schema.fields.iter().filter(|field| field.name != "success").count();
        let flags = schema.flags_offset.unwrap_or(u32::MAX);
        match (SwitchFields::bind(schema), WakingFields::bind(schema)) {
            (Some(switch), _) if fields == 7 => Self::Switch {
                prev: switch.prev(),
                state: switch.prev_state,
                next: switch.next(),
                flags,
            },
            (_, Some(waking)) if fields == 4 => {
                Self::Waking { woken: waking.woken(), target_cpu: waking.target_cpu, flags }
            }
            _ => Self::Other,
        }
    }

    /// Returns `None` unless each thread's name, id and priority lie together.
    pub fn common_offsets(&self) -> Option<CommonOffsets> {
        let known = |offset: u32| Some(offset).filter(|&it| it != u32::MAX);
        let (flags, thread, value, next) = match self {
            Self::Switch { prev, state, next, flags } => {
                (*flags, prev, *state, Some(known(next.together_at)?))
            }
            Self::Waking { woken, target_cpu, flags } => (*flags, woken, *target_cpu, None),
            Self::Other => return None,
        };
        Some(CommonOffsets { flags: known(flags), thread: known(thread.together_at)?, value, next })
    }
}

/// The offsets in a switch or a waking whose threads lie as `ThreadBytes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommonOffsets {
    pub flags: Option<u32>,
    /// This is the thread that a switch leaves, or that a waking wakes.
    pub thread: u32,
    /// This is a switch's `prev_state`, or a waking's `target_cpu`.
    pub value: u32,
    /// Only a switch has a next thread.
    pub next: Option<u32>,
}

impl CommonOffsets {
    /// `KERNEL_SWITCH` and `KERNEL_WAKING` are the layouts of 64-bit kernels. Once a format file
    /// has confirmed a layout, code can use its offsets as constants.
    pub const KERNEL_SWITCH: Self = Self { flags: Some(2), thread: 8, value: 32, next: Some(40) };
    pub const KERNEL_WAKING: Self = Self { next: None, ..Self::KERNEL_SWITCH };

    /// Returns the length of the shortest payload that has all the fields.
    pub const fn least_len(&self) -> usize {
        const fn later(one: usize, offset: Option<u32>, len: usize) -> usize {
            match offset {
                Some(offset) if offset as usize + len > one => offset as usize + len,
                _ => one,
            }
        }
        let of_threads =
            later(self.thread as usize + ThreadBytes::LEN, self.next, ThreadBytes::LEN);
        later(later(of_threads, Some(self.value), 4), self.flags, 1)
    }
}

/// Hard interrupt, soft interrupt and NMI, in an event's `common_flags`.
pub const IN_INTERRUPT: u8 = 0x08 | 0x10 | 0x40;

/// Android's event for the function that a thread waits in. Our recordings also use this event to
/// store whole stacks.
pub const BLOCKED_REASON: &str = "sched_blocked_reason";
pub const BLOCKED_REASON_FORMAT: &str =
    r#""pid=%d iowait=%d caller=%ps", REC->pid, REC->io_wait, REC->caller"#;
/// A `caller` below this value is not an address, but the number of a name.
pub const MAX_CALLER_NUMBER: u64 = 1 << 16;
