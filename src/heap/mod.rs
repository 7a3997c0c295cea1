//! Works out what keeps a managed heap's memory alive.
//!
//! All the work is done once, in [`Analysis::new`], in near-linear time and without recursion.
//! Questions are then answered from its tables.

mod bits;
mod classes;
mod dominators;
mod groups;
mod growth;
mod leaks;
mod paths;
mod strong;

use std::sync::Arc;

pub use classes::ClassSummary;
pub use growth::{ClassGrowth, growth};
pub use leaks::{Leak, Leaks};
pub use paths::Path;
#[cfg(feature = "internals")]
pub use paths::Via;

use self::bits::Bits;
use self::classes::ClassTotals;
use self::dominators::Tree;
use self::groups::Groups;
use self::paths::ShortestPaths;
use self::strong::StrongGraph;
use crate::event::Progress;
use crate::event::heap::{ClassIndex, HeapDump, ObjectIndex};
use crate::parallel;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectSummary<'a> {
    pub class: ClassIndex,
    pub class_name: &'a str,
    pub id: u64,
    pub self_bytes: u64,
    /// The object's own size plus the size of all that it dominates. It is 0 for garbage.
    pub retained_bytes: u64,
}

/// The figures of one dump. They cover reachable objects only, and sums saturate.
#[derive(Debug)]
pub struct Analysis {
    dump: Arc<HeapDump>,
    /// Retained sizes, indexed by object. One more entry at the end is for the root above all
    /// roots.
    retained: Vec<u64>,
    /// Keyed like `retained`.
    children: Groups,
    instances: Groups,
    totals: ClassTotals,
    paths: ShortestPaths,
    leaks: Leaks,
}

impl Analysis {
    pub fn new(dump: Arc<HeapDump>, progress: &Progress) -> Self {
        // Each step's share of the progress is roughly its share of the time.
        let reached = |percent| progress.set(percent, 100);
        reached(0);
        let graph = StrongGraph::new(&dump);
        // The shortest paths and the dominator tree are computed in parallel, since both mostly
        // wait for memory.
        let (paths, (retained, children, instances, totals)) = parallel::join(
            || ShortestPaths::new(&graph),
            || {
                let tree = dominators::tree(&graph, |percent| reached(percent * 70 / 100));
                measure(&dump, tree, reached)
            },
        );
        let leaks = Leaks::find(&dump, &paths, &retained);
        reached(100);
        Self { dump, retained, children, instances, totals, paths, leaks }
    }

    pub fn dump(&self) -> &Arc<HeapDump> {
        &self.dump
    }

    pub fn reachable_objects(&self) -> u64 {
        self.totals.by_class.iter().map(|class| class.count).sum()
    }

    pub fn reachable_bytes(&self) -> u64 {
        self.retained[self.dump.objects().end as usize]
    }

    /// Returns the classes that have a reachable instance, most retained first. Classes from two
    /// class loaders may have the same name.
    pub fn classes(&self) -> &[ClassSummary] {
        &self.totals.by_class
    }

    /// Like `classes`, but classes with the same name from several class loaders are merged.
    pub fn classes_by_name(&self) -> &[ClassSummary] {
        &self.totals.by_name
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
        self.end_of_path(object, usize::MAX)
    }

    /// Like `path`, but returns only the `most_steps` steps that are nearest the object.
    pub fn end_of_path(&self, object: ObjectIndex, most_steps: usize) -> Option<Path> {
        let of_leak = self.leaks.path(&self.dump, object, most_steps);
        of_leak.or_else(|| self.paths.to(&self.dump, object, most_steps))
    }

    pub fn leaks(&self) -> &Leaks {
        &self.leaks
    }
}

/// Returns the retained size of each object, the children of each object, the instances of each
/// class, and the class totals.
fn measure(
    dump: &HeapDump,
    tree: Tree,
    reached: impl Fn(usize),
) -> (Vec<u64>, Groups, Groups, ClassTotals) {
    let own = tree.objects[1..].iter().map(|&object| dump.self_bytes(object));
    let mut by_number: Vec<_> = [0].into_iter().chain(own).collect();
    for (number, &dominator) in tree.dominators.iter().enumerate().skip(1).rev() {
        by_number[dominator as usize] =
            by_number[dominator as usize].saturating_add(by_number[number]);
    }
    let totals = ClassTotals::new(dump, &tree, &by_number);
    reached(80);

    let mut retained = vec![0; dump.objects().len() + 1];
    tree.objects
        .iter()
        .zip(by_number)
        .for_each(|(&object, bytes)| retained[object as usize] = bytes);
    let objects = tree.objects[1..].iter().copied();
    let dominators = tree.dominators[1..].iter().map(|&number| tree.objects[number as usize]);
    let mut children = Groups::new(retained.len(), dominators.zip(objects));
    // The objects are visited in the dump's own order, which has better cache locality than the
    // tree's.
    let mut reachable = Bits::new(dump.objects().end);
    tree.objects[1..].iter().for_each(|&object| _ = reachable.insert(object));
    drop(tree);
    let reachable = dump.objects().filter(|&object| reachable.contains(object));
    let mut instances =
        Groups::new(dump.classes.len(), reachable.map(|it| (dump.class_index(it), it)));
    reached(90);
    for groups in [&mut children, &mut instances] {
        groups.sort_each(|object| retained[object as usize]);
    }
    (retained, children, instances, totals)
}
