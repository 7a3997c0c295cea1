//! This subject's part of `report`.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::columns;
use super::sums::Binder;
use crate::model::Snapshot;
use crate::report::{Nesting, Object, write_table, write_top};

const SLOWEST_CALLS: usize = 5;

pub fn table(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    let (pairs, slowest, methods) =
        (columns::pairs(), columns::slowest(snapshot.start), columns::methods());
    let pair = |row| {
        let figures = Object::new(&pairs, &row);
        let methods = Object::list(&methods, row.methods.iter().map(|it| (row, it)));
        Nesting(
            figures,
            vec![("slowest", Object::list(&slowest, &row.slowest)), ("methods", methods)],
        )
    };
    snapshot.rows::<Binder>().iter().map(pair).collect()
}

pub fn write_text(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows = Vec::from_iter(snapshot.rows::<Binder>());
    rows.sort_by_key(|row| Reverse((row.answered.total_ns, row.count)));
    write_top(out, "Binder calls", &columns::pairs(), &rows)?;
    let mut methods =
        Vec::from_iter(rows.iter().flat_map(|&row| row.methods.iter().map(move |it| (row, it))));
    methods.retain(|(_, it)| it.names.method.is_some() || it.names.made_in.is_some());
    methods.sort_by_key(|(_, it)| it.rank());
    write_top(
        out,
        "Binder calls by method, with main threads' first",
        &columns::methods(),
        &methods,
    )?;
    let mut calls = Vec::from_iter(rows.iter().flat_map(|row| &row.slowest));
    calls.sort_by_key(|call| Reverse(call.ns));
    calls.truncate(SLOWEST_CALLS);
    write_table(out, "Slowest binder calls", &columns::slowest(snapshot.trace_start), &calls)
}
