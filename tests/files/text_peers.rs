//! Text traces, against trace-cmd and Perfetto.

use std::fs;
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::common::{in_project, report};
use crate::inputs::synthetic::{Format, Slot, Trace};
use crate::inputs::trace_dat::version_6;
use crate::support::*;
use crate::text_forms::{assert_same_events, kernel_text};
use crate::tools::{files_under, in_corpus, perfetto_sql};
use crate::trace_cmd::trace_cmd_report;

const OPTIONS: [&[&str]; 4] = [&[], &["-R"], &["-N", "-t"], &["-l", "-t"]];

fn reported(file: &Path, options: &[&str]) -> Scratch {
    Scratch::holding(trace_cmd_report(file, options))
}

/// Without what trace-cmd loses or we keep as it was: R+, and the bits of kernels before 4.14.
fn events_but_states(file: &Path) -> Vec<Value> {
    let mut all = events(file);
    all.iter_mut().for_each(|it| drop(it["fields"].as_object_mut().unwrap().remove("prev_state")));
    all
}

fn as_trace_dat(name: &str) -> Scratch {
    let files = files_under(&capture(name));
    let format = |path: &&std::path::PathBuf| Format {
        group: path.iter().nth_back(2).unwrap().to_str().unwrap().into(),
        name: String::new(),
        text: fs::read(path).unwrap(),
        fields: Vec::new(),
    };
    let formats =
        Vec::from_iter(files.iter().filter(|it| it.ends_with("format")).map(|it| format(&it)));
    let streams = files.iter().filter(|path| path.ends_with("trace_pipe_raw"));
    Scratch::holding(version_6(&formats, &Vec::from_iter(streams.map(|it| fs::read(it).unwrap()))))
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and trace-cmd"]
fn each_form_of_report_has_the_events_and_states_of_its_file() {
    let edges = as_trace_dat("edges-6.1");
    let public = ["arm32_android_sched.dat", "arm32_android_thermal.dat", "raw_trace.dat"];
    let files = public.map(|name| in_corpus("trappy").join(name));
    let instances = in_project("tests/data/faults/instances.dat");
    let states = |file: &Path| {
        let figures = report(file);
        let threads = rows(&figures["processes"]).iter().flat_map(|it| rows(&it["threads"]));
        let keys = ["tid", "cpu_ns", "runnable_ns", "blocked_ns", "sleeping_ns"];
        let ran = threads.filter(|thread| thread["cpu_ns"].as_u64() > Some(0));
        Vec::from_iter(ran.map(|thread| json!(keys.map(|key| &thread[key])).to_string()))
    };
    for file in files.iter().map(|it| &**it).chain([&*edges, &*instances]) {
        let wanted = events_but_states(file);
        for options in OPTIONS {
            let text = reported(file, options);
            assert_same_events(&events_but_states(&text), &wanted);
            assert_eq!(report(&text)["events"]["bad_records"], 0, "{file:?} {options:?}");
        }
        for options in [&["-t"][..], &["-t", "-R"]] {
            assert_same_rows(states(&reported(file, options)), states(file));
        }
    }
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and trace-cmd"]
fn the_events_of_real_phones_come_back_from_their_text() {
    let wanted = "binder_transaction binder_transaction_received rss_stat dma_heap_stat \
        lowmemory_kill cpu_frequency cpu_frequency_limits cpu_idle clock_set_rate \
        thermal_temperature cdev_update gpu_mem_total oom_score_adj_update mark_victim \
        task_newtask task_rename sched_blocked_reason sched_wakeup block_rq_issue \
        block_rq_complete cgroup_attach_task irq_handler_entry dma_fence_signaled";
    let is_wanted =
        |path: &Path| wanted.split(' ').any(|name| path.ends_with(format!("{name}/format")));
    let trees = fs::read_dir(in_corpus("perfetto/tracefs")).unwrap().map(|it| it.unwrap().path());
    let is_phone = |tree: &std::path::PathBuf| {
        ["raven", "walleye", "flounder"].iter().any(|name| tree.to_str().unwrap().contains(name))
    };
    let phones = Vec::from_iter(trees.filter(is_phone));
    assert_eq!(phones.len(), 3);
    for tree in phones {
        let mut trace = Trace::default();
        let ids =
            Vec::from_iter(files_under(&tree).iter().filter(|it| is_wanted(it)).map(|path| {
                let group = path.iter().nth_back(2).unwrap().to_str().unwrap();
                // The text does not show which of its two names this field has.
                trace.format(group, &fs::read_to_string(path).unwrap().replace("errors", "error"))
            }));
        for (id, ts) in ids.into_iter().zip((1_000_000..).step_by(1000)) {
            // No two fields are alike, so that none can be taken for another.
            let fields = (1..).zip(&trace.formats[usize::from(id) - 1].fields);
            let value = |(place, field): (u32, &Slot)| {
                let value = if field.is_text { json!(format!("t{place}")) } else { json!(place) };
                (field.name.clone(), value)
            };
            trace.event(id, (0, ts, 7), fields.map(value).collect());
        }
        let file = Scratch::of(&trace);
        for options in OPTIONS {
            let text = reported(&file, options);
            assert_same_events(&events(&text), &events(&file));
            let figures = report(&text);
            assert!(
                !warns(&figures, "unknown form"),
                "{tree:?} {options:?}: {}",
                figures["warnings"]
            );
        }
    }
}

/// Perfetto reads times as floating point, so they are compared to the microsecond.
const SWITCHES: &str =
    "select (ts + 500) / 1000, cpu, tid, end_state from sched join thread using (utid)";
const SLICES: &str = "select (ts + 500) / 1000, (dur + 500) / 1000, name from slice where dur >= 0";

/// `plain` is the same trace in a form that Perfetto reads.
fn assert_agrees_with_perfetto(file: &Path, plain: &Path) {
    let recording = Scratch::recording_of(file);
    for sql in [SWITCHES, SLICES] {
        assert_same_rows(perfetto_sql(&recording, sql), perfetto_sql(plain, sql));
    }
    let figures = report(file);
    let sum = |list: &str, key: &str| {
        rows(&figures[list]).iter().map(|it| it[key].as_u64().unwrap_or(0)).sum::<u64>()
    };
    let ours = [
        sum("cpus", "context_switches"),
        sum("markers", "count"),
        sum("markers", "total_ns") / 1000,
    ];
    let sql = "select (select count(*) from sched), count(*), coalesce(sum((dur + 500) / 1000), 0) \
        from slice where dur >= 0";
    assert_eq!([ours.map(|it| it.to_string()).join(",")], *perfetto_sql(plain, sql));
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and node"]
fn the_public_traces_have_perfettos_switches_and_slices() {
    let atrace = in_corpus("catapult/compressed_atrace_data.txt");
    assert_agrees_with_perfetto(&atrace, &in_corpus("catapult/decompressed_atrace_data.txt"));
    let page = in_corpus("trappy/trace_systrace.html");
    assert_agrees_with_perfetto(&page, &page);

    let (old, mut html) = (in_corpus("catapult/android_systrace.html.gz"), String::new());
    GzDecoder::new(fs::File::open(&old).unwrap()).read_to_string(&mut html).unwrap();
    let lines = html.lines().filter_map(|line| line.strip_suffix(r"\n\"));
    // With no flags column, Perfetto takes the first digits of the time for one.
    let lines = lines.map(|line| line.replacen("] 502", "] .... 502", 1));
    assert_agrees_with_perfetto(&old, &Scratch::holding(Vec::from_iter(lines).join("\n") + "\n"));
}

#[test]
#[ignore = "needs node"]
fn perfetto_reads_the_states_and_driver_slices_of_a_converted_text() {
    let text = Scratch::holding(kernel_text("edges-6.1"));
    let recording = Scratch::recording_of(&text);
    assert_same_rows(perfetto_sql(&recording, SWITCHES), perfetto_sql(&text, SWITCHES));
    let sql = "select count(*) from slice where name like 'fence_wait%' and dur > 0";
    assert_eq!(perfetto_sql(&recording, sql), perfetto_sql(&text, sql));
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and node"]
fn a_phones_trace_that_perfetto_turned_into_text_keeps_its_fields_and_markers() {
    let trace = in_corpus("perfetto-testdata/api32_startup_warm.perfetto-trace");
    let sql = "select id + 1000000, hex(to_ftrace(id)) from ftrace_event";
    let line = |row: &String| {
        let hex = row.split_once(',').unwrap().1.as_bytes().chunks(2);
        let byte = |pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap();
        Vec::from_iter(hex.map(byte).chain([b'\n']))
    };
    let text = Scratch::holding(Vec::from_iter(perfetto_sql(&trace, sql).iter().flat_map(line)));
    let (ours, theirs) = (events(&text), events(&trace));
    for name in ["kmem/rss_stat", "binder/binder_transaction", "task/task_newtask", "systrace/0"] {
        let fields = |all| Vec::from_iter(named(all, name).map(|it| it["fields"].to_string()));
        assert!(!fields(&theirs).is_empty());
        assert_same_rows(fields(&ours), fields(&theirs));
    }
    let figures = [&*text, &*trace].map(report);
    let slices =
        |it: &Value| rows(&it["markers"]).iter().map(|row| number(&row["count"])).sum::<u64>();
    assert_eq!(slices(&figures[0]), slices(&figures[1]));
    assert_holds(&figures[0], &json!({"warnings": [], "events": {"bad_records": 0}}));
}
