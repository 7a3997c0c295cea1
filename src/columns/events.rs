//! The columns of a kind of event, of a gap in the events, and of a trigger's hit.

use super::Output::Dashboard;
use super::{Columns, Unit};
use crate::event::{Gap, Hit};
use crate::model::{Snapshot, per_second};

pub struct EventCount<'a> {
    pub name: &'a str,
    pub count: u64,
    since_start: u64,
}

pub fn counts_of(snapshot: &Snapshot) -> Vec<EventCount<'_>> {
    let rows = snapshot.events.iter();
    rows.map(|row| EventCount { name: &row.name, count: row.count, since_start: row.total })
        .collect()
}

pub fn rates(snapshot: &Snapshot) -> Columns<'_, EventCount<'_>> {
    let most = snapshot.events.iter().map(|row| row.count).max().unwrap_or(0).max(1) as f64;
    let mut columns = Columns::<EventCount>::default();
    columns.add("event", Unit::Text, |row| row.name).width(30).stretch(1).last_in_text();
    columns.add("", Unit::Bar, move |row| row.count as f64 / most).width(6).rank(3);
    columns.add("/s", Unit::Count, |row| per_second(row.count, snapshot.watched.ns(row.name)?));
    columns
        .add("count", Unit::Count, |row| snapshot.watched.ns(row.name).and(Some(row.count)))
        .rank(1)
        .help("Events in the window.");
    columns
        .add("in all", Unit::Count, |row| row.since_start)
        .only_in(Dashboard)
        .rank(2)
        .help("Events since the start.");
    columns
}

pub fn gaps<'a>() -> Columns<'a, &'a Gap> {
    let mut columns = Columns::<&Gap>::default();
    columns.add_json("cpu", Unit::Id, |gap| gap.cpu.map(u64::from));
    columns.add_json("start_ns", Unit::Time, |gap| gap.start);
    columns.add_json("end_ns", Unit::Time, |gap| gap.end);
    columns.add_json("reason", Unit::Text, |gap| gap.reason.name());
    columns
}

pub fn hit<'a>() -> Columns<'a, &'a Hit> {
    let mut columns = Columns::<&Hit>::default();
    columns.add_json("what", Unit::Text, |hit| &*hit.what);
    columns.add_json("start_ns", Unit::Time, |hit| hit.start);
    columns.add_json("end_ns", Unit::Time, |hit| hit.end);
    columns.add_json("cpu", Unit::Id, |hit| u64::from(hit.cpu));
    columns.add_json("tid", Unit::Id, |hit| i64::from(hit.tid));
    columns.add_json("thread", Unit::Text, |hit| &*hit.thread);
    columns.add_json("still_going", Unit::Text, |hit| hit.is_still_going);
    columns
}
