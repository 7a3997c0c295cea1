//! `tracetop record`.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};

use super::args::RecordArgs;
use super::incidents;
use super::input::Extras;
use super::reading::Reading;
use super::writing::{conclude, send_all};
use crate::event::Feed;
use crate::session::{Chunker, Output, Recorder};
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
    let extras = Extras {
        evidence: Evidence::Alongside,
        cgroup: args.cgroup.as_deref(),
        is_only_recorded,
        ..Extras::default()
    };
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
