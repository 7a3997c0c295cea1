//! Pure parsers for what tracefs holds: format files, ring-buffer pages and small text files.

mod c_type;
pub mod condition;
pub mod format;
pub mod page;
pub mod print_fmt;
pub mod render;
mod schema;
pub mod stack;
mod symbols;
pub mod tables;
mod version;

pub use self::version::Version;
pub use schema::{Comm, Field, Kind, Place, Schema, Value, u32_at};
pub use symbols::{Symbol, SymbolTable, Symbols, Wanted};

/// Where in an event the kernel usually puts the id of the thread in which it happened.
pub const COMMON_PID_OFFSET: u32 = 4;
