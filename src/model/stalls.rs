//! The figures of each kind of stall: waits for a CPU, blocked time, and the memory stalls.

use super::histogram::Histogram;
use super::peaks::Peak;
use super::watched::WatchedTimes;
use super::window::{Clock, Merge, Span, Tally, Windowed};
use crate::ftrace::Comm;
use crate::track::{Interval, IntervalKind, Labels, MeasuredBy, StallKind, Thread, Transfer};

/// The worst stalls kept for each kind and window.
const WORST: usize = 20;

/// Something that took a thread a long time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outlier {
    /// When the stall ended. For mm_event this is the time of the report, which is later by half a
    /// second or more.
    pub ts: u64,
    pub ns: u64,
    pub cpu: u16,
    /// 0 where it was no thread's.
    pub tid: i32,
    /// Together with `tid`, this distinguishes the thread from others that had the same tid.
    pub born: u64,
    pub pid: Option<i32>,
    pub comm: Comm,
    /// Only a disk request has this.
    pub transfer: Option<Transfer>,
}

impl Outlier {
    #[inline(always)]
    pub fn of(interval: &Interval, thread: Option<&Thread>) -> Self {
        let id = interval.thread.unwrap_or_default();
        Self {
            ts: interval.end,
            ns: interval.ns(),
            cpu: interval.cpu.unwrap_or(0),
            tid: id.tid,
            born: id.born,
            pid: thread.and_then(|thread| Some(thread.process?.id.tid)),
            comm: thread.map(|thread| thread.comm).unwrap_or_default(),
            transfer: match interval.kind {
                IntervalKind::DiskRequest { transfer, .. } => Some(transfer),
                _ => None,
            },
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub tally: Tally,
    /// Empty for mm_event, which gives only count, mean and maximum.
    pub histogram: Histogram,
    /// The longest first.
    pub worst: Vec<Outlier>,
}

impl Figures {
    pub fn add(&mut self, case: Outlier) {
        self.tally.merge(&Tally::one(case.ns));
        self.histogram.add(case.ns);
        if self.would_list(case.ns) {
            self.list(case);
        }
    }

    #[inline(always)]
    pub fn would_list(&self, ns: u64) -> bool {
        ns > self.longest_unlisted_ns()
    }

    #[inline(always)]
    pub fn longest_unlisted_ns(&self) -> u64 {
        self.worst.get(WORST - 1).map_or(0, |least| least.ns)
    }

    #[cold]
    pub fn list(&mut self, outlier: Outlier) {
        self.worst.insert(self.worst.partition_point(|worse| worse.ns >= outlier.ns), outlier);
        self.worst.truncate(WORST);
    }
}

impl Merge for Figures {
    fn peak(&self) -> Option<Peak> {
        Some(Peak::flat(self.tally.total_ns as f64))
    }

    fn merge(&mut self, later: &Self) {
        self.tally.merge(&later.tally);
        self.histogram.merge(&later.histogram);
        for outlier in &later.worst {
            if self.would_list(outlier.ns) {
                self.list(*outlier);
            }
        }
    }
}

#[derive(Clone, Default)]
struct Kind {
    /// Some stalls of this kind were given in jiffies, and the length of a jiffy is unknown.
    is_untimed: bool,
    figures: Windowed<Figures>,
}

#[derive(Clone, Debug)]
pub struct StallRow {
    /// The number of its `StallKind`.
    pub id: usize,
    pub source: MeasuredBy,
    pub kind: String,
    /// If false, only the count is known.
    pub timed: bool,
    pub figures: Figures,
    /// The part of the window in which this kind of stall was traced. It is `None` if the events
    /// are off, and then there are no figures.
    pub watched_ns: Option<u64>,
    /// Time stalled in a tick, through the window.
    pub history: Vec<f64>,
}

#[derive(Clone, Default)]
pub struct Stalls {
    /// By kind.
    kinds: Vec<Kind>,
}

impl Stalls {
    #[inline(always)]
    pub fn figures(&mut self, kind: StallKind, clock: &Clock) -> &mut Figures {
        if kind.0 >= self.kinds.len() {
            self.add_kinds_up_to(kind);
        }
        self.kinds[kind.0].figures.at(clock)
    }

    #[cold]
    fn add_kinds_up_to(&mut self, kind: StallKind) {
        self.kinds.resize_with(kind.0 + 1, Kind::default);
    }

    /// Marks a kind as having no known times. `figures` must already have been called for the kind.
    pub fn mark_untimed(&mut self, kind: StallKind) {
        self.kinds[kind.0].is_untimed = true;
    }

    pub fn row(
        &self,
        id: StallKind,
        labels: &Labels,
        watched: &WatchedTimes,
        clock: &Clock,
        span: &Span,
    ) -> StallRow {
        let never_seen = Kind::default();
        let kind = self.kinds.get(id.0).unwrap_or(&never_seen);
        let label = labels.stall(id);
        let watched_ns = label.events.iter().map(|event| watched.ns(event)).min().flatten();
        let peaks = kind.figures.history(clock, span, |_, figures| figures.peak());
        let history = peaks.points.iter().map(|point| point.map_or(0.0, |it| it.highest)).collect();
        StallRow {
            id: id.0,
            source: label.measured_by,
            kind: label.name.to_string(),
            timed: !kind.is_untimed,
            figures: if watched_ns.is_some() { kind.figures.sum(span) } else { Figures::default() },
            watched_ns,
            history,
        }
    }

    /// The kinds of memory stall that have ever been seen.
    pub fn memory_rows(
        &self,
        labels: &Labels,
        watched: &WatchedTimes,
        clock: &Clock,
        span: &Span,
    ) -> Vec<StallRow> {
        let is_seen = |kind: &StallKind| self.kinds[kind.0].figures.all().tally.count > 0;
        let seen = (0..self.kinds.len()).map(StallKind).filter(|it| it.is_memory()).filter(is_seen);
        let mut rows: Vec<_> =
            seen.map(|kind| self.row(kind, labels, watched, clock, span)).collect();
        rows.sort_by(|a, b| (a.source, &a.kind).cmp(&(b.source, &b.kind)));
        rows
    }
}

/// Time in memory stalls, for each of the families of kinds within which nothing overlaps.
#[derive(Clone, Copy, Debug, Default)]
pub struct StallTimesBySource([u64; 4]);

impl StallTimesBySource {
    pub fn of(stalls: &[(StallKind, Tally)], labels: &Labels) -> Self {
        let mut families = [0u64; 4];
        for (kind, tally) in stalls.iter().filter(|(kind, _)| kind.is_memory()) {
            let label = labels.stall(*kind);
            let family = match (label.measured_by, &*label.name) {
                (MeasuredBy::Kprobe, _) => 0,
                (MeasuredBy::Tracepoint, _) => 1,
                (MeasuredBy::MmEvent, "min_flt" | "maj_flt" | "swp_flt") => 2,
                (MeasuredBy::MmEvent, "reclaim" | "compaction") => 3,
                (MeasuredBy::MmEvent, _) => continue,
            };
            families[family].merge(&tally.total_ns);
        }
        Self(families)
    }

    /// Returns the total of the largest family. The families cannot be added up, because a fault's
    /// time includes any reclaim within it, and each source sees the same stalls.
    pub fn counted_once(&self) -> u64 {
        self.0.into_iter().max().unwrap_or(0)
    }

    pub fn less(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|family| self.0[family].saturating_sub(other.0[family])))
    }
}

impl Merge for StallTimesBySource {
    fn merge(&mut self, later: &Self) {
        self.0.iter_mut().zip(&later.0).for_each(|(ns, more)| ns.merge(more));
    }
}
