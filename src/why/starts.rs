//! An app's start, phase by phase.

use std::cmp::Reverse;

use super::pieces::{Asked, Judge};
use super::slices::{SliceTime, self_times, slices_during};
use super::stories::{Occasion, Story, explain_leader};
use super::times::{Time, common, cut, flatten, length};
use crate::event::rounding::duration;
use crate::subjects::startups::StartupRow;
use crate::track::FramePart;

/// The slices in which the framework runs each step of a start on the main thread.
const PHASES: [&str; 7] = [
    "PostFork",
    "ZygoteInit",
    "ActivityThreadMain",
    "bindApplication",
    "activityStart",
    "activityRestart",
    "activityResume",
];
const FRAMES: &str = "Choreographer#doFrame";
const BEFORE: &str = "before its main thread began on it";
const BETWEEN: &str = "between the phases";
const AFTER: &str = "after its last phase, until it was shown";

/// A start's phases add up to its length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Phase {
    /// The name of the phase's slice, or else words that say when the phase was.
    pub name: &'static str,
    pub is_slice: bool,
    /// When the first of it began.
    pub start: u64,
    pub ns: u64,
    /// The family of slices with most self time in it, apart from its own.
    pub largest: Option<SliceTime>,
}

pub fn explain_startup(judge: &Judge, startup: &StartupRow) -> Option<Story> {
    let time = startup.start..startup.start + startup.ns;
    let mut finding =
        explain_leader(judge, startup.main_thread?, &time, startup.title(), Asked::Throughout)?;
    if finding.time.start > time.start {
        let [whole, before] = [startup.ns, finding.time.start - time.start].map(duration);
        finding.context = Some(format!(
            "The start took {whole}, of which {before} passed before its process began"
        ));
    }
    finding.phases = phases(judge, startup, &time)?;
    let later_ns = startup.fully_drawn_ns.and_then(|ns| ns.checked_sub(startup.ns));
    finding.remarks.extend(
        later_ns.map(|ns| format!("It was fully drawn {} after its start had ended", duration(ns))),
    );
    Some(Story::of_one(Occasion::Start(startup.clone()), finding))
}

pub fn phases(judge: &Judge, startup: &StartupRow, time: &Time) -> Option<Vec<Phase>> {
    let (evidence, thread) = (judge.evidence, judge.evidence.leader(startup.main_thread?)?);
    let mut marked = Vec::from_iter(slices_during(judge, thread, time).filter_map(|(_, slice)| {
        let text = &*evidence.labels.slices[slice.name].text;
        let of_frame = FramePart::of(text.as_bytes()).map(|_| FRAMES);
        Some((common(&slice.time, time), PHASES.into_iter().find(|it| *it == text).or(of_frame)?))
    }));
    flatten(&mut marked);
    let mut parts = Vec::<(&str, Vec<Time>)>::new();
    cut(
        time,
        &marked,
        |(time, _)| time,
        |part, phase| {
            let name = match phase {
                Some(&(_, name)) => name,
                None if part.start == time.start => BEFORE,
                None if part.end == time.end => AFTER,
                None => BETWEEN,
            };
            match parts.iter_mut().find(|(known, _)| *known == name) {
                Some((_, times)) => times.push(part),
                None => parts.push((name, vec![part])),
            }
        },
    );
    parts.sort_by_key(|(name, _)| *name == BETWEEN);
    let phase = |(name, times): (&'static str, Vec<Time>)| {
        let inner = self_times(judge, thread, &times, time, 2)
            .into_iter()
            .filter(|it| !it.name.starts_with(name));
        let largest = inner.min_by_key(|it| Reverse(it.ns));
        Phase {
            name,
            is_slice: ![BEFORE, BETWEEN, AFTER].contains(&name),
            start: times[0].start,
            ns: times.iter().map(length).sum(),
            largest,
        }
    };
    Some(parts.into_iter().map(phase).filter(|_| !marked.is_empty()).collect())
}
