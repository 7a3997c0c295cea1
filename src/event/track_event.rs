//! What a program on Perfetto's SDK writes in place of the kernel's markers.

use std::sync::Arc;

/// One track event. Its time is that of the side event which carries it.
#[derive(Clone, Debug, PartialEq)]
pub struct TrackEvent {
    pub track: Arc<Track>,
    pub step: TrackStep,
    /// The name is empty for an end event. A counter takes the name of its track.
    pub name: Arc<str>,
    /// Events that share a flow follow from each other, as a task does from the call that posted it.
    pub flows: Box<[Flow]>,
}

/// A line of slices that nest, or one counter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Track {
    pub uuid: u64,
    pub name: Arc<str>,
    /// The process and the thread that it lies under, if any.
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    /// Whether it is that thread's own track, whose slices say what the thread is doing.
    pub is_of_thread: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrackStep {
    Begin,
    /// It ends the latest slice that is open on its track.
    End,
    Instant,
    Counter(i64),
    RealCounter(f64),
    /// Packets are missing from here on, so the slices that are open on the track can't be timed.
    Loss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    pub id: u64,
    /// After this event, the id is free for another flow.
    pub is_last: bool,
}
