//! The apps that have been launched since the start, the latest first.

use super::columns;
use super::sums::{StartupRow, Startups};
use crate::ui::route::{Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{OpenPage, TableView};
use crate::ui::view::Needs;
use crate::ui::view_state::ViewState;

pub struct StartupsView;

impl TableView for StartupsView {
    type Page = ();

    const NAME: &'static str = "Starts";
    const ABOUT: &'static str = "How long each app took to start";
    const COMPARED: &'static [&'static str] = &["startups"];
    const LISTS: &'static [()] = &[()];

    fn is_filled(&self, state: &ViewState) -> bool {
        !state.snapshot.rows::<Startups>().is_empty()
    }

    fn needs(&self, _page: &OpenPage<()>, _state: &ViewState) -> Needs {
        Needs::default()
    }

    fn table<'a>(&self, _page: &(), state: &'a ViewState) -> TableData<'a> {
        let row_for = |row: &&StartupRow| {
            Row::new((row.start, &row.package))
                .standing_for(Target::Route(Route::Timeline(Subject::startup(row))))
        };
        let why_none = match state.is_local {
            true => "No launch has been marked so far. Start with --atrace am,wm.".into(),
            false => state.why_no("app starts", false),
        };
        let columns = columns::startups(state.playhead.start);
        TableData::new("App starts", columns, state.snapshot.rows::<Startups>(), row_for)
            .sorted_by("at")
            .or_because(why_none)
    }
}
