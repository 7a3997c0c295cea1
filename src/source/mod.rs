//! Live tracefs, /proc and each file format in, batches out.

pub mod file;
mod filter;
pub mod live;
pub mod proc;
mod radix_sort;
mod read_ahead;
pub mod ring;
pub mod sorter;
pub mod wake_schedule;

pub use self::filter::Filter;
pub use self::read_ahead::ReadAhead;
use crate::event::Batch;

pub trait Feed: Send {
    /// Replaces `out` with the next batch, reusing its memory. False once there are no more.
    fn next(&mut self, out: &mut Batch) -> bool;
}

/// A feed that can be read again from any point it has passed through.
pub trait Replay: Feed {
    /// Another reader, at the same place.
    fn fork(&self) -> Box<dyn Replay>;
    /// How much has been read, from 0 to 1.
    fn fraction(&self) -> f64;
    /// Roughly the bytes that a fork takes.
    fn weight(&self) -> usize;
}
