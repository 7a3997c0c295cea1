//! This subject's part of `report` and of `metrics`.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::columns;
use super::sums::Disks;
use crate::columns::Output;
use crate::model::Snapshot;
use crate::report::{Exposition, Nesting, Object, write_table, write_top};

const SLOWEST_REQUESTS: usize = 3;
const BUSIEST_ISSUERS: usize = 5;
const MOST_WITH_METRICS: usize = 64;

pub fn table(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    let disk_columns = columns::disks(snapshot);
    let issuer_columns = columns::issuers();
    let slowest_columns = columns::slowest(snapshot.start);
    let disk = |row| {
        Nesting(
            Object::new(&disk_columns, &row),
            vec![
                ("processes", Object::list(&issuer_columns, columns::issuers_of(snapshot, row))),
                ("slowest", Object::list(&slowest_columns, &row.latency.worst)),
            ],
        )
    };
    snapshot.rows::<Disks>().iter().map(disk).collect()
}

pub fn write_text(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows = Vec::from_iter(snapshot.rows::<Disks>());
    rows.sort_by_key(|row| Reverse(row.in_flight_ns));
    write_top(out, "Disks", &columns::disks(snapshot), &rows)?;
    let Some(busiest) = rows.first() else { return Ok(()) };
    let mut issuers = columns::issuers_of(snapshot, busiest);
    issuers.truncate(BUSIEST_ISSUERS);
    let title = format!("Processes that used {} most", busiest.name);
    write_table(out, &title, &columns::issuers(), &issuers)?;
    let slowest = Vec::from_iter(busiest.latency.worst.iter().take(SLOWEST_REQUESTS));
    let mut columns = columns::slowest(snapshot.trace_start);
    columns.titled("at").only_in(Output::Text);
    write_table(out, &format!("Slowest requests to {}", busiest.name), &columns, &slowest)
}

pub fn add_metrics(out: &mut Exposition, snapshot: &Snapshot) {
    let columns = columns::disks(snapshot);
    let mut rows = Vec::from_iter(snapshot.rows::<Disks>());
    rows.sort_by_key(|row| Reverse(row.in_flight_ns));
    for row in rows.iter().take(MOST_WITH_METRICS) {
        let labels = vec![("disk", row.name.clone())];
        out.add_row(&columns, row, &labels);
        let help = "Requests, from their issue to the driver until their completion.";
        out.add_histogram("disk_request_seconds", help, &labels, &row.latency);
    }
}
