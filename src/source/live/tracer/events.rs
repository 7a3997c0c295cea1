//! Switches one event on or off, filters it, and says which are on.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Buffer, Tracer, kind_of};
use crate::event::{PROBE_GROUP, SideEvent};
use crate::source::live::catalogue::{self, COUNTERS_EVENT, MARKER_EVENT};
use crate::source::live::stacks::{FUTEX_EVENT, FUTEX_EXIT_EVENT};
use crate::source::live::vendor::VendorSwitch;
use crate::source::live::{access, probes};

impl Tracer {
    pub(super) fn set_filter(&mut self, event: &str, filter: &str) -> Result<()> {
        let file = format!("events/{event}/filter");
        let Err(cause) = self.set(&file, filter) else {
            self.switches.note_filter(event, &self.files, &self.writes);
            return Ok(());
        };
        // The file now holds the kernel's complaint, until it is reset.
        let complaint = self.files.read(&file).unwrap_or_default();
        let _ = self.set(&file, "0");
        match complaint.lines().find_map(|line| line.strip_prefix("parse_error: ")) {
            Some(reason) => bail!(
                "the kernel rejects the filter `{filter}` for {event}: {reason}; its fields are in {}",
                self.files.path(&format!("events/{event}/format")).display()
            ),
            None => Err(cause),
        }
    }

    pub fn is_on(&self, event: &str) -> bool {
        self.switches.is_seen(event)
    }

    pub fn events_on(&self) -> &BTreeSet<String> {
        &self.switches.on
    }

    pub fn enable(&mut self, event: &str) -> Result<()> {
        self.load_format(event)?;
        self.switch(event, true)?;
        if event == COUNTERS_EVENT && self.vendor.is_none() {
            self.vendor = VendorSwitch::open();
            if let Some(switch) = &mut self.vendor
                && let Err(cause) = switch.turn_on()
            {
                self.notices.push(format!("no counters per thread: {cause:#}"));
            }
        }
        Ok(())
    }

    pub(super) fn load_format(&self, event: &str) -> Result<()> {
        let group = match event.split_once('/') {
            Some((group, _)) if !probes::is_ours(event) => group,
            _ => PROBE_GROUP,
        };
        let path = self.files.path(&format!("events/{event}/format"));
        let format = fs::read(&path).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => anyhow!("this kernel no longer has {event}; load its module"),
            _ => anyhow!("cannot read {}: {cause}; {}", path.display(), access::more_rights()),
        })?;
        self.formats.add(&group.into(), &format).with_context(|| path.display().to_string())
    }

    pub fn disable(&mut self, event: &str) -> Result<()> {
        ensure!(event != MARKER_EVENT, "{MARKER_EVENT} is always on");
        self.switch(event, false)?;
        if event == COUNTERS_EVENT {
            self.vendor = None;
        }
        Ok(())
    }

    pub(super) fn switch(&mut self, event: &str, on: bool) -> Result<()> {
        if event != MARKER_EVENT
            && let Err(cause) = self.write_switch(event, on)
        {
            let may_try_group =
                self.is_top_level() && kind_of(&cause) == Some(ErrorKind::PermissionDenied);
            let is_switched = may_try_group && self.switch_whole_group(event, on).is_ok();
            return if is_switched { Ok(()) } else { Err(cause) };
        }
        self.switches.note_switch(event, on, &self.writes);
        Ok(())
    }

    /// For some groups, such as `dma_fence`, a phone's shell may write only the group's switch.
    fn switch_whole_group(&mut self, event: &str, on: bool) -> Result<()> {
        let switch = catalogue::group_switch(event);
        ensure!(self.files.can_write(&switch));
        let events = catalogue::whole_group(&self.files, event);
        // Records that can't be read would be counted as bad.
        events.iter().try_for_each(|event| self.load_format(event))?;
        self.set(&switch, if on { "1" } else { "0" })?;
        for event in &events {
            self.switches.note_switch(event, on, &self.writes);
        }
        let notice = format!("{switch} is the only switch allowed, so all its events go together");
        if self.chosen.contains(event) && !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
        Ok(())
    }

    fn write_switch(&mut self, event: &str, on: bool) -> Result<()> {
        let written = self.set(&format!("events/{event}/enable"), if on { "1" } else { "0" });
        if written.is_err()
            && let Buffer::TopLevel(top) = &mut self.buffer
            && self.writes.ours("set_event", || top.set_by_name(event, on)).is_ok()
        {
            return Ok(());
        }
        written
    }

    /// Adopts the changes that others have made to the events. Returns a line for each kind of
    /// change.
    pub fn follow_others(&mut self) -> Vec<String> {
        let changes = self.switches.read(&self.files);
        for event in &changes.switched_on {
            // Without its format, the event's records would be counted as bad.
            let _ = self.load_format(event);
        }
        changes.describe()
    }

    /// The side event that lists what is on now.
    pub fn enabled(&self) -> SideEvent {
        let is_used_up = |event: &str| {
            [FUTEX_EVENT, FUTEX_EXIT_EVENT].contains(&event) && !self.chosen.contains(event)
        };
        let own_prefix = self.probes.as_ref().map(|probes| probes.event(""));
        let listed =
            |event: &String| match own_prefix.as_ref().and_then(|it| event.strip_prefix(it)) {
                Some(probe) => Some(format!("{PROBE_GROUP}/{probe}")),
                None => (!probes::is_ours(event) && !is_used_up(event)).then(|| event.clone()),
            };
        let events =
            self.switches.on.iter().filter(|it| self.is_on(it)).filter_map(listed).collect();
        SideEvent::Enabled(events)
    }
}
