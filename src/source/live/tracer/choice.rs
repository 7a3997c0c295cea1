//! Which events a run has on: the defaults, the user's, and those that are on when needed.

use anyhow::{Context, Result, bail, ensure};

use super::{Buffer, Tracer};
use crate::event::{Demand, EventGroup, PROBE_GROUP};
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
        self.on_demand =
            options.groups.iter().copied().filter(|it| it.on_demand.is_some()).collect();
        if !options.events.is_empty() {
            self.enable_chosen(options)?;
        }
        for group in catalogue::defaults(&options.groups) {
            self.filter_group(group);
        }
        for demand in options.demands() {
            match self.trace(demand, true) {
                Err(cause) if demand == Demand::Sockets && options.sockets => return Err(cause),
                // Other failures are not reported here. An explanation says which data it lacks,
                // and `doctor` says why.
                _ => {}
            }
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

    /// Switches the groups that meet a demand. Those of their events that the user has chosen stay on.
    pub fn trace(&mut self, demand: Demand, on: bool) -> Result<()> {
        for group in self.on_demand.clone().into_iter().filter(|it| it.on_demand == Some(demand)) {
            let started = if on { self.start_group(group) } else { Ok(()) };
            if !on || started.is_err() {
                self.stop_group(group)?;
            }
            started
                .with_context(|| format!("cannot trace {}; {}", group.name, group.if_missing))?;
        }
        Ok(())
    }

    /// Switches a group on. The probes are enabled last, because an enabled probe is taken to mean
    /// that the whole group is on.
    fn start_group(&mut self, group: &EventGroup) -> Result<()> {
        for (name, target) in group.probes {
            self.probes()?.define(name, target)?;
        }
        self.enable_group(group);
        self.filter_group(group);
        for (name, _) in group.probes {
            let event = self.probes()?.event(name);
            self.enable(&event)?;
        }
        Ok(())
    }

    fn stop_group(&mut self, group: &EventGroup) -> Result<()> {
        for event in group.switchable() {
            let probe = event.strip_prefix(PROBE_GROUP).and_then(|rest| rest.strip_prefix('/'));
            let event =
                probe.zip(self.probes.as_ref()).map_or(event.into(), |(name, it)| it.event(name));
            if self.switches.on.contains(&event) && !self.chosen.contains(&event) {
                self.disable(&event)?;
            }
        }
        Ok(())
    }

    fn probes(&mut self) -> Result<&mut Probes> {
        let Buffer::Instance(instance) = &self.buffer else {
            bail!("kprobes need root and a buffer of our own, so not --top-level or --atrace");
        };
        Ok(self.probes.get_or_insert_with(|| Probes::new(&self.top, &instance.name)))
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

    /// Sets the group's filter on its events, except those that the user has chosen. If a filter is
    /// refused, tracing the event only costs more.
    fn filter_group(&mut self, group: &EventGroup) {
        for (event, filter) in group.switchable().zip(group.filter.into_iter().cycle()) {
            let field = filter
                .split(|it: char| !it.is_alphanumeric() && it != '_')
                .find(|it| !it.is_empty());
            let format = || self.files.read(&format!("events/{event}/format")).unwrap_or_default();
            let has_field = || field.is_some_and(|field| format().contains(&format!(" {field}")));
            if self.is_on(event) && !self.chosen.contains(event) && has_field() {
                let _ = self.set_filter(event, filter);
            }
        }
    }

    /// Enables the events that the user chose. A pattern is an error only if none of its events can
    /// be switched on.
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

    pub fn time_faults(&mut self, on: bool) -> Result<()> {
        if on == self.is_timing_faults() {
            return Ok(());
        }
        ensure!(
            !self.is_top_level(),
            "timing faults needs root and a buffer of our own, so not --top-level or --atrace"
        );
        if !self.probes()?.is_defined(probes::OF_FAULTS[0]) {
            self.probes()?.define_for_faults()?;
            self.notices.extend(probes::are_partial().then(|| probes::PARTIAL.into()));
        }
        for name in probes::OF_FAULTS {
            let event = self.probes()?.event(name);
            if on { self.enable(&event) } else { self.disable(&event) }?;
        }
        Ok(())
    }

    fn is_timing_faults(&self) -> bool {
        let is_on =
            |probes: &Probes| probes::OF_FAULTS.iter().all(|it| self.is_on(&probes.event(it)));
        self.probes.as_ref().is_some_and(is_on)
    }
}
