//! The columns of the processes that were killed for memory.

use super::sums::{Kill, Kills};
use crate::columns::{Columns, Unit, Value, units};
use crate::event::cgroup_path::cgroup_name;

/// The kind of the kills, to go before the word "kills".
pub fn kind_of(kills: &Kills) -> &'static str {
    if kills.oom_count == kills.count { "OOM" } else { "Low-memory" }
}

/// The `at` column counts from `start`.
pub fn kills<'a>(start: u64) -> Columns<'a, &'a Kill> {
    let mut columns = Columns::<&Kill>::default();
    columns
        .add("at", Unit::Clock(3), move |kill| kill.ts.saturating_sub(start))
        .help("When it was chosen. Enter shows its last second.");
    columns.add_json("ts", Unit::Time, |kill| kill.ts);
    columns.add("pid", Unit::Id, |kill| i64::from(kill.process.tid)).json("pid").rank(1);
    columns.add("process", Unit::Text, |kill| &*kill.name).json("name").width(14);
    columns
        .add("by", Unit::Text, |kill| kill.by.name())
        .json("by")
        .width(12)
        .rank(2)
        .help("The kernel's OOM killer, systemd-oomd, earlyoom, or Android's low-memory killer.");
    columns.add("RSS", Unit::Kilobytes, |kill| kill.facts.rss_kb).json("rss_kb");
    columns
        .add("adj", Unit::Formatted, |kill| kill.facts.adj.map(|adj| Value::Formatted { exact: adj.into(), text: adj.to_string() }))
        .json("adj")
        .rank(3)
        .help("Its oom_score_adj. On Android, 0 is the app in front, and from 900 an app is only cached.");
    columns
        .add("reason", Unit::Text, |kill| reason(kill))
        .json("reason")
        .width(14)
        .stretch(1)
        .rank(4);
    columns.add_json("cgroup", Unit::Path, |kill| kill.cgroup.as_deref());
    columns
        .add("cgroup", Unit::Text, |kill| kill.cgroup.as_deref().map(cgroup_name))
        .width(14)
        .stretch(1)
        .help("The victim's own. The limit that was met may be one above it, or the machine's.");
    columns
}

/// Returns why lmkd had to kill, in words.
fn reason(kill: &Kill) -> Option<String> {
    const BY_NUMBER: [&str; 10] = [
        "pressure after a kill",
        "a device that was not responding",
        "low swap and thrashing",
        "low memory and swap",
        "low memory and thrashing",
        "direct reclaim and thrashing",
        "low memory and high use of swap",
        "a low file cache after thrashing",
        "low memory",
        "direct reclaim that was stuck",
    ];
    let number = kill.facts.reason?;
    Some(
        BY_NUMBER
            .get(usize::from(number))
            .map_or_else(|| format!("reason {number}"), |&words| words.into()),
    )
}

/// Who killed whom, without the time.
pub fn sentence(kill: &Kill) -> String {
    format!("the {} chose {}", kill.by.title(), describe(kill))
}

/// One kill in words, without its time.
pub fn describe(kill: &Kill) -> String {
    let adj = kill
        .facts
        .adj
        .filter(|_| !kill.by.is_oom())
        .map_or(String::new(), |adj| format!(", adj {adj}"));
    let reason = reason(kill).map_or(String::new(), |reason| format!(", for {reason}"));
    let size = kill.facts.rss_kb.map_or(String::new(), |kb| format!(", {}", units::kb(Some(kb))));
    let place =
        kill.cgroup.as_ref().map_or(String::new(), |path| format!(", in {}", cgroup_name(path)));
    format!("{} ({}){size}{place}{adj}{reason}", kill.name, kill.process.tid)
}
