//! The few findings at the top of the Overview. They are worked out in the background, and on a
//! live machine only when the sums show that there may be something to explain. Until a busy machine's
//! events can be replayed at little cost, the sums say who waited.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::columns::units;
use crate::event::{Hit, KTHREADD, MILLISECOND, SECOND};
use crate::model::{ProcessRow, Snapshot};
use crate::report::headline;
use crate::session::{Explainer, Session};
use crate::ui::route::{ProcessKey, Subject};
use crate::ui::theme::{CHOSEN, FAINT, WARM};
use crate::ui::view::Fetched;
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_top;
use crate::ui::widgets::text::LineWriter;
use crate::why::{Answer, Question};

const MOST_FINDINGS: usize = 3;
/// Of a window with more events than this, only the end is explained.
const MOST_EVENTS: u64 = 1_000_000;
const MOST_LIVE_EVENTS: u64 = 200_000;
/// Live, events are replayed no faster than this on average, which takes about 1% of a CPU. Some
/// may be replayed at once, so that a quiet machine's findings never wait.
const LIVE_EVENTS_A_SECOND: f64 = 10_000.0;
const FIRST_LIVE_EVENTS: u64 = 50_000;
/// Longer than it takes to afford a replay, so only findings that were left for a while are this old.
const OLDEST_LIVE_NS: u64 = 25 * SECOND;
/// While time moves, findings stay for at least this long, and so many times what they took.
const LEAST_AGE: Duration = Duration::from_secs(2);
/// The sums can't tell a sleep on a lock or a peer from an idle one, so a live machine on which
/// nobody waits otherwise is replayed this seldom, and only with half of the allowance.
const BETWEEN_LOOKS_AT_SLEEPS: Duration = Duration::from_secs(5);
const LIVE_PAUSE_FACTOR: u32 = 100;
const FILE_PAUSE_FACTOR: u32 = 10;
/// No thread of a process that has waited less than this can have a finding.
const LEAST_WAIT_NS: u64 = 10 * MILLISECOND;
const LONG_WAIT_NS: u64 = 250 * MILLISECOND;

const LOOKING: &str = "Looking for what lost time.";

pub struct Item {
    text: String,
    pub in_timeline: Subject,
    pub to_explain: Subject,
}

#[derive(Default)]
pub struct Findings {
    hit: Option<Hit>,
    pub items: Vec<Item>,
    /// What stands in their place while there are none.
    note: String,
    asked: Option<Range<u64>>,
    was_loading: bool,
    explainer: Option<Explainer>,
    until_next: Duration,
    /// How many events a live run may replay now.
    allowance: u64,
    /// Whether what is shown came from a replay, even one that found nothing.
    has_answer: bool,
    /// Until the sums may be shown afresh. Their rows must not move under the cursor.
    until_sums: Duration,
    until_look_at_sleeps: Duration,
}

impl Findings {
    pub fn new(session: &Session) -> Self {
        Self { hit: session.hit().cloned(), allowance: FIRST_LIVE_EVENTS, ..Self::default() }
    }

    pub fn fetch(&mut self, session: &Session, state: &ViewState, elapsed: Duration) -> Fetched {
        self.until_next = self.until_next.saturating_sub(elapsed);
        self.until_sums = self.until_sums.saturating_sub(elapsed);
        self.until_look_at_sleeps = self.until_look_at_sleeps.saturating_sub(elapsed);
        let earned = (elapsed.as_secs_f64() * LIVE_EVENTS_A_SECOND) as u64;
        self.allowance = MOST_LIVE_EVENTS.min(self.allowance + earned);
        if let Some((answer, took)) = self.explainer.as_ref().and_then(Explainer::poll) {
            self.show(answer.ok().as_ref(), state);
            let factor = if state.playhead.is_live { LIVE_PAUSE_FACTOR } else { FILE_PAUSE_FACTOR };
            (self.explainer, self.until_next) = (None, LEAST_AGE.max(took * factor));
        }
        let is_live = state.playhead.is_moving() && state.playhead.is_live;
        let most_events = if is_live { MOST_LIVE_EVENTS } else { MOST_EVENTS };
        let range = range_to_explain(state, most_events);
        // Gaps that are found late can change the answer.
        let (is_moving, is_loading) =
            (state.playhead.is_moving(), state.playhead.loading.is_some());
        let length = |time: &Range<u64>| time.end - time.start;
        let has_grown = self.asked.as_ref().is_none_or(|asked| length(asked) < length(&range) / 2);
        let has_only_sleeps = is_live && !has_waits(&state.snapshot);
        let cost_of_look = state.snapshot.event_count().saturating_mul(2);
        // The last answer stays while a look at the sleeps is being saved up for.
        let is_look_awaited = !self.until_look_at_sleeps.is_zero()
            || self.has_answer && (self.allowance + 1..=MOST_LIVE_EVENTS).contains(&cost_of_look);
        let is_time = self.until_next.is_zero() && !(has_only_sleeps && is_look_awaited);
        let is_due = match is_moving {
            true => self.explainer.is_none() && (is_time || has_grown),
            false => self.asked.as_ref() != Some(&range) || self.was_loading && !is_loading,
        };
        let is_summing = state.marked.is_some() && !state.snapshot.is_of_range;
        let looks_at_sleeps = has_only_sleeps
            && cost_of_look <= self.allowance
            && has_woken_sleepers(&state.snapshot);
        let is_worth_it =
            state.snapshot.has_thread_states() && (!has_only_sleeps || looks_at_sleeps);
        let cost =
            if is_live && is_worth_it { most_events.min(state.snapshot.event_count()) } else { 0 };
        if is_due && cost > self.allowance {
            let is_recent =
                |asked: &Range<u64>| range.end.saturating_sub(asked.end) < OLDEST_LIVE_NS;
            let is_answered = self.has_answer && self.asked.as_ref().is_some_and(is_recent);
            if !is_answered && self.until_sums.is_zero() {
                self.show_sums(&state.snapshot);
            }
        } else if is_due && !is_summing {
            self.allowance -= cost;
            if looks_at_sleeps {
                self.until_look_at_sleeps = BETWEEN_LOOKS_AT_SLEEPS;
            }
            let is_another_time = self.asked.as_ref() != Some(&range);
            (self.asked, self.was_loading) = (Some(range.clone()), is_loading);
            let start = || Explainer::start(session.replay(range)?, Question::Anyone);
            self.explainer = is_worth_it.then(start).and_then(Result::ok);
            // Those of another moment would pass for this one's.
            if self.explainer.is_none() || is_another_time && !is_moving {
                self.show(None, state);
            }
        }
        // The frames of a live run come at their own pace, and one more would cost more than the wait.
        let is_awaited = self.explainer.is_some() && !is_live;
        if is_awaited { Fetched::Waiting } else { Fetched::All }
    }

    fn show_sums(&mut self, snapshot: &Snapshot) {
        // The kernel's own threads idle in the blocked state.
        let mut waiters = Vec::from_iter(waiters(snapshot).filter(|it| it.ppid != Some(KTHREADD)));
        waiters.sort_unstable_by_key(|process| (Reverse(longest_wait(process)), process.pid));
        let item = |process: &ProcessRow| {
            let (ns, what) = longest_wait(process);
            let subject = Subject::Process(ProcessKey::of(process));
            let (name, pid, time) = (&process.name, process.pid, units::duration(ns));
            let text = format!("The threads of {name} {pid} spent {time} {what}; y says why");
            Item { text, in_timeline: subject, to_explain: subject }
        };
        self.items = waiters.into_iter().take(MOST_FINDINGS).map(item).collect();
        (self.note, self.has_answer, self.until_sums) = (LOOKING.into(), false, LEAST_AGE);
    }

    fn show(&mut self, answer: Option<&Answer>, state: &ViewState) {
        self.has_answer = answer.is_some();
        let of_hit = self.hit.iter().map(|hit| {
            let subject = Subject::hit(hit);
            Item {
                text: format!("Trigger: {}", units::hit(hit)),
                in_timeline: subject,
                to_explain: subject,
            }
        });
        let findings = answer.iter().flat_map(|answer| &answer.findings).map(|finding| Item {
            text: headline(finding),
            in_timeline: Subject::wait(finding.thread.id, &finding.time_to_see()),
            to_explain: Subject::wait(finding.thread.id, &finding.time),
        });
        self.items = of_hit.chain(findings).take(MOST_FINDINGS).collect();

        let snapshot = &state.snapshot;
        let is_well_seen = answer.map_or_else(
            || snapshot.traces_wakeups() && snapshot.unseen_ns < snapshot.window_ns / 2,
            |answer| answer.is_well_seen,
        );
        let length = self.asked.as_ref().map_or(0, |range| range.end - range.start);
        self.note = match answer {
            _ if !snapshot.has_thread_states() => String::new(),
            None if self.explainer.is_some() => LOOKING.into(),
            None if has_waits(snapshot) => "No findings: this time is no longer in memory.".into(),
            _ if !is_well_seen => "No findings: too little was seen.".into(),
            _ if any_waiters(snapshot).any(|process| !process.has_foreground_thread) => {
                "No findings: only threads at nice 19 or in SCHED_IDLE waited long.".into()
            }
            _ => format!(
                "No thread lost much of {} to a CPU, disk or memory.",
                units::duration(length)
            ),
        };
    }

    /// Takes the lines that it uses from the top of `area`.
    pub fn draw(&self, buffer: &mut Buffer, area: &mut Rect, cursor: Option<usize>) {
        if self.items.is_empty() && !self.note.is_empty() {
            LineWriter::new(buffer, take_top(area, 1)).skip(1).write(&self.note, FAINT);
        }
        for (index, item) in self.items.iter().enumerate() {
            let style = if cursor == Some(index) { CHOSEN } else { WARM };
            let line = take_top(area, 1);
            buffer.set_style(line, style);
            LineWriter::new(buffer, line).skip(1).write("▸ ", style).write(&item.text, style);
        }
    }
}

fn range_to_explain(state: &ViewState, most_events: u64) -> Range<u64> {
    let time = state.summed_time();
    let share = (most_events as f64 / state.snapshot.event_count().max(1) as f64).min(1.0);
    let left_out_ns = ((time.end - time.start) as f64 * (1.0 - share)) as u64;
    (time.start + left_out_ns).max(state.playhead.from).min(time.end)..time.end
}

fn has_waits(snapshot: &Snapshot) -> bool {
    waiters(snapshot).next().is_some()
}

/// Whether some program has both slept long and run, as it must have if a sleep is known to be a loss.
fn has_woken_sleepers(snapshot: &Snapshot) -> bool {
    let is_program = |it: &&ProcessRow| !it.is_tracetop && it.ppid != Some(KTHREADD);
    let mut states = snapshot.processes.iter().filter(is_program).map(|it| &it.activity.states);
    states.any(|it| it.sleeping_ns >= least_wait_ns(snapshot) && it.running_ns > 0)
}

fn least_wait_ns(snapshot: &Snapshot) -> u64 {
    (snapshot.window_ns / 10).clamp(LEAST_WAIT_NS, LONG_WAIT_NS)
}

/// What its threads spent most time waiting for. A memory stall may be a part of either of the others.
fn longest_wait(process: &ProcessRow) -> (u64, &'static str) {
    let (activity, states) = (&process.activity, &process.activity.states);
    let for_cpu = (states.runnable_ns, "waiting for a CPU");
    for_cpu.max((states.blocked_ns, "blocked")).max((activity.stall_ns, "in memory stalls"))
}

/// The processes that may have a finding.
fn waiters(snapshot: &Snapshot) -> impl Iterator<Item = &ProcessRow> {
    any_waiters(snapshot).filter(|process| process.has_foreground_thread)
}

/// The processes that have waited long, even if all their threads are in the background. A process
/// has waited at least as long as any of its threads.
fn any_waiters(snapshot: &Snapshot) -> impl Iterator<Item = &ProcessRow> {
    let least_ns = least_wait_ns(snapshot);
    let has_waited = move |process: &&ProcessRow| {
        let (activity, states) = (&process.activity, &process.activity.states);
        let waits = [states.runnable_ns, states.blocked_ns, activity.stall_ns];
        waits.into_iter().fold(0, u64::saturating_add) >= least_ns
    };
    snapshot.processes.iter().filter(|it| !it.is_tracetop).filter(has_waited)
}
