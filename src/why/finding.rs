//! What is found about one stretch of one thread's time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::cause::{Cause, Culprit, ThreadName};
use super::clocks::CpuShare;
use super::functions::Places;
use super::rivals::Rival;
use super::slices::SliceTime;
use super::starts::Phase;
use super::stretch::Stretch;
use super::times::{Time, length};
use crate::model::StateTimes;
use crate::track::Frame;

/// The most entries in each of a finding's lists: the slices, the longest waits, the wakers and the preempters.
pub const MOST_LISTED: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub thread: ThreadName,
    pub marker: Option<String>,
    /// The frame or launch that the finding belongs to, if naming it adds information.
    pub context: Option<String>,
    /// For a finding about a marker: the nested slices that have the most self time, with that
    /// time.
    pub slices: Vec<SliceTime>,
    /// For a late start or an ANR: the slice that the thread was in for most of the time.
    pub main_slice: Option<SliceTime>,
    /// The frame that it is a part of.
    pub frame: Option<Frame>,
    /// The phases of an app's start.
    pub phases: Vec<Phase>,
    /// Sentences on what bears on it, but has no share of its time.
    pub remarks: Vec<String>,
    pub time: Time,
    pub lost_ns: u64,
    pub states: StateTimes,
    /// The largest first. They add up to `whole_ns`.
    pub causes: Vec<CauseRow>,
    /// The chain of culprits. It starts at the culprit of the cause that lost the most time.
    pub chain: Vec<Step>,
    pub longest_waits: Vec<Wait>,
    /// Who woke the thread and how often, the most frequent first. `None` stands for interrupts.
    pub wakers: Vec<(Option<ThreadName>, u64)>,
    pub preempters: Vec<(ThreadName, u64)>,
    /// How many more threads of this name lost time in the same way, and are not listed.
    pub similar: usize,
    /// The part of `lost_ns` that a healthy program would not lose.
    pub notable: Notable,
    pub longest_stretch: Option<Stretch>,
    /// How many threads it is the sum of. All but the causes and the times are then the first one's.
    pub thread_count: usize,
    /// The time of all those threads together.
    pub whole_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notable {
    pub ns: u64,
    pub longest_ns: u64,
}

impl Notable {
    pub fn and(self, other: Self) -> Self {
        Self { ns: self.ns + other.ns, longest_ns: self.longest_ns.max(other.longest_ns) }
    }
}

impl Finding {
    /// Returns a finding that says nothing yet of this thread's time.
    pub fn empty(thread: ThreadName, time: Time) -> Self {
        Self {
            thread,
            marker: None,
            context: None,
            slices: Vec::new(),
            main_slice: None,
            frame: None,
            phases: Vec::new(),
            remarks: Vec::new(),
            notable: Notable::default(),
            longest_stretch: None,
            thread_count: 1,
            whole_ns: length(&time),
            time,
            lost_ns: 0,
            states: StateTimes::default(),
            causes: Vec::new(),
            chain: Vec::new(),
            longest_waits: Vec::new(),
            wakers: Vec::new(),
            preempters: Vec::new(),
            similar: 0,
        }
    }

    /// The time of one cause, with all its culprits.
    pub fn ns_of(&self, cause: Cause) -> u64 {
        self.causes.iter().filter(|row| row.cause == cause).map(|row| row.ns).sum()
    }

    /// The largest row of the cause that took most time, among the causes that are wanted. Many small
    /// culprits can add up to the main cause.
    pub fn main_row(&self, is_wanted: impl Fn(Cause) -> bool) -> Option<&CauseRow> {
        let causes = BTreeSet::from_iter(self.causes.iter().map(|row| row.cause));
        let totals = BTreeMap::from_iter(causes.into_iter().map(|it| (it, self.ns_of(it))));
        let wanted = self.causes.iter().filter(|row| is_wanted(row.cause));
        wanted.min_by_key(|row| Reverse(totals[&row.cause]))
    }

    /// The largest row of the cause that lost most time.
    pub fn main_loss(&self) -> Option<&CauseRow> {
        self.main_row(|cause| cause.is_lost() || cause == Cause::Sleep && self.marker.is_some())
    }

    /// Whether the thread's blocked time with no known cause is longer than its known lost time.
    pub fn is_mostly_blocked_unexplained(&self) -> bool {
        self.states.blocked_ns.saturating_sub(self.lost_ns) > self.lost_ns
    }

    /// The part of the finding's time that best shows what went wrong.
    pub fn time_to_see(&self) -> Time {
        let lost = self.longest_lost_wait().filter(|_| !self.is_mostly_blocked_unexplained());
        let wait = lost.or(self.longest_waits.first());
        wait.filter(|_| self.marker.is_none()).map_or(&self.time, |wait| &wait.time).clone()
    }

    /// The longest wait whose cause is the main cause of lost time. If there is none, the longest
    /// wait that lost time for any cause.
    pub fn longest_lost_wait(&self) -> Option<&Wait> {
        let main = self.main_loss()?;
        let mut waits = self.longest_waits.iter();
        let of_main = waits.clone().find(|wait| wait.cause.cause == main.cause);
        of_main.or_else(|| waits.find(|wait| wait.cause.cause.is_lost()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CauseRow {
    pub cause: Cause,
    pub by: Option<Culprit>,
    /// The detail that applies to most of this row's time.
    pub detail: Option<String>,
    pub ns: u64,
    /// How many waits or time slices contributed to this row.
    pub count: u64,
    pub longest_ns: u64,
    /// Empty if there are no user stacks.
    pub places: Places,
    /// The slices that had most of it as their self time.
    pub slices: Vec<SliceTime>,
    /// For running, where and how fast.
    pub cpus: Vec<CpuShare>,
    /// The address of the socket on which most of this time was spent.
    pub address: Option<String>,
    /// For a disk and for memory, who else took most of it.
    pub rivals: Vec<Rival>,
}

impl CauseRow {
    pub fn empty(cause: Cause) -> Self {
        Self {
            cause,
            by: None,
            detail: None,
            ns: 0,
            count: 0,
            longest_ns: 0,
            places: Places::default(),
            slices: Vec::new(),
            cpus: Vec::new(),
            address: None,
            rivals: Vec::new(),
        }
    }

    /// Returns one row for several that say the same. It says what the first of them does.
    pub fn merge<'a>(rows: impl Iterator<Item = &'a Self> + Clone) -> Option<Self> {
        let first = rows.clone().next()?.clone();
        let Self { ns, count, longest_ns, places, slices, .. } = Self::sum(first.cause, rows);
        Some(Self { ns, count, longest_ns, places, slices, ..first })
    }

    /// Returns one row for several of the same cause. It has no culprit and no detail.
    pub fn sum<'a>(cause: Cause, rows: impl Iterator<Item = &'a Self> + Clone) -> Self {
        Self {
            ns: rows.clone().map(|row| row.ns).sum(),
            count: rows.clone().map(|row| row.count).sum(),
            longest_ns: rows.clone().map(|row| row.longest_ns).max().unwrap_or(0),
            slices: SliceTime::sum(rows.clone().flat_map(|row| &row.slices)),
            places: Places::sum(rows.map(|row| &row.places)),
            ..Self::empty(cause)
        }
    }

    /// Returns whether it has enough of a finding's time for the text to say where in the program that went.
    pub fn is_worth_a_place(&self, whole_ns: u64) -> bool {
        const LEAST_PART: u64 = 10;
        self.ns >= whole_ns / LEAST_PART
    }
}

/// What a culprit was mostly doing during the waits that it is blamed for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub thread: ThreadName,
    pub doing: CauseRow,
    /// The total length of the waits that the culprit is blamed for.
    pub out_of_ns: u64,
    /// The total time of that cause, summed over all its culprits.
    pub cause_ns: u64,
    /// Another client, whose request it was mostly working on.
    pub serving: Option<ThreadName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub time: Time,
    /// The cause of the largest piece of the wait.
    pub cause: CauseRow,
    /// Function names, the innermost first.
    pub stack: Vec<String>,
}
