//! Turns the trackers' present state into side events, from which a reader can rebuild that state.

use super::{Thread, Trackers, tasks};
use crate::event::text::lossy;
use crate::event::{ProcessDetails, SideEvent, StateSample, TaskInfo, ThreadSettings, ThreadState};

impl Trackers {
    /// Returns the side events that a recording must begin with if it starts now. They stand in for
    /// the earlier events, which the recording will not have.
    pub fn preamble(&self) -> Vec<SideEvent> {
        let coverage = &self.shared.coverage;
        let mut events = vec![SideEvent::System(self.shared.system.clone())];
        events.extend(coverage.enabled().map(|enabled| SideEvent::Enabled(enabled.to_vec())));
        events.extend(self.shared.online_cpus.clone().map(SideEvent::OnlineCpus));
        events.extend(self.describe_threads(|_| true));
        events.push(SideEvent::Running(self.scheduler.running(&self.shared)));
        events.extend(self.others.iter().filter_map(|tracker| tracker.preamble(&self.shared)));
        events.extend(coverage.gaps_ahead(self.shared.now).map(SideEvent::Gap));
        events
    }

    /// Like `preamble`, for a recording of just this thread.
    pub fn preamble_of(&self, tid: i32) -> Vec<SideEvent> {
        let pid = self.tasks().find(tid).and_then(|thread| Some(thread.process?.id.tid));
        let is_wanted = |thread: &Thread| thread.id.tid == tid || Some(thread.id.tid) == pid;
        let system = SideEvent::System(self.shared.system.clone());
        [system].into_iter().chain(self.describe_threads(is_wanted)).collect()
    }

    fn details(&self, process: &tasks::Process, leader: &Thread) -> ProcessDetails {
        ProcessDetails {
            ppid: process.ppid,
            cmdline: process.cmdline.as_deref().map(String::from),
            cmdline_on_screen: None,
            cgroup: leader.cgroup.map(|id| self.labels().cgroups[id].text.to_string()),
        }
    }

    /// Returns the settings, names and states of the living threads that `is_wanted` accepts.
    fn describe_threads(&self, is_wanted: impl Fn(&Thread) -> bool) -> [SideEvent; 3] {
        let tasks = &self.shared.tasks;
        let living =
            || tasks.threads().filter(|thread| !tasks.has_ended(thread) && is_wanted(thread));
        let describe = |thread: &Thread| {
            let process = tasks.process_of(thread);
            let led = process.filter(|process| process.id == thread.id);
            TaskInfo {
                tid: thread.id.tid,
                tgid: process.map(|process| process.id.tid),
                name: Some(lossy(thread.comm.bytes())).filter(|name| !name.is_empty()),
                process_name: led.and_then(|process| Some(process.name.as_deref()?.to_owned())),
                details: led.map(|process| self.details(process, thread)).unwrap_or_default(),
            }
        };
        let state = |thread: &Thread| {
            let open = &thread.open;
            let is_known = open.state != ThreadState::Unknown && open.holds(&self.shared);
            (is_known && !open.is_running())
                .then_some(StateSample { tid: thread.id.tid, state: open.state })
        };
        let settings = |thread: &Thread| {
            let cgroup = thread.cgroup.filter(|_| thread.has_own_cgroup);
            (thread.has_idle_policy || cgroup.is_some()).then(|| ThreadSettings {
                tid: thread.id.tid,
                has_idle_policy: Some(thread.has_idle_policy),
                cgroup: cgroup.map(|id| self.labels().cgroups[id].text.to_string()),
            })
        };
        [
            SideEvent::ThreadSettings(living().filter_map(settings).collect()),
            SideEvent::Tasks(living().map(describe).collect()),
            SideEvent::ThreadStates(living().filter_map(state).collect()),
        ]
    }
}
