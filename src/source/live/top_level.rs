//! Borrowing the top-level buffer, which everyone shares: only if it is free, and only until
//! someone else takes it.

use std::fs::{File, OpenOptions};

use anyhow::{Context, Result, bail};
use nix::fcntl::{Flock, FlockArg};

use super::journal::Journal;
use super::lock::retry;
use super::switches::read_switch;
use super::writes::PID_FILES;
use super::{Tracefs, access, catalogue};
use crate::event::EventGroup;
use crate::ftrace::tables;

const SIZE: &str = "buffer_size_kb";
const CLOCK: &str = "trace_clock";
/// Starts a journal entry that holds our own value of a setting, not the one to restore.
const OURS: &str = "ours:";

pub struct TopLevel {
    top: Tracefs,
    journal: Journal,
    _lock: Flock<File>,
}

impl TopLevel {
    pub fn borrow(top: &Tracefs, groups: &[&'static EventGroup]) -> Result<Self> {
        let mut borrowed = Self::lock(top)?;
        // A killed run may have left its settings, which would look like another tracer's.
        borrowed.give_back();
        check_free(top, groups)?;
        borrowed.set("tracing_on", "0")?;
        Ok(borrowed)
    }

    /// Runs `work` while nothing can be written to the buffer, and keeps what the buffer holds. Fails
    /// if that would stop someone's tracing.
    pub fn while_stopped<T>(top: &Tracefs, work: impl FnOnce() -> T) -> Result<T> {
        let is_running = || top.read("tracing_on").is_none_or(|on| on != "0");
        // If another tracetop holds the lock with the buffer stopped, it is most likely in this
        // function too and will soon be done. So the lock is retried.
        let lock = || Some(Self::lock(top)).filter(|locked| locked.is_ok() || is_running());
        let mut stopped = retry(lock).unwrap_or_else(|| Self::lock(top))?;
        if is_running() {
            check_free(top, &[])?;
            stopped.set("tracing_on", "0")?;
        }
        let result = work();
        stopped.restore(|_| true);
        stopped.journal.discard();
        Ok(result)
    }

    /// Puts back what a killed run changed.
    pub fn recover(top: &Tracefs) {
        if has_journal() {
            drop(Self::lock(top));
        }
    }

    fn lock(top: &Tracefs) -> Result<Self> {
        let path = top.path("tracing_on");
        let file = OpenOptions::new().write(true).open(&path);
        let file = file.with_context(|| {
            let fix = access::to_remount(top.root()).unwrap_or(access::more_rights().into());
            format!("no access to {}; {fix}", top.root().display())
        })?;
        let Ok(lock) = Flock::lock(file, FlockArg::LockExclusiveNonblock) else {
            bail!("another tracetop is using the top-level buffer; stop it first");
        };
        Ok(Self { top: top.clone(), journal: Journal::open("top-level"), _lock: lock })
    }

    /// Changes a setting, after noting how to put it back.
    pub fn set(&mut self, file: &str, value: &str) -> Result<()> {
        if self.journal.get(file).is_none() && self.top.can_write(file) {
            let old = self.current(file).with_context(|| format!("cannot read {file}"))?;
            self.journal.add(file, &old);
        }
        self.top.write(file, value)?;
        if [SIZE, CLOCK].contains(&file) || is_filter(file) {
            let ours = self.current(file).unwrap_or_default();
            self.journal.add(&format!("{OURS}{file}"), &ours);
        }
        Ok(())
    }

    /// Leaves the size as it is, and still notices if someone else sets it.
    pub fn keep_size(&mut self) {
        let ours = self.current(SIZE).unwrap_or_default();
        self.journal.add(&format!("{OURS}{SIZE}"), &ours);
    }

    /// For a phone whose shell may write `set_event` but not this event's own switch.
    pub fn set_by_name(&mut self, event: &str, on: bool) -> Result<()> {
        let name = event.replacen('/', ":", 1);
        if on && self.top.can_write("set_event") {
            self.journal.add("set_event", &format!("!{name}"));
        }
        let command = if on { name } else { format!("!{name}") };
        self.top.write("set_event", &command)
    }

    /// A setting, in the form that writing it takes.
    fn current(&self, file: &str) -> Option<String> {
        let text = self.top.read(file)?;
        Some(match file {
            CLOCK => tables::selected(&text)?.into(),
            // A buffer that has never been used can't be returned to that state, so the size that
            // it would grow to is restored instead.
            SIZE => self.top.promised_size_kb().unwrap_or(text),
            // A filter that is not set.
            _ if text == "none" => "0".into(),
            // A group's switch, when some of its events are on. Those are ours, and go off anyway.
            _ if text == "X" => "0".into(),
            // A star after an event's switch says that it also has a trigger.
            _ => text.trim_end_matches('*').into(),
        })
    }

    /// Returns whether another tracer has taken the buffer. Other tracers set the size and the
    /// clock as they start, and we set a size that nobody else picks.
    pub fn is_taken(&self) -> bool {
        [SIZE, CLOCK].iter().any(|file| self.was_changed(file))
    }

    /// Returns whether someone else has changed the setting since we set it.
    fn was_changed(&self, file: &str) -> bool {
        let ours = self.journal.get(&format!("{OURS}{file}"));
        ours.is_some_and(|ours| self.current(file).is_some_and(|now| now != ours))
    }

    /// Leaves the settings to their new owner, but removes our filters. Perfetto never resets
    /// filters, so ours would drop events from its trace.
    pub fn abandon(&mut self) {
        self.restore(|file| is_filter(file) && !self.was_changed(file));
        self.journal.discard();
    }

    fn give_back(&mut self) {
        if self.journal.entries.is_empty() || self.is_taken() {
            return self.abandon();
        }
        let _ = self.top.write("tracing_on", "0");
        // Opening it to truncate empties the buffer.
        let _ = OpenOptions::new().write(true).truncate(true).open(self.top.path("trace"));
        self.restore(|_| true);
        self.journal.discard();
    }

    /// Puts back the files that `is_due` picks, the latest change first.
    fn restore(&self, is_due: impl Fn(&str) -> bool) {
        for entry in self.journal.entries.iter().rev() {
            if !entry.key.starts_with(OURS) && is_due(&entry.key) {
                let _ = self.top.write(&entry.key, &entry.value);
            }
        }
    }
}

fn is_filter(file: &str) -> bool {
    file.ends_with("/filter")
}

impl Drop for TopLevel {
    fn drop(&mut self) {
        self.give_back();
    }
}

pub fn has_journal() -> bool {
    !Journal::open("top-level").entries.is_empty()
}

/// Fails, with the reason and the fix, if someone seems to be using the top-level buffer.
pub fn check_free(top: &Tracefs, groups: &[&'static EventGroup]) -> Result<()> {
    const BUSY: &str = "the top-level buffer is in use";
    let folder = top.root().display();
    if let Some(tracer) = top.read("current_tracer").filter(|tracer| tracer != "nop") {
        bail!(
            "{BUSY} by the {tracer} tracer; if nobody needs it, write `nop` to {folder}/current_tracer"
        );
    }
    if let Some(event) = enabled_event(top, groups) {
        bail!(
            "{BUSY}: {event} is on; wait for its tracer, or write 0 to {folder}/events/{event}/enable"
        );
    }
    let has_pids = |file: &&str| top.read(file).is_some_and(|pids| !pids.is_empty());
    if let Some(file) = PID_FILES.into_iter().find(has_pids) {
        bail!("{BUSY}: it is kept to some processes; wait, or run `echo > {folder}/{file}`");
    }
    let running = top.read("tracing_on").is_some_and(|on| on == "1");
    if running && top.clock().is_some_and(|clock| clock == "boot") {
        bail!(
            "{BUSY}: it is running on Perfetto's and atrace's clock; wait, or write 0 to {folder}/tracing_on"
        );
    }
    let has_entries = |&cpu: &u16| tables::stat(&top.stats(cpu), "entries").is_some_and(|n| n > 0);
    if !running && top.cpus().iter().any(has_entries) {
        bail!(
            "{BUSY}: it holds a stopped trace; save it, then empty it with `echo > {folder}/trace`"
        );
    }
    Ok(())
}

/// Some event that is on, if any is.
fn enabled_event(top: &Tracefs, groups: &[&'static EventGroup]) -> Option<String> {
    if let Some(list) = top.read("set_event") {
        return list.lines().next().map(|event| event.replacen(':', "/", 1));
    }
    // A phone logs each refusal, so only the folders that its shell may use are tried. Those hold
    // the first alternative of each of our own events, and the events that other tracers mostly
    // use.
    let entries = catalogue::defaults(groups).flat_map(|group| group.events);
    let mut folders: Vec<_> = entries.filter_map(|entry| entry.split('/').next()).collect();
    folders.extend(["binder", "block", "irq", "kmem", "filemap", "oom"]);
    folders.sort_unstable();
    folders.dedup();
    let is_on = |event: &String| read_switch(top, event) == Some(true);
    folders.into_iter().flat_map(|folder| top.events_in(folder)).find(is_on)
}
