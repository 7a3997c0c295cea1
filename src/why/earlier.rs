//! What a run that is summed in periods remembers of each thread from the periods before.
//!
//! Only the end of a sleep shows whether it was a loss, and the verdict can depend on what the waker
//! did all through it. So a sleep that is still going stays unsummed, and each thread keeps a rough
//! record of when it was busy.

use super::evidence::{Earlier, Evidence, ThreadIndex};
use super::times::{Time, length};
use super::wakers::is_held_up;
use crate::event::MILLISECOND;

/// A thread is looked at this many times in a period, and more often towards its end.
const LEAST_LOOKS: u64 = 16;
/// A look stands for this part of its distance from the end, so that a short wait is judged as
/// surely as a long one.
const PART_OF_AGE: u64 = 4;
/// The record of a thread reaches back over this many busy stretches.
const MOST_STRETCHES: usize = 64;

/// Adds this period to a thread's record. Its last state is left out, since that is handed on whole
/// when it ends.
pub fn remember(evidence: &Evidence, index: ThreadIndex, summed_until: u64) -> Earlier {
    let thread = evidence.thread(index);
    let ended = thread.life().start..thread.spans.last().map_or(0, |span| span.time.start);
    let mut earlier = match &thread.earlier {
        Some(earlier) => Earlier { summed_until, ..earlier.clone() },
        None => Earlier { summed_until, since: ended.start, ..Earlier::default() },
    };
    let was_busy = |part: &Time| is_held_up(evidence, index, part.start + length(part) / 2);
    earlier.busy.0.extend(parts_of(ended).filter(was_busy));
    earlier.busy.settle();
    let surplus = earlier.busy.0.len().saturating_sub(MOST_STRETCHES);
    if let Some(forgotten) = earlier.busy.0.drain(..surplus).next_back() {
        earlier.since = forgotten.end;
    }
    earlier
}

/// They cover the time exactly, from its end backwards.
fn parts_of(time: Time) -> impl Iterator<Item = Time> {
    let longest = (length(&time) / LEAST_LOOKS).max(MILLISECOND);
    let mut end = time.end;
    std::iter::from_fn(move || {
        let ns = ((time.end - end) / PART_OF_AGE).clamp(MILLISECOND, longest);
        let part = end.saturating_sub(ns).max(time.start)..end;
        end = part.start.min(end);
        (!part.is_empty()).then_some(part)
    })
}
