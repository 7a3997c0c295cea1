//! Decides which dump each `HeapGraph` message belongs to, and notices those that are missing.

use std::collections::HashMap;

use super::numbers::{graph, object};
use super::partial::PartialDump;
use crate::event::heap::HeapDump;
use crate::perfetto::wire::{self, Wire};

/// A dump stops its process for a while, so real traces hold a few dozen at most.
const MAX_DUMPS: usize = 4096;

const LOST: &str = "packets of the dump were lost; record it again with a larger buffer";
const UNFINISHED: &str = "the dump has no last packet; record it again for longer";

/// Gathers the dumps of one trace.
#[derive(Debug, Default)]
pub struct HeapReader {
    open: HashMap<u32, OpenDump>,
    /// The closed dumps, each with its `OpenDump::order`.
    closed: Vec<(usize, HeapDump)>,
    too_many: bool,
}

#[derive(Debug)]
struct OpenDump {
    order: usize,
    pid: Option<i32>,
    ts: u64,
    next_index: u64,
    content: PartialDump,
}

#[derive(Default)]
struct Header {
    pid: Option<i32>,
    index: Option<u64>,
    continued: bool,
}

impl Header {
    fn of(message: &[u8]) -> Self {
        let mut header = Self::default();
        for field in wire::fields(message) {
            match field {
                Ok((graph::PID, Wire::Int(pid))) => header.pid = Some(pid as i32),
                Ok((graph::INDEX, Wire::Int(index))) => header.index = Some(index),
                Ok((graph::CONTINUED, Wire::Int(flag))) => header.continued = flag != 0,
                Ok(_) => {}
                // Assume that the dump continues. The flag may be in the unreadable part, and the
                // names are still to come.
                Err(_) => header.continued = true,
            }
        }
        header
    }

    fn starts_another_than(&self, dump: &OpenDump) -> bool {
        self.index == Some(0) || self.pid.zip(dump.pid).is_some_and(|(new, old)| new != old)
    }
}

impl HeapReader {
    /// Takes the `heap_graph` field of each packet, in file order.
    pub fn push(&mut self, sequence: u32, ts: u64, heap_graph_message: &[u8]) {
        let header = Header::of(heap_graph_message);
        let mut open = self.open.remove(&sequence);
        if let Some(abandoned) = open.take_if(|dump| header.starts_another_than(dump)) {
            self.abandon(abandoned);
        }
        let Some(mut dump) = open.or_else(|| self.start(ts)) else { return };
        dump.pid = dump.pid.or(header.pid);
        let index = header.index.unwrap_or(dump.next_index);
        if index != dump.next_index {
            dump.content.note_gap(LOST);
        }
        dump.next_index = index.wrapping_add(1);
        dump.content.read(heap_graph_message);
        if header.continued {
            self.open.insert(sequence, dump);
        } else {
            self.close(dump);
        }
    }

    /// Returns the dumps sorted by time. Dumps with the same time stay in file order.
    pub fn finish(mut self) -> Vec<HeapDump> {
        for dump in std::mem::take(&mut self.open).into_values() {
            self.abandon(dump);
        }
        self.closed.sort_unstable_by_key(|(order, dump)| (dump.ts, *order));
        if let Some((_, last)) = self.closed.last_mut().filter(|_| self.too_many) {
            last.warnings.push(format!(
                "only the first {MAX_DUMPS} heap dumps were read; record fewer in one trace"
            ));
        }
        self.closed.into_iter().map(|(_, dump)| dump).collect()
    }

    fn start(&mut self, ts: u64) -> Option<OpenDump> {
        let order = self.open.len() + self.closed.len();
        self.too_many |= order == MAX_DUMPS;
        let content = (order < MAX_DUMPS).then(PartialDump::default)?;
        Some(OpenDump { order, pid: None, ts, next_index: 0, content })
    }

    fn abandon(&mut self, mut dump: OpenDump) {
        dump.content.note_gap(UNFINISHED);
        self.close(dump);
    }

    fn close(&mut self, open: OpenDump) {
        let mut dump = open.content.finish();
        dump.pid = open.pid.unwrap_or(0);
        dump.ts = open.ts;
        self.closed.push((open.order, dump));
    }
}

/// About how many bytes it takes to read and analyse a `HeapGraph` message.
pub fn memory_needed(message: &[u8]) -> usize {
    const FOR_AN_ENTRY: usize = 100;
    const FOR_A_NUMBER: usize = 24;
    // Null references are zeros, which compress without limit and are not kept.
    // They are held while their object is read, which matters only for a very long list.
    const LONG_LIST: usize = 1 << 20;
    let numbers_in = |packed: &[u8]| {
        let kept = packed.iter().filter(|byte| (1..0x80).contains(*byte)).count();
        kept + packed.len().saturating_sub(LONG_LIST) / 2
    };
    let of_object = |object: &[u8]| {
        let references = |field| match field {
            (object::TARGET_IDS | object::INTERNAL_IDS, Wire::Bytes(packed)) => numbers_in(packed),
            (object::TARGET_IDS | object::INTERNAL_IDS, Wire::Int(1..)) => 1,
            (object::FIELD_IDS, Wire::Bytes(packed)) => packed.len() / 2,
            _ => 0,
        };
        wire::fields(object).flatten().map(references).sum::<usize>() * FOR_A_NUMBER
    };
    let of_entry = |field| match field {
        (graph::OBJECTS, Wire::Bytes(object)) => FOR_AN_ENTRY + of_object(object),
        (graph::FIELD_NAMES | graph::TYPE_NAMES, Wire::Bytes(name)) => FOR_AN_ENTRY + name.len(),
        (_, Wire::Bytes(other)) => FOR_AN_ENTRY + other.len() * size_of::<u64>(),
        (_, Wire::Int(_)) => 0,
    };
    wire::fields(message).flatten().map(of_entry).sum()
}
