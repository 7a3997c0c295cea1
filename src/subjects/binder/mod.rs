//! Binder calls between processes.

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
    tracker: Some(boxed::<tracker::Binder>),
    sums: boxed_sums::<sums::Binder>,
    view: || Tables::boxed(view::BinderView),
    json_key: "binder",
    table: report::table,
    compared: Table {
        row_key: &["client", "server", "one_way"],
        measures: Measure::USUAL,
        events: &["/binder_transaction"],
    },
    write_text: report::write_text,
    leads_report: false,
    add_metrics: |_, _| {},
};
