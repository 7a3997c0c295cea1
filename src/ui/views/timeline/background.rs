//! What the timeline has worked out on other threads: the short spans, and why the selection waited.

use std::ops::Range;
use std::time::Duration;

use super::words::is_reported_late;
use crate::event::{SECOND, ThreadState};
use crate::report::reason;
use crate::session::{Explainer, Job, Place, Session};
use crate::source::ReadAhead;
use crate::timeline::{Detail, Found, Grid, Picture, SharedSummary, Summary, What};
use crate::why::{Finding, Question};

/// How long to wait for a replay before drawing. A replay is usually done by then, so its result
/// appears in the same frame.
const PATIENCE: Duration = Duration::from_millis(40);
/// If a selection is longer than this, only its end is explained automatically.
const LONGEST_EXPLAINED: u64 = 3 * SECOND;

#[derive(Default)]
pub struct Details {
    pub ready: Option<Detail>,
    job: Option<(Range<u64>, Job<Detail>)>,
}

impl Details {
    pub fn is_working(&self) -> bool {
        self.job.is_some()
    }

    /// While time moves, a replay is left to finish even though the grid has moved on.
    pub fn fetch(
        &mut self,
        session: &Session,
        shared: &SharedSummary,
        grid: Grid,
        is_moving: bool,
    ) {
        let time = grid.time();
        self.job.take_if(|(asked, _)| *asked != time && !is_moving);
        self.collect();
        let summary = shared.lock();
        let is_tried = self.ready.as_ref().is_some_and(|detail| detail.is_for(&time, &summary));
        if self.job.is_some() || is_tried || !Picture::new(&summary, None, grid).lacks_detail() {
            return;
        }
        let plan = summary.plan_detail(&time);
        drop(summary);
        // History that has been discarded can still be drawn from the summary.
        let Ok(Place { checkpoint, replay }) = session.place_before(plan.margins.clone()) else {
            return;
        };
        let job = Job::start(replay, move |replay| {
            plan.run(checkpoint.trackers.clone(), &mut ReadAhead::new(replay))
        });
        self.job = job.ok().map(|job| (time, job));
        self.collect();
    }

    fn collect(&mut self) {
        if let Some(result) = self.job.as_ref().and_then(|(_, job)| job.result(PATIENCE)) {
            (self.ready, self.job) = (result.ok(), None);
        }
    }
}

#[derive(Default)]
pub struct Explanation {
    of: Option<Found>,
    explainer: Option<Explainer>,
    /// Whether only the end of the selection is explained.
    is_partial: bool,
    pub finding: Option<Finding>,
    words: String,
}

impl Explanation {
    pub fn words(&self) -> &str {
        &self.words
    }

    pub fn is_working(&self) -> bool {
        self.explainer.is_some()
    }

    pub fn fetch(
        &mut self,
        session: &Session,
        selection: Option<Found>,
        shared: &SharedSummary,
        has_user_stacks: bool,
    ) {
        if self.of != selection {
            *self = Self { of: selection, ..Self::default() };
            let asked =
                selection.and_then(|found| question(&found, &shared.lock(), has_user_stacks));
            if let Some((question, time)) = asked {
                let start = time.start.max(time.end.saturating_sub(LONGEST_EXPLAINED));
                self.is_partial = start > time.start;
                self.explainer = session.explain(start..time.end, question).ok();
            }
        }
        if let Some((answer, _)) = self.explainer.as_ref().and_then(Explainer::poll) {
            self.explainer = None;
            self.finding = answer.ok().and_then(|answer| answer.findings.into_iter().next());
            let lead = if self.is_partial { "In its last 3s" } else { "Why" };
            self.words = self
                .finding
                .as_ref()
                .map(|it| format!("{lead}: {}", reason(it)))
                .unwrap_or_default();
        }
    }
}

fn question(
    Found { track, span }: &Found,
    summary: &Summary,
    has_user_stacks: bool,
) -> Option<(Question, Range<u64>)> {
    let thread = match span.what {
        What::State { state: ThreadState::Unknown, .. } => return None,
        What::State { state: ThreadState::Running, .. } if !has_user_stacks => return None,
        _ if span.ns() == 0 || is_reported_late(span, summary) => return None,
        What::Stall { tid, .. } => summary.threads.holder_at(tid, span.end)?,
        _ => track.thread()?,
    };
    Some((Question::Thread { tid: thread.tid, born: Some(thread.born) }, span.time()))
}
