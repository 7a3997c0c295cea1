//! Made-up inputs, and what must hold of any input at all. The fuzz targets share this module.

pub mod packing;
pub mod pipeline;
pub mod print_fmt;
pub mod stacks;
pub mod symbols;
pub mod synthetic;
pub mod targets;
pub mod text;
pub mod trace_dat;
pub mod track_events;
