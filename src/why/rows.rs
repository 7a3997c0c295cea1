//! Turns sums into a finding's rows, which have names in place of ids.

use rustc_hash::FxHashMap;

use super::cause::{By, Cause, Culprit, Detail, Verdict};
use super::clocks::cpu_shares;
use super::evidence::{Evidence, ThreadIndex};
use super::finding::{CauseRow, MOST_LISTED};
use super::functions::{Places, has_stacks, share_out};
use super::pieces::{Judge, Piece};
use super::slices::self_times;
use super::sums::{Apart, Key, Sum};
use super::times::Time;
use super::{cpu_waits, rivals};
use crate::event::rounding::duration;
use crate::ftrace::stack;
use crate::track::{Monitor, method_of};

pub fn row(evidence: &Evidence, victim: ThreadIndex, (cause, by): Key, sum: &Sum) -> CauseRow {
    let main = sum.details.iter().max_by_key(|(_, ns)| ns).map_or(Detail::None, |it| it.0);
    let detail = match by {
        Some(By::Thread(culprit)) if cause == Cause::Cpu => {
            cpu_waits::detail(evidence.thread(victim), evidence.thread(culprit))
        }
        _ => detail_words(evidence, main),
    };
    let detail = detail.map(|detail| detail + &hidden_part(sum, main));
    let by = by.map(|by| culprit(evidence, by));
    let address = match main {
        Detail::Socket(_, address) => Some(evidence.labels.addresses[address].text.to_string()),
        _ => None,
    };
    let Sum { ns, count, longest_ns, .. } = *sum;
    CauseRow { by, detail, ns, count, longest_ns, address, ..CauseRow::empty(cause) }
}

/// Returns the rows of these sums, each with its user stacks. With `is_folded`, a cause's row that has no
/// culprit also stands for the culprits that have no row.
pub fn rows_with_places(
    judge: &Judge,
    thread: ThreadIndex,
    times: &[Time],
    wanted: &[(Key, Sum)],
    is_folded: bool,
) -> Vec<CauseRow> {
    let mut rows =
        Vec::from_iter(wanted.iter().map(|(key, sum)| row(judge.evidence, thread, *key, sum)));
    for (row, (key, _)) in rows.iter_mut().zip(wanted) {
        row.rivals = rivals::find(judge, thread, *key, times);
    }
    let places = FxHashMap::from_iter(wanted.iter().map(|(key, sum)| (*key, sum.apart)).zip(0..));
    let place_of = |piece: &Piece| {
        let (Verdict { cause, by, .. }, apart) = (piece.verdict, Apart::of(&piece.verdict));
        let of_small_culprits = || places.get(&((cause, None), apart)).filter(|_| is_folded);
        places.get(&((cause, by), apart)).or_else(of_small_culprits).copied()
    };
    if !judge.evidence.thread(thread).innermost.is_empty() || judge.evidence.clocks.has_any() {
        let mut pieces = vec![Vec::new(); rows.len()];
        for time in times {
            judge.cut(thread, time, &mut |piece| {
                place_of(&piece)
                    .into_iter()
                    .for_each(|place: usize| pieces[place].push(piece.time.clone()))
            });
        }
        for (row, pieces) in rows.iter_mut().zip(pieces) {
            row.slices = self_times(
                judge,
                thread,
                &pieces,
                times.first().filter(|_| is_folded).unwrap_or(&(0..0)),
                MOST_LISTED,
            );
            if row.cause == Cause::Running {
                row.cpus =
                    cpu_shares(judge.evidence, pieces.into_iter().map(|time| (thread, time)));
            }
        }
    }
    if has_stacks(judge.evidence, thread) {
        for (place, shares) in share_out(judge, thread, times, |piece, _| place_of(piece)) {
            if let Some(row) = place.and_then(|place: usize| rows.get_mut(place)) {
                row.places = Places::of(shares);
            }
        }
    }
    rows
}

pub fn culprit(evidence: &Evidence, by: By) -> Culprit {
    let labels = &evidence.labels;
    match by {
        By::Thread(thread) => Culprit::Thread(evidence.thread(thread).name()),
        By::Cgroup(cgroup) => Culprit::Cgroup(labels.limit(cgroup).path.to_string()),
        By::Disk(device) => Culprit::Disk(labels.disk_name(device)),
        By::Address(name) => Culprit::Address(labels.addresses[name].text.to_string()),
        By::Irq(name) => Culprit::Irq(labels.interrupts[name].text.to_string()),
    }
}

pub fn detail_words(evidence: &Evidence, detail: Detail) -> Option<String> {
    let labels = &evidence.labels;
    match detail {
        Detail::None => None,
        Detail::Words(words) | Detail::Peer(words) | Detail::Socket(words, _) => {
            Some(words.to_owned())
        }
        Detail::Stall(kind) => Some(labels.stall(kind).name.to_string()),
        Detail::Stack(id) => {
            let is_telling = |name: &&str| {
                *name != stack::UNNAMED
                    && !name.starts_with("schedule")
                    && !name.contains("wait_for_co")
            };
            labels.stacks.frames(id).find(is_telling).map(|name| format!("in {name}"))
        }
        Detail::Monitor(slice) => {
            let method = Monitor::of(&labels.slices[slice].text).and_then(|it| it.held_in);
            method.map(|method| format!("monitor, held in {method}"))
        }
        Detail::Method(slice) => {
            method_of(&labels.slices[slice].text).map(|(method, _)| format!("binder, {method}"))
        }
        Detail::WokenBy(waker) => {
            let name = evidence.thread(waker).name();
            Some(format!(
                "asleep with no kernel stack, then woken by {} {}",
                name.thread, name.id.tid
            ))
        }
    }
}

/// All unexplained waits are one row, in which blocked time must not pass for sleep, nor sleep for
/// blocked time.
fn hidden_part(sum: &Sum, main: Detail) -> String {
    let ns_of = |is_it: fn(Detail) -> bool| {
        sum.details.iter().filter(|(detail, _)| is_it(*detail)).map(|(_, ns)| ns).sum::<u64>()
    };
    let (ns, state) = match main {
        Detail::BLOCKED_WITHOUT_STACK => {
            (ns_of(|it| matches!(it, Detail::ASLEEP_WITHOUT_STACK | Detail::WokenBy(_))), "asleep")
        }
        _ => (ns_of(|it| it == Detail::BLOCKED_WITHOUT_STACK), "blocked"),
    };
    if ns > sum.ns / 100 { format!("; {} of it {state}", duration(ns)) } else { String::new() }
}
