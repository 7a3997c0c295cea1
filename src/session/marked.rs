//! A range that the user has marked, and its figures.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

use super::history::Place;
use super::job::Job;
use crate::event::read_while;
use crate::model::{Model, RangeModel, Settings};

/// A short range is summed within this time, so its figures appear in the same screen refresh.
const PATIENCE: Duration = Duration::from_millis(30);

pub struct Marked {
    pub range: Range<u64>,
    /// How many times the file's scan had restarted when these sums began.
    pub restarts: u32,
    sums: Sums,
}

enum Sums {
    Working(Job<Box<Model>>),
    Done(Box<Model>),
}

impl Marked {
    /// The checkpoint of `place` must know the levels, and have seen nothing in the range.
    pub fn start(range: Range<u64>, place: Place, length_ns: u64, restarts: u32) -> Result<Self> {
        let (Place { checkpoint, replay }, time) = (place, range.clone());
        let job = Job::start(replay, move |mut replay| {
            let settings = Settings::for_range(length_ns);
            let mut sums = RangeModel::new(checkpoint.model(), time, &settings);
            read_while(&mut *replay, |batch| sums.add(batch));
            Box::new(sums.finish())
        })?;
        Ok(Self { range, restarts, sums: Sums::Working(job) })
    }

    /// `None` until the range has been summed.
    pub fn model(&mut self) -> Option<&mut Model> {
        if let Sums::Working(job) = &self.sums {
            // A replay fails only by a panic, which ends the dashboard.
            self.sums = Sums::Done(job.result(PATIENCE)?.ok()?);
        }
        match &mut self.sums {
            Sums::Done(model) => Some(model),
            Sums::Working(_) => None,
        }
    }
}
