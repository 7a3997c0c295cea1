//! What a run that is summed in periods remembers of each thread from the periods before.
//!
//! Only the end of a sleep shows whether it was a loss, and the verdict can depend on what the waker
//! did all through it. So a sleep that is still going stays unsummed, and each thread keeps a rough
//! record of when it was busy.

use crate::event::MILLISECOND;
use crate::why::evidence::{Earlier, Evidence, ThreadIndex};
use crate::why::times::{Time, Times, length};
use crate::why::wakers::is_held_up;

/// A thread is looked at this many times in a period, and more often towards its end.
const LEAST_LOOKS: u64 = 16;
/// A look stands for this part of its distance from the end, so that a short wait is judged as
/// surely as a long one.
const PART_OF_AGE: u64 = 4;
/// Past this many busy stretches, the older half of a thread's record is made coarser.
const MOST_STRETCHES: usize = 64;

/// Adds this period to a thread's record. Its last state is left out, since that is emitted whole
/// when it ends.
pub fn remember(evidence: &Evidence, index: ThreadIndex, summed_until: u64) -> Earlier {
    let thread = evidence.thread(index);
    let ended = thread.life().start..thread.spans.last().map_or(0, |span| span.time.start);
    let (mut busy, since) = match &thread.earlier {
        Some(earlier) => (earlier.busy.clone(), earlier.since),
        None => (Times::default(), ended.start),
    };
    let was_busy = |part: &Time| is_held_up(evidence, index, part.start + length(part) / 2);
    busy.0.extend(parts_of(ended).filter(was_busy));
    busy.settle();
    while busy.0.len() > MOST_STRETCHES {
        coarsen(&mut busy);
    }
    Earlier { summed_until, busy, since, signalled: thread.signalled }
}

/// Joins the older stretches in pairs, each as long as the two together. Time only moves earlier by
/// that, so no wait's waker comes to look busier than it was.
fn coarsen(busy: &mut Times) {
    let older = ..busy.0.len() / 2;
    let join = |pair: &[Time]| pair[0].start..pair[0].start + pair.iter().map(length).sum::<u64>();
    let joined = Vec::from_iter(busy.0[older].chunks(2).map(join));
    busy.0.splice(older, joined);
}

/// Cuts a time into the parts that each get one look, from its end backwards.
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
