//! Finds the callers in a copy of a thread's stack, and names them.
//!
//! Each step goes by what the function's own file says: `.eh_frame` through framehop, or Go's table. Only
//! code that neither describes, such as a JIT compiler's, is taken to keep a frame pointer. A stack counts
//! as whole only if a table says that its last function has no caller. Any other stack ends in a mark.

use std::cell::RefCell;
use std::num::NonZero;
use std::rc::Rc;
use std::sync::Arc;

use framehop::{CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind};
use framehop::{UnwindRegsNative, Unwinder as _, UnwinderNative};
use rustc_hash::FxHashMap;

use super::binary::{Binary, Caller};
use crate::event::{MAX_FRAMES, UserFrame};

type Tables = UnwinderNative<Arc<[u8]>, MayAllocateDuringUnwind>;

/// A file's places are forgotten past this many, which only bounds their memory.
const MAX_PLACES: usize = 1 << 16;
/// /proc gives no frame pointer. No frame can lie at this one, so a step that needs it fails.
pub const UNKNOWN_FRAME_POINTER: u64 = 1;
/// A missing frame pointer is looked for within so many bytes above the stack pointer.
const LARGEST_FRAME_SEARCHED: u64 = 8 << 10;
/// On arm64 a return address may be signed, in the bits above these.
const ADDRESS_BITS: u64 = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { u64::MAX };

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    /// The link register, which only arm64 has. It is 0 where it is unknown.
    pub lr: u64,
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    fn for_framehop(self) -> UnwindRegsNative {
        UnwindRegsNative::new(self.pc, self.sp, self.fp)
    }

    fn of_caller(pc: u64, registers: &UnwindRegsNative) -> Self {
        Self { pc, sp: registers.sp(), fp: registers.bp(), lr: 0 }
    }

    /// The return address lies just above a Go function's frame.
    fn past_frame(self, bytes: u32, stack: &StackCopy) -> Result<Self, End> {
        let top = self.sp.checked_add(bytes.into()).ok_or(End::Failed)?;
        Ok(Self { pc: stack.word_at(top)?, sp: top.saturating_add(8), ..self })
    }

    /// The stack pointer is at a `ucontext_t`, whose registers start at byte 40.
    fn interrupted(self, stack: &StackCopy) -> Result<Self, End> {
        let saved = |number: u64| stack.word_at(self.sp.saturating_add(40 + 8 * number));
        Ok(Self { fp: saved(10)?, sp: saved(15)?, pc: saved(16)?, lr: 0 })
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    fn for_framehop(self) -> UnwindRegsNative {
        UnwindRegsNative::new(self.lr, self.sp, self.fp)
    }

    fn of_caller(pc: u64, registers: &UnwindRegsNative) -> Self {
        Self { pc, sp: registers.sp(), fp: registers.fp(), lr: 0 }
    }

    /// A Go function that has a frame keeps its return address at the bottom of that.
    fn past_frame(self, bytes: u32, stack: &StackCopy) -> Result<Self, End> {
        let pc = if bytes == 0 { self.lr } else { stack.word_at(self.sp)? };
        Ok(Self { pc, sp: self.sp.saturating_add(bytes.into()), lr: 0, ..self })
    }

    /// The stack pointer is at a `siginfo_t` and a `ucontext_t`, whose registers start at byte 312.
    fn interrupted(self, stack: &StackCopy) -> Result<Self, End> {
        let saved = |number: u64| stack.word_at(self.sp.saturating_add(312 + 8 * number));
        Ok(Self { fp: saved(29)?, lr: saved(30)?, sp: saved(31)?, pc: saved(32)? })
    }
}

/// The bytes from a thread's stack pointer upwards.
pub struct StackCopy<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
    /// Whether the stack may go on past these bytes.
    pub is_cut: bool,
}

impl StackCopy<'_> {
    fn word_at(&self, address: u64) -> Result<u64, End> {
        /// No frame is larger, so an address further on is no part of the stack.
        const LARGEST_FRAME: u64 = 8 << 20;
        let offset = address.checked_sub(self.start).ok_or(End::Failed)?;
        match self.bytes.get(offset as usize..).and_then(<[u8]>::first_chunk) {
            Some(word) => Ok(u64::from_ne_bytes(*word)),
            None if self.is_cut && offset < LARGEST_FRAME => Err(End::Cut),
            None => Err(End::Failed),
        }
    }
}

/// Why there is no next frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Whole,
    Cut,
    Failed,
}

/// A program or library that is ready for unwinding. Processes share it, wherever each has loaded it.
pub struct Module {
    pub binary: Binary,
    path: Arc<str>,
    tables: Tables,
    places: RefCell<FxHashMap<u64, Known>>,
    /// By a function's start, so that all its addresses share one name.
    frames: RefCell<FxHashMap<u64, UserFrame>>,
}

#[derive(Clone)]
struct Known {
    frame: UserFrame,
    start: u64,
    caller: Caller,
}

impl Module {
    pub fn new(binary: Binary, path: Arc<str>) -> Self {
        let mut tables = Tables::new();
        if let Some(frames) = &binary.call_frames {
            let sections = ExplicitModuleSectionInfo {
                base_svma: binary.base(),
                eh_frame_svma: Some(frames.eh_frame.addresses.clone()),
                eh_frame: Some(frames.eh_frame.bytes.clone()),
                eh_frame_hdr_svma: frames.index.as_ref().map(|it| it.addresses.clone()),
                eh_frame_hdr: frames.index.as_ref().map(|it| it.bytes.clone()),
                ..Default::default()
            };
            let base = binary.base();
            tables.add_module(framehop::Module::new(String::new(), base..u64::MAX, base, sections));
        }
        Self { binary, path, tables, places: RefCell::default(), frames: RefCell::default() }
    }

    fn look_up(&self, address: u64) -> Known {
        let (mut places, mut frames) = (self.places.borrow_mut(), self.frames.borrow_mut());
        if places.len() == MAX_PLACES {
            places.clear();
            frames.clear();
        }
        let find = || {
            let place = self.binary.place(address);
            let frame = frames.entry(place.start).or_insert_with(|| match &place.name {
                Some(name) => UserFrame::new(name, self.path.clone()),
                None => UserFrame::unnamed(self.path.clone(), place.start),
            });
            Known { frame: frame.clone(), start: place.start, caller: place.caller }
        };
        places.entry(address).or_insert_with(find).clone()
    }
}

/// What lies at an address of a process.
pub enum Code {
    /// A file's code, and the address within that file.
    InModule(Rc<Module>, u64),
    /// Generated code, or that of a file which can't be read.
    Other(UserFrame),
}

pub trait AddressSpace {
    /// Returns `None` where the process has no code.
    fn code_at(&mut self, address: u64) -> Option<Code>;

    /// Returns whether the process's memory could be read there. It is asked only if the frame pointer is unknown.
    fn read(&mut self, address: u64, out: &mut [u8]) -> bool;
}

#[derive(Default)]
pub struct Unwinder {
    cache: CacheNative<MayAllocateDuringUnwind>,
    /// It has no modules, and so follows frame pointers.
    no_tables: Tables,
}

impl Unwinder {
    /// Replaces `frames` with the stack's, the innermost first. It is left empty if the thread was in no known code.
    pub fn unwind(
        &mut self,
        mut registers: Registers,
        stack: &StackCopy,
        space: &mut impl AddressSpace,
        frames: &mut Vec<UserFrame>,
    ) {
        frames.clear();
        let end = loop {
            match self.step(registers, stack, space, frames) {
                Ok(_) if frames.len() == MAX_FRAMES - 1 => break End::Cut,
                Ok(caller) => registers = Registers { pc: caller.pc & ADDRESS_BITS, ..caller },
                Err(end) => break end,
            }
        };
        if end != End::Whole && !frames.is_empty() {
            let mark = if end == End::Cut { UserFrame::CUT } else { UserFrame::FAILED };
            frames.push(UserFrame::new(mark, Arc::default()));
        }
    }

    /// Adds the frame that the registers are in, and returns those of its caller.
    fn step(
        &mut self,
        registers: Registers,
        stack: &StackCopy,
        space: &mut impl AddressSpace,
        frames: &mut Vec<UserFrame>,
    ) -> Result<Registers, End> {
        // A return address follows its call, which may be the last instruction of a function.
        let is_first = frames.last().is_none_or(|it| &*it.function == UserFrame::SIGNAL);
        let within = registers.pc.checked_sub((!is_first).into()).ok_or(End::Failed)?;
        let (module, address) = match space.code_at(within).ok_or(End::Failed)? {
            Code::InModule(module, address) => (module, address),
            Code::Other(frame) => {
                frames.push(frame);
                return self.follow(None, within, is_first, registers, stack);
            }
        };
        let Known { frame, start, caller } = module.look_up(address);
        frames.push(frame);
        let found = match caller {
            Caller::ByTables => self.follow(Some(&module), address, is_first, registers, stack),
            Caller::ByFramePointer => self.follow(None, within, is_first, registers, stack),
            Caller::PastFrame(bytes) => return registers.past_frame(bytes, stack),
            Caller::Interrupted => return registers.interrupted(stack),
            Caller::None => return Err(End::Whole),
            Caller::Unknown => return Err(End::Failed),
        };
        match found {
            // On arm64 the first function may have its return address in a register that /proc does not give.
            Err(End::Whole) if is_first && registers.fp == UNKNOWN_FRAME_POINTER => {
                Err(End::Failed)
            }
            Err(End::Failed) if registers.fp == UNKNOWN_FRAME_POINTER => {
                let function = within.wrapping_sub(address).wrapping_add(start);
                search_for_caller(function, registers, stack, space).ok_or(End::Failed)
            }
            found => found,
        }
    }

    /// Takes one step by a module's tables, or else by the frame pointer.
    fn follow(
        &mut self,
        module: Option<&Module>,
        address: u64,
        is_first: bool,
        registers: Registers,
        stack: &StackCopy,
    ) -> Result<Registers, End> {
        let address = match NonZero::new(address.wrapping_add(1)).filter(|_| !is_first) {
            Some(next) => FrameAddress::ReturnAddress(next),
            None => FrameAddress::InstructionPointer(address),
        };
        let (mut state, mut end) = (registers.for_framehop(), End::Failed);
        let mut read = |address| stack.word_at(address).map_err(|cause| end = cause);
        let tables = module.map_or(&self.no_tables, |module| &module.tables);
        match tables.unwind_frame(address, &mut state, &mut self.cache, &mut read) {
            Ok(Some(pc)) => Ok(Registers::of_caller(pc, &state)),
            Ok(None) if module.is_some() => Err(End::Whole),
            Ok(None) | Err(_) => Err(end),
        }
    }
}

/// Finds the frame of a function that keeps a frame pointer, when that register is unknown. The stack also
/// holds what earlier calls have left, so a return address counts only if it follows a call of this function.
fn search_for_caller(
    function: u64,
    registers: Registers,
    stack: &StackCopy,
    space: &mut impl AddressSpace,
) -> Option<Registers> {
    let end = registers
        .sp
        .checked_add(LARGEST_FRAME_SEARCHED)
        .filter(|_| cfg!(target_arch = "x86_64"))?;
    (registers.sp..end - 16).step_by(8).find_map(|at| {
        let (fp, pc) = (stack.word_at(at).ok()?, stack.word_at(at + 8).ok()?);
        space.code_at(pc)?;
        (target_of_call_before(pc, space)? == function).then_some(Registers {
            pc,
            sp: at + 16,
            fp,
            lr: 0,
        })
    })
}

/// Decodes the two x86 calls that name their target: directly, or through a slot of the global offset table.
fn target_of_call_before(return_address: u64, space: &mut impl AddressSpace) -> Option<u64> {
    let (mut code, mut slot) = ([0; 6], [0; 8]);
    space.read(return_address.checked_sub(6)?, &mut code).then_some(())?;
    let [first, second, distance @ ..] = code;
    let target = return_address.checked_add_signed(i32::from_le_bytes(distance).into())?;
    match [first, second] {
        [0xff, 0x15] => space.read(target, &mut slot).then(|| u64::from_le_bytes(slot)),
        [_, 0xe8] => Some(target),
        _ => None,
    }
}
