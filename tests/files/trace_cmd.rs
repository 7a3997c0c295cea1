//! trace.dat, against trace-cmd itself.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::report;
use crate::inputs::synthetic::Trace;
use crate::inputs::targets::usual_trace;
use crate::inputs::trace_dat::{version_6, version_7};
use crate::support::*;
use crate::tools::{in_corpus, run};

/// What `trace-cmd report` prints. For an old file, about one run in 250 of trace-cmd 3.1.6 prints times
/// as bare counts. So it is run twice, and a third time if the two differ.
pub fn trace_cmd_report(file: &Path, options: &[&str]) -> String {
    let report = || run(Command::new("trace-cmd").arg("report").args(options).arg("-i").arg(file));
    let first = report();
    if first == report() { first } else { report() }
}

/// The thread, CPU, time and name of every event.
pub fn our_rows(file: &Path) -> Vec<String> {
    let row = |event: &Value| {
        let (ts, name) = (number(&event["ts"]), event["event"].as_str().unwrap());
        let time = format!("{}.{:09}", ts / 1_000_000_000, ts % 1_000_000_000);
        format!(
            "{} {:03} {time} {}",
            event["tid"],
            number(&event["cpu"]),
            name.split_once('/').unwrap().1
        )
    };
    events(file).iter().map(row).collect()
}

pub fn their_rows(file: &Path) -> Vec<String> {
    let row = |line: &str| {
        let (thread, rest) = line.split_once(" [")?;
        let tid: i32 = thread.rsplit_once('-')?.1.trim().parse().ok()?;
        let mut words = rest.split([']', ' ', ':']).filter(|word| !word.is_empty());
        Some(format!("{tid} {} {} {}", words.next()?, words.next()?, words.next()?))
    };
    let text = trace_cmd_report(file, &["-N", "-R", "-t"]);
    text.lines().filter_map(row).collect()
}

/// `readable` is the same trace, in a form that trace-cmd reads.
fn assert_agrees_in_every_version(file: &Path, readable: &Path) {
    let (theirs, figures) = (their_rows(readable), lasting_report(file));
    assert!(!theirs.is_empty());
    assert_same_rows(our_rows(file), theirs.clone());
    assert_holds(&figures, &json!({"events": {"bad_pages": 0, "bad_records": 0}}));
    // Some of these were recorded without wakings. Nothing else is wrong with them.
    let mut warnings = rows(&figures["warnings"]).iter().map(|it| it.as_str().unwrap());
    assert_eq!(warnings.find(|warning| !warning.contains("has no wakings")), None);

    let offered = run(Command::new("trace-cmd").args(["list", "-c"]));
    for codec in ["none", "zstd"].into_iter().chain(offered.contains("zlib").then_some("zlib")) {
        let converted = Scratch::unused();
        let mut convert = Command::new("trace-cmd");
        convert.args(["convert", "--file-version", "7", "--compression", codec, "-i"]);
        run(convert.arg(readable).arg("-o").arg(&*converted));
        assert_same_rows(our_rows(&converted), theirs.clone());
    }
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and trace-cmd"]
fn arm_traces_agree_event_by_event() {
    for name in ["arm32_android_sched.dat", "arm32_android_thermal.dat", "raw_trace.dat"] {
        let file = in_corpus("trappy").join(name);
        assert_agrees_in_every_version(&file, &file);
    }
}

/// gpuvis keeps saved tgids in option 8, which trace-cmd takes for a count of CPUs.
fn with_option_8_renumbered(mut file: Vec<u8>) -> Vec<u8> {
    let mut at = memchr::memmem::find(&file, b"options  \0").unwrap() + 10;
    while file[at..at + 2] != [8, 0] {
        at += 6 + u32::from_le_bytes(*file[at + 2..].first_chunk().unwrap()) as usize;
    }
    file[at] = 200;
    file
}

#[test]
#[ignore = "needs TRACETOP_CORPUS, trace-cmd and unzip"]
fn the_amdgpu_trace_agrees_and_gives_gpu_jobs() {
    let zip = in_corpus("gpuvis/amdgpu_trace.zip");
    let bytes = Command::new("unzip").arg("-p").arg(zip).output().unwrap().stdout;
    let file = Scratch::holding(&bytes);
    assert_agrees_in_every_version(&file, &Scratch::holding(with_option_8_renumbered(bytes)));

    let (events, figures) = (events(&file), report(&file));
    let fence = |it: &Value| (it["fields"]["context"].clone(), it["fields"]["seqno"].clone());
    let stages =
        ["amdgpu/amdgpu_cs_ioctl", "amdgpu/amdgpu_sched_run_job", "dma_fence/dma_fence_signaled"];
    for (stage, ending) in stages.windows(2).zip(["job queued", "job running"]) {
        let ends: Vec<_> =
            named(&events, stage[1]).map(|it| (fence(it), number(&it["ts"]))).collect();
        let length = |begin: &Value| {
            let begin_fence = fence(begin);
            Some(ends.iter().find(|end| end.0 == begin_fence)?.1 - number(&begin["ts"]))
        };
        let lengths: Vec<_> = named(&events, stage[0]).filter_map(length).collect();
        let jobs = || {
            rows(&figures["markers"])
                .iter()
                .filter(|it| it["name"].as_str().unwrap().ends_with(ending))
        };
        let ours =
            ["count", "total_ns"].map(|key| jobs().map(|row| number(&row[key])).sum::<u64>());
        assert!(lengths.len() > 600);
        assert_eq!(ours, [lengths.len() as u64, lengths.iter().sum()]);
    }
}

fn made_up() -> Trace {
    let mut trace = Trace::default();
    let id = trace.layout("sched/sched_switch/format");
    usual_trace(trace, [id; 100])
}

#[test]
fn every_version_and_codec_gives_the_same_report() {
    let trace = made_up();
    let plain = report(&Scratch::of(&trace));
    assert_holds(&plain["events"], &json!({"total": 500, "lost": 3}));
    for codec in ["none", "zlib", "zstd"] {
        let file = Scratch::holding(version_7(&trace.formats, &trace.streams(), codec));
        assert_same(&report(&file), &plain);
    }
}

#[test]
#[ignore = "needs trace-cmd"]
fn trace_cmd_reads_the_files_that_these_tests_make() {
    let (trace, file) = (made_up(), Scratch::unused());
    let (formats, streams) = (&trace.formats, trace.streams());
    let later = ["none", "zstd"].map(|codec| version_7(formats, &streams, codec));
    for bytes in later.into_iter().chain([version_6(formats, &streams)]) {
        fs::write(&*file, bytes).unwrap();
        assert_same_rows(our_rows(&file), their_rows(&file));
    }
}
