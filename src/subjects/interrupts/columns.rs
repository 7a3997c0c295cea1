//! The columns of interrupts, on all CPUs and on each.

use super::sums::{Handled, InterruptRow, Interrupts};
use crate::columns::Output::Dashboard;
use crate::columns::{Columns, Unit};
use crate::model::{Snapshot, per_second};

pub fn interrupts(snapshot: &Snapshot) -> Columns<'_, &InterruptRow> {
    let mut columns = Columns::<&InterruptRow>::default();
    columns
        .add("name", Unit::Text, |row| &*row.name)
        .json("name")
        .width(16)
        .stretch(1)
        .last_in_text();
    columns
        .add("kind", Unit::Text, |row| if row.is_soft { "softirq" } else { "irq" })
        .json("kind")
        .rank(2);
    add_figures(&mut columns, snapshot, |row| row.handled);
    columns
}

pub fn cpus(snapshot: &Snapshot) -> Columns<'_, &(u16, Handled)> {
    let mut columns = Columns::<&(u16, Handled)>::default();
    columns.add("cpu", Unit::Id, |row| u64::from(row.0)).json("cpu");
    add_figures(&mut columns, snapshot, |row| row.1);
    columns
}

fn add_figures<'a, R: 'a>(
    columns: &mut Columns<'a, R>,
    snapshot: &'a Snapshot,
    of: fn(&R) -> Handled,
) {
    let timed = move |row: &R| Some(of(row).timed).filter(|tally| tally.count > 0);
    let traced_ns = snapshot.rows::<Interrupts>().traced_ns.unwrap_or(0);
    let rate = move |row: &R| match timed(row) {
        Some(tally) => per_second(tally.count, traced_ns),
        None => per_second(of(row).counted, snapshot.rows::<Interrupts>().counted_ns),
    };
    columns
        .add("count", Unit::Count, move |row| timed(row).map_or(of(row).counted, |it| it.count))
        .json("count")
        .rank(4);
    columns.add("/s", Unit::Count, rate).rank(1);
    columns
        .add("load", Unit::Load, move |row| {
            Some(per_second(timed(row)?.total_ns, traced_ns)? / 1e9)
        })
        .only_in(Dashboard)
        .rank(3)
        .help("Its share of one CPU.");
    columns.add("total", Unit::Time, move |row| Some(timed(row)?.total_ns)).json("total_ns").rank(1).help(
        "The time in its handler. A softirq's leaves out the irqs that came during it. Those with \
         no time are counted by /proc: the kernel traces no handler for a CPU's own timer and IPIs.",
    );
    columns.add("max", Unit::Stall, move |row| Some(timed(row)?.max_ns)).json("max_ns").rank(1);
}
