//! Sums reachable objects by class.

use std::collections::HashMap;
use std::ops::Range;

use super::dominators::Tree;
use crate::event::heap::{ClassIndex, HeapDump};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassSummary {
    pub class: ClassIndex,
    pub name: String,
    pub count: u64,
    pub self_bytes: u64,
    /// The size of all that the class's instances dominate. An instance that is dominated by
    /// another instance is counted only once.
    pub retained_bytes: u64,
}

#[derive(Debug)]
pub struct ClassTotals {
    pub by_class: Vec<ClassSummary>,
    /// Here classes with the same name are merged, since only the name identifies a class in
    /// another dump.
    pub by_name: Vec<ClassSummary>,
}

#[derive(Clone, Default)]
struct Tally {
    count: u64,
    self_bytes: u64,
    retained_bytes: u64,
    /// The position in the preorder at which the subtree of the last outermost instance ends.
    covered_until: u32,
}

impl Tally {
    fn add(&mut self, subtree: Range<u32>, self_bytes: u64, retained_bytes: u64) {
        self.count += 1;
        self.self_bytes = self.self_bytes.saturating_add(self_bytes);
        if subtree.start >= self.covered_until {
            self.retained_bytes = self.retained_bytes.saturating_add(retained_bytes);
            self.covered_until = subtree.end;
        }
    }
}

/// Returns the tree's node numbers in preorder, in which each subtree is contiguous. Also returns
/// the size of each subtree, indexed by node number.
fn preorder(tree: &Tree) -> (Vec<u32>, Vec<u32>) {
    let links = || {
        (0..tree.dominators.len())
            .zip(&tree.dominators)
            .skip(1)
            .map(|(n, &above)| (n, above as usize))
    };
    let mut sizes = vec![1; tree.dominators.len()];
    links().rev().for_each(|(number, above)| sizes[above] += sizes[number]);
    // For each node, `next` is the position at which the subtree of its next child starts.
    let (mut next, mut order) = (vec![1u32; sizes.len()], vec![0; sizes.len()]);
    for (number, above) in links() {
        order[next[above] as usize] = number as u32;
        next[number] = next[above] + 1;
        next[above] += sizes[number];
    }
    (order, sizes)
}

impl ClassTotals {
    /// `retained` is indexed by the tree's node numbers.
    pub fn new(dump: &HeapDump, tree: &Tree, retained: &[u64]) -> Self {
        let mut firsts = HashMap::new();
        let first_of_name: Vec<usize> = (dump.classes.iter().enumerate())
            .map(|(index, class)| *firsts.entry(&class.name).or_insert(index))
            .collect();
        let mut by_class = vec![Tally::default(); dump.classes.len()];
        let mut by_name = by_class.clone();

        let (order, sizes) = preorder(tree);
        let (mut places, mut gathered) = (1.., Vec::new());
        for chunk in order[1..].chunks(4096) {
            // The figures are gathered in a loop of their own, so that the cache misses overlap.
            gathered.extend(chunk.iter().map(|&number| number as usize).map(|number| {
                let object = tree.objects[number];
                (
                    dump.class_index(object) as usize,
                    sizes[number],
                    dump.self_bytes(object),
                    retained[number],
                )
            }));
            for ((class, size, own, retained), place) in gathered.drain(..).zip(&mut places) {
                for tally in [&mut by_class[class], &mut by_name[first_of_name[class]]] {
                    tally.add(place..place + size, own, retained);
                }
            }
        }
        Self { by_class: summaries(dump, by_class), by_name: summaries(dump, by_name) }
    }
}

fn summaries(dump: &HeapDump, tallies: Vec<Tally>) -> Vec<ClassSummary> {
    let mut rows: Vec<_> = (0..)
        .zip(tallies)
        .filter(|(_, tally)| tally.count > 0)
        .map(|(class, Tally { count, self_bytes, retained_bytes, .. })| {
            let name = dump.classes[class as usize].name.clone();
            ClassSummary { class, name, count, self_bytes, retained_bytes }
        })
        .collect();
    rows.sort_by(|a, b| b.retained_bytes.cmp(&a.retained_bytes).then_with(|| a.name.cmp(&b.name)));
    rows
}
