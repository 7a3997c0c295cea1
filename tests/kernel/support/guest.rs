//! The frame of every test: it is in the guest, and it leaves the kernel as it found it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{env, fs, thread};

use tempfile::TempDir;

use super::{TRACEFS, VENDOR_SWITCH, read, run, tracefs};

pub struct Guest {
    before: BTreeMap<&'static str, String>,
    entered: Instant,
    _folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Guest {
    /// Moves to an empty folder that anyone can write to.
    pub fn enter() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let is_guest = read("/proc/cmdline").split(' ').any(|word| word == "tracetop.tests");
        assert!(is_guest, "these tests change the kernel's settings; use tests/kernel/run");
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = tempfile::tempdir().unwrap();
        super::set_mode(folder.path(), 0o777);
        env::set_current_dir(&folder).unwrap();
        Self { before: kernel_state(), entered: Instant::now(), _folder: folder, _turn: turn }
    }

    #[track_caller]
    pub fn assert_unchanged(&self) {
        assert_eq!(kernel_state(), self.before, "the kernel is not as it was");
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        print!("({} s) ", self.entered.elapsed().as_secs());
        if thread::panicking() {
            // A run removes what dead ones have left, so that one failure causes no others.
            run("tracetop report -- true");
        } else {
            self.assert_unchanged();
        }
    }
}

/// Everything that tracetop may change.
pub fn kernel_state() -> BTreeMap<&'static str, String> {
    let files = [
        "buffer_percent",
        "current_tracer",
        "kprobe_events",
        "set_event",
        "trace_clock",
        "trace_options",
        "tracing_on",
    ];
    let others = [
        ("buffer pages", buffer_pages().to_string()),
        ("instances", instances().join(" ")),
        ("journals", format!("{:?}", journals())),
        // Only a kernel that has the test module has these two.
        ("vendor switch", fs::read_to_string(VENDOR_SWITCH).unwrap_or_default()),
        (
            "filter",
            fs::read_to_string(tracefs("events/mm_event/mm_event_record/filter"))
                .unwrap_or_default(),
        ),
    ];
    files.map(|file| (file, read(tracefs(file)))).into_iter().chain(others).collect()
}

/// What the next user of the top-level buffer gets. Until its first use it reads
/// "7 (expanded: 1408)", and newer kernels round a size up to whole pages.
fn buffer_pages() -> u64 {
    const DATA_IN_A_PAGE: u64 = 4080;
    let text = read(tracefs("buffer_size_kb"));
    let kb: u64 = text.trim_end_matches(')').rsplit(' ').next().unwrap().parse().unwrap();
    (kb * 1024).div_ceil(DATA_IN_A_PAGE)
}

pub fn names_in(folder: &str) -> Vec<String> {
    let name = |entry: fs::DirEntry| entry.file_name().into_string().unwrap();
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().flatten().map(name).collect();
    names.sort();
    names
}

pub fn instances() -> Vec<String> {
    names_in(&format!("{TRACEFS}/instances"))
}

/// A file of the only instance that there is.
pub fn in_instance(file: &str) -> PathBuf {
    let [name] = &instances()[..] else { panic!("not one instance: {:?}", instances()) };
    tracefs(&format!("instances/{name}/{file}"))
}

pub fn journals() -> Vec<String> {
    let paths = |folder| names_in(folder).into_iter().map(move |name| format!("{folder}/{name}"));
    ["/run", "/dev/shm"]
        .into_iter()
        .flat_map(paths)
        .filter(|path| path.ends_with(".undo"))
        .collect()
}
