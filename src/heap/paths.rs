//! The shortest way from a root to each object.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use super::strong::StrongGraph;
use crate::event::heap::{HeapDump, ObjectIndex, RootKind, Slot};

/// What holds an object on a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via<'a> {
    Root(RootKind),
    /// Stands in for a root in a dump that names none.
    Unreferenced,
    /// A field of the object before, such as `java.util.HashMap.table`.
    Field(&'a str),
    /// An element of the array before.
    Element(u32),
}

impl fmt::Display for Via<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Root(kind) => f.pad(kind.name()),
            Self::Unreferenced => f.pad("unreferenced"),
            Self::Field(name) => f.pad(name),
            Self::Element(index) => f.pad(&format!("[{index}]")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step<'a> {
    pub via: Via<'a>,
    pub object: ObjectIndex,
}

/// From a root to an object, both included. It borrows nothing, so a view can keep it.
#[derive(Clone, Debug)]
pub struct Path {
    dump: Arc<HeapDump>,
    /// Each object, with the reference that leads to it or `ROOT`.
    arrivals: Vec<(ObjectIndex, u32)>,
}

impl Path {
    /// The steps from number `from` on, where the root is 0.
    pub fn steps(
        &self,
        from: usize,
    ) -> impl ExactSizeIterator<Item = Step<'_>> + DoubleEndedIterator {
        let rest = self.arrivals.get(from..).unwrap_or_default();
        rest.iter().map(|&(object, reference)| Step { via: self.via(object, reference), object })
    }

    /// Returns false if only the end of the path was asked for, and the whole path is longer.
    pub fn starts_at_root(&self) -> bool {
        self.arrivals.first().is_some_and(|&(_, reference)| reference == ROOT)
    }

    fn via(&self, object: ObjectIndex, reference: u32) -> Via<'_> {
        if reference == ROOT {
            let roots = self.dump.roots();
            let found = roots.binary_search_by_key(&object, |&(root, _)| root);
            return found.map_or(Via::Unreferenced, |at| Via::Root(roots[at].1));
        }
        match self.dump.slot(reference) {
            Slot::Field(field) => Via::Field(&self.dump.field_names[field as usize]),
            Slot::Element(index) => Via::Element(index),
        }
    }
}

const GARBAGE: u32 = u32::MAX;
const ROOT: u32 = u32::MAX - 1;

/// For each object, the reference by which a breadth-first search first came to it.
#[derive(Debug)]
pub struct ShortestPaths(Vec<u32>);

impl ShortestPaths {
    pub fn new(graph: &StrongGraph) -> Self {
        let mut arrivals = vec![GARBAGE; graph.dump.objects().len()];
        graph.roots.iter().for_each(|&root| arrivals[root as usize] = ROOT);
        let mut queue = VecDeque::from(graph.roots.clone());
        while let Some(owner) = queue.pop_front() {
            for reference in graph.references(owner) {
                let target = graph.dump.target(reference);
                if arrivals[target as usize] == GARBAGE {
                    arrivals[target as usize] = reference;
                    queue.push_back(target);
                }
            }
        }
        Self(arrivals)
    }

    pub fn reaches(&self, object: ObjectIndex) -> bool {
        self.0[object as usize] != GARBAGE
    }

    pub fn to(
        &self,
        dump: &Arc<HeapDump>,
        mut object: ObjectIndex,
        most_steps: usize,
    ) -> Option<Path> {
        let mut arrivals = Vec::new();
        while arrivals.len() < most_steps {
            let reference = self.0[object as usize];
            arrivals.push((object, reference));
            match reference {
                GARBAGE => return None,
                ROOT => break,
                _ => object = dump.owner(reference),
            }
        }
        arrivals.reverse();
        Some(Path { dump: Arc::clone(dump), arrivals })
    }
}
