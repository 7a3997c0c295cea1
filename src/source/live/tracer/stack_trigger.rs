//! Has the kernel take stacks, and trace the futex calls that go with them.

use std::fs::{self, OpenOptions};
use std::time::Duration;
use std::{mem, thread};

use anyhow::{Context, Result, ensure};

use super::Tracer;
use crate::source::live::focus::{Allowed, Focus};
use crate::source::live::stacks::{FUTEX_EVENT, FUTEX_EXIT_EVENT, STACKS_IN_ONE_ARMING};
use crate::source::live::top_level::TopLevel;
use crate::source::proc::Uname;

const TRIGGER: &str = "events/sched/sched_switch/trigger";

/// Until commit ce33c845b030 in Linux 5.17, an instance's trigger wrote its stacks to the top-level
/// buffer. Many older kernels have been given that fix, and their versions do not say which.
pub fn may_misdirect_stacks() -> bool {
    !Uname::read().is_at_least(5, 17)
}

impl Tracer {
    /// Finds out whether stacks can be taken, and leaves a notice if not. Tracing must not have started.
    pub fn prepare_stacks(&mut self, has_names: bool) {
        if self.is_top_level() {
            return;
        }
        match self.check_stacks(has_names) {
            Ok(()) => self.can_take_stacks = true,
            Err(cause) => self.notices.push(format!("no kernel stacks are taken: {cause:#}")),
        }
    }

    fn check_stacks(&mut self, has_names: bool) -> Result<()> {
        ensure!(has_names, "/proc/kallsyms hides its addresses; `tracetop doctor` has the fix");
        self.load_format("ftrace/kernel_stack")?;
        if may_misdirect_stacks() {
            let has_arrived = TopLevel::while_stopped(&self.top.clone(), || self.try_one_stack())
                .context("a kernel before Linux 5.17 may write them to the top-level buffer")??;
            ensure!(has_arrived, "this kernel would write them to the top-level buffer; update it");
        }
        Ok(())
    }

    /// Returns whether the stack came to our own buffer, which is left empty.
    fn try_one_stack(&mut self) -> Result<bool> {
        const MOST_SLEEPS: usize = 100;
        self.set("tracing_on", "1")?;
        let armed = self.set(TRIGGER, "stacktrace:1");
        // Our own sleep causes a context switch, so the first sleep nearly always fires the
        // trigger.
        for _ in 0..MOST_SLEEPS {
            thread::sleep(Duration::from_millis(1));
            if !self.files.read(TRIGGER).is_some_and(|text| text.contains("count=1")) {
                break;
            }
        }
        self.set("tracing_on", "0")?;
        armed?;
        self.set(TRIGGER, "!stacktrace")?;
        let trace = self.files.path("trace");
        let has_arrived = memchr::memmem::find(&fs::read(&trace)?, b"<stack trace>").is_some();
        OpenOptions::new().write(true).truncate(true).open(trace)?;
        Ok(has_arrived)
    }

    /// Has the kernel take a stack at each uninterruptible wait, and at each sleep of the threads in
    /// focus. A trigger can't be changed, so there is a moment without one. Where there can be no
    /// stacks, the futex calls are still traced, as they need no names.
    pub fn take_stacks(&mut self, focus: &Focus) -> Result<()> {
        ensure!(!self.is_top_level(), "stacks need root and a buffer of our own");
        // A failure is ignored. Without the futex's value, a lock is still found whenever its
        // holder was busy.
        let _ = self.trace_futexes(focus);
        if mem::take(&mut self.has_trigger) {
            self.set(TRIGGER, "!stacktrace")?;
        }
        if self.can_take_stacks && focus.allowed != Allowed::None {
            let sleeps = focus.filter("prev_pid").map(|it| format!("||(prev_state&1&&({it}))"));
            let waits = format!("prev_state&2{}", sleeps.unwrap_or_default());
            self.set(TRIGGER, &format!("stacktrace:{STACKS_IN_ONE_ARMING} if {waits}"))?;
            self.has_trigger = true;
        }
        Ok(())
    }

    /// Traces the futex calls of the threads in focus. These events are not listed as enabled,
    /// since the reader consumes them.
    fn trace_futexes(&mut self, focus: &Focus) -> Result<()> {
        let filter = focus.filter("common_pid");
        // The exit event is enabled first, so that every call whose entry is traced also has its
        // exit traced.
        let events = match self.can_take_stacks {
            true => &[FUTEX_EVENT][..],
            false => &[FUTEX_EXIT_EVENT, FUTEX_EVENT],
        };
        let is_on = self.switches.on.contains(FUTEX_EVENT);
        if events.iter().any(|&it| self.chosen.contains(it)) || (filter.is_none() && !is_on) {
            return Ok(());
        }
        for event in events {
            if let Some(filter) = &filter {
                self.load_format(event)?;
                self.set_filter(event, filter)?;
            }
            self.switch(event, filter.is_some())?;
        }
        Ok(())
    }
}
