//! Plain text in aligned columns.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::event::text::printable;

/// A longer cell pushes the rest of its row along, and spares the other rows.
const WIDEST_COLUMN: usize = 48;

pub struct Table {
    /// Whether each column is text, and so aligned to the left.
    left: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// Headings are separated by commas, and those of text columns start with `<`.
    pub fn new(headings: &str) -> Self {
        let left = headings.split(',').map(|heading| heading.starts_with('<')).collect();
        Self {
            left,
            rows: vec![
                headings.split(',').map(|heading| heading.trim_start_matches('<').into()).collect(),
            ],
        }
    }

    pub fn row<const N: usize>(&mut self, cells: [String; N]) {
        self.rows.push(cells.iter().map(|cell| printable(cell).into()).collect());
    }

    /// Leaves out a column with no figure in it, and writes nothing if there are no rows.
    pub fn write(&self, out: &mut dyn Write, title: &str) -> io::Result<()> {
        if self.rows.len() == 1 {
            return Ok(());
        }
        if !title.is_empty() {
            writeln!(out, "\n{}", printable(title))?;
        }
        let has_figures =
            |&column: &usize| self.rows[1..].iter().any(|row| row[column] != super::units::UNKNOWN);
        let width = |column: usize| {
            self.rows.iter().map(|row| row[column].width()).filter(|&w| w <= WIDEST_COLUMN).max()
        };
        let columns: Vec<_> =
            (0..self.left.len()).filter(has_figures).map(|c| (c, width(c).unwrap_or(0))).collect();
        for row in &self.rows {
            let mut line = String::new();
            for &(column, width) in &columns {
                let (cell, padding) =
                    (&*row[column], " ".repeat(width.saturating_sub(row[column].width())));
                line.extend(if self.left[column] {
                    ["  ", cell, &padding]
                } else {
                    ["  ", &padding, cell]
                });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
