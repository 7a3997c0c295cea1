//! Who held a lock during each part of a wait for it.
//!
//! The thread that ends a wait is only the last holder. Often it was a fellow victim, which had just got the
//! lock from the thread that kept it long. So its own wait is looked up, and that one's waker held it before.

use super::evidence::{Evidence, Span, Thread, ThreadIndex};
use super::times::{Time, common};
use super::wakers::waker_after_timeouts;

const MOST_HOLDERS: usize = 64;
/// This many of a lock holder's spans before it released the lock are searched for the holder's own
/// wait.
const MOST_SPANS_SEARCHED: usize = 64;

/// Returns the parts of a wait that has a site, in order, each with its holder where that is known.
pub fn holders(
    evidence: &Evidence,
    thread: &Thread,
    index: usize,
) -> Vec<(Time, Option<ThreadIndex>)> {
    let wait = &thread.spans[index];
    let lock_of = |span: &Span| evidence.site_of(span).map(|site| (site.class, site.function));
    let is_same_lock = |span: &Span| lock_of(span) == lock_of(wait);
    let mut next = waker_after_timeouts(thread, index, is_same_lock);
    let (mut parts, mut reached) = (Vec::new(), wait.time.end);
    for _ in 0..MOST_HOLDERS {
        let Some((holder, until)) = next else { break };
        let spans = evidence.thread(holder).spans_during(&(wait.time.start..until)).iter().rev();
        let its_wait =
            spans.take(MOST_SPANS_SEARCHED).find(|it| it.time.end < until && is_same_lock(it));
        let since = its_wait.map_or(wait.time.start, |it| it.time.end);
        parts.push((common(&(since..until), &wait.time), Some(holder)));
        reached = reached.min(since);
        next = its_wait.and_then(|it| Some((it.waking_thread()?, since)));
    }
    parts.push((wait.time.start..reached, None));
    parts.retain(|(time, _)| !time.is_empty());
    parts.reverse();
    parts
}
