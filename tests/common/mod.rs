//! Running the real binary.

#![allow(dead_code, reason = "each test program uses its own part")]

pub mod pty;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub const TRACETOP: &str = env!("CARGO_BIN_EXE_tracetop");

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn tracetop<S: AsRef<OsStr>>(args: impl IntoIterator<Item = S>) -> Output {
    Command::new(TRACETOP).args(args).output().unwrap()
}

/// Standard output, of a run that must have succeeded.
pub fn stdout(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

pub fn report(source: &Path) -> serde_json::Value {
    let args = ["report".as_ref(), source.as_os_str(), "--json".as_ref()];
    serde_json::from_str(&stdout(tracetop(args))).unwrap()
}
