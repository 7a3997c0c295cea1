//! One packed field of varints, written a value at a time with no loop for any.

use crate::perfetto::wire::{put_bytes, put_varint};

/// A 32-bit value as the bytes of its varint, with their count in the top byte.
#[derive(Clone, Copy, Debug, Default)]
pub struct Varint(u64);

impl Varint {
    #[inline(always)]
    pub fn new(value: u32) -> Self {
        let value = u64::from(value);
        let low = value & 0x7f | (value & 0x3f80) << 1;
        if value < 1 << 7 {
            Self(1 << 56 | value)
        } else if value < 1 << 14 {
            Self(2 << 56 | 0x80 | low)
        } else if value < 1 << 21 {
            Self(3 << 56 | 0x8080 | low | (value >> 14) << 16)
        } else {
            let bits = low | (value >> 14 & 0x7f) << 16 | (value >> 21 & 0x7f) << 24;
            match value >> 28 {
                0 => Self(4 << 56 | 0x80_8080 | bits),
                top => Self(5 << 56 | 0x8080_8080 | bits | top << 32),
            }
        }
    }
}

#[derive(Default)]
pub struct Column {
    /// Only the first `used` are the column's. The rest is room, so a value is always a store of eight.
    bytes: Vec<u8>,
    used: usize,
}

impl Column {
    /// The most that a value takes.
    const VALUE_BYTES: usize = 10;

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.used]
    }

    /// Makes room for so many more values.
    pub fn reserve(&mut self, values: usize) {
        let needed = self.used + values * Self::VALUE_BYTES;
        if self.bytes.len() < needed {
            self.bytes.resize(needed.max(self.bytes.len() / 2 * 3), 0);
        }
    }

    /// There must be room.
    #[inline(always)]
    pub fn push(&mut self, value: Varint) {
        self.bytes[self.used..][..8].copy_from_slice(&value.0.to_le_bytes());
        self.used += (value.0 >> 56) as usize;
    }

    /// There must be room.
    #[inline(always)]
    pub fn push_wide(&mut self, value: u64) {
        match u32::try_from(value) {
            Ok(value) => self.push(Varint::new(value)),
            Err(_) => self.push_slowly(value),
        }
    }

    #[cold]
    #[inline(never)]
    fn push_slowly(&mut self, value: u64) {
        let mut varint = Vec::new();
        put_varint(&mut varint, value);
        self.bytes[self.used..][..varint.len()].copy_from_slice(&varint);
        self.used += varint.len();
    }

    /// Writes it as the field with this number, and starts afresh.
    pub fn take(&mut self, out: &mut Vec<u8>, number: u32) {
        if self.used > 0 {
            put_bytes(out, number, self.bytes());
        }
        // A burst on one CPU of many must not hold memory for good.
        if self.bytes.len() > 8 * self.used + (8 << 10) {
            self.bytes = Vec::new();
        }
        self.used = 0;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_column_is_its_varints(values in prop::collection::vec((any::<u64>(), 0..64u32), 1..50)) {
            let (mut plain, mut wanted, mut found) = (Vec::new(), Vec::new(), Vec::new());
            let mut column = Column::default();
            column.reserve(values.len());
            for (bits, shift) in values {
                prost::encoding::encode_varint(bits >> shift, &mut plain);
                column.push_wide(bits >> shift);
            }
            put_bytes(&mut wanted, 1, &plain);
            column.take(&mut found, 1);
            prop_assert_eq!(found, wanted);
        }
    }
}
