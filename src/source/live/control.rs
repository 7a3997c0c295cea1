//! Steers a live run from another thread.

use std::sync::Weak;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Receiver, Sender};

use super::focus::Allowed;
use super::sampling::Sampling;
use super::shared::Shared;
use super::{Tracefs, catalogue};
use crate::event::Demand;

#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    /// Switch an event on or off.
    Switch(String, bool),
    TimeFaults(bool),
    /// Whether a view needs these events.
    Trace(Demand, bool),
    /// From the reader: whether sockets have used up their budget.
    PauseSockets(bool),
    /// Whether cgroups are on screen, and so are read in every pass.
    WatchCgroups(bool),
    /// Read this process's mappings from now on.
    Open(Option<i32>),
    /// Take stacks for the sleeps of this thread's process from now on.
    Explain(Option<i32>),
    /// From the reader: these threads have woken some that are in question.
    Follow(Vec<i32>),
    /// From the reader: set the stack trigger again, because the budget now allows these waits or
    /// the trigger's count is running out.
    Arm(Allowed),
    Stop,
}

/// A handle on a live run. It holds no kernel resource. Only `abandon` and `watch_own_children`
/// wait for the run's threads, so the UI thread may call the other methods.
#[derive(Clone)]
pub struct Control {
    /// The channel is unbounded, which is safe because requests come at the pace of a user's keys.
    pub(super) requests: Sender<Request>,
    pub(super) shared: Weak<Shared>,
    /// The folder of the buffer in use, if there is one.
    pub(super) files: Option<Tracefs>,
    /// This channel closes when the kernel's settings have been restored.
    pub(super) cleaned_up: Receiver<()>,
    pub(super) sampling: Option<Sampling>,
}

impl Control {
    pub fn send(&self, request: Request) {
        let _ = self.requests.send(request);
    }

    /// Ends the run even if its reader is stuck, and waits until the kernel is as it was.
    pub fn abandon(&self) {
        if let Some(shared) = self.shared.upgrade() {
            shared.is_abandoned.store(true, Relaxed);
        }
        self.send(Request::Stop);
        let _ = self.cleaned_up.recv();
    }

    /// Has user stacks taken of every process that the calling thread starts from now on.
    pub fn watch_own_children(&self) {
        self.sampling.iter().for_each(Sampling::watch_own_children);
    }

    /// The kernel's events, as `group/name`.
    pub fn catalogue(&self) -> Vec<String> {
        self.files.as_ref().map(catalogue::switchable).unwrap_or_default()
    }
}
