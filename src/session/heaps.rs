//! A source's heap dumps, each analysed on another thread when it is first looked at.

use std::sync::{Arc, Once, OnceLock};
use std::thread;

use crate::event::Progress;
use crate::event::heap::HeapDump;
use crate::heap::Analysis;

struct Slot {
    dump: Arc<HeapDump>,
    started: Once,
    progress: Progress,
    analysis: OnceLock<Arc<Analysis>>,
}

#[derive(Default)]
pub struct Heaps(Vec<Arc<Slot>>);

impl Heaps {
    pub fn new(dumps: Vec<Arc<HeapDump>>) -> Self {
        let slot = |dump| Slot {
            dump,
            started: Once::new(),
            progress: Progress::default(),
            analysis: OnceLock::new(),
        };
        Self(dumps.into_iter().map(slot).map(Arc::new).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The dump before this one of the same process.
    pub fn earlier(&self, index: usize) -> Option<usize> {
        self.0[..index].iter().rposition(|slot| slot.dump.pid == self.0[index].dump.pid)
    }

    /// Returns the dump's analysis, and starts it if necessary. Until it is ready, the error holds
    /// the percentage done.
    pub fn analysis(&self, index: usize) -> Result<Arc<Analysis>, u32> {
        let slot = &self.0[index];
        slot.started.call_once(|| {
            let slot = slot.clone();
            thread::spawn(move || {
                slot.analysis.set(Arc::new(Analysis::new(slot.dump.clone(), &slot.progress))).ok()
            });
        });
        slot.analysis.get().cloned().ok_or(slot.progress.percent())
    }
}
