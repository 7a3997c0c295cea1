//! Schedules the threads' wake-ups. A wake-up costs more than the events of a quiet second do, so
//! each thread wakes once a second. The threads wake in the order in which work passes between
//! them.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Select};
use nix::time::ClockId;

use super::proc::read_clock;
use crate::event::{MILLISECOND, SECOND};

/// In milliseconds after each whole second of the boot clock.
#[derive(Clone, Copy)]
pub enum WakeSchedule {
    Sample = 900,
    Drain = 10,
    Draw = 120,
}

impl WakeSchedule {
    /// How long until it is next due.
    pub fn wait(self) -> Duration {
        let offset = self as u64 * MILLISECOND;
        let since_last = (read_clock(ClockId::CLOCK_BOOTTIME) + SECOND - offset) % SECOND;
        Duration::from_nanos(SECOND - since_last)
    }
}

/// A plain `recv` spins and yields before it sleeps, and every yield is another context switch.
pub fn receive<T>(channel: &Receiver<T>, deadline: Option<Instant>) -> Result<T, RecvTimeoutError> {
    let mut select = Select::new();
    select.recv(channel);
    let ready = match deadline {
        Some(deadline) => {
            select.select_deadline(deadline).map_err(|_| RecvTimeoutError::Timeout)?
        }
        None => select.select(),
    };
    Ok(ready.recv(channel)?)
}
