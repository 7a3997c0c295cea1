//! Times when a CPU makes no switches that we could see: it is offline, the machine is suspended,
//! or its switches are missing from the trace.

use super::fields::Suspend;
use super::{Cpu, Scheduler};
use crate::event::{Event, Gap, GapReason, MILLISECOND, NO_TID, Record, SECOND};
use crate::ftrace::Value;
use crate::track::sink::Sink;
use crate::track::tracker::Shared;

/// The steps of a suspend across which the machine sleeps, or the clock catches up with its sleep.
const SLEEPING_STEPS: [&[u8]; 3] = [b"machine_suspend", b"syscore_resume", b"timekeeping_freeze"];
/// Taking a CPU offline needs far less than this of its stopper thread.
pub const LONGEST_STOP: u64 = 100 * MILLISECOND;

/// A gap of one CPU that lasts until its next switch.
#[derive(Clone, Copy)]
pub struct Outage {
    since: u64,
    reason: GapReason,
}

impl Outage {
    fn until(self, cpu: u16, end: u64) -> Gap {
        Gap { cpu: Some(cpu), start: self.since, end: end.max(self.since), reason: self.reason }
    }
}

/// Counts the switches on one CPU whose `prev` was not the thread that the switch before had put
/// there.
#[derive(Clone, Copy)]
pub struct Misses {
    count: u64,
    last_at: u64,
    /// The thread that the last such switch went to. If the trace is filtered, the filter lets this
    /// thread through.
    last_next: i32,
}

impl Scheduler {
    /// Returns a gap for the time since the CPU's last switch, if the CPU keeps missing switches.
    /// Switches are then likely to be missing from that time too.
    pub(super) fn filtered_tail(&self, number: u16, now: u64) -> Option<Gap> {
        let (cpu, misses) = (self.cpus[usize::from(number)], self.misses.get(&number)?);
        let is_recent = cpu.since.saturating_sub(misses.last_at) < now.saturating_sub(cpu.since);
        let is_filtered =
            misses.count > 1 && is_recent && ![NO_TID, misses.last_next].contains(&cpu.tid);
        let outage = Outage { since: cpu.since, reason: GapReason::MissingSwitch };
        is_filtered.then(|| outage.until(number, now))
    }

    /// A switch does not follow from its CPU's last one, or is its first after a gap.
    pub(super) fn resume_cpu(
        &mut self,
        record: &Record,
        next: i32,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        let (number, now) = (record.cpu, record.ts);
        let cpu = self.cpus[usize::from(number)];
        if cpu.tid != NO_TID {
            let has_been_offline = is_running_its_stopper(number, cpu, shared);
            if !has_been_offline {
                let count = self.misses.get(&number).map_or(0, |misses| misses.count);
                self.misses
                    .insert(number, Misses { count: count + 1, last_at: now, last_next: next });
            }
            let reason =
                if has_been_offline { GapReason::CpuOffline } else { GapReason::MissingSwitch };
            self.begin_outage(number, Outage { since: cpu.since, reason }, shared, sink);
        }
        self.end_outage(number, now, shared, sink);
    }

    /// The thread that we thought this CPU was running has turned up elsewhere.
    pub(super) fn lose_cpu(
        &mut self,
        number: u16,
        now: u64,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        let reason = GapReason::MissingSwitch;
        let so_far = Outage { since: self.cpus[usize::from(number)].since, reason };
        self.add_gap(so_far.until(number, now), shared, sink);
        self.outages.insert(number, Outage { since: now, reason });
    }

    fn begin_outage(&mut self, cpu: u16, outage: Outage, shared: &mut Shared, sink: &mut dyn Sink) {
        self.stop_cpu(cpu, outage.since, shared, sink);
        self.outages.insert(cpu, outage);
    }

    fn end_outage(&mut self, cpu: u16, now: u64, shared: &mut Shared, sink: &mut dyn Sink) {
        if let Some(outage) = self.outages.remove(&cpu) {
            self.add_gap(outage.until(cpu, now), shared, sink);
        }
    }

    /// `online` is in order.
    pub fn set_online(&mut self, online: Vec<u16>, shared: &mut Shared, sink: &mut dyn Sink) {
        let now = shared.now;
        let before = shared.online_cpus.replace(online.clone()).unwrap_or_default();
        for &number in before.iter().filter(|cpu| online.binary_search(cpu).is_err()) {
            let known = self.cpus.get(usize::from(number)).copied();
            let stopped = known.filter(|&cpu| is_running_its_stopper(number, cpu, shared));
            let since = stopped.map_or(now, |cpu| cpu.since);
            self.begin_outage(
                number,
                Outage { since, reason: GapReason::CpuOffline },
                shared,
                sink,
            );
        }
        for number in online {
            if self.outages.get(&number).is_some_and(|it| it.reason == GapReason::CpuOffline) {
                self.end_outage(number, now, shared, sink);
            }
        }
    }

    /// Records a suspend as a gap. The boot clock keeps running through a suspend, but no thread
    /// runs.
    pub(super) fn suspend_event(
        &mut self,
        fields: &Suspend,
        event: Event,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        let now = event.record.ts;
        let Some(start) = self.last_suspend_event.replace(now) else { return };
        // If the kernel's strings are not available, any step may be the one in which the machine
        // slept.
        let may_have_slept = match event.schema.value(&fields.step, event.payload) {
            Value::Text(step) if step.first().is_some_and(u8::is_ascii_lowercase) => {
                SLEEPING_STEPS.contains(&&*step)
            }
            Value::Text(step) => !step.starts_with(b"CPU_"),
            _ => true,
        };
        if may_have_slept && fields.is_start.bits(event.payload) == 0 {
            let gap = Gap { cpu: None, start, end: now, reason: GapReason::Suspended };
            self.add_gap(gap, shared, sink);
        }
    }

    /// The gaps that have no end yet, as far as now.
    pub(super) fn open_gaps(&self, shared: &Shared) -> impl Iterator<Item = Gap> {
        self.outages.iter().map(|(&cpu, outage)| outage.until(cpu, shared.now))
    }
}

/// Returns whether the CPU is running its stopper thread, `migration/N`. That is the last thread
/// that a CPU is seen to run before it goes offline.
pub fn is_running_its_stopper(number: u16, cpu: Cpu, shared: &Shared) -> bool {
    cpu.tid > 0 && is_named_for_cpu(shared.tasks[cpu.slot].comm.bytes(), "migration/", number)
}

fn is_named_for_cpu(comm: &[u8], prefix: &str, cpu: u16) -> bool {
    comm.strip_prefix(prefix.as_bytes()) == Some(itoa::Buffer::new().format(cpu).as_bytes())
}

/// Returns whether the CPU was offline before this switch. Perfetto's compact format omits `prev`,
/// so there a switch always seems to follow from the one before.
#[inline(always)]
pub fn was_offline(cpu: Cpu, switch: &Record, shared: &Shared) -> bool {
    switch.ts.wrapping_sub(cpu.since) > LONGEST_STOP
        && gone_offline(switch.cpu, cpu, switch.ts, shared).is_some()
}

/// The gap of a CPU that has gone offline, where nothing but its last switches says so.
#[inline(never)]
pub fn gone_offline(number: u16, cpu: Cpu, now: u64, shared: &Shared) -> Option<Gap> {
    let is_stopped =
        now.saturating_sub(cpu.since) > LONGEST_STOP && is_running_its_stopper(number, cpu, shared);
    // The stopper thread could also be stuck, which is a stall worth showing. So the CPU's hotplug
    // thread must have run just before.
    let has_begun_hotplug = || {
        shared.tasks.threads().any(|thread| {
            is_named_for_cpu(thread.comm.bytes(), "cpuhp/", number)
                && thread.last_seen > 0
                && cpu.since.saturating_sub(thread.last_seen) < SECOND
        })
    };
    let outage = Outage { since: cpu.since, reason: GapReason::CpuOffline };
    (is_stopped && has_begun_hotplug()).then(|| outage.until(number, now))
}
