//! Pages from real kernels, against the figures that another decoder gave for them.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tracetop::internals::event::Batch;
use tracetop::internals::perfetto::encode::{FileWriter, PageEncoder};
use tracetop::internals::session::Chunker;
use tracetop::internals::source::ring::{CpuStream, Formats, PageDecoder, Route};
use tracetop::internals::source::sorter::Sorter;

use crate::common::{in_project, report};
use crate::support::*;
use crate::tools::files_under;

fn expected(name: &str) -> Value {
    serde_json::from_slice(&fs::read(capture(name).join("expected.json")).unwrap()).unwrap()
}

/// `change` gets each file's place in the folder and its bytes, and may leave the file out.
fn changed_copy(name: &str, change: impl Fn(&Path, Vec<u8>) -> Option<Vec<u8>>) -> Scratch {
    let (original, copy) = (capture(name), Scratch::unused());
    for file in files_under(&original) {
        let place = file.strip_prefix(&original).unwrap();
        fs::create_dir_all(copy.join(place).parent().unwrap()).unwrap();
        if let Some(bytes) = change(place, fs::read(&file).unwrap()) {
            fs::write(copy.join(place), bytes).unwrap();
        }
    }
    copy
}

#[test]
fn each_gives_its_figures_and_so_does_its_recording() {
    for name in CAPTURES {
        println!("{name}");
        assert_holds(&lasting_report(&capture(name)), &expected(name));
    }
}

#[test]
fn a_recording_keeps_every_field_of_every_event() {
    for source in ["arm32-6.1", "edges-6.1", "overrun-6.12"].map(capture) {
        let replayed = events(&Scratch::recording_of(&source));
        assert_same(&replayed.into(), &events(&source).into());
    }
}

/// Records a capture as a live run does, with its switches and wakings encoded from their pages. The
/// CPUs take turns, and a round of reading ends after every few pages.
fn recorded_from_pages(name: &str, long: usize) -> Scratch {
    let (folder, formats) = (capture(name), Formats::default());
    for path in files_under(&folder.join("events")).iter().filter(|it| it.ends_with("format")) {
        let group = path.ancestors().nth(2).unwrap().file_name().unwrap().to_str().unwrap();
        formats.add(&group.into(), &fs::read(path).unwrap()).unwrap();
    }
    let read = |cpu: u16| fs::read(folder.join(format!("per_cpu/cpu{cpu}/trace_pipe_raw"))).ok();
    let pipes = Vec::from_iter((0..).map_while(read));
    let mut cpus = Vec::from_iter(
        (0..).zip(&pipes).map(|(cpu, it)| (CpuStream::new(cpu, None), it.chunks(4096))),
    );
    let mut decoder = PageDecoder::new(formats, Default::default(), long);
    let (mut encoder, mut sorter) = (PageEncoder::default(), Sorter::default());
    let (mut chunker, mut batch, mut bytes) = (Chunker::new(None), Batch::default(), Vec::new());
    let mut writer = FileWriter::new(&mut bytes, None, false).unwrap();
    for turn in 1.. {
        cpus.retain(|(_, pages)| pages.len() > 0);
        let reached = cpus.iter().map(|(stream, _)| stream.reached).min();
        if turn % 7 == 0 || reached.is_none() {
            sorter.cut_with_encoded(reached.unwrap_or(u64::MAX), &mut encoder, true, &mut batch);
            assert!(chunker.add(&batch).iter().all(|chunk| writer.write(chunk).unwrap()));
        }
        let Some((stream, pages)) = cpus.iter_mut().min_by_key(|(stream, _)| stream.reached) else {
            break;
        };
        let route = &mut Route::Encoder(&mut encoder);
        decoder.read_page(stream, pages.next().unwrap(), route, &mut sorter.batch);
    }
    writer.write(&chunker.cut()).unwrap();
    let written = writer.written.events;
    let file = Scratch::holding(bytes);
    assert_eq!(report(&file)["events"]["total"], written);
    file
}

#[test]
fn events_that_are_encoded_from_their_pages_replay_as_they_were() {
    for (name, long) in
        [("pressure-6.12", 8), ("overrun-6.12", 8), ("edges-6.1", 8), ("arm32-6.1", 4)]
    {
        let raw = |source: &Path| {
            let keys = ["ts", "cpu", "tid", "event"];
            let is_scheduling = |it: &Value| it["event"].as_str().unwrap().starts_with("sched/");
            let brief = |it: Value| {
                json!([keys.map(|key| &it[key]), is_scheduling(&it).then_some(&it["fields"])])
            };
            Value::from_iter(events(source).into_iter().map(brief))
        };
        assert_same(&raw(&recorded_from_pages(name, long)), &raw(&capture(name)));
    }
}

/// The file is never made again: it stands for the recordings that users have kept.
#[test]
fn a_recording_in_format_1_gives_the_figures_of_its_capture() {
    let (kept, name) = (in_project("tests/data/format-1.pftrace"), "overrun-6.12");
    assert_holds(&report(&kept), &expected(name));
    assert_same(&events(&kept).into(), &events(&capture(name)).into());
}

/// Release 0.2.0 recorded a hit live, and these are the figures that it gave for that file.
#[test]
fn a_recording_of_release_0_2_0_gives_the_figures_that_it_gave() {
    let figures = fs::File::open(in_project("tests/data/release-0.2.0.json.gz")).unwrap();
    let figures: Value = serde_json::from_reader(flate2::read::GzDecoder::new(figures)).unwrap();
    assert_holds(&lasting_report(&in_project("tests/data/release-0.2.0.pftrace")), &figures);
}

#[test]
fn text_files_may_have_windows_line_ends() {
    for (name, ending) in [("arm64-16k-6.12", "\r\n"), ("overrun-6.12", "\r\r\n")] {
        let copy = changed_copy(name, |place, bytes| match place.ends_with("trace_pipe_raw") {
            true => Some(bytes),
            false => Some(String::from_utf8_lossy(&bytes).replace('\n', ending).into()),
        });
        assert_same(&report(&copy), &report(&capture(name)));
    }
}

#[test]
fn events_with_no_format_are_counted() {
    let copy = changed_copy("arm32-6.1", |place, bytes| {
        (!place.starts_with("events/ipi")).then_some(bytes)
    });
    let all = &expected("arm32-6.1")["events"];
    let (total, missing) = (number(&all["total"]), number(&all["by_name"]["ipi/ipi_raise"]));
    assert_holds(
        &report(&copy)["events"],
        &json!({"total": total - missing, "bad_records": missing}),
    );
}

#[test]
fn a_bad_page_is_counted_and_the_rest_are_read() {
    let copy = changed_copy("arm32-6.1", |place, mut bytes| {
        if place.ends_with("cpu0/trace_pipe_raw") {
            bytes[4096 + 8..][..3].fill(0xff);
        }
        Some(bytes)
    });
    let (damaged, whole) = (lasting_report(&copy), expected("arm32-6.1"));
    assert_holds(&damaged["events"], &json!({"bad_pages": 1, "lost_is_floor": true}));
    assert_holds(&damaged["cpus"][1], &whole["cpus"][1]);
    let missing = number(&whole["cpus"][0]["events"]) - number(&damaged["cpus"][0]["events"]);
    assert!((1..4096 / 12).contains(&missing), "{missing} events are not one page's");
}

#[test]
fn a_folder_that_lacks_a_part_says_which() {
    for part in ["header_page", "trace_pipe_raw"] {
        let copy =
            changed_copy("arm32-6.1", |place, bytes| (!place.ends_with(part)).then_some(bytes));
        let output = run_on(&copy, &["report"]);
        assert_eq!(output.status.code(), Some(1));
        assert!(stderr(&output).contains(part), "{output:?}");
    }
}
