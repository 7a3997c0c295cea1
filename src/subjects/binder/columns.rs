//! The columns of the binder calls between two processes, and of one call.

use super::sums::{BinderRow, MethodRow, Names, SlowCall};
use crate::columns::Output::Text;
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
        .add("on main", Unit::Time, move |row| if_answered(row, row.on_main_thread.total_ns))
        .json("main_thread_ns")
        .rank(2)
        .help(
            "The part of the total in which the client's main thread waited, and so drew nothing.",
        );
    columns.add_json("main_thread_count", Unit::Count, |row| row.on_main_thread.count);
    columns
}

fn add_names<'a, R: 'a>(columns: &mut Columns<'a, R>, of: fn(&R) -> &'a Names) {
    columns
        .add("method", Unit::Path, move |row| of(row).method.as_deref())
        .json("method")
        .width(20)
        .last_in_text()
        .help("From AIDL's slices, which need the atrace category aidl.");
    columns
        .add("made in", Unit::Text, move |row| of(row).made_in.as_deref())
        .json("slice")
        .width(14)
        .stretch(1)
        .rank(2)
        .last_in_text()
        .help("The slice that the client was in.");
}

/// Each row is a method with its pair.
pub fn methods<'a>() -> Columns<'a, (&'a BinderRow, &'a MethodRow)> {
    let mut columns = Columns::<(&BinderRow, &MethodRow)>::default();
    columns.add("client", Unit::Path, |(pair, _)| &*pair.client.name).only_in(Text);
    columns
        .add("thread", Unit::Text, |(_, row)| if row.is_on_main_thread { "main" } else { "other" })
        .width(6);
    columns.add_json("main_thread", Unit::Text, |(_, row)| row.is_on_main_thread);
    columns.add("calls", Unit::Count, |(_, row)| row.answered.count).json("count");
    columns.add("total", Unit::Time, |(_, row)| row.answered.total_ns).json("total_ns");
    columns.add("max", Unit::Stall, |(_, row)| row.answered.max_ns).json("max_ns").rank(1);
    add_names(&mut columns, |(_, row)| &row.names);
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
        .rank(1)
        .width(22)
        .stretch(1);
    add_names(&mut columns, |call| &call.names);
    columns.add_json("client_tid", Unit::Id, |call| i64::from(call.client_thread.id.tid));
    columns.add_json("server_tid", Unit::Id, |call| {
        Value::id(call.server_thread.as_ref().map(|it| it.id.tid))
    });
    columns
}
