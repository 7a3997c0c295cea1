//! The line that `record --repeat` prints about each file: when, what, why, and what else is in it.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::why::explain_hit;
use crate::event::cgroup_path::short_path;
use crate::event::{Hit, Progress, Replay, read_all};
use crate::model::{Model, Query, Settings};
use crate::report::reason;
use crate::report::units::{self, clock};
use crate::session::Place;
use crate::source::file;
use crate::subjects::kills::columns as kills;
use crate::subjects::kills::{Kill, Kills};
use crate::track::Trackers;
use crate::why::{Cause, Culprit};

/// A cgroup that is killed as a group can have hundreds of processes.
const MOST_KILLS: usize = 20;

/// `model` has reached the end of the file at `path`, which was saved for its hit.
pub fn describe(hit: &Hit, path: &Path, model: &mut Model) -> String {
    let snapshot = model.snapshot(&Query::default());
    let since_epoch = snapshot.system.boot_realtime_ns.and_then(|ns| ns.checked_add(hit.end));
    let when = match since_epoch {
        Some(ns) => {
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(ns)).to_string()
        }
        None => clock(hit.end - snapshot.start, 3),
    };
    let is_the_hit =
        |kill: &Kill| hit.is_kill() && (kill.ts, kill.thread.tid) == (hit.end, hit.tid);
    let kill = snapshot.rows::<Kills>().listed.iter().rfind(|kill| is_the_hit(kill));
    let mut line = format!("{when} {}", kill.map_or_else(|| units::hit(hit), kills::sentence));

    let Some(replay) = open(path) else { return line };
    line.extend(cause(hit, replay.fork()).map(|cause| format!("; it was {cause}")));
    let mut other_kills =
        if snapshot.rows::<Kills>().count > 0 { kills_in(replay) } else { Vec::new() };
    other_kills.retain(|kill| !is_the_hit(kill));
    let mut others = Vec::from_iter(other_kills.iter().take(MOST_KILLS).map(kills::sentence));
    if let Some(more @ 1..) = other_kills.len().checked_sub(MOST_KILLS) {
        others.push(format!("{more} more were killed"));
    }
    others.extend(model.later_hits().filter(|it| !it.is_kill()).map(units::hit));
    if !others.is_empty() {
        line += &format!(". Also in this file: {}", others.join("; "));
    }
    line
}

fn open(path: &Path) -> Option<Box<dyn Replay>> {
    let bytes = Arc::new(std::fs::read(path).ok()?);
    Some(file::from_bytes(bytes, &Progress::default()).ok()?.replay)
}

fn kills_in(mut replay: Box<dyn Replay>) -> Vec<Kill> {
    let mut model = Model::new(Settings::REPORT);
    read_all(&mut *replay, |batch| model.add(batch));
    model.snapshot(&Query::default()).rows::<Kills>().listed.clone().into()
}

/// The file has what came after the hit too, such as the reading that shows a quota.
fn cause(hit: &Hit, replay: Box<dyn Replay>) -> Option<String> {
    let start = Place::at_start(replay, Trackers::new(Settings::REPORT.keep_ended));
    let answer = explain_hit(hit, &start.evidence(hit.time_to_explain()))?;
    let finding = answer.findings.first()?;
    if !hit.is_kill() {
        return Some(reason(finding));
    }
    let mut short_of_memory = finding.causes.iter().filter(|row| row.cause == Cause::Memory);
    short_of_memory.find_map(|row| match &row.by {
        Some(Culprit::Cgroup(path)) => {
            Some(format!("at the limit of cgroup /{}", short_path(path)))
        }
        _ => None,
    })
}
