//! One packed field of varints, written a value at a time with no loop for any.

use crate::perfetto::wire::{put_bytes, put_varint, varint};

/// A 32-bit value as the bytes of its varint.
#[derive(Clone, Copy, Debug, Default)]
pub struct Varint {
    bytes: u64,
    len: u8,
}

impl Varint {
    #[inline(always)]
    pub fn new(value: u32) -> Self {
        // Adding a value's upper part to it moves that part up by one bit.
        let move_up = |bits: u32, from: u32| bits + (bits >> from << from);
        let (start, len) = if value < 1 << 7 {
            (value, 1)
        } else if value < 1 << 14 {
            (move_up(value, 7) | 0x80, 2)
        } else if value < 1 << 21 {
            (move_up(move_up(value, 7), 15) | 0x8080, 3)
        } else {
            let (start, fifth) =
                (move_up(move_up(move_up(value << 4 >> 4, 7), 15), 23), value >> 28);
            let is_long = fifth > 0;
            let start = start | 0x80_8080 | u32::from(is_long) << 31;
            return Self {
                bytes: u64::from(start) | u64::from(fifth) << 32,
                len: 4 + u8::from(is_long),
            };
        };
        Self { bytes: start.into(), len }
    }
}

/// Values gather in an array first. No byte can index past it, so adding one needs no check.
pub struct Column {
    /// A value is always a store of eight bytes, of which only its own then count as used.
    recent: [u8; 256 + 8],
    used: u8,
    earlier: Vec<u8>,
}

impl Default for Column {
    fn default() -> Self {
        Self { recent: [0; 256 + 8], used: 0, earlier: Vec::new() }
    }
}

impl Column {
    /// At most this many values may be added between two calls of `flush`. Each takes up to five
    /// bytes.
    pub const ROOM: u8 = u8::MAX / 5;

    #[inline(always)]
    pub fn push(&mut self, value: Varint) {
        self.recent[usize::from(self.used)..][..8].copy_from_slice(&value.bytes.to_le_bytes());
        self.used += value.len;
    }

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
        self.flush();
        put_varint(&mut self.earlier, value);
    }

    pub fn flush(&mut self) {
        self.earlier.extend_from_slice(&self.recent[..std::mem::take(&mut self.used).into()]);
    }

    pub fn first(&self) -> Option<u64> {
        let recent = &self.recent[..self.used.into()];
        varint(&mut if self.earlier.is_empty() { recent } else { &self.earlier }).ok()
    }

    /// Writes it as the field with this number, and starts afresh.
    pub fn take(&mut self, out: &mut Vec<u8>, number: u32) {
        self.flush();
        if !self.earlier.is_empty() {
            put_bytes(out, number, &self.earlier);
        }
        // A burst on one CPU of many must not hold memory for good.
        self.earlier.shrink_to(4 * self.earlier.len());
        self.earlier.clear();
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
        fn a_column_is_its_varints(values in prop::collection::vec((any::<u64>(), 0..64u32), 1..=usize::from(Column::ROOM))) {
            let (mut plain, mut wanted, mut found) = (Vec::new(), Vec::new(), Vec::new());
            let mut column = Column::default();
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
