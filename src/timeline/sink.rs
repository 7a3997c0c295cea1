//! Turns what the trackers emit into spans, each on its track.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::span::{Lane, Span, TrackKey, What, WokenBy, Writer};
use super::summary::MAX_TRACKS;
use super::threads::ThreadInfo;
use crate::event::{GapReason, Record, ThreadState};
use crate::track::{Interval, IntervalKind, Labels, NameId, Sample, Sink, StallKind, TaskId, Unit};
use crate::track::{PowerLevel, TRACK_EVENTS, Thread, Trackers, Waker};

/// Counters beyond this many get no track.
const MAX_COUNTERS: usize = 50_000;

#[derive(Default)]
pub struct SpanSink {
    /// The spans gathered so far. The code that uses them must remove them.
    pub(super) spans: Vec<(TrackKey, Span)>,
    /// The threads that the trackers no longer track.
    forgotten: Vec<(TaskId, ThreadInfo)>,
    /// How many there have been since the start.
    forgotten_count: usize,
    /// Each counter's current value, and when it was set.
    counters: FxHashMap<TrackKey, Span>,
    has_left_out_counters: bool,
}

/// What a summary needs to catch up with the trackers. It may be applied on another thread.
pub struct Update {
    pub(super) spans: Vec<(TrackKey, Span)>,
    pub(super) open: Vec<(TrackKey, Span)>,
    /// A thread that is no longer tracked comes before any thread that has its tid now.
    pub(super) threads: Vec<(TaskId, ThreadInfo)>,
    pub(super) labels: Labels,
    pub(super) time: Range<u64>,
    pub(super) own_pid: Option<i32>,
    pub(super) has_left_out_counters: bool,
}

impl SpanSink {
    /// Removes everything that has been gathered, and returns it as an update.
    pub fn update(&mut self, trackers: &Trackers) -> Update {
        let room = Vec::with_capacity(self.spans.len());
        let tasks = trackers.tasks();
        let mut threads = std::mem::take(&mut self.forgotten);
        threads.extend(tasks.threads().map(|thread| {
            let process_name = tasks.process_of(thread).and_then(|process| process.name.clone());
            (thread.id, ThreadInfo { process_name, ..ThreadInfo::of(thread) })
        }));
        Update {
            spans: std::mem::replace(&mut self.spans, room),
            open: self.unfinished(trackers),
            threads,
            labels: trackers.labels().clone(),
            time: trackers.start()..trackers.now(),
            own_pid: trackers.system().own_pid,
            has_left_out_counters: self.has_left_out_counters,
        }
    }

    /// Whether enough has gathered to outweigh the fixed cost of handing it to a summary.
    pub fn is_worth_taking(&self, trackers: &Trackers) -> bool {
        // The summary visits each of its tracks, and has one for every thread that there has been.
        let tracks = self.counters.len() + self.forgotten_count.min(MAX_TRACKS) / 4;
        self.spans.len() > 20_000 + trackers.weight() / 40 + 4 * tracks
    }

    /// The spans that have begun and not ended, each reaching to the current time.
    pub(super) fn unfinished(&mut self, trackers: &Trackers) -> Vec<(TrackKey, Span)> {
        let finished = std::mem::take(&mut self.spans);
        trackers.unfinished(self);
        let mut open = std::mem::replace(&mut self.spans, finished);
        let end = trackers.now();
        open.extend(self.counters.iter().map(|(key, span)| (*key, Span { end, ..*span })));
        open
    }

    #[inline]
    fn add_state(&mut self, state: ThreadState, it: &Interval, thread: TaskId, labels: &Labels) {
        let woken_by = match it.waker {
            Some(Waker::Thread(waker)) => WokenBy::Thread(waker.tid),
            Some(Waker::Interrupt) => WokenBy::Interrupt,
            Some(Waker::Unknown) | None => WokenBy::Unknown,
        };
        let is_held_up = state == ThreadState::Sleeping
            && it.stack.is_some_and(|stack| labels.stacks.reason(stack).is_lost());
        let what = What::State { state, cpu: it.cpu, woken_by, is_held_up };
        self.spans.push((TrackKey::Thread(thread), span_of(it, what)));
        if let (ThreadState::Running, Some(cpu)) = (state, it.cpu) {
            self.spans.push((TrackKey::Cpu(cpu), span_of(it, What::TimeSlice { tid: thread.tid })));
        }
    }

    /// A minor fault is part of a thread's own work, so it is only on the track of its kind.
    fn add_stall(&mut self, kind: StallKind, it: &Interval) {
        let span = span_of(it, What::Stall { kind, tid: it.thread.map_or(0, |id| id.tid) });
        self.spans.push((TrackKey::Stalls(kind), span));
        let thread = it.thread.filter(|_| kind != StallKind::MINOR_FAULT);
        self.spans.extend(thread.map(|thread| (TrackKey::ThreadStalls(thread), span)));
    }

    fn set_counter(&mut self, key: TrackKey, what: What, ts: u64) {
        let held = Span { start: ts, end: ts, what, is_whole: false };
        let has_room = self.counters.len() < MAX_COUNTERS;
        match self.counters.get_mut(&key) {
            Some(before) => {
                let before = std::mem::replace(before, held);
                self.spans.push((key, Span { end: ts, is_whole: true, ..before }));
            }
            None if has_room => drop(self.counters.insert(key, held)),
            None => self.has_left_out_counters = true,
        }
    }
}

fn span_of(interval: &Interval, what: What) -> Span {
    Span { start: interval.start, end: interval.end, what, is_whole: interval.is_whole }
}

fn async_key(name: NameId, labels: &Labels) -> TrackKey {
    let name = &labels.slices[name];
    TrackKey::Async(FxBuildHasher.hash_one((&name.source, &name.folded)))
}

impl Sink for SpanSink {
    #[inline]
    fn interval(&mut self, it: &Interval, _: Option<&Thread>, labels: &Labels) {
        match (it.kind, it.thread) {
            (IntervalKind::State(_) | IntervalKind::Idle, _) if it.ns() == 0 => {}
            (IntervalKind::State(state), Some(thread)) => self.add_state(state, it, thread, labels),
            (IntervalKind::Idle, _) => {
                self.spans.extend(it.cpu.map(|cpu| (TrackKey::Cpu(cpu), span_of(it, What::Idle))));
            }
            (IntervalKind::MemoryStall(kind), _) => self.add_stall(kind, it),
            (IntervalKind::Slice { name, depth, .. }, thread) => {
                let writer = match &*labels.slices[name].source {
                    "user" | TRACK_EVENTS => Writer::App,
                    "dma_fence" | "fence" => Writer::Fence,
                    _ => Writer::Driver,
                };
                let of_thread = thread
                    .zip(depth)
                    .map(|(id, depth)| TrackKey::Slices(id, Lane { writer, depth }));
                let key = of_thread.unwrap_or_else(|| async_key(name, labels));
                self.spans.push((key, span_of(it, What::Slice(name))));
            }
            (IntervalKind::Gap(reason), _) => {
                let span = span_of(it, What::Gap { reason, cpu: it.cpu });
                self.spans.push((TrackKey::Gaps, span));
                let is_of_one_kind =
                    matches!(reason, GapReason::MissingSwitch | GapReason::EventOff);
                if reason.hides_events() && !is_of_one_kind {
                    self.spans.push((TrackKey::Losses, span));
                }
            }
            (IntervalKind::Power { name, level }, _) => {
                let (value, unit) = match level {
                    PowerLevel::Rail { .. } if !it.is_whole => return,
                    PowerLevel::Rail { picowatts } => {
                        ((picowatts / 1_000_000) as i64, Unit::Microwatts)
                    }
                    PowerLevel::Idle(state) => (i64::from(state) + 1, Unit::Plain),
                    PowerLevel::Suspended => (1, Unit::Plain),
                };
                let key = TrackKey::Counter { name, pid: None, generation: 0 };
                self.spans.push((key, span_of(it, What::Level { value, unit })));
            }
            // These have no track.
            (IntervalKind::State(_), None) | (IntervalKind::LimitMet { .. }, _) => {}
            (IntervalKind::Frame(_) | IntervalKind::Startup(_), _) => {}
            (IntervalKind::DiskRequest { .. } | IntervalKind::Interrupt { .. }, _) => {}
            (IntervalKind::BinderCall { .. } | IntervalKind::Exchange(_), _) => {}
        }
    }

    #[inline]
    fn sample(
        &mut self,
        sample: Sample,
        record: &Record,
        thread: Option<&Thread>,
        labels: &Labels,
    ) {
        let ts = record.ts;
        match sample {
            Sample::Counter { name, pid, generation, unit, value } => {
                let key = TrackKey::Counter { name, pid, generation };
                self.set_counter(key, What::Level { value, unit }, ts);
            }
            Sample::DiskQueue { device, depth } => {
                let level = What::Level { value: depth.into(), unit: Unit::Plain };
                self.set_counter(TrackKey::DiskQueue(device), level, ts);
            }
            Sample::Kill { by, .. } => {
                let what = What::Kill { by, tid: thread.map_or(0, |thread| thread.id.tid) };
                self.spans
                    .push((TrackKey::Kills, Span { start: ts, end: ts, what, is_whole: true }));
            }
            Sample::Anr { .. } => {
                let what = What::Anr { tid: thread.map_or(0, |thread| thread.id.tid) };
                self.spans
                    .push((TrackKey::Anrs, Span { start: ts, end: ts, what, is_whole: true }));
            }
            Sample::Instant(name) => {
                let span = Span { start: ts, end: ts, what: What::Slice(name), is_whole: true };
                self.spans.push((async_key(name, labels), span));
            }
            // As in the tables, the longest of the summarised stalls is assumed to end when it was
            // reported. That is not when it really happened, so it is not drawn beneath its thread.
            Sample::StallSummary { kind, times: Some(times), .. } => {
                let what = What::Stall { kind, tid: thread.map_or(0, |thread| thread.id.tid) };
                let span =
                    Span { start: ts.saturating_sub(times.max_ns), end: ts, what, is_whole: true };
                self.spans.push((TrackKey::Stalls(kind), span));
            }
            // These have no track.
            Sample::Switch | Sample::Waking | Sample::LateStack(_) | Sample::Hardware(_) => {}
            Sample::StallSummary { times: None, .. } | Sample::Frequency { .. } => {}
            Sample::FrameLayer { .. } | Sample::FrameSoFar { .. } | Sample::BinderCall { .. } => {}
            Sample::Retransmit(_) | Sample::Dirtied { .. } | Sample::Flow(_) => {}
            Sample::AnrSubject { .. } | Sample::FullyDrawn | Sample::WakeReason(_) => {}
            Sample::Resident { .. } | Sample::CgroupMove { .. } => {}
            Sample::UnmatchedEnd | Sample::DroppedPair => {}
        }
    }

    fn forget_thread(&mut self, thread: &Thread, _: bool) {
        self.forgotten_count += 1;
        self.forgotten.push((thread.id, ThreadInfo::of(thread)));
    }
}
