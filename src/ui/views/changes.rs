//! What has changed since the run that `--baseline` names. The other tables get a column for it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::columns::changes;
use crate::diff::{Change, time_tables};
use crate::model::Query;
use crate::report::{change_summary, change_warnings};
use crate::ui::route::{ProcessKey, Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, Pages, TableView};
use crate::ui::view::Needs;
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_top;
use crate::ui::widgets::panel;
use crate::ui::widgets::text::width;

pub struct Changes;

impl TableView for Changes {
    type Page = ();

    const NAME: &'static str = "What changed";
    const ABOUT: &'static str = "What differs from the run given with --baseline";
    const SHORT_NAME: &'static str = "Changes";
    const LISTS: &'static [()] = &[()];
    const FOLLOWS_TIME: bool = false;

    fn is_filled(&self, state: &ViewState) -> bool {
        state.comparison.is_some()
    }

    fn needs(&self, _page: &OpenPage<()>, _state: &ViewState) -> Needs {
        Needs {
            query: Query { processes: true, ended: true, ..Query::default() },
            ..Needs::default()
        }
    }

    fn table<'a>(&self, _page: &(), state: &'a ViewState) -> TableData<'a> {
        let Some(comparison) = &state.comparison else {
            return TableData::empty(
                "Changes",
                "To compare two runs, start with `tracetop AFTER --baseline BEFORE`.",
            );
        };
        let of_run = state.playhead.has_time().then_some(Route::Why(Subject::Machine));
        let row_for = |it: &&Change| {
            Row::new((it.key.table, &it.key.owner, &it.key.part, it.key.measure))
                .standing_for(route_of(it, state).or(of_run).map_or(Target::Nothing, Target::Route))
        };
        TableData::new(
            "Changes, the most important first",
            changes::changes(),
            &comparison.changes,
            row_for,
        )
        .or_because("None.")
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<()>, state: &ViewState) {
        if let Some(comparison) = &state.comparison {
            let notes =
                change_warnings(comparison).into_iter().map(|warning| format!(" Note: {warning}."));
            let text = change_summary(comparison) + &String::from_iter(notes);
            let height = (width(&text) * 11 / 10)
                .div_ceil(area.width.saturating_sub(4).max(1).into())
                as u16
                + 2;
            let place = take_top(&mut area, height.min(8));
            let inner = panel::draw(buffer, place, "Since the baseline", "", false);
            panel::draw_paragraph(buffer, inner, &text);
            // This paragraph is the answer, so it is not faint like an explanation.
            buffer.set_style(inner, Style::reset());
        }
        list.draw(buffer, area);
    }

    fn claims_source(&mut self, _pages: &mut Pages<()>, state: &ViewState) -> bool {
        state.comparison.is_some()
    }
}

/// Returns the page with the evidence for a change, if it is a change in a program that this run has. Of
/// several processes with that name, the page is of the busiest.
fn route_of(change: &Change, state: &ViewState) -> Option<Route> {
    let program = change.row_name.split(' ').next()?;
    let named = state.snapshot.processes.iter().filter(|it| it.name == program);
    let process = ProcessKey::of(named.max_by_key(|it| it.activity.cpu_ns)?);
    match change.key.table {
        time_tables::FUNCTIONS => Some(Route::Flame(Subject::Process(process))),
        "processes" => Some(Route::Process(process)),
        table => (time_tables::is_by_cause(table) || ["threads", "services"].contains(&table))
            .then_some(Route::Why(Subject::Process(process))),
    }
}
