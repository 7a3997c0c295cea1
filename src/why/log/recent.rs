//! What each thread lost in each second of the last minute, and the findings that follow for a window.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::cpu_waits::CpuWaits;
use super::verdicts::{Judged, Loss};
use crate::event::text::lossy;
use crate::event::{MILLISECOND, SECOND, ThreadState};
use crate::model::StateTimes;
use crate::track::{TaskId, Tasks, Thread};
use crate::why::cause::{Cause, Culprit, ThreadName};
use crate::why::finding::{CauseRow, Finding, Wait};
use crate::why::question::Answer;
use crate::why::ranking::{Standing, rank};
use crate::why::times::{Time, common, length};

pub const KEPT_NS: u64 = 60 * SECOND;
/// Periods are joined until they last this long. A live run's are a little over or under a second.
const LEAST_STRETCH: u64 = 900 * MILLISECOND;
/// Past this many rows, what a thread loses to further culprits has none.
const MOST_LOSSES: usize = 64;
/// A shorter wait for a CPU is not worth a visit in the timeline.
const LEAST_LISTED_WAIT: u64 = MILLISECOND;

#[derive(Default)]
pub struct Recent {
    /// Each stretch lasts about a second. The last one is still being added to.
    stretches: VecDeque<Stretch>,
}

struct Stretch {
    time: Time,
    threads: FxHashMap<TaskId, Lost>,
}

/// What one thread lost. Most have only short waits for a CPU, and then take no more room than this.
#[derive(Default)]
struct Lost {
    cpu_ns: u64,
    has_slept: bool,
    details: Option<Box<Details>>,
}

#[derive(Default)]
struct Details {
    /// The losses from every cause except waits for a CPU.
    losses: Vec<Loss>,
    longest_cpu_wait: Time,
    /// As `OfThread::culprits`.
    culprits: FxHashMap<Option<TaskId>, u64>,
    blocked_ns: u64,
    unexplained_ns: u64,
    longest_unexplained: Time,
}

fn keep_longer(kept: &mut Time, other: &Time) {
    if length(other) > length(kept) {
        *kept = other.clone();
    }
}

impl Details {
    fn add_loss(&mut self, loss: &Loss, from: u64) {
        let mut loss = loss.clone();
        loss.ns = loss.ns.saturating_sub(from.saturating_sub(loss.from));
        // Only the end of a wait shows its culprit, who then takes the part that was counted without one.
        let (cause, has_culprit) = (loss.cause, loss.by.is_some());
        let gives_way = |it: &&mut Loss| has_culprit && it.cause == cause && it.by.is_none();
        for earlier in self.losses.iter_mut().filter(gives_way) {
            let ns = earlier.ns.min(length(&common(&loss.counted_before, &(from..u64::MAX))));
            earlier.ns -= ns;
            loss.counted_before.end -= ns;
            (loss.ns, loss.from) = (loss.ns + ns, loss.from - ns);
        }
        // A thread can wait for thousands of others, and each of their rows would be searched.
        if self.losses.len() >= MOST_LOSSES && !self.losses.iter().any(|it| it.by == loss.by) {
            (loss.by, loss.detail) = (None, None);
        }
        let is_alike =
            |it: &&mut Loss| (it.cause, &it.by, &it.detail) == (loss.cause, &loss.by, &loss.detail);
        match self.losses.iter_mut().find(is_alike) {
            Some(alike) => {
                (alike.ns, alike.from) = (alike.ns + loss.ns, alike.from.min(loss.from));
                keep_longer(&mut alike.longest, &loss.longest);
            }
            None => self.losses.push(loss),
        }
    }

    fn add_culprits<'a>(&mut self, culprits: impl Iterator<Item = (&'a Option<TaskId>, &'a u64)>) {
        culprits.for_each(|(culprit, ns)| *self.culprits.entry(*culprit).or_default() += ns);
    }

    /// Leaves out what was lost before `from`.
    fn add(&mut self, other: &Self, from: u64) {
        other.losses.iter().for_each(|loss| self.add_loss(loss, from));
        self.add_culprits(other.culprits.iter());
        keep_longer(&mut self.longest_cpu_wait, &other.longest_cpu_wait);
        self.add_blocked(other.blocked_ns, other.unexplained_ns, &other.longest_unexplained);
    }

    fn add_blocked(&mut self, ns: u64, unexplained_ns: u64, longest_unexplained: &Time) {
        self.blocked_ns += ns;
        self.unexplained_ns += unexplained_ns;
        keep_longer(&mut self.longest_unexplained, longest_unexplained);
    }
}

impl Recent {
    pub fn add(&mut self, cpu_waits: CpuWaits, judged: FxHashMap<TaskId, Judged>) {
        let threads = self.stretch_for(&cpu_waits.period);
        for waits in cpu_waits.threads {
            let lost = threads.entry(waits.thread.id).or_default();
            lost.has_slept |= waits.has_slept;
            if !judged.get(&waits.thread.id).is_some_and(|judged| judged.has_cpu_waits) {
                lost.cpu_ns += waits.ns;
            }
            if !waits.culprits.is_empty() || length(&waits.longest) >= LEAST_LISTED_WAIT {
                let details = lost.details.get_or_insert_default();
                details.add_culprits(waits.culprits.iter().map(|(culprit, ns)| (culprit, ns)));
                keep_longer(&mut details.longest_cpu_wait, &waits.longest);
            }
        }
        for (id, judged) in judged {
            if judged.losses.is_empty() && judged.blocked_ns == 0 {
                if judged.has_slept {
                    threads.entry(id).or_default().has_slept = true;
                }
                continue;
            }
            let lost = threads.entry(id).or_default();
            lost.has_slept |= judged.has_slept;
            let details = lost.details.get_or_insert_default();
            details.add_blocked(
                judged.blocked_ns,
                judged.unexplained_ns,
                &judged.longest_unexplained,
            );
            for loss in &judged.losses {
                match loss.cause {
                    Cause::Cpu => lost.cpu_ns += loss.ns,
                    _ => details.add_loss(loss, 0),
                }
            }
        }
    }

    fn stretch_for(&mut self, period: &Time) -> &mut FxHashMap<TaskId, Lost> {
        let too_old = self.stretches.partition_point(|it| period.end - it.time.end > KEPT_NS);
        self.stretches.drain(..too_old);
        let is_short = |time: &Time| length(time).max(length(period)) < LEAST_STRETCH;
        if !self.stretches.back().is_some_and(|last| is_short(&last.time)) {
            let time = period.clone();
            self.stretches.push_back(Stretch { time, threads: FxHashMap::default() });
        }
        let last = self.stretches.len() - 1;
        self.stretches[last].time.end = period.end;
        &mut self.stretches[last].threads
    }

    pub fn findings(&self, window_ns: u64, tasks: &Tasks) -> Answer {
        let Some(now) = self.stretches.back().map(|last| last.time.end) else {
            return Default::default();
        };
        let is_earlier = |it: &Stretch| now - it.time.start - length(&it.time) / 2 > window_ns;
        let first = self.stretches.partition_point(is_earlier).min(self.stretches.len() - 1);
        let range = self.stretches[first].time.start..now;
        let mut sums = FxHashMap::<TaskId, Lost>::default();
        for (id, lost) in self.stretches.range(first..).flat_map(|stretch| &stretch.threads) {
            let sum = sums.entry(*id).or_default();
            sum.cpu_ns += lost.cpu_ns;
            sum.has_slept |= lost.has_slept;
            if let Some(details) = &lost.details {
                sum.details.get_or_insert_default().add(details, range.start);
            }
        }

        // A thread with no details has waited for a CPU too little to be listed.
        let mut losers = Vec::from_iter(tasks.threads().filter_map(|thread| {
            // As in `why`, a thread that did nothing but sleep in the window is not listed.
            let is_asleep =
                matches!(thread.open.state, ThreadState::Sleeping | ThreadState::Stopped);
            let lost = sums
                .remove(&thread.id)
                .filter(|_| !is_asleep || thread.open.since > range.start)?;
            let details = lost.details?;
            let (rows, waits) = cause_rows(lost.cpu_ns, &details, &range);
            Some((thread, lost.has_slept || thread.open.is_waiting(), details, rows, waits))
        }));
        let standings = losers.iter().map(|(thread, has_slept, details, rows, _)| Standing {
            id: thread.id,
            comm: thread.comm,
            is_background: thread.is_background(),
            has_slept: *has_slept,
            lost_ns: rows.iter().map(|row| row.ns).sum(),
            longest_ns: rows.iter().map(|row| row.longest_ns).max().unwrap_or(0),
            main: rows.first().map(|row| {
                (row.cause, row.by.clone().filter(|by| !matches!(by, Culprit::Thread(_))))
            }),
            unexplained_ns: details.unexplained_ns,
        });
        let (listed, waiting_in_background) = rank(standings.collect(), length(&range));
        let finding = |(place, similar): (usize, usize)| {
            let (thread, _, details, rows, waits) = &mut losers[place];
            let mut causes = std::mem::take(rows);
            share_out_cpu_waits(&mut causes, details, tasks);
            Finding {
                lost_ns: causes.iter().map(|row| row.ns).sum(),
                states: StateTimes { blocked_ns: details.blocked_ns, ..StateTimes::default() },
                causes,
                longest_waits: std::mem::take(waits),
                similar,
                ..Finding::empty(name_of(thread, tasks), range.clone())
            }
        };
        let findings = listed.into_iter().map(finding).collect();
        Answer { range, findings, waiting_in_background, ..Answer::default() }
    }
}

fn name_of(thread: &Thread, tasks: &Tasks) -> ThreadName {
    let process = thread.process_id();
    let (id, pid) = (thread.id, process.tid);
    let process = tasks.process_name(process);
    ThreadName { id, thread: lossy(thread.comm.bytes()), pid, command: process.clone(), process }
}

/// Returns a row for each cause and culprit, the largest first, and the longest wait of each. Waits for a
/// CPU have one row, with no culprit.
fn cause_rows(cpu_ns: u64, details: &Details, range: &Time) -> (Vec<CauseRow>, Vec<Wait>) {
    let wait = |cause, by, detail, ns, longest: &Time| {
        let time = common(longest, range);
        let cause = CauseRow {
            by,
            detail,
            ns,
            longest_ns: length(&time).min(ns),
            ..CauseRow::empty(cause)
        };
        Wait { time, cause, stack: Vec::new() }
    };
    let mut waits = vec![wait(Cause::Cpu, None, None, cpu_ns, &details.longest_cpu_wait)];
    let of_loss = |it: &Loss| wait(it.cause, it.by.clone(), it.detail.clone(), it.ns, &it.longest);
    waits.extend(details.losses.iter().map(of_loss));
    waits.retain(|wait| wait.cause.ns > 0);

    // The largest comes first, so a row gets the detail of most of its time.
    waits.sort_by_key(|wait| (Reverse(wait.cause.ns), wait.time.start));
    let mut rows = Vec::<CauseRow>::new();
    for Wait { cause: new, .. } in &waits {
        match rows.iter_mut().find(|row| (row.cause, &row.by) == (new.cause, &new.by)) {
            Some(row) => {
                (row.ns, row.longest_ns) = (row.ns + new.ns, row.longest_ns.max(new.longest_ns))
            }
            None => rows.push(new.clone()),
        }
    }
    rows.sort_by_key(|row| Reverse(row.ns));
    waits.push(wait(
        Cause::Unknown,
        None,
        None,
        details.unexplained_ns,
        &details.longest_unexplained,
    ));
    waits.retain(|wait| !wait.time.is_empty());
    waits.sort_by_key(|wait| Reverse(length(&wait.time)));
    (rows, waits)
}

/// Gives the thread that most looks have found on the CPU its share of the row of waits for a CPU.
fn share_out_cpu_waits(rows: &mut Vec<CauseRow>, details: &Details, tasks: &Tasks) {
    let looked_ns: u64 = details.culprits.values().sum();
    let worst = details.culprits.iter().max_by_key(|&(culprit, ns)| (ns, Reverse(culprit)));
    let Some((&Some(culprit), &ns)) = worst else { return };
    let row = rows.iter_mut().find(|row| row.cause == Cause::Cpu);
    let Some((row, culprit)) = row.zip(tasks.find_by_id(culprit)) else { return };
    let ns = (u128::from(row.ns) * u128::from(ns) / u128::from(looked_ns)) as u64;
    let rest = CauseRow { ns: row.ns - ns, ..row.clone() };
    (row.by, row.ns) = (Some(Culprit::Thread(name_of(culprit, tasks))), ns);
    // The rest is many culprits', so it stays behind this row even if it is larger.
    rows.extend((rest.ns > 0).then_some(rest));
}
