//! Sums the findings of threads that are alike, and puts the one that matters most first.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::{Cause, Culprit};
use super::evidence::without_digits;
use super::finding::{CauseRow, Finding};
use super::ranking::is_much;

/// Threads are alike if they have the same command, the same name but for digits, and the same main cause.
/// Those that wait must do so in the same function. Each group is in the place of its first finding.
pub fn merge_alike(findings: &[Finding]) -> Vec<Finding> {
    let (mut groups, mut places) = (Vec::<Vec<&Finding>>::new(), FxHashMap::default());
    for finding in findings {
        let main = finding
            .main_row(|cause| !matches!(cause, Cause::Running | Cause::Cpu | Cause::Interrupt));
        let main = main.filter(|row| finding.ns_of(row.cause) > finding.whole_ns / 10);
        let function = main.and_then(|row| row.places.functions.first()?.stack.own_part().first());
        let names = [&finding.thread.command, &finding.thread.thread]
            .map(|it| without_digits(it.as_bytes()));
        let key = (names, main.map(|row| row.cause), function, is_held_up(finding, 0));
        let place = *places.entry(key).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[place].push(finding);
    }
    groups.iter().map(|alike| merge(alike)).collect()
}

fn merge(alike: &[&Finding]) -> Finding {
    let mut sum = alike[0].clone();
    for finding in &alike[1..] {
        sum.thread_count += 1;
        sum.whole_ns += finding.whole_ns;
        sum.lost_ns += finding.lost_ns;
        sum.notable = sum.notable.and(finding.notable);
        sum.states.running_ns += finding.states.running_ns;
        sum.states.blocked_ns += finding.states.blocked_ns;
        sum.states.sleeping_ns += finding.states.sleeping_ns;
    }
    let stretches = alike.iter().filter_map(|it| it.longest_stretch.as_ref());
    sum.longest_stretch = stretches.max_by_key(|it| it.running.ns).cloned();
    if alike.len() > 1 {
        let rows = alike.iter().flat_map(|finding| &finding.causes);
        sum.causes = merge_rows(rows, |row| {
            (
                row.cause,
                &row.by,
                row.detail.as_ref().filter(|_| matches!(row.cause, Cause::Unknown | Cause::Memory)),
            )
        });
    }
    sum
}

/// Returns one row for each key, the largest first. It says what the largest of its parts does.
pub fn merge_rows<'a, Key: Eq + std::hash::Hash>(
    rows: impl Iterator<Item = &'a CauseRow>,
    key_of: impl Fn(&'a CauseRow) -> Key,
) -> Vec<CauseRow> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| Reverse(row.ns));
    let (mut parts, mut places) = (Vec::<Vec<&CauseRow>>::new(), FxHashMap::default());
    for row in rows {
        let place = *places.entry(key_of(row)).or_insert_with(|| {
            parts.push(Vec::new());
            parts.len() - 1
        });
        parts[place].push(row);
    }
    let mut merged =
        Vec::from_iter(parts.iter().filter_map(|rows| CauseRow::merge(rows.iter().copied())));
    merged.sort_by_key(|row| Reverse(row.ns));
    merged
}

/// Returns whether it lost much of its own time and of this range, and much beside its own work.
pub fn is_held_up(finding: &Finding, range_ns: u64) -> bool {
    let notable = finding.notable;
    let out_of_ns = finding.whole_ns.max(range_ns);
    // A range of a few milliseconds has no room for a loss that would be large in itself.
    let is_most_of_range = range_ns > 0 && notable.ns > out_of_ns / 2;
    (is_much(notable.ns, notable.longest_ns, out_of_ns) || is_most_of_range)
        && notable.ns >= finding.ns_of(Cause::Running) / 4
}

/// Returns how long the threads were blocked for no known reason, if a known loss of that length would
/// count as being held up.
pub fn notable_unexplained_ns(finding: &Finding, range_ns: u64) -> Option<u64> {
    let blocking_causes = [Cause::Disk, Cause::Memory, Cause::Lock, Cause::Gpu];
    let explained_ns = blocking_causes.into_iter().map(|cause| finding.ns_of(cause)).sum();
    let ns =
        finding.states.blocked_ns.saturating_sub(explained_ns).min(finding.ns_of(Cause::Unknown));
    let is_notable =
        is_much(ns, 0, finding.whole_ns.max(range_ns)) && ns >= finding.ns_of(Cause::Running) / 4;
    is_notable.then_some(ns)
}

/// Returns whether its work took half of its time, or went on for long at once.
pub fn is_busy(finding: &Finding, range_ns: u64) -> bool {
    let running_ns = finding.ns_of(Cause::Running);
    let longest_ns = finding.longest_stretch.as_ref().map_or(0, |it| it.running.ns);
    running_ns >= finding.whole_ns.max(range_ns) / 2 || is_much(0, longest_ns, range_ns)
}

/// Returns a test for whether a group mostly waits for an answer from another thread in question. In a pipeline
/// all but the bottleneck do.
pub fn feeder_test(findings: &[Finding]) -> impl Fn(&Finding) -> bool + use<> {
    let threads = FxHashSet::from_iter(findings.iter().map(|finding| finding.thread.id));
    move |group| {
        let main = group.main_loss().filter(|row| row.cause == Cause::Peer);
        matches!(main.and_then(|row| row.by.as_ref()), Some(Culprit::Thread(by)) if threads.contains(&by.id))
    }
}
