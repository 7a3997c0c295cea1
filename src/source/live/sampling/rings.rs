//! The perf events of one kind, and the rings that they write to.
//!
//! Only an event for one thread on one CPU is inherited by that thread's later threads and children, and
//! can share a ring. So each thread gets an event for each CPU, and each CPU has one ring. A ring belongs
//! to an event of our own thread that samples nothing, and so outlives every thread that is watched.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Release},
};

use memmap2::{MmapOptions, MmapRaw};
use nix::time::ClockId;
use nix::unistd::{SysconfVar, sysconf};
use perf_event_open_sys::{bindings as perf, ioctls};

use super::records::{self, REGISTER_MASK};
use crate::source::proc::open_perf_event;

/// This much of a stack is copied for each sample. An idle libuv loop needs 16 KiB, and Java's
/// launcher needs 17 KiB.
pub const STACK_BYTES: usize = 24 << 10;
pub const EVERY_THREAD: i32 = -1;
/// This total is divided among the CPUs' rings. Each ring's size is then clamped to the two limits
/// below.
const BYTES_OF_ALL_RINGS: usize = 16 << 20;
const LEAST_RING_BYTES: usize = 128 << 10;
const MOST_RING_BYTES: usize = 2 << 20;
/// The offsets of `data_head` and `data_tail` in the ring's first page. The kernel advances the
/// head, and we advance the tail.
const HEAD_OFFSET: usize = 1024;
const TAIL_OFFSET: usize = 1032;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// A sample each time that the thread leaves a CPU.
    Switch,
    /// A sample after each `period_ns` of running. These events also report mappings, forks and
    /// exits.
    Clock { period_ns: u64 },
}

fn attributes(config: u32, clock: ClockId) -> perf::perf_event_attr {
    let mut attributes = perf::perf_event_attr {
        type_: perf::PERF_TYPE_SOFTWARE,
        size: perf::PERF_ATTR_SIZE_VER5,
        config: config.into(),
        clockid: clock.as_raw(),
        ..Default::default()
    };
    attributes.set_use_clockid(1);
    attributes
}

impl Trigger {
    fn attributes(self, clock: ClockId) -> perf::perf_event_attr {
        let (config, period) = match self {
            Self::Switch => (perf::PERF_COUNT_SW_CONTEXT_SWITCHES, 1),
            Self::Clock { period_ns } => (perf::PERF_COUNT_SW_CPU_CLOCK, period_ns),
        };
        let mut it = attributes(config, clock);
        it.__bindgen_anon_1.sample_period = period;
        it.sample_type = (perf::PERF_SAMPLE_TID
            | perf::PERF_SAMPLE_TIME
            | perf::PERF_SAMPLE_REGS_USER
            | perf::PERF_SAMPLE_STACK_USER)
            .into();
        (it.sample_regs_user, it.sample_stack_user) = (REGISTER_MASK, STACK_BYTES as u32);
        it.set_inherit(1);
        it.set_exclude_idle(1);
        it.set_sample_id_all(1);
        if self != Self::Switch {
            it.set_mmap(1);
            it.set_mmap2(1);
            it.set_comm(1);
            it.set_comm_exec(1);
            it.set_task(1);
        }
        it
    }

    /// Returns an error if this process may not sample even itself.
    pub fn check(self) -> io::Result<()> {
        open_perf_event(&mut self.attributes(ClockId::CLOCK_MONOTONIC), 0, -1, None).map(drop)
    }
}

struct Ring {
    cpu: u16,
    owner: File,
    /// The mapping has one header page, which says where the records are, and then the records.
    map: MmapRaw,
    page_bytes: usize,
}

impl Ring {
    /// A user who is not root may lock little memory, and gets the largest ring that fits in that.
    fn open(cpu: u16, bytes: usize, clock: ClockId) -> io::Result<Self> {
        let page_bytes = sysconf(SysconfVar::PAGE_SIZE)?.unwrap_or(4096) as usize;
        let mut attributes = attributes(perf::PERF_COUNT_SW_DUMMY, clock);
        attributes.set_disabled(1);
        attributes.set_watermark(1);
        attributes.__bindgen_anon_2.wakeup_watermark = (bytes / 4) as u32;
        let owner = open_perf_event(&mut attributes, 0, cpu.into(), None)?;
        match MmapOptions::new().len(page_bytes + bytes).map_raw(&owner) {
            Ok(map) => Ok(Self { cpu, owner, map, page_bytes }),
            Err(_) if bytes > LEAST_RING_BYTES => Self::open(cpu, bytes / 2, clock),
            Err(cause) => Err(cause),
        }
    }

    fn place(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both offsets are aligned and within the first page, which stays mapped for as long as
        // `self`. The kernel reads and writes these two words whole.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    fn size(&self) -> usize {
        self.map.len() - self.page_bytes
    }

    /// Returns bytes that lie between the tail and the head. They are copied only if they wrap around.
    fn unread(&self, position: u64, len: usize) -> Cow<'_, [u8]> {
        let part = |start: usize, len: usize| {
            assert!(start + len <= self.size());
            // SAFETY: the bytes are within the mapping. The kernel leaves them alone until the tail has
            // passed them, and only `Rings::release` moves that, which needs every borrow to have ended.
            unsafe {
                std::slice::from_raw_parts(self.map.as_ptr().add(self.page_bytes + start), len)
            }
        };
        let start = position as usize % self.size();
        match len.checked_sub(self.size() - start) {
            Some(wrapped @ 1..) => [part(start, len - wrapped), part(0, wrapped)].concat().into(),
            _ => part(start, len).into(),
        }
    }
}

/// One record, which is still in its ring.
pub struct Unread<'a> {
    pub ts: u64,
    pub cpu: u16,
    pub trigger: Trigger,
    pub bytes: Cow<'a, [u8]>,
}

/// How far each ring has been read.
pub struct Progress {
    positions: Vec<u64>,
    /// Whether some ring had no room for another sample, so that the kernel may have dropped records.
    pub was_full: bool,
}

pub struct Rings {
    trigger: Trigger,
    clock: ClockId,
    rings: Vec<Ring>,
}

impl Rings {
    pub fn open(trigger: Trigger, cpus: &[u16], clock: ClockId) -> io::Result<Self> {
        let share = BYTES_OF_ALL_RINGS / cpus.len().max(1).next_power_of_two();
        let bytes = share.clamp(LEAST_RING_BYTES, MOST_RING_BYTES);
        let rings =
            cpus.iter().map(|&cpu| Ring::open(cpu, bytes, clock)).collect::<Result<_, _>>()?;
        Ok(Self { trigger, clock, rings })
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.iter().map(|ring| ring.owner.as_fd())
    }

    /// Samples a thread, and all that it starts from now on, until the events are dropped. The
    /// thread may be `EVERY_THREAD`.
    pub fn attach(&self, tid: i32) -> io::Result<EventSet> {
        let open = |ring: &Ring| {
            let mut attributes = self.trigger.attributes(self.clock);
            let event = open_perf_event(&mut attributes, tid, ring.cpu.into(), None)?;
            // SAFETY: both descriptors are open, and the call takes no pointer.
            let result = unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), ring.owner.as_raw_fd()) };
            if result < 0 { Err(io::Error::last_os_error()) } else { Ok(event) }
        };
        self.rings.iter().map(open).collect::<Result<_, _>>().map(EventSet)
    }

    /// Adds the records up to a time. Those are complete in every ring, so they can be put in order.
    pub fn read<'a>(&'a self, until: u64, out: &mut Vec<Unread<'a>>) -> Progress {
        let mut progress = Progress { positions: Vec::new(), was_full: false };
        for ring in &self.rings {
            let head = ring.place(HEAD_OFFSET).load(Acquire);
            let mut tail = ring.place(TAIL_OFFSET).load(Acquire);
            progress.was_full |= (head - tail) as usize + STACK_BYTES + 4096 > ring.size();
            while tail < head {
                let header = ring.unread(tail, 8).first_chunk().copied().unwrap_or_default();
                let len = records::length(header).max(8).min((head - tail) as usize);
                let bytes = ring.unread(tail, len);
                let ts = records::time(&bytes).unwrap_or(0);
                if ts > until {
                    break;
                }
                out.push(Unread { ts, cpu: ring.cpu, trigger: self.trigger, bytes });
                tail += len as u64;
            }
            progress.positions.push(tail);
        }
        progress
    }

    /// Gives the kernel back the room of what has been read.
    pub fn release(&mut self, progress: &Progress) {
        for (ring, &tail) in self.rings.iter().zip(&progress.positions) {
            ring.place(TAIL_OFFSET).store(tail, Release);
        }
    }
}

/// One event for each CPU.
pub struct EventSet(Vec<File>);

impl EventSet {
    /// This also switches the copies that later threads and children have inherited.
    pub fn switch(&self, is_on: bool) {
        let request = if is_on { ioctls::ENABLE } else { ioctls::DISABLE };
        for event in &self.0 {
            // SAFETY: the descriptor is open, and the call takes no pointer.
            unsafe { request(event.as_raw_fd(), 0) };
        }
    }
}
