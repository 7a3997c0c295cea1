//! All of some threads' time, running and waiting alike, by user stack and cause.

use std::cmp::Reverse;

use super::advice::about_the_trace;
use super::cause::{By, Cause, ThreadName};
use super::evidence::{Evidence, ThreadIndex};
use super::functions::{has_stacks, share_out};
use super::hints::naming_hints;
use super::pieces::{Job, Judge, Piece};
use super::question::{NoMatch, Question};
use super::times::{Time, Times, common};
use crate::event::UserStack;
use crate::track::TaskId;

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub range: Time,
    pub threads: Vec<ThreadProfile>,
    /// Whether all of this time held up a job or another thread, so that no sleep in it is beside the point.
    pub is_all_awaited: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct ThreadProfile {
    pub thread: ThreadName,
    /// Time in which the thread's state was not seen has no row, unless a sample shows that it ran.
    pub rows: Vec<ProfileRow>,
}

#[derive(Clone, Debug)]
pub struct ProfileRow {
    /// It is `None` for the time that no sample stands for.
    pub stack: Option<UserStack>,
    pub cause: Cause,
    /// The thread that held the lock or owed the answer.
    pub culprit: Option<ThreadName>,
    pub ns: u64,
    /// As `StackTime::longest`. It is empty where there is no stack.
    pub longest: Time,
}

impl Profile {
    /// Stands in a stack's place for time that has none.
    pub const NO_STACK: &str = "[no stack]";

    /// Profiles the threads in question, or with no question all that have a user stack. If there are
    /// `culprits`, it is of the last of those instead, during the time that each kept the one before waiting.
    pub fn of(
        evidence: &Evidence,
        question: &Question,
        culprits: &[TaskId],
    ) -> Result<Self, NoMatch> {
        let mut judge = Judge::new(evidence);
        judge.finds_who_ran = false;
        judge.job.set(question.is_of_jobs().then(Job::default));
        let mut stretches = stretches_of(evidence, question)?;
        for &culprit in culprits {
            let index = evidence.indices().find(|&it| evidence.thread(it).id == culprit);
            stretches = Vec::from_iter(index.map(|it| (it, times_behind(&judge, &stretches, it))));
        }
        let threads = stretches.iter().map(|(index, times)| ThreadProfile {
            thread: evidence.thread(*index).name(),
            rows: rows_of(&judge, *index, times),
        });
        let threads = Vec::from_iter(threads.filter(|thread| !thread.rows.is_empty()));
        let rows = threads.iter().flat_map(|thread| &thread.rows);
        let mut stacks = Vec::from_iter(rows.filter_map(|it| Some((it.stack.as_ref()?, it.ns))));
        stacks.sort_by_key(|&(_, ns)| Reverse(ns));
        let mut warnings = naming_hints(stacks.into_iter().map(|(stack, _)| stack).take(100));
        warnings.extend(about_the_trace(evidence));
        let is_all_awaited = question.is_of_jobs() || !culprits.is_empty();
        Ok(Self { range: evidence.range.clone(), threads, is_all_awaited, warnings })
    }

    pub fn has_stacks(&self) -> bool {
        self.threads.iter().flat_map(|thread| &thread.rows).any(|row| row.stack.is_some())
    }
}

fn stretches_of(
    evidence: &Evidence,
    question: &Question,
) -> Result<Vec<(ThreadIndex, Vec<Time>)>, NoMatch> {
    let threads = match question {
        Question::Anyone => evidence.indices().filter(|&it| has_stacks(evidence, it)).collect(),
        Question::Processes(_) | Question::Command(_) | Question::Cgroup(_) => {
            question.threads(evidence)?
        }
        Question::Process(_) | Question::Thread { .. } => question.threads(evidence)?,
        Question::Marker { .. }
        | Question::Slice
        | Question::Frame { .. }
        | Question::Frames(_)
        | Question::Anrs(_)
        | Question::Startups(_) => {
            let findings = question.answer(evidence)?.findings.into_iter();
            let index_of = |id| evidence.indices().find(|&it| evidence.thread(it).id == id);
            return Ok(findings
                .filter_map(|it| Some((index_of(it.thread.id)?, vec![it.time])))
                .collect());
        }
    };
    let life = |index| vec![common(&evidence.thread(index).life(), &evidence.range)];
    Ok(threads.into_iter().map(|index| (index, life(index))).collect())
}

/// Returns when any of these threads waited for the culprit.
fn times_behind(
    judge: &Judge,
    victims: &[(ThreadIndex, Vec<Time>)],
    culprit: ThreadIndex,
) -> Vec<Time> {
    let mut waits = Times::default();
    for (victim, times) in victims {
        for time in times {
            judge.cut(*victim, time, &mut |piece| {
                waits
                    .0
                    .extend((piece.verdict.by == Some(By::Thread(culprit))).then_some(piece.time));
            });
        }
    }
    waits.settle();
    waits.0
}

fn rows_of(judge: &Judge, index: ThreadIndex, times: &[Time]) -> Vec<ProfileRow> {
    let row_of = |piece: &Piece, is_seen: bool| match piece.verdict.by {
        Some(By::Thread(culprit)) => Some((piece.verdict.cause, Some(culprit))),
        _ => is_seen.then_some((piece.verdict.cause, None)),
    };
    let mut groups = Vec::from_iter(share_out(judge, index, times, row_of));
    groups.sort_unstable_by_key(|&(key, _)| key);
    let mut rows = Vec::new();
    for (key, shares) in groups {
        let (cause, culprit) = key.unwrap_or((Cause::Running, None));
        let culprit = culprit.map(|it| judge.evidence.thread(it).name());
        let row =
            |stack, ns, longest| ProfileRow { stack, cause, culprit: culprit.clone(), ns, longest };
        let rest_ns = shares.ns - shares.stacks.iter().map(|it| it.ns).sum::<u64>();
        // Each stack's share is rounded down, which may leave a few nanoseconds.
        let has_rest = key.is_some() && rest_ns > 64 * shares.stacks.len() as u64;
        rows.extend(shares.stacks.into_iter().map(|it| row(Some(it.stack), it.ns, it.longest)));
        rows.extend(has_rest.then(|| row(None, rest_ns, 0..0)));
    }
    rows
}
