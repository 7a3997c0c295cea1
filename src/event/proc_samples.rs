//! What /proc and its neighbours said of threads, processes, cgroups and the machine at one moment.

use super::Pressure;
use crate::smaps::{Mapping, Usage};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskInfo {
    pub tid: i32,
    pub tgid: Option<i32>,
    pub name: Option<String>,
    /// The leader's name for the whole process, which may be longer than a thread's 15 bytes.
    pub process_name: Option<String>,
    /// Only a leader has any.
    pub details: ProcessDetails,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProcessDetails {
    pub ppid: Option<i32>,
    /// The command line, with spaces between its words. A live run gives only the program and its
    /// script, unless the user asked for more.
    pub cmdline: Option<String>,
    /// The whole command line, for a live dashboard. It may hold secrets, and is never encoded.
    pub cmdline_on_screen: Option<String>,
    pub cgroup: Option<String>,
}

impl ProcessDetails {
    /// A command line is kept for each process, and that of a JVM can be many kilobytes long.
    pub const MAX_CMDLINE_BYTES: usize = 1024;
}

/// Settings in which a thread can differ from its process, and which no event shows. A field that
/// is `None` leaves the setting unchanged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThreadSettings {
    pub tid: i32,
    /// Whether its scheduling policy is SCHED_IDLE.
    pub has_idle_policy: Option<bool>,
    pub cgroup: Option<String>,
}

/// The pid of the parent of all the kernel's threads. Only init has a lower one.
pub const KTHREADD: i32 = 2;

/// Whether a thread has asked to run only when nothing else wants to, so that its waits are no fault.
/// `priority` is the kernel's.
pub fn is_background(priority: Option<i32>, has_idle_policy: bool) -> bool {
    const NICE_19: i32 = 139;
    has_idle_policy || priority == Some(NICE_19)
}

/// What a thread is doing, as the scheduler sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    /// On a CPU.
    Running,
    /// Waiting for a CPU: the kernel's R and R+.
    Runnable,
    /// In an interruptible sleep (S), or a kernel thread with no work (I, P).
    Sleeping,
    /// In an uninterruptible sleep (D).
    Blocked,
    /// Stopped by a signal (T) or a debugger (t).
    Stopped,
    /// The trace does not say.
    Unknown,
}

/// A thread's state as /proc showed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateSample {
    pub tid: i32,
    pub state: ThreadState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OnCpu {
    pub cpu: u16,
    /// 0 while it idles.
    pub tid: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenSlice {
    pub tid: i32,
    /// The group of the event that will end it, or `user`.
    pub source: String,
    pub name: String,
}

/// What /proc showed of a thread that may have made no event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitSample {
    pub tid: i32,
    /// When the reading of /proc began. The sample says nothing about a wait that began later.
    pub read_from: u64,
    /// `Runnable` also for a thread that may be running.
    pub state: ThreadState,
    /// Where it last ran, or is queued.
    pub cpu: Option<u16>,
    /// The kernel stack, in the form that `ftrace::stack::line` gives.
    pub stack: Option<String>,
    /// The process that holds the file lock that the thread waits for. If the thread sleeps on a
    /// timer, this is the process that holds a write lock on one of the thread's files.
    pub lock_holder: Option<i32>,
    /// The priority on the kernel's scale, on which 120 is nice 0.
    pub priority: Option<i32>,
    /// The thread's CPU affinity, such as `0-3`. It is `None` if the thread may run on all CPUs.
    pub allowed_cpus: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskName {
    /// The kernel's own `dev_t`, with 20 bits of minor number.
    pub device: u32,
    pub name: String,
    pub stuck: Option<Stuck>,
}

/// A disk that has had requests at two readings of the kernel's counters, and completed none between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stuck {
    /// The first of those readings.
    pub since: u64,
    /// How many requests the disk had in flight at that reading.
    pub requests: u32,
}

/// The kinds of limit that a cgroup can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    Cpu,
    Memory,
}

/// One limit of one cgroup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CgroupSample {
    pub limit: Limit,
    pub path: String,
    /// Since the last reading: nanoseconds throttled, summed over CPUs, or times that memory was short.
    pub amount: u64,
    /// The time of this cgroup's last reading, if that was earlier than the last reading of the
    /// other cgroups.
    pub last_read: Option<u64>,
    /// The threads in it and beneath it.
    pub tids: Vec<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProcessSample {
    pub pid: i32,
    /// The CPU time used since the previous sample. It is sent only when scheduling is not traced.
    pub cpu_ns: Option<u64>,
    /// The figures that were read this time.
    pub memory: Usage,
}

/// System-wide figures from /proc. Counts and times run from boot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    pub cpu_times: Vec<CpuTimes>,
    /// By CPU; 0 where unknown.
    pub khz: Vec<u32>,
    /// Minor and major together.
    pub faults: Option<u64>,
    pub major_faults: Option<u64>,
    pub total_kb: Option<u64>,
    pub available_kb: Option<u64>,
    pub pressure: Pressure,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTimes {
    pub cpu: u16,
    pub busy_ns: u64,
    pub idle_ns: u64,
}

/// A CPU's perf counters since the previous side event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuCounts {
    pub cpu: u16,
    pub cycles: u64,
    pub instructions: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Smaps {
    /// 0 for a saved file, which names no process.
    pub pid: i32,
    pub mappings: Vec<Mapping>,
}
