//! Replays any moment of a trace, whether it is a file, a stream or a live run.
//!
//! The trackers only run forwards. So a history keeps checkpoints along the trace, each with a
//! reader of the events that follow it. A range of time is replayed from the last checkpoint before
//! it.

mod flight;
mod late_gaps;
mod place;
mod scan;

pub use self::flight::{FLIGHT_NS, Flight, FlightHistory};
pub use self::late_gaps::LateGaps;
pub use self::place::{History, Place};
pub use self::scan::Scan;
