//! Survives reading a mapped page that its file no longer has, which raises SIGBUS.
//!
//! The handler puts zeros in place of the whole mapping and notes the fault. The read then goes on,
//! and whoever owns the mapping must discard what was made of it.

use std::ffi::{c_int, c_void};
use std::iter::successors;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// An entry in the list of guarded mappings. The list only grows, so that the signal handler can
/// walk it without a lock.
#[derive(Default)]
struct Entry {
    is_taken: AtomicBool,
    start: AtomicUsize,
    /// The mapping's length, or 0 while the entry has no mapping.
    len: AtomicUsize,
    has_faulted: AtomicBool,
    next: OnceLock<Box<Entry>>,
}

static FIRST_ENTRY: OnceLock<Box<Entry>> = OnceLock::new();
/// The SIGBUS action from before ours was installed, which is Rust's check for a stack overflow.
static EARLIER_ACTION: OnceLock<nix::Result<SigAction>> = OnceLock::new();

/// Guards a mapping until it is dropped.
pub struct Guard(&'static Entry);

impl Guard {
    /// # Safety
    ///
    /// `mapping` must be the whole of a read-only mapping, which must outlive the guard.
    pub unsafe fn new(mapping: &[u8]) -> nix::Result<Self> {
        (*EARLIER_ACTION.get_or_init(install_handler))?;
        let mut entry = FIRST_ENTRY.get_or_init(Box::default);
        while entry.is_taken.swap(true, SeqCst) {
            entry = entry.next.get_or_init(Box::default);
        }
        entry.has_faulted.store(false, SeqCst);
        entry.start.store(mapping.as_ptr() as usize, SeqCst);
        entry.len.store(mapping.len(), SeqCst);
        Ok(Self(entry))
    }

    pub fn has_faulted(&self) -> bool {
        self.0.has_faulted.load(SeqCst)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.len.store(0, SeqCst);
        self.0.is_taken.store(false, SeqCst);
    }
}

fn install_handler() -> nix::Result<SigAction> {
    let flags = SaFlags::SA_SIGINFO | SaFlags::SA_ONSTACK;
    let action = SigAction::new(SigHandler::SigAction(handle), flags, SigSet::empty());
    // SAFETY: the handler uses only atomics and system calls.
    unsafe { sigaction(Signal::SIGBUS, &action) }
}

extern "C" fn handle(_signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: with SA_SIGINFO, the kernel passes a whole `siginfo_t`.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr() as usize) };
    if code == libc::BUS_ADRERR && replace_with_zeros(address) {
        return;
    }
    // The fault is not ours. It happens again on return, and meets the earlier action.
    if let Some(Ok(earlier)) = EARLIER_ACTION.get() {
        // SAFETY: this action was in place before.
        let _ = unsafe { sigaction(Signal::SIGBUS, earlier) };
    }
}

/// False if no guarded mapping holds the address.
fn replace_with_zeros(address: usize) -> bool {
    for entry in successors(FIRST_ENTRY.get(), |entry| entry.next.get()) {
        let (start, len) = (entry.start.load(SeqCst), entry.len.load(SeqCst));
        // Another thread may have given the entry to another mapping between those two reads.
        if address.wrapping_sub(start) < len && entry.start.load(SeqCst) == start {
            entry.has_faulted.store(true, SeqCst);
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: the range is a guarded mapping, which lives as this thread is reading it. It
            // stays readable, and its owner unmaps it as before.
            let zeros = unsafe { libc::mmap(start as _, len, libc::PROT_READ, flags, -1, 0) };
            return zeros != libc::MAP_FAILED;
        }
    }
    false
}
