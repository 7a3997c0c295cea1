//! Which slices some of a thread's time went to.
//!
//! Slices whose names differ only in a number, a class or a path are one family. Four hundred `VerifyClass`
//! slices of a millisecond each would otherwise each be too small to name.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::evidence::{Slice, ThreadIndex};
use super::pieces::Judge;
use super::times::{Time, common, during, length};
use crate::track::{Labels, Monitor, NameId};

/// The runtime and the framework put a class, a path or a thread after these.
const KNOWN_STEMS: [&str; 6] = [
    "VerifyClass",
    "OpenDexFilesFromOat",
    "dlopen",
    "LoadApkAssets",
    "monitor contention",
    "Lock contention on",
];
/// Any other first word makes a family once so many names begin with it.
const LEAST_NAMES_OF_STEM: usize = 20;

/// The time that went to one family of slices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SliceTime {
    /// If the slices have several names, this name ends in an ellipsis or has `#` in place of its
    /// numbers.
    pub name: Arc<str>,
    /// The family's name, which is the same whichever of its members' names occurred.
    pub family: Arc<str>,
    pub ns: u64,
    pub count: u64,
}

impl SliceTime {
    /// Adds up those of the same name. The largest comes first.
    pub fn sum<'a>(all: impl Iterator<Item = &'a Self>) -> Vec<Self> {
        let mut sums = FxHashMap::<&str, Self>::default();
        for it in all {
            let sum =
                sums.entry(&it.name).or_insert_with(|| Self { ns: 0, count: 0, ..it.clone() });
            (sum.ns, sum.count) = (sum.ns + it.ns, sum.count + it.count);
        }
        largest_first(sums.into_values())
    }
}

fn largest_first(sums: impl Iterator<Item = SliceTime>) -> Vec<SliceTime> {
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|one, other| (Reverse(one.ns), &one.name).cmp(&(Reverse(other.ns), &other.name)));
    sums
}

/// The name of each slice's family, by `NameId`.
pub struct Families(Vec<Arc<str>>);

impl Families {
    pub fn of(labels: &Labels) -> Self {
        let names =
            || (0..labels.slices.count() as u32).map(|id| (NameId(id), &labels.slices[NameId(id)]));
        let mut counts = FxHashMap::<&str, usize>::default();
        for (_, name) in names().filter(|(id, name)| name.family == *id) {
            *counts.entry(first_word(&name.text)).or_default() += 1;
        }
        let family = |text: &str| {
            if text.starts_with('L') && text.ends_with(';') {
                return Some("loading classes".into());
            }
            let word = Some(first_word(text))
                .filter(|word| counts.get(word) >= Some(&LEAST_NAMES_OF_STEM));
            let stem = KNOWN_STEMS.into_iter().find(|stem| text.starts_with(stem)).or(word)?;
            Some(format!("{stem} …").into())
        };
        Self(
            names()
                .map(|(_, name)| family(&name.text).unwrap_or_else(|| name.folded.clone()))
                .collect(),
        )
    }
}

fn first_word(name: &str) -> &str {
    name.split([' ', '(']).next().unwrap_or(name)
}

/// Adds up parts of slices, each given by its place in `Evidence::slices`. The largest family comes first.
fn by_family(judge: &Judge, parts: impl Iterator<Item = (usize, u64)>) -> Vec<SliceTime> {
    let (slices, labels) = (&judge.evidence.slices, &judge.evidence.labels);
    let mut sums = FxHashMap::<&Arc<str>, (SliceTime, FxHashSet<usize>)>::default();
    for (place, ns) in parts.filter(|&(_, ns)| ns > 0) {
        let id = slices[place].name;
        let families = judge.families.get_or_init(|| Families::of(labels));
        let (family, name) = (&families.0[id.0 as usize], &labels.slices[id].text);
        let first = || {
            (
                SliceTime { name: name.clone(), family: family.clone(), ns: 0, count: 0 },
                FxHashSet::default(),
            )
        };
        let (sum, seen) = sums.entry(family).or_insert_with(first);
        sum.ns += ns;
        sum.count += u64::from(seen.insert(place));
        if sum.name != *name {
            sum.name = family.clone();
        }
    }
    largest_first(sums.into_values().map(|(sum, _)| sum))
}

/// Returns the families with most self time in these times. A slice that lasts exactly `whole` is what is being
/// explained, and says nothing about its parts.
pub fn self_times(
    judge: &Judge,
    thread: ThreadIndex,
    times: &[Time],
    whole: &Time,
    most: usize,
) -> Vec<SliceTime> {
    let evidence = judge.evidence;
    let innermost = &evidence.thread(thread).innermost;
    let parts = times.iter().flat_map(|time| {
        during(innermost, time, |(time, _)| time)
            .iter()
            .map(|(part, place)| (*place, length(&common(part, time))))
    });
    let mut sums =
        by_family(judge, parts.filter(|&(place, _)| evidence.slices[place].time != *whole));
    sums.truncate(most);
    sums
}

/// Returns a thread's slices that have some of this time, with their places, in the order of their ends.
pub fn slices_during<'a>(
    judge: &'a Judge,
    thread: ThreadIndex,
    time: &'a Time,
) -> impl Iterator<Item = (usize, &'a Slice)> {
    let own = judge
        .evidence
        .thread(thread)
        .slices
        .iter()
        .map(|&place| (place, &judge.evidence.slices[place]));
    own.filter(|(_, slice)| !common(&slice.time, time).is_empty())
}

/// Returns the innermost family that has most of this time, counting the slices within it. Where none has that
/// much, it is the largest, unless that is small.
pub fn main_slice(judge: &Judge, thread: ThreadIndex, time: &Time) -> Option<SliceTime> {
    let is_no_monitor =
        |it: &Slice| Monitor::of(&judge.evidence.labels.slices[it.name].text).is_none();
    let parts = slices_during(judge, thread, time)
        .filter(|(_, it)| is_no_monitor(it))
        .map(|(place, it)| (place, length(&common(&it.time, time))));
    let parts = Vec::from_iter(parts);
    let is_most = |ns: u64| ns >= length(time) / 5 * 3;
    let slices = &judge.evidence.slices;
    let single = parts.iter().filter(|it| is_most(it.1)).max_by_key(|it| slices[it.0].time.start);
    let single = by_family(judge, single.copied().into_iter()).pop();
    let families = by_family(judge, parts.into_iter());
    let smallest_of_most = families.iter().rfind(|it| is_most(it.ns));
    let is_within_single = |it: &&SliceTime| single.as_ref().is_none_or(|single| it.ns < single.ns);
    let largest = families.first().filter(|it| it.ns >= length(time) / 4).cloned();
    smallest_of_most.filter(is_within_single).cloned().or(single).or(largest)
}
