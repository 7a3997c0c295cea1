//! The numbered files of `record --repeat`. None is ever replaced, and only `--keep-newest` removes any.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::fcntl::OFlag;

use crate::event::{Batch, Progress, SideEvent};
use crate::report::units::bytes;
use crate::session::{Output, RoomMaker};
use crate::source::file;

/// A file smaller than this would hold little of an incident.
pub const LEAST_ROOM: u64 = 64 << 10;

#[derive(Clone)]
pub struct Series {
    /// The path that was given to `-o`. Each file's number is inserted before the extension.
    pattern: PathBuf,
    max_total: u64,
    keeps_newest: bool,
}

struct Member {
    number: u64,
    bytes: u64,
}

impl Series {
    pub fn new(path: &Path, max_total: u64, keeps_newest: bool) -> Result<Self> {
        let is_name = path != Path::new("-") && path.file_name().is_some() && !path.is_dir();
        ensure!(is_name, "--repeat writes numbered files; give -o a name such as stall.pftrace");
        Output::check_folder(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { pattern: path.into(), max_total, keeps_newest })
    }

    /// Creates the file with the next free number. A run goes on from the numbers of other runs.
    pub fn create_next(&self) -> Result<(Output, PathBuf)> {
        let last = self.members().last().map_or(0, |member| member.number);
        let numbers = (last..u64::MAX).map(|number| number + 1);
        let (mut output, path) = Output::first_free(numbers.map(|number| self.path(number)))?;
        // The lock keeps any run from removing the file while it is being written.
        let _ = output.file.try_lock();
        if self.keeps_newest {
            output.room_maker =
                Some(Box::new(Growing { series: self.clone(), path: path.clone() }));
        }
        Ok((output, path))
    }

    /// What the next file may take. The files of other runs count too.
    pub fn room(&self) -> Result<u64> {
        let members = self.members();
        let stays =
            |it: &&Member| !self.keeps_newest || !is_finished_incident(&self.path(it.number));
        let used = total(members.iter().filter(stays));
        let room = self.max_total.saturating_sub(used);
        let (which, option) = match self.keeps_newest {
            true => (" that are not finished incidents", ""),
            false => ("", "add --keep-newest, "),
        };
        ensure!(
            room >= LEAST_ROOM,
            "the files numbered after {}{which} take {} of the {} allowed, and the next needs {}; \
             move some away, {option}or raise --max-total",
            self.pattern.display(),
            bytes(used),
            bytes(self.max_total),
            bytes(LEAST_ROOM)
        );
        Ok(room)
    }

    fn path(&self, number: u64) -> PathBuf {
        let [start, end] = self.around_number();
        self.pattern.with_file_name(OsString::from_iter([start, number.to_string().into(), end]))
    }

    fn around_number(&self) -> [OsString; 2] {
        let start =
            OsString::from_iter([self.pattern.file_stem().unwrap_or_default(), "-".as_ref()]);
        let end = self.pattern.extension().map(|it| OsString::from_iter([".".as_ref(), it]));
        [start, end.unwrap_or_default()]
    }

    /// The oldest first. A name such as `stall-01` is not one that we would have given.
    fn members(&self) -> Vec<Member> {
        let [start, end] = self.around_number();
        let member = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let digits =
                name.as_bytes().strip_prefix(start.as_bytes())?.strip_suffix(end.as_bytes())?;
            let number: u64 = str::from_utf8(digits).ok()?.parse().ok()?;
            (number.to_string().as_bytes() == digits).then_some(())?;
            Some(Member { number, bytes: entry.metadata().ok()?.len() })
        };
        let entries = fs::read_dir(self.pattern.with_file_name(".")).into_iter().flatten();
        let mut members = Vec::from_iter(entries.flatten().filter_map(member));
        members.sort_unstable_by_key(|member| member.number);
        members
    }
}

/// The file that is being written, for which the oldest incidents give way.
struct Growing {
    series: Series,
    path: PathBuf,
}

impl Growing {
    /// Returns whether it was an incident that could be removed.
    fn remove(&self, member: &Member) -> bool {
        let path = self.series.path(member.number);
        path != self.path && is_finished_incident(&path) && fs::remove_file(path).is_ok()
    }
}

impl RoomMaker for Growing {
    fn make_room(&self, bytes: u64) {
        let members = self.series.members();
        let mut needed = total(&members).saturating_add(bytes);
        for member in &members {
            if needed > self.series.max_total && self.remove(member) {
                needed = needed.saturating_sub(member.bytes);
            }
        }
    }

    fn free_some(&self) -> bool {
        self.series.members().iter().any(|member| self.remove(member))
    }
}

fn total<'a>(members: impl IntoIterator<Item = &'a Member>) -> u64 {
    members.into_iter().map(|member| member.bytes).fold(0, u64::saturating_add)
}

/// Whether this is a recording of a hit that nobody is writing. A name alone is no proof, since the
/// user's own `stall-20261230.pftrace` has one of the series' names too.
fn is_finished_incident(path: &Path) -> bool {
    /// The hit comes straight after a recording's header.
    const START_BYTES: u64 = 16 << 10;
    let starts_with_hit = || {
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags.bits()).open(path).ok()?;
        let is_being_written = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        (file.metadata().ok()?.is_file() && !is_being_written).then_some(())?;
        let mut start = Vec::new();
        file.take(START_BYTES).read_to_end(&mut start).ok()?;
        let mut replay = file::from_bytes(Arc::new(start), &Progress::default()).ok()?.replay;
        let mut batch = Batch::default();
        replay.next(&mut batch);
        Some(batch.side_events.iter().any(|(_, event)| matches!(event, SideEvent::Hit(_))))
    };
    starts_with_hit().unwrap_or(false)
}
