//! Hard and soft interrupts.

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
    tracker: Some(boxed::<tracker::Interrupts>),
    sums: boxed_sums::<sums::Interrupts>,
    view: || Tables::boxed(view::InterruptsView),
    json_key: "interrupts",
    table: report::table,
    compared: Table {
        row_key: &["name", "kind"],
        measures: &[Measure::ShareOfTime("total_ns")],
        events: &[],
    },
    write_text: report::write_text,
    leads_report: false,
    add_metrics: |_, _| {},
};
