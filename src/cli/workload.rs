//! The COMMAND that is run while tracing.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::OnceLock;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use crossbeam_channel::bounded;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::tell;
use crate::source::live::{Control, Request, protection};

/// The command that is run during the trace. When the command exits, the trace stops. If the trace
/// stops first, the command is asked to end.
pub struct Workload {
    pub pid: Pid,
    waiter: Option<JoinHandle<()>>,
    passes_on_status: bool,
}

/// The command's exit status, if `--exit-status` asked for it.
static STATUS: OnceLock<ExitStatus> = OnceLock::new();

/// The exit code for a run in which tracetop itself succeeded. As in a shell, a command that a
/// signal killed gives 128 plus the signal's number.
pub fn exit_code() -> ExitCode {
    let code =
        STATUS.get().and_then(|status| status.code().or_else(|| Some(128 + status.signal()?)));
    ExitCode::from(code.unwrap_or(0) as u8)
}

impl Workload {
    pub fn start(
        program: &OsStr,
        arguments: &[OsString],
        control: Control,
        passes_on_status: bool,
    ) -> Result<Self> {
        let mut command = Command::new(program);
        // Standard output is for our own results.
        command.args(arguments).stdout(io::stderr());
        protection::withhold_from(&mut command);
        let (sender, started) = bounded(1);
        // The command inherits its sampling from this thread, which does nothing else that would be sampled.
        let waiter = thread::spawn(move || {
            control.watch_own_children();
            let child = command.spawn();
            let Ok(mut child) = child.map_err(|cause| sender.send(Err(cause))) else { return };
            let _ = sender.send(Ok(Pid::from_raw(child.id() as i32)));
            if let Ok(status) = child.wait() {
                tell_if_failed(status);
                if passes_on_status {
                    STATUS.get_or_init(|| status);
                }
            }
            control.send(Request::Stop);
        });
        let pid = started.recv()?.with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self { pid, waiter: Some(waiter), passes_on_status })
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        let Some(waiter) = self.waiter.take() else { return };
        if !waiter.is_finished() {
            let _ = kill(self.pid, Signal::SIGTERM);
        }
        if self.passes_on_status {
            let _ = waiter.join();
        }
    }
}

fn tell_if_failed(status: ExitStatus) {
    // These come from the user's Ctrl-C, or from us.
    const EXPECTED_SIGNALS: [i32; 2] = [Signal::SIGINT as i32, Signal::SIGTERM as i32];
    if let Some(code @ 1..) = status.code() {
        tell(&format!("the command exited with status {code}"));
    } else if let Some(signal) = status.signal()
        && !EXPECTED_SIGNALS.contains(&signal)
    {
        tell(&format!("the command was killed by signal {signal}"));
    }
}
