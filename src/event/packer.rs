//! Makes rows of switches and wakings, either straight from the kernel's pages or from records.
//!
//! Readers put a row before a record with the same timestamp. So an event that follows a record
//! with the same timestamp must stay a record, or the order would change.

use super::batch::{Batch, Event};
use super::record::Record;
use super::rows::{Row, Rows, Template};
use super::sched::{CommonOffsets, SchedLayout, ThreadBytes};
use crate::ftrace::page::Events;
use crate::ftrace::{COMMON_PID_OFFSET, Comm, u32_at};

const CACHE_SIZE: usize = 4096;
const SWITCH: CommonOffsets = CommonOffsets::KERNEL_SWITCH;
const WAKING: CommonOffsets = CommonOffsets::KERNEL_WAKING;

#[derive(Clone)]
pub struct Packer {
    /// By schema, whether it is known to have no rows.
    is_other: Vec<bool>,
    templates: [Option<Template>; 2],
    /// The kernel's ids of the switch and the waking, where they have a 64-bit kernel's layout. An id has
    /// 16 bits, so `u32::MAX` matches none.
    fast_ids: [u32; 2],
    cpus: Vec<Cpu>,
    cache: Box<Cache>,
}

#[derive(Clone, Copy, Default)]
struct Cpu {
    /// The likely index, in the table of threads, of the thread that this CPU is running.
    running: u16,
    last_record_ts: u64,
}

/// Maps the low bits of a tid to that thread's likely index in the table. An index is checked
/// before it is used, so the cache needs no clearing when a new batch brings a new table.
#[derive(Clone)]
struct Cache([u16; CACHE_SIZE]);

impl Cache {
    /// Returns `None` if the table is full.
    #[inline(always)]
    fn place_of(
        &mut self,
        thread: &[u8; 24],
        cpu: u16,
        table: &mut Vec<ThreadBytes>,
    ) -> Option<u16> {
        // Every CPU's idle task has the id 0 and a name of its own.
        let tid = ThreadBytes::from(thread).tid();
        let key = if tid == 0 { !usize::from(cpu) } else { tid as usize };
        let place = &mut self.0[key % CACHE_SIZE];
        if !is_at(*place, thread, table) {
            *place = add_thread(thread, table)?;
        }
        Some(*place)
    }
}

#[inline(always)]
fn is_at(place: u16, thread: &[u8; 24], table: &[ThreadBytes]) -> bool {
    table.get(usize::from(place)).is_some_and(|known| *known == thread.into())
}

#[cold]
#[inline(never)]
fn add_thread(thread: &[u8; 24], table: &mut Vec<ThreadBytes>) -> Option<u16> {
    let place = u16::try_from(table.len()).ok().filter(|&place| place < u16::MAX)?;
    table.push(thread.into());
    Some(place)
}

impl Default for Packer {
    fn default() -> Self {
        Self {
            is_other: Vec::new(),
            templates: Default::default(),
            fast_ids: [u32::MAX; 2],
            cpus: Vec::new(),
            cache: Box::new(Cache([0; CACHE_SIZE])),
        }
    }
}

impl Packer {
    /// Takes a page's events for as long as they are switches and wakings in a 64-bit kernel's layout.
    /// Returns the time of the last, if it took any.
    #[inline(never)]
    pub fn take_fast(&mut self, cpu: u16, events: &mut Events, rows: &mut Rows) -> Option<u64> {
        let Cpu { running, last_record_ts } = self.cpus.get_mut(usize::from(cpu))?;
        (events.peek_short()?.0.ts > *last_record_ts).then_some(())?;
        let (Rows { list, threads, .. }, [switch_id, waking_id]) = (&mut *rows, self.fast_ids);
        let (mut place, mut now_running, count) = (*events, *running, list.len());
        // The loop keeps the list's length in a register, which it could not do behind a reference.
        let (mut taken, cache) = (std::mem::take(list), &mut *self.cache);
        while let Some((event, after)) = place.peek_short() {
            let (id, tid) =
                (u32_at(event.payload, 0) as u16, u32_at(event.payload, COMMON_PID_OFFSET));
            let record = Record { tid: tid as i32, cpu, ..Record::placeholder(event.ts) };
            let row = if u32::from(id) == switch_id
                && let Some(payload) = event.payload.first_chunk::<{ SWITCH.least_len() }>()
            {
                pack(&record, payload, SWITCH, &mut now_running, cache, threads)
            } else if u32::from(id) == waking_id
                && let Some(payload) = event.payload.first_chunk::<{ WAKING.least_len() }>()
            {
                pack(&record, payload, WAKING, &mut now_running, cache, threads)
            } else {
                None
            };
            let Some(row) = row else { break };
            taken.push(row);
            place = after;
        }
        *list = taken;
        (*events, *running) = (place, now_running);
        let last_ts = list[count..].last()?.ts;
        if rows
            .templates
            .iter()
            .zip(&self.templates)
            .any(|(known, it)| known.is_none() && it.is_some())
        {
            rows.templates.clone_from(&self.templates);
        }
        Some(last_ts)
    }

    /// Returns whether the event has become a row. Each event of a page that `take_fast` leaves must come here.
    pub fn take(&mut self, event: Event, rows: &mut Rows) -> bool {
        let index = usize::from(event.record.cpu);
        if event.record.cpu >= Row::CPUS {
            return false;
        }
        self.cpus.resize(self.cpus.len().max(index + 1), Cpu::default());
        let is_in_order = event.record.ts > self.cpus[index].last_record_ts;
        let row = self.kind_of(event).filter(|_| is_in_order).and_then(|kind| {
            let template = self.templates[kind].as_ref()?;
            rows.templates[kind].get_or_insert_with(|| template.clone());
            let (running, offsets) = (&mut self.cpus[index].running, template.offsets);
            pack(event.record, event.payload, offsets, running, &mut self.cache, &mut rows.threads)
        });
        match row {
            Some(row) => rows.list.push(row),
            None => self.cpus[index].last_record_ts = event.record.ts,
        }
        row.is_some()
    }

    /// Forgets each CPU's last timestamp, because the trace's clock may have changed.
    pub fn forget_times(&mut self) {
        self.cpus.clear();
    }

    /// Returns the index of the event's template: 0 for a switch and 1 for a waking. Only the first
    /// layout seen of each kind gets a template.
    fn kind_of(&mut self, Event { record, schema, payload }: Event) -> Option<usize> {
        let is_it =
            |it: &Option<Template>| it.as_ref().is_some_and(|it| it.schema == record.schema);
        if let Some(kind) = self.templates.iter().position(is_it) {
            return Some(kind);
        }
        let index = usize::from(record.schema);
        self.is_other.resize(self.is_other.len().max(index + 1), false);
        if std::mem::replace(&mut self.is_other[index], true) {
            return None;
        }
        let offsets = SchedLayout::bind(schema).common_offsets()?;
        let (kind, tid_offset) = (usize::from(offsets.next.is_none()), schema.tid_offset);
        let least_len = offsets.least_len().max(tid_offset.map_or(0, |at| at as usize + 4));
        (self.templates[kind].is_none() && payload.len() >= least_len).then_some(())?;
        if offsets == [SWITCH, WAKING][kind] && tid_offset == Some(COMMON_PID_OFFSET) {
            self.fast_ids[kind] = (u32_at(payload, 0) as u16).into();
        }
        let template =
            Template { schema: record.schema, offsets, tid_offset, payload: payload.into() };
        self.templates[kind] = Some(template);
        Some(kind)
    }

    /// Returns a copy of a batch that takes as little memory as it can.
    pub fn pack(&mut self, batch: &Batch) -> Batch {
        let (schemas, side_events) = (batch.schemas.clone(), batch.side_events.clone());
        let mut packed = Batch { schemas, side_events, until: batch.until, ..Batch::default() };
        packed.rows.clone_from(&batch.rows);
        // If the batch already has rows, none are added, because new rows would have to be sorted
        // in among them.
        let may_add_rows = batch.rows.list.is_empty();
        for record in &batch.records {
            let follows_its_time = packed.records.last().is_some_and(|last| last.ts == record.ts);
            if !(may_add_rows
                && !follows_its_time
                && self.take(batch.event(record), &mut packed.rows))
            {
                let offset = packed.payloads.push(batch.payload(record));
                packed.records.push(Record { offset, ..*record });
            }
        }
        packed.shrink_to_fit();
        packed
    }
}

/// Packs an event into a row. Returns `None` if the event could not be restored from the row.
/// `running` is the likely index in `table` of the thread that the CPU is running.
#[inline(always)]
fn pack(
    record: &Record,
    payload: &[u8],
    at: CommonOffsets,
    running: &mut u16,
    cache: &mut Cache,
    table: &mut Vec<ThreadBytes>,
) -> Option<Row> {
    let Record { ts, cpu, tid, .. } = *record;
    let value = u32::from_le_bytes(*payload.get(at.value as usize..)?.first_chunk()?);
    let thread_at = |offset: u32| payload.get(offset as usize..)?.first_chunk();
    let first = thread_at(at.thread)?;
    let Some(next) = at.next else {
        let flags = at.flags.map_or(Some(&0), |at| payload.get(at as usize))?;
        let bits = Row::waking_bits(value, *flags)?;
        if table.get(usize::from(*running)).is_none_or(|it| it.tid() != tid) {
            *running = add_thread(&ThreadBytes::new(Comm::default(), tid, 0).to_bytes(), table)?;
        }
        return Some(Row::new(ts, cpu, *running, cache.place_of(first, cpu, table)?, bits));
    };
    let bits = Row::switch_bits(value).filter(|_| ThreadBytes::from(first).tid() == tid)?;
    let prev = if is_at(*running, first, table) { *running } else { add_thread(first, table)? };
    *running = cache.place_of(thread_at(next)?, cpu, table)?;
    Some(Row::new(ts, cpu, prev, *running, bits))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::event::read_all;
    use crate::source::file;

    /// Returns every field of every event.
    fn fields(batch: &Batch) -> Vec<String> {
        let of_record = |record: &Record| {
            let event = batch.event(record);
            let values = event.schema.fields.iter().map(|it| event.schema.value(it, event.payload));
            let flags = event.schema.flags_offset.filter(|_| event.schema.name != "sched_switch");
            let flags = flags.map(|at| event.payload[at as usize]);
            let Record { ts, tid, cpu, schema, .. } = record;
            format!("{ts} {tid} {cpu} {schema} {flags:?} {:?}", Vec::from_iter(values))
        };
        batch.records.iter().map(of_record).collect()
    }

    #[test]
    fn every_event_comes_back_whatever_its_layout_and_most_take_a_row() {
        let captures = ["pressure-6.12", "edges-6.1", "overrun-6.12", "arm32-6.1"];
        let captures = captures.map(|name| format!("captures/{name}"));
        let others = ["perfetto-v56.pftrace", "server.pftrace"].map(String::from);
        for name in captures.into_iter().chain(others) {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(&name);
            let (mut packer, mut out) = (Packer::default(), Batch::default());
            let (mut scheduling, mut in_rows) = (0, 0);
            read_all(&mut *file::open(&path, &Default::default()).unwrap().replay, |batch| {
                let packed = packer.pack(batch);
                packed.unpack(&mut out);
                assert!(fields(&out) == fields(batch), "{name}");
                assert_eq!((&out.side_events, out.until), (&batch.side_events, batch.until));
                let names = batch.records.iter().map(|it| &*batch.event(it).schema.name);
                scheduling +=
                    names.filter(|it| ["sched_switch", "sched_waking"].contains(it)).count();
                in_rows += packed.rows.list.len();
            });
            assert!(in_rows > scheduling / 4 * 3, "{name}: {in_rows} of {scheduling}");
        }
    }
}
