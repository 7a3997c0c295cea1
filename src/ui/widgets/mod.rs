//! The pieces that views are drawn with. Each clips to its area, however small.

mod column_widths;
pub mod heat_map;
pub mod histogram;
pub mod layout;
pub mod panel;
pub mod state_bar;
pub mod table;
pub mod text;

/// The block symbol for a share from 0 to 1. The full block is never used, because the lines of a
/// table would run together.
pub fn level_symbol(share: f32) -> &'static str {
    const LEVELS: [&str; 7] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇"];
    LEVELS[((share * 6.0 + 0.7) as usize).min(6)]
}
