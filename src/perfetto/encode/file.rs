//! Chunks into a recording: a header, then one compressed packet for each chunk.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{Chunk, put_packet};
use crate::event::heap::HeapDump;
use crate::perfetto::compress::{Deflater, MAX_EXPANDED};
use crate::perfetto::heap_graph::write_heap;
use crate::perfetto::proto::{Extension, FtraceStats, Span, TracePacket, ftrace_stats};
use crate::perfetto::{FORMAT_VERSION, number, wire};

/// Perfetto's format keeps a compressed packet under 512 KB, with its framing.
const MAX_COMPRESSED_BYTES: usize = 500_000;

/// What has reached the output, in whole packets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Written {
    pub bytes: u64,
    pub events: u64,
    pub lost: u64,
    pub start: u64,
    pub until: u64,
}

pub struct FileWriter<W> {
    out: W,
    deflater: Deflater,
    max_bytes: u64,
    lost_by_cpu: BTreeMap<u16, u64>,
    pub written: Written,
}

impl<W: Write> FileWriter<W> {
    pub fn new(out: W, max_bytes: Option<u64>, has_heaps: bool) -> io::Result<Self> {
        let mut writer = Self {
            out,
            deflater: Deflater::default(),
            max_bytes: max_bytes.unwrap_or(u64::MAX),
            lost_by_cpu: Default::default(),
            written: Default::default(),
        };
        writer.put(&header(has_heaps))?;
        Ok(writer)
    }

    /// Writes nothing and returns false if the chunk would pass the size limit.
    pub fn write(&mut self, chunk: &Chunk) -> io::Result<bool> {
        let mut bytes = Vec::new();
        self.put_compressed(&mut bytes, &chunk.packets, Some(span(chunk)))?;
        if !self.put(&bytes)? {
            return Ok(false);
        }
        for &(cpu, events) in &chunk.lost {
            let lost = self.lost_by_cpu.entry(cpu).or_default();
            *lost = lost.saturating_add(events);
            self.written.lost = self.written.lost.saturating_add(events);
        }
        self.written.events += chunk.events;
        self.written.until = self.written.until.max(chunk.until);
        if self.written.start == 0 {
            self.written.start = chunk.start;
        }
        Ok(true)
    }

    /// Returns false if the size limit left the dump incomplete.
    pub fn write_heap(&mut self, dump: &HeapDump, sequence: u32) -> io::Result<bool> {
        let mut whole = true;
        write_heap(dump, sequence, &mut |packet| {
            let mut trace = Vec::new();
            let mut bytes = Vec::new();
            wire::put_bytes(&mut trace, number::PACKET, packet);
            self.put_compressed(&mut bytes, &trace, None)?;
            whole = whole && self.put(&bytes)?;
            Ok(())
        })?;
        Ok(whole)
    }

    /// Writes the data as one compressed packet, or as several if one would be too large. A single
    /// packet that is too large is written uncompressed.
    fn put_compressed(
        &mut self,
        out: &mut Vec<u8>,
        trace: &[u8],
        span: Option<Span>,
    ) -> io::Result<()> {
        let can_expand_again = (1..=MAX_EXPANDED).contains(&trace.len());
        let compressed = can_expand_again.then(|| self.deflater.deflate(trace)).transpose()?;
        let compressed_packets = compressed.filter(|bytes| bytes.len() <= MAX_COMPRESSED_BYTES);
        if compressed_packets.is_none() {
            if let Some((first, second)) = split_in_two(trace) {
                self.put_compressed(out, first, span.map(|span| Span { until: None, ..span }))?;
                return self.put_compressed(out, second, span);
            }
            out.extend_from_slice(trace);
        }
        let tracetop = span.map(extension_of);
        put_packet(out, 0, TracePacket { compressed_packets, tracetop, ..Default::default() });
        Ok(())
    }

    /// Gives Perfetto the number of events lost, which its bundles can only flag.
    pub fn finish(&mut self) -> io::Result<()> {
        let mut bytes = Vec::new();
        for phase in [number::START_PHASE, number::END_PHASE] {
            let stats = self.lost_by_cpu.iter().map(|(&cpu, &lost)| ftrace_stats::Cpu {
                cpu: Some(cpu.into()),
                overrun: Some(if phase == number::END_PHASE { lost } else { 0 }),
                ..Default::default()
            });
            let ftrace_stats = Some(FtraceStats { phase: Some(phase), cpu_stats: stats.collect() });
            put_packet(&mut bytes, 0, TracePacket { ftrace_stats, ..Default::default() });
        }
        self.put(&bytes).map(drop)
    }

    fn put(&mut self, packets: &[u8]) -> io::Result<bool> {
        let total = self.written.bytes + packets.len() as u64;
        if total > self.max_bytes {
            return Ok(false);
        }
        self.out.write_all(packets)?;
        self.written.bytes = total;
        Ok(true)
    }
}

fn header(has_heaps: bool) -> Vec<u8> {
    let version = Some(FORMAT_VERSION);
    let has_heaps = has_heaps.then_some(true);
    let mut out = Vec::new();
    let tracetop = Some(Extension { version, has_heaps, ..Default::default() });
    // Without this, Perfetto trusts no interned name.
    let sequence_flags = Some(number::STATE_CLEARED);
    put_packet(&mut out, 0, TracePacket { tracetop, sequence_flags, ..Default::default() });
    out
}

fn span(chunk: &Chunk) -> Span {
    Span { start: Some(chunk.start), until: Some(chunk.until) }
}

fn extension_of(span: Span) -> Extension {
    Extension { span: Some(span), ..Default::default() }
}

/// Splits `trace` at a packet boundary near its middle. Returns `None` if it has only one packet.
fn split_in_two(trace: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = trace;
    let mut boundary = None;
    while rest.len() > trace.len() / 2 && wire::field(&mut rest).is_ok() && !rest.is_empty() {
        boundary = Some(trace.len() - rest.len());
    }
    Some(trace.split_at(boundary?))
}
