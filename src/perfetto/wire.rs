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

/// Takes one varint off the front of `input`.
#[inline(always)]
pub fn varint(input: &mut &[u8]) -> Result<u64, Malformed> {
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

/// The same as [`varint`], with no branch on a length of up to four bytes. It is the quicker where
/// lengths vary at random, as those of times and thread ids do.
#[inline(always)]
pub fn uneven_varint(input: &mut &[u8]) -> Result<u64, Malformed> {
    let word = input.first_chunk().map_or(u32::MAX, |bytes| u32::from_le_bytes(*bytes));
    let last_bytes = !word & 0x8080_8080;
    if last_bytes == 0 {
        return varint(input);
    }
    *input = &input[last_bytes.trailing_zeros() as usize / 8 + 1..];
    let own = word & (last_bytes ^ (last_bytes - 1));
    let pairs = own & 0x007f_007f | (own & 0x7f00_7f00) >> 1;
    Ok((pairs & 0x3fff | pairs >> 16 << 14).into())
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
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<(u32, Wire<'_>), Malformed>> {
    std::iter::from_fn(move || {
        (!message.is_empty()).then(|| field(&mut message).inspect_err(|_| message = &[]))
    })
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
        fn both_readers_of_a_varint_agree(bytes in prop::collection::vec(any::<u8>(), 0..12)) {
            let (mut plain, mut uneven) = (&bytes[..], &bytes[..]);
            prop_assert_eq!((uneven_varint(&mut uneven), uneven), (varint(&mut plain), plain));
        }

        #[test]
        fn varints_are_counted(values in prop::collection::vec(0..300u64, 0..1000)) {
            let mut packed = Vec::new();
            values.iter().for_each(|&value| put_varint(&mut packed, value));
            prop_assert_eq!(count_varints(&packed), values.len());
        }
    }
}
