//! Turns the signals that would kill us into an orderly end.

use std::io::{self, BufReader, Read};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, process, thread};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender, TryRecvError, unbounded};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use signal_hook::consts::{
    SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ,
};

use super::tell;
use crate::source::live::{Control, Request};
use crate::ui;

/// How long an orderly end may take before the output is taken to be stuck.
const GRACE: Duration = Duration::from_secs(10);
/// The third Ctrl-C ends the process at once. The second can't, because sudo forwards each Ctrl-C,
/// so that one press arrives twice.
const FORCING_INTERRUPT: u32 = 3;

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
        let mut fatal = vec![SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGXFSZ];
        if !is_under_nohup() {
            fatal.push(SIGHUP);
        }
        let caught = through_pipe(&fatal)?;
        let (running, ending) = unbounded();
        let control = self.control.clone();
        thread::Builder::new()
            .name("tracetop-signal".into())
            .spawn(move || handle(caught, running, &control))?;
        self.ending = Some(ending.clone());
        Ok(ending)
    }

    /// Makes a signal stop this run. That includes a signal that has already arrived.
    pub fn stop_with(&self, control: Control) {
        let control = self.control.get_or_init(|| control);
        if let Some(ending) = &self.ending
            && ending.try_recv() == Err(TryRecvError::Disconnected)
        {
            control.send(Request::Stop);
        }
    }
}

/// signal-hook's own iterator would open a pair of sockets, and a service may be allowed none.
fn through_pipe(signals: &[i32]) -> Result<impl Iterator<Item = i32> + use<>> {
    let (reader, writer) = io::pipe()?;
    fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    let writer = Arc::new(writer);
    for &signal in signals {
        let writer = writer.clone();
        let pass_on = move || {
            let _ = nix::unistd::write(&*writer, &[signal as u8]);
        };
        // SAFETY: the handler makes one `write`, which is async-signal-safe, and can't block or panic.
        unsafe { signal_hook::low_level::register(signal, pass_on) }?;
    }
    Ok(BufReader::new(reader).bytes().map_while(Result::ok).map(i32::from))
}

/// The first signal closes `running` and stops the run. Each signal sets a time limit for stopping.
fn handle(
    signals: impl Iterator<Item = i32>,
    running: Sender<()>,
    control: &Arc<OnceLock<Control>>,
) {
    let mut running = Some(running);
    let mut interrupts = 0;
    // SIGXFSZ is ignored, because the write that exceeds the file-size limit reports the error.
    for signal in signals.filter(|&signal| signal != SIGXFSZ) {
        if let Some(running) = running.take() {
            drop(running);
            if let Some(control) = control.get() {
                control.send(Request::Stop);
            }
        }
        if signal == SIGINT {
            interrupts += 1;
        }
        let is_forced = interrupts >= FORCING_INTERRUPT;
        let grace = if is_forced { Duration::ZERO } else { GRACE };
        // After a plain Ctrl-C, a pager may still be reading our output.
        let must_exit = is_forced || signal != SIGINT;
        let control = control.clone();
        thread::spawn(move || {
            thread::sleep(grace);
            if let Some(control) = control.get() {
                control.abandon();
            }
            if must_exit {
                exit_now();
            }
        });
    }
}

fn exit_now() -> ! {
    ui::restore_modes();
    // Standard error may be stuck too.
    thread::spawn(|| tell("stopped before the end, as the output is stuck or slow"));
    thread::sleep(Duration::from_millis(200));
    process::exit(1)
}

/// Whether we were started with SIGHUP ignored.
fn is_under_nohup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap_or_default();
    let ignored = u64::from_str_radix(field.trim(), 16).unwrap_or(0);
    ignored & (1 << (SIGHUP - 1)) != 0
}
