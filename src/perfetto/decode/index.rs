//! Where a file's packets are and when each starts, since they are not written in time order.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::bundle::Bundle;
use super::callers::{Callers, starts_afresh};
use super::clocks::Clocks;
use super::continuity::{BundleTimes, Continuity};
use super::rails::Rails;
use super::rows::Rows;
use super::track_events::{TrackDecoder, TrackEvents};
use super::unread::{self, Unread};
use super::user_stacks::StackDecoder;
use super::{Damage, Decoder, Packet, Retimed, frames, is_passed_over, next_packet, side_events};
use crate::event::{Gap, GapReason, MAX_CPUS, SECOND, SideEvent};
use crate::ftrace::Version;
use crate::perfetto::proto::{FtraceStats, GenericEventDescriptor, Layout, SystemInfo};
use crate::perfetto::switch_states::{SeenStates, tells_the_bits};
use crate::perfetto::{FORMAT_VERSION, number};

/// A recorder's data sources stop one after another, so frames may go on this long after the kernel's
/// last event without lengthening the trace.
const STOPPING_TIME: u64 = 2 * SECOND;

const PASSED_AT_ONCE: usize = 1 << 20;

/// A packet of the file that is worth decoding.
#[derive(Clone)]
pub struct Entry {
    /// The earliest timestamp in the packet.
    pub start: u64,
    pub before: Before,
    pub place: Range<usize>,
}

/// What decoding a packet needs to know about the packets before it in the file.
#[derive(Clone, Copy, Default)]
pub struct Before {
    /// The time of the latest event. Data with no timestamp of its own gets this time.
    pub reached: u64,
    /// How often the recorder has restarted the numbering of its kernel functions.
    pub clearings: u32,
    /// How many bytes they take. It is 0 where the index has not looked into the packet.
    pub bytes: usize,
}

#[derive(Default)]
pub struct Index {
    /// In time order.
    pub packets: Vec<Entry>,
    /// The packets that hold heap graphs, in file order.
    pub heap_packets: Vec<Entry>,
    /// The gaps, warnings, user stacks and readings of rails that only the whole file shows, in time order.
    pub side_events: Vec<(u64, SideEvent)>,
    pub track_events: TrackEvents,
    /// A decoder that is ready for the first packet.
    pub decoder: Decoder,
    /// The latest time that indexing saw.
    pub end: u64,
    /// The first damage that was found, with its offset in the file.
    pub damage: Option<(usize, Damage)>,
}

/// What is kept only while a file is being indexed.
#[derive(Default)]
struct Survey {
    index: Index,
    continuity: Continuity,
    unread: Unread,
    callers: Callers,
    stacks: StackDecoder,
    tracks: TrackDecoder,
    rails: Rails,
    /// The times of the track events and the power rails, which can extend the trace at either end.
    own_times: Activity,
    clocks: Clocks,
    retimed: Vec<Retimed>,
    frames: Activity,
    /// The frames, and the packets that we don't read.
    activity: Activity,
    version: Option<Version>,
    states: SeenStates,
    /// The earliest time seen.
    start: Option<u64>,
    before: Before,
    /// The loss counters when tracing began.
    lost_before: FxHashMap<u16, u64>,
    clock_offset: Option<u64>,
    /// The first other machine that has events.
    other_machine: Option<u32>,
}

impl Index {
    /// Indexes the host's packets. If only another machine has events, indexes that machine's
    /// packets instead.
    ///
    /// `passed` is called with each part of the file that the reading has left behind.
    pub fn new(file: &[u8], passed: &dyn Fn(Range<usize>)) -> Self {
        let mut survey = Survey::of(file, 0, Clocks::default(), passed);
        if let Some(machine) = survey.other_machine.filter(|_| survey.before.reached == 0) {
            survey = Survey::of(file, machine, Clocks::default(), passed);
        }
        if let Some(clocks) = survey.clocks.for_second_reading() {
            let machine = survey.index.decoder.machine;
            drop(survey);
            survey = Survey::of(file, machine, clocks, passed);
        }
        survey.index
    }
}

impl Survey {
    fn of(file: &[u8], machine: u32, clocks: Clocks, passed: &dyn Fn(Range<usize>)) -> Self {
        let mut survey = Self { clocks, ..Self::default() };
        survey.index.decoder.machine = machine;
        survey.index.decoder.source_bytes = file.len();
        let (mut rest, mut passed_until) = (file, 0);
        while let Some(packet) = next_packet(&mut rest) {
            let end = file.len() - rest.len();
            let framed = packet.is_ok();
            let added = packet.and_then(|packet| survey.add(packet, end - packet.len()..end));
            if let Err(damage) = added {
                // A bad packet spoils no other. But each that is too large takes long to find out.
                let is_another_too_large = damage.is_excess() && survey.index.damage.is_some();
                let give_up = !framed || is_another_too_large || damage.is_fatal();
                survey.index.damage.take_if(|_| damage.is_fatal());
                survey.index.damage.get_or_insert((end, damage));
                if give_up {
                    break;
                }
                survey.continuity.damaged_packet();
            }
            if end - passed_until >= PASSED_AT_ONCE {
                passed(std::mem::replace(&mut passed_until, end)..end);
            }
        }
        survey.finish(!rest.is_empty());
        survey
    }

    fn finish(&mut self, is_cut_off: bool) {
        let seen = self.start.unwrap_or(0)..=self.index.end;
        if !self.index.decoder.ours {
            self.cover_other_packets();
            self.finish_track_events();
            self.describe_switches();
        }
        let index = &mut self.index;
        index.decoder.retimed = std::mem::take(&mut self.retimed).into();
        if let Some(start) = self.start.filter(|_| !index.decoder.ours) {
            index.decoder.bounds = Some((start, index.end));
            index.packets.iter_mut().for_each(|packet| packet.start = packet.start.min(index.end));
        }
        index.packets.sort_by_key(|packet| packet.start);
        index.decoder.callers = std::mem::take(&mut self.callers).into();
        index.decoder.clock_offset = self.clock_offset.unwrap_or(0);
        for (cpu, lost) in &mut index.decoder.lost {
            *lost = lost.saturating_sub(self.lost_before.get(cpu).copied().unwrap_or(0));
        }
        let warnings = self.unread.warnings().into_iter();
        // Where nothing is read at the trace's start, the warning is what makes its time begin.
        let warned_at = self.start.filter(|start| start != seen.start()).unwrap_or(0);
        index.side_events.extend(warnings.map(|text| (warned_at, SideEvent::Notice(text))));
        let continuity = std::mem::take(&mut self.continuity);
        index.side_events.extend(continuity.finish(seen, is_cut_off, &mut index.decoder.lost));
        index.side_events.sort_by_key(|&(ts, _)| ts);
    }

    /// Lengthens the trace to hold its frames, track events and rails. If it has no kernel events, it also lasts as long as
    /// the packets that we don't read.
    fn cover_other_packets(&mut self) {
        let index = &mut self.index;
        let known = self.start.map(|start| start..=index.end);
        if self.before.reached == 0 {
            self.activity.merge(&self.own_times);
            if let Some(time) = self.activity.widen(known) {
                (self.start, index.end) = (Some(*time.start()), *time.end());
            }
            return;
        }
        let Some((start, end)) = self.own_times.widen(known.clone()).map(|it| it.into_inner())
        else {
            return;
        };
        let of_frames = self.frames.widen(known).map(|time| *time.end());
        let end = of_frames.filter(|end| end - index.end > STOPPING_TIME).unwrap_or(0).max(end);
        self.start = Some(start);
        if end > index.end {
            // Nothing shows what the CPUs did while only other things were recorded.
            let gap = Gap { cpu: None, start: index.end, end, reason: GapReason::Truncated };
            index.side_events.push((gap.start, SideEvent::Gap(gap)));
            index.end = end;
        }
    }

    fn finish_track_events(&mut self) {
        let within = self.start.unwrap_or(0)..=self.index.end;
        let is_stray = |(ts, event): &mut (u64, _)| {
            matches!(event, SideEvent::Rail(_)) && !within.contains(ts)
        };
        self.unread.undated += self.index.side_events.extract_if(.., is_stray).count() as u64;
        self.index.track_events = self.tracks.finish(within);
        self.unread.undated += self.tracks.undated;
        self.unread.track_losses = self.tracks.losses;
        self.unread.add_many(number::TRACK_EVENT, self.tracks.unread);
        self.index.decoder.skipped.unknown_packets += self.tracks.unread;
    }

    /// Perfetto keeps no `print fmt`, so an old kernel's switches are given one that names their bits.
    fn describe_switches(&mut self) {
        if let print_fmt @ Some(_) = self.states.old_format(self.version) {
            let layout = Layout { print_fmt, ..Layout::built_in(number::SCHED_SWITCH) };
            self.index.decoder.events.describe(layout);
        }
    }

    fn add(&mut self, bytes: &[u8], place: Range<usize>) -> Result<(), Damage> {
        let outer = Packet::new(bytes)?;
        if matches!(outer.data, Some((number::TRACK_EVENT, _)))
            && self.clocks.needs_second_reading()
        {
            return Ok(());
        }
        let extension = outer.own_part(self.index.decoder.memory_allowed())?;
        if let Some(version) = extension.as_ref().and_then(|extension| extension.version) {
            self.index.decoder.ours = true;
            return if version > FORMAT_VERSION { Err(Damage::Newer(version)) } else { Ok(()) };
        }
        // Our own packets carry their start time, so they need not be decompressed here.
        if let Some(span) = extension.and_then(|extension| extension.span) {
            self.index.packets.push(Entry {
                start: span.start(),
                before: Before::default(),
                place,
            });
            self.index.end = self.index.end.max(span.until());
            return Ok(());
        }
        let before = Before { bytes: place.start, ..self.before };
        let mut position = 0;
        let mut start = None::<u64>;
        let mut has_heap = false;
        outer.each_within(|packet| {
            has_heap |= packet.heap_graph().is_some();
            start = start.into_iter().chain(self.survey(packet, (place.start, position))?).min();
            position += 1;
            Ok(())
        })?;
        if has_heap {
            self.index.heap_packets.push(Entry { start: 0, before, place: place.clone() });
        }
        self.index.packets.extend(start.map(|start| Entry { start, before, place }));
        Ok(())
    }

    /// Collects what must be known before decoding starts. Returns the packet's earliest time if
    /// the packet has anything to decode.
    fn survey(&mut self, packet: &Packet, place: (usize, usize)) -> Result<Option<u64>, Damage> {
        let ours = self.index.decoder.ours;
        let mut rows = Rows::within(self.index.decoder.memory_allowed());
        match packet.data {
            // The tracing service writes these for all machines.
            Some((number::TRACE_CONFIG, bytes)) => self.continuity.config(&rows.decode(bytes)?),
            Some((number::TRACE_STATS, bytes)) => self.continuity.stats(rows.decode(bytes)?),
            _ => {}
        }
        if packet.machine != self.index.decoder.machine {
            self.leave_out(packet);
            return Ok(None);
        }
        self.continuity.packet(packet);
        let packet = &Packet { ts: self.retime(packet, place, &mut rows)?, ..*packet };
        if let Some((number::SYSTEM_INFO, bytes)) = packet.data {
            let utsname = rows.decode::<SystemInfo>(bytes)?.utsname.unwrap_or_default();
            self.version = Version::of(utsname.release()).or(self.version);
        }
        if !ours {
            self.before.clearings =
                self.before.clearings.wrapping_add(starts_afresh(packet).into());
            self.callers.add(packet, self.before.clearings, &self.index.decoder.events.symbols);
        }
        if let Some(sample) = self.stacks.take(packet, &mut rows)? {
            self.start = Some(self.start.map_or(sample.ts, |earliest| earliest.min(sample.ts)));
            self.index.end = self.index.end.max(sample.ts);
            self.index.side_events.push((sample.ts, SideEvent::UserStacks(vec![sample])));
        }
        if !ours
            && let Some([start, end]) = self.tracks.take(packet, &mut self.clocks, &mut rows)?
        {
            self.own_times.add(start);
            if end > start {
                self.own_times.add(end);
            }
        }
        let start = match packet.data {
            Some((number::PERF_SAMPLE, _)) => None,
            Some((number::TRACK_EVENT, _)) if !ours => None,
            Some((number::POWER_RAILS, body)) if !ours => {
                for (ts, reading) in self.rails.read(packet.ts, body, &mut rows)? {
                    self.own_times.add(ts);
                    self.index.side_events.push((ts, reading));
                }
                let bytes = size_of_val(&*self.index.side_events);
                return if bytes > rows.memory_allowed() {
                    Err(Damage::TooDense)
                } else {
                    Ok(None)
                };
            }
            Some((number::FTRACE_EVENTS, bytes)) => {
                self.survey_bundle(packet, &Bundle::new(bytes)?)?
            }
            Some((number::FTRACE_STATS, bytes)) if !ours => {
                self.survey_stats(&rows.decode(bytes)?);
                None
            }
            Some((number::FRAME_TIMELINE, _)) if frames::has_true_time(packet.ts) => {
                self.frames.add(packet.ts);
                self.activity.add(packet.ts);
                return Ok(Some(packet.ts));
            }
            Some((kind, _)) if side_events::KINDS.contains(&kind) => {
                Some(if ours { packet.ts } else { packet.time(self.before.reached) })
            }
            Some((kind, _)) if !ours && kind != number::HEAP_GRAPH => {
                self.index.decoder.skipped.unknown_packets += 1;
                self.unread.add_kind(kind);
                if unread::tells_of_events(kind) && frames::has_true_time(packet.ts) {
                    self.activity.add(packet.ts);
                }
                packet.extension.map(|_| packet.ts)
            }
            // The decoder counts these, as it must when our recording arrives through a pipe.
            Some(_) if ours && is_passed_over(packet) => return Ok(Some(self.index.end)),
            _ => packet.extension.map(|_| packet.ts),
        };
        if let Some(start @ 1..) = start {
            self.start = Some(self.start.map_or(start, |earliest| earliest.min(start)));
            self.index.end = self.index.end.max(start);
        }
        Ok(start)
    }

    /// Returns the packet's time on the trace's clock, or 0 if that is unknown. If the packet will be
    /// decoded and has another time in it, the right one is kept for the decoder.
    fn retime(
        &mut self,
        packet: &Packet,
        place: (usize, usize),
        rows: &mut Rows,
    ) -> Result<u64, Damage> {
        let converted = self.clocks.time_of(packet, rows)?;
        let ts = converted.unwrap_or(0);
        let is_dated = |kind| {
            side_events::KINDS.contains(&kind)
                || [number::FRAME_TIMELINE, number::HEAP_GRAPH].contains(&kind)
        };
        if ts != packet.ts && packet.data.is_some_and(|(kind, _)| is_dated(kind)) {
            if size_of_val(&self.retimed[..]) > self.index.decoder.memory_allowed() / 2 {
                return Err(Damage::TooDense);
            }
            self.retimed.push(Retimed { place, ts });
            self.unread.undated += u64::from(converted.is_none());
        }
        Ok(ts)
    }

    fn leave_out(&mut self, packet: &Packet) {
        let Some((kind, _)) = packet.data else { return };
        if kind == number::FTRACE_EVENTS {
            self.other_machine.get_or_insert(packet.machine);
        }
        // The tracing service writes its own packets as the host's.
        if packet.machine != 0 || [number::PROCESS_TREE, number::PROCESS_STATS].contains(&kind) {
            self.unread.add_other_machine(packet.machine);
        }
    }

    fn survey_bundle(&mut self, packet: &Packet, bundle: &Bundle) -> Result<Option<u64>, Damage> {
        let decoder = &mut self.index.decoder;
        // Descriptors come after the events that they describe.
        for descriptor in bundle.descriptors().filter(|_| !decoder.ours) {
            let descriptor: GenericEventDescriptor =
                Rows::within(decoder.memory_allowed()).decode(descriptor?)?;
            decoder.events.describe(Layout::from_descriptor(&descriptor));
        }
        if !decoder.ours && !self.version.is_some_and(tells_the_bits) {
            bundle.each_state(|state| self.states.add(state));
        }
        let own_times = bundle.times()?;
        self.clock_offset = self.clock_offset.or(bundle.clock_offset);
        if let (None, Some(first)) = (self.clock_offset, own_times.as_ref().map(|it| *it.start())) {
            let clock = if bundle.is_on_raw_clock { number::RAW_CLOCK } else { number::BOOT_CLOCK };
            let offset = self.clocks.time_on(clock, first).map(|ts| ts.wrapping_sub(first));
            self.clock_offset = offset.filter(|_| bundle.is_on_raw_clock);
        }
        let offset = self.clock_offset.unwrap_or(0);
        let on_boot_clock = |ts: u64| if ts == 0 { 0 } else { ts.wrapping_add(offset) };
        let events = own_times.map(|it| on_boot_clock(*it.start())..=on_boot_clock(*it.end()));
        if !decoder.ours {
            let times = BundleTimes {
                events: events.clone(),
                previous_end: bundle.previous_end.map(on_boot_clock),
                follows_overrun: bundle.lost,
            };
            self.continuity.bundle(packet.sequence, bundle.cpu, times);
        }
        let Some(events) = events else { return Ok(None) };
        self.before.reached = self.before.reached.max(*events.end());
        self.index.end = self.index.end.max(*events.end());
        Ok(Some(*events.start()))
    }

    fn survey_stats(&mut self, stats: &FtraceStats) {
        let at_end = stats.phase() == number::END_PHASE;
        let counts = if at_end { &mut self.index.decoder.lost } else { &mut self.lost_before };
        for cpu in stats.cpu_stats.iter().filter(|cpu| cpu.cpu() < MAX_CPUS as u64) {
            let lost = [cpu.overrun(), cpu.commit_overrun(), cpu.dropped_events()];
            counts.insert(cpu.cpu() as u16, lost.into_iter().fold(0, u64::saturating_add));
        }
    }
}
