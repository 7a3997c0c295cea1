//! Tells which roots only the runtime's finalizer threads hold.
//!
//! While `finalize` runs, its object is on the stack of such a thread, and so is whatever the method
//! is working on. Those are roots in the dump, but they are garbage as soon as it returns.

use std::collections::HashSet;

use super::records::Root;
use crate::event::heap::{HeapBuilder, RootKind};

/// The classes of the finalizer daemons. On Android each has one instance, which refers to its
/// thread and to the object that is being finalized. On a JVM the instance is the thread itself.
const DAEMONS: [&str; 5] = [
    "java.lang.Daemons$FinalizerDaemon",
    "java.lang.Daemons$FinalizerWatchdogDaemon",
    "java.lang.Daemons$ReferenceQueueDaemon",
    "java.lang.ref.Finalizer$FinalizerThread",
    "java.lang.ref.Reference$ReferenceHandler",
];

pub fn is_daemon(class_name: &str) -> bool {
    DAEMONS.contains(&class_name)
}

#[derive(Default)]
pub struct Finalizers {
    /// The ids of the daemons, and of what they refer to.
    pub objects: HashSet<u64>,
    /// The roots that belong to a thread. They are held back until the end of the dump, since the
    /// daemons may come after them.
    roots_of_threads: Vec<Root>,
}

impl Finalizers {
    pub fn add_root(&mut self, root: Root, builder: &mut HeapBuilder) {
        match root.thread {
            Some(_) => self.roots_of_threads.push(root),
            None => builder.add_root(root.id, root.kind),
        }
    }

    /// Adds the roots that belong to threads. Those on a finalizer's stack get
    /// `RootKind::Finalizing`.
    pub fn finish(self, builder: &mut HeapBuilder) {
        let is_thread = |root: &Root| root.kind == RootKind::ThreadObject;
        let threads = self.roots_of_threads.iter().filter(|root| is_thread(root));
        let finalizers: HashSet<_> = threads
            .filter(|root| self.objects.contains(&root.id))
            .map(|root| root.thread)
            .collect();
        for root in &self.roots_of_threads {
            let is_transient = finalizers.contains(&root.thread) || self.objects.contains(&root.id);
            let kind =
                if is_transient && !is_thread(root) { RootKind::Finalizing } else { root.kind };
            builder.add_root(root.id, kind);
        }
    }
}
