//! Fetches what a view needs from the session and no more, and decides when to do so again.

use std::time::Duration;

use super::view::{Fetched, Needs, View};
use super::view_state::{OwnUsage, ViewState};
use crate::event::Demand;
use crate::session::{Mode, Session};
use crate::source::live::Request;
use crate::source::proc::own_usage;
use crate::source::wake_schedule::WakeSchedule;

/// The time between refreshes while a seek or an analysis is under way.
const BUSY_PERIOD: Duration = Duration::from_millis(60);
/// The time between refreshes while a file plays, and just after a change, when an answer may be on
/// its way.
const QUICK_PERIOD: Duration = Duration::from_millis(250);
const QUICK_AFTER_CHANGE: Duration = Duration::from_secs(1);
/// Below this event rate, a live screen that gets no input is redrawn only as often as `top`
/// redraws.
const QUIET_EVENTS_A_SECOND: f64 = 500.0;
const SKIPPED_WHILE_QUIET: Duration = Duration::from_secs(2);
const UNATTENDED_AFTER: Duration = Duration::from_secs(3);

/// Our own CPU time is measured over at least this long.
const OWN_USAGE_PERIOD: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct Refresher {
    /// What the last refresh fetched.
    met: Needs,
    is_current: bool,
    has_playback_changed: bool,
    is_busy: bool,
    /// What went wrong in the last refresh.
    pub failure: Option<String>,
    since_change: Duration,
    /// Whether few events came between the last two refreshes.
    is_quiet: bool,
    /// Our own CPU time when it was last measured, and the real time since.
    own_cpu_time: Duration,
    since_measured: Duration,
}

impl Refresher {
    /// Asks for a refresh before the next frame.
    pub fn invalidate(&mut self) {
        self.is_current = false;
    }

    /// Asks for a refresh, like `invalidate`. The time that passed before a key press must not
    /// advance the playback that the key has just started.
    pub fn playback_changed(&mut self) {
        self.has_playback_changed = true;
        self.invalidate();
    }

    pub fn note_input(&mut self) {
        self.since_change = self.since_change.min(QUICK_AFTER_CHANGE);
    }

    /// Keeps refreshes quick for a while longer.
    pub fn expect_news(&mut self) {
        self.since_change = Duration::ZERO;
    }

    pub fn is_stale(&self, view: &dyn View, state: &ViewState) -> bool {
        !self.is_current || needs_of(view, state) != self.met
    }

    #[cfg(feature = "internals")]
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// Advances time by `elapsed`, and brings `state` and the view up to date.
    pub fn refresh(
        &mut self,
        session: &mut Session,
        view: &mut dyn View,
        state: &mut ViewState,
        elapsed: Duration,
    ) {
        self.since_change += elapsed;
        if self.is_stale(view, state) {
            self.expect_news();
        }
        let needs = needs_of(view, state);
        self.send_requests(session, &needs);
        if needs.catalogue != self.met.catalogue {
            state.catalogue = if needs.catalogue { session.catalogue() } else { Vec::new() };
        }

        let played = if self.has_playback_changed { Duration::ZERO } else { elapsed };
        let is_seeking = session.update(played);
        let events_before = state.snapshot.events_since_start();
        // The old list is freed first, so that the new list reuses its memory while that is still
        // in the CPU's cache.
        state.snapshot.processes = Vec::new();
        state.snapshot = session.snapshot(&needs.query);
        let new_events = state.snapshot.events_since_start().saturating_sub(events_before);
        self.is_quiet = (new_events as f64) < QUIET_EVENTS_A_SECOND * elapsed.as_secs_f64();
        let wants_summary = needs.timeline_columns.is_some();
        let summarising = session.keep_summary(wants_summary);
        let is_summarising = wants_summary && matches!(summarising, Ok(true));
        self.failure = summarising
            .err()
            .map(|cause| format!("the timeline is incomplete: {cause}; open the file again"));
        state.playhead = session.playhead();
        state.tail = session.tail();
        state.marked = session.marked();
        if let Some(pid) = needs.query.pid {
            for process in state.snapshot.processes.iter().filter(|process| process.pid == pid) {
                state.baseline.remember_mappings(process);
            }
        }
        let is_waiting = view.fetch(session, state, elapsed) == Fetched::Waiting;
        self.measure_own_usage(state, elapsed);

        self.met = needs;
        self.is_current = true;
        self.has_playback_changed = false;
        self.is_busy = is_seeking || is_summarising || is_waiting;
    }

    /// How long to wait before the next refresh.
    pub fn period(&self, state: &ViewState) -> Duration {
        let is_playing = matches!(state.playhead.mode, Mode::Playing(_));
        // A live source brings new work for as long as it runs, so only work that a key began is awaited.
        let is_unattended =
            self.since_change >= UNATTENDED_AFTER && state.playhead.mode == Mode::Live;
        if self.is_busy && !is_unattended {
            BUSY_PERIOD
        } else if is_playing || self.since_change < QUICK_AFTER_CHANGE {
            QUICK_PERIOD
        } else if self.is_quiet && is_unattended && !state.is_proc_only() {
            WakeSchedule::Draw.wait() + SKIPPED_WHILE_QUIET
        } else {
            WakeSchedule::Draw.wait()
        }
    }

    /// Tells the source what to start and stop collecting.
    fn send_requests(&self, session: &mut Session, needs: &Needs) {
        if needs.timed_faults != self.met.timed_faults {
            session.request(Request::TimeFaults(needs.timed_faults));
        }
        if needs.timed_interrupts != self.met.timed_interrupts {
            session.request(Request::Trace(Demand::Interrupts, needs.timed_interrupts));
        }
        if needs.idle_states != self.met.idle_states {
            session.request(Request::Trace(Demand::IdleStates, needs.idle_states));
        }
        let needs_sockets = |needs: &Needs| needs.sockets || needs.explained.is_some();
        if needs_sockets(needs) != needs_sockets(&self.met) {
            session.request(Request::Trace(Demand::Sockets, needs_sockets(needs)));
        }
        if needs.query.cgroups != self.met.query.cgroups {
            session.request(Request::WatchCgroups(needs.query.cgroups));
        }
        if needs.query.pid != self.met.query.pid {
            session.request(Request::Open(needs.query.pid));
        }
        if needs.explained != self.met.explained {
            session.request(Request::Explain(needs.explained));
        }
        session.watch_events(needs.tail.as_deref());
    }

    fn measure_own_usage(&mut self, state: &mut ViewState, elapsed: Duration) {
        self.since_measured += elapsed;
        if state.is_local && self.since_measured >= OWN_USAGE_PERIOD {
            let (cpu_time, rss_kb) = own_usage();
            let cpu_share = (cpu_time - self.own_cpu_time).div_duration_f64(self.since_measured);
            state.own_usage = Some(OwnUsage { cpu_share, rss_kb });
            self.own_cpu_time = cpu_time;
            self.since_measured = Duration::ZERO;
        }
    }
}

fn needs_of(view: &dyn View, state: &ViewState) -> Needs {
    let mut needs = view.needs(state);
    needs.query.window = state.window;
    needs
}
