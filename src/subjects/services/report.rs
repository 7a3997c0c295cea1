//! This subject's part of `report` and of `metrics`.

use std::cmp::Reverse;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::columns;
use super::sums::{ServiceRow, Services};
use crate::model::{Merge, Snapshot};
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

pub fn add_metrics(out: &mut Exposition, snapshot: &Snapshot) {
    let series = by_series(&in_use(snapshot));
    let columns = columns::services();
    for (process, row) in series.iter().take(MOST_WITH_METRICS) {
        let labels = vec![("address", row.address.clone()), ("process", process.clone())];
        out.add_row(&columns, &row, &labels);
        let help = "Requests, from their arrival until the first byte of their answer.";
        out.add_histogram("service_response_seconds", help, &labels, &row.answers);
    }
}

/// Sums the services that have one address and name, as a server has before and after a restart.
/// A process that ended long ago has no name any more, and takes that of the next at its address.
fn by_series(rows: &[&ServiceRow]) -> Vec<(String, ServiceRow)> {
    let named =
        rows.iter().rev().filter_map(|row| Some((&row.address, &row.process.as_ref()?.name)));
    let (names, mut places) = (FxHashMap::from_iter(named), FxHashMap::default());
    let mut sums = Vec::<(String, ServiceRow)>::new();
    for row in rows {
        let name = row.process.as_ref().map(|it| &it.name).or(names.get(&row.address).copied());
        let place = *places.entry((&row.address, name)).or_insert_with(|| {
            let empty = ServiceRow { address: row.address.clone(), ..ServiceRow::default() };
            sums.push((name.cloned().unwrap_or_default(), empty));
            sums.len() - 1
        });
        let sum = &mut sums[place].1;
        sum.answers.merge(&row.answers);
        sum.pending += row.pending;
        sum.retransmits += row.retransmits;
        sum.oldest_pending_ns = sum.oldest_pending_ns.max(row.oldest_pending_ns);
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Named;

    #[test]
    fn a_restarted_server_keeps_its_series() {
        let row = |address: &str, name: Option<&str>, pending| ServiceRow {
            process: name.map(|name| Named { id: Default::default(), name: name.into() }),
            address: address.into(),
            pending,
            ..ServiceRow::default()
        };
        let rows = [
            row(":80", None, 1),
            row(":80", Some("nginx"), 2),
            row(":81", None, 4),
            row(":80", Some("nginx"), 8),
        ];
        let sums = by_series(&Vec::from_iter(&rows));
        let sums = Vec::from_iter(sums.iter().map(|(name, row)| (&**name, row.pending)));
        assert_eq!(sums, [("nginx", 11), ("", 4)]);
    }
}
