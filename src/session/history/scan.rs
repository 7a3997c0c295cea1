//! Reads a whole trace in the background, and leaves checkpoints along the way, so that any moment
//! can be replayed quickly.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;

use anyhow::Result;

use super::late_gaps::LateGaps;
use super::place::{History, Place};
use crate::event::{Batch, Feed, Replay};
use crate::model::{Checkpoint, Minimap, Model};
use crate::source::ReadAhead;

/// How close together checkpoints of one kind lie.
#[derive(Clone, Copy)]
struct Spacing {
    /// The least number of events between two checkpoints. Fewer than this are quick to replay.
    least_events: usize,
    /// The least distance between two checkpoints, as a fraction of the file. It doubles whenever
    /// the checkpoints take more than `most_bytes`.
    least_fraction: f64,
    most_bytes: usize,
}

const WITH_SUMS: Spacing =
    Spacing { least_events: 200_000, least_fraction: 1.0 / 128.0, most_bytes: 192 << 20 };
/// Checkpoints that hold only trackers are small. They lie close together, because the timeline
/// replays from one at every key press.
const OF_TRACKERS: Spacing =
    Spacing { least_events: 10_000, least_fraction: 1.0 / 2048.0, most_bytes: 192 << 20 };

pub struct Places {
    /// The places in time order, each with the bytes that it takes. The first is at the start of
    /// the trace.
    list: Vec<(Place, usize)>,
    spacing: Spacing,
    events_since: usize,
    last_fraction: f64,
    /// What the last checkpoint took, which is about what the next will take.
    last_bytes: usize,
}

impl Places {
    fn new(first: Place, spacing: Spacing) -> Self {
        Self { list: vec![(first, 0)], spacing, events_since: 0, last_fraction: 0.0, last_bytes: 0 }
    }

    /// Returns the last place that has seen nothing after `ts`, or the place `steps_back` before
    /// that one.
    pub fn at_or_before(&self, ts: u64, steps_back: usize) -> &Place {
        let later = self.list.partition_point(|(place, _)| place.time() <= ts);
        &self.list[later.saturating_sub(1 + steps_back)].0
    }

    /// Returns whether a checkpoint is due. If it is, the count toward the next one starts again.
    fn is_due(&mut self, events: usize, fraction: f64) -> bool {
        self.events_since += events;
        // Checkpoints that would soon be let go again are not worth making.
        let affordable_fraction = self.last_bytes as f64 / self.spacing.most_bytes as f64;
        let is_due = self.events_since >= self.spacing.least_events
            && fraction - self.last_fraction
                >= self.spacing.least_fraction.max(affordable_fraction);
        if is_due {
            (self.events_since, self.last_fraction) = (0, fraction);
        }
        is_due
    }

    fn add(&mut self, checkpoint: Checkpoint, replay: Box<dyn Replay>) {
        self.last_bytes = checkpoint.weight() + replay.weight();
        self.list.push((Place { checkpoint: Arc::new(checkpoint), replay }, self.last_bytes));
        while self.list.iter().map(|(_, bytes)| bytes).sum::<usize>() > self.spacing.most_bytes {
            self.list = self.list.drain(..).step_by(2).collect();
            self.spacing.least_fraction *= 2.0;
        }
    }
}

/// What the scan has found so far.
pub struct Found {
    pub with_sums: Places,
    of_trackers: Places,
    pub minimap: Minimap,
    pub until: u64,
    /// The fraction of the file that has been read. It is `None` once the scan is complete.
    pub fraction: Option<f64>,
    /// How many times the scan has restarted. A restart makes all earlier results out of date.
    pub restarts: u32,
}

/// The scan ends early when the last copy of this is dropped.
#[derive(Clone)]
pub struct Scan(Arc<Mutex<Found>>);

impl Scan {
    /// `model` has seen all that came before `replay`.
    pub fn start(model: &Model, replay: Box<dyn Replay>, until: u64) -> Result<Self> {
        let first = Place { checkpoint: Arc::new(model.checkpoint_with_sums()), replay };
        let found = Arc::new(Mutex::new(Found {
            with_sums: Places::new(first.fork(), WITH_SUMS),
            of_trackers: Places::new(first.fork(), OF_TRACKERS),
            minimap: Minimap::default(),
            until,
            fraction: Some(0.0),
            restarts: 0,
        }));
        let scanner = Scanner { found: Arc::downgrade(&found) };
        thread::Builder::new()
            .name("tracetop-scan".into())
            .spawn(move || scanner.scan_all(first))?;
        Ok(Self(found))
    }

    pub fn lock(&self) -> MutexGuard<'_, Found> {
        lock(&self.0)
    }
}

impl History for Scan {
    fn before(&self, ts: u64) -> Place {
        self.lock().of_trackers.at_or_before(ts.saturating_sub(1), 0).fork()
    }

    fn with_levels_before(&self, ts: u64) -> Place {
        self.lock().with_sums.at_or_before(ts.saturating_sub(1), 0).fork()
    }
}

fn lock(found: &Mutex<Found>) -> MutexGuard<'_, Found> {
    found.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Where the reader was just after a batch, with a copy of it for each checkpoint that is due there.
struct Position {
    fraction: f64,
    with_sums: Option<Box<dyn Replay>>,
    of_trackers: Option<Box<dyn Replay>>,
}

#[derive(Clone)]
struct Scanner {
    found: Weak<Mutex<Found>>,
}

/// Each method returns `None` if the scan has been dropped. Copies are made outside the lock, so that
/// no frame waits for them.
impl Scanner {
    fn scan_all(self, first: Place) -> Option<()> {
        let (mut model, late_gaps) = self.scan_once(first.fork())?;
        if let Some(replay) = late_gaps.announce_in(first.replay, &model) {
            let first = Place { replay, ..first };
            let shared = self.found.upgrade()?;
            let mut found = lock(&shared);
            found.with_sums = Places::new(first.fork(), WITH_SUMS);
            found.of_trackers = Places::new(first.fork(), OF_TRACKERS);
            found.restarts += 1;
            drop(found);
            drop((shared, model));
            (model, _) = self.scan_once(first)?;
        }
        let shared = self.found.upgrade()?;
        let mut found = lock(&shared);
        found.minimap.clone_from(model.minimap());
        found.fraction = None;
        Some(())
    }

    fn scan_once(&self, first: Place) -> Option<(Model, LateGaps)> {
        let (scanner, mut model) = (self.clone(), first.checkpoint.model());
        let note = move |batch: &Batch, replay: &dyn Replay| scanner.position(batch, replay);
        let mut ahead = ReadAhead::noting(first.replay, Box::new(note));
        let (mut batch, mut late_gaps) = (Batch::default(), LateGaps::default());
        while ahead.next(&mut batch) {
            model.add(&batch);
            late_gaps.take_from(&mut model);
            self.report(&model, ahead.note.take()?)?;
        }
        Some((model, late_gaps))
    }

    fn position(&self, batch: &Batch, replay: &dyn Replay) -> Option<Position> {
        let (shared, fraction) = (self.found.upgrade()?, replay.fraction());
        let mut found = lock(&shared);
        let due = [
            found.with_sums.is_due(batch.event_count() + batch.side_events.len(), fraction),
            found.of_trackers.is_due(batch.event_count() + batch.side_events.len(), fraction),
        ];
        drop(found);
        let [with_sums, of_trackers] = due.map(|is_due| is_due.then(|| replay.fork()));
        Some(Position { fraction, with_sums, of_trackers })
    }

    fn report(&self, model: &Model, position: Position) -> Option<()> {
        let shared = self.found.upgrade()?;
        let mut found = lock(&shared);
        found.until = found.until.max(model.now());
        found.fraction = Some(position.fraction);
        drop(found);

        if let Some(replay) = position.of_trackers {
            let checkpoint = Checkpoint::of_trackers(model.trackers().clone());
            lock(&shared).of_trackers.add(checkpoint, replay);
        }
        if let Some(replay) = position.with_sums {
            let checkpoint = model.checkpoint_with_sums();
            let mut found = lock(&shared);
            found.minimap.clone_from(model.minimap());
            found.with_sums.add(checkpoint, replay);
        }
        Some(())
    }
}
