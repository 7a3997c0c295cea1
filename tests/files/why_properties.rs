//! What must hold of `why`'s answers for any schedule, with any events lost from it.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tracetop::internals::event::{Batch, Feed, MILLISECOND, ThreadState};
use tracetop::internals::track::Trackers;
use tracetop::internals::why::{Answer, Cause, Culprit, Finding, Gatherer, Question};

use crate::schedule::{Rebatched, Schedule, cuts, saved, steps};

/// Who lost most, and then each thread's own answer.
fn answers(feed: &mut dyn Feed) -> Vec<Answer> {
    let mut gatherer = Gatherer::new(Trackers::new(100_000), 0..u64::MAX);
    let mut batch = Batch::default();
    while feed.next(&mut batch) && gatherer.add(&batch) {}
    let evidence = gatherer.finish();
    let ids = BTreeSet::from_iter(evidence.threads.iter().map(|thread| thread.id));
    let of_threads = ids.iter().map(|id| Question::Thread { tid: id.tid, born: Some(id.born) });
    let questions = [Question::Anyone].into_iter().chain(of_threads);
    questions.map(|question| question.answer(&evidence).unwrap()).collect()
}

fn findings(trace: &[u8]) -> Vec<Finding> {
    answers(&mut *saved(trace).replay).into_iter().flat_map(|answer| answer.findings).collect()
}

fn sum(finding: &Finding, is_wanted: impl Fn(Cause) -> bool) -> u64 {
    finding.causes.iter().filter(|row| is_wanted(row.cause)).map(|row| row.ns).sum()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Default::default() })]

    #[test]
    fn causes_add_up_and_agree_with_the_states(steps in steps(), cuts in cuts()) {
        for finding in findings(&Schedule::new(&steps).trace_with_stacks(&cuts)) {
            prop_assert_eq!(sum(&finding, |_| true), finding.time.end - finding.time.start);
            prop_assert_eq!(sum(&finding, Cause::is_lost), finding.lost_ns);
            prop_assert_eq!(sum(&finding, |it| it == Cause::Running), finding.states.running_ns);
            prop_assert_eq!(sum(&finding, |it| it == Cause::Cpu), finding.states.runnable_ns);
            prop_assert!(sum(&finding, |it| it == Cause::Unknown) >= finding.states.unknown_ns);
            prop_assert!(finding.causes.is_sorted_by(|one, next| one.ns >= next.ns));
            let is_unseen = |detail: &Option<String>| detail.as_deref() == Some("not seen");
            let keys = finding.causes.iter().map(|it| format!("{:?}", (it.cause, &it.by, is_unseen(&it.detail))));
            let keys = BTreeSet::from_iter(keys);
            prop_assert_eq!(keys.len(), finding.causes.len());
        }
    }

    #[test]
    fn a_chain_follows_its_culprits_and_ends(steps in steps(), cuts in cuts()) {
        for finding in findings(&Schedule::new(&steps).trace_with_stacks(&cuts)) {
            let mut seen = vec![finding.thread.id];
            let mut cause = finding.causes.iter().find(|row| row.cause.is_lost());
            for step in &finding.chain {
                let before = cause.replace(&step.doing).unwrap();
                prop_assert_eq!(&before.by, &Some(Culprit::Thread(step.thread.clone())));
                prop_assert!(step.out_of_ns == before.ns && step.doing.ns <= before.ns);
                prop_assert!(!seen.contains(&step.thread.id));
                seen.push(step.thread.id);
            }
            if let Some(Culprit::Thread(last)) = cause.and_then(|row| row.by.as_ref()) {
                prop_assert!(seen.contains(&last.id) || finding.chain.len() == 8, "{:?}", finding);
            }
        }
    }

    #[test]
    fn whoever_is_blamed_for_a_cpu_was_running_meanwhile(steps in steps(), cuts in cuts()) {
        let schedule = Schedule::new(&steps);
        let times = Vec::from_iter(schedule.changes.iter().map(|change| change.ts).chain([u64::MAX]));
        for finding in findings(&schedule.trace_with_stacks(&cuts)) {
            for row in finding.causes.iter().filter(|row| row.cause == Cause::Cpu) {
                let Some(Culprit::Thread(culprit)) = &row.by else { continue };
                let is_kept_waiting = |pair: &&[u64]| {
                    let state = |tid| schedule.state_at(tid, pair[0]);
                    state(finding.thread.id.tid) == Some(ThreadState::Runnable)
                        && state(culprit.id.tid) == Some(ThreadState::Running)
                };
                let most: u64 = times.windows(2).filter(is_kept_waiting).map(|it| it[1] - it[0]).sum();
                prop_assert!(row.ns <= most, "{:?}", row);
            }
        }
    }

    #[test]
    fn the_answer_is_the_same_however_events_are_batched(steps in steps(), cuts in cuts(), batch_ms in 3..2000u64) {
        let trace = Schedule::new(&steps).trace_with_stacks(&cuts);
        let rebatched = answers(&mut Rebatched::new(saved(&trace), batch_ms * MILLISECOND));
        prop_assert_eq!(rebatched, answers(&mut *saved(&trace).replay));
    }
}
