//! Each process's frames. A frame counts, whole, at the time that it began.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::{Histogram, Merge, Named, Recent, RowSource, SubjectSums, SumContext};
use crate::track::{Frame, Interval, IntervalKind, Jank, Labels, Sample, TaskId};

const MAX_PROCESSES: usize = 4096;
const WORST: usize = 20;

/// A frame that has ended, or an estimated frame that has already gone on for too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedFrame {
    pub process: TaskId,
    pub start: u64,
    pub ns: u64,
    pub frame: Frame,
    pub has_ended: bool,
}

impl TimedFrame {
    pub fn of(interval: &Interval) -> Option<Self> {
        let IntervalKind::Frame(frame) = interval.kind else { return None };
        let process = interval.thread.filter(|_| interval.is_whole || frame.is_estimate())?;
        Some(Self {
            process,
            start: interval.start,
            ns: interval.ns(),
            frame,
            has_ended: interval.is_whole,
        })
    }

    /// Returns when it should have begun, if that was before it did.
    pub fn due_start(&self) -> u64 {
        self.start.saturating_sub(self.frame.late_start_ns.unwrap_or(0).max(0).cast_unsigned())
    }

    /// The janky come first, and then those that were done latest after their deadlines. A frame with no
    /// deadline goes by its length.
    pub fn rank(&self) -> impl Ord + use<> {
        let badness_ns = self.frame.overrun_ns.unwrap_or(self.ns.cast_signed());
        (Reverse((self.frame.jank.is_janky(), badness_ns)), self.start)
    }
}

#[derive(Clone, Debug, Default)]
pub struct FrameFigures {
    pub count: u64,
    pub janky: u64,
    pub app_deadline_missed: u64,
    /// The lengths of the frames that have ended.
    pub lengths: Histogram,
    pub total_ns: u64,
    /// In order of rank.
    pub worst: Vec<TimedFrame>,
}

impl FrameFigures {
    /// What a frame adds to the figures when its jank changes from `before` to `jank`. `before` is
    /// `None` for a new frame.
    fn of_jank(before: Option<Jank>, jank: Jank) -> Self {
        let added = |holds: fn(Jank) -> bool| u64::from(holds(jank) && !before.is_some_and(holds));
        Self {
            count: added(|_| true),
            janky: added(Jank::is_janky),
            app_deadline_missed: added(Jank::has_missed_app_deadline),
            ..Self::default()
        }
    }

    /// Only an estimated frame is counted here. A frame from the frame timeline was already counted
    /// when it began.
    fn of_timed(timed: TimedFrame) -> Self {
        let counted = timed.frame.is_estimate().then(|| Self::of_jank(None, timed.frame.jank));
        let mut figures = Self { worst: vec![timed], ..counted.unwrap_or_default() };
        if timed.has_ended {
            figures.lengths.add(timed.ns);
            figures.total_ns = timed.ns;
        }
        figures
    }
}

impl Merge for FrameFigures {
    fn merge(&mut self, later: &Self) {
        self.count += later.count;
        self.janky += later.janky;
        self.app_deadline_missed += later.app_deadline_missed;
        self.lengths.merge(&later.lengths);
        self.total_ns.merge(&later.total_ns);
        self.worst.extend(&later.worst);
        self.worst.sort_by_key(TimedFrame::rank);
        self.worst.truncate(WORST);
    }
}

#[derive(Clone, Debug)]
pub struct FrameRow {
    pub process: Named,
    pub is_estimate: bool,
    pub figures: FrameFigures,
}

#[derive(Clone, Default)]
pub struct Frames {
    /// The key is the process, and whether the frames are estimates.
    table: Recent<(TaskId, bool), FrameFigures, MAX_PROCESSES>,
}

impl SubjectSums for Frames {
    type Rows = Vec<FrameRow>;

    fn add_sample(&mut self, sample: Sample, _: u64, context: &mut SumContext) {
        if let (Sample::FrameLayer { start, before, jank }, Some(leader)) = (sample, context.thread)
        {
            let (figures, clock) = (FrameFigures::of_jank(before, jank), context.clock);
            self.table.entry((leader.id, false)).add_at(clock.tick_of(start), &figures, clock);
        }
    }

    fn add_interval(&mut self, interval: &Interval, context: &mut SumContext) {
        let (Some(timed), clock) = (TimedFrame::of(interval), context.clock) else { return };
        let figures = self.table.entry((timed.process, timed.frame.is_estimate()));
        figures.add_at(clock.tick_of(timed.start), &FrameFigures::of_timed(timed), clock);
    }

    fn narrow(rows: &mut Vec<FrameRow>, is_chosen: &dyn Fn(i32) -> bool) {
        rows.retain(|row| is_chosen(row.process.id.tid));
    }

    /// The first few estimated frames are held back until the display's period is known.
    fn has_any(&self, labels: &Labels) -> bool {
        self.table.count() > 0 || labels.has_marked_frames
    }

    fn dropped(&self) -> Option<&'static str> {
        self.table.has_dropped.then_some("processes with frames")
    }

    fn weight(&self) -> usize {
        self.table.count() * 50_000
    }

    /// Returns a row for each process.
    fn rows(
        &self,
        RowSource { trackers, owners, span, unfinished, .. }: &RowSource,
    ) -> Vec<FrameRow> {
        let is_estimate = !trackers.android().has_frame_timeline;
        let of_source = self.table.sums(span).filter(|((_, kind), _)| *kind == is_estimate);
        let mut rows = BTreeMap::from_iter(of_source.map(|(&(id, _), figures)| (id, figures)));
        for timed in unfinished.iter().filter_map(TimedFrame::of).filter(|it| {
            it.frame.is_estimate() == is_estimate && (span.is_all() || it.start >= span.from)
        }) {
            rows.entry(timed.process).or_default().merge(&FrameFigures::of_timed(timed));
        }
        let row = |(id, figures)| FrameRow { process: owners.process(id), is_estimate, figures };
        rows.into_iter().filter(|(_, figures)| figures.count > 0).map(row).collect()
    }
}
