//! The apps that Android found not to be responding, which `track/android/` finds among the markers.

pub mod columns;
mod report;
mod sums;
mod view;

pub use self::sums::{Anr, Anrs};
use super::Subject;
use crate::diff::{Measure, Table};
use crate::model::boxed_sums;
use crate::ui::table_view::Tables;

pub const SUBJECT: Subject = Subject {
    tracker: None,
    sums: boxed_sums::<Anrs>,
    view: || Tables::boxed(view::AnrsView),
    json_key: "anrs",
    table: report::table,
    compared: Table { row_key: &["name"], measures: &[Measure::Occurrences], events: &["/print"] },
    write_text: report::write_text,
    leads_report: true,
    add_metrics: |_, _| {},
};
