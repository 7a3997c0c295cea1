//! This subject's part of `report`.

use std::io::{self, Write};

use super::columns;
use super::sums::Power;
use crate::columns::markers;
use crate::model::Snapshot;
use crate::report::{Nesting, flat, write_table, write_top};

pub fn table(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    flat(columns::rails(), &snapshot.rows::<Power>().rails)
}

pub fn write_text(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let rows = snapshot.rows::<Power>();
    write_table(out, "Idle states", &columns::idle_states(snapshot), &Vec::from_iter(&rows.idle))?;
    write_top(out, "Power rails", &columns::rails(), &Vec::from_iter(&rows.rails))?;
    let clocks = Vec::from_iter(snapshot.markers.counters.iter().filter(|row| row.is_clock()));
    write_top(out, "Clocks", &markers::levels(), &clocks)?;
    if let Some(stays) = rows.suspends {
        writeln!(out, "\n{}", columns::suspends(stays))?;
    }
    write_top(out, "Reasons for waking", &columns::reasons(), &Vec::from_iter(&rows.reasons))
}
