//! Ring-buffer pages into records, for the live kernel, capture folders and trace.dat alike.

use std::mem;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::event::{Batch, Event, Loss, NO_TID, Packer, Record, Schemas, SideEvent, Skipped};
use crate::ftrace::format::{self, FormatError};
use crate::ftrace::page::{BadPage, Events, Page, PageEvent};
use crate::ftrace::tables::KernelStrings;
use crate::ftrace::{COMMON_PID_OFFSET, Schema, Symbols, u32_at};
use crate::perfetto::encode::PageEncoder;

/// Format files by event id, parsed only when such an event is first met. Clones share them, so
/// one thread can switch an event on while another reads.
#[derive(Clone, Default)]
pub struct Formats(Arc<Mutex<FxHashMap<u16, FormatFile>>>);

struct FormatFile {
    group: Arc<str>,
    text: Box<[u8]>,
}

impl Formats {
    pub fn add(&self, group: &Arc<str>, text: &[u8]) -> Result<(), FormatError> {
        let file = FormatFile { group: group.clone(), text: text.into() };
        let id = format::id(text)?;
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(id, file);
        Ok(())
    }

    /// `None` if there is no such file yet. The error is a warning for the user.
    fn parse(&self, id: u16, long: u8) -> Option<Result<Schema, String>> {
        let files = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let FormatFile { group, text } = files.get(&id)?;
        Some(format::parse_for_kernel(group, text, long).map_err(|cause| {
            format!("events with id {id} in group {group} are skipped: their format file is bad, {cause}")
        }))
    }
}

/// One CPU's run of pages.
#[derive(Clone, Copy, Default)]
pub struct CpuStream {
    pub cpu: u16,
    /// The time that this CPU has reached. No earlier event is still to come.
    pub reached: u64,
    /// All that the CPU has lost, if its `stats` file is known.
    pub lost_in_stats: Option<u64>,
    /// The sum of the counts that pages have held.
    lost_in_pages: u64,
    /// The sum of the counts that have gone out as side events.
    lost_reported: u64,
}

impl CpuStream {
    pub fn new(cpu: u16, lost_in_stats: Option<u64>) -> Self {
        Self { cpu, lost_in_stats, ..Self::default() }
    }

    /// How many events were lost that have not been reported yet, given the count that a page holds.
    /// A full page flags a loss with no room to count it, and then only `stats` knows.
    fn count_loss(&mut self, stored: Option<u64>) -> Option<u64> {
        self.lost_in_pages = self.lost_in_pages.saturating_add(stored.unwrap_or(0));
        let known = match stored {
            Some(_) => self.lost_in_pages,
            None => self.lost_in_pages.max(self.lost_in_stats?),
        };
        let unreported = known.saturating_sub(self.lost_reported);
        self.lost_reported += unreported;
        // A gap that `stats` has never counted is of unknown size, not empty.
        (self.lost_reported > 0).then_some(unreported)
    }

    /// Reports what `stats` counts and no page has flagged.
    pub fn finish(&mut self, ts: u64, out: &mut Batch) {
        if let Some(events @ 1..) = self.count_loss(None) {
            let loss = Loss { cpu: self.cpu, events: Some(events), until: ts };
            out.side_events.push((ts, SideEvent::Loss(loss)));
        }
    }

    /// A loss that runs from the last event that was read up to `until`.
    fn gap(&self, events: Option<u64>, until: u64) -> (u64, SideEvent) {
        let from = self.reached.min(until.saturating_sub(1));
        (from, SideEvent::Loss(Loss { cpu: self.cpu, events, until }))
    }
}

/// What is needed to make a record of an event with some id.
#[derive(Clone, Copy)]
struct Binding {
    schema: u16,
    /// `u32::MAX` until the format is parsed.
    min_len: u32,
    tid_offset: Option<u32>,
    /// Its format file has been parsed, whether or not it was good.
    tried: bool,
}

const UNBOUND: Binding = Binding { schema: 0, min_len: u32::MAX, tid_offset: None, tried: false };

/// The binding for the fast path, which takes events whose tid is at `COMMON_PID_OFFSET`.
#[derive(Clone, Copy)]
struct FastBinding {
    schema: u16,
    min_len: u16,
}

/// Marks an event id that has no fast path. No short event is long enough to pass this `min_len`.
const NOT_FAST: FastBinding = FastBinding { schema: 0, min_len: u16::MAX };

/// Where a page is from, and where it lies among the payloads.
#[derive(Clone, Copy)]
struct Origin {
    page_offset: u32,
    cpu: u16,
}

impl Binding {
    fn tid(&self, payload: &[u8]) -> i32 {
        self.tid_offset.map_or(NO_TID, |at| u32_at(payload, at) as i32)
    }
}

impl Origin {
    #[inline(always)]
    fn record(self, event: PageEvent, schema: u16, tid: i32) -> Record {
        Record {
            ts: event.ts,
            offset: self.page_offset + event.offset as u32,
            len: event.payload.len() as u32,
            tid: tid.max(NO_TID),
            cpu: self.cpu,
            schema,
        }
    }
}

/// The fast path: makes records for as long as the events are short and of a known format. It is
/// not inlined, so that the loop's state fits in registers.
#[inline(never)]
fn add_fast(events: &mut Events, fast: &[FastBinding], origin: Origin, records: &mut Vec<Record>) {
    let mut place = *events;
    while let Some((event, after)) = place.peek_short()
        && let Some(binding) = fast.get(usize::from(u32_at(event.payload, 0) as u16))
        && event.payload.len() >= binding.min_len.into()
    {
        let tid = u32_at(event.payload, COMMON_PID_OFFSET) as i32;
        records.push(origin.record(event, binding.schema, tid));
        place = after;
    }
    *events = place;
}

/// What becomes of a page's events.
pub enum Route<'a> {
    /// Each becomes a record. The page lies at this offset among the batch's payloads.
    InPlace(u32),
    /// Switches and wakings become rows. The other events become records, with copies of their payloads.
    Packer(&'a mut Packer),
    /// The same, but switches and wakings are encoded for a recording.
    Encoder(&'a mut PageEncoder),
}

impl Route<'_> {
    fn note_loss(&mut self, cpu: u16) {
        if let Self::Encoder(encoder) = self {
            encoder.note_loss(cpu);
        }
    }
}

#[derive(Clone)]
pub struct PageDecoder {
    formats: Formats,
    strings: Arc<KernelStrings>,
    symbols: Arc<Symbols>,
    /// Bytes in the kernel's `long`.
    long: usize,
    /// By event id.
    bindings: Vec<Binding>,
    /// The same, for `add_fast`.
    fast: Vec<FastBinding>,
    schemas: Schemas,
    skipped: Skipped,
}

impl PageDecoder {
    pub fn new(formats: Formats, strings: KernelStrings, long: usize) -> Self {
        Self {
            formats,
            strings: Arc::new(strings),
            symbols: Arc::default(),
            long,
            bindings: Vec::new(),
            fast: Vec::new(),
            schemas: Schemas::default(),
            skipped: Skipped::default(),
        }
    }

    pub fn with_symbols(self, symbols: impl Into<Arc<Symbols>>) -> Self {
        Self { symbols: symbols.into(), ..self }
    }

    /// For records that the caller makes itself. Returns their `schema`.
    pub fn add_schema(&mut self, schema: Schema) -> u16 {
        Arc::make_mut(&mut self.schemas).push(Arc::new(schema));
        (self.schemas.len() - 1) as u16
    }

    /// Returns whether a page says that events were lost, but not how many.
    pub fn lacks_count(&self, page: &[u8]) -> bool {
        Page::new(page, self.long).is_ok_and(|page| page.follows_loss && page.lost.is_none())
    }

    /// Takes the page that the caller has put in `out`'s spare room, and makes a record of each event.
    /// Returns the page's bytes in use.
    pub fn decode(&mut self, cpu_stream: &mut CpuStream, len: usize, out: &mut Batch) -> usize {
        let mut payloads = mem::take(&mut out.payloads);
        let (page_offset, count) = (payloads.used() as u32, out.records.len());
        let used =
            self.read_page(cpu_stream, payloads.spare(len), &mut Route::InPlace(page_offset), out);
        if out.records.len() > count {
            payloads.commit(used);
        }
        out.payloads = payloads;
        used
    }

    /// Takes a page whose events go where `route` says. Returns the page's bytes in use.
    pub fn read_page(
        &mut self,
        cpu_stream: &mut CpuStream,
        bytes: &[u8],
        route: &mut Route,
        out: &mut Batch,
    ) -> usize {
        let cpu = cpu_stream.cpu;
        let Ok(page) = Page::new(bytes, self.long) else {
            self.skip_page(cpu_stream, route, &mut out.side_events);
            return bytes.len();
        };
        if page.follows_loss {
            let events = cpu_stream.count_loss(page.lost);
            out.side_events.push(cpu_stream.gap(events, page.ts));
            route.note_loss(cpu);
        }
        let mut events = page.events();
        let end = loop {
            let last_ts = match route {
                Route::InPlace(page_offset) => {
                    let (origin, count) =
                        (Origin { page_offset: *page_offset, cpu }, out.records.len());
                    add_fast(&mut events, &self.fast, origin, &mut out.records);
                    out.records[count..].last().map(|record| record.ts)
                }
                Route::Packer(packer) => packer.take_fast(cpu, &mut events, &mut out.rows),
                Route::Encoder(encoder) => encoder.take_fast(cpu, &mut events),
            };
            cpu_stream.reached = last_ts.unwrap_or(cpu_stream.reached);
            let event = match events.take() {
                Ok(Some(event)) => event,
                end => break end,
            };
            let Some(binding) = self.bind(event.payload, &mut out.side_events) else { continue };
            cpu_stream.reached = event.ts;
            let origin = Origin { page_offset: 0, cpu };
            let record = origin.record(event, binding.schema, binding.tid(event.payload));
            self.add_slowly(record, event.payload, route, out);
        };
        match end {
            Ok(_) => {}
            Err(BadPage::Zeros) => self.skipped.bad_pages += 1,
            Err(_) => self.skip_page(cpu_stream, route, &mut out.side_events),
        }
        if out.schemas.len() != self.schemas.len() {
            out.schemas = self.schemas.clone();
        }
        page.used()
    }

    /// Takes an event that no fast path has taken. The record's offset is that of its payload in the page.
    fn add_slowly(&self, record: Record, payload: &[u8], route: &mut Route, out: &mut Batch) {
        let event =
            Event { record: &record, schema: &self.schemas[usize::from(record.schema)], payload };
        let is_taken = match route {
            Route::InPlace(page_offset) => {
                return out.records.push(Record { offset: *page_offset + record.offset, ..record });
            }
            Route::Packer(packer) => packer.take(event, &mut out.rows),
            Route::Encoder(encoder) => encoder.take(&record, payload, &self.schemas),
        };
        if !is_taken {
            out.records.push(Record { offset: out.payloads.push(payload), ..record });
        }
    }

    /// A bad page's events are missing, so it is reported as a loss as well as counted.
    fn skip_page(
        &mut self,
        cpu_stream: &CpuStream,
        route: &mut Route,
        side_events: &mut Vec<(u64, SideEvent)>,
    ) {
        self.skipped.bad_pages += 1;
        route.note_loss(cpu_stream.cpu);
        side_events.push(cpu_stream.gap(None, cpu_stream.reached.saturating_add(1)));
    }

    /// Returns an event's binding, and parses its format the first time that its id is seen. An
    /// event that has no good format, or is too short for its format, is counted as bad and gives
    /// `None`.
    fn bind(&mut self, payload: &[u8], side_events: &mut Vec<(u64, SideEvent)>) -> Option<Binding> {
        let id = u32_at(payload, 0) as u16;
        let index = usize::from(id);
        self.bindings.resize(self.bindings.len().max(index + 1), UNBOUND);
        let binding = &mut self.bindings[index];
        if !binding.tried
            && let Some(parsed) = self.formats.parse(id, self.long as u8)
        {
            binding.tried = true;
            match parsed {
                Ok(schema) => {
                    binding.schema = self.schemas.len() as u16;
                    binding.min_len = schema.min_len();
                    binding.tid_offset = schema.tid_offset;
                    if schema.tid_offset == Some(COMMON_PID_OFFSET)
                        && let Ok(min_len) = binding.min_len.try_into()
                    {
                        self.fast.resize(self.fast.len().max(index + 1), NOT_FAST);
                        self.fast[index] = FastBinding { schema: binding.schema, min_len };
                    }
                    let (strings, symbols) = (self.strings.clone(), self.symbols.clone());
                    let schema = Schema { strings, symbols, ..schema };
                    Arc::make_mut(&mut self.schemas).push(Arc::new(schema));
                }
                Err(warning) => side_events.push((0, SideEvent::Notice(warning))),
            }
        }
        if payload.len() < binding.min_len as usize {
            self.skipped.bad_records += 1;
            return None;
        }
        Some(*binding)
    }

    pub fn report_skipped(&mut self, out: &mut Batch) {
        if self.skipped != Skipped::default() {
            out.side_events.push((0, SideEvent::Skipped(mem::take(&mut self.skipped))));
        }
    }
}
