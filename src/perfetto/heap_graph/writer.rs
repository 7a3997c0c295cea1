//! Writes a dump as a run of trace packets.

use std::io;

use prost::encoding::encode_varint;

use super::numbers::{class, graph, name, object, packet, root};
use crate::event::heap::{HeapDump, ObjectIndex, RootKind, Slot};
use crate::perfetto::wire::{put_bytes, put_int};

/// A packet exceeds this size only if a single entry does, such as a long array.
const PACKET_BYTES: usize = 256 * 1024 - 64;
/// Perfetto can't read a message of 256 MiB or more.
const MAX_ENTRY_BYTES: usize = (256 << 20) - 128;
const ROOTS_PER_ENTRY: usize = 8192;

/// Calls `emit` with each serialized `TracePacket` of `dump`.
///
/// An incomplete dump's packets count from 1, which is how the format says that some are missing.
pub fn write_heap(
    dump: &HeapDump,
    sequence: u32,
    emit: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let index = u64::from(dump.incomplete);
    let mut packets = Packets { dump, sequence, emit, index, body: Vec::new() };
    write_objects(dump, &mut packets)?;
    write_roots(dump, &mut packets)?;
    // Perfetto applies a field's name only to the references it has already seen.
    write_names(dump, &mut packets)?;
    packets.flush(false)
}

struct Packets<'a> {
    dump: &'a HeapDump,
    sequence: u32,
    emit: &'a mut dyn FnMut(&[u8]) -> io::Result<()>,
    index: u64,
    body: Vec<u8>,
}

impl Packets<'_> {
    fn make_room(&mut self, bytes: usize) -> io::Result<()> {
        if bytes > MAX_ENTRY_BYTES {
            return Err(io::Error::other(
                "an array is too long for Perfetto's 256 MiB packets; open the dump itself instead",
            ));
        }
        if !self.body.is_empty() && self.body.len() + bytes > PACKET_BYTES {
            self.flush(true)?;
        }
        Ok(())
    }

    fn add(&mut self, number: u32, entry: &[u8]) -> io::Result<()> {
        self.make_room(entry.len())?;
        put_bytes(&mut self.body, number, entry);
        Ok(())
    }

    fn flush(&mut self, continued: bool) -> io::Result<()> {
        put_int(&mut self.body, graph::PID, self.dump.pid as u64);
        put_int(&mut self.body, graph::INDEX, self.index);
        put_int(&mut self.body, graph::CONTINUED, continued.into());
        // Perfetto reads 0 as "absent" in both the timestamp and the sequence id. Its timestamps
        // are signed.
        let mut whole = Vec::new();
        put_int(&mut whole, packet::TIMESTAMP, self.dump.ts.clamp(1, i64::MAX as u64));
        put_int(&mut whole, packet::SEQUENCE, self.sequence.max(1).into());
        put_bytes(&mut whole, packet::HEAP_GRAPH, &self.body);
        self.body.clear();
        self.index += 1;
        (self.emit)(&whole)
    }
}

/// Ids of types and names count from 1, since 0 means none.
fn wire_id(index: u32) -> u64 {
    u64::from(index) + 1
}

fn write_objects(dump: &HeapDump, packets: &mut Packets) -> io::Result<()> {
    const LONGEST_ID_FIELD: usize = 11;
    let mut entry = Vec::new();
    let mut lists = PackedLists::default();
    let mut last_id = 0;
    for index in dump.objects() {
        entry.clear();
        put_int(&mut entry, object::TYPE_ID, wire_id(dump.class_index(index)));
        put_int(&mut entry, object::SELF_SIZE, dump.self_bytes(index));
        lists.put_references(&mut entry, dump, index);
        packets.make_room(entry.len() + LONGEST_ID_FIELD)?;
        // A packet starts with an absolute id, so that it can be read without the previous packet.
        let id = dump.id(index);
        if id > last_id && !packets.body.is_empty() {
            put_int(&mut entry, object::ID_DELTA, id - last_id);
        } else {
            put_int(&mut entry, object::ID, id);
        }
        last_id = id;
        packets.add(graph::OBJECTS, &entry)?;
    }
    Ok(())
}

/// Buffers that are empty between objects. They are reused to avoid allocations.
#[derive(Default)]
struct PackedLists {
    fields: Vec<u8>,
    targets: Vec<u8>,
    internal: Vec<u8>,
}

impl PackedLists {
    fn put_references(&mut self, entry: &mut Vec<u8>, dump: &HeapDump, owner: ObjectIndex) {
        let references = dump.references(owner).map(|it| (dump.slot(it), dump.id(dump.target(it))));
        let Some(lowest) = references.clone().map(|(_, id)| id).min() else { return };
        // The base is one below the lowest id, because an offset of 0 would mean null.
        let base = lowest - 1;
        let has_elements = references.clone().any(|(slot, _)| matches!(slot, Slot::Element(_)));
        let mut next_position = 0;
        for (slot, id) in references {
            match slot {
                Slot::Element(position) => {
                    let nulls = position.saturating_sub(next_position) as usize;
                    self.targets.resize(self.targets.len() + nulls, 0);
                    next_position = position + 1;
                    encode_varint(id - base, &mut self.targets);
                }
                // An array has no fields, so this reference must be internal to the runtime.
                Slot::Field(_) if has_elements => encode_varint(id, &mut self.internal),
                Slot::Field(field) => {
                    encode_varint(wire_id(field), &mut self.fields);
                    encode_varint(id - base, &mut self.targets);
                }
            }
        }
        put_int(entry, object::TARGET_BASE, base);
        for (number, list) in [
            (object::FIELD_IDS, &mut self.fields),
            (object::TARGET_IDS, &mut self.targets),
            (object::INTERNAL_IDS, &mut self.internal),
        ] {
            if !list.is_empty() {
                put_bytes(entry, number, list);
                list.clear();
            }
        }
    }
}

fn write_roots(dump: &HeapDump, packets: &mut Packets) -> io::Result<()> {
    for kind in RootKind::all() {
        let mut roots = dump.roots().iter().filter(|root| root.1 == kind).peekable();
        while roots.peek().is_some() {
            let mut entry = Vec::new();
            let mut ids = Vec::new();
            for &(object, _) in roots.by_ref().take(ROOTS_PER_ENTRY) {
                encode_varint(dump.id(object), &mut ids);
            }
            put_bytes(&mut entry, root::OBJECT_IDS, &ids);
            put_int(&mut entry, root::KIND, kind as u64);
            packets.add(graph::ROOTS, &entry)?;
        }
    }
    Ok(())
}

fn write_names(dump: &HeapDump, packets: &mut Packets) -> io::Result<()> {
    for (index, described) in (0..).zip(&dump.classes) {
        let mut entry = Vec::new();
        put_int(&mut entry, class::ID, wire_id(index));
        put_bytes(&mut entry, class::NAME, described.name.as_bytes());
        put_int(&mut entry, class::KIND, described.kind as u64);
        packets.add(graph::TYPES, &entry)?;
    }
    for (index, text) in (0..).zip(&dump.field_names) {
        // Readers treat everything before the first space as the field's type.
        let no_type = if text.contains(' ') { " " } else { "" };
        let mut entry = Vec::new();
        put_int(&mut entry, name::ID, wire_id(index));
        put_bytes(&mut entry, name::TEXT, [no_type, text].concat().as_bytes());
        packets.add(graph::FIELD_NAMES, &entry)?;
    }
    Ok(())
}
