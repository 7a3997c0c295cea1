//! Opens what the arguments name, and arranges for a live run to end.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::args::InputArgs;
use super::meter::with_meter;
use super::range::Wanted;
use super::signals::Signals;
use super::tell;
use crate::event::heap::HeapDump;
use crate::event::{Feed, Progress};
use crate::source::Filter;
use crate::source::file::{self, Piped, Saved};
use crate::source::live::{Control, Evidence, Live, Options, Request, is_android};
use crate::track;

pub struct Input {
    pub source: Source,
    pub wanted: Option<Wanted>,
}

pub enum Source {
    Saved(Saved),
    /// A source that is still arriving: from a pipe, or from this machine, in which case it has a
    /// `Control`.
    Arriving(Box<dyn Feed>, Option<Control>),
}

/// What only some commands want of their input.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// An earlier heap dump.
    pub baseline: Option<&'a Path>,
    pub evidence: Evidence,
    /// A glob for the cgroups whose threads are in question.
    pub cgroup: Option<&'a str>,
    pub has_screen: bool,
    pub spare_processes: bool,
    pub is_only_recorded: bool,
    pub takes_rows: bool,
}

impl Input {
    pub fn open(args: &InputArgs, extras: Extras, signals: &mut Signals) -> Result<Self> {
        let Extras {
            baseline,
            evidence,
            cgroup,
            has_screen,
            spare_processes,
            is_only_recorded,
            takes_rows,
        } = extras;
        let Some(path) = &args.source else {
            let options = Options {
                evidence,
                cgroup: cgroup.map(String::from),
                has_screen,
                spare_processes,
                is_only_recorded,
                takes_rows,
                ..options(args)
            };
            return Self::live(&options, args.duration, signals);
        };
        let has_range = Wanted::is_given(args);
        // With a range, `--duration` is the length of the range.
        let mut filter = Filter::new(args.duration.filter(|_| !has_range), &args.events, args.hz);
        if let Some(text) = &args.filter {
            let condition = text
                .parse()
                .map_err(|cause| anyhow!("cannot read the filter `{text}`: {cause}"))?;
            filter = filter.meeting(condition);
        }
        let mut wanted = None;
        let source = match with_meter("loading", |progress| read(path, progress))? {
            Piped::Whole(mut saved) => {
                if let Some(path) = baseline.filter(|_| !has_screen || !saved.heaps.is_empty()) {
                    saved.heaps.insert(0, last_heap(path, saved.heaps.first())?);
                }
                if has_range {
                    wanted = Some(Wanted::find(args, saved.replay.fork())?.0);
                }
                Source::Saved(Saved { replay: Box::new(filter.of(saved.replay)), ..saved })
            }
            Piped::Arriving(mut feed) => {
                signals.catch()?;
                if has_range {
                    let (found, rewound) = Wanted::find(args, feed)?;
                    (wanted, feed) = (Some(found), rewound);
                }
                Source::Arriving(Box::new(filter.of(feed)), None)
            }
        };
        Ok(Self { source, wanted })
    }

    pub fn live(
        options: &Options,
        duration: Option<Duration>,
        signals: &mut Signals,
    ) -> Result<Self> {
        // From here on, a signal must wait for the clean-up.
        signals.catch()?;
        let live = Live::start(options)?;
        let control = live.control.clone();
        signals.stop_with(control.clone());
        if let Some(duration) = duration {
            stop_after(duration, control.clone());
        }
        Ok(Self { source: Source::Arriving(Box::new(live), Some(control)), wanted: None })
    }
}

pub fn options(args: &InputArgs) -> Options {
    let live = &args.live;
    Options {
        tracefs: live.tracefs.clone(),
        top_level: live.top_level,
        categories: live.categories.clone(),
        apps: live.apps.clone(),
        no_trace: live.no_trace,
        groups: track::event_groups(),
        events: args.events.clone(),
        filter: args.filter.clone(),
        only: live.only,
        faults: live.faults,
        interrupts: live.interrupts,
        sockets: live.sockets,
        buffer_kb: live.buffer_kb,
        pids: args.pids.clone(),
        cmdlines: args.cmdlines,
        no_sampling: live.no_sampling,
        has_command: !live.command.is_empty(),
        tell: Some(tell),
        ..Options::default()
    }
}

/// The flag that a live run lacks to see apps' markers, if any.
pub fn flag_for_app_markers(args: &InputArgs) -> Option<&'static str> {
    let flag = if is_android() { "--atrace or --app" } else { "--top-level" };
    (!options(args).needs_top_level()).then_some(flag)
}

fn read(path: &Path, progress: &Progress) -> Result<Piped> {
    ensure!(
        path != Path::new("demo") || path.exists(),
        "there is no file named demo; `tracetop demo` plays the built-in recording, which is src/cli/demo.pftrace in tracetop's source"
    );
    if path != Path::new("-") {
        return file::open(path, progress).map(Piped::Whole);
    }
    ensure!(
        !io::stdin().is_terminal(),
        "standard input is a terminal; pipe a trace in, or name a file"
    );
    file::read_pipe(File::from(io::stdin().as_fd().try_clone_to_owned()?), progress)
}

fn last_heap(path: &Path, later: Option<&Arc<HeapDump>>) -> Result<Arc<HeapDump>> {
    let mut heaps = with_meter("loading", |progress| file::open(path, progress))?.heaps;
    let (Some(mut dump), Some(later)) = (heaps.pop(), later) else {
        bail!(
            "--baseline compares heap dumps, and {} or the SOURCE has none; for traces, run `tracetop diff`",
            path.display()
        );
    };
    // By giving a baseline, the user says that both dumps are of the same program, even if their
    // pids differ.
    Arc::make_mut(&mut dump).pid = later.pid;
    Ok(dump)
}

fn stop_after(duration: Duration, control: Control) {
    thread::spawn(move || {
        thread::sleep(duration);
        control.send(Request::Stop);
    });
}
