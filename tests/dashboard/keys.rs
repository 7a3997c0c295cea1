//! Sorting, filtering, the cursor and baselines, against `report`'s figures for the same file.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tracetop::internals::session::Session;

use crate::common::{in_project, report};
use crate::driver::{DEMO, Driver, PRESSURE, open};
use crate::seeking::followed;

#[test]
fn sorting_brings_the_reports_largest_to_the_top() {
    let report = report(&in_project(PRESSURE));
    let top_by = |key: &str| {
        let processes = report["processes"].as_array().unwrap().iter();
        processes.max_by_key(|process| process[key].as_u64()).unwrap()["pid"].to_string()
    };
    let mut driver = Driver::at_end(open(PRESSURE));
    driver.press("5ww");
    assert_eq!(driver.chosen()[0], top_by("cpu_ns"));
    driver.press(">>>");
    assert_eq!(driver.chosen()[0], top_by("stall_ns"));
    driver.press("<<<<<i");
    assert_eq!(driver.chosen()[0], top_by("pid"));
}

#[test]
fn a_filter_finds_a_process_by_its_thread_and_escape_clears_it() {
    let mut driver = Driver::at_end(open(DEMO));
    let screen = driver.press("5t/renderthr\r");
    assert!(screen.contains("└ RenderThread") && !screen.contains("compositor"), "{screen}");
    assert!(driver.press("/x\r").contains("Nothing matches"));
    assert!(driver.press("\x1b").contains("compositor"));
}

#[test]
fn the_process_keys_work_on_the_overview_too() {
    let mut driver = Driver::at_end(open(DEMO));
    driver.area.height = 40;
    assert!(driver.press("t").contains("└ RenderThread"));
    assert!(driver.press("b").contains("Processes, growth since"));
    assert!(driver.press("B").contains("Processes, last 10s"));
}

#[test]
fn the_cursor_stays_with_its_row_as_the_order_changes() {
    let mut driver = Driver::new(Session::play(open(PRESSURE)).unwrap());
    driver.pass(Duration::from_secs(3));
    driver.press("5wwjj");
    let pid = driver.chosen().remove(0);
    assert!(driver.screen().contains(" 3/"));
    for _ in 0..8 {
        driver.pass(Duration::from_secs(2));
        assert_eq!(driver.chosen()[0], pid);
    }
    assert!(!driver.screen().contains(" 3/"), "the order never changed");
}

#[test]
fn a_baseline_leads_to_the_leaking_mapping() {
    let mut driver = Driver::new(Session::play(open(DEMO)).unwrap());
    driver.pass(Duration::from_secs(8));
    driver.press("5b$");
    assert_eq!(driver.chosen()[1], "maps");
    driver.press("\r\r");
    let row = driver.chosen().join(" ");
    assert!(row.contains("tile-cache") && row.contains('+'), "{row}");
}

#[test]
fn the_heap_view_leads_from_growth_to_the_field() {
    let mut driver = Driver::at_end(open("tests/data/leak-after.hprof"));
    let classes = report(&in_project("tests/data/leak-after.hprof"))["heaps"][0]["classes"].take();
    assert!(
        classes[0]["name"].as_str().unwrap().ends_with(driver.chosen()[0].trim_start_matches('…'))
    );
    let screen = driver.press("/activity\r\r");
    assert!(
        screen.contains("Shortest path from a root") && screen.contains("elementData"),
        "{screen}"
    );
}

#[test]
fn the_heap_view_lists_leaks_and_opens_their_paths() {
    let mut driver = Driver::at_end(open("tests/data/leak-screens.hprof"));
    for (keys, texts) in [
        ("v", ["Dominator tree", "2 leaked"]),
        ("vv", ["destroyed activity", "detached fragment"]),
        ("j\r", ["a.Holder.held", "androidx.fragment.app.Fragment"]),
    ] {
        let screen = driver.press(keys);
        assert!(texts.iter().all(|text| screen.contains(text)), "{screen}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_keys_break_the_frame(keys in "[1-7TVvjkgG\r\r\r\x1b/<>itbBdyye hlHL0$+w?-]{80}") {
        let mut driver = Driver::at_end(open(DEMO));
        for key in keys.split("") {
            prop_assert!(driver.press(key).starts_with(" tracetop"));
        }
    }

    #[test]
    fn no_keys_break_the_timeline(keys in "8[188jjkgG\r\r\x1b/\\[\\]nnNfmmMoPaye hlHL0$++w?t-]{50}") {
        for session in [Session::play(open(DEMO)).unwrap(), followed(open(DEMO), 200_000)] {
            let mut driver = Driver::new(session);
            for key in keys.split("") {
                prop_assert!(driver.press(key).starts_with(" tracetop"));
            }
        }
    }
}
