//! Keeps up with a source that is arriving now: the model, the log of waits, the flight recorder and any
//! recording.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;

use super::chunker::{Chunker, preamble};
use super::history::Flight;
use super::output::Output;
use super::recorder::{Recorder, Status};
use crate::event::{Batch, Feed, read_all};
use crate::model::{Model, Settings};
use crate::why::WaitLog;

pub struct State {
    pub model: Model,
    pub log: WaitLog,
    pub flight: Flight,
    pub ended: bool,
    /// Encodes for the last of `recorders`. Nothing is encoded while no recording is open.
    chunker: Option<Chunker>,
    /// The recorders whose results have not been reported yet. Only the last one can be open.
    recorders: Vec<Recorder>,
}

impl State {
    fn add(&mut self, batch: &Batch) {
        self.log.add(batch, &mut self.model);
        self.flight.add(batch, &self.model);
        match self.chunker.as_mut().zip(self.recorders.last().filter(|it| it.is_open())) {
            Some((chunker, recorder)) => recorder.send_all(chunker.add(batch)),
            None => self.chunker = None,
        }
    }

    fn close_recording(&mut self) {
        if let Some((mut chunker, recorder)) = self.chunker.take().zip(self.recorders.last_mut()) {
            recorder.send(chunker.cut());
            recorder.close();
        }
    }
}

struct Shared {
    state: Mutex<State>,
    /// Set while another thread waits for `state`. The mutex is not fair, so in a flood of events
    /// the source's thread would otherwise starve the waiter.
    is_wanted: AtomicBool,
}

pub struct Follower {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Follower {
    pub fn start(feed: Box<dyn Feed>, flight_bytes: usize) -> Result<Self> {
        let model = Model::new(Settings::SCREEN);
        let state = Mutex::new(State {
            log: WaitLog::for_findings(&model),
            flight: Flight::new(flight_bytes, &model),
            model,
            ended: false,
            chunker: None,
            recorders: Vec::new(),
        });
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
            self.lock().close_recording();
            return Ok(());
        }
        let output = Output::dated()?;
        let mut state = self.lock();
        let first = preamble(&state.model, None).into_iter().collect();
        state.recorders.push(Recorder::start(output, None, first, Vec::new())?);
        state.chunker = Some(Chunker::new(None));
        if state.ended {
            state.close_recording();
        }
        Ok(())
    }

    pub fn recording(&self) -> Option<Status> {
        self.lock().recorders.iter().find(|recorder| recorder.is_open()).map(Recorder::status)
    }

    /// Returns the files that have been completed, or have failed, since the last call.
    pub fn take_finished(&self) -> Vec<Status> {
        let mut state = self.lock();
        let finished = state.recorders.extract_if(.., |recorder| recorder.status().is_done);
        finished.map(|recorder| recorder.status()).collect()
    }

    /// Returns whether a file is about to be completed.
    pub fn is_saving(&self) -> bool {
        self.lock().recorders.iter().any(|recorder| !recorder.is_open())
    }

    /// Waits for the source's thread to end. The source must already have been told to stop.
    pub fn wait_for_end(&mut self) {
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }

    /// Waits for every file to be complete, and returns how each went.
    pub fn finish_recordings(&self) -> Vec<Status> {
        let mut state = self.lock();
        state.close_recording();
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
    read_all(&mut *feed, |batch| {
        let mut state = lock();
        state.add(batch);
        // Waiting here backs up into the kernel's buffer, where loss is counted.
        while state.recorders.iter().any(Recorder::is_behind) {
            drop(state);
            thread::sleep(Duration::from_millis(10));
            state = lock();
        }
    });
    let mut state = lock();
    state.close_recording();
    state.ended = true;
}
