//! The apps that were launched. They stay listed whatever the window.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::model::{RowSource, SubjectSums, SumContext};
use crate::track::{Interval, IntervalKind, Labels, LaunchMarkers, StartKind, Startup, TaskId};

/// Older ones are let go.
const MAX_LISTED: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StartupRow {
    pub package: Arc<str>,
    pub main_thread: Option<TaskId>,
    pub kind: Option<StartKind>,
    pub start: u64,
    pub ns: u64,
}

#[derive(Clone, Default)]
pub struct Startups {
    listed: VecDeque<(LaunchMarkers, StartupRow)>,
    has_dropped: bool,
}

impl Startups {
    pub fn add(&mut self, startup: Startup, interval: &Interval, labels: &Labels) {
        if self.listed.len() == MAX_LISTED {
            self.listed.pop_front();
            self.has_dropped = true;
        }
        let row = StartupRow {
            package: labels.packages[startup.package].text.clone(),
            main_thread: interval.thread,
            kind: startup.kind,
            start: interval.start,
            ns: interval.ns(),
        };
        self.listed.push_back((startup.markers, row));
    }

    /// Those that the trace's best markers show, the oldest first.
    pub fn found_by(&self, best: LaunchMarkers) -> Vec<StartupRow> {
        let found = self.listed.iter().filter(|(markers, _)| *markers == best);
        let mut rows = Vec::from_iter(found.map(|(_, row)| row.clone()));
        rows.sort_by_key(|row| row.start);
        rows
    }
}

impl SubjectSums for Startups {
    type Rows = Vec<StartupRow>;

    const IS_IN_EVERY_SNAPSHOT: bool = true;

    fn add_interval(&mut self, interval: &Interval, context: &mut SumContext) {
        if let IntervalKind::Startup(startup) = interval.kind {
            self.add(startup, interval, context.labels);
        }
    }

    fn rows(&self, source: &RowSource) -> Vec<StartupRow> {
        self.found_by(source.trackers.android().launch_markers)
    }

    fn has_any(&self, _: &Labels) -> bool {
        !self.listed.is_empty()
    }

    fn dropped(&self) -> Option<&'static str> {
        self.has_dropped.then_some("app starts")
    }
}
