//! A live source or a stream, and which moment of it is being displayed.

use std::ops::Range;

use anyhow::{Result, bail};

use super::follower::Follower;
use super::history::{FlightHistory, History};
use super::player::Player;
use super::playhead::{Mode, Playhead};
use super::summariser::Summariser;
use super::tail::Tail;
use crate::event::SECOND;
use crate::model::Model;
use crate::timeline::Limits;

/// The model as it was when the view was stopped, with the history that led up to it.
struct Paused {
    model: Model,
    history: FlightHistory,
}

enum Showing {
    Present,
    Pause(Box<Paused>),
    /// A moment before the pause, replayed from its history.
    Past(Box<Paused>, Box<Player>),
}

pub struct Arriving {
    pub follower: Follower,
    pub summary: Option<Summariser>,
    showing: Showing,
}

impl Arriving {
    pub fn new(follower: Follower) -> Self {
        Self { follower, summary: None, showing: Showing::Present }
    }

    /// Returns whether work is left.
    pub fn update(&mut self, tail: Option<&mut Tail>) -> bool {
        match &mut self.showing {
            Showing::Past(_, player) => player.catch_up(tail),
            Showing::Present | Showing::Pause(_) => false,
        }
    }

    pub fn with_model<T>(&mut self, work: impl FnOnce(&mut Model) -> T) -> T {
        match &mut self.showing {
            Showing::Present => work(&mut self.follower.lock().model),
            Showing::Pause(paused) => work(&mut paused.model),
            Showing::Past(_, player) => work(player.model()),
        }
    }

    pub fn playhead(&self) -> Playhead {
        let state = self.follower.lock();
        let start = state.model.start();
        let until = state.model.now();
        let (mode, from, position) = match &self.showing {
            Showing::Present if state.ended => (Mode::Ended, state.flight.start(), until),
            Showing::Present => (Mode::Live, state.flight.start(), until),
            Showing::Pause(paused) => (Mode::Paused, paused.history.start(), paused.model.now()),
            Showing::Past(paused, player) => {
                (Mode::Paused, paused.history.start(), player.position())
            }
        };
        Playhead {
            mode,
            is_live: true,
            start,
            from: from.unwrap_or(start).max(start),
            until,
            position,
            minimap: state.model.minimap().clone(),
            loading: None,
        }
    }

    pub fn is_at_present(&self) -> bool {
        matches!(self.showing, Showing::Present)
    }

    pub fn toggle_pause(&mut self) {
        self.showing =
            if self.is_at_present() { Showing::Pause(self.pause()) } else { Showing::Present };
    }

    fn pause(&self) -> Box<Paused> {
        let state = self.follower.lock();
        Box::new(Paused { history: state.flight.history(), model: state.model.clone() })
    }

    /// Pauses at `ts`. If `ts` is at or past the end, the display returns to the present.
    pub fn seek(&mut self, ts: u64) -> Result<()> {
        let playhead = self.playhead();
        if ts >= playhead.until {
            self.showing = Showing::Present;
            return Ok(());
        }
        check_is_kept(ts, &playhead)?;
        let (paused, mut player) = match std::mem::replace(&mut self.showing, Showing::Present) {
            Showing::Past(paused, player) if ts <= paused.model.now() => (paused, player),
            Showing::Pause(paused) if ts <= paused.model.now() => with_player(paused)?,
            _ => with_player(self.pause())?,
        };
        player.seek(ts);
        self.showing = Showing::Past(paused, player);
        Ok(())
    }

    /// Returns a history that holds the end of the range, and the part of the range that it holds.
    pub fn history_of(&self, range: Range<u64>) -> Result<(FlightHistory, Range<u64>)> {
        let history = match &self.showing {
            Showing::Pause(paused) | Showing::Past(paused, _)
                if range.end <= paused.model.now() =>
            {
                paused.history.clone()
            }
            _ => self.follower.lock().flight.history(),
        };
        let playhead = self.playhead();
        let from = history.start().unwrap_or(0).max(playhead.start);
        check_is_kept(range.end, &Playhead { from, ..playhead })?;
        Ok((history, range.start.max(from)..range.end))
    }

    /// Makes a summary, or keeps it up to date, or lets it go. Returns whether work is left.
    pub fn keep_summary(&mut self, is_wanted: bool) -> Result<bool> {
        if !is_wanted {
            self.summary = None;
            return Ok(false);
        }
        let history = self.history_on_show();
        self.summary.get_or_insert_with(|| Summariser::new(Limits::LIVE)).follow_flight(&history)
    }

    fn history_on_show(&self) -> FlightHistory {
        match &self.showing {
            Showing::Pause(paused) | Showing::Past(paused, _) => paused.history.clone(),
            Showing::Present => self.follower.lock().flight.history(),
        }
    }

    /// Brings the tail up to the moment on show.
    pub fn fill_tail(&self, tail: &mut Tail) {
        match &self.showing {
            Showing::Past(_, player) => player.look_ahead(tail),
            Showing::Present | Showing::Pause(_) => tail.read_history(&self.history_on_show()),
        }
    }
}

fn check_is_kept(ts: u64, playhead: &Playhead) -> Result<()> {
    if ts < playhead.from {
        let kept = playhead.until.saturating_sub(playhead.from) / SECOND;
        bail!("that is older than the {kept} s of history in memory; press r to record for longer");
    }
    Ok(())
}

fn with_player(paused: Box<Paused>) -> Result<(Box<Paused>, Box<Player>)> {
    let oldest = paused.history.before(0);
    let player = Player::new(oldest.replay, oldest.checkpoint.model())?;
    Ok((paused, Box::new(player)))
}
