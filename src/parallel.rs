//! Runs two pieces of work at the same time.

use std::{panic, thread};

/// Runs `beside` on a new thread and `here` on this one, and returns both results. A panic in either reaches the caller.
pub fn join<A: Send, B>(beside: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let beside = scope.spawn(beside);
        let here = here();
        (beside.join().unwrap_or_else(|cause| panic::resume_unwind(cause)), here)
    })
}
