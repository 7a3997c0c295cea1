//! The columns of an ANR.

use super::sums::Anr;
use crate::columns::{Columns, Unit, Value};

/// The `at` column counts from `start`.
pub fn anrs<'a>(start: u64) -> Columns<'a, &'a Anr> {
    let mut columns = Columns::<&Anr>::default();
    columns.add("at", Unit::Clock(3), move |anr| anr.ts.saturating_sub(start)).help(
        "When Android gave up waiting. Enter shows the main thread until then, and y explains it.",
    );
    columns.add_json("ts", Unit::Time, |anr| anr.ts);
    columns
        .add("pid", Unit::Id, |anr| Value::id(anr.main_thread.map(|id| id.tid)))
        .json("pid")
        .rank(1);
    columns.add("process", Unit::Path, |anr| &*anr.name).json("name").width(20).stretch(1);
    columns
        .add("subject", Unit::Text, |anr| anr.subject.as_deref())
        .json("subject")
        .width(20)
        .stretch(3)
        .help("What Android had been waiting for.");
    columns
}

/// Returns words such as `com.example.app was not responding (Input dispatching timed out)`.
pub fn sentence(anr: &Anr) -> String {
    let subject = anr.subject.as_deref().and_then(|text| text.split([':', '(', '{']).next());
    let subject = subject.map_or(String::new(), |words| format!(" ({})", words.trim()));
    format!("ANR: {} was not responding{subject}", anr.name)
}
