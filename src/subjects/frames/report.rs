//! This subject's part of `report`.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::columns;
use super::sums::Frames;
use crate::columns::units;
use crate::event::text::printable;
use crate::model::Snapshot;
use crate::report::{Nesting, Object, with_list, write_table, write_top};

const WORST_FRAMES: usize = 5;

pub fn table(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    let worst_columns = columns::worst(snapshot.start);
    with_list(columns::apps(), snapshot.rows::<Frames>(), "worst", |row| {
        Object::list(&worst_columns, &row.figures.worst)
    })
}

pub fn write_text(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows = Vec::from_iter(snapshot.rows::<Frames>());
    rows.sort_by_key(|row| Reverse((row.figures.janky, row.figures.count)));
    let title = format!("Frames{}", columns::source_note(snapshot.rows::<Frames>()));
    write_top(out, &title, &columns::apps(), &rows)?;
    let Some(app) = rows.first() else { return Ok(()) };
    let janky = app.figures.worst.iter().filter(|it| it.frame.jank.is_janky());
    let title = format!("Worst janky frames of {}", printable(&units::named(&app.process)));
    let columns = columns::worst(snapshot.trace_start);
    write_table(out, &title, &columns, &Vec::from_iter(janky.take(WORST_FRAMES)))
}
