//! The columns of the binder calls between two processes, and of one call.

use super::sums::{BinderRow, SlowCall};
use crate::columns::{Columns, Unit, Value, units};

pub fn pairs<'a>() -> Columns<'a, &'a BinderRow> {
    let if_answered = |row: &BinderRow, ns: u64| match row.answered.count {
        0 if row.is_one_way => Value::NoSamples,
        0 => Value::Unknown,
        _ => ns.into(),
    };
    let mut columns = Columns::<&BinderRow>::default();
    columns.add("pid", Unit::Id, |row| i64::from(row.client.id.tid)).json("client_pid").rank(5);
    columns.add("client", Unit::Path, |row| &*row.client.name).json("client").width(16);
    columns.add("pid", Unit::Id, |row| i64::from(row.server.id.tid)).json("server_pid").rank(5);
    columns.add("server", Unit::Path, |row| &*row.server.name).json("server").width(16);
    columns.add_json("one_way", Unit::Text, |row| row.is_one_way);
    columns
        .add("kind", Unit::Text, |row| if row.is_one_way { "one-way" } else { "call" })
        .width(7)
        .rank(3)
        .help("A one-way call has no reply, and so no time.");
    columns
        .add("calls", Unit::Count, |row| row.count)
        .json("count")
        .help("Those that have had their reply, or need none.");
    columns
        .add("untimed", Unit::Count, |row| row.untimed)
        .json("untimed")
        .rank(6)
        .help("Calls that failed or still wait, and those whose reply was not seen.");
    columns
        .add("total", Unit::Time, move |row| if_answered(row, row.answered.total_ns))
        .json("total_ns")
        .help("From each call until its reply was received.");
    columns.add("mean", Unit::Time, |row| row.answered.mean_ns()).rank(4);
    columns
        .add("max", Unit::Stall, move |row| if_answered(row, row.answered.max_ns))
        .json("max_ns");
    columns
}

/// The `at` column counts from `start`.
pub fn slowest<'a>(start: u64) -> Columns<'a, &'a SlowCall> {
    let mut columns = Columns::<&SlowCall>::default();
    columns
        .add("at", Unit::Clock(3), move |call| call.start.saturating_sub(start))
        .help("When it was made. Enter shows it, and y follows it into the server.");
    columns.add_json("start_ns", Unit::Time, |call| call.start);
    columns.add("took", Unit::Stall, |call| call.ns).json("duration_ns");
    columns
        .add("made by", Unit::Text, |call| units::named(&call.client_thread))
        .width(22)
        .stretch(1);
    columns
        .add("served by", Unit::Text, |call| call.server_thread.as_ref().map(units::named))
        .width(22)
        .stretch(1);
    columns.add_json("client_tid", Unit::Id, |call| i64::from(call.client_thread.id.tid));
    columns.add_json("server_tid", Unit::Id, |call| {
        Value::id(call.server_thread.as_ref().map(|it| it.id.tid))
    });
    columns
}
