//! The slices that give a binder call its names. `Markers` notes them, and the tracker of calls looks them up.

use crate::track::interval::CallNames;
use crate::track::names::NameId;
use crate::track::tasks::{TaskId, Thread};

/// By a thread's slot.
#[derive(Clone, Default)]
pub struct CallSlices(Vec<Entry>);

#[derive(Clone, Copy, Default)]
struct Entry {
    thread: TaskId,
    /// The names that a binder call would get if the thread made one now.
    as_client: CallNames,
    /// The first method that the thread has served since it last received a call.
    served: Option<NameId>,
}

/// Returns the method in a name such as `AIDL::java::IFoo::bar::server`, and whether a server wrote it.
pub fn method_of(slice: &str) -> Option<(&str, bool)> {
    let without_language = || Some(slice.strip_prefix("AIDL::")?.split_once("::")?.1);
    let (method, side) =
        slice.strip_prefix("HIDL::").or_else(without_language)?.rsplit_once("::")?;
    Some((method, side.ends_with("erver")))
}

impl CallSlices {
    fn entry(&mut self, thread: &Thread) -> &mut Entry {
        let slot = thread.slot.0 as usize;
        self.0.resize(self.0.len().max(slot + 1), Entry::default());
        if self.0[slot].thread != thread.id {
            self.0[slot] = Entry { thread: thread.id, ..Entry::default() };
        }
        &mut self.0[slot]
    }

    pub fn begin(&mut self, thread: &Thread, name: NameId, text: &str) {
        let entry = self.entry(thread);
        match method_of(text) {
            Some((_, false)) => entry.as_client.method = Some(name),
            method => {
                entry.as_client = CallNames { method: None, made_in: Some(name) };
                entry.served = entry.served.or(method.map(|_| name));
            }
        }
    }

    /// `around` is the slice that the thread is in from now on.
    pub fn end(&mut self, thread: &Thread, around: Option<NameId>) {
        self.entry(thread).as_client = CallNames { method: None, made_in: around };
    }

    pub fn of_client(&mut self, thread: &Thread) -> CallNames {
        self.entry(thread).as_client
    }

    pub fn take_served(&mut self, thread: &Thread) -> Option<NameId> {
        self.entry(thread).served.take()
    }
}
