//! Detects other processes' writes to our buffer's settings, through inotify.
//!
//! Reading a setting now and then would miss a change that is undone between two readings, and
//! nothing that can be read says that a buffer was emptied.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::mem;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::libc::O_PATH;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use rustc_hash::FxHashMap;

use super::Tracefs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    TracingOn,
    Clock,
    CpuMask,
    Pids,
    /// Switches and filters.
    Events,
    /// Whatever empties or resizes the buffer.
    Buffer,
    /// Not a setting, but reading `trace_pipe` takes events from us.
    TextPipe,
}

pub const PID_FILES: [&str; 2] = ["set_event_pid", "set_event_notrace_pid"];

/// The buffer's folder is not watched as a whole, since every marker is a write in it.
const FILES: [(&str, Setting); 11] = [
    ("trace_clock", Setting::Clock),
    ("tracing_cpumask", Setting::CpuMask),
    (PID_FILES[0], Setting::Pids),
    (PID_FILES[1], Setting::Pids),
    ("set_event", Setting::Events),
    ("trace", Setting::Buffer),
    ("buffer_size_kb", Setting::Buffer),
    ("buffer_subbuf_size_kb", Setting::Buffer),
    ("current_tracer", Setting::Buffer),
    ("snapshot", Setting::Buffer),
    ("trace_pipe", Setting::TextPipe),
];

pub struct Writes {
    files: Tracefs,
    /// This is `None` if the kernel lacks inotify or refuses it. Then no write is noticed.
    inotify: Option<Inotify>,
    /// Never held while the kernel changes a setting.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watches: FxHashMap<WatchDescriptor, Watch>,
    /// The kernel forgets an event's folder, and any watch on it, unless it is held open.
    event_folders: Vec<File>,
    written: BTreeSet<Setting>,
    /// The file that we are writing to ourselves.
    ours: Option<PathBuf>,
}

/// A file, or a folder for all the files in it.
struct Watch {
    path: PathBuf,
    setting: Setting,
}

impl Writes {
    pub fn watch(files: &Tracefs) -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
        let mut writes = Self { files: files.clone(), inotify, state: Mutex::default() };
        if !writes.add("tracing_on", Setting::TracingOn) {
            writes.inotify = None;
        }
        for (file, setting) in FILES {
            writes.add(file, setting);
        }
        for cpu in files.cpus() {
            writes.add(&format!("per_cpu/cpu{cpu}"), Setting::Buffer);
        }
        writes
    }

    /// Watches an event's own files, and the switches of its group and of all events.
    pub fn watch_event(&self, event: &str) {
        let folder = format!("events/{event}");
        let held =
            OpenOptions::new().read(true).custom_flags(O_PATH).open(self.files.path(&folder));
        self.state().event_folders.extend(held);
        let group = folder.rsplit_once('/').map_or("", |(group, _)| group);
        for folder in [&folder, group, "events"] {
            self.add(folder, Setting::Events);
        }
    }

    fn add(&self, file: &str, setting: Setting) -> bool {
        let Some(inotify) = &self.inotify else { return false };
        let is_read = setting == Setting::TextPipe;
        let kind = if is_read { AddWatchFlags::IN_ACCESS } else { AddWatchFlags::IN_MODIFY };
        let Ok(watch) = inotify.add_watch(&self.files.path(file), kind) else { return false };
        self.state().watches.insert(watch, Watch { path: file.into(), setting });
        true
    }

    /// Readable when there has been a write. `None` if we would not notice one.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(Inotify::as_fd)
    }

    /// What others have written to since the last call.
    pub fn take(&self) -> BTreeSet<Setting> {
        mem::take(&mut self.collect().written)
    }

    /// Makes a write of our own to this file, without reporting it as interference. The write can
    /// take long, so writes to other files are still reported meanwhile.
    pub fn ours<T>(&self, file: &str, write: impl FnOnce() -> T) -> T {
        self.collect().ours = Some(file.into());
        let result = write();
        self.collect().ours = None;
        result
    }

    fn collect(&self) -> MutexGuard<'_, State> {
        let mut state = self.state();
        let State { watches, written, ours, .. } = &mut *state;
        while let Some(Ok(notifications)) = self.inotify.as_ref().map(Inotify::read_events) {
            for notification in notifications {
                if notification.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
                    // The lost notifications may have been for any setting, so the worst case is
                    // assumed: a change of clock.
                    written.insert(Setting::Clock);
                } else if !notification.mask.contains(AddWatchFlags::IN_IGNORED)
                    && let Some(watch) = watches.get(&notification.wd)
                {
                    let mut file = watch.path.clone();
                    file.extend(notification.name);
                    if ours.as_ref() != Some(&file) {
                        written.insert(watch.setting);
                    }
                }
            }
        }
        state
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_the_file_that_we_write_is_taken_for_ours() {
        const TRIGGER: &str = "events/sched/sched_switch/trigger";
        let folder = tempfile::tempdir().unwrap();
        let files = Tracefs::at(folder.path());
        let write = |file: &str| fs::write(files.path(file), "1").unwrap();
        fs::create_dir_all(files.path("events/sched/sched_switch")).unwrap();
        write("tracing_on");
        let writes = Writes::watch(&files);
        writes.watch_event("sched/sched_switch");

        for file in [TRIGGER, "tracing_on"] {
            writes.ours(file, || write(file));
            assert_eq!(writes.take(), [].into(), "{file}");
        }
        for other in ["events/sched/sched_switch/enable", "events/sched/enable"] {
            writes.ours(TRIGGER, || [TRIGGER, other].map(write));
            assert_eq!(writes.take(), [Setting::Events].into(), "{other}");
        }
    }
}
