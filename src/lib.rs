//! `top` for the Linux kernel's trace buffer.

mod event;
mod ftrace;
mod heap;
mod perfetto;
mod smaps;
mod source;

/// The modules, for this repository's tests, benchmarks and tools. Not a stable interface.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub mod event {
        pub use crate::event::*;
    }
    pub mod ftrace {
        pub use crate::ftrace::*;
    }
    pub mod heap {
        pub use crate::heap::*;
    }
    pub mod smaps {
        pub use crate::smaps::*;
    }
    pub mod perfetto {
        pub use crate::perfetto::*;
    }
    pub mod source {
        pub use crate::source::*;
    }
}
