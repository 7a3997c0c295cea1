//! The words for threads, culprits and causes, and for a whole finding in one line.

use super::place_text::place_words;
use crate::columns::units::{duration, percent};
use crate::event::cgroup_path::{ROOT, short_path};
use crate::why::{
    Cause, CauseRow, Culprit, ENDED_BY_INTERRUPT, Finding, Rival, Step, ThreadName, merge_rows,
};

/// Less than this share of a finding gets no line of its own.
pub const LEAST_SHARE: f64 = 0.005;
/// A thread that lost less than this share is not shown beside those that lost more.
pub const LEAST_LOST_SHARE: f64 = 0.02;
/// A culprit that has less than this share of its cause does not stand for the whole cause.
pub const MOST_OF_CAUSE: f64 = 0.8;

pub fn share(ns: u64, whole: u64) -> f64 {
    ns as f64 / whole.max(1) as f64
}

/// A finding in one line.
pub fn headline(finding: &Finding) -> String {
    let others = match finding.similar {
        0 => String::new(),
        count => format!(" (and {count} like it)"),
    };
    let who = format!("{} {}{others}", finding.thread.thread, finding.thread.id.tid);
    let Some(main) = finding.main_loss().filter(|_| !finding.is_mostly_blocked_unexplained())
    else {
        let blocked = duration(finding.states.blocked_ns);
        return format!("{who} was blocked for {blocked}, and the trace does not say on what");
    };
    let cause_ns = finding.ns_of(main.cause);
    let by = main.by.as_ref().map(|by| match by {
        Culprit::Thread(thread) => thread.thread.clone(),
        _ => name_of(by),
    });
    let detail = main.detail.as_ref().filter(|_| main.cause != Cause::Cpu);
    let detail = detail.map_or(String::new(), |detail| format!(" ({detail})"));
    let words = match by {
        Some(by) if share(main.ns, cause_ns) < MOST_OF_CAUSE => {
            let part = percent(share(main.ns, cause_ns));
            format!("{}, {part} because of {by}", phrase_of(main.cause, None, ""))
        }
        by => phrase_of(main.cause, by.as_deref(), &detail),
    };
    format!("{who} lost {} {words}", duration(cause_ns))
}

/// The main cause of one wait or slice, and what its culprit was doing.
pub fn reason(finding: &Finding) -> String {
    reason_in_parts(finding).join("; ")
}

pub fn reason_in_parts(finding: &Finding) -> Vec<String> {
    let whole = finding.whole_ns;
    // A trace with no switches has only slices to tell of.
    if finding.states.unknown_ns == whole && finding.lost_ns == 0 {
        let place = finding.causes.first().and_then(place_words);
        return vec![place.map_or("in a trace that has no context switches".into(), |place| {
            format!("mostly {place}")
        })];
    }
    let part = |row: &CauseRow| {
        let cause_ns = finding.ns_of(row.cause);
        let words = match row.by.as_ref().filter(|_| share(row.ns, cause_ns) < MOST_OF_CAUSE) {
            Some(by) => {
                let (all, part) =
                    (phrase_of(row.cause, None, ""), percent(share(row.ns, cause_ns)));
                format!("{all} ({part} of that because of {})", name_of(by))
            }
            None if share(row.ns, cause_ns) < MOST_OF_CAUSE && row.cause == Cause::Memory => {
                let kinds = finding.causes.iter().filter(|it| it.cause == row.cause);
                let kinds = kinds.filter_map(|it| {
                    Some(format!("{} of {}", duration(it.ns), it.detail.as_ref()?))
                });
                phrase_of(row.cause, None, &format!(" ({})", Vec::from_iter(kinds).join(", ")))
            }
            None if share(row.ns, cause_ns) < MOST_OF_CAUSE => phrase_of(row.cause, None, ""),
            None => phrase(row),
        };
        match share(cause_ns, whole) {
            share if share < 1.0 - LEAST_SHARE => format!("{} {words}", percent(share)),
            _ => words,
        }
    };
    let is_much = |row: &&CauseRow| share(finding.ns_of(row.cause), whole) >= LEAST_LOST_SHARE;
    let loss = finding.main_loss().filter(is_much);
    let largest = finding.main_row(|_| true).filter(|&row| Some(row) != loss);
    let words = Vec::from_iter(largest.into_iter().chain(loss).map(part)).join(", ");
    let place = |row: Option<&CauseRow>| {
        row.and_then(place_words).map_or(String::new(), |it| format!(", {it}"))
    };
    // The place follows the cause that it is of.
    let words = match largest.zip(loss) {
        Some((largest, loss))
            if largest.places.functions.is_empty()
                && !largest.slices.is_empty()
                && finding.ns_of(largest.cause) > 2 * finding.ns_of(loss.cause) =>
        {
            format!("{}{}, and {}", part(largest), place(Some(largest)), part(loss))
        }
        _ => words + &place(loss.or(largest)),
    };
    match finding.chain.first().filter(|_| loss.is_some_and(|row| starts_chain(finding, row))) {
        Some(step) => vec![words, step_words(step) + &place(Some(&step.doing))],
        None => vec![words],
    }
}

/// Whether the finding's chain is worth showing beneath this row. A thread that had the CPU was
/// running, which needs no saying unless its function is known.
pub fn starts_chain(finding: &Finding, row: &CauseRow) -> bool {
    let first = finding.chain.first().map(|step| &step.thread);
    let start = finding.causes.iter().find(|it| it.cause.is_lost() && culprit(it) == first);
    // A row of peers may stand for several threads of one process.
    let is_culprit = |it: &ThreadName| {
        Some(it) == first
            || row.cause == Cause::Peer && first.is_some_and(|first| first.pid == it.pid)
    };
    let is_of_row =
        start.is_some_and(|it| it.cause == row.cause) && culprit(row).is_some_and(is_culprit);
    let has_function = finding.chain.first().and_then(|step| place_words(&step.doing)).is_some();
    is_of_row && (row.cause != Cause::Cpu || has_function)
}

pub fn step_words(step: &Step) -> String {
    format!(
        "{} was {}{}",
        step.thread.thread,
        share_of_wait_words(step),
        serving_words(&step.serving)
    )
}

/// Returns what a culprit was doing, and for how much of the time that it was waited for.
pub fn share_of_wait_words(Step { doing, out_of_ns, cause_ns, .. }: &Step) -> String {
    let part = |ns: u64| percent(share(ns, *out_of_ns));
    match doing.by.as_ref().filter(|_| share(doing.ns, *cause_ns) < MOST_OF_CAUSE) {
        Some(by) => format!(
            "{} for {} of that, {} because of {}",
            phrase_of(doing.cause, None, ""),
            part(*cause_ns),
            part(doing.ns),
            name_of(by)
        ),
        None => format!("{} for {} of that", phrase(doing), part(doing.ns)),
    }
}

pub fn serving_words(client: &Option<ThreadName>) -> String {
    client.as_ref().map_or(String::new(), |client| format!(", for a request from {}", name(client)))
}

/// Returns the rows of one cause, the largest first. Another process's threads of one name share a row, since a
/// server may start one for each request.
pub fn culprit_rows(finding: &Finding, cause: Cause) -> Vec<CauseRow> {
    merge_rows(finding.causes.iter().filter(|row| row.cause == cause), |row| match culprit(row) {
        Some(it) if cause == Cause::Peer => (Some(it.pool()), None, None),
        _ => (None, row.by.as_ref(), row.detail.as_ref().filter(|_| row.by.is_none())),
    })
}

/// Returns words such as `fio (812) in /backup.service had 88% of the disk's queue`.
pub fn rival_words(rival: &Rival, cause: Cause) -> String {
    let cgroup = rival.cgroup.as_deref().filter(|&path| path != ROOT);
    let cgroup = cgroup.map_or(String::new(), |path| format!(" in /{}", short_path(path)));
    let resource = if cause == Cause::Disk { "the disk's queue" } else { "the memory" };
    format!(
        "{} ({}){cgroup} had {} of {resource}",
        rival.process,
        rival.pid,
        percent(rival.share())
    )
}

pub fn culprit(row: &CauseRow) -> Option<&ThreadName> {
    match &row.by {
        Some(Culprit::Thread(thread)) => Some(thread),
        _ => None,
    }
}

pub fn name(thread: &ThreadName) -> String {
    let (program, ThreadName { id, thread, process, .. }) = (thread.program(), thread);
    if process.is_empty() {
        return format!("{thread} ({})", id.tid).trim_start().into();
    }
    if thread.is_empty() || process.contains(thread.as_str()) {
        return format!("{program} ({})", id.tid);
    }
    format!("{process}/{thread} ({})", id.tid)
}

pub fn name_of(culprit: &Culprit) -> String {
    match culprit {
        Culprit::Thread(thread) => name(thread),
        Culprit::Cgroup(path) => format!("/{}", short_path(path)),
        Culprit::Disk(name) | Culprit::Irq(name) | Culprit::Address(name) => name.clone(),
    }
}

pub fn phrase(row: &CauseRow) -> String {
    let detail = row.detail.as_ref().map_or(String::new(), |detail| format!(" ({detail})"));
    // An address says that it is a socket.
    let detail =
        if row.address.is_some() && detail == " (socket)" { String::new() } else { detail };
    let words = phrase_of(row.cause, row.by.as_ref().map(name_of).as_deref(), &detail);
    match (&row.address, &row.by) {
        (Some(address), None | Some(Culprit::Thread(_))) => format!("{words} at {address}"),
        _ => words,
    }
}

/// Returns words such as `waiting for a lock that indexer held`.
pub fn cause_phrase(cause: Cause, by: Option<&str>) -> String {
    phrase_of(cause, by, "")
}

/// The phrase is meant to follow "the thread was".
pub fn phrase_of(cause: Cause, by: Option<&str>, detail: &str) -> String {
    match (cause, by) {
        (Cause::Running, _) => "running".into(),
        (Cause::Cpu, Some(by)) => format!("waiting for a CPU that {by} had{detail}"),
        (Cause::Cpu, None) => format!("waiting for a CPU{detail}"),
        (Cause::Quota, by) => {
            format!("throttled by the CPU quota of cgroup {}", by.unwrap_or("limits"))
        }
        (Cause::Interrupt, Some(by)) => format!("interrupted by {by}"),
        (Cause::Interrupt, None) => "interrupted".into(),
        (Cause::Disk, Some(by)) => format!("waiting for disk {by}{detail}"),
        (Cause::Disk, None) => format!("waiting for storage{detail}"),
        (Cause::Memory, Some(by)) => {
            format!("waiting for memory{detail} at the limit of cgroup {by}")
        }
        (Cause::Memory, None) => format!("waiting for memory{detail}"),
        (Cause::Lock, Some(by)) => format!("waiting for a lock{detail} that {by} held"),
        (Cause::Lock, None) => format!("waiting for a lock{detail}"),
        (Cause::Peer, Some(by)) => format!("waiting for an answer{detail} from {by}"),
        (Cause::Peer, None) => format!("waiting for an answer{detail}"),
        (Cause::Gc, _) => format!("paused for garbage collection{detail}"),
        (Cause::Gpu, _) => format!("waiting for the GPU{detail}"),
        (Cause::Stopped, _) => format!("stopped{detail}"),
        (Cause::Sleep, _) if detail.contains(ENDED_BY_INTERRUPT) => {
            "asleep until an interrupt, most likely its own timer".into()
        }
        (Cause::Sleep, _) => "asleep on its own timer".into(),
        (Cause::Idle, _) => format!("idle{detail}"),
        (Cause::Unknown, _) => format!("unexplained{detail}"),
    }
}
