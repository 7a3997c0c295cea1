//! A capture folder: a copy of tracefs, with each CPU's pages in its `trace_pipe_raw`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;

use super::pages::time_map::TimeMap;
use super::pages::{self, Stream};
use super::{Bytes, Files, Saved, checked_cpu};
use crate::event::text::lossy;
use crate::event::{SideEvent, System};
use crate::ftrace::{format, tables};
use crate::source::live::Tracefs;
use crate::source::ring::{CpuStream, Formats, PageDecoder};

/// The longest real text file is `saved_tgids`, which can list 4 million threads.
pub const MAX_TEXT_FILE_BYTES: u64 = 64 << 20;

/// Where a capture's files are.
pub trait Folder {
    fn text(&mut self, name: &str) -> Result<Vec<u8>>;
    /// Returns the events, as `group/name`.
    fn events(&self) -> Vec<String>;
    /// The names of the folders in `per_cpu`, such as `cpu0`.
    fn cpu_folders(&self) -> Vec<String>;
    /// `None` if there is no such file.
    fn pages(&mut self, name: &str) -> Result<Option<Bytes>>;
    /// The size of the pages that have been asked for.
    fn size(&self) -> usize;
}

struct OnDisk<'a> {
    path: &'a Path,
    copy: Tracefs,
    files: &'a mut Files,
    /// The device, inode and size of each file of pages. The first two make links to one file count
    /// once.
    sizes: FxHashSet<(u64, u64, usize)>,
}

impl Folder for OnDisk<'_> {
    fn text(&mut self, name: &str) -> Result<Vec<u8>> {
        read_text_file(&self.path.join(name))
    }

    fn events(&self) -> Vec<String> {
        self.copy.events()
    }

    fn cpu_folders(&self) -> Vec<String> {
        self.copy.list("per_cpu")
    }

    fn pages(&mut self, name: &str) -> Result<Option<Bytes>> {
        if !self.path.join(name).is_file() {
            return Ok(None);
        }
        let file = File::open(self.path.join(name))?;
        let (metadata, bytes) = (file.metadata()?, self.files.load(&file)?);
        self.sizes.insert((metadata.dev(), metadata.ino(), bytes.len()));
        Ok(Some(bytes))
    }

    fn size(&self) -> usize {
        self.sizes.iter().map(|it| it.2).fold(0, usize::saturating_add)
    }
}

pub fn open(path: &Path, files: &mut Files) -> Result<Saved> {
    let copy = Tracefs::at(path);
    // Reading a live tracefs would block, and would consume another tracer's events.
    ensure!(
        !copy.is_mounted(),
        "it is a live tracefs; to trace with it, use --tracefs and no SOURCE"
    );
    read(&mut OnDisk { path, copy, files, sizes: FxHashSet::default() })
}

pub fn read(folder: &mut dyn Folder) -> Result<Saved> {
    let header = folder
        .text("events/header_page")
        .context("a capture folder is a copy of tracefs, and this has no events/header_page")?;
    let page = format::parse_header_page(&header).context("events/header_page is damaged")?;
    if let Some(clock) = tables::selected(&lossy(&optional(folder, "trace_clock"))) {
        super::trace_dat::check_clock(clock)?;
    }

    let mut side_events = vec![pages::saved_tasks(
        &optional(folder, "saved_cmdlines"),
        &optional(folder, "saved_tgids"),
    )];
    let formats = Formats::default();
    for event in folder.events() {
        let name = format!("events/{event}/format");
        let group = event.split('/').next();
        if let Ok(text) = folder.text(&name)
            && let Err(cause) = formats.add(&group.unwrap_or_default().into(), &text)
        {
            side_events
                .push(SideEvent::Notice(format!("{name} is skipped, as {cause}; copy it again")));
        }
    }

    // `header_page` gives the top-level buffer's size, even in an instance that has another.
    let subbuf_kb = lossy(&optional(folder, "buffer_subbuf_size_kb")).trim().parse::<usize>();
    let page_size = subbuf_kb.ok().and_then(|kb| kb.checked_mul(1024)).unwrap_or(page.page_size);
    let mut streams = Vec::new();
    let cpus = cpus_of(folder)?;
    for &cpu in &cpus {
        let name = format!("per_cpu/cpu{cpu}/trace_pipe_raw");
        let Some(bytes) = folder.pages(&name).context(name)? else { continue };
        let lost = tables::lost_events(&optional(folder, &format!("per_cpu/cpu{cpu}/stats")));
        let place = 0..bytes.len();
        streams.push(Stream::new(CpuStream::new(cpu, lost), page_size, bytes, place, None)?);
    }
    ensure!(
        !streams.is_empty(),
        "it has no per_cpu/cpuN/trace_pipe_raw; copy those from tracefs too"
    );
    let cpus = cpus.last().map(|&cpu| u32::from(cpu) + 1);
    side_events.push(SideEvent::System(System { cpus, ..System::default() }));
    let strings = tables::printk_formats(&optional(folder, "printk_formats"));
    let decoder = PageDecoder::new(formats, strings, page.long);
    Ok(pages::play(decoder, vec![streams], side_events, TimeMap::default(), folder.size()))
}

fn cpus_of(folder: &dyn Folder) -> Result<BTreeSet<u16>> {
    let number = |name: String| name.strip_prefix("cpu")?.parse().ok();
    folder.cpu_folders().into_iter().filter_map(number).map(checked_cpu).collect()
}

fn optional(folder: &mut dyn Folder, name: &str) -> Vec<u8> {
    folder.text(name).unwrap_or_default()
}

/// Reads a regular file only, because reading a pipe or a device might never end.
fn read_text_file(path: &Path) -> Result<Vec<u8>> {
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let mut text = Vec::new();
    File::open(path)?.take(MAX_TEXT_FILE_BYTES).read_to_end(&mut text)?;
    Ok(text)
}
