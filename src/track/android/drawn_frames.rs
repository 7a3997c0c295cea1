//! Estimates frames from markers, for a trace that has no frame timeline.
//!
//! A frame runs from the start of a main thread's `Choreographer#doFrame` to the end of that or of
//! its `DrawFrame`, whichever is later. It is janky if that is longer than the display's period.

use std::collections::VecDeque;

use super::slice_names::FramePart;
use crate::event::{MILLISECOND, SECOND};
use crate::track::frame::{Frame, Jank};
use crate::track::interval::{IntervalKind, Sample};
use crate::track::sink::Sink;
use crate::track::tasks::TaskId;
use crate::track::tracker::{Context, Shared};

/// Of all apps together. Each has two at most, unless some ends were lost.
const MAX_OPEN: usize = 256;
/// SurfaceFlinger flips these at each vsync that someone has asked for.
const VSYNC_COUNTERS: [&[u8]; 3] = [b"VSYNC-app", b"VSYNC-sf", b"VSYNC"];
const USUAL_PERIOD: u64 = SECOND / 60 + 1;
/// From 250 Hz to 48 Hz. A longer interval has skipped a vsync.
const PERIODS: std::ops::Range<u64> = 4 * MILLISECOND..21 * MILLISECOND;
const INTERVALS_KEPT: usize = 16;
/// Fewer than this may be a change of phase, and no period.
const LEAST_REPEATS: usize = 4;

#[derive(Clone, Default)]
pub struct DrawnFrames {
    /// The oldest first.
    open: Vec<Open>,
    display: Display,
}

#[derive(Clone, Copy)]
struct Open {
    main_thread: TaskId,
    token: Option<i64>,
    period_ns: u32,
    start: u64,
    /// The latest end of its slices so far.
    end: u64,
    has_main_ended: bool,
    /// The render thread, and when its slice began.
    drawing: Option<(i32, u64)>,
    is_drawn: bool,
}

/// A frame that has just been drawn.
pub struct Drawn {
    pub main_thread: TaskId,
    pub has_token: bool,
    pub start: u64,
}

impl DrawnFrames {
    pub fn begin(&mut self, part: FramePart, pid: i32, context: &mut Context) {
        let (tid, now) = (context.record.tid, context.record.ts);
        if part.is_drawing {
            // A render thread also draws animations of its own, long after any doFrame.
            let is_its = |it: &&mut Open| {
                let is_soon =
                    !it.has_main_ended || now < it.end.saturating_add(it.period_ns.into());
                let is_named = part.token.is_some() && part.token == it.token;
                it.main_thread.tid == pid && part.could_be_of(it.token) && (is_soon || is_named)
            };
            if let Some(frame) = self.open.iter_mut().rfind(is_its) {
                frame.drawing = Some((tid, now));
            }
        } else if let Some(slot) = context.own_thread().filter(|_| tid == pid) {
            self.give_up_on_drawing(pid, context);
            if self.open.len() == MAX_OPEN {
                self.open.remove(0);
            }
            self.open.push(Open {
                main_thread: context.shared.tasks[slot].id,
                token: part.token,
                period_ns: self.display.period_ns() as u32,
                start: now,
                end: now,
                has_main_ended: false,
                drawing: None,
                is_drawn: false,
            });
        }
    }

    /// The process's next frame begins, so an earlier one that is not being drawn never will be.
    fn give_up_on_drawing(&mut self, pid: i32, context: &mut Context) {
        let is_over = |it: &mut Open| {
            it.main_thread.tid == pid && (it.drawing.is_none() || !it.has_main_ended)
        };
        for frame in self.open.extract_if(.., is_over).filter(|frame| frame.has_main_ended) {
            frame.emit(context.shared, context.sink);
        }
    }

    /// `start` is that of the slice which has ended.
    pub fn end(&mut self, part: FramePart, start: u64, context: &mut Context) -> Option<Drawn> {
        let tid = context.record.tid;
        let is_its = |it: &Open| match part.is_drawing {
            true => it.drawing == Some((tid, start)),
            false => (it.main_thread.tid, it.start) == (tid, start),
        };
        let index = self.open.iter().rposition(is_its)?;
        let frame = &mut self.open[index];
        frame.end = context.record.ts;
        if part.is_drawing {
            (frame.drawing, frame.is_drawn) = (None, true);
        } else {
            frame.has_main_ended = true;
        }
        if !frame.has_main_ended || frame.drawing.is_some() {
            return None;
        }
        if !frame.is_drawn {
            if !context.shared.android.has_frame_timeline {
                let thread = context.own_thread();
                context.sample(
                    Sample::FrameSoFar {
                        frame: frame.judged(),
                        start: frame.start,
                        end: context.record.ts,
                    },
                    thread,
                );
            }
            return None;
        }
        let frame = self.open.remove(index);
        frame.emit(context.shared, context.sink);
        let Open { main_thread, token, start, .. } = frame;
        Some(Drawn { main_thread, has_token: token.is_some(), start })
    }

    pub fn counter(&mut self, name: &[u8], ts: u64) {
        if let Some(counter) = VSYNC_COUNTERS.iter().position(|it| *it == name) {
            self.display.add_vsync(counter, ts);
        }
    }

    /// One that has had nothing to draw so far is whole as it stands.
    pub fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        let undrawn = self.open.iter().filter(|it| it.has_main_ended && it.drawing.is_none());
        undrawn.for_each(|frame| frame.emit(shared, sink));
    }
}

impl Open {
    fn judged(&self) -> Frame {
        let is_late = self.end.saturating_sub(self.start) > self.period_ns.into();
        let jank = if is_late { Jank::LONGER_THAN_PERIOD } else { Jank::default() };
        Frame { token: self.token, jank, period_ns: Some(self.period_ns) }
    }

    fn emit(&self, shared: &Shared, sink: &mut dyn Sink) {
        if !shared.android.has_frame_timeline {
            shared.interval_of(
                self.main_thread,
                IntervalKind::Frame(self.judged()),
                self.start..self.end,
                sink,
            );
        }
    }
}

#[derive(Clone, Default)]
struct Display {
    /// By counter.
    last_vsync: [u64; VSYNC_COUNTERS.len()],
    intervals: VecDeque<u64>,
}

impl Display {
    fn add_vsync(&mut self, counter: usize, ts: u64) {
        let interval = ts.saturating_sub(std::mem::replace(&mut self.last_vsync[counter], ts));
        if PERIODS.contains(&interval) {
            self.intervals.truncate(INTERVALS_KEPT - 1);
            self.intervals.push_front(interval);
        }
    }

    /// The shortest interval that keeps coming, since a slow app asks for only every other vsync.
    fn period_ns(&self) -> u64 {
        let mut sorted = Vec::from(self.intervals.clone());
        sorted.sort_unstable();
        let like = |first: usize| {
            let count = sorted[first..].partition_point(|&it| it <= sorted[first] * 21 / 20);
            (count >= LEAST_REPEATS).then(|| sorted[first + count / 2])
        };
        (0..sorted.len()).find_map(like).unwrap_or(USUAL_PERIOD)
    }
}
