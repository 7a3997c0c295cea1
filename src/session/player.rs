//! Shows a file as it was at any moment.
//!
//! The model only runs forwards. So a thread reads the whole file once and leaves copies of the
//! reader and the model along the way, and a seek runs on from the nearest.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::history::{Place, Scan};
use super::playhead::{Mode, Playhead};
use super::tail::Tail;
use crate::event::{Batch, Cursor, Replay, read_while};
use crate::model::Model;

/// A seek works for at most about this long at a time, so that key presses are handled in between.
const LONGEST_WORK: Duration = Duration::from_millis(50);

/// A reader, and a model that has seen all that it has read up to a time.
struct ReplayCursor {
    replay: Box<dyn Replay>,
    model: Model,
    batch: Batch,
    in_batch: Cursor,
    /// The time that it has been run to.
    at: u64,
}

impl ReplayCursor {
    fn new(replay: Box<dyn Replay>, model: Model) -> Self {
        let at = model.trackers().now();
        Self { replay, model, batch: Batch::default(), in_batch: Cursor::default(), at }
    }

    /// Returns false if the deadline came first.
    fn run_to(&mut self, ts: u64, mut tail: Option<&mut Tail>, deadline: Instant) -> bool {
        loop {
            while let Some(item) = self.batch.next(&mut self.in_batch, ts) {
                if let Some(tail) = &mut tail {
                    tail.add(&self.batch, item);
                }
                self.model.add_item(&self.batch, item);
            }
            self.at = self.at.max(ts.min(self.batch.until));
            self.model.reach(self.at);
            if self.batch.until > ts {
                return true;
            }
            if Instant::now() > deadline {
                return false;
            }
            if !self.replay.next(&mut self.batch) {
                return true;
            }
            self.in_batch = Cursor::default();
        }
    }
}

pub struct Player {
    cursor: ReplayCursor,
    pub scan: Scan,
    /// How many times the scan had restarted when the cursor last started from a checkpoint.
    restarts: u32,
    start: u64,
    /// Where the cursor should be.
    position: u64,
}

impl Player {
    /// `model` has seen all that came before `replay`, which for a file is nothing.
    pub fn new(replay: Box<dyn Replay>, model: Model) -> Result<Self> {
        let start = if model.start() > 0 { model.start() } else { first_time(replay.fork()) };
        let scan = Scan::start(&model, replay.fork(), start)?;
        let cursor = ReplayCursor::new(replay, model);
        Ok(Self { cursor, scan, restarts: 0, start, position: start })
    }

    pub fn model(&mut self) -> &mut Model {
        &mut self.cursor.model
    }

    pub fn position(&self) -> u64 {
        let scan = self.scan.lock();
        if scan.fraction.is_none() { self.position.min(scan.until) } else { self.position }
    }

    pub fn is_at_end(&self) -> bool {
        let scan = self.scan.lock();
        scan.fraction.is_none() && self.position >= scan.until
    }

    pub fn seek(&mut self, ts: u64) {
        self.position = ts.max(self.start);
    }

    /// Moves towards the position for a short while. Returns whether it has further to go.
    pub fn catch_up(&mut self, mut tail: Option<&mut Tail>) -> bool {
        let scan = self.scan.lock();
        let has_restarted = std::mem::replace(&mut self.restarts, scan.restarts) != scan.restarts;
        let target = self.position.min(scan.until);
        let is_scanning = scan.fraction.is_some();
        // A tail needs some events before the target too.
        let best = scan.with_sums.at_or_before(target, usize::from(tail.is_some()));
        let tail_is_new = tail.as_mut().is_some_and(|tail| tail.start_playing());
        let is_elsewhere = !(best.time()..=target).contains(&self.cursor.at);
        let restart = (is_elsewhere || tail_is_new || has_restarted).then(|| best.fork());
        drop(scan);
        if let Some(Place { checkpoint, replay }) = restart {
            self.cursor = ReplayCursor::new(replay, checkpoint.model());
            if let Some(tail) = &mut tail {
                tail.restart();
            }
        }
        let has_arrived = self.cursor.run_to(target, tail, Instant::now() + LONGEST_WORK);
        !has_arrived || is_scanning
    }

    /// Gives the tail the events that follow the position.
    pub fn look_ahead(&self, tail: &mut Tail) {
        const MOST_BATCHES: usize = 8;
        let mut replay = self.cursor.replay.fork();
        let mut batch = self.cursor.batch.clone();
        let mut in_batch = self.cursor.in_batch;
        for _ in 0..MOST_BATCHES {
            while let Some(item) = batch.next(&mut in_batch, u64::MAX) {
                if !tail.add_ahead(&batch, item) {
                    return;
                }
            }
            if !replay.next(&mut batch) {
                return;
            }
            in_batch = Cursor::default();
        }
    }

    pub fn playhead(&self) -> Playhead {
        let mode = if self.is_at_end() { Mode::Ended } else { Mode::Paused };
        let scan = self.scan.lock();
        Playhead {
            mode,
            is_live: false,
            start: self.start,
            from: self.start,
            until: scan.until,
            position: self.position.min(scan.until),
            minimap: scan.minimap.clone(),
            loading: scan.fraction,
        }
    }
}

fn first_time(mut replay: Box<dyn Replay>) -> u64 {
    let mut start = None;
    read_while(&mut *replay, |batch| {
        start = batch.start();
        start.is_none()
    });
    start.unwrap_or(0)
}
