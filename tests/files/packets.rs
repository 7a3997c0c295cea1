//! The forms that Perfetto's own recorder may give a trace.

use serde_json::{Value, json};
use tracetop::internals::perfetto::wire::{put_bytes, put_int};

use crate::common::report;
use crate::inputs::synthetic::{Trace, format_text};
use crate::inputs::targets::framed;
use crate::inputs::trace_dat::{zlib, zstd};
use crate::support::*;
use crate::tools::perfetto_sql;

pub const DEFLATED: u32 = 50;
const ZSTD: u32 = 133;

pub fn field(number: u32, bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    put_bytes(&mut out, number, bytes);
    out
}

pub fn int(number: u32, value: i64) -> Vec<u8> {
    let mut out = Vec::new();
    put_int(&mut out, number, value as u64);
    out
}

/// A trace of one event, on CPU 0.
pub fn one_event(ts: i64, number: u32, body: &[u8]) -> Vec<u8> {
    let event = [int(1, ts), int(2, 7), field(number, body)].concat();
    framed(&field(1, &[int(1, 0), field(2, &event)].concat()))
}

fn marker(cpu: u32, ts: u64, text: &str) -> Vec<u8> {
    let event = format!("event {{ timestamp: {ts} pid: 7 print {{ buf: '{text}' }} }}");
    from_text(&format!("packet {{ ftrace_events {{ cpu: {cpu} {event} }} }}"))
}

fn assert_one_slice(trace: &[u8]) -> Value {
    let figures = lasting_report(&Scratch::holding(trace));
    assert_holds(&figures["markers"], &json!([{"name": "draw", "count": 1, "total_ns": 250}]));
    figures
}

#[test]
fn packets_may_be_compressed_and_out_of_order() {
    let (begin, end) = (marker(0, 1000, "B|7|draw"), marker(1, 1250, "E|7"));
    let backwards = [&end[..], &begin].concat();
    assert_one_slice(&backwards);
    assert_one_slice(&framed(&field(DEFLATED, &zlib(&backwards))));
    assert_one_slice(&framed(&field(ZSTD, &zstd(&backwards))));
    assert_one_slice(
        &[field(ZSTD, &zstd(&end)), field(DEFLATED, &zlib(&begin))].map(|it| framed(&it)).concat(),
    );
}

#[test]
fn a_long_trace_written_backwards_plays_forwards() {
    let packets = (1..=10_000).rev().map(|ts| one_event(ts, 3, &field(2, b"text")));
    let times: Vec<_> = events(&Scratch::holding(packets.collect::<Vec<_>>().concat()));
    assert!(times.iter().map(|event| number(&event["ts"])).eq(1..=10_000));
}

#[test]
fn unknown_packets_are_counted_and_a_bad_one_spoils_no_other() {
    let (begin, end) = (marker(0, 1000, "B|7|draw"), marker(0, 1250, "E|7"));
    let unknown = framed(&field(9999, b"\xff\xff"));
    let figures = assert_one_slice(&[&unknown[..], &begin, &unknown, &end].concat());
    assert_holds(&figures, &json!({"events": {"unknown_packets": 2}}));
    assert!(warns(&figures, "2 packets of a kind that is newer than tracetop (field 9999)"));

    let nested = field(DEFLATED, &zlib(&framed(&field(DEFLATED, &zlib(&begin)))));
    let bad_packets = [
        (field(1, b"\xff"), "malformed"),
        (field(DEFLATED, b"junk"), "corrupt"),
        (nested, "nested"),
    ];
    for (bad, cause) in bad_packets {
        let between = report(&Scratch::holding([&begin[..], &framed(&bad), &end].concat()));
        assert_holds(
            &between,
            &json!({"markers": [], "gaps": [{"start_ns": 1000, "end_ns": 1250}]}),
        );
        let figures = assert_one_slice(&[&framed(&bad)[..], &begin, &end].concat());
        assert!(figures["warnings"][0].as_str().unwrap().contains(cause), "{figures}");
    }
}

#[test]
fn the_packets_after_several_bad_ones_are_read() {
    let bad = [field(1, b"\xff"), field(DEFLATED, b"junk")].map(|it| framed(&it)).concat();
    assert_one_slice(
        &[bad.repeat(3), marker(0, 1000, "B|7|draw"), marker(0, 1250, "E|7")].concat(),
    );
}

#[test]
fn compressed_packets_may_have_several_frames_and_padding() {
    let (begin, end) = (marker(0, 1000, "B|7|draw"), marker(0, 1250, "E|7"));
    assert_one_slice(&framed(&field(ZSTD, &[zstd(&begin), zstd(&end), vec![0; 9]].concat())));
    assert_one_slice(&framed(&field(
        DEFLATED,
        &[zlib(&[begin, end].concat()), vec![0; 9]].concat(),
    )));
}

#[test]
fn packets_that_were_added_to_a_recording_are_named_too() {
    let source = Scratch::holding([marker(0, 1000, "B|7|draw"), marker(0, 1250, "E|7")].concat());
    let recording = std::fs::read(&*Scratch::recording_of(&source)).unwrap();
    let sample = framed(&[int(8, 1100), field(38, &int(2, 7))].concat());
    let bytes = [recording, sample.clone(), framed(&field(DEFLATED, &zlib(&sample)))].concat();
    const WARNING: &str = "2 battery packets were not read";
    assert!(warns(&assert_one_slice(&bytes), WARNING));

    let mut piped = std::process::Command::new("sh");
    piped.args(["-c", r#"cat "$1" | "$0" report -"#, crate::common::TRACETOP]);
    assert!(stderr(&piped.arg(&*Scratch::holding(bytes)).output().unwrap()).contains(WARNING));
}

fn both_generic_forms() -> Scratch {
    let old_fields = [
        [field(1, b"who"), field(3, b"me")],
        [field(1, b"delta"), int(4, -5)],
        [field(1, b"big"), int(5, -1)],
    ];
    let old_fields = old_fields.map(|parts| field(2, &parts.concat())).concat();
    let old = one_event(10, 327, &[field(1, b"elder"), old_fields].concat());
    let new = one_event(20, 65536, &[field(1, b"me"), int(2, -5), int(3, -1)].concat());
    let descriptor = from_text(
        "packet { ftrace_events { cpu: 0 generic_event_descriptors {
            field_id: 65536 group_name: 'acme' event_descriptor { name: 'newer'
                field { name: 'who' number: 1 type: 9 }
                field { name: 'delta' number: 2 type: 3 }
                field { name: 'big' number: 3 type: 4 } } } } }",
    );
    Scratch::holding([old, new, descriptor].concat())
}

#[test]
fn both_generic_forms_give_their_fields() {
    let fields = json!({"who": "me", "delta": -5, "big": u64::MAX});
    let wanted = json!([
        {"ts": 10, "event": "generic/elder", "fields": fields},
        {"ts": 20, "event": "acme/newer", "fields": fields},
    ]);
    let trace = both_generic_forms();
    assert_holds(&events(&trace).into(), &wanted);
    assert_holds(&events(&Scratch::recording_of(&trace)).into(), &wanted);
}

#[test]
#[ignore = "needs node"]
fn perfetto_takes_those_for_its_generic_forms_too() {
    let sql = "select name, extract_arg(arg_set_id, 'who'), extract_arg(arg_set_id, 'delta')
               from ftrace_event";
    assert_eq!(perfetto_sql(&both_generic_forms(), sql), ["elder,me,-5", "newer,me,-5"]);
}

/// Two events that have no message, the second too wide for the newer generic form.
pub fn unlisted_events() -> Trace {
    let mut trace = Trace::default();
    let narrow = [("s64 delta", 8), ("__data_loc char[] who", 4), ("u16 pair[2]", 4)];
    let narrow = trace.format("acme", &format_text("narrow", &narrow));
    trace.event(narrow, (0, 10, 7), json!({"delta": -5, "who": "me", "pair": 0x2_0001}));
    let declarations: Vec<_> = (0..40).map(|n| format!("int f{n}")).collect();
    let wide: Vec<_> = declarations.iter().map(|it| (it.as_str(), 4)).collect();
    let wide = trace.format("acme", &format_text("wide", &wide));
    trace.event(wide, (0, 20, 7), json!({"f0": 1, "f39": -39}));
    trace
}

#[test]
fn an_event_with_no_message_is_recorded_whole() {
    let source = Scratch::of(&unlisted_events());
    let replayed = events(&Scratch::recording_of(&source));
    assert_eq!(replayed, events(&source));
    let wanted = json!([
        {"event": "acme/narrow", "fields": {"delta": -5, "who": "me", "pair": [1, 2]}},
        {"event": "acme/wide", "fields": {"f0": 1, "f20": 0, "f39": -39}},
    ]);
    assert_holds(&replayed.into(), &wanted);
}

#[test]
fn compact_events_get_their_thread_from_the_switch_before() {
    let trace = from_text(
        "packet { ftrace_events { cpu: 1 compact_sched {
            intern_table: ['a', 'b']
            switch_timestamp: [100, 50] switch_prev_state: [0, 1] switch_next_pid: [5, 6]
            switch_next_prio: [120, 99] switch_next_comm_index: [0, 1]
            waking_timestamp: [90, 30] waking_pid: [5, 6] waking_target_cpu: [1, 1]
            waking_prio: [120, 99] waking_comm_index: [0, 1] } } }",
    );
    let wanted = json!([
        {"ts": 90, "tid": null, "fields": {"pid": 5}},
        {"ts": 100, "tid": null, "fields": {"next_pid": 5}},
        {"ts": 120, "tid": 5, "fields": {"comm": "b"}},
        {"ts": 150, "tid": 5, "fields": {"prev_comm": "a", "prev_pid": 5, "next_prio": 99}},
    ]);
    assert_holds(&events(&Scratch::holding(trace)).into(), &wanted);
}

#[test]
fn a_flagged_loss_takes_its_size_from_the_statistics() {
    let flagged =
        "packet { ftrace_events { cpu: 1 lost_events: true event { timestamp: 5 print {} } } }";
    let statistics = "packet { ftrace_stats { phase: 1 cpu_stats { cpu: 1 overrun: 10 } } }
        packet { ftrace_stats { phase: 2 cpu_stats { cpu: 1 overrun: 50 dropped_events: 2 } } }";
    for (rest, lost, is_floor) in [("", 1, true), (statistics, 42, false)] {
        let figures = lasting_report(&Scratch::holding(from_text(&format!("{flagged} {rest}"))));
        assert_holds(&figures["events"], &json!({"lost": lost, "lost_is_floor": is_floor}));
    }
}

#[test]
fn a_newer_recording_format_is_refused() {
    let recording = |version| from_text(&format!("packet {{ tracetop {{ version: {version} }} }}"));
    assert_eq!(report(&Scratch::holding(recording(1)))["events"]["total"], 0);
    let output = run_on(&Scratch::holding(recording(1000)), &["report"]);
    assert!(output.status.code() == Some(1) && stderr(&output).contains("upgrade tracetop"));
}
