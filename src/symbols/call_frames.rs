//! Where functions begin and end by `.eh_frame`, which a stripped program keeps.

use std::ops::Range;
use std::sync::Arc;

use gimli::{
    BaseAddresses, CallFrameInstruction as Instruction, CieOrFde, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, LittleEndian, Operation, UnwindSection,
};

type Entry<'a> = FrameDescriptionEntry<EndianSlice<'a, LittleEndian>>;

#[derive(Clone)]
pub struct Section {
    pub addresses: Range<u64>,
    pub bytes: Arc<[u8]>,
}

pub struct CallFrames {
    pub eh_frame: Section,
    /// The linker's index of it, `.eh_frame_hdr`.
    pub index: Option<Section>,
    /// Where there is no such index, each function in order.
    functions: Vec<Range<u64>>,
    bases: BaseAddresses,
}

/// What the tables say of an address.
pub enum Rules {
    /// They describe the function that starts here.
    Found {
        start: u64,
    },
    None,
    /// Following them might never end.
    Endless,
}

impl CallFrames {
    /// Returns `None` for a table that has no index and can't be used whole.
    pub fn new(eh_frame: Section, index: Option<Section>) -> Option<Self> {
        let bases = BaseAddresses::default()
            .set_eh_frame(eh_frame.addresses.start)
            .set_eh_frame_hdr(index.as_ref().map_or(0, |it| it.addresses.start));
        let mut frames = Self { eh_frame, index, functions: Vec::new(), bases };
        if frames.index.is_none() {
            frames.functions = frames.list_functions()?;
        }
        Some(frames)
    }

    fn section(&self) -> EhFrame<EndianSlice<'_, LittleEndian>> {
        let mut section = EhFrame::new(&self.eh_frame.bytes, LittleEndian);
        section.set_address_size(8);
        section
    }

    fn list_functions(&self) -> Option<Vec<Range<u64>>> {
        let (section, mut functions) = (self.section(), Vec::new());
        // Many entries can share one long common part, so the work on those is limited too.
        let mut bytes_left = 16 * self.eh_frame.bytes.len();
        let mut entries = section.entries(&self.bases);
        while let Some(entry) = entries.next().ok()? {
            if let CieOrFde::Fde(partial) = entry {
                let entry = partial.parse(EhFrame::cie_from_offset).ok()?;
                bytes_left = bytes_left.checked_sub(entry.cie().entry_len())?;
                (!self.has_jumps(&entry)).then_some(())?;
                functions.push(entry.initial_address()..entry.end_address());
            }
        }
        functions.sort_unstable_by_key(|function| function.start);
        Some(functions)
    }

    pub fn bytes(&self) -> usize {
        let of_index = self.index.as_ref().map_or(0, |index| index.bytes.len());
        self.eh_frame.bytes.len() + of_index + 2 * size_of_val(&self.functions[..])
    }

    pub fn find(&self, address: u64) -> Rules {
        let Some(index) = &self.index else {
            let earlier =
                &self.functions[..self.functions.partition_point(|it| it.start <= address)];
            let found = earlier.last().filter(|function| function.contains(&address));
            return found.map_or(Rules::None, |function| Rules::Found { start: function.start });
        };
        match self.look_up(index, address).filter(|entry| entry.contains(address)) {
            Some(entry) if self.has_jumps(&entry) => Rules::Endless,
            Some(entry) => Rules::Found { start: entry.initial_address() },
            None => Rules::None,
        }
    }

    fn look_up(&self, index: &Section, address: u64) -> Option<Entry<'_>> {
        let header = EhFrameHdr::new(&index.bytes, LittleEndian).parse(&self.bases, 8).ok()?;
        let place = header.table()?.lookup(address, &self.bases).ok()?.direct().ok()?;
        let offset = place.checked_sub(header.eh_frame_ptr().direct().ok()?)?;
        let offset = usize::try_from(offset).ok()?.into();
        self.section().fde_from_offset(&self.bases, offset, EhFrame::cie_from_offset).ok()
    }

    /// A rule can be a small program, and the unwinder runs it with no limit. No compiler puts a jump in one.
    fn has_jumps(&self, entry: &Entry) -> bool {
        let (section, encoding) = (self.section(), entry.cie().encoding());
        let lists = [
            entry.cie().instructions(&section, &self.bases),
            entry.instructions(&section, &self.bases),
        ];
        let instructions =
            lists.into_iter().flat_map(|mut it| std::iter::from_fn(move || it.next().ok()?));
        let programs = instructions.filter_map(|instruction| match instruction {
            Instruction::DefCfaExpression { expression }
            | Instruction::Expression { expression, .. }
            | Instruction::ValExpression { expression, .. } => expression.get(&section).ok(),
            _ => None,
        });
        let mut operations = programs.flat_map(|program| {
            let mut operations = program.operations(encoding);
            std::iter::from_fn(move || operations.next().ok()?)
        });
        operations.any(|it| matches!(it, Operation::Bra { .. } | Operation::Skip { .. }))
    }
}
