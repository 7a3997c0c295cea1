//! One CPU's switches and wakings in Perfetto's columnar form.
//!
//! That form leaves out the running thread, and the order of events with equal times. An event
//! takes it only when a reader would work both out rightly, so nothing is lost.

use rustc_hash::FxHashMap;

use super::column::{Column, Varint};
use crate::event::sched::{CommonOffsets, SchedLayout, ThreadBytes};
use crate::event::{NO_TID, Record};
use crate::ftrace::{Comm, u32_at};
use crate::perfetto::number;
use crate::perfetto::wire::put_bytes;

/// The thread that a reader of the trace would infer to be running on a CPU.
#[derive(Clone, Copy)]
struct Running(ThreadBytes);

impl Default for Running {
    fn default() -> Self {
        Self(ThreadBytes::new(Comm::default(), NO_TID, 0))
    }
}

#[derive(Default)]
pub struct Compact {
    switches: Rows<5>,
    wakings: Rows<6>,
    names: FxHashMap<Comm, u32>,
    name_table: Vec<u8>,
    running: Running,
    /// The time of the latest event of any kind.
    last_ts: u64,
}

/// The events of one kind. The first column has the time since the row before.
struct Rows<const N: usize> {
    columns: [Column; N],
    last_ts: u64,
    /// The rows that the columns have been flushed of, and how many more they have room for.
    flushed: u64,
    room: u8,
}

impl<const N: usize> Default for Rows<N> {
    fn default() -> Self {
        let columns = std::array::from_fn(|_| Column::default());
        Self { columns, last_ts: 0, flushed: 0, room: Column::ROOM }
    }
}

impl<const N: usize> Rows<N> {
    /// `values` are those of the columns after the time.
    #[inline(always)]
    fn push<const M: usize>(&mut self, ts: u64, values: [Varint; M]) {
        self.columns[0].push_wide(ts - std::mem::replace(&mut self.last_ts, ts));
        for (column, value) in self.columns[1..].iter_mut().zip(values) {
            column.push(value);
        }
        self.room -= 1;
        if self.room == 0 {
            self.flush();
        }
    }

    #[cold]
    #[inline(never)]
    fn flush(&mut self) {
        self.columns.iter_mut().for_each(Column::flush);
        (self.flushed, self.room) = (self.count(), Column::ROOM);
    }

    fn count(&self) -> u64 {
        self.flushed + u64::from(Column::ROOM - self.room)
    }

    /// `numbers` are the columns' field numbers.
    fn take(&mut self, out: &mut Vec<u8>, numbers: [u32; N]) {
        self.columns.iter_mut().zip(numbers).for_each(|(column, number)| column.take(out, number));
        (self.last_ts, self.flushed, self.room) = (0, 0, Column::ROOM);
    }
}

/// Keeps the columns' values for the threads that have been seen lately, since most are seen again.
pub struct ThreadCache {
    threads: Box<[CachedThread; Self::PLACES]>,
    /// Plus a CPU's number, this marks the entries that refer to that CPU's present table of names.
    generation: u64,
}

#[derive(Clone, Copy)]
struct CachedThread {
    thread: ThreadBytes,
    stamp: u64,
    tid: Varint,
    prio: Varint,
    /// The index in the table of names.
    name: Varint,
}

impl Default for ThreadCache {
    fn default() -> Self {
        let (thread, none) = (Running::default().0, Varint::default());
        let empty = CachedThread { thread, stamp: 0, tid: none, prio: none, name: none };
        Self { threads: Box::new([empty; Self::PLACES]), generation: Self::GENERATION_STEP }
    }
}

impl ThreadCache {
    const PLACES: usize = 2048;
    const GENERATION_STEP: u64 = 1 << u16::BITS;

    /// To be called when every CPU's columns have been taken.
    pub fn clear(&mut self) {
        self.generation += Self::GENERATION_STEP;
    }
}

/// The schemas that have a 64-bit kernel's layout, for which the fast path needs no offsets at run time.
/// Each field is one more than its schema's number, or 0 if there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FastSchemas {
    switch: u32,
    waking: u32,
}

impl FastSchemas {
    pub fn note(&mut self, schema: u16, layout: &SchedLayout) {
        match layout.common_offsets() {
            Some(SWITCH) => self.switch = u32::from(schema) + 1,
            Some(WAKING) => self.waking = u32::from(schema) + 1,
            _ => {}
        }
    }
}

const SWITCH: CommonOffsets = CommonOffsets::KERNEL_SWITCH;
const WAKING: CommonOffsets = CommonOffsets::KERNEL_WAKING;

impl Compact {
    /// Whether the event was taken. Every event of its CPU must come here or to `add_fast`.
    pub fn add(
        &mut self,
        of: &SchedLayout,
        record: &Record,
        payload: &[u8],
        cache: &mut ThreadCache,
    ) -> bool {
        let is_taken = match of {
            SchedLayout::Switch { prev, state, next, .. } => {
                let (prev, next) = (prev.read(payload), next.read(payload));
                let is_taken = self.add_switch(record, prev, u32_at(payload, *state), next, cache);
                self.running = Running(next);
                is_taken
            }
            SchedLayout::Waking { woken, target_cpu, flags } => {
                let flags = payload.get(*flags as usize).copied().unwrap_or(0);
                let cpu = u32_at(payload, *target_cpu);
                self.add_waking(record, woken.read(payload), cpu, flags, cache)
            }
            SchedLayout::Other => false,
        };
        self.last_ts = self.last_ts.max(record.ts);
        is_taken
    }

    /// The fast path, for an event in the standard layout. Returns `None`, with nothing changed, if
    /// the event has another layout or was not added.
    #[inline(always)]
    pub fn add_fast(
        &mut self,
        schemas: FastSchemas,
        record: &Record,
        payload: &[u8],
        cache: &mut ThreadCache,
    ) -> Option<()> {
        let schema = u32::from(record.schema) + 1;
        if record.tid == NO_TID {
            None
        } else if schema == schemas.switch {
            let payload: &[u8; SWITCH.least_len()] = payload.first_chunk()?;
            let prev = ThreadBytes::at(payload, SWITCH.thread)?;
            let next = ThreadBytes::at(payload, SWITCH.next?)?;
            self.add_switch(record, prev, u32_at(payload, SWITCH.value), next, cache).then_some(())
        } else if schema == schemas.waking {
            let payload: &[u8; WAKING.least_len()] = payload.first_chunk()?;
            let woken = ThreadBytes::at(payload, WAKING.thread)?;
            let (cpu, flags) = (u32_at(payload, WAKING.value), payload[WAKING.flags? as usize]);
            self.add_waking(record, woken, cpu, flags, cache).then_some(())
        } else {
            None
        }
    }

    #[inline(always)]
    fn add_switch(
        &mut self,
        record: &Record,
        prev: ThreadBytes,
        state: u32,
        next: ThreadBytes,
        cache: &mut ThreadCache,
    ) -> bool {
        if !self.is_inferred(record) || self.running.0 != prev && record.tid != NO_TID {
            return false;
        }
        (self.last_ts, self.running) = (record.ts, Running(next));
        let &CachedThread { tid, prio, name, .. } = self.cached(next, record.cpu, cache);
        self.switches.push(record.ts, [Varint::new(state), tid, prio, name]);
        true
    }

    #[inline(always)]
    fn add_waking(
        &mut self,
        record: &Record,
        woken: ThreadBytes,
        cpu: u32,
        flags: u8,
        cache: &mut ThreadCache,
    ) -> bool {
        if !self.is_inferred(record) {
            return false;
        }
        self.last_ts = record.ts;
        let &CachedThread { tid, prio, name, .. } = self.cached(woken, record.cpu, cache);
        self.wakings
            .push(record.ts, [tid, Varint::new(cpu), prio, name, Varint::new(flags.into())]);
        true
    }

    /// Whether a reader could infer the record's position among the events, and its thread. A
    /// record with no thread was itself read from the compact form.
    #[inline(always)]
    fn is_inferred(&self, record: &Record) -> bool {
        record.ts > self.last_ts && (record.tid == self.running.0.tid() || record.tid == NO_TID)
    }

    #[inline(always)]
    fn cached<'a>(
        &mut self,
        thread: ThreadBytes,
        cpu: u16,
        cache: &'a mut ThreadCache,
    ) -> &'a CachedThread {
        let place = (thread.tid() as usize).wrapping_add(usize::from(cpu) * 613);
        let stamp = cache.generation + u64::from(cpu);
        let entry = &mut cache.threads[place % ThreadCache::PLACES];
        if entry.stamp != stamp || entry.thread != thread {
            self.intern(thread, stamp, entry);
        }
        entry
    }

    #[cold]
    #[inline(never)]
    fn intern(&mut self, thread: ThreadBytes, stamp: u64, entry: &mut CachedThread) {
        let next = self.names.len() as u32;
        let name = *self.names.entry(thread.comm()).or_insert_with_key(|comm| {
            put_bytes(&mut self.name_table, number::INTERN_TABLE, comm.bytes());
            next
        });
        let [tid, prio, name] = [thread.tid() as u32, thread.prio() as u32, name].map(Varint::new);
        *entry = CachedThread { thread, stamp, tid, prio, name };
    }

    pub fn forget_running(&mut self) {
        self.running = Running::default();
    }

    /// No event up to this time will be taken.
    pub fn pass(&mut self, ts: u64) {
        self.last_ts = self.last_ts.max(ts);
    }

    pub fn count(&self) -> u64 {
        self.switches.count() + self.wakings.count()
    }

    /// The time of the first event that it holds.
    pub fn earliest(&self) -> Option<u64> {
        [self.switches.columns[0].first(), self.wakings.columns[0].first()]
            .into_iter()
            .flatten()
            .min()
    }

    /// The time of the last event that it holds, or 0.
    pub fn latest(&self) -> u64 {
        self.switches.last_ts.max(self.wakings.last_ts)
    }

    /// Writes the message's fields to `out`, and resets the state for the next message.
    pub fn take(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.name_table);
        self.switches.take(out, number::SWITCH_COLUMNS);
        self.wakings.take(out, number::WAKING_COLUMNS);
        self.names.clear();
        self.forget_running();
    }
}
