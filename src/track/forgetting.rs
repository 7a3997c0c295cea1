//! Frees the cgroups that have been removed and the stacks that no thread waits in, so that a run
//! can last for weeks.
//!
//! A busy host creates and removes thousands of cgroups a day. The figures of a removed cgroup pass
//! to its nearest remaining ancestor. That ancestor's figures included them already, so no total
//! changes.
//!
//! The freed ids are then reused. That is safe only when no sink holds an interval or a thread from
//! before, so the owner of the trackers must choose the moment.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{NameId, Thread, Trackers};
use crate::event::cgroup_path::{ROOT, lineage};

/// Forgetting is due when the count of names exceeds twice the count that was left the last time,
/// plus this many.
const SPARE_NAMES: usize = 512;

/// A cgroup that is forgotten, and the one that takes its figures.
pub struct Folded {
    pub cgroup: NameId,
    pub path: Arc<str>,
    pub into: NameId,
}

impl Trackers {
    fn name_count(&self) -> usize {
        /// A typical stack has about this many nodes that it shares with no other stack.
        const NODES_A_STACK: usize = 4;
        self.labels().cgroups.count() + self.labels().stacks.node_count() / NODES_A_STACK
    }

    /// Returns whether enough names have been added for `forget` to be worth its work.
    pub fn has_much_to_forget(&self) -> bool {
        self.name_count() > 2 * self.names_remembered + SPARE_NAMES
    }

    pub fn forget(&mut self) -> Vec<Folded> {
        let folded = self.fold_cgroups();
        let shared = &mut self.shared;
        let heirs = FxHashMap::from_iter(folded.iter().map(|it| (it.cgroup, it.into)));
        let slots = Vec::from_iter(shared.tasks.threads().map(|thread| thread.slot));
        let stacks = std::mem::take(&mut shared.labels.stacks);
        for slot in slots {
            let Thread { cgroup, open, .. } = &mut shared.tasks[slot];
            *cgroup = cgroup.map(|id| heirs.get(&id).copied().unwrap_or(id));
            open.stack = open.stack.and_then(|id| shared.labels.stacks.add_line(&stacks.line(id)));
        }
        shared.labels.cgroups.remove_plain(|id| heirs.contains_key(&id));
        let paths = FxHashSet::from_iter(folded.iter().map(|it| &*it.path));
        for tracker in &mut self.others {
            tracker.forget_cgroups(&paths, shared);
        }
        self.names_remembered = self.name_count();
        folded
    }

    /// Returns the cgroups to forget. A cgroup is kept while it exists in the cgroup file system,
    /// while a living thread is in it, or while one of its descendants is kept.
    fn fold_cgroups(&mut self) -> Vec<Folded> {
        let shared = &mut self.shared;
        let (tasks, table) = (&shared.tasks, &mut shared.labels.cgroups);
        let living = tasks.threads().filter(|it| it.ended_at.is_none()).filter_map(|it| it.cgroup);
        let in_use = FxHashSet::from_iter(living.chain(shared.existing_cgroups.iter().copied()));
        let paths_in_use = Vec::from_iter(in_use.into_iter().map(|id| table[id].text.clone()));
        let mut staying = FxHashSet::from_iter(paths_in_use.iter().flat_map(|path| lineage(path)));
        staying.insert(ROOT);

        let mut gone =
            Vec::from_iter(table.plain_ids().filter(|&id| !staying.contains(&*table[id].text)));
        gone.sort_unstable();
        let fold = |cgroup: NameId| {
            let path = table[cgroup].text.clone();
            let nearest = lineage(&path).filter(|above| staying.contains(above)).last();
            let into = table.plain_id(nearest.unwrap_or(ROOT).as_bytes());
            Folded { cgroup, path, into }
        };
        let folded = Vec::from_iter(gone.into_iter().map(fold));
        // When the table of names is full, a newly added ancestor may get the shared id of a cgroup
        // that is being forgotten. That id must be kept.
        let heirs = FxHashSet::from_iter(folded.iter().map(|it| it.into));
        folded.into_iter().filter(|it| !heirs.contains(&it.cgroup)).collect()
    }
}
