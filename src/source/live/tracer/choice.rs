//! Which events a run has on: the defaults, the user's, and those that time faults and interrupts.

use anyhow::{Result, bail, ensure};

use super::{Buffer, Tracer};
use crate::event::EventGroup;
use crate::source::live::catalogue::{self, MARKER_EVENT};
use crate::source::live::probes::{self, Probes};
use crate::source::live::{Options, access};

impl Tracer {
    /// Switches on what the trackers need and what the user asked for.
    pub fn configure(&mut self, options: &Options) -> Result<()> {
        let _ = self.enable(MARKER_EVENT);
        if !options.only {
            for group in catalogue::defaults(&options.groups) {
                self.enable_group(group);
            }
        }
        self.interrupt_groups =
            options.groups.iter().copied().filter(|it| it.is_of_interrupts).collect();
        if options.interrupts || options.times_interrupts() && !options.only {
            self.time_interrupts(true)?;
        }
        if !options.events.is_empty() {
            self.enable_chosen(options)?;
        }
        for group in catalogue::defaults(&options.groups) {
            self.filter_group(group);
        }
        let has_events = self.switches.on.len() > 1; // The marker event needs no access.
        ensure!(has_events || options.only, "no access to any event; {}", access::more_rights());
        if options.faults {
            self.time_faults(true)?;
        } else if options.try_faults
            && let Err(cause) = self.time_faults(true)
        {
            self.notices.push(format!("{cause:#}"));
        }
        Ok(())
    }

    /// Those of their events that the user has chosen stay on.
    pub fn time_interrupts(&mut self, on: bool) -> Result<()> {
        for group in self.interrupt_groups.clone() {
            if on {
                self.enable_group(group);
                continue;
            }
            for event in group.switchable() {
                if self.switches.on.contains(event) && !self.chosen.contains(event) {
                    self.disable(event)?;
                }
            }
        }
        Ok(())
    }

    /// A phone refuses some events. `doctor` and the empty panels say which.
    fn enable_group(&mut self, group: &EventGroup) {
        for alternatives in catalogue::present(&self.files, group) {
            for event in alternatives {
                if self.enable(event).is_ok() {
                    break;
                }
            }
        }
    }

    /// An event that the user has chosen stays whole. Where no filter is allowed it only costs more.
    fn filter_group(&mut self, group: &EventGroup) {
        for (event, filter) in group.switchable().zip(group.filter.into_iter().cycle()) {
            if self.is_on(event) && !self.chosen.contains(event) {
                let _ = self.set_filter(event, filter);
            }
        }
    }

    /// It is an error only if none of a pattern's events can be switched on.
    fn enable_chosen(&mut self, options: &Options) -> Result<()> {
        let all = catalogue::switchable(&self.files);
        for pattern in &options.events {
            let events = catalogue::select(pattern, &all)?;
            let mut errors = Vec::new();
            for event in &events {
                if let Err(cause) = self.enable_filtered(event, options) {
                    errors.push(cause);
                }
            }
            if errors.len() == events.len() {
                return Err(errors.swap_remove(0));
            }
            if let Some(first) = errors.first() {
                self.notices
                    .push(format!("{} of `{pattern}` are left off: {first:#}", errors.len()));
            }
        }
        Ok(())
    }

    fn enable_filtered(&mut self, event: &str, options: &Options) -> Result<()> {
        if let Some(filter) = &options.filter {
            self.set_filter(event, filter)?;
            let is_needed = catalogue::default_events(&options.groups).any(|it| it == event);
            if is_needed && !options.only {
                self.notices
                    .push(format!("--filter thins {event}, so figures from it are partial"));
            }
        }
        self.chosen.insert(event.into());
        self.enable(event)
    }

    /// The probes stay defined when off, which costs nothing and keeps their event ids.
    pub fn time_faults(&mut self, on: bool) -> Result<()> {
        if on == self.is_timing_faults() {
            return Ok(());
        }
        let Buffer::Instance(instance) = &self.buffer else {
            bail!(
                "timing faults needs root and a buffer of our own, so not --top-level or --atrace"
            );
        };
        let probes = match &self.probes {
            Some(probes) => probes,
            None => {
                let probes = Probes::define(&self.top, &instance.name)?;
                self.notices.extend(probes::are_partial().then(|| probes::PARTIAL.into()));
                self.probes.insert(probes)
            }
        };
        for event in probes.events() {
            if on { self.enable(&event) } else { self.disable(&event) }?;
        }
        Ok(())
    }

    pub(super) fn is_timing_faults(&self) -> bool {
        self.probes.as_ref().is_some_and(|probes| probes.events().iter().all(|it| self.is_on(it)))
    }
}
