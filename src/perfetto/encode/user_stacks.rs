//! User stacks as `PerfSample` packets, with the names that they refer to.
//!
//! Perfetto counts samples and does not weigh them. So waits and running are on two sequences with two
//! timebases, which it keeps apart.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::put_on_sequence;
use crate::event::{StackSample, Taken, UserFrame, UserStack};
use crate::perfetto::number::{NEEDS_STATE, STATE_CLEARED};
use crate::perfetto::proto::interned_data::{Callstack, Frame, Mapping, Name};
use crate::perfetto::proto::perf_sample_defaults::Timebase;
use crate::perfetto::proto::{
    InternedData, PerfSample, PerfSampleDefaults, TracePacket, TracePacketDefaults,
};

/// Heap graphs take the low numbers.
const SEQUENCES: [(u32, &str); 2] = [(0x7400_0001, "cpu-clock"), (0x7400_0002, "context-switches")];
const USER_MODE: u32 = 2;

/// An encoder serves one chunk, so that a chunk needs no names from earlier chunks.
#[derive(Default)]
pub struct StackEncoder([Option<Interned>; 2]);

/// The numbers that one sequence has given out. Each kind starts at 1.
#[derive(Default)]
struct Interned {
    /// By address. The stack is held so that no other can get that address.
    by_address: FxHashMap<usize, (UserStack, u64)>,
    stacks: FxHashMap<UserStack, u64>,
    /// A frame and its function's name have the same number.
    frames: FxHashMap<UserFrame, u64>,
    files: FxHashMap<Arc<str>, u64>,
    path_parts: u64,
}

impl StackEncoder {
    pub fn put(&mut self, out: &mut Vec<u8>, sample: &StackSample) {
        let period_ns = match sample.taken {
            Taken::Running { period_ns } => Some(period_ns),
            Taken::Waiting => None,
        };
        let kind = usize::from(period_ns.is_none());
        let (sequence, timebase) = SEQUENCES[kind];
        let interned = self.0[kind].get_or_insert_with(|| {
            put_on_sequence(out, sequence, 0, first_packet(timebase));
            Interned::default()
        });
        let mut new = InternedData::default();
        let perf_sample = Some(PerfSample {
            cpu: Some(sample.cpu.into()),
            pid: Some(sample.pid as u32),
            tid: Some(sample.tid as u32),
            callstack_iid: Some(interned.stack(&sample.stack, &mut new)),
            cpu_mode: Some(USER_MODE),
            is_waiting: period_ns.is_none().then_some(true),
            period_ns,
        });
        let interned_data = (!new.callstacks.is_empty()).then_some(new);
        let packet = TracePacket {
            perf_sample,
            interned_data,
            sequence_flags: Some(NEEDS_STATE),
            ..Default::default()
        };
        put_on_sequence(out, sequence, sample.ts, packet);
    }
}

fn first_packet(timebase: &str) -> TracePacket {
    let timebase = Some(Timebase { name: Some(timebase.into()), ..Default::default() });
    let perf_sample_defaults = Some(PerfSampleDefaults { timebase });
    TracePacket {
        sequence_flags: Some(STATE_CLEARED),
        trace_packet_defaults: Some(TracePacketDefaults {
            perf_sample_defaults,
            ..Default::default()
        }),
        ..Default::default()
    }
}

/// Each method returns a number, and adds to `new` whatever a reader has not been told yet.
impl Interned {
    fn stack(&mut self, stack: &UserStack, new: &mut InternedData) -> u64 {
        if let Some((_, iid)) = self.by_address.get(&stack.address()) {
            return *iid;
        }
        let next = self.stacks.len() as u64 + 1;
        let iid = *self.stacks.entry(stack.clone()).or_insert(next);
        if iid == next {
            let frame_ids = stack.0.iter().rev().map(|frame| self.frame(frame, new)).collect();
            new.callstacks.push(Callstack { iid: Some(iid), frame_ids });
        }
        self.by_address.insert(stack.address(), (stack.clone(), iid));
        iid
    }

    fn frame(&mut self, frame: &UserFrame, new: &mut InternedData) -> u64 {
        let next = self.frames.len() as u64 + 1;
        let iid = *self.frames.entry(frame.clone()).or_insert(next);
        if iid == next {
            let (iid, mapping_id) = (Some(iid), Some(self.file(&frame.file, new)));
            new.function_names.push(Name { iid, str: Some(frame.function.as_bytes().into()) });
            new.frames.push(Frame { iid, function_name_id: iid, mapping_id, rel_pc: None });
        }
        iid
    }

    /// Perfetto drops a stack that has a frame with no mapping, so even no file gets one.
    fn file(&mut self, path: &Arc<str>, new: &mut InternedData) -> u64 {
        let next = self.files.len() as u64 + 1;
        let iid = *self.files.entry(path.clone()).or_insert(next);
        if iid == next {
            let part = |part: &str| {
                self.path_parts += 1;
                new.mapping_paths.push(Name { iid: Some(self.path_parts), str: Some(part.into()) });
                self.path_parts
            };
            let path_string_ids =
                path.split('/').filter(|part| !part.is_empty()).map(part).collect();
            new.mappings.push(Mapping { iid: Some(iid), path_string_ids });
        }
        iid
    }
}
