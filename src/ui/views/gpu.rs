//! Counters and markers, from GPU and display drivers and from programs.
//!
//! ```text
//! ┌ Counters ─┐
//! ┌ Markers ──┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Focus, height_for};
use crate::report::units;
use crate::ui::page::{Page, Target};
use crate::ui::scene::Scene;
use crate::ui::sheet::{Cell, Column, Kind, Row, Sheet, Unit, cells, graphic, number, text};
use crate::ui::widgets::table;
use crate::ui::widgets::text::take_top;

const MARKERS: &[Column] = &[
    text("name", 16, 1, 0),
    text("source", 6, 0, 4),
    number("count", Unit::Count, 5),
    number("/s", Unit::Count, 2),
    number("total", Unit::Time, 3),
    number("mean", Unit::Time, 1),
    number("max", Unit::Stall, 0),
];
const COUNTERS: &[Column] = &[
    text("name", 13, 1, 0),
    text("source", 6, 0, 4),
    graphic("", Kind::Spark, 10, 1),
    graphic("now", Kind::Value, 4, 0),
    graphic("min", Kind::Value, 4, 3),
    graphic("max", Kind::Value, 4, 2),
];

fn why_empty(scene: &Scene, subject: &str) -> String {
    match scene.is_local && !scene.is_proc_only() {
        true => format!(
            "No {subject} in this window. Apps' markers need --top-level; `tracetop doctor` lists the GPU's events."
        ),
        false => scene.why_no(subject, false),
    }
}

pub fn markers(scene: &Scene) -> Sheet<'_> {
    let (snapshot, markers) = (&scene.snapshot, &scene.snapshot.markers);
    let rows = markers.slices.iter().map(|row| {
        let (tally, count) = (row.slices.tally, row.slices.tally.count + row.slices.instants);
        let time = |ns: u64| (tally.count > 0).then_some(ns);
        let cells = cells![
            &*row.name,
            &*row.source,
            count,
            snapshot.per_second(count),
            time(tally.total_ns),
            tally.mean_ns(),
            time(tally.max_ns)
        ];
        let target = time(row.slices.longest_at).map_or(Target::Nothing, Target::Moment);
        Row::new((&row.source, &row.name), cells).opening(target)
    });
    let notes = [
        (markers.unmatched_ends > 0).then(|| format!("{} unmatched ends", markers.unmatched_ends)),
        (snapshot.dropped_pairs > 0)
            .then(|| format!("{} dropped at losses", snapshot.dropped_pairs)),
        markers.overflowed.then(|| "too many names: some share rows".into()),
    ];
    let sheet = Sheet::new(format!("GPU and app markers, {}", scene.period()), MARKERS, rows)
        .sorted_by("total");
    sheet
        .with_footer(notes.into_iter().flatten().collect::<Vec<_>>().join(", "))
        .or_because(why_empty(scene, "markers"))
}

/// The GPU's come first.
pub fn counters(scene: &Scene) -> Sheet<'_> {
    let mut counters: Vec<_> = scene.snapshot.markers.counters.iter().collect();
    counters.sort_by_key(|row| {
        (
            !row.is_about_gpu(),
            row.name.contains(" of "),
            row.name.len() > 8 && row.name.starts_with("gpu_util"),
        )
    });
    let rows = counters.into_iter().map(|row| {
        let [now, min, max] =
            [row.level.last, row.level.min, row.level.max].map(|value| units::level(row, value));
        let history =
            Cell::history(row.history.iter().map(|value| value.map(|value| value as f64)));
        Row::new((&row.source, &row.name), cells![&*row.name, &*row.source, history, now, min, max])
    });
    Sheet::new("GPU and app counters", COUNTERS, rows).or_because(why_empty(scene, "counters"))
}

pub fn draw(buffer: &mut Buffer, mut area: Rect, scene: &Scene, focus: &Focus) {
    let is_on_counters = focus.list.page == Page::Counters;
    let most = if is_on_counters { area.height * 3 / 4 } else { area.height * 2 / 5 };
    let top = take_top(&mut area, height_for(scene.snapshot.markers.counters.len().max(2), most));
    if is_on_counters {
        focus.draw(buffer, top);
        table::draw(buffer, area, &markers(scene).sorted(), None);
    } else {
        table::draw(buffer, top, &counters(scene), None);
        focus.draw(buffer, area);
    }
}
