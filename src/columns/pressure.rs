//! The columns of the kernel's pressure figures.

use super::{Columns, Unit, units};
use crate::event::Resource;
use crate::model::Counted;

pub fn resources(counted: &Counted) -> Columns<'_, Resource> {
    let pressure = &counted.counts.pressure;
    let mut columns = Columns::<Resource>::default();
    columns
        .add_json("some_ns", Unit::Time, |&resource| pressure.some_ns(resource))
        .metric("pressure_some_seconds_total")
        .help("Time in which some task was stalled for the resource.");
    columns
        .add_json("full_ns", Unit::Time, |&resource| pressure.full_ns(resource))
        .metric("pressure_full_seconds_total")
        .help("Time in which every task that had work to do was stalled for the resource.");
    columns
}

/// For each resource: the share of the time in which some task was stalled, and that share in
/// words.
pub fn shares(counted: &Counted) -> Vec<(f64, String)> {
    let pressure = &counted.counts.pressure;
    let describe = |resource: Resource| {
        let some = counted.share(pressure.some_ns(resource))?;
        let full = counted.share(pressure.full_ns(resource)).filter(|&share| share >= 0.0005);
        let full = full.map_or(String::new(), |share| format!(" ({} full)", units::percent(share)));
        Some((some, format!("{} {}{full}", resource.name(), units::percent(some))))
    };
    Resource::ALL.into_iter().filter_map(describe).collect()
}
