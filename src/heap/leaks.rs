//! The activities, fragments and services that Android has finished with, and that something still holds.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::paths::{Path, ShortestPaths};
use super::strong::StrongGraph;
use crate::event::heap::{HeapDump, Lifecycle, ObjectIndex, Slot};

const NO_VALUES: &str = "this dump has no field values; take one with `am dumpheap`";
const NO_ROOTS: &str = "this dump has no roots to tell garbage by; take it again";
const INCOMPLETE: &str = "this dump is incomplete; take it again";
const FIELDS_MISSING: &str =
    "some lack the fields that would tell; dump a build that is not obfuscated";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leak {
    pub object: ObjectIndex,
    pub lifecycle: Lifecycle,
}

#[derive(Debug, Default)]
pub struct Leaks {
    /// Most retained first.
    pub found: Vec<Leak>,
    /// The reason why there may be more leaks than were found, and how the user can fix that.
    pub doubt: Option<&'static str>,
    /// The paths through strictly strong references. They are computed only if something may have
    /// leaked.
    paths: Option<ShortestPaths>,
}

impl Leaks {
    /// `retained` and `reachable` are of the graph in which soft references count.
    pub(super) fn find(dump: &HeapDump, reachable: &ShortestPaths, retained: &[u64]) -> Self {
        let Some(lifecycles) = dump.lifecycles() else {
            return Self { doubt: Some(NO_VALUES), ..Self::default() };
        };
        if !dump.has_roots {
            return Self { doubt: Some(NO_ROOTS), ..Self::default() };
        }
        let mut leaks = Self { doubt: dump.incomplete.then_some(INCOMPLETE), ..Self::default() };
        let has_services = lifecycles.iter().any(|&(_, it)| it == Lifecycle::Service);
        let running = has_services.then(|| running_services(dump)).flatten();
        let lifecycles =
            Vec::from_iter(lifecycles.iter().filter_map(|&(object, lifecycle)| {
                match (lifecycle, &running) {
                    (Lifecycle::Service, None) => Some((object, Lifecycle::Unknown)),
                    (Lifecycle::Service, Some(running)) if running.contains(&object) => None,
                    _ => Some((object, lifecycle)),
                }
            }));
        if !lifecycles.iter().any(|&(object, _)| reachable.reaches(object)) {
            return leaks;
        }
        let paths = ShortestPaths::new(&StrongGraph::strict(dump));
        for &(object, lifecycle) in lifecycles.iter().filter(|(it, _)| paths.reaches(*it)) {
            match lifecycle {
                Lifecycle::Unknown => leaks.doubt = leaks.doubt.or(Some(FIELDS_MISSING)),
                _ => leaks.found.push(Leak { object, lifecycle }),
            }
        }
        leaks.found.sort_by_key(|leak| Reverse(retained[leak.object as usize]));
        Self { paths: Some(paths), ..leaks }
    }

    /// Returns whether no leak was found, but the dump cannot prove that there are none.
    pub fn are_unknown(&self) -> bool {
        self.found.is_empty() && self.doubt.is_some()
    }

    /// The path that makes an object a leak. A shorter one may go through a soft reference.
    pub(super) fn path(
        &self,
        dump: &Arc<HeapDump>,
        object: ObjectIndex,
        most_steps: usize,
    ) -> Option<Path> {
        dump.lifecycles()?.binary_search_by_key(&object, |&(it, _)| it).ok()?;
        self.paths.as_ref()?.to(dump, object, most_steps)
    }
}

/// Returns what `ActivityThread.mServices` holds. That is an `ArrayMap`, or a `HashMap` before Android 4.4.
fn running_services(dump: &HeapDump) -> Option<FxHashSet<ObjectIndex>> {
    let is_field = |reference: &u32, names: &[&str]| match dump.slot(*reference) {
        Slot::Field(field) => dump.field_names[field as usize]
            .rsplit('.')
            .next()
            .is_some_and(|it| names.contains(&it)),
        Slot::Element(_) => false,
    };
    let threads =
        dump.objects().filter(|&object| dump.class(object).name == "android.app.ActivityThread");
    let maps = threads
        .flat_map(|thread| dump.references(thread))
        .filter(|it| is_field(it, &["mServices"]));
    let mut to_visit = Vec::from_iter(maps.map(|reference| dump.target(reference)));
    let mut held = (!to_visit.is_empty()).then(FxHashSet::default)?;
    while let Some(object) = to_visit.pop() {
        let name = &dump.class(object).name;
        let is_part_of_map = name.ends_with("[]")
            || name.ends_with(".ArrayMap")
            || name.starts_with("java.util.HashMap");
        if held.insert(object) && is_part_of_map {
            let inner = dump.references(object).filter(|it| {
                name.ends_with("[]") || is_field(it, &["mArray", "table", "next", "value"])
            });
            to_visit.extend(inner.map(|reference| dump.target(reference)));
        }
    }
    Some(held)
}
