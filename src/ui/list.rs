//! What the user has done to a page's list: its filter, its order and its cursor.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::page::{Page, Target};
use super::sheet::{Cell, Kind, Row, Sheet, Unit};

/// After the cursor moves, rows keep their places for this long.
const HOLD: Duration = Duration::from_secs(5);

pub struct List {
    pub page: Page,
    pub filter: String,
    sort: Option<usize>,
    is_reversed: bool,
    /// The row that the user chose. Until then the cursor stays at home.
    chosen: Option<u64>,
    pub cursor: usize,
    pub target: Target,
    /// The rows' keys as last arranged.
    keys: Vec<u64>,
    hold: Duration,
}

impl List {
    pub fn new(page: Page) -> Self {
        let (filter, target, keys, hold) = Default::default();
        Self {
            page,
            filter,
            sort: None,
            is_reversed: false,
            chosen: None,
            cursor: 0,
            target,
            keys,
            hold,
        }
    }

    pub fn move_by(&mut self, rows: isize) {
        self.cursor =
            self.cursor.saturating_add_signed(rows).min(self.keys.len().saturating_sub(1));
        (self.chosen, self.hold) = (self.keys.get(self.cursor).copied(), HOLD);
    }

    /// Sends the cursor home. Returns whether it had left.
    pub fn release(&mut self) -> bool {
        self.hold = Duration::ZERO;
        self.chosen.take().is_some()
    }

    pub fn age(&mut self, elapsed: Duration) {
        self.hold = self.hold.saturating_sub(elapsed);
    }

    /// Moves to the next column that can be sorted by.
    pub fn sort_next(&mut self, sheet: &Sheet, by: isize) {
        let (Some(current), count) = (self.sort.or(sheet.sort), sheet.columns.len() as isize)
        else {
            return;
        };
        let mut others =
            (1..count).map(|step| (current as isize + step * by).rem_euclid(count) as usize);
        self.sort = others.find(|&index| {
            matches!(sheet.columns[index].kind, Kind::Number(_) | Kind::Text(_) | Kind::Path)
        });
        self.is_reversed = false;
        self.release();
    }

    pub fn reverse(&mut self) {
        self.is_reversed = !self.is_reversed;
        self.release();
    }

    pub fn forget_order(&mut self) {
        (self.sort, self.is_reversed) = (None, false);
        self.release();
    }

    /// Filters and sorts the sheet, with each row's children after it.
    pub fn apply<'a>(&self, mut sheet: Sheet<'a>) -> Sheet<'a> {
        // The tail comes filtered, from far more than it holds.
        if !self.filter.is_empty() && self.page != Page::Tail && !sheet.rows.is_empty() {
            keep_matches(&mut sheet, &self.filter.to_lowercase());
            sheet.why_empty = format!("Nothing matches `{}`. Esc clears the filter.", self.filter);
        }
        (sheet.sort, sheet.is_reversed) =
            (sheet.sort.and(self.sort.or(sheet.sort)), self.is_reversed);
        let mut sheet = sheet.sorted();
        if !self.hold.is_zero() && sheet.sort.is_some() {
            let places: FxHashMap<_, _> = self.keys.iter().copied().zip(0usize..).collect();
            let place = |row: &Row| places.get(&row.key).copied().unwrap_or(usize::MAX);
            sheet.rows.sort_by_cached_key(place);
            sheet.rows.iter_mut().for_each(|row| row.children.sort_by_cached_key(place));
        }
        if sheet.rows.iter().any(|row| !row.children.is_empty()) {
            let families =
                sheet.rows.drain(..).map(|mut row| (std::mem::take(&mut row.children), row));
            sheet.rows =
                families.flat_map(|(children, row)| [row].into_iter().chain(children)).collect();
        }
        sheet
    }

    /// Finds the cursor's row in a sheet that has been through `apply`.
    pub fn follow(&mut self, sheet: &Sheet) {
        self.keys = sheet.rows.iter().map(|row| row.key).collect();
        let cursor = match self.chosen {
            Some(key) => self.keys.iter().position(|&other| other == key).unwrap_or(self.cursor),
            None => sheet.home.unwrap_or(0),
        };
        self.cursor = cursor.min(self.keys.len().saturating_sub(1));
        self.target = sheet.rows.get(self.cursor).map(|row| row.target.clone()).unwrap_or_default();
    }
}

/// A row stays if each word is in its text or is one of its ids, or if that holds for a child.
fn keep_matches(sheet: &mut Sheet, filter: &str) {
    let has = |row: &Row, word: &str| {
        row.cells.iter().zip(sheet.columns).any(|(cell, column)| match (cell, column.kind) {
            (Cell::Text(text), _) => text.to_lowercase().contains(word),
            (Cell::Number(Some(id)), Kind::Number(Unit::Id)) => word.parse() == Ok(*id),
            _ => false,
        })
    };
    let matches = |row: &Row| filter.split_whitespace().all(|word| has(row, word));
    sheet.rows.retain_mut(|row| {
        matches(row) || {
            row.children.retain(matches);
            !row.children.is_empty()
        }
    });
}
