//! The columns of an app's frames, and of one frame.

use super::sums::{FrameRow, TimedFrame};
use crate::columns::Output::Dashboard;
use crate::columns::{Columns, Unit, Value, units};

/// A note on where the figures come from, to follow the word "Frames".
pub fn source_note(rows: &[FrameRow]) -> &'static str {
    if rows.iter().any(|row| row.is_estimate) { " (estimated from markers)" } else { "" }
}

pub fn apps<'a>() -> Columns<'a, &'a FrameRow> {
    let length = |percent| move |row: &&FrameRow| row.figures.lengths.percentile(percent);
    let mut columns = Columns::<&FrameRow>::default();
    columns.add("pid", Unit::Id, |row| i64::from(row.process.id.tid)).json("pid").rank(3);
    columns
        .add("process", Unit::Path, |row| &*row.process.name)
        .json("name")
        .width(20)
        .last_in_text();
    columns.add_json(
        "source",
        Unit::Text,
        |row| if row.is_estimate { "markers" } else { "timeline" },
    );
    columns.add("frames", Unit::Count, |row| row.figures.count).json("count");
    columns.add("janky", Unit::Lost, |row| row.figures.janky).json("janky").help(
        "As the frame timeline judged them. An estimate is janky if it outlasts the display's period.",
    );
    columns
        .add("share", Unit::Share, |row| row.figures.janky as f64 / row.figures.count as f64)
        .only_in(Dashboard)
        .rank(5);
    columns
        .add("app's fault", Unit::Count, |row| {
            (!row.is_estimate).then_some(row.figures.app_deadline_missed)
        })
        .json("app_deadline_missed")
        .rank(4)
        .help("Those in which the app missed its own deadline. Markers can't tell.");
    columns.add_json("total_ns", Unit::Time, |row| row.figures.total_ns);
    columns.add("p50", Unit::Time, length(50)).json("p50_ns").rank(2);
    columns.add("p90", Unit::Time, length(90)).json("p90_ns").rank(6);
    columns.add("p99", Unit::Time, length(99)).json("p99_ns").rank(1);
    columns.add("max", Unit::Time, length(100)).json("max_ns");
    columns
}

/// The `at` column counts from `start`.
pub fn worst<'a>(start: u64) -> Columns<'a, &'a TimedFrame> {
    let mut columns = Columns::<&TimedFrame>::default();
    columns
        .add("at", Unit::Clock(3), move |it| it.start.saturating_sub(start))
        .help("When it began. Enter shows its threads, and y explains it.");
    columns.add_json("start_ns", Unit::Time, |it| it.start);
    columns
        .add("took", Unit::Formatted, |it| Value::Formatted {
            exact: it.ns.cast_signed(),
            text: units::duration(it.ns) + if it.has_ended { "" } else { "+" },
        })
        .json("duration_ns")
        .width(5)
        .help("With a +, it had not ended by the time shown.");
    columns.add_json("has_ended", Unit::Text, |it| it.has_ended);
    let signed = |ns: Option<i64>| {
        ns.map(|exact| Value::Formatted { exact, text: units::signed_duration(exact) })
    };
    columns
        .add("over", Unit::Formatted, move |it| signed(it.frame.overrun_ns))
        .text_title("overrun")
        .json("overrun_ns")
        .width(6)
        .help("How long after its deadline it was done. The list is in this order.");
    columns
        .add("late", Unit::Formatted, move |it| signed(it.frame.late_start_ns))
        .text_title("late start")
        .json("late_start_ns")
        .width(6)
        .rank(1)
        .help("How long after its vsync it began. The main thread was usually busy with something else.");
    columns
        .add("GPU", Unit::Time, |it| it.frame.gpu_ns)
        .json("gpu_ns")
        .rank(2)
        .help("The part of it after the render thread had finished, in which only the GPU worked.");
    columns
        .add("period", Unit::Time, |it| {
            it.frame.period_ns.map_or(Value::Absent, |ns| u64::from(ns).into())
        })
        .json("period_ns")
        .rank(3)
        .help("The display's, from its vsync counters. Without them, the pace of the frames tells it.");
    columns
        .add("id", Unit::Id, |it| it.frame.token)
        .json("token")
        .rank(4)
        .width(9)
        .help("The number that the names of its slices end in.");
    columns.add("jank", Unit::Text, |it| it.frame.jank.reasons()).json("jank").width(20).stretch(1);
    columns
}
