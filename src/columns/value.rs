//! A cell's value, which stays exact until it is written, and the units that write it.

use std::borrow::Cow;

use serde::{Serialize, Serializer};

use super::units;
use crate::model::StateTimes;

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// The source doesn't give this value. It is a dash in tables, and `null` in JSON.
    Unknown,
    /// A sum or maximum of no durations at all. A dash in tables, and 0 in JSON.
    NoSamples,
    /// The column doesn't apply to this row. The value is a dash in tables, and has no key in JSON.
    Absent,
    Flag(bool),
    /// Wide enough for any `u64` or `i64`.
    Integer(i128),
    Real(f64),
    /// A share of only the part of the window that was seen. It is marked with `*`.
    PartlySeen(f64),
    Text(Cow<'a, str>),
    /// A number whose unit differs from row to row, and so comes with its own text.
    Formatted {
        exact: i64,
        text: String,
    },
    /// Heights from 0 to 1, oldest first.
    History(Cow<'a, [Option<f32>]>),
    States(StateTimes),
}

impl Value<'_> {
    /// A process or thread id. A negative id means that there is no such task.
    pub fn id(id: Option<i32>) -> Self {
        id.filter(|&id| id >= 0).map(i64::from).into()
    }

    /// A history scaled so that its values, and 0, fill the height.
    pub fn history(values: impl Iterator<Item = Option<f64>> + Clone) -> Self {
        let least = values.clone().flatten().fold(0.0, f64::min);
        let most = values.clone().flatten().fold(0.0, f64::max);
        let range = (most - least).max(f64::MIN_POSITIVE);
        let heights = values.map(|value| Some(((value? - least) / range) as f32));
        Self::History(heights.collect())
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Unknown | Self::NoSamples | Self::Absent)
    }

    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Real(real) | Self::PartlySeen(real) => Some(real),
            Self::Formatted { exact, .. } => Some(exact as f64),
            _ => None,
        }
    }

    /// Returns `None` if the value gets no metric series.
    pub fn as_metric(&self) -> Option<f64> {
        if *self == Self::NoSamples { Some(0.0) } else { self.as_number() }
    }

    pub fn sort_key(&self) -> SortKey {
        match self {
            Self::Integer(integer) => SortKey::Number(*integer),
            Self::Formatted { exact, .. } => SortKey::Number((*exact).into()),
            // No table shows a difference as small as a billionth.
            Self::Real(real) | Self::PartlySeen(real) => SortKey::Number((real * 1e9) as i128),
            Self::Text(text) => SortKey::Text(text.as_ref().into()),
            _ => SortKey::Missing,
        }
    }
}

/// Orders the values of one column. A missing value is less than any other.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum SortKey {
    Missing,
    Number(i128),
    Text(Box<str>),
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::NoSamples => serializer.serialize_u64(0),
            Self::Flag(flag) => serializer.serialize_bool(*flag),
            Self::Integer(integer) => serializer.serialize_i128(*integer),
            Self::Real(real) | Self::PartlySeen(real) => serializer.serialize_f64(*real),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Formatted { exact, .. } => serializer.serialize_i64(*exact),
            _ => serializer.serialize_none(),
        }
    }
}

impl From<bool> for Value<'_> {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<u64> for Value<'_> {
    fn from(integer: u64) -> Self {
        Self::Integer(integer.into())
    }
}

impl From<i64> for Value<'_> {
    fn from(integer: i64) -> Self {
        Self::Integer(integer.into())
    }
}

impl From<f64> for Value<'_> {
    fn from(real: f64) -> Self {
        Self::Real(real)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, T::into)
    }
}

/// What a column's values measure, and so how they are written, aligned and coloured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Id,
    Address,
    Count,
    CountChange,
    /// A count that is bad unless it is 0.
    Lost,
    /// In nanoseconds.
    Time,
    /// A time that is bad if it is long.
    Stall,
    /// Nanoseconds since the start of the trace, shown with this many decimals of a second.
    Clock(usize),
    /// A fraction, shown as a percentage.
    Share,
    /// A share that is bad if it is high.
    Load,
    Ratio,
    Kilohertz,
    Kilobytes,
    Bytes,
    ByteChange,
    /// In bytes a second.
    ByteRate,
    /// Text that reads as a number, and is aligned like one.
    Formatted,
    Text,
    /// Text whose end is the most informative part. If the text is cut, its end is kept.
    Path,
    Sparkline,
    /// A sparkline of shares that are bad if they are high.
    LoadSparkline,
    /// A fraction, shown as a length.
    Bar,
    /// Time in each of the states of a thread, shown as the parts of one bar.
    StateBar,
}

impl Unit {
    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Path)
    }

    pub fn is_graphic(self) -> bool {
        matches!(self, Self::Sparkline | Self::LoadSparkline | Self::Bar | Self::StateBar)
    }

    /// Names and ids read best from the lowest, and figures from the highest.
    pub fn sorts_ascending(self) -> bool {
        self.is_text() || matches!(self, Self::Id | Self::Address)
    }

    /// Enough for most values, so that a column's width doesn't change from frame to frame.
    pub(super) fn usual_width(self) -> u16 {
        match self {
            Self::CountChange | Self::Id => 3,
            Self::Time | Self::Stall => 5,
            Self::Kilobytes | Self::Bytes | Self::ByteChange => 8,
            Self::ByteRate => 10,
            Self::Address => 12,
            Self::Clock(decimals) => 6 + decimals as u16,
            _ => 4,
        }
    }

    /// The value in about three figures, with its unit. Text is not made printable here.
    pub fn format(self, value: &Value) -> String {
        let number = match value {
            Value::Text(text) => return text.to_string(),
            Value::Formatted { text, .. } => return text.clone(),
            Value::PartlySeen(share) => return format!("*{}", self.format_number(*share)),
            // An `f64` would round a kernel address.
            Value::Integer(address) if self == Self::Address => return format!("{address:x}"),
            _ => value.as_number(),
        };
        units::or_unknown(number, |number| self.format_number(number))
    }

    fn format_number(self, number: f64) -> String {
        match self {
            // The kernel uses -1 for "no task". JSON keeps that value, but a table shows it as
            // unknown.
            Self::Id if number < 0.0 => units::UNKNOWN.into(),
            Self::Id => (number as i64).to_string(),
            Self::CountChange => format!("{:+}", number as i64),
            Self::Time | Self::Stall => units::duration(number as u64),
            Self::Clock(decimals) => units::clock(number as u64, decimals),
            Self::Share | Self::Load => units::percent(number),
            Self::Ratio => units::ratio(number),
            Self::Kilohertz => units::gigahertz(number as u32),
            Self::Kilobytes => units::kb(Some(number as u64)),
            Self::Bytes => units::bytes(number as u64),
            Self::ByteChange => units::byte_change(number as i64),
            Self::ByteRate if number.abs() < 1.0 => "0".into(),
            Self::ByteRate => units::byte_change(number as i64) + "/s",
            _ => units::number(number),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_integers_exact_and_tells_unknown_from_zero() {
        let values = [u64::MAX.into(), i64::MIN.into(), Value::Unknown, Value::NoSamples];
        let json = serde_json::to_string(&values).unwrap();
        assert_eq!(json, "[18446744073709551615,-9223372036854775808,null,0]");
        assert_eq!(Unit::Time.format(&Value::NoSamples), "-");
        assert_eq!(Unit::Address.format(&0xffff_ffff_ff60_0001_u64.into()), "ffffffffff600001");
    }
}
