//! Everything in a trace that is not an ftrace event.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{CgroupReading, Gap, InterruptCount, SocketList};
use super::{
    CgroupSample, CpuCounts, DiskName, Hit, Machine, OnCpu, OpenSlice, ProcessSample, Smaps,
    StateSample, TaskInfo, ThreadSettings, WaitSample,
};
use super::{StackSample, TrackEvent};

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
