use proptest::prelude::*;
use protox::prost_reflect::DynamicMessage;
use tracetop::internals::event::heap::{ClassKind, HeapBuilder, HeapDump, RootKind, Slot};
use tracetop::internals::perfetto::heap_graph::HeapReader;

use crate::graphs::{analyse, any_dump, class_rows, listing};
use crate::mutation::seeded;
use crate::packets::{self, PACKET};

/// Each is a sequence and the text of a `HeapGraph`; its time is its place in the list.
fn read(graphs: &[(u32, &str)]) -> Vec<HeapDump> {
    let packet = |(ts, (sequence, graph))| {
        packets::from_text(&format!(
            "timestamp: {ts} trusted_packet_sequence_id: {sequence} heap_graph {{ {graph} }}"
        ))
    };
    packets::read(&graphs.iter().copied().enumerate().map(packet).collect::<Vec<_>>())
}

/// All that today's runtime does to save space.
pub const MODERN: [&str; 2] = [
    "pid: 9 index: 0 continued: true
     roots { root_type: ROOT_JAVA_FRAME object_ids: [100, 555] }
     objects { id: 100 type_id: 2 reference_field_id_base: 107 reference_object_id: [0, 1, 9] }
     objects { id_delta: 8 type_id: 3 self_size: 20 heap_type_delta: HEAP_TYPE_ZYGOTE
               reference_object_id: [0, 100, 555] runtime_internal_object_id: 124 }",
    "pid: 9 index: 1
     objects { id_delta: 8 type_id: 1 }
     objects { id_delta: 8 type_id: 1 heap_type_delta: HEAP_TYPE_APP }
     types { id: 1 class_name: 'Base' object_size: 12 reference_field_id: 3 }
     types { id: 2 class_name: 'Sub' object_size: 24 superclass_id: 1 reference_field_id: [1, 2] }
     types { id: 3 class_name: 'Sub[]' kind: KIND_ARRAY }
     field_names { iid: 1 str: 'Base Sub.unset' }
     field_names { iid: 2 str: 'Sub[] Sub.items' }
     field_names { iid: 3 str: 'Base.parent' }",
];

#[test]
fn reads_deltas_bases_and_inherited_fields() {
    let [dump] = &read(&[(1, MODERN[0]), (1, MODERN[1])])[..] else { panic!() };
    let expected = [
        "100 Sub 24 Sub.items=108 Base.parent=116",
        "108 Sub[] 20 [1]=100 runtimeInternalObjects=124",
        "116 Base 12",
        "124 Base 12",
    ];
    assert_eq!(listing(dump), expected);
    let zygote = RootKind::VmInternal;
    assert_eq!(dump.roots(), [(0, RootKind::JavaFrame), (1, zygote), (2, zygote)]);
    assert_eq!((dump.pid, dump.incomplete, dump.warnings.len()), (9, false, 0));
    assert_eq!(listing(&packets::read(&packets::write(dump))[0]), expected);
}

#[test]
fn reads_the_first_generation() {
    let mut dumps = read(&[(
        1,
        "objects { id: 2 type_id: 1 self_size: 8 }
         objects { id: 1 type_id: 0 self_size: 16 reference_field_id: 5 reference_object_id: 2 }
         type_names { iid: 0 str: 'Owner' } type_names { iid: 1 str: 'Owned' }
         field_names { iid: 5 str: 'Owner.it' }",
    )]);
    assert!(!dumps[0].has_roots && !dumps[0].incomplete);
    assert_eq!(class_rows(&analyse(dumps.remove(0))), [("Owner", 1, 16, 24), ("Owned", 1, 8, 8)]);
}

#[test]
fn reads_unpacked_lists() {
    let mut reader = HeapReader::default();
    // objects { id: 1, reference_object_id: 1, reference_object_id: 1 }
    reader.push(1, 1, &[0x12, 6, 0x08, 1, 0x28, 1, 0x28, 1]);
    assert_eq!(listing(&reader.finish()[0]), ["1 <type 0> 0 ?=1 ?=1"]);
}

#[test]
fn keeps_interleaved_and_repeated_dumps_apart() {
    let other =
        "pid: 4 objects { id: 100 type_id: 1 self_size: 1 } types { id: 1 class_name: 'X' }";
    let dumps = read(&[(1, MODERN[0]), (2, other), (1, MODERN[1]), (1, MODERN[0]), (1, MODERN[1])]);
    let found: Vec<_> =
        dumps.iter().map(|it| (it.pid, it.ts, it.objects().len(), it.incomplete)).collect();
    assert_eq!(found, [(9, 0, 4, false), (4, 1, 1, false), (9, 3, 4, false)]);
}

#[test]
fn flags_what_is_missing() {
    let after_gap = MODERN[1].replace("index: 1", "index: 2");
    let uneven = "objects { id: 1 reference_field_id: [1, 2] reference_object_id: 1 }";
    for (graphs, reason, objects) in [
        (&[(1, MODERN[0])][..], "no last packet", 2),
        (&[(1, MODERN[0]), (1, MODERN[0]), (1, MODERN[1])], "no last packet", 2),
        (&[(1, MODERN[0]), (1, "pid: 10 index: 1")], "no last packet", 2),
        (&[(1, MODERN[1])], "were lost", 0),
        (&[(1, MODERN[0]), (1, &after_gap)], "after a gap", 2),
        (&[(1, "objects { id: 1 type_id: 3 }")], "not described", 1),
        (&[(1, "objects { id: 1 } objects { id: 1 }")], "reuse an id", 1),
        (&[(1, uneven)], "damaged", 0),
    ] {
        let dump = &read(graphs)[0];
        assert!(dump.incomplete && dump.warnings.concat().contains(reason), "{:?}", dump.warnings);
        assert_eq!(dump.objects().len(), objects, "{reason}");
        assert!(packets::read(&packets::write(dump))[0].incomplete);
    }
}

#[test]
fn a_malformed_message_keeps_its_good_part() {
    let mut reader = HeapReader::default();
    reader.push(1, 1, &[0x12, 2, 0x08, 1, 0x12, 99]);
    let dump = &reader.finish()[0];
    assert!(dump.incomplete && dump.warnings[0].contains("damaged"));
    assert_eq!(dump.objects().len(), 1);
}

#[test]
fn cyclic_superclasses_end() {
    let graph = "objects { id: 1 type_id: 1 reference_object_id: 1 }
                 types { id: 1 class_name: 'A' superclass_id: 1 }";
    assert_eq!(listing(&read(&[(1, graph)])[0]), ["1 A 0 ?=1"]);
}

#[test]
fn the_number_of_dumps_is_bounded() {
    let mut reader = HeapReader::default();
    (0..5000).for_each(|sequence| reader.push(sequence, 1, &[]));
    let dumps = reader.finish();
    assert_eq!(dumps.len(), 4096);
    assert!(dumps[4095].warnings.concat().contains("only the first 4096"));
}

#[test]
fn a_big_dump_is_split_and_each_packet_stands_alone() {
    let mut builder = HeapBuilder::default();
    let class = builder.add_class("Node".into(), ClassKind::Normal);
    let next = Slot::Field(builder.add_field("Node.next".into()));
    for id in (1..=60_000).map(|it| it << 20) {
        builder.add_object(id, class, 16, [(next, id + (1 << 20))]).unwrap();
        builder.add_root(id, RootKind::VmInternal);
    }
    let dump = builder.finish();
    let mut written = packets::write(&dump);
    assert!(written.len() > 4 && written.iter().all(|packet| packet.len() <= 256 * 1024));
    assert!(written.iter().all(|packet| matches!(packets::open(packet), (7, 1, _))));
    let again = &packets::read(&written)[0];
    assert_eq!((listing(again), again.roots()), (listing(&dump), dump.roots()));

    written.remove(1);
    let gapped = &packets::read(&written)[0];
    assert!(gapped.incomplete);
    assert_eq!(gapped.id(gapped.objects().end - 1), 60_000 << 20);
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_written_dump_reads_back(mut dump in any_dump(40, 0..5), pid: i32, ts in 1..1u64 << 63) {
        (dump.pid, dump.ts) = (pid, ts);
        // By way of text, which drops whatever the schema does not describe.
        let through_schema = |packet: Vec<u8>| {
            let message = DynamicMessage::decode(PACKET.clone(), &packet[..]).unwrap();
            packets::from_text(&message.to_text_format())
        };
        let written: Vec<_> = packets::write(&dump).into_iter().map(through_schema).collect();
        let [again] = &packets::read(&written)[..] else { panic!() };
        prop_assert_eq!(listing(again), listing(&dump));
        prop_assert_eq!((again.pid, again.ts, again.roots()), (pid, ts, dump.roots()));
        prop_assert_eq!(&again.warnings, &dump.warnings);
        prop_assert!(dump.objects().all(|object| again.class(object) == dump.class(object)));
    }
}
