//! The reader thread: waits, drains the pipes, and sends what it has in time order.
//!
//! It wakes on a timer, or when a buffer is half full. It never wakes for a single event, since
//! its own waking is an event.

use std::io::{PipeReader, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{
    AtomicBool,
    Ordering::{Acquire, Relaxed},
};
use std::time::Duration;

use crossbeam_channel::{Receiver, SendTimeoutError, Sender};
use nix::poll::{PollFd, PollFlags, poll};

use super::addresses::Addresses;
use super::interference::{Effect, Interference};
use super::kernel_symbols::KernelSymbols;
use super::pace::Pace;
use super::pipes::Pipes;
use super::shared::{READ_DELAY, Shared};
use super::socket_budget::SocketBudget;
use super::steering::Steering;
use crate::event::{Batch, Packer, SideEvent};
use crate::perfetto::encode::PageEncoder;
use crate::source::ring::Route;
use crate::source::sorter::Sorter;
use crate::source::wake_schedule::WakeSchedule;

/// How often a reader that can't send looks whether the run has been abandoned.
const ABANDON_CHECK: Duration = Duration::from_millis(200);
/// Each batch costs two context switches, and a few batches are in memory at a time.
const BATCH_BYTES: usize = 256 << 10;
/// The first batch is held back until the list of processes arrives, so that a recording has that
/// list however soon it is cut off. Past this size, the batch is sent without the list.
const FIRST_BATCH_BYTES: usize = 16 << 20;

pub struct Reader {
    /// `pipes` and `interference` come before `shared`, so that they are dropped first. An instance
    /// can't be removed while its files are open.
    pub pipes: Option<Pipes>,
    pub interference: Option<Interference>,
    pub shared: Arc<Shared>,
    /// Only for a recording whose events nothing else needs.
    pub encoder: Option<PageEncoder>,
    /// Only for a run whose events go to nothing but trackers and a flight recorder.
    pub packer: Option<Packer>,
    /// `None` where no stacks are wanted.
    pub steering: Option<Steering>,
    pub socket_budget: SocketBudget,
    pub symbols: Arc<KernelSymbols>,
    /// `None` where nothing is traced.
    pub addresses: Option<Addresses>,
    /// Readable when another thread wants a round at once.
    pub wake_pipe: PipeReader,
    pub side_events: Receiver<(u64, SideEvent)>,
    pub batches: Sender<Batch>,
    pub spares: Receiver<Batch>,
    /// This is set if the reader ends with events still unread.
    pub cut_short: Arc<AtomicBool>,
    /// The time that the last batch reached. `None` before the first.
    pub sent_until: Option<u64>,
}

/// What ended a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Waking {
    /// The time was up, or another of our threads wanted a round.
    Ours,
    FillingBuffer,
    Interference,
}

/// Nobody takes batches any more.
struct Closed;

impl Reader {
    pub fn run(mut self) {
        let mut sorter = Sorter::default();
        let mut pace = Pace::new(self.shared.now());
        let mut waking = Waking::Ours;
        loop {
            // After a wake-up for interference, the next wait ignores inotify. Otherwise a process
            // that keeps writing to the settings would keep us awake.
            waking = self.wait(&pace, waking != Waking::Interference);
            let is_last = self.shared.is_last_round.load(Relaxed);
            let now = self.shared.now();
            if self.round(now, is_last, &mut sorter).is_err() || is_last {
                return;
            }
            match &self.pipes {
                Some(pipes) => pace.adjust(now, pipes.fill(), waking == Waking::FillingBuffer),
                None if self.sent_until.is_some() => pace.slow_down(),
                None => {}
            }
        }
    }

    /// Sends what has happened up to `now`, or in the last round all that there is.
    fn round(&mut self, now: u64, is_last: bool, sorter: &mut Sorter) -> Result<(), Closed> {
        let until = if is_last { u64::MAX } else { now.saturating_sub(READ_DELAY) };
        let awaits_list =
            self.sent_until.is_none() && !is_last && self.shared.listed_at.load(Acquire) >= until;
        self.gather_side_events(sorter);
        if let Some(pipes) = &mut self.pipes {
            pipes.begin_round(if is_last { u64::MAX } else { now });
        }
        while let Some(pipes) = &mut self.pipes {
            let is_held = awaits_list && self.sent_until.is_none();
            let batch_bytes = if is_held { FIRST_BATCH_BYTES } else { BATCH_BYTES };
            // Culprits are found only in records, so events are not packed into rows while any
            // thread is in focus.
            let packer = self.packer.as_mut().filter(|_| self.shared.focus().is_empty());
            let route = self.encoder.as_mut().map(Route::Encoder).or(packer.map(Route::Packer));
            let Some(reached) = pipes.drain(sorter, route, batch_bytes) else {
                break;
            };
            self.send(sorter, reached.min(until).min(now), false)?;
        }
        if is_last && let Some(pipes) = &mut self.pipes {
            pipes.finish(now, &mut sorter.batch);
        }
        if awaits_list && self.sent_until.is_none() {
            return Ok(());
        }
        self.send(sorter, until, true)
    }

    fn wait(&self, pace: &Pace, polls_inotify: bool) -> Waking {
        let watch = |fd| PollFd::new(fd, PollFlags::POLLIN);
        let mut watched = vec![watch(self.wake_pipe.as_fd())];
        let interference = self.interference.as_ref().filter(|_| polls_inotify);
        watched.extend(interference.and_then(Interference::descriptor).map(watch));
        let first_pipe = watched.len();
        if let Some(pipes) = &self.pipes
            && pace.polls_pipes()
        {
            watched.extend(pipes.descriptors().map(watch));
        }
        let scheduled_ms = WakeSchedule::Drain.wait().as_millis() as u16 + 1;
        let longest_ms = self.steering.as_ref().map_or(u16::MAX, Steering::longest_wait_ms);
        let _ = poll(&mut watched, pace.wait_ms.min(scheduled_ms).min(longest_ms));
        match watched.iter().position(|watch| watch.any() == Some(true)) {
            Some(0) => {
                let _ = (&self.wake_pipe).read(&mut [0; 64]);
                Waking::Ours
            }
            Some(index) if index < first_pipe => Waking::Interference,
            Some(_) => Waking::FillingBuffer,
            None => Waking::Ours,
        }
    }

    /// Takes the sampler's side events, and those that tell what others have done to our tracing.
    fn gather_side_events(&mut self, sorter: &mut Sorter) {
        let sent_until = self.sent_until.unwrap_or(0).max(self.shared.started);
        let side_events = &mut sorter.batch.side_events;
        let effect = match &mut self.interference {
            Some(interference) => interference.look(&self.shared, sent_until, side_events),
            None => Effect::None,
        };
        side_events.extend(self.side_events.try_iter());

        let Some(pipes) = self.pipes.as_mut().filter(|_| effect != Effect::None) else { return };
        let has_new_page_size = pipes.follow_buffer();
        if has_new_page_size || effect != Effect::BufferChanged {
            pipes.rewind(sent_until);
            discard_records(&mut sorter.batch, sent_until);
            self.encoder.iter_mut().for_each(PageEncoder::discard);
            self.packer.iter_mut().for_each(Packer::forget_times);
        }
        if effect == Effect::Taken {
            (self.pipes, self.interference) = (None, None);
        }
    }

    /// Blocks while the channel is full. The kernel then overwrites, and counts what is lost.
    fn send(&mut self, sorter: &mut Sorter, until: u64, ends_round: bool) -> Result<(), Closed> {
        self.gather_side_events(sorter);
        let mut batch = self.spares.try_recv().unwrap_or_default();
        match &mut self.encoder {
            Some(encoder) => sorter.cut_with_encoded(until, encoder, ends_round, &mut batch),
            None => sorter.cut(until, &mut batch),
        }
        let since = self.sent_until.unwrap_or(0);
        let have_modules_changed = self.symbols.follow_modules(since, self.shared.now());
        if let Some(steering) = &mut self.steering {
            if have_modules_changed {
                steering.stacks.forget_addresses();
            }
            steering.take(&mut batch, &self.shared.focus(), self.shared.now());
        }
        self.socket_budget.check(&mut batch);
        if let Some(addresses) = &mut self.addresses {
            addresses.hide(&mut batch);
        }
        self.sent_until = Some(batch.until);
        for (_, side_event) in &batch.side_events {
            match side_event {
                SideEvent::Loss(loss) => self.shared.note_gap(loss.until),
                SideEvent::Gap(gap) => self.shared.note_gap(gap.end),
                _ => {}
            }
        }
        loop {
            batch = match self.batches.send_timeout(batch, ABANDON_CHECK) {
                Ok(()) => return Ok(()),
                Err(SendTimeoutError::Disconnected(_)) => return Err(Closed),
                Err(SendTimeoutError::Timeout(unsent)) => unsent,
            };
            if self.shared.is_abandoned.load(Relaxed) {
                self.cut_short.store(true, Relaxed);
                return Err(Closed);
            }
        }
    }
}

/// Drops what has been read from the kernel, whose times can't be trusted. Losses keep their
/// counts, and are moved to `ts`, where a gap begins.
fn discard_records(batch: &mut Batch, ts: u64) {
    batch.records.clear();
    batch.payloads.clear();
    batch.rows.clear();
    for (start, side_event) in &mut batch.side_events {
        if let SideEvent::Loss(loss) = side_event {
            (*start, loss.until) = (ts, ts);
        }
    }
}
