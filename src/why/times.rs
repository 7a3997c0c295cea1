//! Lists of stretches of time.

use std::ops::Range;

pub type Time = Range<u64>;

pub fn length(time: &Time) -> u64 {
    time.end.saturating_sub(time.start)
}

/// The overlap of two times. The result is empty if they don't overlap.
pub fn common(one: &Time, other: &Time) -> Time {
    let start = one.start.max(other.start);
    start..one.end.min(other.end).max(start)
}

/// Returns the entries of `list` that overlap `time`. The list must be sorted, and its entries must
/// not overlap each other.
pub fn during<'a, T>(list: &'a [T], time: &Time, time_of: impl Fn(&T) -> &Time) -> &'a [T] {
    let rest = &list[list.partition_point(|it| time_of(it).end <= time.start)..];
    &rest[..rest.partition_point(|it| time_of(it).start < time.end)]
}

/// Sorts a list by time. If an entry overlaps an earlier one, its start is cut off.
pub fn flatten<T>(list: &mut Vec<(Time, T)>) {
    list.sort_by_key(|(time, _)| (time.start, std::cmp::Reverse(time.end)));
    let mut reached = 0;
    list.retain_mut(|(time, _)| {
        time.start = time.start.max(reached);
        reached = reached.max(time.end);
        !time.is_empty()
    });
}

/// Sorts a list by time. Where entries are nested, the inner one keeps its time.
pub fn keep_innermost<T: Copy>(list: &mut Vec<(Time, T)>) {
    list.sort_by_key(|(time, _)| (time.start, std::cmp::Reverse(time.end)));
    let mut parts = Vec::with_capacity(list.len());
    let mut open = Vec::<(u64, T)>::new();
    let mut reached = 0;
    for next in list.iter().map(Some).chain([None]) {
        let until = next.map_or(u64::MAX, |(time, _)| time.start);
        while let Some(&(end, what)) = open.last() {
            let part = reached..end.min(until);
            if !part.is_empty() {
                reached = part.end;
                parts.push((part, what));
            }
            if end > until {
                break;
            }
            open.pop();
        }
        reached = until;
        open.extend(next.map(|(time, what)| (time.end, *what)));
    }
    *list = parts;
}

/// A list of time ranges. After `settle` has been called, they are sorted and do not overlap.
#[derive(Clone, Debug, Default)]
pub struct Times(pub Vec<Time>);

impl Times {
    pub fn settle(&mut self) {
        self.0.sort_by_key(|time| time.start);
        self.0.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
    }

    pub fn during(&self, time: &Time) -> &[Time] {
        during(&self.0, time, |it| it)
    }

    pub fn ns_during(&self, time: &Time) -> u64 {
        self.during(time).iter().map(|it| length(&common(it, time))).sum()
    }

    pub fn covers_most_of(&self, time: &Time) -> bool {
        self.ns_during(time) > length(time) / 2
    }
}

/// Cuts `time` into consecutive parts: those that the list's entries cover, and those between them.
pub fn cut<T>(
    time: &Time,
    list: &[T],
    time_of: impl Fn(&T) -> &Time,
    mut each: impl FnMut(Time, Option<&T>),
) {
    let mut reached = time.start;
    for entry in during(list, time, &time_of) {
        let part = common(time_of(entry), &(reached..time.end));
        if part.is_empty() {
            continue;
        }
        if reached < part.start {
            each(reached..part.start, None);
        }
        reached = part.end;
        each(part, Some(entry));
    }
    if reached < time.end {
        each(reached..time.end, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inner_entry_is_cut_out_of_the_outer() {
        let mut list = vec![(3..5, 'h'), (1..9, 's'), (8..9, 'h'), (12..14, 's')];
        keep_innermost(&mut list);
        assert_eq!(list, [(1..3, 's'), (3..5, 'h'), (5..8, 's'), (8..9, 'h'), (12..14, 's')]);
    }
}
