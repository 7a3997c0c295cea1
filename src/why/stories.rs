//! The things that the user of a phone notices: an ANR, a janky frame and a slow start. Each is explained by the
//! stretches of its threads.

use std::cmp::Reverse;

use super::explain::explain_named;
use super::finding::Finding;
use super::frames::{FrameStory, is_app, worst_frames};
use super::pieces::{Asked, Judge};
use super::slices::{main_slice, slices_during};
use super::starts::explain_startup;
use super::times::{Time, common};
use crate::event::rounding::duration;
use crate::subjects::anrs::Anr;
use crate::subjects::startups::StartupRow;
use crate::track::TaskId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Occasion {
    Anr(Anr),
    Frame(FrameStory),
    Start(StartupRow),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Story {
    pub occasion: Occasion,
    /// In the order of their starts. There is at least one.
    pub parts: Vec<Finding>,
    /// The place of the part that is most to blame.
    pub main: usize,
}

impl Story {
    pub fn of_one(occasion: Occasion, finding: Finding) -> Self {
        Self { occasion, parts: vec![finding], main: 0 }
    }

    pub fn main_part(&self) -> &Finding {
        &self.parts[self.main]
    }
}

/// Returns the first ANR, the worst janky frame and the slowest of the slow starts, as far as there are any.
pub fn unasked(judge: &Judge) -> Vec<Story> {
    let evidence = judge.evidence;
    let anr = evidence.anrs.listed.iter().find_map(|anr| explain_anr(judge, anr));
    let frame =
        worst_frames(judge, &|process| is_app(evidence, process), 1).pop().filter(|story| {
            // The frame in which an app hangs is the same news as its ANR.
            let is_of_anr = anr
                .as_ref()
                .is_some_and(|anr| anr.main_part().thread.pid == story.main_part().thread.pid);
            matches!(&story.occasion, Occasion::Frame(it) if it.frame.frame.jank.is_janky())
                && !is_of_anr
        });
    let mut slow = Vec::from_iter(evidence.startups.iter().filter(|it| it.is_slow()));
    slow.sort_by_key(|it| Reverse(it.ns));
    let start = slow.into_iter().find_map(|it| explain_startup(judge, it));
    [anr, frame, start].into_iter().flatten().collect()
}

/// Explains a process's first thread, for as much of the time as it was seen.
pub fn explain_leader(
    judge: &Judge,
    process: TaskId,
    time: &Time,
    name: String,
    asked: Asked,
) -> Option<Finding> {
    let index = judge.evidence.leader(process)?;
    let time = common(time, &judge.evidence.seen_time(index));
    (!time.is_empty()).then(|| explain_named(judge, index, asked, time, name))
}

/// A main thread that sleeps outside any slice is waiting for input, and is not what made the ANR.
pub fn explain_anr(judge: &Judge, anr: &Anr) -> Option<Story> {
    let (evidence, main_thread) = (judge.evidence, anr.main_thread?);
    let time = common(&anr.time(), &evidence.range);
    let mut finding = explain_leader(
        judge,
        main_thread,
        &time,
        "the wait that ended in the ANR".into(),
        Asked::Slices,
    )?;
    let index = evidence.leader(main_thread)?;
    finding.main_slice = main_slice(judge, index, &finding.time);
    finding.context =
        anr.subject.as_ref().map(|subject| format!("ANR: {}", subject.trim_end_matches('.')));
    let last_moment = anr.ts.saturating_sub(1)..anr.ts;
    let is_main = |name| {
        finding.main_slice.as_ref().is_some_and(|it| it.name == evidence.labels.slices[name].text)
    };
    if let Some((_, slice)) =
        slices_during(judge, index, &last_moment).find(|(_, it)| is_main(it.name))
    {
        finding.remarks.push(match slice.is_whole {
            true => format!("That ended {} after the ANR", duration(slice.time.end - anr.ts)),
            false => evidence.words_for_unended(slice),
        });
    }
    Some(Story::of_one(Occasion::Anr(anr.clone()), finding))
}
