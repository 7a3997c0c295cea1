//! This subject's part of `report`.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::columns;
use super::sums::Binder;
use crate::model::Snapshot;
use crate::report::{Nesting, Object, with_list, write_table, write_top};

const SLOWEST_CALLS: usize = 5;

pub fn table(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    let slowest_columns = columns::slowest(snapshot.start);
    with_list(columns::pairs(), snapshot.rows::<Binder>(), "slowest", |row| {
        Object::list(&slowest_columns, &row.slowest)
    })
}

pub fn write_text(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows = Vec::from_iter(snapshot.rows::<Binder>());
    rows.sort_by_key(|row| Reverse((row.answered.total_ns, row.count)));
    write_top(out, "Binder calls", &columns::pairs(), &rows)?;
    let mut calls = Vec::from_iter(rows.iter().flat_map(|row| &row.slowest));
    calls.sort_by_key(|call| Reverse(call.ns));
    calls.truncate(SLOWEST_CALLS);
    write_table(out, "Slowest binder calls", &columns::slowest(snapshot.trace_start), &calls)
}
