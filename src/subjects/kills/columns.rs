//! The columns of the processes that were killed for memory.

use super::sums::{Kill, Kills};
use crate::columns::{Columns, Unit, units};
use crate::event::cgroup_path::cgroup_name;

/// To go before the word "kills".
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
    columns.add("RSS", Unit::Kilobytes, |kill| kill.rss_kb).json("rss_kb");
    columns.add_json("cgroup", Unit::Path, |kill| kill.cgroup.as_deref());
    columns
        .add("cgroup", Unit::Text, |kill| kill.cgroup.as_deref().map(cgroup_name))
        .width(14)
        .stretch(1)
        .help("The victim's own. The limit that was met may be one above it, or the machine's.");
    columns
}

/// Who killed whom, without the time.
pub fn sentence(kill: &Kill) -> String {
    format!("the {} chose {}", kill.by.title(), describe(kill))
}

/// One kill in words, without its time.
pub fn describe(kill: &Kill) -> String {
    let size = kill.rss_kb.map_or(String::new(), |kb| format!(", {}", units::kb(Some(kb))));
    let place =
        kill.cgroup.as_ref().map_or(String::new(), |path| format!(", in {}", cgroup_name(path)));
    format!("{} ({}){size}{place}", kill.name, kill.process.tid)
}
