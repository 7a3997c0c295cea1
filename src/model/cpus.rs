//! What each CPU did, and for whom.

use std::cmp::Reverse;

use super::hardware::Hardware;
use super::histogram::Histogram;
use super::tasks::Tasks;
use super::window::{Clock, Merge, Span, Windowed};
use crate::event::text::lossy;
use crate::event::{CpuTimes, NO_TID};

/// Threads kept for each CPU and tick, and for each CPU over all time.
const TOP_THREADS_A_TICK: usize = 64;
const TOP_THREADS: usize = 512;
const RECENT_THREADS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub events: u64,
    pub lost: u64,
    pub switches: u64,
    /// Issued on this CPU.
    pub wakeups: u64,
    pub busy_ns: u64,
    /// The time for which we know whether it was busy.
    pub observed_ns: u64,
}

impl Load {
    pub fn busy_share(&self) -> Option<f64> {
        (self.observed_ns > 0).then(|| self.busy_ns as f64 / self.observed_ns as f64)
    }
}

impl Merge for Load {
    const HAS_HISTORY: bool = true;

    fn merge(&mut self, later: &Self) {
        self.events.merge(&later.events);
        self.lost.merge(&later.lost);
        self.switches.merge(&later.switches);
        self.wakeups.merge(&later.wakeups);
        self.busy_ns.merge(&later.busy_ns);
        self.observed_ns.merge(&later.observed_ns);
    }
}

/// Time on one CPU, by thread.
#[derive(Clone, Default)]
struct Shares(Vec<(i32, u64)>);

impl Shares {
    /// One entry a thread, the largest first.
    fn tidy(&mut self, most: usize) {
        self.0.sort_unstable();
        self.0.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1.merge(&next.1)).is_some());
        self.0.sort_by_key(|share| Reverse(share.1));
        self.0.truncate(most);
    }
}

impl Merge for Shares {
    fn merge(&mut self, later: &Self) {
        self.0.extend(&later.0);
        if self.0.len() > 2 * TOP_THREADS {
            self.tidy(TOP_THREADS);
        }
    }
}

/// The windows here are rolled on every tick, so that events can use `latest` unchecked.
#[derive(Clone)]
pub struct Cpu {
    pub load: Windowed<Load>,
    pub waits: Windowed<Histogram>,
    pub hardware: Windowed<Hardware>,
    pub khz: Option<u32>,
    /// 0 for the idle task, `NO_TID` until a switch shows it.
    running: i32,
    /// Up to when `running` has been charged.
    since: u64,
    /// Whether a counter record has set the baseline for the next.
    pub has_baseline: bool,
    /// From /proc, while no switch has been seen since.
    times: Option<CpuTimes>,
    shares: Windowed<Shares>,
    /// Shares gather here first, which spares a search for each switch.
    recent: [(i32, u64); RECENT_THREADS],
}

#[derive(Clone, Debug, Default)]
pub struct CpuRow {
    pub cpu: u16,
    pub load: Load,
    /// The busy share by tick.
    pub history: Vec<Option<f32>>,
    pub waits: Histogram,
    pub hardware: Hardware,
    pub khz: Option<u32>,
    /// Only for the CPU in focus.
    pub top_threads: Vec<Runner>,
}

#[derive(Clone, Debug)]
pub struct Runner {
    pub tid: i32,
    pub pid: Option<i32>,
    pub name: String,
    /// On this CPU.
    pub cpu_ns: u64,
    /// On all CPUs.
    pub hardware: Hardware,
}

impl Cpu {
    pub fn new(clock: &Clock) -> Self {
        let (load, waits, hardware, shares) = Default::default();
        let recent = [(0, 0); RECENT_THREADS];
        let mut cpu = Self {
            load,
            waits,
            hardware,
            khz: None,
            running: NO_TID,
            since: 0,
            has_baseline: false,
            times: None,
            shares,
            recent,
        };
        cpu.roll(clock);
        cpu
    }

    /// Charges the time up to `ts` to whatever is running.
    #[inline(always)]
    pub fn charge(&mut self, ts: u64, tasks: &mut Tasks, clock: &Clock) {
        let ns = ts.saturating_sub(std::mem::replace(&mut self.since, ts));
        if self.running < 0 {
            return;
        }
        self.load.latest.observed_ns += ns;
        if self.running == 0 {
            return;
        }
        self.load.latest.busy_ns += ns;
        tasks.thread(self.running).account.cpu_ns.at(clock).merge(&ns);
        let index = self.running as usize % RECENT_THREADS;
        if self.recent[index].0 != self.running {
            self.spill(index);
        }
        self.recent[index].1 += ns;
    }

    #[inline(never)]
    fn spill(&mut self, index: usize) {
        let share = std::mem::replace(&mut self.recent[index], (self.running, 0));
        let shares = &mut self.shares.latest;
        shares.0.extend((share.1 > 0).then_some(share));
        if shares.0.len() > 8 * TOP_THREADS {
            shares.tidy(2 * TOP_THREADS);
        }
    }

    /// The time up to now must have been charged.
    #[inline(always)]
    pub fn run(&mut self, tid: i32) {
        (self.running, self.times) = (tid, None);
    }

    /// /proc stands in for as long as the trace doesn't show what is running.
    pub fn sample(&mut self, now: CpuTimes) {
        if self.running == NO_TID
            && let Some(before) = self.times.replace(now)
        {
            let busy_ns = now.busy_ns.saturating_sub(before.busy_ns);
            let observed_ns = busy_ns.saturating_add(now.idle_ns.saturating_sub(before.idle_ns));
            // Capped so that no input can overflow what switches add to these.
            let cap = |ns: u64| ns.min(1 << 50);
            let load =
                Load { busy_ns: cap(busy_ns), observed_ns: cap(observed_ns), ..Load::default() };
            if self.load.latest.observed_ns < 1 << 50 {
                self.load.latest.merge(&load);
            }
        }
    }

    pub fn roll(&mut self, clock: &Clock) {
        // One high CPU number in a trace brings thousands of CPUs that never do anything.
        if self.load.latest == Load::default() && self.hardware.latest == Hardware::default() {
            self.shares.skip(clock);
            self.load.skip(clock);
            self.waits.skip(clock);
            return self.hardware.skip(clock);
        }
        (0..RECENT_THREADS).for_each(|index| self.spill(index));
        self.shares.latest.tidy(TOP_THREADS_A_TICK);
        self.shares.latest.0.shrink_to_fit();
        self.shares.at(clock);
        self.load.at(clock);
        self.waits.at(clock);
        self.hardware.at(clock);
    }

    pub fn row(&self, cpu: u16, clock: &Clock, span: &Span) -> CpuRow {
        CpuRow {
            cpu,
            load: self.load.sum(span),
            history: self.load.history(clock, |load| load.busy_share().map(|share| share as f32)),
            waits: self.waits.sum(span),
            hardware: self.hardware.sum(span),
            khz: self.khz,
            top_threads: Vec::new(),
        }
    }

    pub fn top_threads(&self, tasks: &Tasks, span: &Span) -> Vec<Runner> {
        let mut shares = self.shares.sum(span);
        shares.0.extend(self.recent.iter().filter(|share| share.1 > 0));
        shares.tidy(TOP_THREADS_A_TICK);
        let runner = |(tid, cpu_ns)| {
            let thread = tasks.find(tid);
            let hardware =
                thread.and_then(|thread| Some(thread.account.hardware.as_ref()?.sum(span)));
            Runner {
                tid,
                pid: thread.and_then(|thread| Some(tasks.process_of(thread)?.pid)),
                name: thread.map(|thread| lossy(thread.comm.bytes())).unwrap_or_default(),
                cpu_ns,
                hardware: hardware.unwrap_or_default(),
            }
        };
        shares.0.into_iter().map(runner).collect()
    }
}
