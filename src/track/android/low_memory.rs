//! The markers in which lmkd names its victims. One kill may have several.

use crate::event::Killer;
use crate::track::interval::KillFacts;
use crate::track::marker_parse::number;
use crate::track::tracker::Context;
use crate::track::victims::Victims;

/// A slice or an instant such as `lmk,PID,REASON,SCORE`.
pub fn marker(name: &[u8], victims: &mut Victims, context: &mut Context) {
    let Some(rest) = name.strip_prefix(b"lmk,") else { return };
    let mut numbers = rest.split(|&it| it == b',').map(number);
    let mut next = || numbers.next().flatten();
    let (pid, reason, adj) = (next(), next(), next());
    let (reason, adj) =
        (reason.and_then(|it| it.try_into().ok()), adj.and_then(|it| it.try_into().ok()));
    kill(pid.unwrap_or(0), KillFacts { reason, adj, rss_kb: None }, victims, context);
}

/// Older releases set a counter to the pid, and then to 0.
pub fn counter(name: &[u8], value: i64, victims: &mut Victims, context: &mut Context) {
    if name == b"kill_one_process" {
        kill(value, KillFacts::default(), victims, context);
    }
}

fn kill(pid: i64, facts: KillFacts, victims: &mut Victims, context: &mut Context) {
    if let Some(slot) = i32::try_from(pid).ok().and_then(|pid| context.thread(pid)) {
        victims.add(slot, Killer::LowMemory, facts, context);
    }
}
