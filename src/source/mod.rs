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
