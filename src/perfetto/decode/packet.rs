//! Packet framing, and the few fields that every packet may have.

use super::LEAST_MEMORY_ALLOWED;
use super::rows::{MAX_ROWS, Rows};
use crate::perfetto::compress::{self, Codec, ExpandError};
use crate::perfetto::proto::{Extension, Span};
use crate::perfetto::wire::{self, Malformed, Wire};
use crate::perfetto::{FORMAT_VERSION, number};

#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("the last packet is cut off")]
    CutOff,
    #[error("a packet is malformed")]
    Malformed,
    #[error(transparent)]
    Expand(#[from] ExpandError),
    #[error("compressed packets are nested")]
    Nested,
    #[error("packets decode to far more than a real trace of this size holds")]
    TooDense,
    #[error("a packet lists more than {MAX_ROWS} things")]
    TooManyRows,
    #[error("its heap graphs would take more than {0} times its size in memory")]
    HeapRatio(usize),
    #[error("it is in recording format {0}, and this tracetop reads up to {FORMAT_VERSION}")]
    Newer(u32),
    #[error("a packet is of CPU {0}, which is past the limit")]
    Cpu(u64),
}

impl Damage {
    /// Whether the whole file is refused for it. After other damage, the good part is read.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Newer(_) | Self::Cpu(_))
    }

    /// Whether a packet is past one of our limits on size, rather than corrupt.
    pub fn is_excess(&self) -> bool {
        !matches!(self, Self::Malformed | Self::Expand(ExpandError::Corrupt))
    }
}

impl From<Malformed> for Damage {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

impl From<prost::DecodeError> for Damage {
    fn from(_: prost::DecodeError) -> Self {
        Self::Malformed
    }
}

#[derive(Clone, Copy, Default)]
pub struct Packet<'a> {
    /// 0 if the packet has no timestamp.
    pub ts: u64,
    /// The clock that `ts` is on, or 0 where the packet names none.
    pub clock: u32,
    pub sequence: u32,
    /// 0 for the host.
    pub machine: u32,
    pub follows_a_drop: bool,
    pub is_first_on_sequence: bool,
    pub clears_state: bool,
    /// Whether the packet refers to names or defaults that earlier packets of its sequence gave.
    pub needs_state: bool,
    pub interned: Option<&'a [u8]>,
    /// What later packets of the sequence have unless they say otherwise.
    pub defaults: Option<&'a [u8]>,
    /// The field that says what kind of packet it is.
    pub data: Option<(u32, &'a [u8])>,
    pub extension: Option<&'a [u8]>,
}

/// Takes the next packet off the front of a trace. On an error the trace is left as it was.
pub fn next_packet<'a>(trace: &mut &'a [u8]) -> Option<Result<&'a [u8], Damage>> {
    let starts_well = *trace.first()? == (number::PACKET << 3 | 2) as u8;
    let mut rest = *trace;
    Some(match wire::field(&mut rest) {
        Ok((_, Wire::Bytes(packet))) if starts_well => {
            *trace = rest;
            Ok(packet)
        }
        _ if starts_well => Err(Damage::CutOff),
        _ => Err(Damage::Malformed),
    })
}

/// The format has no magic number, and its first byte is a newline, so the first packets decide.
pub fn is_trace(mut bytes: &[u8]) -> bool {
    let is_text = bytes.iter().take(256).all(|b| b.is_ascii_graphic() || b.is_ascii_whitespace());
    let first = std::iter::from_fn(|| next_packet(&mut bytes)).next();
    !is_text && first.is_some_and(|packet| packet.is_ok_and(|packet| Packet::new(packet).is_ok()))
}

impl<'a> Packet<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut packet = Self::default();
        for field in wire::fields(bytes) {
            match field? {
                (number::TIMESTAMP, Wire::Int(ts)) => packet.ts = ts,
                (number::CLOCK_ID, Wire::Int(clock)) => packet.clock = clock as u32,
                (number::SEQUENCE_ID, Wire::Int(sequence)) => packet.sequence = sequence as u32,
                (number::MACHINE_ID, Wire::Int(machine)) => packet.machine = machine as u32,
                (number::PREVIOUS_DROPPED, Wire::Int(flag)) => packet.follows_a_drop = flag != 0,
                (number::FIRST_ON_SEQUENCE, Wire::Int(flag)) => {
                    packet.is_first_on_sequence = flag != 0
                }
                (number::SEQUENCE_FLAGS, Wire::Int(flags)) => {
                    packet.clears_state |= flags as u32 & number::STATE_CLEARED != 0;
                    packet.needs_state = flags as u32 & number::NEEDS_STATE != 0;
                }
                (number::OLD_STATE_CLEARED, Wire::Int(flag)) => packet.clears_state |= flag != 0,
                (number::INTERNED_DATA, Wire::Bytes(data)) => {
                    packet.interned = Some(data);
                    packet.data.get_or_insert((number::INTERNED_DATA, data));
                }
                (number::EXTENSION, Wire::Bytes(extension)) => packet.extension = Some(extension),
                (number::DEFAULTS, Wire::Bytes(defaults)) => {
                    packet.defaults = Some(defaults);
                    packet.data.get_or_insert((number::DEFAULTS, defaults));
                }
                (kind, Wire::Bytes(data)) => packet.data = Some((kind, data)),
                _ => {}
            }
        }
        Ok(packet)
    }

    /// The packet's time. A packet with no timestamp gets `reached`, the time of the event before
    /// it in the file. System information and clock snapshots are the exception: with no timestamp,
    /// they apply from the start.
    pub fn time(&self, reached: u64) -> u64 {
        match self.data {
            Some((number::SYSTEM_INFO | number::CLOCK_SNAPSHOT, _)) => self.ts,
            _ if self.ts == 0 => reached,
            _ => self.ts,
        }
    }

    /// The times that one of our own packets covers.
    pub fn span(&self) -> Result<Option<Span>, Damage> {
        Ok(self.own_part(LEAST_MEMORY_ALLOWED)?.and_then(|extension| extension.span))
    }

    pub fn own_part(&self, memory_allowed: usize) -> Result<Option<Extension>, Damage> {
        self.extension.map(|bytes| Rows::within(memory_allowed).decode(bytes)).transpose()
    }

    pub fn heap_graph(&self) -> Option<&'a [u8]> {
        self.data.filter(|data| data.0 == number::HEAP_GRAPH).map(|data| data.1)
    }

    fn compressed(&self) -> Option<(Codec, &'a [u8])> {
        match self.data? {
            (number::DEFLATED, bytes) => Some((Codec::Zlib, bytes)),
            (number::ZSTD, bytes) => Some((Codec::Zstd, bytes)),
            _ => None,
        }
    }

    /// Visits a packet, and then those that are compressed in it.
    pub fn each(
        bytes: &[u8],
        visit: impl FnMut(&Packet) -> Result<(), Damage>,
    ) -> Result<(), Damage> {
        Packet::new(bytes)?.each_within(visit)
    }

    /// The same, for a packet that has been parsed.
    pub fn each_within(
        self,
        mut visit: impl FnMut(&Packet) -> Result<(), Damage>,
    ) -> Result<(), Damage> {
        let outer = self;
        let Some((codec, compressed)) = outer.compressed() else { return visit(&outer) };
        if outer.extension.is_some() {
            visit(&Packet { data: None, ..outer })?;
        }
        let mut expanded = Vec::with_capacity(compressed.len().min(1 << 20) * 4);
        compress::expand(codec, compressed, &mut expanded)?;
        let mut trace = &expanded[..];
        while let Some(inner) = next_packet(&mut trace) {
            let inner = Packet::new(inner.map_err(|_| Damage::Malformed)?)?;
            if inner.compressed().is_some() {
                return Err(Damage::Nested);
            }
            visit(&inner)?;
        }
        Ok(())
    }
}
