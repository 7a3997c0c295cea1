//! The file that `tracetop metrics` keeps current.
//!
//! It is replaced whole by a rename, so that a reader never sees a part of it. Only a file of
//! tracetop's metrics is ever replaced. A run holds a lock on the file that is in place, and locks
//! each new one before the rename, so a second run on the same name always finds it locked.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::OFlag;

/// Another run renames a new file into place at most once a second, so a second try is enough.
const ATTEMPTS: usize = 5;

pub struct MetricsFile {
    path: PathBuf,
    /// The file that is in place, or the lock file while there is none.
    locked: File,
}

impl MetricsFile {
    /// Fails now if the file is not ours to replace, or if a write would fail.
    pub fn claim(path: &Path) -> Result<Self> {
        let file = Self { path: path.into(), locked: lock(path)? };
        let unfinished = beside(path, "tmp");
        write_new(&unfinished, "")
            .and_then(|_| fs::remove_file(&unfinished))
            .with_context(|| failure(path))?;
        Ok(file)
    }

    pub fn replace(&mut self, text: &str) -> Result<()> {
        // Someone may have put another file there since the last write.
        if self.path.symlink_metadata().is_ok() && !is_at(&self.locked, &self.path) {
            self.hold(lock(&self.path)?);
        }
        let unfinished = beside(&self.path, "tmp");
        let written = write_new(&unfinished, text)
            .and_then(|file| fs::rename(&unfinished, &self.path).map(|()| file))
            .inspect_err(|_| drop(fs::remove_file(&unfinished)));
        self.hold(written.with_context(|| failure(&self.path))?);
        Ok(())
    }

    fn hold(&mut self, file: File) {
        self.remove_lock_file();
        self.locked = file;
    }

    fn remove_lock_file(&self) {
        let lock_file = beside(&self.path, "lock");
        if is_at(&self.locked, &lock_file) {
            let _ = fs::remove_file(lock_file);
        }
    }
}

impl Drop for MetricsFile {
    fn drop(&mut self) {
        self.remove_lock_file();
    }
}

/// Locks the file at `path`, or a lock file beside it if there is none yet.
fn lock(path: &Path) -> Result<File> {
    let name = path.display();
    for _ in 0..ATTEMPTS {
        let entry = path.symlink_metadata().ok();
        ensure!(
            path.file_name().is_some() && entry.as_ref().is_none_or(|entry| entry.is_file()),
            "{name} is not a regular file, and a link is never followed; give -o one such as tracetop.prom"
        );
        let exists = entry.is_some();
        let target = if exists { path.into() } else { beside(path, "lock") };
        let mut options = OpenOptions::new();
        options.read(true).write(!exists).create(!exists).mode(0o600);
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
        let file =
            options.custom_flags(flags.bits()).open(&target).with_context(|| failure(path))?;
        ensure!(
            holds_only_our_metrics(&file)?,
            "{} is not a file of tracetop's metrics, so it is left as it is; give -o another name, \
             or remove it",
            target.display()
        );
        // Some file systems have no locks, which is no reason to refuse.
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            break;
        }
        if is_at(&file, &target) && path.exists() == exists {
            return Ok(file);
        }
    }
    bail!("another `tracetop metrics` is writing {name}; stop it, or give -o another name")
}

/// An empty file counts too, since replacing it loses nothing.
fn holds_only_our_metrics(file: &File) -> io::Result<bool> {
    const STARTS: [&[u8]; 3] = [b"# HELP tracetop_", b"# TYPE tracetop_", b"tracetop_"];
    const LONGEST_LINE: u64 = 64 << 10;
    let (mut reader, mut line) = (BufReader::new(file), Vec::new());
    let mut starts = &STARTS[..1];
    while reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        if !starts.iter().any(|start| line.starts_with(start)) {
            return Ok(false);
        }
        line.clear();
        starts = &STARTS;
    }
    Ok(true)
}

fn is_at(file: &File, path: &Path) -> bool {
    let identity = |entry: io::Result<fs::Metadata>| entry.ok().map(|it| (it.dev(), it.ino()));
    identity(file.metadata()).is_some_and(|it| Some(it) == identity(path.symlink_metadata()))
}

/// A hidden name in the same folder, which node_exporter does not read.
fn beside(path: &Path, ending: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    let parts = [".".as_ref(), name, ".tracetop-".as_ref(), ending.as_ref()];
    path.with_file_name(OsString::from_iter(parts))
}

/// Returns the file, locked. It is always a new one, so that no link is followed.
fn write_new(path: &Path, text: &str) -> io::Result<File> {
    let _ = fs::remove_file(path);
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    let _ = file.try_lock();
    // node_exporter runs as another user.
    file.set_permissions(Permissions::from_mode(0o644))?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}

fn failure(path: &Path) -> String {
    format!("cannot write {}, whose folder must exist and have room", path.display())
}
