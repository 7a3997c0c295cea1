//! A page's question, which is asked again in the background as the time on show moves.

use std::ops::Range;
use std::time::Duration;

use crate::columns::units;
use crate::session::{Explainer, Session};
use crate::track::TaskId;
use crate::ui::route::{CgroupKey, Subject};
use crate::ui::view::Fetched;
use crate::ui::view_state::ViewState;
use crate::why::{Evidence, NoMatch, Question};

/// While time moves, an answer stays for at least this long, and so many times what it took.
const LEAST_AGE: Duration = Duration::from_secs(2);
const PAUSE_FACTOR: u32 = 10;

/// `T` is the type of its answer.
pub struct Inquiry<T> {
    pub subject: Subject,
    pub question: Question,
    /// `None` means the time window that is on screen.
    pub fixed_range: Option<Range<u64>>,
    /// The range that was asked about last.
    pub asked: Option<Range<u64>>,
    explainer: Option<Explainer<T>>,
    until_next: Duration,
}

impl<T: Send + 'static> Inquiry<T> {
    pub fn new(subject: Subject, state: &ViewState) -> Self {
        let (question, fixed_range) = question_about(subject, state);
        Self {
            subject,
            question,
            fixed_range,
            asked: None,
            explainer: None,
            until_next: Duration::ZERO,
        }
    }

    /// Returns the subject that is another thread in the same time.
    pub fn subject_for(&self, thread: TaskId) -> Subject {
        match &self.fixed_range {
            Some(range) => Subject::wait(thread, range),
            None => Subject::Thread { tid: thread.tid, born: Some(thread.born) },
        }
    }

    /// Returns a thread whose process is to get stacks from now on.
    pub fn watched_thread(&self) -> Option<i32> {
        match self.question {
            _ if self.fixed_range.is_some() => None,
            Question::Thread { tid, .. } | Question::Process(TaskId { tid, .. }) => Some(tid),
            _ => None,
        }
    }

    /// Returns words such as `last 10s`, or `at 00:04.512`.
    pub fn period(&self, state: &ViewState) -> String {
        match &self.fixed_range {
            Some(range) => {
                let start = units::clock(state.since_start(range.start), 3);
                format!("{} from {start}", units::duration(range.end - range.start))
            }
            None => state.period(),
        }
    }

    /// Returns a new answer, or the reason why there is none, when one has come.
    pub fn fetch(
        &mut self,
        session: &Session,
        state: &ViewState,
        elapsed: Duration,
        answer: impl FnOnce(&Question, &Evidence) -> Result<T, NoMatch> + Send + 'static,
    ) -> Option<Result<T, String>> {
        self.until_next = self.until_next.saturating_sub(elapsed);
        let mut news = None;
        if let Some((result, took)) = self.explainer.as_ref().and_then(Explainer::poll) {
            (self.explainer, self.until_next) = (None, LEAST_AGE.max(took * PAUSE_FACTOR));
            news = Some(result);
        }
        let range = self.fixed_range.clone().unwrap_or_else(|| state.summed_time());
        let may_ask = !state.playhead.is_moving() || self.until_next.is_zero();
        if self.explainer.is_none() && self.asked.as_ref() != Some(&range) && may_ask {
            self.asked = Some(range.clone());
            let question = self.question.clone();
            match session.examine(range, move |evidence| answer(&question, evidence)) {
                Ok(explainer) => self.explainer = Some(explainer),
                Err(refusal) => news = Some(Err(format!("{refusal:#}"))),
            }
        }
        news
    }

    pub fn progress(&self) -> Fetched {
        if self.explainer.is_some() { Fetched::Waiting } else { Fetched::All }
    }
}

fn question_about(subject: Subject, state: &ViewState) -> (Question, Option<Range<u64>>) {
    match subject {
        Subject::Machine => (Question::Anyone, None),
        Subject::Cgroup(key) => {
            let mut paths = state.snapshot.cgroups.iter().map(|row| &row.path);
            let path = paths.find(|path| CgroupKey::of(path) == key);
            (path.cloned().map_or(Question::Anyone, Question::Cgroup), None)
        }
        Subject::Process(process) => {
            (Question::Process(TaskId { tid: process.pid, born: process.born }), None)
        }
        Subject::Thread { tid, born } => (Question::Thread { tid, born }, None),
        Subject::Stall { tid: ..=0, start, end, .. } => (Question::Anyone, Some(start..end)),
        Subject::Stall { tid, born, start, end } => {
            (Question::Thread { tid, born }, Some(start..end))
        }
        Subject::Frame { process, token, start, end, .. } => {
            (Question::Frame { process, token }, Some(start..end))
        }
        Subject::Startup { main_thread, start, end } => {
            (Question::Startups(vec![main_thread.tid.to_string()]), Some(start..end))
        }
        Subject::Anr { main_thread, start, end } => {
            (Question::Anrs(vec![main_thread.tid.to_string()]), Some(start..end))
        }
        Subject::Slice { start, end } => (Question::Slice, Some(start..end)),
    }
}
