//! App launches, from the markers of `system_server`, by the rules of Perfetto's `android_startups`.

use std::collections::VecDeque;
use std::ops::Range;

use super::drawn_frames::Drawn;
use crate::event::text::lossy;
use crate::track::interval::{Interval, IntervalKind, Sample, Startup};
use crate::track::marker_parse::number;
use crate::track::names::NameId;
use crate::track::pairing::Pairing;
use crate::track::tasks::{TaskId, Tasks, Thread};
use crate::track::tracker::{Context, Shared};

/// A launch has about three steps, and only a few launches overlap.
const STEPS_KEPT: usize = 256;
const LAUNCHES_KEPT: usize = 16;
const NUMBERED: &[u8] = b"launchingActivity#";
/// What a process is called until it becomes its app.
const UNSPECIALISED: [&str; 7] =
    ["", "main", "zygote", "zygote64", "usap32", "usap64", "<pre-initialized>"];

/// Each release still writes the markers of those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LaunchMarkers {
    /// Up to Android 9: the slice `launching: PACKAGE`, which a hot start lacks.
    #[default]
    Launching,
    /// Android 10 to 12: from the intent to the end of that slice.
    Intents,
    /// From Android 13: the slice `launchingActivity#N`, and an instant that names its package.
    Numbered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartKind {
    Cold,
    Warm,
    Hot,
}

impl StartKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cold => "cold",
            Self::Warm => "warm",
            Self::Hot => "hot",
        }
    }
}

/// A slice of an app's main thread that tells how much of it had to be started.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    BindApplication,
    StartActivity,
    ResumeActivity,
}

/// What has been seen since an intent.
#[derive(Clone, Copy, Default)]
struct Intent {
    launches_begun: u32,
    /// The launch's package, and the time at which the launch ended.
    launch: Option<(NameId, u64)>,
    has_succeeded: bool,
}

/// A launch with a `launchingActivity#N` slice. Its end and its name come in either order. Each
/// launch has its own number, so a gap cannot cause two launches to be joined.
#[derive(Clone, Default)]
struct Numbered {
    number: i64,
    start: Option<u64>,
    end: Option<u64>,
    named: Option<(NameId, Option<StartKind>)>,
}

#[derive(Clone, Default)]
pub struct Startups {
    /// The latest first.
    steps: VecDeque<(u64, TaskId, Step)>,
    numbered: VecDeque<Numbered>,
    intent: Pairing<(), Intent>,
    launching: Pairing<(), (), LAUNCHES_KEPT>,
    /// The main threads that have resumed an activity outside any launch, and not yet drawn.
    resumed: Pairing<TaskId, ()>,
}

impl Startups {
    pub fn begin(&mut self, name: &[u8], pid: i32, context: &mut Context) {
        let step = match name {
            b"bindApplication" => Step::BindApplication,
            b"activityStart" => Step::StartActivity,
            b"activityResume" => Step::ResumeActivity,
            _ if name.starts_with(b"reportFullyDrawn") => {
                let main_thread = context.shared.tasks.find(pid).map(|thread| thread.slot);
                return context.sample(Sample::FullyDrawn, main_thread);
            }
            _ => return self.instant(name, context),
        };
        let Some(slot) = context.own_thread().filter(|_| context.record.tid == pid) else { return };
        let thread = context.shared.tasks[slot].id;
        self.steps.truncate(STEPS_KEPT - 1);
        self.steps.push_front((context.record.ts, thread, step));
        let is_launching = self.launching.unfinished(&context.shared.coverage).next().is_some();
        if step == Step::ResumeActivity && !is_launching {
            self.resumed.begin(thread, (), context);
        }
    }

    /// Handles an instant marker. Some releases write these markers as slices of zero length.
    pub fn instant(&mut self, name: &[u8], context: &mut Context) {
        if let Some(event) = name.strip_prefix(b"MetricsLogger:") {
            has_seen(LaunchMarkers::Intents, context);
            match event {
                b"launchObserverNotifyIntentStarted" => {
                    self.intent.begin((), Intent::default(), context)
                }
                b"launchObserverNotifyActivityLaunchFinished" => {
                    self.update_intent(|intent| intent.has_succeeded = true, context)
                }
                _ => {}
            }
        } else if let Some(rest) = name.strip_prefix(NUMBERED) {
            self.name_numbered(&lossy(rest), context);
        }
    }

    /// `text` is such as `28:completed-warm:PACKAGE`.
    fn name_numbered(&mut self, text: &str, context: &mut Context) {
        let Some((number, rest)) = text.split_once(':') else { return };
        has_seen(LaunchMarkers::Numbered, context);
        let Some(((outcome, package), number)) = rest.split_once(':').zip(number.parse().ok())
        else {
            return;
        };
        let kind = match outcome.strip_prefix("completed") {
            None | Some("-same-process") => return,
            Some("-cold") => Some(StartKind::Cold),
            Some("-warm") => Some(StartKind::Warm),
            Some("-hot") => Some(StartKind::Hot),
            Some(_) => None,
        };
        let package = context.shared.labels.packages.plain_id(package.as_bytes());
        self.update_numbered(number, |it| it.named = Some((package, kind)), context);
    }

    pub fn begin_async(&mut self, name: &[u8], context: &mut Context) {
        if let Some(number) = name.strip_prefix(NUMBERED).and_then(number) {
            let now = context.record.ts;
            self.update_numbered(number, |it| it.start = Some(now), context);
        } else if name.starts_with(b"launching: ") {
            self.launching.begin((), (), context);
            self.update_intent(|intent| intent.launches_begun += 1, context);
        }
    }

    pub fn end_async(&mut self, name: &[u8], start: Option<u64>, context: &mut Context) {
        let now = context.record.ts;
        if let Some(number) = name.strip_prefix(NUMBERED).and_then(number) {
            self.update_numbered(number, |it| it.end = Some(now), context);
        } else if let Some((package, start)) = name.strip_prefix(b"launching: ").zip(start) {
            let time = start..now;
            self.launching.cancel(());
            let package = context.shared.labels.packages.plain_id(package);
            let mut intents = self.intent.unfinished(&context.shared.coverage);
            let follows_intent = intents.any(|(_, intent)| intent.start <= start);
            drop(intents);
            if follows_intent {
                self.update_intent(|intent| intent.launch = Some((package, time.end)), context);
            }
            self.emit(LaunchMarkers::Launching, package, None, time, context);
        }
    }

    /// A hot start with no slice of its own ends with its first frame. Releases whose frames have
    /// tokens mark every launch.
    pub fn drawn(&mut self, frame: Drawn, context: &mut Context) {
        let Some(resumed) = self.resumed.take(frame.main_thread, context) else { return };
        if frame.start < resumed.start {
            return self.resumed.resume(frame.main_thread, resumed, context);
        }
        if !frame.has_token {
            let name = context.shared.tasks.process_name(frame.main_thread);
            let package = context.shared.labels.packages.plain_id(name.as_bytes());
            let time = resumed.start..context.record.ts;
            self.emit(LaunchMarkers::Launching, package, Some(StartKind::Hot), time, context);
        }
    }

    fn update_intent(&mut self, update: impl FnOnce(&mut Intent), context: &mut Context) {
        let Some(mut intent) = self.intent.take((), context) else { return };
        update(&mut intent.value);
        match intent.value {
            Intent { launches_begun: 1, launch: Some((package, end)), has_succeeded: true } => {
                self.emit(LaunchMarkers::Intents, package, None, intent.start..end, context)
            }
            _ => self.intent.resume((), intent, context),
        }
    }

    fn update_numbered(
        &mut self,
        number: i64,
        update: impl FnOnce(&mut Numbered),
        context: &mut Context,
    ) {
        let index = self.numbered.iter().position(|it| it.number == number);
        let earlier = index.and_then(|index| self.numbered.remove(index));
        let mut launch = earlier.unwrap_or(Numbered { number, ..Numbered::default() });
        update(&mut launch);
        if let Numbered {
            start: Some(start), end: Some(end), named: Some((package, kind)), ..
        } = launch
        {
            return self.emit(LaunchMarkers::Numbered, package, kind, start..end, context);
        }
        self.numbered.truncate(LAUNCHES_KEPT - 1);
        self.numbered.push_front(launch);
    }

    fn emit(
        &self,
        markers: LaunchMarkers,
        package: NameId,
        stated_kind: Option<StartKind>,
        time: Range<u64>,
        context: &mut Context,
    ) {
        let shared = &*context.shared;
        if markers < shared.android.launch_markers {
            return;
        }
        let thread = self.main_thread(&shared.labels.packages[package].text, &time, &shared.tasks);
        let has_taken =
            |wanted| self.during(&time).any(|(it, step)| (Some(it), step) == (thread, wanted));
        let seen_kind = match [Step::BindApplication, Step::StartActivity].map(has_taken) {
            [true, true] => StartKind::Cold,
            [false, true] => StartKind::Warm,
            [_, false] => StartKind::Hot,
        };
        // If a step was lost in a gap, the start would look warmer than it was.
        let is_sure =
            seen_kind == StartKind::Cold || shared.coverage.can_pair(context.group, time.start);
        let kind =
            stated_kind.or((has_taken(Step::ResumeActivity) && is_sure).then_some(seen_kind));
        let kind = IntervalKind::Startup(Startup { package, kind, markers });
        let interval = Interval { thread, is_whole: true, ..Interval::unfinished(kind, time) };
        let thread = thread.and_then(|id| shared.tasks.find_unless_reused(id));
        context.sink.interval(&interval, thread, &shared.labels);
        if let Some(process) = thread.and_then(|thread| thread.process) {
            let Shared { tasks, labels, .. } = &mut *context.shared;
            tasks.suggest_name(process, &labels.packages[package].text);
        }
    }

    fn during(&self, time: &Range<u64>) -> impl Iterator<Item = (TaskId, Step)> {
        let steps = self.steps.iter().filter(|(ts, ..)| time.contains(ts));
        steps.map(|&(_, thread, step)| (thread, step))
    }

    /// Returns the launched app's main thread. Of the threads that took a launch step during
    /// `time`, it prefers one that resumed an activity, and then the best match for the package's
    /// name.
    fn main_thread(&self, package: &str, time: &Range<u64>, tasks: &Tasks) -> Option<TaskId> {
        let ranked = |(id, step)| {
            let likeness = Likeness::of(tasks.find_unless_reused(id)?, package, tasks)?;
            let has_resumed = step == Step::ResumeActivity;
            // Many unrelated processes start during a launch.
            (has_resumed || likeness >= Likeness::OtherProcess).then_some((
                has_resumed,
                likeness,
                id,
            ))
        };
        self.during(time).filter_map(ranked).max().map(|(.., id)| id)
    }
}

/// How well a process's name matches a package. The weakest match comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Unnamed,
    /// Only the main thread's comm is known, and that is the last 15 bytes of the package's name.
    SameEnding,
    /// Such as `PACKAGE:search`.
    OtherProcess,
    Same,
}

impl Likeness {
    fn of(leader: &Thread, package: &str, tasks: &Tasks) -> Option<Self> {
        let (name, comm) = (tasks.process_name_of_leader(leader), lossy(leader.comm.bytes()));
        let stem = comm.split(':').next().unwrap_or_default();
        match name.strip_prefix(package) {
            _ if name == package || comm == package => Some(Self::Same),
            Some(rest) if rest.starts_with([':', '.']) => Some(Self::OtherProcess),
            _ if comm.len() == 15 && !stem.is_empty() && package.ends_with(stem) => {
                Some(Self::SameEnding)
            }
            _ => UNSPECIALISED.contains(&&*name).then_some(Self::Unnamed),
        }
    }
}

fn has_seen(markers: LaunchMarkers, context: &mut Context) {
    let best = &mut context.shared.android.launch_markers;
    *best = markers.max(*best);
}
