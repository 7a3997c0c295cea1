//! Pure parsers for what tracefs holds: format files, ring-buffer pages and small text files.

pub mod format;
pub mod page;
pub mod print_fmt;
mod schema;
pub mod tables;

pub use schema::{Comm, Field, Kind, Place, Schema, Value, u32_at};
