//! What to tell someone who is waiting for a trigger that will not fire.

use std::collections::BTreeSet;

use super::args::RecordArgs;
use super::input::flag_for_app_markers;
use super::near_matches::suggestion;
use super::tell;
use crate::event::text::lossy;
use crate::event::{Killer, SECOND};
use crate::model::{Model, Trigger, chosen_threads};
use crate::track::{self, Frame, FramePart, Labels, Tasks, Trackers};

/// After this long, a marker that is written at all has usually been seen.
const MARKERS_SEEN_AFTER: u64 = 5 * SECOND;

/// Says once what is wrong with the triggers.
#[derive(Default)]
pub struct Advice {
    has_told_at_start: bool,
    has_told_of_markers: bool,
}

impl Advice {
    pub fn give(&mut self, args: &RecordArgs, model: &Model) {
        let is_live = args.input.source.is_none();
        let enabled = model.trackers().enabled().filter(|_| is_live);
        if !self.has_told_at_start && (enabled.is_some() || !is_live) {
            self.has_told_at_start = true;
            let flag_for_apps = flag_for_app_markers(&args.input);
            let advice = args.when.iter().map(|it| at_start(it, enabled, flag_for_apps));
            advice.flatten().for_each(|text| tell(&text));
        }
        if is_live && model.now() - model.start() >= MARKERS_SEEN_AFTER {
            self.give_of_markers(args, model);
        }
    }

    pub fn give_of_markers(&mut self, args: &RecordArgs, model: &Model) {
        if !std::mem::replace(&mut self.has_told_of_markers, true) {
            let labels = model.trackers().labels();
            let advice = args.when.iter().map(|it| {
                of_markers_seen(it, model.trackers()).or_else(|| of_disks_named(it, labels))
            });
            advice.flatten().for_each(|text| tell(&text));
            let advice =
                args.input.pids.chunks(1).map(|it| of_process(it, model.trackers().tasks()));
            advice.flatten().for_each(|text| tell(&text));
        }
    }
}

/// The events that the trigger needs in order to fire without a marker. Each inner list is one way
/// to fire, and holds suffixes of event names.
fn events_needed(trigger: &Trigger) -> Vec<&'static [&'static str]> {
    if trigger.covers_kill(Killer::Oom) {
        return vec![&["/mark_victim"], &["/signal_generate"]];
    }
    if Killer::DAEMONS.into_iter().any(|daemon| trigger.covers_kill(daemon)) {
        return vec![&["/signal_generate"]];
    }
    match &*trigger.subject {
        Trigger::RUNNING => return vec![&["/sched_switch"]],
        Trigger::RESPONSE => return vec![&["/tcp_send"]],
        _ => {}
    }
    if trigger.is_of_disks() {
        return vec![&["/block_rq_issue", "/block_rq_complete"]];
    }
    let stalls = track::known_stalls().into_iter();
    stalls.filter(|kind| trigger.covers(&kind.name)).map(|kind| kind.events).collect()
}

/// The advice that can be given before any event has been read. `enabled` lists the events of a
/// live run. `flag_for_apps` is the flag that the run lacks to see apps' markers.
fn at_start(
    trigger: &Trigger,
    enabled: Option<&[String]>,
    flag_for_apps: Option<&str>,
) -> Option<String> {
    let subject = &trigger.subject;
    let stalls = track::known_stalls();
    let needs = events_needed(trigger);
    if !needs.is_empty() {
        let enabled = enabled?;
        let is_on = |ending: &&str| enabled.iter().any(|event| event.ends_with(ending));
        return (!needs.iter().any(|events| events.iter().all(is_on))).then(|| {
            format!(
                "`{subject}` can never fire, as its events are not being traced; `tracetop doctor` \
                 lists what this kernel has"
            )
        });
    }
    if is_of_android(trigger) {
        let flag = enabled.and(flag_for_apps)?;
        return Some(format!("`{subject}` fires on Android's markers, which need {flag}"));
    }
    let kinds = || {
        stalls.iter().map(|kind| &*kind.name).chain([
            "disk",
            Frame::NAME,
            Trigger::RUNNING,
            Trigger::RESPONSE,
        ])
    };
    let as_marker =
        format!("`{subject}` is no kind of stall, so only a marker of that name can fire");
    // The marker `Choreographer#doFrame` resembles the kind `frame`, but is not a typing mistake
    // for it.
    let is_other_kind =
        |kind: &&str| *kind != Frame::NAME || !trigger.covers("Choreographer#doFrame");
    match suggestion(subject, kinds().filter(is_other_kind)) {
        Some(suggestion) => Some(format!("{as_marker}; {suggestion}")),
        None if enabled.is_some() => {
            let flag = flag_for_apps?;
            let kinds = Vec::from_iter(BTreeSet::from_iter(kinds())).join(", ");
            Some(format!("{as_marker}, and apps' markers need {flag}; the kinds are {kinds}"))
        }
        None => None,
    }
}

fn is_of_android(trigger: &Trigger) -> bool {
    [Frame::NAME, Killer::LowMemory.name()].contains(&&*trigger.subject) || trigger.is_anr()
}

/// Advice for a trigger whose marker name has matched none of the markers seen so far.
fn of_markers_seen(trigger: &Trigger, trackers: &Trackers) -> Option<String> {
    let labels = trackers.labels();
    if is_of_android(trigger) {
        let has_frames = trackers.android().has_frame_timeline
            || labels.slices.texts().any(|name| FramePart::of(name.as_bytes()).is_some());
        let advice = "no app has marked a frame; trace with the atrace categories gfx and view";
        return (trigger.subject == Frame::NAME && !has_frames).then(|| advice.into());
    }

    if !events_needed(trigger).is_empty() || labels.slices.texts().any(|name| trigger.covers(name))
    {
        return None;
    }
    let fix = suggestion(&trigger.subject, labels.slices.texts());
    let fix = fix.unwrap_or_else(|| "`tracetop report` lists the markers and stalls".into());
    Some(format!("no marker has matched `{}`; {fix}", trigger.subject))
}

/// Advice for a trigger on one disk. If the trace names no disks, a disk is known by its device
/// numbers.
fn of_disks_named(trigger: &Trigger, labels: &Labels) -> Option<String> {
    let names = || labels.disks.values().map(|name| &**name);
    if !trigger.is_of_disks()
        || labels.disks.is_empty()
        || names().any(|name| trigger.covers_disk(name))
    {
        return None;
    }
    let fix = suggestion(trigger.subject.rsplit([' ', '/']).next()?, names());
    let fix = fix.unwrap_or_else(|| "`lsblk -d` lists their names".into());
    Some(format!("no disk has matched `{}`; {fix}", trigger.subject))
}

/// Advice for a pid or name that has matched no process so far.
fn of_process(chosen: &[String], tasks: &Tasks) -> Option<String> {
    if chosen_threads(tasks, chosen).next().is_some() {
        return None;
    }
    let names = Vec::from_iter(tasks.threads().map(|thread| lossy(thread.comm.bytes())));
    let fix = suggestion(&chosen[0], names.iter().map(String::as_str));
    let fix = fix.unwrap_or_else(|| "give --pid a process's number or whole name".into());
    Some(format!("no process has matched `{}`, so nothing can fire for it; {fix}", chosen[0]))
}
