//! Makes the finding for one stretch of one thread's time.

use super::cause::Cause;
use super::chain::telling_chain;
use super::evidence::ThreadIndex;
use super::finding::{Finding, MOST_LISTED, Notable};
use super::pieces::{Asked, Job, Judge};
use super::remarks::of_mm_event;
use super::rows::rows_with_places;
use super::slices::self_times;
use super::stretch::longest_stretch;
use super::sums::{fold_small_culprits, sums};
use super::times::{Time, common, length};
use super::wait_lists::{longest_waits, preempters, wakers};
use crate::model::StateTimes;

/// For a job that has a name, such as a slice. Within a job, a timer's sleep is lost too.
pub fn explain_named(
    judge: &Judge,
    index: ThreadIndex,
    asked: Asked,
    time: Time,
    name: String,
) -> Finding {
    let before = judge.job.replace(Some(Job::new(index, asked, &time)));
    let finding = explain(judge, index, time.clone());
    judge.job.set(before);
    Finding {
        marker: Some(name),
        lost_ns: finding.lost_ns + finding.ns_of(Cause::Sleep),
        slices: self_times(judge, index, std::slice::from_ref(&time), &time, MOST_LISTED),
        remarks: Vec::from_iter(of_mm_event(judge.evidence, index, &time)),
        ..finding
    }
}

pub fn explain(judge: &Judge, index: ThreadIndex, time: Time) -> Finding {
    let evidence = judge.evidence;
    let thread = evidence.thread(index);
    let sums = sums(judge, index, std::slice::from_ref(&time));
    let largest_loss = sums.iter().map(|(key, _)| *key).find(|(cause, _)| cause.is_lost());
    let sums = fold_small_culprits(judge, index, &time, sums);
    let lost = sums.iter().filter(|((cause, _), _)| cause.is_lost());
    let mut states = StateTimes { unknown_ns: length(&time), ..StateTimes::default() };
    for span in thread.spans_during(&time) {
        states.unknown_ns -= length(&common(&span.time, &time));
        *states.of(span.state) += length(&common(&span.time, &time));
    }
    Finding {
        lost_ns: lost.map(|(_, sum)| sum.ns).sum(),
        notable: sums.iter().fold(Notable::default(), |all, (_, sum)| all.and(sum.notable)),
        longest_stretch: longest_stretch(judge, index, &time),
        states,
        causes: rows_with_places(judge, index, std::slice::from_ref(&time), &sums, true),
        chain: largest_loss
            .map_or(Vec::new(), |key| telling_chain(judge, index, key, &sums, &time)),
        longest_waits: longest_waits(judge, index, &time),
        wakers: wakers(evidence, index, &time),
        preempters: preempters(evidence, index, &time),
        ..Finding::empty(thread.name(), time)
    }
}
