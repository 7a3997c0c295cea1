//! The processes that are killed for memory.

pub mod columns;
mod report;
mod sums;
mod tracker;
mod view;

pub use self::sums::{Kill, Kills};
use super::Subject;
use crate::diff::{Measure, Table};
use crate::model::boxed_sums;
use crate::track::boxed;
use crate::ui::table_view::Tables;

pub const SUBJECT: Subject = Subject {
    tracker: Some(boxed::<tracker::Kills>),
    sums: boxed_sums::<Kills>,
    view: || Tables::boxed(view::KillsView),
    json_key: "kills",
    table: report::table,
    compared: Table {
        row_key: &["name", "by"],
        measures: &[Measure::Occurrences],
        events: &["/mark_victim", "/lowmemory_kill", "/print"],
    },
    write_text: report::write_text,
    leads_report: true,
    add_metrics: report::add_metrics,
};
