//! Live tracefs, /proc and each file format in, batches out.
