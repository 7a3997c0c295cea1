//! Tells a source's format from its first bytes.

use super::{hprof, text, trace_dat};
use crate::perfetto::decode::is_trace;
use crate::smaps;

/// Enough for Perfetto's longest first packet.
pub const START_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    TraceDat,
    Hprof,
    Smaps,
    Text(text::Form),
    Perfetto,
}

impl Format {
    pub fn of(start: &[u8]) -> Option<Self> {
        if trace_dat::is_trace_dat(start) {
            Some(Self::TraceDat)
        } else if hprof::is_hprof(start) {
            Some(Self::Hprof)
        } else if smaps::is_smaps(start) {
            Some(Self::Smaps)
        } else if let Some(form) = text::form_of(start) {
            // Text is tested before Perfetto's format. That format has no magic number, and text
            // that starts with a blank line can resemble it.
            Some(Self::Text(form))
        } else {
            is_trace(start).then_some(Self::Perfetto)
        }
    }
}
