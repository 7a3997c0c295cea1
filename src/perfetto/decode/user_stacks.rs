//! `PerfSample` packets as user stacks.
//!
//! A sample names its stack by a number that an earlier packet of its sequence has explained. So packets
//! must come here in the order of the file. Each chunk of our own recordings explains its numbers anew.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::rows::Rows;
use super::{Damage, Packet};
use crate::event::text::lossy;
use crate::event::{
    MAX_CPUS, MAX_FRAMES, MAX_NAME_BYTES, SECOND, StackSample, Taken, UserFrame, UserStack,
};
use crate::perfetto::number;
use crate::perfetto::proto::interned_data::Frame;
use crate::perfetto::proto::perf_sample_defaults::Timebase;
use crate::perfetto::proto::{InternedData, PerfSample, TracePacketDefaults};
use crate::perfetto::wire::{self, Wire};
use crate::symbols::readable_name;

/// The fields of `InternedData` that stacks use.
const INTERNED_FIELDS: [u32; 5] = [5, 6, 7, 17, 19];
/// About what an entry of a table takes, beside its text.
const ENTRY_BYTES: usize = 64;
const MAX_PATH_BYTES: usize = 4096;
/// Perfetto's numbers for the two clocks that count nanoseconds, and for context switches.
const CLOCK_COUNTERS: [u32; 2] = [1, 3];
const SWITCH_COUNTER: u32 = 4;

#[derive(Clone, Default)]
struct Sequence {
    names: FxHashMap<u64, Vec<u8>>,
    path_parts: FxHashMap<u64, Vec<u8>>,
    mappings: FxHashMap<u64, Vec<u64>>,
    frames: FxHashMap<u64, Frame>,
    callstacks: FxHashMap<u64, Vec<u64>>,
    named_frames: FxHashMap<u64, UserFrame>,
    stacks: FxHashMap<u64, UserStack>,
    /// How its samples were taken, where its defaults say so.
    taken: Option<Taken>,
    bytes: usize,
}

#[derive(Clone, Default)]
pub struct StackDecoder {
    sequences: FxHashMap<u32, Sequence>,
    /// About what all sequences hold.
    bytes: usize,
    /// About what the stacks take that have been made, since this was last reset.
    pub bytes_made: usize,
}

impl StackDecoder {
    /// Takes any packet, and returns its sample if it has one with a stack.
    pub fn take(
        &mut self,
        packet: &Packet,
        rows: &mut Rows,
    ) -> Result<Option<StackSample>, Damage> {
        if packet.clears_state
            && let Some(old) = self.sequences.remove(&packet.sequence)
        {
            self.bytes -= old.bytes;
        }
        let has_field = |message: &&[u8], numbers: &[u32]| {
            wire::fields(message)
                .any(|it| matches!(it, Ok((number, Wire::Bytes(_))) if numbers.contains(&number)))
        };
        let defaults = packet.defaults.filter(|it| has_field(it, &[number::PERF_SAMPLE_DEFAULTS]));
        let interned = packet.interned.filter(|it| has_field(it, &INTERNED_FIELDS));
        let sample = packet.data.filter(|(kind, _)| *kind == number::PERF_SAMPLE);
        if defaults.is_none() && interned.is_none() && sample.is_none() {
            return Ok(None);
        }
        if self.bytes + self.bytes_made > rows.memory_allowed() {
            return Err(Damage::TooDense);
        }
        let defaults = defaults.map(|it| rows.decode::<TracePacketDefaults>(it)).transpose()?;
        // Other kinds of packet have used these fields for other things.
        let interned = interned.and_then(|it| rows.decode::<InternedData>(it).ok());
        let sample =
            sample.map(|(_, it)| <PerfSample as prost::Message>::decode(it)).transpose()?;

        let sequence = self.sequences.entry(packet.sequence).or_default();
        let before = sequence.bytes;
        sequence.bytes = before.max(size_of::<Sequence>());
        if let Some(timebase) = defaults.and_then(|it| it.perf_sample_defaults?.timebase) {
            sequence.taken = Some(taken_by(&timebase));
        }
        interned.into_iter().for_each(|it| sequence.intern(it));
        let with_tables = sequence.bytes;
        let sample = sample.and_then(|sample| sequence.sample(packet.ts, &sample));
        self.bytes += sequence.bytes - before;
        self.bytes_made += sequence.bytes - with_tables + size_of::<StackSample>();
        Ok(sample)
    }
}

fn taken_by(timebase: &Timebase) -> Taken {
    let event = timebase.tracepoint.as_ref().map_or("", |tracepoint| tracepoint.name());
    if timebase.counter() == SWITCH_COUNTER || event.ends_with("sched_switch") {
        return Taken::Waiting;
    }
    let counts_time =
        timebase.tracepoint.is_none() && CLOCK_COUNTERS.contains(&timebase.counter.unwrap_or(1));
    let period_ns =
        SECOND.checked_div(timebase.frequency()).or(timebase.period.filter(|_| counts_time));
    Taken::Running { period_ns: period_ns.unwrap_or(0) }
}

impl Sequence {
    fn intern(&mut self, data: InternedData) {
        self.bytes += 8 * prost::Message::encoded_len(&data)
            + ENTRY_BYTES * (data.function_names.len() + data.frames.len() + data.callstacks.len())
            + ENTRY_BYTES * (data.mapping_paths.len() + data.mappings.len());
        self.names.extend(
            data.function_names.into_iter().map(|it| (it.iid(), it.str.unwrap_or_default())),
        );
        self.path_parts.extend(
            data.mapping_paths.into_iter().map(|it| (it.iid(), it.str.unwrap_or_default())),
        );
        self.mappings.extend(data.mappings.into_iter().map(|it| (it.iid(), it.path_string_ids)));
        for frame in data.frames {
            self.named_frames.remove(&frame.iid());
            self.frames.insert(frame.iid(), frame);
        }
        for callstack in data.callstacks {
            self.stacks.remove(&callstack.iid());
            self.callstacks.insert(callstack.iid(), callstack.frame_ids);
        }
    }

    fn sample(&mut self, ts: u64, sample: &PerfSample) -> Option<StackSample> {
        let stack = self.stack(sample.callstack_iid?)?;
        let is_of_switch = || stack.0.iter().any(|frame| &*frame.function == "__schedule");
        let taken = match (sample.period_ns, self.taken) {
            _ if sample.is_waiting() => Taken::Waiting,
            (Some(period_ns), _) => Taken::Running { period_ns },
            (None, Some(taken)) => taken,
            (None, None) if is_of_switch() => Taken::Waiting,
            (None, None) => Taken::Running { period_ns: 0 },
        };
        let cpu = sample.cpu().min(MAX_CPUS as u32 - 1) as u16;
        let (pid, tid) = (sample.pid() as i32, sample.tid() as i32);
        (ts > 0).then_some(StackSample { ts, pid, tid, cpu, taken, stack })
    }

    fn stack(&mut self, iid: u64) -> Option<UserStack> {
        if let Some(stack) = self.stacks.get(&iid) {
            return Some(stack.clone());
        }
        let ids = self.callstacks.remove(&iid).filter(|ids| !ids.is_empty())?;
        let innermost = ids.iter().rev().take(MAX_FRAMES);
        let mut frames = innermost.map(|&id| self.frame(id)).collect::<Option<Vec<_>>>()?;
        if ids.len() > MAX_FRAMES {
            frames[MAX_FRAMES - 1] = UserFrame::new(UserFrame::CUT, Arc::default());
        }
        self.bytes += size_of_val(&frames[..]);
        Some(self.stacks.entry(iid).or_insert(UserStack(frames.into())).clone())
    }

    fn frame(&mut self, iid: u64) -> Option<UserFrame> {
        if let Some(frame) = self.named_frames.get(&iid) {
            return Some(frame.clone());
        }
        let frame = self.frames.get(&iid)?;
        let name = self.names.get(&frame.function_name_id());
        let name =
            name.map_or(String::new(), |name| lossy(&name[..name.len().min(8 * MAX_NAME_BYTES)]));
        // systing puts the address after the name, which would split a function, and show the kernel's layout.
        let (name, address) =
            name.rsplit_once(" <0x").filter(|it| it.1.ends_with('>')).unwrap_or((&name, ""));
        let file = match self.path(frame.mapping_id()) {
            path if path == "/kernel" || address.len() > 16 && address.starts_with("ffff") => {
                UserFrame::KERNEL.into()
            }
            path => Arc::from(path),
        };
        let named = match name {
            "" if &*file == UserFrame::KERNEL => UserFrame::new(UserFrame::KERNEL, file),
            "" => UserFrame::unnamed(file, frame.rel_pc()),
            _ if name.starts_with('_') => UserFrame::new(&readable_name(name), file),
            _ => UserFrame::new(name, file),
        };
        self.bytes += ENTRY_BYTES + named.function.len() + named.file.len();
        Some(self.named_frames.entry(iid).or_insert(named).clone())
    }

    /// A name in square brackets, such as `[vdso]`, is no path.
    fn path(&self, mapping: u64) -> String {
        let ids = self.mappings.get(&mapping).into_iter().flatten().take(MAX_PATH_BYTES / 2);
        let parts = ids.filter_map(|id| self.path_parts.get(id)).filter(|part| !part.is_empty());
        let bytes = Vec::from_iter(
            parts.flat_map(|part| b"/".iter().chain(part)).copied().take(MAX_PATH_BYTES),
        );
        lossy(if bytes.starts_with(b"/[") { &bytes[1..] } else { &bytes })
    }
}
