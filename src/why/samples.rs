//! The same time cut into many samples, so that `diff` can tell a change from noise.
//!
//! Threads' time is cut into equal parts of the run. A job that comes again, such as a slice, a frame or a start, is
//! a sample each time.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::cause::{By, Cause, Culprit, Detail, ThreadName};
use super::evidence::{Evidence, Slice, ThreadIndex};
use super::frames::{GPU_WORK, frames_with_stretches};
use super::functions::{has_stacks, share_out};
use super::pieces::{Asked, Job, Judge};
use super::question::{NoMatch, Question, longest_slices, no_match, process_filter};
use super::ranking::is_of_kernel;
use super::rows::{culprit, detail_words};
use super::slices::self_times;
use super::starts::phases;
use super::times::{Time, common, length};
use crate::event::ThreadState;
use crate::event::text::without_numbers;
use crate::model::NamePattern;
use crate::track::TaskId;

/// With more threads than this in question, the waits for a CPU get no culprits, which would take too long to find.
const MOST_FOR_CPU_CULPRITS: usize = 32;
/// If there are more jobs than this, an evenly spaced sample stands for all of them.
const MOST_JOBS: usize = 2000;
/// A function has the unsampled time of its cause too, in proportion, unless that is more than so many times the sampled.
const MOST_SCALING: f64 = 3.0;

/// What a part of some time went to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// All of a job.
    Whole,
    Cause(Cause),
    Culprit(Cause, String),
    Function(Cause, String),
    Slice(String),
    Phase(&'static str),
}

/// The samples of the threads of one name, or of the jobs of one name.
#[derive(Default)]
pub struct Series {
    pub name: String,
    pub program: String,
    /// The kind of job, such as `startups`. It is `None` for threads.
    pub job: Option<&'static str>,
    /// For threads, the time that they lived in each sample, added up.
    pub lived_ns: Vec<u64>,
    /// The nanoseconds of each part in each sample.
    pub parts: BTreeMap<Part, Vec<f64>>,
    /// The detail that had most of each cause's time.
    pub details: BTreeMap<Cause, String>,
    /// The length of the longest job, which may be one that the samples leave out.
    pub longest_ns: u64,
    /// The length so far of a job that never ended, and was by then the longest.
    pub unended_ns: Option<u64>,
    pub is_of_kernel: bool,
    /// What its evidence can show.
    pub has_states: bool,
    pub has_sleep_stacks: bool,
    pub has_user_stacks: bool,
    pub has_cpu_culprits: bool,
}

/// The number in `python3` or `bzip2` is part of the name. Only the kernel numbers its processes.
fn lasting_program(thread: &ThreadName) -> String {
    if thread.process.contains('/') && !thread.process.starts_with('/') {
        without_numbers(&thread.process)
    } else {
        thread.program()
    }
}

/// Returns a name that the same thread has in another run, such as `shop/worker`.
fn lasting_name(thread: &ThreadName) -> String {
    match (lasting_program(thread), without_numbers(&thread.thread)) {
        (program, own) if program.is_empty() => own,
        (program, _) if thread.process.contains(&thread.thread) => program,
        (program, own) => format!("{program}/{own}"),
    }
}

/// Each stretch is a thread, the sample that it belongs to, and its time.
type Stretches = Vec<(ThreadIndex, usize, Time)>;

impl Series {
    fn add(&mut self, part: Part, sample: usize, ns: f64) {
        let count = self.lived_ns.len();
        self.parts.entry(part).or_insert_with(|| vec![0.0; count])[sample] += ns;
    }

    fn of(
        judge: &Judge,
        name: String,
        job: Option<&'static str>,
        count: usize,
        stretches: &Stretches,
    ) -> Self {
        let evidence = judge.evidence;
        let mut series = Self {
            name,
            job,
            lived_ns: vec![0; count],
            has_cpu_culprits: judge.finds_who_ran,
            ..Self::default()
        };
        if let Some(&(first, ..)) = stretches.first() {
            series.program = lasting_program(&evidence.thread(first).name());
            series.is_of_kernel = is_of_kernel(evidence, evidence.thread(first));
        }
        let mut details = BTreeMap::<Cause, Vec<(Detail, u64)>>::new();
        for (thread, sample, time) in stretches {
            judge.job.set(job.map(|_| Job::new(*thread, Asked::Throughout, time)));
            series.add_causes(judge, *thread, *sample, time, &mut details);
            series.add_functions(judge, *thread, *sample, time);
            for slice in job.map_or(Vec::new(), |_| {
                self_times(judge, *thread, std::slice::from_ref(time), time, usize::MAX)
            }) {
                series.add(Part::Slice(slice.family.to_string()), *sample, slice.ns as f64);
            }
        }
        let main = |(cause, all): (Cause, Vec<(Detail, u64)>)| {
            Some((cause, detail_words(evidence, all.iter().max_by_key(|it| it.1)?.0)?))
        };
        series.details = details.into_iter().filter_map(main).collect();
        series.scale_functions();
        series
    }

    fn add_causes(
        &mut self,
        judge: &Judge,
        thread: ThreadIndex,
        sample: usize,
        time: &Time,
        details: &mut BTreeMap<Cause, Vec<(Detail, u64)>>,
    ) {
        const MOST_DETAILS: usize = 16;
        let (evidence, spans) = (judge.evidence, &judge.evidence.thread(thread).spans);
        let mut sums = FxHashMap::<(Cause, Option<By>), u64>::default();
        judge.cut(thread, time, &mut |piece| {
            let Some(span) =
                piece.span.map(|at| &spans[at]).filter(|it| it.state != ThreadState::Unknown)
            else {
                return;
            };
            let (verdict, ns) = (piece.verdict, length(&piece.time));
            self.has_states = true;
            self.lived_ns[sample] += ns;
            self.has_sleep_stacks |= span.state == ThreadState::Sleeping && span.stack.is_some();
            // A sleep for no known reason is most likely a wait for work.
            let is_told = match verdict.cause {
                Cause::Idle => false,
                Cause::Sleep => self.job.is_some(),
                Cause::Unknown => self.job.is_some() || span.state == ThreadState::Blocked,
                _ => true,
            };
            if is_told {
                *sums.entry((verdict.cause, verdict.by)).or_default() += ns;
            }
            if is_told && verdict.cause != Cause::Running && verdict.cause != Cause::Cpu {
                let known = details.entry(verdict.cause).or_default();
                match known.iter().position(|it| it.0 == verdict.detail) {
                    Some(place) => known[place].1 += ns,
                    None if known.len() < MOST_DETAILS => known.push((verdict.detail, ns)),
                    None => {}
                }
            }
        });
        for ((cause, by), ns) in sums {
            self.add(Part::Cause(cause), sample, ns as f64);
            let name = by.map(|by| match culprit(evidence, by) {
                Culprit::Thread(thread) => lasting_name(&thread),
                Culprit::Cgroup(path) => without_numbers(&path),
                Culprit::Disk(name) | Culprit::Irq(name) | Culprit::Address(name) => name,
            });
            name.into_iter()
                .for_each(|name| self.add(Part::Culprit(cause, name), sample, ns as f64));
        }
    }

    fn add_functions(&mut self, judge: &Judge, thread: ThreadIndex, sample: usize, time: &Time) {
        if !has_stacks(judge.evidence, thread) {
            return;
        }
        self.has_user_stacks = true;
        for (cause, shares) in
            share_out(judge, thread, std::slice::from_ref(time), |piece, _| piece.verdict.cause)
        {
            for it in shares.stacks.iter().filter(|_| {
                !matches!(cause, Cause::Idle | Cause::Sleep | Cause::Unknown | Cause::Cpu)
            }) {
                // The address of a function that has no name differs from build to build.
                let name = it
                    .stack
                    .own_part()
                    .first()
                    .map(|it| if it.is_unnamed() { it.file_name() } else { &it.function });
                name.into_iter().for_each(|name| {
                    self.add(Part::Function(cause, name.into()), sample, it.ns as f64)
                });
            }
        }
    }

    /// One run may have been sampled for less of its time than the other.
    fn scale_functions(&mut self) {
        let mut sums = BTreeMap::<Cause, [f64; 2]>::new();
        for (part, samples) in &self.parts {
            if let Part::Cause(cause) | Part::Function(cause, _) = part {
                sums.entry(*cause).or_default()[usize::from(*part != Part::Cause(*cause))] +=
                    samples.iter().sum::<f64>();
            }
        }
        for (part, samples) in &mut self.parts {
            if let Part::Function(cause, _) = part {
                let [all, sampled] = sums[cause];
                samples
                    .iter_mut()
                    .for_each(|ns| *ns *= (all / sampled.max(1.0)).clamp(1.0, MOST_SCALING));
            }
        }
    }
}

/// Returns the series that a question is about. Threads' time is cut into `count` samples.
pub fn series_of(
    evidence: &Evidence,
    question: &Question,
    count: usize,
) -> Result<Vec<Series>, NoMatch> {
    let mut judge = Judge::new(evidence);
    let some_of =
        |all: Vec<Series>, what| if all.is_empty() { Err(no_match(what)) } else { Ok(all) };
    match question {
        Question::Marker { name, processes } => {
            let slices = longest_slices(evidence, name, processes)?.into_iter();
            let job = |it: &Slice| {
                let name = without_numbers(NamePattern::without_last_number(
                    &evidence.labels.slices[it.name].text,
                ));
                Occurrence {
                    name,
                    ns: length(&it.time),
                    has_ended: it.is_whole,
                    gpu_ns: None,
                    stretches: vec![(it.thread, it.time.clone())],
                }
            };
            some_of(of_jobs(&judge, "markers", slices.map(job)), "slice of that name that ended")
        }
        Question::Frames(processes) => {
            some_of(of_frames(&judge, &process_filter(evidence, processes)?), "finished frame")
        }
        Question::Startups(processes) => some_of(
            of_starts(&judge, &process_filter(evidence, processes)?),
            "app start with its main thread",
        ),
        Question::Anyone => {
            let threads = evidence
                .indices()
                .filter(|&it| !evidence.tracetops.contains(&evidence.thread(it).process));
            let threads = Vec::from_iter(threads);
            let mut all = of_starts(&judge, &|_| true);
            judge.finds_who_ran = false;
            all.extend(of_threads(&judge, &threads, count));
            all.extend(of_commands(evidence, &threads));
            Ok(all)
        }
        _ => {
            let threads = question.threads(evidence)?;
            judge.finds_who_ran = threads.len() <= MOST_FOR_CPU_CULPRITS;
            let mut all = of_threads(&judge, &threads, count);
            all.extend(of_commands(evidence, &threads));
            Ok(all)
        }
    }
}

fn of_threads(judge: &Judge, threads: &[ThreadIndex], count: usize) -> Vec<Series> {
    let (evidence, range) = (judge.evidence, &judge.evidence.range);
    let edge = |sample: usize| {
        range.start + (u128::from(length(range)) * sample as u128 / count as u128) as u64
    };
    let mut groups = BTreeMap::<String, Stretches>::new();
    for &thread in threads {
        let life = evidence.thread(thread).life();
        let parts = (0..count)
            .map(|sample| (thread, sample, common(&life, &(edge(sample)..edge(sample + 1)))));
        groups
            .entry(lasting_name(&evidence.thread(thread).name()))
            .or_default()
            .extend(parts.filter(|it| !it.2.is_empty()));
    }
    groups.retain(|name, stretches| !name.is_empty() && !stretches.is_empty());
    groups
        .into_iter()
        .map(|(name, stretches)| Series::of(judge, name, None, count, &stretches))
        .collect()
}

/// A program that began and ended within the trace is a job too, of which only the length is compared.
fn of_commands(evidence: &Evidence, threads: &[ThreadIndex]) -> Vec<Series> {
    let mut lengths = BTreeMap::<String, Vec<f64>>::new();
    for thread in threads
        .iter()
        .map(|&it| evidence.thread(it))
        .filter(|it| it.id == it.process && it.parent.is_some())
    {
        if let Some(end) = thread.ended_at {
            lengths
                .entry(lasting_program(&thread.name()))
                .or_default()
                .push(end.saturating_sub(thread.life().start) as f64);
        }
    }
    let series = |(name, lengths): (String, Vec<f64>)| Series {
        program: name.clone(),
        name,
        job: Some("commands"),
        parts: [(Part::Whole, lengths)].into(),
        ..Series::default()
    };
    lengths.into_iter().map(series).collect()
}

/// One slice, frame or start.
struct Occurrence {
    name: String,
    ns: u64,
    has_ended: bool,
    /// The part of it that was the GPU's work.
    gpu_ns: Option<u64>,
    stretches: Vec<(ThreadIndex, Time)>,
}

fn of_jobs(
    judge: &Judge,
    kind: &'static str,
    jobs: impl Iterator<Item = Occurrence>,
) -> Vec<Series> {
    let mut groups = BTreeMap::<String, Vec<_>>::new();
    jobs.for_each(|job| groups.entry(job.name.clone()).or_default().push(job));
    let series = |(name, mut jobs): (String, Vec<Occurrence>)| {
        // The length so far of an unended job is only a lower bound, so the job counts only if no ended job took as long.
        let longest_ns = jobs.iter().filter(|job| job.has_ended).map(|job| job.ns).max()?;
        jobs.retain(|job| job.has_ended || job.ns > longest_ns);
        let unended_ns = jobs.iter().filter(|job| !job.has_ended).map(|job| job.ns).max();
        let longest_ns = unended_ns.unwrap_or(longest_ns);
        jobs.sort_by_key(|job| job.stretches.first().map(|it| it.1.start));
        let jobs = Vec::from_iter(jobs.iter().step_by(jobs.len().div_ceil(MOST_JOBS)));
        let stretches = jobs.iter().enumerate().flat_map(|(sample, job)| {
            job.stretches.iter().map(move |(thread, time)| (*thread, sample, time.clone()))
        });
        let mut series = Series::of(judge, name, Some(kind), jobs.len(), &stretches.collect());
        for (sample, job) in jobs.iter().enumerate() {
            series.add(Part::Whole, sample, job.ns as f64);
            job.gpu_ns
                .into_iter()
                .for_each(|ns| series.add(Part::Phase(GPU_WORK), sample, ns as f64));
        }
        Some(Series { longest_ns, unended_ns, ..series })
    };
    groups.into_iter().filter_map(series).collect()
}

fn of_frames(judge: &Judge, is_chosen: &dyn Fn(TaskId) -> bool) -> Vec<Series> {
    let evidence = judge.evidence;
    let processes = BTreeSet::from_iter(
        evidence.frames.iter().map(|it| it.process).filter(|&it| is_chosen(it)),
    );
    let jobs = processes.into_iter().flat_map(|process| {
        let app = evidence
            .threads_of(process)
            .next()
            .map(|it| evidence.thread(it).name().process)
            .unwrap_or_default();
        let frames = frames_with_stretches(evidence, process).into_iter();
        frames.map(move |(timed, stretches)| {
            let ns = timed.start + timed.ns - timed.due_start();
            Occurrence {
                name: format!("a frame of {app}"),
                ns,
                has_ended: timed.has_ended,
                gpu_ns: timed.frame.gpu_ns,
                stretches,
            }
        })
    });
    of_jobs(judge, "frames", jobs)
}

fn of_starts(judge: &Judge, is_chosen: &dyn Fn(TaskId) -> bool) -> Vec<Series> {
    let evidence = judge.evidence;
    let starts = evidence.startups.iter().filter_map(|it| {
        let thread = evidence.leader(it.main_thread.filter(|&id| is_chosen(id))?)?;
        Some((it, format!("the {}", it.title()), thread, it.start..it.start + it.ns))
    });
    let jobs = starts.clone().map(|(it, name, thread, time)| Occurrence {
        name,
        ns: it.ns,
        has_ended: true,
        gpu_ns: None,
        stretches: vec![(thread, time)],
    });
    let mut all = of_jobs(judge, "startups", jobs);
    for series in &mut all {
        let (own_name, count) = (series.name.clone(), series.lived_ns.len());
        for (sample, (it, _, _, time)) in
            starts.clone().filter(|it| it.1 == own_name).take(count).enumerate()
        {
            for phase in phases(judge, it, &time).into_iter().flatten() {
                series.add(Part::Phase(phase.name), sample, phase.ns as f64);
            }
        }
    }
    all
}
