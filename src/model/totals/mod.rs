//! The figures of every subject, and the clock that they share.

mod side_events;
mod sink;

use super::Settings;
use super::accounts::Accounts;
use super::cgroups::Cgroups;
use super::cpus::Cpu;
use super::gaps::Gaps;
use super::hits::Hits;
use super::machine::MachineTotals;
use super::markers::Markers;
use super::minimap::Minimap;
use super::stalls::Stalls;
use super::subject::{AnySums, SumContext};
use super::watched::Watched;
use super::window::{Clock, Windowed};
use crate::event::{Hit, Run, Schemas};
use crate::subjects;
use crate::track::{Interval, Labels, Thread, Trackers};

#[derive(Clone)]
pub struct Totals {
    pub clock: Clock,
    pub schemas: Schemas,
    /// By schema.
    pub event_counts: Vec<Windowed<u64>>,
    /// By schema: the events that are not yet in `event_counts`.
    unsettled_counts: Vec<u64>,
    /// A wait for a CPU that is no longer than this is not among the worst, and meets no trigger.
    unremarkable_wait_ns: u64,
    /// By schema: whether it came before or after the time that is summed.
    pub is_seen_outside: Vec<bool>,
    pub cpus: Vec<Cpu>,
    pub accounts: Accounts,
    pub stalls: Stalls,
    pub markers: Markers,
    pub cgroups: Cgroups,
    /// They are in the order of `subjects::ALL`.
    pub subjects: Vec<Box<dyn AnySums>>,
    /// The intervals that were still going at the end of a range. The list is empty unless the sums
    /// are of a range.
    pub outlasting: Vec<Interval>,
    pub machine: MachineTotals,
    pub gaps: Gaps,
    pub minimap: Minimap,
    pub hits: Hits,
    /// The hit that the source was recorded for.
    pub recorded_hit: Option<Hit>,
    pub watched: Watched,
    pub dropped_pairs: u64,
    pub track_events: Windowed<u64>,
    /// The notices for the user with their times, oldest first.
    pub notices: Vec<(u64, String)>,
}

impl Totals {
    pub fn new(settings: Settings) -> Self {
        Self {
            clock: Clock::new(settings.tick_ns),
            schemas: Schemas::default(),
            event_counts: Vec::new(),
            unsettled_counts: Vec::new(),
            unremarkable_wait_ns: 0,
            is_seen_outside: Vec::new(),
            cpus: Vec::new(),
            accounts: Accounts::default(),
            stalls: Stalls::default(),
            markers: Markers::default(),
            cgroups: Cgroups::default(),
            subjects: subjects::ALL.iter().map(|subject| (subject.sums)()).collect(),
            outlasting: Vec::new(),
            machine: MachineTotals::default(),
            gaps: Gaps::default(),
            minimap: Minimap::default(),
            hits: Hits::new(settings),
            recorded_hit: None,
            watched: Watched::default(),
            dropped_pairs: 0,
            track_events: Windowed::default(),
            notices: Vec::new(),
        }
    }

    pub fn bind(&mut self, schemas: &Schemas) {
        if schemas.len() > self.schemas.len() {
            self.schemas = schemas.clone();
            self.event_counts.resize_with(schemas.len(), Windowed::default);
            self.unsettled_counts.resize(schemas.len(), 0);
            self.is_seen_outside.resize(schemas.len(), false);
        }
    }

    /// Starts the sums afresh, and keeps what still holds then, such as each counter's value.
    pub fn restart_at(&mut self, ts: u64, tick_ns: u64, trackers: &Trackers) {
        if self.clock.start == 0 {
            self.clock = Clock::new(tick_ns);
            return self.advance(ts);
        }
        self.settle();
        let old = std::mem::replace(self, Self::new(Settings { tick_ns, ..Settings::REPORT }));
        self.advance(ts);
        let clock = self.clock;
        self.bind(&old.schemas);
        self.is_seen_outside = old.event_counts.iter().map(|counts| counts.all() > 0).collect();
        for (number, cpu) in (0..).zip(&old.cpus) {
            self.cpu(number).frequency = cpu.frequency.restarted(ts);
        }
        if let Some(enabled) = trackers.enabled() {
            self.watched.keep_listed(&old.watched);
            self.watched.set_enabled(enabled, &clock);
        }
        self.accounts = old.accounts.into_memory_only(&clock);
        self.markers = old.markers.into_counters_only();
        self.machine = old.machine.restarted();
        self.cgroups.add_readings(
            &old.cgroups.levels(trackers.labels()),
            trackers.labels(),
            &clock,
        );
        self.recorded_hit = old.recorded_hit;
        self.notices = old.notices;
        trackers.gaps_ahead(self);
    }

    /// Advances the clock to the first event, and removes and returns the events of that tick. No
    /// single event then has to check for a new tick. Returns `None` if there are no events left.
    pub fn take_tick<'a>(&mut self, run: &mut Run<'a>) -> Option<Run<'a>> {
        let start = run.start()?;
        self.advance(start);
        Some(run.take_up_to(self.clock.next_tick_at.saturating_sub(1).max(start)))
    }

    pub fn advance(&mut self, ts: u64) {
        if ts <= self.clock.now {
            return;
        }
        if ts < self.clock.next_tick_at {
            self.clock.now = ts;
            return;
        }
        let is_first = self.clock.start == 0;
        self.settle();
        self.clock.move_to(ts);
        self.unremarkable_wait_ns = 0;
        for cpu in &mut self.cpus {
            cpu.roll(&self.clock);
        }
        // A buffer may have overrun before anything was read.
        if is_first {
            for gap in self.gaps.all().iter().filter(|gap| gap.end >= ts) {
                self.minimap.mark_gap(0, gap.end - ts);
            }
        }
    }

    /// Moves the counts of events into the present tick.
    pub fn settle(&mut self) {
        for (count, counts) in self.unsettled_counts.iter_mut().zip(&mut self.event_counts) {
            if *count > 0 {
                *counts.at(&self.clock) += std::mem::take(count);
            }
        }
    }

    fn for_each_subject(
        &mut self,
        thread: Option<&Thread>,
        labels: &Labels,
        add: impl Fn(&mut dyn AnySums, &mut SumContext),
    ) {
        let mut context =
            SumContext { thread, labels, clock: &self.clock, accounts: &mut self.accounts };
        self.subjects.iter_mut().for_each(|sums| add(&mut **sums, &mut context));
    }

    #[inline(always)]
    fn cpu(&mut self, number: u16) -> &mut Cpu {
        if usize::from(number) >= self.cpus.len() {
            self.add_cpus_up_to(number);
        }
        &mut self.cpus[usize::from(number)]
    }

    #[cold]
    fn add_cpus_up_to(&mut self, number: u16) {
        let known = self.cpus.len();
        self.cpus.resize_with(usize::from(number) + 1, || Cpu::new(&self.clock));
        let count = self.cpus.len();
        // All the CPUs are updated only when their count doubles, which keeps the total work
        // linear.
        let from = if count.ilog2() > known.max(1).ilog2() { 0 } else { known };
        self.cpus[from..].iter_mut().for_each(|cpu| cpu.set_cpu_count(count));
    }
}
