//! A frame, from when it should have begun until it was shown.
//!
//! Its parts are the main thread's time before a late start, its `doFrame` and `DrawFrame`, the wait for the GPU,
//! and SurfaceFlinger's frame where the fault was there.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cause::Cause;
use super::clocks::{Placement, cpu_shares, frequency_words};
use super::evidence::{Evidence, Slice, ThreadIndex};
use super::explain::explain_named;
use super::finding::{CauseRow, Finding};
use super::kept::MARGIN;
use super::pieces::{Asked, Judge};
use super::slices::{main_slice, slices_during};
use super::stories::{Occasion, Story, explain_leader};
use super::times::{Time, common, length};
use crate::event::MILLISECOND;
use crate::event::rounding::duration;
use crate::event::text::counted;
use crate::model::NamePattern;
use crate::subjects::frames::TimedFrame;
use crate::track::{FramePart, TaskId};

/// What the parts of a frame go by that are no slices.
pub const LATE_START: &str = "the late start";
pub const GPU_WORK: &str = "the GPU's work";
/// A healthy frame begins a millisecond or two after its vsync.
const LEAST_LATE_NS: u64 = 4 * MILLISECOND;
/// At most this many of an app's late frames, and of its good frames, are examined.
const MOST_COMPARED: usize = 200;

/// One frame, and the other frames of its app.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameStory {
    pub frame: TimedFrame,
    pub app: Arc<str>,
    pub is_worst: bool,
    pub count: usize,
    pub janky: usize,
    /// How many of the janky ones began late, and the slice that most of those were behind.
    pub late: usize,
    pub mostly_behind: Option<Arc<str>>,
}

/// The slices of one process that are parts of frames.
struct Parts<'a> {
    /// In the order of their starts.
    list: Vec<(FramePart, &'a Slice)>,
    by_token: FxHashMap<i64, Vec<&'a Slice>>,
}

impl<'a> Parts<'a> {
    fn of(evidence: &'a Evidence, process: TaskId) -> Self {
        let slices =
            evidence.threads_of(process).flat_map(|thread| &evidence.thread(thread).slices);
        let part = |slice: &'a Slice| {
            Some((FramePart::of(evidence.labels.slices[slice.name].text.as_bytes())?, slice))
        };
        let mut list = Vec::from_iter(slices.filter_map(|&place| part(&evidence.slices[place])));
        list.sort_by_key(|(_, slice)| slice.time.start);
        let mut by_token = FxHashMap::<_, Vec<_>>::default();
        for (token, slice) in list.iter().filter_map(|(part, slice)| Some((part.token?, *slice))) {
            by_token.entry(token).or_default().push(slice);
        }
        Self { list, by_token }
    }

    /// Returns them in the order of their starts.
    fn of_frame(&self, token: Option<i64>, time: &Time) -> Vec<&'a Slice> {
        /// A frame of the timeline begins just after its `doFrame`, which is among the last few to have begun.
        const LOOK_BACK: usize = 4;
        let first = self
            .list
            .partition_point(|(_, it)| it.time.start < time.start)
            .saturating_sub(LOOK_BACK);
        let near = self.list[first..].iter().take_while(|(_, it)| it.time.start <= time.end);
        let unnamed = near.filter(|(part, it)| {
            part.token.and(token).is_none() && part.is_of(token, &it.time, time)
        });
        let named =
            token.and_then(|token| self.by_token.get(&token)).into_iter().flatten().copied();
        let mut own = Vec::from_iter(named.chain(unnamed.map(|it| it.1)));
        own.sort_by_key(|slice| slice.time.start);
        own
    }

    fn of_timed(&self, timed: &TimedFrame) -> Vec<&'a Slice> {
        // The next frame may be drawn while the GPU works on this one.
        let on_cpus =
            timed.start..timed.start + timed.ns.saturating_sub(timed.frame.gpu_ns.unwrap_or(0));
        self.of_frame(timed.frame.token, &on_cpus)
    }

    /// A frame's doFrame is not always on the main thread: a splash screen has a thread of its own.
    fn time_before(&self, evidence: &Evidence, timed: &TimedFrame) -> Option<(ThreadIndex, Time)> {
        let is_ui = |it: &&Slice| !evidence.labels.slices[it.name].text.starts_with("Draw");
        let thread = self
            .of_timed(timed)
            .into_iter()
            .find(is_ui)
            .map(|it| it.thread)
            .or(evidence.leader(timed.process))?;
        let time = timed.due_start().max(evidence.range.start.saturating_sub(MARGIN))..timed.start;
        (length(&time) >= LEAST_LATE_NS).then_some((thread, time))
    }
}

/// Explains the worst janky frames of the chosen processes. If none was janky, the worst shows where the time goes.
pub fn worst_frames(judge: &Judge, is_chosen: &dyn Fn(TaskId) -> bool, most: usize) -> Vec<Story> {
    let mut frames =
        Vec::from_iter(judge.evidence.frames.iter().filter(|it| is_chosen(it.process)));
    frames.sort_by_key(|it| it.rank());
    let janky = frames.iter().filter(|it| it.frame.jank.is_janky()).count();
    frames
        .into_iter()
        .take(janky.clamp(1, most))
        .filter_map(|it| explain_timed_frame(judge, it))
        .collect()
}

/// Returns whether a process's frames are an app's, and not those of the compositor.
pub fn is_app(evidence: &Evidence, process: TaskId) -> bool {
    evidence.leader(process).is_none_or(|it| !evidence.thread(it).is_surfaceflinger())
}

/// Returns how many frames the apps drew, or 0 if any of them was janky.
pub fn good_frames(evidence: &Evidence) -> u64 {
    let of_apps = evidence.frames.iter().filter(|it| is_app(evidence, it.process));
    let has_jank = of_apps.clone().any(|it| it.frame.jank.is_janky())
        || evidence.unended_frames.iter().any(|it| it.1.is_janky());
    if has_jank { 0 } else { of_apps.count() as u64 }
}

/// For a frame that is still being drawn, and so has no figures.
pub fn explain_frame(
    judge: &Judge,
    process: TaskId,
    token: Option<i64>,
    time: &Time,
) -> Vec<Finding> {
    explain_slices(
        judge,
        &Parts::of(judge.evidence, process).of_frame(token, time),
        process,
        token,
        time,
    )
}

/// With no `doFrame` or `DrawFrame`, as in SurfaceFlinger, it is the main thread's time.
fn explain_slices(
    judge: &Judge,
    slices: &[&Slice],
    process: TaskId,
    token: Option<i64>,
    time: &Time,
) -> Vec<Finding> {
    let evidence = judge.evidence;
    let of_slice = |slice: &&Slice| {
        let name = evidence.labels.slices[slice.name].text.to_string();
        explain_named(judge, slice.thread, Asked::Throughout, slice.time.clone(), name)
    };
    if !slices.is_empty() {
        return slices.iter().map(of_slice).collect();
    }
    let name = token.map_or("frame".into(), |token| format!("frame {token}"));
    let time = compositing_time(judge, process, time).unwrap_or(time.clone());
    Vec::from_iter(explain_leader(judge, process, &time, name, Asked::Slices))
}

/// SurfaceFlinger's frame lasts until the display shows it, but its thread is done when its last slice ends.
fn compositing_time(judge: &Judge, process: TaskId, time: &Time) -> Option<Time> {
    let evidence = judge.evidence;
    let thread = evidence.leader(process).filter(|&it| evidence.thread(it).is_surfaceflinger())?;
    let later = evidence.frames.iter().filter(|it| it.process == process && it.start > time.start);
    let next_start = later.map(|it| it.start).min().unwrap_or(u64::MAX);
    let own = slices_during(judge, thread, time)
        .map(|(_, it)| it.time.end)
        .filter(|&end| end <= next_start);
    Some(time.start..own.max()?.min(time.end))
}

pub fn explain_timed_frame(judge: &Judge, timed: &TimedFrame) -> Option<Story> {
    let (evidence, time) = (judge.evidence, timed.start..timed.start + timed.ns);
    let all = Parts::of(evidence, timed.process);
    let slices = all.of_timed(timed);
    let mut parts = explain_slices(judge, &slices, timed.process, timed.frame.token, &time);
    let gpu_part = parts.last().and_then(|last| gpu_part(evidence, timed, last));
    parts.extend(gpu_part);
    if let Some((thread, before)) = all.time_before(evidence, timed) {
        let main_slice = main_slice(judge, thread, &before);
        parts.insert(
            0,
            Finding {
                main_slice,
                ..explain_named(judge, thread, Asked::Throughout, before, LATE_START.into())
            },
        );
    }
    let mut main = (0..parts.len()).max_by_key(|&place| parts[place].whole_ns)?;
    if timed.frame.jank.is_after_app() {
        let own_count = parts.len();
        parts.extend(display_parts(judge, timed));
        main = if parts.len() > own_count { own_count } else { main };
    }
    let others = Vec::from_iter(evidence.frames.iter().filter(|it| it.process == timed.process));
    let slow_cpu = slow_cpu_words(evidence, &parts[main], &all, &others)
        .filter(|_| !timed.frame.jank.is_after_app());
    parts[main].remarks.extend(slow_cpu);
    parts[main]
        .remarks
        .extend(slices.iter().rfind(|it| !it.is_whole).map(|it| evidence.words_for_unended(it)));
    parts[0].context = Some(frame_words(timed));
    parts.iter_mut().for_each(|part| part.frame = Some(timed.frame));
    Some(Story { occasion: Occasion::Frame(frame_story(judge, timed, &all, &others)), parts, main })
}

fn frame_words(timed: &TimedFrame) -> String {
    let what = if timed.frame.is_estimate() { "An estimated frame" } else { "A frame" };
    let at_least = if timed.has_ended { "" } else { "at least " };
    let late_ns = Some(timed.start - timed.due_start()).filter(|&ns| ns >= LEAST_LATE_NS);
    let late = late_ns.map_or(String::new(), |ns| format!(" that began {} late", duration(ns)));
    let jank = match timed.frame.jank.reasons() {
        Some(_) if timed.frame.is_estimate() => "longer than one refresh of the display".into(),
        reasons => reasons.unwrap_or_else(|| "not janky".into()),
    };
    format!("{what} of {at_least}{}{late}: {jank}", duration(timed.ns))
}

/// No thread waits for the GPU, but the frame does. The time is put down to the thread that drew it.
fn gpu_part(evidence: &Evidence, timed: &TimedFrame, drawn_by: &Finding) -> Option<Finding> {
    let whole_ns = timed.start + timed.ns - timed.due_start();
    let ns = timed.frame.gpu_ns.filter(|&ns| ns >= (whole_ns / 5).max(MILLISECOND))?.min(timed.ns);
    let time = timed.start + timed.ns - ns..timed.start + timed.ns;
    let row = CauseRow { ns, count: 1, longest_ns: ns, ..CauseRow::empty(Cause::Gpu) };
    let of_driver =
        evidence.slices.iter().filter(|it| &*evidence.labels.slices[it.name].source == "mali");
    let longest = of_driver
        .map(|it| (length(&common(&it.time, &time)), it.name))
        .max()
        .filter(|it| it.0 >= ns / 4);
    let remark = longest.map(|(ns, name)| {
        format!(
            "For {} of that, Mali's driver was in {}",
            duration(ns),
            evidence.labels.slices[name].text
        )
    });
    let mut finding = Finding::empty(drawn_by.thread.clone(), time);
    finding.states.unknown_ns = ns;
    Some(Finding {
        marker: Some(GPU_WORK.into()),
        lost_ns: ns,
        causes: vec![row],
        remarks: Vec::from_iter(remark),
        ..finding
    })
}

fn display_parts(judge: &Judge, timed: &TimedFrame) -> Vec<Finding> {
    let is_it = |it: &&TimedFrame| {
        it.frame.shown_in.is_none()
            && it.process != timed.process
            && it.frame.token == timed.frame.shown_in
    };
    let Some(shown) =
        judge.evidence.frames.iter().find(is_it).filter(|_| timed.frame.shown_in.is_some())
    else {
        return Vec::new();
    };
    let mut parts = explain_slices(
        judge,
        &[],
        shown.process,
        shown.frame.token,
        &(shown.start..shown.start + shown.ns),
    );
    for part in &mut parts {
        part.context =
            Some(format!("SurfaceFlinger took {} to get it onto the display", duration(shown.ns)));
    }
    parts
}

/// Says so if a frame that mostly ran did that on slower CPUs than the app's good frames.
fn slow_cpu_words(
    evidence: &Evidence,
    part: &Finding,
    all: &Parts,
    others: &[&TimedFrame],
) -> Option<String> {
    let running =
        part.causes.iter().find(|row| row.cause == Cause::Running && row.ns > part.whole_ns / 2)?;
    let own =
        Placement::of(&running.cpus).filter(|_| part.marker.as_deref() != Some(LATE_START))?;
    let good = Vec::from_iter(others.iter().filter(|it| !it.frame.jank.is_janky()));
    let sample = || good.iter().step_by(good.len().div_ceil(MOST_COMPARED).max(1));
    let of_same_thread = sample()
        .flat_map(|it| all.of_timed(it))
        .filter(|it| evidence.thread(it.thread).id == part.thread.id);
    let slices = Vec::from_iter(of_same_thread);
    let usual =
        Placement::of(&cpu_shares(evidence, slices.iter().map(|it| (it.thread, it.time.clone()))))?;
    if !(own.is_little && !usual.is_little || own.khz < usual.khz / 10 * 7) {
        return None;
    }
    let limit = evidence
        .clocks
        .limit_at(own.cluster, part.time.start)
        .filter(|&khz| khz < usual.khz && own.khz >= khz / 10 * 9);
    let limit = limit.map_or(String::new(), |khz| {
        format!(", under a thermal or power limit of {}", frequency_words(khz))
    });
    let mut lengths = Vec::from_iter(slices.iter().map(|it| length(&it.time)));
    lengths.sort_unstable();
    Some(format!(
        "It ran {}{limit}. In the app's {}, that thread took {} {}",
        own.words(),
        counted(good.len() as u64, "good frame"),
        duration(lengths[lengths.len() / 2]),
        usual.words()
    ))
}

fn frame_story(
    judge: &Judge,
    timed: &TimedFrame,
    all: &Parts,
    others: &[&TimedFrame],
) -> FrameStory {
    let evidence = judge.evidence;
    let janky = Vec::from_iter(others.iter().filter(|it| it.frame.jank.is_janky()));
    let late = Vec::from_iter(janky.iter().filter(|it| it.start - it.due_start() >= LEAST_LATE_NS));
    let mut counts = FxHashMap::<Arc<str>, usize>::default();
    for frame in late.iter().take(MOST_COMPARED) {
        if let Some((thread, before)) = all.time_before(evidence, frame)
            && let Some(slice) = main_slice(judge, thread, &before)
        {
            *counts.entry(NamePattern::without_last_number(&slice.name).into()).or_default() += 1;
        }
    }
    let mostly_behind = counts
        .into_iter()
        .find(|(_, count)| *count > late.len().min(MOST_COMPARED) / 2)
        .map(|it| it.0);
    let unended = evidence.unended_frames.iter().filter(|it| it.0 == timed.process);
    let any_thread = evidence.threads_of(timed.process).next();
    FrameStory {
        frame: *timed,
        app: any_thread.map(|it| evidence.thread(it).process_name.clone()).unwrap_or_default(),
        is_worst: others.iter().all(|it| it.rank() >= timed.rank()),
        count: others.len() + unended.clone().count(),
        janky: janky.len() + unended.filter(|it| it.1.is_janky()).count(),
        late: late.len(),
        mostly_behind,
    }
}

/// Returns each frame of a process with the stretches of its threads: a late start's, and its slices'.
pub fn frames_with_stretches(
    evidence: &Evidence,
    process: TaskId,
) -> Vec<(&TimedFrame, Vec<(ThreadIndex, Time)>)> {
    let all = Parts::of(evidence, process);
    let frames = evidence.frames.iter().filter(|it| it.process == process);
    let stretches = |timed| {
        let slices = all.of_timed(timed).into_iter().map(|it| (it.thread, it.time.clone()));
        (timed, all.time_before(evidence, timed).into_iter().chain(slices).collect())
    };
    frames.map(stretches).collect()
}
