//! The ANRs. They stay listed whatever the window.

use std::ops::Range;
use std::sync::Arc;

use crate::event::{Hit, MILLISECOND, SECOND};
use crate::model::{RowSource, SubjectSums, SumContext};
use crate::track::{Labels, Sample, TaskId, Thread};

/// Only this many of the latest ANRs are kept.
const MAX_LISTED: usize = 1000;
/// By the start of an ANR's subject, the least time that Android gives an app for it, in seconds.
const TIMEOUTS: [(&str, u64); 5] = [
    ("Broadcast of", 10),
    ("executing service", 20),
    ("Context.startForegroundService", 10),
    ("No response to onS", 8),
    ("Timed out while trying to bind", 15),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anr {
    id: u64,
    /// When it was declared.
    pub ts: u64,
    pub name: Arc<str>,
    pub main_thread: Option<TaskId>,
    /// What Android had been waiting for.
    pub subject: Option<Arc<str>>,
}

impl Anr {
    /// Returns the time in which the app should have responded. Most subjects say how long that was.
    pub fn time(&self) -> Range<u64> {
        let subject = self.subject.as_deref().unwrap_or_default();
        let stated = || {
            let ms: u64 = subject.rsplit_once("aited ")?.1.split_once("ms")?.0.parse().ok()?;
            Some(ms.saturating_mul(MILLISECOND))
        };
        let default_timeout =
            TIMEOUTS.iter().find(|(start, _)| subject.starts_with(start)).map(|it| it.1 * SECOND);
        self.ts.saturating_sub(stated().or(default_timeout).unwrap_or(Hit::BEFORE_ANR_NS))..self.ts
    }
}

#[derive(Clone, Default)]
pub struct Anrs {
    /// The oldest first.
    pub listed: Vec<Anr>,
    has_dropped: bool,
}

impl Anrs {
    pub fn add(&mut self, sample: Sample, ts: u64, thread: Option<&Thread>, labels: &Labels) {
        match sample {
            Sample::Anr { id, name } if self.listed.iter().all(|anr| anr.id != id) => {
                if self.listed.len() == MAX_LISTED {
                    self.listed.remove(0);
                    self.has_dropped = true;
                }
                let (name, main_thread) =
                    (labels.packages[name].text.clone(), thread.map(|it| it.id));
                self.listed.push(Anr { id, ts, name, main_thread, subject: None });
            }
            Sample::AnrSubject { id, subject } => {
                if let Some(anr) = self.listed.iter_mut().rfind(|anr| anr.id == id) {
                    anr.subject = Some(labels.counters[subject].text.clone());
                }
            }
            _ => {}
        }
    }
}

impl SubjectSums for Anrs {
    type Rows = Vec<Anr>;

    const IS_IN_EVERY_SNAPSHOT: bool = true;

    fn add_sample(&mut self, sample: Sample, ts: u64, context: &mut SumContext) {
        self.add(sample, ts, context.thread, context.labels);
    }

    fn rows(&self, _: &RowSource) -> Vec<Anr> {
        self.listed.clone()
    }

    fn narrow(rows: &mut Vec<Anr>, is_chosen: &dyn Fn(i32) -> bool) {
        rows.retain(|anr| anr.main_thread.is_some_and(|id| is_chosen(id.tid)));
    }

    fn has_any(&self, _: &Labels) -> bool {
        !self.listed.is_empty()
    }

    fn dropped(&self) -> Option<&'static str> {
        self.has_dropped.then_some("ANRs")
    }
}
