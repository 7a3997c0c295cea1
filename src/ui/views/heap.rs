//! A managed heap: its classes, its dominator tree, what grew, and what keeps an object alive.
//!
//! ```text
//! ┌ Dominators, or a class's instances ┐
//! ┌ Path from a root ──────────────────┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::Focus;
use crate::event::heap::ObjectIndex;
use crate::heap::Analysis;
use crate::report::units;
use crate::ui::page::{Page, Target};
use crate::ui::scene::{HeapScene, Scene};
use crate::ui::sheet::{Cell, Column, Kind, Row, Sheet, Unit, cells, graphic, number, text};
use crate::ui::widgets::table;
use crate::ui::widgets::text::take_bottom;

/// Of one object's children, one class's instances or one path. The largest, or nearest, are kept.
const MOST_ROWS: usize = 2000;
const DEEPEST_INDENT: usize = 24;

const CLASSES: &[Column] = &[
    graphic("class", Kind::Path, 24, 0),
    number("count", Unit::Count, 1),
    number("own", Unit::Bytes, 2),
    number("retained", Unit::Bytes, 0),
    number("of heap", Unit::Share, 3),
];
const OBJECTS: &[Column] = &[
    text("object", 30, 1, 0),
    graphic("id", Kind::Value, 2, 3),
    number("own", Unit::Bytes, 2),
    number("retained", Unit::Bytes, 0),
    number("of heap", Unit::Share, 4),
];
const GROWTH: &[Column] = &[
    graphic("class", Kind::Path, 24, 0),
    number("count", Unit::CountChange, 1),
    number("own", Unit::ByteChange, 2),
    number("retained", Unit::ByteChange, 0),
];
const PATH: &[Column] = &[
    graphic("held by", Kind::Path, 16, 0),
    graphic("object", Kind::Path, 16, 0),
    number("retained", Unit::Bytes, 1),
];

pub fn sheet<'a>(scene: &'a Scene, page: &Page) -> Sheet<'a> {
    let heap = &scene.heap;
    let waiting = heap.progress.map(|percent| format!("Analysing the heap: {percent}%"));
    let Some(analysis) = &heap.analysis else {
        const NONE: &str = "No heap dump in this source. Make one with `am dumpheap PID FILE` or `jcmd PID GC.heap_dump FILE`, \
            or record Perfetto's android.java_hprof, then run `tracetop FILE`.";
        return Sheet::new("Heap", CLASSES, []).or_because(waiting.unwrap_or(NONE.into()));
    };
    let share = |bytes: u64| Some(bytes as f64 / analysis.reachable_bytes().max(1) as f64);
    let sheet = match page {
        Page::Dominators => Sheet::new("Dominator tree", OBJECTS, tree(analysis, heap)),
        Page::Instances(class) => {
            let (all, name) =
                (analysis.instances(*class), &analysis.dump().classes[*class as usize].name);
            let rows = all
                .iter()
                .take(MOST_ROWS)
                .map(|&it| object_row(analysis, it, "").opening(Target::Page(Page::Path(it))));
            let title = if all.len() > MOST_ROWS {
                format!("The {MOST_ROWS} largest of {name}")
            } else {
                format!("Instances of {name}")
            };
            Sheet::new(title, OBJECTS, rows).sorted_by("retained")
        }
        Page::Path(_) => path(analysis, heap),
        Page::HeapGrowth => {
            let rows = heap.growth.iter().flatten().map(|it| {
                Row::new(&it.name, cells![&*it.name, it.count, it.self_bytes, it.retained_bytes])
            });
            let why = if heap.growth.is_some() {
                "Nothing changed."
            } else {
                "No earlier dump of this process. Press d for another, or give --baseline DUMP."
            };
            Sheet::new("Growth since the dump before", GROWTH, rows)
                .sorted_by("retained")
                .or_because(waiting.unwrap_or(why.into()))
        }
        _ => {
            let rows = analysis.classes().iter().map(|it| {
                let cells = cells![
                    &*it.name,
                    it.count,
                    it.self_bytes,
                    it.retained_bytes,
                    share(it.retained_bytes)
                ];
                Row::new(it.class, cells).opening(Target::Page(Page::Instances(it.class)))
            });
            Sheet::new("Classes", CLASSES, rows)
                .sorted_by("retained")
                .or_because("No object is reachable.")
        }
    };
    let which = if heap.dumps > 1 {
        format!("dump {}/{}", heap.index + 1, heap.dumps)
    } else {
        "heap".into()
    };
    sheet.with_footer(which + &units::heap(analysis))
}

fn object_row<'a>(analysis: &Analysis, object: ObjectIndex, prefix: &str) -> Row<'a> {
    let it = analysis.object(object);
    let share = it.retained_bytes as f64 / analysis.reachable_bytes().max(1) as f64;
    Row::new(
        object,
        cells![
            format!("{prefix}{}", it.class_name),
            format!("{:x}", it.id),
            it.self_bytes,
            it.retained_bytes,
            Some(share)
        ],
    )
}

fn tree<'a>(analysis: &Analysis, heap: &HeapScene) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    // Each level's children, and how many of them have been listed.
    let mut levels = vec![(analysis.children(None), 0)];
    while let Some((children, listed)) = levels.pop() {
        let indent = " ".repeat(levels.len().min(DEEPEST_INDENT));
        match children.get(listed) {
            None => {}
            Some(first) if listed == MOST_ROWS => {
                let mut cells =
                    cells![format!("{indent}  and {} smaller", children.len() - listed), ""];
                cells.resize(OBJECTS.len(), Cell::Number(None));
                rows.push(Row::new((first, true), cells).faint_if(true));
            }
            Some(&object) => {
                let (own, is_open) =
                    (analysis.children(Some(object)), heap.expanded.contains(&object));
                let arrow = if own.is_empty() {
                    " "
                } else if is_open {
                    "▾"
                } else {
                    "▸"
                };
                rows.push(
                    object_row(analysis, object, &format!("{indent}{arrow} "))
                        .opening(Target::Node(object, !own.is_empty())),
                );
                levels.push((children, listed + 1));
                levels.extend(is_open.then_some((own, 0)));
            }
        }
    }
    rows
}

fn path<'a>(analysis: &'a Analysis, heap: &HeapScene) -> Sheet<'a> {
    let mut rows = Vec::new();
    if let Some((_, path)) = &heap.path {
        // The two ends of a long chain say who holds it and what it is.
        let (length, half) = (path.steps(0).len(), MOST_ROWS / 2);
        let far_end = path.steps(length.saturating_sub(half).max(half));
        for step in path.steps(0).take(half).chain(far_end) {
            let object = analysis.object(step.object);
            rows.push(Row::new(
                step.object,
                cells![step.via.to_string(), object.class_name, object.retained_bytes],
            ));
        }
        if length > MOST_ROWS {
            rows.insert(
                half,
                Row::new(
                    "gap",
                    cells![format!("{} more steps", length - MOST_ROWS), "", Cell::Number(None)],
                )
                .faint_if(true),
            );
        }
    }
    Sheet { home: rows.len().checked_sub(1), ..Sheet::new("Shortest path from a root", PATH, rows) }
        .or_because("Choose an object.")
}

pub fn draw(buffer: &mut Buffer, mut area: Rect, scene: &Scene, focus: &Focus) {
    if let Some(analysis) = &scene.heap.analysis {
        let rows = (area.height * 9 / 20).min(16);
        table::draw(buffer, take_bottom(&mut area, rows), &path(analysis, &scene.heap), None);
    }
    focus.draw(buffer, area);
}
