use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// How far a long job has come, for another thread to show.
#[derive(Debug, Default)]
pub struct Progress(AtomicU32);

impl Progress {
    pub fn set(&self, done: usize, total: usize) {
        self.0.store((100.0 * done.min(total) as f64 / total.max(1) as f64) as u32, Relaxed);
    }

    pub fn percent(&self) -> u32 {
        self.0.load(Relaxed)
    }
}
