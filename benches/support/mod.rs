//! A made-up machine whose scheduler writes real ring-buffer pages.

#![allow(dead_code, reason = "each program uses its own part")]

use std::fs;
use std::path::Path;

use tempfile::NamedTempFile;
use tracetop::internals::event::{Batch, Replay};
use tracetop::internals::ftrace::{Schema, format};
use tracetop::internals::perfetto::encode::{FileWriter, Written};
use tracetop::internals::session::Chunker;
use tracetop::internals::source::file;

pub const PAGE: usize = 4096;
const HEADER_PAGE: &str =
    "field: local_t commit; offset:8; size:8;\nfield: char data; offset:16; size:4080;\n";
const EVENTS: [(&str, &str); 2] = [
    ("sched_switch", include_str!("../../formats/sched/sched_switch/format")),
    ("sched_waking", include_str!("../../formats/sched/sched_waking/format")),
];

pub struct Machine {
    pub cpus: u32,
    pub processes: u32,
    /// On each CPU.
    pub switches: u32,
    /// The mean time between two events on a CPU.
    pub gap_ns: u32,
}

fn payload(id: u16, schema: &Schema, tid: u32, values: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0; (schema.min_len() as usize).next_multiple_of(4)];
    bytes[..2].copy_from_slice(&id.to_le_bytes());
    bytes[4..8].copy_from_slice(&tid.to_le_bytes());
    for (name, value) in values {
        bytes[schema.field(name).unwrap().offset as usize..][..value.len()].copy_from_slice(value);
    }
    bytes
}

impl Machine {
    /// Each CPU wakes a process and then switches to it, or now and then idles.
    pub fn pages(&self, cpu: u32) -> Vec<u8> {
        let [switch, waking] = EVENTS.map(|(_, text)| {
            (format::id(text.as_bytes()).unwrap(), format::parse("sched", text.as_bytes()).unwrap())
        });
        let mut seed = u64::from(cpu) + 1;
        let mut random = |below: u32| {
            seed = seed
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            (seed >> 33) as u32 % below
        };
        let (mut pages, mut ts, mut prev) = (Vec::new(), 1_000_000_000u64, 0);
        for left in (0..self.switches).rev() {
            // It ends idle, as it starts, so that no switch is missing where copies of it meet.
            let is_idle = left == 0 || prev > 0 && random(self.cpus + 1) < cpu * 5 % self.cpus + 1;
            let next = if is_idle {
                0
            } else {
                100 + random(self.processes.div_ceil(self.cpus)) * self.cpus + cpu
            };
            let [from, to] = [prev, next].map(|tid| format!("worker-{tid}"));
            let (prev_pid, next_pid) = (u32::to_le_bytes(prev), next.to_le_bytes());
            let woken = [("comm", to.as_bytes()), ("pid", &next_pid)];
            let switched = [
                ("prev_comm", from.as_bytes()),
                ("prev_pid", &prev_pid),
                ("prev_state", &[1]),
                ("next_comm", to.as_bytes()),
                ("next_pid", &next_pid),
            ];
            for payload in [
                payload(waking.0, &waking.1, prev, &woken),
                payload(switch.0, &switch.1, prev, &switched),
            ] {
                let delta = 1 + random(2 * self.gap_ns);
                append(&mut pages, ts, delta, &payload);
                ts += u64::from(delta);
            }
            prev = next;
        }
        pages
    }

    pub fn write_capture(&self, folder: &Path) {
        let put = |name: String, bytes: &[u8]| {
            fs::create_dir_all(folder.join(&name).parent().unwrap()).unwrap();
            fs::write(folder.join(name), bytes).unwrap();
        };
        put("events/header_page".into(), HEADER_PAGE.as_bytes());
        EVENTS
            .iter()
            .for_each(|(name, text)| put(format!("events/sched/{name}/format"), text.as_bytes()));
        (0..self.cpus)
            .for_each(|cpu| put(format!("per_cpu/cpu{cpu}/trace_pipe_raw"), &self.pages(cpu)));
    }

    pub fn saved(&self) -> file::Saved {
        let folder = tempfile::tempdir().unwrap();
        self.write_capture(folder.path());
        file::open(folder.path(), &Default::default()).unwrap()
    }
}

/// `ts` is the time of the event before.
fn append(pages: &mut Vec<u8>, ts: u64, delta: u32, payload: &[u8]) {
    let used = |page: &[u8]| usize::from(u16::from_le_bytes([page[8], page[9]]));
    if pages.last_chunk::<PAGE>().is_none_or(|page| 16 + used(page) + 4 + payload.len() > PAGE) {
        pages.extend(ts.to_le_bytes());
        pages.resize(pages.len().next_multiple_of(PAGE), 0);
    }
    let page = pages.last_chunk_mut::<PAGE>().unwrap();
    let (at, record) = (
        used(page),
        [&((delta << 5) | (payload.len() as u32 / 4)).to_le_bytes(), payload].concat(),
    );
    page[16 + at..][..record.len()].copy_from_slice(&record);
    page[8..10].copy_from_slice(&((at + record.len()) as u16).to_le_bytes());
}

pub fn batches(replay: &dyn Replay) -> Vec<Batch> {
    let (mut replay, mut batch) = (replay.fork(), Batch::default());
    std::iter::from_fn(|| replay.next(&mut batch).then(|| batch.clone())).collect()
}

/// 200 threads on 8 busy CPUs, at 400,000 events a second. Returns how many events it holds.
pub fn long_recording(is_enough: impl Fn(&Written) -> bool) -> (NamedTempFile, u64) {
    let recording = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let machine = Machine { cpus: 8, processes: 200, switches: 20_000, gap_ns: 20_000 };
    let mut lap = batches(&*machine.saved().replay);
    let lap_ns = lap[lap.len() - 1].until - lap[0].start().unwrap() + 1;
    let mut chunker = Chunker::new(None);
    let mut writer = FileWriter::new(recording.as_file(), None, false).unwrap();
    while !is_enough(&writer.written) {
        for batch in &mut lap {
            for chunk in chunker.add(batch) {
                writer.write(&chunk).unwrap();
            }
            batch.records.iter_mut().for_each(|record| record.ts += lap_ns);
            batch.until += lap_ns;
        }
    }
    let Written { bytes, events, .. } = writer.written;
    println!("{bytes} bytes, {events} events");
    drop(writer);
    (recording, events)
}
