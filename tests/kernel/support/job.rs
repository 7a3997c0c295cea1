//! Running programs, from command lines as a user would type them.

use std::fs::File;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::{Report, eventually, read, wait_until};

pub struct Job {
    child: Child,
    out: NamedTempFile,
    err: NamedTempFile,
}

#[derive(Debug)]
pub struct Ended {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Job {
    fn spawn(script: &str, stdout: Option<Stdio>) -> Self {
        let [out, err] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let to = |file: &NamedTempFile| Stdio::from(File::create(file).unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdin(Stdio::piped());
        command.stdout(stdout.unwrap_or_else(|| to(&out))).stderr(to(&err));
        Self { child: command.spawn().unwrap(), out, err }
    }

    /// One program, which takes the shell's place.
    pub fn start(command: &str) -> Self {
        Self::spawn(&format!("exec {command}"), None)
    }

    /// Returns once tracing is on. It stays on until `finish`.
    #[track_caller]
    pub fn trace(command: &str) -> Self {
        Self::begin_trace(command, None).when_ready()
    }

    pub fn begin_trace(command: &str, stdout: Option<Stdio>) -> Self {
        Self::spawn(&format!("exec {command} -- workload wait"), stdout)
    }

    #[track_caller]
    pub fn when_ready(mut self) -> Self {
        self.wait_for("ready");
        self
    }

    /// Waits for it to print this, on either stream.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        let said = |job: &Self| read(&job.out) + &read(&job.err);
        eventually(|| said(self).contains(text) || !self.is_running());
        super::assert_has(&said(self), text);
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Stops every thread, and runs `work` before they go on.
    pub fn while_stopped(&self, work: impl FnOnce()) {
        self.signal(Signal::SIGSTOP);
        let threads = format!("/proc/{}/task", self.pid());
        let is_stopped = |tid: &String| read(format!("{threads}/{tid}/stat")).contains(") T ");
        wait_until("it stops", || super::names_in(&threads).iter().all(is_stopped));
        work();
        self.signal(Signal::SIGCONT);
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(mut self) -> Ended {
        assert!(eventually(|| !self.is_running()), "it does not end: {}", read(&self.err));
        let code = self.child.wait().unwrap().code();
        Ended { code, out: read(&self.out), err: read(&self.err) }
    }

    /// Closes its standard input, which ends a workload, and waits.
    #[track_caller]
    pub fn finish(mut self) -> Ended {
        self.child.stdin = None;
        self.wait()
    }

    #[track_caller]
    pub fn end_with(self, signal: Signal) -> Ended {
        self.signal(signal);
        self.wait()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.err);
        self
    }

    #[track_caller]
    pub fn failed_saying(&self, text: &str) {
        assert_eq!(self.code, Some(1), "{self:?}");
        super::assert_has(&self.err, text);
    }

    #[track_caller]
    pub fn report(self) -> Report {
        Report(serde_json::from_str(&self.succeeded().out).unwrap())
    }
}

#[track_caller]
pub fn run(script: &str) -> Ended {
    Job::spawn(script, None).finish()
}

/// The output of a script that must succeed.
#[track_caller]
pub fn sh(script: &str) -> String {
    run(script).succeeded().out
}
