//! The views that routes have led through, so that Esc can retrace them.

use anyhow::Result;

use crate::session::{Playhead, Session};

/// Past this many steps, the oldest are forgotten.
const MOST_STEPS: usize = 200;

struct Step {
    view: usize,
    was_moving: bool,
    position: u64,
}

#[derive(Default)]
pub struct Trail(Vec<Step>);

impl Trail {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn push(&mut self, view: usize, playhead: &Playhead) {
        if self.0.len() == MOST_STEPS {
            self.0.remove(0);
        }
        self.0.push(Step { view, was_moving: playhead.is_moving(), position: playhead.position });
    }

    /// Puts time back as it was at the last step, unless a range has been marked since. Returns
    /// that step's view.
    pub fn retrace(&mut self, session: &mut Session) -> Option<(usize, Result<()>)> {
        let step = self.0.pop()?;
        let now = session.playhead();
        let mut moved = Ok(());
        if session.marked().is_some() || now.is_moving() {
            return Some((step.view, moved));
        }
        if now.position != step.position && !(step.was_moving && now.is_live) {
            moved = session.seek(step.position);
        }
        if step.was_moving {
            session.toggle_pause();
        }
        Some((step.view, moved))
    }
}
