//! Bounds what prost may build: two bytes of a list in a packet can become hundreds in memory.

use prost::Message;

use super::Damage;
use crate::perfetto::wire::{self, Wire};

/// The most rows in one packet of a file, including the packets compressed in it. A mapping and its
/// name count as two rows.
pub const MAX_ROWS: usize = 1 << 21;

/// About what a row takes in memory.
const ROW_BYTES: usize = 192;

/// How many messages and strings have been built, and from how many bytes.
#[derive(Clone, Copy)]
pub struct Rows {
    count: usize,
    bytes: usize,
    memory_allowed: usize,
}

impl Rows {
    pub fn within(memory_allowed: usize) -> Self {
        Self { count: 0, bytes: 0, memory_allowed }
    }

    pub fn add(&mut self, rows: usize) -> Result<(), Damage> {
        self.count += rows;
        if self.count > MAX_ROWS {
            return Err(Damage::TooManyRows);
        }
        if self.memory() > self.memory_allowed { Err(Damage::TooDense) } else { Ok(()) }
    }

    /// A number in a packed list takes a byte in the packet, and eight in memory.
    pub fn decode<M: Message + Default>(&mut self, message: &[u8]) -> Result<M, Damage> {
        self.bytes += message.len();
        self.add(1 + nested(message, 2))?;
        Ok(M::decode(message)?)
    }

    pub fn memory_allowed(self) -> usize {
        self.memory_allowed
    }

    /// About how many bytes of memory the rows take.
    pub fn memory(self) -> usize {
        self.count * ROW_BYTES + self.bytes * size_of::<u64>()
    }
}

/// No list in our schema lies deeper than two messages.
fn nested(message: &[u8], depth: u32) -> usize {
    let rows = |field| match field {
        Ok((_, Wire::Bytes(inner))) if depth > 1 => 1 + nested(inner, depth - 1),
        Ok((_, Wire::Bytes(_))) => 1,
        _ => 0,
    };
    wire::fields(message).map(rows).sum()
}
