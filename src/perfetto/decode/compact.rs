//! Switches and wakings, compact or not, laid out much as a kernel would.

use super::bundle::{Bundle, repeated};
use super::events::Events;
use super::full_event::FullEvent;
use crate::event::{Batch, NO_TID, Record, Schemas, SideEvent};
use crate::ftrace::{Comm, Field, Kind, Place, u32_at};
use crate::perfetto::number;
use crate::perfetto::wire::{self, Malformed, Wire, uneven_varint, varint};

/// Marks a record whose thread `infer` has yet to fill in.
const INFER: i32 = i32::MIN;

/// The size of a thread in a payload: its name, id and priority.
const THREAD: usize = 24;
const TID: usize = 16;
const PRIO: usize = 20;
/// The payload of a switch holds the previous thread, the next thread, and then the state.
const STATE: usize = 2 * THREAD;
const SWITCH_LEN: usize = STATE + 4;
/// The payload of a waking holds the thread, its target CPU, and then the common flags.
const TARGET: usize = THREAD;
const FLAGS: usize = THREAD + 4;
const WAKING_LEN: usize = FLAGS + 4;

/// For each field: its name, its number in the full message, and its offset in the payload.
type Slots = &'static [(&'static str, u32, usize)];
const SWITCH: Slots = &[
    ("prev_comm", 1, 0),
    ("prev_pid", 2, TID),
    ("prev_prio", 3, PRIO),
    ("prev_state", 4, STATE),
    ("next_comm", 5, THREAD),
    ("next_pid", 6, THREAD + TID),
    ("next_prio", 7, THREAD + PRIO),
];
const WAKING: Slots =
    &[("comm", 1, 0), ("pid", 2, TID), ("prio", 3, PRIO), ("target_cpu", 5, TARGET)];
/// The field number of a waking's `success`, whose value is always 1.
const SUCCESS: u32 = 4;

#[derive(Clone, Default)]
pub struct Sched {
    switch: Option<u16>,
    waking: Option<u16>,
    /// The thread that is running on each CPU.
    running: Vec<Option<[u8; THREAD]>>,
    names: Vec<Comm>,
}

impl Sched {
    fn schema(&mut self, event: u32, events: &mut Events) -> u16 {
        let (known, slots) = match event {
            number::SCHED_SWITCH => (&mut self.switch, SWITCH),
            _ => (&mut self.waking, WAKING),
        };
        *known.get_or_insert_with(|| {
            let mut schema = events.empty_schema(event);
            schema.flags_offset = (event == number::SCHED_WAKING).then_some(FLAGS as u32);
            schema.fields.extend(slots.iter().map(|&(name, _, offset)| {
                let (size, kind) =
                    if name.ends_with("comm") { (16, Kind::Text) } else { (4, Kind::Int) };
                Field {
                    name: name.to_owned(),
                    offset: offset as u32,
                    size,
                    signed: true,
                    place: Place::Fixed,
                    kind,
                }
            }));
            events.add_schema(schema)
        })
    }

    pub fn decode_compact(
        &mut self,
        bundle: &Bundle,
        events: &mut Events,
        out: &mut Batch,
    ) -> Result<(), Malformed> {
        self.names.clear();
        for name in repeated(bundle.compact, number::INTERN_TABLE) {
            self.names.push(Comm::new(name?));
        }
        let record = Record { ts: 0, offset: 0, len: 0, tid: INFER, cpu: bundle.cpu, schema: 0 };

        let columns = bundle.columns(number::SWITCH_COLUMNS);
        let [times, mut states, mut tids, mut prios, mut names] =
            columns.each_ref().map(|column| &**column);
        if !times.is_empty() {
            let schema = self.schema(number::SCHED_SWITCH, events);
            add_rows::<SWITCH_LEN>(times, Record { schema, ..record }, out, |payload| {
                self.put_thread(&mut payload[THREAD..], &mut names, &mut tids, &mut prios)?;
                put_word(payload, STATE, varint(&mut states)?);
                Ok(())
            })?;
        }

        let columns = bundle.columns(number::WAKING_COLUMNS);
        let [times, mut tids, mut targets, mut prios, mut names, mut flags] =
            columns.each_ref().map(|column| &**column);
        if !times.is_empty() {
            let schema = self.schema(number::SCHED_WAKING, events);
            add_rows::<WAKING_LEN>(times, Record { schema, ..record }, out, |payload| {
                self.put_thread(payload, &mut names, &mut tids, &mut prios)?;
                put_word(payload, TARGET, varint(&mut targets)?);
                // Older recorders have no such column.
                put_word(payload, FLAGS, varint(&mut flags).unwrap_or(0));
                Ok(())
            })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn put_thread(
        &self,
        to: &mut [u8],
        names: &mut &[u8],
        tids: &mut &[u8],
        prios: &mut &[u8],
    ) -> Result<(), Malformed> {
        let name = self.names.get(varint(names)? as usize).ok_or(Malformed)?;
        to[..TID].copy_from_slice(&name.0);
        put_word(to, TID, uneven_varint(tids)?);
        put_word(to, PRIO, varint(prios)?);
        Ok(())
    }

    /// Decodes a switch or waking that is in its full form. Returns false for any other event, and
    /// for one with fields that the compact layouts lack.
    pub fn decode_full(
        &mut self,
        full: &FullEvent,
        events: &mut Events,
        out: &mut Batch,
    ) -> Result<bool, Malformed> {
        let &FullEvent { mut record, flags, number: event, body } = full;
        let (slots, len) = match event {
            number::SCHED_SWITCH => (SWITCH, SWITCH_LEN),
            number::SCHED_WAKING => (WAKING, WAKING_LEN),
            _ => return Ok(false),
        };
        let payload = out.payloads.spare(len);
        payload.fill(0);
        if event == number::SCHED_WAKING {
            put_word(payload, FLAGS, flags.into());
        }
        for field in wire::fields(body) {
            let (number, value) = field?;
            match (slots.iter().find(|slot| slot.1 == number), value) {
                (Some(&(name, _, at)), Wire::Bytes(text)) if name.ends_with("comm") => {
                    payload[at..at + TID].copy_from_slice(&Comm::new(text).0);
                }
                (Some(&(_, _, at)), Wire::Int(value)) => put_word(payload, at, value),
                (None, _) if number == SUCCESS => {}
                _ => return Ok(false),
            }
        }
        record.schema = self.schema(event, events);
        commit(out, record, len);
        Ok(true)
    }

    /// Fills in the thread of each compact event, which is the thread that its CPU last switched
    /// to.
    pub fn infer(&mut self, batch: &mut Batch) {
        let Batch { records, payloads, side_events, schemas, .. } = batch;
        let losses = side_events.iter().filter_map(|(ts, side_event)| match side_event {
            SideEvent::Loss(loss) => Some((*ts, Some(usize::from(loss.cpu)))),
            _ => None,
        });
        let mut rest = &mut records[..];
        for (ts, lost_on) in losses.chain([(u64::MAX, None)]) {
            let before;
            (before, rest) = rest.split_at_mut(rest.partition_point(|record| record.ts <= ts));
            for record in before {
                self.infer_one(payloads.get_mut(record), record, schemas);
            }
            if let Some(running) = lost_on.and_then(|cpu| self.running.get_mut(cpu)) {
                *running = None;
            }
        }
    }

    #[inline(always)]
    fn infer_one(&mut self, payload: &mut [u8], record: &mut Record, schemas: &Schemas) {
        const UNKNOWN: [u8; THREAD] = *b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\xff\xff\xff\xff\0\0\0\0";
        let cpu = usize::from(record.cpu);
        if cpu >= self.running.len() {
            self.running.resize(cpu + 1, None);
        }
        let running = &mut self.running[cpu];
        let is_switch = Some(record.schema) == self.switch;
        if record.tid == INFER {
            record.tid = running.map_or(NO_TID, |thread| u32_at(&thread, TID as u32) as i32);
            if is_switch {
                payload[..THREAD].copy_from_slice(&running.unwrap_or(UNKNOWN));
            }
        } else if let Some(thread) = running
            && u32_at(thread, TID as u32) as i32 != record.tid
            && schemas[usize::from(record.schema)].name == "sched_process_exec"
        {
            // A thread that calls `execve` goes on under its process's id.
            put_word(thread, TID, record.tid as u64);
        }
        if is_switch {
            *running = payload[THREAD..].first_chunk().copied();
        }
    }
}

/// Adds a copy of `record` for each entry in a column of time deltas, and calls `fill` to write its
/// payload. After an error, the records that were already added are valid.
#[inline(always)]
fn add_rows<const LEN: usize>(
    mut times: &[u8],
    mut record: Record,
    out: &mut Batch,
    mut fill: impl FnMut(&mut [u8; LEN]) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    let Batch { records, payloads, .. } = out;
    let first = records.len();
    (record.offset, record.len) = (payloads.used() as u32, LEN as u32);
    let (room, _) = payloads.spare(wire::count_varints(times) * LEN).as_chunks_mut();
    let added = room.iter_mut().try_for_each(|payload| {
        record.ts = record.ts.wrapping_add(uneven_varint(&mut times)?);
        fill(payload)?;
        records.push(record);
        record.offset += record.len;
        Ok(())
    });
    payloads.commit((records.len() - first) * LEN);
    if times.is_empty() { added } else { Err(Malformed) }
}

#[inline(always)]
fn put_word(payload: &mut [u8], at: usize, value: u64) {
    payload[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
}

#[inline(always)]
fn commit(out: &mut Batch, record: Record, len: usize) {
    out.records.push(Record { offset: out.payloads.commit(len), len: len as u32, ..record });
}
