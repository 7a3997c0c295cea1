//! Rails, idle states, reasons for waking and clocks. `v` moves the cursor from one list to the next. Idle states
//! are traced while this view is open.
//!
//! ```text
//! ┌ the list with the cursor ─┐┌ the others ─┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::columns;
use super::sums::Power;
use crate::columns::markers;
use crate::model::Query;
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{List, OpenPage, TableView};
use crate::ui::view::Needs;
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::{take_left, take_top};
use crate::ui::widgets::table;

pub struct PowerView;

/// A page is an index among the lists that have rows.
type Page = usize;

impl TableView for PowerView {
    type Page = Page;

    const NAME: &'static str = "Power";
    const ABOUT: &'static str = "Idle states, power rails, clocks and suspends";
    const COMPARED: &'static [&'static str] = &["rails"];
    const LISTS: &'static [Page] = &[0, 1, 2, 3];

    fn is_filled(&self, state: &ViewState) -> bool {
        state.snapshot.has_any::<Power>()
    }

    fn needs(&self, _page: &OpenPage<Page>, _state: &ViewState) -> Needs {
        Needs {
            query: Query { counters: true, ..Query::of::<Power>() },
            idle_states: true,
            ..Needs::default()
        }
    }

    fn table<'a>(&self, page: &Page, state: &'a ViewState) -> TableData<'a> {
        let is_traced = state.snapshot.traces("/cpu_idle");
        let none =
            || TableData::empty("Power", state.why_no("idle states, rails or suspends", is_traced));
        lists_from(*page, state).into_iter().next().unwrap_or_else(none)
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<Page>, state: &ViewState) {
        let others = Vec::from_iter(lists_from(*list.page, state).into_iter().skip(1));
        let width = if others.is_empty() { area.width } else { area.width * 11 / 20 };
        list.draw(buffer, take_left(&mut area, width));
        for (other, left) in others.iter().zip((1..=others.len() as u16).rev()) {
            let height = table::height_for(other.rows.len(), area.height / left);
            table::draw(buffer, take_top(&mut area, height), other, None);
        }
    }
}

/// Returns the lists that have rows, starting with the one at this place.
fn lists_from(page: Page, state: &ViewState) -> Vec<TableData<'_>> {
    let (snapshot, period) = (&state.snapshot, state.period());
    let rows = snapshot.rows::<Power>();
    let clocks = snapshot.markers.counters.iter().filter(|row| row.is_clock());
    let suspends = rows.suspends.map_or_else(|| "Reasons for waking".into(), columns::suspends);
    let mut lists = vec![
        TableData::new(format!("Rails, {period}"), columns::rails(), &rows.rails, |row| {
            Row::new(&row.name)
        }),
        TableData::new(
            format!("Idle states, {period}"),
            columns::idle_states(snapshot),
            &rows.idle,
            |row| Row::new((row.cpu, row.state)),
        ),
        TableData::new("Clocks", markers::levels(), clocks, |row| Row::new(&row.name)),
    ];
    lists.retain(|list| !list.rows.is_empty());
    if rows.suspends.is_some() || !rows.reasons.is_empty() {
        let reasons =
            TableData::new(suspends, columns::reasons(), &rows.reasons, |row| Row::new(&row.name));
        lists.push(reasons.or_because("No reason for waking was marked."));
    }
    let first = page.checked_rem(lists.len()).unwrap_or(0);
    lists.rotate_left(first);
    lists
}
