//! This subject's part of `report` and of `metrics`.

use std::io::{self, Write};

use super::columns;
use super::sums::Kills;
use crate::model::Snapshot;
use crate::report::{Exposition, Nesting, flat, write_top};

pub fn table(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    flat(columns::kills(snapshot.start), &snapshot.rows::<Kills>().listed)
}

pub fn write_text(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let latest_first = Vec::from_iter(snapshot.rows::<Kills>().listed.iter().rev());
    let title = format!("{} kills", columns::kind_of(snapshot.rows::<Kills>()));
    write_top(out, &title, &columns::kills(snapshot.trace_start), &latest_first)
}

pub fn add_metrics(out: &mut Exposition, snapshot: &Snapshot) {
    if snapshot.traces_kills() {
        let help = "Processes that the OOM killer, systemd-oomd or earlyoom chose.";
        out.add("oom_kills_total", help, &Vec::new(), snapshot.rows::<Kills>().oom_count as f64);
    }
}
