//! Android apps' frames. Where a trace has no frame timeline, `track/android/` estimates them from markers.

mod columns;
mod report;
mod sums;
mod tracker;
mod view;

pub use self::sums::{Frames, TimedFrame};
use super::Subject;
use crate::diff::{Measure, Table};
use crate::model::boxed_sums;
use crate::track::boxed;
use crate::ui::table_view::Tables;

pub const SUBJECT: Subject = Subject {
    tracker: Some(boxed::<tracker::FrameTimeline>),
    sums: boxed_sums::<sums::Frames>,
    view: || Tables::boxed(view::FramesView),
    json_key: "frames",
    table: report::table,
    compared: Table {
        row_key: &["name"],
        measures: &[
            Measure::Mean { total: "total_ns" },
            Measure::ShareOfCount("janky"),
            Measure::Rate("count"),
        ],
        events: &[],
    },
    write_text: report::write_text,
    leads_report: true,
    add_metrics: |_, _| {},
};
