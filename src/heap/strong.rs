//! Which references keep an object alive, and where they start.

use super::bits::Bits;
use crate::event::heap::{Class, ClassKind, HeapDump, ObjectIndex, Slot};

const REFERENT: &str = "java.lang.ref.Reference.referent";
/// Holds an object that was found unreachable, until its finalizer has run.
const ZOMBIE: &str = "java.lang.ref.FinalizerReference.zombie";
/// Holds an object while its finalizer runs.
const FINALIZING: &str = "java.lang.Daemons$FinalizerDaemon.finalizingObject";
/// Each of these fields holds the action that a cleaner is to run. The garbage collector clears the
/// cleaner's referent to signal that the action is due. The cleaner releases the action once it has
/// run.
const CLEANING_ACTIONS: [&str; 2] =
    ["sun.misc.Cleaner.thunk", "jdk.internal.ref.CleanerImpl$PhantomCleanableRef.action"];

pub struct StrongGraph<'a> {
    pub dump: &'a HeapDump,
    pub roots: Vec<ObjectIndex>,
    /// The references that are not strong. They are computed once, since testing a reference takes
    /// four look-ups.
    weak: Bits,
}

impl<'a> StrongGraph<'a> {
    /// Perfetto's rule. Soft references are strong: Android clears them only when memory runs out.
    pub fn new(dump: &'a HeapDump) -> Self {
        use ClassKind::{FinalizerReference, PhantomReference, WeakReference};
        let kinds = [WeakReference, FinalizerReference, PhantomReference];
        let roots = dump.roots().iter().map(|&(object, _)| object).collect();
        let mut graph = Self { dump, roots, weak: weak_references(dump, &kinds, &[REFERENT]) };
        if graph.roots.is_empty() {
            graph.roots = graph.unreferenced();
        }
        graph
    }

    /// Builds the graph without any root or reference that the garbage collector may release by
    /// itself.
    pub fn strict(dump: &'a HeapDump) -> Self {
        use ClassKind::{FinalizerReference, PhantomReference, SoftReference, WeakReference};
        let kinds = [SoftReference, WeakReference, FinalizerReference, PhantomReference];
        let roots = dump.roots().iter().filter(|&&(_, kind)| !kind.is_transient());
        let roots = roots.map(|&(object, _)| object).collect();
        let mut weak = weak_references(dump, &kinds, &[REFERENT, ZOMBIE]);
        add_finalizers_references(dump, &mut weak);
        Self { dump, roots, weak }
    }

    pub fn is_strong(&self, reference: u32) -> bool {
        !self.weak.contains(reference)
    }

    pub fn references(&self, object: ObjectIndex) -> impl Iterator<Item = u32> + Clone {
        self.dump.references(object).filter(|&reference| self.is_strong(reference))
    }

    /// Returns the objects that nothing refers to strongly, and one object of each cycle that
    /// nothing outside it keeps alive.
    fn unreferenced(&self) -> Vec<ObjectIndex> {
        // After the first pass, no start is reachable from an earlier start. So a second pass in
        // reverse order drops exactly the starts that are reachable from any other.
        let starts = self.search_starts(self.dump.objects());
        let mut roots = self.search_starts(starts.into_iter().rev());
        roots.reverse();
        roots
    }

    /// The candidates that cannot be reached from those before them.
    fn search_starts(&self, candidates: impl Iterator<Item = ObjectIndex>) -> Vec<ObjectIndex> {
        let mut seen = Bits::new(self.dump.objects().end);
        let (mut starts, mut to_visit) = (Vec::new(), Vec::new());
        for candidate in candidates {
            if seen.insert(candidate) {
                starts.push(candidate);
                to_visit.push(candidate);
            }
            while let Some(object) = to_visit.pop() {
                let targets = self.references(object).map(|reference| self.dump.target(reference));
                to_visit.extend(targets.filter(|&target| seen.insert(target)));
            }
        }
        starts
    }
}

/// The references in these fields of these kinds of object.
fn weak_references(dump: &HeapDump, kinds: &[ClassKind], fields: &[&str]) -> Bits {
    let total = dump.objects().next_back().map_or(0, |last| dump.references(last).end);
    let mut weak = Bits::new(total);
    for object in dump.objects().filter(|&object| kinds.contains(&dump.class(object).kind)) {
        in_fields(dump, object, fields).for_each(|reference| _ = weak.insert(reference));
    }
    weak
}

/// Adds the references by which the runtime holds what it is finalizing or cleaning.
fn add_finalizers_references(dump: &HeapDump, weak: &mut Bits) {
    let is_daemon =
        |class: &Class| FINALIZING.rsplit_once('.').is_some_and(|it| it.0 == class.name);
    let daemons = Vec::from_iter(dump.classes.iter().map(is_daemon));
    for object in dump.objects() {
        let is_due_cleaner = dump.class(object).kind == ClassKind::PhantomReference
            && in_fields(dump, object, &[REFERENT]).next().is_none();
        let fields: &[&str] = match daemons[dump.class_index(object) as usize] {
            true => &[FINALIZING],
            false if is_due_cleaner => &CLEANING_ACTIONS,
            false => continue,
        };
        in_fields(dump, object, fields).for_each(|reference| _ = weak.insert(reference));
    }
}

/// Returns the object's references that are in any of these fields.
fn in_fields(dump: &HeapDump, object: ObjectIndex, fields: &[&str]) -> impl Iterator<Item = u32> {
    dump.references(object).filter(move |&reference| match dump.slot(reference) {
        Slot::Field(field) => fields.contains(&&*dump.field_names[field as usize]),
        Slot::Element(_) => false,
    })
}
