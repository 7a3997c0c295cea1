//! Finding tracefs, and reading and writing its small files. Nothing here mounts anything.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::statfs::{DEBUGFS_MAGIC, TRACEFS_MAGIC, statfs};

use super::access;
use crate::event::MAX_CPUS;
use crate::ftrace::tables;

const USUAL_PLACES: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// The top of tracefs, one of its instances, or a copy of either.
#[derive(Clone, Debug)]
pub struct Tracefs(PathBuf);

impl Tracefs {
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    pub fn find(chosen: Option<&Path>) -> Result<Self> {
        let places = match chosen {
            Some(place) => vec![place],
            None => USUAL_PLACES.map(Path::new).to_vec(),
        };
        ensure!(!access::is_lockdown_declared(), access::LOCKED_DOWN);
        let mut denied = None;
        for place in places {
            let is_mounted = Self::at(place).is_mounted();
            // An empty folder that the user names may be any of those within tracefs.
            let may_be_top = chosen.is_none() || place.join("trace_clock").exists();
            ensure!(
                !(is_mounted && may_be_top && access::shows_lockdown(place)),
                access::LOCKED_DOWN
            );
            match fs::metadata(place.join("trace_clock")) {
                Ok(_) if is_mounted => return Ok(Self(place.canonicalize()?)),
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                    denied = denied.or(Some(place));
                }
                _ => {}
            }
        }
        match (denied, chosen) {
            (Some(place), _) => {
                bail!("no access to {}; {}", place.display(), access::more_rights())
            }
            (None, Some(place)) => {
                bail!("{} is not tracefs; give --tracefs its mount point", place.display())
            }
            (None, None) => bail!("tracefs is not mounted; {}", how_to_mount()),
        }
    }

    /// Returns whether this folder is on tracefs, or on debugfs, of which tracefs was a part before
    /// Linux 4.1.
    pub fn is_mounted(&self) -> bool {
        statfs(&self.0)
            .is_ok_and(|fs| [TRACEFS_MAGIC, DEBUGFS_MAGIC].contains(&fs.filesystem_type()))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.join(file)
    }

    pub fn read(&self, file: &str) -> Option<String> {
        read_setting(&self.path(file))
    }

    pub fn open(&self, file: &str) -> OpenSetting {
        OpenSetting(File::open(self.path(file)).ok())
    }

    pub fn write(&self, file: &str, value: &str) -> Result<()> {
        write_setting(&self.path(file), value)
    }

    pub fn can_write(&self, file: &str) -> bool {
        can_write(&self.path(file))
    }

    /// Returns the sorted names of the subfolders of one of its folders.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
        let mut names: Vec<_> =
            folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort_unstable();
        names
    }

    /// Every event, as `group/name`. A phone's shell may list these but not read `available_events`.
    pub fn events(&self) -> Vec<String> {
        self.list("events").iter().flat_map(|group| self.events_in(group)).collect()
    }

    pub fn events_in(&self, group: &str) -> Vec<String> {
        self.list(&format!("events/{group}")).iter().map(|name| format!("{group}/{name}")).collect()
    }

    pub fn has_event(&self, event: &str) -> bool {
        self.path(&format!("events/{event}")).is_dir()
    }

    pub fn cpus(&self) -> Vec<u16> {
        let number = |name: &String| name.strip_prefix("cpu")?.parse().ok();
        let mut cpus: Vec<u16> = self.list("per_cpu").iter().filter_map(number).collect();
        cpus.retain(|&cpu| usize::from(cpu) < MAX_CPUS);
        cpus.sort_unstable();
        cpus
    }

    /// `header_page` gives the top-level buffer's size, even in an instance that has another.
    pub fn subbuf_size(&self) -> Option<usize> {
        self.read("buffer_subbuf_size_kb")?.parse::<usize>().ok()?.checked_mul(1024)
    }

    /// `None` if the CPUs' sizes differ, or the buffer has never been used.
    pub fn size_kb(&self) -> Option<u64> {
        self.read("buffer_size_kb")?.parse().ok()
    }

    /// The size that a buffer which has never been used will grow to. Until then its size reads
    /// "7 (expanded: 1408)".
    pub fn promised_size_kb(&self) -> Option<String> {
        let text = self.read("buffer_size_kb")?;
        let (_, promised) = text.split_once("expanded: ")?;
        Some(promised.trim_end_matches(')').into())
    }

    pub fn stats(&self, cpu: u16) -> Vec<u8> {
        read_at_once(&self.path(&format!("per_cpu/cpu{cpu}/stats"))).unwrap_or_default()
    }

    pub fn lost_events(&self, cpu: u16) -> Option<u64> {
        tables::lost_events(&self.stats(cpu))
    }

    pub fn clock(&self) -> Option<String> {
        tables::selected(&self.read("trace_clock")?).map(String::from)
    }
}

/// The kernel makes the mount point if it has tracefs.
fn how_to_mount() -> String {
    let place = USUAL_PLACES[0];
    if Path::new(place).exists() {
        format!("run `sudo mount -t tracefs nodev {place}`")
    } else {
        "use a kernel with CONFIG_FTRACE, or before Linux 4.1 mount debugfs".into()
    }
}

/// A setting that is read often, each time with one system call.
pub struct OpenSetting(Option<File>);

impl OpenSetting {
    /// Reads at most the first 4 KiB of the setting.
    pub fn read(&self) -> Option<String> {
        let mut bytes = [0; 4096];
        let len = self.0.as_ref()?.read_at(&mut bytes, 0).ok()?;
        Some(String::from_utf8_lossy(&bytes[..len]).trim().to_owned())
    }
}

/// Reads a file, starting with one large `read`. The kernel generates the text of many files anew
/// for each call, and for some it answers only the first call. `fs::read` is unsuitable because it
/// begins with a very small call.
fn read_at_once(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut bytes = vec![0; 4096];
    let len = file.read(&mut bytes)?;
    bytes.truncate(len);
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn read_setting(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&read_at_once(path).ok()?).trim().to_owned())
}

/// Never truncates: that would wipe `set_event` and `kprobe_events` for everyone.
pub fn write_setting(path: &Path, value: &str) -> Result<()> {
    let write = |mut file: File| file.write_all(format!("{value}\n").as_bytes());
    let written = OpenOptions::new().write(true).open(path).and_then(write);
    written.with_context(|| format!("cannot write `{value}` to {}", path.display()))
}

/// Tests by opening the file, since `access` does not know whether SELinux will allow a write.
pub fn can_write(path: &Path) -> bool {
    OpenOptions::new().write(true).open(path).is_ok()
}
