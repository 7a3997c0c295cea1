//! Frames as SurfaceFlinger's frame timeline gives them. A frame is one token of one process, and
//! has a start and an end for each layer that it drew.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::event::{Event, EventGroup, FrameStep, Record, SECOND, SideEvent};
use crate::ftrace::Schema;
use crate::track::{
    Context, Frame, IntervalKind, Jank, Labels, Owner, Sample, Shared, Sink, TaskId, Tracker,
};

/// This many of the latest frames are remembered, so that a late layer is not mistaken for another
/// frame.
const MAX_FRAMES: usize = 4096;
const MAX_OPEN_LAYERS: usize = 4 * MAX_FRAMES;
/// A frame's next layer may begin this long after its others have ended.
const LATEST_LAYER: u64 = SECOND / 2;
/// An end that comes later than this after its start has a wrong time, and is passed over.
const LONGEST_FRAME: u64 = 600 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    process: TaskId,
    token: i64,
}

#[derive(Clone, Copy)]
struct Known {
    start: u64,
    /// The latest end time of the frame's layers so far.
    end: u64,
    jank: Jank,
    open_layers: u32,
    is_emitted: bool,
    shown_in: Option<i64>,
}

/// When a frame should have begun, and been done.
#[derive(Clone, Copy)]
struct Expected {
    start: u64,
    end: Option<u64>,
}

/// The frame timeline's packets don't go through the kernel's trace buffer, so a gap in that buffer
/// breaks none of their pairs.
#[derive(Clone, Default)]
pub struct FrameTimeline {
    frames: FxHashMap<Key, Known>,
    /// By cookie.
    layers: FxHashMap<i64, Key>,
    expected: FxHashMap<Key, Expected>,
    /// By cookie.
    expected_layers: FxHashMap<i64, Key>,
    /// The frames whose layers have all ended, with their end times. A frame stays here for as long
    /// as another layer may still begin.
    ended: VecDeque<(u64, Key)>,
}

impl Tracker for FrameTimeline {
    type Fields = ();

    const EVENTS: &'static [EventGroup] = &[];

    fn bind(_: &Schema, _: &mut Labels) -> Option<()> {
        None
    }

    fn event(&mut self, _: &(), _: Event, _: &mut Context) {}

    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, sink: &mut dyn Sink) {
        let SideEvent::FrameTimeline(packet) = event else { return };
        shared.android.has_frame_timeline = true;
        self.emit_ended(shared, sink);
        match packet.step {
            FrameStep::Start { cookie, pid: pid @ 1.., token, jank_types, shown_in } => {
                let process = shared.tasks.process(pid, shared.now);
                packet
                    .package
                    .iter()
                    .for_each(|package| shared.tasks.suggest_name(process, package));
                let (key, ts, jank) =
                    (Key { process: process.id, token }, packet.ts, Jank::of_types(jank_types));
                let layer =
                    Known { start: ts, end: ts, jank, open_layers: 0, is_emitted: false, shown_in };
                self.start_layer(cookie, key, layer, shared, sink);
            }
            FrameStep::ExpectedStart { cookie, pid: pid @ 1.., token } => {
                let key = Key { process: shared.tasks.process(pid, shared.now).id, token };
                self.expect(cookie, key, packet.ts);
            }
            FrameStep::End { cookie } => match self.expected_layers.remove(&cookie) {
                Some(key) => self
                    .expected
                    .get_mut(&key)
                    .into_iter()
                    .for_each(|it| it.end = it.end.max(Some(packet.ts))),
                None => self.end_layer(cookie, packet.ts, shared, sink),
            },
            FrameStep::Start { .. } | FrameStep::ExpectedStart { .. } | FrameStep::Other => {}
        }
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        for (key, known) in self.frames.iter().filter(|(_, known)| !known.is_emitted) {
            match known.open_layers {
                0 => self.emit(key, known, shared, sink),
                _ => shared.unfinished(
                    IntervalKind::Frame(self.frame(key, known, shared)),
                    known.start,
                    Owner::Thread(key.process),
                    sink,
                ),
            }
        }
    }

    fn open_count(&self) -> usize {
        self.frames.len() + self.expected.len()
    }
}

impl FrameTimeline {
    fn start_layer(
        &mut self,
        cookie: i64,
        key: Key,
        layer: Known,
        shared: &Shared,
        sink: &mut dyn Sink,
    ) {
        if self.frames.len() == MAX_FRAMES {
            self.forget_older_half();
        }
        if self.layers.len() == MAX_OPEN_LAYERS {
            return;
        }
        let before = self.frames.get(&key).map(|known| known.jank);
        let known = self.frames.entry(key).or_insert(layer);
        known.jank = known.jank.with(layer.jank);
        known.open_layers += u32::from(self.layers.insert(cookie, key).is_none());
        let sample = Sample::FrameLayer { start: known.start, before, jank: known.jank };
        tell(sample, &key, shared, sink);
    }

    fn end_layer(&mut self, cookie: i64, ts: u64, shared: &Shared, sink: &mut dyn Sink) {
        let Some(key) = self.layers.remove(&cookie) else { return };
        let Some(known) = self.frames.get_mut(&key) else { return };
        if ts.saturating_sub(known.start) > LONGEST_FRAME {
            return;
        }
        known.open_layers = known.open_layers.saturating_sub(1);
        known.end = known.end.max(ts);
        if known.open_layers == 0 {
            tell(
                Sample::FrameSoFar {
                    frame: Frame { token: Some(key.token), jank: known.jank, ..Frame::default() },
                    start: known.start,
                    end: known.end,
                },
                &key,
                shared,
                sink,
            );
            self.ended.push_back((shared.now, key));
        }
    }

    fn emit_ended(&mut self, shared: &Shared, sink: &mut dyn Sink) {
        while let Some(&(ended_at, key)) = self.ended.front()
            && (shared.now - ended_at > LATEST_LAYER || self.ended.len() > MAX_FRAMES / 4)
        {
            self.ended.pop_front();
            if let Some(known) = self.frames.get_mut(&key).filter(|known| known.open_layers == 0)
                && !std::mem::replace(&mut known.is_emitted, true)
            {
                let known = *known;
                self.emit(&key, &known, shared, sink);
            }
        }
    }

    fn expect(&mut self, cookie: i64, key: Key, start: u64) {
        if self.expected.len() == MAX_FRAMES || self.expected_layers.len() == MAX_OPEN_LAYERS {
            let mut starts = Vec::from_iter(self.expected.values().map(|it| it.start));
            let middle = starts.len() / 2;
            let median = *starts.select_nth_unstable(middle).1;
            self.expected.retain(|_, it| it.start > median);
            self.expected_layers.retain(|_, key| self.expected.contains_key(key));
        }
        self.expected.entry(key).or_insert(Expected { start, end: None });
        self.expected_layers.insert(cookie, key);
    }

    /// A layer ends when the GPU is done with it, unless it was dropped.
    fn frame(&self, key: &Key, known: &Known, shared: &Shared) -> Frame {
        let after = |ts: u64, due: u64| {
            Some(ts.wrapping_sub(due).cast_signed()).filter(|ns| ns.unsigned_abs() < LONGEST_FRAME)
        };
        let (expected, end) =
            (self.expected.get(key), (known.open_layers == 0).then_some(known.end));
        let drawn_at =
            shared.drawings.end_of(key.process.tid, key.token).filter(|_| !known.jank.is_dropped());
        Frame {
            token: Some(key.token),
            jank: known.jank,
            period_ns: None,
            late_start_ns: expected.and_then(|it| after(known.start, it.start)),
            overrun_ns: expected.and_then(|it| after(end?, it.end?)),
            gpu_ns: end
                .zip(drawn_at)
                .map(|(end, drawn_at)| end.saturating_sub(drawn_at.max(known.start))),
            shown_in: known.shown_in,
        }
    }

    fn emit(&self, key: &Key, known: &Known, shared: &Shared, sink: &mut dyn Sink) {
        let kind = IntervalKind::Frame(self.frame(key, known, shared));
        shared.interval_of(key.process, kind, known.start..known.end, sink);
    }

    fn forget_older_half(&mut self) {
        let mut starts = Vec::from_iter(self.frames.values().map(|known| known.start));
        let median = *starts.select_nth_unstable(MAX_FRAMES / 2).1;
        self.frames.retain(|_, known| known.start > median);
        self.layers.retain(|_, key| self.frames.contains_key(key));
    }
}

fn tell(sample: Sample, key: &Key, shared: &Shared, sink: &mut dyn Sink) {
    let leader = shared.tasks.find_unless_reused(key.process);
    sink.sample(sample, &Record::placeholder(shared.now), leader, &shared.labels);
}
