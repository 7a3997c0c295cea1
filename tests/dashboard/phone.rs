//! The views of a phone: frames, starts, binder calls and frequencies.

use insta::assert_snapshot;

use crate::driver::{Driver, open};

/// A made-up systrace: an app starts, and its second frame waits for a call to `system_server`.
const PHONE: &str = "tests/data/phone.txt";

/// Each page, and the keys that reach it.
const PAGES: [(&str, &str); 10] = [
    ("frames", "F"),
    ("frame_on_timeline", "F\r\r"),
    ("why_frame", "Fy"),
    ("starts", "S"),
    ("why_start", "Sy"),
    ("calls", "C"),
    ("why_call", "C\ry"),
    ("frequencies", "2v"),
    ("tree", "T/doFrame\r\r"),
    ("traced_memory", "5/shop\r\r"),
];

#[test]
fn every_page_of_a_phone() {
    for (name, keys) in PAGES {
        assert_snapshot!(name, Driver::at_end(open(PHONE)).press(keys));
    }
}

#[test]
fn esc_leads_from_a_frame_back_to_its_list() {
    let mut driver = Driver::at_end(open(PHONE));
    let list = driver.press("F\r");
    let timeline = driver.press("\r");
    assert!(
        timeline.contains("[Choreographer#doFrame 2") && timeline.contains("RenderThread"),
        "{timeline}"
    );
    assert_eq!(driver.press("\x1b"), list);
}

#[test]
fn a_frame_that_mostly_began_late_opens_at_what_kept_it() {
    let mut driver = Driver::at_end(open("tests/data/cases/late-start.pftrace"));
    let why = driver.press("F\r\ry");
    assert!(why.contains("loadSettingsFromJson took"), "{why}");
    let timeline = driver.press("Fy\r");
    assert!(
        timeline.contains("a column") && timeline.contains("[loadSettingsFromJson"),
        "{timeline}"
    );
}
