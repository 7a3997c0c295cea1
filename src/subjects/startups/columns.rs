//! The columns of an app's launch.

use super::sums::StartupRow;
use crate::columns::{Columns, Unit, Value};

/// The `at` column counts from `start`.
pub fn startups<'a>(start: u64) -> Columns<'a, &'a StartupRow> {
    let mut columns = Columns::<&StartupRow>::default();
    columns
        .add("at", Unit::Clock(3), move |row| row.start.saturating_sub(start))
        .help("Enter shows its main thread, and y explains it.");
    columns
        .add("package", Unit::Path, |row| &*row.package)
        .json("package")
        .width(24)
        .last_in_text();
    columns
        .add("pid", Unit::Id, |row| Value::id(row.main_thread.map(|id| id.tid)))
        .json("pid")
        .rank(1);
    columns
        .add("kind", Unit::Text, |row| row.kind.map(|kind| kind.name()))
        .json("kind")
        .width(4)
        .help("Cold needed a new process, warm a new activity, and hot neither.");
    columns.add_json("start_ns", Unit::Time, |row| row.start);
    columns
        .add("took", Unit::Time, |row| row.ns)
        .json("duration_ns")
        .help("From the request until the first frame was shown.");
    columns
        .add("fully drawn", Unit::Time, |row| row.fully_drawn_ns)
        .json("fully_drawn_ns")
        .rank(2)
        .help("From the request until the app called reportFullyDrawn.");
    columns
}
