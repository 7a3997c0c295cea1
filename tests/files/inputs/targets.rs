//! One target for each parser: what to do with any bytes, and good inputs to start from.

use std::fs;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tracetop::internals::ftrace::{format, tables};
use tracetop::internals::perfetto::decode::{Packet, next_packet};
use tracetop::internals::perfetto::encode::{Encoder, FileWriter};
use tracetop::internals::perfetto::wire::{put_bytes, put_int};

use super::pipeline::{each_batch, exercise, open, record};
use super::synthetic::{Format, PAGE_SIZE, Trace, known_layouts};
use super::trace_dat::{Buffer, Extras, text_option, time_shift};
use super::trace_dat::{version_6, version_7, version_7_with, zstd};
use super::{packing, print_fmt, stacks, symbols, text, track_events};

pub struct Target {
    /// Returns whether the input could be opened.
    pub run: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const FORMAT_FILE: Target = Target { run: run_format_file, seeds: format_file_seeds };
pub const PRINT_FMT: Target = Target { run: print_fmt::run, seeds: print_fmt::seeds };
pub const PAGES: Target = Target { run: run_pages, seeds: page_seeds };
pub const TRACE_DAT: Target = Target { run: exercise, seeds: trace_dat_seeds };
pub const PERFETTO: Target = Target { run: exercise, seeds: perfetto_seeds };
pub const HPROF: Target = Target { run: exercise, seeds: hprof_seeds };
pub const SMAPS: Target = Target { run: exercise, seeds: || vec![SMAPS_TEXT.into()] };
pub const TEXT: Target = Target { run: exercise, seeds: text::seeds };
pub const PACKED: Target = Target { run: exercise, seeds: packing::seeds };
pub const SYMBOLS: Target = Target { run: symbols::run, seeds: symbols::seeds };
pub const STACKS: Target = Target { run: exercise, seeds: stacks::seeds };
pub const TRACK_EVENTS: Target = Target { run: exercise, seeds: track_events::seeds };

pub const SMAPS_TEXT: &str = "1000-3000 r-xp 00000000 fe:01 77   /lib/a b.so (deleted)
Size: 8 kB\nRss: 7 kB\nPss: 5 kB\nShared_Clean: 3 kB\nShared_Dirty: 1 kB\nPrivate_Clean: 2 kB
Private_Dirty: 1 kB\nSwap: 0 kB\nVmFlags: rd ex
3000-4000 rw-p 00000000 00:00 0\nSize: 4 kB\nRss: 4 kB\nPss: 4 kB\nPrivate_Dirty: 4 kB\nSwap: 0 kB
7f00000000-7f00100000 rw-p 00000000 00:00 0   [anon:dalvik-main space]
Name: [anon:dalvik-main space]\nSize: 1024 kB\nRss: 64 kB\nPss: 60 kB\nPrivate_Dirty: 56 kB
Swap: 16 kB
";

/// Every layout in `formats/`, and no events.
static KNOWN: LazyLock<Trace> = LazyLock::new(|| {
    let mut trace = Trace::default();
    known_layouts().iter().for_each(|layout| _ = trace.layout(layout));
    trace
});

/// Values that take the event's usual path through the model. Steps 0 and 1 make a pair.
pub fn usual_values(format: &Format, step: usize) -> Value {
    let texts = ["B|7|draw 1", "E|7", "S|7|load|3", "F|7|load|3", "C|7|gpu_util|5"];
    let value = |name: &str, is_text| match name {
        "buf" => json!(texts[step % texts.len()]),
        _ if is_text => json!("gpu_util"),
        "type" | "trace_type" if format.name != "mm_event_record" => json!(b"BEC"[step % 3]),
        "flag" => json!(1 << (step % 3)),
        "trace_begin" => json!(1 - step % 2),
        _ => json!(7 + step / 2),
    };
    format.fields.iter().map(|it| (it.name.clone(), value(&it.name, it.is_text))).collect()
}

/// A few events of each of `layouts`, on two CPUs, and then a loss.
pub fn usual_trace(mut trace: Trace, ids: impl IntoIterator<Item = u16>) -> Trace {
    let mut ts = 1_000_000;
    for (id, step) in ids.into_iter().flat_map(|id| (0..5).map(move |step| (id, step))) {
        ts += 1_000;
        let values = usual_values(&trace.formats[usize::from(id) - 1], step);
        trace.event(id, (step / 2 % 2, ts, 7), values);
    }
    trace.lose(0, ts + 1_000, 3);
    trace
}

/// Small traces that hold every known layout between them.
fn small_traces() -> Vec<Trace> {
    let trace = |layouts: &[String]| {
        let mut trace = Trace::default();
        let ids: Vec<_> = layouts.iter().map(|layout| trace.layout(layout)).collect();
        usual_trace(trace, ids)
    };
    known_layouts().chunks(4).map(trace).collect()
}

/// The input is a group, a format file and a payload, with a NUL after each of the first two.
fn run_format_file(input: &[u8]) -> bool {
    let mut parts = input.splitn(3, |&byte| byte == 0);
    let [group, text, payload] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let _ = (format::parse_header_page(text), tables::printk_formats(text), tables::by_tid(text));
    let _ = tables::lost_events(text);
    let Ok(id) = format::id(text) else { return false };
    let mut trace = Trace::default();
    let payload = [&id.to_le_bytes(), &payload[..payload.len().min(1000)]].concat();
    (1..4).for_each(|ts| trace.record(0, ts, &payload));
    let group = String::from_utf8_lossy(group).into();
    let format = Format { group, name: String::new(), text: text.into(), fields: Vec::new() };
    exercise(&version_6(&[format], &trace.streams()))
}

fn format_file_seeds() -> Vec<Vec<u8>> {
    let seed = |(id, format): (u16, &Format)| {
        let payload = KNOWN.payload(id, 7, &usual_values(format, 0));
        [format.group.as_bytes(), &format.text, &payload[2..]].join(&0)
    };
    (1..).zip(&KNOWN.formats).map(seed).collect()
}

/// The input's pages go to two CPUs in turn.
fn run_pages(input: &[u8]) -> bool {
    let stream = |cpu| input.chunks(PAGE_SIZE).skip(cpu).step_by(2).collect::<Vec<_>>().concat();
    exercise(&version_6(&KNOWN.formats, &[stream(0), stream(1)]))
}

fn page_seeds() -> Vec<Vec<u8>> {
    let ids: Vec<_> = (1..=KNOWN.formats.len() as u16).collect();
    let seed = |ids: &[u16]| usual_trace(KNOWN.clone(), ids.to_vec()).streams().concat();
    ids.chunks(6).map(seed).collect()
}

fn trace_dat_seeds() -> Vec<Vec<u8>> {
    let codecs = [None, Some("none"), Some("zlib"), Some("zstd")].into_iter().cycle();
    let seed = |(trace, codec): (Trace, _)| match codec {
        None => version_6(&trace.formats, &trace.streams()),
        Some(codec) => version_7(&trace.formats, &trace.streams(), codec),
    };
    small_traces().into_iter().zip(codecs).map(seed).chain([two_buffers()]).collect()
}

/// With every option that changes times.
fn two_buffers() -> Vec<u8> {
    let trace = &small_traces()[0];
    let buffers =
        ["", "second"].map(|name| Buffer { name, clock: "boot", streams: trace.streams() });
    let options = vec![
        text_option(1, "0x10"),
        text_option(7, "-5"),
        time_shift(true, &[&[[5, 9, 1, 0], [2_000_000, 70, 1, 0]], &[[5, 3, 1, 0]]]),
        text_option(2, "CPU: 0\noverrun: 0\nnow ts: 1.5"),
        text_option(2, "\nBuffer: second\n"),
        text_option(2, "CPU: 0\noverrun: 0\nnow ts: 1.6"),
    ];
    let extras = Extras { options, kallsyms: "1 t a\n99 t b".into(), ..Extras::default() };
    version_7_with(&trace.formats, &buffers, "zlib", &extras)
}

fn perfetto_seeds() -> Vec<Vec<u8>> {
    let traces = small_traces().into_iter().map(|it| version_6(&it.formats, &it.streams()));
    let mut seeds: Vec<_> =
        traces.chain([SMAPS_TEXT.into()]).map(|it| plain_recording(&it)).collect();
    let mut in_zstd = Vec::new();
    put_bytes(&mut in_zstd, 133, &zstd(&seeds[0]));
    seeds.push(framed(&in_zstd));
    seeds.push(record(&mut open(SMAPS_TEXT.as_bytes()).unwrap()));
    seeds.push(inflated(&record(&mut open(&hprof_seeds()[0]).unwrap())).concat());
    let theirs = inflated(&fs::read(crate::in_project("tests/data/perfetto-v56.pftrace")).unwrap());
    let theirs: Vec<_> = theirs.into_iter().filter(|packet| packet.len() < 8192).collect();
    seeds.extend(theirs.chunks(2).map(<[_]>::concat));
    let of_server = inflated(&fs::read(crate::in_project("tests/data/server.pftrace")).unwrap());
    seeds.push(of_server[..of_server.len().min(12)].concat());
    seeds
}

/// With nothing compressed, so that a change to one byte reaches the decoder.
fn plain_recording(source: &[u8]) -> Vec<u8> {
    let mut encoder = Encoder::default();
    each_batch(&mut open(source).unwrap(), |batch| encoder.add(batch));
    let mut recording = Vec::new();
    FileWriter::new(&mut recording, None, false).unwrap();
    [recording, encoder.take().packets].concat()
}

/// A trace of one packet.
pub fn framed(packet: &[u8]) -> Vec<u8> {
    let mut trace = Vec::new();
    put_bytes(&mut trace, 1, packet);
    trace
}

/// Each packet that holds data, as a trace of its own.
pub fn inflated(mut trace: &[u8]) -> Vec<Vec<u8>> {
    let mut packets = Vec::new();
    while let Some(outer) = next_packet(&mut trace) {
        let keep = |packet: &Packet| {
            if let Some((kind, data)) = packet.data {
                let mut bytes = Vec::new();
                put_int(&mut bytes, 8, packet.ts);
                put_bytes(&mut bytes, kind, data);
                packets.push(framed(&bytes));
            }
            Ok(())
        };
        Packet::each(outer.unwrap(), keep).unwrap();
    }
    packets
}

fn hprof_seeds() -> Vec<Vec<u8>> {
    let files = ["tests/data/leak-before.hprof", "tests/data/leak-after.hprof"];
    files.map(|file| fs::read(crate::in_project(file)).unwrap()).into()
}
