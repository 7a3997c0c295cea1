//! Live tracefs, /proc and each file format in, batches out.

pub mod hprof;
