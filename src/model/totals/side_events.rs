//! Sends each side event to the figures that it belongs to.

use super::Totals;
use crate::event::SideEvent;
use crate::model::window::Merge;
use crate::track::{Hardware, Trackers};

const MAX_NOTICES: usize = 64;

impl Totals {
    /// Adds a side event to the sums. The trackers have already seen it.
    pub fn side_event(&mut self, event: &SideEvent, trackers: &Trackers) {
        let clock = self.clock;
        self.for_each_subject(None, trackers.labels(), |sums, context| {
            sums.add_side_event(event, clock.now, context)
        });
        match event {
            SideEvent::Loss(loss) => {
                self.cpu(loss.cpu).load.latest.lost.merge(&loss.events.unwrap_or(1));
                self.machine.lost.add(loss);
            }
            SideEvent::Skipped(skipped) => self.machine.add_skipped(skipped),
            SideEvent::System(system) => {
                if let Some(count @ 1..) = system.cpus {
                    self.cpu((count - 1) as u16);
                }
            }
            SideEvent::Enabled(events) => self.watched.set_enabled(events, &clock),
            SideEvent::OnlineCpus(cpus) => {
                if let Some(&highest) = cpus.iter().max() {
                    self.cpu(highest);
                }
            }
            SideEvent::Hit(hit) => drop(self.recorded_hit.get_or_insert_with(|| hit.clone())),
            SideEvent::Processes(samples) => {
                self.accounts.add_samples(samples, trackers.tasks(), &clock);
            }
            SideEvent::Smaps(smaps) => self.accounts.add_mappings(smaps, trackers.tasks(), &clock),
            SideEvent::Machine(machine) => {
                self.machine.add_sample(machine, &clock);
                for times in machine.cpu_times.iter().filter(|it| !trackers.knows_cpu(it.cpu)) {
                    self.cpu(times.cpu).add_proc_times(*times);
                }
                for (cpu, &khz) in (0..).zip(&machine.khz).filter(|(_, khz)| **khz > 0) {
                    self.cpu(cpu).frequency.set(Some(khz), clock.now, &clock);
                }
            }
            SideEvent::CgroupReadings(readings) => {
                self.cgroups.add_readings(readings, trackers.labels(), &clock)
            }
            SideEvent::Counters(counters) => {
                for counts in counters {
                    let hardware = Hardware {
                        cycles: Some(counts.cycles),
                        instructions: counts.instructions,
                        ..Hardware::default()
                    };
                    self.cpu(counts.cpu).hardware.latest.merge(&hardware);
                }
            }
            SideEvent::Notice(text) => {
                self.notices.retain(|notice| notice.1 != *text);
                if self.notices.len() == MAX_NOTICES {
                    self.notices.remove(0);
                }
                self.notices.push((clock.now, text.clone()));
            }
            SideEvent::Track(_) => *self.track_events.at(&clock) += 1,
            SideEvent::Rail(_) => {}
            SideEvent::Gap(_) | SideEvent::FileSize(_) | SideEvent::FrameTimeline(_) => {}
            SideEvent::Running(_) | SideEvent::OpenSlices(_) | SideEvent::ThreadSettings(_) => {}
            SideEvent::Waits(_) | SideEvent::Disks(_) | SideEvent::Cgroups { .. } => {}
            SideEvent::Tasks(_) | SideEvent::ThreadStates(_) | SideEvent::Gone { .. } => {}
            SideEvent::Interrupts { .. } | SideEvent::UserStacks(_) | SideEvent::Sockets(_) => {}
        }
    }

    /// Handles a side event that comes after the sums have ended. A reading of a counter covers the
    /// time before it, so part of the reading may still belong in the sums.
    pub fn later_side_event(&mut self, ts: u64, event: &SideEvent, trackers: &Trackers) {
        let labels = trackers.labels();
        self.for_each_subject(None, labels, |sums, context| {
            sums.add_side_event(event, ts, context)
        });
        let clock = &self.clock;
        match event {
            SideEvent::Notice(_) | SideEvent::Skipped(_) => self.side_event(event, trackers),
            SideEvent::Machine(machine) => self.machine.add_pressure(machine.pressure, ts, clock),
            SideEvent::CgroupReadings(readings) => {
                self.cgroups.add_counts(readings, ts, labels, clock)
            }
            _ => {}
        }
    }
}
