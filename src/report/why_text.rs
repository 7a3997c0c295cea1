//! Findings in words, for a ticket and for the dashboard alike.

use std::collections::BTreeMap;
use std::ops::Range;

use super::place_text::place_words;
use crate::columns::units::{clock, duration, percent};
use crate::event::cgroup_path::short_path;
use crate::event::text::printable;
use crate::subjects::kills::Kill;
use crate::subjects::kills::columns as kills;
use crate::track::TaskId;
use crate::why::{Answer, Cause, CauseRow, Culprit, Finding, Step, ThreadName, Wait};

const MOST_FINDINGS: usize = 10;
/// Of the threads that lost nothing, where none did.
const MOST_UNHARMED: usize = 3;
/// Of one name and main cause, where not all fit.
const MOST_ALIKE: usize = 2;
const MOST_CAUSES: usize = 6;
const MOST_KILLS: usize = 5;
/// Less than this share of a finding gets no line of its own.
const LEAST_SHARE: f64 = 0.005;
/// A thread that lost less than this share is not shown beside those that lost more.
const LEAST_LOST_SHARE: f64 = 0.02;
/// A step whose culprit has less than this share of its cause gives the whole cause too.
const MOST_OF_CAUSE: f64 = 0.8;
const INDENT: &str = "       ";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// Safe to print.
    pub text: String,
    /// The thread to ask about next.
    pub thread: Option<TaskId>,
    /// The wait to see on a timeline, and whose it is.
    pub wait: Option<(TaskId, Range<u64>)>,
}

impl Line {
    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::about(text, None)
    }

    fn about(text: impl AsRef<str>, thread: Option<&ThreadName>) -> Self {
        Self {
            text: printable(text.as_ref()).into(),
            thread: thread.map(|thread| thread.id),
            wait: None,
        }
    }
}

fn length(finding: &Finding) -> u64 {
    finding.time.end - finding.time.start
}

fn unknown_ns(finding: &Finding) -> u64 {
    finding.ns_of(Cause::Unknown)
}

fn is_mostly_unknown(finding: &Finding) -> bool {
    unknown_ns(finding) > length(finding) / 2
}

fn share(ns: u64, whole: u64) -> f64 {
    ns as f64 / whole.max(1) as f64
}

pub fn answer_lines(answer: &Answer) -> Vec<Line> {
    let kill_line = |kill: &Kill| {
        let at = clock(kill.ts.saturating_sub(answer.trace_start), 3);
        Line::plain(format!("At {at} {}.", kills::sentence(kill)))
    };
    let earlier = answer.kills.len().saturating_sub(MOST_KILLS);
    let mut lines = Vec::from_iter(
        (earlier > 0).then(|| Line::plain(format!("There were {earlier} earlier kills."))),
    );
    lines.extend(answer.kills[earlier..].iter().map(kill_line));
    if !lines.is_empty() && answer.findings.is_empty() {
        return lines;
    }
    lines.extend((!lines.is_empty()).then(Line::default));
    lines.extend(loss_lines(answer));
    lines
}

fn loss_lines(answer: &Answer) -> Vec<Line> {
    let all = &answer.findings;
    if all.is_empty() {
        let length = duration(answer.range.end - answer.range.start);
        return vec![Line::plain(match answer.is_well_seen {
            true if answer.waiting_in_background > 0 => format!(
                "In these {length}, only background threads waited long ({} at nice 19 or in SCHED_IDLE). \
                 To see why, name one with --pid.",
                answer.waiting_in_background
            ),
            true => format!(
                "Calm for {length}: no long waits for CPU, quota, disk or memory. For locks, name a process."
            ),
            false if answer.range.is_empty() => "There is no traced time to explain.".into(),
            false => format!("Too little of these {length} was seen to say who lost time."),
        })];
    }
    let is_much = |it: &Finding, ns: u64| share(ns, length(it)) >= LEAST_LOST_SHARE;
    // A short life makes a small loss a large share, and no larger loss may hide behind it.
    let least_shown_ns = all.iter().filter(|it| is_much(it, it.lost_ns)).map(|it| it.lost_ns).min();
    let is_harmed = |it: &&Finding| {
        it.marker.is_some()
            || least_shown_ns.is_some_and(|ns| it.lost_ns >= ns)
            || is_much(it, it.states.blocked_ns.min(unknown_ns(it)))
    };
    let mut shown = varied(all.iter().filter(is_harmed).collect());
    let mut lines = Vec::new();
    if shown.is_empty() {
        shown.extend(all.iter().take(MOST_UNHARMED));
        if all.len() > 1 && !all.iter().any(is_mostly_unknown) && answer.warnings.is_empty() {
            lines.push(Line::plain(format!("None of these {} threads was held up.", all.len())));
        }
    }
    for finding in &shown {
        lines.extend((!lines.is_empty()).then(Line::default));
        lines.extend(finding_lines(finding, answer.trace_start));
    }
    let others = all.iter().filter(|it| !shown.iter().any(|shown| std::ptr::eq(*shown, *it)));
    if let Some(most) = others.clone().map(|finding| finding.lost_ns).max() {
        let count = all.len() - shown.len();
        let threads = if count == 1 { "thread" } else { "threads" };
        let lost = if most == 0 { "nothing".into() } else { format!("at most {}", duration(most)) };
        let doubt =
            if others.into_iter().any(is_mostly_unknown) { ", as far as is known" } else { "" };
        let text = format!("{count} more {threads} lost {lost}{doubt}.");
        lines.extend([Line::default(), Line::plain(text)]);
    }
    lines
}

/// Where not all fit, a build's many waiting shells must not hide its compilers.
fn varied(mut findings: Vec<&Finding>) -> Vec<&Finding> {
    if findings.len() > MOST_FINDINGS {
        let mut counts = BTreeMap::<_, usize>::new();
        findings.retain(|it| {
            let count = counts
                .entry((&it.thread.thread, it.causes.first().map(|row| row.cause)))
                .or_default();
            *count += 1;
            *count <= MOST_ALIKE
        });
    }
    findings.truncate(MOST_FINDINGS);
    findings
}

/// Where in its own code a marked stretch went.
fn slices_line(finding: &Finding) -> Option<Line> {
    const LEAST_SLICE_SHARE: f64 = 0.1;
    const LONGEST_NAME: usize = 60;
    let large =
        finding.slices.iter().filter(|(_, ns)| share(*ns, length(finding)) >= LEAST_SLICE_SHARE);
    let words = |(name, ns): &(String, u64)| {
        format!("{} in {}", duration(*ns), String::from_iter(name.chars().take(LONGEST_NAME)))
    };
    let words = Vec::from_iter(large.map(words));
    (!words.is_empty()).then(|| Line::plain(format!("{INDENT}By slice: {}", words.join(", "))))
}

fn finding_lines(finding: &Finding, trace_start: u64) -> Vec<Line> {
    let whole = length(finding);
    let mut heading = name(&finding.thread);
    if let Some(marker) = &finding.marker {
        heading = format!(
            "{marker} at {} in {heading}",
            clock(finding.time.start.saturating_sub(trace_start), 3)
        );
    }
    let lost = if finding.lost_ns == 0 { "none".into() } else { duration(finding.lost_ns) };
    heading += &match is_mostly_unknown(finding) && share(finding.lost_ns, whole) < LEAST_LOST_SHARE
    {
        true => format!(
            " went unexplained for {} of {}",
            duration(unknown_ns(finding)),
            duration(whole)
        ),
        false => format!(" lost {lost} of {}", duration(whole)),
    };
    if finding.similar > 0 {
        heading += &format!(", and so did {} more like it", finding.similar);
    }
    let mut lines =
        Vec::from_iter(finding.context.iter().map(|text| Line::plain(format!("{text}."))));
    lines.push(Line::about(heading, Some(&finding.thread)));
    let mut chain = Some(&finding.chain);
    let is_shown = |row: &&CauseRow| share(row.ns, whole) >= LEAST_SHARE;
    let shown = finding.causes.iter().take(MOST_CAUSES).take_while(is_shown).count();
    for row in &finding.causes[..shown] {
        let times = match row.count {
            2.. if row.cause.is_lost() => {
                format!(": {} times, longest {}", row.count, duration(row.longest_ns))
            }
            _ => String::new(),
        };
        let text = format!("{:>5}  {}{times}", percent(share(row.ns, whole)), phrase(row));
        lines.push(Line::about(text, culprit(row)));
        let place = place_words(row).filter(|_| row.is_worth_a_place(whole));
        lines.extend(place.map(|words| Line::about(format!("{INDENT}{words}"), culprit(row))));
        if let Some(chain) = chain.take_if(|_| starts_chain(finding, row)) {
            lines.extend(chain.iter().enumerate().flat_map(step_lines));
        }
    }
    lines.extend(rest_lines(&finding.causes[shown..], whole));
    lines.extend(slices_line(finding));
    if is_deadlock(finding) {
        lines.push(Line::plain(format!("{INDENT}They wait for each other: a deadlock.")));
    }
    let wait = Some((finding.thread.id, finding.time_to_see()));
    lines.into_iter().map(|line| Line { wait: wait.clone(), ..line }).collect()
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
    let whole = length(finding);
    let part = |row: &CauseRow| {
        let cause_ns = finding.ns_of(row.cause);
        let words = match row.by.as_ref().filter(|_| share(row.ns, cause_ns) < MOST_OF_CAUSE) {
            Some(by) => {
                let (all, part) =
                    (phrase_of(row.cause, None, ""), percent(share(row.ns, cause_ns)));
                format!("{all} ({part} of that because of {})", name_of(by))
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
    let words = words + &place(loss.or(largest));
    match finding.chain.first().filter(|_| loss.is_some_and(|row| starts_chain(finding, row))) {
        Some(step) => format!("{words}; {}{}", step_words(step), place(Some(&step.doing))),
        None => words,
    }
}

/// Whether the finding's chain is worth showing beneath this row. A thread that had the CPU was
/// running, which needs no saying unless its function is known.
fn starts_chain(finding: &Finding, row: &CauseRow) -> bool {
    let largest = finding.causes.iter().find(|it| it.cause.is_lost() && culprit(it).is_some());
    let is_of_row = finding.chain.first().map(|step| &step.thread) == culprit(row);
    let has_function = finding.chain.first().and_then(|step| place_words(&step.doing)).is_some();
    largest == Some(row) && (row.cause != Cause::Cpu || has_function) && is_of_row
}

/// Whether the chain comes back to its start, and each thread in it did nothing but wait once.
fn is_deadlock(finding: &Finding) -> bool {
    let is_stuck = |row: &CauseRow| row.cause == Cause::Lock && row.longest_ns == length(finding);
    let last_culprit = finding.chain.last().and_then(|step| culprit(&step.doing));
    last_culprit == Some(&finding.thread)
        && finding.causes.iter().chain(finding.chain.iter().map(|step| &step.doing)).all(is_stuck)
}

/// Many small culprits can add up to the main cause.
fn rest_lines(rest: &[CauseRow], whole: u64) -> Vec<Line> {
    let mut sums = BTreeMap::<Cause, (u64, usize)>::new();
    for row in rest {
        let (ns, count) = sums.entry(row.cause).or_default();
        (*ns, *count) = (*ns + row.ns, *count + 1);
    }
    let mut sums =
        Vec::from_iter(sums.into_iter().filter(|(_, (ns, _))| share(*ns, whole) >= LEAST_SHARE));
    sums.sort_by_key(|(_, (ns, _))| std::cmp::Reverse(*ns));
    let lines = |(cause, (ns, count)): (Cause, (u64, usize))| {
        let rows = rest.iter().filter(move |row| row.cause == cause);
        let words = match rows.clone().next() {
            Some(only) if count == 1 => phrase(only),
            _ => format!("{}, in {count} smaller parts", phrase_of(cause, None, "")),
        };
        let sum = CauseRow::sum(cause, rows);
        let place = place_words(&sum).filter(|_| sum.is_worth_a_place(whole));
        let first = format!("{:>5}  {words}", percent(share(ns, whole)));
        [first].into_iter().chain(place.map(|words| format!("{INDENT}{words}"))).map(Line::plain)
    };
    sums.into_iter().flat_map(lines).collect()
}

fn step_lines((depth, step): (usize, &Step)) -> impl Iterator<Item = Line> {
    let indent = format!("{INDENT}{}", "  ".repeat(depth));
    let place = place_words(&step.doing).map(|words| format!("{indent}  {words}"));
    let texts = [format!("{indent}└ {}", step_words(step))].into_iter().chain(place);
    texts.map(|text| Line::about(text, culprit(&step.doing).or(Some(&step.thread))))
}

fn step_words(Step { thread, doing, out_of_ns, cause_ns }: &Step) -> String {
    let part = |ns: u64| percent(share(ns, *out_of_ns));
    let words = match doing.by.as_ref().filter(|_| share(doing.ns, *cause_ns) < MOST_OF_CAUSE) {
        Some(by) => format!(
            "{} for {} of that, {} because of {}",
            phrase_of(doing.cause, None, ""),
            part(*cause_ns),
            part(doing.ns),
            name_of(by)
        ),
        None => format!("{} for {} of that", phrase(doing), part(doing.ns)),
    };
    format!("{} was {words}", thread.thread)
}

/// What a thread's page adds to its finding.
pub fn detail_lines(finding: &Finding, trace_start: u64) -> Vec<Line> {
    let count_line = |thread: Option<&ThreadName>, count: u64| {
        Line::about(format!("{count:>5}  {}", thread.map_or("interrupts".into(), name)), thread)
    };
    let wakers = finding.wakers.iter().map(|(thread, count)| count_line(thread.as_ref(), *count));
    let preempters =
        finding.preempters.iter().map(|(thread, count)| count_line(Some(thread), *count));
    let waits = finding.longest_waits.iter().flat_map(|wait| {
        let to_see = Some((finding.thread.id, wait.time.clone()));
        wait_lines(wait, trace_start).into_iter().map(move |it| Line { wait: to_see.clone(), ..it })
    });
    let sections = [
        ("Woken by", Vec::from_iter(wakers)),
        ("Preempted by", Vec::from_iter(preempters)),
        ("Longest waits", Vec::from_iter(waits)),
    ];
    let section = |(title, lines): (&str, Vec<Line>)| {
        [Line::default(), Line::plain(title)].into_iter().chain(lines)
    };
    sections.into_iter().filter(|(_, lines)| !lines.is_empty()).flat_map(section).collect()
}

fn wait_lines(wait: &Wait, trace_start: u64) -> Vec<Line> {
    let at = clock(wait.time.start.saturating_sub(trace_start), 3);
    let text = format!(
        "{:>5}  at {at}, {}",
        duration(wait.time.end - wait.time.start),
        phrase(&wait.cause)
    );
    let stack = (!wait.stack.is_empty())
        .then(|| Line::plain(format!("{INDENT}in {}", wait.stack.join(" < "))));
    [Line::about(text, culprit(&wait.cause))].into_iter().chain(stack).collect()
}

fn culprit(row: &CauseRow) -> Option<&ThreadName> {
    match &row.by {
        Some(Culprit::Thread(thread)) => Some(thread),
        _ => None,
    }
}

fn name(thread: &ThreadName) -> String {
    let ThreadName { id, thread, process, .. } = thread;
    if process.is_empty() {
        return format!("{thread} ({})", id.tid).trim_start().into();
    }
    if thread.is_empty() || process.contains(thread.as_str()) {
        return format!("{process} ({})", id.tid);
    }
    format!("{process}/{thread} ({})", id.tid)
}

fn name_of(culprit: &Culprit) -> String {
    match culprit {
        Culprit::Thread(thread) => name(thread),
        Culprit::Cgroup(path) => format!("/{}", short_path(path)),
        Culprit::Disk(name) | Culprit::Irq(name) => name.clone(),
    }
}

fn phrase(row: &CauseRow) -> String {
    let detail = row.detail.as_ref().map_or(String::new(), |detail| format!(" ({detail})"));
    let by = row.by.as_ref().map(name_of);
    phrase_of(row.cause, by.as_deref(), &detail)
}

/// Returns words such as `waiting for a lock that indexer held`.
pub fn cause_phrase(cause: Cause, by: Option<&str>) -> String {
    phrase_of(cause, by, "")
}

/// It follows "the thread was".
fn phrase_of(cause: Cause, by: Option<&str>, detail: &str) -> String {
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
        (Cause::Gpu, _) => format!("waiting for the GPU{detail}"),
        (Cause::Stopped, _) => format!("stopped{detail}"),
        (Cause::Sleep, _) => "asleep on its own timer".into(),
        (Cause::Idle, _) => format!("idle{detail}"),
        (Cause::Unknown, _) => format!("unexplained{detail}"),
    }
}
