//! The code that each sampled process has mapped, and the named stacks that follow from it.

use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::files::{Files, Version, read_jit_map};
use super::mappings::{Mapping, Mappings};
use super::rings::STACK_BYTES;
use crate::event::{UserFrame, UserStack};
use crate::symbols::JitMap;
use crate::symbols::unwind::{AddressSpace, Code, Module, Registers, StackCopy, Unwinder};

/// Past these limits, the cached processes or stacks are dropped. They are rebuilt as they are
/// needed.
const MAX_PROCESSES: usize = 4096;
const MAX_STACKS: usize = 16_384;
/// A JIT map is checked for changes at this interval. The interval grows by the same amount for
/// each megabyte of the map.
const JIT_MAP_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
struct Process {
    /// The thread through which /proc is read. It is the main thread, unless that has ended, and 0 until
    /// some thread has shown the mappings.
    reader: i32,
    /// Each mapping's value is `None` until its file is needed, and `Some(None)` if the file could
    /// not be read.
    mappings: Mappings<Option<Option<Rc<Module>>>>,
    jit: Jit,
    /// It is a child of ours that has not yet become the user's command.
    is_ours: bool,
}

#[derive(Default)]
struct Jit {
    map: JitMap,
    version: Version,
    next_look: Option<Instant>,
}

impl Process {
    /// Reads the mappings through the thread `reader`. If that thread has ended or has no mappings,
    /// the old mappings are kept and false is returned.
    fn read_mappings(&mut self, reader: i32) -> bool {
        let maps = fs::read(format!("/proc/{reader}/maps")).unwrap_or_default();
        if !maps.is_empty() {
            (self.reader, self.mappings) = (reader, Mappings::default());
            Mapping::list(&maps).for_each(|mapping| self.mappings.add(mapping));
        }
        !maps.is_empty()
    }
}

#[derive(Default)]
pub struct Processes {
    by_pid: FxHashMap<i32, Process>,
    files: Files,
    unwinder: Unwinder,
    frames: Vec<UserFrame>,
    /// The stacks that have been seen recently, by a hash of their function names.
    stacks: FxHashMap<u64, UserStack>,
}

impl Processes {
    fn get(&mut self, pid: i32, tid: i32) -> &mut Process {
        let new = || Process { is_ours: pid as u32 == std::process::id(), ..Process::default() };
        let process = self.by_pid.entry(pid).or_insert_with(new);
        if process.reader == 0 && !process.read_mappings(pid) {
            process.read_mappings(tid);
        }
        process
    }

    /// Reads a process's mappings if they are not known. Returns false for a kernel thread, and for ourselves.
    pub fn is_program(&mut self, pid: i32, tid: i32) -> bool {
        let process = self.get(pid, tid);
        !process.is_ours && !process.mappings.is_empty()
    }

    /// This and `exec` ignore a process that is not known, since /proc will tell all of that when it is needed.
    pub fn add_mapping(&mut self, pid: i32, mapping: Mapping) {
        self.by_pid.entry(pid).and_modify(|process| process.mappings.add(mapping));
    }

    pub fn fork(&mut self, parent_pid: i32, parent_tid: i32, pid: i32) {
        let Process { mappings, is_ours, .. } = self.get(parent_pid, parent_tid);
        let (mappings, is_ours) = (mappings.clone(), *is_ours);
        self.by_pid.insert(pid, Process { reader: pid, mappings, is_ours, jit: Jit::default() });
    }

    pub fn exec(&mut self, pid: i32) {
        self.by_pid.entry(pid).and_modify(|it| *it = Process { reader: pid, ..Process::default() });
    }

    /// Must be called now and then for a process that may map code in a thread which has no events.
    pub fn read_mappings_again(&mut self, pid: i32) {
        if let Some(process) = self.by_pid.get_mut(&pid) {
            process.read_mappings(process.reader);
        }
    }

    pub fn end_thread(&mut self, pid: i32, tid: i32) {
        if let Entry::Occupied(process) = self.by_pid.entry(pid)
            && (pid == tid || process.get().reader == tid)
        {
            let jit_bytes = process.remove().jit.map.bytes();
            self.files.kept_bytes = self.files.kept_bytes.saturating_sub(jit_bytes);
        }
    }

    /// Must be called when the kernel may have dropped a record of a mapping.
    pub fn forget_all(&mut self) {
        self.by_pid.clear();
    }

    pub fn keep_within_limits(&mut self) {
        if self.files.is_full() {
            self.files = Files::default();
            self.forget_all();
        } else if self.by_pid.len() > MAX_PROCESSES {
            self.forget_all();
        }
    }

    /// `bytes` start at the stack pointer. Returns `None` if the thread was in no code that we know of.
    pub fn unwind(
        &mut self,
        pid: i32,
        tid: i32,
        registers: Registers,
        bytes: &[u8],
    ) -> Option<UserStack> {
        self.is_program(pid, tid).then_some(())?;
        let (process, files) = (self.by_pid.get_mut(&pid)?, &mut self.files);
        let stack = StackCopy { start: registers.sp, bytes, is_cut: bytes.len() >= STACK_BYTES };
        let mut space = Space { pid: process.reader, process, files, memory: None };
        self.unwinder.unwind(registers, &stack, &mut space, &mut self.frames);
        (!self.frames.is_empty()).then(|| self.shared_stack())
    }

    fn shared_stack(&mut self) -> UserStack {
        if self.stacks.len() == MAX_STACKS {
            self.stacks.clear();
        }
        let names = Vec::from_iter(self.frames.iter().map(|frame| &*frame.function));
        let new = || UserStack(self.frames[..].into());
        let known = self.stacks.entry(FxBuildHasher.hash_one(names)).or_insert_with(new);
        if *known.0 == *self.frames { known.clone() } else { new() }
    }
}

struct Space<'a> {
    /// Any of the process's threads that is alive.
    pid: i32,
    process: &'a mut Process,
    files: &'a mut Files,
    memory: Option<File>,
}

impl Space<'_> {
    fn generated_function(&mut self, address: u64) -> Option<String> {
        let (jit, now) = (&mut self.process.jit, Instant::now());
        if jit.next_look.is_none_or(|due| due <= now) && !self.files.is_full() {
            if let Some((map, version)) = read_jit_map(self.pid, jit.version) {
                self.files.kept_bytes += map.bytes().saturating_sub(jit.map.bytes());
                (jit.map, jit.version) = (map, version);
            }
            jit.next_look = Some(now + JIT_MAP_PAUSE * (1 + (jit.map.bytes() >> 20) as u32));
        }
        jit.map.find(address)
    }
}

impl AddressSpace for Space<'_> {
    fn code_at(&mut self, address: u64) -> Option<Code> {
        let (mapping, module) = self.process.mappings.find(address)?;
        let offset = (address - mapping.addresses.start).wrapping_add(mapping.offset);
        if let Some(module) = module.get_or_insert_with(|| self.files.module(self.pid, mapping))
            && let Some(address) = module.binary.address_of(offset)
        {
            return Some(Code::InModule(module.clone(), address));
        }
        // Some runtimes generate code into a file that exists only in memory.
        let path: Arc<str> = mapping.path.to_string_lossy().into();
        let is_generated = mapping.inode == 0 || path.starts_with("/memfd:");
        Some(Code::Other(match self.generated_function(address) {
            Some(name) => UserFrame::new(&name, Arc::default()),
            None if is_generated => UserFrame::new(UserFrame::GENERATED, Arc::default()),
            None => UserFrame::unnamed(path, offset),
        }))
    }

    fn read(&mut self, address: u64, out: &mut [u8]) -> bool {
        self.memory =
            self.memory.take().or_else(|| File::open(format!("/proc/{}/mem", self.pid)).ok());
        self.memory.as_ref().is_some_and(|memory| memory.read_exact_at(out, address).is_ok())
    }
}
