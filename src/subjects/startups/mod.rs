//! Android apps' starts, which `track/android/` finds among the markers.

mod columns;
mod report;
mod sums;
mod view;

pub use self::sums::{StartupRow, Startups};
use super::Subject;
use crate::diff::Table;
use crate::model::boxed_sums;
use crate::ui::table_view::Tables;

pub const SUBJECT: Subject = Subject {
    tracker: None,
    sums: boxed_sums::<Startups>,
    view: || Tables::boxed(view::StartupsView),
    json_key: "startups",
    table: report::table,
    // Each start is a job, whose length `diff` compares with its parts.
    compared: Table { row_key: &["package", "kind"], measures: &[], events: &[] },
    write_text: report::write_text,
    leads_report: true,
    add_metrics: |_, _| {},
};
