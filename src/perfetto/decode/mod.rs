//! Packets in, events and side events out.

mod activity;
mod bundle;
mod callers;
mod clocks;
mod compact;
mod continuity;
mod events;
mod frames;
mod full_event;
mod index;
mod packet;
mod rails;
mod rows;
mod side_events;
mod track_events;
mod track_fields;
mod unread;
mod user_stacks;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::bundle::Bundle;
use self::callers::{Callers, starts_afresh};
use self::clocks::Clocks;
use self::compact::Sched;
use self::events::Events;
use self::full_event::FullEvent;
pub use self::index::{Before, Entry, Index};
pub use self::packet::{Damage, Packet, is_trace, next_packet};
use self::rails::Rails;
use self::rows::Rows;
use self::track_events::TrackDecoder;
pub use self::track_events::TrackEvents;
use self::unread::Unread;
use self::user_stacks::StackDecoder;
use super::proto::{Extension, Span};
use super::wire::Malformed;
use super::{FORMAT_VERSION, number};
use crate::event::{Batch, Loss, Record, SideEvent, Skipped};

/// The memory that decoded packets may take at one time is this much, plus an allowance for each
/// byte of the source. Holding all of a real trace at once takes about 25 times its size.
const LEAST_MEMORY_ALLOWED: usize = 48 << 20;
const MEMORY_FOR_A_SOURCE_BYTE: usize = 64;
const MOST_MEMORY_ALLOWED: usize = 1 << 30;
/// The memory for one compact event: the larger payload of a switch and a waking, plus its record.
const COMPACT_EVENT_BYTES: usize = 52 + size_of::<Record>();

/// The time of a packet that is on another clock than the trace.
struct Retimed {
    /// The offset of a packet of the file, and the position among those that are compressed in it.
    place: (usize, usize),
    ts: u64,
}

#[derive(Clone, Default)]
pub struct Decoder {
    events: Events,
    sched: Sched,
    callers: Arc<Callers>,
    /// Whether tracetop wrote the trace. If it did, the extension holds the exact losses.
    ours: bool,
    has_heaps: bool,
    /// The id of the machine whose packets are read. 0 is the host.
    pub machine: u32,
    /// The size of the file, or of what has arrived.
    pub source_bytes: usize,
    /// The first and last times of the trace, where they are known. A frame that lies outside them,
    /// as one from long before tracing began does, is played at the nearer of the two.
    bounds: Option<(u64, u64)>,
    /// The offset from the ftrace clock to the boot clock.
    clock_offset: u64,
    /// In the order of the file.
    retimed: Arc<[Retimed]>,
    /// What another program has added to a recording of ours. The index counts for other traces.
    unread: Unread,
    /// How many events each CPU lost according to the trace's closing statistics, minus those
    /// already assigned to a flagged loss.
    lost: FxHashMap<u16, u64>,
    skipped: Skipped,
    /// The times of the chunk of our own that is being decoded. The index reads all other user stacks.
    chunk: Option<Span>,
    stacks: StackDecoder,
    /// The track events of that chunk. The index reads all others.
    tracks: TrackDecoder,
    /// The memory that side events have taken since the last batch was cut.
    side_event_bytes: usize,
}

impl Decoder {
    /// Decodes one packet of a file, and those compressed in it. Records are added out of order.
    pub fn decode(
        &mut self,
        packet: &[u8],
        mut before: Before,
        out: &mut Batch,
    ) -> Result<(), Damage> {
        let mut rows = Rows::within(self.memory_allowed());
        self.chunk = None;
        let result = each_retimed(packet, before.bytes, &self.retimed.clone(), |packet| {
            self.decode_plain(packet, &mut before, &mut rows, out)
        });
        if let Some(chunk) = self.chunk {
            out.side_events.extend(self.tracks.finish(0..=u64::MAX).from(0));
            // A large chunk is written as several packets, and only the last says when it ends.
            if chunk.until.is_some() {
                self.tracks = TrackDecoder::default();
            }
        }
        self.side_event_bytes += rows.memory() + std::mem::take(&mut self.stacks.bytes_made);
        out.schemas = self.events.schemas.clone();
        result
    }

    /// Visits the packets of one entry of the index, each with its time on the trace's clock.
    pub fn each_packet(
        &self,
        file: &[u8],
        entry: &Entry,
        visit: impl FnMut(&Packet) -> Result<(), Damage>,
    ) -> Result<(), Damage> {
        each_retimed(&file[entry.place.clone()], entry.before.bytes, &self.retimed, visit)
    }

    fn memory_allowed(&self) -> usize {
        let for_size = self.source_bytes.saturating_mul(MEMORY_FOR_A_SOURCE_BYTE);
        for_size.saturating_add(LEAST_MEMORY_ALLOWED).min(MOST_MEMORY_ALLOWED)
    }

    fn check_room(&self, more_bytes: usize, out: &Batch) -> Result<(), Damage> {
        let bytes = event_bytes(out) + more_bytes;
        if bytes > self.memory_allowed() { Err(Damage::TooDense) } else { Ok(()) }
    }

    fn decode_plain(
        &mut self,
        packet: &Packet,
        before: &mut Before,
        rows: &mut Rows,
        out: &mut Batch,
    ) -> Result<(), Damage> {
        let mut played_at = None;
        if let Some(extension) = packet.extension {
            let extension: Extension = rows.decode(extension)?;
            played_at = extension.played_at;
            self.chunk = extension.span.or(self.chunk);
            self.decode_extension(packet.ts, extension, out)?;
        }
        if let Some(chunk) = self.chunk
            && let Some(sample) = self.stacks.take(packet, rows)?
        {
            // A sample may be older than the chunk, and must not make the recording start sooner.
            let ts = sample
                .ts
                .min(chunk.until.filter(|&it| it > 0).unwrap_or(u64::MAX))
                .max(chunk.start());
            out.side_events.push((ts, SideEvent::UserStacks(vec![sample])));
        }
        let is_of_track =
            |(kind, _)| matches!(kind, number::TRACK_EVENT | number::TRACK_DESCRIPTOR);
        if self.chunk.is_some() && packet.data.is_some_and(is_of_track) {
            return self.tracks.take(packet, &mut Clocks::default(), rows).map(drop);
        }
        match packet.data.filter(|_| packet.machine == self.machine) {
            Some((number::PERF_SAMPLE, _)) if self.chunk.is_some() => {}
            Some((number::POWER_RAILS, body)) if self.chunk.is_some() => {
                out.side_events.extend(Rails::default().read(packet.ts, body, rows)?);
            }
            Some((number::FTRACE_EVENTS, bundle)) => {
                let first = out.records.len();
                before.clearings = before.clearings.wrapping_add(starts_afresh(packet).into());
                before.reached = self.decode_bundle(bundle, out)?.max(before.reached);
                self.callers.renumber(before.clearings, first, &self.events.schemas, out);
            }
            Some((kind, body)) if side_events::KINDS.contains(&kind) => {
                let side_event = side_events::read(kind, body, self.ours, rows)?;
                out.side_events.extend(side_event.map(|it| (packet.time(before.reached), it)));
            }
            Some((number::FRAME_TIMELINE, body)) if frames::has_true_time(packet.ts) => {
                let within_bounds = self.bounds.map(|(start, end)| packet.ts.max(start).min(end));
                let frame = SideEvent::FrameTimeline(frames::read(packet.ts, body, rows)?);
                out.side_events.push((played_at.or(within_bounds).unwrap_or(packet.ts), frame));
            }
            Some((kind, _)) if self.ours && is_passed_over(packet) => {
                self.skipped.unknown_packets += 1;
                self.unread.add_kind(kind);
            }
            // The index reads or counts the rest.
            _ => {}
        }
        Ok(())
    }

    fn decode_extension(
        &mut self,
        ts: u64,
        mut ours: Extension,
        out: &mut Batch,
    ) -> Result<(), Damage> {
        if let Some(version) = ours.version {
            self.ours = true;
            self.has_heaps = ours.has_heaps();
            if version > FORMAT_VERSION {
                return Err(Damage::Newer(version));
            }
        }
        if let Some(layout) = ours.layout.take() {
            self.events.describe(layout);
        }
        out.side_events.extend(
            side_events::from_extension(ours)?.into_iter().map(|side_event| (ts, side_event)),
        );
        Ok(())
    }

    /// Returns false for an event that has no content or exceeds our limits.
    fn decode_event(&mut self, bytes: &[u8], cpu: u16, out: &mut Batch) -> Result<bool, Malformed> {
        let Some(event) = FullEvent::parse(bytes, cpu)? else { return Ok(false) };
        if self.sched.decode_full(&event, &mut self.events, out)? {
            return Ok(true);
        }
        self.events.decode(&event, out)
    }

    /// Returns the time of the bundle's latest event. For our own recordings that time is not
    /// needed, and the result is 0.
    fn decode_bundle(&mut self, bytes: &[u8], out: &mut Batch) -> Result<u64, Damage> {
        let bundle = Bundle::new(bytes)?;
        let first = out.records.len();
        self.check_room(bundle.compact_count() * COMPACT_EVENT_BYTES, out)?;
        // Compact events are decoded first. If a compact and a full event have the same time, the
        // compact one happened first.
        self.sched.decode_compact(&bundle, &mut self.events, out)?;
        for event in bundle.events() {
            self.check_room(0, out)?;
            if !self.decode_event(event?, bundle.cpu, out)? {
                self.skipped.bad_records += 1;
            }
        }
        if self.ours {
            return Ok(0);
        }
        let records = &mut out.records[first..];
        for record in records.iter_mut() {
            record.ts = record.ts.wrapping_add(self.clock_offset);
        }
        Ok(records.iter().map(|record| record.ts).max().unwrap_or(0))
    }

    /// Returns the time at which the trace starts, if the index has found that.
    pub fn start(&self) -> Option<u64> {
        self.bounds.map(|(start, _)| start)
    }

    /// Whether the first packet has shown that the rest can be played as it arrives.
    pub fn is_streamable(&self) -> bool {
        self.ours && !self.has_heaps
    }

    /// Whether so much has gathered that all must be sent on, in time order or not.
    pub fn is_full(&self, held: &Batch) -> bool {
        self.side_event_bytes + event_bytes(held) > self.memory_allowed() / 2
    }

    /// Fills in what the compact form leaves out. Call this for every batch, after sorting the
    /// batch by time.
    pub fn infer(&mut self, batch: &mut Batch) {
        self.side_event_bytes = 0;
        self.sched.infer(batch);
    }

    /// Adds what is known only at the end: losses that no bundle flagged, and what was skipped.
    pub fn finish(&mut self, ts: u64, out: &mut Batch) {
        let mut unclaimed: Vec<_> = self.lost.drain().filter(|lost| lost.1 > 0).collect();
        unclaimed.sort_unstable();
        for (cpu, events) in unclaimed {
            out.side_events
                .push((ts, SideEvent::Loss(Loss { cpu, events: Some(events), until: ts })));
        }
        let warnings = std::mem::take(&mut self.unread).warnings().into_iter();
        out.side_events.extend(warnings.map(|text| (ts, SideEvent::Notice(text))));
        if self.skipped != Skipped::default() {
            out.side_events.push((ts, SideEvent::Skipped(std::mem::take(&mut self.skipped))));
        }
    }
}

/// Whether a packet that is of none of the kinds that we decode holds something that is not shown.
fn is_passed_over(packet: &Packet) -> bool {
    packet.data.is_some_and(|(kind, _)| kind != number::HEAP_GRAPH && unread::tells_of_events(kind))
}

/// As [`Packet::each`] for the packet at this offset in the file, but with the times from `retimed`.
fn each_retimed(
    bytes: &[u8],
    offset: usize,
    retimed: &[Retimed],
    mut visit: impl FnMut(&Packet) -> Result<(), Damage>,
) -> Result<(), Damage> {
    let mut position = 0;
    Packet::each(bytes, |packet| {
        let found = retimed.binary_search_by_key(&(offset, position), |it| it.place);
        position += 1;
        visit(&Packet { ts: found.map_or(packet.ts, |at| retimed[at].ts), ..*packet })
    })
}

fn event_bytes(batch: &Batch) -> usize {
    batch.payloads.used() + size_of_val(&batch.records[..])
}
