//! The names behind the small numbers that intervals and samples carry.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::exchange::Service;
use super::mm_event::ABI_TYPES;
use super::names::Names;
use super::slice_paths::SlicePaths;
use super::stacks::Stacks;
use crate::event::Limit;

/// mm_event has at most twelve types. Any kinds past this limit share one row.
const MAX_STALL_KINDS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MeasuredBy {
    Kprobe,
    MmEvent,
    Tracepoint,
}

impl MeasuredBy {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kprobe => "kprobe",
            Self::MmEvent => "mm_event",
            Self::Tracepoint => "tracepoint",
        }
    }
}

/// A kind of stall, as one source measures it. mm_event's kinds follow the ones named here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StallKind(pub usize);

impl StallKind {
    pub const RUN_QUEUE: Self = Self(0);
    pub const BLOCKED: Self = Self(1);
    pub const RECLAIM: Self = Self(2);
    pub const CGROUP_RECLAIM: Self = Self(3);
    pub const COMPACTION: Self = Self(4);
    pub const MINOR_FAULT: Self = Self(5);
    pub const MAJOR_FAULT: Self = Self(6);

    /// Returns false for `RUN_QUEUE` and `BLOCKED`, which are thread states.
    pub fn is_memory(self) -> bool {
        !matches!(self, Self::RUN_QUEUE | Self::BLOCKED)
    }
}

/// In the order of the constants above.
const BUILT_IN_STALLS: [(MeasuredBy, &str, &[&str]); 7] = [
    (MeasuredBy::Tracepoint, "runqueue", &["/sched_switch"]),
    (MeasuredBy::Tracepoint, "blocked", &["/sched_switch"]),
    (MeasuredBy::Tracepoint, "reclaim", &["_direct_reclaim_begin", "_direct_reclaim_end"]),
    (MeasuredBy::Tracepoint, "memcg_reclaim", &["_memcg_reclaim_begin", "_memcg_reclaim_end"]),
    (MeasuredBy::Tracepoint, "compaction", &["/mm_compaction_begin", "/mm_compaction_end"]),
    (MeasuredBy::Kprobe, "min_flt", &["/fault_begin", "/fault_end"]),
    (MeasuredBy::Kprobe, "maj_flt", &["/fault_begin", "/fault_end"]),
];

#[derive(Clone, Debug)]
pub struct StallLabel {
    pub measured_by: MeasuredBy,
    pub name: Arc<str>,
    /// The events that this kind of stall needs, each given by the end of its name.
    pub events: &'static [&'static str],
}

impl StallLabel {
    fn of_mm_event(name: &str) -> Self {
        Self { measured_by: MeasuredBy::MmEvent, name: name.into(), events: &["/mm_event_record"] }
    }
}

/// The kinds that can be named before any has been seen.
pub fn known_stalls() -> Vec<StallLabel> {
    let of_mm_event = ABI_TYPES.map(StallLabel::of_mm_event);
    Labels::default().stalls.into_iter().chain(of_mm_event).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LimitId(pub u16);

/// One limit of one cgroup.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CgroupLimit {
    pub limit: Limit,
    pub path: Arc<str>,
}

impl CgroupLimit {
    /// Returns whether this limit also applies to the threads under `other`. A limit contains
    /// itself.
    pub fn contains(&self, other: &Self) -> bool {
        self.limit == other.limit && Path::new(&*other.path).starts_with(&*self.path)
    }
}

#[derive(Clone)]
pub struct Labels {
    pub slices: Names,
    pub slice_paths: SlicePaths,
    /// Whether an app's main thread has marked a frame.
    pub has_marked_frames: bool,
    /// The package names of the apps that were launched.
    pub packages: Names,
    pub counters: Names,
    pub stacks: Stacks,
    pub interrupts: Names,
    /// The names of disks, by device number.
    pub disks: BTreeMap<u32, Arc<str>>,
    /// By `LimitId`.
    pub limits: Vec<CgroupLimit>,
    /// The paths of cgroups.
    pub cgroups: Names,
    /// The names of the processes that were killed.
    pub victims: Names,
    /// The addresses of services, such as `10.0.0.7:5432` or a socket's path.
    pub addresses: Names,
    /// The hosts of clients. They have their own table, because a public server has so many clients
    /// that they would crowd out the addresses of services.
    pub hosts: Names,
    /// The services that are listening now.
    pub services: Arc<BTreeSet<Service>>,
    stalls: Vec<StallLabel>,
}

impl Default for Labels {
    fn default() -> Self {
        let label = |(measured_by, name, events): (_, &str, _)| StallLabel {
            measured_by,
            name: name.into(),
            events,
        };
        Self {
            slices: Names::default(),
            has_marked_frames: false,
            slice_paths: SlicePaths::default(),
            packages: Names::default(),
            counters: Names::default(),
            stacks: Stacks::default(),
            interrupts: Names::default(),
            disks: BTreeMap::new(),
            limits: Vec::new(),
            cgroups: Names::default(),
            victims: Names::default(),
            addresses: Names::default(),
            hosts: Names::default(),
            services: Arc::default(),
            stalls: BUILT_IN_STALLS.map(label).into(),
        }
    }
}

impl Labels {
    pub fn limit(&self, id: LimitId) -> &CgroupLimit {
        &self.limits[usize::from(id.0)]
    }

    /// Returns the disk's name, or its major and minor numbers if the trace does not name it.
    pub fn disk_name(&self, device: u32) -> String {
        self.disks.get(&device).map_or_else(|| device_numbers(device), |name| name.to_string())
    }

    pub fn stall(&self, kind: StallKind) -> &StallLabel {
        &self.stalls[kind.0]
    }

    /// Like `stall`, for a kind that may come from another `Labels` which knows more kinds than
    /// this one.
    pub fn find_stall(&self, kind: StallKind) -> Option<&StallLabel> {
        self.stalls.get(kind.0)
    }

    pub fn mm_event_kind(&mut self, name: &str) -> StallKind {
        if let Some(known) = self.find_mm_event_kind(name) {
            return known;
        }
        let name = if self.stalls.len() < MAX_STALL_KINDS { name } else { "other" };
        self.find_mm_event_kind(name).unwrap_or_else(|| {
            self.stalls.push(StallLabel::of_mm_event(name));
            StallKind(self.stalls.len() - 1)
        })
    }

    fn find_mm_event_kind(&self, name: &str) -> Option<StallKind> {
        let is_it = |it: &StallLabel| it.measured_by == MeasuredBy::MmEvent && &*it.name == name;
        self.stalls.iter().position(is_it).map(StallKind)
    }
}

/// Formats a device as its major and minor numbers, such as `8:0`.
pub fn device_numbers(device: u32) -> String {
    format!("{}:{}", device >> 20, device & 0xf_ffff)
}
