//! Saved traces and dumps, recognised by their content.

mod bus_error;
mod capture;
mod format;
mod guess;
pub mod hprof;
mod mapped;
mod pages;
mod perfetto;
mod spool;
mod stream;
mod text;
mod trace_dat;
mod unpack;

use std::fs::File;
use std::io::Read;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use self::format::{Format, START_BYTES};
use self::mapped::Files;
pub use self::mapped::ensure_unchanged;
use self::spool::Spool;
pub use self::stream::{Piped, read_pipe};
use self::unpack::{Inside, Unpacked};
use crate::event::heap::HeapDump;
use crate::event::{Batch, Feed, MAX_CPUS, Progress, Replay, SideEvent, Smaps};
use crate::smaps;

/// The most that is read from a pipe.
const MAX_PIPED_BYTES: u64 = 4 << 30;

/// A file's contents, mapped or in memory.
pub trait Contents: Deref<Target = [u8]> + Send + Sync {
    /// Says that these bytes need not stay in memory. They can still be read.
    fn release(&self, _: Range<usize>) {}
}

impl Contents for Vec<u8> {}
impl Contents for &'static [u8] {}

pub type Bytes = Arc<dyn Contents>;

/// A source, ready to be read from its start.
pub struct Saved {
    pub replay: Box<dyn Replay>,
    pub heaps: Vec<Arc<HeapDump>>,
    /// About how long it lasts, in nanoseconds.
    pub duration: u64,
}

pub fn open(path: &Path, progress: &Progress) -> Result<Saved> {
    let saved = Files::watch(path.display().to_string(), |files| {
        if path.is_dir() {
            return capture::open(path, files);
        }
        from_bytes(files.load(&File::open(path)?)?, progress)
    });
    saved.with_context(|| format!("cannot read {}", path.display()))
}

pub fn from_bytes(bytes: Bytes, progress: &Progress) -> Result<Saved> {
    let Unpacked { inside, places, is_cut_off, mut warnings } = unpack::unpack(bytes, progress)?;
    let saved = match inside {
        Inside::File(bytes) => open_unpacked(bytes, is_cut_off, progress),
        Inside::Opened(saved) => Ok(saved),
    };
    let mut saved =
        saved.map_err(|cause| places.into_iter().rfold(cause, |it, at| it.context(at)))?;
    if is_cut_off {
        let warning = "only the start was read, as its compressed data is cut off; copy it again";
        warnings.push(warning.into());
    }
    if !warnings.is_empty() {
        saved.replay = Box::new(Warned { warnings, replay: saved.replay });
    }
    Ok(saved)
}

fn open_unpacked(bytes: Bytes, is_cut_off: bool, progress: &Progress) -> Result<Saved> {
    match Format::of(&bytes) {
        Some(Format::TraceDat) => trace_dat::open(bytes),
        Some(Format::Hprof) => {
            let heaps = vec![Arc::new(hprof::read(&bytes, progress)?)];
            Ok(Saved { replay: Box::new(SideEvents::default()), heaps, duration: 0 })
        }
        Some(Format::Smaps) => Ok(open_smaps(&bytes)),
        Some(Format::Text(text::Form::Plain)) => text::open(bytes, is_cut_off, progress),
        Some(Format::Text(text::Form::Html)) => text::open_page(bytes, progress),
        Some(Format::Perfetto) => perfetto::open(bytes, progress),
        None => bail!(guess::explain(&bytes)),
    }
}

/// Returns the number of a CPU that a source names, or refuses the source if it is past our limit.
fn checked_cpu(cpu: u64) -> Result<u16> {
    ensure!(
        cpu < MAX_CPUS as u64,
        "it has a CPU numbered {cpu}, past the limit of {MAX_CPUS} CPUs; if the machine has fewer, \
         copy the file again"
    );
    Ok(cpu as u16)
}

/// Returns the length of a text without the zeros that a crash or a block device added to its end.
fn unpadded_len(text: &[u8]) -> usize {
    text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
}

fn open_smaps(bytes: &[u8]) -> Saved {
    let (mappings, end) = smaps::parse(&bytes[..unpadded_len(bytes)]);
    let end = end.and_then(|()| smaps::check_last_mapping(&mappings));
    let mut side_events = vec![SideEvent::Smaps(Arc::new(Smaps { pid: 0, mappings }))];
    if let Err(cause) = end {
        let warning = format!("only the start was read, as {cause}; copy /proc/PID/smaps again");
        side_events.push(SideEvent::Notice(warning));
    }
    Saved { replay: Box::new(SideEvents(side_events)), heaps: Vec::new(), duration: 0 }
}

/// Reads the rest of a pipe whose first bytes are in `chunk`.
fn read_rest(mut pipe: impl Read, mut chunk: Vec<u8>) -> Result<Bytes> {
    pipe.by_ref().take(START_BYTES).read_to_end(&mut chunk)?;
    // The start is enough to refuse an endless device.
    if !unpack::is_worth_reading(&chunk) {
        return Ok(Arc::new(chunk));
    }
    let mut spool = Spool::default();
    while !chunk.is_empty() {
        spool.add(&chunk)?;
        let fits = spool.len < MAX_PIPED_BYTES;
        ensure!(fits, "a pipe may hold {} GiB; save it as a file first", MAX_PIPED_BYTES >> 30);
        chunk.clear();
        pipe.by_ref().take(START_BYTES).read_to_end(&mut chunk)?;
    }
    spool.finish()
}

/// A replay that sends some warnings with its first batch.
struct Warned {
    warnings: Vec<String>,
    replay: Box<dyn Replay>,
}

impl Feed for Warned {
    fn next(&mut self, out: &mut Batch) -> bool {
        let has_batch = self.replay.next(out);
        if self.warnings.is_empty() {
            return has_batch;
        }
        let notices = self.warnings.drain(..).map(|warning| (0, SideEvent::Notice(warning)));
        out.side_events.splice(..0, notices);
        true
    }
}

impl Replay for Warned {
    fn fork(&self) -> Box<dyn Replay> {
        Box::new(Self { replay: self.replay.fork(), warnings: self.warnings.clone() })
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

/// A source that has only side events and no timeline.
#[derive(Clone, Default)]
struct SideEvents(Vec<SideEvent>);

impl Feed for SideEvents {
    fn next(&mut self, out: &mut Batch) -> bool {
        out.clear();
        out.side_events.extend(self.0.drain(..).map(|side_event| (0, side_event)));
        !out.side_events.is_empty()
    }
}

impl Replay for SideEvents {
    fn fork(&self) -> Box<dyn Replay> {
        Box::new(self.clone())
    }

    fn fraction(&self) -> f64 {
        1.0
    }

    fn weight(&self) -> usize {
        0
    }
}
