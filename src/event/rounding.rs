//! Numbers rounded to three figures, with their units.

use super::SECOND;

/// Formats a number with up to two decimals. One screen has hundreds of numbers, and exact float
/// formatting would be the largest cost of drawing it.
pub fn fixed(value: f64, decimals: usize, unit: &str) -> String {
    let scale = [1.0, 10.0, 100.0][decimals];
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format((value.abs() * scale + 0.5) as u64);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals));

    let mut text = String::with_capacity(8);
    if value < 0.0 {
        text.push('-');
    }
    text.push_str(if whole.is_empty() { "0" } else { whole });
    if decimals > 0 {
        text.push('.');
        text.extend(std::iter::repeat_n('0', decimals - fraction.len()));
        text.push_str(fraction);
    }
    text + unit
}

/// Formats a number in the largest of `units` in which it is at least 1. A number below ten gets
/// one decimal.
pub fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut index = 0;
    while value.abs() >= 999.5 && index + 1 < units.len() {
        value /= 1000.0;
        index += 1;
    }
    let decimals = usize::from(value.abs() < 9.95 && (index > 0 || value.fract() != 0.0));
    fixed(value, decimals, units[index])
}

pub fn duration(ns: u64) -> String {
    match ns / SECOND {
        _ if ns == 0 => "0".into(),
        0..1000 => scaled(ns as f64, &["ns", "µs", "ms", "s"]),
        seconds @ 1000..36_000 => format!("{}min", seconds / 60),
        seconds => scaled(seconds as f64 / 3600.0, &["h", "kh", "Mh"]),
    }
}
