//! Block devices and their requests.

mod columns;
mod report;
mod sums;
mod tracker;
mod view;

use super::Subject;
use crate::diff::{Measure, Table};
use crate::model::boxed_sums;
use crate::track::boxed;
use crate::ui::table_view::Tables;

pub const SUBJECT: Subject = Subject {
    tracker: Some(boxed::<tracker::Disks>),
    sums: boxed_sums::<sums::Disks>,
    view: || Tables::boxed(view::DisksView),
    json_key: "disks",
    table: report::table,
    compared: Table { row_key: &["name"], measures: Measure::USUAL, events: &["/block_rq_issue"] },
    write_text: report::write_text,
    leads_report: false,
    add_metrics: report::add_metrics,
};
