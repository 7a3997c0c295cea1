//! The fields of an `FtraceEventBundle`, in place.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use super::Damage;
use crate::event::MAX_CPUS;
use crate::perfetto::number;
use crate::perfetto::wire::{self, Malformed, Wire};

/// `FTRACE_CLOCK_MONO_RAW`, the only other clock of ftrace that clock snapshots have.
const MONO_RAW: u64 = 4;

#[derive(Default)]
pub struct Bundle<'a> {
    bytes: &'a [u8],
    pub cpu: u16,
    pub lost: bool,
    /// The time of the CPU's last event before this bundle, or 0 if there was none. Older recorders
    /// omit this field.
    pub previous_end: Option<u64>,
    /// The offset to add to the bundle's timestamps, if they are not on the boot clock.
    pub clock_offset: Option<u64>,
    pub is_on_raw_clock: bool,
    pub compact: &'a [u8],
    has_descriptors: bool,
}

impl<'a> Bundle<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, Damage> {
        let mut bundle = Self { bytes, ..Self::default() };
        let mut ftrace_time = None;
        let mut boot_time = None;
        for field in wire::fields(bytes) {
            match field? {
                (number::BUNDLE_CPU, Wire::Int(cpu)) if cpu < MAX_CPUS as u64 => {
                    bundle.cpu = cpu as u16
                }
                (number::BUNDLE_CPU, Wire::Int(cpu)) => return Err(Damage::Cpu(cpu)),
                (number::BUNDLE_CPU, _) => return Err(Damage::Malformed),
                (number::BUNDLE_CLOCK, Wire::Int(clock)) => {
                    bundle.is_on_raw_clock = clock == MONO_RAW
                }
                (number::BUNDLE_LOST, Wire::Int(lost)) => bundle.lost = lost != 0,
                (number::BUNDLE_COMPACT, Wire::Bytes(compact)) => bundle.compact = compact,
                (number::BUNDLE_DESCRIPTOR, _) => bundle.has_descriptors = true,
                (number::BUNDLE_FTRACE_TIME, Wire::Int(ts)) => ftrace_time = Some(ts),
                (number::BUNDLE_BOOT_TIME, Wire::Int(ts)) => boot_time = Some(ts),
                (number::BUNDLE_PREVIOUS_END, Wire::Int(ts)) => bundle.previous_end = Some(ts),
                _ => {}
            }
        }
        bundle.clock_offset = boot_time.zip(ftrace_time).map(|(boot, own)| boot.wrapping_sub(own));
        Ok(bundle)
    }

    pub fn events(&self) -> impl Iterator<Item = Result<&'a [u8], Malformed>> {
        repeated(self.bytes, number::BUNDLE_EVENT)
    }

    pub fn descriptors(&self) -> impl Iterator<Item = Result<&'a [u8], Malformed>> {
        repeated(if self.has_descriptors { self.bytes } else { &[] }, number::BUNDLE_DESCRIPTOR)
    }

    /// The varints of some compact columns. Protobuf lets each come in pieces, or unpacked.
    pub fn columns<const N: usize>(&self, numbers: [u32; N]) -> [Cow<'a, [u8]>; N] {
        let mut columns = numbers.map(|_| Cow::Borrowed(&[][..]));
        for (number, piece) in wire::fields(self.compact).map_while(Result::ok) {
            let Some(place) = numbers.iter().position(|&it| it == number) else { continue };
            match (piece, &mut columns[place]) {
                (Wire::Bytes(packed), column) if column.is_empty() => {
                    *column = Cow::Borrowed(packed)
                }
                (Wire::Bytes(packed), column) => column.to_mut().extend_from_slice(packed),
                (Wire::Int(value), column) => wire::put_varint(column.to_mut(), value),
            }
        }
        columns
    }

    /// The columns of the switches' and the wakings' times.
    fn time_columns(&self) -> [Cow<'a, [u8]>; 2] {
        self.columns([number::SWITCH_COLUMNS[0], number::WAKING_COLUMNS[0]])
    }

    /// How many compact events the bundle has.
    pub fn compact_count(&self) -> usize {
        self.time_columns().iter().map(|column| wire::count_varints(column)).sum()
    }

    /// Visits the `prev_state` of each of its switches, as far as they can be read.
    pub fn each_state(&self, mut visit: impl FnMut(u64)) {
        let [column] = self.columns([number::SWITCH_COLUMNS[1]]);
        let mut states = &*column;
        while let Ok(state) = wire::varint(&mut states) {
            visit(state);
        }
        // A recorder writes all its switches in one form.
        if !column.is_empty() {
            return;
        }
        let switches = self.events().flatten().flat_map(|it| repeated(it, number::SCHED_SWITCH));
        for field in switches.flatten().flat_map(wire::fields) {
            if let Ok((number::PREV_STATE, Wire::Int(state))) = field {
                visit(state);
            }
        }
    }

    /// The time from the bundle's earliest event to its latest. `None` if it has no events.
    pub fn times(&self) -> Result<Option<RangeInclusive<u64>>, Malformed> {
        let (mut first, mut last) = (u64::MAX, 0);
        let mut see = |ts: u64| (first, last) = (first.min(ts), last.max(ts));
        for column in self.time_columns() {
            let (mut deltas, mut ts) = (&*column, 0_u64);
            while let Ok(delta) = wire::uneven_varint(&mut deltas) {
                ts = ts.wrapping_add(delta);
                see(ts);
            }
        }
        for event in self.events() {
            let ts = wire::fields(event?).find_map(|field| match field {
                Ok((number::EVENT_TIMESTAMP, Wire::Int(ts))) => Some(ts),
                _ => None,
            });
            if let Some(ts) = ts {
                see(ts);
            }
        }
        Ok((first <= last).then_some(first..=last))
    }
}

/// Every value of one length-delimited field.
pub fn repeated(message: &[u8], wanted: u32) -> impl Iterator<Item = Result<&[u8], Malformed>> {
    wire::fields(message).filter_map(move |field| match field {
        Ok((number, Wire::Bytes(bytes))) if number == wanted => Some(Ok(bytes)),
        Ok(_) => None,
        Err(malformed) => Some(Err(malformed)),
    })
}
