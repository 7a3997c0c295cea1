//! What an answer comes to. "Calm" is a claim too, and is made only where the trace would have shown trouble.

use std::cmp::Reverse;

use super::cause::Cause;
use super::evidence::Evidence;
use super::finding::{CauseRow, Finding};
use super::futex_waits::CONDITION;
use super::groups::{feeder_test, is_busy, is_held_up, merge_alike, notable_unexplained_ns};
use super::question::Answer;
use super::socket_waits::{AWAITED, KEPT_OPEN, LONG_POLL};
use super::stories::Occasion;
use super::times::length;
use crate::event::Hit;
use crate::track::reason::{CHILD, POLL};

/// A conclusion about a thread refers to the first of [`Answer::groups`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Conclusion {
    HeldUp,
    /// The thread's own work explains the time.
    Busy,
    /// The longest of [`Answer::path`] explains the time, and it was held up or not.
    Path {
        is_held_up: bool,
    },
    /// The server's clients wait long, although the server neither works nor loses time.
    SlowAnswers,
    Killed,
    #[default]
    Calm,
    Unclear(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    TooLittleSeen,
    /// Sockets were not traced, so a wait for an answer looks like a wait for work.
    NoSockets,
    /// Sockets were traced for only part of the time.
    SocketsInPart,
    /// The server's answers are slow while it idles. They may all be long polls or streams.
    Polled,
    /// Much of its time has no known cause, or is a wait that may be on purpose.
    Unexplained,
    /// A thread was blocked for much of its time, and the trace does not say on what.
    Blocked,
    /// The server has a request that it has not answered. That request may be a long poll.
    Owing,
    /// Every thread waits on a condition throughout, and none is left to signal any.
    OnFutexes,
}

impl Conclusion {
    /// Returns the word for it in JSON.
    pub fn verdict(self) -> &'static str {
        match self {
            Self::HeldUp | Self::SlowAnswers | Self::Killed | Self::Path { is_held_up: true } => {
                "held_up"
            }
            Self::Busy | Self::Path { is_held_up: false } => "busy",
            Self::Calm => "calm",
            Self::Unclear(_) => "unclear",
        }
    }
}

/// How the findings were chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The findings are the threads that lost the most time on the whole machine.
    Machine,
    Threads,
    /// The findings are slices, frames or app starts.
    Stretches,
}

/// Fills in an answer's groups and its conclusion.
pub fn conclude(answer: &mut Answer, scope: Scope, evidence: &Evidence) {
    answer.groups = match scope {
        Scope::Threads => merge_alike(&answer.findings),
        Scope::Machine | Scope::Stretches => answer.findings.clone(),
    };
    let range = &answer.range;
    let with_sockets_ns = evidence.with_sockets.ns_during(range);
    let blindness = match with_sockets_ns {
        0 => Some(Doubt::NoSockets),
        _ => (with_sockets_ns < length(range) / 10 * 9).then_some(Doubt::SocketsInPart),
    };
    if let Some(story) = answer.stories.first() {
        let is_kill_first = scope == Scope::Machine
            && !answer.kills.is_empty()
            && !matches!(story.occasion, Occasion::Anr(_));
        answer.conclusion = if is_kill_first {
            Conclusion::Killed
        } else {
            of_one(story.main_part(), Scope::Stretches)
        };
        return;
    }
    let conclusion = match (scope, answer.groups.first()) {
        (Scope::Threads, _) => of_threads(answer, blindness, evidence),
        (Scope::Machine, Some(first))
            if first.is_mostly_blocked_unexplained() || may_await_work(first) =>
        {
            Conclusion::Unclear(Doubt::Unexplained)
        }
        (_, Some(first)) => of_one(first, scope),
        (_, None) => blindness.map_or(Conclusion::Calm, Conclusion::Unclear),
    };
    let is_kill_first = evidence.hit.as_ref().is_some_and(Hit::is_kill)
        || evidence.is_of_phone && scope == Scope::Machine;
    answer.conclusion = match conclusion {
        Conclusion::HeldUp if !is_kill_first => conclusion,
        _ if !answer.kills.is_empty() => Conclusion::Killed,
        Conclusion::Calm | Conclusion::Unclear(Doubt::NoSockets) if !answer.is_well_seen => {
            Conclusion::Unclear(Doubt::TooLittleSeen)
        }
        _ => conclusion,
    };
}

fn may_await_work(finding: &Finding) -> bool {
    let is_awaited = |row: &CauseRow| row.detail.as_deref() == Some(AWAITED);
    let is_kept_open = |row: &CauseRow| row.detail.as_deref() == Some(KEPT_OPEN);
    finding.causes.first().is_some_and(is_awaited) || finding.main_loss().is_some_and(is_kept_open)
}

fn of_one(finding: &Finding, scope: Scope) -> Conclusion {
    // Within a job, a timer's sleep is among the losses.
    let own_ns = finding.ns_of(Cause::Running)
        + if finding.marker.is_some() { 0 } else { finding.ns_of(Cause::Sleep) };
    let open_ns = finding.whole_ns.saturating_sub(own_ns + finding.lost_ns);
    if finding.lost_ns > 0
        && (scope == Scope::Machine || finding.lost_ns >= (own_ns / 4).max(open_ns))
    {
        Conclusion::HeldUp
    } else if own_ns >= open_ns {
        Conclusion::Busy
    } else {
        Conclusion::Unclear(Doubt::Unexplained)
    }
}

/// Moves the group with the highest score to the front. Returns whether any has a score.
fn lead_with(groups: &mut [Finding], score: impl Fn(&Finding) -> Option<u64>) -> bool {
    let scores = groups
        .iter()
        .enumerate()
        .filter_map(|(place, group)| Some((score(group)?, Reverse(place))));
    scores.max().map(|(_, Reverse(place))| groups[..=place].rotate_right(1)).is_some()
}

fn of_threads(answer: &mut Answer, blindness: Option<Doubt>, evidence: &Evidence) -> Conclusion {
    match answer.path.iter().max_by_key(|step| step.ns).map(|step| step.doing.cause) {
        None | Some(Cause::Unknown) => answer.path.clear(),
        Some(Cause::Running | Cause::Sleep) => return Conclusion::Path { is_held_up: false },
        // A script that only starts a server has a path too.
        Some(Cause::Idle) if answer.responses.is_some() => answer.path.clear(),
        Some(_) => return Conclusion::Path { is_held_up: true },
    }
    let Answer { groups, findings, responses, range, .. } = answer;
    let (range_ns, is_feeder) = (length(range), feeder_test(findings));
    groups.sort_by_key(|group| (is_feeder(group), Reverse(group.notable.ns)));
    let held_up = |group: &Finding| is_held_up(group, range_ns).then_some(group.notable.ns);
    let running_ns = |group: &Finding| group.ns_of(Cause::Running);
    let slowed_by = responses.as_ref().and_then(|it| it.slowed_by.as_ref()).map(|row| row.cause);
    // A loss beside the point must not hide answers that are slow for another reason.
    let is_apart = slowed_by.is_some_and(|cause| !cause.is_lost());
    let least_ns =
        responses.as_ref().filter(|it| is_apart && !it.may_be_polls).map_or(0, |it| it.slow_ns);
    let held_up = |group: &Finding| held_up(group).filter(|&ns| ns > least_ns);
    if lead_with(groups, |it| held_up(it).filter(|_| !is_feeder(it))) {
        return Conclusion::HeldUp;
    }
    if lead_with(groups, |it| notable_unexplained_ns(it, range_ns).filter(|&ns| ns > least_ns)) {
        return Conclusion::Unclear(Doubt::Blocked);
    }
    let is_slow_at_work = slowed_by == Some(Cause::Running);
    if lead_with(groups, |it| (is_busy(it, range_ns) || is_slow_at_work).then(|| running_ns(it))) {
        return Conclusion::Busy;
    }
    if lead_with(groups, held_up) {
        return Conclusion::HeldUp;
    }
    if let Some(cause) = slowed_by {
        let may_be_polls = responses.as_ref().is_some_and(|it| it.may_be_polls);
        return match cause {
            Cause::Idle | Cause::Unknown if may_be_polls => Conclusion::Unclear(Doubt::Polled),
            _ => Conclusion::SlowAnswers,
        };
    }
    if responses.as_ref().is_some_and(|it| it.owed_ns.is_some()) {
        return Conclusion::Unclear(Doubt::Owing);
    }
    let if_most = |group: &Finding, is_it: &dyn Fn(&CauseRow) -> bool| {
        let ns = group.causes.iter().filter(|row| is_it(row)).map(|row| row.ns).sum::<u64>();
        (ns > group.whole_ns / 2 && ns >= range_ns / 10).then_some(ns)
    };
    let is_doubtful = |row: &CauseRow| {
        row.cause == Cause::Unknown
            || row.cause == Cause::Peer
                && (row.by.is_none() || row.detail.as_deref() == Some(LONG_POLL))
    };
    // A shell waits for its child for good.
    let is_child = |row: &CauseRow| row.detail.as_deref() == Some(CHILD);
    if lead_with(groups, |it| if_most(it, &|row| is_doubtful(row) && !is_child(row))) {
        return Conclusion::Unclear(Doubt::Unexplained);
    }
    // Quick answers can still add up to most of the time of a program that serves nobody.
    let is_answer = |row: &CauseRow| row.cause == Cause::Peer && row.address.is_some();
    if responses.is_none() && lead_with(groups, |it| if_most(it, &is_answer)) {
        return Conclusion::HeldUp;
    }
    let is_poll = |row: &CauseRow| row.cause == Cause::Idle && row.detail.as_deref() == Some(POLL);
    if let Some(doubt) = blindness.filter(|_| !evidence.is_of_phone)
        && lead_with(groups, |it| if_most(it, &is_poll))
    {
        return Conclusion::Unclear(doubt);
    }
    let is_on_futex_throughout = |finding: &Finding| match &finding.causes[..] {
        [only] => only.count == 1 && only.detail.as_deref() == Some(CONDITION),
        _ => false,
    };
    if findings.len() > 1 && findings.iter().all(is_on_futex_throughout) {
        return Conclusion::Unclear(Doubt::OnFutexes);
    }
    lead_with(groups, |it| Some(running_ns(it)));
    Conclusion::Calm
}
