//! Copies the stack of a thread that is off its CPU from /proc, which neither stops nor signals it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use nix::time::ClockId;

use super::rings::STACK_BYTES;
use crate::source::proc::read_clock;
use crate::symbols::unwind::{Registers, UNKNOWN_FRAME_POINTER};

pub struct Asleep {
    pub ts: u64,
    pub registers: Registers,
    pub stack: Vec<u8>,
}

impl Asleep {
    /// Returns `None` if the thread is runnable, or has moved while its stack was copied.
    pub fn read(pid: i32, tid: i32, clock: ClockId) -> Option<Self> {
        // The file has the call that the thread is in and its arguments, and then the two registers.
        let read_call = || fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok();
        let call = read_call()?;
        let mut words = call.split_ascii_whitespace().rev();
        let mut register = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let (pc, sp) = (register()?, register()?);
        let (mut stack, ts) = (vec![0; STACK_BYTES], read_clock(clock));
        let memory = File::open(format!("/proc/{pid}/task/{tid}/mem")).ok()?;
        let len = memory.read_at(&mut stack, sp).ok()?;
        stack.truncate(len);
        let registers = Registers { pc, sp, fp: UNKNOWN_FRAME_POINTER, lr: 0 };
        (read_call()? == call).then_some(Self { ts, registers, stack })
    }
}
