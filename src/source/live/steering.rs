//! The reader's part in taking stacks: it finds culprits and keeps the budget, and asks the sampler
//! thread to change the kernel's trigger.

use std::mem;

use crossbeam_channel::Sender;

use super::control::Request;
use super::focus::{Allowed, Focus};
use super::stacks::{STACKS_IN_ONE_ARMING, Stacks};
use crate::event::{Batch, MILLISECOND, SECOND, SideEvent};

/// A chain of culprits has at most this many steps, and each step may need a request of its own.
const QUICK_REQUESTS: u32 = 8;
const QUICK_PAUSE: u64 = 150 * MILLISECOND;
const SLOW_PAUSE: u64 = 5 * SECOND;
/// For this long after the focus has changed, the reader looks for culprits often.
const SEARCH_NS: u64 = 1500 * MILLISECOND;
const SEARCH_WAIT_MS: u16 = 100;

pub struct Steering {
    pub stacks: Stacks,
    requests: Sender<Request>,
    /// The value that was last requested from the sampler thread.
    allowed: Allowed,
    /// The number of requests to follow culprits since the focus was last empty.
    request_count: u32,
    changed_at: u64,
    is_searching: bool,
}

impl Steering {
    pub fn new(stacks: Stacks, requests: Sender<Request>, now: u64) -> Self {
        Self {
            stacks,
            requests,
            allowed: Allowed::All,
            request_count: 0,
            changed_at: now,
            is_searching: true,
        }
    }

    pub fn longest_wait_ms(&self) -> u16 {
        if self.is_searching { SEARCH_WAIT_MS } else { u16::MAX }
    }

    /// `read_at` is the time on the trace's clock.
    pub fn take(&mut self, batch: &mut Batch, focus: &Focus, read_at: u64) {
        self.stacks.rewrite(batch, focus);
        // Lost events may have been stacks, which also use up the trigger's count.
        for (_, side_event) in &batch.side_events {
            if let SideEvent::Loss(loss) = side_event {
                self.stacks.since_arming += loss.events.unwrap_or(STACKS_IN_ONE_ARMING);
            }
        }
        let allowed = self.stacks.budget.check(self.allowed, !focus.is_empty(), read_at, batch);
        let is_running_out = self.stacks.since_arming > STACKS_IN_ONE_ARMING / 2;
        if mem::replace(&mut self.allowed, allowed) != allowed || is_running_out {
            self.stacks.since_arming = 0;
            let _ = self.requests.send(Request::Arm(allowed));
        }

        let now = batch.until;
        if focus.is_empty() {
            (self.request_count, self.changed_at) = (0, now);
        }
        self.stacks.culprits.retain(|&tid| !focus.lists(tid));
        let pause = match self.request_count {
            0 => 0,
            1..QUICK_REQUESTS => QUICK_PAUSE,
            _ => SLOW_PAUSE,
        };
        if !self.stacks.culprits.is_empty() && now >= self.changed_at + pause {
            (self.request_count, self.changed_at) = (self.request_count + 1, now);
            let culprits = mem::take(&mut self.stacks.culprits).into_iter().collect();
            let _ = self.requests.send(Request::Follow(culprits));
        }
        let is_recent = now < self.changed_at + SEARCH_NS && self.request_count < QUICK_REQUESTS;
        self.is_searching = !focus.is_empty() && is_recent;
    }
}
