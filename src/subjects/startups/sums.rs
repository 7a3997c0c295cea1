//! The apps that were launched. They stay listed whatever the window.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::event::MILLISECOND;
use crate::model::{RowSource, SubjectSums, SumContext};
use crate::track::{
    Interval, IntervalKind, Labels, LaunchMarkers, Sample, StartKind, Startup, TaskId,
};

/// Only this many of the latest launches are kept.
const MAX_LISTED: usize = 1000;
const REPORTS_KEPT: usize = 16;
const SAME_END_WITHIN: u64 = 50 * MILLISECOND;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StartupRow {
    pub package: Arc<str>,
    pub main_thread: Option<TaskId>,
    pub kind: Option<StartKind>,
    pub start: u64,
    pub ns: u64,
    /// From its start until the app said that its content was ready.
    pub fully_drawn_ns: Option<u64>,
}

impl StartupRow {
    /// Returns whether it took longer than Android's guide on performance aims for.
    pub fn is_slow(&self) -> bool {
        let most_ms = match self.kind {
            Some(StartKind::Hot) => 150,
            Some(StartKind::Warm) => 200,
            Some(StartKind::Cold) | None => 500,
        };
        self.ns > most_ms * MILLISECOND
    }

    /// Returns words such as `cold start of com.example.app`.
    pub fn title(&self) -> String {
        let kind = self.kind.map_or(String::new(), |kind| format!("{} ", kind.name()));
        format!("{kind}start of {}", self.package)
    }
}

#[derive(Clone, Default)]
pub struct Startups {
    listed: VecDeque<(LaunchMarkers, StartupRow)>,
    has_dropped: bool,
    /// The last few times that apps have reported being fully drawn, each with its main thread.
    reports: VecDeque<(TaskId, u64)>,
}

impl Startups {
    pub fn add(&mut self, startup: Startup, interval: &Interval, labels: &Labels) {
        if self.listed.len() == MAX_LISTED {
            self.listed.pop_front();
            self.has_dropped = true;
        }
        // An app may report before its launch has ended. That report is not of its earlier launch.
        let is_own = |&&(thread, ts): &&(TaskId, u64)| {
            Some(thread) == interval.thread && ts >= interval.start
        };
        let drawn_at = self.reports.iter().rfind(is_own).map(|&(_, ts)| ts);
        for (_, earlier) in
            self.listed.iter_mut().filter(|(_, row)| row.main_thread == interval.thread)
        {
            let (start, has_ended) = (earlier.start, earlier.start + earlier.ns <= interval.start);
            earlier.fully_drawn_ns.take_if(|ns| has_ended && Some(start + *ns) == drawn_at);
        }
        let row = StartupRow {
            package: labels.packages[startup.package].text.clone(),
            main_thread: interval.thread,
            kind: startup.kind,
            start: interval.start,
            ns: interval.ns(),
            fully_drawn_ns: drawn_at.map(|ts| ts - interval.start),
        };
        self.listed.push_back((startup.markers, row));
    }

    /// An app that opens another activity reports again, and only its first report is of the start.
    pub fn add_fully_drawn(&mut self, main_thread: TaskId, ts: u64) {
        self.reports.truncate(REPORTS_KEPT - 1);
        self.reports.push_front((main_thread, ts));
        let of_app =
            self.listed.iter_mut().rev().filter(|(_, row)| row.main_thread == Some(main_thread));
        let mut latest_end = None;
        // Each kind of marker lists the same start once.
        for (_, row) in of_app.take_while(|(_, row)| {
            row.start + row.ns + SAME_END_WITHIN > *latest_end.get_or_insert(row.start + row.ns)
        }) {
            row.fully_drawn_ns.get_or_insert(ts.saturating_sub(row.start));
        }
    }

    /// The launches that were found from the trace's best kind of markers, the oldest first.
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

    fn add_sample(&mut self, sample: Sample, ts: u64, context: &mut SumContext) {
        if let (Sample::FullyDrawn, Some(main_thread)) = (sample, context.thread) {
            self.add_fully_drawn(main_thread.id, ts);
        }
    }

    fn narrow(rows: &mut Vec<StartupRow>, is_chosen: &dyn Fn(i32) -> bool) {
        rows.retain(|row| row.main_thread.is_some_and(|id| is_chosen(id.tid)));
    }

    fn has_any(&self, _: &Labels) -> bool {
        !self.listed.is_empty()
    }

    fn dropped(&self) -> Option<&'static str> {
        self.has_dropped.then_some("app starts")
    }
}
