//! Samples the threads in focus, for as long as the focus is on the same question.

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;

use nix::libc::ESRCH;
use nix::time::ClockId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::asleep::Asleep;
use super::budget::Budget;
use super::events::Events;
use super::processes::Processes;
use super::records::{self, PerfRecord};
use super::refusal;
use super::rings::{Rings, Trigger, Unread};
use crate::event::{MILLISECOND, StackSample, Taken};
use crate::source::proc::{process_of, read_clock, sibling_threads};

const RUNNING_SAMPLES_A_SECOND: u32 = 2000;
const WAITS_A_SECOND: u32 = 1000;
/// Threads that have exceeded `WAITS_A_SECOND` are busy enough to be slowed by sampling. This lower
/// rate applies once events for the whole machine have taken over.
const WAITS_A_SECOND_IN_FLOOD: u32 = 250;
/// The cost of a sample that is not unwound, as a fraction of one that is. An unwanted sample is of
/// a thread that is not watched. A dropped sample found its ring full.
const COST_OF_UNWANTED: f64 = 0.4;
const COST_OF_DROPPED: f64 = 0.125;
/// Sampling of waits starts again once the budget has filled for this many seconds.
const LEAST_SAVED: f64 = 0.1;
/// When waits may have been missed, the stacks of `THREADS_A_LOOK` threads are read from /proc
/// every `LOOK_EVERY`.
const THREADS_A_LOOK: usize = 32;
const LOOK_EVERY: u64 = 200 * MILLISECOND;

const READ_MAPPINGS_EVERY: u64 = 200 * MILLISECOND;

const OVER_BUDGET: &str = "threads wait more than 1,000 times a second, so only some waits have user \
    stacks; those stand for the others of the same cause and length";
const THINNED: &str = "many threads are running, so only 2,000 of their user stacks a second are kept, \
    and each stands for more time";
const TOO_MANY_THREADS: &str = "there are too many threads to sample, so some have user stacks only \
    for their long waits; name fewer with --pid, or run as root";

/// What a session has found, and has not sent yet.
#[derive(Default)]
pub struct Output {
    pub samples: Vec<StackSample>,
    pub notices: Vec<String>,
    told: FxHashSet<String>,
}

impl Output {
    fn tell_once(&mut self, notice: &str) {
        if self.told.insert(notice.into()) {
            self.notices.push(notice.into());
        }
    }
}

struct Watched {
    pid: i32,
    /// Whether it has events of its own, or has inherited some.
    is_sampled: bool,
    /// Whether it is the thread that starts the user's command, or descends from that.
    is_of_command: bool,
}

pub struct Session {
    clock: ClockId,
    /// Without the right to open them, stacks come only from /proc.
    events: Option<Events>,
    threads: FxHashMap<i32, Watched>,
    processes: Processes,
    waits: Budget,
    running: Budget,
    /// The processes in which some thread has no perf events, so that nothing tells us when that
    /// thread maps code.
    partly_sampled: BTreeSet<i32>,
    mappings_read_at: u64,
    /// The threads that may be in a wait that has no sample.
    doubtful: BTreeSet<i32>,
    /// Whether waits have been missed since that set was last filled.
    has_missed_waits: bool,
    /// When stacks were last read from /proc. It is 0 until all new threads have been read.
    looked_at: u64,
    pub output: Output,
}

impl Session {
    pub fn start(clock: ClockId) -> Self {
        let (mut output, now) = (Output::default(), read_clock(clock));
        Self {
            clock,
            events: Events::open(clock).map_err(|cause| output.tell_once(&refusal(&cause))).ok(),
            threads: FxHashMap::default(),
            processes: Processes::default(),
            waits: Budget::new(WAITS_A_SECOND, now),
            running: Budget::new(RUNNING_SAMPLES_A_SECOND, now),
            partly_sampled: BTreeSet::new(),
            mappings_read_at: now,
            doubtful: BTreeSet::new(),
            has_missed_waits: false,
            looked_at: 0,
            output,
        }
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.events.iter().flat_map(|events| &events.rings).flat_map(Rings::descriptors)
    }

    /// Starts to sample those of these threads that are not sampled yet, and has their present stacks read.
    pub fn watch(&mut self, tids: &[i32]) {
        let new = tids.iter().filter(|tid| !self.threads.contains_key(tid));
        let new = new.filter_map(|&tid| Some((process_of(tid)?, tid)));
        let new = Vec::from_iter(new.filter(|&(pid, tid)| self.processes.is_program(pid, tid)));
        if let Some(events) = self.events.as_mut().filter(|it| !it.have_room_for(new.len())) {
            events.widen();
        }
        for &(pid, tid) in &new {
            let is_sampled = self.attach(tid);
            self.threads.insert(tid, Watched { pid, is_sampled, is_of_command: false });
            self.doubtful.insert(tid);
            self.looked_at = 0;
        }
        let is_sampled = |tid: i32| self.threads.get(&tid).is_some_and(|it| it.is_sampled);
        let pids = BTreeSet::from_iter(new.into_iter().map(|(pid, _)| pid)).into_iter();
        self.partly_sampled.extend(pids.filter(|&pid| !sibling_threads(pid).all(is_sampled)));
    }

    /// Stops sampling all but the user's command. Returns `None` if that leaves nothing.
    pub fn keep_only_command(mut self) -> Option<Self> {
        for (tid, _) in self.threads.extract_if(|_, thread| !thread.is_of_command) {
            self.events.iter_mut().for_each(|events| events.remove_thread(tid, false));
        }
        self.partly_sampled.clear();
        self.processes.forget_all();
        (!self.threads.is_empty()).then_some(self)
    }

    /// Samples what one of our own threads starts from now on.
    pub fn watch_children_of(&mut self, own_tid: i32) {
        let (pid, is_sampled) = (std::process::id() as i32, self.attach(own_tid));
        self.threads.insert(own_tid, Watched { pid, is_sampled, is_of_command: true });
    }

    fn attach(&mut self, tid: i32) -> bool {
        let Some(events) = &mut self.events else { return false };
        match events.have_room_for(1).then(|| events.add_thread(tid)) {
            Some(Ok(())) => return true,
            Some(Err(cause)) if cause.raw_os_error() == Some(ESRCH) => {}
            Some(Err(cause)) => self.output.tell_once(&refusal(&cause)),
            None => self.output.tell_once(TOO_MANY_THREADS),
        }
        false
    }

    /// Unwinds all that has been sampled up to a time.
    pub fn read_rings(&mut self, until: u64) {
        let is_system_wide = self.events.as_ref().is_some_and(Events::are_of_machine);
        if !is_system_wide && until >= self.mappings_read_at + READ_MAPPINGS_EVERY {
            self.partly_sampled.iter().for_each(|&pid| self.processes.read_mappings_again(pid));
            self.mappings_read_at = until;
        }
        let Some(mut events) = self.events.take() else { return };
        let mut unread = Vec::new();
        let progress = events.rings.each_ref().map(|rings| rings.read(until, &mut unread));
        unread.sort_by_key(|record| record.ts);
        self.waits.fill(until);
        self.running.fill(until);
        let running = unread
            .iter()
            .filter(|it| it.trigger != Trigger::Switch)
            .map(|it| records::parse(&it.bytes));
        let is_wanted = |it: &PerfRecord| matches!(it, PerfRecord::Sample { tid, .. } if self.threads.contains_key(tid));
        let stride = self.running.stride_for(running.filter(is_wanted).count());
        let is_of_machine = events.are_of_machine();
        let ended = Vec::from_iter(
            unread.into_iter().filter_map(|it| self.take(&it, stride, is_of_machine)),
        );
        events
            .rings
            .iter_mut()
            .zip(&progress)
            .for_each(|(rings, progress)| rings.release(progress));

        let [of_switches, of_clock] = progress;
        if of_clock.was_full {
            self.processes.forget_all();
        }
        if stride > 1 {
            self.output.tell_once(THINNED);
        }
        self.has_missed_waits |= of_switches.was_full || !events.takes_waits();
        self.processes.keep_within_limits();
        self.close_events_of(ended, &mut events);
        self.keep_budget_for_waits(&mut events);
        self.events = Some(events);
    }

    /// Returns the thread that the record shows to have ended, if it was watched. With `is_of_machine`, the
    /// record may be of any thread.
    fn take(&mut self, record: &Unread, stride: u64, is_of_machine: bool) -> Option<i32> {
        let is_of_wait = record.trigger == Trigger::Switch;
        match records::parse(&record.bytes) {
            PerfRecord::Sample { tid, .. } if is_of_machine && !self.threads.contains_key(&tid) => {
                self.waits.spend(if is_of_wait { COST_OF_UNWANTED } else { 0.0 });
            }
            PerfRecord::Sample { pid, tid, registers, stack } => {
                let taken = match record.trigger {
                    Trigger::Switch => Taken::Waiting,
                    Trigger::Clock { .. } if !self.running.keeps_next(stride) => return None,
                    Trigger::Clock { period_ns } => {
                        Taken::Running { period_ns: period_ns * stride }
                    }
                };
                self.waits.spend(if is_of_wait { 1.0 } else { 0.0 });
                let stack = self.processes.unwind(pid, tid, registers, stack)?;
                self.output.samples.push(StackSample {
                    ts: record.ts,
                    pid,
                    tid,
                    cpu: record.cpu,
                    taken,
                    stack,
                });
            }
            PerfRecord::Mapped { pid, mapping } => self.processes.add_mapping(pid, mapping),
            PerfRecord::Exec { pid } => self.processes.exec(pid),
            PerfRecord::Born { tid, parent_tid, .. }
                if is_of_machine && !self.threads.contains_key(&parent_tid) =>
            {
                self.processes.end_thread(tid, tid);
                self.threads.remove(&tid);
            }
            PerfRecord::Born { pid, tid, parent_pid, parent_tid } => {
                if pid == tid {
                    self.processes.fork(parent_pid, parent_tid, pid);
                }
                let is_of_command =
                    self.threads.get(&parent_tid).is_some_and(|it| it.is_of_command);
                self.threads.insert(tid, Watched { pid, is_sampled: true, is_of_command });
            }
            PerfRecord::Ended { pid, tid } => {
                self.processes.end_thread(pid, tid);
                return self.threads.remove(&tid).map(|_| tid);
            }
            PerfRecord::Lost { count } if is_of_wait => {
                self.waits.spend(count as f64 * COST_OF_DROPPED);
                self.has_missed_waits = true;
            }
            PerfRecord::Lost { .. } => self.processes.forget_all(),
            PerfRecord::Other => {}
        }
        None
    }

    fn close_events_of(&self, mut ended: Vec<i32>, events: &mut Events) {
        ended.retain(|&tid| events.has_own(tid));
        let is_heir = |(&tid, thread): (&i32, &Watched)| thread.is_sampled && !events.has_own(tid);
        let may_have_heirs = !ended.is_empty() && self.threads.iter().any(is_heir);
        ended.into_iter().for_each(|tid| events.remove_thread(tid, may_have_heirs));
    }

    fn keep_budget_for_waits(&mut self, events: &mut Events) {
        let least_saved = if events.takes_waits() { 0.0 } else { LEAST_SAVED };
        let is_affordable = self.waits.seconds_saved() > least_saved;
        let has_run_out = events.takes_waits() && !is_affordable;
        events.take_waits(is_affordable);
        if has_run_out {
            self.output.tell_once(OVER_BUDGET);
            if events.widen() {
                self.waits = Budget::new(WAITS_A_SECOND_IN_FLOOD, read_clock(self.clock));
            }
        }
    }

    /// Returns whether some new threads have not been read from /proc yet.
    pub fn is_behind(&self) -> bool {
        self.looked_at == 0 && !self.doubtful.is_empty()
    }

    /// Reads from /proc the stacks of some threads whose waits may have no sample. This is sure to
    /// catch a long wait, even if short waits have used up the budget.
    pub fn look_at_sleepers(&mut self, now: u64) {
        if now < self.looked_at + LOOK_EVERY {
            return;
        }
        if self.doubtful.is_empty() {
            let is_any = std::mem::take(&mut self.has_missed_waits);
            let threads = self.threads.iter().filter(|(_, thread)| is_any || !thread.is_sampled);
            self.doubtful.extend(threads.map(|(&tid, _)| tid));
            self.looked_at = now;
        }
        let tids = std::iter::from_fn(|| self.doubtful.pop_first()).take(THREADS_A_LOOK);
        let threads = tids.filter_map(|tid| Some((self.threads.get(&tid)?.pid, tid)));
        // All are copied before any is unwound, which may first have to read large files.
        let copies = Vec::from_iter(
            threads.map(|(pid, tid)| (pid, tid, Asleep::read(pid, tid, self.clock))),
        );
        copies.into_iter().for_each(|(pid, tid, copy)| self.take_sleeper(pid, tid, copy));
        if !self.is_behind() {
            self.looked_at = now;
        }
    }

    fn take_sleeper(&mut self, pid: i32, tid: i32, copy: Option<Asleep>) {
        // Nothing tells us when a thread that has no events ends.
        let is_sampled = self.threads.get(&tid).is_some_and(|thread| thread.is_sampled);
        let Some(Asleep { ts, registers, stack }) = copy else {
            if !is_sampled && process_of(tid) != Some(pid) {
                self.threads.remove(&tid);
                self.processes.end_thread(pid, tid);
            }
            return;
        };
        if let Some(stack) = self.processes.unwind(pid, tid, registers, &stack) {
            self.output.samples.push(StackSample {
                ts,
                pid,
                tid,
                cpu: 0,
                taken: Taken::Waiting,
                stack,
            });
        }
    }
}
