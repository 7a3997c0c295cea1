//! `tracetop diff` as text and JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::objects::Object;
use super::table::write_table;
use super::why_phrases::phrase_of;
use super::write_pretty;
use crate::columns::changes::{self, amount, measure_words, name};
use crate::diff::time_tables;
use crate::diff::{Change, Comparison, Direction, Scale};
use crate::event::text::{counted, printable};
use crate::why::Cause;

/// This many rows fit a small terminal, together with the summary and a warning or two.
const MOST_ROWS: usize = 15;

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    summary: String,
    warnings: &'a [String],
    changes: Vec<Object<'a>>,
}

pub fn write_changes_json(
    out: &mut dyn Write,
    comparison: &Comparison,
    warnings: &[String],
) -> io::Result<()> {
    let changes = Object::list(&changes::changes(), &comparison.changes);
    write_pretty(
        out,
        &Document { version: 1, summary: change_summary(comparison), warnings, changes },
    )
}

pub fn write_changes_text(
    out: &mut dyn Write,
    comparison: &Comparison,
    shows_all: bool,
) -> io::Result<()> {
    writeln!(out, "{}", change_summary(comparison))?;
    let all = &comparison.changes;
    let rows = Vec::from_iter(all.iter().take(if shows_all { usize::MAX } else { MOST_ROWS }));
    write_table(out, "Changes, the most important first", &changes::changes(), &rows)?;
    if rows.len() < all.len() {
        writeln!(out, "\n`diff --all` shows {} more.", all.len() - rows.len())?;
    }
    Ok(())
}

/// Returns all that the reader should know before trusting the comparison.
pub fn change_warnings(comparison: &Comparison) -> Vec<String> {
    let of_side = |is_after: bool| {
        let kinds = Vec::from_iter(
            comparison.not_comparable.iter().filter(|it| it.1 == is_after).map(|it| it.0),
        );
        let side = if is_after { "AFTER" } else { "BEFORE" };
        (!kinds.is_empty())
            .then(|| format!("not comparable, as only {side} measured them: {}", kinds.join(", ")))
    };
    let unsure = comparison.changes.iter().any(|it| !it.is_sure).then_some(
        "a change with a ? rests on too few samples to tell it from noise; record several of each",
    );
    let few = comparison.has_few_samples.then_some(
        "a side has only one or two samples, so a small change can't be told from noise; record several of each",
    );
    comparison
        .warnings
        .iter()
        .cloned()
        .chain([false, true].into_iter().filter_map(of_side))
        .chain(unsure.or(few).map(String::from))
        .collect()
}

/// Returns the most important change as a sentence, which is safe to print.
pub fn change_summary(comparison: &Comparison) -> String {
    let Some(lead) = comparison.changes.first() else {
        return format!(
            "No change stands out in any of {}.",
            counted(comparison.compared as u64, "figure")
        );
    };
    let all = &comparison.changes;
    let words = match (lead.scale, lead.key.table) {
        (Scale::Time, _) if lead.key.measure == "duration_ns" => of_job(lead, all),
        (Scale::Share, table) if time_tables::is_by_cause(table) => {
            let mut words = of_threads(lead, all);
            // A thread that waits for another has only the symptom.
            let culprit =
                part_of(lead, all, time_tables::CULPRITS).and_then(|it| it.key.part.as_ref());
            let is_root = |it: &&Change| {
                Some(&it.key.owner) == culprit
                    && it.key.owner != lead.key.owner
                    && it.key.table == time_tables::CAUSES
                    && it.direction() == lead.direction()
            };
            words.extend(
                all.iter().find(is_root).map(|root| format!("; {}", of_threads(root, all))),
            );
            words
        }
        _ => change_words(lead),
    };
    format!("{}.", printable(&words))
}

fn from_words(change: &Change) -> String {
    let direction = if change.difference() > 0.0 { "up" } else { "down" };
    format!("{direction} from {}", amount(change.scale, change.before.unwrap_or(0.0)))
}

/// Returns the change in this table that makes up most of another change of the same owner.
fn part_of<'a>(whole: &Change, all: &'a [Change], table: &str) -> Option<&'a Change> {
    let is_of_it = |it: &&Change| {
        (it.key.table, &it.key.owner) == (table, &whole.key.owner)
            && (it.key.measure == whole.key.measure || whole.key.measure == "duration_ns")
            && it.difference() / whole.difference() >= 0.5
    };
    all.iter()
        .filter(is_of_it)
        .max_by(|one, other| one.difference().abs().total_cmp(&other.difference().abs()))
}

fn cause_words(change: &Change, all: &[Change]) -> String {
    let culprit = part_of(change, all, time_tables::CULPRITS).and_then(|it| it.key.part.as_deref());
    let detail = change.detail.as_ref().map_or(String::new(), |detail| format!(" ({detail})"));
    let words = Cause::named(change.key.measure)
        .map(|cause| phrase_of(cause, culprit, &detail))
        .unwrap_or_default();
    let own = Some(change).filter(|it| it.key.table == time_tables::FUNCTIONS);
    let function = own
        .or_else(|| part_of(change, all, time_tables::FUNCTIONS))
        .and_then(|it| it.key.part.as_ref());
    function.map_or(words.clone(), |function| format!("{words} in {function}"))
}

fn of_threads(change: &Change, all: &[Change]) -> String {
    let now = amount(change.scale, change.after.unwrap_or(0.0));
    // Only running is summed over threads, as a share of one CPU.
    let whole =
        if change.before > Some(1.0) || change.after > Some(1.0) { "a CPU's" } else { "its" };
    format!(
        "{} now spends {now} of {whole} time {}, {}",
        change.key.owner,
        cause_words(change, all),
        from_words(change)
    )
}

fn of_job(change: &Change, all: &[Change]) -> String {
    let how = match change.direction() {
        Direction::Up => "slower",
        Direction::Down => "faster",
        Direction::Appeared | Direction::Vanished => return change_words(change),
    };
    let share_words = |part: &Change| {
        if part.difference() / change.difference() >= 0.95 { "all" } else { "mostly" }
    };
    let of_cause = part_of(change, all, time_tables::CAUSES);
    let place =
        part_of(change, all, time_tables::SLICES).or(part_of(change, all, time_tables::PHASES));
    let parts = match (
        of_cause.filter(|it| it.key.measure != Cause::Running.name() || place.is_none()),
        place,
    ) {
        (Some(cause), place) => {
            let place = place
                .and_then(|it| it.key.part.as_ref())
                .map_or(String::new(), |name| format!(", in {name}"));
            format!(
                ", {} of it {}{place}",
                share_words(cause).replace("mostly", "most"),
                cause_words(cause, all)
            )
        }
        (None, Some(place)) => {
            format!(", {} in {}", share_words(place), place.key.part.as_deref().unwrap_or_default())
        }
        (None, None) => String::new(),
    };
    let by = amount(change.scale, change.difference().abs());
    let owner = ["the ", "a "].iter().find_map(|article| {
        Some(
            article[..1].to_uppercase()
                + change.key.owner.get(1..).filter(|_| change.key.owner.starts_with(article))?,
        )
    });
    format!(
        "{} is {by} {how}{}",
        owner.as_ref().unwrap_or(&change.key.owner),
        parts.trim_end_matches(" …")
    )
}

pub fn change_words(change: &Change) -> String {
    let (what, measure) = (name(&change.key), measure_words(change));
    let value = amount(change.scale, change.after.or(change.before).unwrap_or(0.0));
    match change.direction() {
        Direction::Appeared => format!("{what} is new, and its {measure} is {value}"),
        Direction::Vanished => format!("{what} is gone, and its {measure} was {value}"),
        Direction::Up | Direction::Down if change.scale == Scale::Count => {
            format!("{what}: the count of {measure} is now {value}, {}", from_words(change))
        }
        Direction::Up | Direction::Down => {
            format!("{what}: {measure} is now {value}, {}", from_words(change))
        }
    }
}
