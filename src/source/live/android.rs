//! Android's own programs, through which its properties are read and set.
//!
//! The phone's binary is built for plain Linux, so it has no property library to call and learns
//! only as it runs that it is on Android. No shell is involved, so arguments stay text.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::bounded;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// This is shorter than the time that we have for cleaning up after a signal.
const TIME_LIMIT: Duration = Duration::from_secs(8);

pub fn is_android() -> bool {
    static HAS_PROPERTIES: LazyLock<bool> = LazyLock::new(|| find("getprop").is_some());
    *HAS_PROPERTIES
}

/// Finds a program. Android's own folder is searched first, since `PATH` may be unset or may be
/// that of a terminal app.
fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [PathBuf::from("/system/bin")].into_iter().chain(env::split_paths(&path));
    folders.map(|folder| folder.join(program)).find(|file| file.is_absolute() && file.is_file())
}

/// Empty if it is not set.
pub fn property(name: &str) -> Result<String> {
    let printed = run("getprop", &[name])?.out;
    Ok(printed.strip_suffix('\n').unwrap_or(&printed).into())
}

pub fn set_property(name: &str, value: &str) -> Result<()> {
    run("setprop", &[name, value]).map(drop)
}

/// What a program that succeeded has printed.
pub struct Printed {
    pub out: String,
    pub err: String,
}

pub fn run(program: &str, arguments: &[&str]) -> Result<Printed> {
    let Some(file) = find(program) else {
        bail!("there is no {program} in /system/bin or PATH; use an Android build that has it");
    };
    let mut command = Command::new(file);
    command.args(arguments);
    let output = output_within(command, TIME_LIMIT)
        .with_context(|| format!("cannot run {program}; run from `adb shell`"))?;
    let Some(Output { status, stdout, stderr }) = output else {
        bail!("{program} did not end in {} s; try again, or reboot", TIME_LIMIT.as_secs());
    };
    let [out, err] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let complaint = err.lines().next().unwrap_or("it gave no reason");
    ensure!(status.success(), "{program} failed ({status}): {complaint}; run from `adb shell`");
    Ok(Printed { out, err })
}

/// Runs a command. Returns `None` if it had to be killed for exceeding the time limit.
fn output_within(mut command: Command, limit: Duration) -> Result<Option<Output>> {
    // The child gets its own process group, so that a second Ctrl-C does not reach it in the middle
    // of the clean-up.
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.spawn()?;
    let group = Pid::from_raw(child.id() as i32);
    let (sender, ended) = bounded(1);
    thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    let Ok(output) = ended.recv_timeout(limit) else {
        let _ = killpg(group, Signal::SIGKILL);
        // Wait for the child to die, so that it changes nothing after we have read the properties.
        // A child that is stuck in the kernel is left behind.
        let _ = ended.recv_timeout(Duration::from_secs(1));
        return Ok(None);
    };
    Ok(Some(output?))
}
