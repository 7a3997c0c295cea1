//! Protobuf fields read in place and written by number.
//!
//! prost's generated types serve every message but the bulk ones: those must not allocate for
//! each event, and an ftrace event's fields are known only at run time.

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed protobuf")]
pub struct Malformed;

impl From<prost::DecodeError> for Malformed {
    fn from(_: prost::DecodeError) -> Self {
        Self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire<'a> {
    /// A varint, or the bits of a fixed-width field.
    Int(u64),
    Bytes(&'a [u8]),
}

/// Takes one varint off the front of `input`. It is quickest for those of one byte, as most are.
#[inline(always)]
pub fn varint(input: &mut &[u8]) -> Result<u64, Malformed> {
    match **input {
        [byte @ ..0x80, ref rest @ ..] => {
            *input = rest;
            Ok(byte.into())
        }
        _ => uneven_varint(input),
    }
}

/// The same as [`varint`], with no branch on a length of up to eight bytes. It is the quicker where
/// lengths vary at random, as those of times and thread ids do.
#[inline(always)]
pub fn uneven_varint(input: &mut &[u8]) -> Result<u64, Malformed> {
    let word = input.first_chunk().map_or(u64::MAX, |bytes| u64::from_le_bytes(*bytes));
    let last_bytes = !word & 0x8080_8080_8080_8080;
    if last_bytes == 0 {
        return varint_by_bytes(input);
    }
    *input = &input[last_bytes.trailing_zeros() as usize / 8 + 1..];
    // Each step closes the gaps between neighbouring groups of bits.
    let own = word & (last_bytes ^ (last_bytes - 1));
    let pairs = own & 0x007f_007f_007f_007f | (own & 0x7f00_7f00_7f00_7f00) >> 1;
    let halves = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
    Ok(halves & 0x0fff_ffff | halves >> 32 << 28)
}

#[inline(always)]
fn varint_by_bytes(input: &mut &[u8]) -> Result<u64, Malformed> {
    let mut value = 0;
    for (index, &byte) in input.iter().enumerate().take(10) {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *input = &input[index + 1..];
            return Ok(value);
        }
    }
    Err(Malformed)
}

/// How many varints end in these bytes.
pub fn count_varints(packed: &[u8]) -> usize {
    // A count over 128 bytes fits in a `u8`, so the compiler can vectorise the sum.
    let count = |part: &[u8]| part.iter().map(|&byte| u8::from(byte < 0x80)).sum::<u8>();
    packed.chunks(128).map(|part| usize::from(count(part))).sum()
}

/// Takes one field, as its number and value, off the front of `input`.
#[inline(always)]
pub fn field<'a>(input: &mut &'a [u8]) -> Result<(u32, Wire<'a>), Malformed> {
    let key = u32::try_from(varint(input)?).map_err(|_| Malformed)?;
    let take = |input: &mut &'a [u8], len: u64| {
        input.split_off(..usize::try_from(len).map_err(|_| Malformed)?).ok_or(Malformed)
    };
    let value = match key & 7 {
        0 => Wire::Int(varint(input)?),
        2 => {
            let len = varint(input)?;
            Wire::Bytes(take(input, len)?)
        }
        kind @ (1 | 5) => {
            let bytes = take(input, if kind == 1 { 8 } else { 4 })?;
            Wire::Int(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
        }
        _ => return Err(Malformed),
    };
    Ok((key >> 3, value))
}

/// The fields of a message, in the order written. Ends after the first error.
pub fn fields(message: &[u8]) -> impl Iterator<Item = Result<(u32, Wire<'_>), Malformed>> {
    Fields(message)
}

/// This is a type of its own so that `next` can be inlined, which keeps each field in registers.
struct Fields<'a>(&'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(u32, Wire<'a>), Malformed>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        Some(field(&mut self.0).inspect_err(|_| self.0 = &[]))
    }
}

/// Most values take one byte, and prost's own encoder has no fast path for that case.
#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub fn put_int(out: &mut Vec<u8>, number: u32, value: u64) {
    put_varint(out, u64::from(number) << 3);
    put_varint(out, value);
}

/// Starts a field whose `len` bytes the caller adds.
#[inline]
pub fn put_head(out: &mut Vec<u8>, number: u32, len: usize) {
    put_varint(out, u64::from(number) << 3 | 2);
    put_varint(out, len as u64);
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, number: u32, bytes: &[u8]) {
    put_head(out, number, bytes.len());
    out.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn all_readers_of_a_varint_agree(value: u64, shift in 0..64u32, rest in prop::collection::vec(any::<u8>(), 0..12)) {
            let mut bytes = Vec::new();
            put_varint(&mut bytes, value >> shift);
            bytes.extend(&rest);
            for read in [varint, uneven_varint] {
                let (mut input, mut plain, mut any) = (&bytes[..], &rest[..], &rest[..]);
                prop_assert_eq!((read(&mut input), input), (Ok(value >> shift), &rest[..]));
                prop_assert_eq!((read(&mut any), any), (varint_by_bytes(&mut plain), plain));
            }
        }

        #[test]
        fn varints_are_counted(values in prop::collection::vec(0..300u64, 0..1000)) {
            let mut packed = Vec::new();
            values.iter().for_each(|&value| put_varint(&mut packed, value));
            prop_assert_eq!(count_varints(&packed), values.len());
        }
    }
}
