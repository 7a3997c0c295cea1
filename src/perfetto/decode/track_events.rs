//! Reads track events, which need all that their sequence has said before them.
//!
//! Each writer has a sequence of packets. To save room it gives a name once and then only its number, leaves
//! out its usual track, and may give a counter as a step from the last value. So this must see the packets in
//! the order of the file. A track may be described by another sequence and later than its events, so the events
//! are kept in a small form, and get their tracks when all has been read.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::clocks::Clocks;
use super::frames::has_true_time;
use super::rows::Rows;
use super::side_events::bounded;
use super::track_fields::{Fields, Kind};
use super::{Damage, Packet};
use crate::event::{Flow, MICROSECOND, SideEvent, Track, TrackEvent, TrackStep};
use crate::perfetto::number::{MONOTONIC_CLOCK, TRACK_DESCRIPTOR, TRACK_EVENT};
use crate::perfetto::proto::{TracePacketDefaults, TrackDescriptor};
use crate::perfetto::wire::{self, Malformed, Wire};

/// In `interned_data`.
const EVENT_CATEGORIES: u32 = 1;
const EVENT_NAMES: u32 = 2;
/// A track that lies under more tracks than this belongs to no process.
const MAX_ANCESTORS: usize = 16;
/// About what an entry of a table takes, apart from its text.
const ENTRY_BYTES: usize = 96;

/// A place in `TrackDecoder::tracks`.
type TrackIndex = u32;
/// A place in `TrackDecoder::names`, where the first is empty.
type NameIndex = u32;

#[derive(Clone, Copy)]
struct Stored {
    ts: u64,
    step: TrackStep,
    track: TrackIndex,
    name: NameIndex,
    /// The event's position in the file. Events with the same time stay in this order.
    order: u32,
    has_flows: bool,
}

#[derive(Clone, Default)]
struct Described {
    /// It has only the ids that its own descriptor gave.
    track: Track,
    parent: Option<u64>,
    multiplier: i64,
    is_incremental: bool,
}

#[derive(Clone, Default)]
struct Sequence {
    /// By the field of the interned table, and the id within that.
    names: FxHashMap<(u32, u64), NameIndex>,
    default_track: Option<u64>,
    /// The sum so far of each incremental counter.
    sums: FxHashMap<TrackIndex, f64>,
    /// How many of its slices are open on each track.
    open: FxHashMap<TrackIndex, u32>,
    latest: u64,
    /// Packets are missing since it last started afresh, and with them perhaps some names.
    is_broken: bool,
}

#[derive(Clone, Default)]
pub struct TrackDecoder {
    sequences: FxHashMap<u32, Sequence>,
    track_indices: FxHashMap<u64, TrackIndex>,
    tracks: Vec<Described>,
    name_indices: FxHashMap<Box<[u8]>, NameIndex>,
    names: Vec<Arc<str>>,
    /// Each has the `order` of its event.
    flows: Vec<(u32, Flow)>,
    events: Vec<Stored>,
    table_bytes: usize,
    /// How often a sequence that had written events lost packets.
    pub losses: u64,
    /// The events that have no time on the trace's clock, or are of a type that we don't read.
    pub undated: u64,
    pub unread: u64,
}

/// A trace's track events, in time order.
#[derive(Default)]
pub struct TrackEvents {
    tracks: Vec<Arc<Track>>,
    names: Vec<Arc<str>>,
    /// Each has the `order` of its event.
    flows: Vec<(u32, Flow)>,
    events: Vec<Stored>,
}

impl TrackDecoder {
    /// Takes any packet, whose time must be on the trace's clock. Returns the start and the end of its track event.
    pub fn take(
        &mut self,
        packet: &Packet,
        clocks: &mut Clocks,
        rows: &mut Rows,
    ) -> Result<Option<[u64; 2]>, Damage> {
        let is_event = packet.data.is_some_and(|(kind, _)| kind == TRACK_EVENT);
        if packet.follows_a_drop || packet.clears_state {
            self.restart(packet);
        }
        if let Some(bytes) = packet.defaults {
            let defaults = rows.decode::<TracePacketDefaults>(bytes)?.track_event_defaults;
            self.sequence(packet).default_track = defaults.and_then(|it| it.track_uuid);
        }
        if let Some(interned) = packet.interned {
            self.add_names(packet, interned)?;
        }
        let mut ts = None;
        match packet.data {
            Some((TRACK_DESCRIPTOR, body)) => self.describe(rows.decode(body)?),
            Some(_) if is_event && packet.needs_state && self.sequence(packet).is_broken => {}
            Some((TRACK_EVENT, body)) => ts = self.add_event(packet, Fields::parse(body)?, clocks),
            _ => {}
        }
        // An event takes at least 7 bytes of a file, unless that is compressed.
        let bytes = size_of_val(&*self.events) + size_of_val(&*self.flows) + self.table_bytes;
        if bytes > rows.memory_allowed().saturating_mul(4) { Err(Damage::TooDense) } else { Ok(ts) }
    }

    fn sequence(&mut self, packet: &Packet) -> &mut Sequence {
        self.sequences.entry(packet.sequence).or_insert_with(|| {
            self.table_bytes += 2 * ENTRY_BYTES;
            Sequence::default()
        })
    }

    /// A sequence's first packet says that it follows a drop too, and then nothing of it is open.
    fn restart(&mut self, packet: &Packet) {
        let Sequence { open, latest, .. } = self.sequence(packet);
        let ts = *latest;
        if packet.follows_a_drop {
            let mut tracks = Vec::from_iter(open.drain().map(|(track, _)| track));
            tracks.sort_unstable();
            tracks
                .into_iter()
                .for_each(|track| self.store(ts, TrackStep::Loss, track, 0, Vec::new()));
            self.losses += u64::from(ts > 0);
        }
        let sequence = self.sequence(packet);
        sequence.is_broken = !packet.clears_state;
        if packet.clears_state {
            (sequence.names, sequence.sums, sequence.default_track) = Default::default();
        }
    }

    fn add_names(&mut self, packet: &Packet, interned: &[u8]) -> Result<(), Malformed> {
        for field in wire::fields(interned) {
            let (table @ (EVENT_CATEGORIES | EVENT_NAMES), Wire::Bytes(entry)) = field? else {
                continue;
            };
            let (mut iid, mut name) = (0, 0);
            for field in wire::fields(entry) {
                match field? {
                    (1, Wire::Int(number)) => iid = number,
                    (2, Wire::Bytes(text)) => name = self.name(text),
                    _ => {}
                }
            }
            let is_new = self.sequence(packet).names.insert((table, iid), name).is_none();
            self.table_bytes += if is_new { 2 * size_of::<u64>() } else { 0 };
        }
        Ok(())
    }

    fn name(&mut self, text: &[u8]) -> NameIndex {
        if let Some(&index) = self.name_indices.get(text) {
            return index;
        }
        self.names.push(bounded(text).into());
        self.table_bytes += ENTRY_BYTES + 2 * text.len();
        self.name_indices.insert(text.into(), self.names.len() as NameIndex);
        self.names.len() as NameIndex
    }

    /// Returns a name that an event gives either in full or by its id in an interned table.
    fn given_name(
        &mut self,
        packet: &Packet,
        table: u32,
        text: Option<&[u8]>,
        iid: Option<u64>,
    ) -> NameIndex {
        let interned = iid.and_then(|iid| self.sequence(packet).names.get(&(table, iid)).copied());
        text.map(|text| self.name(text)).or(interned).unwrap_or(0)
    }

    fn track(&mut self, uuid: u64) -> TrackIndex {
        *self.track_indices.entry(uuid).or_insert_with(|| {
            self.table_bytes += 2 * ENTRY_BYTES;
            self.tracks.push(Described {
                track: Track { uuid, ..Track::default() },
                ..Described::default()
            });
            self.tracks.len() as TrackIndex - 1
        })
    }

    fn describe(&mut self, descriptor: TrackDescriptor) {
        let index = self.track(descriptor.uuid()) as usize;
        let described = &mut self.tracks[index];
        let TrackDescriptor { name, static_name, atrace_name, process, thread, .. } = descriptor;
        if let Some(name) = name.or(static_name).or(atrace_name) {
            self.table_bytes += name.len().saturating_sub(described.track.name.len());
            described.track.name = bounded(&name).into();
        }
        if let Some(thread) = thread {
            let tid = i32::try_from(thread.tid()).ok().filter(|&tid| tid > 0);
            described.track = Track {
                pid: thread.pid,
                tid,
                is_of_thread: tid.is_some(),
                ..described.track.clone()
            };
        } else if let Some(process) = process {
            described.track.pid = process.pid;
        }
        described.parent = descriptor.parent_uuid.or(described.parent);
        if let Some(counter) = descriptor.counter {
            (described.multiplier, described.is_incremental) =
                (counter.unit_multiplier(), counter.is_incremental());
        }
    }

    fn add_event(
        &mut self,
        packet: &Packet,
        fields: Fields,
        clocks: &mut Clocks,
    ) -> Option<[u64; 2]> {
        let Some(kind) = fields.kind else {
            self.unread += 1;
            return None;
        };
        let own_time = |us: u64| clocks.time_on(MONOTONIC_CLOCK, us.saturating_mul(MICROSECOND));
        let Some(ts) =
            fields.time_us.map_or(Some(packet.ts), own_time).filter(|&ts| has_true_time(ts))
        else {
            self.undated += 1;
            return None;
        };
        let track = self.track_of(packet, &fields);
        let name = self.given_name(packet, EVENT_NAMES, fields.name, fields.name_iid);
        let step = match kind {
            Kind::Begin | Kind::Complete => TrackStep::Begin,
            Kind::End => TrackStep::End,
            Kind::Instant => TrackStep::Instant,
            Kind::Counter => self.counter(packet, track, &fields),
            Kind::Loss => TrackStep::Loss,
        };
        let sequence = self.sequence(packet);
        sequence.latest = sequence.latest.max(ts);
        match (kind, sequence.open.get_mut(&track)) {
            (Kind::Begin, Some(count)) => *count += 1,
            (Kind::Begin, None) => drop(sequence.open.insert(track, 1)),
            (Kind::End, Some(1)) => drop(sequence.open.remove(&track)),
            (Kind::End, Some(count)) => *count -= 1,
            _ => {}
        }
        self.store(ts, step, track, name, fields.flows);
        let mut end = ts;
        if kind == Kind::Complete {
            end = ts.saturating_add(fields.legacy.duration_us.saturating_mul(MICROSECOND));
            self.store(end, TrackStep::End, track, name, Vec::new());
        }
        Some([ts, end])
    }

    fn store(
        &mut self,
        ts: u64,
        step: TrackStep,
        track: TrackIndex,
        name: NameIndex,
        flows: Vec<Flow>,
    ) {
        let order = self.events.len() as u32;
        self.events.push(Stored { ts, step, track, name, order, has_flows: !flows.is_empty() });
        self.flows.extend(flows.into_iter().map(|flow| (order, flow)));
    }

    /// An asynchronous slice of the older form gets a track of its own, under its writer's process.
    /// Its id is often an object's address, and so is unique only within its category.
    fn track_of(&mut self, packet: &Packet, fields: &Fields) -> TrackIndex {
        let default = self.sequence(packet).default_track;
        let Some(id) =
            fields.legacy.async_id.filter(|_| fields.track_uuid.is_none_or(|uuid| uuid == 0))
        else {
            return self.track(fields.track_uuid.or(default).unwrap_or(0));
        };
        let writer = self.track(default.unwrap_or(0));
        let pid = self.resolve(writer).pid;
        let category =
            self.given_name(packet, EVENT_CATEGORIES, fields.category, fields.category_iid);
        let track = self.track(FxBuildHasher.hash_one((
            id,
            category,
            pid.filter(|_| fields.legacy.is_id_local),
        )));
        let own_pid = &mut self.tracks[track as usize].track.pid;
        *own_pid = own_pid.or(pid);
        track
    }

    fn counter(&mut self, packet: &Packet, track: TrackIndex, fields: &Fields) -> TrackStep {
        let Described { multiplier, is_incremental, .. } = self.tracks[track as usize];
        let mut value = fields.real_value.unwrap_or(fields.value as f64);
        if is_incremental {
            let sum = self.sequence(packet).sums.entry(track).or_default();
            *sum += value;
            value = *sum;
        }
        match fields.real_value {
            Some(_) => TrackStep::RealCounter(value * multiplier.max(1) as f64),
            None if is_incremental => {
                TrackStep::Counter((value as i64).saturating_mul(multiplier.max(1)))
            }
            None => TrackStep::Counter(fields.value.saturating_mul(multiplier.max(1))),
        }
    }

    /// Returns a track with the process and the thread of the nearest one above it that has either.
    fn resolve(&self, index: TrackIndex) -> Track {
        let own = &self.tracks[index as usize];
        let parent =
            |it: &&Described| Some(&self.tracks[*self.track_indices.get(&it.parent?)? as usize]);
        let mut lineage =
            std::iter::successors(Some(own), parent).take(MAX_ANCESTORS).map(|it| &it.track);
        let owner = lineage.find(|it| it.pid.or(it.tid).is_some()).unwrap_or(&own.track);
        Track { pid: owner.pid.filter(|&pid| pid > 0), tid: owner.tid, ..own.track.clone() }
    }

    /// Events outside the trace's time are counted as undated.
    pub fn finish(&mut self, within: RangeInclusive<u64>) -> TrackEvents {
        let mut events = std::mem::take(&mut self.events);
        self.undated += events.extract_if(.., |it| !within.contains(&it.ts)).count() as u64;
        // A stable sort would take half as much memory again.
        events.sort_unstable_by_key(|event| (event.ts, event.order));
        self.name_indices.clear();
        self.sequences.clear();
        let tracks =
            (0..self.tracks.len() as TrackIndex).map(|index| Arc::new(self.resolve(index)));
        TrackEvents {
            tracks: tracks.collect(),
            names: [Arc::default()].into_iter().chain(self.names.drain(..)).collect(),
            flows: std::mem::take(&mut self.flows),
            events,
        }
    }
}

impl TrackEvents {
    pub fn count(&self) -> usize {
        self.events.len()
    }

    pub fn time_of(&self, place: usize) -> Option<u64> {
        Some(self.events.get(place)?.ts)
    }

    /// Returns the events from this place on, each with its time.
    pub fn from(&self, place: usize) -> impl Iterator<Item = (u64, SideEvent)> {
        self.events[place..].iter().map(|it| {
            let first = it.has_flows.then(|| self.flows.partition_point(|flow| flow.0 < it.order));
            let own = self.flows[first.unwrap_or(self.flows.len())..]
                .iter()
                .take_while(|flow| flow.0 == it.order);
            let flows = own.map(|flow| flow.1).collect();
            let (track, name) =
                (self.tracks[it.track as usize].clone(), self.names[it.name as usize].clone());
            (it.ts, SideEvent::Track(TrackEvent { track, step: it.step, name, flows }))
        })
    }
}
