//! A table as data. A cell's value is worked out only when it is asked for, so sorting reads one
//! column, and drawing reads only the rows on screen.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::route::Target;
use super::sorting::order_of;
use crate::columns::{Columns, Heading, Output, SortKey, Unit, Value, changes};
use crate::diff::{Change, Comparison};
use crate::event::text::without_numbers;

#[derive(Clone, Debug, Default)]
pub struct Row {
    /// Identifies the row from one refresh to the next, so that the cursor can stay on it.
    pub key: u64,
    pub target: Target,
    pub is_faint: bool,
    /// The index of the table's item that this row shows.
    item: usize,
    is_child: bool,
    children: Vec<Row>,
}

impl Row {
    pub fn new(key: impl Hash) -> Self {
        Self { key: FxBuildHasher.hash_one(key), ..Self::default() }
    }

    pub fn standing_for(self, target: Target) -> Self {
        Self { target, ..self }
    }

    pub fn faint_if(self, is_faint: bool) -> Self {
        Self { is_faint, ..self }
    }

    /// A child stays beneath the last row before it that is not a child, whatever the order.
    pub fn child_if(self, is_child: bool) -> Self {
        Self { is_child, ..self }
    }
}

/// Gives the value for an item and a column.
type ReadCell<'a> = Box<dyn Fn(usize, usize) -> Value<'a> + 'a>;

pub struct TableData<'a> {
    pub title: String,
    /// The text on the bottom border.
    pub footer: String,
    /// Why there are no rows, if there are none.
    pub why_empty: String,
    pub headings: Vec<Heading>,
    pub rows: Vec<Row>,
    /// The column to sort by. `None` for rows whose own order means something.
    pub sort_column: Option<usize>,
    /// When this changes, the user's choices of order and row are forgotten.
    pub order_version: Option<u64>,
    /// The row that the cursor is on until the user moves it. With `None`, that is the first row.
    pub home_row: Option<usize>,
    /// Whether the user's filter was applied when the rows were fetched.
    pub is_prefiltered: bool,
    item_count: usize,
    read_cell: ReadCell<'a>,
}

impl<'a> TableData<'a> {
    /// A row for each item, with the columns that belong on the dashboard.
    pub fn new<R: 'a>(
        title: impl Into<String>,
        mut columns: Columns<'a, R>,
        items: impl IntoIterator<Item = R>,
        row_for: impl Fn(&R) -> Row,
    ) -> Self {
        columns.retain(|column| column.is_in(Output::Dashboard));
        let items: Vec<R> = items.into_iter().collect();
        let mut rows: Vec<Row> = Vec::with_capacity(items.len());
        for (index, item) in items.iter().enumerate() {
            let row = Row { item: index, ..row_for(item) };
            match rows.last_mut() {
                Some(parent) if row.is_child => parent.children.push(row),
                _ => rows.push(row),
            }
        }
        Self {
            title: title.into(),
            footer: String::new(),
            why_empty: String::new(),
            headings: columns.all().iter().map(|column| column.heading).collect(),
            rows,
            sort_column: None,
            order_version: None,
            home_row: None,
            is_prefiltered: false,
            item_count: items.len(),
            read_cell: Box::new(move |item, column| columns.all()[column].value(&items[item])),
        }
    }

    pub fn empty(title: &str, why_empty: impl Into<String>) -> Self {
        Self::new(title, Columns::default(), [(); 0], |_| Row::default()).or_because(why_empty)
    }

    /// Adds a column with each row's most important change in these tables of a comparison.
    pub fn add_changes(&mut self, comparison: &'a Comparison, tables: &[&str]) {
        let mut by_name = FxHashMap::<String, &Change>::default();
        for change in comparison.changes.iter().rev().filter(|it| tables.contains(&it.key.table)) {
            by_name.insert(
                without_numbers(
                    change
                        .row_name
                        .split(' ')
                        .next()
                        .filter(|_| change.key.table != "markers")
                        .unwrap_or(&change.row_name),
                ),
                change,
            );
        }
        let Some(name_column) =
            self.headings.iter().position(|it| it.unit.is_text()).filter(|_| !by_name.is_empty())
        else {
            return;
        };
        let (own, count) = (
            std::mem::replace(&mut self.read_cell, Box::new(|_, _| Value::Unknown)),
            self.headings.len(),
        );
        self.headings.push(Heading {
            title: "since baseline",
            unit: Unit::Formatted,
            help: "Its most important change over the whole run. W lists them all.",
            rank: 0,
            width: 14,
            stretch: 0,
        });
        self.read_cell = Box::new(move |item, column| {
            if column < count {
                return own(item, column);
            }
            let Value::Text(name) = own(item, name_column) else { return Value::Absent };
            by_name.get(&without_numbers(name.trim_start_matches([' ', '└', '├', '│']))).map_or(
                Value::Absent,
                |change| {
                    let what = changes::measure_words(change);
                    let text = format!(
                        "{} {}",
                        what.split(" (").next().unwrap_or_default(),
                        changes::difference(change)
                    );
                    Value::Formatted { exact: (change.importance * 1e9) as i64, text }
                },
            )
        });
    }

    /// Chooses the column that the table is sorted by until the user chooses another.
    pub fn sorted_by(mut self, title: &str) -> Self {
        self.sort_column = self.headings.iter().position(|heading| heading.title == title);
        debug_assert!(self.sort_column.is_some(), "no column is titled `{title}`");
        self
    }

    pub fn or_because(self, why_empty: impl Into<String>) -> Self {
        Self { why_empty: why_empty.into(), ..self }
    }

    pub fn with_footer(self, footer: impl Into<String>) -> Self {
        Self { footer: footer.into(), ..self }
    }

    /// Sorts a table that has no cursor, and so no `TableState` to do it.
    pub fn in_order(mut self) -> Self {
        self.sort(false);
        self
    }

    pub fn value(&self, row: &Row, column: usize) -> Value<'a> {
        (self.read_cell)(row.item, column)
    }

    /// Whether no row has a value in the column.
    pub fn is_blank(&self, column: usize) -> bool {
        let is_missing = |item| (self.read_cell)(item, column).is_missing();
        // Reading the items in their own order causes fewer cache misses than reading them in row
        // order.
        match self.rows.len() == self.item_count {
            true => (0..self.item_count).all(is_missing),
            false => self.rows.iter().all(|row| is_missing(row.item)),
        }
    }

    pub fn sort(&mut self, is_reversed: bool) {
        let Some(column) = self.sort_column else { return };
        let is_ascending = self.headings[column].unit.sorts_ascending() != is_reversed;
        let sort_key = |row: &Row| (self.read_cell)(row.item, column).sort_key();
        sort_families(&mut self.rows, &sort_key, is_ascending);
    }

    pub fn sort_by_place(&mut self, place: impl Fn(&Row) -> usize) {
        sort_families(&mut self.rows, &|row| SortKey::Number(place(row) as i128), true);
    }

    /// A row is kept if every word of the filter is in its text or is one of its ids. A row is also
    /// kept if one of its children matches.
    pub fn keep_matches(&mut self, filter: &str) {
        let filter = filter.to_lowercase();
        let has_word = |row: &Row, word: &str| {
            self.headings.iter().enumerate().any(|(column, heading)| {
                let text = || heading.unit.format(&(self.read_cell)(row.item, column));
                match heading.unit {
                    Unit::Text | Unit::Path | Unit::Formatted => {
                        text().to_lowercase().contains(word)
                    }
                    Unit::Id => word.parse::<u64>().is_ok_and(|id| id.to_string() == text()),
                    _ => false,
                }
            })
        };
        let matches = |row: &Row| filter.split_whitespace().all(|word| has_word(row, word));
        self.rows.retain_mut(|row| {
            if matches(row) {
                return true;
            }
            row.children.retain(matches);
            !row.children.is_empty()
        });
    }

    /// Makes each child a row of the table, after its parent.
    pub fn unfold_children(&mut self) {
        if self.rows.iter().all(|row| row.children.is_empty()) {
            return;
        }
        for mut parent in std::mem::take(&mut self.rows) {
            let children = std::mem::take(&mut parent.children);
            self.rows.push(parent);
            self.rows.extend(children);
        }
    }
}

/// Sorts the rows, and each row's children among themselves. Equal rows keep their order.
fn sort_families(rows: &mut Vec<Row>, key: &dyn Fn(&Row) -> SortKey, is_ascending: bool) {
    let order = order_of(&Vec::from_iter(rows.iter().map(key)), is_ascending);
    let take = |place: u32| std::mem::take(&mut rows[place as usize]);
    *rows = order.into_iter().map(take).collect();
    for row in rows.iter_mut().filter(|row| row.children.len() > 1) {
        sort_families(&mut row.children, key, is_ascending);
    }
}
