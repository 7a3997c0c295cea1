//! This subject's part of `report` and of `metrics`.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::columns;
use super::sums::{ServiceRow, Services};
use crate::model::Snapshot;
use crate::report::{Exposition, Nesting, Object, write_top};

const MOST_WITH_METRICS: usize = 64;

pub fn table(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    let (of_services, of_clients) = (columns::services(), columns::clients());
    let of_slowest = columns::slowest(snapshot.start);
    let service = |row| {
        let object = Object::new(&of_services, &row);
        let clients = Object::list(&of_clients, &row.clients);
        Nesting(
            object,
            vec![("clients", clients), ("slowest", Object::list(&of_slowest, &row.answers.worst))],
        )
    };
    snapshot.rows::<Services>().iter().map(service).collect()
}

/// Returns the services that have had requests, with those that kept clients waiting longest first.
fn in_use(snapshot: &Snapshot) -> Vec<&ServiceRow> {
    let all = snapshot.rows::<Services>().iter();
    let mut rows = Vec::from_iter(all.filter(|row| row.answers.tally.count + row.pending > 0));
    rows.sort_by_key(|row| Reverse(row.answers.tally.total_ns));
    rows
}

pub fn write_text(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    write_top(out, "Services", &columns::services(), &in_use(snapshot))
}

/// Services that have the same name and address would share a series, so only the first has one.
pub fn add_metrics(out: &mut Exposition, snapshot: &Snapshot) {
    let (columns, mut written) = (columns::services(), Vec::new());
    for row in in_use(snapshot).iter().take(MOST_WITH_METRICS) {
        let process = row.process.as_ref().map_or(String::new(), |it| it.name.clone());
        let labels = vec![("address", row.address.clone()), ("process", process)];
        if !written.contains(&labels) {
            out.add_row(&columns, row, &labels);
            let help = "Requests, from their arrival until the first byte of their answer.";
            out.add_histogram("service_response_seconds", help, &labels, &row.answers);
            written.push(labels);
        }
    }
}
