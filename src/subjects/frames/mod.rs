//! Android apps' frames. Where a trace has no frame timeline, `track/android/` estimates them from markers.

mod columns;
mod report;
mod sums;
mod tracker;
mod view;

pub use self::sums::{Frames, TimedFrame};
use super::Subject;
use crate::model::boxed_sums;
use crate::track::boxed;
use crate::ui::table_view::Tables;

pub const SUBJECT: Subject = Subject {
    tracker: Some(boxed::<tracker::FrameTimeline>),
    sums: boxed_sums::<sums::Frames>,
    view: || Tables::boxed(view::FramesView),
    json_key: "frames",
    table: report::table,
    row_key: &["name"],
    write_text: report::write_text,
    leads_report: true,
    add_metrics: |_, _| {},
};
