//! Turns the signals that would kill us into an orderly end.

use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, process, thread};

use anyhow::Result;
use crossbeam_channel::{Receiver, unbounded};
use signal_hook::consts::{
    SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ,
};

use super::tell;
use crate::source::live::{Control, Request};
use crate::ui;

/// How long an orderly end may take before the output is taken to be stuck.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Signals {
    control: Arc<OnceLock<Control>>,
    /// Disconnects at the first signal.
    ending: Option<Receiver<()>>,
}

impl Signals {
    /// Returns a channel that closes when it is time to end.
    pub fn catch(&mut self) -> Result<Receiver<()>> {
        if let Some(ending) = &self.ending {
            return Ok(ending.clone());
        }
        let fatal = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGXFSZ];
        let mut caught = signal_hook::iterator::Signals::new(
            fatal.into_iter().chain((!is_under_nohup()).then_some(SIGHUP)),
        )?;
        let ((running, ending), control) = (unbounded(), self.control.clone());
        thread::Builder::new().name("tracetop-signal".into()).spawn(move || {
            // A file-size limit is reported by the write that meets it.
            let signals = caught.forever().filter(|&signal| signal != SIGXFSZ);
            let (mut running, mut interrupts) = (Some(running), 0);
            for signal in signals {
                if running.take().is_some() {
                    control.get().inspect(|control| control.send(Request::Stop));
                }
                // Not at the second, since sudo passes Ctrl-C on once more.
                interrupts += u32::from(signal == SIGINT);
                let grace = if interrupts >= 3 { Duration::ZERO } else { GRACE };
                // After Ctrl-C, a pager may still be reading.
                let (exit, control) = (signal != SIGINT || interrupts >= 3, control.clone());
                thread::spawn(move || {
                    thread::sleep(grace);
                    give_up(&control, exit);
                });
            }
        })?;
        Ok(self.ending.insert(ending).clone())
    }

    pub fn stop_with(&self, control: Control) {
        let control = self.control.get_or_init(|| control);
        if self
            .ending
            .as_ref()
            .is_some_and(|ending| ending.try_recv().is_err_and(|end| end.is_disconnected()))
        {
            control.send(Request::Stop);
        }
    }
}

fn give_up(control: &OnceLock<Control>, exit: bool) {
    control.get().inspect(|control| control.abandon());
    if exit {
        ui::restore_modes();
        // Standard error may be stuck too.
        thread::spawn(|| tell("stopped before the end, as the output is stuck or slow"));
        thread::sleep(Duration::from_millis(200));
        process::exit(1);
    }
}

fn is_under_nohup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & 1 << (SIGHUP - 1) != 0)
}
