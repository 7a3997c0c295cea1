//! Which events are on: those that we have switched, and what others have done to them since.

use std::collections::BTreeSet;

use super::catalogue::{MARKER_EVENT, group_switch};
use super::writes::Writes;
use super::{Tracefs, probes};

/// Each watched event takes a file descriptor. The trackers' events are watched first, and are far
/// fewer than this.
const MAX_WATCHED: usize = 128;
const SWITCH_EVENT: &str = "sched/sched_switch";
/// What an event's `filter` reads when it has none.
const NO_FILTER: &str = "none";

#[derive(Default)]
pub struct Switches {
    /// As tracefs names them.
    pub on: BTreeSet<String>,
    /// The events that have someone else's filter. The records that pass it are not enough to
    /// measure anything.
    thinned: BTreeSet<String>,
    watched: Vec<WatchedEvent>,
}

struct WatchedEvent {
    name: String,
    our_filter: String,
}

/// What others have done since the last reading.
pub struct Changes {
    pub switched_on: Vec<String>,
    switched_off: Vec<String>,
    filtered: Vec<String>,
    unfiltered: Vec<String>,
}

impl Switches {
    pub fn note_switch(&mut self, event: &str, on: bool, writes: &Writes) {
        if on {
            self.on.insert(event.into());
            self.watch(event, writes);
        } else {
            self.on.remove(event);
        }
    }

    /// We have just set this event's filter.
    pub fn note_filter(&mut self, event: &str, files: &Tracefs, writes: &Writes) {
        if let Some(watched) = self.watch(event, writes) {
            watched.our_filter = read_filter(files, event).unwrap_or_default();
        }
    }

    fn watch(&mut self, event: &str, writes: &Writes) -> Option<&mut WatchedEvent> {
        let is_new = self.watched.iter().all(|watched| watched.name != event);
        if is_new && event != MARKER_EVENT && self.watched.len() < MAX_WATCHED {
            writes.watch_event(event);
            self.watched.push(WatchedEvent { name: event.into(), our_filter: NO_FILTER.into() });
        }
        self.watched.iter_mut().find(|watched| watched.name == event)
    }

    /// Whether all of this event's records reach us, but for those that our own filter drops.
    pub fn is_seen(&self, event: &str) -> bool {
        self.on.contains(event) && !self.thinned.contains(event)
    }

    /// Returns whether most of our events are off. That indicates another tracer, since those
    /// switch every event off as they start, and then a few on.
    pub fn are_most_off(&self, files: &Tracefs) -> bool {
        let ours = self.watched.iter().filter(|watched| self.on.contains(&watched.name));
        let switches: Vec<_> =
            ours.filter_map(|watched| read_switch(files, &watched.name)).collect();
        let off = switches.iter().filter(|&&is_on| !is_on).count();
        off * 2 > switches.len()
    }

    /// Reads the kernel's current switches and filters, adopts them, and returns what has changed.
    pub fn read(&mut self, files: &Tracefs) -> Changes {
        let on = self.read_on(files);
        let is_thinned = |watched: &&WatchedEvent| {
            read_filter(files, &watched.name)
                .is_some_and(|filter| filter != NO_FILTER && filter != watched.our_filter)
        };
        let thinned: BTreeSet<_> =
            self.watched.iter().filter(is_thinned).map(|watched| watched.name.clone()).collect();
        let changes = Changes {
            switched_on: on.difference(&self.on).cloned().collect(),
            switched_off: self.on.difference(&on).cloned().collect(),
            filtered: thinned.difference(&self.thinned).cloned().collect(),
            unfiltered: self.thinned.difference(&thinned).cloned().collect(),
        };
        (self.on, self.thinned) = (on, thinned);
        changes
    }

    fn read_on(&self, files: &Tracefs) -> BTreeSet<String> {
        let Some(list) = files.read("set_event") else {
            // A phone's shell may read only each event's own switch.
            let mut on = self.on.clone();
            for WatchedEvent { name, .. } in &self.watched {
                match read_switch(files, name) {
                    Some(true) => drop(on.insert(name.clone())),
                    Some(false) => drop(on.remove(name)),
                    None => {}
                }
            }
            return on;
        };
        let is_watched = |event: &String| self.watched.iter().any(|it| it.name == *event);
        let listed = list.lines().map(|line| line.replacen(':', "/", 1));
        // The probes of another tracetop would time each fault twice.
        let listed = listed.filter(|event| !probes::is_ours(event) || is_watched(event));
        // An event with a trigger stays in the list when it is switched off.
        let listed =
            listed.filter(|it| it != SWITCH_EVENT || read_switch(files, it) != Some(false));
        listed.chain(self.on.get(MARKER_EVENT).cloned()).collect()
    }
}

/// `None` if neither its own switch nor its group's tells.
pub fn read_switch(files: &Tracefs, event: &str) -> Option<bool> {
    // A group's switch reads X while only some of its events are on.
    let of_group = || files.read(&group_switch(event)).filter(|text| text == "0" || text == "1");
    Some(files.read(&format!("events/{event}/enable")).or_else(of_group)?.starts_with('1'))
}

/// After a filter that the kernel rejected, the file holds its complaint, and none is in force.
fn read_filter(files: &Tracefs, event: &str) -> Option<String> {
    let filter = files.read(&format!("events/{event}/filter"))?;
    Some(if filter.contains("\nparse_error: ") { NO_FILTER.into() } else { filter })
}

impl Changes {
    /// A line for each kind of change that there has been.
    pub fn describe(&self) -> Vec<String> {
        let kinds = [
            ("switched off", &self.switched_off, ""),
            ("switched on", &self.switched_on, ""),
            ("put a filter on", &self.filtered, "; a filtered event counts as switched off"),
            ("taken the filter off", &self.unfiltered, ""),
        ];
        let line = |(what, events, note): (&str, &Vec<String>, &str)| {
            let (first, others) = events.split_first()?;
            let more = match others.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            Some(format!("someone else has {what} {first}{more}{note}"))
        };
        kinds.into_iter().filter_map(line).collect()
    }
}
