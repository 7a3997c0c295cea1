//! Plays a Perfetto trace, taking its packets by their start times.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::{Bytes, Saved, checked_cpu};
use crate::event::heap::HeapDump;
use crate::event::{Batch, Feed, Progress, Replay, SideEvent};
use crate::perfetto::decode::{Damage, Decoder, Entry, Index, TrackEvents};
use crate::perfetto::heap_graph::{HeapReader, memory_needed};
use crate::source::sorter::Sorter;

/// Heap graphs stay in memory. Together they may take `HEAP_ALLOWANCE` plus `MAX_HEAP_RATIO` times
/// the file's size.
const HEAP_ALLOWANCE: usize = 64 << 20;
const MAX_HEAP_RATIO: usize = 100;
/// Packets are nearly in the order of their times, so pages this far back are seldom read again.
const KEPT_BYTES: usize = 2 << 20;
const TRACK_EVENTS_A_BATCH: usize = 4096;

#[derive(Clone)]
struct Trace {
    file: Bytes,
    packets: Arc<[Entry]>,
    next: usize,
    /// The side events that the index found. `next_side_event` counts those that have been sent.
    side_events: Arc<[(u64, SideEvent)]>,
    next_side_event: usize,
    track_events: Arc<TrackEvents>,
    next_track_event: usize,
    decoder: Decoder,
    sorter: Sorter,
    end: u64,
    warned: bool,
    /// The file's pages before this offset have been released from memory.
    released: usize,
}

pub fn open(file: Bytes, progress: &Progress) -> Result<Saved> {
    let Index { packets, heap_packets, side_events, track_events, decoder, end, damage } =
        Index::new(&file, &|passed| {
            progress.set(passed.end, file.len());
            file.release(passed);
        });
    let mut sorter = Sorter::default();
    sorter.batch.side_events.push((0, SideEvent::FileSize(file.len())));
    if let Some((offset, damage)) = &damage {
        match damage {
            Damage::Newer(_) => bail!("{damage}; upgrade tracetop"),
            Damage::Cpu(cpu) => _ = checked_cpu(*cpu)?,
            _ => {}
        }
        sorter.batch.side_events.push((0, warning(*offset, damage)));
    }
    let heaps = read_heaps(&file, &heap_packets, &decoder, &mut sorter.batch);
    let start = packets.iter().map(|packet| packet.start).find(|&start| start > 0);
    let start = decoder.start().or(start);
    let duration = start.map_or(0, |start| end.saturating_sub(start));
    let trace = Trace {
        file,
        packets: packets.into(),
        next: 0,
        side_events: side_events.into(),
        next_side_event: 0,
        track_events: Arc::new(track_events),
        next_track_event: 0,
        decoder,
        sorter,
        end,
        warned: damage.is_some(),
        released: 0,
    };
    Ok(Saved { replay: Box::new(trace), heaps, duration })
}

pub fn warning(offset: usize, damage: &Damage) -> SideEvent {
    SideEvent::Notice(format!("only the good part was read: near byte {offset}, {damage}"))
}

fn read_heaps(
    file: &[u8],
    entries: &[Entry],
    decoder: &Decoder,
    out: &mut Batch,
) -> Vec<Arc<HeapDump>> {
    let mut reader = HeapReader::default();
    let mut room = file.len().saturating_mul(MAX_HEAP_RATIO).saturating_add(HEAP_ALLOWANCE);
    for entry in entries {
        let read = decoder.each_packet(file, entry, |packet| {
            let graph = packet.heap_graph().filter(|_| packet.machine == decoder.machine);
            let Some(graph) = graph else { return Ok(()) };
            room =
                room.checked_sub(memory_needed(graph)).ok_or(Damage::HeapRatio(MAX_HEAP_RATIO))?;
            reader.push(packet.sequence, packet.ts, graph);
            Ok(())
        });
        // The index has already reported any other damage in these packets.
        if let Err(damage @ Damage::HeapRatio(_)) = read {
            out.side_events.push((0, warning(entry.place.start, &damage)));
            break;
        }
    }
    reader.finish().into_iter().map(Arc::new).collect()
}

impl Trace {
    /// Moves everything before `until` to `out`. No packet still to be decoded starts earlier.
    fn cut(&mut self, until: u64, out: &mut Batch) {
        let rest = &self.side_events[self.next_side_event..];
        let due = rest.partition_point(|&(ts, _)| ts <= until);
        self.sorter.batch.side_events.extend_from_slice(&rest[..due]);
        self.next_side_event += due;
        let (batch, count) = (&mut self.sorter.batch.side_events, &mut self.next_track_event);
        let due = self.track_events.from(*count).take_while(|&(ts, _)| ts <= until);
        batch.extend(due.inspect(|_| *count += 1));
        let is_full = self.decoder.is_full(&self.sorter.batch);
        self.sorter.cut(if is_full { u64::MAX } else { until }, out);
        self.decoder.infer(out);
    }

    /// Cuts a batch if so many track events come before the next packet that they fill one.
    fn cut_track_events(&mut self, out: &mut Batch) -> bool {
        let next_start = self.packets.get(self.next).map_or(u64::MAX, |packet| packet.start);
        let until = self.track_events.time_of(self.next_track_event + TRACK_EVENTS_A_BATCH);
        until.filter(|&until| until < next_start).map(|until| self.cut(until, out)).is_some()
    }
}

impl Feed for Trace {
    fn next(&mut self, out: &mut Batch) -> bool {
        if self.next > self.packets.len() {
            return false;
        }
        loop {
            if self.cut_track_events(out) {
                return true;
            }
            let Some(Entry { place, before, .. }) = self.packets.get(self.next) else { break };
            self.next += 1;
            if place.start > self.released + 2 * KEPT_BYTES {
                let until = place.start - KEPT_BYTES;
                self.file.release(std::mem::replace(&mut self.released, until)..until);
            }
            let batch = &mut self.sorter.batch;
            if let Err(damage) = self.decoder.decode(&self.file[place.clone()], *before, batch)
                && !self.warned
            {
                self.warned = true;
                batch.side_events.push((0, warning(place.start, &damage)));
            }
            if (self.decoder.is_full(batch) || self.sorter.is_worth_cutting())
                && let Some(next) = self.packets.get(self.next)
            {
                let until = next.start;
                if !self.cut_track_events(out) {
                    self.cut(until, out);
                }
                return true;
            }
        }
        self.next += 1;
        self.cut(u64::MAX, out);
        out.until = out.until.max(self.end);
        self.decoder.finish(out.until, out);
        true
    }
}

impl Replay for Trace {
    fn fork(&self) -> Box<dyn Replay> {
        Box::new(self.clone())
    }

    fn fraction(&self) -> f64 {
        let all = self.packets.len() + 1 + self.track_events.count();
        (self.next + self.next_track_event) as f64 / all as f64
    }

    fn weight(&self) -> usize {
        self.sorter.bytes()
    }
}
