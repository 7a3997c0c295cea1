//! The columns of an idle state, a rail and a reason for waking.

use super::sums::{IdleRow, RailRow, ReasonRow, Stays};
use crate::columns::{Columns, Unit, Value, units};
use crate::event::rounding::{fixed, scaled};
use crate::event::text::counted;
use crate::model::Snapshot;

pub fn idle_states(snapshot: &Snapshot) -> Columns<'_, &IdleRow> {
    let mut columns = Columns::<&IdleRow>::default();
    columns.add("cpu", Unit::Id, |row| u64::from(row.cpu));
    columns.add("state", Unit::Id, |row| u64::from(row.state)).json("state").help(
        "The kernel's number for it. A higher one saves more power, and takes longer to leave.",
    );
    columns
        .add("count", Unit::Count, |row| row.stays.count)
        .json("count")
        .help("How often the CPU went into it.");
    columns.add("time", Unit::Time, |row| row.stays.ns).json("ns");
    columns.add("share", Unit::Share, |row| row.stays.ns as f64 / snapshot.window_ns.max(1) as f64);
    columns.add("mean", Unit::Time, |row| row.stays.ns.checked_div(row.stays.count)).rank(1);
    columns
}

pub fn rails<'a>() -> Columns<'a, &'a RailRow> {
    let energy = |row: &&RailRow| {
        let exact = row.energy.microjoules();
        Value::Formatted {
            exact: exact.cast_signed(),
            text: scaled(exact as f64, &[" µJ", " mJ", " J", " kJ"]),
        }
    };
    let power = |row: &&RailRow| {
        let milliwatts = row.energy.mean_milliwatts();
        Value::Formatted {
            exact: (milliwatts * 1000.0) as i64,
            text: fixed(milliwatts, usize::from(milliwatts < 100.0), " mW"),
        }
    };
    let mut columns = Columns::<&RailRow>::default();
    columns.add("rail", Unit::Text, |row| &*row.name).json("name").width(18).stretch(1);
    columns
        .add("feeds", Unit::Text, |row| row.subsystem.as_deref())
        .json("subsystem")
        .width(12)
        .rank(1);
    columns
        .add("mean", Unit::Formatted, power)
        .width(8)
        .help("Its mean power, over the time that its readings cover.");
    columns.add_json("mean_mw", Unit::Ratio, |row| row.energy.mean_milliwatts());
    columns.add("energy", Unit::Formatted, energy).json("energy_uj").width(7);
    columns.add("over", Unit::Time, |row| row.energy.ns).json("observed_ns").rank(2);
    columns
}

pub fn reasons<'a>() -> Columns<'a, &'a ReasonRow> {
    let mut columns = Columns::<&ReasonRow>::default();
    columns.add("count", Unit::Count, |row| row.count).json("count");
    columns
        .add("reason", Unit::Text, |row| &*row.name)
        .json("name")
        .width(20)
        .stretch(1)
        .help("The interrupt that woke the machine. `Abort` means that it never got to sleep.");
    columns
}

/// Returns words such as `Suspended 3 times, for 8.0s in all`.
pub fn suspends(stays: Stays) -> String {
    match stays.count {
        0 => "Never suspended".into(),
        count => format!(
            "Suspended {}, for {} in all",
            counted(count, "time"),
            units::duration(stays.ns)
        ),
    }
}
