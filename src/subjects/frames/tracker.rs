//! Frames as SurfaceFlinger's frame timeline gives them. A frame is one token of one process, and
//! has a start and an end for each layer that it drew.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::event::{Event, EventGroup, FrameStep, Record, SECOND, SideEvent};
use crate::ftrace::Schema;
use crate::track::{
    Context, Frame, IntervalKind, Jank, Labels, Owner, Sample, Shared, Sink, TaskId, Tracker,
};

/// The latest are remembered, so that a late layer is not taken for another frame.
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
    /// The latest end of its layers so far.
    end: u64,
    jank: Jank,
    open_layers: u32,
    is_emitted: bool,
}

/// Its packets don't go through the kernel's buffer, so a gap there breaks none of its pairs.
#[derive(Clone, Default)]
pub struct FrameTimeline {
    frames: FxHashMap<Key, Known>,
    /// By cookie.
    layers: FxHashMap<i64, Key>,
    /// The frames whose layers have all ended, and when, for as long as another may yet begin.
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
            FrameStep::Start { cookie, pid: pid @ 1.., token, jank_types } => {
                let key = Key { process: shared.tasks.process(pid, shared.now).id, token };
                self.start_layer(cookie, key, Jank::of_types(jank_types), packet.ts, shared, sink);
            }
            FrameStep::End { cookie } => self.end_layer(cookie, packet.ts, shared, sink),
            FrameStep::Start { .. } | FrameStep::Other => {}
        }
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        for (key, known) in self.frames.iter().filter(|(_, known)| !known.is_emitted) {
            match known.open_layers {
                0 => known.emit(key, shared, sink),
                _ => shared.unfinished(
                    IntervalKind::Frame(known.frame(key)),
                    known.start,
                    Owner::Thread(key.process),
                    sink,
                ),
            }
        }
    }

    fn open_count(&self) -> usize {
        self.frames.len()
    }
}

impl FrameTimeline {
    fn start_layer(
        &mut self,
        cookie: i64,
        key: Key,
        jank: Jank,
        ts: u64,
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
        let new = Known { start: ts, end: ts, jank, open_layers: 0, is_emitted: false };
        let known = self.frames.entry(key).or_insert(new);
        known.jank = known.jank.with(jank);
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
                Sample::FrameSoFar { frame: known.frame(&key), start: known.start, end: known.end },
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
                known.emit(&key, shared, sink);
            }
        }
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
    sink.sample(sample, &Record::nobodys(shared.now), leader, &shared.labels);
}

impl Known {
    fn frame(&self, key: &Key) -> Frame {
        Frame { token: Some(key.token), jank: self.jank, period_ns: None }
    }

    fn emit(&self, key: &Key, shared: &Shared, sink: &mut dyn Sink) {
        shared.interval_of(
            key.process,
            IntervalKind::Frame(self.frame(key)),
            self.start..self.end,
            sink,
        );
    }
}
