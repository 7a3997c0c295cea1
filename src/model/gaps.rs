//! The list of the gaps, and what to tell the user of them.

use std::collections::BTreeSet;

use super::window::Span;
use crate::event::{Gap, GapReason};

/// Past this many gaps, the older half are merged into one gap.
const MAX_GAPS: usize = 10_000;
/// How far back to look for a gap that a new one continues. Other CPUs' gaps lie between.
const MERGE_DEPTH: usize = 64;

/// The limit on `late`, which is more than any one batch produces.
const MAX_LATE: usize = 65_536;

#[derive(Clone, Default)]
pub struct Gaps {
    gaps: Vec<Gap>,
    reasons: BTreeSet<GapReason>,
    /// The time between the gaps that are now listed as one.
    pub seen_in_merged_ns: u64,
    /// The gaps of missing switches, which are found only at their ends. They are kept unmerged, so
    /// that a reader can start again and announce each at its start.
    pub late: Vec<Gap>,
}

impl Gaps {
    pub fn add(&mut self, gap: Gap) {
        if gap.start >= gap.end && gap.reason != GapReason::MissingSwitch {
            return;
        }
        if gap.reason == GapReason::MissingSwitch && self.late.len() < MAX_LATE {
            self.late.push(gap);
        }
        let touches = |earlier: &&mut Gap| {
            let is_alike = earlier.cpu == gap.cpu && earlier.reason == gap.reason;
            is_alike && earlier.start <= gap.end && gap.start <= earlier.end
        };
        if let Some(earlier) = self.gaps.iter_mut().rev().take(MERGE_DEPTH).find(touches) {
            earlier.start = earlier.start.min(gap.start);
            earlier.end = earlier.end.max(gap.end);
            return;
        }
        if self.gaps.len() == MAX_GAPS {
            let older = &self.gaps[..MAX_GAPS / 2];
            let start = older.iter().map(|gap| gap.start).min().unwrap_or(0);
            let end = older.iter().map(|gap| gap.end).max().unwrap_or(0);
            let merged = Gap { cpu: None, start, end, reason: GapReason::Merged };
            let mut in_order = older.to_vec();
            in_order.sort_by_key(|gap| gap.start);
            self.seen_in_merged_ns += (end - start).saturating_sub(hidden_ns(&in_order));
            self.gaps.splice(..MAX_GAPS / 2, [merged]);
        }
        self.gaps.push(gap);
        self.reasons.insert(gap.reason);
    }

    pub fn all(&self) -> &[Gap] {
        &self.gaps
    }

    /// Returns the gaps cut to the window, in order of their starts. `open` holds the gaps that
    /// have no end yet.
    pub fn within(&self, open: &[Gap], span: &Span) -> Vec<Gap> {
        let clip = |gap: &Gap| Gap {
            start: gap.start.max(span.from),
            end: gap.end.min(span.from + span.ns),
            ..*gap
        };
        let mut gaps: Vec<Gap> = self.gaps.iter().chain(open).map(clip).collect();
        gaps.retain(|gap| gap.start < gap.end);
        gaps.sort_by_key(|gap| (gap.start, gap.cpu, gap.end));
        gaps.dedup();
        gaps
    }

    /// A line for each reason that there has been a gap for. Lost events have their own count.
    pub fn warnings(&self, open: &[Gap]) -> Vec<String> {
        let mut reasons = self.reasons.clone();
        reasons.extend(open.iter().map(|gap| gap.reason));
        reasons.into_iter().filter_map(warning).map(String::from).collect()
    }
}

/// The time in which some CPU's events were hidden. `gaps` are in order of their starts.
pub fn hidden_ns(gaps: &[Gap]) -> u64 {
    let (mut total, mut counted_until) = (0, 0);
    for gap in gaps.iter().filter(|gap| gap.reason.hides_events()) {
        total += gap.end.saturating_sub(gap.start.max(counted_until));
        counted_until = counted_until.max(gap.end);
    }
    total
}

/// For each of the first `count` CPUs, the time in which its events were not recorded. `gaps` are
/// in order of their starts.
pub fn unrecorded_ns(gaps: &[Gap], count: usize) -> Vec<u64> {
    let mut totals = vec![0; count];
    let mut counted_until = vec![0; count];
    // During a gap of these kinds, the CPU's other events are still recorded.
    let is_partial = |gap: &Gap| {
        matches!(gap.reason, GapReason::MissingSwitch | GapReason::EventOff | GapReason::Merged)
    };
    for gap in gaps.iter().filter(|gap| !is_partial(gap)) {
        let cpus = gap.cpu.map(usize::from).map_or(0..count, |cpu| cpu..count.min(cpu + 1));
        for cpu in cpus {
            totals[cpu] += gap.end.saturating_sub(gap.start.max(counted_until[cpu]));
            counted_until[cpu] = gap.end.max(counted_until[cpu]);
        }
    }
    totals
}

fn warning(reason: GapReason) -> Option<&'static str> {
    Some(match reason {
        GapReason::LostEvents | GapReason::Merged => return None,
        GapReason::MissingSwitch => {
            "some switches are missing, as when a trace is filtered; the time around them counts as \
             unknown"
        }
        GapReason::EventOff => {
            "an event was switched off for part of the time; what it measures is unknown there"
        }
        GapReason::TracingOff => {
            "someone else stopped or narrowed the tracing for part of the time, which counts as \
             unknown"
        }
        GapReason::ClockChanged => {
            "someone else changed the trace's clock; the time around that counts as unknown"
        }
        GapReason::CpuOffline => {
            "a CPU was offline for part of the time, which is not counted for it"
        }
        GapReason::Suspended => {
            "the machine was suspended for part of the time, which counts as unknown"
        }
        GapReason::Overwritten => {
            "the recorder's ring buffer has wrapped, so some CPUs start late; the time before that \
             counts as unknown"
        }
        GapReason::Truncated => {
            "the events of some CPUs end early, as the recorder stopped taking them, its buffer was \
             full or the file is cut off; the time after that counts as unknown"
        }
    })
}
