//! `/proc/PID/stat`.

use std::sync::LazyLock;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::{SysconfVar, sysconf};

use crate::event::SECOND;
use crate::event::text::lossy;

static PAGE_KB: LazyLock<u64> = LazyLock::new(|| setting(SysconfVar::PAGE_SIZE) / 1024);
/// The unit of times in /proc, which is not the kernel's own tick.
pub static TICK_NS: LazyLock<u64> = LazyLock::new(|| SECOND / setting(SysconfVar::CLK_TCK).max(1));

fn setting(name: SysconfVar) -> u64 {
    sysconf(name).ok().flatten().unwrap_or(0) as u64
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    pub comm: String,
    pub is_kernel_thread: bool,
    pub faults: u64,
    pub cpu_ns: u64,
    pub threads: u64,
    /// Tells a process from an earlier one with its pid.
    pub started: u64,
    pub size_kb: u64,
    pub rss_kb: u64,
}

impl Stat {
    pub fn parse(text: &[u8]) -> Option<Self> {
        const KERNEL_THREAD: u64 = 0x20_0000;
        // The name may hold brackets and spaces of its own.
        let (open, close) = (memchr::memchr(b'(', text)?, memchr::memrchr(b')', text)?);
        let mut fields = [""; 25];
        let words = str::from_utf8(&text[close + 1..]).ok()?.split_ascii_whitespace();
        fields[3..].iter_mut().zip(words).for_each(|(field, word)| *field = word);
        // Numbered as in proc(5).
        let field = |number: usize| fields[number].parse::<u64>().ok();
        Some(Self {
            comm: lossy(text.get(open + 1..close)?),
            is_kernel_thread: field(9)? & KERNEL_THREAD != 0,
            faults: field(10)? + field(12)?,
            cpu_ns: (field(14)? + field(15)?) * *TICK_NS,
            threads: field(20)?,
            started: field(22)?,
            size_kb: field(23)? / 1024,
            rss_kb: field(24)? * *PAGE_KB,
        })
    }

    /// One of these changes when its memory does.
    pub fn memory_signs(&self) -> [u64; 3] {
        [self.faults, self.rss_kb, self.size_kb]
    }

    pub fn read(pid: i32) -> Option<Self> {
        use std::io::Read;
        let mut text = [0; 1024];
        let len = std::fs::File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut text).ok()?;
        Self::parse(&text[..len])
    }
}

/// This process's CPU time, and its RSS in kB.
pub fn own_usage() -> (Duration, Option<u64>) {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let pages = statm.split(' ').nth(1).and_then(|pages| pages.parse::<u64>().ok());
    (
        Duration::from_nanos(super::read_clock(ClockId::CLOCK_PROCESS_CPUTIME_ID)),
        pages.map(|n| n * *PAGE_KB),
    )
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
        assert_eq!(Stat::parse(b"7 (cut) S 1"), None);
    }
}
