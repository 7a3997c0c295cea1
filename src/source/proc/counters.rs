//! Cycles and instructions for each CPU, from perf events.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};

use anyhow::{Result, bail};
use nix::libc;

use super::cpu_count;
use crate::event::CpuCounts;

const CYCLES: u64 = 0;
const INSTRUCTIONS: u64 = 1;

/// The first version of `struct perf_event_attr`. Type 0 is hardware.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sampling: [u64; 2],
    read_format: u64,
    rest: [u64; 3],
}

struct Group {
    cpu: u16,
    cycles: File,
    instructions: Option<File>,
    /// Time enabled, time running, cycles and instructions, as last read.
    last: [u64; 4],
}

pub struct Counters(Vec<Group>);

impl Counters {
    pub fn open() -> Result<Self> {
        let group = |cpu| {
            let cycles = open_counter(cpu, CYCLES, None)?;
            let instructions = open_counter(cpu, INSTRUCTIONS, Some(&cycles)).ok();
            io::Result::Ok(Group { cpu, cycles, instructions, last: [0; 4] })
        };
        match group(0) {
            Ok(first) => Ok(Self(
                [first].into_iter().chain((1..cpu_count() as u16).flat_map(group)).collect(),
            )),
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                bail!(
                    "may not open perf events; run with sudo, or `sysctl kernel.perf_event_paranoid=0`"
                )
            }
            Err(_) => {
                bail!("this machine has no hardware counters; in a virtual machine, enable its PMU")
            }
        }
    }

    /// The counts since the last call.
    pub fn read(&mut self) -> Vec<CpuCounts> {
        self.0.iter_mut().filter_map(Group::read).collect()
    }
}

impl Group {
    fn read(&mut self) -> Option<CpuCounts> {
        // The number of counters comes first.
        let mut words = [[0; 8]; 5];
        self.cycles.read(words.as_flattened_mut()).ok().filter(|&len| len >= 32)?;
        let now: [u64; 4] = std::array::from_fn(|index| u64::from_ne_bytes(words[index + 1]));
        let [enabled, running, cycles, instructions] =
            std::array::from_fn(|i| now[i].saturating_sub(self.last[i]));
        self.last = now;
        // When someone else needs the counters too, the kernel takes turns.
        let scaled = |count| {
            Some((u128::from(count) * u128::from(enabled)).checked_div(running.into())? as u64)
        };
        let instructions = self.instructions.as_ref().and(scaled(instructions));
        Some(CpuCounts { cpu: self.cpu, cycles: scaled(cycles)?, instructions })
    }
}

fn open_counter(cpu: u16, config: u64, leader: Option<&File>) -> io::Result<File> {
    const TIMES_AND_GROUP: u64 = 0b1011;
    const CLOSE_ON_EXEC: libc::c_ulong = 8;
    const ALL_PROCESSES: libc::pid_t = -1;
    let size = size_of::<Attributes>() as u32;
    let attributes =
        Attributes { size, config, read_format: TIMES_AND_GROUP, ..Default::default() };
    let (cpu, leader) = (libc::c_int::from(cpu), leader.map_or(-1, File::as_raw_fd));
    // SAFETY: the kernel reads `size` bytes of `attributes`, which outlives the call.
    let fd = unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            &raw const attributes,
            ALL_PROCESSES,
            cpu,
            leader,
            CLOSE_ON_EXEC,
        )
    };
    // SAFETY: the descriptor is new, so nothing else owns it.
    (fd >= 0).then(|| unsafe { File::from_raw_fd(fd as i32) }).ok_or_else(io::Error::last_os_error)
}
