//! Works out what keeps a managed heap's memory alive.
//!
//! All the work is done once, in [`Analysis::new`], in near-linear time and without recursion.
//! Questions are then answered from its tables.

mod classes;
mod dominators;
mod groups;
mod growth;
mod paths;
mod strong;

use std::cmp::Reverse;
use std::sync::Arc;

pub use classes::ClassSummary;
pub use growth::{ClassGrowth, growth};
pub use paths::Path;
#[cfg(feature = "internals")]
pub use paths::Via;

use self::classes::ClassTotals;
use self::groups::Groups;
use self::paths::ShortestPaths;
use self::strong::StrongGraph;
use crate::event::Progress;
use crate::event::heap::{ClassIndex, HeapDump, ObjectIndex};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectSummary<'a> {
    pub class: ClassIndex,
    pub class_name: &'a str,
    pub id: u64,
    pub self_bytes: u64,
    /// Its own size and that of all it dominates. 0 for garbage.
    pub retained_bytes: u64,
}

/// The figures of one dump. They cover reachable objects only, and sums saturate.
#[derive(Debug)]
pub struct Analysis {
    dump: Arc<HeapDump>,
    reachable_objects: u64,
    /// By object, with one more at the end for the root above all roots.
    retained: Vec<u64>,
    /// Keyed like `retained`.
    children: Groups,
    instances: Groups,
    totals: ClassTotals,
    paths: ShortestPaths,
}

impl Analysis {
    pub fn new(dump: Arc<HeapDump>, progress: &Progress) -> Self {
        // The steps are roughly their shares of the time.
        let reached = |percent| progress.set(percent, 100);
        reached(0);
        let graph = StrongGraph::new(&dump);
        let tree = dominators::tree(&graph, |percent| reached(percent * 60 / 100));

        let top = dump.objects().end;
        let mut retained = vec![0; top as usize + 1];
        for link in tree.iter().rev() {
            let bytes = dump.self_bytes(link.object).saturating_add(retained[link.object as usize]);
            retained[link.object as usize] = bytes;
            let above = &mut retained[link.dominator as usize];
            *above = above.saturating_add(bytes);
        }
        reached(65);

        // Grouping keeps order, so one sort serves every list. Carrying the key spares cache misses.
        let mut ranked: Vec<_> =
            tree.iter().map(|&link| (Reverse(retained[link.object as usize]), link)).collect();
        drop(tree);
        ranked.sort_unstable();
        reached(75);
        let links = ranked.iter().map(|&(_, link)| link);
        let children =
            Groups::new(retained.len(), links.clone().map(|it| (it.dominator, it.object)));
        let by_class = links.map(|link| (dump.class_index(link.object), link.object));
        let instances = Groups::new(dump.classes.len(), by_class);
        let reachable_objects = ranked.len() as u64;
        drop(ranked);
        reached(82);

        let totals = ClassTotals::new(&dump, &children, &retained);
        reached(90);
        let paths = ShortestPaths::new(&graph);
        reached(100);
        Self { dump, reachable_objects, retained, children, instances, totals, paths }
    }

    pub fn dump(&self) -> &Arc<HeapDump> {
        &self.dump
    }

    pub fn reachable_objects(&self) -> u64 {
        self.reachable_objects
    }

    pub fn reachable_bytes(&self) -> u64 {
        self.retained[self.dump.objects().end as usize]
    }

    /// Those with a reachable instance, most retained first. Two loaders' classes may share a name.
    pub fn classes(&self) -> &[ClassSummary] {
        &self.totals.by_class
    }

    /// The reachable instances of a class, most retained first.
    pub fn instances(&self, class: ClassIndex) -> &[ObjectIndex] {
        self.instances.get(class)
    }

    /// What `parent` immediately dominates, most retained first. `None` is the top of the tree.
    pub fn children(&self, parent: Option<ObjectIndex>) -> &[ObjectIndex] {
        self.children.get(parent.unwrap_or(self.dump.objects().end))
    }

    pub fn object(&self, object: ObjectIndex) -> ObjectSummary<'_> {
        ObjectSummary {
            class: self.dump.class_index(object),
            class_name: &self.dump.class(object).name,
            id: self.dump.id(object),
            self_bytes: self.dump.self_bytes(object),
            retained_bytes: self.retained[object as usize],
        }
    }

    /// A shortest chain of strong references to `object`, or `None` for garbage.
    ///
    /// Its cost grows with its length, so keep the result rather than ask on every frame.
    pub fn path(&self, object: ObjectIndex) -> Option<Path> {
        self.paths.to(&self.dump, object)
    }
}
