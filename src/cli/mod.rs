//! Arguments, and one file a command that wires the rest together.

mod args;
mod dashboard;
mod diff;
mod doctor;
mod events;
mod evidence;
mod incident_line;
mod incidents;
mod input;
mod manual;
mod meter;
mod metrics;
mod metrics_file;
mod near_matches;
mod profile;
mod range;
mod reading;
mod record;
mod report;
mod series;
mod signals;
mod trigger_advice;
mod why;
mod workload;
mod writing;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use self::args::{Cli, Command};
use crate::event::text::printable;
use crate::source::file;

pub fn run() -> ExitCode {
    let is_closed_pipe = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    };
    match dispatch(Cli::parse()).and_then(|code| file::ensure_unchanged().map(|()| code)) {
        Ok(code) => code,
        Err(error) if !is_closed_pipe(&error) => {
            tell(&format!("{error:#}"));
            ExitCode::FAILURE
        }
        Err(_) => workload::exit_code(),
    }
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    match cli.command {
        None => dashboard::run(&cli.dashboard),
        Some(Command::Demo(screen)) => dashboard::demo(&screen),
        Some(Command::Why(args)) => why::run(&args),
        Some(Command::Diff(args)) => return diff::run(&args),
        Some(Command::Profile(args)) => profile::run(&args),
        Some(Command::Report(args)) => report::run(&args),
        Some(Command::Events(args)) => events::run(&args),
        Some(Command::Record(args)) => record::run(&args),
        Some(Command::Metrics(args)) => metrics::run(&args),
        Some(Command::Doctor(args)) => doctor::run(&args),
        Some(Command::Completions { shell }) => manual::completions(shell),
        Some(Command::Man) => manual::man_page(),
    }?;
    Ok(workload::exit_code())
}

/// Writes one line to standard error, and ignores a failure because standard error may be closed.
fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "{}tracetop: {}", meter::erase(), printable(text));
}
