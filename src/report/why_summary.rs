//! An answer's conclusion, in a sentence or two that can be pasted into a ticket.

use super::place_text::place_words;
use super::why_phrases::{MOST_OF_CAUSE, culprit, culprit_rows, name, name_of, phrase, phrase_of};
use super::why_phrases::{reason_in_parts, rival_words, serving_words, share};
use super::why_phrases::{share_of_wait_words, starts_chain};
use super::why_stories;
use crate::columns::units::{clock, duration, percent};
use crate::event::text::{counted, printable};
use crate::subjects::kills::Kill;
use crate::subjects::kills::columns as kills;
use crate::why::{
    Answer, Cause, CauseRow, Conclusion, Doubt, Finding, Responses, StackTime, Story,
};

/// Returns its sentences, which are safe to print.
pub fn summary(answer: &Answer) -> Vec<String> {
    let (lead, served) = (answer.groups.first(), answer.responses.as_ref());
    let sentences = match (answer.conclusion, lead) {
        (Conclusion::Killed, _) => {
            let news = answer.stories.iter().map(|story| why_stories::sentences(story).remove(0));
            answer.kills.last().map(|it| kill_words(it, answer)).into_iter().chain(news).collect()
        }
        _ if !answer.stories.is_empty() => {
            let kind = |story: &Story| std::mem::discriminant(&story.occasion);
            let others = answer.stories.iter().filter(|it| kind(it) != kind(&answer.stories[0]));
            let news = others.map(|story| why_stories::sentences(story).remove(0));
            why_stories::sentences(&answer.stories[0]).into_iter().chain(news).collect()
        }
        (Conclusion::Path { .. }, _) => of_path(answer),
        (_, Some(lead @ Finding { marker: Some(marker), .. })) => {
            let mut parts = reason_in_parts(lead);
            parts[0] = format!("{marker} took {}: {}", duration(lead.whole_ns), parts[0]);
            parts.into_iter().chain(lead.remarks.iter().cloned()).collect()
        }
        (Conclusion::HeldUp, Some(lead)) => of_loss(lead, answer),
        (Conclusion::Busy, Some(lead)) => {
            [of_work(lead)].into_iter().chain(served.and_then(slow_words)).collect()
        }
        (Conclusion::SlowAnswers, Some(lead)) => {
            Vec::from_iter(served.and_then(|it| of_slow_answers(lead, it)))
        }
        (Conclusion::Unclear(doubt), _) => of_doubt(doubt, answer),
        _ => of_calm(answer),
    };
    sentences.iter().map(|sentence| format!("{}.", printable(sentence))).collect()
}

pub fn kill_words(kill: &Kill, answer: &Answer) -> String {
    format!("At {} {}", clock(kill.ts.saturating_sub(answer.trace_start), 3), kills::sentence(kill))
}

/// Returns a group's name, such as `shop/worker (12) and 3 like it`.
fn who(group: &Finding) -> String {
    match group.thread_count - 1 + group.similar {
        0 => name(&group.thread),
        1 => format!("{} and 1 thread like it", name(&group.thread)),
        others => format!("{} and {others} threads like it", name(&group.thread)),
    }
}

/// A function that has no name would only make the sentence longer.
fn with_place(words: String, row: &CauseRow) -> String {
    let is_named = |it: &StackTime| {
        it.stack
            .own_part()
            .first()
            .is_some_and(|it| !it.is_unnamed() && !it.function.starts_with('['))
    };
    let place = place_words(row).filter(|_| {
        row.places.functions.iter().filter(|it| it.ns > row.ns / 5).any(is_named)
            || row.places.functions.is_empty()
    });
    place.map_or(words.clone(), |place| format!("{words}, {place}"))
}

fn of_loss(lead: &Finding, answer: &Answer) -> Vec<String> {
    let Some(cause) = lead.main_loss().map(|row| row.cause) else { return Vec::new() };
    let (rows, cause_ns) = (culprit_rows(lead, cause), lead.ns_of(cause));
    if let Some(sentences) = of_loss_among_fellows(lead, &rows) {
        return sentences;
    }
    let main =
        rows.iter().find(|row| row.by.is_some() && row.ns >= cause_ns / 4).unwrap_or(&rows[0]);
    let words = match main.by.as_ref().filter(|_| share(main.ns, cause_ns) < MOST_OF_CAUSE) {
        Some(by) => {
            let name = |row| culprit(row).map(|it| &it.thread);
            let alike = rows
                .iter()
                .filter(|row| *row == main || name(row).is_some() && name(row) == name(main));
            let part = percent(share(alike.clone().map(|row| row.ns).sum(), cause_ns));
            let others = Some(alike.count() - 1).filter(|&count| count > 0);
            let others = others.map_or(String::new(), |count| format!(" and {count} like it"));
            format!(
                "{}, {part} of that because of {}{others}",
                phrase_of(cause, None, ""),
                name_of(by)
            )
        }
        None => phrase(main),
    };
    let first = format!(
        "{} spent {} of the time {words}",
        who(lead),
        percent(share(cause_ns, lead.whole_ns))
    );
    if is_deadlock(lead) {
        return vec![first, "They wait for each other: a deadlock".into()];
    }
    // The last step that has a known cause is the nearest to the root of it.
    let steps = lead.chain.iter().filter(|_| starts_chain(lead, main));
    // Whoever kept a step from its CPU is named in that step, and has nothing else to do with the wait.
    let root = steps.clone().find(|step| step.doing.cause == Cause::Cpu);
    let root = root.or_else(|| steps.rev().find(|step| step.doing.cause != Cause::Unknown));
    let rival_of = |row: &CauseRow| row.rivals.first().map(|rival| rival_words(rival, row.cause));
    let second = match root {
        Some(step) => {
            let is_most = step.doing.ns >= step.out_of_ns / 2;
            let doing = if is_most { phrase(&step.doing) } else { share_of_wait_words(step) };
            // The first sentence has named only the first step.
            let through = lead.chain.first().filter(|first| first.thread != step.thread);
            let subject = match through {
                Some(first) => format!(
                    "Meanwhile {} waited for {}, which",
                    name(&first.thread),
                    name(&step.thread)
                ),
                None => format!("Meanwhile {}", name(&step.thread)),
            };
            let words = format!("{subject} was {doing}{}", serving_words(&step.serving));
            let rival = rival_of(&step.doing).map(|rival| format!("{words}, and {rival}"));
            Some(rival.unwrap_or_else(|| with_place(words, &step.doing)))
        }
        None => rival_of(main).or_else(|| slow_words(answer.responses.as_ref()?)),
    };
    [first].into_iter().chain(second).collect()
}

/// Where the threads of a pool hold a lock in turn, none of them is the culprit. What matters is what they do
/// while they have it.
fn of_loss_among_fellows(lead: &Finding, rows: &[CauseRow]) -> Option<Vec<String>> {
    let is_fellow =
        |row: &&CauseRow| culprit(row).is_some_and(|it| it.pool() == lead.thread.pool());
    let (fellows, lock_ns) =
        (Vec::from_iter(rows.iter().filter(is_fellow)), lead.ns_of(Cause::Lock));
    let is_shared = fellows.iter().all(|row| row.cause == Cause::Lock && row.ns < lock_ns / 2);
    if lead.thread_count < 2
        || !is_shared
        || fellows.iter().map(|row| row.ns).sum::<u64>() <= lock_ns / 2
    {
        return None;
    }
    let part = |ns| percent(share(ns, lead.whole_ns));
    let lock = phrase(&CauseRow { by: None, ..fellows[0].clone() });
    let first =
        format!("{} spent {} of the time {lock} that they hold in turn", who(lead), part(lock_ns));
    let other = lead.main_row(|cause| !matches!(cause, Cause::Lock | Cause::Idle | Cause::Unknown));
    let second = other
        .and_then(|row| culprit_rows(lead, row.cause).into_iter().next())
        .map(|row| with_place(format!("For {} they were {}", part(row.ns), phrase(&row)), &row));
    Some([first].into_iter().chain(second).collect())
}

/// Returns whether the chain comes back to its start, and each thread in it did nothing but wait once.
pub fn is_deadlock(finding: &Finding) -> bool {
    let whole_ns = finding.time.end - finding.time.start;
    let is_stuck = |row: &CauseRow| row.cause == Cause::Lock && row.longest_ns == whole_ns;
    let last_culprit = finding.chain.last().and_then(|step| culprit(&step.doing));
    last_culprit == Some(&finding.thread)
        && finding.causes.iter().chain(finding.chain.iter().map(|step| &step.doing)).all(is_stuck)
}

fn of_work(lead: &Finding) -> String {
    let part = percent(share(lead.ns_of(Cause::Running), lead.whole_ns));
    let words = format!("{} ran for {part} of the time", who(lead));
    match &lead.longest_stretch {
        Some(it) => {
            let words = format!(
                "{words}, and for {} without a pause",
                duration(it.time.end - it.time.start)
            );
            with_place(words, &it.running)
        }
        None => words,
    }
}

/// Returns what the clients had to bear, unless all was quick.
fn slow_words(served: &Responses) -> Option<String> {
    let address = &served.address;
    match served.owed_ns {
        Some(ns) => Some(format!("An answer at {address} has been owed for {}", duration(ns))),
        None if served.slowed_by.is_none() => None,
        None if served.is_mostly_slow() => {
            Some(format!("Answers at {address} take {}", duration(served.median_ns)))
        }
        None => Some(format!("Answers at {address} take up to {}", duration(served.longest_ns))),
    }
}

fn of_slow_answers(lead: &Finding, served: &Responses) -> Option<String> {
    let (words, row, program) =
        (slow_words(served)?, served.slowed_by.as_ref()?, lead.thread.program());
    Some(match row.cause {
        Cause::Unknown | Cause::Idle if row.cause == Cause::Idle || row.address.is_some() => {
            format!(
                "{words} while {program}'s threads idle, so the wait is inside its runtime: a lock, a queue or a timer"
            )
        }
        Cause::Unknown => {
            with_place(format!("{words}, and the trace does not say what {program} waits for"), row)
        }
        _ => with_place(format!("{words}, which {program} spends {}", phrase(row)), row),
    })
}

fn of_path(answer: &Answer) -> Vec<String> {
    let root = answer.findings.iter().min_by_key(|it| (it.thread.id.born, it.thread.id.tid));
    let Some((root, step)) = root.zip(answer.path.iter().max_by_key(|step| step.ns)) else {
        return Vec::new();
    };
    let words = format!(
        "{} took {}, and {} of that was {} ({}), which was {}",
        root.thread.program(),
        duration(root.whole_ns),
        duration(step.ns),
        step.thread.program(),
        step.thread.pid,
        phrase(&step.doing)
    );
    vec![with_place(words, &step.doing)]
}

fn of_calm(answer: &Answer) -> Vec<String> {
    let length = duration(answer.range.end - answer.range.start);
    let first = match &answer.findings[..] {
        [] if answer.waiting_in_background > 0 => return of_background(answer),
        [] => format!(
            "Calm for {length}: no long waits for a CPU, a quota, a disk, memory or an answer; \
             for locks, name a process with --pid"
        ),
        [only] => format!("Calm for {length}: {} was not held up", name(&only.thread)),
        all => format!("Calm for {length}: none of these {} threads was held up", all.len()),
    };
    let of_answers = answer.responses.as_ref().filter(|it| it.count > 0).map(|it| {
        let answers = if it.count == 1 { "answer" } else { "answers" };
        format!("{} {answers} at {} took at most {}", it.count, it.address, duration(it.longest_ns))
    });
    // Whether a sleep is on purpose is for the reader to say.
    let of_sleep = answer.groups.first().and_then(|lead| {
        let row = lead.main_row(|_| true).filter(|row| {
            row.cause == Cause::Sleep && lead.thread_count == answer.findings.len()
        })?;
        Some(with_place(
            format!(
                "It was {} for {} of the time",
                phrase(row),
                percent(share(row.ns, lead.whole_ns))
            ),
            row,
        ))
    });
    [first].into_iter().chain(of_answers.or(of_sleep)).collect()
}

fn of_background(answer: &Answer) -> Vec<String> {
    let (length, count) =
        (duration(answer.range.end - answer.range.start), answer.waiting_in_background);
    let first = format!(
        "In these {length}, only background threads waited long ({count} at nice 19 or in SCHED_IDLE)"
    );
    vec![first, "To see why, name one with --pid".into()]
}

fn of_doubt(doubt: Doubt, answer: &Answer) -> Vec<String> {
    const IN_PART: &str =
        "Sockets were traced for only part of that time, so a slow answer may have been missed";
    const NO_SOCKETS: &str =
        "Sockets were not traced, so waiting for an answer looks like waiting for work";
    let length = duration(answer.range.end - answer.range.start);
    let Some(lead) = answer.groups.first().filter(|_| doubt != Doubt::TooLittleSeen) else {
        let none =
            format!("No thread waited long for a CPU, a quota, a disk or memory in these {length}");
        return match doubt {
            Doubt::NoSockets if answer.waiting_in_background > 0 => of_background(answer),
            Doubt::NoSockets if answer.is_of_phone => {
                vec![none, "For an app, try --frames or --starts".into()]
            }
            Doubt::SocketsInPart => vec![none, IN_PART.into()],
            Doubt::NoSockets => {
                vec![none, format!("{NO_SOCKETS}; a live `tracetop why` tells them apart")]
            }
            _ if answer.range.is_empty() => vec!["There is no traced time to explain".into()],
            _ if answer.good_frames > 0 => vec![
                format!("Apps drew {}, and none was janky", counted(answer.good_frames, "frame")),
                "Too little of the scheduler's work was seen to say whether any thread lost time"
                    .into(),
            ],
            _ => vec![format!("Too little of these {length} was seen to say who lost time")],
        };
    };
    let live = format!("a live `tracetop why --pid {}`", lead.thread.pid);
    match doubt {
        Doubt::Owing => {
            let owed = answer.responses.as_ref().and_then(slow_words).unwrap_or_default();
            let first = format!("{owed}, while {}'s threads idle", lead.thread.program());
            vec![
                first,
                "It is stuck inside its runtime, or the request is a long poll or needs no answer"
                    .into(),
            ]
        }
        Doubt::Polled => {
            let slow = answer.responses.as_ref().and_then(slow_words).unwrap_or_default();
            let first = format!("{slow} while {}'s threads idle", lead.thread.program());
            vec![
                first,
                "They may be long polls or streams, or else the wait is inside its runtime".into(),
            ]
        }
        Doubt::SocketsInPart => {
            vec![format!("{} mostly waited in poll", who(lead)), IN_PART.into()]
        }
        Doubt::OnFutexes => vec![
            format!("Every thread of {} waits on a condition throughout", lead.thread.program()),
            "It is idle or deadlocked, and only a debugger can tell which".into(),
        ],
        Doubt::NoSockets => {
            vec![
                format!("{} mostly waited in poll", who(lead)),
                format!("{NO_SOCKETS}; {live} tells them apart"),
            ]
        }
        Doubt::Unexplained | Doubt::Blocked | Doubt::TooLittleSeen => {
            let row = lead.main_row(|cause| {
                cause == Cause::Unknown || cause == Cause::Peer && doubt != Doubt::Blocked
            });
            let Some(row) = row else {
                return vec![format!("The trace does not explain {}", who(lead))];
            };
            let part = percent(share(lead.ns_of(row.cause), lead.whole_ns));
            let states = lead.states;
            // A thread that was chosen for its blocked time must not have that hidden by its sleep.
            let first = match row.cause == Cause::Unknown
                && (answer.is_of_machine || doubt == Doubt::Blocked)
                && states.blocked_ns < states.sleeping_ns
            {
                true => format!(
                    "{} was blocked for {} of {}, and the trace does not say on what",
                    who(lead),
                    duration(states.blocked_ns),
                    if lead.thread_count > 1 { duration(lead.whole_ns) } else { length }
                ),
                false => format!("{} spent {part} of the time {}", who(lead), phrase(row)),
            };
            let lacks_evidence =
                row.address.is_none() && row.places.functions.is_empty() && !answer.is_of_phone;
            let second = match lacks_evidence {
                true => format!(
                    "The trace can't tell whether that was a loss; {live} takes its stacks and sockets"
                ),
                false => "The trace can't tell whether that was a loss".into(),
            };
            vec![with_place(first, row), second]
        }
    }
}
