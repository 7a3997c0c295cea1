//! `tracetop report`.

use std::io::{self, BufWriter, Write};
use std::ops::Range;

use anyhow::Result;

use super::args::ReportArgs;
use super::input::Extras;
use super::meter::{Meter, with_meter};
use super::reading::Reading;
use super::tell;
use crate::columns::groups::GroupBy;
use crate::event::{Batch, Feed};
use crate::heap::Analysis;
use crate::model::{Model, ProcessRow, Query, RangeModel, Settings, Snapshot};
use crate::report::{Report, write_json, write_text};
use crate::session::LateGaps;
use crate::source::ReadAhead;
use crate::source::proc::is_chosen;

pub fn run(args: &ReportArgs) -> Result<()> {
    let extras = Extras { baseline: args.baseline.as_deref(), ..Extras::default() };
    print(
        Reading::open(&args.input, extras)?,
        Style { json: args.json, group_by: args.group_by },
        &args.input.pids,
    )
}

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub json: bool,
    pub group_by: Option<GroupBy>,
}

pub fn print(mut reading: Reading, style: Style, chosen: &[String]) -> Result<()> {
    let Style { json, group_by } = style;
    reading.allow_rows();
    let mut model = match reading.range() {
        Some(range) => read_range(&mut reading, range)?,
        None => read_all(&mut reading),
    };
    let dumps = std::mem::take(&mut reading.heaps);
    drop(reading);

    let analyse = |dump| with_meter("analysing the heap", |progress| Analysis::new(dump, progress));
    let heaps: Vec<_> = dumps.into_iter().map(analyse).collect();
    let snapshot = model.snapshot_of(&Query { exact: json, ..Query::REPORT }, chosen);
    for warning in &snapshot.warnings {
        tell(warning);
    }
    tell_of_missing(&snapshot, chosen);
    let (report, mut out) = (
        Report { snapshot: &snapshot, heaps: &heaps, group_by },
        BufWriter::new(io::stdout().lock()),
    );
    if json { write_json(&mut out, &report) } else { write_text(&mut out, &report) }?;
    Ok(out.flush()?)
}

fn read_all(reading: &mut Reading) -> Model {
    let from_start = reading.decode_ahead();
    let mut model = Model::new(Settings::REPORT);
    let mut batch = Batch::default();
    let mut meter = Meter::new();
    let mut late_gaps = LateGaps::default();
    while reading.next(&mut batch) {
        model.add(&batch);
        if let Some(done) = reading.fraction() {
            late_gaps.take_from(&mut model);
            meter.show(|| format!("reading: {:.0}%", done * 100.0));
        }
    }
    if let Some(again) = from_start.and_then(|replay| late_gaps.announce_in(replay, &model)) {
        let mut again = ReadAhead::new(again);
        model = Model::new(Settings::REPORT);
        while again.next(&mut batch) {
            model.add(&batch);
            meter.show(|| format!("reading again: {:.0}%", again.note * 100.0));
        }
    }
    model
}

fn read_range(reading: &mut Reading, range: Range<u64>) -> Result<Model> {
    reading.read_through();
    reading.decode_ahead();
    reading.heaps.retain(|dump| range.contains(&dump.ts));
    let mut model = RangeModel::new(Model::new(Settings::REPORT), range, &Settings::REPORT);
    let mut batch = Batch::default();
    let mut meter = Meter::new();
    while reading.next(&mut batch) && model.add(&batch) {
        if let Some(done) = reading.fraction() {
            meter.show(|| format!("reading: {:.0}%", done * 100.0));
        }
    }
    reading.check_range()?;
    Ok(model.finish())
}

fn tell_of_missing(snapshot: &Snapshot, chosen: &[String]) {
    let is_listed = |word: &[String]| {
        let has_it = |row: &ProcessRow| {
            let mut names = [&*row.name]
                .into_iter()
                .chain(row.threads.iter().filter(|it| it.tid == row.pid).map(|it| &*it.name));
            names.any(|name| is_chosen(word, row.pid, name))
        };
        snapshot.processes.iter().any(has_it)
    };
    for word in chosen.chunks(1).filter(|word| !is_listed(word)) {
        tell(&format!(
            "no process matches `{}`; give --pid a process's number or whole name",
            word[0]
        ));
    }
}
