//! The kernel's files, and changes to them that last until the end of a test.

use std::fs::{self, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{run, sh};

pub const TRACEFS: &str = "/sys/kernel/tracing";
pub const VENDOR_SWITCH: &str = "/sys/kernel/perf_debug_tp/enable";

pub fn tracefs(file: &str) -> PathBuf {
    Path::new(TRACEFS).join(file)
}

#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    match fs::read(&path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).trim().into(),
        Err(cause) => panic!("cannot read {}: {cause}", path.as_ref().display()),
    }
}

/// Never truncates, which would empty a list such as `kprobe_events`.
#[track_caller]
pub fn write(path: impl AsRef<Path>, value: &str) {
    let mut file = OpenOptions::new().write(true).open(path).unwrap();
    file.write_all(format!("{value}\n").as_bytes()).unwrap();
}

/// Writes markers as an app does.
pub fn mark(markers: &[&str]) {
    markers.iter().for_each(|marker| write(tracefs("trace_marker"), marker));
}

pub fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Runs a script when it is dropped, even by a failing test.
#[must_use]
pub struct Undo(pub String);

impl Drop for Undo {
    fn drop(&mut self) {
        run(&self.0);
    }
}

/// Runs one script now and the other later, both in tracefs.
#[track_caller]
pub fn change(script: &str, undo: &str) -> Undo {
    let undo = Undo(format!("cd {TRACEFS}; {undo}"));
    sh(&format!("set -e; cd {TRACEFS}; {script}"));
    undo
}

/// For after a tracer that leaves the top-level buffer its own way.
pub fn reset_top_level_later() -> Undo {
    let clocks = read(tracefs("trace_clock"));
    let clock = clocks.split(['[', ']']).nth(1).unwrap();
    let settings = format!("echo >set_event; echo {clock} >trace_clock; echo 1408 >buffer_size_kb");
    change("", &format!("{settings}; echo >trace; echo 1 >tracing_on"))
}

/// Mounts one on the folder `small`.
pub fn small_disk() -> Undo {
    sh("mkdir small; mount -t tmpfs -o size=1m small small");
    Undo("umount small".into())
}

pub fn fill_small_disk() {
    super::assert_has(&run("cat /dev/zero >small/filler").err, "No space left");
}
