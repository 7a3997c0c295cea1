//! How long each thread waited for a CPU in one period, and who had the CPU meanwhile.
//!
//! The time is exact. Sharing each wait among the time slices within it, as `why` does, would cost more than
//! all the rest of the dashboard. So the culprits are found by looking at evenly spread moments of a
//! thread's waiting.

use super::plain::{Plain, Queued, TimeSlice};
use crate::event::ThreadState;
use crate::track::{TaskId, Tasks, Thread};
use crate::why::times::{Time, length};

/// A thread that waited for less than this part of the period gets no looks.
const LEAST_PART: u64 = 50;
/// The threads that get looks share this many, within the limits for one thread.
const LOOKS: usize = 4096;
const LEAST_LOOKS: usize = 8;
const MOST_LOOKS: usize = 256;

pub struct CpuWaits<'a> {
    pub period: Time,
    /// The threads that waited for a CPU, or came to the end of a sleep.
    pub threads: Vec<OfThread<'a>>,
}

pub struct OfThread<'a> {
    pub thread: &'a Thread,
    number: usize,
    pub ns: u64,
    /// The longest wait, which may have begun before the period.
    pub longest: Time,
    pub has_slept: bool,
    /// Who had the CPU, with the time that the looks which found them stand for. `None` stands for a CPU
    /// that was idle or was not seen. The list is empty if the thread got no looks.
    pub culprits: Vec<(Option<TaskId>, u64)>,
}

#[derive(Clone, Default)]
struct Sum {
    ns: u64,
    longest_ns: u64,
    longest_end: u64,
    has_slept: bool,
}

/// When a thread is next looked at.
#[derive(Clone)]
struct Looker {
    /// This much more of its waiting comes first.
    skip_ns: u64,
    /// Each look stands for this much of its waiting.
    step_ns: u64,
    count: u64,
    /// The thread's index in `CpuWaits::threads`.
    place: usize,
}

impl Looker {
    /// Returns where within its step the next look lies. The golden ratio spreads those places evenly,
    /// so that the looks can't keep time with a thread that wakes at a fixed rate.
    fn phase_ns(&self) -> u64 {
        let fraction = (self.count + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((u128::from(fraction) * u128::from(self.step_ns)) >> 64) as u64
    }

    fn advance(&mut self) {
        let rest_ns = self.step_ns - self.phase_ns();
        self.count += 1;
        self.skip_ns = rest_ns.saturating_add(self.phase_ns());
    }
}

impl<'a> CpuWaits<'a> {
    pub fn sum(plain: &'a Plain, tasks: &'a Tasks, period: &Time) -> Self {
        let threads = plain.threads(tasks);
        let mut sums = vec![Sum::default(); threads.len()];
        // One thread's states never overlap, so their sum can't overflow.
        for Queued { time, slot, .. } in &plain.queued {
            let ns = time.end.saturating_sub(time.start.max(period.start));
            sums[plain.number_of(*slot, time.end, tasks)].ns += ns;
        }
        for summed in &plain.sums {
            let sum = &mut sums[plain.number_of(summed.slot, summed.end, tasks)];
            sum.ns += summed.runnable_ns;
            sum.has_slept |= summed.has_slept;
        }
        for Queued { time, slot, .. } in plain.queued.iter().chain(&plain.long_waits) {
            let sum = &mut sums[plain.number_of(*slot, time.end, tasks)];
            if length(time) > sum.longest_ns {
                (sum.longest_ns, sum.longest_end) = (length(time), time.end);
            }
        }
        let ended = &plain.off_queue[..plain.off_queue_ended];
        for sleep in ended.iter().filter(|it| it.state == ThreadState::Sleeping) {
            sums[plain.number_of(sleep.slot, sleep.time.end, tasks)].has_slept |=
                !sleep.time.is_empty();
        }
        let of_thread = |(number, (thread, sum)): (usize, (&'a Thread, Sum))| {
            (sum.ns > 0 || sum.has_slept).then(|| OfThread {
                thread,
                number,
                ns: sum.ns,
                longest: sum.longest_end - sum.longest_ns..sum.longest_end,
                has_slept: sum.has_slept,
                culprits: Vec::new(),
            })
        };
        let threads = threads.into_iter().zip(sums).enumerate().filter_map(of_thread).collect();
        Self { period: period.clone(), threads }
    }

    /// Fills in the culprits of the threads that waited for long.
    pub fn look_for_culprits(&mut self, plain: &Plain, tasks: &Tasks) {
        let least_ns = length(&self.period) / LEAST_PART;
        let victims = || self.threads.iter().enumerate().filter(|(_, it)| it.ns > least_ns);
        let Some(looks) = LOOKS.checked_div(victims().count()) else { return };
        let looks = looks.clamp(LEAST_LOOKS, MOST_LOOKS) as u64;
        let threads = plain.threads(tasks);
        let never = Looker { skip_ns: u64::MAX, step_ns: 0, count: 0, place: 0 };
        let mut lookers = vec![never; threads.len()];
        for (place, victim) in victims() {
            let looker = Looker { skip_ns: 0, step_ns: victim.ns.div_ceil(looks), count: 0, place };
            lookers[victim.number] = Looker { skip_ns: looker.phase_ns(), ..looker };
        }

        let mut look_at = |wait: &Queued, looker: &mut Looker| {
            let mut ts = wait.time.start.max(self.period.start).min(wait.time.end);
            while looker.step_ns > 0 && looker.skip_ns < wait.time.end - ts {
                ts += looker.skip_ns;
                let OfThread { thread, culprits, .. } = &mut self.threads[looker.place];
                let culprit = time_slice_behind(plain, wait, ts)
                    .and_then(|time_slice| {
                        Some(plain.number_of(time_slice.slot?, time_slice.time.end, tasks))
                    })
                    .map(|number| threads[number].id)
                    .filter(|&culprit| culprit != thread.id);
                match culprits.iter_mut().find(|(known, _)| *known == culprit) {
                    Some((_, ns)) => *ns += looker.step_ns,
                    None => culprits.push((culprit, looker.step_ns)),
                }
                looker.advance();
            }
            looker.skip_ns -= wait.time.end - ts;
        };
        for wait in &plain.queued {
            look_at(wait, &mut lookers[plain.number_of(wait.slot, wait.time.end, tasks)]);
        }
        for step in plain.switches() {
            let Some(looker) = lookers.get_mut(plain.number_of(step.other, step.ts, tasks)) else {
                continue;
            };
            match looker.skip_ns.checked_sub(step.ts - step.other_since) {
                Some(left_ns) => looker.skip_ns = left_ns,
                None => Queued::ended_by(step).iter().for_each(|wait| look_at(wait, looker)),
            }
        }
    }
}

/// Returns the time slice behind which a thread was queued at some moment of a wait. The trace shows only
/// where the wait ended. As in `why`, a thread that moved was most likely pulled there at the last
/// moment, from where it was preempted or, if the new CPU stood idle, from where it last ran.
fn time_slice_behind(plain: &Plain, wait: &Queued, ts: u64) -> Option<TimeSlice> {
    let where_it_ended = wait.cpu.and_then(|cpu| plain.time_slice_at(cpu, ts));
    let stood_idle = where_it_ended.as_ref().is_none_or(|time_slice| time_slice.slot.is_none());
    match wait.departure.filter(|departure| Some(departure.cpu) != wait.cpu) {
        Some(left) if left.is_preempted || stood_idle => plain.time_slice_at(left.cpu, ts),
        _ => where_it_ended,
    }
}
