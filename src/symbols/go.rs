//! Go's table of functions, `.gopclntab`, which stays in a stripped program because its runtime needs it.
//!
//! It gives each function's name, and how far the stack pointer has moved at each of its instructions.
//! That finds a caller exactly, where frame pointers would skip the caller of a function with no frame.

use std::ffi::CStr;
use std::ops::Range;

use crate::event::MAX_NAME_BYTES;

/// The tables of Go 1.18 and of Go 1.20 and later. Older ones are laid out differently.
const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
/// A function with either flag has no caller on this stack: it is the first, or it switches stacks.
const TOP_FRAME: u8 = 1;
const WRITES_STACK_POINTER: u8 = 2;
/// A function's table of stack pointers has far fewer entries than this.
const MAX_STEPS: usize = 1 << 16;

pub struct GoTable {
    bytes: Box<[u8]>,
    text_start: u64,
    count: usize,
    /// Where the names, the tables by instruction and the list of functions begin.
    names: usize,
    values: usize,
    functions: usize,
    /// Where a function's record has its flags.
    flags: usize,
    /// Instructions are counted in steps of this many bytes.
    quantum: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct GoFunction {
    pub start: u64,
    pub name: String,
    /// How many bytes it has on the stack at the address that was asked about.
    pub frame_bytes: Option<u32>,
    pub is_outermost: bool,
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl GoTable {
    /// `text` is where the program's `.text` section lies.
    pub fn new(bytes: &[u8], text: Range<u64>) -> Option<Self> {
        let word =
            |index: usize| Some(u64::from_le_bytes(*bytes.get(8 + 8 * index..)?.first_chunk()?));
        let offset = |index| usize::try_from(word(index)?).ok().filter(|&it| it <= bytes.len());
        let flags = match u32_at(bytes, 0)? {
            MAGIC_1_18 => 37,
            MAGIC_1_20 => 41,
            _ => return None,
        };
        let &[0, 0, quantum @ 1..=4, 8] = bytes.get(4..8)? else { return None };
        let (count, functions) = (offset(0)?, offset(7)?);
        let text_start = match word(2)? {
            // The start is left for the loader to fill in. It is the section's, unless C code shares that.
            0 => {
                const MOST_PADDING: u64 = 4096;
                let length = u32_at(bytes, functions.checked_add(count.checked_mul(8)?)?)?;
                let spare = text.end.checked_sub(text.start)?.checked_sub(length.into())?;
                (spare < MOST_PADDING).then_some(text.start)?
            }
            start => start,
        };
        let (names, values, quantum) = (offset(3)?, offset(6)?, quantum.into());
        Some(Self {
            bytes: bytes.into(),
            text_start,
            count,
            names,
            values,
            functions,
            flags,
            quantum,
        })
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn find(&self, address: u64) -> Option<GoFunction> {
        let offset = u32::try_from(address.checked_sub(self.text_start)?).ok()?;
        let functions = &self.bytes[self.functions..];
        // Each entry is a function's start and the place of its record. One more start follows the last.
        let entries = functions.as_chunks::<8>().0.get(..self.count)?;
        let index = entries.partition_point(|it| u32_at(it, 0) <= Some(offset)).checked_sub(1)?;
        let start = u32_at(&entries[index], 0).filter(|&start| start <= offset)?;
        (offset < u32_at(functions, 8 * (index + 1))?).then_some(())?;
        let record = functions.get(u32_at(&entries[index], 4)? as usize..)?;
        let name = self.bytes[self.names..].get(u32_at(record, 4)? as usize..)?;
        let name = &name[..name.len().min(MAX_NAME_BYTES)];
        let name = CStr::from_bytes_until_nul(name).map_or(name, CStr::to_bytes);
        Some(GoFunction {
            start: address - u64::from(offset - start),
            name: String::from_utf8_lossy(name).into(),
            frame_bytes: self.value_at(u32_at(record, 16)?, (offset - start).into()),
            is_outermost: record.get(self.flags)? & (TOP_FRAME | WRITES_STACK_POINTER) != 0,
        })
    }

    /// A table is pairs of varints: the change in the value, in zigzag form, and for how long that holds.
    fn value_at(&self, table: u32, offset: u64) -> Option<u32> {
        let mut rest = self.bytes[self.values..].get(table as usize..).filter(|_| table > 0)?;
        let mut next = || u32::try_from(prost::encoding::decode_varint(&mut rest).ok()?).ok();
        let (mut value, mut reached) = (-1_i64, 0);
        for step in 0..MAX_STEPS {
            let change = next().filter(|&change| change != 0 || step == 0)?;
            value += i64::from(change >> 1) ^ -i64::from(change & 1);
            reached += u64::from(next()?) * self.quantum;
            if offset < reached {
                return value.try_into().ok();
            }
        }
        None
    }
}
