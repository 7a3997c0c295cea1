//! The figures of where threads and jobs spent their time.

use super::figure::time_tables;
use super::figure::{Absence, Figure, Figures, Key, Need, Scale, Spread, mean};
use super::run::Run;
use crate::event::MILLISECOND;
use crate::why::{Cause, Part, Series};

const STATES: &str = "context switches and wakings";
const SLEEP_STACKS: &str = "kernel stacks of sleeps";
const BLOCKED_STACKS: &str = "kernel stacks";
const USER_STACKS: &str = "user stacks";
const SOCKETS: &str = "sockets";
const CPU_CULPRITS: &str = "who had the CPU";
const SLICES: &str = "slices";
const INTERRUPTS: &str = "timed interrupts";

/// What the whole run can show.
pub struct Reach {
    pub has_states: bool,
    pub has_stacks: bool,
    pub has_sockets: bool,
    pub has_interrupts: bool,
    pub has_slices: bool,
    /// Of one sample of threads' time.
    pub sample_ns: f64,
}

/// With `is_asked`, the question was about jobs, and they come before all else.
pub fn add(figures: &mut Figures, all: &[Series], reach: &Reach, is_asked: bool) {
    let of_run = [
        (STATES, reach.has_states),
        (BLOCKED_STACKS, reach.has_stacks),
        (SOCKETS, reach.has_sockets),
        (INTERRUPTS, reach.has_interrupts),
        (SLICES, reach.has_slices),
    ];
    figures.measured.extend(of_run.into_iter().filter(|it| it.1).map(|it| (it.0, String::new())));
    for series in all {
        let of_owner = [
            (Run::OWNER, true),
            (SLEEP_STACKS, series.has_sleep_stacks),
            (USER_STACKS, series.has_user_stacks),
            (CPU_CULPRITS, series.has_cpu_culprits),
        ];
        figures
            .measured
            .extend(of_owner.into_iter().filter(|it| it.1).map(|it| (it.0, owner_of(series))));
        for (part, samples) in &series.parts {
            let figure = match series.job {
                None => share_of_threads(series, part, samples, reach),
                Some(_) => time_of_jobs(series, part, samples, is_asked),
            };
            let figure = Figure {
                weight: figure.weight
                    * weight_of(part)
                    * if series.is_of_kernel { 0.2 } else { 1.0 },
                needs: needs_of(part, series),
                row_name: if series.job == Some("markers") {
                    &series.name
                } else {
                    &series.program
                }
                .clone(),
                detail: cause_of(part).and_then(|cause| series.details.get(&cause).cloned()),
                ..figure
            };
            figures.by_key.insert(key_of(part, series), figure);
        }
        figures.by_key.extend(match series.job {
            None => Some(presence_of_threads(series, reach)),
            Some(job) => longest_job(series, job),
        });
    }
}

/// A command and its threads have the same name.
fn owner_of(series: &Series) -> String {
    format!("{} {}", series.job.unwrap_or_default(), series.name)
}

/// A wait is a share of the threads' lives, or of the whole run if they were shorter. Running is a share of one CPU,
/// so that more threads doing the same show as more.
fn share_of_threads(series: &Series, part: &Part, samples: &[f64], reach: &Reach) -> Figure {
    let lived_ns = series.lived_ns.iter().sum::<u64>() as f64 / samples.len() as f64;
    let is_running = cause_of(part) == Some(Cause::Running);
    let whole_ns = if is_running { reach.sample_ns } else { lived_ns.max(reach.sample_ns) };
    let shares = Vec::from_iter(samples.iter().map(|ns| ns / whole_ns));
    let is_cost = matches!(part, Part::Cause(_));
    Figure {
        weight: 1.0,
        is_cost,
        ..Figure::new(mean(&shares), Scale::Share, Spread::Samples(shares))
    }
}

/// Returns the one figure that tells of threads which the other run lacks.
fn presence_of_threads(series: &Series, reach: &Reach) -> (Key, Figure) {
    let causes = series.parts.iter().filter(|(part, _)| matches!(part, Part::Cause(_)));
    let share =
        causes.map(|(part, samples)| share_of_threads(series, part, samples, reach).value).sum();
    let figure = Figure {
        weight: if series.is_of_kernel { 0.1 } else { 0.5 },
        absence: Absence::OnlyOwner,
        needs: vec![(STATES, String::new())],
        row_name: series.program.clone(),
        ..Figure::new(share, Scale::Share, Spread::Samples(Vec::new()))
    };
    (Key { table: "threads", owner: series.name.clone(), part: None, measure: "active" }, figure)
}

/// One freeze hardly moves the mean of many jobs. The longest varies much by chance, so it must differ greatly.
fn longest_job(series: &Series, job: &'static str) -> Option<(Key, Figure)> {
    let has_enough = |lengths: &&Vec<f64>| lengths.len() > 2 || series.unended_ns.is_some();
    series.parts.get(&Part::Whole).filter(has_enough).filter(|_| job != "commands")?;
    let ns = series.longest_ns as f64;
    let figure = Figure {
        weight: 1.0 / ns.max(1.0),
        least_difference: 250.0 * MILLISECOND as f64,
        least_change: 4.0,
        absence: Absence::Untold,
        row_name: series.program.clone(),
        ..Figure::new(ns, Scale::Time, Spread::Jobs(vec![ns]))
    };
    Some((Key { table: job, owner: series.name.clone(), part: None, measure: "max_ns" }, figure))
}

fn time_of_jobs(series: &Series, part: &Part, samples: &[f64], is_asked: bool) -> Figure {
    let whole_ns = series.parts.get(&Part::Whole).map_or(1.0, |lengths| mean(lengths)).max(1.0);
    let is_command = series.job == Some("commands");
    let figure = Figure::new(mean(samples), Scale::Time, Spread::Jobs(samples.to_vec()));
    Figure {
        weight: match (is_asked, is_command) {
            (true, _) => 10.0 / whole_ns,
            (_, true) => samples.len() as f64 / 1e10,
            _ => 1.0 / whole_ns,
        },
        // A script's many short commands are each too short to matter.
        least_difference: match (is_asked, is_command) {
            (true, _) => whole_ns / 50.0,
            (_, true) => 2e7,
            _ => figure.least_difference.max(whole_ns / 50.0),
        },
        least_unsure_difference: match part {
            _ if is_command => 2e8,
            Part::Whole => 0.0,
            _ => whole_ns / 10.0,
        },
        is_cost: *part == Part::Whole,
        absence: if *part == Part::Whole { Absence::NoOwner } else { Absence::Zero },
        ..figure
    }
}

fn cause_of(part: &Part) -> Option<Cause> {
    match part {
        Part::Cause(cause) | Part::Culprit(cause, _) | Part::Function(cause, _) => Some(*cause),
        Part::Whole | Part::Slice(_) | Part::Phase(_) => None,
    }
}

/// A whole comes before its parts. A thread that waits more runs less, and the wait is the news.
fn weight_of(part: &Part) -> f64 {
    let of_cause = if cause_of(part) == Some(Cause::Running) { 0.6 } else { 1.0 };
    of_cause
        * match part {
            Part::Whole => 2.0,
            Part::Cause(_) | Part::Slice(_) => 1.0,
            Part::Function(..) | Part::Phase(_) => 0.7,
            Part::Culprit(..) => 0.6,
        }
}

fn needs_of(part: &Part, series: &Series) -> Vec<Need> {
    let (of_run, of_owner): (&[_], &[_]) = match cause_of(part) {
        None if *part == Part::Whole && series.job == Some("commands") => (&[STATES], &[]),
        None => (&[SLICES], &[]),
        Some(Cause::Running | Cause::Cpu | Cause::Quota | Cause::Stopped) => (&[STATES], &[]),
        Some(Cause::Interrupt) => (&[STATES, INTERRUPTS], &[]),
        Some(Cause::Disk | Cause::Memory | Cause::Gpu | Cause::Unknown) => {
            (&[STATES, BLOCKED_STACKS], &[])
        }
        Some(Cause::Peer) => (&[STATES, SOCKETS], &[SLEEP_STACKS]),
        Some(Cause::Lock | Cause::Sleep | Cause::Idle) => (&[STATES], &[SLEEP_STACKS]),
        Some(Cause::Gc) => (&[STATES], &[SLEEP_STACKS, USER_STACKS]),
    };
    let of_part = match part {
        Part::Function(..) => Some(USER_STACKS),
        Part::Culprit(Cause::Cpu, _) => Some(CPU_CULPRITS),
        _ => None,
    };
    let of_job = (*part != Part::Whole).then_some(Run::OWNER);
    let of_owner =
        of_owner.iter().copied().chain(of_part).chain(of_job).map(|need| (need, owner_of(series)));
    of_run.iter().map(|need| (*need, String::new())).chain(of_owner).collect()
}

fn key_of(part: &Part, series: &Series) -> Key {
    let (table, name) = match part {
        Part::Whole => (series.job.unwrap_or_default(), None),
        Part::Cause(_) => (time_tables::CAUSES, None),
        Part::Culprit(_, name) => (time_tables::CULPRITS, Some(name.clone())),
        Part::Function(_, name) => (time_tables::FUNCTIONS, Some(name.clone())),
        Part::Slice(name) => (time_tables::SLICES, Some(name.clone())),
        Part::Phase(name) => (time_tables::PHASES, Some((*name).into())),
    };
    let measure =
        cause_of(part).map_or(if *part == Part::Whole { "duration_ns" } else { "ns" }, Cause::name);
    Key { table, owner: series.name.clone(), part: name, measure }
}
