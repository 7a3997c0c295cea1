//! Programs and libraries in, names and callers out. Nothing here opens a file.
//!
//! Every input belongs to somebody else, who may have damaged it on purpose. So each part of a file is
//! read by itself, within a limit, and a part that makes no sense costs only what that part would give.

mod binary;
mod call_frames;
mod demangle;
mod go;
mod jit_map;
mod table;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub mod unwind;

pub use self::binary::{Binary, MAX_BINARY_BYTES};
pub use self::demangle::readable_name;
pub use self::jit_map::JitMap;
