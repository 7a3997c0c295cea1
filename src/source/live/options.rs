//! What a live run is asked to do.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::starvation::Tell;
use crate::event::{Demand, EventGroup};
use crate::source::proc::{WholeCmdlines, is_in_pid_namespace};

/// How much is gathered to explain waits with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Evidence {
    #[default]
    None,
    /// Stacks and the limits that cgroups hit are gathered, beside the run's other work.
    Alongside,
    /// The run's only purpose is to explain waits. Interrupts and sockets are traced too. PSS is
    /// not read, since that holds up the process.
    Only,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where tracefs is mounted, if not in a usual place.
    pub tracefs: Option<PathBuf>,
    /// Use the shared top-level buffer rather than an instance.
    pub top_level: bool,
    /// Android's categories of markers to switch on.
    pub categories: Vec<String>,
    /// The apps that are to write their own markers, by package or process name.
    pub apps: Vec<String>,
    /// Read /proc only.
    pub no_trace: bool,
    /// The events that the trackers need. The default groups are switched on.
    pub groups: Vec<&'static EventGroup>,
    /// Patterns for further events.
    pub events: Vec<String>,
    /// The kernel's filter for `events`.
    pub filter: Option<String>,
    /// Leave `groups` off.
    pub only: bool,
    /// Time page faults throughout, or fail.
    pub faults: bool,
    /// Time faults where that is allowed, and otherwise only say why not.
    pub try_faults: bool,
    /// Time interrupts throughout.
    pub interrupts: bool,
    /// Trace sockets throughout, or fail.
    pub sockets: bool,
    /// Read no process's PSS or command line.
    pub spare_processes: bool,
    /// Take no user stacks.
    pub no_sampling: bool,
    /// Keep every argument of each process's command line in recordings and JSON.
    pub cmdlines: bool,
    /// The run has a screen, which requests costly data only while it shows that data.
    pub has_screen: bool,
    /// The events only go to a recording, which has no limit on its size.
    pub is_only_recorded: bool,
    /// The events go only to trackers and a flight recorder, so switches and wakings may come as rows.
    pub takes_rows: bool,
    /// Fail rather than show /proc alone.
    pub must_trace: bool,
    /// The size of each CPU's buffer.
    pub buffer_kb: Option<u64>,
    /// Numbers or names of the processes whose mappings are read.
    pub pids: Vec<String>,
    /// A glob for the cgroups whose threads are in question, as those of `pids` are.
    pub cgroup: Option<String>,
    pub evidence: Evidence,
    /// Whether a command is about to be started, whose threads are in question as those of `pids` are.
    pub has_command: bool,
    /// Prints a message at once. It is for messages that can't wait for a batch, because the start
    /// or the end of the run is held up.
    pub tell: Option<Tell>,
}

impl Options {
    pub(super) fn whole_cmdlines(&self) -> WholeCmdlines {
        match (self.cmdlines, self.has_screen) {
            (true, _) => WholeCmdlines::Everywhere,
            (false, true) => WholeCmdlines::OnScreen,
            (false, false) => WholeCmdlines::Nowhere,
        }
    }

    /// Where threads are in question, the reader needs their wakings as records, to find culprits.
    pub(super) fn encodes_from_pages(&self) -> bool {
        self.is_only_recorded && !self.has_question() && !self.sockets
    }

    /// A run that spares processes only adds up their time, and has no use for their functions.
    pub(super) fn takes_user_stacks(&self) -> bool {
        !self.no_sampling && !self.spare_processes
    }

    fn has_question(&self) -> bool {
        !self.pids.is_empty() || self.cgroup.is_some() || self.has_command
    }

    /// Returns the on-demand groups of events that stay on for the whole run.
    pub(super) fn demands(&self) -> BTreeSet<Demand> {
        let explains = |has_question: bool| {
            !self.only
                && (self.evidence == Evidence::Only
                    || self.evidence == Evidence::Alongside && has_question)
        };
        let names_threads = !self.pids.is_empty() || self.cgroup.is_some();
        let all = [
            (Demand::Interrupts, self.interrupts || explains(names_threads)),
            // In a PID namespace, no list could say which processes listen.
            (
                Demand::Sockets,
                self.sockets || explains(self.has_question()) && !is_in_pid_namespace(),
            ),
            (Demand::Dirtying, explains(self.has_question())),
        ];
        all.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(demand, _)| demand).collect()
    }

    pub(super) fn needs_atrace(&self) -> bool {
        !self.categories.is_empty() || !self.apps.is_empty()
    }

    /// Android writes its markers to the top-level buffer alone.
    pub fn needs_top_level(&self) -> bool {
        self.top_level || self.needs_atrace()
    }

    /// Whether /proc alone would not be what the user asked for.
    pub(super) fn need_tracing(&self) -> bool {
        self.must_trace
            || self.tracefs.is_some()
            || self.needs_top_level()
            || self.faults
            || self.interrupts
            || self.sockets
            || self.buffer_kb.is_some()
            || !self.events.is_empty()
    }
}
