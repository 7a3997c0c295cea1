//! Sends a recording's chunks to its writer, and tells the user how that goes.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::meter::Meter;
use super::tell;
use crate::event::Batch;
use crate::perfetto::encode::Chunk;
use crate::report::units;
use crate::session::{Recorder, Status};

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
