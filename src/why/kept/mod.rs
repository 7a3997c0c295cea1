//! The sink that keeps the intervals of a range.

mod finish;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::clocks::Clocks;
use super::evidence::{BinderCall, FlowStep, StallReport};
use super::evidence::{Evidence, LimitMet, Requests, Slice, Span, Thread, ThreadIndex, Waker};
use super::exchanges::Exchange;
use super::rivals::Issued;
use super::times::{Time, Times, common};
use crate::event::{Batch, Gap, Record, SECOND, SideEvent, ThreadState};
use crate::event::{StackSample, Taken};
use crate::subjects::frames::TimedFrame;
use crate::subjects::kills::{Kill, Kills};
use crate::subjects::services;
use crate::subjects::startups::Startups;
use crate::track::{
    self, Interval, IntervalKind, Labels, Monitor, NameId, Operation, Sample, Sink, StackId,
    StallKind,
};
use crate::track::{FREQUENCY_LIMIT, FramePart, TaskId, Trackers, Unit};

/// The most intervals that are kept. Each takes about 60 bytes. At this limit, the range is cut
/// short.
const MAX_INTERVALS: usize = 8_000_000;
/// How much is kept on each side of the range. A wait's waker is known only when the wait ends, and
/// a cgroup's counter is read later still.
pub const MARGIN: u64 = SECOND;

/// The sink that keeps the intervals.
pub struct Kept {
    pub(super) evidence: Evidence,
    /// The range with its margins.
    pub(super) wanted: Time,
    indices: FxHashMap<TaskId, ThreadIndex>,
    /// A cache indexed by a thread's slot, so that most intervals need no hash lookup.
    by_slot: Vec<Option<(TaskId, ThreadIndex)>>,
    count: usize,
    startups: Startups,
    /// The stacks that came after their waits had ended, with the times at which they came.
    late_stacks: Vec<(ThreadIndex, u64, StackId)>,
}

impl Kept {
    /// Creates a sink for trackers that the caller feeds, starting from the state in `checkpoint`.
    pub fn new(checkpoint: &Trackers, range: Time) -> Self {
        let wanted = range.start.saturating_sub(MARGIN)..range.end.saturating_add(MARGIN);
        let evidence = Evidence {
            range,
            trace_start: 0,
            threads: Vec::new(),
            time_slices: Vec::new(),
            slices: Vec::new(),
            flows: Vec::new(),
            clocks: Clocks::starting_with(checkpoint.frequencies()),
            timer_interrupts: Times::default(),
            anrs: Default::default(),
            frames: Vec::new(),
            unended_frames: Vec::new(),
            startups: Vec::new(),
            members: FxHashMap::default(),
            disks: BTreeMap::new(),
            reclaiming: Times::default(),
            limits_met: BTreeMap::new(),
            sites: Default::default(),
            owing: FxHashMap::default(),
            with_sockets: Times::default(),
            usage: Default::default(),
            is_of_phone: false,
            gaps: Vec::new(),
            kills: Kills::default(),
            labels: Labels::default(),
            tracetops: Default::default(),
            hit: None,
            has_wakings: false,
            tells_interrupts: false,
            is_cut_short: false,
        };
        let mut kept = Kept {
            evidence,
            wanted,
            indices: FxHashMap::default(),
            by_slot: Vec::new(),
            count: 0,
            startups: Startups::default(),
            late_stacks: Vec::new(),
        };
        checkpoint.gaps_ahead(&mut kept);
        kept.note_enabled(0, checkpoint.enabled().unwrap_or_default());
        for thread in checkpoint.tasks().threads().filter(|_| checkpoint.has_user_stacks()) {
            thread.last_wait_stack.iter().for_each(|sample| kept.user_stack(sample, thread));
        }
        kept
    }

    /// Collects the side events that no tracker passes on.
    pub fn add_side_events(&mut self, batch: &Batch) {
        for (ts, side_event) in &batch.side_events {
            match side_event {
                SideEvent::Hit(hit) => drop(self.evidence.hit.get_or_insert_with(|| hit.clone())),
                SideEvent::Enabled(events) => self.note_enabled(*ts, events),
                other if self.wanted.contains(ts) => self.evidence.usage.add_memory(other),
                _ => {}
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.count > MAX_INTERVALS
    }

    fn note_enabled(&mut self, ts: u64, events: &[String]) {
        let times = &mut self.evidence.with_sockets.0;
        if let Some(last) = times.last_mut() {
            last.end = last.end.min(ts);
        }
        times.extend(services::are_traced(events).then_some(ts..u64::MAX));
    }

    pub fn interval_count(&self) -> usize {
        self.count
    }

    /// Returns the threads that any interval so far has named. They have no names yet.
    pub fn threads(&self) -> &[Thread] {
        &self.evidence.threads
    }

    pub fn has_thread(&self, id: TaskId) -> bool {
        self.indices.contains_key(&id)
    }

    pub fn has_met_a_limit(&self) -> bool {
        self.evidence.limits_met.values().flatten().any(|met| met.per_million > 0)
    }

    fn index_of(&mut self, id: TaskId) -> ThreadIndex {
        *self.indices.entry(id).or_insert_with(|| {
            self.evidence.threads.push(Thread { id, process: id, ..Thread::default() });
            ThreadIndex(self.evidence.threads.len() as u32 - 1)
        })
    }

    fn index(&mut self, thread: &track::Thread) -> ThreadIndex {
        let slot = thread.slot.0 as usize;
        if let Some(Some((id, index))) = self.by_slot.get(slot)
            && *id == thread.id
        {
            return *index;
        }
        let index = self.index_of(thread.id);
        self.by_slot.resize(self.by_slot.len().max(slot + 1), None);
        self.by_slot[slot] = Some((thread.id, index));
        index
    }

    fn thread(&mut self, index: ThreadIndex) -> &mut Thread {
        &mut self.evidence.threads[index.0 as usize]
    }

    pub fn describe(&mut self, thread: &track::Thread) {
        let Some(&index) = self.indices.get(&thread.id) else { return };
        let kept = self.thread(index);
        kept.comm = thread.comm;
        kept.process = thread.process_id();
        kept.parent = thread.parent;
        kept.ended_at = thread.ended_at;
        kept.priority = thread.priority;
        kept.is_background = thread.is_background();
        kept.cgroup = thread.cgroup;
        // A limit that it has left during the range may explain its earlier waits.
        kept.limits = [0, 1].map(|kind| thread.limits[kind].or(kept.limits[kind]));
        kept.sample.clone_from(&thread.sample);
    }

    fn add_time_slice(&mut self, cpu: Option<u16>, time: Time, thread: Option<ThreadIndex>) {
        let Some(cpu) = cpu.map(usize::from) else { return };
        let time_slices = &mut self.evidence.time_slices;
        time_slices.resize_with(time_slices.len().max(cpu + 1), Vec::new);
        time_slices[cpu].push((time, thread));
    }

    fn add_state(&mut self, state: ThreadState, it: &Interval, index: ThreadIndex) {
        let waker = match it.waker {
            Some(track::Waker::Thread(id)) => Waker::Thread(self.index_of(id)),
            Some(track::Waker::Interrupt) => Waker::Interrupt,
            Some(track::Waker::Unknown) | None => Waker::Unknown,
        };
        let time = it.start..it.end;
        if state == ThreadState::Running {
            self.add_time_slice(it.cpu, time.clone(), Some(index));
        }
        let span = Span {
            time,
            state,
            cpu: it.cpu,
            waker,
            stack: it.stack,
            has_borrowed_stack: false,
            site: None,
        };
        self.thread(index).spans.push(span);
    }

    fn add_slice(&mut self, name: NameId, it: &Interval, thread: ThreadIndex, labels: &Labels) {
        const FENCE_SOURCES: [&str; 2] = ["dma_fence", "fence"];
        let (time, label) = (it.start..it.end, &labels.slices[name]);
        let place = self.evidence.slices.len();
        self.evidence.slices.push(Slice {
            thread,
            time: time.clone(),
            name,
            is_whole: it.is_whole,
        });
        let thread = self.thread(thread);
        thread.slices.push(place);
        // A wait's cause says more than the slice that only marks it.
        if Monitor::of(&label.text).is_none() {
            thread.innermost.push((time.clone(), place));
        }
        if Monitor::of(&label.text).is_some() {
            thread.monitors.push((time.clone(), name));
            thread.on_monitor.0.push(time);
        } else if FENCE_SOURCES.contains(&&*label.source)
            || label.text.starts_with("waiting for GPU")
        {
            thread.on_fence.0.push(time);
        } else if FramePart::of(label.text.as_bytes()).is_some() {
            thread.in_frame.0.push(time);
        }
    }
}

impl Sink for Kept {
    fn interval(&mut self, it: &Interval, thread: Option<&track::Thread>, labels: &Labels) {
        let time = it.start..it.end;
        let is_frame = matches!(it.kind, IntervalKind::Frame(_));
        if common(&time, &self.wanted).is_empty() && !is_frame {
            return;
        }
        self.count += 1;
        if let IntervalKind::Interrupt { name, is_soft: false, .. } = it.kind
            && labels.interrupts[name].text.contains("timer")
        {
            self.evidence.timer_interrupts.0.push(time.start..time.end + 1);
        }
        match (it.kind, thread.map(|thread| self.index(thread))) {
            (IntervalKind::State(state), Some(index)) => self.add_state(state, it, index),
            (IntervalKind::Idle, _) => self.add_time_slice(it.cpu, time, None),
            // A minor fault is part of a thread's own work.
            (IntervalKind::MemoryStall(kind), Some(index)) if kind != StallKind::MINOR_FAULT => {
                self.thread(index).stalls.push((time, kind));
            }
            (IntervalKind::Slice { name, depth: Some(_), .. }, Some(index)) => {
                self.add_slice(name, it, index, labels)
            }
            (IntervalKind::Interrupt { name, .. }, Some(index)) => {
                self.thread(index).interrupts.push((time, name))
            }
            (IntervalKind::BinderCall { names, .. }, Some(index)) => {
                if let Some(track::Waker::Thread(server)) = it.waker {
                    let server = self.index_of(server);
                    self.thread(index).binder_calls.push(BinderCall {
                        time: time.clone(),
                        server,
                        method: names.method,
                    });
                }
                self.thread(index).in_binder_call.0.push(time)
            }
            (IntervalKind::Exchange(facts), Some(index)) => {
                let peer = match it.waker {
                    Some(track::Waker::Thread(peer)) => Some(self.index_of(peer)),
                    _ => None,
                };
                self.thread(index).exchanges.add(Exchange {
                    time,
                    facts,
                    peer,
                    is_delayed_on_way: false,
                });
            }
            (IntervalKind::Frame(frame), _) if self.evidence.range.contains(&it.start) => {
                match (TimedFrame::of(it), it.thread) {
                    (Some(timed), _) => self.evidence.frames.push(timed),
                    (None, process) => {
                        self.evidence.unended_frames.extend(process.map(|id| (id, frame.jank)))
                    }
                }
            }
            (IntervalKind::Startup(startup), _) if self.evidence.range.contains(&it.start) => {
                self.startups.add(startup, it, labels)
            }
            (IntervalKind::DiskRequest { device, transfer }, issuer) => {
                let add_to = |by_device: &mut BTreeMap<u32, Requests>| {
                    let Requests { busy, writing, completions } =
                        by_device.entry(device).or_default();
                    busy.0.push(time.clone());
                    writing.0.extend((transfer.operation != Operation::Read).then(|| time.clone()));
                    completions.extend(it.is_whole.then_some(time.end));
                };
                add_to(&mut self.evidence.disks);
                if let Some(issuer) = issuer {
                    add_to(&mut self.thread(issuer).requests);
                }
                let is_read = transfer.operation == Operation::Read;
                self.evidence.usage.requests.push(Issued { device, issuer, time, is_read });
            }
            (IntervalKind::LimitMet { cgroup, per_million }, _) => {
                let met = LimitMet { time, per_million };
                self.evidence.limits_met.entry(cgroup.0).or_default().push(met);
            }
            (IntervalKind::Gap(reason), _) => {
                self.evidence.gaps.push(Gap { cpu: it.cpu, start: it.start, end: it.end, reason });
            }
            // These intervals belong to no thread, or are ruled out above.
            (IntervalKind::State(_) | IntervalKind::Interrupt { .. }, None) => {}
            (IntervalKind::BinderCall { .. } | IntervalKind::Exchange(_), None) => {}
            (IntervalKind::MemoryStall(_) | IntervalKind::Slice { .. }, _) => {}
            (IntervalKind::Frame(_) | IntervalKind::Startup(_) | IntervalKind::Power { .. }, _) => {
            }
        }
    }

    fn sample(
        &mut self,
        sample: Sample,
        record: &Record,
        thread: Option<&track::Thread>,
        labels: &Labels,
    ) {
        let Time { start, end } = self.evidence.range;
        if let (Sample::Kill { by, name, facts }, Some(victim)) = (sample, thread)
            && (start..=end).contains(&record.ts)
        {
            self.evidence.kills.add(Kill::new(record.ts, by, name, facts, victim, labels));
        }
        match (sample, thread) {
            (Sample::Waking, _) => self.evidence.has_wakings = true,
            (Sample::CgroupMove { from }, Some(thread)) => {
                let index = self.index(thread);
                self.thread(index).moves.push((from, record.ts));
                if self.wanted.contains(&record.ts) {
                    self.describe(thread);
                }
            }
            (Sample::LateStack(stack), Some(thread)) if self.wanted.contains(&record.ts) => {
                let index = self.index(thread);
                self.late_stacks.push((index, record.ts, stack));
            }
            (Sample::Dirtied { device }, Some(thread)) if self.wanted.contains(&record.ts) => {
                let index = self.index(thread);
                *self.evidence.usage.dirtied.entry((device, index)).or_default() += 1;
            }
            (Sample::Frequency { cpu, khz }, _) => self.evidence.clocks.set(cpu, record.ts, khz),
            (Sample::Counter { name, value, unit: Unit::Kilohertz, .. }, _) => {
                let cpu = labels.counters[name]
                    .text
                    .strip_prefix(FREQUENCY_LIMIT)
                    .and_then(|it| it.parse().ok());
                cpu.into_iter()
                    .for_each(|cpu| self.evidence.clocks.set_limit(cpu, record.ts, value as u32));
            }
            (Sample::StallSummary { kind, times: Some(times), .. }, Some(thread))
                if self.wanted.contains(&record.ts) && &*labels.stall(kind).name != "min_flt" =>
            {
                let index = self.index(thread);
                self.thread(index).stall_reports.push(StallReport { ts: record.ts, kind, times });
            }
            (Sample::Flow(flow), _) if self.wanted.contains(&record.ts) => {
                let thread = thread.map(|thread| self.index(thread));
                self.evidence.flows.push(FlowStep { ts: record.ts, flow, thread });
            }
            (Sample::Anr { .. }, _) if !(start..=end).contains(&record.ts) => {}
            (Sample::Anr { .. } | Sample::AnrSubject { .. }, _) => {
                thread.into_iter().for_each(|thread| _ = self.index(thread));
                self.evidence.anrs.add(sample, record.ts, thread, labels)
            }
            (Sample::FullyDrawn, Some(thread)) => {
                self.startups.add_fully_drawn(thread.id, record.ts)
            }
            // These are no evidence, or are ruled out above.
            (Sample::FullyDrawn | Sample::Flow(_) | Sample::WakeReason(_), _) => {}
            (Sample::CgroupMove { .. } | Sample::LateStack(_) | Sample::Kill { .. }, _) => {}
            (Sample::Switch | Sample::Instant(_) | Sample::Counter { .. }, _) => {}
            (Sample::StallSummary { .. } | Sample::Hardware(_), _) => {}
            (
                Sample::FrameLayer { .. } | Sample::FrameSoFar { .. } | Sample::BinderCall { .. },
                _,
            ) => {}
            (Sample::DiskQueue { .. } | Sample::Resident { .. }, _) => {}
            (Sample::Dirtied { .. } | Sample::Retransmit(_), _) => {}
            (Sample::UnmatchedEnd | Sample::DroppedPair, _) => {}
        }
    }

    /// Among the samples from before the wanted time, only that of the last wait can matter.
    fn user_stack(&mut self, sample: &StackSample, thread: &track::Thread) {
        let start = self.wanted.start;
        if sample.ts >= start || sample.taken == Taken::Waiting {
            let index = self.index(thread);
            let samples = &mut self.thread(index).stacks.samples;
            samples.pop_if(|last| last.ts <= sample.ts && sample.ts < start);
            samples.push(sample.clone());
            self.count += usize::from(sample.ts >= start);
        }
    }

    fn forget_thread(&mut self, thread: &track::Thread, _: bool) {
        self.describe(thread);
    }
}
