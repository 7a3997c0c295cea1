//! The moves that Esc can retrace: to a long wait, to a culprit, and to what another view names.

use std::ops::Range;

use super::rows::{Group, RowKey};
use super::viewport::Viewport;
use super::words::matches;
use super::{Place, Timeline};
use crate::event::{MILLISECOND, ThreadState};
use crate::timeline::{Direction, Found, Picture, Span, TrackKey, What, WokenBy};
use crate::ui::route::Subject;
use crate::ui::view::Outcome;
use crate::why::{Cause, Culprit};

/// Past this many places, the oldest are forgotten.
const MOST_PLACES: usize = 500;
/// A jump zooms in on a span that is narrower than this many columns.
const LEAST_COLUMNS: u64 = 4;
/// This many of the threads that led to a culprit stay visible.
const MOST_BESIDE: usize = 3;

/// A span that is to be selected as soon as the picture has it.
#[derive(Clone, Debug)]
pub struct Sought {
    /// 0 for any slice or stall.
    tid: i32,
    pub time: Range<u64>,
    subject: Subject,
}

impl Timeline {
    pub(super) fn remember_place(&mut self, is_entry: bool) {
        if self.earlier.len() == MOST_PLACES {
            self.earlier.remove(0);
        }
        self.earlier.push((self.place.clone(), is_entry));
    }

    pub(super) fn restore(&mut self, place: Place) {
        (self.place, self.sought, self.wait_tracks) = (place, None, None);
        self.rows.forget_activity();
        self.layout.expect_jump();
    }

    pub(super) fn open(&mut self, subject: Subject) {
        let (tid, time) = match subject {
            Subject::Stall { tid, start, end, .. } => (tid, start..end),
            Subject::Slice { start, end } => (0, start..end),
            Subject::Frame { process: thread, due: start, end, .. }
            | Subject::Anr { main_thread: thread, start, end }
            | Subject::Startup { main_thread: thread, start, end } => (thread.tid, start..end),
            Subject::Machine
            | Subject::Cgroup(_)
            | Subject::Process(_)
            | Subject::Thread { .. } => return,
        };
        let (viewport, cursor) = (Viewport::around(&time), time.start.midpoint(time.end));
        self.restore(Place { viewport, cursor, ..Place::default() });
        self.sought = Some(Sought { tid, time, subject });
    }

    pub(super) fn find(&mut self, Sought { tid, time, subject }: Sought, picture: &Picture) {
        if let Subject::Frame { process, token, due, start, end } = subject
            && let parts @ [first, ..] = &picture.frame_slices(process, token, &(start..end))[..]
        {
            self.show_together(parts, picture);
            // If the late start was longer than the frame, select the slice that delayed the frame.
            let before = picture.most_like(&[first.track], &(due..start));
            if let Some(found) = before.filter(|_| start - due > end - start) {
                self.select(found, picture);
            }
            return;
        }
        // A launch's own slice has exactly the same time, but belongs to `system_server`.
        let is_of_thread_alone = matches!(subject, Subject::Startup { .. } | Subject::Anr { .. });
        let thread = picture.summary.threads.holder_at(tid, time.end);
        let is_candidate = |key: &TrackKey| match key {
            TrackKey::Stalls(_) | TrackKey::Async(_) => !is_of_thread_alone,
            TrackKey::Slices(..) if thread.is_none() => true,
            _ => thread.is_some() && key.thread() == thread,
        };
        let mut tracks = Vec::from_iter(picture.tracks().filter(is_candidate));
        tracks.sort_by_key(|&key| (key.thread().is_none(), key));
        // Another thread's stall or slice may be just as similar, so it is accepted only if its
        // time matches exactly.
        let own = Vec::from_iter(tracks.iter().copied().filter(|key| key.thread().is_some()));
        let exact = picture
            .most_like(&tracks, &time)
            .filter(|it| it.span.time() == time || thread.is_none());
        match exact.or_else(|| picture.most_like(&own, &time)) {
            Some(found) => self.select(found, picture),
            None => self.select_row(thread.map(TrackKey::Thread), picture),
        }
    }

    /// Pins each slice's track and its thread at the top, and selects the first slice among its
    /// children.
    fn show_together(&mut self, slices: &[Found], picture: &Picture) {
        let with_thread = |it: &Found| Some([TrackKey::Thread(it.track.thread()?), it.track]);
        self.place.beside.clear();
        for track in slices.iter().filter_map(with_thread).flatten() {
            if !self.place.beside.contains(&track) {
                self.place.beside.push(track);
            }
        }
        self.select(slices[0], picture);
    }

    fn select_row(&mut self, track: Option<TrackKey>, picture: &Picture) {
        track.into_iter().for_each(|track| self.rows.uncover(track, picture));
        (self.place.row, self.place.chosen) = (track.map(RowKey::Track), None);
        self.layout.expect_jump();
    }

    fn select(&mut self, found: Found, picture: &Picture) {
        self.select_row(Some(found.track), picture);
        self.place.chosen = Some(found);
        self.keep_cursor_in(&found.span);
    }

    pub(super) fn keep_cursor_in(&mut self, span: &Span) {
        self.place.cursor =
            self.place.cursor.clamp(span.start, span.drawn_end().max(span.start + 1) - 1);
    }

    /// The tracks to search stay the same from one wait to the next.
    pub(super) fn go_to_long_wait(&mut self, direction: Direction, picture: &Picture) -> Outcome {
        let from = self
            .place
            .chosen
            .map_or((self.place.cursor, TrackKey::Gaps), |it| (it.span.start, it.track));
        let other_end = (if direction == Direction::Later { 0 } else { u64::MAX }, TrackKey::Gaps);
        let search =
            |tracks: &[TrackKey], from| picture.summary.next_long_wait(tracks, from, direction);
        let mut tracks =
            self.wait_tracks.take().unwrap_or_else(|| self.threads_in_question(picture));
        let is_widened = search(&tracks, other_end).is_none();
        if is_widened {
            tracks = self.all_threads(picture);
        }
        let next = search(&tracks, from);
        let Some(found) = next.or_else(|| search(&tracks, other_end)) else {
            return Outcome::Message(self.why_no_wait(picture).into());
        };

        self.jump_to(found, picture);
        self.wait_tracks = Some(tracks);
        match (next, direction) {
            _ if is_widened => {
                Outcome::Message("it has no long wait, so this is another thread's".into())
            }
            (None, Direction::Later) if self.earlier.len() > 1 => {
                Outcome::Message("wrapped to the first".into())
            }
            (None, Direction::Earlier) => Outcome::Message("wrapped to the last".into()),
            _ => Outcome::Refetch,
        }
    }

    fn why_no_wait(&self, picture: &Picture) -> &'static str {
        if !picture.tracks().any(|key| matches!(key, TrackKey::Cpu(_))) {
            "this trace has no switches, so waits were not seen"
        } else if self.rows.filter.is_empty() {
            "no long wait was seen"
        } else {
            "no thread that matches the filter has a long wait; Esc clears it"
        }
    }

    /// Jumps to a span. The zoom stays the same if the span is easy to see at that zoom.
    fn jump_to(&mut self, found: Found, picture: &Picture) {
        self.remember_place(false);
        let (span, grid) = (found.span, &picture.grid);
        self.place.cursor = span.start.midpoint(span.end);
        let columns = span.ns() / grid.column_ns;
        if !(LEAST_COLUMNS..grid.count as u64).contains(&columns) {
            self.place.viewport = Viewport::around(&span.time());
            self.rows.forget_activity();
        } else if span.overlap(&grid.time()) < span.ns() {
            self.place.viewport =
                Viewport::placing(self.place.cursor, grid.count / 2, grid.column_ns);
        }
        self.place.beside.clear();
        self.select(found, picture);
    }

    /// Goes to the longest slice whose name matches the filter. This is for a filter that matches
    /// no track.
    pub(super) fn go_to_named_slice(&mut self, picture: &Picture) {
        if let Some(found) = picture.summary.longest_slice_named(&self.rows.filter) {
            self.rows.filter.clear();
            self.jump_to(found, picture);
            self.place.viewport = Viewport::around(&found.span.time());
            self.rows.forget_activity();
        }
    }

    /// Moves the cursor to the selection's edge in this direction, and from there to the edge of
    /// the next span on screen.
    pub(super) fn go_to_edge(&mut self, direction: Direction, picture: &Picture) {
        let Some(track) = self.place.row.and_then(RowKey::track) else { return };
        let (cursor, time) = (self.place.cursor, picture.grid.time());
        let spans = picture.spans(track, time).chain(self.selection.as_ref().map(|it| &it.span));
        let edge = |span: &Span| {
            if direction == Direction::Later { span.drawn_end() - 1 } else { span.start }
        };
        let is_ahead = |span: &&Span| {
            edge(span) != cursor && (edge(span) > cursor) == (direction == Direction::Later)
        };
        if let Some(&span) = spans.filter(is_ahead).min_by_key(|span| edge(span).abs_diff(cursor)) {
            (self.place.cursor, self.place.chosen) = (edge(&span), Some(Found { track, span }));
        }
    }

    fn threads_in_question(&self, picture: &Picture) -> Vec<TrackKey> {
        let Some(row) = self.selected_row() else { return self.all_threads(picture) };
        match (row.key, row.key.track()) {
            (RowKey::Group(Group::Process(_)), _) => row.members.clone(),
            (_, Some(key @ (TrackKey::Stalls(_) | TrackKey::ThreadStalls(_)))) => vec![key],
            (_, Some(TrackKey::Thread(id) | TrackKey::Slices(id, _))) => vec![TrackKey::Thread(id)],
            _ => self.all_threads(picture),
        }
    }

    /// The tracks of the threads that match the filter, except tracetop's own threads. Their memory
    /// stall tracks are included, because a thread may be running during a stall.
    fn all_threads(&self, picture: &Picture) -> Vec<TrackKey> {
        let summary = picture.summary;
        let is_wanted = |key: &TrackKey| match *key {
            TrackKey::Thread(id) | TrackKey::ThreadStalls(id) => {
                Some(summary.threads.process_of(id).tid) != summary.own_pid
                    && matches(&self.rows.filter, *key, picture)
            }
            _ => false,
        };
        picture.tracks().filter(is_wanted).collect()
    }

    /// Returns whether the selection leads to another track.
    pub(super) fn go_to_culprit(&mut self, picture: &Picture) -> bool {
        let Some(from) = self.selection else { return false };
        let Some(Lead { track, time, is_running }) = self.lead(&from, picture) else {
            return false;
        };
        let score = |span: &Span| match span.what {
            What::State { state, .. } if is_running && state != ThreadState::Running => 0.0,
            _ => span.overlap(&time) as f64,
        };
        self.remember_place(false);
        self.wait_tracks = None;
        if from.track.thread().is_some() && from.track != track {
            let beside = &mut self.place.beside;
            beside.retain(|&key| key != from.track && key != track);
            beside.push(from.track);
            beside.drain(..beside.len().saturating_sub(MOST_BESIDE));
        }
        match picture.best(&[track], &time, score) {
            Some(found) => self.select(found, picture),
            None => {
                self.select_row(Some(track), picture);
                self.place.cursor =
                    self.place.cursor.min(time.end.saturating_sub(1)).max(time.start);
            }
        }
        true
    }

    fn lead(&self, Found { track, span }: &Found, picture: &Picture) -> Option<Lead> {
        let holder = |tid: i32, ts: u64| picture.summary.threads.holder_at(tid, ts);
        let lead = |track: TrackKey, time: Range<u64>| Lead { track, time, is_running: false };
        match (span.what, track) {
            (What::TimeSlice { tid }, _) => {
                Some(lead(TrackKey::Thread(holder(tid, span.start)?), span.time()))
            }
            (What::State { state: ThreadState::Running, .. }, _) => {
                // Look at what the thread waited for before this span, skipping any short wait for
                // a CPU.
                let before = |ts: u64| ts.saturating_sub(1)..ts;
                let is_short_wait = |it: &&Span| {
                    matches!(it.what, What::State { state: ThreadState::Runnable, .. })
                        && it.ns() < MILLISECOND
                };
                let queued = picture.spans(*track, before(span.start)).find(is_short_wait);
                Some(lead(*track, before(queued.unwrap_or(span).start)))
            }
            (What::Stall { tid, .. }, TrackKey::Stalls(_))
            | (What::Kill { tid, .. } | What::Anr { tid }, _) => {
                Some(lead(TrackKey::Thread(holder(tid, span.end)?), span.time()))
            }
            _ if self.end_of_chain().is_some() => None,
            (What::State { woken_by: WokenBy::Thread(tid), .. }, _) => {
                self.culprit().or_else(|| {
                    Some(lead(
                        TrackKey::Thread(holder(tid, span.end)?),
                        span.end.saturating_sub(1)..span.end,
                    ))
                })
            }
            _ => self.culprit(),
        }
    }

    /// The culprit of the selection, if that culprit is not a thread.
    pub(super) fn end_of_chain(&self) -> Option<String> {
        Some(match self.explanation.finding.as_ref()?.main_loss()?.by.as_ref()? {
            Culprit::Thread(_) => return None,
            Culprit::Disk(name) => format!("disk {name}"),
            Culprit::Cgroup(path) => format!("the limit of cgroup {path}"),
            Culprit::Irq(name) => format!("interrupt {name}"),
            Culprit::Address(address) => format!("the peer at {address}"),
        })
    }

    fn culprit(&self) -> Option<Lead> {
        let finding = self.explanation.finding.as_ref()?;
        let loss = finding.main_loss()?;
        let Some(Culprit::Thread(culprit)) = &loss.by else { return None };
        let wait = finding.longest_waits.iter().find(|wait| wait.cause.by == loss.by);
        let time = wait.map_or(&finding.time, |wait| &wait.time).clone();
        Some(Lead {
            track: TrackKey::Thread(culprit.id),
            time,
            is_running: loss.cause == Cause::Cpu,
        })
    }
}

/// Where Enter goes: to what this track mostly did in this time.
struct Lead {
    track: TrackKey,
    time: Range<u64>,
    /// Whether the thread is blamed for running, whatever else it did in that time.
    is_running: bool,
}
