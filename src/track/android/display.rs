//! The display's period and its latest vsync, as far as markers show them.

use std::collections::VecDeque;
use std::ops::Range;

use crate::event::{MILLISECOND, SECOND};

/// SurfaceFlinger flips these at each vsync that someone has asked for. The first is the one that starts apps' frames.
const VSYNC_COUNTERS: [&[u8]; 3] = [b"VSYNC-app", b"VSYNC-sf", b"VSYNC"];
pub const DEFAULT_PERIOD: u64 = SECOND / 60 + 1;
const COMMON_RATES_HZ: [u64; 4] = [60, 90, 120, 144];
/// From 250 Hz to 48 Hz. A longer interval has skipped a vsync.
const PERIODS: Range<u64> = 4 * MILLISECOND..21 * MILLISECOND;
const INTERVALS_KEPT: usize = 16;
/// An interval counts as the period only if it is seen this many times. A rarer interval may be a
/// change of phase.
const LEAST_REPEATS: usize = 4;

#[derive(Clone, Default)]
pub struct Display {
    /// By counter.
    last_vsync: [Option<u64>; VSYNC_COUNTERS.len()],
    between_vsyncs: VecDeque<u64>,
    between_frames: VecDeque<u64>,
}

fn remember(intervals: &mut VecDeque<u64>, ns: u64) {
    if PERIODS.contains(&ns) {
        intervals.truncate(INTERVALS_KEPT - 1);
        intervals.push_front(ns);
    }
}

impl Display {
    pub fn counter(&mut self, name: &[u8], ts: u64) {
        if let Some(counter) = VSYNC_COUNTERS.iter().position(|it| *it == name)
            && let Some(last) = self.last_vsync[counter].replace(ts)
        {
            remember(&mut self.between_vsyncs, ts.saturating_sub(last));
        }
    }

    /// Records the time between the starts of two consecutive frames of one app.
    pub fn add_frame_interval(&mut self, ns: u64) {
        remember(&mut self.between_frames, ns);
    }

    pub fn last_app_vsync(&self) -> Option<u64> {
        self.last_vsync[0]
    }

    pub fn period_ns(&self) -> Option<u64> {
        self.period_of_vsyncs().or_else(|| self.period_of_frames())
    }

    /// Returns the shortest interval between vsyncs that repeats. Longer intervals repeat too,
    /// because a slow app asks for only every other vsync.
    fn period_of_vsyncs(&self) -> Option<u64> {
        let mut sorted = Vec::from(self.between_vsyncs.clone());
        sorted.sort_unstable();
        let like = |first: usize| {
            let count = sorted[first..].partition_point(|&it| it <= sorted[first] * 21 / 20);
            (count >= LEAST_REPEATS).then(|| sorted[first + count / 2])
        };
        (0..sorted.len()).find_map(like)
    }

    /// Frames begin less evenly than vsyncs do, so most of them must be near the period of a usual display.
    fn period_of_frames(&self) -> Option<u64> {
        let fits_most_frames = |period: &u64| {
            let near =
                self.between_frames.iter().filter(|ns| ns.abs_diff(*period) < period / 16).count();
            near >= LEAST_REPEATS && near > self.between_frames.len() / 2
        };
        COMMON_RATES_HZ.into_iter().map(|hz| SECOND / hz + 1).find(fits_most_frames)
    }
}
