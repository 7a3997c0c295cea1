//! A snapshot of every view. Review a change with `cargo insta review`.

use insta::assert_snapshot;
use ratatui::layout::Rect;

use crate::driver::{DEMO, Driver, PRESSURE, open};
use crate::support::Machine;

/// Each page, and the keys that reach it.
const PAGES: [(&str, &str); 36] = [
    ("overview", "1"),
    ("cpus", "2j"),
    ("stalls", "3"),
    ("worst_stalls", "3\r"),
    ("gpu_markers", "4"),
    ("gpu_counters", "4v"),
    ("processes", "5t"),
    ("memory_categories", "5/maps\r\r"),
    ("memory_names", "5/maps\r\r\r"),
    ("memory_mappings", "5/maps\r\r\r\r"),
    ("events_tail", "6"),
    ("events_rates", "6v"),
    ("events_tracepoints", "6vv"),
    ("heap_classes", "7"),
    ("heap_instances", "7jj\r"),
    ("heap_path", "7jj\r\r"),
    ("heap_dominators", "7v\rj\rj"),
    ("heap_growth", "7vv"),
    ("cpu_threads", "2j\r"),
    ("why_overview", "1y"),
    ("why_process", "5/maps\ry"),
    ("why_thread", "5/maps\r\rt\r"),
    ("why_slice", "T/DrawFrame\r\r\ry"),
    ("flame", "5/maps\rf"),
    ("flame_inverted", "5/maps\rfi"),
    ("flame_idle", "5/maps\rfa"),
    ("flame_zoomed", "5/maps\rf/draw_tiles\r\r"),
    ("flame_culprit", "5/maps\rf/pthread_mutex_lock\rc"),
    ("marker_tree", "T/DrawFrame\r\r"),
    ("timeline", "8"),
    ("timeline_wait", "1j\r"),
    ("timeline_culprit", "1j\r\r"),
    ("timeline_help", "8?"),
    ("help", "?"),
    ("slices", "T"),
    ("views", "V"),
];

fn on_page(keys: &str) -> Driver {
    let mut driver = Driver::at_end(open(DEMO));
    driver.press(keys);
    driver
}

#[test]
fn every_page_of_the_demo() {
    for (name, keys) in PAGES {
        assert_snapshot!(name, on_page(keys).screen());
    }
}

#[test]
fn a_large_terminal_gets_more_of_everything() {
    let mut driver = Driver::at_end(open(PRESSURE));
    driver.area = Rect::new(0, 0, 160, 48);
    assert_snapshot!("large_overview", driver.press("ww"));
    assert_snapshot!("large_stalls", driver.press("3j"));
}

#[test]
fn many_cpus_become_a_heat_map() {
    let mut driver = Driver::at_end(
        Machine { cpus: 256, processes: 512, switches: 60, gap_ns: 10_000_000 }.saved(),
    );
    assert_snapshot!("heat_map_overview", driver.screen());
    assert_snapshot!("heat_map_cpus", driver.press("2G"));
    assert_snapshot!("timeline_of_many_cpus", driver.press("8"));
}

#[test]
fn empty_panels_say_why_and_losses_show() {
    let mut driver = Driver::at_end(open("tests/data/captures/arm32-6.1"));
    assert!(driver.press("1").contains("Memory stalls  Not measured"));
    assert!(driver.press("4").contains("No GPU markers"));
    assert!(driver.press("5\r").contains("Record with --pid"));
    assert!(driver.press("7").contains("am dumpheap"));
    assert_snapshot!("losses", Driver::at_end(open("tests/data/captures/overrun-6.12")).press("2"));
}

#[test]
fn every_page_fits_any_size() {
    for (name, keys) in PAGES {
        let mut driver = on_page(keys);
        for (width, height) in [1, 2, 7, 19, 20, 40, 44, 300]
            .into_iter()
            .flat_map(|w| [1, 2, 4, 7, 12, 16, 90].map(|h| (w, h)))
        {
            driver.area = Rect::new(0, 0, width, height);
            assert!(!driver.screen().trim().is_empty(), "{name} is blank at {width} by {height}");
        }
    }
}
