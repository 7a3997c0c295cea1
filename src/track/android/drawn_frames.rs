//! Estimates frames from markers, for a trace that has no frame timeline.
//!
//! A frame runs from the start of a main thread's `Choreographer#doFrame` until that, its `DrawFrame` and the
//! wait for its GPU fence have all ended. It should have begun at the last vsync before it. The CPUs and the GPU
//! work on two frames at once, so each may take one period of the display, and the frame is janky if either
//! takes longer.

use std::collections::VecDeque;
use std::ops::Range;

use super::display::{DEFAULT_PERIOD, Display};
use super::slice_names::{FramePart, GpuFence};
use crate::event::{MILLISECOND, ThreadState};
use crate::track::coverage::GroupId;
use crate::track::frame::{Frame, Jank};
use crate::track::interval::{IntervalKind, Sample};
use crate::track::sink::Sink;
use crate::track::tasks::{Slot, TaskId};
use crate::track::tracker::{Context, Owner, Shared};

/// The limit on open frames, for all apps together. An app has three at most, unless some end
/// markers were lost.
const MAX_OPEN: usize = 256;
/// Up to this many frames are held back until the display's period is known. Past this, the oldest
/// is judged as if the display ran at 60 Hz.
const MAX_UNJUDGED: usize = 16;
const DRAWINGS_KEPT: usize = 1024;
const APPS_KEPT: usize = 64;
/// The vsync counter stands still while no app asks for a frame, and some frames are not started by
/// it, as when the screen is off. So a vsync that is older than this counts only if the main thread
/// was visibly busy from about then until the frame began.
const OLDEST_SURE_VSYNC: u64 = 250 * MILLISECOND;

#[derive(Clone, Default)]
pub struct DrawnFrames {
    /// The oldest first.
    open: Vec<Open>,
    unjudged: Vec<Open>,
    /// Each app's pid and the start of its latest frame, the most recent first.
    latest: VecDeque<(i32, u64)>,
    /// By a thread's slot, the time that its latest slices cover with no long pause between them.
    worked: Vec<Range<u64>>,
    pub display: Display,
}

#[derive(Clone, Copy)]
struct Open {
    main_thread: TaskId,
    token: Option<i64>,
    group: GroupId,
    period_ns: Option<u64>,
    vsync: Option<u64>,
    start: u64,
    /// The latest end of its slices so far.
    end: u64,
    has_main_ended: bool,
    /// The render thread, and when its slice began.
    drawing: Option<(i32, u64)>,
    is_drawn: bool,
    /// The number of the GPU fence that it still waits for.
    fence: Option<i64>,
    gpu_end: Option<u64>,
}

/// A frame that has just been drawn.
pub struct Drawn {
    pub main_thread: TaskId,
    pub has_token: bool,
    pub start: u64,
}

/// The pid, token and render-thread end time of each recent frame. The frame timeline's tracker
/// uses these to work out the GPU's part of a frame.
#[derive(Clone, Default)]
pub struct Drawings(VecDeque<(i32, i64, u64)>);

impl Drawings {
    pub fn end_of(&self, pid: i32, token: i64) -> Option<u64> {
        self.0.iter().find(|it| (it.0, it.1) == (pid, token)).map(|it| it.2)
    }
}

impl DrawnFrames {
    pub fn begin(&mut self, part: FramePart, pid: i32, context: &mut Context) {
        let (tid, now) = (context.record.tid, context.record.ts);
        if part.is_drawing {
            // A render thread also draws animations of its own, long after any doFrame.
            let is_same_frame = |it: &&mut Open| {
                let is_soon = !it.has_main_ended
                    || now < it.end.saturating_add(it.period_ns.unwrap_or(DEFAULT_PERIOD));
                let is_named = part.token.is_some() && part.token == it.token;
                let is_free = !(it.is_drawn && it.has_main_ended);
                it.main_thread.tid == pid
                    && part.could_be_of(it.token)
                    && (is_soon || is_named)
                    && is_free
            };
            if let Some(frame) = self.open.iter_mut().rfind(is_same_frame) {
                frame.drawing = Some((tid, now));
            }
        } else if let Some(slot) = context.own_thread().filter(|_| tid == pid) {
            context.shared.labels.has_marked_frames = true;
            // An earlier frame that is not being drawn by now never will be.
            self.finish(
                |it| it.main_thread.tid == pid && (!it.is_in_progress() || !it.has_main_ended),
                context,
            );
            if self.open.len() == MAX_OPEN {
                let oldest = (self.open[0].main_thread, self.open[0].start);
                self.finish(|it| (it.main_thread, it.start) == oldest, context);
            }
            let previous = self.replace_latest(pid, now);
            previous
                .into_iter()
                .for_each(|start| self.display.add_frame_interval(now.saturating_sub(start)));
            // A vsync starts at most one frame of an app, so it must be later than the previous
            // frame's start.
            let is_its_vsync = |&ts: &u64| {
                previous < Some(ts)
                    && context.shared.coverage.can_pair(context.group, ts)
                    && self.busy_since(slot, context).saturating_sub(ts) <= OLDEST_SURE_VSYNC
            };
            let vsync = self.display.last_app_vsync().filter(is_its_vsync);
            self.open.push(Open {
                main_thread: context.shared.tasks[slot].id,
                token: part.token,
                group: context.group,
                period_ns: self.display.period_ns(),
                vsync,
                start: now,
                end: now,
                has_main_ended: false,
                drawing: None,
                is_drawn: false,
                fence: None,
                gpu_end: None,
            });
        }
    }

    /// Notes that an app has begun a frame, and returns when it began the one before.
    fn replace_latest(&mut self, pid: i32, start: u64) -> Option<u64> {
        let place = self.latest.iter().position(|it| it.0 == pid);
        let previous = place.and_then(|place| self.latest.remove(place));
        self.latest.truncate(APPS_KEPT - 1);
        self.latest.push_front((pid, start));
        previous.map(|(_, start)| start)
    }

    /// Notes that a slice of the event's own thread has ended, which began at `start`.
    pub fn note_work(&mut self, start: u64, context: &mut Context) {
        let Some(slot) = context.own_thread().map(|slot| slot.0 as usize) else { return };
        if slot >= self.worked.len() {
            self.worked.resize(slot + 1, 0..0);
        }
        let worked = &mut self.worked[slot];
        let goes_on = start.saturating_sub(worked.end) < DEFAULT_PERIOD;
        *worked = if goes_on { worked.start.min(start) } else { start }..context.record.ts;
    }

    /// Returns since when the thread has been in slices or on a CPU. That is now if nothing shows either.
    fn busy_since(&self, slot: Slot, context: &Context) -> u64 {
        let (now, open) = (context.record.ts, &context.shared.tasks[slot].open);
        let worked = self.worked.get(slot.0 as usize);
        let in_slices = worked.filter(|it| now.saturating_sub(it.end) < DEFAULT_PERIOD);
        let on_cpu = (open.state == ThreadState::Running).then_some(open.since);
        in_slices.map(|it| it.start).into_iter().chain(on_cpu).fold(now, u64::min)
    }

    /// `start` is that of the slice which has ended.
    pub fn end(&mut self, part: FramePart, start: u64, context: &mut Context) -> Option<Drawn> {
        let (tid, now) = (context.record.tid, context.record.ts);
        if let Some(token) = part.token.filter(|_| part.is_drawing) {
            let Shared { tasks, drawings: Drawings(drawings), .. } = &mut *context.shared;
            drawings.truncate(DRAWINGS_KEPT - 1);
            drawings.push_front((tasks.find(tid)?.process_id().tid, token, now));
        }
        let is_same_frame = |it: &&mut Open| match part.is_drawing {
            true => it.drawing == Some((tid, start)),
            false => (it.main_thread.tid, it.start) == (tid, start),
        };
        let frame = self.open.iter_mut().rfind(is_same_frame)?;
        frame.end = now;
        if part.is_drawing {
            (frame.drawing, frame.is_drawn) = (None, true);
        } else {
            frame.has_main_ended = true;
        }
        if !frame.has_main_ended || frame.drawing.is_some() {
            return None;
        }
        let frame = *frame;
        frame.emit_so_far(context);
        self.finish(|it| it.is_drawn && it.has_main_ended && !it.is_in_progress(), context);
        let Open { main_thread, token, start, .. } = frame;
        frame.is_drawn.then_some(Drawn { main_thread, has_token: token.is_some(), start })
    }

    /// Attaches a GPU fence to the frame that is being drawn. The render thread names the fence as
    /// it queues its buffer. If it does not, the fence is known from the wait that another thread
    /// begins at that time.
    pub fn begin_fence(&mut self, fence: GpuFence, pid: i32) {
        let is_of_process = |it: &&mut Open| it.main_thread.tid == pid;
        if !self.open.iter_mut().filter(is_of_process).any(|it| it.fence == Some(fence.number))
            && let Some(frame) =
                self.open.iter_mut().filter(is_of_process).rfind(|it| it.drawing.is_some())
            && (frame.fence.is_none() || !fence.is_wait)
        {
            frame.fence = Some(fence.number);
        }
    }

    /// Ends the wait for a GPU fence. Fences are waited for in order, so the wait for any earlier
    /// fence must have ended unseen.
    pub fn end_wait(&mut self, number: i64, context: &mut Context) {
        let Some(pid) = context.shared.tasks.find(context.record.tid).map(|it| it.process_id().tid)
        else {
            return;
        };
        for frame in self.open.iter_mut().filter(|it| it.main_thread.tid == pid) {
            if frame.fence.take_if(|it| *it <= number) == Some(number)
                && context.shared.coverage.can_pair(frame.group, frame.start)
            {
                frame.gpu_end = Some(context.record.ts);
                if frame.has_main_ended && frame.drawing.is_none() {
                    frame.emit_so_far(context);
                }
            }
        }
        self.finish(|it| it.is_drawn && it.has_main_ended && !it.is_in_progress(), context);
    }

    /// Takes these frames off the open ones, and emits those whose `doFrame` has ended.
    fn finish(&mut self, is_over: impl Fn(&Open) -> bool, context: &mut Context) {
        self.unjudged.extend(
            self.open.extract_if(.., |it| is_over(it)).filter(|frame| frame.has_main_ended),
        );
        if self.unjudged.is_empty() {
            return;
        }
        let period_ns = self.display.period_ns();
        let count = if period_ns.is_some() { 0 } else { MAX_UNJUDGED };
        for frame in self.unjudged.drain(..self.unjudged.len().saturating_sub(count)) {
            frame.emit(period_ns, context.shared, context.sink);
        }
    }

    /// Emits the frames that are still held. A frame whose `doFrame` has ended, and which is not
    /// being drawn, is emitted as complete. A frame that a thread still works on is emitted only
    /// once it is sure to be late.
    pub fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        let period_ns = self.display.period_ns();
        for frame in
            self.unjudged.iter().chain(&self.open).filter(|_| !shared.android.has_frame_timeline)
        {
            if frame.has_main_ended && frame.drawing.is_none() {
                frame.emit(period_ns, shared, sink);
            } else if shared.coverage.can_pair(frame.group, frame.start) {
                let so_far = Open { end: shared.now, ..*frame }.judged(period_ns);
                if so_far.jank.is_janky() {
                    shared.unfinished(
                        IntervalKind::Frame(so_far),
                        frame.start,
                        Owner::Thread(frame.main_thread),
                        sink,
                    );
                }
            }
        }
    }
}

impl Open {
    fn is_in_progress(&self) -> bool {
        self.drawing.is_some() || self.fence.is_some()
    }

    fn whole_end(&self) -> u64 {
        self.gpu_end.unwrap_or(0).max(self.end)
    }

    /// Works out whether the frame is janky. `later_period_ns` is used if the display's period was
    /// not known when the frame began.
    fn judged(&self, later_period_ns: Option<u64>) -> Frame {
        let period_ns = self.period_ns.or(later_period_ns).unwrap_or(DEFAULT_PERIOD);
        let gpu_ns = self.gpu_end.map(|end| end.saturating_sub(self.end));
        let cpu_ns = self.end.saturating_sub(self.vsync.unwrap_or(self.start));
        let overrun_ns =
            cpu_ns.max(gpu_ns.unwrap_or(0)).cast_signed().saturating_sub_unsigned(period_ns);
        Frame {
            token: self.token,
            jank: if overrun_ns > 0 { Jank::LONGER_THAN_PERIOD } else { Jank::default() },
            period_ns: Some(period_ns as u32),
            late_start_ns: self.vsync.map(|vsync| self.start.saturating_sub(vsync).cast_signed()),
            overrun_ns: Some(overrun_ns),
            gpu_ns,
            shown_in: None,
        }
    }

    /// Emits the frame as a `FrameSoFar` sample, because a trigger must not wait until the frame's
    /// interval is emitted.
    fn emit_so_far(&self, context: &mut Context) {
        if !context.shared.android.has_frame_timeline {
            let thread =
                context.shared.tasks.find_unless_reused(self.main_thread).map(|it| it.slot);
            context.sample(
                Sample::FrameSoFar {
                    frame: self.judged(None),
                    start: self.start,
                    end: self.whole_end(),
                },
                thread,
            );
        }
    }

    fn emit(&self, later_period_ns: Option<u64>, shared: &Shared, sink: &mut dyn Sink) {
        if !shared.android.has_frame_timeline {
            let kind = IntervalKind::Frame(self.judged(later_period_ns));
            shared.interval_of(self.main_thread, kind, self.start..self.whole_end(), sink);
        }
    }
}
