//! Makes the timeline's summary in the background, by replaying a history.
//!
//! A file's summary is made once, and shows as it grows. That of a source that is arriving is made only
//! while it is on screen, and is brought up to date from the batches that have come since.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::bounded;

use super::history::{FlightHistory, History, Scan};
use super::job::Job;
use crate::event::{Batch, Feed, Replay, SECOND};
use crate::source::ReadAhead;
use crate::timeline::{Limits, SharedSummary, SpanSink};
use crate::track::Trackers;

/// A summary cannot drop its oldest part. So a live summary is rebuilt once it starts this long
/// before the history does.
const LONGEST_EXCESS: u64 = 30 * SECOND;
/// A live update is usually done within this time, so it appears in the same screen refresh.
const PATIENCE: Duration = Duration::from_millis(30);

/// The trackers and the sink have seen all that the summary has.
struct Reader {
    trackers: Trackers,
    sink: SpanSink,
}

pub struct Summariser {
    pub summary: SharedSummary,
    /// This is `None` while a job runs, because the job then owns the reader.
    reader: Option<Box<Reader>>,
    job: Option<Job<Box<Reader>>>,
    /// For a file, this is how often its scan had started again when the summary was begun. For a source
    /// that is arriving, it is the number of the first batch that the summary lacks.
    progress: Option<usize>,
}

impl Summariser {
    pub fn new(limits: Limits) -> Self {
        Self { summary: SharedSummary::new(limits), reader: None, job: None, progress: None }
    }

    /// A file's summary takes longer to make than its scan, so it waits for the scan to end unless it is
    /// wanted now. Returns whether work is left.
    pub fn follow_scan(&mut self, scan: &Scan, is_wanted: bool) -> Result<bool> {
        let is_due = is_wanted || scan.lock().fraction.is_none();
        if is_due && !self.is_of_latest(scan) {
            self.progress = Some(scan.lock().restarts as usize);
            self.summary = self.summary.successor(0);
            let (place, summary) = (scan.before(0), self.summary.clone());
            self.job = Some(Job::start(place.replay, move |replay| {
                let reader = Reader::new(place.checkpoint.trackers.clone());
                reader.read(replay, &summary, |fraction| fraction)
            })?);
        }
        let is_working = self.is_working(Duration::ZERO);
        self.reader = None;
        is_working
    }

    /// Returns the fraction of the file that the summary covers, or `None` once the summary is
    /// complete.
    pub fn share_of(&self, scan: &Scan) -> Option<f64> {
        let is_whole = self.job.is_none() && self.is_of_latest(scan);
        (!is_whole).then(|| self.summary.lock().share_read)
    }

    fn is_of_latest(&self, scan: &Scan) -> bool {
        self.progress == Some(scan.lock().restarts as usize)
    }

    /// Returns whether work is left.
    pub fn follow_flight(&mut self, history: &FlightHistory) -> Result<bool> {
        if self.is_working(PATIENCE)? || self.progress == Some(history.end()) {
            return Ok(self.job.is_some());
        }
        let start = history.start().unwrap_or(0);
        let is_small = start.saturating_sub(self.summary.lock().from) < LONGEST_EXCESS;
        let unread = self.progress.replace(history.end()).filter(|_| is_small);
        let shown = self.summary.clone();
        self.job =
            Some(match self.reader.take().zip(unread.and_then(|it| history.replay_from(it))) {
                Some((reader, replay)) => {
                    Job::start(replay, move |replay| reader.read(replay, &shown, |_| 1.0))?
                }
                None => {
                    let place = history.before(0);
                    Job::start(place.replay, move |replay| {
                        // What is on screen stays until its successor is whole.
                        let fresh = shown.successor(start);
                        let reader = Reader::new(place.checkpoint.trackers.clone());
                        let reader = reader.read(replay, &fresh, |_| 1.0);
                        std::mem::swap(&mut *shown.lock(), &mut *fresh.lock());
                        reader
                    })?
                }
            });
        self.is_working(PATIENCE)
    }

    fn is_working(&mut self, patience: Duration) -> Result<bool> {
        if let Some(result) = self.job.as_ref().and_then(|job| job.result(patience)) {
            self.job = None;
            self.reader = Some(result?);
        }
        Ok(self.job.is_some())
    }
}

impl Reader {
    fn new(trackers: Trackers) -> Box<Self> {
        let mut sink = SpanSink::default();
        trackers.gaps_ahead(&mut sink);
        Box::new(Self { trackers, sink })
    }

    /// Decoding, tracking and filling in the summary each have a thread. `share_of_trace` turns the part
    /// of `replay` that has been read into the part of the trace that the summary then has.
    fn read(
        mut self: Box<Self>,
        replay: Box<dyn Replay>,
        summary: &SharedSummary,
        share_of_trace: fn(f64) -> f64,
    ) -> Box<Self> {
        let Self { trackers, sink } = &mut *self;
        let (mut ahead, mut batch) = (ReadAhead::new(replay), Batch::default());
        let (sender, updates) = bounded(1);
        thread::scope(move |scope| {
            scope.spawn(move || updates.iter().for_each(|(it, share)| summary.apply(it, share)));
            while ahead.next(&mut batch) {
                trackers.add_up_to(&batch, u64::MAX, sink);
                if sink.is_worth_taking(trackers) {
                    _ = sender.send((sink.update(trackers), share_of_trace(ahead.note)));
                }
            }
            _ = sender.send((sink.update(trackers), 1.0));
        });
        self
    }
}
