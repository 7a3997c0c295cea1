//! Switches and wakings as rows of 16 bytes.
//!
//! They are most of any trace, and most of their bytes are the names, ids and priorities of threads. A row
//! names its two threads by their places in a table, so a batch of rows takes a fifth of the memory of
//! records, and the trackers read it with no look at a payload. Each batch has a table of its own.
//!
//! A row gives back every field of its event. The bytes that no field covers are taken from the first event
//! of its kind. Nothing reads those, except for a switch's flags, which Perfetto's form has no room for either.

use std::sync::Arc;

use super::record::{Arena, Record};
use super::sched::{CommonOffsets, ThreadBytes};

const CPU_BITS: u32 = 11;
const FLAGS_SHIFT: u32 = 2 * CPU_BITS;
const IS_WAKING: u32 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub ts: u64,
    /// The thread in which the event happened, which a switch leaves.
    pub running: u16,
    /// The thread that is switched to, or woken.
    pub other: u16,
    /// From the lowest bit up, this holds the CPU, and then either a switch's state or a waking's target
    /// CPU and flags. The highest bit is set for a waking.
    bits: u32,
}

impl Row {
    /// An event on a CPU with this number or a higher one stays a record.
    pub const CPUS: u16 = 1 << CPU_BITS;

    /// Returns the bits of a switch, if its state fits.
    #[inline(always)]
    pub fn switch_bits(state: u32) -> Option<u32> {
        (state < IS_WAKING >> CPU_BITS).then_some(state << CPU_BITS)
    }

    /// Returns the bits of a waking, if its target CPU fits.
    #[inline(always)]
    pub fn waking_bits(target_cpu: u32, flags: u8) -> Option<u32> {
        let bits = IS_WAKING | u32::from(flags) << FLAGS_SHIFT | target_cpu << CPU_BITS;
        (target_cpu < Self::CPUS.into()).then_some(bits)
    }

    /// `cpu` must be below `CPUS`.
    #[inline(always)]
    pub fn new(ts: u64, cpu: u16, running: u16, other: u16, bits: u32) -> Self {
        Self { ts, running, other, bits: bits | u32::from(cpu) }
    }

    #[inline(always)]
    pub fn cpu(&self) -> u16 {
        self.bits as u16 % Self::CPUS
    }

    #[inline(always)]
    pub fn is_waking(&self) -> bool {
        self.bits & IS_WAKING != 0
    }

    /// Returns `prev_state`. This is meaningful only for a switch.
    #[inline(always)]
    pub fn state(&self) -> u32 {
        self.bits >> CPU_BITS
    }

    /// Returns `common_flags`. This is meaningful only for a waking.
    #[inline(always)]
    pub fn flags(&self) -> u8 {
        (self.bits >> FLAGS_SHIFT) as u8
    }
}

/// What the events of one schema have in common.
#[derive(Clone, Debug)]
pub struct Template {
    pub schema: u16,
    pub offsets: CommonOffsets,
    /// The offset of `common_pid`.
    pub tid_offset: Option<u32>,
    pub payload: Arc<[u8]>,
}

#[derive(Clone, Debug, Default)]
pub struct Rows {
    pub list: Vec<Row>,
    pub threads: Vec<ThreadBytes>,
    /// The templates for switches and for wakings. Each is set before there is a row of its kind.
    pub templates: [Option<Template>; 2],
}

impl Rows {
    /// Empties it, and keeps its memory.
    pub fn clear(&mut self) {
        self.list.clear();
        self.threads.clear();
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.list) + size_of_val(&*self.threads)
    }

    /// Moves the rows from this place on to `later`, which must be empty, with the threads that they name.
    pub fn move_tail(&mut self, from: usize, later: &mut Self) {
        later.templates.clone_from(&self.templates);
        let mut places = vec![None; if from < self.list.len() { self.threads.len() } else { 0 }];
        let mut moved = |old: u16| {
            *places[usize::from(old)].get_or_insert_with(|| {
                later.threads.push(self.threads[usize::from(old)]);
                later.threads.len() as u16 - 1
            })
        };
        let moved_row =
            |row: Row| Row { running: moved(row.running), other: moved(row.other), ..row };
        later.list.extend(self.list.drain(from..).map(moved_row));
    }

    /// Adds a row's payload to `payloads`, and returns its record.
    pub fn unpack(&self, row: &Row, payloads: &mut Arena) -> Option<Record> {
        let template = self.templates[usize::from(row.is_waking())].as_ref()?;
        let CommonOffsets { flags, thread, value, next } = template.offsets;
        let [running, other] = [row.running, row.other].map(|it| self.threads[usize::from(it)]);
        let len = template.payload.len();
        let payload = payloads.spare(len);
        payload.copy_from_slice(&template.payload);
        let mut put = |offset: Option<u32>, bytes: &[u8]| {
            if let Some(offset) = offset {
                payload[offset as usize..][..bytes.len()].copy_from_slice(bytes);
            }
        };
        put(template.tid_offset, &running.tid().to_le_bytes());
        if row.is_waking() {
            put(flags, &[row.flags()]);
            put(Some(value), &(row.state() % u32::from(Row::CPUS)).to_le_bytes());
            put(Some(thread), &other.to_bytes());
        } else {
            put(flags, &[0]);
            put(Some(value), &row.state().to_le_bytes());
            put(Some(thread), &running.to_bytes());
            put(next, &other.to_bytes());
        }
        let (offset, len, schema) = (payloads.commit(len), len as u32, template.schema);
        Some(Record { ts: row.ts, offset, len, tid: running.tid(), cpu: row.cpu(), schema })
    }
}
