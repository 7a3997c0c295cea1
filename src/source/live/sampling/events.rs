//! Which perf events are open: some for each thread, or else some for the whole machine.
//!
//! A thread's own events sample nobody else, and need the fewest rights. But the kernel spends about 2,000
//! instructions on them each time that the thread comes or goes, even while they are switched off, and they
//! take a descriptor for each CPU. So for threads that switch very often, or are very many, events for whole
//! CPUs take their place where that is allowed. Other threads' samples are then dropped unread.

use std::collections::BTreeMap;
use std::io;

use nix::time::ClockId;

use super::rings::{EVERY_THREAD, EventSet, Rings, Trigger};
use crate::event::SECOND;
use crate::source::proc::{OnlineCpus, raise_file_limit};

/// The sampling rate of a running thread in Hz, for machines with up to the given number of CPUs.
/// The rates are primes, so that they do not fall in step with any program's timer.
const RUNNING_RATES: [(usize, u64); 3] = [(8, 499), (32, 199), (usize::MAX, 97)];
/// Threads' own events take no more than this many descriptors.
const MAX_DESCRIPTORS: usize = 8192;

/// The open perf events. In each pair, the first is for context switches and the second is for the
/// CPU clock.
pub struct Events {
    pub rings: [Rings; 2],
    cpu_count: usize,
    by_thread: BTreeMap<i32, [EventSet; 2]>,
    /// The events of threads that have ended. They stay open because the threads that those started
    /// have inherited them.
    inherited: Vec<[EventSet; 2]>,
    of_machine: Option<[EventSet; 2]>,
    takes_waits: bool,
}

impl Events {
    pub fn open(clock: ClockId) -> io::Result<Self> {
        let cpus = OnlineCpus::open().read().unwrap_or_default();
        let rate = RUNNING_RATES.iter().find(|(most, _)| cpus.len() <= *most).map_or(1, |it| it.1);
        let open = |trigger| Rings::open(trigger, &cpus, clock);
        Ok(Self {
            rings: [open(Trigger::Switch)?, open(Trigger::Clock { period_ns: SECOND / rate })?],
            cpu_count: cpus.len().max(1),
            by_thread: BTreeMap::new(),
            inherited: Vec::new(),
            of_machine: None,
            takes_waits: true,
        })
    }

    fn open_for(&self, tid: i32) -> io::Result<[EventSet; 2]> {
        let pair = [self.rings[0].attach(tid)?, self.rings[1].attach(tid)?];
        if !self.takes_waits {
            pair[0].switch(false);
        }
        Ok(pair)
    }

    pub fn are_of_machine(&self) -> bool {
        self.of_machine.is_some()
    }

    /// Returns whether this many more threads can be sampled.
    pub fn have_room_for(&self, threads: usize) -> bool {
        let wanted = 2 * self.cpu_count * (self.by_thread.len() + self.inherited.len() + threads);
        // Half of our descriptors are left for everything else.
        self.are_of_machine()
            || wanted <= MAX_DESCRIPTORS && 2 * wanted <= raise_file_limit(2 * wanted)
    }

    /// Samples a thread, and all that it starts from now on.
    pub fn add_thread(&mut self, tid: i32) -> io::Result<()> {
        if !self.are_of_machine() {
            self.by_thread.insert(tid, self.open_for(tid)?);
        }
        Ok(())
    }

    pub fn has_own(&self, tid: i32) -> bool {
        self.by_thread.contains_key(&tid)
    }

    /// Closing a thread's events would also end the sampling of all that it has started.
    pub fn remove_thread(&mut self, tid: i32, may_have_heirs: bool) {
        let pair = self.by_thread.remove(&tid);
        self.inherited.extend(pair.filter(|_| may_have_heirs));
    }

    /// Changes to events for the whole machine, unless that is refused. Returns whether it has changed.
    pub fn widen(&mut self) -> bool {
        if self.are_of_machine() {
            return false;
        }
        let Ok(pair) = self.open_for(EVERY_THREAD) else { return false };
        self.of_machine = Some(pair);
        self.by_thread.clear();
        self.inherited.clear();
        true
    }

    pub fn takes_waits(&self) -> bool {
        self.takes_waits
    }

    pub fn take_waits(&mut self, is_on: bool) {
        if std::mem::replace(&mut self.takes_waits, is_on) != is_on {
            let pairs = self.by_thread.values().chain(&self.inherited).chain(&self.of_machine);
            pairs.for_each(|[switches, _]| switches.switch(is_on));
        }
    }
}
