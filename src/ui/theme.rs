//! Four of the basic colours, on the terminal's own background. Warm is slow or lost.

use ratatui::style::Style;

use crate::columns::{Unit, Value};
use crate::event::MILLISECOND;

pub const PLAIN: Style = Style::new();
pub const FAINT: Style = Style::new().dim();
pub const STRONG: Style = Style::new().bold();
pub const CHOSEN: Style = Style::new().reversed();
pub const COOL: Style = Style::new().cyan();
pub const GOOD: Style = Style::new().green();
pub const WARM: Style = Style::new().yellow();
pub const HOT: Style = Style::new().red().bold();

/// A frame at 60 Hz lasts 16 ms.
pub fn for_stall(ns: u64) -> Style {
    match ns / MILLISECOND {
        0..16 => PLAIN,
        16..100 => WARM,
        _ => HOT,
    }
}

pub fn for_load(share: f64, otherwise: Style) -> Style {
    match share {
        0.9.. => HOT,
        0.7.. => WARM,
        _ => otherwise,
    }
}

/// Even a small share of stalled time matters, so the thresholds are low.
pub fn for_pressure(share: f64) -> Style {
    match share {
        0.4.. => HOT,
        0.1.. => WARM,
        _ => PLAIN,
    }
}

/// The colour of a figure in a table.
pub fn for_value(unit: Unit, value: &Value) -> Style {
    const MUCH_GROWTH_BYTES: f64 = 1024.0 * 1024.0;
    const FAST_GROWTH_BYTES_A_SECOND: f64 = 100.0 * 1024.0;
    if value.is_missing() {
        return FAINT;
    }
    match (unit, value.as_number().unwrap_or(0.0)) {
        (Unit::Lost, count) if count > 0.0 => HOT,
        (Unit::Stall, ns) => for_stall(ns as u64),
        (Unit::Load, share) => for_load(share, PLAIN),
        (Unit::ByteChange, MUCH_GROWTH_BYTES..) => WARM,
        (Unit::ByteRate, FAST_GROWTH_BYTES_A_SECOND..) => WARM,
        _ => PLAIN,
    }
}
