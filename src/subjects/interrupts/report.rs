//! This subject's part of `report`.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::columns;
use super::sums::Interrupts;
use crate::columns::stalls;
use crate::model::Snapshot;
use crate::report::{Nesting, Object, write_top};

pub fn table(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    let interrupt_columns = columns::interrupts(snapshot);
    let cpu_columns = columns::cpus(snapshot);
    let longest_columns = stalls::worst(snapshot.start);
    let interrupt = |row| {
        Nesting(
            Object::new(&interrupt_columns, &row),
            vec![
                ("cpus", Object::list(&cpu_columns, &row.by_cpu)),
                ("longest", Object::list(&longest_columns, &row.longest)),
            ],
        )
    };
    snapshot.rows::<Interrupts>().list.iter().map(interrupt).collect()
}

pub fn write_text(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows = Vec::from_iter(&snapshot.rows::<Interrupts>().list);
    rows.sort_by_key(|row| Reverse((row.handled.timed.total_ns, row.handled.counted)));
    write_top(out, "Interrupts", &columns::interrupts(snapshot), &rows)
}
