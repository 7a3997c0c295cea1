//! Small files that are easy to misread, and other inputs of the same kinds.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::common::{in_project, report};
use crate::inputs::packing::{gzip, utf16, zip};
use crate::inputs::targets::SMAPS_TEXT;
use crate::inputs::text::KERNEL_TEXT;
use crate::sched_text::{bundle, mark, trace};
use crate::support::*;

const MS: u64 = 1_000_000;

pub fn case(name: &str) -> PathBuf {
    in_project("tests/data/cases").join(name)
}

#[track_caller]
fn assert_refused(source: &std::path::Path, cause: &str) {
    let output = run_on(source, &["report"]);
    assert!(output.status.code() == Some(1) && stderr(&output).contains(cause), "{output:?}");
}

/// Each event is its thread, that thread's process and its text. They come a millisecond apart.
fn text_of(events: &[(i32, i32, &str)]) -> String {
    let line = |(ms, (tid, pid, body)): (u64, &(i32, i32, &str))| {
        format!("            task-{tid:<5} ({pid:5}) [000] .... 1.{ms:03}000: {body}\n")
    };
    (1..).zip(events).map(line).collect()
}

/// Each marker is written by the first thread of the process with this pid.
fn markers_of(markers: &[(i32, &str)]) -> Value {
    let bodies = Vec::from_iter(markers.iter().map(|it| format!("tracing_mark_write: {}", it.1)));
    let events = markers.iter().zip(&bodies).map(|(&(pid, _), body)| (pid, pid, &body[..]));
    lasting_report(&Scratch::holding(text_of(&Vec::from_iter(events))))
}

/// The values of these keys in each row, in sorted order.
fn columns(list: &Value, keys: &[&str]) -> Value {
    let row = |row: &Value| Value::from_iter(keys.iter().map(|&key| row[key].clone()));
    let mut table = Vec::from_iter(rows(list).iter().map(row));
    table.sort_by_key(Value::to_string);
    table.into()
}

#[test]
fn slices_with_one_track_and_cookie_nest() {
    let figures = lasting_report(&case("nested-async.txt"));
    let wanted = json!([["animate", 28 * MS], ["expand", 50 * MS], ["measure", 4 * MS]]);
    assert_eq!(columns(&figures["markers"], &["name", "total_ns"]), wanted);
    assert_eq!(figures["unmatched_ends"], 0);

    let same_name = markers_of(&[(7, "S|7|a|1"), (7, "G|7|a|b|1"), (7, "F|7|a|1"), (7, "H|7|a|1")]);
    let wanted = json!([["a", 2 * MS], ["b", 2 * MS]]);
    assert_eq!(columns(&same_name["markers"], &["name", "total_ns"]), wanted);
}

#[test]
fn fields_may_follow_the_cookie() {
    let wanted = json!([{"name": "H:fetch", "count": 2, "total_ns": 11 * MS}]);
    assert_holds(&lasting_report(&case("async-fields.txt"))["markers"], &wanted);
}

#[test]
fn counters_for_other_processes_that_the_trace_does_not_know_stay_apart() {
    let figures = markers_of(&[(700, "C|812|queue|5"), (700, "C|913|queue|900")]);
    assert_eq!(columns(&figures["counters"], &["pid", "last"]), json!([[812, 5], [913, 900]]));
}

#[test]
fn a_marker_from_a_pid_namespace_is_its_writers() {
    let figures = lasting_report(&case("container-counters.txt"));
    let wanted = json!([["queue", 4100, 5], ["queue", 4200, 700]]);
    assert_eq!(columns(&figures["counters"], &["name", "pid", "last"]), wanted);

    let figures = markers_of(&[
        // Neither has shown its own pid, and both use one cookie.
        (4100, "S|1|load|5"),
        (4200, "S|1|load|5"),
        (4100, "F|1|load|5"),
        (4200, "F|1|load|5"),
        (4300, "C|12|unknown on the host|1"),
        // Another process has this pid on the host.
        (4400, "B|4100|Choreographer#doFrame 7"),
        (4400, "E|4100"),
        (4400, "C|4100|taken on the host|2"),
    ]);
    let load = rows(&figures["markers"]).iter().find(|it| it["name"] == "load").unwrap();
    assert_holds(load, &json!({"count": 2, "total_ns": 4 * MS}));
    let wanted = json!([["taken on the host", 4400], ["unknown on the host", 4300]]);
    assert_eq!(columns(&figures["counters"], &["name", "pid"]), wanted);
    assert_holds(&figures["frames"], &json!([{"pid": 4400, "count": 1}]));
}

#[test]
fn a_marker_may_still_be_written_for_another_process() {
    let figures = markers_of(&[
        (700, "S|700|load|5"),
        (500, "C|700|known|1"),
        (500, "F|700|load|5"),
        (500, "B|500|own"),
        (500, "C|800|unknown|1"),
    ]);
    let wanted = json!([["known", 700], ["unknown", 800]]);
    assert_eq!(columns(&figures["counters"], &["name", "pid"]), wanted);
    assert_eq!(figures["unmatched_ends"], 0);
}

#[test]
fn an_address_space_stays_the_parents_when_its_child_of_vfork_calls_exec() {
    let text = fs::read_to_string(case("old-address-space.txt")).unwrap();
    let without_birth = text.lines().filter(|line| !line.contains("task_newtask"));
    for text in [Vec::from_iter(without_birth).join("\n"), text.clone()] {
        let resident = lasting_report(&Scratch::holding(text))["resident"].take();
        let of_files = rows(&resident).iter().filter(|it| it["name"] == "mem.rss.file").cloned();
        let wanted = json!([[700, 320_000 << 10, 480_000 << 10], [731, 900 << 10, 900 << 10]]);
        assert_eq!(columns(&of_files.collect(), &["pid", "last", "max"]), wanted);
    }
}

#[test]
fn a_child_of_vfork_never_has_its_parents_rss() {
    let figures = lasting_report(&Scratch::holding(text_of(&[
        (700, 700, "rss_stat: mm_id=1 curr=1 member=0 size=102400B"),
        (700, 700, "task_newtask: pid=731 comm=a clone_flags=4100 oom_score_adj=0"),
        (731, 731, "rss_stat: mm_id=1 curr=1 member=1 size=204800B"),
        (90, 90, "rss_stat: mm_id=1 curr=0 member=0 size=51200B"),
    ])));
    let rss = |it: &Value| json!({"pid": it["pid"], "kb": it["memory"]["rss_kb"]});
    let found = rows(&figures["processes"]).iter().map(rss).collect();
    assert_eq!(columns(&found, &["pid", "kb"]), json!([[700, 250], [731, null], [90, null]]));
}

#[test]
fn the_kernels_text_is_read_out_of_a_json_trace() {
    let figures = lasting_report(&case("json-wrapped.json"));
    assert_holds(&figures, &json!({"events": {"total": 24, "bad_records": 0}, "warnings": []}));

    let wanted = report(&Scratch::holding(KERNEL_TEXT));
    let document = json!({"metadata": {"a": [1]}, "systemTraceEvents": KERNEL_TEXT});
    let (compact, pretty) = (document.to_string(), format!("\n{document:#}\n"));
    let marked = format!("\u{feff}{compact}").into_bytes();
    for form in [gzip(compact.as_bytes()), zip(&[("a", &marked)]), utf16(&pretty), pretty.into()] {
        assert_same(&report(&Scratch::holding(form)), &wanted);
    }
    let with_others = json!({"systemTraceEvents": KERNEL_TEXT, "traceEvents": [{}, {}]});
    let figures = report(&Scratch::holding(with_others.to_string()));
    assert!(warns(&figures, "2 of its `traceEvents` were not read"));
}

#[test]
fn other_text_that_quotes_a_trace_is_refused() {
    let whole = fs::read_to_string(case("json-wrapped.json")).unwrap();
    for (text, cause) in [
        (whole[..2000].to_owned(), "it is JSON that cannot be read"),
        (whole.replace("systemTraceEvents", "other"), "and this has none"),
        (format!("{:#}", json!({"trace": KERNEL_TEXT})), "seems to be JSON"),
        (format!("{:#}", Value::from_iter(KERNEL_TEXT.lines())), "seems to be JSON"),
        (format!("output = {KERNEL_TEXT:?}\n"), "seems to be plain text"),
    ] {
        assert_refused(&Scratch::holding(text), cause);
    }
}

#[test]
fn a_last_line_that_is_cut_off_is_a_bad_record_and_a_whole_one_counts() {
    let cut = fs::read_to_string(case("cut-mid-number.txt")).unwrap();
    let whole = format!("{cut}1680B");
    let anon = |figures: &Value| {
        let row = rows(&figures["resident"]).iter().find(|it| it["name"] == "mem.rss.anon");
        row.map(|row| number(&row["last"]))
    };
    for len in whole.rfind("mm_id").unwrap()..whole.len() {
        let figures = report(&Scratch::holding(&whole[..len]));
        assert_holds(&figures, &json!({"events": {"total": 15, "bad_records": 1}}));
        assert!(!warns(&figures, "unknown form"));
        assert_eq!(anon(&figures), Some(31_457_280));
    }
    assert_eq!(anon(&lasting_report(&case("cut-mid-number.txt"))), Some(31_457_280));
    assert_eq!(anon(&report(&Scratch::holding(format!("{cut}\0\0\0")))), Some(31_457_280));
    for ending in ["", "\0\0\0", "\n\0\0\0"] {
        let figures = report(&Scratch::holding(format!("{whole}{ending}")));
        assert_eq!(
            (anon(&figures), &figures["events"]["bad_records"]),
            (Some(57_671_680), &json!(0))
        );
    }
}

#[test]
fn a_cut_line_is_not_taken_for_another_form_of_its_event() {
    let victim = "mark_victim: pid=1234 uid=0 comm=a oom_score_adj=0";
    for (before, last, bad_records) in [
        (victim, "mark_victim: pid=12", 1),
        (victim, "rss_stat: member=1 size=57", 1),
        ("mark_victim: pid=1234", "mark_victim: pid=12", 0),
        ("rss_stat: member=1 size=4096", "rss_stat: member=1 size=8192", 0),
    ] {
        let text = text_of(&[(7, 7, before), (7, 7, last)]);
        let figures = report(&Scratch::holding(text.trim_end()));
        assert_eq!(figures["events"]["bad_records"], bad_records, "{last}");
    }
}

#[test]
fn smaps_that_is_cut_off_between_two_figures_says_so() {
    assert_eq!(report(&Scratch::holding(format!("{SMAPS_TEXT}\0\0")))["warnings"], json!([]));
    for next in ["k-main space]\nName", "Rss: 64", "Private_Dirty: 56"] {
        let cut = &SMAPS_TEXT[..SMAPS_TEXT.find(next).unwrap()];
        assert!(
            warns(&report(&Scratch::holding(cut)), "cut off within its last mapping"),
            "{next}"
        );
    }
}

#[test]
fn padding_after_compressed_data_is_passed_over() {
    let mut text = Vec::new();
    let padded = fs::read(case("padded.gz")).unwrap();
    std::io::copy(&mut flate2::read::GzDecoder::new(&padded[..]), &mut text).unwrap();
    let wanted = report(&Scratch::holding(&text));
    assert_same(&lasting_report(&case("padded.gz")), &wanted);

    let (start, end) = text.split_at(text.len() / 2);
    for form in [
        [gzip(&text), b"\n".into()].concat(),
        [gzip(start), vec![0; 512], gzip(end), vec![0]].concat(),
        [zip(&[("a", &text)]), vec![0; 2 << 20]].concat(),
        [zip(&[("a", &padded)]), b"stray".into()].concat(),
    ] {
        assert_same(&report(&Scratch::holding(form)), &wanted);
    }
    let figures = report(&Scratch::holding([gzip(&text), b"stray".into()].concat()));
    assert_eq!(figures["events"], wanted["events"]);
    assert!(warns(&figures, "5 bytes after its compressed data"));
}

#[test]
fn a_source_with_a_cpu_past_the_limit_is_refused() {
    const CAUSE: &str = "a CPU numbered 8192, past the limit of 8192 CPUs";
    for (old, new) in
        [("[001] d.s2.", "[8192] d.s2."), ("CPU:1 [", "CPU:8192 ["), ("#P:2", "#P:8193")]
    {
        assert_refused(&Scratch::holding(KERNEL_TEXT.replace(old, new)), CAUSE);
    }
    let highest = report(&Scratch::holding(KERNEL_TEXT.replace("[001] d.s2.", "[8191] d.s2.")));
    assert_holds(&highest["events"], &json!({"total": 19, "bad_records": 0}));

    let on_cpu = |cpu| bundle(cpu, &[mark(100, 7, "I|7|a")]);
    assert_refused(&trace(&[on_cpu(0), on_cpu(8192)]), CAUSE);
    let header = fs::read(capture("edges-6.1").join("events/header_page")).unwrap();
    let folder = zip(&[("events/header_page", &header), ("per_cpu/cpu8192/trace_pipe_raw", b"")]);
    assert_refused(&Scratch::holding(folder), CAUSE);
}
