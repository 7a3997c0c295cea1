//! Mapped files, and noticing when someone truncates or rewrites one under us.

use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail, ensure};
use memmap2::{Mmap, UncheckedAdvice};
use nix::unistd::{SysconfVar, sysconf};

use super::bus_error::Guard;
use super::{Bytes, Contents, Saved, read_rest};
use crate::event::{Batch, Feed, Replay, SideEvent};

const CHANGED: &str = "it was truncated or rewritten while open, or its disk failed";
const FIX: &str = "try again, on a copy that nothing else writes to";

/// The first source that changed while it was being played. Any thread's reader may find that out.
static CHANGED_SOURCE: OnceLock<String> = OnceLock::new();

/// Fails once a source has ended early because it changed.
pub fn ensure_unchanged() -> Result<()> {
    match CHANGED_SOURCE.get() {
        Some(name) => bail!("cannot read all of {name}: {CHANGED}; {FIX}"),
        None => Ok(()),
    }
}

pub struct MappedFile {
    /// This field comes before `map`, so that it is dropped first.
    guard: Guard,
    map: Mmap,
    /// A copy of the file's last page, to detect the changes that raise no SIGBUS. A truncation
    /// within that page raises none. A file that is rewritten may be long enough again before we
    /// next read it. A file that only grows keeps these bytes.
    last_page: Vec<u8>,
}

impl MappedFile {
    pub fn new(file: &File) -> Result<Self> {
        let page_size = sysconf(SysconfVar::PAGE_SIZE)?.unwrap_or(4096) as usize;
        // SAFETY: the bytes are only read, through bounds-checked slices, so a writer can at worst
        // garble them. The guard turns those that a writer takes away into zeros.
        let map = unsafe { Mmap::map(file) }?;
        // SAFETY: this is the whole mapping, and the two are kept together.
        let guard = unsafe { Guard::new(&map) }?;
        let last_page = map[map.len().saturating_sub(page_size)..].to_vec();
        Ok(Self { guard, map, last_page })
    }

    fn has_changed(&self) -> bool {
        // Reading the end of the mapping is what raises the fault, so the comparison must come
        // first.
        !self.map.ends_with(&self.last_page) || self.guard.has_faulted()
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map
    }
}

impl Contents for MappedFile {
    fn release(&self, place: Range<usize>) {
        if self.map.get(place.clone()).is_some_and(|bytes| !bytes.is_empty()) {
            // SAFETY: the range is in the mapping, which is shared and never written through, so
            // the same bytes come back from the file when they are next read.
            _ = unsafe {
                self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, place.start, place.len())
            };
        }
    }
}

/// The files that one source is made of.
#[derive(Default)]
pub struct Files(Vec<Arc<MappedFile>>);

impl Files {
    /// Opens a source with `open`, which loads its files here. `name` is what the user calls it.
    pub fn watch(name: String, open: impl FnOnce(&mut Self) -> Result<Saved>) -> Result<Saved> {
        let mut files = Self::default();
        let saved = open(&mut files);
        // This is checked first, because any other error may be a consequence of the change.
        ensure!(!files.have_changed(), "{CHANGED}; {FIX}");
        let saved = saved?;
        // A heap dump or a smaps file has been read whole by now.
        files.0.retain(|file| Arc::strong_count(file) > 1);
        let source = Arc::new(Source { name, files });
        let watched = Watched { replay: saved.replay, source, until: 0, has_stopped: false };
        Ok(Saved { replay: Box::new(watched), ..saved })
    }

    /// Maps what can be mapped. Pipes and the files in /proc have no size, and are read.
    pub fn load(&mut self, file: &File) -> Result<Bytes> {
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() == 0 {
            return read_rest(file, Vec::new());
        }
        let mapped = Arc::new(MappedFile::new(file)?);
        self.0.push(mapped.clone());
        Ok(mapped)
    }

    fn have_changed(&self) -> bool {
        self.0.iter().any(|file| file.has_changed())
    }
}

struct Source {
    name: String,
    files: Files,
}

/// A replay that ends when one of its files changes. The first batch that may have been made from
/// changed bytes is discarded.
struct Watched {
    replay: Box<dyn Replay>,
    source: Arc<Source>,
    /// The time that the last good batch reached.
    until: u64,
    has_stopped: bool,
}

impl Feed for Watched {
    fn next(&mut self, out: &mut Batch) -> bool {
        if self.has_stopped {
            return false;
        }
        let has_batch = self.replay.next(out);
        if !self.source.files.have_changed() {
            self.until = out.until;
            return has_batch;
        }
        self.has_stopped = true;
        CHANGED_SOURCE.get_or_init(|| self.source.name.clone());
        out.clear();
        out.until = self.until;
        let warning = "only the start was read, as the file changed while it was open";
        out.side_events.push((self.until, SideEvent::Notice(warning.into())));
        true
    }
}

impl Replay for Watched {
    fn fork(&self) -> Box<dyn Replay> {
        Box::new(Self { replay: self.replay.fork(), source: self.source.clone(), ..*self })
    }

    fn fraction(&self) -> f64 {
        self.replay.fraction()
    }

    fn weight(&self) -> usize {
        self.replay.weight()
    }

    fn allow_rows(&mut self) {
        self.replay.allow_rows();
    }
}
