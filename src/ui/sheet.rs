//! A table as data. Cells stay numbers until they are drawn, so any column sorts, and only the
//! rows on screen are ever formatted.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};
use std::hash::{BuildHasher, Hash};

use ratatui::style::Style;
use rustc_hash::FxBuildHasher;

use super::page::Target;
use super::theme::{self, FAINT, HOT, PLAIN, WARM};
use crate::report::units;

/// How a column's numbers are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Id,
    Address,
    Count,
    CountChange,
    /// A count that is bad unless 0.
    Lost,
    Time,
    /// A time that is bad if long.
    Stall,
    /// Since the start of the trace, with this many decimals.
    Clock(usize),
    Share,
    /// A share that is bad if high.
    Load,
    Ratio,
    Bytes,
    ByteChange,
    ByteRate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Number(Unit),
    /// Takes this many shares of any spare width.
    Text(u16),
    /// Text whose end says most, and is kept when it is cut.
    Path,
    /// Text that reads as a number.
    Value,
    Spark,
    Bar,
}

#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub title: &'static str,
    pub kind: Kind,
    /// The least that it can do with.
    pub width: u16,
    /// Where there is no room, the highest go first. 0 always stays.
    pub rank: u8,
}

pub const fn number(title: &'static str, unit: Unit, rank: u8) -> Column {
    let width = match unit {
        Unit::Load | Unit::Share | Unit::Count | Unit::Lost | Unit::Ratio => 4,
        Unit::Time | Unit::Stall => 5,
        Unit::CountChange | Unit::Id => 3,
        Unit::Bytes | Unit::ByteChange => 8,
        Unit::ByteRate => 10,
        Unit::Address => 12,
        Unit::Clock(decimals) => 6 + decimals as u16,
    };
    Column { title, kind: Kind::Number(unit), width, rank }
}

pub const fn text(title: &'static str, width: u16, growth: u16, rank: u8) -> Column {
    Column { title, kind: Kind::Text(growth), width, rank }
}

pub const fn graphic(title: &'static str, kind: Kind, width: u16, rank: u8) -> Column {
    Column { title, kind, width, rank }
}

#[derive(Clone, Debug)]
pub enum Cell<'a> {
    Number(Option<f64>),
    Text(Cow<'a, str>),
    /// Values from 0 to 1, oldest first, and whether high ones are bad.
    Spark(Cow<'a, [Option<f32>]>, bool),
}

impl From<u64> for Cell<'_> {
    fn from(value: u64) -> Self {
        Self::Number(Some(value as f64))
    }
}

impl From<Option<u64>> for Cell<'_> {
    fn from(value: Option<u64>) -> Self {
        Self::Number(value.map(|value| value as f64))
    }
}

impl From<i64> for Cell<'_> {
    fn from(value: i64) -> Self {
        Self::Number(Some(value as f64))
    }
}

impl From<Option<f64>> for Cell<'_> {
    fn from(value: Option<f64>) -> Self {
        Self::Number(value)
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Cell<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl Cell<'_> {
    pub fn kb(kb: Option<u64>) -> Self {
        Self::Number(kb.map(|kb| kb as f64 * 1024.0))
    }

    pub fn id(id: Option<i32>) -> Self {
        Self::Number(id.filter(|&id| id >= 0).map(f64::from))
    }

    /// Scaled so that its values, and 0, fill the height.
    pub fn history(values: impl Iterator<Item = Option<f64>> + Clone) -> Self {
        let (least, most) = values
            .clone()
            .flatten()
            .fold((0.0, 0.0), |(least, most), v| (v.min(least), v.max(most)));
        let scaled = values
            .map(|value| Some(((value? - least) / (most - least).max(f64::MIN_POSITIVE)) as f32));
        Self::Spark(scaled.collect(), false)
    }

    /// The natural order: large numbers first, text from A.
    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => b.partial_cmp(a).unwrap_or(Ordering::Equal),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ => Ordering::Equal,
        }
    }
}

impl Unit {
    pub fn show(self, value: Option<f64>) -> (String, Style) {
        let Some(value) = value else { return (units::UNKNOWN.into(), FAINT) };
        let growing = |limit: f64| if value >= limit { WARM } else { PLAIN };
        match self {
            Self::Id => (format!("{}", value as i64), PLAIN),
            Self::Address => (format!("{:x}", value as u64), PLAIN),
            Self::Count => (units::number(value), PLAIN),
            Self::CountChange => (format!("{:+}", value as i64), PLAIN),
            Self::Lost => (units::number(value), if value > 0.0 { HOT } else { PLAIN }),
            Self::Time => (units::duration(value as u64), PLAIN),
            Self::Stall => (units::duration(value as u64), theme::for_stall(value as u64)),
            Self::Clock(decimals) => (units::clock(value as u64, decimals), PLAIN),
            Self::Share => (units::percent(value), PLAIN),
            Self::Load => (units::percent(value), theme::for_load(value, PLAIN)),
            Self::Ratio => (units::ratio(value), PLAIN),
            Self::Bytes => (units::bytes(value as u64), PLAIN),
            Self::ByteChange => (units::byte_change(value as i64), growing(f64::from(1 << 20))),
            Self::ByteRate if value.abs() < 1.0 => ("0".into(), PLAIN),
            Self::ByteRate => {
                (units::byte_change(value as i64) + "/s", growing(f64::from(100 << 10)))
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Row<'a> {
    /// The same from one refresh to the next, so that the cursor can stay with it.
    pub key: u64,
    pub cells: Vec<Cell<'a>>,
    pub target: Target,
    pub style: Style,
    /// Shown beneath it, whatever the order.
    pub children: Vec<Row<'a>>,
}

impl<'a> Row<'a> {
    pub fn new(key: impl Hash, cells: Vec<Cell<'a>>) -> Self {
        Self { key: FxBuildHasher.hash_one(key), cells, ..Self::default() }
    }

    pub fn opening(self, target: Target) -> Self {
        Self { target, ..self }
    }

    pub fn faint_if(self, is_faint: bool) -> Self {
        Self { style: if is_faint { FAINT } else { PLAIN }, ..self }
    }
}

/// Makes a row's cells from anything that converts.
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$($crate::ui::sheet::Cell::from($cell)),*] };
}
pub(super) use cells;

#[derive(Clone, Debug, Default)]
pub struct Sheet<'a> {
    pub title: String,
    /// On the bottom border.
    pub footer: String,
    pub columns: &'static [Column],
    pub rows: Vec<Row<'a>>,
    /// The column that it is sorted by. `None` for rows whose order means something.
    pub sort: Option<usize>,
    pub is_reversed: bool,
    /// Why there are no rows, if there are none.
    pub why_empty: String,
    /// The row to be on until the user moves. Otherwise the first.
    pub home: Option<usize>,
}

impl<'a> Sheet<'a> {
    pub fn new(
        title: impl Into<String>,
        columns: &'static [Column],
        rows: impl IntoIterator<Item = Row<'a>>,
    ) -> Self {
        Self { title: title.into(), columns, rows: rows.into_iter().collect(), ..Self::default() }
    }

    pub fn sorted_by(mut self, title: &str) -> Self {
        self.sort = self.columns.iter().position(|column| column.title == title);
        self
    }

    pub fn or_because(self, why_empty: impl Into<String>) -> Self {
        Self { why_empty: why_empty.into(), ..self }
    }

    pub fn with_footer(self, footer: impl Into<String>) -> Self {
        Self { footer: footer.into(), ..self }
    }

    /// Puts the rows in order.
    pub fn sorted(mut self) -> Self {
        let Some(column) = self.sort else { return self };
        // Ids read best from the lowest.
        let is_reversed = self.is_reversed
            != matches!(self.columns[column].kind, Kind::Number(Unit::Id | Unit::Address));
        let order = |a: &Row, b: &Row| {
            let (a, b) = if is_reversed { (b, a) } else { (a, b) };
            a.cells[column].compare(&b.cells[column])
        };
        // A row is large and its cells are elsewhere, so numbers are sorted as keys of their own.
        let key = |row: &Row| match row.cells[column] {
            Cell::Number(Some(value)) => Some(ordered_bits(value)),
            _ => None,
        };
        match (self.columns[column].kind, is_reversed) {
            (Kind::Number(_), true) => self.rows.sort_by_cached_key(key),
            (Kind::Number(_), false) => self.rows.sort_by_cached_key(|row| Reverse(key(row))),
            _ => self.rows.sort_by(order),
        }
        self.rows.iter_mut().for_each(|row| row.children.sort_by(order));
        self
    }
}

/// An integer that sorts as the number does.
fn ordered_bits(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    bits ^ (bits >> 63 & i64::MAX)
}
