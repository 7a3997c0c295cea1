//! Encodes switches and wakings straight from the kernel's pages, for a recording that nothing looks at.
//!
//! The compact form keeps each CPU's events apart, so they need not be made into records and sorted
//! with the other CPUs' first. The events that can't take that form become records as usual.

use super::compact::{Compact, FastSchemas, ThreadCache};
use super::put_bundle;
use crate::event::sched::SchedLayout;
use crate::event::{Encoded, Record, Schemas};
use crate::ftrace::page::Events;
use crate::ftrace::{COMMON_PID_OFFSET, u32_at};

#[derive(Default)]
pub struct PageEncoder {
    /// By CPU.
    cpus: Vec<Compact>,
    threads: ThreadCache,
    /// By schema.
    layouts: Vec<SchedLayout>,
    /// By the kernel's ids for the events, since the fast path makes no record.
    fast: FastSchemas,
    /// All of the time before this has been taken.
    taken_until: u64,
}

impl PageEncoder {
    fn add_cpus_up_to(&mut self, cpu: u16) {
        for _ in self.cpus.len()..=usize::from(cpu) {
            let mut compact = Compact::default();
            compact.pass(self.taken_until);
            self.cpus.push(compact);
        }
    }

    /// Takes a page's events for as long as they are switches and wakings in the usual layout. Returns
    /// the time of the last, if it took any.
    #[inline(never)]
    pub fn take_fast(&mut self, cpu: u16, events: &mut Events) -> Option<u64> {
        let compact = self.cpus.get_mut(usize::from(cpu))?;
        let (mut place, count, fast) = (*events, compact.count(), self.fast);
        while let Some((event, after)) = place.peek_short() {
            let record = Record {
                tid: u32_at(event.payload, COMMON_PID_OFFSET) as i32,
                cpu,
                schema: u32_at(event.payload, 0) as u16,
                ..Record::placeholder(event.ts)
            };
            if compact.add_fast(fast, &record, event.payload, &mut self.threads).is_none() {
                break;
            }
            place = after;
        }
        *events = place;
        (compact.count() > count).then(|| compact.latest())
    }

    /// Returns whether the event could be encoded in the compact form. Each event that `take_fast` leaves must come here.
    pub fn take(&mut self, record: &Record, payload: &[u8], schemas: &Schemas) -> bool {
        self.layouts
            .extend(schemas.iter().skip(self.layouts.len()).map(|it| SchedLayout::bind(it)));
        self.add_cpus_up_to(record.cpu);
        let (schema, layout) =
            (usize::from(record.schema), &self.layouts[usize::from(record.schema)]);
        if schemas[schema].tid_offset == Some(COMMON_PID_OFFSET) {
            self.fast.note(u32_at(payload, 0) as u16, layout);
        }
        self.cpus[usize::from(record.cpu)].add(layout, record, payload, &mut self.threads)
    }

    /// Events of this CPU have been lost, so a reader can't tell what it is running.
    pub fn note_loss(&mut self, cpu: u16) {
        self.cpus.get_mut(usize::from(cpu)).into_iter().for_each(Compact::forget_running);
    }

    /// Drops what it holds, whose times can't be trusted.
    pub fn discard(&mut self) {
        self.cpus.clear();
        self.threads.clear();
    }

    /// The time of the latest event that it holds, or 0.
    pub fn latest(&self) -> u64 {
        self.cpus.iter().map(Compact::latest).max().unwrap_or(0)
    }

    /// Returns all that it has taken since the last call, for a batch that reaches `until`.
    pub fn finish(&mut self, until: u64, is_between_rounds: bool) -> Encoded {
        let mut encoded = Encoded { is_between_rounds, ..Encoded::default() };
        let firsts = self.cpus.iter().filter_map(Compact::earliest);
        encoded.start = firsts.fold(until, u64::min);
        let mut message = Vec::new();
        for (cpu, compact) in self.cpus.iter_mut().enumerate() {
            encoded.events += compact.count();
            message.clear();
            compact.take(&mut message);
            // An event that comes too late has its time changed, which only a record can have.
            compact.pass(until);
            put_bundle(&mut encoded.packets, cpu, &mut Vec::new(), &message, false);
        }
        self.threads.clear();
        self.taken_until = until;
        encoded
    }
}
