//! `tracetop metrics`.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::args::{InputArgs, MetricsArgs};
use super::input::Extras;
use super::metrics_file::MetricsFile;
use super::reading::Reading;
use super::record::check_not_source;
use super::tell;
use crate::event::read_all;
use crate::model::{Model, Query, Settings, Wanted, Window};
use crate::report::{Metrics, Run};
use crate::source::live::Evidence;
use crate::source::proc::{WatchSign, is_in_pid_namespace, own_usage};
use crate::track::{Tasks, Thread};
use crate::why::WaitLog;

const DEFAULT_PERIOD: Duration = Duration::from_secs(15);
const DURATION_TO_PRINT: Duration = Duration::from_secs(2);

/// Batches arrive about once a second. A batch that is up to this much early counts as on time, so
/// that we don't wait for the next one.
const EARLY_BY: Duration = Duration::from_millis(300);

pub fn run(args: &MetricsArgs) -> Result<()> {
    let input = &args.input;
    check_not_source(input.source.as_deref(), &args.output)?;
    let mut file =
        (args.output != Path::new("-")).then(|| MetricsFile::claim(&args.output)).transpose()?;
    let needs_an_end = file.is_none() && input.source.is_none() && input.live.command.is_empty();
    let duration = input.duration.or(needs_an_end.then(|| args.every.unwrap_or(DURATION_TO_PRINT)));
    let extras = Extras {
        evidence: Evidence::Alongside,
        spare_processes: true,
        takes_rows: true,
        ..Extras::default()
    };
    let mut reading = Reading::open(&InputArgs { duration, ..input.clone() }, extras)?;
    let is_saved = reading.read_through().is_some();
    if reading.range().is_none() {
        reading.allow_rows();
    }
    reading.cut_to_range()?;

    let mut exporter = Exporter::new(args);
    let (mut written_at, mut has_failed) = (None::<Instant>, false);
    read_all(&mut reading, |batch| {
        for path in exporter.log.add(batch, &mut exporter.model) {
            exporter.metrics.forget_cgroup(&path);
        }
        let is_due = written_at.is_none_or(|at| at.elapsed() + EARLY_BY >= exporter.period);
        if let Some(file) = file.as_mut().filter(|_| is_due && !is_saved) {
            written_at = Some(Instant::now());
            // A failed write does not end the run. A full disk may be temporary, and ending the run
            // would lose the counters.
            let failure = file.replace(&exporter.text(true)).err();
            if let Some(cause) = failure.as_ref().filter(|_| !has_failed) {
                tell(&format!("{cause:#}; it is stale until a write succeeds"));
            }
            has_failed = failure.is_some();
        }
    });
    reading.check_range()?;
    drop(reading);
    let text = exporter.text(false);
    match file {
        Some(mut file) => file.replace(&text)?,
        None => io::stdout().write_all(text.as_bytes())?,
    }
    Ok(())
}

struct Exporter {
    model: Model,
    log: WaitLog,
    metrics: Metrics,
    period: Duration,
    /// `None` for a source that is not this machine.
    started: Option<Duration>,
}

impl Exporter {
    fn new(args: &MetricsArgs) -> Self {
        let model =
            Model::new(Settings { keep_ended: Settings::SCREEN.keep_ended, ..Settings::REPORT });
        Self {
            log: WaitLog::for_totals(&model),
            model,
            metrics: Metrics::new(args.max_cgroups.into()),
            period: args.every.unwrap_or(DEFAULT_PERIOD),
            started: args.input.source.is_none().then(since_epoch),
        }
    }

    fn text(&mut self, is_running: bool) -> String {
        self.log.judge(self.model.trackers());
        let query =
            Query { window: Window::All, cgroups: true, subjects: Wanted::All, ..Query::default() };
        let run = self.started.map(|started| {
            let (cpu_time, rss_kb) = own_usage();
            Run {
                started,
                now: since_epoch(),
                period: self.period,
                is_running,
                cpu_time,
                rss_kb,
                recorders_watching: recorders_watching(self.model.trackers().tasks()),
            }
        });
        self.metrics.text(&self.model.snapshot(&query), &self.log, run.as_ref())
    }
}

fn recorders_watching(tasks: &Tasks) -> Option<usize> {
    let has_its_name = |thread: &&Thread| thread.comm.bytes() == WatchSign::THREAD_NAME.as_bytes();
    let signs = tasks.threads().filter(has_its_name).filter(|thread| !tasks.has_ended(thread));
    (!is_in_pid_namespace()).then(|| signs.filter(|sign| WatchSign::is_up(sign.id.tid)).count())
}

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
