//! Looks up a kernel's events: those of the trackers' groups, and others by pattern.

use anyhow::{Result, bail};
use wildmatch::WildMatch;

use super::{Tracefs, android, probes};
use crate::event::EventGroup;

pub const COUNTERS_EVENT: &str = "perf_trace_counters/sched_switch_with_ctrs";
/// Always on, wherever markers can be written.
pub const MARKER_EVENT: &str = "ftrace/print";

/// The groups that a live run switches on unasked.
pub fn defaults(groups: &[&'static EventGroup]) -> impl Iterator<Item = &'static EventGroup> {
    groups.iter().copied().filter(|group| is_default(group, android::is_android()))
}

fn is_default(group: &EventGroup, is_android: bool) -> bool {
    !group.events.is_empty() && (group.is_default || (group.is_default_on_android && is_android))
}

/// Every event of those groups, with all alternatives.
pub fn default_events(groups: &[&'static EventGroup]) -> impl Iterator<Item = &'static str> {
    defaults(groups).flat_map(EventGroup::switchable)
}

/// For each of a group's entries, the alternatives that this kernel has, which may be none.
pub fn present(tracefs: &Tracefs, group: &EventGroup) -> Vec<Vec<&'static str>> {
    let alternatives =
        |entry: &&'static str| entry.split('|').filter(|event| tracefs.has_event(event)).collect();
    group.events.iter().map(alternatives).collect()
}

/// The file that switches an event and all others of its group.
pub fn group_switch(event: &str) -> String {
    format!("events/{}/enable", group_of(event))
}

/// The events that such a file switches.
pub fn whole_group(tracefs: &Tracefs, event: &str) -> Vec<String> {
    tracefs.events_in(group_of(event))
}

fn group_of(event: &str) -> &str {
    event.split_once('/').map_or(event, |(group, _)| group)
}

/// The events that a user may choose. Those of the group `ftrace` have no switch.
pub fn switchable(tracefs: &Tracefs) -> Vec<String> {
    let mut events = tracefs.events();
    events.retain(|event| {
        let has_switch = !event.starts_with("ftrace/");
        event == MARKER_EVENT || (has_switch && !probes::is_ours(event))
    });
    events
}

/// `group/name` with `*` and `?`. Perf's `group:name` and a bare name work too.
pub struct Pattern(WildMatch);

impl Pattern {
    pub fn new(text: &str) -> Self {
        let text = text.replacen(':', "/", 1);
        let with_group = if text.contains('/') { text } else { format!("*/{text}") };
        Self(WildMatch::new(&with_group))
    }

    pub fn matches(&self, event: &str) -> bool {
        self.0.matches(event)
    }
}

/// The events that match, or an error that offers near matches.
pub fn select(text: &str, events: &[String]) -> Result<Vec<String>> {
    let pattern = Pattern::new(text);
    let found: Vec<_> = events.iter().filter(|event| pattern.matches(event)).cloned().collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let near = near_matches(text, events);
    if near.is_empty() {
        bail!("no event matches `{text}`; the dashboard's Events view lists them");
    }
    bail!("no event matches `{text}`; did you mean {}?", near.join(" or "))
}

/// Up to three events that the user may have meant, the likeliest first.
fn near_matches<'a>(text: &str, events: &'a [String]) -> Vec<&'a str> {
    const LEAST_LIKENESS: f64 = 0.6;
    let mut near: Vec<_> = events.iter().map(|event| (likeness(text, event), &**event)).collect();
    near.retain(|&(likeness, _)| likeness >= LEAST_LIKENESS);
    near.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    near.into_iter().take(3).map(|(_, event)| event).collect()
}

/// From 0 to 1: the best of how alike the two are, with their groups and without.
fn likeness(text: &str, event: &str) -> f64 {
    let with_group = strsim::normalized_damerau_levenshtein(text, event);
    let by_name = strsim::normalized_damerau_levenshtein(without_group(text), without_group(event));
    let as_part = if event.contains(without_group(text)) { 0.7 } else { 0.0 };
    with_group.max(by_name).max(as_part)
}

fn without_group(event: &str) -> &str {
    event.rsplit(['/', ':']).next().unwrap_or(event)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_may_be_on_by_default_on_phones_alone() {
        let usual = EventGroup { events: &["kmem/rss_stat"], ..EventGroup::DEFAULTS };
        let for_phones = EventGroup { is_default: false, is_default_on_android: true, ..usual };
        let on_server_and_phone = |group| [false, true].map(|it| is_default(group, it));
        assert_eq!(on_server_and_phone(&usual), [true, true]);
        assert_eq!(on_server_and_phone(&for_phones), [false, true]);
    }

    #[test]
    fn globs_match_and_typos_get_near_matches() {
        let events =
            ["irq/softirq_entry", "sched/sched_switch", "sched/sched_waking"].map(String::from);
        assert_eq!(select("sched:*", &events).unwrap(), events[1..]);
        assert_eq!(select("softirq_entry", &events).unwrap(), events[..1]);
        let error = select("sched/shced_swich", &events).unwrap_err().to_string();
        assert!(error.contains("did you mean sched/sched_switch"), "{error}");
    }
}
