//! What is kept of one 64-bit ELF file: its names and its unwind tables, and none of its code or data.

use std::cell::Cell;
use std::io::Read;
use std::ops::Range;

use lzma_rust2::XzReader;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};
use object::{LittleEndian as LE, ReadRef};

use super::call_frames::{CallFrames, Section};
use super::go::GoTable;
use super::table::SymbolTable;
use crate::event::UserFrame;

/// At most this much of a file is read. The largest browsers' symbols and tables take about half of it.
pub const MAX_BINARY_BYTES: u64 = 512 << 20;
/// What `.gnu_debugdata` may expand to.
const MAX_EXPANDED_BYTES: u64 = 64 << 20;

/// Refuses a read, before any memory is taken for it, once the file's allowance is used up.
#[derive(Clone, Copy)]
struct Limited<'a, R> {
    data: R,
    bytes_left: &'a Cell<u64>,
}

impl<'a, R: ReadRef<'a>> ReadRef<'a> for Limited<'_, R> {
    fn len(self) -> Result<u64, ()> {
        self.data.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        self.bytes_left.set(self.bytes_left.get().checked_sub(size).ok_or(())?);
        self.data.read_bytes_at(offset, size)
    }

    /// Only sections' names are read this way. Each is charged as the most that it can take.
    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        const LONGEST_NAME: u64 = 4096;
        self.bytes_left.set(self.bytes_left.get().checked_sub(LONGEST_NAME).ok_or(())?);
        let end = range.end.min(range.start.saturating_add(LONGEST_NAME));
        self.data.read_bytes_at_until(range.start..end, delimiter)
    }
}

struct Elf<'a, R: ReadRef<'a>> {
    data: R,
    sections: SectionTable<'a, FileHeader64<LE>, R>,
}

impl<'a, R: ReadRef<'a>> Elf<'a, R> {
    fn parse(data: R) -> Option<(&'a FileHeader64<LE>, Self)> {
        let header = FileHeader64::<LE>::parse(data).ok().filter(|it| it.endian().is_ok())?;
        Some((header, Self { data, sections: header.sections(LE, data).unwrap_or_default() }))
    }

    fn named(&self, name: &str) -> Option<&'a SectionHeader64<LE>> {
        Some(self.sections.section_by_name(LE, name.as_bytes())?.1)
    }

    fn addresses(&self, name: &str) -> Option<Range<u64>> {
        let section = self.named(name)?;
        Some(section.sh_addr(LE)..section.sh_addr(LE).checked_add(section.sh_size(LE))?)
    }

    fn bytes(&self, name: &str) -> Option<&'a [u8]> {
        self.named(name)?.data(LE, self.data).ok().filter(|bytes| !bytes.is_empty())
    }

    fn section(&self, name: &str) -> Option<Section> {
        Some(Section { addresses: self.addresses(name)?, bytes: self.bytes(name)?.into() })
    }

    fn table(&self, kind: elf::SectionType) -> Option<SymbolTable> {
        let symbols = self.sections.iter().find(|section| section.sh_type(LE) == kind)?;
        let strings = self.sections.section(symbols.link(LE)).ok()?.data(LE, self.data).ok()?;
        Some(SymbolTable::new(symbols.data_as_array(LE, self.data).ok()?, strings))
    }

    fn build_id(&self) -> Option<Vec<u8>> {
        let mut notes = self.named(".note.gnu.build-id")?.notes(LE, self.data).ok()??;
        Some(notes.next().ok()??.desc().to_vec()).filter(|id| (2..=64).contains(&id.len()))
    }

    /// Android and Fedora keep the names of a stripped file's functions in it, as a small compressed ELF file.
    fn compressed_table(&self) -> Option<SymbolTable> {
        let most_kb = (2 * MAX_EXPANDED_BYTES / 1024) as u32;
        let reader = XzReader::new_mem_limit(self.bytes(".gnu_debugdata")?, false, most_kb);
        let mut inner = Vec::new();
        reader.take(MAX_EXPANDED_BYTES).read_to_end(&mut inner).ok()?;
        let bytes_left = Cell::new(MAX_BINARY_BYTES);
        Elf::parse(Limited { data: &inner[..], bytes_left: &bytes_left })?.1.table(elf::SHT_SYMTAB)
    }
}

/// Its addresses are the file's own, as `nm` and `objdump` show them.
#[derive(Default)]
pub struct Binary {
    /// The part of the file that each segment of code has, and the address of its start.
    code: Vec<(Range<u64>, u64)>,
    tables: Vec<SymbolTable>,
    go: Option<GoTable>,
    pub(super) call_frames: Option<CallFrames>,
    /// The stubs through which it calls other files.
    stubs: Vec<Range<u64>>,
    /// It is set if the file is stripped, so that a debug file with this id may have more names.
    pub wanted_build_id: Option<Vec<u8>>,
}

/// What a binary says of one address.
pub struct Place {
    /// The start of the function, or the address itself where nothing tells that.
    pub start: u64,
    pub name: Option<String>,
    pub caller: Caller,
}

/// How to find the caller of a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    ByTables,
    /// Go's table says that the function has so many bytes on the stack.
    PastFrame(u32),
    ByFramePointer,
    /// A signal handler returns to it, and the kernel has saved the interrupted registers on the stack.
    Interrupted,
    /// Go's table says that it has none.
    None,
    Unknown,
}

impl Binary {
    /// Returns `None` unless it is a 64-bit little-endian ELF file.
    pub fn read<'a>(data: impl ReadRef<'a>) -> Option<Self> {
        let bytes_left = Cell::new(MAX_BINARY_BYTES);
        let (header, file) = Elf::parse(Limited { data, bytes_left: &bytes_left })?;
        let segments = header.program_headers(LE, file.data).ok()?.iter();
        let code = segments
            .filter(|it| it.p_type(LE) == elf::PT_LOAD && it.p_flags(LE).contains(elf::PF_X));
        let code = code.filter_map(|it| {
            Some((it.p_offset(LE)..it.p_offset(LE).checked_add(it.p_filesz(LE))?, it.p_vaddr(LE)))
        });
        let call_frames = file.section(".eh_frame");
        let call_frames =
            call_frames.and_then(|it| CallFrames::new(it, file.section(".eh_frame_hdr")));
        let go = [".gopclntab", ".data.rel.ro.gopclntab"].into_iter().find_map(|it| file.bytes(it));
        let whole_table = file.table(elf::SHT_SYMTAB);
        Some(Self {
            code: code.take(16).collect(),
            call_frames,
            go: go.and_then(|bytes| GoTable::new(bytes, file.addresses(".text")?)),
            stubs: [".plt", ".plt.sec", ".plt.got"]
                .iter()
                .filter_map(|it| file.addresses(it))
                .collect(),
            wanted_build_id: file.build_id().filter(|_| whole_table.is_none()),
            tables: match whole_table {
                Some(table) => vec![table],
                None => {
                    file.table(elf::SHT_DYNSYM).into_iter().chain(file.compressed_table()).collect()
                }
            },
        })
    }

    /// Takes the names from a debug file, if that has the build id that is wanted.
    pub fn add_debug_file<'a>(&mut self, data: impl ReadRef<'a>) {
        let bytes_left = Cell::new(MAX_BINARY_BYTES);
        if let Some((_, file)) = Elf::parse(Limited { data, bytes_left: &bytes_left })
            && self.wanted_build_id.is_some()
            && file.build_id() == self.wanted_build_id
            && let Some(table) = file.table(elf::SHT_SYMTAB)
        {
            self.tables.push(table);
            self.wanted_build_id = None;
        }
    }

    /// Returns about how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.tables.iter().map(SymbolTable::bytes).sum::<usize>()
            + self.go.as_ref().map_or(0, GoTable::bytes)
            + self.call_frames.as_ref().map_or(0, CallFrames::bytes)
    }

    /// Returns the lowest address of its code.
    pub fn base(&self) -> u64 {
        self.code.iter().map(|&(_, start)| start).min().unwrap_or(0)
    }

    /// Returns the address of the code that lies at an offset in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (part, start) = self.code.iter().find(|(part, _)| part.contains(&offset))?;
        start.checked_add(offset - part.start)
    }

    pub fn place(&self, address: u64) -> Place {
        if let Some(function) = self.go.as_ref().and_then(|table| table.find(address)) {
            let caller = match function.frame_bytes {
                _ if function.is_outermost => Caller::None,
                Some(bytes) => Caller::PastFrame(bytes),
                None => Caller::Unknown,
            };
            return Place { start: function.start, name: Some(function.name), caller };
        }
        let (start, caller) = match self.call_frames.as_ref().and_then(|it| it.find(address)) {
            Some((start, Caller::Interrupted)) => {
                return Place {
                    start,
                    name: Some(UserFrame::SIGNAL.into()),
                    caller: Caller::Interrupted,
                };
            }
            Some((start, caller)) => (Some(start), caller),
            None => (None, Caller::ByFramePointer),
        };
        let is_stub = self.stubs.iter().any(|stubs| stubs.contains(&address));
        let symbol = self.tables.iter().find_map(|table| table.find(address, start));
        match symbol.or_else(|| is_stub.then(|| (address, "[plt]".into()))) {
            Some((start, name)) => Place { start, name: Some(name), caller },
            None => Place { start: start.unwrap_or(address), name: None, caller },
        }
    }
}
