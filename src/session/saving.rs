//! Writes a part of a history to a new file, in the background.

use std::ops::Range;
use std::thread::{self, JoinHandle};

use anyhow::Result;

use super::chunker::{Chunker, preamble};
use super::cut_out::CutOut;
use super::history::Place;
use super::output::Output;
use super::recorder::{Recorder, Status};
use crate::event::read_while;

/// Saves the range, or else everything from `place` on. Its checkpoint must know the levels.
pub fn save(place: Place, range: Option<Range<u64>>) -> Result<JoinHandle<Status>> {
    let mut recorder = Recorder::start(Output::dated()?, None, Vec::new(), Vec::new())?;
    let write = move || {
        let (model, mut replay) = (place.checkpoint.model(), place.replay);
        if range.is_none() {
            recorder.send_all(preamble(&model, None));
        }
        let mut cut_out = range.map(|range| CutOut::new(model, range, Some(replay.fork())));
        let mut chunker = Chunker::new(None);
        read_while(&mut *replay, |batch| {
            if cut_out.as_mut().is_none_or(|cut_out| cut_out.trim(batch)) {
                recorder.send_all(chunker.add(batch));
            }
            recorder.is_open() && !cut_out.as_ref().is_some_and(|cut_out| cut_out.is_complete)
        });
        recorder.send(chunker.cut());
        recorder.finish()
    };
    Ok(thread::Builder::new().name("tracetop-save".into()).spawn(write)?)
}
