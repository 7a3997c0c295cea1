//! The kernel functions that Perfetto's recorder names for `sched_blocked_reason`.
//!
//! It numbers them afresh each time that it clears its state. So the index, which reads in file
//! order, gives each name one number for the whole trace, and events are rewritten to that.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Packet;
use super::bundle::repeated;
use crate::event::sched::{BLOCKED_REASON, MAX_CALLER_NUMBER};
use crate::event::text::lossy;
use crate::event::{Batch, Schemas};
use crate::ftrace::{Place, Symbol, Symbols};
use crate::perfetto::number;
use crate::perfetto::wire::{self, Wire};

/// A recorder that clears its state ten times a second for a whole day stays below this limit.
const MAX_ENTRIES: usize = 1 << 20;

#[derive(Default)]
pub struct Callers {
    /// The key is how often the incremental state had been cleared, and the recorder's interning
    /// id.
    by_iid: FxHashMap<(u32, u64), u32>,
    by_name: FxHashMap<Arc<str>, u32>,
}

/// Whether the recorder restarts the numbering of its kernel functions at this packet.
pub fn starts_afresh(packet: &Packet) -> bool {
    packet.clears_state && matches!(packet.data, Some((number::FTRACE_EVENTS, _)))
}

impl Callers {
    pub fn add(&mut self, packet: &Packet, clearings: u32, symbols: &Symbols) {
        let entries = repeated(packet.interned.unwrap_or_default(), number::KERNEL_SYMBOLS);
        for entry in entries.flatten() {
            let (mut iid, mut name) = (0, Arc::<str>::default());
            for field in wire::fields(entry).flatten() {
                match field {
                    (1, Wire::Int(value)) => iid = value,
                    (2, Wire::Bytes(text)) => name = lossy(&text[..text.len().min(512)]).into(),
                    _ => {}
                }
            }
            let next = self.by_name.len() as u32 + 1;
            if u64::from(next) == MAX_CALLER_NUMBER || self.by_iid.len() == MAX_ENTRIES {
                return;
            }
            let number = *self.by_name.entry(name.clone()).or_insert_with(|| {
                symbols.add(Symbol { start: next.into(), size: 1, name });
                next
            });
            self.by_iid.insert((clearings, iid), number);
        }
    }

    /// In the records from index `first` on, replaces the recorder's number for each `caller` with
    /// one that is valid for the whole trace, or with 0 if the name was lost.
    pub fn renumber(&self, clearings: u32, first: usize, schemas: &Schemas, out: &mut Batch) {
        if self.by_iid.is_empty() {
            return;
        }
        for record in &out.records[first..] {
            let schema = &schemas[usize::from(record.schema)];
            if schema.name == BLOCKED_REASON
                && let Some(caller) = schema.field("caller").filter(|it| it.place == Place::Fixed)
            {
                let payload = out.payloads.get_mut(record);
                let number =
                    self.by_iid.get(&(clearings, caller.bits(payload))).map_or(0, |it| *it);
                let bytes = u64::from(number).to_le_bytes();
                payload[caller.offset as usize..][..8].copy_from_slice(&bytes);
            }
        }
    }
}
