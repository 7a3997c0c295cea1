//! The cgroups, as a tree or as a list that can be sorted. Enter lists one's processes.

use std::path::Path;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::processes::process_table;
use crate::columns::{self, Unit};
use crate::event::cgroup_path::{cgroup_name, short_path};
use crate::model::{CgroupRow, ProcessRow, Query};
use crate::ui::route::{CgroupKey, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_bottom;
use crate::ui::widgets::state_bar;

pub struct Cgroups;

#[derive(Clone, PartialEq, Eq)]
pub enum Page {
    Tree,
    List,
    Processes { path: String },
}

impl TableView for Cgroups {
    type Page = Page;

    const NAME: &'static str = "Cgroups";
    const ABOUT: &'static str = "Containers and services: limits, throttling, pressure";
    const COMPARED: &'static [&'static str] = &["cgroups"];
    const LISTS: &'static [Page] = &[Page::Tree, Page::List];

    fn is_filled(&self, state: &ViewState) -> bool {
        state.snapshot.has_cgroups
    }

    fn needs(&self, open: &OpenPage<Page>, state: &ViewState) -> Needs {
        let processes = matches!(open.page, Page::Processes { .. });
        let threads = processes && state.shows_threads;
        Needs {
            query: Query { cgroups: true, processes, threads, ..Query::default() },
            ..Needs::default()
        }
    }

    fn table<'a>(&self, page: &'a Page, state: &'a ViewState) -> TableData<'a> {
        let snapshot = &state.snapshot;
        let mut columns = columns::cgroups::cgroups(snapshot);
        let row_for = |row: &&CgroupRow| {
            Row::new(&row.path)
                .standing_for(Target::Name(row.path.clone()))
                .faint_if(row.process_count == 0)
        };
        let title = format!("Cgroups, {}", state.period());
        let data = match page {
            Page::Tree => {
                columns
                    .redefine("cgroup", Unit::Text, |row| columns::cgroups::name_in_tree(row))
                    .width(22);
                let rows = columns::cgroups::in_tree_order(&snapshot.cgroups);
                TableData::new(title, columns, rows, row_for).with_footer("v for a list to sort")
            }
            Page::List => {
                columns.redefine("cgroup", Unit::Path, |row| short_path(&row.path)).width(22);
                TableData::new(title, columns, snapshot.cgroups.iter().skip(1), row_for)
                    .sorted_by("cpu")
            }
            Page::Processes { path } => {
                let is_inside = |process: &ProcessRow| {
                    process.cgroup.as_deref().is_some_and(|own| Path::new(own).starts_with(path))
                };
                let subject = format!("Processes in {}", cgroup_name(path));
                let columns = columns::processes::processes(snapshot);
                return process_table(state, &subject, columns, is_inside).with_footer(path);
            }
        };
        data.or_because(match state.is_local {
            true => "No cgroups can be read here. In a container, run tracetop on the host.",
            false => "This source says nothing of cgroups.",
        })
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        if matches!(list.page, Page::Processes { .. }) && state.snapshot.has_thread_states() {
            state_bar::draw_legend(buffer, take_bottom(&mut area, 1));
        }
        list.draw(buffer, area);
    }

    fn open(&mut self, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        if let Target::Name(path) = pages.current().table.selected().clone() {
            pages.push(Page::Processes { path });
        }
        Outcome::Handled
    }

    fn subject(&self, open: &OpenPage<Page>, _state: &ViewState) -> Option<Subject> {
        match open.table.selected() {
            Target::Name(path) => Some(Subject::Cgroup(CgroupKey::of(path))),
            process => process.subject(),
        }
    }
}
