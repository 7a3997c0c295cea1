//! Sums reachable objects by class.

use std::collections::HashMap;

use super::groups::Groups;
use crate::event::heap::{ClassIndex, HeapDump};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassSummary {
    pub class: ClassIndex,
    pub name: String,
    pub count: u64,
    pub self_bytes: u64,
    /// What its instances dominate, with one that another dominates counted once.
    pub retained_bytes: u64,
}

#[derive(Debug)]
pub struct ClassTotals {
    pub by_class: Vec<ClassSummary>,
    /// With classes of one name taken as one, since only the name carries over to another dump.
    pub by_name: Vec<ClassSummary>,
}

#[derive(Clone, Default)]
struct Tally {
    count: u64,
    self_bytes: u64,
    retained_bytes: u64,
    /// How many of its instances dominate the object being visited.
    open: u32,
}

impl Tally {
    fn enter(&mut self, self_bytes: u64, retained_bytes: u64) {
        self.count += 1;
        self.self_bytes = self.self_bytes.saturating_add(self_bytes);
        if self.open == 0 {
            self.retained_bytes = self.retained_bytes.saturating_add(retained_bytes);
        }
        self.open += 1;
    }
}

impl ClassTotals {
    pub fn new(dump: &HeapDump, children: &Groups, retained: &[u64]) -> Self {
        let mut firsts = HashMap::new();
        let first_of_name: Vec<usize> = (dump.classes.iter().enumerate())
            .map(|(index, class)| *firsts.entry(&class.name).or_insert(index))
            .collect();
        let mut by_class = vec![Tally::default(); dump.classes.len()];
        let mut by_name = by_class.clone();

        // Each object on the way down the dominator tree, with how many children it has visited.
        let top = dump.objects().end;
        let mut stack = vec![(top, 0u32)];
        while let Some((parent, visited)) = stack.last_mut() {
            if let Some(&object) = children.get(*parent).get(*visited as usize) {
                *visited += 1;
                let class = dump.class_index(object) as usize;
                for tally in [&mut by_class[class], &mut by_name[first_of_name[class]]] {
                    tally.enter(dump.self_bytes(object), retained[object as usize]);
                }
                stack.push((object, 0));
            } else if let Some((object, _)) = stack.pop().filter(|&(object, _)| object != top) {
                let class = dump.class_index(object) as usize;
                by_class[class].open -= 1;
                by_name[first_of_name[class]].open -= 1;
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
