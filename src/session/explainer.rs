//! Answers a question in the background.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

use super::history::Place;
use super::job::Job;
use crate::why::{Answer, Evidence, NoMatch};

/// `T` is the type of the answer.
pub struct Explainer<T = Answer>(Job<Result<T, NoMatch>>);

impl<T: Send + 'static> Explainer<T> {
    pub fn start(
        place: Place,
        range: Range<u64>,
        answer: impl FnOnce(&Evidence) -> Result<T, NoMatch> + Send + 'static,
    ) -> Result<Self> {
        let Place { checkpoint, replay } = place;
        let work = move |replay| answer(&Place { checkpoint, replay }.evidence(range));
        Job::start(replay, work).map(Self)
    }

    /// Returns the answer and about how long it took, or `None` while the work goes on. An error says
    /// what was missing.
    pub fn poll(&self) -> Option<(Result<T, String>, Duration)> {
        let answer = match self.0.result(Duration::ZERO)? {
            Ok(answer) => answer.map_err(|missing| format!("The trace has no {}.", missing.what)),
            Err(_) => Err("The explanation failed.".into()),
        };
        Some((answer, self.0.age()))
    }
}
