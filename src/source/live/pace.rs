//! How long the reader waits between rounds, and whether it lets the kernel end the wait.

use crate::event::MILLISECOND;
use crate::source::proc::Uname;

const FIRST_WAIT_MS: u16 = 20;
const LONGEST_WAIT_MS: u16 = 1000;
/// Before Linux 6.9 `poll` may miss a filling buffer, and a burst must fit between two rounds.
const LONGEST_WAIT_BEFORE_6_9_MS: u16 = 200;
const LONGEST_WAIT_WITHOUT_POLL_MS: u16 = 100;
/// The kernel should end a wait when a buffer is half full. Below this fill, it did so too early.
const NEARLY_EMPTY: f64 = 0.1;
/// After this many early wake-ups in a row, the pipes are no longer polled. Old kernels ignore
/// `buffer_percent`, and someone may have set it to 0.
const MAX_EARLY_WAKEUPS: u8 = 3;

pub struct Pace {
    pub wait_ms: u16,
    longest_wait_ms: u16,
    early_wakeups: u8,
    last_round: u64,
}

impl Pace {
    pub fn new(now: u64) -> Self {
        let polls_reliably = Uname::read().is_at_least(6, 9);
        let longest_wait_ms =
            if polls_reliably { LONGEST_WAIT_MS } else { LONGEST_WAIT_BEFORE_6_9_MS };
        Self { wait_ms: FIRST_WAIT_MS, longest_wait_ms, early_wakeups: 0, last_round: now }
    }

    pub fn polls_pipes(&self) -> bool {
        self.early_wakeups < MAX_EARLY_WAKEUPS
    }

    /// Sets the next wait after a round at `now`. `fill` is how full the fullest buffer was, from 0
    /// to 1.
    pub fn adjust(&mut self, now: u64, fill: f64, woken_by_kernel: bool) {
        if woken_by_kernel {
            self.early_wakeups = if fill < NEARLY_EMPTY { self.early_wakeups + 1 } else { 0 };
        }
        let round_ms = now.saturating_sub(self.last_round) / MILLISECOND;
        self.last_round = now;

        // The aim is to find the fullest buffer a third full, without changing pace abruptly.
        let ms_to_fill = round_ms.max(1) as f64 / fill.max(1e-6);
        let ideal_ms = (ms_to_fill / 3.0) as u16;
        let gradual_ms = ideal_ms.clamp(self.wait_ms / 4, self.wait_ms * 2);
        let longest_ms =
            if self.polls_pipes() { self.longest_wait_ms } else { LONGEST_WAIT_WITHOUT_POLL_MS };
        self.wait_ms = gradual_ms.clamp(1, longest_ms);
    }

    /// With no pipes, there are only side events to pass on.
    pub fn slow_down(&mut self) {
        self.wait_ms = LONGEST_WAIT_MS;
    }
}
