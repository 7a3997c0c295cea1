//! Which moment of a trace is on show, and which others can be reached.

use crate::model::Minimap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Live,
    Playing(f64),
    Paused,
    Ended,
}

#[derive(Clone, Debug)]
pub struct Playhead {
    pub mode: Mode,
    /// Whether the source is still arriving, from the local kernel or through a pipe.
    pub is_live: bool,
    /// The trace's first time, which `minimap` counts from.
    pub start: u64,
    /// The times that can be reached.
    pub from: u64,
    pub until: u64,
    pub position: u64,
    pub minimap: Minimap,
    /// The fraction of a file that has been indexed, and also summarised if a summary is wanted. It
    /// is `None` once that work is done.
    pub loading: Option<f64>,
}

impl Playhead {
    pub fn is_moving(&self) -> bool {
        matches!(self.mode, Mode::Live | Mode::Playing(_))
    }

    /// False for a smaps file or a heap dump.
    pub fn has_time(&self) -> bool {
        self.is_live || self.until > self.start
    }
}
