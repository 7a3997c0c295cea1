//! Events to and from Perfetto's wire format.

pub mod wire;
