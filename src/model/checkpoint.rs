//! What is known at one time of a trace, so that a replay can go on from there.

use std::sync::{Mutex, PoisonError};

use super::totals::Totals;
use super::{Model, Settings};
use crate::event::{Machine, SideEvent};
use crate::track::Trackers;

pub struct Checkpoint {
    pub trackers: Trackers,
    /// Side events that give the levels at that time, such as each process's memory. The list is
    /// empty if the checkpoint has sums, because the sums include the levels. It is also empty if
    /// the checkpoint is only for replays that make no sums.
    levels: Vec<SideEvent>,
    /// The sums are behind a lock only because they contain a cache, which makes them not `Sync`.
    sums: Option<Mutex<Totals>>,
    weight: usize,
}

impl Checkpoint {
    pub fn of_trackers(trackers: Trackers) -> Self {
        Self { weight: trackers.weight(), trackers, levels: Vec::new(), sums: None }
    }

    /// Returns roughly the bytes that it takes.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Returns a model that goes on from here. If the checkpoint has no sums, they start afresh.
    pub fn model(&self) -> Model {
        let trackers = self.trackers.clone();
        if let Some(sums) = &self.sums {
            let totals = sums.lock().unwrap_or_else(PoisonError::into_inner).clone();
            return Model { trackers, totals, is_of_range: false };
        }
        let mut totals = Totals::new(Settings::SCREEN);
        totals.advance(trackers.now());
        trackers.gaps_ahead(&mut totals);
        for event in trackers.preamble().iter().chain(&self.levels) {
            totals.side_event(event, &trackers);
        }
        Model { trackers, totals, is_of_range: false }
    }
}

impl Model {
    /// Returns a checkpoint that knows what holds now, without the sums that led up to it.
    pub fn checkpoint(&self) -> Checkpoint {
        let (checkpoint, levels) = (Checkpoint::of_trackers(self.trackers.clone()), self.levels());
        let weight = checkpoint.weight + levels.iter().map(SideEvent::weight).sum::<usize>();
        Checkpoint { levels, weight, ..checkpoint }
    }

    pub fn checkpoint_with_sums(&self) -> Checkpoint {
        let checkpoint = Checkpoint::of_trackers(self.trackers.clone());
        let (totals, labels) = (&self.totals, self.trackers.labels());
        let weight = checkpoint.weight
            + totals.cpus.len() * 150_000
            + (labels.cgroups.count() + labels.interrupts.count()) * 10_000
            + self.trackers.tasks().slot_count() * 2_000
            + (labels.slices.count() + totals.markers.counter_count()) * 500
            + totals.markers.places.table.count() * 500
            + totals.subjects.iter().map(|sums| sums.weight()).sum::<usize>();
        Checkpoint { sums: Some(Mutex::new(totals.clone())), weight, ..checkpoint }
    }

    /// Returns what a recording that starts now must be told first.
    pub fn preamble(&self) -> Vec<SideEvent> {
        [self.trackers.preamble(), self.levels()].concat()
    }

    fn levels(&self) -> Vec<SideEvent> {
        let Self { trackers, totals, .. } = self;
        let mut levels = vec![
            SideEvent::Processes(totals.accounts.latest_memory(trackers.tasks())),
            SideEvent::CgroupReadings(totals.cgroups.levels(trackers.labels())),
        ];
        let khz = Vec::from_iter(totals.cpus.iter().map(|cpu| cpu.frequency.khz().unwrap_or(0)));
        if khz.iter().any(|&khz| khz > 0) {
            levels.push(SideEvent::Machine(Machine { khz, ..Machine::default() }));
        }
        levels
    }
}
