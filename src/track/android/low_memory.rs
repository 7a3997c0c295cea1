//! The markers in which lmkd names its victims. One kill may have several.

use crate::event::Killer;
use crate::track::marker_parse::number;
use crate::track::tracker::Context;
use crate::track::victims::Victims;

/// A slice or an instant such as `lmk,PID,REASON,SCORE`.
pub fn marker(name: &[u8], victims: &mut Victims, context: &mut Context) {
    let pid = name.strip_prefix(b"lmk,").and_then(|rest| rest.split(|&it| it == b',').next());
    if let Some(pid) = pid.and_then(number) {
        kill(pid, victims, context);
    }
}

/// Older releases set a counter to the pid, and then to 0.
pub fn counter(name: &[u8], value: i64, victims: &mut Victims, context: &mut Context) {
    if name == b"kill_one_process" {
        kill(value, victims, context);
    }
}

fn kill(pid: i64, victims: &mut Victims, context: &mut Context) {
    if let Some(slot) = i32::try_from(pid).ok().and_then(|pid| context.thread(pid)) {
        victims.add(slot, Killer::LowMemory, None, context);
    }
}
