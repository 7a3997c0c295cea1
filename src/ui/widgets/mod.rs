//! The pieces that views are drawn with. Each clips to its area, however small.

pub mod heat_map;
pub mod panel;
pub mod table;
pub mod text;

/// From 0 to 1. Anything above 0 rises off the floor.
pub fn level_symbol(share: f32) -> &'static str {
    const LEVELS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
    LEVELS[((share * 7.0 + 0.8) as usize).min(7)]
}
