//! Frames, from the frame timeline and estimated from markers.

use prost::Message;
use serde_json::{Value, json};
use tracetop::internals::perfetto::proto::frame_timeline_event::{End, SurfaceStart};
use tracetop::internals::perfetto::proto::{FrameTimelineEvent, Trace, TracePacket};

use crate::common::report;
use crate::input_cases::case;
use crate::sched_text::*;
use crate::support::*;
use crate::tools::perfetto_sql;

const MS: u64 = 1_000_000;

/// One layer of a frame of process 5, in ms. It is unfinished with no end.
fn layer(cookie: i64, token: i64, jank: u32, start: u64, end: Option<u64>) -> Vec<TracePacket> {
    let packet = |ms: u64, event: FrameTimelineEvent| TracePacket {
        timestamp: Some(ms * MS),
        frame_timeline_event: Some(event.encode_to_vec()),
        ..Default::default()
    };
    let surface = SurfaceStart {
        cookie: Some(cookie),
        token: Some(token),
        display_frame_token: Some(token + 1000),
        pid: Some(5),
        layer_name: Some(format!("layer {cookie}").into()),
        jank_type: Some(jank),
    };
    let start = packet(
        start,
        FrameTimelineEvent { actual_surface_frame_start: Some(surface), ..Default::default() },
    );
    let frame_end = Some(End { cookie: Some(cookie) });
    let end = end.map(|ms| packet(ms, FrameTimelineEvent { frame_end, ..Default::default() }));
    [start].into_iter().chain(end).collect()
}

/// Its events last from 100 to 500 ms, and hold a frame's markers.
fn with_timeline() -> Scratch {
    let layers = [
        layer(1, 10, 1, 50, Some(55)),
        layer(2, 11, 1, 200, Some(205)),
        layer(3, 11, 64, 200, Some(240)),
        layer(4, 12, 128, 300, Some(310)),
        layer(5, 13, 128 | 16, 320, Some(330)),
        layer(6, 14, 0, 340, Some(345)),
        // A layer that comes after the others have ended.
        layer(7, 14, 1024, 350, Some(375)),
        layer(8, 15, 64, 490, None),
    ];
    let markers = [mark(100 * MS, 5, "B|5|Choreographer#doFrame 9"), mark(500 * MS, 5, "E|5")];
    let frames = Trace { packet: layers.concat() }.encode_to_vec();
    Scratch::holding([from_text(&bundle(0, &markers)), frames].concat())
}

#[test]
fn a_frame_is_one_token_whatever_its_layers_and_does_not_lengthen_the_trace() {
    let wanted = json!({
        "start_ns": 100 * MS, "duration_ns": 400 * MS,
        "frames": [{"pid": 5, "source": "timeline", "count": 6, "janky": 4, "app_deadline_missed": 2, "max_ns": 40 * MS}],
    });
    let figures = lasting_report(&with_timeline());
    assert_holds(&figures, &wanted);
    let worst = json!({"token": 11, "start_ns": 200 * MS, "jank": "app deadline missed"});
    assert_holds(&figures["frames"][0]["worst"][0], &worst);
    assert_holds(
        &figures["frames"][0]["worst"][1],
        &json!({"duration_ns": 35 * MS, "jank": "dropped"}),
    );
    assert_holds(
        &json_of(&with_timeline(), &["report", "--from", "0"])["frames"],
        &wanted["frames"],
    );
}

#[test]
fn only_the_types_that_miss_a_frame_are_jank() {
    let figures = lasting_report(&case("not-jank.pftrace"));
    assert_holds(&figures["frames"], &json!([{"count": 48, "janky": 2}]));

    // The types of Perfetto's `android_is_missed_frame_type`.
    let missed = [2, 4, 8, 16, 32, 64, 1024, 4096];
    for jank in (0..17).map(|bit| 1 << bit).chain([2048 | 128, 8192 | 64]) {
        let packet = layer(1, 10, jank, 100, Some(105));
        let figures = report(&Scratch::holding(Trace { packet }.encode_to_vec()));
        let wanted = u64::from(missed.iter().any(|bit| jank & bit != 0));
        assert_eq!(figures["frames"][0]["janky"], wanted, "{jank}");
    }
}

#[test]
fn frames_count_however_long_after_the_kernels_last_event() {
    let source = case("frames-after-ftrace.pftrace");
    let wanted = json!({
        "duration_ns": 9909 * MS,
        "frames": [{"count": 100, "janky": 10}],
        "gaps": [{"reason": "truncated", "start_ns": 100_010 * MS}],
    });
    assert_holds(&lasting_report(&source), &wanted);
    let later = json_of(&source, &["report", "--from", "4950ms"]);
    assert_holds(&later["frames"], &json!([{"count": 50, "janky": 5}]));
}

#[test]
fn frames_count_long_before_the_kernels_events_and_with_none() {
    const YEAR_MS: u64 = 365 * 86_400_000;
    let starts = (1..).zip([1000, 31_000, 61_000, YEAR_MS]);
    let packet = starts.flat_map(|(n, ms)| layer(n, n, 64, ms, Some(ms + 20))).collect();
    let frames = Trace { packet }.encode_to_vec();
    let process = "packet { timestamp: 1000000000 process_tree { processes { pid: 5 } } }";
    let events = bundle(0, &[mark(90_000 * MS, 5, "B|5|a"), mark(91_000 * MS, 5, "E|5")]);
    for (others, duration_ms) in [(process, 60_020), (&events, 1000)] {
        let figures =
            lasting_report(&Scratch::holding([from_text(others), frames.clone()].concat()));
        let frames = json!([{"count": 4, "janky": 4, "max_ns": 20 * MS}]);
        assert_holds(&figures, &json!({"duration_ns": duration_ms * MS, "frames": frames}));
    }
}

#[test]
fn a_range_has_the_frames_that_begin_in_it_whole() {
    let figures = json_of(&with_timeline(), &["report", "--from", "90ms", "--to", "110ms"]);
    assert_holds(&figures["frames"], &json!([{"count": 1, "janky": 1, "max_ns": 40 * MS}]));
    assert_eq!(
        json_of(&with_timeline(), &["report", "--from", "110ms", "--to", "150ms"])["frames"],
        json!([])
    );
}

#[test]
#[ignore = "needs Perfetto"]
fn perfetto_finds_the_same_frames_in_a_recording() {
    let sql = "select ts, dur, name, jank_type, layer_name from actual_frame_timeline_slice";
    let original = perfetto_sql(&with_timeline(), sql);
    assert_eq!(original.len(), 8);
    assert_eq!(perfetto_sql(&Scratch::recording_of(&with_timeline()), sql), original);
}

/// A slice of process 5, in ms.
fn slice(tid: i32, name: &str, start: u64, end: u64) -> [(u64, String); 2] {
    [(start, mark(start * MS, tid, &format!("B|5|{name}"))), (end, mark(end * MS, tid, "E|5"))]
}

fn of_markers(events: impl IntoIterator<Item = (u64, String)>) -> Scratch {
    let mut events = Vec::from_iter(events);
    events.sort_by_key(|(ms, _)| *ms);
    trace(&[bundle(0, &Vec::from_iter(events.into_iter().map(|(_, event)| event)))])
}

fn lengths_ms(figures: &Value) -> Vec<u64> {
    rows(&figures["frames"][0]["worst"]).iter().map(|it| number(&it["duration_ns"]) / MS).collect()
}

#[test]
fn without_a_timeline_a_frame_lasts_from_do_frame_to_the_end_of_its_drawing() {
    const DO_FRAME: &str = "Choreographer#doFrame";
    let slices = [
        slice(5, DO_FRAME, 100, 105),
        slice(6, "DrawFrame", 104, 110),
        // It is still being drawn when the next begins.
        slice(5, DO_FRAME, 200, 210),
        slice(6, "DrawFrame", 209, 225),
        slice(5, DO_FRAME, 217, 227),
        slice(6, "DrawFrame", 226, 229),
        // The render thread's own animation, and another thread's Choreographer.
        slice(5, DO_FRAME, 300, 301),
        slice(6, "DrawFrame", 350, 390),
        slice(7, DO_FRAME, 300, 380),
        slice(5, DO_FRAME, 400, 408),
        slice(6, "DrawFrame", 409, 420),
        slice(5, DO_FRAME, 500, 550),
        slice(5, "Choreographer#doFrame - resynced to 3 in 1.0ms", 501, 549),
    ];
    let source = of_markers(slices.concat());
    let figures = lasting_report(&source);
    let wanted = json!([{"pid": 5, "source": "markers", "count": 6, "janky": 3, "app_deadline_missed": null}]);
    assert_holds(&figures["frames"], &wanted);
    assert_eq!(lengths_ms(&figures), [50, 25, 20, 12, 10, 1]);
    assert_eq!(
        lengths_ms(&json_of(&source, &["report", "--from", "305ms", "--to", "401ms"])),
        [50]
    );

    for (limit, start) in [("frame>24ms", 200), ("frame>32ms", 500)] {
        let file = Scratch::unused();
        let saved = run_on(&source, &["record", "--when", limit, "-o", file.to_str().unwrap()]);
        assert!(!stderr(&saved).contains("no marker"), "{}", stderr(&saved));
        assert_holds(
            &report(&file)["hit"],
            &json!({"what": "frame", "tid": 5, "start_ns": start * MS}),
        );
    }
}

#[test]
fn a_frame_from_before_the_first_event_has_its_own_length_for_a_trigger() {
    let (source, file) = (with_timeline(), Scratch::unused());
    run_on(&source, &["record", "--when", "frame>32ms", "-o", file.to_str().unwrap()]);
    assert_holds(&report(&file)["hit"], &json!({"start_ns": 200 * MS, "end_ns": 240 * MS}));
}

#[test]
fn the_period_is_the_shortest_interval_between_vsyncs_that_keeps_coming() {
    let janky = |intervals: &[u64]| {
        let times =
            intervals.iter().scan(100, |ms, interval| Some(std::mem::replace(ms, *ms + interval)));
        let vsyncs = times.map(|ms| (ms, mark(ms * MS, 9, "C|9|VSYNC-app|1")));
        let last = 100 + intervals.iter().rev().skip(1).sum::<u64>();
        let source =
            of_markers(vsyncs.chain(slice(5, "Choreographer#doFrame 7", last + 1, last + 13)));
        number(&report(&source)["frames"][0]["janky"])
    };
    assert_eq!(janky(&[]), 0);
    assert_eq!(janky(&[16, 16, 8, 8, 16, 8, 16, 8, 16, 16, 200, 8]), 1);
    assert_eq!(janky(&[16, 16, 10, 16, 16, 16, 16]), 0);
}

#[test]
fn an_old_vsync_makes_a_late_start_only_for_a_thread_that_was_busy() {
    let janky = |work: Vec<(u64, String)>| {
        let vsync = [(100, mark(100 * MS, 9, "C|9|VSYNC-app|1"))];
        // Two apps take turns to draw quick frames, for which no vsync is marked.
        let frames = (0..10).flat_map(|turn| {
            let (pid, ms) = (5 + turn as i32 % 2, 5000 + 20 * turn);
            let texts =
                [(ms, format!("B|{pid}|Choreographer#doFrame")), (ms + 3, format!("E|{pid}"))];
            texts.map(|(ms, text)| (ms, mark(ms * MS, pid, &text)))
        });
        let figures = report(&of_markers(vsync.into_iter().chain(work).chain(frames)));
        rows(&figures["frames"]).iter().map(|app| number(&app["janky"])).sum::<u64>()
    };
    assert_eq!(janky(Vec::new()), 0);
    assert_eq!(janky(slice(5, "inflate", 4998, 4999).into()), 0);
    assert_eq!(janky(slice(5, "inflate", 90, 4999).into()), 1);
}

#[test]
fn frames_with_fences_are_counted_after_their_numbers_have_filled_the_table_of_names() {
    const FRAMES: u64 = 5000;
    let mut trace = crate::inputs::synthetic::Trace::default();
    let id = trace.layout("ftrace/print/format");
    for frame in 1..=FRAMES {
        // The GPU takes 30 ms over every tenth frame.
        let gpu_ms = if frame % 10 == 0 { 30 } else { 2 };
        for (ms, tid, text) in [
            (0, 5, format!("B|5|Choreographer#doFrame {frame}")),
            (1, 6, format!("B|5|DrawFrames {frame}")),
            (2, 5, "E|5".into()),
            (3, 6, format!("B|5|Trace GPU completion fence {frame}")),
            (4, 6, "E|5".into()),
            (5, 7, format!("B|5|waiting for GPU completion {frame}")),
            (6, 6, "E|5".into()),
            (6 + gpu_ms, 7, "E|5".into()),
        ] {
            trace.event(id, (0, (50 * frame + ms) * MS, tid), json!({"buf": text}));
        }
    }
    let wanted = json!([{"count": FRAMES, "janky": FRAMES / 10}]);
    assert_holds(&report(&Scratch::of(&trace))["frames"], &wanted);
}

#[test]
fn a_full_table_of_names_hides_no_frame() {
    let letters = |n: u64| {
        String::from_iter(
            [n % 26, n / 26 % 26, n / 676 % 26, n / 17_576].map(|it| (b'a' + it as u8) as char),
        )
    };
    let mut trace = crate::inputs::synthetic::Trace::default();
    let id = trace.layout("ftrace/print/format");
    let names = (0..33_000).map(|n| (n + 1, format!("I|5|{}", letters(n))));
    for (ts, text) in
        names.chain([(MS, "B|5|Choreographer#doFrame 7".into()), (50 * MS, "E|5".into())])
    {
        trace.event(id, (0, ts, 5), json!({"buf": text}));
    }
    assert_holds(&report(&Scratch::of(&trace))["frames"], &json!([{"count": 1, "janky": 1}]));
}
