//! Takes user stacks of the threads in focus, on a thread of its own.
//!
//! The kernel copies a thread's registers and the top of its stack each time that it leaves a CPU, and
//! now and then while it runs. That thread unwinds and names each copy, and sends on only the names. It
//! holds nothing that must be put back, so a run can end without it if some file system never answers.

mod asleep;
mod budget;
mod events;
mod files;
pub mod mappings;
mod processes;
pub mod records;
mod rings;
mod session;

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded, unbounded};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::time::ClockId;
use nix::unistd::gettid;

use self::rings::Trigger;
use self::session::Session;
use super::focus::Focus;
use crate::event::{MILLISECOND, SideEvent};
use crate::source::proc::read_clock;

/// The rings are read at least this often, so that a short-lived process's files can still be found.
const LONGEST_WAIT_MS: u16 = 50;
const SEND_EVERY: u64 = 200 * MILLISECOND;
/// The longest time that a caller waits for the sampling thread.
const PATIENCE: Duration = Duration::from_secs(5);

/// Returns why user stacks can't be sampled here, and the fix, if they can't.
pub fn check() -> Result<(), String> {
    Trigger::Switch.check().map_err(|cause| refusal(&cause))
}

fn refusal(cause: &io::Error) -> String {
    let fix = match cause.kind() {
        io::ErrorKind::PermissionDenied => {
            "run as root or with CAP_PERFMON, or for your own processes set `sysctl kernel.perf_event_paranoid=1`"
        }
        _ => "use Linux 4.1 or later with CONFIG_PERF_EVENTS",
    };
    format!(
        "cannot open perf events ({}), so functions are known only for long waits; {fix}",
        cause.kind()
    )
}

enum Order {
    Focus(Arc<Focus>),
    /// Samples the children of this thread of ours. The channel closes once the thread's perf
    /// events are open.
    WatchChildren(i32, Sender<()>),
    /// The trace ends at this time.
    Stop(u64),
}

#[derive(Clone)]
pub struct Sampling {
    orders: Sender<Order>,
    wake_pipe: Arc<PipeWriter>,
    /// It closes when the thread has ended.
    ended: Receiver<()>,
}

impl Sampling {
    pub fn start(clock: ClockId, side_events: Sender<(u64, SideEvent)>) -> Result<Self> {
        let ((orders, order_receiver), (closes_at_end, ended)) = (unbounded(), bounded::<()>(0));
        let (wake_reader, wake_writer) = io::pipe()?;
        super::spawn("tracetop-stacks", move || {
            let _closes_at_end = closes_at_end;
            run(clock, &order_receiver, &wake_reader, &side_events);
        })?;
        Ok(Self { orders, wake_pipe: Arc::new(wake_writer), ended })
    }

    /// Sends an order and wakes the thread. A byte is written only while few orders are queued, so
    /// the pipe never fills even if the thread is stuck.
    fn order(&self, order: Order) {
        if self.orders.send(order).is_ok() && self.orders.len() <= 2 {
            let _ = (&*self.wake_pipe).write(&[0]);
        }
    }

    pub fn set_focus(&self, focus: Arc<Focus>) {
        self.order(Order::Focus(focus));
    }

    /// Every process that the calling thread starts from now on is sampled from its first instruction.
    pub fn watch_own_children(&self) {
        let (closes_when_done, done) = bounded(0);
        self.order(Order::WatchChildren(gettid().as_raw(), closes_when_done));
        let _ = done.recv_timeout(PATIENCE);
    }

    pub fn stop(&self, ts: u64) {
        self.order(Order::Stop(ts));
    }

    /// Waits until the last stacks have been sent.
    pub fn wait_for_end(&self) {
        let _ = self.ended.recv_timeout(PATIENCE);
    }
}

fn run(
    clock: ClockId,
    orders: &Receiver<Order>,
    wake_pipe: &PipeReader,
    out: &Sender<(u64, SideEvent)>,
) {
    let (mut session, mut question, mut sent_at) = (None::<Session>, None, 0);
    loop {
        wait(session.as_ref(), wake_pipe, !orders.is_empty());
        // The time is read first, so that it is never later than a stop which is still on its way.
        let now = read_clock(clock);
        let order = match orders.try_recv() {
            Err(TryRecvError::Disconnected) => return,
            order => order.ok(),
        };
        let until = if let Some(Order::Stop(ts)) = order { ts } else { now };
        if let Some(session) = &mut session {
            session.read_rings(until);
            if order.is_some() || now >= sent_at + SEND_EVERY {
                send(session, until, out);
                sent_at = now;
            }
        }
        match order {
            Some(Order::Stop(_)) => return,
            Some(Order::Focus(focus)) => {
                if question.replace(focus.question).is_some_and(|it| it != focus.question) {
                    session = session.and_then(Session::keep_only_command);
                }
                if !focus.is_empty() {
                    session.get_or_insert_with(|| Session::start(clock)).watch(&focus.threads());
                }
            }
            Some(Order::WatchChildren(tid, _done)) => {
                session.get_or_insert_with(|| Session::start(clock)).watch_children_of(tid);
            }
            None => {}
        }
        session.iter_mut().for_each(|session| session.look_at_sleepers(now));
    }
}

fn wait(session: Option<&Session>, mut wake_pipe: &PipeReader, has_orders: bool) {
    let descriptors =
        [wake_pipe.as_fd()].into_iter().chain(session.into_iter().flat_map(Session::descriptors));
    let mut watched = Vec::from_iter(descriptors.map(|it| PollFd::new(it, PollFlags::POLLIN)));
    let timeout = match session {
        _ if has_orders => PollTimeout::ZERO,
        Some(session) if session.is_behind() => PollTimeout::ZERO,
        Some(_) => LONGEST_WAIT_MS.into(),
        None => PollTimeout::NONE,
    };
    let _ = poll(&mut watched, timeout);
    if watched[0].any() == Some(true) {
        let _ = wake_pipe.read(&mut [0; 64]);
    }
}

fn send(session: &mut Session, ts: u64, out: &Sender<(u64, SideEvent)>) {
    let samples = std::mem::take(&mut session.output.samples);
    let samples = (!samples.is_empty()).then_some(SideEvent::UserStacks(samples));
    for side_event in session.output.notices.drain(..).map(SideEvent::Notice).chain(samples) {
        let _ = out.send((ts, side_event));
    }
}
