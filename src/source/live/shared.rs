//! What the reader thread and the sampler thread both use.

use std::io::{PipeWriter, Write};
use std::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Relaxed, Release},
};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crossbeam_channel::Sender;
use nix::time::ClockId;

use super::focus::Focus;
use super::tracer::Tracer;
use crate::event::MILLISECOND;
use crate::source::proc::read_clock;

/// An event gets its time a little before it can be read, so the reader stays this far behind the
/// clock.
pub const READ_DELAY: u64 = 5 * MILLISECOND;

pub struct Shared {
    /// `None` where only /proc is read. The lock may be held for as long as the kernel takes to
    /// switch an event, so only the sampler thread waits for it.
    pub tracer: Option<Mutex<Tracer>>,
    pub clock: ClockId,
    /// Only the sampler thread replaces it.
    pub focus: Mutex<Arc<Focus>>,
    /// A byte written here ends the reader's wait.
    pub wake_pipe: PipeWriter,
    pub started: u64,
    /// When tracing went off, or `u64::MAX`. The last samples are dated then.
    pub stopped: AtomicU64,
    /// Set just before we stop tracing: whether someone else had stopped it already.
    pub was_off_at_stop: OnceLock<bool>,
    /// The time of the first list of processes, or `u64::MAX` until the sampler has sent that.
    pub listed_at: AtomicU64,
    /// When the latest gap in the scheduler's events ended, or 0.
    pub last_gap_end: AtomicU64,
    /// The sampler has finished, so the reader's next round is its last.
    pub is_last_round: AtomicBool,
    /// Nobody is taking batches, and the run must end regardless.
    pub is_abandoned: AtomicBool,
    /// Nothing is sent on this channel. It is the last field, so the channel closes after the
    /// tracer has cleaned up.
    pub _closes_when_clean: Sender<()>,
}

impl Shared {
    /// The time on the trace's clock, which stands still once tracing is off.
    pub fn now(&self) -> u64 {
        read_clock(self.clock).min(self.stopped.load(Relaxed))
    }

    /// Returns a time for a side event that is early enough for the reader to send the event in its
    /// next round.
    pub fn backdated(&self) -> u64 {
        let readable = read_clock(self.clock).saturating_sub(READ_DELAY);
        readable.clamp(self.started, self.stopped.load(Relaxed))
    }

    /// Notes the time of the first list of processes. Only the first call counts. The side events
    /// that were sent before the call are then visible to the reader.
    pub fn note_listed(&self, ts: u64) {
        let _ = self.listed_at.compare_exchange(u64::MAX, ts, Release, Relaxed);
    }

    pub fn note_gap(&self, end: u64) {
        self.last_gap_end.fetch_max(end, Relaxed);
    }

    /// `None` if there is no tracer.
    pub fn with_tracer<T>(&self, work: impl FnOnce(&mut Tracer) -> T) -> Option<T> {
        let mut tracer = self.tracer.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        Some(work(&mut tracer))
    }

    pub fn focus(&self) -> Arc<Focus> {
        self.focus.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_focus(&self, focus: Focus) {
        *self.focus.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(focus);
    }

    pub fn wake_reader(&self) {
        let _ = (&self.wake_pipe).write(&[0]);
    }
}
