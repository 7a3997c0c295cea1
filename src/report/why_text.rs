//! An answer as lines of text, for a ticket and for the dashboard alike.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::place_text::place_words;
use super::why_phrases::{
    LEAST_LOST_SHARE, LEAST_SHARE, MOST_OF_CAUSE, culprit, culprit_rows, name, name_of, phrase,
};
use super::why_phrases::{phrase_of, rival_words, share, starts_chain, step_words};
use super::why_stories::phase_words;
use super::why_summary::{is_deadlock, kill_words, summary};
use crate::columns::units::{clock, duration, percent};
use crate::event::text::printable;
use crate::track::TaskId;
use crate::why::{
    Answer, Cause, CauseRow, Conclusion, Finding, PathStep, Placement, Step, Story, ThreadName,
    Wait,
};

/// A small terminal has so many rows and columns.
pub const SCREEN_ROWS: usize = 24;
const SCREEN_COLUMNS: usize = 80;
/// If no thread lost much time, this many findings are shown anyway.
const MOST_UNHARMED: usize = 3;
const MOST_CULPRITS: usize = 3;
const MOST_KILLS: usize = 5;
const INDENT: &str = "       ";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// The line's text, which is safe to print.
    pub text: String,
    /// The thread to ask about next.
    pub thread: Option<TaskId>,
    /// The wait to show on a timeline, with the thread that waited.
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

/// Returns how many rows of a small terminal some text takes.
pub fn rows_of(text: &str) -> usize {
    text.width().div_ceil(SCREEN_COLUMNS).max(1)
}

fn rows_of_all(lines: &[Line]) -> usize {
    lines.iter().map(|line| rows_of(&line.text)).sum()
}

fn is_mostly_unknown(finding: &Finding) -> bool {
    finding.ns_of(Cause::Unknown) > finding.whole_ns / 2
}

/// Returns the conclusion, and as much of the rest as fits so many rows. With `usize::MAX`, nothing is left out.
pub fn answer_lines(answer: &Answer, most_rows: usize) -> Vec<Line> {
    /// A blank line, and the count of what is left out.
    const FOOTER_ROWS: usize = 2;
    let shows_all = most_rows == usize::MAX;
    let lead = answer.stories.first().map(Story::main_part).or(answer.groups.first());
    let wait = lead.map(|it| (it.thread.id, it.time_to_see()));
    let of_lead =
        |text| Line { wait: wait.clone(), ..Line::about(text, lead.map(|it| &it.thread)) };
    let mut lines = Vec::from_iter(summary(answer).into_iter().map(of_lead));
    let (summary_rows, mut is_cut) = (rows_of_all(&lines), false);
    // The first part is cut to fit, and a later one is left out whole.
    let mut add = |part: Vec<Line>, is_first: bool| {
        let mut room = most_rows.saturating_sub(rows_of_all(&lines) + FOOTER_ROWS + 1);
        let fits = rows_of_all(&part) <= room;
        is_cut |= !fits;
        let has_room =
            |line: &Line| room.checked_sub(rows_of(&line.text)).map(|left| room = left).is_some();
        let part =
            Vec::from_iter(part.into_iter().take_while(has_room).filter(|_| fits || is_first));
        let is_added = !part.is_empty();
        lines.extend(is_added.then(Line::default).into_iter().chain(part));
        is_added
    };
    add(kill_lines(answer, shows_all), true);
    let has_path = add(path_lines(answer, shows_all), true);
    let is_wanted = harm_test(answer);
    let wanted = answer
        .groups
        .iter()
        .enumerate()
        .filter(|&(place, it)| shows_all || !has_path && is_wanted(place, it));
    let mut wanted = Vec::from_iter(wanted);
    // The parts of a frame are in the order of their starts, unless the one to blame would then not fit.
    if let Some(at) = wanted.iter().position(|it| Some(it.1) == lead) {
        let rows = |it: &(usize, &Finding)| {
            1 + rows_of_all(&finding_lines(it.1, answer.trace_start, shows_all, false))
        };
        if summary_rows + wanted[..=at].iter().map(rows).sum::<usize>() + FOOTER_ROWS > most_rows {
            wanted[..=at].rotate_right(1);
        }
    }
    let mut shown = BTreeSet::new();
    for (place, group) in wanted {
        let is_told = lead == Some(group) && answer.conclusion != Conclusion::Killed;
        if !add(finding_lines(group, answer.trace_start, shows_all, !is_told), shown.is_empty()) {
            break;
        }
        shown.insert(place);
    }
    let others =
        answer.groups.iter().enumerate().filter(|(place, _)| !shown.contains(place)).map(|it| it.1);
    let footer = footer(&Vec::from_iter(others), answer, shown.is_empty(), is_cut);
    lines.extend(footer.into_iter().flat_map(|text| [Line::default(), Line::plain(text)]));
    lines
}

/// Returns a test for whether the group at some place is worth its lines.
fn harm_test(answer: &Answer) -> impl Fn(usize, &Finding) -> bool {
    let is_much = |it: &Finding, ns: u64| share(ns, it.whole_ns) >= LEAST_LOST_SHARE;
    // For a short-lived thread, a small loss is a large share. If such a loss is shown, every
    // larger loss must be shown too.
    let least_shown_ns =
        answer.groups.iter().filter(|it| is_much(it, it.lost_ns)).map(|it| it.lost_ns).min();
    move |place, it| {
        place < if least_shown_ns.is_some() { 1 } else { MOST_UNHARMED }
            || it.marker.is_some()
            || least_shown_ns.is_some_and(|ns| it.lost_ns >= ns)
            || is_much(it, it.states.blocked_ns.min(it.ns_of(Cause::Unknown)))
    }
}

fn footer(others: &[&Finding], answer: &Answer, are_all: bool, is_cut: bool) -> Option<String> {
    const FLAG: &str = "`why --all` shows everything.";
    // A group has the thread and the time of the one in it that lost most.
    let firsts = BTreeSet::from_iter(others.iter().map(|it| (it.thread.id, it.time.start)));
    let hidden =
        answer.findings.iter().filter(|it| firsts.contains(&(it.thread.id, it.time.start)));
    let Some(most) = hidden.map(|it| it.lost_ns).max() else {
        return is_cut.then(|| FLAG.into());
    };
    let count: usize = others.iter().map(|it| it.thread_count).sum();
    let noun = if others[0].marker.is_some() {
        ""
    } else if count == 1 {
        " thread"
    } else {
        " threads"
    };
    if are_all {
        return Some(format!("`why --all` shows each of the {count}{noun}."));
    }
    if noun.is_empty() && most == 0 {
        return Some(format!("`why --all` shows {count} more."));
    }
    let lost = if most == 0 { "nothing".into() } else { format!("up to {}", duration(most)) };
    let doubt =
        if others.iter().any(|it| is_mostly_unknown(it)) { ", as far as is known" } else { "" };
    Some(format!("{count} more{noun} lost {lost}{doubt}. {FLAG}"))
}

fn kill_lines(answer: &Answer, shows_all: bool) -> Vec<Line> {
    let is_told = answer.conclusion == Conclusion::Killed;
    let kills = &answer.kills[..answer.kills.len().saturating_sub(is_told.into())];
    let earlier = if shows_all { 0 } else { kills.len().saturating_sub(MOST_KILLS) };
    let count = (earlier > 0).then(|| format!("There were {earlier} earlier kills"));
    let sentences =
        count.into_iter().chain(kills[earlier..].iter().map(|it| kill_words(it, answer)));
    sentences.map(|sentence| Line::plain(sentence + ".")).collect()
}

fn path_lines(answer: &Answer, shows_all: bool) -> Vec<Line> {
    const MOST_STEPS: usize = 12;
    let mut steps = Vec::from_iter(&answer.path);
    steps.sort_by_key(|step| Reverse(step.ns));
    steps.truncate(if shows_all { usize::MAX } else { MOST_STEPS });
    steps.sort_by_key(|step| step.start);
    let line = |PathStep { thread, start, ns, doing }: &PathStep| {
        let (at, took) = (clock(start.saturating_sub(answer.trace_start), 3), duration(*ns));
        let text =
            format!("  {at} {took:>6}  {} ({}), {}", thread.program(), thread.pid, phrase(doing));
        Line { wait: Some((thread.id, *start..start + ns)), ..Line::about(text, Some(thread)) }
    };
    let title = (!steps.is_empty()).then(|| Line::plain("The path that set the wall time"));
    title.into_iter().chain(steps.into_iter().map(line)).collect()
}

fn phase_lines(finding: &Finding) -> impl Iterator<Item = Line> {
    let (large, small): (Vec<_>, Vec<_>) =
        finding.phases.iter().partition(|it| share(it.ns, finding.whole_ns) >= LEAST_LOST_SHARE);
    let rest = (small.iter().map(|it| it.ns).sum(), "in shorter phases".to_owned());
    let rows = large.into_iter().map(|phase| (phase.ns, phase_words(phase))).chain([rest]);
    let lines = rows
        .filter(|(ns, _)| share(*ns, finding.whole_ns) >= LEAST_SHARE)
        .map(|(ns, words)| Line::plain(format!("{:>6}  {words}", duration(ns))));
    (!finding.phases.is_empty()).then(|| Line::plain("By phase")).into_iter().chain(lines)
}

fn heading(finding: &Finding, trace_start: u64) -> String {
    let (whole, lost_ns) = (finding.whole_ns, finding.lost_ns);
    let mut heading = name(&finding.thread);
    if let Some(marker) = &finding.marker {
        let marker =
            marker.strip_prefix("the ").map_or(marker.clone(), |rest| format!("The {rest}"));
        heading = format!(
            "{marker} at {} in {heading}",
            clock(finding.time.start.saturating_sub(trace_start), 3)
        );
    }
    if finding.thread_count > 1 {
        heading += &format!(" and {} like it", finding.thread_count - 1);
    }
    heading += &if finding.marker.is_some() && share(lost_ns, whole) < LEAST_LOST_SHARE {
        format!(" took {}", duration(whole))
    } else if is_mostly_unknown(finding) && share(lost_ns, whole) < LEAST_LOST_SHARE {
        format!(
            " went unexplained for {} of {}",
            duration(finding.ns_of(Cause::Unknown)),
            duration(whole)
        )
    } else {
        format!(
            " lost {} of {}",
            if lost_ns == 0 { "none".into() } else { duration(lost_ns) },
            duration(whole)
        )
    };
    if finding.thread_count > 1 {
        heading += " together";
    }
    if finding.similar > 0 {
        heading += &format!(", and so did {} more like it", finding.similar);
    }
    heading
}

/// The remarks of the finding that the conclusion is about have been given with that.
fn finding_lines(
    finding: &Finding,
    trace_start: u64,
    shows_all: bool,
    has_remarks: bool,
) -> Vec<Line> {
    let mut lines =
        Vec::from_iter(finding.context.iter().map(|text| Line::plain(format!("{text}."))));
    lines.extend(phase_lines(finding));
    lines.push(Line::about(heading(finding, trace_start), Some(&finding.thread)));
    let causes = BTreeSet::from_iter(finding.causes.iter().map(|row| row.cause));
    let mut causes =
        Vec::from_iter(causes.into_iter().map(|cause| (Reverse(finding.ns_of(cause)), cause)));
    causes.sort_unstable();
    for (_, cause) in
        causes.into_iter().filter(|(ns, _)| share(ns.0, finding.whole_ns) >= LEAST_SHARE)
    {
        lines.extend(cause_lines(finding, cause, shows_all));
    }
    lines.extend(
        finding
            .remarks
            .iter()
            .filter(|_| has_remarks)
            .map(|text| Line::plain(format!("{INDENT}{text}."))),
    );
    if is_deadlock(finding) {
        lines.push(Line::plain(format!("{INDENT}They wait for each other: a deadlock.")));
    }
    let wait = Some((finding.thread.id, finding.time_to_see()));
    lines.into_iter().map(|line| Line { wait: wait.clone(), ..line }).collect()
}

/// Returns one line for a cause. If it has several culprits, the largest are beneath it.
fn cause_lines(finding: &Finding, cause: Cause, shows_all: bool) -> Vec<Line> {
    let (whole, rows) = (finding.whole_ns, culprit_rows(finding, cause));
    let sum = CauseRow::sum(cause, rows.iter());
    let only = rows.first().filter(|first| {
        share(sum.ns - first.ns, whole) < LEAST_SHARE && share(first.ns, sum.ns) >= MOST_OF_CAUSE
    });
    let row = only.unwrap_or(&sum);
    let times = match row.count {
        2.. if cause.is_lost() => {
            format!(": {} times, longest {}", row.count, duration(row.longest_ns))
        }
        _ => String::new(),
    };
    let placement = Placement::of(&row.cpus).filter(|_| finding.marker.is_some());
    let words = only.map_or_else(|| phrase_of(cause, None, ""), phrase)
        + &placement.map_or(String::new(), |it| format!(" {}", it.words()));
    let mut lines = vec![Line::about(
        format!("{:>5}  {words}{times}", percent(share(row.ns, whole))),
        culprit(row),
    )];
    let is_large = row.is_worth_a_place(whole);
    let place = place_words(row).filter(|_| is_large);
    lines.extend(place.map(|words| Line::about(format!("{INDENT}{words}"), culprit(row))));

    let least_share = if shows_all { LEAST_SHARE } else { LEAST_LOST_SHARE };
    let large = rows.iter().filter(|it| share(it.ns, whole) >= least_share || only == Some(it));
    let mut chain = Some(&finding.chain);
    for part in large.take(if shows_all { usize::MAX } else { MOST_CULPRITS }) {
        if only.is_none() {
            let text =
                format!("{INDENT}{:>4}  {}", percent(share(part.ns, whole)), part_words(part));
            lines.push(Line::about(text, culprit(part)));
        }
        lines.extend(rival_lines(part, INDENT).filter(|_| is_large));
        if let Some(chain) = chain.take_if(|_| starts_chain(finding, part)) {
            lines.extend(chain.iter().enumerate().flat_map(step_lines));
        }
    }
    lines
}

/// Returns what tells one row of a cause from the others.
fn part_words(row: &CauseRow) -> String {
    let address =
        row.address.as_ref().filter(|_| culprit(row).is_some()).map(|it| format!("at {it}"));
    let detail = address.or_else(|| row.detail.as_ref().map(|it| format!("({it})")));
    match (&row.by, &row.detail) {
        (Some(by), _) => Vec::from_iter([name_of(by)].into_iter().chain(detail)).join(" "),
        (None, Some(detail)) => detail.clone(),
        (None, None) => "others".into(),
    }
}

fn rival_lines(row: &CauseRow, indent: &str) -> impl Iterator<Item = Line> {
    row.rivals
        .iter()
        .map(move |rival| Line::plain(format!("{indent}{}", rival_words(rival, row.cause))))
}

fn step_lines((depth, step): (usize, &Step)) -> Vec<Line> {
    let indent = format!("{INDENT}{}", "  ".repeat(depth));
    let place = place_words(&step.doing).map(|words| format!("{indent}  {words}"));
    let texts = [format!("{indent}└ {}", step_words(step))].into_iter().chain(place);
    let lines = texts.map(|text| Line::about(text, culprit(&step.doing).or(Some(&step.thread))));
    lines.chain(rival_lines(&step.doing, &format!("{indent}  "))).collect()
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
        .then(|| Line::plain(format!("{INDENT}in {}", wait.stack.join(" ← "))));
    [Line::about(text, culprit(&wait.cause))].into_iter().chain(stack).collect()
}
