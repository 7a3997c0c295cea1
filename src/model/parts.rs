//! The subjects' rows in a snapshot, which are found by the types of their sums.

use std::any::{Any, TypeId};
use std::sync::Arc;

use super::query::Wanted;
use super::subject::{AnySums, RowSource, SubjectSums};
use crate::subjects;

/// The rows of all subjects, with one `Part` for each.
#[derive(Clone, Debug)]
pub struct Parts(Vec<Part>);

#[derive(Clone, Debug)]
struct Part {
    id: TypeId,
    has_any: bool,
    rows: Arc<dyn Any + Send + Sync>,
}

impl Default for Parts {
    fn default() -> Self {
        let empty = |sums: Box<dyn AnySums>| Part {
            id: sums.id(),
            has_any: false,
            rows: sums.rows(None, false),
        };
        Self(subjects::ALL.iter().map(|subject| empty((subject.sums)())).collect())
    }
}

impl Parts {
    pub fn new(all: &[Box<dyn AnySums>], wanted: Wanted, source: &RowSource) -> Self {
        let parts = all.iter().map(|sums| Part {
            id: sums.id(),
            has_any: sums.has_any(source.trackers.labels()),
            rows: sums.rows(Some(source), [Wanted::All, Wanted::One(sums.id())].contains(&wanted)),
        });
        Self(parts.collect())
    }

    fn find<S: SubjectSums>(&self) -> Option<&Part> {
        self.0.iter().find(|part| part.id == TypeId::of::<S>())
    }

    pub fn rows<S: SubjectSums>(&self) -> &S::Rows {
        let rows = self.find::<S>().and_then(|part| part.rows.downcast_ref());
        rows.expect("every subject is listed in `subjects::ALL`")
    }

    pub fn has_any<S: SubjectSums>(&self) -> bool {
        self.find::<S>().is_some_and(|part| part.has_any)
    }
}
