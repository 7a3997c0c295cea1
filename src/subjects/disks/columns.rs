//! The columns of disks, of the processes that use them, and of their slowest requests.

use std::cmp::Reverse;

use super::sums::{DiskRow, traced_ns};
use crate::columns::Output::{Dashboard, Text};
use crate::columns::{Columns, Unit, Value, stalls};
use crate::model::{Outlier, ProcessRow, Requests, Snapshot, per_second};
use crate::track::{Operation, device_numbers};

pub fn disks(snapshot: &Snapshot) -> Columns<'_, &DiskRow> {
    let traced_ns = traced_ns(|event| snapshot.traced_ns(event)).unwrap_or(0);
    let rate = move |count: u64| per_second(count, traced_ns);
    let history = |row: &&DiskRow| {
        Value::history(row.history.iter().map(|it| Some(it.map_or(0.0, |it| it.highest))))
    };
    let knows_pending = !snapshot.system.has_filter;
    let mut columns = Columns::<&DiskRow>::default();
    columns.add("disk", Unit::Text, |row| &*row.name).json("name").width(8);
    columns.add_json("device", Unit::Text, |row| device_numbers(row.device));
    columns.add("", Unit::Sparkline, history).width(8).rank(6);
    add_counts(&mut columns, |row| &row.requests);
    columns.titled("reads").only_in(Text).metric("disk_reads_total").help("Completed reads.");
    columns.titled("writes").only_in(Text).metric("disk_writes_total").help("Completed writes.");
    columns.titled("flushes").only_in(Text).metric("disk_flushes_total").help("Completed flushes.");
    columns
        .titled("bytes")
        .only_in(Text)
        .metric("disk_bytes_total")
        .help("Bytes read and written.");
    columns
        .add("req/s", Unit::Count, move |row| rate(row.requests.tally.count))
        .help("Completed requests. Those that the kernel merged are one.");
    columns
        .add("read/s", Unit::Bytes, move |row| rate(row.requests.read_bytes))
        .only_in(Dashboard)
        .rank(2);
    columns
        .add("write/s", Unit::Bytes, move |row| rate(row.requests.written_bytes))
        .only_in(Dashboard)
        .rank(2);
    columns
        .add("depth", Unit::Ratio, move |row| {
            Some(rate(row.in_flight_ns).filter(|_| knows_pending)? / 1e9)
        })
        .json("mean_depth")
        .rank(1)
        .help("How many requests the driver had in flight, on average.");
    columns.add_json("total_ns", Unit::Time, |row| row.requests.tally.total_ns);
    columns
        .add("p50", Unit::Stall, |row| row.latency.histogram.percentile(50))
        .json("p50_ns")
        .rank(3)
        .help("The median time from a request's issue to the driver until its completion.");
    columns
        .add("p99", Unit::Stall, |row| row.latency.histogram.percentile(99))
        .json("p99_ns")
        .rank(1);
    columns.add("max", Unit::Stall, |row| longest(&row.requests)).json("max_ns");
    columns
        .add("pending", Unit::Count, move |row| knows_pending.then_some(row.pending))
        .json("pending")
        .rank(4)
        .help("Requests that have yet to complete.");
    columns
        .add("oldest", Unit::Stall, move |row| match row.oldest_pending_ns {
            None if knows_pending => Value::NoSamples,
            ns => ns.into(),
        })
        .json("oldest_pending_ns")
        .metric("disk_oldest_pending_seconds")
        .help(
            "The age of the oldest request that has yet to complete. A hung disk shows only here.",
        );
    columns
}

fn longest<'a>(requests: &Requests) -> Value<'a> {
    if requests.tally.count == 0 { Value::NoSamples } else { requests.tally.max_ns.into() }
}

fn add_counts<'a, R: 'a>(columns: &mut Columns<'a, R>, of: fn(&R) -> &Requests) {
    columns.add("reads", Unit::Count, move |row| of(row).reads).json("reads").rank(2);
    columns.add("writes", Unit::Count, move |row| of(row).writes).json("writes").rank(2);
    columns.add("flushes", Unit::Count, move |row| of(row).flushes).json("flushes").rank(5);
    columns.add("bytes", Unit::Bytes, move |row| of(row).bytes()).json("bytes");
    columns.add_json("read_bytes", Unit::Bytes, move |row| of(row).read_bytes);
    columns.add_json("written_bytes", Unit::Bytes, move |row| of(row).written_bytes);
}

/// A process, and what it asked of one disk.
#[derive(Clone, Copy)]
pub struct Issuer<'a> {
    pub process: &'a ProcessRow,
    requests: &'a Requests,
}

/// The processes that issued requests to the disk, with those that kept it busiest first.
pub fn issuers_of<'a>(snapshot: &'a Snapshot, disk: &DiskRow) -> Vec<Issuer<'a>> {
    let as_issuer = |process: &'a ProcessRow| {
        let (_, requests) = process.activity.disks.iter().find(|it| it.0 == disk.device)?;
        Some(Issuer { process, requests })
    };
    let mut issuers = Vec::from_iter(snapshot.processes.iter().filter_map(as_issuer));
    issuers
        .sort_by_key(|it| (Reverse(it.requests.tally.total_ns), it.process.pid, it.process.born));
    issuers
}

pub fn issuers<'a>() -> Columns<'a, Issuer<'a>> {
    let mut columns = Columns::<Issuer>::default();
    columns.add("pid", Unit::Id, |it| i64::from(it.process.pid)).json("pid").rank(1);
    columns
        .add("process", Unit::Text, |it| &*it.process.name)
        .json("name")
        .width(12)
        .stretch(1)
        .last_in_text()
        .help("Who issued them. Buffered writes are a kernel worker's.");
    add_counts(&mut columns, |it| it.requests);
    columns.add("total", Unit::Time, |it| it.requests.tally.total_ns).json("total_ns").rank(3);
    columns.add("max", Unit::Stall, |it| longest(it.requests)).json("max_ns").rank(4);
    columns
}

/// The `at` column counts from `start`.
pub fn slowest<'a>(start: u64) -> Columns<'a, &'a Outlier> {
    let operation = |case: &&Outlier| {
        Some(match case.transfer?.operation {
            Operation::Read => "read",
            Operation::Write => "write",
            Operation::Flush => "flush",
            Operation::Discard => "discard",
            Operation::Other => "other",
        })
    };
    let mut columns = stalls::worst(start);
    columns.remove(&["cpu"]);
    columns.add("what", Unit::Text, operation).json("operation").width(5).rank(1);
    columns
        .add("size", Unit::Bytes, |case| Some(u64::from(case.transfer?.bytes)))
        .json("bytes")
        .rank(3);
    columns
}
