//! Pages from real kernels, against the figures that another decoder gave for them.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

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
