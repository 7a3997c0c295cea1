//! Waits for the moment that meets a trigger, and decides which such moments count.
//!
//! A machine in trouble meets the same trigger again and again. So after a hit has been saved, hits of
//! its kind are ignored for a while. Another kind is another incident, and so is a much longer hit.

use super::{Outlier, Settings, Trigger};
use crate::event::text::lossy;
use crate::event::{Hit, Killer, Record};
use crate::ftrace::Comm;
use crate::source::proc::is_chosen;
use crate::track::{TaskId, Tasks, Thread, Trackers};

/// A hit that is this many times as long as the one that began a cool-down is not ignored.
const MUCH_WORSE: u64 = 3;

/// Hits of one kind share a cool-down.
#[derive(Clone, PartialEq, Eq)]
enum Kind {
    /// A kind of stall, `frame`, one disk or one killer.
    Named(String),
    /// The slices that the trigger at this place covers. Their names may all differ.
    Slices(usize),
}

/// Something that met a trigger, and may yet turn out to be the wrong thread's.
#[derive(Clone)]
struct Candidate {
    what: String,
    kind: Kind,
    outlier: Outlier,
}

#[derive(Clone)]
struct Cooldown {
    kind: Kind,
    /// The longest of its kind in the file that began it.
    saved_ns: u64,
    until: u64,
}

#[derive(Clone)]
pub struct Hits {
    triggers: Vec<Trigger>,
    /// By number or name. Empty for all.
    processes: Vec<String>,
    is_in_background_now: Option<fn(i32) -> bool>,
    /// Nothing this short or shorter can meet any trigger.
    floor_ns: u64,
    cooldowns: Vec<Cooldown>,
    candidates: Vec<Candidate>,
    first: Option<(Kind, Hit)>,
    /// The longest of each kind since the first, where that would have been saved for its own sake.
    later: Vec<(Kind, Hit)>,
}

fn is_much_worse(ns: u64, than_ns: u64) -> bool {
    ns > 0 && ns / MUCH_WORSE >= than_ns
}

impl Hits {
    pub fn new(settings: Settings) -> Self {
        let Settings { triggers, trigger_processes, is_in_background_now, .. } = settings;
        Self {
            floor_ns: triggers.iter().filter_map(|it| it.over_ns).min().unwrap_or(u64::MAX),
            triggers,
            processes: trigger_processes,
            is_in_background_now,
            cooldowns: Vec::new(),
            candidates: Vec::new(),
            first: None,
            later: Vec::new(),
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
        let saved_ns = alike.map(|(_, hit)| hit.ns()).fold(first.ns(), u64::max);
        self.cooldowns.retain(|cooldown| cooldown.kind != kind && cooldown.until > first.end);
        self.cooldowns.push(Cooldown { kind, saved_ns, until });
    }

    #[inline(always)]
    pub fn could_hit(&self, ns: u64) -> bool {
        ns > self.floor_ns
    }

    /// For a stall or a frame.
    pub fn check(&mut self, name: &str, outlier: Outlier) {
        if self.trigger_met(outlier, |trigger| trigger.covers(name)).is_some() {
            self.add(name, Kind::Named(name.into()), outlier);
        }
    }

    pub fn check_slice(&mut self, name: &str, outlier: Outlier) {
        if let Some(trigger) = self.trigger_met(outlier, |trigger| trigger.covers(name)) {
            self.add(name, Kind::Slices(trigger), outlier);
        }
    }

    pub fn check_disk(&mut self, disk: &str, outlier: Outlier) {
        if self.trigger_met(outlier, |trigger| trigger.covers_disk(disk)).is_some() {
            let name = format!("{} {disk}", Trigger::DISK);
            self.add(&name, Kind::Named(name.clone()), outlier);
        }
    }

    pub fn check_kill(&mut self, by: Killer, record: &Record, victim: &Thread) {
        if self.triggers.iter().any(|trigger| trigger.covers_kill(by)) {
            let outlier = Outlier {
                ts: record.ts,
                ns: 0,
                cpu: record.cpu,
                tid: victim.id.tid,
                born: victim.id.born,
                pid: victim.process.map(|process| process.id.tid),
                comm: victim.comm,
                transfer: None,
            };
            self.add(by.name(), Kind::Named(by.name().into()), outlier);
        }
    }

    #[cold]
    fn trigger_met(&self, outlier: Outlier, covers: impl Fn(&Trigger) -> bool) -> Option<usize> {
        let is_met = |it: &Trigger| it.over_ns.is_some_and(|ns| outlier.ns > ns) && covers(it);
        self.triggers.iter().position(is_met)
    }

    fn add(&mut self, what: &str, kind: Kind, outlier: Outlier) {
        let is_ignored = self.cooldowns.iter().any(|it| {
            it.kind == kind && outlier.ts < it.until && !is_much_worse(outlier.ns, it.saved_ns)
        });
        if !is_ignored {
            self.candidates.push(Candidate { what: what.into(), kind, outlier });
        }
    }

    /// Takes the candidates that count. A sink does not know whose a thread is, so that is left until now.
    pub fn settle(&mut self, trackers: &Trackers) {
        for Candidate { what, kind, outlier } in std::mem::take(&mut self.candidates) {
            let hit = Hit {
                what,
                start: outlier.ts.saturating_sub(outlier.ns),
                end: outlier.ts,
                cpu: outlier.cpu,
                tid: outlier.tid,
                thread: lossy(outlier.comm.bytes()),
            };
            if !self.adds_something(&kind, &hit) || !self.counts(&hit, &outlier, trackers) {
                continue;
            }
            if self.first.is_none() {
                self.first = Some((kind, hit));
            } else {
                self.later.retain(|(other, _)| *other != kind);
                self.later.push((kind, hit));
            }
        }
    }

    fn adds_something(&self, kind: &Kind, hit: &Hit) -> bool {
        let is_like_first =
            |(other, first): &(Kind, Hit)| other == kind && !is_much_worse(hit.ns(), first.ns());
        let is_outdone = |(other, later): &(Kind, Hit)| other == kind && later.ns() >= hit.ns();
        !self.first.iter().any(is_like_first) && !self.later.iter().any(is_outdone)
    }

    /// A background thread has asked to wait, so its waits count only if the user has named it. A kill
    /// counts whoever its victim is.
    fn counts(&self, hit: &Hit, outlier: &Outlier, trackers: &Trackers) -> bool {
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
        hit.is_kill() || (is_asked_for || !is_in_background()) && !is_tracetop()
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

/// `comm` stands in for its name if its first thread is unknown.
fn is_process_chosen(chosen: &[String], pid: i32, comm: Comm, tasks: &Tasks) -> bool {
    let leader = tasks.find(pid);
    let long_name = leader.and_then(|leader| tasks.process_of(leader)?.name.as_deref());
    let comm = lossy(leader.map_or(comm, |leader| leader.comm).bytes());
    long_name.into_iter().chain([&*comm]).any(|name| is_chosen(chosen, pid, name))
}
