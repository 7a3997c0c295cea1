//! Snapshots and events as text and JSON, for people and scripts with no terminal.

mod changes;
mod events;
mod json;
mod leaks;
mod metrics;
mod objects;
mod place_text;
mod profile;
mod prometheus;
mod safe_json;
mod table;
mod text;
mod why_json;
mod why_phrases;
mod why_stories;
mod why_summary;
mod why_text;

pub use changes::{
    change_summary, change_warnings, change_words, write_changes_json, write_changes_text,
};
pub use events::{EventStyle, EventWriter};
pub use json::write_json;
pub use metrics::{Metrics, Run};
pub use objects::{Nesting, Object, flat, with_list};
pub use profile::{names_of, write_folded, write_pprof};
pub use prometheus::Exposition;
pub use safe_json::write_pretty;
pub use table::{write_table, write_top};
pub use text::write_text;
pub use why_json::write_answer;
pub use why_phrases::{cause_phrase, headline, reason};
pub use why_text::{Line, SCREEN_ROWS, answer_lines, detail_lines, rows_of};

use crate::columns::groups::GroupBy;
pub use crate::columns::units;
use crate::heap::Analysis;
use crate::model::Snapshot;

pub struct Report<'a> {
    pub snapshot: &'a Snapshot,
    pub heaps: &'a [Analysis],
    pub group_by: Option<GroupBy>,
}
