//! Slices by the thread that wrote them, and by their place among its slices.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::markers::{NameGroup, Slices};
use super::owners::{Named, Owners, Who};
use super::recent::Recent;
use super::window::{Merge, Span};
use crate::track::{Labels, NameId, PathId, TaskId};

const MAX_PLACES: usize = 65_536;
/// The limit on the rows of one tree.
const MAX_TREE_ROWS: usize = 5000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub who: Who,
    pub parent: Option<PathId>,
    pub name: NameId,
}

#[derive(Clone, Debug)]
pub struct WriterRow {
    pub process: Named,
    pub slices: Slices,
}

/// The slices of one name at one place in a thread's tree.
#[derive(Clone, Debug)]
pub struct TreeRow {
    pub process: Named,
    pub thread: Named,
    /// 0 for the name that the tree is of.
    pub depth: usize,
    pub group: NameGroup,
    /// Distinguishes this row from the thread's other rows.
    pub key: (Option<PathId>, NameId),
}

#[derive(Clone, Default)]
pub struct SlicePlaces {
    pub table: Recent<Place, Slices, MAX_PLACES>,
}

/// One thread's slices, by their parent's path and then by family.
type Tree = FxHashMap<Option<PathId>, BTreeMap<NameId, NameGroup>>;

impl SlicePlaces {
    /// For each row that `row_of` puts a name in, the processes that wrote it, the busiest first.
    pub fn writers(
        &self,
        row_of: impl Fn(NameId) -> NameId,
        owners: &Owners,
        span: &Span,
    ) -> FxHashMap<NameId, Vec<WriterRow>> {
        let mut sums = FxHashMap::<(NameId, TaskId), Slices>::default();
        for (place, slices) in self.table.sums(span).filter(|(_, slices)| !slices.is_empty()) {
            let key = (row_of(place.name), owners.process_of(place.who));
            sums.entry(key).or_default().merge(&slices);
        }
        let mut writers = FxHashMap::<NameId, Vec<WriterRow>>::default();
        for ((name, process), slices) in sums {
            writers
                .entry(name)
                .or_default()
                .push(WriterRow { process: owners.process(process), slices });
        }
        for rows in writers.values_mut() {
            rows.sort_by_key(|row| (Reverse(row.slices.tally.total_ns), row.process.id));
        }
        writers
    }

    /// Returns a row for each place at which a thread has slices of this family. Each such row is
    /// followed by the rows of the slices nested in it.
    pub fn tree(
        &self,
        family: NameId,
        labels: &Labels,
        owners: &Owners,
        span: &Span,
    ) -> Vec<TreeRow> {
        let mut trees = BTreeMap::<(TaskId, TaskId), Tree>::new();
        for (place, slices) in self.table.sums(span).filter(|(_, slices)| !slices.is_empty()) {
            let tree = trees.entry((owners.process_of(place.who), place.who.thread)).or_default();
            let name = &labels.slices[place.name];
            let siblings = tree.entry(place.parent).or_default();
            siblings.entry(name.family).or_insert_with(|| NameGroup::new(name)).add(name, &slices);
        }
        let mut roots = Vec::new();
        for (&(process, thread), tree) in &trees {
            for (&parent, siblings) in tree {
                roots.extend(siblings.get(&family).map(|group| (process, thread, parent, group)));
            }
        }
        roots.sort_by_key(|&(_, thread, parent, group)| {
            (Reverse(group.slices.tally.total_ns), thread, parent)
        });

        let mut rows = Vec::new();
        for (process, thread, parent, group) in roots {
            let tree = &trees[&(process, thread)];
            let (process, thread) = (owners.process(process), owners.thread(thread));
            let mut to_list = vec![(0, (parent, family), group)];
            while let Some((depth, key, group)) =
                to_list.pop().filter(|_| rows.len() < MAX_TREE_ROWS)
            {
                let (process, thread) = (process.clone(), thread.clone());
                rows.push(TreeRow { process, thread, depth, group: group.clone(), key });
                let path = labels.slice_paths.find(key.0, key.1);
                let mut children =
                    Vec::from_iter(path.and_then(|_| tree.get(&path)).into_iter().flatten());
                children.sort_by_key(|(_, child)| child.slices.tally.total_ns);
                to_list.extend(
                    children.into_iter().map(|(&name, child)| (depth + 1, (path, name), child)),
                );
            }
        }
        rows
    }
}
