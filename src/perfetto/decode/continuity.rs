//! Finds where a Perfetto trace lacks a CPU's events, whether the kernel or the recorder lost them.
//!
//! It must see the packets in the order of the file. No one sign is in every trace:
//!
//! | Sign | Means |
//! |---|---|
//! | `lost_events` | The kernel overwrote some before this bundle |
//! | `previous_bundle_end_timestamp` is after the CPU's last event | That CPU lost some. From v47 |
//! | `previous_packet_dropped`, except on a sequence's first packet | Any CPU of the sequence may have |
//! | `chunks_overwritten` | A ring buffer has wrapped, so each CPU starts when it happens to |
//! | `chunks_discarded` | The buffer was full, so each CPU ends when it happens to |

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use rustc_hash::FxHashMap;

use super::Packet;
use crate::event::{Gap, GapReason, Loss, SideEvent};
use crate::perfetto::proto::trace_stats::Buffer;
use crate::perfetto::proto::{TraceConfig, TraceStats};

const DROPPED: &str = "Perfetto's recorder dropped packets, and the time that they covered counts as \
    unknown; give it a larger buffer, or a shorter file_write_period_ms";
const UNPLACED: &str = "Perfetto's recorder dropped or overwrote packets, and nothing shows where, so \
    a figure may reach across a hole; give it a larger buffer";
/// Past this many holes in total, each CPU's later holes are merged into one, which includes the
/// time between them.
const MAX_HOLES: usize = 100_000;
/// Each writer of a trace has one packet sequence. Past this many, further sequences are not
/// tracked.
const MAX_SEQUENCES: usize = 65_536;

#[derive(Clone, Copy)]
struct Sequence {
    /// Whether the sequence's first packet in the file is known to be the first that was written.
    has_its_start: bool,
    drops: u64,
}

/// The times in a bundle, on the boot clock.
pub struct BundleTimes {
    /// `None` if the bundle has no events.
    pub events: Option<RangeInclusive<u64>>,
    /// `None` if the recorder never writes this field.
    pub previous_end: Option<u64>,
    pub follows_overrun: bool,
}

/// One CPU's events on one sequence.
#[derive(Default)]
struct Stream {
    /// The time of the stream's first event, or 0 until there is one.
    first_event: u64,
    /// When the previous bundle ended, according to the stream's first bundle. 0 means that there
    /// was no previous bundle.
    before_first: Option<u64>,
    drops_at_first: u64,
    last_event: u64,
    drops_at_last: u64,
    /// The start of an overrun in the kernel, for as long as no later event has shown where the
    /// overrun ends.
    overrun_from: Option<u64>,
    holes: Vec<Hole>,
}

struct Hole {
    time: Range<u64>,
    is_overrun: bool,
}

#[derive(Default)]
pub struct Continuity {
    sequences: FxHashMap<u32, Sequence>,
    streams: BTreeMap<(u16, u32), Stream>,
    /// How many packets could not be read. Their sequence is unknown.
    damaged: u64,
    hole_count: usize,
    ftrace_buffer: Option<usize>,
    stats: TraceStats,
}

impl Continuity {
    pub fn packet(&mut self, packet: &Packet) {
        if let Some(sequence) = self.sequences.get_mut(&packet.sequence) {
            sequence.drops += u64::from(packet.follows_a_drop);
        } else if self.sequences.len() < MAX_SEQUENCES {
            let sequence = Sequence { has_its_start: packet.is_first_on_sequence, drops: 0 };
            self.sequences.insert(packet.sequence, sequence);
        }
    }

    pub fn damaged_packet(&mut self) {
        self.damaged += 1;
    }

    pub fn config(&mut self, config: &TraceConfig) {
        let mut sources = config.data_sources.iter().filter_map(|source| source.config.as_ref());
        let ftrace = sources.find(|source| source.name() == b"linux.ftrace");
        self.ftrace_buffer = ftrace.map(|source| source.target_buffer() as usize);
    }

    pub fn stats(&mut self, stats: TraceStats) {
        self.stats = stats;
    }

    fn drops(&self, sequence: u32) -> u64 {
        self.damaged + self.sequences.get(&sequence).map_or(0, |sequence| sequence.drops)
    }

    pub fn bundle(&mut self, sequence: u32, cpu: u16, bundle: BundleTimes) {
        let drops = self.drops(sequence);
        if self.streams.len() == MAX_SEQUENCES && !self.streams.contains_key(&(cpu, sequence)) {
            return;
        }
        let stream = self.streams.entry((cpu, sequence)).or_default();
        if bundle.follows_overrun {
            let previous_end = bundle.previous_end.filter(|&ts| ts > 0);
            stream.overrun_from.get_or_insert(previous_end.unwrap_or(stream.last_event));
        }
        let Some((first, last)) = bundle.events.map(RangeInclusive::into_inner) else { return };
        if stream.first_event == 0 {
            stream.first_event = first;
            stream.before_first = bundle.previous_end;
            stream.drops_at_first = drops;
        } else {
            let dropped_until = match bundle.previous_end {
                Some(previous_end) => previous_end.min(first),
                None if drops > stream.drops_at_last => first,
                None => 0,
            };
            if dropped_until > stream.last_event {
                stream.add_hole(stream.last_event..dropped_until, false, &mut self.hole_count);
            }
        }
        if let Some(from) = stream.overrun_from.take() {
            stream.add_hole(from.min(first.saturating_sub(1))..first, true, &mut self.hole_count);
        }
        stream.last_event = stream.last_event.max(last);
        stream.drops_at_last = drops;
    }

    fn any_ftrace_buffer(&self, has_sign: fn(&Buffer) -> bool) -> bool {
        let mut buffers = self.stats.buffer_stats.iter().enumerate();
        buffers.any(|(index, it)| self.ftrace_buffer.is_none_or(|own| own == index) && has_sign(it))
    }

    /// Returns the side events for what is missing from the trace, in time order. `trace` is the
    /// time that all the packets cover. A CPU's first overrun removes that CPU's count from
    /// `overruns`.
    pub fn finish(
        mut self,
        trace: RangeInclusive<u64>,
        is_cut_off: bool,
        overruns: &mut FxHashMap<u16, u64>,
    ) -> Vec<(u64, SideEvent)> {
        let (start, end) = trace.into_inner();
        let has_wrapped = self.any_ftrace_buffer(|buffer| buffer.chunks_overwritten() > 0);
        let ends_early = is_cut_off || self.any_ftrace_buffer(|it| it.chunks_discarded() > 0);

        let mut found = Vec::new();
        let mut has_drops = false;
        let has_flagged_drop = self.streams.keys().any(|&(_, sequence)| self.drops(sequence) > 0);
        let has_wrapped_anywhere = has_wrapped && !self.streams.is_empty();
        for ((cpu, sequence), mut stream) in std::mem::take(&mut self.streams) {
            let gap =
                |start, end, reason| SideEvent::Gap(Gap { cpu: Some(cpu), start, end, reason });
            let has_its_start = self.sequences.get(&sequence).is_some_and(|it| it.has_its_start);
            let seen_from = stream.seen_from(has_wrapped && !has_its_start);
            if start < seen_from && stream.drops_at_first > 0 {
                stream.holes.insert(0, Hole { time: start..seen_from, is_overrun: false });
            } else if start < seen_from {
                found.push((0, gap(start, seen_from, GapReason::Overwritten)));
            }

            let seen_until = stream.last_event.max(start);
            if let Some(from) = stream.overrun_from {
                stream.holes.push(Hole { time: from..end.max(from), is_overrun: true });
            } else if seen_until < end && ends_early {
                found.push((seen_until, gap(seen_until, end, GapReason::Truncated)));
            } else if seen_until < end && self.drops(sequence) > stream.drops_at_last {
                stream.holes.push(Hole { time: seen_until..end, is_overrun: false });
            }

            for Hole { time, is_overrun } in stream.holes {
                has_drops |= !is_overrun;
                let events = overruns.get_mut(&cpu).filter(|_| is_overrun).map(std::mem::take);
                found.push((time.start, SideEvent::Loss(Loss { cpu, events, until: time.end })));
            }
        }
        // Damage has a warning of its own.
        if has_drops && self.damaged == 0 {
            found.push((0, SideEvent::Notice(DROPPED.into())));
        } else if found.is_empty()
            && self.damaged == 0
            && (has_flagged_drop || has_wrapped_anywhere)
        {
            found.push((0, SideEvent::Notice(UNPLACED.into())));
        }
        found.sort_by_key(|&(ts, _)| ts);
        found
    }
}

impl Stream {
    fn add_hole(&mut self, time: Range<u64>, is_overrun: bool, count_in_all: &mut usize) {
        match self.holes.last_mut().filter(|_| *count_in_all >= MAX_HOLES) {
            Some(last) => last.time.end = last.time.end.max(time.end),
            None => {
                *count_in_all += 1;
                self.holes.push(Hole { time, is_overrun });
            }
        }
    }

    /// The time from which the trace has all of this stream's events, or 0 if it has them from the
    /// start.
    fn seen_from(&self, may_have_wrapped: bool) -> u64 {
        match self.before_first {
            Some(before_first) => before_first.min(self.first_event),
            None if may_have_wrapped || self.drops_at_first > 0 => self.first_event,
            None => 0,
        }
    }
}
