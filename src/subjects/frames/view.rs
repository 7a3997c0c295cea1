//! Each app's frames, and the selected app's worst.
//!
//! ```text
//! ┌ Frames ──────────────────────────────┐
//! ┌ By length ─┐┌ Worst frames ──────────┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::columns;
use super::sums::{FrameRow, Frames};
use crate::model::Query;
use crate::ui::route::{Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::{Context, Needs, Outcome};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::{take_left, take_top};
use crate::ui::widgets::{histogram, table};

const NONE_ENDED: &str = "None ended in this window.";

pub struct FramesView;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Apps,
    Worst { app: u64 },
}

impl TableView for FramesView {
    type Page = Page;

    const NAME: &'static str = "Frames";
    const ABOUT: &'static str = "Each app's frames, and its worst janky ones";
    const COMPARED: &'static [&'static str] = &["frames"];
    const LISTS: &'static [Page] = &[Page::Apps];

    fn is_filled(&self, state: &ViewState) -> bool {
        state.snapshot.has_any::<Frames>()
    }

    fn needs(&self, _page: &OpenPage<Page>, _state: &ViewState) -> Needs {
        Needs { query: Query::of::<Frames>(), ..Needs::default() }
    }

    fn table<'a>(&self, page: &Page, state: &'a ViewState) -> TableData<'a> {
        match *page {
            Page::Apps => app_table(state, state.snapshot.rows::<Frames>()),
            Page::Worst { app } => worst_table(state, find(state, app)),
        }
    }

    fn open(&mut self, pages: &mut Pages<Page>, _context: &mut Context) -> Outcome {
        if let Some(app) = pages.current().table.selected().id() {
            pages.push(Page::Worst { app });
        }
        Outcome::Handled
    }

    fn subject(&self, open: &OpenPage<Page>, state: &ViewState) -> Option<Subject> {
        match open.table.selected() {
            &Target::Id(app) => Some(Subject::frame(find(state, app)?.figures.worst.first()?)),
            frame => frame.subject(),
        }
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        let key = match *list.page {
            Page::Apps => list.selected.id(),
            Page::Worst { app } => Some(app),
        };
        let Some(app) = key.and_then(|key| find(state, key)) else {
            return list.draw(buffer, area);
        };
        let tallest = area.height / 2;
        if *list.page == Page::Apps {
            list.draw(
                buffer,
                take_top(&mut area, table::height_for(list.data.rows.len(), tallest)),
            );
        } else {
            let summary = app_table(state, std::slice::from_ref(app));
            table::draw(buffer, take_top(&mut area, table::height_for(1, tallest)), &summary, None);
        }
        let lengths = histogram::table("By length".into(), Some(&app.figures.lengths), area.height);
        let width = area.width / 3;
        table::draw(buffer, take_left(&mut area, width), &lengths.or_because(NONE_ENDED), None);
        match list.page {
            Page::Apps => table::draw(buffer, area, &worst_table(state, Some(app)), None),
            Page::Worst { .. } => list.draw(buffer, area),
        }
    }
}

fn key_of(row: &FrameRow) -> u64 {
    Row::new(row.process.id).key
}

fn find(state: &ViewState, key: u64) -> Option<&FrameRow> {
    state.snapshot.rows::<Frames>().iter().find(|row| key_of(row) == key)
}

fn app_table<'a>(state: &ViewState, rows: &'a [FrameRow]) -> TableData<'a> {
    let title = format!("Frames{}, {}", columns::source_note(rows), state.period());
    let row_for = |row: &&FrameRow| Row::new(row.process.id).standing_for(Target::Id(key_of(row)));
    let why_none = match state.snapshot.has_any::<Frames>() {
        false if state.is_local => {
            "No app has marked a frame. Start with --atrace gfx,view.".into()
        }
        has_any => state.why_no("frames", has_any),
    };
    TableData::new(title, columns::apps(), rows, row_for).sorted_by("janky").or_because(why_none)
}

fn worst_table<'a>(state: &ViewState, app: Option<&'a FrameRow>) -> TableData<'a> {
    let worst = app.into_iter().flat_map(|row| &row.figures.worst);
    let mut columns = columns::worst(state.playhead.start);
    if app.is_some_and(|row| !row.is_estimate) {
        columns.remove(&["period"]);
    }
    TableData::new("Worst frames", columns, worst, |it| {
        Row::new((it.start, it.frame.token))
            .standing_for(Target::Route(Route::Timeline(Subject::frame(it))))
            .faint_if(!it.frame.jank.is_janky())
    })
    .or_because(NONE_ENDED)
}
