//! The ANRs since the start, the latest first.

use super::columns;
use super::sums::{Anr, Anrs};
use crate::ui::route::{Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{OpenPage, TableView};
use crate::ui::view::Needs;
use crate::ui::view_state::ViewState;

pub struct AnrsView;

impl TableView for AnrsView {
    type Page = ();

    const NAME: &'static str = "ANRs";
    const ABOUT: &'static str = "Apps that stopped responding";
    const LISTS: &'static [()] = &[()];

    fn is_filled(&self, state: &ViewState) -> bool {
        state.snapshot.has_any::<Anrs>()
    }

    fn needs(&self, _page: &OpenPage<()>, _state: &ViewState) -> Needs {
        Needs::default()
    }

    fn table<'a>(&self, _page: &(), state: &'a ViewState) -> TableData<'a> {
        let row_for = |anr: &&Anr| {
            Row::new(anr.ts).standing_for(Target::Route(Route::Timeline(Subject::anr(anr))))
        };
        let why_none = match state.is_local {
            true => "No ANR has been marked so far. On a phone, start with --atrace am.".into(),
            false => state.why_no("ANRs", false),
        };
        let columns = columns::anrs(state.playhead.start);
        TableData::new(
            "Apps that were not responding",
            columns,
            state.snapshot.rows::<Anrs>(),
            row_for,
        )
        .sorted_by("at")
        .or_because(why_none)
    }
}
