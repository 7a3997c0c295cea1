//! The text of the kernel's `__print_flags` and its like. Each gives `None` past the limit on text.

use std::io::Write;

use super::MAX_TEXT_BYTES;
use super::expression::Names;
use crate::ftrace::schema::widen;

/// A name may stand for several bits, and the first to match takes them.
pub fn write_flags(
    mut flags: u64,
    separator: &[u8],
    names: &Names,
    out: &mut Vec<u8>,
) -> Option<()> {
    let limit = out.len() + MAX_TEXT_BYTES;
    let mut before: &[u8] = b"";
    for (mask, name) in names {
        if flags != 0 && flags & mask == *mask && out.len() <= limit {
            flags &= !mask;
            out.extend_from_slice(before);
            out.extend_from_slice(name);
            before = separator;
        }
    }
    if flags != 0 {
        out.extend_from_slice(before);
        write!(out, "{flags:#x}").ok()?;
    }
    (out.len() <= limit).then_some(())
}

pub fn write_symbolic(value: u64, names: &Names, out: &mut Vec<u8>) -> Option<()> {
    match names.iter().find(|(named, _)| *named == value) {
        Some((_, name)) => out.write_all(name).ok(),
        None => write!(out, "{value:#x}").ok(),
    }
}

pub fn write_hex(bytes: &[u8], separator: Option<u8>, out: &mut Vec<u8>) -> Option<()> {
    for (index, byte) in within_limit(bytes)?.iter().enumerate() {
        out.extend(separator.filter(|_| index > 0));
        write!(out, "{byte:02x}").ok()?;
    }
    Some(())
}

pub fn write_array(bytes: &[u8], size: usize, out: &mut Vec<u8>) -> Option<()> {
    out.push(b'{');
    for (index, item) in within_limit(bytes)?.chunks_exact(size).enumerate() {
        out.extend((index > 0).then_some(b','));
        write!(out, "{:#x}", widen(item, false)).ok()?;
    }
    out.push(b'}');
    Some(())
}

/// Writes a bitmask in hexadecimal, the highest bits first, with a comma between groups of 32 bits.
pub fn write_bitmask(bytes: &[u8], bits: usize, out: &mut Vec<u8>) -> Option<()> {
    let bytes = within_limit(bytes.get(..bits.div_ceil(8))?)?;
    for digit in (0..bits.div_ceil(4)).rev() {
        let bits_in_digit = (bits - 4 * digit).min(4);
        let value = (bytes[digit / 2] >> (digit % 2 * 4)) & ((1 << bits_in_digit) - 1);
        write!(out, "{value:x}").ok()?;
        out.extend((digit > 0 && digit % 8 == 0).then_some(b','));
    }
    Some(())
}

/// Writes the set bits as a list of ranges, such as `0-3,8`.
pub fn write_bit_list(bytes: &[u8], bits: usize, out: &mut Vec<u8>) -> Option<()> {
    let bytes = within_limit(bytes.get(..bits.div_ceil(8))?)?;
    let set: Vec<_> = (0..bits).filter(|bit| bytes[bit / 8] >> (bit % 8) & 1 == 1).collect();
    for (index, run) in set.chunk_by(|bit, next| bit + 1 == *next).enumerate() {
        out.extend((index > 0).then_some(b','));
        write!(out, "{}", run[0]).ok()?;
        if let [_, .., last] = run {
            write!(out, "-{last}").ok()?;
        }
    }
    Some(())
}

fn within_limit(bytes: &[u8]) -> Option<&[u8]> {
    (bytes.len() <= MAX_TEXT_BYTES).then_some(bytes)
}
