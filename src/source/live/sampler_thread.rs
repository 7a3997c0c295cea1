//! The sampler thread. It also switches events, which can take the kernel a long time, so that
//! neither the reader nor the screen waits for that.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::control::Request;
use super::focus::Focus;
use super::sampling::Sampling;
use super::shared::Shared;
use super::tracer::Tracer;
use crate::event::{Demand, MILLISECOND, SECOND, SideEvent};
use crate::source::proc::{
    Pass, Sampler, Sink, Wanted, is_in_pid_namespace, last_id, list_sockets, send_waits,
};
use crate::source::wake_schedule::{WakeSchedule, receive};

/// Reading every thread's state is costly, and a machine that loses events is busy already.
const STATES_AT_MOST_EVERY: u64 = 3 * SECOND;
/// A gap that ended more recently than this is probably one of several. The next gap would make the
/// thread states unknown again.
const QUIET_AFTER_GAP: u64 = 500 * MILLISECOND;

pub struct SamplerThread {
    pub shared: Arc<Shared>,
    pub sampler: Sampler,
    /// It is `None` where no user stacks are taken.
    pub sampling: Option<Sampling>,
    pub requests: Receiver<Request>,
    pub side_events: Sender<(u64, SideEvent)>,
    /// The user asked for faults to be timed throughout.
    pub keep_faults: bool,
    /// What else is traced throughout, whatever is on screen.
    pub kept_demands: BTreeSet<Demand>,
    /// Whether interrupts are traced although the user did not ask for them. Each packet causes
    /// several, so they are paused together with sockets.
    pub may_pause_interrupts: bool,
    /// Whether sockets are traced, or are only paused by their budget.
    pub needs_sockets: bool,
    /// What is read for as long as it is on screen, or always.
    pub wanted: Wanted,
    /// Whether the kernel takes stacks for us.
    pub has_stacks: bool,
    /// When the last scan that read thread states began.
    pub states_read_at: Option<u64>,
}

impl SamplerThread {
    pub fn run(mut self) {
        // If this thread panics, the run ends and cleans up like any other.
        let _end = EndOnDrop(self.shared.clone());
        // Waits are read before the scan of /proc, because a wait that is under way may end before
        // the scan does.
        self.send_waits(&[]);
        self.needs_sockets = self.kept_demands.contains(&Demand::Sockets);
        // The first batch waits for the scan, so this list comes before every event that needs it.
        self.send_sockets(self.shared.started);
        self.sample(Pass::First);
        // In a PID namespace there is no list to wait for.
        self.shared.note_listed(self.shared.started);
        let mut due = Instant::now() + WakeSchedule::Sample.wait();
        loop {
            match receive(&self.requests, Some(due)) {
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => break,
                Ok(Request::Switch(event, on)) => self.switch(&event, on),
                Ok(Request::TimeFaults(_)) if self.keep_faults => {}
                Ok(Request::TimeFaults(on)) => self.change(|tracer| tracer.time_faults(on)),
                Ok(Request::Trace(demand, on)) => self.meet(demand, on),
                Ok(Request::PauseSockets(is_paused)) if self.needs_sockets => {
                    self.change(|tracer| tracer.trace(Demand::Sockets, !is_paused));
                    if self.may_pause_interrupts && !self.wanted.interrupts {
                        self.change(|tracer| tracer.trace(Demand::Interrupts, !is_paused));
                    }
                }
                Ok(Request::PauseSockets(_)) => {}
                Ok(Request::WatchCgroups(on)) => self.wanted.cgroups = on,
                Ok(Request::Open(pid)) => {
                    self.sampler.open(pid);
                    self.sample(Pass::Mappings);
                }
                Ok(Request::Explain(tid)) => self.change_focus(|focus| focus.open(tid)),
                Ok(Request::Follow(tids)) => self.follow(tids),
                Ok(Request::Arm(allowed)) => self.change_focus(|focus| focus.allowed = allowed),
                Err(RecvTimeoutError::Timeout) => {
                    if self.shared.focus().is_stale() {
                        self.change_focus(Focus::refresh);
                    }
                    self.sample(Pass::Routine);
                    // Only /proc names the holder of a file lock that the waiter gives up on.
                    if self.wanted.is_only_explaining && self.shared.focus().has_command {
                        self.send_waits(&[]);
                    }
                    due = Instant::now() + WakeSchedule::Sample.wait();
                }
            }
        }
        // Waits are read again at the end. Only now is it certain that the CPU of each runnable
        // thread has been seen, and which waits never ended.
        self.send_waits(self.sampler.not_asleep());
        if self.wanted.evidence {
            self.send_sockets(self.shared.now());
        }
        self.sampling.iter().for_each(|sampling| sampling.stop(self.shared.now()));
        self.wanted.last_traced_id = self.shared.with_tracer(|tracer| {
            self.shared.was_off_at_stop.get_or_init(|| tracer.is_stopped());
            let last_id = last_id();
            tracer.stop();
            last_id
        });
        self.shared.stopped.store(self.shared.now(), Relaxed);
        self.sample(Pass::Last);
        self.sampling.iter().for_each(Sampling::wait_for_end);
    }

    fn sample(&mut self, pass: Pass) {
        let is_on = |event| self.shared.with_tracer(|tracer| tracer.is_on(event)).unwrap_or(false);
        let traces_switches = is_on("sched/sched_switch");
        let births_are_traced = traces_switches && is_on("task/task_newtask");
        let now = self.shared.now();
        let last_gap_end = self.shared.last_gap_end.load(Relaxed);
        // The last pass comes after tracing has stopped, when a state says nothing of the trace.
        let thread_states = traces_switches
            && matches!(pass, Pass::First | Pass::Routine)
            && are_states_due(now, self.states_read_at, last_gap_end);
        if thread_states {
            self.states_read_at = Some(now);
        }
        let wanted =
            Wanted { cpu_time: !traces_switches, births_are_traced, thread_states, ..self.wanted };
        let mut sink = ToReader { shared: &self.shared, side_events: &self.side_events };
        self.sampler.sample(pass, wanted, &mut sink);
        if thread_states {
            self.send_waits(self.sampler.not_asleep());
        }
        // The reader's own schedule follows a routine pass closely.
        if pass != Pass::Routine {
            self.shared.wake_reader();
        }
    }

    fn meet(&mut self, demand: Demand, on: bool) {
        if demand == Demand::Interrupts {
            self.wanted.interrupts = on;
        }
        if !self.kept_demands.contains(&demand) {
            self.change(|tracer| tracer.trace(demand, on));
            if demand == Demand::Sockets {
                self.needs_sockets = on;
                self.send_sockets(self.shared.backdated());
            }
        }
    }

    /// Lists the sockets, if they are traced. A peer that never answers makes no event, so only this list
    /// can show that it is a culprit.
    fn send_sockets(&self, ts: u64) {
        let is_on =
            || self.shared.with_tracer(|tracer| tracer.is_on("tcp/tcp_probe")) == Some(true);
        if !self.needs_sockets || !is_on() || is_in_pid_namespace() {
            return;
        }
        let focus = self.shared.focus();
        let list = list_sockets(&focus.threads(), ts, &|| self.shared.now());
        let awaited = list.unanswered.iter().filter(|it| focus.contains(it.tid));
        let awaited = BTreeSet::from_iter(awaited.map(|it| (it.remote, it.local)));
        let owing = list.unanswered.iter().filter(|it| awaited.contains(&(it.local, it.remote)));
        let peers =
            Vec::from_iter(owing.map(|it| it.tid).filter(|&it| it > 0 && !focus.contains(it)));
        ToReader { shared: &self.shared, side_events: &self.side_events }
            .send(ts, SideEvent::Sockets(list));
        if !peers.is_empty() {
            self.follow(peers);
        }
    }

    fn follow(&self, culprits: Vec<i32>) {
        self.change_focus(|focus| {
            for tid in culprits {
                if focus.has_room() {
                    focus.add_culprit(tid);
                }
            }
        });
    }

    /// Reads from /proc and sends the current waits of the threads in focus, and of `others`.
    fn send_waits(&self, others: &[i32]) {
        if self.wanted.evidence {
            let focus = self.shared.focus();
            let tids = [&focus.threads(), &focus.newborn(), others].concat();
            send_waits(
                &tids,
                &mut ToReader { shared: &self.shared, side_events: &self.side_events },
            );
        }
    }

    fn change_focus(&self, change: impl FnOnce(&mut Focus)) {
        let mut focus = Focus::clone(&self.shared.focus());
        change(&mut focus);
        self.shared.set_focus(focus);
        self.sampling.iter().for_each(|sampling| sampling.set_focus(self.shared.focus()));
        if self.has_stacks {
            let armed = self.shared.with_tracer(|tracer| tracer.take_stacks(&self.shared.focus()));
            if let Some(Err(cause)) = armed {
                let notice = SideEvent::Notice(format!("stacks are no longer taken: {cause:#}"));
                let _ = self.side_events.send((self.shared.backdated(), notice));
            }
        }
        // The threads in focus may have begun a wait that the trigger did not see.
        self.send_waits(&[]);
    }

    fn switch(&self, event: &str, on: bool) {
        self.change(|tracer| if on { tracer.enable(event) } else { tracer.disable(event) });
        // While the event was off, threads may have changed state unseen.
        if on && event.starts_with("sched/") {
            self.shared.note_gap(self.shared.now());
        }
    }

    /// Changes what is traced, then reports how that went and what is on now.
    fn change(&self, change: impl FnOnce(&mut Tracer) -> Result<()>) {
        let mut sink = ToReader { shared: &self.shared, side_events: &self.side_events };
        self.shared.with_tracer(|tracer| {
            if let Err(cause) = change(tracer) {
                tracer.notices.push(format!("{cause:#}"));
            }
            for notice in tracer.notices.drain(..) {
                sink.send_backdated(SideEvent::Notice(notice));
            }
            sink.send_backdated(tracer.enabled());
        });
        self.shared.wake_reader();
    }
}

/// The trace tells a thread's state only when it changes. So /proc is asked at the start, and again
/// after a gap, or a thread that sleeps for long would stay unknown.
fn are_states_due(now: u64, read_at: Option<u64>, last_gap_end: u64) -> bool {
    let Some(read_at) = read_at else { return true };
    last_gap_end > read_at
        && now.saturating_sub(last_gap_end) >= QUIET_AFTER_GAP
        && now.saturating_sub(read_at) >= STATES_AT_MOST_EVERY
}

struct ToReader<'a> {
    shared: &'a Shared,
    side_events: &'a Sender<(u64, SideEvent)>,
}

impl Sink for ToReader<'_> {
    fn now(&self) -> u64 {
        self.shared.now()
    }

    fn backdated(&self) -> u64 {
        self.shared.backdated()
    }

    fn send(&mut self, ts: u64, side_event: SideEvent) {
        // Otherwise a scan of very many threads would stand still until the reader's next round.
        if self.side_events.is_full() {
            self.shared.wake_reader();
        }
        // A scan sends this after all the names.
        let ends_list = matches!(side_event, SideEvent::Processes(_));
        let _ = self.side_events.send((ts, side_event));
        if ends_list {
            self.shared.note_listed(ts);
        }
    }
}

struct EndOnDrop(Arc<Shared>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.is_last_round.store(true, Relaxed);
        self.0.wake_reader();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_are_read_at_the_start_and_after_a_gap_but_not_often() {
        let due = |now_ms, gap_end_ms| {
            are_states_due(now_ms * MILLISECOND, Some(10 * SECOND), gap_end_ms * MILLISECOND)
        };
        assert!(are_states_due(SECOND, None, 0));
        assert!(!due(60_000, 0), "there was no gap");
        assert!(!due(60_000, 9_000), "they were read after the gap");
        assert!(!due(12_000, 11_000), "they were read two seconds ago");
        assert!(!due(20_000, 19_900), "the gap has only just ended");
        assert!(due(13_000, 11_000));
    }
}
