//! This subject's part of `report`.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::columns;
use super::sums::Startups;
use crate::model::Snapshot;
use crate::report::{Nesting, flat, write_top};

pub fn table(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    flat(columns::startups(snapshot.start), snapshot.rows::<Startups>())
}

pub fn write_text(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows = Vec::from_iter(snapshot.rows::<Startups>());
    rows.sort_by_key(|row| Reverse(row.ns));
    write_top(out, "App starts", &columns::startups(snapshot.trace_start), &rows)
}
