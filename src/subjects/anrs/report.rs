//! This subject's part of `report`.

use std::io::{self, Write};

use super::columns;
use super::sums::Anrs;
use crate::model::Snapshot;
use crate::report::{Nesting, flat, write_top};

pub fn table(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    flat(columns::anrs(snapshot.start), snapshot.rows::<Anrs>())
}

pub fn write_text(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let latest_first = Vec::from_iter(snapshot.rows::<Anrs>().iter().rev());
    write_top(out, "ANRs", &columns::anrs(snapshot.trace_start), &latest_first)
}
