//! `tracetop record`.

use std::fs::Metadata;
use std::io::{self, IsTerminal};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::args::RecordArgs;
use super::input::Extras;
use super::meter::Meter;
use super::reading::Reading;
use super::{incidents, tell};
use crate::event::{Batch, Feed};
use crate::perfetto::encode::Chunk;
use crate::report::units;
use crate::session::{Chunker, Output, Recorder, Status};
use crate::source::live::Evidence;

pub fn run(args: &RecordArgs) -> Result<()> {
    if let Some(count) = args.repeat {
        return incidents::save_many(args, count);
    }
    check_not_source(args.input.source.as_deref(), &args.output)?;
    Output::check(&args.output, args.force)?;
    if args.when.is_empty() { record_all(args) } else { incidents::save_one(args) }
}

pub fn check_not_source(source: Option<&Path>, output: &Path) -> Result<()> {
    let identity = |file: io::Result<Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
    let source = source.and_then(|path| identity(path.metadata()));
    let is_source = source.is_some() && source == identity(output.symlink_metadata());
    ensure!(!is_source, "{} is the SOURCE too; choose another name", output.display());
    Ok(())
}

fn record_all(args: &RecordArgs) -> Result<()> {
    let is_only_recorded = args.max_size.is_none();
    let extras = Extras { evidence: Evidence::Beside, is_only_recorded, ..Extras::default() };
    let mut reading = Reading::open(&args.input, extras)?;
    if reading.range().is_some() {
        reading.read_through();
        reading.cut_to_range()?;
    }
    let output = Output::create(&args.output, args.force)?;
    let heaps = std::mem::take(&mut reading.heaps);
    let mut recorder = Recorder::start(output, args.max_size, Vec::new(), heaps)?;
    let mut chunker = Chunker::new(args.max_size);
    send_all(&args.output, &recorder, |batch| {
        reading.next(batch).then(|| (chunker.add(batch), reading.fraction()))
    });
    recorder.send(chunker.cut());
    if recorder.is_open() {
        reading.check_range()?;
    }
    drop(reading);
    conclude(&recorder.finish())
}

/// `next` reads a batch. It returns the chunks that this completes and how much of a file has been
/// read, or `None` at the end.
pub fn send_all(
    path: &Path,
    recorder: &Recorder,
    mut next: impl FnMut(&mut Batch) -> Option<(Vec<Arc<Chunk>>, Option<f64>)>,
) {
    let mut batch = Batch::default();
    let mut meter = Meter::new();
    // Whoever reads the pipe may be drawing on this terminal.
    let is_quiet = path == Path::new("-") && !io::stdout().is_terminal();
    while recorder.is_open()
        && let Some((chunks, fraction)) = next(&mut batch)
    {
        recorder.send_all(chunks);
        if !is_quiet {
            meter.show(|| {
                let written = units::recording(&recorder.status());
                match fraction {
                    Some(done) => format!("converting {:.0}%: {written}", done * 100.0),
                    None => format!("recording: {written}"),
                }
            });
        }
    }
}

pub fn conclude(status: &Status) -> Result<()> {
    tell(&format!("wrote {}: {}", status.name, units::recording(status)));
    if status.is_at_size_limit && status.written.events == 0 {
        tell("no event fitted after the list of processes; raise --max-size");
    }
    match &status.error {
        Some(error) => bail!("{error}"),
        None => Ok(()),
    }
}
