//! What the user has done to a list: its filter, its order and its cursor.
//!
//! Keys act on the rows as they were last drawn, so handling a key never builds the list.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::route::Target;
use super::table_data::TableData;
use crate::columns::{Heading, Unit};

/// After the cursor moves, rows keep their places for this long.
const HOLD: Duration = Duration::from_secs(5);

struct DrawnRow {
    key: u64,
    target: Target,
}

#[derive(Default)]
pub struct TableState {
    pub filter: String,
    /// The column that the user chose to sort by.
    chosen_column: Option<usize>,
    is_reversed: bool,
    /// The key of the row that the user moved to. Until then the cursor stays on the home row.
    chosen_row: Option<u64>,
    cursor: usize,
    /// How much longer the rows keep their places.
    hold: Duration,

    // The table as it was last drawn.
    rows: Vec<DrawnRow>,
    headings: Vec<Heading>,
    sort_column: Option<usize>,
    order_version: Option<u64>,
}

impl TableState {
    pub fn cursor(&self) -> usize {
        self.cursor
    }

    pub fn selected(&self) -> &Target {
        self.rows.get(self.cursor).map_or(&Target::Nothing, |row| &row.target)
    }

    pub fn headings(&self) -> &[Heading] {
        &self.headings
    }

    pub fn is_sortable(&self) -> bool {
        self.sort_column.is_some()
    }

    pub fn move_by(&mut self, rows: isize) {
        let last = self.rows.len().saturating_sub(1);
        self.cursor = self.cursor.saturating_add_signed(rows).min(last);
        self.chosen_row = self.rows.get(self.cursor).map(|row| row.key);
        self.hold = HOLD;
    }

    /// Sends the cursor back to the home row. Returns whether the cursor had left that row.
    pub fn release_cursor(&mut self) -> bool {
        self.hold = Duration::ZERO;
        self.chosen_row.take().is_some()
    }

    pub fn let_time_pass(&mut self, elapsed: Duration) {
        self.hold = self.hold.saturating_sub(elapsed);
    }

    /// Moves to the next column that can be sorted by, to the right for 1 and the left for -1.
    pub fn sort_by_next(&mut self, step: isize) {
        let Some(current) = self.sort_column else { return };
        let count = self.headings.len() as isize;
        let mut others =
            (1..count).map(|steps| (current as isize + steps * step).rem_euclid(count) as usize);
        self.chosen_column = others.find(|&column| {
            let unit = self.headings[column].unit;
            !unit.is_graphic() && unit != Unit::Formatted
        });
        self.is_reversed = false;
        self.release_cursor();
    }

    pub fn reverse(&mut self) {
        self.is_reversed = !self.is_reversed;
        self.release_cursor();
    }

    /// Filters and sorts the table as the user has asked, and finds the cursor's row in it.
    pub fn arrange(&mut self, data: &mut TableData) {
        if data.order_version != self.order_version {
            self.order_version = data.order_version;
            self.chosen_column = None;
            self.is_reversed = false;
            self.release_cursor();
        }
        self.apply_filter(data);
        self.apply_order(data);
        data.unfold_children();
        self.remember(data);
    }

    fn apply_filter(&self, data: &mut TableData) {
        if self.filter.is_empty() {
            return;
        }
        data.title = format!("{}, matching `{}`", data.title, self.filter);
        if !data.is_prefiltered && !data.rows.is_empty() {
            data.keep_matches(&self.filter);
            data.why_empty = format!("Nothing matches `{}`. Esc clears the filter.", self.filter);
        }
    }

    fn apply_order(&self, data: &mut TableData) {
        if data.sort_column.is_none() {
            return;
        }
        let chosen_column = self.chosen_column.filter(|&column| column < data.headings.len());
        data.sort_column = chosen_column.or(data.sort_column);
        data.sort(self.is_reversed);
        if !self.hold.is_zero() {
            let places: FxHashMap<u64, usize> =
                self.rows.iter().enumerate().map(|(place, row)| (row.key, place)).collect();
            // Rows that are new go last.
            data.sort_by_place(|row| places.get(&row.key).copied().unwrap_or(usize::MAX));
        }
    }

    fn remember(&mut self, data: &TableData) {
        let drawn =
            data.rows.iter().map(|row| DrawnRow { key: row.key, target: row.target.clone() });
        self.rows.clear();
        self.rows.extend(drawn);
        self.headings.clone_from(&data.headings);
        self.sort_column = data.sort_column;
        let cursor = match self.chosen_row {
            Some(key) => self.rows.iter().position(|row| row.key == key).unwrap_or(self.cursor),
            None => data.home_row.unwrap_or(0),
        };
        self.cursor = cursor.min(self.rows.len().saturating_sub(1));
    }
}
