//! Paths in the tree of slices. A path is a slice's name together with the path of the enclosing
//! slice.

use rustc_hash::FxHashMap;

use super::names::NameId;

/// Past this, a slice's children are listed as if nothing were around them.
const MAX_PATHS: usize = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PathId(u32);

/// Only a slice that has had children has a path. Its name is that of its family, so that every
/// frame has the same path whatever its number.
#[derive(Clone, Default)]
pub struct SlicePaths {
    ids: FxHashMap<(Option<PathId>, NameId), PathId>,
    pub has_overflowed: bool,
}

impl SlicePaths {
    pub fn count(&self) -> usize {
        self.ids.len()
    }

    pub fn find(&self, parent: Option<PathId>, family: NameId) -> Option<PathId> {
        self.ids.get(&(parent, family)).copied()
    }

    pub fn id(&mut self, parent: Option<PathId>, family: NameId) -> Option<PathId> {
        if self.ids.len() < MAX_PATHS {
            let next = PathId(self.ids.len() as u32);
            return Some(*self.ids.entry((parent, family)).or_insert(next));
        }
        let known = self.find(parent, family);
        self.has_overflowed |= known.is_none();
        known
    }
}
