//! The names of tracks, and what the detail line says of a span or a column.

use super::rows::{Group, group_of};
use crate::columns::units::{self, clock, duration, percent};
use crate::event::{GapReason, ThreadState};
use crate::timeline::{
    Column, Fill, Found, Lane, Picture, Span, Summary, TrackKey, What, WokenBy, Writer,
};
use crate::track::{MeasuredBy, StallKind, TaskId};

pub fn group_title(group: Group, members: usize, picture: &Picture) -> String {
    match group {
        Group::Anrs => "apps not responding".into(),
        Group::Cpus => format!("{members} CPUs"),
        Group::Stalls => "memory stalls".into(),
        Group::Disks => "disk queues".into(),
        Group::Counters => format!("{members} counters"),
        Group::Async => format!("{members} other slices"),
        Group::Process(id) => format!("{} {}", picture.summary.threads.process_name(id), id.tid),
    }
}

/// `is_apart` means that the track is not drawn beneath its thread.
pub fn track_title(key: TrackKey, is_apart: bool, picture: &Picture) -> String {
    let Summary { threads, labels, .. } = picture.summary;
    match key {
        TrackKey::Gaps | TrackKey::Losses => "gaps".into(),
        TrackKey::Cpu(cpu) => format!("cpu {cpu}"),
        TrackKey::Stalls(kind) => stall_name(kind, picture.summary),
        TrackKey::Kills => "OOM kills".into(),
        TrackKey::Anrs => "ANRs".into(),
        TrackKey::DiskQueue(device) => labels.disk_name(device),
        TrackKey::Thread(id) => format!("{} {}", threads.name(id), id.tid),
        TrackKey::ThreadStalls(id) if is_apart => format!("{} stalls", threads.name(id)),
        TrackKey::ThreadStalls(_) => "stalls".into(),
        TrackKey::Slices(id, _) if is_apart => format!("{} slices", threads.name(id)),
        TrackKey::Slices(_, Lane { writer: Writer::App, depth: 0 }) => "slices".into(),
        TrackKey::Slices(_, Lane { writer: Writer::Driver, depth: 0 }) => "driver".into(),
        TrackKey::Slices(_, Lane { writer: Writer::Fence, depth: 0 }) => "fences".into(),
        TrackKey::Slices(..) => String::new(),
        TrackKey::Async(_) => match picture.first_of(key) {
            Some(What::Slice(name)) => labels.slices[name].folded.to_string(),
            _ => String::new(),
        },
        // A summary that has started again may not have met the name yet.
        TrackKey::Counter { name, .. } if name.0 as usize >= labels.counters.count() => {
            String::new()
        }
        TrackKey::Counter { name, .. } => labels.counters[name].text.to_string(),
    }
}

fn stall_name(kind: StallKind, summary: &Summary) -> String {
    match summary.labels.find_stall(kind) {
        Some(label) if label.measured_by == MeasuredBy::MmEvent => format!("{} (mm)", label.name),
        label => label.map_or_else(String::new, |label| label.name.to_string()),
    }
}

/// Whether each word of the filter is in the track's name or its group's, or is one of their ids.
pub fn matches(filter: &str, key: TrackKey, picture: &Picture) -> bool {
    if filter.is_empty() {
        return true;
    }
    let named = key.thread().map_or(key, TrackKey::Thread);
    let group = match group_of(key, picture) {
        Some(group @ (Group::Process(_) | Group::Anrs | Group::Stalls | Group::Disks)) => {
            group_title(group, 0, picture)
        }
        Some(Group::Counters) => "counters".into(),
        Some(Group::Async) => "slices".into(),
        Some(Group::Cpus) | None => "cpus".into(),
    };
    let text = format!("{} {group}", track_title(named, false, picture)).to_lowercase();
    let has = |word: &str| match word.parse::<u32>() {
        Ok(_) => text.split(' ').any(|part| part == word),
        Err(_) => text.contains(word),
    };
    filter.to_lowercase().split_whitespace().all(has)
}

pub fn thread_name(id: TaskId, summary: &Summary) -> String {
    format!("{} ({})", summary.threads.name(id), id.tid)
}

fn holder_name(tid: i32, ts: u64, summary: &Summary) -> String {
    let holder = summary.threads.holder_at(tid, ts);
    holder.map_or_else(|| format!("thread {tid}"), |id| thread_name(id, summary))
}

/// Formats a time with enough digits to tell apart times that are `step_ns` apart.
pub fn time(ts: u64, step_ns: u64, summary: &Summary) -> String {
    let decimals = 9_usize.saturating_sub(step_ns.max(1).ilog10() as usize);
    clock(ts.saturating_sub(summary.start), decimals)
}

pub fn of_span(Found { track, span }: &Found, picture: &Picture) -> String {
    let summary = picture.summary;
    let at_least = if span.is_whole { "" } else { "at least " };
    let length = format!("{at_least}{}", duration(span.ns()));
    let from = time(span.start, (span.ns() / 10).clamp(1000, 1_000_000), summary);
    let own = track.thread().map(|id| thread_name(id, summary)).unwrap_or_default();
    let title = track_title(*track, true, picture);
    match span.what {
        What::State { state, cpu, woken_by, .. } => {
            let waker = match woken_by {
                WokenBy::Thread(tid) => {
                    format!(", woken by {}", holder_name(tid, span.end, summary))
                }
                WokenBy::Interrupt => ", woken by an interrupt".into(),
                WokenBy::Unknown => String::new(),
            };
            format!("{own} {} {length} from {from}{waker}", state_words(state, cpu))
        }
        What::TimeSlice { tid } => {
            format!(
                "{} ran on {title} for {length} from {from}",
                holder_name(tid, span.start, summary)
            )
        }
        What::Idle => format!("{title} was idle for {length} from {from}"),
        What::Slice(name) => {
            let whose = if own.is_empty() { own } else { format!(" in {own}") };
            let name = &summary.labels.slices[name].text;
            match span.ns() {
                0 => format!("At {from}{whose}: {name}"),
                _ => format!("{length} from {from}{whose}: {name}"),
            }
        }
        What::Stall { kind, tid } => of_stall(kind, tid, span, &from, summary),
        What::Kill { tid, by } => {
            format!("The {} chose {} at {from}", by.title(), holder_name(tid, span.start, summary))
        }
        What::Anr { tid } => {
            format!("{} was not responding at {from}", holder_name(tid, span.start, summary))
        }
        What::Level { value, .. } if matches!(track, TrackKey::DiskQueue(_)) => {
            format!("{title} had {value} in flight for {length} from {from}")
        }
        What::Level { value, unit } => {
            let whose = match track {
                TrackKey::Counter { pid: Some(pid @ 1..), .. } => format!(" of pid {pid}"),
                _ => String::new(),
            };
            format!("{title}{whose} was set to {} at {from}", units::level(unit, value))
        }
        What::Gap { reason, cpu } => of_gap(reason, cpu, &length, &from),
    }
}

fn state_words(state: ThreadState, cpu: Option<u16>) -> String {
    match (state, cpu) {
        (ThreadState::Running, Some(cpu)) => format!("ran on cpu {cpu} for"),
        (ThreadState::Running, None) => "ran for".into(),
        (ThreadState::Runnable, Some(cpu)) => format!("waited for cpu {cpu} for"),
        (ThreadState::Runnable, None) => "waited for a CPU for".into(),
        (ThreadState::Sleeping, _) => "slept for".into(),
        (ThreadState::Blocked, _) => "was blocked for".into(),
        (ThreadState::Stopped, _) => "was stopped for".into(),
        (ThreadState::Unknown, _) => "was not seen for".into(),
    }
}

fn of_stall(kind: StallKind, tid: i32, span: &Span, from: &str, summary: &Summary) -> String {
    let who = if tid > 0 { holder_name(tid, span.end, summary) } else { "The kernel".into() };
    let (name, length) = (stall_name(kind, summary), duration(span.ns()));
    if is_reported_late(span, summary) {
        let at = time(span.end, 1_000_000, summary);
        return format!("{who} spent {length} in {name}, at some time before its report at {at}");
    }
    let at_least = if span.is_whole { "" } else { "at least " };
    format!("{who} spent {at_least}{length} in {name} from {from}")
}

pub fn is_reported_late(span: &Span, summary: &Summary) -> bool {
    let What::Stall { kind, .. } = span.what else { return false };
    summary.labels.find_stall(kind).is_some_and(|it| it.measured_by == MeasuredBy::MmEvent)
}

fn of_gap(reason: GapReason, cpu: Option<u16>, length: &str, from: &str) -> String {
    let place = cpu.map_or("every CPU".into(), |cpu| format!("cpu {cpu}"));
    format!("A gap on {place} of {length} from {from}: {}", reason.name().replace('_', " "))
}

/// Describes a column in which no single span is known. `tracks` is how many tracks the column is
/// the mean of. It is `None` for a process, whose threads' shares add up.
pub fn of_column(title: &str, column: &Column, tracks: Option<usize>) -> String {
    const WORDS: [(Fill, &str); 5] = [
        (Fill::Busy, "busy"),
        (Fill::Runnable, "runnable"),
        (Fill::Blocked, "blocked"),
        (Fill::HeldUp, "held up"),
        (Fill::Unseen, "not seen"),
    ];
    let whole_ns = column.length_ns.max(1) as f64 * tracks.unwrap_or(1).max(1) as f64;
    let most = if tracks.is_some() { 1.0 } else { f64::MAX };
    let part = |(fill, word): (Fill, &str)| {
        let share = (column.ns(fill) as f64 / whole_ns).min(most);
        // A bucket's share is rounded up to a 255th.
        let figure =
            if share < 0.01 { "under 1%".into() } else { percent((share * 100.0).round() / 100.0) };
        (share > 0.0).then(|| format!("{figure} {word}"))
    };
    let parts = Vec::from_iter(
        WORDS.into_iter().filter(|it| tracks.is_some() || it.0 != Fill::Unseen).filter_map(part),
    );
    let figures = match column.peak {
        Some(peak) => format!("at most {}", units::number(peak.into())),
        None if parts.is_empty() => "nothing to show".into(),
        None => parts.join(", "),
    };
    format!("{title}, in this column's {}: {figures}", duration(column.length_ns))
}
