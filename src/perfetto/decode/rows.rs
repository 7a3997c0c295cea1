//! Bounds what prost may build: two bytes of a list in a packet can become hundreds in memory.

use prost::Message;

use super::Damage;
use crate::perfetto::wire::{self, Wire};

/// In one packet of a file, with those compressed in it. A mapping and its name are two.
pub const MAX_ROWS: usize = 1 << 21;

/// About what a row takes in memory.
const ROW_BYTES: usize = 128;

/// How many messages and strings have been built, and from how many bytes.
#[derive(Clone, Copy, Default)]
pub struct Rows {
    count: usize,
    bytes: usize,
}

impl Rows {
    pub fn add(&mut self, rows: usize) -> Result<(), Damage> {
        self.count += rows;
        if self.count > MAX_ROWS { Err(Damage::TooManyRows) } else { Ok(()) }
    }

    pub fn decode<M: Message + Default>(&mut self, message: &[u8]) -> Result<M, Damage> {
        self.add(1 + nested(message, 2))?;
        self.bytes += message.len();
        Ok(M::decode(message)?)
    }

    /// The count, with long texts as the rows that would take as much memory.
    pub fn weight(self) -> usize {
        self.count + self.bytes / ROW_BYTES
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
