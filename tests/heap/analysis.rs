use petgraph::algo::{dijkstra, dominators, has_path_connecting};
use petgraph::graph::{DiGraph, NodeIndex};
use proptest::prelude::*;
use tracetop::internals::event::heap::{ClassKind, HeapBuilder, HeapDump, RootKind, Slot};
use tracetop::internals::heap::{Analysis, Via, growth};

use crate::graphs::{REFERENT, analyse, any_dump, class_rows};
use crate::mutation::seeded;

/// The strong references, beneath one more node that holds the roots.
fn reference_graph(dump: &HeapDump) -> (DiGraph<(), ()>, NodeIndex) {
    let mut graph = DiGraph::new();
    let top = (0..=dump.objects().end).map(|_| graph.add_node(())).last().unwrap();
    graph.extend_with_edges(dump.roots().iter().map(|&(root, _)| (top, NodeIndex::from(root))));
    for object in dump.objects() {
        let lets_go = matches!(dump.class(object).kind as u8, 9..=11);
        for reference in dump.references(object) {
            let is_referent = matches!(dump.slot(reference),
                Slot::Field(field) if dump.field_names[field as usize] == REFERENT);
            if !(lets_go && is_referent) {
                graph.add_edge(object.into(), dump.target(reference).into(), ());
            }
        }
    }
    (graph, top)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn dominators_and_sizes_match_petgraph(dump in any_dump(80, 1..4)) {
        let (graph, top) = reference_graph(&dump);
        let expected = dominators::simple_fast(&graph, top);
        let analysis = analyse(dump.clone());
        let is_reachable = |&object: &u32| expected.immediate_dominator(object.into()).is_some();
        let reachable: Vec<_> = dump.objects().filter(is_reachable).collect();
        let bytes_beneath = |holds: &dyn Fn(u32) -> bool| -> u64 {
            let is_held = |&&object: &&u32| {
                let mut above = expected.dominators(object.into()).unwrap();
                above.any(|it| it != top && holds(it.index() as u32))
            };
            reachable.iter().filter(is_held).map(|&object| dump.self_bytes(object)).sum()
        };
        let retained = |&object: &u32| analysis.object(object).retained_bytes;

        prop_assert_eq!(analysis.reachable_objects(), reachable.len() as u64);
        prop_assert_eq!(analysis.reachable_bytes(), bytes_beneath(&|_| true));
        for parent in dump.objects().map(Some).chain([None]) {
            let node = parent.map_or(top, NodeIndex::from);
            let is_child = |&it: &u32| expected.immediate_dominator(it.into()) == Some(node);
            let mut children: Vec<_> = dump.objects().filter(is_child).collect();
            children.sort_by_key(|child| std::cmp::Reverse(retained(child)));
            prop_assert_eq!(analysis.children(parent), children);
        }
        for object in dump.objects() {
            prop_assert_eq!(retained(&object), bytes_beneath(&|it| it == object));
        }
        for class in analysis.classes() {
            let is_instance = |object| dump.class_index(object) == class.class;
            let mut instances: Vec<_> = reachable.iter().copied().filter(|&it| is_instance(it)).collect();
            instances.sort_by_key(|instance| std::cmp::Reverse(retained(instance)));
            prop_assert_eq!(class.retained_bytes, bytes_beneath(&is_instance));
            prop_assert_eq!(class.self_bytes, instances.iter().map(|&it| dump.self_bytes(it)).sum::<u64>());
            prop_assert_eq!(analysis.instances(class.class), instances);
        }
        prop_assert_eq!(analysis.classes().iter().map(|it| it.count).sum::<u64>(), reachable.len() as u64);
        prop_assert!(analysis.classes().is_sorted_by(|a, b| a.retained_bytes >= b.retained_bytes));
    }

    #[test]
    fn paths_are_shortest_and_strong(dump in any_dump(60, 1..4)) {
        let (graph, top) = reference_graph(&dump);
        let distances = dijkstra(&graph, top, None, |_| 1);
        let analysis = analyse(dump.clone());
        for object in dump.objects() {
            let path = analysis.path(object);
            let length = path.as_ref().map(|path| path.steps(0).len());
            prop_assert_eq!(length, distances.get(&NodeIndex::from(object)).copied());
            let Some(path) = path else { continue };
            let mut before = top;
            for step in path.steps(0) {
                prop_assert!(graph.contains_edge(before, step.object.into()));
                prop_assert_eq!(matches!(step.via, Via::Root(_)), before == top);
                before = step.object.into();
            }
            prop_assert_eq!(before, object.into());
        }
    }

    #[test]
    fn without_roots_nothing_is_lost_and_no_stand_in_is_spare(dump in any_dump(30, 0..1)) {
        let (graph, _) = reference_graph(&dump);
        let analysis = analyse(dump.clone());
        prop_assert!(!dump.has_roots && !dump.incomplete && dump.warnings[0].contains("no roots"));
        prop_assert_eq!(analysis.reachable_objects(), dump.objects().len() as u64);
        let is_start = |&object: &u32| {
            analysis.path(object).unwrap().steps(0).all(|step| step.via == Via::Unreferenced)
        };
        let starts: Vec<_> = dump.objects().filter(is_start).collect();
        for (&a, &b) in starts.iter().flat_map(|a| starts.iter().map(move |b| (a, b))) {
            prop_assert_eq!(has_path_connecting(&graph, a.into(), b.into(), None), a == b);
        }
    }
}

/// Each object holds the next and has a class of its own. The first is a root.
fn chain(objects: &[(&str, u64)]) -> Analysis {
    let mut builder = HeapBuilder::default();
    let next = Slot::Field(builder.add_field("next".into()));
    for (id, &(name, size)) in (1..).zip(objects) {
        let class = builder.add_class(name.into(), ClassKind::Normal);
        builder.add_object(id, class, size, [(next, id + 1)]).unwrap();
    }
    builder.add_root(1, RootKind::JniGlobal);
    analyse(builder.finish())
}

#[test]
fn a_long_list_that_an_array_also_holds_needs_no_stack() {
    const LENGTH: u32 = 100_000;
    let mut builder = HeapBuilder::default();
    let class = builder.add_class("Node".into(), ClassKind::Normal);
    let next = Slot::Field(builder.add_field("next".into()));
    for id in 1..=u64::from(LENGTH) {
        builder.add_object(id, class, 16, [(next, id + 1)]).unwrap();
    }
    let elements = (0..LENGTH).map(|index| (Slot::Element(index), u64::from(index) + 1));
    builder.add_object(u64::from(LENGTH) + 1, class, 16, elements).unwrap();
    builder.add_root(1, RootKind::JavaFrame);
    let analysis = analyse(builder.finish());
    assert_eq!(class_rows(&analysis), [("Node", 100_001, 1_600_016, 1_600_016)]);
    assert_eq!(analysis.children(Some(50_000)), [50_001]);
    assert_eq!(analysis.path(LENGTH).unwrap().steps(1).len(), 100_000);
}

#[test]
fn sums_saturate() {
    let huge = chain(&[("A", u64::MAX), ("B", u64::MAX)]);
    assert_eq!(huge.reachable_bytes(), u64::MAX);
    assert_eq!(growth(&chain(&[]), &huge)[0].retained_bytes, i64::MAX);
}

#[test]
fn growth_is_signed_and_counts_namesakes_once() {
    let before = chain(&[("Gone", 5), ("Twice", 10), ("Same", 1)]);
    let after = chain(&[("Twice", 10), ("Twice", 10), ("Same", 1)]);
    let rows = growth(&before, &after);
    let rows: Vec<_> = rows
        .iter()
        .map(|it| (it.name.as_str(), it.count, it.self_bytes, it.retained_bytes))
        .collect();
    assert_eq!(rows, [("Twice", 1, 10, 10), ("Gone", -1, -5, -16)]);
}

#[test]
fn an_analysis_can_move_to_the_ui_thread() {
    let analysis = chain(&[("A", 7)]);
    let bytes = std::thread::scope(|scope| scope.spawn(|| analysis.reachable_bytes()).join());
    assert_eq!(
        std::thread::spawn(move || analysis.reachable_bytes()).join().unwrap(),
        bytes.unwrap()
    );
}
