//! The threads whose interruptible sleeps get stacks: the threads that the user asked about, and
//! their culprits. A culprit is a thread that woke one of them or kept it from a CPU.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::source::proc::{self, Choice, last_id};

/// The most culprits that are followed at one time, in addition to the threads that were asked
/// about.
const MAX_CULPRITS: usize = 256;
/// No stacks are taken while the kernel's filter is being changed. To need fewer changes, a
/// culprit's whole process is added with it, if that has no more threads than this.
const MAX_SIBLINGS: usize = 16;
/// The kernel's filter must fit in a page.
const MAX_RANGES: usize = 64;
/// A filter can't follow a fork, so it also covers this many of the thread ids that the kernel will
/// allocate next.
const NEXT_IDS: i32 = 4096;
const NEXT_IDS_FOR_COMMAND: i32 = 1 << 22;

/// Which waits the budget allows stacks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Allowed {
    #[default]
    All,
    Uninterruptible,
    None,
}

#[derive(Clone, Default)]
pub struct Focus {
    asked: Choice,
    /// The thread or process whose page is open.
    open: Option<i32>,
    pub has_command: bool,
    chosen: BTreeSet<i32>,
    culprits: BTreeSet<i32>,
    unborn: Option<RangeInclusive<i32>>,
    pub allowed: Allowed,
    /// This number changes when another page is opened. The threads of that page then replace those
    /// of the previous page.
    pub question: u32,
}

impl Focus {
    pub fn new(asked: Choice, has_command: bool) -> Self {
        let mut focus = Self { asked, has_command, ..Self::default() };
        focus.refresh();
        focus
    }

    pub fn is_empty(&self) -> bool {
        self.unborn.is_none()
    }

    /// Returns whether the kernel takes stacks of this thread's sleeps. It does for every new thread,
    /// whoever started it.
    pub fn contains(&self, tid: i32) -> bool {
        self.unborn.as_ref().is_some_and(|unborn| unborn.contains(&tid)) || self.lists(tid)
    }

    pub fn lists(&self, tid: i32) -> bool {
        self.chosen.contains(&tid) || self.culprits.contains(&tid)
    }

    /// Returns the threads in focus that are listed by id, without the range of future ids.
    pub fn threads(&self) -> Vec<i32> {
        self.chosen.union(&self.culprits).copied().collect()
    }

    /// Returns some of the threads of the processes that have been started since the threads were listed.
    pub fn newborn(&self) -> Vec<i32> {
        const MOST: usize = 256;
        let Some(unborn) = self.unborn.clone().filter(|_| self.has_command) else {
            return Vec::new();
        };
        let pids = proc::all_processes().filter(|pid| unborn.contains(pid));
        let others = pids.filter(|&pid| pid as u32 != std::process::id());
        others.flat_map(proc::sibling_threads).take(MOST).collect()
    }

    pub fn open(&mut self, tid: Option<i32>) {
        self.open = tid;
        self.question = self.question.wrapping_add(1);
        self.culprits.clear();
        self.refresh();
    }

    /// Returns whether `refresh` is due, because the kernel has allocated many thread ids or a chosen
    /// process has been started by one that is not.
    pub fn is_stale(&self) -> bool {
        let is_used_up = |unborn: &RangeInclusive<i32>| {
            let last = last_id();
            !(unborn.start() - 1..unborn.start() + NEXT_IDS / 16).contains(&last)
                || self.asked.has_newcomer(*unborn.start()..=last)
        };
        let has_wrapped = |unborn: &RangeInclusive<i32>| last_id() < unborn.start() - 1;
        self.unborn
            .as_ref()
            .is_some_and(|it| if self.has_command { has_wrapped(it) } else { is_used_up(it) })
    }

    /// Lists the threads in question afresh.
    pub fn refresh(&mut self) {
        let mut asked = self.asked.clone();
        asked.words.extend(self.open.map(|tid| tid.to_string()));
        let count = if self.has_command { NEXT_IDS_FOR_COMMAND } else { NEXT_IDS };
        let next = match &self.unborn {
            // Once ids have wrapped around, a command's children can have any.
            Some(_) if self.has_command && self.is_stale() => 1,
            Some(unborn) if self.has_command => *unborn.start(),
            _ => last_id() + 1,
        };
        self.unborn = (self.has_command || !asked.is_empty()).then_some(next..=next + count);
        self.chosen = asked.threads().into_iter().collect();
        self.culprits.retain(|&tid| proc::sibling_threads(tid).next().is_some());
    }

    pub fn has_room(&self) -> bool {
        self.culprits.len() < MAX_CULPRITS
    }

    pub fn add_culprit(&mut self, tid: i32) {
        let siblings = Vec::from_iter(proc::sibling_threads(tid).take(MAX_SIBLINGS + 1));
        self.culprits.insert(tid);
        if siblings.len() <= MAX_SIBLINGS {
            self.culprits.extend(siblings);
        }
    }

    /// The kernel's filter for these threads, by the name of the field that holds an id. `None` if
    /// there are none, or the budget allows them no stacks.
    pub fn filter(&self, field: &str) -> Option<String> {
        let unborn = self.unborn.clone().filter(|_| self.allowed == Allowed::All)?;
        let test = |ids: RangeInclusive<i32>| {
            format!("({field}>={}&&{field}<={})", ids.start(), ids.end())
        };
        Some(
            Vec::from_iter(ranges(&self.threads()).into_iter().chain([unborn]).map(test))
                .join("||"),
        )
    }
}

/// Returns ranges that cover the ids, which must be sorted. The nearest neighbours are joined until
/// there are at most `MAX_RANGES` ranges.
fn ranges(ids: &[i32]) -> Vec<RangeInclusive<i32>> {
    let mut steps = Vec::from_iter(ids.windows(2).map(|pair| pair[1] - pair[0]));
    steps.sort_unstable_by(|one, other| other.cmp(one));
    let longest_joined = steps.get(MAX_RANGES - 1).map_or(1, |&step| step);
    let runs = ids.chunk_by(|one, next| next - one <= longest_joined);
    runs.map(|run| run[0]..=run[run.len() - 1]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_ids_are_covered_by_few_ranges() {
        assert_eq!(ranges(&[3, 4, 5, 9]), [3..=5, 9..=9]);
        let ids = Vec::from_iter((1..2000).map(|n| n * n));
        let ranges = ranges(&ids);
        assert_eq!(ranges.len(), MAX_RANGES);
        assert!(ids.iter().all(|id| ranges.iter().any(|range| range.contains(id))));
    }
}
