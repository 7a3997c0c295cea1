//! Rates by event, the latest events themselves, and the kernel's list of tracepoints.
//!
//! ```text
//! ┌ Events by rate ┐
//! ┌ Latest events ─┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Focus, height_for};
use crate::event::text::lossy;
use crate::ui::page::{Page, Target};
use crate::ui::scene::Scene;
use crate::ui::sheet::{Cell, Column, Kind, Row, Sheet, Unit, cells, graphic, number, text};
use crate::ui::widgets::text::{Pen, take_bottom, take_top, wrap};
use crate::ui::widgets::{panel, table};

const RATES: &[Column] = &[
    text("event", 30, 1, 0),
    graphic("", Kind::Bar, 6, 3),
    number("/s", Unit::Count, 0),
    number("count", Unit::Count, 1),
    number("in all", Unit::Count, 2),
];
const TAIL: &[Column] = &[
    number("at", Unit::Clock(6), 1),
    number("cpu", Unit::Id, 3),
    number("tid", Unit::Id, 4),
    text("thread", 9, 1, 2),
    text("event", 14, 2, 0),
    text("fields", 24, 12, 0),
];
const TRACEPOINTS: &[Column] =
    &[text("on", 2, 0, 0), text("event", 20, 1, 0), number("/s", Unit::Count, 1)];

pub fn rates(scene: &Scene) -> Sheet<'_> {
    let snapshot = &scene.snapshot;
    let most = snapshot.events.iter().map(|row| row.count).max().unwrap_or(0).max(1) as f64;
    let rows = snapshot.events.iter().map(|row| {
        let cells = cells![
            &*row.name,
            Some(row.count as f64 / most),
            snapshot.per_second(row.count),
            row.count,
            row.total
        ];
        Row::new(&row.name, cells).opening(Target::Event(row.name.clone()))
    });
    Sheet::new(format!("Events by rate, {}", scene.period()), RATES, rows)
        .sorted_by("/s")
        .or_because(scene.why_no("events", false))
}

pub fn tail(scene: &Scene) -> Sheet<'_> {
    let rows = scene.tail.iter().map(|line| {
        let (record, name) = (&line.record, line.event.rsplit('/').next().unwrap_or_default());
        // Some names say nothing without their group.
        let name = if name.len() < 6 || name == "tracing_mark_write" { &line.event } else { name };
        let cells = cells![
            scene.since_start(record.ts),
            u64::from(record.cpu),
            Cell::id(Some(record.tid)),
            lossy(line.comm.bytes()),
            name,
            &*line.fields
        ];
        Row::new((record.ts, record.cpu, &line.event, &line.fields), cells).faint_if(line.is_ahead)
    });
    let (past, is_paused) = (
        scene.tail.iter().filter(|line| !line.is_ahead).count(),
        scene.tail.last().is_some_and(|line| line.is_ahead),
    );
    let sheet = Sheet::new(
        if is_paused { "Events around this moment" } else { "Latest events" },
        TAIL,
        rows,
    );
    let why = if scene.snapshot.events.is_empty() {
        scene.why_no("events", false)
    } else {
        "No recent event matches.".into()
    };
    Sheet { home: past.checked_sub(1), ..sheet }.or_because(why)
}

pub fn tracepoints(scene: &Scene) -> Sheet<'_> {
    let snapshot = &scene.snapshot;
    let rows = scene.catalogue.iter().map(|event| {
        let is_on = snapshot.enabled.iter().flatten().any(|enabled| enabled == event);
        let count =
            snapshot.events.iter().find(|row| row.name == *event).map_or(0, |row| row.count);
        let cells = cells![
            if is_on { "on" } else { "" },
            &**event,
            snapshot.per_second(count).filter(|_| is_on)
        ];
        Row::new(event, cells).opening(Target::Switch(event.clone(), !is_on))
    });
    let why = if scene.is_local {
        scene.why_no("tracepoints", false)
    } else {
        "Tracepoints can be switched only on this machine, live.".into()
    };
    Sheet::new("The kernel's tracepoints", TRACEPOINTS, rows)
        .sorted_by("event")
        .with_footer("enter switches one, / searches")
        .or_because(why)
}

pub fn draw(buffer: &mut Buffer, mut area: Rect, scene: &Scene, focus: &Focus) {
    let (count, height) = (scene.snapshot.events.len(), area.height);
    if focus.list.page == Page::Rates {
        focus.draw(buffer, take_top(&mut area, height_for(count, height * 2 / 3)));
        return table::draw(buffer, area, &tail(scene), None);
    }
    table::draw(
        buffer,
        take_top(&mut area, height_for(count, height * 3 / 10)),
        &rates(scene).sorted(),
        None,
    );
    // The table cuts most lines short, so the chosen one is given whole.
    if let Some(line) = scene.tail.get(focus.list.cursor).filter(|_| area.height >= 10) {
        let title = format!(
            "{} in {}-{} on CPU {}",
            line.event,
            lossy(line.comm.bytes()),
            line.record.tid,
            line.record.cpu
        );
        let mut inner = panel::frame(buffer, take_bottom(&mut area, 4), &title, "", false);
        for text in wrap(&line.fields, inner.width.into()) {
            Pen::new(buffer, take_top(&mut inner, 1)).put(&text, crate::ui::theme::PLAIN);
        }
    }
    focus.draw(buffer, area);
}
