//! All of a trace.dat but its pages. Version 6 lists its parts in a fixed order; version 7 finds the
//! same parts through options, and may compress them.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::clocks::Readings;
use super::input::{CUT_OFF, Input};
use super::time_options;
use crate::event::text::lossy;
use crate::event::{MAX_CPUS, SideEvent, System};
use crate::ftrace::tables::{self, KernelStrings};
use crate::ftrace::{Symbols, format};
use crate::perfetto::compress::{self, Codec};
use crate::source::file::Bytes;
use crate::source::file::checked_cpu;
use crate::source::file::pages::time_map::TimeMap;
use crate::source::file::pages::{self, allowance};
use crate::source::ring::Formats;

pub const MAGIC: &[u8] = b"\x17\x08\x44tracing";
/// The limit on the number of CPUs times the number of instances.
const MAX_STREAMS: usize = 4 * MAX_CPUS;
const MAX_OPTION_SECTIONS: usize = 256;

const DONE: u64 = 0;
const DATE: u64 = 1;
const CPU_STATS: u64 = 2;
const BUFFER: u64 = 3;
const CLOCK: u64 = 4;
const UNAME: u64 = 5;
const OFFSET: u64 = 7;
const CPU_COUNT: u64 = 8;
const TIME_SHIFT: u64 = 12;
const TSC_TO_NS: u64 = 14;
const HEADERS: u64 = 16;
const FTRACE_FORMATS: u64 = 17;
const EVENT_FORMATS: u64 = 18;
const KALLSYMS: u64 = 19;
const PRINTK: u64 = 20;
const CMDLINES: u64 = 21;

/// The top-level buffer, whose name is empty, or an instance.
pub struct Buffer {
    pub name: Arc<str>,
    pub clock: Option<String>,
    pub page_size: usize,
    pub is_compressed: bool,
    /// The places of the CPUs that have any pages.
    pub places: Vec<Place>,
}

/// Where one CPU has its pages.
pub struct Place {
    pub cpu: u16,
    pub offset: u64,
    pub size: u64,
}

/// What the `stats` files of a buffer's CPUs said when recording ended.
#[derive(Default)]
pub struct Stats {
    /// By CPU.
    pub lost: FxHashMap<u16, u64>,
    pub readings: Option<Readings>,
}

#[derive(Default)]
pub struct Header {
    pub long: usize,
    pub codec: Option<Codec>,
    pub formats: Formats,
    pub strings: KernelStrings,
    pub symbols: Symbols,
    pub system: System,
    pub side_events: Vec<SideEvent>,
    pub buffers: Vec<Buffer>,
    pub time_map: TimeMap,
    /// By the buffer's name.
    pub stats: FxHashMap<Arc<str>, Stats>,
    page_size: usize,
    /// The buffer that the next statistics belong to.
    stats_of: Arc<str>,
    parts_read: FxHashSet<u64>,
    /// How many CPUs the buffers so far have listed. A buffer with none counts as one.
    listed_cpus: u64,
    expanded_bytes: usize,
}

impl Header {
    pub fn read(file: &Bytes) -> Result<Self> {
        let mut input = Input(&file[MAGIC.len()..]);
        let version = input.string()?;
        let is_little_endian = input.int(1)? == 0;
        ensure!(
            is_little_endian,
            "it is from a big-endian machine; read it with `trace-cmd report`"
        );
        let long = if input.int(1)? == 4 { 4 } else { 8 };
        let page_size = input.int(4)? as usize;
        let mut header = Self { long, page_size, ..Self::default() };
        match &*version {
            "6" => header.read_version_6(file, input)?,
            "7" => header.read_version_7(file, input)?,
            _ => {
                bail!("it is trace.dat version {version}; use `trace-cmd convert --file-version 7`")
            }
        }
        Ok(header)
    }

    fn read_version_6(&mut self, file: &Bytes, mut input: Input) -> Result<()> {
        for part in HEADERS..=CMDLINES {
            if part == KALLSYMS {
                let (file, at) = (file.clone(), file.len() - input.0.len());
                self.symbols = Symbols::from_kallsyms(move || kallsyms(&file[at..]));
            }
            self.read_part(part, &mut input)?;
        }
        self.set_cpus(input.int(4)?)?;
        let mut instances = Vec::new();
        if input.0.starts_with(b"options") {
            input.string()?;
            while let id @ 1.. = input.int(2)? {
                let mut data = input.sized(4)?;
                match id {
                    BUFFER => instances.push((data.int(8)?, data.string()?)),
                    _ => self.read_option(id, data)?,
                }
            }
        }
        let cpus = self.system.cpus.unwrap_or(0).into();
        self.count_listed(cpus)?;
        self.read_version_6_buffer("", input)?;
        for (offset, name) in instances {
            self.count_listed(cpus)?;
            let input = Input::at(file, offset);
            if input.and_then(|input| self.read_version_6_buffer(&name, input)).is_err() {
                let warning = format!("instance {name} is cut off; copy the file again");
                self.side_events.push(SideEvent::Notice(warning));
                break;
            }
        }
        Ok(())
    }

    fn read_version_6_buffer(&mut self, name: &str, mut input: Input) -> Result<()> {
        let kind = input.string()?;
        ensure!(
            kind == "flyrecord",
            "it holds a latency trace as text; read it with `trace-cmd report`"
        );
        let mut places = Vec::new();
        for cpu in 0..self.system.cpus.unwrap_or(0) as u16 {
            places.push(Place { cpu, offset: input.int(8)?, size: input.int(8)? });
        }
        // The clocks follow, if the file has that option.
        let clocks = input.sized(8).ok().filter(|_| self.parts_read.contains(&CLOCK));
        let clocks = clocks.map(|clocks| lossy(&clocks.0[..clocks.0.len().min(256)]));
        let clock = clocks.as_deref().and_then(tables::selected).map(String::from);
        let page_size = self.page_size;
        self.add_buffer(Buffer {
            name: name.into(),
            clock,
            page_size,
            is_compressed: false,
            places,
        });
        Ok(())
    }

    fn read_version_7(&mut self, file: &Bytes, mut input: Input) -> Result<()> {
        self.codec = match &*input.string()? {
            "none" => None,
            "zlib" => Some(Codec::Zlib),
            "zstd" => Some(Codec::Zstd),
            other => {
                bail!("it is compressed with {other}; use `trace-cmd convert --compression none`")
            }
        };
        input.string()?;
        let mut next = input.int(8)?;
        let mut seen = FxHashSet::default();
        while next != 0 {
            ensure!(seen.insert(next) && seen.len() <= MAX_OPTION_SECTIONS, CUT_OFF);
            let options = section(file, next, self.codec).context(
                "the list of its CPUs' data, which is written last, is missing; copy the file again",
            )?;
            self.count_expanded(&options, file)?;
            next = self.read_options(file, Input(&options))?;
        }
        Ok(())
    }

    /// Returns where the next options are.
    fn read_options(&mut self, file: &Bytes, mut options: Input) -> Result<u64> {
        loop {
            let id = options.int(2)?;
            let mut data = options.sized(4)?;
            match id {
                DONE => return data.int(8),
                BUFFER => self.read_version_7_buffer(file, data)?,
                KALLSYMS => {
                    let (file, at, codec) = (file.clone(), data.int(8)?, self.codec);
                    self.symbols = Symbols::from_kallsyms(move || {
                        let part = section(&file, at, codec).unwrap_or_default();
                        if part.len() <= allowance(file.len()) {
                            kallsyms(&part)
                        } else {
                            Vec::new()
                        }
                    });
                }
                HEADERS..=CMDLINES if self.parts_read.insert(id) => {
                    let part = section(file, data.int(8)?, self.codec)?;
                    self.count_expanded(&part, file)?;
                    self.read_part(id, &mut Input(&part))?;
                }
                _ => self.read_option(id, data)?,
            }
        }
    }

    fn read_version_7_buffer(&mut self, file: &[u8], mut data: Input) -> Result<()> {
        let is_compressed = Input::at(file, data.int(8)?)?.int(4)? >> 16 & 1 == 1;
        let name = data.string()?.into();
        let clock = Some(data.string()?.into_owned()).filter(|clock| !clock.is_empty());
        let page_size = data.int(4)? as usize;
        let cpus = data.int(4)?;
        self.count_listed(cpus)?;
        let mut places = Vec::new();
        for _ in 0..cpus {
            let cpu = checked_cpu(data.int(4)?)?;
            places.push(Place { cpu, offset: data.int(8)?, size: data.int(8)? });
        }
        self.add_buffer(Buffer { name, clock, page_size, is_compressed, places });
        Ok(())
    }

    fn read_part(&mut self, part: u64, input: &mut Input) -> Result<()> {
        match part {
            HEADERS => {
                input.string()?;
                // The file's own word size is trace-cmd's, which may not be the kernel's.
                self.long = format::parse_header_page(input.sized(8)?.0).context(CUT_OFF)?.long;
                input.string()?;
                input.sized(8)?;
            }
            FTRACE_FORMATS => self.read_formats("ftrace", input)?,
            EVENT_FORMATS => {
                for _ in 0..input.int(4)? {
                    self.read_formats(&input.string()?, input)?;
                }
            }
            PRINTK => self.strings = tables::printk_formats(input.sized(4)?.0),
            CMDLINES => self.side_events.push(pages::saved_tasks(input.sized(8)?.0, b"")),
            _ => _ = input.sized(4)?,
        }
        Ok(())
    }

    fn read_formats(&mut self, group: &str, input: &mut Input) -> Result<()> {
        let group = group.into();
        for _ in 0..input.int(4)? {
            // The events of a format with no id are counted as skipped when they are met.
            self.formats.add(&group, input.sized(8)?.0).ok();
        }
        Ok(())
    }

    fn read_option(&mut self, id: u64, mut data: Input) -> Result<()> {
        let text = || lossy(data.0).replace('\0', "");
        match id {
            DATE => {
                let microseconds = time_options::number(&text());
                self.add_offset(microseconds.saturating_mul(1000));
            }
            OFFSET => self.add_offset(time_options::number(&text())),
            TIME_SHIFT if data.0.len() >= 16 => {
                self.time_map.to_host = time_options::guest_clock(data)?
            }
            TSC_TO_NS => self.time_map.scale = time_options::scale(data)?,
            CPU_STATS => self.read_stats(&text())?,
            CLOCK => drop(self.parts_read.insert(CLOCK)),
            UNAME => {
                let text = text();
                let mut words = text.split(' ').skip(1).map(String::from);
                let System { host, release, machine, .. } = &mut self.system;
                for part in [host, release, machine] {
                    *part = words.next().unwrap_or_default();
                }
            }
            CPU_COUNT if data.0.len() == 4 => self.set_cpus(data.int(4)?)?,
            // gpuvis's fork of trace-cmd used this option number first, for `saved_tgids`.
            CPU_COUNT if self.parts_read.insert(id) => {
                self.side_events.push(pages::saved_tasks(b"", data.0))
            }
            _ => {}
        }
        Ok(())
    }

    fn set_cpus(&mut self, cpus: u64) -> Result<()> {
        ensure!(
            cpus <= MAX_CPUS as u64,
            "it claims {cpus} CPUs, past the limit of {MAX_CPUS}; copy the file again"
        );
        self.system.cpus = Some(cpus as u32);
        Ok(())
    }

    fn add_offset(&mut self, nanoseconds: i64) {
        self.time_map.offset_ns = self.time_map.offset_ns.saturating_add(nanoseconds);
    }

    /// One CPU's `stats` file, or the name of the buffer that those after it belong to.
    fn read_stats(&mut self, text: &str) -> Result<()> {
        if let Some((_, name)) = text.split_once("Buffer: ") {
            self.stats_of = name.lines().next().unwrap_or_default().into();
        }
        let cpu = tables::stat(text.as_bytes(), "CPU").and_then(|cpu| u16::try_from(cpu).ok());
        let Some(cpu) = cpu else { return Ok(()) };
        ensure!(self.stats.len() < MAX_STREAMS, CUT_OFF);
        let stats = self.stats.entry(self.stats_of.clone()).or_default();
        stats.lost.extend(tables::lost_events(text.as_bytes()).map(|lost| (cpu, lost)));
        stats.readings = Readings::join(stats.readings, text).or(stats.readings);
        Ok(())
    }

    fn add_buffer(&mut self, mut buffer: Buffer) {
        buffer.places.retain(|place| place.size > 0);
        self.buffers.push(buffer);
    }

    fn count_listed(&mut self, cpus: u64) -> Result<()> {
        self.listed_cpus += cpus.max(1);
        ensure!(
            self.listed_cpus <= MAX_STREAMS as u64,
            "it has more than {MAX_STREAMS} buffers; split it by instance"
        );
        Ok(())
    }

    fn count_expanded(&mut self, section: &[u8], file: &[u8]) -> Result<()> {
        self.expanded_bytes += section.len();
        ensure!(
            self.expanded_bytes <= allowance(file.len()),
            "its header expands to far more than a file of this size can hold; copy the file again"
        );
        Ok(())
    }
}

fn section(file: &[u8], offset: u64, codec: Option<Codec>) -> Result<Cow<'_, [u8]>> {
    let mut input = Input::at(file, offset)?;
    let is_compressed = input.int(8)? >> 16 & 1 == 1;
    let mut body = input.sized(8)?;
    let Some(codec) = codec.filter(|_| is_compressed) else { return Ok(body.0.into()) };
    let len = body.int(4)?;
    let _expanded_len = body.int(4)?;
    let mut expanded = Vec::new();
    compress::expand(codec, body.take(len)?, &mut expanded)?;
    Ok(expanded.into())
}

/// Returns the text of kallsyms. It is empty if this part is damaged, and functions then stay as
/// addresses.
fn kallsyms(part: &[u8]) -> Vec<u8> {
    Input(part).sized(4).map(|text| text.0.to_vec()).unwrap_or_default()
}
