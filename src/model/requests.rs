//! The sums of disk requests, which both a disk and a thread have.

use super::window::{Merge, Tally};
use crate::track::{Operation, Transfer};

/// Completed requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requests {
    pub tally: Tally,
    pub reads: u64,
    pub writes: u64,
    pub flushes: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
}

impl Requests {
    pub fn one(transfer: Transfer, ns: u64) -> Self {
        let any = Self { tally: Tally::one(ns), ..Self::default() };
        let bytes = transfer.bytes.into();
        match transfer.operation {
            Operation::Read => Self { reads: 1, read_bytes: bytes, ..any },
            Operation::Write => Self { writes: 1, written_bytes: bytes, ..any },
            Operation::Flush => Self { flushes: 1, ..any },
            Operation::Discard | Operation::Other => any,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.read_bytes.saturating_add(self.written_bytes)
    }
}

impl Merge for Requests {
    fn merge(&mut self, later: &Self) {
        self.tally.merge(&later.tally);
        self.reads.merge(&later.reads);
        self.writes.merge(&later.writes);
        self.flushes.merge(&later.flushes);
        self.read_bytes.merge(&later.read_bytes);
        self.written_bytes.merge(&later.written_bytes);
    }
}
