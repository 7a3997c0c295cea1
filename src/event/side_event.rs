//! Everything in a trace that is not an ftrace event.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{CgroupReading, Gap, InterruptCount, Pressure, SECOND, SocketList};
use super::{StackSample, TrackEvent};
use crate::smaps::{Mapping, Usage};

#[derive(Clone, Debug, PartialEq)]
pub enum SideEvent {
    Loss(Loss),
    /// Time that was not seen, with no count of events. It may have begun before the side event's
    /// time, and comes no later than the first event after it.
    Gap(Gap),
    Skipped(Skipped),
    System(System),
    /// The size in bytes of the file that is being read, which bounds what it can truly hold.
    FileSize(usize),
    /// The events that are switched on from now, as `group/name`.
    Enabled(Vec<String>),
    /// The CPUs that are online from now.
    OnlineCpus(Vec<u16>),
    Tasks(Vec<TaskInfo>),
    /// The settings that /proc showed for these threads. Only threads whose settings are unusual,
    /// or were unusual earlier, are listed.
    ThreadSettings(Vec<ThreadSettings>),
    /// The states in which these threads were found at the side event's time.
    ThreadStates(Vec<StateSample>),
    /// What these CPUs were running at the side event's time, in a recording that starts then.
    Running(Vec<OnCpu>),
    /// The slices that these threads were in, the outermost first. They begin at the side event.
    OpenSlices(Vec<OpenSlice>),
    /// What these threads were waiting in at the side event's time.
    Waits(Vec<WaitSample>),
    UserStacks(Vec<StackSample>),
    Disks(Vec<DiskName>),
    Sockets(SocketList),
    /// The cgroups that are new, or have met a limit, since the time of the last reading.
    Cgroups {
        last_read: u64,
        samples: Vec<CgroupSample>,
    },
    CgroupReadings(Vec<CgroupReading>),
    /// The interrupts that came between `since` and the side event's time.
    Interrupts {
        since: u64,
        counts: Vec<InterruptCount>,
    },
    Processes(Vec<ProcessSample>),
    /// The process that /proc showed at `last_seen` has ended.
    Gone {
        pid: i32,
        last_seen: u64,
    },
    Machine(Machine),
    Counters(Vec<CpuCounts>),
    Smaps(Arc<Smaps>),
    FrameTimeline(FramePacket),
    Track(TrackEvent),
    Rail(RailReading),
    /// The hit that the recording was made for. It comes before everything else.
    Hit(Hit),
    /// One line for the user.
    Notice(String),
}

impl SideEvent {
    /// Returns roughly the bytes that it points to.
    pub fn weight(&self) -> usize {
        /// This stands for the text in one entry of a list, such as a name or a path.
        const TEXT: usize = 64;
        fn with_text<T>(list: &[T]) -> usize {
            size_of_val(list) + TEXT * list.len()
        }
        let len = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        match self {
            Self::Tasks(tasks) => {
                let details = tasks.iter().map(|task| &task.details);
                let cmdlines = details.map(|it| len(&it.cmdline) + len(&it.cmdline_on_screen));
                with_text(tasks) + cmdlines.sum::<usize>()
            }
            Self::Waits(waits) => {
                with_text(waits) + waits.iter().map(|it| len(&it.stack)).sum::<usize>()
            }
            Self::Cgroups { samples, .. } => {
                with_text(samples) + samples.iter().map(|it| size_of_val(&*it.tids)).sum::<usize>()
            }
            Self::Interrupts { counts, .. } => {
                with_text(counts) + counts.iter().map(|it| size_of_val(&*it.by_cpu)).sum::<usize>()
            }
            Self::UserStacks(samples) => {
                let stacks = FxHashMap::from_iter(
                    samples.iter().map(|it| (it.stack.address(), &*it.stack.0)),
                );
                size_of_val(&**samples) + stacks.into_values().map(size_of_val).sum::<usize>()
            }
            Self::Sockets(list) => {
                size_of_val(&*list.listeners)
                    + with_text(&list.unix_servers)
                    + size_of_val(&*list.unanswered)
            }
            Self::Enabled(list) => with_text(list),
            Self::ThreadSettings(list) => with_text(list),
            Self::OpenSlices(list) => with_text(list),
            Self::Disks(list) => with_text(list),
            Self::CgroupReadings(list) => with_text(list),
            Self::Smaps(smaps) => with_text(&smaps.mappings),
            Self::OnlineCpus(list) => size_of_val(&**list),
            Self::ThreadStates(list) => size_of_val(&**list),
            Self::Running(list) => size_of_val(&**list),
            Self::Processes(list) => size_of_val(&**list),
            Self::Counters(list) => size_of_val(&**list),
            Self::Machine(machine) => size_of_val(&*machine.cpu_times) + size_of_val(&*machine.khz),
            Self::FrameTimeline(packet) => packet.message.len(),
            Self::Track(event) => size_of_val(&*event.flows),
            Self::Notice(text) => text.len(),
            Self::System(_) | Self::Hit(_) => TEXT,
            Self::Loss(_)
            | Self::Gap(_)
            | Self::Skipped(_)
            | Self::FileSize(_)
            | Self::Rail(_)
            | Self::Gone { .. } => 0,
        }
    }
}

/// A CPU's events are missing, from the side event's time up to `until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub cpu: u16,
    /// `None` where the source doesn't say how many.
    pub events: Option<u64>,
    pub until: u64,
}

/// The stall, slice or kill that met a trigger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    /// The kind of stall, or the slice's name.
    pub what: String,
    pub start: u64,
    pub end: u64,
    pub cpu: u16,
    /// 0 where it was no thread's.
    pub tid: i32,
    pub thread: String,
    /// The wait had not ended when the hit was saved. `end` is then the moment at which the wait
    /// passed its limit.
    pub is_still_going: bool,
}

impl Hit {
    /// A kill is explained by this much of its victim's time.
    pub const BEFORE_KILL_NS: u64 = SECOND;
    /// The name for an ANR in a trigger and in a hit.
    pub const ANR: &str = "anr";
    /// Android waits at least this long for an app before it declares an ANR.
    pub const BEFORE_ANR_NS: u64 = 5 * SECOND;

    pub fn ns(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    pub fn killer(&self) -> Option<Killer> {
        Killer::named(&self.what).filter(|_| self.start == self.end)
    }

    pub fn is_kill(&self) -> bool {
        self.killer().is_some()
    }

    pub fn is_anr(&self) -> bool {
        self.what == Self::ANR && self.start == self.end
    }

    /// Returns the range of the thread's time that explains the hit.
    pub fn time_to_explain(&self) -> Range<u64> {
        let lead_ns = match self.is_kill() {
            true => Self::BEFORE_KILL_NS,
            false if self.is_anr() => Self::BEFORE_ANR_NS,
            false => 0,
        };
        self.start.saturating_sub(lead_ns)..self.end
    }
}

/// Who ends processes for want of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Killer {
    /// The kernel's own.
    Oom,
    /// Android's, in lmkd or in an old kernel.
    LowMemory,
    SystemdOomd,
    EarlyOom,
}

impl Killer {
    /// The daemons that kill before the kernel has to. Each daemon's threads have its `name` as
    /// their comm.
    pub const DAEMONS: [Self; 2] = [Self::SystemdOomd, Self::EarlyOom];

    /// Returns the name for this killer in a trigger, in a hit and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Oom => "oom",
            Self::LowMemory => "lmk",
            Self::SystemdOomd => "systemd-oomd",
            Self::EarlyOom => "earlyoom",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let mut all = [Self::Oom, Self::LowMemory].into_iter().chain(Self::DAEMONS);
        all.find(|killer| killer.name() == name)
    }

    /// Whether its kills count as OOM kills. Android's are routine, and are counted apart.
    pub fn is_oom(self) -> bool {
        self != Self::LowMemory
    }

    /// Returns the name for use in a sentence, after the word "the".
    pub fn title(self) -> &'static str {
        match self {
            Self::Oom => "OOM killer",
            Self::LowMemory => "low-memory killer",
            Self::SystemdOomd => "systemd-oomd daemon",
            Self::EarlyOom => "earlyoom daemon",
        }
    }
}

/// One packet of SurfaceFlinger's frame timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FramePacket {
    /// The packet's own timestamp, which may lie outside the trace. The side event's time never
    /// does.
    pub ts: u64,
    pub step: FrameStep,
    /// The app's package, taken from the name of the layer.
    pub package: Option<Box<str>>,
    /// The packet's original bytes, so that a recording keeps everything that Perfetto shows of it.
    pub message: Box<[u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameStep {
    /// The actual start of one layer of a frame.
    Start {
        cookie: i64,
        pid: i32,
        token: i64,
        jank_types: u32,
        /// The token of SurfaceFlinger's frame that showed it.
        shown_in: Option<i64>,
    },
    /// The planned start of one layer of a frame.
    ExpectedStart {
        cookie: i64,
        pid: i32,
        token: i64,
    },
    End {
        cookie: i64,
    },
    /// The packet lacks a field, or is of a kind that we don't know.
    Other,
}

/// What the meter of one power rail showed at the side event's time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RailReading {
    /// The recorder's number for it.
    pub index: u32,
    pub name: Arc<str>,
    /// What it feeds, such as `GPU`.
    pub subsystem: Arc<str>,
    /// The energy used since the meter was started.
    pub energy_uj: u64,
}

/// How many events some losses add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LossTotal {
    pub events: u64,
    /// Some loss was of unknown size and was counted as one event, so the truth may be higher.
    pub is_floor: bool,
}

impl LossTotal {
    pub fn add(&mut self, loss: &Loss) {
        self.events = self.events.saturating_add(loss.events.unwrap_or(1));
        self.is_floor |= loss.events.is_none();
    }
}

/// Input that could not be used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Skipped {
    pub bad_pages: u64,
    /// Too short, or with no format file.
    pub bad_records: u64,
    /// Perfetto packets of kinds that we don't read.
    pub unknown_packets: u64,
}

/// Strings are empty where unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct System {
    pub host: String,
    pub release: String,
    pub machine: String,
    pub cpus: Option<u32>,
    pub jiffy_ns: Option<u64>,
    /// Wall-clock time at trace time zero.
    pub boot_realtime_ns: Option<u64>,
    /// The pid of the tracetop that made the trace.
    pub own_pid: Option<i32>,
    /// The kernel's number for the hierarchy of cgroups that processes are listed by, which is 0 for
    /// version 2. `None` where their cgroups are not listed.
    pub cgroup_hierarchy: Option<u32>,
    /// Whether `--filter` has left events out. If it has, an interval that seems unfinished may
    /// really have ended.
    pub has_filter: bool,
}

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
