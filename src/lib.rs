//! `top` for the Linux kernel's trace buffer.

mod cli;
mod columns;
mod diff;
mod event;
mod ftrace;
mod heap;
mod model;
mod parallel;
mod perfetto;
mod report;
mod session;
mod smaps;
mod source;
mod subjects;
mod symbols;
mod timeline;
mod track;
mod ui;
mod why;

/// Runs the `tracetop` command with this process's arguments.
pub fn run() -> std::process::ExitCode {
    cli::run()
}

/// The modules, for this repository's tests, benchmarks and tools. Not a stable interface.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub mod columns {
        pub use crate::columns::*;
    }
    pub mod diff {
        pub use crate::diff::*;
    }
    pub mod event {
        pub use crate::event::*;
    }
    pub mod ftrace {
        pub use crate::ftrace::*;
    }
    pub mod heap {
        pub use crate::heap::*;
    }
    pub mod report {
        pub use crate::report::*;
    }
    pub mod session {
        pub use crate::session::*;
    }
    pub mod ui {
        pub use crate::ui::*;
    }
    pub mod smaps {
        pub use crate::smaps::*;
    }
    pub mod model {
        pub use crate::model::*;
    }
    pub mod perfetto {
        pub use crate::perfetto::*;
    }
    pub mod symbols {
        pub use crate::symbols::*;
    }
    pub mod timeline {
        pub use crate::timeline::*;
    }
    pub mod track {
        pub use crate::track::*;
    }
    pub mod why {
        pub use crate::why::*;
    }
    pub mod source {
        pub use crate::source::*;
    }
}
