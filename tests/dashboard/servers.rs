//! The views of a server: cgroups, disks, interrupts, kills and groups of processes.

use std::time::Duration;

use insta::assert_snapshot;
use ratatui::layout::Rect;
use tracetop::internals::session::Session;
use tracetop::internals::ui::{App, Labels};

use crate::driver::{DEMO, Driver, open};

const SERVER: &str = "tests/data/server.pftrace";

/// Each page, and the keys that reach it.
const PAGES: [(&str, &str); 13] = [
    ("overview", "1"),
    ("cgroup_tree", "9"),
    ("cgroup_list", "9v"),
    ("cgroup_processes", "9/backup\r\r"),
    ("why_cgroup", "9/d171\ry"),
    ("disks", "D"),
    ("slowest_request", "D\r\r"),
    ("interrupts", "I"),
    ("kills", "K"),
    ("why_kill", "Ky"),
    ("by_name", "5v"),
    ("members", "5v/cc1\r\r"),
    ("process", "5/iflag\r\r"),
];

#[test]
fn a_service_leads_to_its_slowest_answer_and_that_to_its_upstream() {
    let mut driver = Driver::at_end(open("tests/data/services.pftrace"));
    assert_snapshot!("services", driver.press("E"));
    assert!(driver.press("\r").contains("Slowest answers"));
    let why = driver.press("y");
    assert!(why.contains("nginx (173) spent") && why.contains("upstream.py (170)"), "{why}");
    for (width, height) in [(1, 1), (7, 4), (20, 12), (300, 90)] {
        driver.area = Rect::new(0, 0, width, height);
        assert!(!driver.press("E").trim().is_empty());
    }
}

fn on_page(keys: &str) -> Driver {
    let mut driver = Driver::at_end(open(SERVER));
    driver.press(keys);
    driver
}

fn tab_bar(driver: &mut Driver, keys: &str) -> String {
    driver.press(keys).lines().nth(1).unwrap().trim().into()
}

#[test]
fn every_page_of_a_server_at_any_size() {
    for (name, keys) in PAGES {
        let mut driver = on_page(keys);
        assert_snapshot!(name, driver.screen());
        for (width, height) in [(1, 1), (7, 4), (20, 12), (40, 12), (44, 16), (300, 90)] {
            driver.area = Rect::new(0, 0, width, height);
            assert!(!driver.screen().trim().is_empty(), "{name} is blank at {width} by {height}");
        }
    }
}

#[test]
fn a_view_with_nothing_to_show_has_no_tab_and_its_key_says_why() {
    let mut driver = on_page("3");
    let tabs = "1 Overview 2 CPUs 3 Stalls 5 Procs 6 Events 8 Time 9 Cgroups D Disks V more";
    assert_eq!(tab_bar(&mut driver, ""), tabs);
    assert!(driver.press("\t").contains("Processes, "));
    assert!(driver.press("7").contains("am dumpheap"));
    assert!(tab_bar(&mut driver, "").contains("7 Heap"));
}

#[test]
fn a_narrow_tab_bar_scrolls_to_the_view_in_hand() {
    let mut driver = on_page("");
    driver.area = Rect::new(0, 0, 30, 24);
    assert_eq!(tab_bar(&mut driver, "1"), "1 Overview 2 CPUs V more");
    assert_eq!(tab_bar(&mut driver, "K"), "…D Disks I IRQs K Kills");
}

#[test]
fn a_kill_stays_on_screen_when_it_has_left_the_window() {
    let screen = on_page("www").screen();
    assert!(screen.contains("last 1s") && screen.contains("OOM kill at"), "{screen}");
}

#[test]
fn the_timeline_has_a_disks_queue_and_the_kills() {
    assert!(on_page("8/nullb0\r").screen().contains("disk queues"));
    assert!(
        on_page("8/kills\r")
            .screen()
            .lines()
            .any(|it| it.contains("OOM kills") && it.contains('!'))
    );
}

#[test]
fn pid_narrows_the_lists_until_a_key_shows_all() {
    let labels = Labels { chosen: vec!["maps".into()], ..Labels::default() };
    let app = App::new(Session::play(open(DEMO)).unwrap(), labels);
    let mut driver = Driver { app, area: Rect::new(0, 0, 80, 24) };
    driver.pass(Duration::ZERO);
    for keys in ["$5", "v"] {
        let screen = driver.press(keys);
        assert!(screen.contains(" maps ") && !screen.contains("compositor"), "{screen}");
    }
    assert!(driver.press("a").contains("compositor"));
}

#[test]
fn a_culprits_flame_graph_shows_the_sleep_that_kept_its_client_waiting() {
    let mut driver = Driver::at_end(open("tests/data/services.pftrace"));
    assert!(driver.press("5/nginx\rf").contains("nginx"));
    let culprit = driver.press("c");
    assert!(
        culprit.contains("while it was waited for") && !culprit.contains("is hidden"),
        "{culprit}"
    );
}
