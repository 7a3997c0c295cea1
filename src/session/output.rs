//! Opens the file that a recording goes to. We may be root in a folder that others can write to.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{AccessFlags, access, geteuid};

pub struct Output {
    pub name: String,
    pub file: File,
    /// Whether we created the file. If we did, we may truncate it to its last whole packet.
    pub is_ours: bool,
    pub room_maker: Option<Box<dyn RoomMaker>>,
}

/// Removes other files, so that this one can grow.
pub trait RoomMaker: Send {
    /// Called before each write, with the number of bytes that are about to be added.
    fn make_room(&self, bytes: u64);
    /// Called when the disk is full. Returns whether it has freed anything.
    fn free_some(&self) -> bool;
}

impl Write for &Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(room_maker) = &self.room_maker else { return (&self.file).write(bytes) };
        room_maker.make_room(bytes.len() as u64);
        loop {
            match (&self.file).write(bytes) {
                Err(cause) if cause.kind() == ErrorKind::StorageFull && room_maker.free_some() => {}
                result => return result,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        (&self.file).flush()
    }
}

impl Output {
    /// `-` is standard output.
    pub fn create(path: &Path, force: bool) -> Result<Self> {
        if path == Path::new("-") {
            Self::check(path, force)?;
            let file = io::stdout().as_fd().try_clone_to_owned()?.into();
            return Ok(Self {
                name: "standard output".into(),
                file,
                is_ours: false,
                room_maker: None,
            });
        }
        let (name, is_ours) = (path.display().to_string(), !is_stream(path));
        let file = match is_ours {
            true => check_replaceable(path, force).and_then(|()| Ok(replace(path, force)?)),
            false => open_stream(path),
        };
        let file = file.with_context(|| format!("cannot write {name}"))?;
        Ok(Self { file, name, is_ours, room_maker: None })
    }

    /// Creates the first of these files that does not exist. Two runs never get the same one.
    pub fn first_free(paths: impl IntoIterator<Item = PathBuf>) -> Result<(Self, PathBuf)> {
        for path in paths {
            let name = path.display().to_string();
            match replace(&path, false) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                file => {
                    let file = file.with_context(|| format!("cannot write {name}"))?;
                    return Ok((Self { file, name, is_ours: true, room_maker: None }, path));
                }
            }
        }
        bail!("every numbered name is taken; move some files away, or choose another name")
    }

    /// Fails now if no file could be made beside `path`.
    pub fn check_folder(path: &Path) -> io::Result<()> {
        Ok(access(&path.with_file_name("."), AccessFlags::W_OK | AccessFlags::X_OK)?)
    }

    /// Fails now if `create` would fail later, and leaves nothing.
    pub fn check(path: &Path, force: bool) -> Result<()> {
        if path == Path::new("-") {
            ensure!(
                !io::stdout().is_terminal(),
                "a recording is not text; redirect standard output, or give -o a file"
            );
            return Ok(());
        }
        if is_stream(path) {
            return Ok(());
        }
        let check = || {
            check_replaceable(path, force)?;
            if path.exists() {
                Self::check_folder(path)?;
            } else {
                replace(path, false)?;
                fs::remove_file(path)?;
            }
            anyhow::Ok(())
        };
        check().with_context(|| format!("cannot write {}", path.display()))
    }

    /// A new file in the current folder, named for the time in UTC.
    pub fn dated() -> Result<Self> {
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let time = time.replace(['-', ':', 'Z'], "").replace('T', "-");
        let name = |n| {
            PathBuf::from(if n > 1 {
                format!("tracetop-{time}-{n}.pftrace")
            } else {
                format!("tracetop-{time}.pftrace")
            })
        };
        Ok(Self::first_free((1..100).map(name))?.0)
    }
}

/// The user who ran sudo.
fn invoker() -> Option<(u32, u32)> {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    id("SUDO_UID").zip(id("SUDO_GID")).filter(|_| geteuid().is_root())
}

/// Returns whether the path is a pipe or a character device that no other user could have put
/// there.
fn is_stream(path: &Path) -> bool {
    let trusted = [Some(0), Some(geteuid().as_raw()), invoker().map(|ids| ids.0)];
    path.metadata().is_ok_and(|target| is_pipe_or_device(&target))
        && path.symlink_metadata().is_ok_and(|entry| trusted.contains(&Some(entry.uid())))
}

fn is_pipe_or_device(file: &Metadata) -> bool {
    file.file_type().is_fifo() || file.file_type().is_char_device()
}

/// Opens a pipe or a device, and checks its type again. The folder's owner may have replaced it
/// with a link since `is_stream` looked.
fn open_stream(path: &Path) -> Result<File> {
    let file = OpenOptions::new().write(true).open(path)?;
    ensure!(is_pipe_or_device(&file.metadata()?), "it has been replaced; choose another name");
    Ok(file)
}

fn check_replaceable(path: &Path, force: bool) -> Result<()> {
    let Ok(entry) = path.symlink_metadata() else { return Ok(()) };
    ensure!(
        !entry.is_symlink(),
        "it is a symbolic link, which is never followed; give the real path"
    );
    ensure!(entry.is_file(), "it is not a regular file; choose another name");
    ensure!(force, "it exists; choose another name, or add --force");
    Ok(())
}

/// Always creates a new file, so that no link and no old permissions carry over.
fn replace(path: &Path, force: bool) -> io::Result<File> {
    if force && path.exists() {
        fs::remove_file(path)?;
    }
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    if let Some((uid, gid)) = invoker() {
        // Some file systems have no owners.
        let _ = fchown(&file, Some(uid), Some(gid));
    }
    Ok(file)
}
