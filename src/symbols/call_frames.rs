//! Where functions begin and end by `.eh_frame`, which a stripped program keeps.

use std::ops::Range;
use std::sync::Arc;

use gimli::{
    BaseAddresses, CallFrameInstruction as Instruction, CfaRule, CieOrFde, EhFrame, EhFrameHdr,
    EndianSlice, FrameDescriptionEntry, LittleEndian, Operation, Register, UnwindContext,
    UnwindSection,
};

use super::binary::Caller;

/// The registers that a sample has, by DWARF's numbers: rbp, rsp and rip, or x29, x30 and sp.
const KNOWN_REGISTERS: [u16; 3] =
    if cfg!(target_arch = "x86_64") { [6, 7, 16] } else { [29, 30, 31] };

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
    /// Where there is no such index, each function's start and the offset of its entry, in order.
    functions: Vec<(u64, usize)>,
    bases: BaseAddresses,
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

    fn list_functions(&self) -> Option<Vec<(u64, usize)>> {
        let (section, mut functions) = (self.section(), Vec::new());
        // Many entries can share one long common part, so the work on those is limited too.
        let mut bytes_left = 16 * self.eh_frame.bytes.len();
        let mut entries = section.entries(&self.bases);
        while let Some(entry) = entries.next().ok()? {
            if let CieOrFde::Fde(partial) = entry {
                let entry = partial.parse(EhFrame::cie_from_offset).ok()?;
                bytes_left = bytes_left.checked_sub(entry.cie().entry_len())?;
                (!self.has_jumps(&entry)).then_some(())?;
                functions.push((entry.initial_address(), entry.offset()));
            }
        }
        functions.sort_unstable();
        Some(functions)
    }

    pub fn bytes(&self) -> usize {
        let of_index = self.index.as_ref().map_or(0, |index| index.bytes.len());
        self.eh_frame.bytes.len() + of_index + 2 * size_of_val(&self.functions[..])
    }

    /// Returns the start of the function at an address, and how to find its caller from there.
    pub fn find(&self, address: u64) -> Option<(u64, Caller)> {
        let offset = match &self.index {
            Some(index) => self.look_up(index, address)?,
            None => {
                self.functions[..self.functions.partition_point(|it| it.0 <= address)].last()?.1
            }
        };
        let entry =
            self.section().fde_from_offset(&self.bases, offset.into(), EhFrame::cie_from_offset);
        let entry = entry.ok().filter(|entry| entry.contains(address))?;
        let caller = if entry.is_signal_trampoline() {
            Caller::Interrupted
        } else if !self.has_jumps(&entry) && self.can_be_followed(&entry, address).is_some() {
            Caller::ByTables
        } else {
            Caller::Unknown
        };
        Some((entry.initial_address(), caller))
    }

    /// Returns the offset of the entry that the index has for an address.
    fn look_up(&self, index: &Section, address: u64) -> Option<usize> {
        let header = EhFrameHdr::new(&index.bytes, LittleEndian).parse(&self.bases, 8).ok()?;
        let place = header.table()?.lookup(address, &self.bases).ok()?.direct().ok()?;
        place.checked_sub(header.eh_frame_ptr().direct().ok()?)?.try_into().ok()
    }

    /// Given a frame whose address needs memory or another register, framehop would follow the frame
    /// pointer without saying so, and could skip callers.
    fn can_be_followed(&self, entry: &Entry, address: u64) -> Option<()> {
        let (section, mut context) = (self.section(), UnwindContext::new());
        let row =
            entry.unwind_info_for_address(&section, &self.bases, &mut context, address).ok()?;
        let is_known = |register: Register| KNOWN_REGISTERS.contains(&register.0);
        let program = match row.cfa() {
            CfaRule::RegisterAndOffset { register, .. } => {
                return is_known(*register).then_some(());
            }
            CfaRule::Expression(expression) => expression.get(&section).ok()?,
        };
        let mut operations = program.operations(entry.cie().encoding());
        while let Some(operation) = operations.next().ok()? {
            match operation {
                Operation::Deref { .. } => return None,
                Operation::RegisterOffset { register, .. } if !is_known(register) => return None,
                _ => {}
            }
        }
        Some(())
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
