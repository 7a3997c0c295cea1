//! Slices and counters from drivers, programs and GPU schedulers.

use serde_json::{Value, json};

use crate::common::stdout;
use crate::inputs::synthetic::{Trace, format_text, known_layouts};
use crate::inputs::targets::{SMAPS_TEXT, usual_trace};
use crate::support::*;

/// Each text is written by its thread, ten nanoseconds after the one before.
fn written(texts: &[(i32, &str)]) -> Scratch {
    let mut trace = Trace::default();
    let id = trace.layout("ftrace/print/format");
    for (ts, (tid, text)) in (10..).step_by(10).zip(texts) {
        trace.event(id, (0, ts, *tid), json!({"buf": format!("{text}\n")}));
    }
    Scratch::of(&trace)
}

#[test]
fn every_drivers_layout_gives_slices_and_counters() {
    let is_marker = |it: &String| {
        ["mark_write", "write_generic", "systrace/0"].iter().any(|name| it.contains(name))
    };
    let layouts: Vec<_> = known_layouts().into_iter().filter(is_marker).collect();
    assert!(layouts.len() >= 10);
    for layout in layouts {
        let mut trace = Trace::default();
        let id = trace.layout(&layout);
        let trace_of_five = usual_trace(trace, [id]);
        let (source, figures) =
            (layout.split('/').next(), lasting_report(&Scratch::of(&trace_of_five)));
        // With no counter as its third event, a layout begins, ends and begins again.
        let has_counters = trace_of_five.formats[0].fields.iter().any(|it| it.name == "value");
        let counter = json!({"source": source, "name": "gpu_util", "count": 1, "last": 8});
        let wanted = json!({
            "markers": [{"source": source, "name": "gpu_util", "count": 2, "total_ns": 2_000}],
            "counters": Vec::from_iter(has_counters.then_some(counter)),
        });
        println!("{layout}");
        assert_holds(&figures, &wanted);
    }
}

#[test]
fn slices_nest_by_thread_and_unmatched_ends_are_counted() {
    let texts = [
        (1, "E"),
        (1, "B|1|outer"),
        (2, "B|1|other"),
        (1, "B|1|in|ner"),
        (2, "E|1"),
        (1, "E"),
        (1, "E|1|x"),
        (1, "no marker"),
    ];
    let wanted = json!({"unmatched_ends": 1, "markers": [
        {"source": "user", "name": "in|ner", "total_ns": 20},
        {"source": "user", "name": "other", "total_ns": 20},
        {"source": "user", "name": "outer", "total_ns": 50},
    ]});
    assert_holds(&lasting_report(&written(&texts)), &wanted);
}

#[test]
fn async_slices_are_joined_by_process_name_and_cookie() {
    let texts = [
        (1, "S|1|load|5"),
        (1, "S|1|load|6"),
        (1, "G|1|track|fetch|5"),
        (9, "F|9|load|5"),
        (2, "F|1|load|6"),
        (3, "H|1|track|5"),
        (2, "F|1|load|5"),
        (2, "N|1|track|tick"),
    ];
    let wanted = json!({"unmatched_ends": 1, "markers": [
        {"name": "fetch", "count": 1, "total_ns": 30},
        {"name": "load", "count": 2, "total_ns": 90, "max_ns": 60},
        {"name": "tick", "count": 0, "instants": 1},
    ]});
    assert_holds(&lasting_report(&written(&texts)), &wanted);
}

#[test]
fn drm_jobs_are_joined_on_their_fence_under_old_and_new_names() {
    let old = (["drm_sched_job", "drm_run_job", "drm_sched_process_job"], "fence");
    let new = (["drm_sched_job_queue", "drm_sched_job_run", "drm_sched_job_done"], "fence_seqno");
    for (names, fence) in [old, new] {
        let mut trace = Trace::default();
        let [queue, run, done] =
            names.map(|name| trace.layout(&format!("gpu_scheduler/{name}/format")));
        let steps = [
            (queue, 100, 1),
            (queue, 110, 2),
            (run, 120, 2),
            (run, 150, 1),
            (done, 200, 1),
            (done, 400, 2),
            (done, 500, 3),
        ];
        for (id, ts, job) in steps {
            let values =
                if id == done { json!({fence: job}) } else { json!({fence: job, "name": "gfx"}) };
            trace.event(id, (0, ts, 7), values);
        }
        let wanted = json!([
            {"name": "gfx job queued", "count": 2, "total_ns": 60, "max_ns": 50},
            {"name": "gfx job running", "count": 2, "total_ns": 330, "max_ns": 280},
        ]);
        assert_holds(&lasting_report(&Scratch::of(&trace))["markers"], &wanted);
    }
}

#[test]
fn escape_codes_in_names_never_reach_the_terminal() {
    const NAME: &str = "\x1b[2J\x07\u{9b}\u{202e}\r";
    let mut trace = Trace::default();
    let [print, switch] =
        ["ftrace/print/format", "sched/sched_switch/format"].map(|it| trace.layout(it));
    let odd = trace.format(NAME, &format_text(&format!("a{NAME}b"), &[]));
    trace.event(switch, (0, 10, 0), json!({"next_pid": 5, "next_comm": NAME}));
    for (ts, text) in
        [(20, format!("B|5|{NAME}x")), (30, "E".into()), (40, format!("C|5|{NAME}|1"))]
    {
        trace.event(print, (0, ts, 5), json!({"buf": text}));
    }
    trace.event(odd, (0, 50, 5), json!({}));
    let (trace, smaps) = (Scratch::of(&trace), Scratch::holding(SMAPS_TEXT.replace("a b", NAME)));
    let runs = [(&trace, "report"), (&trace, "events"), (&smaps, "report")];
    for (source, command) in runs {
        for (args, escape) in [(&[command][..], r"\u{1b}[2J"), (&[command, "--json"], r"\u001b[2J")]
        {
            let text = stdout(run_on(source, args));
            assert!(text.contains(escape), "{text}");
            assert!(!text.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}', '\r']), "{text:?}");
        }
    }
    let names: Vec<Value> = events(&trace);
    assert_eq!(names[1]["comm"], NAME);
}
