//! Finds when each CPU's events are missing. The text tells of a loss only where it ends.

use crate::event::{Gap, GapReason, Loss, SideEvent};

/// Once there are this many losses in all, each CPU's later losses are merged into one, which
/// includes the time between them.
const MAX_LOSSES: usize = 100_000;

#[derive(Default)]
pub struct Losses {
    cpus: Vec<Cpu>,
    count: usize,
    /// The kernel's buffer had wrapped before it was read, with the loss of this many events.
    overwritten: Option<u64>,
}

#[derive(Clone, Default)]
struct Cpu {
    first_event: Option<u64>,
    last_event: u64,
    /// Each loss, with the time at which it starts.
    losses: Vec<(u64, Loss)>,
    /// No event has followed the last loss yet.
    is_losing: bool,
}

impl Losses {
    #[inline]
    fn cpu(&mut self, cpu: u16) -> &mut Cpu {
        let index = usize::from(cpu);
        if self.cpus.len() <= index {
            self.cpus.resize(index + 1, Cpu::default());
        }
        &mut self.cpus[index]
    }

    #[inline]
    pub fn event(&mut self, cpu: u16, ts: u64) {
        let cpu = self.cpu(cpu);
        cpu.first_event = Some(cpu.first_event.map_or(ts, |first| first.min(ts)));
        cpu.last_event = ts;
        if cpu.is_losing {
            cpu.end_loss(ts);
        }
    }

    pub fn lost(&mut self, number: u16, events: Option<u64>) {
        let is_full = self.count >= MAX_LOSSES;
        self.count += 1;
        let cpu = self.cpu(number);
        match cpu.losses.last_mut().filter(|_| is_full || cpu.is_losing) {
            Some((_, last)) => {
                last.events = last.events.zip(events).map(|(old, new)| old.saturating_add(new));
            }
            None => cpu.losses.push((cpu.last_event, Loss { cpu: number, events, until: 0 })),
        }
        cpu.is_losing = true;
    }

    /// `events` is 0 where the text does not say how many.
    pub fn overwritten(&mut self, events: u64) {
        self.overwritten = Some(self.overwritten.unwrap_or(0).saturating_add(events));
    }

    /// One more than the highest CPU that the text names.
    pub fn cpu_count(&self) -> u32 {
        self.cpus.len() as u32
    }

    /// `start` and `end` are the times of the trace's first and last events.
    pub fn finish(mut self, start: u64, end: u64) -> Vec<(u64, SideEvent)> {
        let mut found = self.overwritten.map_or(Vec::new(), |it| self.late_starts(start, it));
        for cpu in &mut self.cpus {
            if cpu.is_losing {
                cpu.end_loss(end);
            }
            found.extend(cpu.losses.drain(..).map(|(from, loss)| (from, SideEvent::Loss(loss))));
        }
        found
    }

    /// The text does not say which CPUs' buffers wrapped, so each CPU gets a gap until its first
    /// event.
    fn late_starts(&self, start: u64, events: u64) -> Vec<(u64, SideEvent)> {
        let firsts = (0..).zip(&self.cpus).filter_map(|(cpu, it)| Some((it.first_event?, cpu)));
        let mut firsts = Vec::from_iter(firsts);
        firsts.sort_unstable();
        let Some((until, cpu)) = firsts.pop() else { return Vec::new() };
        let loss = Loss { cpu, events: (events > 0).then_some(events), until };
        let mut found = vec![SideEvent::Loss(loss)];
        if events > 0 && !firsts.is_empty() {
            found.push(SideEvent::Notice(format!(
                "the text does not say which CPUs lost the {events} events that were overwritten, \
                 so all are listed under CPU {cpu}, which starts last; use a larger buffer"
            )));
        }
        for (end, cpu) in firsts.into_iter().filter(|&(first, _)| first > start) {
            let reason = GapReason::Overwritten;
            found.push(SideEvent::Gap(Gap { cpu: Some(cpu), start, end, reason }));
        }
        found.into_iter().map(|side_event| (0, side_event)).collect()
    }
}

impl Cpu {
    fn end_loss(&mut self, ts: u64) {
        self.is_losing = false;
        if let Some((from, loss)) = self.losses.last_mut() {
            loss.until = loss.until.max(ts);
            *from = ts.saturating_sub(1).min(*from);
        }
    }
}
