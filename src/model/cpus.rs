//! What each CPU did, and for whom.

use std::cmp::Reverse;
use std::ops::Range;

use super::accounts::Accounts;
use super::frequency::{Frequency, FrequencyStep};
use super::histogram::Histogram;
use super::peaks::Peak;
use super::unfinished::OnCpu;
use super::window::{Clock, Merge, Span, Windowed};
use crate::event::CpuTimes;
use crate::event::text::lossy;
use crate::track::{Hardware, Step, TaskId, Tasks, Thread};

/// Threads kept for each CPU and tick, and for each CPU over all time.
const TOP_THREADS_A_TICK: usize = 64;
const TOP_THREADS: usize = 512;
/// The table of a CPU's recent threads starts this small, and doubles while threads compete for places.
const LEAST_RECENT_THREADS: usize = 16;
/// The tables of all CPUs together have about this many places at most.
const RECENT_THREADS_OF_MACHINE: usize = 65_536;
/// What /proc may add to one tick, so that no input can overflow what switches add to it.
const MAX_PROC_NS: u64 = 1 << 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub events: u64,
    pub lost: u64,
    pub switches: u64,
    /// The wakeups that were issued on this CPU.
    pub wakeups: u64,
    pub busy_ns: u64,
    /// The time for which we know whether it was busy.
    pub observed_ns: u64,
}

impl Load {
    fn over(ns: u64, is_busy: bool) -> Self {
        Self { busy_ns: if is_busy { ns } else { 0 }, observed_ns: ns, ..Self::default() }
    }

    pub fn busy_share(&self) -> Option<f64> {
        (self.observed_ns > 0).then(|| self.busy_ns as f64 / self.observed_ns as f64)
    }
}

impl Merge for Load {
    fn peak(&self) -> Option<Peak> {
        self.busy_share().map(Peak::flat)
    }

    fn merge(&mut self, later: &Self) {
        self.events.merge(&later.events);
        self.lost.merge(&later.lost);
        self.switches.merge(&later.switches);
        self.wakeups.merge(&later.wakeups);
        self.busy_ns.merge(&later.busy_ns);
        self.observed_ns.merge(&later.observed_ns);
    }
}

impl Merge for Hardware {
    fn merge(&mut self, later: &Self) {
        let add = |sum: &mut Option<u64>, more: Option<u64>| {
            if let Some(more) = more {
                sum.get_or_insert(0).merge(&more);
            }
        };
        add(&mut self.cycles, later.cycles);
        add(&mut self.instructions, later.instructions);
        add(&mut self.stall_cycles, later.stall_cycles);
        add(&mut self.l3_misses, later.l3_misses);
        add(&mut self.l2_misses, later.l2_misses);
    }
}

/// One thread's time on one CPU.
#[derive(Clone, Copy, Default)]
struct Share {
    thread: TaskId,
    ns: u64,
}

#[derive(Clone, Default)]
struct Shares(Vec<Share>);

impl Shares {
    /// Merges the entries of each thread into one, and keeps the `most` largest, in descending
    /// order.
    fn keep_largest(&mut self, most: usize) {
        self.0.sort_unstable_by_key(|share| share.thread);
        self.0.dedup_by(|next, kept| {
            let is_same = next.thread == kept.thread;
            if is_same {
                kept.ns.merge(&next.ns);
            }
            is_same
        });
        let rank = |share: &Share| (Reverse(share.ns), share.thread);
        if self.0.len() > most {
            self.0.select_nth_unstable_by_key(most, rank);
            self.0.truncate(most);
        }
        self.0.sort_unstable_by_key(rank);
    }
}

impl Merge for Shares {
    fn merge(&mut self, later: &Self) {
        self.0.extend(&later.0);
        if self.0.len() > 2 * TOP_THREADS {
            self.keep_largest(TOP_THREADS);
        }
    }
}

/// The windows here are rolled on every tick, so that events can use `latest` unchecked.
#[derive(Clone)]
pub struct Cpu {
    pub load: Windowed<Load>,
    pub waits: Windowed<Histogram>,
    pub hardware: Windowed<Hardware>,
    pub frequency: Frequency,
    /// The last times that /proc gave, if no switch has been seen since.
    proc_times: Option<CpuTimes>,
    shares: Windowed<Shares>,
    /// Shares gather here first, which spares a search for each switch. The length is a power of two,
    /// and a thread's place is given by the low bits of its slot.
    recent: Box<[Share]>,
    /// How many shares have had to give up their place since the table last grew.
    evictions: usize,
    most_recent_threads: usize,
}

#[derive(Clone, Debug, Default)]
pub struct CpuRow {
    pub cpu: u16,
    pub load: Load,
    /// The busy share through the window.
    pub history: Vec<Option<f32>>,
    pub waits: Histogram,
    pub hardware: Hardware,
    /// The mean over time.
    pub khz: Option<u32>,
    /// The first and last of the CPUs that share its clock.
    pub cluster: Option<(u16, u16)>,
    /// Empty unless asked for.
    pub frequencies: Vec<FrequencyStep>,
    /// The part of the window in which its events were recorded.
    pub recorded_ns: u64,
    /// Only for the CPU in focus.
    pub top_threads: Vec<Runner>,
}

#[derive(Clone, Debug)]
pub struct Runner {
    pub tid: i32,
    pub pid: Option<i32>,
    pub name: String,
    /// The thread's running time on this CPU.
    pub cpu_ns: u64,
    /// The thread's hardware counts, summed over all CPUs.
    pub hardware: Hardware,
}

impl Cpu {
    pub fn new(clock: &Clock) -> Self {
        let mut cpu = Self {
            load: Windowed::default(),
            waits: Windowed::default(),
            hardware: Windowed::default(),
            frequency: Frequency::default(),
            proc_times: None,
            shares: Windowed::default(),
            recent: [Share::default(); LEAST_RECENT_THREADS].into(),
            evictions: 0,
            most_recent_threads: LEAST_RECENT_THREADS,
        };
        cpu.roll(clock);
        cpu
    }

    #[inline(always)]
    pub fn add_switch(&mut self) {
        self.load.latest.switches += 1;
        self.proc_times = None;
    }

    #[inline(always)]
    pub fn add_step(&mut self, step: &Step, clock: &Clock) {
        self.load.latest.events += 1;
        if step.is_waking() {
            self.load.latest.wakeups += 1;
            return;
        }
        self.add_switch();
        if step.running == Step::NOBODY {
            self.add_idle(step.running_since..step.ts, clock);
        }
        if step.other != Step::NOBODY {
            self.waits.latest.add(step.ts - step.other_since);
        }
    }

    #[inline(always)]
    pub fn add_idle(&mut self, time: Range<u64>, clock: &Clock) {
        if time.start < clock.tick_start {
            return self.add_across_ticks(None, time, clock);
        }
        self.load.latest.observed_ns += time.end - time.start;
    }

    #[inline(always)]
    pub fn add_running(&mut self, thread: &Thread, time: Range<u64>, clock: &Clock) {
        if time.start < clock.tick_start {
            return self.add_across_ticks(Some(thread.id), time, clock);
        }
        self.add_running_within_tick(thread, time.end - time.start);
    }

    #[inline(always)]
    pub fn add_running_within_tick(&mut self, thread: &Thread, ns: u64) {
        self.load.latest.observed_ns += ns;
        self.load.latest.busy_ns += ns;
        let index = thread.slot.0 as usize & self.recent.len().wrapping_sub(1);
        match self.recent.get_mut(index) {
            Some(share) if share.thread == thread.id => share.ns += ns,
            _ => self.replace_recent(index, Share { thread: thread.id, ns }),
        }
    }

    #[inline(never)]
    fn add_across_ticks(&mut self, thread: Option<TaskId>, time: Range<u64>, clock: &Clock) {
        self.load.spread(time.clone(), clock, |ns| Load::over(ns, thread.is_some()));
        if let Some(thread) = thread {
            self.shares.spread(time, clock, |ns| Shares(vec![Share { thread, ns }]));
        }
    }

    #[inline(never)]
    fn replace_recent(&mut self, index: usize, new: Share) {
        let share = std::mem::replace(&mut self.recent[index], new);
        if share.ns == 0 {
            return;
        }
        let shares = &mut self.shares.latest;
        shares.0.push(share);
        if shares.0.len() > 8 * TOP_THREADS {
            shares.keep_largest(2 * TOP_THREADS);
        }
        self.evictions += 1;
        if self.evictions > self.recent.len() && self.recent.len() < self.most_recent_threads {
            self.empty_recent();
            self.recent = vec![Share::default(); 2 * self.recent.len()].into();
        }
    }

    fn empty_recent(&mut self) {
        let shares = self.recent.iter_mut().filter(|share| share.ns > 0);
        let taken = shares.map(|share| Share { ns: std::mem::take(&mut share.ns), ..*share });
        self.shares.latest.0.extend(taken);
        self.evictions = 0;
    }

    /// Limits the table of recent threads to this CPU's part of the room that all have.
    pub fn set_cpu_count(&mut self, count: usize) {
        self.most_recent_threads = (RECENT_THREADS_OF_MACHINE / count).clamp(128, 8192);
    }

    /// Adds the busy and idle time from /proc. These stand in while the trace does not show what
    /// the CPU runs.
    pub fn add_proc_times(&mut self, now: CpuTimes) {
        let Some(before) = self.proc_times.replace(now) else { return };
        let busy_ns = now.busy_ns.saturating_sub(before.busy_ns).min(MAX_PROC_NS);
        let idle_ns = now.idle_ns.saturating_sub(before.idle_ns).min(MAX_PROC_NS);
        if self.load.latest.observed_ns < MAX_PROC_NS {
            self.load.latest.busy_ns += busy_ns;
            self.load.latest.observed_ns += busy_ns + idle_ns;
        }
    }

    pub fn roll(&mut self, clock: &Clock) {
        // An unused CPU must cost no memory. One high CPU number in a trace creates thousands of
        // CPUs that never do anything.
        if self.load.latest == Load::default() && self.hardware.latest == Hardware::default() {
            self.shares.skip(clock);
            self.load.skip(clock);
            self.waits.skip(clock);
            self.hardware.skip(clock);
            return;
        }
        self.empty_recent();
        self.shares.latest.keep_largest(TOP_THREADS_A_TICK);
        self.shares.latest.0.shrink_to_fit();
        self.shares.at(clock);
        self.load.at(clock);
        self.waits.at(clock);
        self.hardware.at(clock);
    }

    pub fn row(&self, cpu: u16, now_on: Option<&OnCpu>, clock: &Clock, span: &Span) -> CpuRow {
        let mut load = self.load.sum(span);
        if let Some(OnCpu { thread, time }) = now_on {
            load.merge(&Load::over(span.overlap(time), thread.is_some()));
        }
        CpuRow {
            cpu,
            load,
            history: self.history(now_on, clock, span),
            waits: self.waits.sum(span),
            hardware: self.hardware.sum(span),
            khz: self.frequency.mean_khz(clock, span),
            cluster: None,
            frequencies: Vec::new(),
            recorded_ns: span.ns,
            top_threads: Vec::new(),
        }
    }

    fn history(&self, now_on: Option<&OnCpu>, clock: &Clock, span: &Span) -> Vec<Option<f32>> {
        let with_unfinished = |tick: u64, load: &Load| {
            let mut load = *load;
            if let Some(OnCpu { thread, time }) = now_on {
                let start = clock.start_of(tick).max(time.start);
                let ns = clock.start_of(tick + 1).min(time.end).saturating_sub(start);
                load.merge(&Load::over(ns, thread.is_some()));
            }
            load.peak()
        };
        let mut peaks = self.load.history(clock, span, with_unfinished);
        // Ticks in which nothing has happened have no figures.
        if let Some(OnCpu { thread, time }) = now_on {
            let share = Peak::flat(f64::from(thread.is_some()));
            peaks.add(clock.tick_of(time.start) + 1..clock.tick + 1, share);
        }
        peaks.points.iter().map(|point| Some(point.as_ref()?.highest as f32)).collect()
    }

    pub fn top_threads(
        &self,
        now_on: Option<&OnCpu>,
        tasks: &Tasks,
        accounts: &Accounts,
        span: &Span,
    ) -> Vec<Runner> {
        let mut shares = self.shares.sum(span);
        shares.0.extend(&self.recent);
        shares.0.extend(
            now_on.and_then(|it| Some(Share { thread: it.thread?, ns: span.overlap(&it.time) })),
        );
        shares.0.retain(|share| share.ns > 0);
        shares.keep_largest(TOP_THREADS_A_TICK);
        let runner = |share: Share| {
            let thread = tasks.find_by_id(share.thread);
            let account = thread.and_then(|thread| accounts.find_thread(thread));
            let hardware = account.and_then(|account| account.hardware.as_ref());
            Runner {
                tid: share.thread.tid,
                pid: thread.and_then(|thread| Some(thread.process?.id.tid)),
                name: thread.map(|thread| lossy(thread.comm.bytes())).unwrap_or_default(),
                cpu_ns: share.ns,
                hardware: hardware.map(|hardware| hardware.sum(span)).unwrap_or_default(),
            }
        };
        shares.0.into_iter().map(runner).collect()
    }
}
