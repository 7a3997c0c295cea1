//! What every view is drawn from: the latest figures, and the settings that views share.

use std::ops::Range;
use std::sync::Arc;

use super::baseline::Baseline;
use crate::columns::units;
use crate::diff::Comparison;
use crate::model::{ProcessRow, Query, Snapshot, Window};
use crate::session::{Playhead, Session, Status, TailLine};
use crate::source::proc::is_chosen;

/// What the command line tells the dashboard about its source.
#[derive(Default)]
pub struct Labels {
    /// The file's name.
    pub source: Option<String>,
    pub notice: Option<String>,
    /// The numbers and names of the processes that lists are narrowed to.
    pub chosen: Vec<String>,
    /// What has changed since the run that `--baseline` names.
    pub comparison: Option<Arc<Comparison>>,
    /// The window to start with.
    pub window: Window,
}

/// What tracetop itself costs.
#[derive(Clone, Copy)]
pub struct OwnUsage {
    pub cpu_share: f64,
    pub rss_kb: Option<u64>,
}

pub struct ViewState {
    pub snapshot: Snapshot,
    pub playhead: Playhead,
    pub source_name: Option<String>,
    /// Whether this machine's kernel is the source.
    pub is_local: bool,
    pub own_usage: Option<OwnUsage>,
    pub recording: Option<Status>,
    /// The latest events, if the view needs them.
    pub tail: Vec<TailLine>,
    /// The names of the kernel's events, if the view needs them.
    pub catalogue: Vec<String>,
    pub window: Window,
    /// The marked range. It replaces the window once the snapshot says that it covers a range.
    pub marked: Option<Range<u64>>,
    /// How often the user has moved the playhead, or paused or resumed it.
    pub playback_changes: u64,
    /// The chosen pids and names. They apply to the lists of processes in every view.
    pub chosen: Vec<String>,
    pub shows_all: bool,
    pub shows_threads: bool,
    pub baseline: Baseline,
    pub comparison: Option<Arc<Comparison>>,
}

impl ViewState {
    pub fn new(session: &mut Session, labels: Labels) -> Self {
        let Labels { source: source_name, chosen, comparison, window, .. } = labels;
        Self {
            snapshot: session.snapshot(&Query { processes: true, ..Query::default() }),
            playhead: session.playhead(),
            source_name,
            is_local: session.is_local(),
            own_usage: None,
            recording: None,
            tail: Vec::new(),
            catalogue: Vec::new(),
            window,
            marked: session.marked(),
            playback_changes: 0,
            chosen,
            shows_all: false,
            shows_threads: false,
            baseline: Baseline::default(),
            comparison,
        }
    }

    /// Nanoseconds from the start of the trace.
    pub fn since_start(&self, ts: u64) -> u64 {
        ts.saturating_sub(self.playhead.start)
    }

    /// The time that the figures cover.
    pub fn summed_time(&self) -> Range<u64> {
        self.snapshot.now - self.snapshot.window_ns..self.snapshot.now
    }

    /// Such as "last 10s", or "all 4s" while the trace is younger than the window.
    pub fn period(&self) -> String {
        let actual_ns = self.snapshot.window_ns;
        let is_whole_trace = self.snapshot.now - self.snapshot.start == actual_ns;
        let length = match self.window.ns() {
            _ if self.snapshot.is_of_range => format!("marked {}", units::duration(actual_ns)),
            Some(ns) if !is_whole_trace || actual_ns >= ns => {
                format!("last {}", units::duration(ns).replace(".0", ""))
            }
            _ => format!("all {}", units::duration(actual_ns)),
        };
        match self.snapshot.unseen_ns as f64 / actual_ns as f64 {
            share if share >= 0.01 => format!("{length}, {} in gaps", units::percent(share)),
            _ => length,
        }
    }

    pub fn is_narrowed(&self) -> bool {
        !self.chosen.is_empty() && !self.shows_all
    }

    /// Whether `--pid` leaves this process in the lists.
    pub fn lists(&self, process: &ProcessRow) -> bool {
        !self.is_narrowed() || is_chosen(&self.chosen, process.pid, &process.name)
    }

    /// Whether the source has trace events. A file's events may come later than the playhead.
    pub fn has_events(&self) -> bool {
        let is_on = self.snapshot.enabled.as_ref().is_some_and(|events| !events.is_empty());
        match self.playhead.is_live {
            true => is_on || !self.snapshot.events.is_empty(),
            false => self.playhead.has_time() && !self.is_proc_only(),
        }
    }

    /// Whether nothing at all is being traced.
    pub fn is_proc_only(&self) -> bool {
        self.snapshot.enabled.as_ref().is_some_and(Vec::is_empty)
    }

    /// Why a panel about `subject` is empty, given whether its events are traced.
    pub fn why_no(&self, subject: &str, is_traced: bool) -> String {
        if is_traced && self.snapshot.is_of_range {
            format!("No {subject} in the marked range. Esc clears it.")
        } else if is_traced && self.window == Window::All {
            format!("No {subject} so far.")
        } else if is_traced {
            format!("No {subject} in this window. Press w for a longer one.")
        } else if self.is_proc_only() {
            format!("No {subject} without tracing. Run `tracetop doctor`.")
        } else if self.is_local {
            format!("No events for {subject} here. Run `tracetop doctor`.")
        } else {
            format!("This trace has shown no {subject} so far.")
        }
    }
}
