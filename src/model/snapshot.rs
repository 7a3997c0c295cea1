//! Everything that a screen or a report shows, for one window, as plain data.

use super::cgroups::CgroupRow;
use super::counted::Counted;
use super::cpus::CpuRow;
use super::machine::Faults;
use super::markers::MarkerRows;
use super::parts::Parts;
use super::processes::ProcessRow;
use super::stalls::StallRow;
use super::subject::SubjectSums;
use super::watched::WatchedTimes;
use super::window::Merge;
use crate::event::{Gap, Hit, Skipped, System};

#[derive(Clone, Debug)]
pub struct EventRow {
    /// `group/name`.
    pub name: String,
    pub count: u64,
    /// The count since the start of the sums.
    pub total: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub system: System,
    /// What times on screen count from.
    pub trace_start: u64,
    /// The time from which there are sums.
    pub start: u64,
    pub now: u64,
    /// Whether it is of a range that the user chose, from `start` to `now`.
    pub is_of_range: bool,
    /// How long the window really is.
    pub window_ns: u64,
    pub events: Vec<EventRow>,
    /// The events that the trace has before or after a range. They were therefore traced during the
    /// range too.
    pub events_outside: Vec<String>,
    /// `None` where the source doesn't say what was switched on.
    pub enabled: Option<Vec<String>>,
    pub has_user_stacks: bool,
    pub watched: WatchedTimes,
    /// The hit that the source was recorded for.
    pub hit: Option<Hit>,
    /// Whether some cgroups have had to share a row.
    pub has_merged_cgroups: bool,
    /// How much of the window lies in a gap that hides some CPU's events.
    pub unseen_ns: u64,
    /// The number of events lost since the start.
    pub lost: u64,
    /// Whether `lost` is only a lower bound, because some loss of unknown size was counted as one
    /// event.
    pub lost_is_floor: bool,
    pub skipped: Skipped,
    pub dropped_pairs: u64,
    pub cpus: Vec<CpuRow>,
    /// The memory stalls.
    pub stalls: Vec<StallRow>,
    /// The run-queue waits and the blocked waits.
    pub waits: Vec<StallRow>,
    pub gaps: Vec<Gap>,
    pub faults: Faults,
    /// The available memory and the total memory.
    pub memory_kb: Option<(u64, u64)>,
    pub markers: MarkerRows,
    pub processes: Vec<ProcessRow>,
    /// How many processes ended in the window and have no row, because the table was full.
    pub dropped_processes: u64,
    pub cgroups: Vec<CgroupRow>,
    pub pressure: Counted,
    pub subjects: Parts,
    /// Each of these four says whether the source has shown any such data so far, whatever the
    /// window and the query.
    pub has_driver_markers: bool,
    pub has_program_markers: bool,
    pub has_cgroups: bool,
    pub has_process_cpu: bool,
    /// The notices for the user with their times, oldest first.
    pub notices: Vec<(u64, String)>,
    /// What the figures themselves have shown to be missing.
    pub warnings: Vec<String>,
}

impl Snapshot {
    /// Returns the rows of the subject whose sums have this type. They are empty unless they were asked for.
    pub fn rows<S: SubjectSums>(&self) -> &S::Rows {
        self.subjects.rows::<S>()
    }

    /// Returns whether the source has shown any of that subject so far, whatever the window and the query.
    pub fn has_any<S: SubjectSums>(&self) -> bool {
        self.subjects.has_any::<S>()
    }

    /// Keeps only the rows of the chosen processes, in each core table whose rows belong to
    /// processes.
    pub(super) fn narrow(&mut self, is_chosen: &dyn Fn(i32) -> bool) {
        self.processes.retain(|row| is_chosen(row.pid));
        self.markers.counters.retain(|row| row.pid.is_none_or(is_chosen));
        self.markers.slices.retain_mut(|row| {
            row.writers.retain(|writer| is_chosen(writer.process.id.tid));
            row.slices = Default::default();
            row.writers.iter().for_each(|writer| row.slices.merge(&writer.slices));
            !row.writers.is_empty()
        });
        for row in self.stalls.iter_mut().chain(&mut self.waits) {
            row.figures.worst.retain(|case| is_chosen(case.pid.unwrap_or(case.tid)));
        }
    }

    pub fn event_count(&self) -> u64 {
        self.events.iter().map(|row| row.count).sum()
    }

    pub fn events_since_start(&self) -> u64 {
        self.events.iter().map(|row| row.total).sum()
    }

    pub fn per_second(&self, count: u64) -> Option<f64> {
        per_second(count, self.window_ns)
    }

    /// Returns the part of the window in which an event whose name ends with `ending` was traced.
    /// Returns `None` if the event is off or has never been seen. Its count is then unknown, and
    /// not 0.
    pub fn traced_ns(&self, ending: &str) -> Option<u64> {
        let names = || self.events.iter().map(|row| &row.name).chain(&self.events_outside);
        let is_seen = || names().any(|name| name.ends_with(ending));
        self.watched.ns(ending).filter(|_| self.watched.lists(ending) || is_seen())
    }

    pub fn traces(&self, ending: &str) -> bool {
        self.traced_ns(ending).is_some()
    }

    pub fn times_faults(&self) -> bool {
        self.traces("/mm_event_record") || self.traces("/fault_end")
    }

    pub fn traces_stalls(&self) -> bool {
        self.times_faults() || self.traces("reclaim_end") || self.traces("compaction_end")
    }

    pub fn traces_kills(&self) -> bool {
        self.traces("/mark_victim")
    }

    pub fn has_thread_states(&self) -> bool {
        self.traces("/sched_switch")
    }

    /// Returns whether `sched_switch` is on at the end of the window, whatever was on earlier.
    pub fn is_tracing_switches(&self) -> bool {
        let is_on =
            |events: &Vec<String>| events.iter().any(|name| name.ends_with("/sched_switch"));
        self.enabled.as_ref().map_or(self.has_thread_states(), is_on)
    }

    pub fn traces_wakeups(&self) -> bool {
        self.wakeups_traced_ns().is_some()
    }

    pub fn wakeups_traced_ns(&self) -> Option<u64> {
        self.traced_ns("/sched_waking").max(self.traced_ns("/sched_wakeup"))
    }
}

pub fn per_second(count: u64, ns: u64) -> Option<f64> {
    (ns > 0).then(|| count as f64 * 1e9 / ns as f64)
}
