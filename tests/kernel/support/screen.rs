//! The dashboard on a terminal.

use std::process::Command;

use super::{Report, names_in};
use crate::common::pty::Pty;

/// Returns once the first live frame is drawn.
#[track_caller]
pub fn on_terminal(script: &str) -> Pty {
    let mut pty = Pty::spawn(Command::new("sh").args(["-c", script]), 110, 30);
    pty.wait_for("LIVE");
    pty
}

#[track_caller]
pub fn dashboard(options: &str) -> Pty {
    on_terminal(&format!("exec tracetop {options}"))
}

/// Returns the name of the file, which is in the current folder.
#[track_caller]
pub fn start_recording(pty: &mut Pty) -> String {
    pty.send("r");
    pty.wait_for("● REC");
    names_in(".").into_iter().find(|name| name.ends_with(".pftrace")).unwrap()
}

/// That the file is whole, and holds that many mm_event records.
#[track_caller]
pub fn assert_complete(file: &str, records: u64) {
    let report = Report::of_file(file);
    assert_eq!(report.count(super::MM_EVENT), records);
    assert_eq!(report["events"]["lost"], 0);
    assert_eq!(report["warnings"], serde_json::json!([]));
}

/// Waits for a line that holds all these words.
#[track_caller]
pub fn wait_for_line(pty: &mut Pty, words: &[&str]) {
    let fits = |line: &str| words.iter().all(|word| line.contains(word));
    pty.wait_until(&words.join(" "), |pty| pty.screen().contents().lines().any(fits));
}

#[track_caller]
pub fn quit(mut pty: Pty) {
    pty.send("q");
    assert!(pty.wait_for_exit().success(), "{}", pty.screen().contents());
    assert!(pty.is_restored());
}
