//! Finds the events that several buffers hold.
//!
//! The kernel writes an event to each buffer in turn and reads the clock each time. So a copy has
//! the same CPU, thread and fields, and a slightly later time.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use crate::event::{Event, MICROSECOND, MILLISECOND};
use crate::ftrace::Kind;

/// Each buffer takes one bit of a `u128` mask.
pub const MAX_BUFFERS: usize = u128::BITS as usize;
/// How long after an event its copy may come. It takes microseconds, unless the CPU is a guest's
/// and its host runs something else.
const MAX_DELAY: u64 = 100 * MILLISECOND;
/// The longest delay of a copy if other events of the same kind came between the two. An interrupt
/// can cause that.
const MAX_DELAY_PAST_OTHERS: u64 = 100 * MICROSECOND;
/// How many events of one kind are remembered for one CPU. A coarse clock can give many events the
/// same time.
const MAX_RECENT: usize = 64;
/// There is one list for each CPU and kind of event. Past this many lists, all are cleared and
/// those in use are built again.
const MAX_LISTS: usize = 1 << 16;

#[derive(Clone, Default)]
pub struct Copies {
    /// By CPU and schema, newest first.
    recent: FxHashMap<(u16, u16), VecDeque<Original>>,
}

#[derive(Clone)]
struct Original {
    ts: u64,
    contents: u64,
    /// The buffers in which it has been met.
    buffers: u128,
}

impl Copies {
    /// Events must come in order of time.
    pub fn is_copy(&mut self, event: Event, buffer: u8) -> bool {
        let (ts, contents, bit) = (event.record.ts, hash_contents(event), 1 << buffer);
        let recent = self.recent.entry((event.record.cpu, event.record.schema)).or_default();
        let mut max_delay = MAX_DELAY;
        for original in recent.iter_mut() {
            if ts.saturating_sub(original.ts) > max_delay {
                break;
            }
            if original.contents == contents && original.buffers & bit == 0 {
                original.buffers |= bit;
                return true;
            }
            max_delay = MAX_DELAY_PAST_OTHERS;
        }
        recent.truncate(MAX_RECENT - 1);
        recent.push_front(Original { ts, contents, buffers: bit });
        false
    }

    /// Forgets the events that can have no copy at or after `now`.
    pub fn forget_before(&mut self, now: u64) {
        let is_live = |original: &Original| now.saturating_sub(original.ts) <= MAX_DELAY;
        self.recent.retain(|_, recent| recent.front().is_some_and(is_live));
        if self.recent.len() > MAX_LISTS {
            self.recent.clear();
        }
    }
}

/// Hashes the thread id and the fields, not the raw payload. The kernel never writes the padding
/// between fields or after a string.
fn hash_contents(Event { record, schema, payload }: Event) -> u64 {
    let mut hasher = DefaultHasher::new();
    record.tid.hash(&mut hasher);
    for field in &schema.fields {
        match field.kind {
            Kind::TextPointer => field.bits(payload).hash(&mut hasher),
            _ => schema.value(field, payload).hash(&mut hasher),
        }
    }
    hasher.finish()
}
