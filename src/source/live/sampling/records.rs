//! The records that the kernel writes to a perf event's ring, in the layout that our events ask for.

use std::ffi::CStr;

use super::mappings::Mapping;
use crate::symbols::unwind::Registers;

const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
/// In the header of a `COMM` record.
const IS_EXEC: u16 = 1 << 13;
const ABI_64_BIT: u64 = 2;

/// The registers that a sample has, by the kernel's numbers: bp, sp and ip, or x29, lr, sp and pc.
pub const REGISTER_MASK: u64 = if cfg!(target_arch = "x86_64") { 0b111 << 6 } else { 0b1111 << 29 };

#[derive(Debug, PartialEq, Eq)]
pub enum PerfRecord<'a> {
    Sample {
        pid: i32,
        tid: i32,
        registers: Registers,
        stack: &'a [u8],
    },
    /// A process has mapped some code.
    Mapped {
        pid: i32,
        mapping: Mapping,
    },
    Born {
        pid: i32,
        tid: i32,
        parent_pid: i32,
        parent_tid: i32,
    },
    Exec {
        pid: i32,
    },
    Ended {
        pid: i32,
        tid: i32,
    },
    /// The ring was full.
    Lost {
        count: u64,
    },
    /// This includes the samples of a thread that has no user part, or runs 32-bit code.
    Other,
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn word(&mut self) -> Option<u64> {
        self.take().map(u64::from_ne_bytes)
    }

    fn id(&mut self) -> Option<i32> {
        self.take().map(i32::from_ne_bytes)
    }
}

/// Returns the length of the record that starts with this header.
pub fn length(header: [u8; 8]) -> usize {
    u16::from_ne_bytes([header[6], header[7]]).into()
}

/// A sample has its time after the thread's ids. Every other record ends with it.
pub fn time(record: &[u8]) -> Option<u64> {
    let is_sample = Fields(record).take().map(u32::from_ne_bytes)? == SAMPLE;
    Fields(record.get(if is_sample { 16 } else { record.len().checked_sub(8)? }..)?).word()
}

pub fn parse(record: &[u8]) -> PerfRecord<'_> {
    parse_fields(&mut Fields(record)).unwrap_or(PerfRecord::Other)
}

fn parse_fields<'a>(fields: &mut Fields<'a>) -> Option<PerfRecord<'a>> {
    let (kind, flags) = (u32::from_ne_bytes(fields.take()?), u16::from_ne_bytes(fields.take()?));
    fields.take::<2>()?;
    match kind {
        SAMPLE => parse_sample(fields),
        MMAP2 => parse_mapping(fields),
        COMM if flags & IS_EXEC != 0 => Some(PerfRecord::Exec { pid: fields.id()? }),
        FORK | EXIT => {
            let (pid, parent_pid, tid) = (fields.id()?, fields.id()?, fields.id()?);
            let birth = PerfRecord::Born { pid, tid, parent_pid, parent_tid: fields.id()? };
            Some(if kind == FORK { birth } else { PerfRecord::Ended { pid, tid } })
        }
        LOST => Some(PerfRecord::Lost { count: fields.word().and(fields.word())? }),
        _ => None,
    }
}

fn parse_sample<'a>(fields: &mut Fields<'a>) -> Option<PerfRecord<'a>> {
    let (pid, tid, _time) = (fields.id()?, fields.id()?, fields.word()?);
    (fields.word()? == ABI_64_BIT).then_some(())?;
    let fp = fields.word()?;
    let lr = if cfg!(target_arch = "aarch64") { fields.word()? } else { 0 };
    let registers = Registers { fp, lr, sp: fields.word()?, pc: fields.word()? };
    // The copy always has the size that was asked for, and is followed by how much of it is the stack's.
    let size = fields.word()?.try_into().ok()?;
    let stack = fields.0.split_off(..size)?.get(..fields.word()?.try_into().ok()?)?;
    Some(PerfRecord::Sample { pid, tid, registers, stack })
}

fn parse_mapping<'a>(fields: &mut Fields) -> Option<PerfRecord<'a>> {
    let (pid, _tid) = (fields.id()?, fields.id()?);
    let (start, length, offset) = (fields.word()?, fields.word()?, fields.word()?);
    let (_device, inode) = (fields.word()?, fields.word()?);
    let (_generation, _protection_and_flags) = (fields.word()?, fields.word()?);
    let path = CStr::from_bytes_until_nul(fields.0).ok()?.to_bytes();
    let mapping = Mapping::new(start..start.checked_add(length)?, offset, inode, path);
    Some(PerfRecord::Mapped { pid, mapping })
}
