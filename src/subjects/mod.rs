//! The subjects that are not part of the core, each in a folder of its own.
//!
//! A folder has a file for each layer: `tracker` turns events into intervals, `sums` adds those up and
//! makes rows, `columns` describes the rows, and `view` and `report` show them. Each layer finds its part
//! of every subject in [`ALL`].

pub mod anrs;
mod binder;
mod disks;
pub mod frames;
mod interrupts;
pub mod kills;
pub mod power;
pub mod services;
pub mod startups;

use std::io::{self, Write};

use crate::diff::Table;
use crate::model::{AnySums, Snapshot};
use crate::report::{Exposition, Nesting};
use crate::track::AnyTracker;
use crate::ui::view::View;

/// The subjects, in the order of their tabs.
pub const ALL: &[Subject] = &[
    disks::SUBJECT,
    interrupts::SUBJECT,
    kills::SUBJECT,
    frames::SUBJECT,
    startups::SUBJECT,
    binder::SUBJECT,
    services::SUBJECT,
    anrs::SUBJECT,
    power::SUBJECT,
];

pub struct Subject {
    /// It is `None` if another tracker makes the subject's intervals.
    pub tracker: Option<fn() -> Box<dyn AnyTracker>>,
    pub sums: fn() -> Box<dyn AnySums>,
    /// The view's key is the first letter of its name that no earlier view uses. No other action
    /// may use that key.
    pub view: fn() -> Box<dyn View>,
    /// The key of its table in `report --json`.
    pub json_key: &'static str,
    table: fn(&Snapshot) -> Vec<Nesting<'_>>,
    /// How `diff` compares that table.
    pub compared: Table,
    pub write_text: fn(&mut dyn Write, &Snapshot) -> io::Result<()>,
    /// Whether its text comes before the core's tables.
    pub leads_report: bool,
    pub add_metrics: fn(&mut Exposition, &Snapshot),
}

impl Subject {
    /// Returns its table, as typed values under their JSON keys.
    pub fn rows<'a>(&self, snapshot: &'a Snapshot) -> Vec<Nesting<'a>> {
        let rows = (self.table)(snapshot);
        debug_assert!(
            rows.iter().all(|row| self.compared.row_key.iter().all(|key| row.0.get(key).is_some()))
        );
        rows
    }
}
