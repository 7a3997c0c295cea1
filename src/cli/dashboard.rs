//! `tracetop [SOURCE]` and `tracetop demo`.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::args::{DashboardArgs, InputArgs, ScreenArgs};
use super::input::{Extras, Input, Source};
use super::range::Wanted;
use super::reading::Reading;
use super::signals::Signals;
use super::{diff, report, tell, writing};
use crate::diff::DEFAULT_LEAST_CHANGE;
use crate::event::{Progress, read_while};
use crate::model::Window;
use crate::session::Session;
use crate::source::file::{self, Saved};
use crate::source::live::Evidence;
use crate::ui;
use crate::why::Question;

/// With no terminal, a live run must end by itself.
const DURATION_WITHOUT_SCREEN: Duration = Duration::from_secs(2);

static DEMO: &[u8] = include_bytes!("demo.pftrace");
const DEMO_NOTICE: &str =
    "recorded on an emulated machine; vendor events and heap come from test code";

pub fn run(args: &DashboardArgs) -> Result<()> {
    let input = &args.input;
    let extras = Extras { baseline: args.baseline.as_deref(), ..Extras::default() };
    if !has_screen() || !input.live.command.is_empty() {
        let is_endless = input.source.is_none() && input.live.command.is_empty();
        let duration = input.duration.or(is_endless.then_some(DURATION_WITHOUT_SCREEN));
        let reading = Reading::open(&InputArgs { duration, ..input.clone() }, extras)?;
        return report::print(reading, report::Style::default(), &input.pids);
    }
    let mut signals = Signals::default();
    let flight_bytes = args.flight.flight_size as usize;
    let Input { source, wanted } = Input::open(
        input,
        Extras { evidence: Evidence::Alongside, has_screen: true, takes_rows: true, ..extras },
        &mut signals,
    )?;
    // Two heap dumps are compared in the Heap view.
    let comparison = match (&args.baseline, &input.source, &source) {
        (Some(before), Some(after), Source::Saved(saved))
            if saved.duration > 0 || saved.heaps.is_empty() =>
        {
            let question = if input.pids.is_empty() {
                Question::Anyone
            } else {
                Question::Processes(input.pids.clone())
            };
            Some(Arc::new(diff::compare([before, after], &question, DEFAULT_LEAST_CHANGE)?))
        }
        _ => None,
    };
    let is_file = matches!(source, Source::Saved(_));
    let session = match (source, wanted) {
        (Source::Saved(saved), None) => Session::open(saved)?,
        (Source::Saved(saved), Some(wanted)) => play_range(saved, &wanted)?,
        (Source::Arriving(..), Some(_)) => {
            bail!("the dashboard takes --from and --to only for a file; save the pipe to one first")
        }
        (Source::Arriving(feed, Some(control)), _) => Session::live(feed, control, flight_bytes)?,
        (Source::Arriving(feed, None), _) => Session::stream(feed, flight_bytes)?,
    };
    let name = input.source.as_ref().and_then(|path| path.file_name()).filter(|name| *name != "-");
    let source = name.map(|name| name.to_string_lossy().into());
    let window = if is_file && session.hit().is_none() { Window::All } else { Window::default() };
    let labels =
        ui::Labels { source, notice: None, chosen: input.pids.clone(), comparison, window };
    show(session, &args.screen, labels, signals)
}

fn play_range(saved: Saved, wanted: &Wanted) -> Result<Session> {
    // The file's length is known only roughly until it has been read.
    if wanted.offset_ns() >= saved.duration / 10 * 9 {
        let mut reached = 0;
        read_while(&mut *saved.replay.fork(), |batch| {
            reached = reached.max(batch.until);
            reached <= wanted.range.start
        });
        wanted.check_start(reached)?;
    }
    let mut session = Session::play(saved)?;
    session.mark(wanted.range.clone())?;
    Ok(session)
}

pub fn demo(screen: &ScreenArgs) -> Result<()> {
    let saved = file::from_bytes(Arc::new(DEMO), &Progress::default())?;
    if !has_screen() {
        tell(&format!("a demo recording, {DEMO_NOTICE}"));
        return report::print(
            Reading::of(
                Input { source: Source::Saved(saved), wanted: None },
                &InputArgs::default(),
            )?,
            report::Style::default(),
            &[],
        );
    }
    let mut session = Session::play(saved)?;
    // Play far enough into the trace for the first screen to be full, and to show the stall.
    session.update(Duration::from_secs(14));
    let labels = ui::Labels {
        source: Some("demo recording".into()),
        notice: Some(DEMO_NOTICE.into()),
        ..ui::Labels::default()
    };
    show(session, screen, labels, Signals::default())
}

fn has_screen() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

fn show(
    session: Session,
    screen: &ScreenArgs,
    labels: ui::Labels,
    mut signals: Signals,
) -> Result<()> {
    let options = ui::Options { ascii: screen.ascii, mouse: !screen.no_mouse, labels };
    let recordings = ui::run(session, options, &signals.catch()?)?;
    // Every recording is mentioned, even after one that failed.
    let outcomes: Vec<_> = recordings.iter().map(writing::conclude).collect();
    outcomes.into_iter().collect()
}
