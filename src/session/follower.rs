//! Keeps up with a source that is arriving now: the model, the flight recorder and any recording.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;

use super::flight::History;
use super::{Chunker, Flight, Output, Recorder, Status};
use crate::event::Batch;
use crate::model::{Model, Settings};
use crate::perfetto::encode::Chunk;
use crate::source::Feed;

pub struct State {
    pub model: Model,
    pub flight: Flight,
    pub ended: bool,
    /// Those that nobody has been told about yet. At most one is open.
    recorders: Vec<Recorder>,
}

impl State {
    fn add(&mut self, batch: &Batch) {
        self.model.add(batch);
        self.model.forget_if_due();
        for chunk in self.flight.add(batch, &self.model) {
            self.record(&chunk);
        }
    }

    fn record(&self, chunk: &Arc<Chunk>) {
        self.recorders.iter().for_each(|recorder| recorder.send(chunk.clone()));
    }

    /// Brings the flight recorder up to now, unless that would mean waiting for the disk.
    fn flush(&mut self) {
        if !self.ended && !self.recorders.iter().any(Recorder::is_behind) {
            let chunk = self.flight.cut(&self.model);
            self.record(&chunk);
        }
    }

    pub fn history(&mut self) -> History {
        self.flush();
        self.flight.history()
    }

    fn close_recordings(&mut self) {
        let chunk = self.flight.cut(&self.model);
        self.record(&chunk);
        self.recorders.iter_mut().for_each(Recorder::close);
    }
}

struct Shared {
    state: Mutex<State>,
    /// The lock is not fair, and in a flood the source's thread would never let go of it.
    is_wanted: AtomicBool,
}

pub struct Follower {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Follower {
    pub fn start(feed: Box<dyn Feed>, flight_bytes: usize) -> Result<Self> {
        let model = Model::new(Settings::SCREEN);
        let flight = Flight::new(flight_bytes, Chunker::new(None), &model);
        let state = Mutex::new(State { model, flight, ended: false, recorders: Vec::new() });
        let shared = Arc::new(Shared { state, is_wanted: false.into() });
        let for_thread = shared.clone();
        let thread = thread::Builder::new()
            .name("tracetop-model".into())
            .spawn(move || follow(feed, &for_thread))?;
        Ok(Self { shared, thread: Some(thread) })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.shared.is_wanted.store(true, Relaxed);
        let state = self.shared.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.shared.is_wanted.store(false, Relaxed);
        state
    }

    pub fn toggle_recording(&self) -> Result<()> {
        if self.recording().is_some() {
            self.lock().close_recordings();
            return Ok(());
        }
        let output = Output::dated()?;
        let mut state = self.lock();
        state.flush();
        let introduction = state.flight.introduction(&state.model);
        let mut recorder = Recorder::start(output, None, introduction, Vec::new())?;
        if state.ended {
            recorder.close();
        }
        state.recorders.push(recorder);
        Ok(())
    }

    /// Writes what the flight recorder holds.
    pub fn save(&self) -> Result<()> {
        let output = Output::dated()?;
        let mut state = self.lock();
        let mut recorder = Recorder::start(output, None, state.history().recording(), Vec::new())?;
        recorder.close();
        state.recorders.push(recorder);
        Ok(())
    }

    pub fn recording(&self) -> Option<Status> {
        self.lock().recorders.iter().find(|recorder| recorder.is_open()).map(Recorder::status)
    }

    /// The files that have been completed, or have failed, since the last call.
    pub fn take_finished(&self) -> Vec<Status> {
        let mut state = self.lock();
        state
            .recorders
            .extract_if(.., |recorder| recorder.status().is_done)
            .map(|recorder| recorder.status())
            .collect()
    }

    /// Whether a file is about to be completed.
    pub fn is_saving(&self) -> bool {
        self.lock().recorders.iter().any(|recorder| !recorder.is_open())
    }

    /// The source must have been told to stop.
    pub fn wait_for_end(&mut self) {
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }

    /// Waits for every file to be complete, and returns how each went.
    pub fn finish_recordings(&self) -> Vec<Status> {
        let mut state = self.lock();
        state.close_recordings();
        state.recorders.drain(..).map(|mut recorder| recorder.finish()).collect()
    }
}

fn follow(mut feed: Box<dyn Feed>, shared: &Shared) {
    let lock = || {
        while shared.is_wanted.load(Relaxed) {
            thread::sleep(Duration::from_micros(200));
        }
        shared.state.lock().unwrap_or_else(PoisonError::into_inner)
    };
    let mut batch = Batch::default();
    while feed.next(&mut batch) {
        let mut state = lock();
        state.add(&batch);
        // Waiting here backs up into the kernel's buffer, where loss is counted.
        while state.recorders.iter().any(Recorder::is_behind) {
            drop(state);
            thread::sleep(Duration::from_millis(10));
            state = lock();
        }
    }
    let mut state = lock();
    state.close_recordings();
    state.ended = true;
}
