//! Listening sockets, and how long their answers take.

mod columns;
mod conversation;
mod events;
mod listeners;
mod report;
mod sums;
mod tracker;
mod view;

pub use self::events::are_traced;
use super::Subject;
use crate::diff::{Measure, Table};
use crate::model::boxed_sums;
use crate::track::boxed;
use crate::ui::table_view::Tables;

pub const SUBJECT: Subject = Subject {
    tracker: Some(boxed::<tracker::Sockets>),
    sums: boxed_sums::<sums::Services>,
    view: || Tables::boxed(view::ServicesView),
    json_key: "services",
    table: report::table,
    compared: Table {
        row_key: &["name", "address"],
        measures: Measure::USUAL,
        events: &["/tcp_send"],
    },
    write_text: report::write_text,
    leads_report: false,
    add_metrics: report::add_metrics,
};
