//! Keeps up with a source that is arriving now: the model, the flight recorder and any recording.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;

use super::{Flight, Output, Recorder, Status};
use crate::event::Batch;
use crate::model::{Model, Settings};
use crate::perfetto::encode::Chunk;
use crate::source::Feed;
use crate::source::live::{Control, Request};

pub struct State {
    pub model: Model,
    pub flight: Flight,
    pub ended: bool,
    /// Those that nobody has been told about yet. At most one is open.
    recorders: Vec<Recorder>,
}

impl State {
    fn record(&self, chunk: &Arc<Chunk>) {
        self.recorders.iter().for_each(|recorder| recorder.send(chunk.clone()));
    }

    /// Brings the flight recorder up to now, unless that would mean waiting for the disk.
    fn flush(&mut self) {
        if !self.ended && !self.recorders.iter().any(Recorder::is_behind) {
            let chunk = self.flight.cut();
            self.record(&chunk);
        }
    }

    pub fn history(&mut self) -> Vec<Arc<Chunk>> {
        self.flush();
        self.flight.history()
    }

    /// The same without the list of processes.
    pub fn recent_history(&mut self) -> Vec<Arc<Chunk>> {
        self.flush();
        self.flight.events()
    }

    fn close_recordings(&mut self) {
        let chunk = self.flight.cut();
        self.record(&chunk);
        self.recorders.iter_mut().for_each(Recorder::close);
    }
}

struct Shared {
    state: Mutex<State>,
    /// The lock is not fair, and in a flood the pump would never let go of it.
    is_wanted: AtomicBool,
}

pub struct Follower {
    pub control: Option<Control>,
    shared: Arc<Shared>,
    pump: Option<JoinHandle<()>>,
}

impl Follower {
    pub fn start(
        feed: Box<dyn Feed>,
        control: Option<Control>,
        flight_bytes: usize,
    ) -> Result<Self> {
        let (model, flight) = (Model::new(Settings::SCREEN), Flight::new(flight_bytes));
        let state = Mutex::new(State { model, flight, ended: false, recorders: Vec::new() });
        let shared = Arc::new(Shared { state, is_wanted: false.into() });
        let for_pump = shared.clone();
        let pump = thread::Builder::new()
            .name("tracetop-model".into())
            .spawn(move || pump(feed, &for_pump))?;
        Ok(Self { control, shared, pump: Some(pump) })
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
        let mut recorder = Recorder::start(output, None, state.flight.introduction(), Vec::new())?;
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
        let mut recorder = Recorder::start(output, None, state.history(), Vec::new())?;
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

    pub fn finish(mut self) -> Vec<Status> {
        self.stop();
        self.lock().recorders.iter_mut().map(Recorder::finish).collect()
    }

    fn stop(&mut self) {
        // A pipe can't be told to stop, so its pump is left to end with the process.
        if let Some(control) = &self.control {
            control.send(Request::Stop);
            self.pump.take().map(JoinHandle::join);
        }
        self.lock().close_recordings();
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.stop();
    }
}

fn pump(mut feed: Box<dyn Feed>, shared: &Shared) {
    let lock = || {
        while shared.is_wanted.load(Relaxed) {
            thread::sleep(Duration::from_micros(200));
        }
        shared.state.lock().unwrap_or_else(PoisonError::into_inner)
    };
    let mut batch = Batch::default();
    while feed.next(&mut batch) {
        let mut state = lock();
        state.model.add(&batch);
        state.flight.add(&batch).inspect(|chunk| state.record(chunk));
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
