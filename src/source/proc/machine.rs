//! Figures for the whole machine.

use std::path::Path;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::{SysconfVar, sysconf};

use super::stat::TICK_NS;
use super::{read_clock, read_into};
use crate::event::{CpuTimes, MAX_CPUS, Machine, System};

pub fn cpu_count() -> u32 {
    sysconf(SysconfVar::_NPROCESSORS_CONF).ok().flatten().unwrap_or(1).min(MAX_CPUS as _) as u32
}

pub fn system(clock: ClockId) -> System {
    let mut system = System {
        cpus: Some(cpu_count()),
        // The coarse clock moves once a tick.
        jiffy_ns: ClockId::CLOCK_MONOTONIC_COARSE
            .res()
            .ok()
            .map(|tick| Duration::from(tick).as_nanos() as u64),
        boot_realtime_ns: read_clock(ClockId::CLOCK_REALTIME).checked_sub(read_clock(clock)),
        ..System::default()
    };
    if let Ok(name) = nix::sys::utsname::uname() {
        let parts = [name.nodename(), name.release(), name.machine()];
        [system.host, system.release, system.machine] =
            parts.map(|part| part.to_string_lossy().into());
    }
    system
}

pub struct MachineFiles {
    /// Tasks made since boot, as of the last read.
    pub forks: Option<u64>,
    buffer: Vec<u8>,
    /// By CPU; empty where the kernel doesn't scale frequencies.
    frequencies: Vec<String>,
}

impl MachineFiles {
    pub fn open() -> Self {
        let path = |cpu| format!("/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_cur_freq");
        let scaled = if Path::new(&path(0)).exists() { cpu_count() } else { 0 };
        Self { forks: None, buffer: Vec::new(), frequencies: (0..scaled).map(path).collect() }
    }

    pub fn read(&mut self) -> Machine {
        let text =
            String::from_utf8_lossy(read_into("/proc/stat", &mut self.buffer).unwrap_or_default());
        let cpu_times = text.lines().skip(1).map_while(cpu_times).collect();
        self.forks = value(text.as_bytes(), "\nprocesses ");
        let mut machine = Machine { cpu_times, ..Machine::default() };
        let text = read_into("/proc/vmstat", &mut self.buffer).unwrap_or_default();
        (machine.faults, machine.major_faults) =
            (value(text, "\npgfault "), value(text, "\npgmajfault "));
        let text = read_into("/proc/meminfo", &mut self.buffer).unwrap_or_default();
        (machine.total_kb, machine.available_kb) =
            (value(text, "MemTotal:"), value(text, "MemAvailable:"));
        let khz = |path: &String| value(read_into(path, &mut self.buffer)?, "");
        machine.khz = self.frequencies.iter().map(khz).map(|khz| khz.unwrap_or(0) as u32).collect();
        machine
    }
}

fn cpu_times(line: &str) -> Option<CpuTimes> {
    let mut numbers = line.strip_prefix("cpu")?.split(' ').map(|word| word.parse::<u64>().ok());
    let [cpu, user, nice, system, idle, io_wait, irq, softirq] =
        [(); 8].map(|()| numbers.next().flatten());
    let busy_ns = (user? + nice? + system? + irq? + softirq?) * *TICK_NS;
    Some(CpuTimes { cpu: cpu? as u16, busy_ns, idle_ns: (idle? + io_wait?) * *TICK_NS })
}

/// The number that follows `key`.
fn value(text: &[u8], key: &str) -> Option<u64> {
    let rest = text[memchr::memmem::find(text, key.as_bytes())? + key.len()..].trim_ascii_start();
    str::from_utf8(rest.split(u8::is_ascii_whitespace).next()?).ok()?.parse().ok()
}
