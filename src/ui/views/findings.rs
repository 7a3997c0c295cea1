//! The few findings at the top of the Overview. Those of a source that is arriving come from its log of
//! waits. Those of a file, or of a moment in the past, are worked out in the background by a replay.

use std::ops::Range;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::columns::units;
use crate::event::Hit;
use crate::event::text::counted;
use crate::report::headline;
use crate::session::{Explainer, Session};
use crate::subjects::anrs::{self, Anrs};
use crate::subjects::frames::Frames;
use crate::subjects::startups::Startups;
use crate::ui::route::Subject;
use crate::ui::theme::{CHOSEN, FAINT, WARM};
use crate::ui::view::Fetched;
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::take_top;
use crate::ui::widgets::text::LineWriter;
use crate::why::{Answer, Question};

const MOST_FINDINGS: usize = 3;
/// If a window has more events than this, a replay explains only its end.
const MOST_EVENTS: u64 = 1_000_000;
/// While a file plays, findings stay for at least this long, and so many times what they took.
const LEAST_AGE: Duration = Duration::from_secs(2);
const PAUSE_FACTOR: u32 = 10;

pub struct Item {
    text: String,
    pub in_timeline: Subject,
    pub to_explain: Subject,
}

#[derive(Default)]
pub struct Findings {
    hit: Option<Hit>,
    pub items: Vec<Item>,
    /// The text that is shown while there are no findings.
    note: String,
    /// The range that a replay was last asked about.
    asked: Option<Range<u64>>,
    was_loading: bool,
    explainer: Option<Explainer>,
    until_next: Duration,
}

impl Findings {
    pub fn new(session: &Session) -> Self {
        Self { hit: session.hit().cloned(), ..Self::default() }
    }

    pub fn fetch(&mut self, session: &Session, state: &ViewState, elapsed: Duration) -> Fetched {
        if let Some(mut answer) = session.live_findings(state.window) {
            let snapshot = &state.snapshot;
            // As in `why`, each CPU that was seen at all must have been seen for most of the time.
            let seen = snapshot.cpus.iter().map(|row| row.load.observed_ns).filter(|&ns| ns > 0);
            answer.is_well_seen = snapshot.traces_wakeups()
                && seen.min().is_some_and(|ns| ns > snapshot.window_ns / 2);
            (self.explainer, self.asked) = (None, None);
            self.show(Some(&answer), state);
            return Fetched::All;
        }
        self.until_next = self.until_next.saturating_sub(elapsed);
        if let Some((answer, took)) = self.explainer.as_ref().and_then(Explainer::poll) {
            (self.explainer, self.until_next) = (None, LEAST_AGE.max(took * PAUSE_FACTOR));
            self.show(answer.ok().as_ref(), state);
        }
        let range = range_to_explain(state);
        let (is_moving, is_loading) =
            (state.playhead.is_moving(), state.playhead.loading.is_some());
        let is_another_time = self.asked.as_ref() != Some(&range);
        let length = |time: &Range<u64>| time.end - time.start;
        let has_grown = self.asked.as_ref().is_none_or(|asked| length(asked) < length(&range) / 2);
        let is_due = match is_moving {
            true => self.explainer.is_none() && (self.until_next.is_zero() || has_grown),
            // Gaps that are found late can change the answer.
            false => is_another_time || self.was_loading && !is_loading,
        };
        let is_summing = state.marked.is_some() && !state.snapshot.is_of_range;
        if is_due && !is_summing {
            (self.asked, self.was_loading) = (Some(range.clone()), is_loading);
            let start = || session.explain(range, Question::Anyone).ok();
            self.explainer = state.snapshot.has_thread_states().then(start).flatten();
            // The findings of another moment would pass for this one's.
            if self.explainer.is_none() || is_another_time && !is_moving {
                self.show(None, state);
            }
        }
        if self.explainer.is_some() { Fetched::Waiting } else { Fetched::All }
    }

    fn show(&mut self, answer: Option<&Answer>, state: &ViewState) {
        let of_hit = self.hit.iter().map(|hit| {
            let subject = Subject::hit(hit);
            Item {
                text: format!("Trigger: {}", units::hit(hit)),
                in_timeline: subject,
                to_explain: subject,
            }
        });
        let findings =
            answer.iter().flat_map(|answer| &answer.findings).filter(|it| it.marker.is_none()).map(
                |finding| Item {
                    text: headline(finding),
                    in_timeline: Subject::wait(finding.thread.id, &finding.time_to_see()),
                    to_explain: Subject::wait(finding.thread.id, &finding.time),
                },
            );
        self.items = of_hit.chain(of_apps(state)).chain(findings).take(MOST_FINDINGS).collect();

        self.note = match answer {
            _ if !state.snapshot.has_thread_states() => String::new(),
            None if self.explainer.is_some() => "Looking for what lost time.".into(),
            None => "No findings: this time is no longer in memory.".into(),
            Some(answer) if !answer.is_well_seen => "No findings: too little was seen.".into(),
            Some(answer) if answer.waiting_in_background > 0 => {
                "No findings: only threads at nice 19 or in SCHED_IDLE waited long.".into()
            }
            Some(answer) => format!(
                "No thread lost much of {} to a CPU, disk or memory.",
                units::duration(answer.range.end - answer.range.start)
            ),
        };
    }

    /// Removes the lines that it draws on from the top of `area`.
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

/// Returns the last ANR, the app with the worst janky frame, and the slowest start if it was slow.
fn of_apps(state: &ViewState) -> impl Iterator<Item = Item> {
    let snapshot = &state.snapshot;
    let item = |text: String, subject| Item { text, in_timeline: subject, to_explain: subject };
    let anr = snapshot
        .rows::<Anrs>()
        .last()
        .map(|anr| item(anrs::columns::sentence(anr), Subject::anr(anr)));
    let apps = snapshot
        .rows::<Frames>()
        .iter()
        .filter(|row| !row.process.name.ends_with("surfaceflinger"));
    let worst = apps.filter_map(|row| {
        Some((row, row.figures.worst.first().filter(|it| it.frame.jank.is_janky())?))
    });
    let frames = worst.min_by_key(|(_, frame)| frame.rank()).map(|(row, frame)| {
        let overrun = frame
            .frame
            .overrun_ns
            .filter(|&ns| ns > 0)
            .map(|ns| format!(", up to {} over", units::signed_duration(ns)));
        let text = format!(
            "Jank in {} of {}{}: {}",
            row.figures.janky,
            counted(row.figures.count, "frame"),
            overrun.unwrap_or_default(),
            units::named(&row.process)
        );
        item(text, Subject::frame(frame))
    });
    let slowest =
        snapshot.rows::<Startups>().iter().filter(|row| row.is_slow()).max_by_key(|row| row.ns);
    let start = slowest.map(|row| {
        item(format!("The {} took {}", row.title(), units::duration(row.ns)), Subject::startup(row))
    });
    [anr, frames, start].into_iter().flatten()
}

fn range_to_explain(state: &ViewState) -> Range<u64> {
    let time = state.summed_time();
    let share = (MOST_EVENTS as f64 / state.snapshot.event_count().max(1) as f64).min(1.0);
    let left_out_ns = ((time.end - time.start) as f64 * (1.0 - share)) as u64;
    (time.start + left_out_ns).max(state.playhead.from).min(time.end)..time.end
}
