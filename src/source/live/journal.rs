//! Shared settings that we have changed, kept in a file so that the next run can put them back if
//! this one is killed.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use nix::unistd::geteuid;

use super::tracefs::read_setting;

/// The first folder that we can write to is used. They are root's, a phone's, and two that anyone
/// can write to.
const FOLDERS: [&str; 4] = ["/run", "/data/local/tmp", "/dev/shm", "/tmp"];

/// Lines of a key and a value. Entries from before the last boot are ignored.
pub struct Journal {
    name: String,
    file: Option<OpenFile>,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub key: String,
    pub value: String,
}

struct OpenFile {
    path: PathBuf,
    file: File,
}

impl Journal {
    /// Reads what an earlier run left. The caller holds the lock on what it describes.
    pub fn open(subject: &str) -> Self {
        let name = format!("tracetop-{}-{subject}.undo", geteuid());
        let file = open_private(&name, false);
        let entries = file.as_ref().map(|open| read_entries(&open.file)).unwrap_or_default();
        Self { name, file, entries }
    }

    /// The latest value for a key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries.iter().rfind(|entry| entry.key == key).map(|entry| &*entry.value)
    }

    /// Where no folder can be written, the entry lasts only as long as the process.
    pub fn add(&mut self, key: &str, value: &str) {
        self.entries.push(Entry { key: key.into(), value: value.into() });
        if self.file.is_none() {
            self.file = open_private(&self.name, true);
        }
        if let Some(open) = &mut self.file {
            let _ = open.file.write_all(format!("{}{key}\t{value}\n", line_prefix()).as_bytes());
        }
    }

    pub fn discard(&mut self) {
        self.entries.clear();
        if let Some(open) = self.file.take() {
            let _ = fs::remove_file(open.path);
        }
    }
}

fn read_entries(file: &File) -> Vec<Entry> {
    const MAX_BYTES: u64 = 1 << 20;
    let mut text = String::new();
    if file.take(MAX_BYTES).read_to_string(&mut text).is_err() {
        return Vec::new();
    }
    let prefix = line_prefix();
    let parse = |line: &str| {
        let (key, value) = line.strip_prefix(&prefix)?.split_once('\t')?;
        Some(Entry { key: key.into(), value: value.into() })
    };
    text.lines().filter_map(parse).collect()
}

/// Each line begins with the id of the boot in which it was written.
fn line_prefix() -> String {
    read_setting(Path::new("/proc/sys/kernel/random/boot_id")).unwrap_or_default() + "\t"
}

/// In a folder that others can write to, the name may be a link or someone else's file.
fn open_private(name: &str, create: bool) -> Option<OpenFile> {
    FOLDERS.iter().find_map(|folder| {
        let path = Path::new(folder).join(name);
        let mut options = OpenOptions::new();
        options.read(true).append(true).create_new(create).mode(0o600);
        let file = options.custom_flags(O_NOFOLLOW | O_NONBLOCK).open(&path).ok()?;
        let about = file.metadata().ok()?;
        let private =
            about.uid() == geteuid().as_raw() && about.nlink() == 1 && about.mode() & 0o077 == 0;
        (about.is_file() && private).then_some(OpenFile { path, file })
    })
}
