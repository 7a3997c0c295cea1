//! Processes, one by one or in groups, with their threads beneath them if asked for. Enter opens a
//! process's threads and memory.

use std::cmp::Reverse;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::memory::MemoryPage;
use crate::columns::groups::{Group, GroupBy, groups_of};
use crate::columns::processes::Task;
use crate::columns::{self, Columns, Unit, units};
use crate::diff::time_tables;
use crate::model::{ProcessRow, Query, Snapshot};
use crate::subjects::power::Power;
use crate::ui::baseline::Baseline;
use crate::ui::keys::Key::Letter;
use crate::ui::keys::{Binding, Key, KeyHint, Keymap};
use crate::ui::route::{ProcessKey, Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::theme::{FAINT, PLAIN};
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::{take_bottom, take_top};
use crate::ui::widgets::text::{LineWriter, ending, wrap};
use crate::ui::widgets::{state_bar, table};

/// Slower growth than this is named in the footer only if it is steady.
const NOTABLE_GROWTH_KB_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
enum Action {
    ToggleThreads,
    ToggleAll,
    MarkBaseline,
    ClearBaseline,
}

/// These work anywhere, since the Overview lists processes too.
#[rustfmt::skip]
const KEYS: Keymap<Action> = Keymap(&[
    Binding::new("t", "threads under processes", &[
        (Letter('t'), Action::ToggleThreads),
    ]).in_bar("threads", 11).anywhere(),
    Binding::new("a", "all, or just --pid's", &[(Letter('a'), Action::ToggleAll)]).in_bar("all", 9).anywhere(),
    Binding::new("b", "growth from now; B clears", &[
        (Letter('b'), Action::MarkBaseline), (Letter('B'), Action::ClearBaseline),
    ]).in_bar("baseline", 10).anywhere(),
]);

pub struct Processes;

#[derive(Clone, PartialEq, Eq)]
pub enum Page {
    List,
    Groups(GroupBy),
    Members {
        by: GroupBy,
        key: String,
    },
    /// A process's page, with the cursor on its memory or on its threads.
    Memory(MemoryPage),
    Threads(ProcessKey),
}

impl TableView for Processes {
    type Page = Page;

    const NAME: &'static str = "Processes";
    const ABOUT: &'static str = "CPU time, waits and memory of each process and mapping";
    const COMPARED: &'static [&'static str] =
        &[time_tables::CAUSES, time_tables::FUNCTIONS, "processes", "categories"];
    const SHORT_NAME: &'static str = "Procs";
    const LISTS: &'static [Page] = &[
        Page::List,
        Page::Groups(GroupBy::Name),
        Page::Groups(GroupBy::Parent),
        Page::Groups(GroupBy::Cgroup),
    ];

    fn needs(&self, open: &OpenPage<Page>, state: &ViewState) -> Needs {
        let mut query = Query { processes: true, ..Query::default() };
        match &open.page {
            Page::List | Page::Members { .. } => query.threads = state.shows_threads,
            Page::Groups(_) => {}
            Page::Memory(MemoryPage { process, .. }) | Page::Threads(process) => {
                (query.pid, query.threads) = (Some(process.pid), true);
                query.counters = true;
            }
        }
        Needs { query, ..Needs::default() }
    }

    fn table<'a>(&self, page: &'a Page, state: &'a ViewState) -> TableData<'a> {
        let columns = || columns::processes::processes(&state.snapshot);
        match page {
            Page::List => {
                process_table(state, "Processes", columns(), |process| state.lists(process))
            }
            Page::Groups(by) => group_table(state, *by),
            Page::Members { by, key } => {
                let is_member =
                    |process: &ProcessRow| state.lists(process) && by.key(process) == *key;
                process_table(
                    state,
                    &format!("Processes with {} {key}", by.word()),
                    columns(),
                    is_member,
                )
            }
            Page::Memory(page) => page.table(state),
            Page::Threads(process) => thread_table(state, *process),
        }
    }

    fn subject(&self, open: &OpenPage<Page>, _state: &ViewState) -> Option<Subject> {
        match &open.page {
            Page::Memory(page) => Some(Subject::Process(page.process)),
            _ => open.table.selected().subject(),
        }
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        match list.page {
            Page::Memory(page) => {
                draw_command(buffer, &mut area, state, page.process);
                page.draw_totals(buffer, &mut area, state);
                if *page == MemoryPage::new(page.process) && state.snapshot.has_thread_states() {
                    let threads =
                        thread_table(state, page.process).with_footer("t moves here").in_order();
                    let height = table::height_for(threads.rows.len(), area.height * 2 / 5);
                    table::draw(buffer, take_bottom(&mut area, height), &threads, None);
                }
            }
            Page::Threads(process) => {
                MemoryPage::new(*process).draw_totals(buffer, &mut area, state)
            }
            _ if state.snapshot.has_thread_states() => {
                state_bar::draw_legend(buffer, take_bottom(&mut area, 1));
            }
            _ => {}
        }
        list.draw(buffer, area);
    }

    fn open(&mut self, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        let open = pages.current();
        if let (Page::Memory(page), Target::Name(name)) = (&open.page, open.table.selected())
            && let Some(beneath) = page.beneath(name.clone())
        {
            pages.push(Page::Memory(beneath));
        } else if let (&Page::Groups(by), Target::Name(key)) = (&open.page, open.table.selected()) {
            pages.push(Page::Members { by, key: key.clone() });
        }
        Outcome::Handled
    }

    fn follow(
        &mut self,
        route: Route,
        pages: &mut Pages<Page>,
        context: &mut Context,
    ) -> Result<bool> {
        let Route::Process(process) = route else { return Ok(false) };
        if !context.is_current_view || !matches!(pages.current().page, Page::Members { .. }) {
            pages.return_to_root();
        }
        pages.push(Page::Memory(MemoryPage::new(process)));
        Ok(true)
    }

    /// A saved smaps file is one process's mappings and nothing else.
    fn claims_source(&mut self, pages: &mut Pages<Page>, state: &ViewState) -> bool {
        match &state.snapshot.processes[..] {
            [only] if only.mappings.is_some() => {
                pages.push(Page::Memory(MemoryPage::new(ProcessKey::of(only))));
                true
            }
            _ => false,
        }
    }

    fn key_hints(&self, page: &Page, state: &ViewState) -> Vec<KeyHint> {
        KEYS.hints(|action| match action {
            Action::ToggleThreads => *page == Page::List || state.snapshot.has_thread_states(),
            Action::ToggleAll => !state.chosen.is_empty(),
            Action::MarkBaseline | Action::ClearBaseline => state.playhead.has_time(),
        })
    }

    fn handle_key(&mut self, key: Key, pages: &mut Pages<Page>, context: &mut Context) -> Outcome {
        match KEYS.action(key) {
            None => Outcome::Ignored,
            Some(Action::ToggleThreads) => {
                match pages.current().page.clone() {
                    Page::Memory(page) if context.is_current_view => {
                        pages.push(Page::Threads(page.process))
                    }
                    Page::Threads(_) if context.is_current_view => pages.pop(),
                    _ => context.state.shows_threads = !context.state.shows_threads,
                }
                Outcome::Handled
            }
            Some(Action::ToggleAll) => {
                context.state.shows_all = !context.state.shows_all;
                Outcome::Handled
            }
            Some(Action::MarkBaseline) => {
                let query = Query { processes: true, ..Query::default() };
                context.state.baseline = Baseline::mark(&context.session.snapshot(&query));
                Outcome::Message("baseline marked: growth counts from now".into())
            }
            Some(Action::ClearBaseline) => {
                context.state.baseline = Baseline::default();
                Outcome::Message("baseline cleared".into())
            }
        }
    }
}

/// Removes the lines that it draws on from the top of `area`.
fn draw_command(buffer: &mut Buffer, area: &mut Rect, state: &ViewState, key: ProcessKey) {
    const MOST_LINES: usize = 3;
    let Some(process) = state.snapshot.processes.iter().find(|it| ProcessKey::of(it) == key) else {
        return;
    };
    let lines =
        process.cmdline.iter().flat_map(|it| wrap(it, usize::from(area.width).saturating_sub(2)));
    for line in Vec::from_iter(lines.take(MOST_LINES)) {
        LineWriter::new(buffer, take_top(area, 1)).skip(1).write(&line, PLAIN);
    }
    if let Some(cgroup) = &process.cgroup {
        let mut line = LineWriter::new(buffer, take_top(area, 1));
        line.skip(1).write("cgroup ", FAINT);
        line.write(&ending(cgroup, line.room()), PLAIN);
    }
}

fn group_table(state: &ViewState, by: GroupBy) -> TableData<'_> {
    let snapshot = &state.snapshot;
    let groups = groups_of(snapshot, by, |process| state.lists(process));
    let row_for = |group: &Group| {
        Row::new(&group.key).standing_for(Target::Name(group.key.clone())).faint_if(group.sum.ended)
    };
    let footer = match snapshot.dropped_processes {
        0 => String::new(),
        count => format!("{count} more that ended are not counted"),
    };
    let title = format!("Processes by {}, {}", by.word(), state.period());
    TableData::new(title, columns::groups::groups(snapshot), groups, row_for)
        .sorted_by("cpu")
        .with_footer(footer)
        .or_because(why_no_processes(state))
}

fn why_no_processes(state: &ViewState) -> String {
    match state.is_narrowed() {
        true => format!("No process here is `{}`. Press a for all.", state.chosen.join("` or `")),
        false if state.snapshot.has_any::<Power>() => {
            "This source has shown no processes so far. Press O for its figures on power.".into()
        }
        false => "This source has shown no processes so far.".into(),
    }
}

pub fn process_table<'a>(
    state: &'a ViewState,
    subject: &str,
    mut columns: Columns<'a, Task<'a>>,
    is_listed: impl Fn(&ProcessRow) -> bool,
) -> TableData<'a> {
    let (title, sort_title) = match state.baseline.marked_at {
        Some(ts) => {
            columns.redefine("growth", Unit::ByteChange, |task| {
                state.baseline.growth(task.living_process()?)
            });
            let since = units::clock(state.since_start(ts), 0);
            (format!("{subject}, growth since {since}"), "growth")
        }
        None => (format!("{subject}, {}", state.period()), "cpu"),
    };
    let mut data = TableData::new(title, columns, tasks(&state.snapshot, is_listed), task_row);
    // Marking or clearing a baseline brings back the order that suits it.
    data.order_version = state.baseline.marked_at;
    let footer = match state.is_narrowed() {
        true => format!("only {}; a shows all", state.chosen.join(", ")),
        false => fastest_growing(&state.snapshot).unwrap_or_default(),
    };
    data.sorted_by(sort_title).with_footer(footer).or_because(why_no_processes(state))
}

fn thread_table(state: &ViewState, key: ProcessKey) -> TableData<'_> {
    let process = state.snapshot.processes.iter().filter(move |it| ProcessKey::of(it) == key);
    let threads = process.flat_map(Task::threads_of);
    let row_for = |task: &Task| task_row(task).child_if(false);
    TableData::new(
        format!("Threads, {}", state.period()),
        columns::processes::threads(&state.snapshot),
        threads,
        row_for,
    )
    .sorted_by("cpu")
    .or_because("It has none in this window.")
}

/// Lists each process. Its threads follow it if it has more than one and they were fetched.
fn tasks(snapshot: &Snapshot, is_listed: impl Fn(&ProcessRow) -> bool) -> Vec<Task<'_>> {
    // Sorting keeps the order of equal rows, so among those the largest process comes first.
    let mut processes: Vec<_> = snapshot.processes.iter().filter(|it| is_listed(it)).collect();
    processes.sort_by_cached_key(|process| Reverse(process.memory.rss));
    let mut tasks = Vec::with_capacity(processes.len());
    for process in processes {
        let memory = (!process.ended).then_some(&process.memory);
        tasks.push(Task { memory, ..Task::process(process) });
        if process.threads.len() > 1 {
            tasks.extend(Task::threads_of(process));
        }
    }
    tasks
}

fn task_row(task: &Task) -> Row {
    let process = ProcessKey::of(task.process);
    let thread = Subject::Thread { tid: task.id, born: Some(task.born) };
    let route = if task.is_thread { Route::Why(thread) } else { Route::Process(process) };
    Row::new((process, task.is_thread, task.id, task.born))
        .standing_for(Target::Route(route))
        .child_if(task.is_thread)
        .faint_if(task.has_ended)
}

/// Describes the process that grew fast within the window, or else the one that grew steadily over
/// a longer time.
fn fastest_growing(snapshot: &Snapshot) -> Option<String> {
    let fastest = |rate: &dyn Fn(&ProcessRow) -> Option<f64>| {
        // A tracetop's history fills quickly at first, up to its limit.
        let living = snapshot.processes.iter().filter(|it| !it.ended && !it.is_tracetop);
        let rates = living.filter_map(|process| Some((process, rate(process)?)));
        rates.max_by(|(_, a), (_, b)| a.total_cmp(b))
    };
    let bytes = |kb: f64| units::byte_change((kb * 1024.0) as i64);
    if let Some((process, kb_per_second)) = fastest(&|process| process.growth_kb_per_second)
        && kb_per_second >= NOTABLE_GROWTH_KB_PER_SECOND
    {
        return Some(format!("growing fastest, {}/s: {}", bytes(kb_per_second), process.name));
    }
    let (process, kb_per_second) = fastest(&|process| process.steady_growth_kb_per_second)?;
    Some(format!("growing fastest, a steady {}/min: {}", bytes(kb_per_second * 60.0), process.name))
}
