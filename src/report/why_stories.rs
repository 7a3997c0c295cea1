//! An ANR, a frame or a start in a sentence or two.

use super::place_text::slice_words;
use super::why_phrases::{name, reason_in_parts};
use crate::columns::units::duration;
use crate::event::text::counted;
use crate::subjects::anrs;
use crate::why::{Finding, FrameStory, GPU_WORK, LATE_START, Occasion, Phase, Story};

/// Returns what happened, and then why.
pub fn sentences(story: &Story) -> Vec<String> {
    let part = story.main_part();
    let (news, why) = match &story.occasion {
        Occasion::Anr(anr) => {
            let why = match &part.main_slice {
                Some(slice) => format!(
                    "Its main thread was in {} for {} of the last {}, ",
                    slice_words(slice),
                    duration(slice.ns),
                    duration(part.whole_ns)
                ),
                None => format!("For the last {}, its main thread was ", duration(part.whole_ns)),
            };
            (anrs::columns::sentence(anr), why + &reason_without_main_slice(part))
        }
        Occasion::Frame(frames) => (of_frames(frames), of_frame(frames, part, &story.parts)),
        Occasion::Start(start) => {
            let longest = part.phases.iter().max_by_key(|phase| phase.ns).map(|phase| {
                let place = if phase.is_slice { "in " } else { "" };
                format!(", {} of it {place}{}", duration(phase.ns), phase_words(phase))
            });
            let news = format!(
                "The {} took {}{}",
                start.title(),
                duration(start.ns),
                longest.unwrap_or_default()
            );
            (news, format!("Its main thread was {}", reason(part)))
        }
    };
    [news, why].into_iter().chain(part.remarks.iter().cloned()).collect()
}

/// Says why the thread lost time. What its culprit was doing goes in a second sentence.
fn reason(part: &Finding) -> String {
    reason_in_parts(part).join(". Meanwhile ")
}

/// The sentence has named that slice already.
fn reason_without_main_slice(part: &Finding) -> String {
    let mut part = part.clone();
    for row in &mut part.causes {
        row.slices.retain(|it| part.main_slice.as_ref().is_none_or(|main| main.name != it.name));
    }
    reason(&part)
}

pub fn phase_words(phase: &Phase) -> String {
    match phase.largest.as_ref().filter(|slice| slice.ns >= phase.ns / 4) {
        Some(slice) => {
            format!("{}, with {} in {}", phase.name, duration(slice.ns), slice_words(slice))
        }
        None => phase.name.into(),
    }
}

fn of_frames(
    &FrameStory { ref app, count, janky, late, ref mostly_behind, .. }: &FrameStory,
) -> String {
    let news = jank_words(app, janky as u64, count as u64);
    match mostly_behind {
        _ if late == 0 || janky == 1 => news,
        Some(slice) if late > 1 => {
            format!("{news}. {late} of those began late, mostly behind {slice}")
        }
        _ => format!("{news}. {late} of those began late"),
    }
}

/// Returns words such as `16 of 739 frames of com.example.feed were janky`.
fn jank_words(app: &str, janky: u64, count: u64) -> String {
    let app = if app.is_empty() { "an unnamed app" } else { app };
    let frames = format!("{} of {app}", counted(count, "frame"));
    match (janky, count) {
        (0, 1) => format!("A frame of {app} was not janky"),
        (1, 1) => format!("A frame of {app} was janky"),
        (0, _) => format!("None of {frames} was janky"),
        (1, _) => format!("1 of {frames} was janky"),
        _ => format!("{janky} of {frames} were janky"),
    }
}

fn of_frame(story: &FrameStory, part: &Finding, parts: &[Finding]) -> String {
    let (timed, took, reason) =
        (story.frame, duration(part.whole_ns), reason_without_main_slice(part));
    let which = match (story.janky, story.count) {
        _ if !story.is_worst => "This one",
        (1, _) | (_, 1) => "It",
        (0, _) => "The slowest",
        _ => "The worst",
    };
    let marker = part.marker.as_deref().unwrap_or_default();
    if timed.frame.jank.is_after_app() {
        let kinds = timed.frame.jank.reasons().unwrap_or_default();
        let own = match part.thread.pid == timed.process.tid && timed.frame.shown_in.is_some() {
            true => String::new(),
            false => format!(". {} spent {took} on it: {reason}", name(&part.thread)),
        };
        return format!("{which} was late in SurfaceFlinger or the display ({kinds}){own}");
    }
    let at_least = if timed.has_ended { "" } else { "at least " };
    let how_bad = match timed.frame.overrun_ns {
        Some(ns @ 1..) => format!("overran by {at_least}{}", duration(ns.cast_unsigned())),
        _ if timed.frame.jank.is_dropped() => "was dropped".into(),
        _ => format!("took {at_least}{}", duration(timed.ns)),
    };
    let why = match (marker, &part.main_slice) {
        (LATE_START, Some(slice)) => {
            format!("it began {took} late, behind {}, which was {reason}", slice_words(slice))
        }
        (LATE_START, None) => format!("it began {took} late, while its thread was {reason}"),
        (GPU_WORK, _) => {
            format!("it was waiting for the GPU for {took} of its {}", duration(timed.ns))
        }
        _ => match parts.first().filter(|it| it.marker.as_deref() == Some(LATE_START)) {
            // Each of the two gets a sentence, and their culprits' doings are left to the lines below.
            Some(late) => format!(
                "it began {} late, and then {marker} took {took}. Before it began, its thread was {}. \
                 After that it was {}",
                duration(late.whole_ns),
                reason_in_parts(late).remove(0),
                reason_in_parts(part).remove(0)
            ),
            None => format!("{marker} took {took}, {reason}"),
        },
    };
    format!("{which} {how_bad}: {why}")
}
