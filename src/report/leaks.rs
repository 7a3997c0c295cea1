//! A heap's leaked activities, fragments and services, each with its path, in text and JSON.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::table::TOP;
use crate::columns::units::bytes;
use crate::event::text::printable;
use crate::heap::{Analysis, Leak};

/// If a path has more steps than this, the steps nearest the root are left out.
const MOST_STEPS: usize = 50;

#[derive(Serialize)]
struct Row<'a> {
    kind: &'static str,
    class: &'a str,
    id: String,
    retained_bytes: u64,
    path: Vec<Step<'a>>,
    path_is_cut: bool,
}

#[derive(Serialize)]
struct Step<'a> {
    held_by: String,
    class: &'a str,
}

fn row<'a>(analysis: &'a Analysis, leak: &Leak) -> Row<'a> {
    let object = analysis.object(leak.object);
    let path = analysis.end_of_path(leak.object, MOST_STEPS);
    let steps = path.iter().flat_map(|path| path.steps(0)).map(|step| Step {
        held_by: step.via.to_string(),
        class: analysis.object(step.object).class_name,
    });
    Row {
        kind: leak.lifecycle.name(),
        class: object.class_name,
        id: format!("{:x}", object.id),
        retained_bytes: object.retained_bytes,
        path: steps.collect(),
        path_is_cut: path.is_some_and(|path| !path.starts_at_root()),
    }
}

/// Serializes as a list of leaks, whose paths are built one at a time. Serializes as `null` if the
/// dump can't show leaks.
pub struct LeakRows<'a>(pub &'a Analysis);

impl Serialize for LeakRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let leaks = self.0.leaks();
        if leaks.are_unknown() {
            return serializer.serialize_none();
        }
        serializer.collect_seq(leaks.found.iter().map(|leak| row(self.0, leak)))
    }
}

/// Writes nothing for a heap that is known to have no activities, fragments or services, such as
/// the heap of any desktop JVM.
pub fn write_text(out: &mut dyn Write, analysis: &Analysis) -> io::Result<()> {
    const TITLE: &str = "Leaked activities, fragments and services";
    let leaks = analysis.leaks();
    match (leaks.found.len(), leaks.doubt) {
        (0, None) => return Ok(()),
        (0, Some(doubt)) => return writeln!(out, "\n{TITLE}: can't tell, as {doubt}"),
        (count @ ..=TOP, _) => writeln!(out, "\n{TITLE} ({count})")?,
        (count, _) => writeln!(out, "\n{TITLE} (top {TOP} of {count})")?,
    }
    for leak in leaks.found.iter().take(TOP) {
        let Row { kind, class, id, retained_bytes, path, path_is_cut } = row(analysis, leak);
        writeln!(out, "{kind} {}@{id} retains {}", printable(class), bytes(retained_bytes))?;
        if path_is_cut {
            writeln!(out, "  ...")?;
        }
        for Step { held_by, class } in path {
            writeln!(out, "  {} -> {}", printable(&held_by), printable(class))?;
        }
    }
    leaks.doubt.map_or(Ok(()), |doubt| writeln!(out, "There may be more, as {doubt}"))
}
