//! The columns of services, of their clients, and of their slowest answers.

use super::sums::{ClientRow, ServiceRow};
use crate::columns::{Columns, Unit, Value};
use crate::event::text::lossy;
use crate::model::{Outlier, Tally};

pub fn services<'a>() -> Columns<'a, &'a ServiceRow> {
    let mut columns = Columns::<&ServiceRow>::default();
    columns
        .add("pid", Unit::Id, |row| Value::id(row.process.as_ref().map(|it| it.id.tid)))
        .json("pid")
        .rank(4);
    columns
        .add("process", Unit::Path, |row| row.process.as_ref().map(|it| &*it.name))
        .json("name")
        .width(12);
    columns.add("address", Unit::Path, |row| &*row.address).json("address").width(20).stretch(1);
    columns
        .add("answers", Unit::Count, |row| row.answers.tally.count)
        .json("count")
        .help("Each reply to a message counts, so a TLS handshake or a login adds a few.");
    columns.add_json("total_ns", Unit::Time, |row| row.answers.tally.total_ns);
    columns
        .add("p50", Unit::Time, |row| row.answers.histogram.percentile(50))
        .json("p50_ns")
        .help("The median time from a request's arrival to the first byte of its answer.");
    columns
        .add("p99", Unit::Stall, |row| row.answers.histogram.percentile(99))
        .json("p99_ns")
        .rank(2);
    columns.add("max", Unit::Stall, |row| longest(&row.answers.tally)).json("max_ns");
    columns
        .add("pending", Unit::Count, |row| row.pending)
        .json("pending")
        .metric("service_pending_requests")
        .rank(1)
        .help("Requests that have arrived and had no answer yet.");
    columns
        .add("oldest", Unit::Stall, |row| {
            row.oldest_pending_ns.map_or(Value::NoSamples, Value::from)
        })
        .json("oldest_pending_ns")
        .rank(5);
    columns
        .add("retrans", Unit::Count, |row| row.retransmits)
        .json("retransmits")
        .metric("service_retransmits_total")
        .rank(3)
        .help("TCP segments that this machine sent again on the service's connections.");
    columns
}

fn longest<'a>(answers: &Tally) -> Value<'a> {
    if answers.count == 0 { Value::NoSamples } else { answers.max_ns.into() }
}

pub fn clients<'a>() -> Columns<'a, &'a ClientRow> {
    let mut columns = Columns::<&ClientRow>::default();
    columns.add("pid", Unit::Id, |row| Value::id(row.process.map(|it| it.tid))).json("pid");
    columns
        .add("client", Unit::Path, |row| &*row.name)
        .json("name")
        .width(20)
        .stretch(1)
        .help("A process of this machine, or another host.");
    columns.add("answers", Unit::Count, |row| row.answers.count).json("count");
    columns.add("total", Unit::Time, |row| row.answers.total_ns).json("total_ns");
    columns.add("max", Unit::Stall, |row| longest(&row.answers)).json("max_ns");
    columns
}

/// The `at` column counts from `start`.
pub fn slowest<'a>(start: u64) -> Columns<'a, &'a Outlier> {
    let mut columns = Columns::<&Outlier>::default();
    columns.add("at", Unit::Clock(3), move |it| (it.ts - it.ns).saturating_sub(start)).help(
        "When the request arrived. Enter shows it, and y explains it from the server's side.",
    );
    columns.add_json("start_ns", Unit::Time, |it| it.ts - it.ns);
    columns.add("took", Unit::Stall, |it| it.ns).json("duration_ns");
    columns.add("tid", Unit::Id, |it| i64::from(it.tid)).json("tid");
    columns
        .add("answered by", Unit::Text, |it| lossy(it.comm.bytes()))
        .json("thread")
        .width(16)
        .stretch(1);
    columns
}
