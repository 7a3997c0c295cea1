//! Page faults, timed by our own probes on `handle_mm_fault`.
//!
//! The kernel counts a fault once however often it is retried, and counts it as major if it had to
//! wait. This tracker does the same.

use super::interval::{IntervalKind, Sample};
use super::labels::{Labels, StallKind};
use super::pairing::{Ending, Pairing};
use super::sink::Sink;
use super::tracker::{Context, Owner, Shared, Tracker};
use crate::event::{Event, EventGroup, MILLISECOND, PROBE_GROUP};
use crate::ftrace::{Field, Schema};

// The kernel's `FAULT_FLAG_*`.
const TRIED: u64 = 0x20;
const FROM_USER: u64 = 0x40;
/// This is the bit's meaning in Android's Linux 5.15. Later kernels reuse the bit, but never set it
/// together with `FROM_USER`.
const SPECULATIVE: u64 = 0x400;
const UNDER_VMA_LOCK: u64 = 0x1000;
// The kernel's `VM_FAULT_*`.
const MAJOR: u64 = 0x4;
const RETRY: u64 = 0x400;
const ERRORS: u64 = 0x873;

/// If the probe cannot read the flags, an attempt counts as a retry only if it starts this soon
/// after the previous attempt.
const LONGEST_PAUSE: u64 = 10 * MILLISECOND;

#[derive(Clone, Default)]
pub struct Faults {
    faults: Pairing<Owner, Fault>,
}

#[derive(Clone, Copy)]
struct Fault {
    is_major: bool,
    /// The `FAULT_FLAG_*` bits of the latest attempt.
    flags: Option<u64>,
    /// When the latest attempt ended, if it returned `VM_FAULT_RETRY`.
    retry_from: Option<u64>,
}

#[derive(Clone)]
pub enum Fields {
    Begin { flags: Option<Field> },
    End { result: Field },
}

impl Tracker for Faults {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[EventGroup {
        name: "fault timing",
        events: &["tracetop/fault_begin", "tracetop/fault_end"],
        is_default: false,
        ..EventGroup::DEFAULTS
    }];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        match (&*schema.group, &*schema.name) {
            (PROBE_GROUP, "fault_begin") => Some(Fields::Begin { flags: schema.int(&["flags"]) }),
            (PROBE_GROUP, "fault_end") => Some(Fields::End { result: schema.int(&["result"])? }),
            _ => None,
        }
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let Some(owner) = context.owner() else { return };
        match fields {
            Fields::Begin { flags } => {
                self.begin_try(owner, flags.as_ref().map(|it| it.bits(event.payload)), context);
            }
            Fields::End { result } => self.end_try(owner, result.bits(event.payload), context),
        }
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        let open = self.faults.unfinished(&shared.coverage);
        // A fault that is between two attempts may already have been abandoned, so it is left out.
        for (owner, begun) in open.filter(|(_, begun)| begun.value.retry_from.is_none()) {
            shared.unfinished(begun.value.kind(), begun.start, owner, sink);
        }
    }
}

impl Fault {
    fn kind(&self) -> IntervalKind {
        let kind = if self.is_major { StallKind::MAJOR_FAULT } else { StallKind::MINOR_FAULT };
        IntervalKind::MemoryStall(kind)
    }
}

impl Faults {
    fn begin_try(&mut self, owner: Owner, flags: Option<u64>, context: &mut Context) {
        let has_waited = flags.is_some_and(|flags| flags & TRIED != 0);
        if let Some(fault) = self.faults.innermost(owner)
            && let Some(retry_from) = fault.retry_from
        {
            if is_retry(fault.flags, flags, context.record.ts.saturating_sub(retry_from)) {
                *fault = Fault { is_major: fault.is_major || has_waited, flags, retry_from: None };
                return;
            }
            // A signal ended the earlier fault, at a time that no event shows.
            context.sample(Sample::DroppedPair, None);
        }
        self.faults.begin(owner, Fault { is_major: has_waited, flags, retry_from: None }, context);
    }

    fn end_try(&mut self, owner: Owner, result: u64, context: &mut Context) {
        let Some(fault) = self.faults.innermost(owner) else { return };
        fault.is_major |= result & MAJOR != 0;
        if result & ERRORS != 0 || fault.retry_from.is_some() {
            self.faults.cancel(owner);
        } else if result & RETRY != 0 {
            fault.retry_from = Some(context.record.ts);
        } else if let Ending::Paired(begun) = self.faults.end(owner, context) {
            context.interval(begun.value.kind(), begun.start);
        }
    }
}

/// Returns whether an attempt with `flags` is the retry of the attempt that had the `earlier`
/// flags.
fn is_retry(earlier: Option<u64>, flags: Option<u64>, pause_ns: u64) -> bool {
    let (Some(earlier), Some(flags)) = (earlier, flags) else { return pause_ns <= LONGEST_PAUSE };
    // A speculative attempt, or from Linux 6.4 an attempt under the per-VMA lock, falls back to the
    // same attempt under the mmap lock.
    const WITHOUT_PROCESS_LOCK: u64 = SPECULATIVE | UNDER_VMA_LOCK;
    let is_fallback = earlier & WITHOUT_PROCESS_LOCK != 0
        && flags & FROM_USER != 0
        && flags == earlier & !WITHOUT_PROCESS_LOCK;
    flags & TRIED != 0 || is_fallback
}
