//! The `stat` file of a process or a thread.

use std::fs::{self, File};
use std::io::Read;
use std::sync::LazyLock;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::{SysconfVar, sysconf};

use super::{numbered_entries, read_clock};
use crate::event::text::lossy;
use crate::event::{SECOND, ThreadState};

static PAGE_KB: LazyLock<u64> = LazyLock::new(|| setting(SysconfVar::PAGE_SIZE) / 1024);
/// The unit of times in /proc, which is not the kernel's own tick.
pub static TICK_NS: LazyLock<u64> = LazyLock::new(|| SECOND / setting(SysconfVar::CLK_TCK).max(1));

fn setting(name: SysconfVar) -> u64 {
    sysconf(name).ok().flatten().unwrap_or(0) as u64
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    pub comm: String,
    /// `None` if it is running, runnable or dead. /proc does not tell the first two apart.
    pub waiting_state: Option<ThreadState>,
    pub ppid: i32,
    pub is_zombie: bool,
    pub is_kernel_thread: bool,
    /// The kernel's priority, on the scale where 120 is nice 0.
    pub priority: Option<i32>,
    /// Whether its scheduling policy is SCHED_IDLE.
    pub has_idle_policy: bool,
    /// Where it last ran, or is queued.
    pub cpu: Option<u16>,
    pub faults: u64,
    pub cpu_ns: u64,
    pub threads: u64,
    /// The start time, which tells a process from an earlier one with the same pid.
    pub started: u64,
    pub size_kb: u64,
    pub rss_kb: u64,
    /// Once a process's first thread has exited, its own folder shows no memory. This is the living
    /// thread that the sizes were taken from.
    pub memory_tid: Option<i32>,
}

impl Stat {
    pub fn of_process(pid: i32) -> Option<Self> {
        let read = || Self::read(&format!("/proc/{pid}/stat"));
        // A task that is released during the read shows 0 threads. The file is then read again,
        // because after an `exec` from another thread the process lives on.
        let stat = read().filter(|stat| stat.threads > 0).or_else(read)?;
        if stat.has_memory() || stat.threads <= 1 {
            return Some(stat);
        }
        let living = numbered_entries(&format!("/proc/{pid}/task")).find_map(|entry| {
            Some((entry.id, Self::of_thread(pid, entry.id).filter(Self::has_memory)?))
        });
        let Some((tid, Self { size_kb, rss_kb, .. })) = living else { return Some(stat) };
        Some(Self { size_kb, rss_kb, memory_tid: Some(tid), ..stat })
    }

    pub fn of_thread(pid: i32, tid: i32) -> Option<Self> {
        Self::read(&format!("/proc/{pid}/task/{tid}/stat"))
    }

    fn read(path: &str) -> Option<Self> {
        let mut text = [0; 1024];
        let len = File::open(path).ok()?.read(&mut text).ok()?;
        Self::parse(&text[..len])
    }

    fn parse(text: &[u8]) -> Option<Self> {
        /// The kernel's `PF_KTHREAD`.
        const KERNEL_THREAD: u64 = 0x20_0000;
        const SCHED_IDLE: u64 = 5;
        // The name may hold brackets and spaces of its own.
        let name_start = memchr::memchr(b'(', text)? + 1;
        let name_end = memchr::memrchr(b')', text)?;
        let words = str::from_utf8(&text[name_end + 1..]).ok()?.split_ascii_whitespace();
        // They are numbered as in proc(5), where the one after the name is the third.
        let mut fields = [""; 42];
        for (field, word) in fields[3..].iter_mut().zip(words) {
            *field = word;
        }
        let number = |field: usize| fields[field].parse::<u64>().ok();
        Some(Self {
            comm: lossy(text.get(name_start..name_end)?),
            waiting_state: waiting_state(fields[3]),
            ppid: fields[4].parse().ok()?,
            is_zombie: fields[3] == "Z",
            is_kernel_thread: number(9)? & KERNEL_THREAD != 0,
            priority: fields[18].parse::<i32>().ok().map(|shown| shown + 100),
            has_idle_policy: number(41) == Some(SCHED_IDLE),
            cpu: fields[39].parse().ok(),
            faults: number(10)? + number(12)?,
            cpu_ns: (number(14)? + number(15)?) * *TICK_NS,
            threads: number(20)?,
            started: number(22)?,
            size_kb: number(23)? / 1024,
            rss_kb: number(24)? * *PAGE_KB,
            memory_tid: None,
        })
    }

    /// Whether every thread of the process has exited, and it only waits for its parent.
    pub fn is_dead(&self) -> bool {
        self.is_zombie && self.threads <= 1
    }

    /// The path of one of the process's files that are read from its memory.
    pub fn memory_file(&self, pid: i32, name: &str) -> String {
        match self.memory_tid {
            Some(tid) => format!("/proc/{pid}/task/{tid}/{name}"),
            None => format!("/proc/{pid}/{name}"),
        }
    }

    /// Returns whether the task has an address space. Kernel threads and zombies have none.
    pub fn has_memory(&self) -> bool {
        self.size_kb > 0
    }

    /// Returns the figures of which at least one changes when the process's memory changes.
    pub fn memory_signs(&self) -> [u64; 3] {
        [self.faults, self.rss_kb, self.size_kb]
    }
}

fn waiting_state(letter: &str) -> Option<ThreadState> {
    match letter {
        "S" | "I" | "P" => Some(ThreadState::Sleeping),
        "D" => Some(ThreadState::Blocked),
        "T" | "t" => Some(ThreadState::Stopped),
        _ => None,
    }
}

/// This process's CPU time, and its RSS in kB.
pub fn own_usage() -> (Duration, Option<u64>) {
    let cpu_time = Duration::from_nanos(read_clock(ClockId::CLOCK_PROCESS_CPUTIME_ID));
    let statm = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let rss_pages = statm.split(' ').nth(1).and_then(|pages| pages.parse::<u64>().ok());
    (cpu_time, rss_pages.map(|pages| pages * *PAGE_KB))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_the_fields_after_it() {
        let text = b"7 (a) R 1 (b) S 1 7 7 0 -1 4194560 10 0 2 0 3 4 0 0 20 0 5 0 99 8192 6 1 1\n";
        let stat = Stat::parse(text).unwrap();
        assert_eq!(
            (&*stat.comm, stat.faults, stat.threads, stat.started),
            ("a) R 1 (b", 12, 5, 99)
        );
        assert_eq!((stat.size_kb, stat.cpu_ns, stat.rss_kb), (8, 7 * *TICK_NS, 6 * *PAGE_KB));
        assert_eq!(stat.waiting_state, Some(ThreadState::Sleeping));
        assert_eq!(Stat::parse(b"7 (cut) S 1"), None);
    }
}
