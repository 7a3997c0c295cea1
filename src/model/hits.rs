//! Waits for the moment that meets a trigger, and decides which such moments count.
//!
//! A wait meets a trigger when its limit passes. Most end soon after that, and their ends show who
//! was waited for. So a wait is given a little time to end, and one that does is a hit at its whole
//! length. One that does not is a hit that is still going, dated at the moment that its limit passed.
//!
//! A machine in trouble meets the same trigger again and again. So after a hit has been saved, hits of
//! its kind are ignored for a while. Another kind is another incident, and so is a much longer hit.

use rustc_hash::FxHashSet;

use super::open_waits::{OpenWaits, WaitKind};
use super::stretches::Stretches;
use super::{Outlier, Settings, Trigger};
use crate::event::text::lossy;
use crate::event::{Hit, Killer, MILLISECOND, Record};
use crate::ftrace::Comm;
use crate::source::proc::is_chosen;
use crate::track::{Frame, Labels, TaskId, Tasks, Thread, Trackers};

/// A hit that is this many times as long as the one that began a cool-down is not ignored.
const MUCH_WORSE: u64 = 3;

/// Every thread is visited to find the waits that are still going, so that is not done more often.
const LOOK_AT_MOST_EVERY: u64 = 100 * MILLISECOND;

/// Hits of one kind share a cool-down.
#[derive(Clone, PartialEq, Eq)]
enum Kind {
    /// A kind of stall, or `frame`.
    Named(String),
    /// By the kernel's number for the device.
    Disk(u32),
    /// The kills or the ANRs of threads with this name, so that one program's crash loop hides no other's death.
    Instant { is_anr: bool, thread: String },
    /// The slices that the trigger with this index covers. Their names may all differ.
    Slices(usize),
}

/// Something that met a trigger, and may yet turn out to be the wrong thread's.
#[derive(Clone)]
struct Candidate {
    what: String,
    kind: Kind,
    outlier: Outlier,
    is_still_going: bool,
}

#[derive(Clone)]
struct Cooldown {
    kind: Kind,
    /// The length of the longest hit of this kind in the files that began or prolonged the cool-down.
    saved_ns: u64,
    was_still_going: bool,
    until: u64,
}

#[derive(Clone)]
pub struct Hits {
    triggers: Vec<Trigger>,
    /// The processes that can cause a hit, by pid or name. If the list is empty, any process can.
    processes: Vec<String>,
    is_in_background_now: Option<fn(i32) -> bool>,
    /// Nothing this short or shorter can meet any trigger.
    pub floor_ns: u64,
    /// This is `Some` only for the trigger `running`, which needs every state of every thread.
    pub stretches: Option<Stretches>,
    cooldowns: Vec<Cooldown>,
    candidates: Vec<Candidate>,
    first: Option<(Kind, Hit)>,
    /// Of each kind since the first hit, the longest hit that ended and the first that did not, if they
    /// would have been saved by themselves.
    later: Vec<(Kind, Hit)>,
    /// The waits that are still going and have already been offered as hits, by kind, thread and
    /// start.
    overdue: FxHashSet<(WaitKind, i32, u64)>,
}

impl Candidate {
    fn named(name: &str, outlier: Outlier) -> Self {
        Self { what: name.into(), kind: Kind::Named(name.into()), outlier, is_still_going: false }
    }

    /// Dates it at the moment that its limit passed.
    fn still_going_after(self, limit_ns: u64) -> Self {
        let ts = self.outlier.ts - self.outlier.ns + limit_ns;
        Self { outlier: Outlier { ts, ns: limit_ns, ..self.outlier }, is_still_going: true, ..self }
    }
}

fn is_much_worse(ns: u64, than_ns: u64) -> bool {
    ns > 0 && ns / MUCH_WORSE >= than_ns
}

impl Hits {
    pub fn new(settings: Settings) -> Self {
        let Settings { triggers, trigger_processes, is_in_background_now, .. } = settings;
        Self {
            floor_ns: triggers.iter().filter_map(|it| it.over_ns).min().unwrap_or(u64::MAX),
            stretches: triggers
                .iter()
                .any(|it| it.subject == Trigger::RUNNING)
                .then(Stretches::default),
            triggers,
            processes: trigger_processes,
            is_in_background_now,
            cooldowns: Vec::new(),
            candidates: Vec::new(),
            first: None,
            later: Vec::new(),
            overdue: FxHashSet::default(),
        }
    }

    pub fn first(&self) -> Option<&Hit> {
        self.first.as_ref().map(|(_, hit)| hit)
    }

    pub fn later(&self) -> impl Iterator<Item = &Hit> {
        self.later.iter().map(|(_, hit)| hit)
    }

    /// Forgets the hits so far, and ignores those like the first until this time.
    pub fn cool_down(&mut self, until: u64) {
        let Some((kind, first)) = self.first.take() else { return };
        let alike = self.later.drain(..).filter(|(other, _)| *other == kind);
        let alike = alike.map(|(_, hit)| (hit.ns(), hit.is_still_going));
        self.cooldowns.retain(|cooldown| cooldown.until > first.end);
        // A hit that has got past a cool-down adds to what that remembers.
        let earlier = self.cooldowns.extract_if(.., |cooldown| cooldown.kind == kind);
        let (saved_ns, was_still_going) = alike
            .chain(earlier.map(|cooldown| (cooldown.saved_ns, cooldown.was_still_going)))
            .fold((first.ns(), first.is_still_going), |one, other| {
                (one.0.max(other.0), one.1 || other.1)
            });
        self.cooldowns.push(Cooldown { kind, saved_ns, was_still_going, until });
    }

    #[inline(always)]
    pub fn could_hit(&self, ns: u64) -> bool {
        ns > self.floor_ns
    }

    pub fn check_frame(&mut self, outlier: Outlier) {
        let limit = self.least_limit(|trigger| trigger.covers(Frame::NAME));
        if limit.is_some_and(|(limit_ns, _)| outlier.ns > limit_ns) {
            self.add(Candidate::named(Frame::NAME, outlier));
        }
    }

    /// Checks a wait that has just ended against the triggers.
    #[cold]
    pub fn check(&mut self, kind: WaitKind, outlier: Outlier, labels: &Labels) {
        if let Some((candidate, limit_ns)) = self.candidate(kind, outlier, labels)
            && outlier.ns > limit_ns
        {
            self.add(candidate);
        }
    }

    /// Checks a wait that a gap has cut short. Its end was not seen, so it counts as still going.
    #[cold]
    pub fn check_cut(&mut self, kind: WaitKind, outlier: Outlier, labels: &Labels) {
        if let Some((candidate, limit_ns)) = self.candidate(kind, outlier, labels)
            && outlier.ns > limit_ns
            && !self.overdue.contains(&(kind, outlier.tid, outlier.ts - outlier.ns))
        {
            self.add(candidate.still_going_after(limit_ns));
        }
    }

    /// Makes hits of the waits that are still going `patience_ns` after their limits passed.
    /// Returns the earliest time at which another open wait can become that late.
    pub fn check_open_waits(&mut self, patience_ns: u64, trackers: &Trackers) -> Option<u64> {
        for stretch in
            self.stretches.as_mut().map_or(Vec::new(), |it| it.take_ended(trackers.tasks()))
        {
            self.check(WaitKind::Named(Trigger::RUNNING), stretch, trackers.labels());
        }
        let mut open = OpenWaits::new(trackers.tasks(), self.stretches.as_ref());
        trackers.unfinished(&mut open);
        open.list.sort_by_key(|(_, outlier)| (outlier.ts - outlier.ns, outlier.tid));
        let (now, earlier) = (trackers.now(), std::mem::take(&mut self.overdue));
        let mut next_due = None::<u64>;
        for (kind, outlier) in std::mem::take(&mut open.list) {
            let Some((candidate, limit_ns)) = self.candidate(kind, outlier, trackers.labels())
            else {
                continue;
            };
            let start = outlier.ts - outlier.ns;
            let due = start.saturating_add(limit_ns).saturating_add(patience_ns);
            if outlier.ns > limit_ns && due <= now {
                let key = (kind, outlier.tid, start);
                if self.overdue.insert(key) && !earlier.contains(&key) {
                    self.add(candidate.still_going_after(limit_ns));
                }
            } else if outlier.ts == now {
                // A wait that is listed as ending before now was cut by a gap. It will not grow, so
                // it never becomes due.
                next_due = Some(next_due.map_or(due, |other| other.min(due)));
            }
        }
        self.settle(trackers);
        next_due.map(|due| due.max(now.saturating_add(LOOK_AT_MOST_EVERY)))
    }

    /// What a wait would be as a hit, and how long it must last for that. `None` if no trigger covers it.
    fn candidate(
        &self,
        kind: WaitKind,
        outlier: Outlier,
        labels: &Labels,
    ) -> Option<(Candidate, u64)> {
        match kind {
            WaitKind::Stall(kind) => {
                let name = &labels.stall(kind).name;
                let (limit_ns, _) = self.least_limit(|trigger| trigger.covers(name))?;
                Some((Candidate::named(name, outlier), limit_ns))
            }
            WaitKind::Named(name) => {
                let (limit_ns, _) = self.least_limit(|trigger| trigger.subject == name)?;
                Some((Candidate::named(name, outlier), limit_ns))
            }
            WaitKind::Slice(name) => {
                let name = &labels.slices[name].text;
                let (limit_ns, trigger) = self.least_limit(|trigger| trigger.covers(name))?;
                let candidate = Candidate::named(name, outlier);
                Some((Candidate { kind: Kind::Slices(trigger), ..candidate }, limit_ns))
            }
            WaitKind::Disk(device) => {
                let disk = labels.disk_name(device);
                let (limit_ns, _) = self.least_limit(|trigger| trigger.covers_disk(&disk))?;
                let candidate = Candidate::named(&format!("{} {disk}", Trigger::DISK), outlier);
                Some((Candidate { kind: Kind::Disk(device), ..candidate }, limit_ns))
            }
        }
    }

    /// The lowest limit of the triggers that cover something, and the place of its trigger.
    fn least_limit(&self, covers: impl Fn(&Trigger) -> bool) -> Option<(u64, usize)> {
        let covering = self.triggers.iter().zip(0..).filter(|(trigger, _)| covers(trigger));
        covering.filter_map(|(trigger, place)| Some((trigger.over_ns?, place))).min()
    }

    pub fn check_kill(&mut self, by: Killer, record: &Record, victim: &Thread) {
        if self.triggers.iter().any(|trigger| trigger.covers_kill(by)) {
            self.add_instant(by.name(), record, Some(victim));
        }
    }

    pub fn check_anr(&mut self, record: &Record, main_thread: Option<&Thread>) {
        if self.triggers.iter().any(Trigger::is_anr) {
            self.add_instant(Hit::ANR, record, main_thread);
        }
    }

    fn add_instant(&mut self, what: &str, record: &Record, thread: Option<&Thread>) {
        let TaskId { tid, born } = thread.map(|it| it.id).unwrap_or_default();
        let comm = thread.map(|it| it.comm).unwrap_or_default();
        let pid = thread.and_then(|it| it.process).map(|process| process.id.tid);
        let outlier =
            Outlier { ts: record.ts, ns: 0, cpu: record.cpu, tid, born, pid, comm, transfer: None };
        let kind = Kind::Instant { is_anr: what == Hit::ANR, thread: lossy(comm.bytes()) };
        self.add(Candidate { kind, ..Candidate::named(what, outlier) });
    }

    /// Adds a candidate, unless a cool-down applies to it. A wait that is still going counts as
    /// worse than any wait that ended.
    fn add(&mut self, candidate: Candidate) {
        let Candidate { kind, outlier, is_still_going, .. } = &candidate;
        let is_ignored = self.cooldowns.iter().any(|it| {
            let is_worse =
                is_much_worse(outlier.ns, it.saved_ns) || *is_still_going && !it.was_still_going;
            it.kind == *kind && outlier.ts < it.until && !is_worse
        });
        if !is_ignored {
            self.candidates.push(candidate);
        }
    }

    /// Turns the candidates that count into hits. This is a separate step because a sink cannot
    /// look up a thread's process.
    pub fn settle(&mut self, trackers: &Trackers) {
        for Candidate { what, kind, outlier, is_still_going } in
            std::mem::take(&mut self.candidates)
        {
            let hit = Hit {
                what,
                start: outlier.ts.saturating_sub(outlier.ns),
                end: outlier.ts,
                cpu: outlier.cpu,
                tid: outlier.tid,
                thread: lossy(outlier.comm.bytes()),
                is_still_going,
            };
            if !self.adds_something(&kind, &hit) || !self.counts(&kind, &hit, &outlier, trackers) {
                continue;
            }
            if self.first.is_none() {
                self.first = Some((kind, hit));
            } else {
                self.later.retain(|(other, it)| {
                    *other != kind || it.is_still_going != hit.is_still_going
                });
                self.later.push((kind, hit));
            }
        }
    }

    fn adds_something(&self, kind: &Kind, hit: &Hit) -> bool {
        let is_first_to_hang = |other: &Hit| hit.is_still_going && !other.is_still_going;
        let is_like_first = |(other, first): &(Kind, Hit)| {
            other == kind && !is_much_worse(hit.ns(), first.ns()) && !is_first_to_hang(first)
        };
        let is_outdone = |(other, later): &(Kind, Hit)| {
            other == kind && later.is_still_going == hit.is_still_going && later.ns() >= hit.ns()
        };
        !self.first.iter().any(is_like_first) && !self.later.iter().any(is_outdone)
    }

    /// Returns whether a hit counts. A background thread has asked to wait, so its waits count only
    /// if the user has named its process. A slow disk is slow for everyone, and a kill counts
    /// whoever its victim is.
    fn counts(&self, kind: &Kind, hit: &Hit, outlier: &Outlier, trackers: &Trackers) -> bool {
        let thread =
            trackers.tasks().find_unless_reused(TaskId { tid: hit.tid, born: outlier.born });
        let is_asked_for = !self.processes.is_empty();
        let pid = outlier.pid.unwrap_or(outlier.tid);
        if is_asked_for && !is_process_chosen(&self.processes, pid, outlier.comm, trackers.tasks())
        {
            return false;
        }
        let is_in_background = || {
            thread.is_some_and(Thread::is_background)
                || self.is_in_background_now.is_some_and(|test| test(hit.tid))
        };
        let is_tracetop = || {
            trackers.system().own_pid == Some(pid)
                || thread.is_some_and(|thread| trackers.tracetops().contains(&thread.process_id()))
        };
        match kind {
            Kind::Instant { .. } => true,
            Kind::Disk(_) => !is_tracetop(),
            Kind::Named(_) | Kind::Slices(_) => {
                (is_asked_for || !is_in_background()) && !is_tracetop()
            }
        }
    }
}

/// The threads of the processes that these numbers or names choose.
pub fn chosen_threads<'a>(
    tasks: &'a Tasks,
    chosen: &'a [String],
) -> impl Iterator<Item = &'a Thread> {
    tasks.threads().filter(move |thread| {
        let pid = thread.process_id().tid;
        is_process_chosen(chosen, pid, thread.comm, tasks)
    })
}

/// Returns whether `chosen` has the process's pid or name. `comm` is used as the name if the
/// process's leader is unknown.
fn is_process_chosen(chosen: &[String], pid: i32, comm: Comm, tasks: &Tasks) -> bool {
    let leader = tasks.find(pid);
    let long_name = leader.and_then(|leader| tasks.process_of(leader)?.name.as_deref());
    let comm = lossy(leader.map_or(comm, |leader| leader.comm).bytes());
    long_name.into_iter().chain([&*comm]).any(|name| is_chosen(chosen, pid, name))
}
