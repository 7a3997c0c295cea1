//! Whatever the bytes, reading ends, takes memory in proportion, and gives a graph that holds up.

use proptest::collection::vec;
use proptest::prelude::*;
use tracetop::internals::event::heap::HeapDump;
use tracetop::internals::perfetto::heap_graph::HeapReader;

use crate::allocation::peak;
use crate::graphs::{analyse, class_rows};
use crate::heap_graph::MODERN;
use crate::mutation::{mutated, seeded};
use crate::{hprof, leaky_app, packets};

fn check(input_bytes: usize, read: impl FnOnce() -> Vec<HeapDump>) {
    let (dumps, held) = peak(read);
    assert!(held <= 16 * 1024 + 64 * input_bytes, "{held} bytes held for {input_bytes}");
    for dump in dumps {
        assert!(!dump.incomplete || !dump.warnings.is_empty());
        let again = analyse(packets::read(&packets::write(&dump)).remove(0));
        let analysis = analyse(dump);
        let with_path = analysis.dump().objects().filter_map(|object| analysis.path(object));
        assert_eq!(with_path.count() as u64, analysis.reachable_objects());
        let [mut rows, mut rows_again] = [&analysis, &again].map(class_rows);
        rows.sort();
        rows_again.sort();
        assert_eq!(rows, rows_again);
    }
}

fn any_hprof() -> impl Strategy<Value = Vec<u8>> {
    let noise = vec(any::<u8>(), 0..200).prop_map(|noise| {
        let mut file = hprof::sample("1.0.3", 4);
        file.dump.extend(noise);
        file.finish()
    });
    prop_oneof![mutated(leaky_app::dump(1)), mutated(hprof::sample("1.0.2", 8).finish()), noise]
}

fn any_messages() -> impl Strategy<Value = Vec<(u32, Vec<u8>)>> {
    let [first, last] = MODERN.map(|graph| {
        let packet = packets::from_text(&format!("heap_graph {{ {graph} }}"));
        mutated(packets::open(&packet).2.to_vec()).boxed()
    });
    let in_order = (first.clone(), last.clone()).prop_map(|(a, b)| vec![(1, a), (1, b)]);
    prop_oneof![in_order, vec((0..2u32, prop_oneof![first, last, vec(any::<u8>(), 0..60)]), 0..5)]
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn hprof_reader_holds_up(bytes in any_hprof()) {
        check(bytes.len(), || hprof::read(&bytes).into_iter().collect());
    }

    #[test]
    fn heap_graph_reader_holds_up(messages in any_messages()) {
        check(messages.iter().map(|(_, message)| message.len()).sum(), || {
            let mut reader = HeapReader::default();
            messages.iter().for_each(|(sequence, message)| reader.push(*sequence, 1, message));
            reader.finish()
        });
    }
}
