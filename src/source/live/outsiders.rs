//! Remembers the new threads that do not descend from the ones the user asked about.
//!
//! The kernel's filter can't follow a fork, so the focus covers every new thread. The events of
//! their births tell which of them descend from the threads in question. The others are no victims,
//! and may be culprits.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::focus::Focus;
use crate::event::{Record, SECOND};

/// A younger thread is not followed. It has kernel stacks already, and a stream of short-lived
/// clients would otherwise take every place for a culprit.
const LEAST_AGE_TO_FOLLOW: u64 = SECOND;
const MAX_REMEMBERED: usize = 16_384;

/// The time of birth of each such thread, by its id.
#[derive(Default)]
pub struct Outsiders(FxHashMap<i32, u64>);

impl Outsiders {
    /// The record is of the thread that has started `child`.
    pub fn note_birth(&mut self, record: &Record, child: i32, focus: &Focus) {
        let is_our_own = || Path::new(&format!("/proc/self/task/{}", record.tid)).exists();
        if self.is_in_question(record.tid, focus) || focus.has_command && is_our_own() {
            self.0.remove(&child);
            return;
        }
        if self.0.len() == MAX_REMEMBERED {
            self.0.clear();
        }
        self.0.insert(child, record.ts);
    }

    pub fn is_in_question(&self, tid: i32, focus: &Focus) -> bool {
        focus.contains(tid) && (!self.0.contains_key(&tid) || focus.lists(tid))
    }

    /// Returns whether a thread that keeps another waiting at this time should be added to the focus.
    pub fn is_worth_following(&self, tid: i32, ts: u64, focus: &Focus) -> bool {
        let is_old = |born: &u64| ts.saturating_sub(*born) >= LEAST_AGE_TO_FOLLOW;
        !focus.contains(tid) || !focus.lists(tid) && self.0.get(&tid).is_some_and(is_old)
    }
}
