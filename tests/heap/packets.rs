//! Packets to and from text, by way of `protos/heap_graph.proto`.

use std::sync::LazyLock;

use prost::Message;
use protox::prost_reflect::{DynamicMessage, MessageDescriptor};
use tracetop::internals::event::heap::HeapDump;
use tracetop::internals::perfetto::heap_graph::{HeapReader, write_heap};
use tracetop::internals::perfetto::wire::{self, Wire};

pub static PACKET: LazyLock<MessageDescriptor> = LazyLock::new(|| {
    let mut compiler =
        protox::Compiler::new([concat!(env!("CARGO_MANIFEST_DIR"), "/protos")]).unwrap();
    compiler.open_file("heap_graph.proto").unwrap();
    compiler.descriptor_pool().get_message_by_name("tracetop.HeapGraphPacket").unwrap()
});

pub fn from_text(packet: &str) -> Vec<u8> {
    DynamicMessage::parse_text_format(PACKET.clone(), packet).unwrap().encode_to_vec()
}

/// A packet's sequence, time and `HeapGraph`.
pub fn open(packet: &[u8]) -> (u32, u64, &[u8]) {
    let mut parts = (0, 0, &[][..]);
    for field in wire::fields(packet) {
        match field.unwrap() {
            (10, Wire::Int(sequence)) => parts.0 = sequence as u32,
            (8, Wire::Int(ts)) => parts.1 = ts,
            (56, Wire::Bytes(graph)) => parts.2 = graph,
            other => panic!("unexpected {other:?}"),
        }
    }
    parts
}

pub fn read(packets: &[Vec<u8>]) -> Vec<HeapDump> {
    let mut reader = HeapReader::default();
    for (sequence, ts, graph) in packets.iter().map(|packet| open(packet)) {
        reader.push(sequence, ts, graph);
    }
    reader.finish()
}

pub fn write(dump: &HeapDump) -> Vec<Vec<u8>> {
    let mut packets = Vec::new();
    let mut keep = |packet: &[u8]| {
        packets.push(packet.to_vec());
        Ok(())
    };
    write_heap(dump, 7, &mut keep).unwrap();
    packets
}
