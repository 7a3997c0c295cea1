//! The processes killed for memory since the start, the latest first.

use super::columns;
use super::sums::{Kill, Kills};
use crate::ui::route::{Route, Subject, Target};
use crate::ui::table_data::{Row, TableData};
use crate::ui::table_view::{OpenPage, TableView};
use crate::ui::view::Needs;
use crate::ui::view_state::ViewState;

pub struct KillsView;

impl TableView for KillsView {
    type Page = ();

    const NAME: &'static str = "Kills";
    const ABOUT: &'static str = "Processes that were killed for lack of memory";
    const LISTS: &'static [()] = &[()];

    fn is_filled(&self, state: &ViewState) -> bool {
        state.snapshot.rows::<Kills>().count > 0
    }

    fn needs(&self, _page: &OpenPage<()>, _state: &ViewState) -> Needs {
        Needs::default()
    }

    fn table<'a>(&self, _page: &(), state: &'a ViewState) -> TableData<'a> {
        let all = state.snapshot.rows::<Kills>();
        let row_for = |kill: &&Kill| {
            Row::new(kill.process).standing_for(Target::Route(Route::Timeline(Subject::kill(kill))))
        };
        let footer = match all.unlisted() {
            0 => String::new(),
            count => format!("and {count} earlier"),
        };
        let why_none = match state.snapshot.traces_kills() {
            true => "Nobody has been killed for memory so far.".into(),
            false => state.why_no("kills for memory", false),
        };
        TableData::new(
            format!("{} kills", columns::kind_of(all)),
            columns::kills(state.playhead.start),
            &all.listed,
            row_for,
        )
        .sorted_by("at")
        .with_footer(footer)
        .or_because(why_none)
    }
}
