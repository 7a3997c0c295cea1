//! Which thread an event or a list means by an id, given that the kernel reuses ids.

use super::{ProcessLink, Slot, TaskId, Tasks, Thread};
use crate::event::{ProcessDetails, SECOND, TaskInfo};
use crate::ftrace::Comm;
use crate::track::scheduler::OpenState;

/// A thread's last events can come after its end. An event this long after the end must belong to a
/// new thread with the same tid.
const LAST_EVENTS_WITHIN: u64 = SECOND;
/// A scan of /proc is dated from its start, so it can list a thread this long before its birth.
const LISTED_EARLY_BY: u64 = 5 * SECOND;

#[derive(Clone)]
pub(super) struct Listing {
    ts: u64,
    info: TaskInfo,
}

impl Tasks {
    /// Gives a thread's id to a new thread, whose life began at some time since the old one's end.
    #[cold]
    fn replace(&mut self, old: Slot, now: u64) -> Slot {
        self.take_back_late_name(old, now);
        let old = &mut self[old];
        let follows_unfreed = old.has_exited && !old.is_freed;
        let generation = old.generation.wrapping_add(1);
        old.has_exited = true;
        let id = TaskId { tid: old.id.tid, born: now.max(old.id.born.saturating_add(1)) };
        let since = old.ended_at.unwrap_or(now);
        let listing = old.late_listing.take();
        let slot = self.add(id);
        self[slot].open = OpenState::unknown(since);
        self[slot].generation = generation;
        self[slot].follows_unfreed = follows_unfreed;
        if let Some(listing) = listing.filter(|it| now.saturating_sub(it.ts) < LISTED_EARLY_BY) {
            self.apply_listing(slot, &listing.info, now);
        }
        slot
    }

    /// Undoes a process's rename if a list made it after the leader's last event and just before
    /// the tid was reused. Such a name belongs to the tid's next holder.
    fn take_back_late_name(&mut self, old: Slot, now: u64) {
        let Thread { id, last_seen, process: Some(link), .. } = self[old] else { return };
        let process = &mut self.processes[link.index];
        let is_late = |(ts, _): &mut (u64, _)| {
            link.id == id
                && (1..*ts).contains(&last_seen)
                && now.saturating_sub(*ts) < LISTED_EARLY_BY
        };
        let Some((ts, earlier)) = process.renamed.take_if(is_late) else { return };
        let process_name = std::mem::replace(&mut process.name, earlier).map(|it| it.to_string());
        let [cmdline, cmdline_on_screen] = [&mut process.cmdline, &mut process.cmdline_on_screen]
            .map(|text| text.take().map(|it| it.to_string()));
        let details = ProcessDetails { cmdline, cmdline_on_screen, ..ProcessDetails::default() };
        let info = TaskInfo { tid: id.tid, tgid: Some(id.tid), name: None, process_name, details };
        self[old].late_listing.get_or_insert_with(|| Box::new(Listing { ts, info }));
    }

    /// Returns a number that distinguishes the processes that have had this pid.
    pub fn generation_of(&self, pid: i32) -> u32 {
        self.find(pid).map_or(0, |thread| thread.generation)
    }

    /// The process that a sample of its memory is about.
    pub fn sampled_process(&mut self, pid: i32, now: u64) -> ProcessLink {
        let holder = self.holder(pid, now);
        let has_long_ended = |end| now.saturating_sub(end) >= LAST_EVENTS_WITHIN;
        if self[holder].is_freed && self[holder].ended_at.is_some_and(has_long_ended) {
            self.replace(holder, now);
        }
        self.process(pid, now)
    }

    /// The thread that an event means by this id, where the event says nothing of its state.
    #[inline(always)]
    pub fn mention(&mut self, tid: i32, now: u64) -> Slot {
        let mut slot = self.holder(tid, now);
        if self[slot].ended_at.is_some_and(|end| now.saturating_sub(end) >= LAST_EVENTS_WITHIN)
            && !self.leads_living_threads(slot)
        {
            slot = self.replace(slot, now);
        }
        self[slot].last_seen = now;
        slot
    }

    /// Returns whether the thread leads a process that still has living threads. A leader that has
    /// ended keeps its tid for as long as its process lives.
    #[cold]
    fn leads_living_threads(&self, slot: Slot) -> bool {
        let thread = &self[slot];
        let led = thread.process.filter(|process| process.id == thread.id && !thread.is_freed);
        led.is_some_and(|process| self.members(process).any(|member| !member.has_exited))
    }

    /// Returns the thread that a scheduler event means by this tid. Such an event shows that the
    /// thread is alive.
    #[inline(always)]
    pub fn living(&mut self, tid: i32, comm: impl FnOnce() -> Comm, now: u64) -> Slot {
        let slot = self.holder(tid, now);
        if self[slot].ended_at.is_none() { slot } else { self.resume_or_replace(slot, comm(), now) }
    }

    /// Handles a scheduler event for a thread that seemed to have ended. A thread can still wait
    /// and run after its apparent end, so this decides between the same thread and a new one.
    #[cold]
    fn resume_or_replace(&mut self, slot: Slot, comm: Comm, now: u64) -> Slot {
        let thread = &mut self[slot];
        let is_recent = now.saturating_sub(thread.ended_at.unwrap_or(0)) < LAST_EVENTS_WITHIN;
        let has_its_name = thread.comm.bytes().is_empty() || thread.comm.bytes() == comm.bytes();
        if thread.is_freed || !is_recent || !has_its_name {
            return self.replace(slot, now);
        }
        thread.ended_at = None;
        slot
    }

    /// The earlier thread that a birth with this id shows to have ended.
    pub fn displaced_by_birth(&self, tid: i32, now: u64) -> Option<Slot> {
        let holder = self.find(tid)?;
        // Names from the kernel's `saved_cmdlines` have no timestamp, and are written after the
        // events.
        let is_just_listed =
            holder.id.born == 0 || now.saturating_sub(holder.id.born) < LISTED_EARLY_BY;
        let is_this_thread = holder.last_seen == 0 && is_just_listed && !self.has_ended(holder);
        (!is_this_thread).then_some(holder.slot)
    }

    /// Adds a thread that has just been born. `sibling` is the thread that created it, if the two
    /// share a process.
    pub fn spawn(&mut self, tid: i32, comm: Comm, sibling: Option<i32>, now: u64) -> Slot {
        let slot = match self.displaced_by_birth(tid, now) {
            Some(old) => self.replace(old, now),
            None => self.holder(tid, now),
        };
        self[slot].comm = comm;
        self[slot].last_seen = now;
        match sibling {
            None => self.join(slot, tid, now),
            Some(sibling) if sibling > 0 => {
                let sibling = self.mention(sibling, now);
                let sibling = &self[sibling];
                match sibling.process {
                    Some(process) => self.move_to(slot, process),
                    None => self.join(slot, sibling.id.tid, now),
                }
            }
            Some(_) => {}
        }
        slot
    }

    /// Gives a new thread what it has from the one that made it.
    pub fn inherit(&mut self, child: Slot, parent: Slot, keeps_cgroup: bool) {
        let Thread { id, limits, cgroup, has_own_cgroup, has_idle_policy, .. } = self[parent];
        let ppid = self[parent].process_id().tid;
        let thread = &mut self[child];
        thread.parent = Some(id);
        thread.limits = limits.map(|limit| limit.filter(|_| keeps_cgroup));
        thread.has_idle_policy = has_idle_policy;
        thread.has_own_cgroup = has_own_cgroup && thread.process_id() != thread.id;
        thread.cgroup = cgroup.filter(|_| keeps_cgroup).or(thread.cgroup);
        thread.is_born_in_other_cgroup = !keeps_cgroup;
        if let Some(led) = thread.process.filter(|process| process.id == thread.id) {
            self.processes[led.index].ppid = Some(ppid);
        }
    }

    /// Takes in what a list, such as /proc's, says of a thread.
    pub fn describe(&mut self, info: &TaskInfo, now: u64) {
        if info.tid <= 0 {
            return;
        }
        let mut slot = self.holder(info.tid, now);
        let thread = &self[slot];
        let process = self.process_of(thread);
        let is_gone = process.is_some_and(|process| process.is_gone);
        if is_gone && thread.ended_at.is_some() {
            slot = self.replace(slot, now);
        } else if thread.ended_at.is_some() {
            // A list can name a zombie, or the id's next holder just before its birth.
            let lacks_a_name = process.is_none_or(|process| process.name.is_none());
            let is_about_it = lacks_a_name && !thread.is_freed;
            // A list describes a leader twice, and the second entry has no process name. The first
            // entry must be kept.
            let repeats = |earlier: &Listing| earlier.ts == now && info.process_name.is_none();
            if !self[slot].late_listing.as_deref().is_some_and(repeats) {
                self[slot].late_listing = Some(Box::new(Listing { ts: now, info: info.clone() }));
            }
            if !is_about_it {
                return;
            }
        }
        self.apply_listing(slot, info, now);
    }

    fn apply_listing(&mut self, slot: Slot, info: &TaskInfo, now: u64) {
        let thread = &mut self[slot];
        // Names in the trace are newer than any list.
        if let Some(name) = &info.name
            && (thread.last_seen == 0 || thread.comm == Comm::default())
        {
            thread.comm = Comm::new(name.as_bytes());
        }
        if let Some(pid) = info.tgid.filter(|&pid| pid > 0) {
            let process = self.process(pid, now);
            self.move_to(slot, process);
            let process = &mut self.processes[process.index];
            process.ppid = info.details.ppid.or(process.ppid);
            if let Some(cmdline) = &info.details.cmdline {
                process.cmdline = Some(cmdline.as_str().into());
                process.cmdline_on_screen =
                    info.details.cmdline_on_screen.as_deref().map(Into::into);
            }
            if let Some(name) = &info.process_name
                && process.name.as_deref() != Some(name)
            {
                process.renamed = Some((now, process.name.replace(name.as_str().into())));
            }
        }
    }

    /// Gives a process the full name that a marker or a layer has for it. A process that has a name
    /// keeps it, unless that name is the new one truncated to the kernel's 15 bytes.
    pub fn suggest_name(&mut self, process: ProcessLink, name: &str) {
        let comm = self.find(process.id.tid).map(|leader| leader.comm).unwrap_or_default();
        let known = &mut self.processes[process.index].name;
        let (old, new) = (known.as_deref().map_or(comm.bytes(), str::as_bytes), name.as_bytes());
        let is_cut =
            old.len() == 15 && new.len() > 15 && (new.ends_with(old) || new.starts_with(old));
        if old.is_empty() || is_cut {
            *known = Some(name.into());
        }
    }

    pub fn rename(&mut self, slot: Slot, comm: Comm) {
        self[slot].comm = comm;
        let Some(process) = self[slot].process.filter(|process| process.id == self[slot].id) else {
            return;
        };
        // The kernel keeps 15 bytes, so a longer name that holds them is still right.
        let is_in = |text: &str| memchr::memmem::find(text.as_bytes(), comm.bytes()).is_some();
        let process = &mut self.processes[process.index];
        process.name.take_if(|name| comm.bytes().len() < 15 || !is_in(name));
        // After an `exec`, the command line would be that of the previous program.
        process.cmdline.take_if(|cmdline| !is_in(cmdline));
        process.cmdline_on_screen.take_if(|cmdline| !is_in(cmdline));
    }

    /// Marks the process as gone from /proc, and returns it. Returns `None` if it was already
    /// marked, or if the pid now belongs to a later process.
    pub fn mark_gone(&mut self, pid: i32, last_seen: u64) -> Option<ProcessLink> {
        let was_there = |it: &ProcessLink| it.id.born <= last_seen.saturating_add(SECOND / 2);
        let process = self.find_process(pid).filter(was_there)?;
        let was_gone = std::mem::replace(&mut self.processes[process.index].is_gone, true);
        (!was_gone).then_some(process)
    }
}
