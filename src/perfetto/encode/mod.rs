//! Batches in, chunks of packets out.
//!
//! A chunk needs nothing from earlier chunks but event layouts, so a file can start at any chunk
//! once [`Encoder::layouts`] has been written.

mod column;
mod compact;
mod events;
mod file;
mod from_pages;
mod side_events;
mod symbols;
mod track_events;
mod user_stacks;

use prost::Message;

use self::compact::{Compact, FastSchemas, ThreadCache};
use self::events::Plan;
pub use self::file::{FileWriter, Written};
pub use self::from_pages::PageEncoder;
use self::symbols::UsedSymbols;
use self::track_events::TrackEncoder;
use self::user_stacks::StackEncoder;
use super::proto::{Extension, FtraceEventBundle, TracePacket};
use super::{number, wire};
use crate::event::{Batch, Cursor, Item, Record, Run, SideEvent};

/// The one sequence that all our packets but heap graphs and user stacks are on.
const SEQUENCE: u32 = 1;

/// Uncompressed packets that cover a stretch of time.
#[derive(Clone, Debug, Default)]
pub struct Chunk {
    pub packets: Vec<u8>,
    pub start: u64,
    pub until: u64,
    pub events: u64,
    /// How many events each CPU lost.
    pub lost: Vec<(u16, u64)>,
}

#[derive(Default)]
pub struct Encoder {
    /// Indexed by schema.
    plans: Vec<Plan>,
    /// Indexed by CPU. The bundles are optional so that one high CPU number in a trace does not
    /// allocate columns for thousands of CPUs.
    bundles: Vec<Option<Box<Bundle>>>,
    threads: ThreadCache,
    fast: FastSchemas,
    symbols: UsedSymbols,
    stacks: StackEncoder,
    tracks: TrackEncoder,
    layouts: Vec<u8>,
    /// The size limit of the file that the chunks are for.
    max_size: Option<u64>,
    chunk: Chunk,
    scratch: Vec<u8>,
}

#[derive(Default)]
struct Bundle {
    events: Vec<u8>,
    compact: Compact,
    lost: bool,
}

impl Chunk {
    /// Side events alone, such as what is known at the start of a file.
    pub fn of_side_events(side_events: &[(u64, SideEvent)], max_size: Option<u64>) -> Self {
        let mut chunk = Self::default();
        for (ts, side_event) in side_events {
            side_events::put_if_it_fits(&mut chunk.packets, *ts, side_event, max_size);
        }
        chunk
    }
}

impl Encoder {
    pub fn for_size(max_size: Option<u64>) -> Self {
        Self { max_size, ..Self::default() }
    }

    pub fn add(&mut self, batch: &Batch) {
        self.add_up_to(batch, &mut Cursor::default(), u64::MAX);
        if let Some(encoded) = &batch.encoded {
            self.chunk.packets.extend_from_slice(&encoded.packets);
            self.chunk.events += encoded.events;
            self.chunk.start = self.chunk.start.min(encoded.start);
        }
    }

    /// Adds what lies between the cursor and the time `limit`.
    pub fn add_up_to(&mut self, batch: &Batch, cursor: &mut Cursor, limit: u64) {
        for (index, schema) in batch.schemas.iter().enumerate().skip(self.plans.len()) {
            let plan = Plan::new(schema, index);
            let from = self.layouts.len();
            put_layout(&mut self.layouts, &plan);
            self.chunk.packets.extend_from_slice(&self.layouts[from..]);
            self.fast.note(index as u16, &plan.sched);
            self.plans.push(plan);
            self.symbols.add_schema(schema);
        }
        while let Some(item) = batch.next(cursor, limit) {
            let start = match item {
                Item::Events(Run { records, .. }) => {
                    self.add_records(batch, records);
                    records[0].ts
                }
                Item::SideEvent(ts, side_event) => {
                    self.add_side_event(ts, side_event);
                    ts
                }
            };
            if self.chunk.start == 0 {
                self.chunk.start = start;
            }
        }
        self.chunk.until = limit.min(batch.until);
        if self.chunk.start == 0 {
            self.chunk.start = self.chunk.until;
        }
    }

    fn add_side_event(&mut self, ts: u64, side_event: &SideEvent) {
        if let SideEvent::UserStacks(samples) = side_event {
            return samples.iter().for_each(|it| self.stacks.put(&mut self.chunk.packets, it));
        }
        if let SideEvent::Track(event) = side_event {
            self.chunk.events += 1;
            return self.tracks.put(&mut self.chunk.packets, ts, event);
        }
        side_events::put_if_it_fits(&mut self.chunk.packets, ts, side_event, self.max_size);
        if let SideEvent::Loss(loss) = side_event {
            let bundle = bundle(&mut self.bundles, loss.cpu);
            bundle.lost = true;
            bundle.compact.forget_running();
            self.chunk.lost.push((loss.cpu, loss.events.unwrap_or(1)));
        }
    }

    fn add_records(&mut self, batch: &Batch, records: &[Record]) {
        self.chunk.events += records.len() as u64;
        let mut rest = records;
        // What a source has left in spite of encoding its own can't take the compact form.
        let may_compact = batch.encoded.is_none();
        let fast = if may_compact { self.fast } else { FastSchemas::default() };
        while let [record, later @ ..] =
            add_fast(rest, batch, fast, &mut self.bundles, &mut self.threads)
        {
            rest = later;
            let bundle = bundle(&mut self.bundles, record.cpu);
            let plan = &self.plans[usize::from(record.schema)];
            let payload = batch.payload(record);
            if !(may_compact && bundle.compact.add(&plan.sched, record, payload, &mut self.threads))
            {
                plan.put(&mut bundle.events, record, payload, &mut self.scratch);
                self.symbols.note(batch.event(record));
            }
        }
        self.put_new_symbols();
    }

    fn put_new_symbols(&mut self) {
        for symbols in self.symbols.take_new() {
            let from = self.layouts.len();
            if let interned_data @ Some(_) = symbols::interned_for_perfetto(&symbols) {
                put_packet(
                    &mut self.layouts,
                    0,
                    TracePacket { interned_data, ..Default::default() },
                );
            }
            let extension = Extension { layout: Some(symbols), ..Default::default() };
            put_extension(&mut self.layouts, 0, extension);
            self.chunk.packets.extend_from_slice(&self.layouts[from..]);
        }
    }

    /// How many events the current chunk has so far.
    pub fn event_count(&self) -> u64 {
        self.chunk.events
    }

    /// About how many bytes the current chunk would take.
    pub fn bytes(&self) -> usize {
        const COMPACT_EVENT_BYTES: usize = 8;
        let in_full: usize = self.bundles.iter().flatten().map(|bundle| bundle.events.len()).sum();
        self.chunk.packets.len() + in_full + self.chunk.events as usize * COMPACT_EVENT_BYTES
    }

    /// Returns a chunk with everything that was added since the last call.
    pub fn take(&mut self) -> Chunk {
        let mut chunk = std::mem::take(&mut self.chunk);
        for (cpu, bundle) in self.bundles.iter_mut().enumerate() {
            let Some(bundle) = bundle else { continue };
            let compact = &mut self.scratch;
            compact.clear();
            bundle.compact.take(compact);
            let has_lost = std::mem::take(&mut bundle.lost);
            put_bundle(&mut chunk.packets, cpu, &mut bundle.events, compact, has_lost);
        }
        self.threads.clear();
        (self.stacks, self.tracks) = Default::default();
        self.chunk.until = chunk.until;
        chunk
    }

    /// The packets that describe every event met so far.
    pub fn layouts(&self) -> Chunk {
        Chunk { packets: self.layouts.clone(), ..Chunk::default() }
    }
}

/// Writes one CPU's packet, unless it would be empty. `fields` has its events in full, and is emptied.
fn put_bundle(out: &mut Vec<u8>, cpu: usize, fields: &mut Vec<u8>, compact: &[u8], has_lost: bool) {
    if fields.is_empty() && compact.is_empty() && !has_lost {
        return;
    }
    wire::put_int(fields, number::BUNDLE_CPU, cpu as u64);
    if has_lost {
        wire::put_int(fields, number::BUNDLE_LOST, 1);
    }
    if !compact.is_empty() {
        wire::put_head(fields, number::BUNDLE_COMPACT, compact.len());
    }
    let mut head = Vec::new();
    wire::put_int(&mut head, number::SEQUENCE_ID, SEQUENCE.into());
    wire::put_head(&mut head, number::FTRACE_EVENTS, fields.len() + compact.len());
    let parts = [&head[..], fields, compact];
    let len = parts.iter().map(|part| part.len()).sum();
    wire::put_head(out, number::PACKET, len);
    out.reserve_exact(len);
    for part in parts {
        out.extend_from_slice(part);
    }
    fields.clear();
}

/// Adds records for as long as they have the standard layout and fit the compact form. Returns the
/// remaining records.
#[inline(never)]
fn add_fast<'a>(
    mut records: &'a [Record],
    batch: &Batch,
    schemas: FastSchemas,
    bundles: &mut [Option<Box<Bundle>>],
    threads: &mut ThreadCache,
) -> &'a [Record] {
    while let [record, rest @ ..] = records
        && let Some(Some(bundle)) = bundles.get_mut(usize::from(record.cpu))
        && bundle.compact.add_fast(schemas, record, batch.payload(record), threads).is_some()
    {
        records = rest;
    }
    records
}

fn bundle(bundles: &mut Vec<Option<Box<Bundle>>>, cpu: u16) -> &mut Bundle {
    let cpu = usize::from(cpu);
    if cpu >= bundles.len() {
        bundles.resize_with(cpu + 1, || None);
    }
    bundles[cpu].get_or_insert_default()
}

fn put_layout(out: &mut Vec<u8>, plan: &Plan) {
    if let Some(release) = super::from_text::release_for(plan.layout.print_fmt()) {
        put_packet(out, 0, release);
    }
    put_extension(out, 0, Extension { layout: Some(plan.layout.clone()), ..Default::default() });
    if let Some(descriptor) = plan.layout.descriptor() {
        let generic_event_descriptors = vec![descriptor];
        let bundle =
            FtraceEventBundle { cpu: Some(0), generic_event_descriptors, ..Default::default() };
        put_packet(out, 0, TracePacket { ftrace_events: Some(bundle), ..Default::default() });
    }
}

fn put_extension(out: &mut Vec<u8>, ts: u64, extension: Extension) {
    put_packet(out, ts, TracePacket { tracetop: Some(extension), ..Default::default() });
}

fn put_packet(out: &mut Vec<u8>, ts: u64, packet: TracePacket) {
    put_on_sequence(out, SEQUENCE, ts, packet);
}

fn put_on_sequence(out: &mut Vec<u8>, sequence: u32, ts: u64, mut packet: TracePacket) {
    packet.timestamp = (ts > 0).then_some(ts);
    packet.trusted_packet_sequence_id = Some(sequence);
    wire::put_head(out, number::PACKET, packet.encoded_len());
    packet.encode_raw(out);
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::source::file;

    #[test]
    fn the_usual_layout_gives_the_bytes_that_any_layout_does() {
        let capture =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/captures/overrun-6.12");
        let mut replay = file::open(&capture, &Default::default()).unwrap().replay;
        let (mut quick, mut general, mut batch) =
            (Encoder::default(), Encoder::default(), Batch::default());
        while replay.next(&mut batch) {
            quick.add(&batch);
            general.add(&Batch {
                schemas: batch.schemas.clone(),
                until: batch.start().unwrap_or(0),
                ..Batch::default()
            });
            general.fast = FastSchemas::default();
            general.add(&batch);
            assert!(quick.take().packets == general.take().packets);
        }
        assert_ne!(quick.fast, FastSchemas::default());
    }
}
