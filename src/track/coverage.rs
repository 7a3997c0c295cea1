//! The times for which the trace is complete, for each CPU and each group of events.
//!
//! A thread can be woken from any CPU and can migrate to any CPU. So a gap on one CPU breaks every
//! pair of events that is matched by thread. The only thing that stays known is what the other CPUs
//! are running.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use crate::event::{EventGroup, Gap, GapReason};

/// Past this, the two oldest gaps count as one, with the time between them.
const MAX_RANGES: usize = 4096;

/// A group's place in the list of all trackers' groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupId(pub usize);

/// Stretches of time, in order and apart from each other.
#[derive(Clone, Default)]
struct Ranges {
    ranges: VecDeque<Range<u64>>,
    last_end: u64,
}

impl Ranges {
    fn add(&mut self, mut range: Range<u64>) {
        let first = self.ranges.partition_point(|earlier| earlier.end < range.start);
        let end = self.ranges.partition_point(|later| later.start <= range.end);
        for touched in self.ranges.drain(first..end) {
            range = touched.start.min(range.start)..touched.end.max(range.end);
        }
        self.last_end = self.last_end.max(range.end);
        self.ranges.insert(first, range);
        if self.ranges.len() > MAX_RANGES
            && let Some(oldest) = self.ranges.pop_front()
        {
            self.ranges[0].start = oldest.start;
        }
    }

    /// Returns the first time at or after `since` that lies in one of the ranges.
    fn first_from(&self, since: u64) -> Option<u64> {
        let index = self.ranges.partition_point(|range| range.end <= since);
        Some(self.ranges.get(index)?.start.max(since))
    }
}

#[derive(Clone)]
struct Group {
    declared: &'static EventGroup,
    /// The events that the group needs which were enabled earlier, and are disabled now.
    off_events: BTreeSet<&'static str>,
    /// The time since which `off_events` has not been empty.
    off_since: Option<u64>,
    /// The earlier times during which an event of the group was disabled.
    was_off: Ranges,
}

#[derive(Clone)]
pub struct Coverage {
    /// The gaps of all CPUs together.
    gaps: Ranges,
    /// The end of the last gap that was not a suspend.
    last_loss_end: u64,
    /// For each CPU, and for all at once, the gap that ends last. A gap is announced at its start,
    /// so its end may lie ahead.
    last_by_cpu: Vec<Option<Gap>>,
    last_of_all_cpus: Option<Gap>,
    groups: Vec<Group>,
    /// The enabled events as `group/name`, or `None` if the source does not list them.
    enabled: Option<Vec<String>>,
}

impl Coverage {
    pub fn new(groups: &[&'static EventGroup]) -> Self {
        let group = |&declared| Group {
            declared,
            off_events: BTreeSet::new(),
            off_since: None,
            was_off: Ranges::default(),
        };
        Self {
            gaps: Ranges::default(),
            last_loss_end: 0,
            last_by_cpu: Vec::new(),
            last_of_all_cpus: None,
            groups: groups.iter().map(group).collect(),
            enabled: None,
        }
    }

    pub fn add_gap(&mut self, gap: Gap) {
        if gap.reason.hides_events() {
            self.gaps.add(gap.start..gap.end);
            if gap.reason != GapReason::Suspended {
                self.last_loss_end = self.last_loss_end.max(gap.end);
            }
        }
        let last = match gap.cpu.map(usize::from) {
            Some(cpu) => {
                if cpu >= self.last_by_cpu.len() {
                    self.last_by_cpu.resize(cpu + 1, None);
                }
                &mut self.last_by_cpu[cpu]
            }
            None => &mut self.last_of_all_cpus,
        };
        if last.is_none_or(|last| last.end < gap.end) {
            *last = Some(gap);
        }
    }

    /// Records which events are enabled from `now` on. Returns the gaps that this change ends.
    pub fn set_enabled(&mut self, events: &[String], now: u64) -> Vec<Gap> {
        let before = self.enabled.replace(events.to_vec());
        let Some(before) = before else { return Vec::new() };
        self.groups.iter_mut().filter_map(|group| group.change(&before, events, now)).collect()
    }

    pub fn enabled(&self) -> Option<&[String]> {
        self.enabled.as_deref()
    }

    /// Whether this event was on earlier and is not now.
    pub fn is_off(&self, group: GroupId, event: &str) -> bool {
        self.groups[group.0].off_events.contains(event)
    }

    /// Whether the group's events have been on from `since` until now.
    #[inline(always)]
    pub fn has_been_on(&self, group: GroupId, since: u64) -> bool {
        let group = &self.groups[group.0];
        group.off_since.is_none() && since >= group.was_off.last_end
    }

    /// Whether we have seen every event of the group, on every CPU, from `since` until now.
    #[inline(always)]
    pub fn is_unbroken(&self, group: GroupId, since: u64) -> bool {
        self.unbroken_since(group).is_some_and(|from| since >= from)
    }

    /// The time from which we have seen every event of the group. `None` while an event of the group is off.
    #[inline(always)]
    pub fn unbroken_since(&self, group: GroupId) -> Option<u64> {
        let group = &self.groups[group.0];
        group.off_since.is_none().then_some(self.gaps.last_end.max(group.was_off.last_end))
    }

    /// Returns whether an end event that comes now can be paired with a beginning at `since`.
    #[inline(always)]
    pub fn can_pair(&self, group: GroupId, since: u64) -> bool {
        let &EventGroup { spans_suspend, is_outside_kernel, .. } = self.groups[group.0].declared;
        let broken_until = if spans_suspend { self.last_loss_end } else { self.gaps.last_end };
        since >= broken_until && self.has_been_on(group, since) || is_outside_kernel
    }

    /// Returns the first time from `since` on at which events of the group may be missing. Returns
    /// `None` if there is no such time.
    pub fn first_break(&self, group: GroupId, since: u64) -> Option<u64> {
        let group = &self.groups[group.0];
        let off_now = group.off_since.map(|off_since| off_since.max(since));
        let breaks = [self.gaps.first_from(since), group.was_off.first_from(since), off_now];
        breaks.into_iter().flatten().min()
    }

    /// Whether `now` lies in a gap of this CPU.
    pub fn is_in_gap(&self, cpu: u16, now: u64) -> bool {
        let own = self.last_by_cpu.get(usize::from(cpu)).copied().flatten();
        [own, self.last_of_all_cpus].into_iter().flatten().any(|gap| now < gap.end)
    }

    /// The gaps that have been announced and end after `now`.
    pub fn gaps_ahead(&self, now: u64) -> impl Iterator<Item = Gap> {
        let latest = self.last_by_cpu.iter().chain([&self.last_of_all_cpus]).flatten();
        latest.copied().filter(move |gap| gap.end > now)
    }

    /// A gap up to `now` for each group that is off.
    pub fn open_gaps(&self, now: u64) -> impl Iterator<Item = Gap> {
        self.groups.iter().filter_map(move |group| group.gap(group.off_since?, now))
    }
}

impl Group {
    /// Applies a change to the list of enabled events. Returns the gap that the change ends, if
    /// any.
    fn change(&mut self, before: &[String], after: &[String], now: u64) -> Option<Gap> {
        for (index, &entry) in self.declared.events.iter().enumerate() {
            let is_in = |list: &[String]| list.iter().any(|on| entry.split('|').any(|it| it == on));
            let is_needed = index < self.declared.needed;
            match (is_in(before), is_in(after)) {
                (true, false) if is_needed => drop(self.off_events.insert(entry)),
                // An optional event is being disabled, so the intervals that are open may never be
                // seen to end.
                (true, false) => self.was_off.add(now..now),
                // The event is enabled for the first time, so the group saw nothing before now.
                (false, true) if is_needed && !self.off_events.remove(entry) => {
                    self.was_off.add(0..now);
                }
                _ => {}
            }
        }
        if !self.off_events.is_empty() {
            self.off_since.get_or_insert(now);
            return None;
        }
        let since = self.off_since.take()?;
        self.was_off.add(since..now);
        self.gap(since, now)
    }

    /// Returns the gap for a time when the group was off. A group that is not on by default leaves
    /// no gap in the trace as a whole.
    fn gap(&self, start: u64, end: u64) -> Option<Gap> {
        let gap = Gap { cpu: None, start, end, reason: GapReason::EventOff };
        self.declared.is_default.then_some(gap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAIR: EventGroup = EventGroup { events: &["a/begin", "a/end"], ..EventGroup::DEFAULTS };
    const OTHER: EventGroup = EventGroup { events: &["b/other"], ..EventGroup::DEFAULTS };

    fn lost(start: u64, end: u64) -> Gap {
        Gap { cpu: Some(1), start, end, reason: GapReason::LostEvents }
    }

    #[test]
    fn a_gap_found_late_still_breaks_what_began_before_it() {
        let mut coverage = Coverage::new(&[&PAIR]);
        for gap in [lost(10, 20), lost(50, 60), lost(40, 55)] {
            coverage.add_gap(gap);
        }
        let breaks = [5, 15, 20, 60].map(|since| coverage.first_break(GroupId(0), since));
        assert_eq!(breaks, [Some(10), Some(15), Some(40), None]);
        assert!(coverage.is_in_gap(1, 59) && !coverage.is_in_gap(0, 59));
    }

    #[test]
    fn an_event_that_is_off_breaks_only_its_own_group() {
        let mut coverage = Coverage::new(&[&PAIR, &OTHER]);
        let all = ["a/begin", "a/end", "b/other"].map(String::from);
        coverage.set_enabled(&all, 1);
        coverage.set_enabled(&all[1..], 10);
        assert_eq!(coverage.first_break(GroupId(0), 5), Some(10));
        assert!(coverage.is_unbroken(GroupId(1), 5));
        let ended = coverage.set_enabled(&all, 30);
        assert_eq!(ended, [Gap { cpu: None, start: 10, end: 30, reason: GapReason::EventOff }]);
        assert!(!coverage.is_unbroken(GroupId(0), 29) && coverage.is_unbroken(GroupId(0), 30));
    }

    #[test]
    fn an_alternative_or_an_event_that_stands_alone_leaves_the_group_on() {
        const GROUP: EventGroup =
            EventGroup { events: &["a/new|a/old", "a/extra"], needed: 1, ..EventGroup::DEFAULTS };
        let mut coverage = Coverage::new(&[&GROUP]);
        let all = ["a/new", "a/extra", "a/old"].map(String::from);
        for (count, now) in [(2, 1), (3, 10), (2, 20)] {
            coverage.set_enabled(&all[..count], now);
        }
        assert!(coverage.is_unbroken(GroupId(0), 1));
        coverage.set_enabled(&all[..1], 30);
        assert!(!coverage.is_unbroken(GroupId(0), 29) && coverage.is_unbroken(GroupId(0), 30));
    }

    #[test]
    fn nothing_was_seen_before_an_event_is_first_switched_on() {
        let mut coverage = Coverage::new(&[&OTHER]);
        coverage.set_enabled(&[], 1);
        assert_eq!(coverage.set_enabled(&["b/other".into()], 60), []);
        assert_eq!(coverage.unbroken_since(GroupId(0)), Some(60));
    }
}
