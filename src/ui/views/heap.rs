//! A managed heap: its classes, its dominator tree, what grew or leaked, and what keeps an object alive.
//!
//! ```text
//! ┌ Dominators, leaks, or a class's instances ┐
//! ┌ Path from a root ─────────────────────────┐
//! ```

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use rustc_hash::FxHashSet;

use crate::columns::heap::{OWN_HELP, RETAINED_HELP, share_of_heap};
use crate::columns::{self, Columns, Unit, units};
use crate::event::heap::{ClassIndex, ObjectIndex};
use crate::heap::{self, Analysis, ClassGrowth};
use crate::session::{Heaps, Session};
use crate::ui::keys::{Binding, Key, KeyHint, Keymap};
use crate::ui::route::Target;
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::{Context, Fetched, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_bottom;
use crate::ui::widgets::table;

/// The most rows for one object's children, one class's instances or one path.
const MOST_ROWS: usize = 2000;
const DEEPEST_INDENT: usize = 24;
const NO_DUMP: &str = "No heap dump in this source. Make one with `am dumpheap PID FILE` or \
    `jcmd PID GC.heap_dump FILE`, or record Perfetto's android.java_hprof, then run \
    `tracetop FILE`.";
const NO_EARLIER_DUMP: &str =
    "No earlier dump of this process. Press d for another, or give --baseline DUMP.";

#[derive(Clone, Copy)]
struct NextDump;

const KEYS: Keymap<NextDump> =
    Keymap(&[Binding::new("d", "next heap dump", &[(Key::Letter('d'), NextDump)])
        .in_bar("dump", 10)
        .anywhere()]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Classes,
    Dominators,
    Growth,
    Leaks,
    Instances(ClassIndex),
    Path(ObjectIndex),
}

#[derive(Default)]
pub struct Heap {
    dump_count: usize,
    dump_index: usize,
    analysis: Option<Arc<Analysis>>,
    /// The growth since the previous dump, once it has been asked for and if there is such a dump.
    growth: Option<Vec<ClassGrowth>>,
    /// How far the analysis that is being waited for has come.
    percent_done: Option<u32>,
    /// The nodes of the dominator tree that are open.
    expanded: FxHashSet<ObjectIndex>,
}

impl TableView for Heap {
    type Page = Page;

    const NAME: &'static str = "Heap";
    const ABOUT: &'static str = "Classes, leaks and paths to roots in a heap dump";
    const LISTS: &'static [Page] = &[Page::Classes, Page::Dominators, Page::Growth, Page::Leaks];
    const FOLLOWS_TIME: bool = false;

    fn is_filled(&self, _state: &ViewState) -> bool {
        self.dump_count > 0
    }

    fn needs(&self, _page: &OpenPage<Page>, _state: &ViewState) -> Needs {
        Needs::default()
    }

    fn fetch(&mut self, page: &Page, session: &mut Session) -> Fetched {
        if self.dump_count > 0 {
            self.percent_done = self.fetch_analyses(page, &session.heaps).err();
        }
        if self.percent_done.is_some() { Fetched::Waiting } else { Fetched::All }
    }

    fn table<'a>(&'a self, page: &Page, _state: &ViewState) -> TableData<'a> {
        let Some(analysis) = &self.analysis else {
            return TableData::empty("Heap", self.progress_or(NO_DUMP));
        };
        let data = match *page {
            Page::Classes => class_table(analysis),
            Page::Dominators => self.dominator_table(analysis),
            Page::Growth => self.growth_table(),
            Page::Leaks => leak_table(analysis),
            Page::Instances(class) => instance_table(analysis, class),
            Page::Path(object) => path_table(analysis, Some(object)),
        };
        let which = match self.dump_count {
            1 => "heap".into(),
            count => format!("dump {}/{count}", self.dump_index + 1),
        };
        let leaks = analysis.leaks();
        let about_leaks = match (page, leaks.found.len(), leaks.doubt) {
            (Page::Leaks, 1.., Some(doubt)) => {
                return data.with_footer(format!("maybe more: {doubt}"));
            }
            (Page::Classes | Page::Dominators | Page::Growth, count @ 1.., _) => {
                format!(", {count} leaked (v lists them)")
            }
            _ => String::new(),
        };
        data.with_footer(which + &units::heap(analysis) + &about_leaks)
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, _state: &ViewState) {
        if let Some(analysis) = &self.analysis
            && has_path_beneath(list.page, analysis)
        {
            let height = (area.height * 9 / 20).min(16);
            let path = path_table(analysis, index_of(list.selected));
            table::draw(buffer, take_bottom(&mut area, height), &path, None);
        }
        list.draw(buffer, area);
    }

    fn open(&mut self, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        let open = pages.current();
        let (Some(analysis), Some(index)) = (&self.analysis, index_of(open.table.selected()))
        else {
            return Outcome::Handled;
        };
        match open.page {
            Page::Classes => pages.push(Page::Instances(index)),
            Page::Dominators if !analysis.children(Some(index)).is_empty() => {
                let was_open = self.expanded.remove(&index);
                if !was_open {
                    self.expanded.insert(index);
                }
            }
            _ => pages.push(Page::Path(index)),
        }
        Outcome::Handled
    }

    fn key_hints(&self, _page: &Page, _state: &ViewState) -> Vec<KeyHint> {
        KEYS.hints(|NextDump| self.dump_count > 1)
    }

    fn handle_key(&mut self, key: Key, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        let Some(NextDump) = KEYS.action(key) else { return Outcome::Ignored };
        let dump_index = (self.dump_index + 1) % self.dump_count.max(1);
        *self = Self { dump_count: self.dump_count, dump_index, ..Self::default() };
        // The open pages name classes and objects of the other dump.
        pages.return_to_root();
        Outcome::Refetch
    }

    fn claims_source(&mut self, _pages: &mut Pages<Page>, _state: &ViewState) -> bool {
        self.dump_count > 0
    }
}

impl Heap {
    /// Starts on the latest dump.
    pub fn new(session: &Session) -> Self {
        let dump_count = session.heaps.count();
        Self { dump_count, dump_index: dump_count.saturating_sub(1), ..Self::default() }
    }

    /// While an analysis is under way, returns the percentage done as the error.
    fn fetch_analyses(&mut self, page: &Page, heaps: &Heaps) -> Result<(), u32> {
        let analysis = self.analysis.insert(heaps.analysis(self.dump_index)?);
        if *page == Page::Growth
            && self.growth.is_none()
            && let Some(earlier) = heaps.earlier(self.dump_index)
        {
            self.growth = Some(heap::growth(&*heaps.analysis(earlier)?, analysis));
        }
        Ok(())
    }

    fn progress_or(&self, why_empty: &str) -> String {
        match self.percent_done {
            Some(percent) => format!("Analysing the heap: {percent}%"),
            None => why_empty.into(),
        }
    }

    fn growth_table(&self) -> TableData<'_> {
        let why_empty = if self.growth.is_some() { "Nothing changed." } else { NO_EARLIER_DUMP };
        let classes = self.growth.iter().flatten();
        TableData::new("Growth since the dump before", columns::heap::growth(), classes, |class| {
            Row::new(&class.name)
        })
        .sorted_by("retained")
        .or_because(self.progress_or(why_empty))
    }

    fn dominator_table<'a>(&self, analysis: &'a Analysis) -> TableData<'a> {
        /// The children of an open node, and how many of them have been listed.
        struct Level<'a> {
            children: &'a [ObjectIndex],
            listed: usize,
        }
        let mut lines = Vec::new();
        let mut levels = vec![Level { children: analysis.children(None), listed: 0 }];
        while let Some(Level { children, listed }) = levels.pop() {
            let Some(&object) = children.get(listed) else { continue };
            let indent = " ".repeat(levels.len().min(DEEPEST_INDENT));
            if listed == MOST_ROWS {
                let text = format!("{indent}  and {} smaller", children.len() - listed);
                lines.push(ObjectLine::Omitted { first: object, text });
                continue;
            }
            let own_children = analysis.children(Some(object));
            let is_open = self.expanded.contains(&object);
            let arrow = match own_children {
                [] => " ",
                _ if is_open => "▾",
                _ => "▸",
            };
            lines.push(ObjectLine::Object { object, prefix: format!("{indent}{arrow} ") });
            levels.push(Level { children, listed: listed + 1 });
            if is_open {
                levels.push(Level { children: own_children, listed: 0 });
            }
        }
        object_table("Dominator tree".into(), analysis, lines)
    }
}

fn has_path_beneath(page: &Page, analysis: &Analysis) -> bool {
    match page {
        Page::Dominators | Page::Instances(_) => true,
        Page::Leaks => !analysis.leaks().found.is_empty(),
        Page::Classes | Page::Growth | Page::Path(_) => false,
    }
}

/// The class or object that a row stands for.
fn index_of(target: &Target) -> Option<u32> {
    target.id()?.try_into().ok()
}

fn class_table(analysis: &Analysis) -> TableData<'_> {
    TableData::new("Classes", columns::heap::classes(analysis), analysis.classes(), |summary| {
        Row::new(summary.class).standing_for(Target::Id(summary.class.into()))
    })
    .sorted_by("retained")
    .or_because("No object is reachable.")
}

fn leak_table(analysis: &Analysis) -> TableData<'_> {
    let leaks = analysis.leaks();
    let why_empty = match leaks.doubt {
        Some(doubt) => format!("Can't tell, as {doubt}."),
        None => "No destroyed activity or detached fragment is strongly reachable.".into(),
    };
    let columns = columns::heap::leaks(analysis);
    TableData::new("Leaked activities and fragments", columns, &leaks.found, |leak| {
        Row::new(leak.object).standing_for(Target::Id(leak.object.into()))
    })
    .sorted_by("retained")
    .or_because(why_empty)
}

fn instance_table(analysis: &Analysis, class: ClassIndex) -> TableData<'_> {
    let instances = analysis.instances(class);
    let name = &analysis.dump().classes[class as usize].name;
    let title = if instances.len() > MOST_ROWS {
        format!("The {MOST_ROWS} largest of {name}")
    } else {
        format!("Instances of {name}")
    };
    let line_for = |&object| ObjectLine::Object { object, prefix: String::new() };
    let lines = instances.iter().take(MOST_ROWS).map(line_for).collect();
    object_table(title, analysis, lines).sorted_by("retained")
}

enum ObjectLine {
    Object {
        object: ObjectIndex,
        prefix: String,
    },
    /// Stands for the objects, from `first` on, that are too many to list.
    Omitted {
        first: ObjectIndex,
        text: String,
    },
}

fn object_table(title: String, analysis: &Analysis, lines: Vec<ObjectLine>) -> TableData<'_> {
    let summary = |line: &ObjectLine| match line {
        ObjectLine::Object { object, .. } => Some(analysis.object(*object)),
        ObjectLine::Omitted { .. } => None,
    };
    let label = |line: &ObjectLine| match line {
        ObjectLine::Object { object, prefix } => {
            format!("{prefix}{}", analysis.object(*object).class_name)
        }
        ObjectLine::Omitted { text, .. } => text.clone(),
    };
    let retained = move |line: &ObjectLine| Some(summary(line)?.retained_bytes);

    let mut columns = Columns::<ObjectLine>::default();
    columns.add("object", Unit::Text, label).width(30).stretch(1);
    columns
        .add("id", Unit::Formatted, move |line| Some(format!("{:x}", summary(line)?.id)))
        .width(2)
        .rank(3);
    columns
        .add("own", Unit::Bytes, move |line| Some(summary(line)?.self_bytes))
        .rank(2)
        .help(OWN_HELP);
    columns.add("retained", Unit::Bytes, retained).help(RETAINED_HELP);
    columns
        .add("of heap", Unit::Share, move |line| Some(share_of_heap(analysis, retained(line)?)))
        .rank(4);
    TableData::new(title, columns, lines, |line| match *line {
        ObjectLine::Object { object, .. } => {
            Row::new(object).standing_for(Target::Id(object.into()))
        }
        ObjectLine::Omitted { first, .. } => Row::new((first, "omitted")).faint_if(true),
    })
}

struct PathLine {
    held_by: String,
    /// `None` on the line that stands for the middle of a long path.
    object: Option<ObjectIndex>,
}

/// The two ends of a long path say who holds the object and what it is, so its middle is left out.
fn path_lines(path: &heap::Path) -> Vec<PathLine> {
    let length = path.steps(0).len();
    let half = MOST_ROWS / 2;
    let near_root = path.steps(0).take(half);
    let near_object = path.steps(length.saturating_sub(half).max(half));
    let mut lines: Vec<_> = near_root
        .chain(near_object)
        .map(|step| PathLine { held_by: step.via.to_string(), object: Some(step.object) })
        .collect();
    if length > MOST_ROWS {
        let held_by = format!("{} more steps", length - MOST_ROWS);
        lines.insert(half, PathLine { held_by, object: None });
    }
    lines
}

fn path_table(analysis: &Analysis, object: Option<ObjectIndex>) -> TableData<'_> {
    let summary = |line: &PathLine| Some(analysis.object(line.object?));
    let mut columns = Columns::<PathLine>::default();
    columns
        .add("held by", Unit::Path, |line| line.held_by.clone())
        .width(16)
        .help("The root, or the field or element of the object above, that refers to it.");
    columns
        .add("object", Unit::Path, move |line| summary(line).map_or("", |it| it.class_name))
        .width(16);
    columns
        .add("retained", Unit::Bytes, move |line| Some(summary(line)?.retained_bytes))
        .rank(1)
        .help(RETAINED_HELP);

    let path = object.and_then(|object| analysis.path(object));
    let lines = path.as_ref().map(path_lines).unwrap_or_default();
    let mut data = TableData::new("Shortest path from a root", columns, lines, |line| {
        Row::new(line.object).faint_if(line.object.is_none())
    });
    data.home_row = data.rows.len().checked_sub(1);
    data.or_because("Choose an object.")
}
