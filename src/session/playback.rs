//! A file that plays in its own time, at a speed that the user chooses.

use std::time::Duration;

use anyhow::Result;

use super::player::Player;
use super::playhead::{Mode, Playhead};
use super::summariser::Summariser;
use super::tail::Tail;
use crate::event::{Batch, Hit, Replay, SideEvent, nanos};
use crate::model::{Model, Settings};
use crate::source::file::Saved;
use crate::timeline::Limits;

const SPEEDS: [f64; 9] = [0.01, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 16.0, 64.0];
const NORMAL_SPEED: usize = 4;

pub struct Playback {
    pub player: Player,
    pub summary: Summariser,
    is_summary_wanted: bool,
    /// The hit that the file was recorded for.
    pub hit: Option<Hit>,
    pub is_playing: bool,
    /// About how long the file lasts.
    duration: u64,
    /// The index of the present speed in `SPEEDS`.
    speed: usize,
}

impl Playback {
    pub fn new(saved: Saved) -> Result<Self> {
        let model = Model::new(Settings::to_play(saved.duration));
        let hit = recorded_hit(saved.replay.fork());
        let hit_end = hit.as_ref().map(|hit| hit.end);
        let summary = Summariser::new(Limits::for_file(saved.duration));
        let player = Player::new(saved.replay, model)?;
        let mut playback = Self {
            player,
            summary,
            is_summary_wanted: false,
            hit,
            is_playing: true,
            duration: saved.duration,
            speed: NORMAL_SPEED,
        };
        if let Some(ts) = hit_end {
            playback.seek(ts);
        }
        Ok(playback)
    }

    /// Returns whether work is left.
    pub fn update(&mut self, elapsed: Duration, tail: Option<&mut Tail>) -> bool {
        if self.is_playing {
            let played_ns = nanos(elapsed.mul_f64(SPEEDS[self.speed]));
            self.player.seek(self.player.position().saturating_add(played_ns));
            self.is_playing = !self.player.is_at_end();
        }
        self.player.catch_up(tail)
    }

    pub fn playhead(&self) -> Playhead {
        let mut playhead = self.player.playhead();
        if self.is_playing {
            playhead.mode = Mode::Playing(SPEEDS[self.speed]);
        }
        let summarised =
            self.summary.share_of(&self.player.scan).filter(|_| self.is_summary_wanted);
        let loading = playhead.loading.into_iter().chain(summarised);
        Playhead { loading: loading.reduce(f64::min), ..playhead }
    }

    /// Returns whether work is left.
    pub fn keep_summary(&mut self, is_wanted: bool) -> Result<bool> {
        self.is_summary_wanted = is_wanted;
        self.summary.follow_scan(&self.player.scan, is_wanted)
    }

    /// Returns roughly when the file ends. This is known before the file has been read.
    pub fn rough_end(&self) -> u64 {
        self.player.playhead().start.saturating_add(self.duration)
    }

    /// Pauses or resumes. At the end of the file, playback starts again from the beginning.
    pub fn toggle_pause(&mut self) {
        if self.player.is_at_end() {
            self.player.seek(0);
        }
        self.is_playing = !self.is_playing;
    }

    /// Pauses at `ts`.
    pub fn seek(&mut self, ts: u64) {
        self.is_playing = false;
        self.player.seek(ts);
    }

    pub fn change_speed(&mut self, by: isize) -> f64 {
        self.speed = self.speed.saturating_add_signed(by).min(SPEEDS.len() - 1);
        SPEEDS[self.speed]
    }
}

/// Returns the hit that the file was recorded for. A recording that a trigger made has it in the
/// first batch.
fn recorded_hit(mut replay: Box<dyn Replay>) -> Option<Hit> {
    let mut batch = Batch::default();
    replay.next(&mut batch);
    batch.side_events.iter().find_map(|(_, side_event)| match side_event {
        SideEvent::Hit(hit) => Some(hit.clone()),
        _ => None,
    })
}
