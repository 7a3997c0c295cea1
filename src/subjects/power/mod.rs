//! Where energy goes: the CPUs' idle states, the power rails, other clocks, and suspends.

pub mod columns;
mod report;
mod sums;
mod tracker;
mod view;

pub use self::sums::Power;
pub use self::tracker::CLOCKS;
use super::Subject;
use crate::diff::{Measure, Table};
use crate::model::boxed_sums;
use crate::track::boxed;
use crate::ui::table_view::Tables;

pub const SUBJECT: Subject = Subject {
    tracker: Some(boxed::<tracker::PowerEvents>),
    sums: boxed_sums::<Power>,
    view: || Tables::boxed(view::PowerView),
    json_key: "rails",
    table: report::table,
    compared: Table { row_key: &["name"], measures: &[Measure::Power("energy_uj")], events: &[] },
    write_text: report::write_text,
    leads_report: false,
    add_metrics: |_, _| {},
};
