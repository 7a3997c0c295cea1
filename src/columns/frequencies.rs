//! The columns of a cluster of CPUs, and of its time at one frequency.

use super::{Columns, Unit, units};
use crate::model::{self, CpuRow, FrequencyStep, Snapshot};

/// The name of the CPU's cluster, such as `0-3`. `None` if no change of the CPU's frequency was
/// traced.
pub fn cluster_name(row: &CpuRow) -> Option<String> {
    row.cluster.map(crate::track::clusters::cluster_name)
}

/// Returns one row for each cluster: that of its first CPU with figures.
pub fn clusters_of(snapshot: &Snapshot) -> impl Iterator<Item = &CpuRow> {
    let clusters = snapshot.cpus.chunk_by(|one, other| one.cluster == other.cluster);
    clusters.filter_map(|cpus| cpus.iter().find(|row| !row.frequencies.is_empty()))
}

fn share(row: &CpuRow, step: &FrequencyStep) -> f64 {
    step.ns as f64 / row.frequencies.iter().map(|it| it.ns as f64).sum::<f64>()
}

pub fn clusters<'a>() -> Columns<'a, &'a CpuRow> {
    const MOST_NAMED: usize = 4;
    let khz = |step: Option<&FrequencyStep>| step.map(|it| u64::from(it.khz));
    let top_frequencies = |row: &&CpuRow| {
        let mut steps = Vec::from_iter(&row.frequencies);
        steps.sort_by_key(|step| std::cmp::Reverse(step.ns));
        let words = steps.into_iter().take(MOST_NAMED).map(|step| {
            let frequency = units::level(model::Unit::Kilohertz, step.khz.into());
            format!("{frequency} {}", units::percent(share(row, step)))
        });
        Vec::from_iter(words).join(", ")
    };
    let mut columns = Columns::<&CpuRow>::default();
    columns
        .add("CPUs", Unit::Text, |row| cluster_name(row))
        .width(7)
        .help("Neighbours whose frequencies change together.");
    columns.add("GHz", Unit::Kilohertz, |row| row.khz.map(u64::from)).help("The mean.");
    columns.add("least", Unit::Kilohertz, move |row| khz(row.frequencies.first())).rank(2);
    columns.add("most", Unit::Kilohertz, move |row| khz(row.frequencies.last())).rank(1);
    columns.add("mostly at", Unit::Text, top_frequencies).width(28).stretch(1);
    columns
}

pub fn steps(row: &CpuRow) -> Columns<'_, &FrequencyStep> {
    let mut columns = Columns::<&FrequencyStep>::default();
    columns.add("GHz", Unit::Kilohertz, |step| u64::from(step.khz)).json("khz");
    columns.add("time", Unit::Time, |step| step.ns).json("ns").help("Whether busy or idle.");
    columns
        .add("share", Unit::Share, move |step| share(row, step))
        .help("Of the time for which the frequency is known.");
    columns
}
