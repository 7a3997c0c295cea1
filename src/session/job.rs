//! Work on a thread of its own, so that keys are answered meanwhile.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use crate::event::{Batch, Feed, Replay};

/// Dropping a job ends its replay early.
pub struct Job<T> {
    result: Receiver<T>,
    started: Instant,
    _is_wanted: Arc<()>,
}

impl<T: Send + 'static> Job<T> {
    pub fn start(
        replay: Box<dyn Replay>,
        work: impl FnOnce(Box<dyn Replay>) -> T + Send + 'static,
    ) -> Result<Self> {
        let (sender, result) = bounded(1);
        let is_wanted = Arc::new(());
        let replay = Box::new(WhileWanted { replay, is_wanted: Arc::downgrade(&is_wanted) });
        thread::Builder::new()
            .name("tracetop-replay".into())
            .spawn(move || drop(sender.send(work(replay))))?;
        Ok(Self { result, started: Instant::now(), _is_wanted: is_wanted })
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// Waits for the result until the job is `patience` old. `None` while it works.
    pub fn result(&self, patience: Duration) -> Option<Result<T>> {
        match self.result.recv_deadline(self.started + patience) {
            Ok(result) => Some(Ok(result)),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(anyhow!("the replay failed"))),
        }
    }
}

struct WhileWanted {
    replay: Box<dyn Replay>,
    is_wanted: Weak<()>,
}

impl Feed for WhileWanted {
    fn next(&mut self, out: &mut Batch) -> bool {
        self.is_wanted.strong_count() > 0 && self.replay.next(out)
    }
}

impl Replay for WhileWanted {
    fn fork(&self) -> Box<dyn Replay> {
        Box::new(Self { replay: self.replay.fork(), is_wanted: self.is_wanted.clone() })
    }

    fn fraction(&self) -> f64 {
        self.replay.fraction()
    }

    fn weight(&self) -> usize {
        self.replay.weight()
    }

    fn allow_rows(&mut self) {
        self.replay.allow_rows();
    }
}
