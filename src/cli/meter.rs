//! A line of progress on standard error, if that is a terminal and the job is long.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, bounded};

use crate::event::Progress;
use crate::event::text::printable;

const PERIOD: Duration = Duration::from_millis(400);

static IS_SHOWING: AtomicBool = AtomicBool::new(false);

/// Returns the text that erases the progress line, or nothing if the line is not showing.
pub fn erase() -> &'static str {
    if IS_SHOWING.swap(false, Relaxed) { "\r\x1b[K" } else { "" }
}

pub struct Meter {
    /// When the line is next drawn. `None` with no terminal.
    due: Option<Instant>,
}

impl Meter {
    pub fn new() -> Self {
        Self { due: io::stderr().is_terminal().then(|| Instant::now() + PERIOD) }
    }

    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if self.due.is_some_and(|due| Instant::now() >= due) {
            self.due = Some(Instant::now() + PERIOD);
            let _ = io::stderr().write_all(format!("{}{}", erase(), printable(&text())).as_bytes());
            IS_SHOWING.store(true, Relaxed);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let _ = io::stderr().write_all(erase().as_bytes());
    }
}

/// Runs a job that reports its progress as it goes.
pub fn with_meter<T>(verb: &str, job: impl FnOnce(&Progress) -> T) -> T {
    let progress = &Progress::default();
    let mut meter = Meter::new();
    thread::scope(|scope| {
        // Nothing is sent. The channel closes when the job is done.
        let (_running, ended) = bounded::<()>(0);
        if meter.due.is_some() {
            scope.spawn(move || {
                while ended.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                    // At 0% the job may be waiting for ssh, and the meter must not overwrite a
                    // password prompt.
                    if progress.percent() > 0 {
                        meter.show(|| format!("{verb}: {}%", progress.percent()));
                    }
                }
            });
        }
        job(progress)
    })
}
