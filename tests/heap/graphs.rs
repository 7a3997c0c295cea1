//! Small graphs to test with, and plain views of them to compare.

use std::sync::Arc;

use proptest::prelude::*;
use tracetop::internals::event::Progress;
use tracetop::internals::event::heap::{ClassKind, HeapBuilder, HeapDump, RootKind, Slot};
use tracetop::internals::heap::Analysis;

pub const REFERENT: &str = "java.lang.ref.Reference.referent";

pub fn analyse(dump: HeapDump) -> Analysis {
    Analysis::new(Arc::new(dump), &Progress::default())
}

/// Name, count, own bytes and retained bytes.
pub fn class_rows(analysis: &Analysis) -> Vec<(&str, u64, u64, u64)> {
    let classes = analysis.classes().iter();
    classes.map(|it| (it.name.as_str(), it.count, it.self_bytes, it.retained_bytes)).collect()
}

/// The way to the biggest instance of a class, as "what holds it: its class".
pub fn path_to_biggest(analysis: &Analysis, class: &str) -> Vec<String> {
    let class = analysis.classes().iter().find(|it| it.name == class).unwrap().class;
    let path = analysis.path(analysis.instances(class)[0]).unwrap();
    path.steps(0)
        .map(|it| format!("{}: {}", it.via, analysis.object(it.object).class_name))
        .collect()
}

/// A line for each object, free of the order of the class and field tables.
pub fn listing(dump: &HeapDump) -> Vec<String> {
    let line = |object| {
        let mut line =
            format!("{} {} {}", dump.id(object), dump.class(object).name, dump.self_bytes(object));
        for reference in dump.references(object) {
            let target = dump.id(dump.target(reference));
            line += &match dump.slot(reference) {
                Slot::Field(field) => format!(" {}={target}", dump.field_names[field as usize]),
                Slot::Element(index) => format!(" [{index}]={target}"),
            };
        }
        line
    };
    dump.objects().map(line).collect()
}

/// Up to `most` objects of every kind of class, from scattered to densely linked.
pub fn any_dump(most: usize, roots: std::ops::Range<usize>) -> impl Strategy<Value = HeapDump> {
    use proptest::collection::{hash_set, vec};
    let ids = hash_set(prop_oneof![1..1000u64, 1..=u64::MAX], 1..most);
    (ids, 2..6usize).prop_flat_map(move |(ids, fan)| {
        let mut ids = Vec::from_iter(ids);
        // Repeatable, yet in no order.
        ids.sort_by_key(|id| id.reverse_bits());
        let references = vec((0..3u32, 0..ids.len()), 0..fan);
        let objects = vec((0..8u32, 0..1000u64, references), ids.len());
        let roots = vec((0..ids.len(), 0..15u64), roots.clone());
        (objects, roots).prop_map(move |(objects, roots)| {
            let mut builder = HeapBuilder::default();
            for (class, kind) in [1, 1, 1, 4, 8, 9, 10, 11].into_iter().enumerate() {
                builder.add_class(format!("C{class}"), ClassKind::from_number(kind));
            }
            for name in ["A.next", "A.with space", REFERENT] {
                builder.add_field(name.to_owned());
            }
            for (&id, (class, size, references)) in ids.iter().zip(objects) {
                let is_array = builder.class_mut(class).kind == ClassKind::Array;
                let references = (0..).zip(references).map(|(at, (field, target))| {
                    let element = Slot::Element(at * 3 + field);
                    (if is_array { element } else { Slot::Field(field) }, ids[target])
                });
                builder.add_object(id, class, size, references).unwrap();
            }
            for (object, kind) in roots {
                builder.add_root(ids[object], RootKind::from_number(kind));
            }
            builder.finish()
        })
    })
}
