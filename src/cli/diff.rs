//! `tracetop diff`.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};

use super::args::DiffArgs;
use super::near_matches::suggestion;
use super::tell;
use crate::diff::{self, Comparison, DEFAULT_LEAST_CHANGE, Run};
use crate::event::Progress;
use crate::event::text::printable;
use crate::parallel;
use crate::report::{change_warnings, change_words, write_changes_json, write_changes_text};
use crate::source::file;
use crate::why::{NoMatch, Question};

const GOT_WORSE: u8 = 3;

pub fn run(args: &DiffArgs) -> Result<ExitCode> {
    let processes = args.pids.clone();
    let question = match (args.marker.clone(), args.cgroup.clone()) {
        _ if args.frames => Question::Frames(processes),
        _ if args.starts => Question::Startups(processes),
        (Some(name), _) => Question::Marker { name, processes },
        (_, Some(glob)) => Question::Cgroup(glob),
        _ if processes.is_empty() => Question::Anyone,
        _ => Question::Processes(processes),
    };
    let least_change = args.fail_above.unwrap_or(DEFAULT_LEAST_CHANGE).min(DEFAULT_LEAST_CHANGE);
    let comparison = compare([&args.before, &args.after], &question, least_change)?;
    let printed = print(&comparison, args.json, args.all);
    // A gate must fail even if its output goes to a pipe that has been closed.
    let Some(worse) = args.fail_above.and_then(|most| comparison.worse_by(most)) else {
        return printed.map(|()| ExitCode::SUCCESS);
    };
    tell(&format!("worse than --fail-above allows: {}", printable(&change_words(worse))));
    Ok(GOT_WORSE.into())
}

pub fn print(comparison: &Comparison, json: bool, shows_all: bool) -> Result<()> {
    let (mut out, warnings) = (BufWriter::new(io::stdout().lock()), change_warnings(comparison));
    match json {
        true => write_changes_json(&mut out, comparison, &warnings)?,
        false => write_changes_text(&mut out, comparison, shows_all)?,
    }
    out.flush()?;
    warnings.iter().for_each(|warning| tell(warning));
    Ok(())
}

/// Reads the two sides at once.
pub fn compare(paths: [&Path; 2], question: &Question, least_change: f64) -> Result<Comparison> {
    let (before, after) = parallel::join(|| read(paths[0], question), || read(paths[1], question));
    let runs = [before?, after?];
    let Ok(mut comparison) = diff::compare(&runs[0], &runs[1], least_change) else {
        bail!(
            "{} and {} have no program, marker, mapping or class in common; give two runs of the same thing, and see what each holds with `tracetop report`",
            paths[0].display(),
            paths[1].display()
        );
    };
    for (path, run) in paths.iter().zip(&runs) {
        comparison
            .warnings
            .extend(run.notices.iter().map(|notice| format!("{}: {notice}", path.display())));
    }
    Ok(comparison)
}

fn read(path: &Path, question: &Question) -> Result<Run> {
    Run::read(file::open(path, &Progress::default())?, question).map_err(
        |NoMatch { what, wanted, names }| {
            let fix = suggestion(&wanted, names.iter().map(String::as_str));
            let fix = fix.unwrap_or_else(|| {
                "`tracetop report` lists the processes, cgroups and markers".into()
            });
            anyhow!("{} has no {what}; {fix}", path.display())
        },
    )
}
