//! Turns events into intervals and samples. Each subject has its own file. Nothing here does I/O,
//! and every table has a size limit.

mod android;
mod cgroup_limits;
mod cgroups;
pub mod clusters;
mod coverage;
mod cpu_counters;
mod dirtying;
mod dispatch;
mod exchange;
mod faults;
mod forgetting;
mod frame;
mod gpu;
mod interval;
mod labels;
mod levels;
mod marker_parse;
mod marker_pids;
mod markers;
mod mentions;
mod mm_event;
mod names;
mod pairing;
mod preamble;
mod reclaim;
mod resident;
mod scheduler;
mod sink;
mod slice_paths;
mod slices;
mod stacks;
mod tasks;
#[cfg(test)]
mod tests;
mod track_events;
mod tracker;
mod user_stacks;
mod victims;
mod wait_stacks;

pub use self::android::{AndroidSigns, FramePart, LaunchMarkers, Monitor, StartKind, method_of};
pub use self::coverage::GroupId;
pub use self::cpu_counters::Hardware;
pub use self::dispatch::Trackers;
pub use self::exchange::{Exchange, Pattern, Service, Side};
pub use self::forgetting::Folded;
pub use self::frame::{Frame, Jank};
pub use self::interval::{CallNames, KillFacts, Operation, PowerLevel, Startup, Transfer};
pub use self::interval::{Interval, IntervalKind, Sample, StallTimes, Unit, Waker};
pub use self::labels::{Labels, LimitId, MeasuredBy, StallKind, device_numbers, known_stalls};
pub use self::levels::{FREQUENCY_LIMIT, THERMAL};
pub use self::names::{Name, NameId};
pub use self::pairing::{Begun, Ending, Pairing};
pub use self::resident::RESIDENT;
pub use self::sink::{Both, Nothing, Sink, Step, SummedFrom};
pub use self::slice_paths::PathId;
pub use self::slices::Source;
pub use self::stacks::{StackId, reason};
pub use self::tasks::{Departure, ProcessLink, Slot, Sums, TaskId, Tasks, Thread};
pub use self::track_events::TRACK_EVENTS;
pub use self::tracker::{AnyTracker, Context, Owner, Shared, Tracker, boxed};
pub use self::victims::Victims;
use crate::event::EventGroup;
use crate::subjects;

/// Stands for the process of a saved smaps file, which names none.
pub const UNKNOWN_PID: i32 = i32::MAX;

/// Returns every tracker but the scheduler, in the order in which they get an event.
fn all_trackers() -> Vec<Box<dyn AnyTracker>> {
    let mut trackers = vec![
        boxed::<cpu_counters::CpuCounters>(),
        boxed::<mm_event::MmEvent>(),
        boxed::<reclaim::Reclaim>(),
        boxed::<faults::Faults>(),
        boxed::<dirtying::Dirtying>(),
        boxed::<markers::Markers>(),
        boxed::<gpu::Gpu>(),
        boxed::<wait_stacks::WaitStacks>(),
        boxed::<user_stacks::UserStacks>(),
        boxed::<cgroups::Cgroups>(),
        boxed::<cgroup_limits::CgroupLimits>(),
        boxed::<resident::Resident>(),
        boxed::<levels::Levels>(),
    ];
    trackers.extend(subjects::ALL.iter().filter_map(|subject| Some(subject.tracker?())));
    trackers.push(boxed::<mentions::Mentions>());
    trackers
}

/// What the trackers have declared, with the scheduler's first.
pub fn event_groups() -> Vec<&'static EventGroup> {
    let others = all_trackers().into_iter().flat_map(|tracker| tracker.groups());
    scheduler::EVENTS.iter().chain(others).collect()
}

pub fn group_id(group: &EventGroup) -> Option<GroupId> {
    event_groups().iter().position(|it| it.name == group.name).map(GroupId)
}
