//! Cycles and instructions for each CPU, from perf events.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};

use anyhow::{Result, bail};

use super::OnlineCpus;
use crate::event::CpuCounts;

#[derive(Clone, Copy)]
enum Counted {
    Cycles,
    Instructions,
    #[cfg(feature = "internals")]
    Nanoseconds,
}

/// One CPU's counters, which the kernel starts and stops together.
struct Group {
    cpu: u16,
    /// The group's leader. Reading it gives both counts.
    cycles: File,
    instructions: Option<File>,
    last: Totals,
}

/// A group's figures since it was opened.
#[derive(Clone, Copy, Default)]
struct Totals {
    enabled_ns: u64,
    running_ns: u64,
    cycles: u64,
    instructions: u64,
}

pub struct Counters {
    /// What is reported as cycles, and as instructions.
    counted: [Counted; 2],
    groups: BTreeMap<u16, Group>,
}

impl Counters {
    pub fn open() -> Result<Self> {
        Self::open_for([Counted::Cycles, Counted::Instructions])
    }

    /// Counts each CPU's time in place of both figures, which needs no hardware.
    #[cfg(feature = "internals")]
    pub fn of_cpu_clock() -> Result<Self> {
        Self::open_for([Counted::Nanoseconds; 2])
    }

    fn open_for(counted: [Counted; 2]) -> Result<Self> {
        let online = OnlineCpus::open().read().unwrap_or_default();
        let first_cpu = online.first().copied().unwrap_or(0);
        let groups = match Group::open(first_cpu, counted) {
            Ok(first) => BTreeMap::from([(first_cpu, first)]),
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => bail!(
                "may not open perf events; run with sudo, or `sysctl kernel.perf_event_paranoid=0`"
            ),
            Err(cause) if cfg!(target_arch = "arm") => bail!("{cause}; use the arm64 build"),
            Err(_) => {
                bail!("this machine has no hardware counters; in a virtual machine, enable its PMU")
            }
        };
        let mut counters = Self { counted, groups };
        counters.open_missing(&online);
        Ok(counters)
    }

    /// The counts since the last call.
    ///
    /// The kernel stops a CPU's counters for good when it goes offline, as all but one do in a
    /// suspend. It may be back by now, so it is the counters that tell.
    pub fn read(&mut self, online: &[u16]) -> Vec<CpuCounts> {
        let mut counts = Vec::with_capacity(self.groups.len());
        self.groups.retain(|_, group| {
            let Some(now) = group.read_totals() else { return false };
            counts.extend(group.advance_to(now));
            true
        });
        self.open_missing(online);
        counts
    }

    fn open_missing(&mut self, online: &[u16]) {
        for &cpu in online {
            if !self.groups.contains_key(&cpu)
                && let Ok(group) = Group::open(cpu, self.counted)
            {
                self.groups.insert(cpu, group);
            }
        }
    }
}

impl Group {
    fn open(cpu: u16, [first, second]: [Counted; 2]) -> io::Result<Self> {
        let cycles = open_counter(cpu, first, None)?;
        let instructions = open_counter(cpu, second, Some(&cycles)).ok();
        Ok(Self { cpu, cycles, instructions, last: Totals::default() })
    }

    fn advance_to(&mut self, now: Totals) -> Option<CpuCounts> {
        let last = std::mem::replace(&mut self.last, now);
        // When someone else needs the counters too, the kernel multiplexes them. A count is then
        // scaled up from the time that it was running to the whole time.
        let enabled_ns = u128::from(now.enabled_ns.saturating_sub(last.enabled_ns));
        let running_ns = u128::from(now.running_ns.saturating_sub(last.running_ns));
        if running_ns == 0 {
            return None;
        }
        let scaled = |count: u64| (u128::from(count) * enabled_ns / running_ns) as u64;
        let instructions = scaled(now.instructions.saturating_sub(last.instructions));
        Some(CpuCounts {
            cpu: self.cpu,
            cycles: scaled(now.cycles.saturating_sub(last.cycles)),
            instructions: self.instructions.is_some().then_some(instructions),
        })
    }

    /// Returns `None` once the kernel has stopped the group. Stopping breaks the group up and stops
    /// its clock.
    fn read_totals(&mut self) -> Option<Totals> {
        let mut words = [[0; 8]; 5];
        let len = self.cycles.read(words.as_flattened_mut()).ok()?;
        // The last word is missing where instructions can't be counted.
        let word_count = if self.instructions.is_some() { 5 } else { 4 };
        if len < size_of_val(&words[..word_count]) {
            return None;
        }
        let [_counters, enabled_ns, running_ns, cycles, instructions] =
            words.map(u64::from_ne_bytes);
        let totals = Totals { enabled_ns, running_ns, cycles, instructions };
        (enabled_ns > self.last.enabled_ns).then_some(totals)
    }
}

#[cfg(not(target_arch = "arm"))]
fn open_counter(cpu: u16, counted: Counted, leader: Option<&File>) -> io::Result<File> {
    use perf_event_open_sys::bindings as perf;

    const ALL_PROCESSES: i32 = -1;
    let (type_, config) = match counted {
        Counted::Cycles => (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CPU_CYCLES),
        Counted::Instructions => (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_INSTRUCTIONS),
        #[cfg(feature = "internals")]
        Counted::Nanoseconds => (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CPU_CLOCK),
    };
    let read_format = perf::PERF_FORMAT_GROUP
        | perf::PERF_FORMAT_TOTAL_TIME_ENABLED
        | perf::PERF_FORMAT_TOTAL_TIME_RUNNING;
    let mut attributes = perf::perf_event_attr {
        type_,
        // The first version of the structure has all that is needed, and every kernel knows it.
        size: perf::PERF_ATTR_SIZE_VER0,
        config: config.into(),
        read_format: read_format.into(),
        ..Default::default()
    };

    super::open_perf_event(&mut attributes, ALL_PROCESSES, cpu.into(), leader)
}

/// `perf-event-open-sys` has no bindings for 32-bit ARM.
#[cfg(target_arch = "arm")]
fn open_counter(_cpu: u16, _counted: Counted, _leader: Option<&File>) -> io::Result<File> {
    Err(io::Error::other("a 32-bit ARM build does not read hardware counters"))
}
