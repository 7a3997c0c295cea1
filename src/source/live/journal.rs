//! Shared settings that we have changed, kept in a file so that the next run can put them back if
//! this one is killed.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use nix::unistd::geteuid;

use super::tracefs::read_setting;

/// The first that we can write to is used: root's, a phone's, then anyone's.
const FOLDERS: [&str; 4] = ["/run", "/data/local/tmp", "/dev/shm", "/tmp"];

/// Lines of a key and a value. Entries from before the last boot are ignored.
pub struct Journal {
    name: String,
    file: Option<(PathBuf, File)>,
    pub entries: Vec<(String, String)>,
}

impl Journal {
    /// Reads what an earlier run left. The caller holds the lock on what it describes.
    pub fn open(subject: &str) -> Self {
        let name = format!("tracetop-{}-{subject}.undo", geteuid());
        let mut journal = Self { file: open_private(&name, false), name, entries: Vec::new() };
        let mut text = String::new();
        if let Some((_, file)) = &journal.file
            && file.take(1 << 20).read_to_string(&mut text).is_ok()
        {
            let entries =
                text.lines().filter_map(|line| line.strip_prefix(&boot_id())?.split_once('\t'));
            journal.entries = entries.map(|(key, value)| (key.into(), value.into())).collect();
        }
        journal
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries.iter().rfind(|entry| entry.0 == key).map(|entry| &*entry.1)
    }

    /// Where no folder can be written, the entry lasts only as long as the process.
    pub fn add(&mut self, key: &str, value: &str) {
        self.entries.push((key.into(), value.into()));
        self.file = self.file.take().or_else(|| open_private(&self.name, true));
        if let Some((_, file)) = &mut self.file {
            let _ = file.write_all(format!("{}{key}\t{value}\n", boot_id()).as_bytes());
        }
    }

    pub fn discard(&mut self) {
        self.entries.clear();
        if let Some((path, _)) = self.file.take() {
            let _ = fs::remove_file(path);
        }
    }
}

fn boot_id() -> String {
    read_setting(Path::new("/proc/sys/kernel/random/boot_id")).unwrap_or_default() + "\t"
}

/// In a folder that others can write to, the name may be a link or someone else's file.
fn open_private(name: &str, create: bool) -> Option<(PathBuf, File)> {
    FOLDERS.iter().find_map(|folder| {
        let path = Path::new(folder).join(name);
        let mut options = OpenOptions::new();
        options.read(true).append(true).create_new(create).mode(0o600);
        let file = options.custom_flags(O_NOFOLLOW | O_NONBLOCK).open(&path).ok()?;
        let about = file.metadata().ok()?;
        let private =
            about.uid() == geteuid().as_raw() && about.nlink() == 1 && about.mode() & 0o077 == 0;
        (about.is_file() && private).then_some((path, file))
    })
}
