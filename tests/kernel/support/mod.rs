//! What the tests share.

mod guest;
mod incident;
mod job;
mod pauses;
mod perfetto;
mod report;
mod screen;
mod settings;

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub use self::guest::*;
pub use self::incident::*;
pub use self::job::*;
pub use self::pauses::*;
pub use self::perfetto::*;
pub use self::report::*;
pub use self::screen::*;
pub use self::settings::*;

/// Starts a command line that runs as an ordinary user.
pub const AS_VISITOR: &str = "setpriv --reuid 2000 --regid 2000 --clear-groups";
pub const VISITOR: u32 = 2000;
/// Leaves out every event that a test has not fired itself.
pub const ONLY_VENDOR: &str = "--only -e 'mm_event/*,mali/*,perf_trace_counters/*'";

/// Only a hang reaches this, however slow the guest.
const PATIENCE: Duration = Duration::from_secs(90);

/// The folder that a guest shares with the host.
pub fn stage() -> PathBuf {
    env::var_os("TRACETOP_STAGE").expect("this test is for the scripts in tests/kernel").into()
}

/// Whether the condition came true.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(50));
    }
    true
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "waited in vain until {what}");
}

/// Sends the test module commands that its `main.c` lists, separated by semicolons.
pub fn fire(commands: &str) {
    commands.split("; ").for_each(|command| fs::write("/proc/vendor_events", command).unwrap());
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
