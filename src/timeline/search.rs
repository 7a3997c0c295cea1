//! Finds the span that the user means.

use std::ops::Range;

use super::picture::Picture;
use super::span::{Lane, Span, TrackKey, What, Writer};
use super::summary::Summary;
use super::track::Track;
use crate::event::{MILLISECOND, ThreadState};
use crate::track::{FramePart, TaskId};

/// A wait is long if it lasts at least a millisecond, and at least `1 / PART_OF_LONGEST` of the
/// longest wait on the searched tracks.
const PART_OF_LONGEST: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub track: TrackKey,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Earlier,
    Later,
}

impl Picture<'_> {
    /// The span that a column stands for. This is the column's longest wait if that is worth
    /// seeing, and otherwise the span with the most time that is not idle. Returns `None` if that
    /// can't be told without zooming in.
    pub fn main_span(&self, key: TrackKey, column: usize) -> Option<Span> {
        let time = self.grid.time_of(column);
        let is_telling = |span: &&Span| {
            self.has_every_span()
                || self.grid.is_long_wait(span)
                || span.overlap(&time) > self.grid.column_ns / 2
        };
        let weight = |span: &&Span| match span.what {
            What::Level { value, .. } => (0, value, 0),
            _ if self.grid.is_long_wait(span) => (span.ns(), 0, 0),
            _ => (0, i64::from(!span.is_idle()), span.overlap(&time)),
        };
        self.spans(key, time.clone()).filter(is_telling).max_by_key(weight).copied()
    }

    /// On these tracks, the span whose time is most like `time`.
    pub fn most_like(&self, tracks: &[TrackKey], time: &Range<u64>) -> Option<Found> {
        let time = time.start..time.end.max(time.start.saturating_add(1));
        self.best(tracks, &time, |span| {
            let together = span.drawn_end().max(time.end) - span.start.min(time.start);
            span.overlap(&time) as f64 / together as f64
        })
    }

    /// A frame's `doFrame` and `DrawFrame`, in the order in which they began.
    pub fn frame_slices(
        &self,
        process: TaskId,
        token: Option<i64>,
        time: &Range<u64>,
    ) -> Vec<Found> {
        let is_of_process = |key: &TrackKey| matches!(*key, TrackKey::Slices(id, _) if self.summary.threads.process_of(id) == process);
        let is_part = |span: &&Span| {
            let What::Slice(name) = span.what else { return false };
            let part = FramePart::of(self.summary.labels.slices[name].text.as_bytes());
            part.is_some_and(|part| part.is_of(token, &span.time(), time))
        };
        let mut found = Vec::new();
        for track in self.tracks().filter(is_of_process) {
            found.extend(
                self.spans(track, time.clone()).filter(is_part).map(|&span| Found { track, span }),
            );
        }
        found.sort_by_key(|it| (it.span.start, it.track));
        found
    }

    /// The span with the highest score on these tracks and in this time. The earlier track wins a
    /// tie.
    pub fn best(
        &self,
        tracks: &[TrackKey],
        time: &Range<u64>,
        score: impl Fn(&Span) -> f64,
    ) -> Option<Found> {
        let on_track = |&track: &TrackKey| {
            self.spans(track, time.clone()).map(move |&span| Found { track, span })
        };
        let all = tracks.iter().rev().flat_map(on_track).filter(|it| score(&it.span) > 0.0);
        all.max_by(|one, other| score(&one.span).total_cmp(&score(&other.span)))
    }
}

impl Summary {
    /// The long wait on these tracks that comes next after, or last before, a time on a track.
    pub fn next_long_wait(
        &self,
        tracks: &[TrackKey],
        from: (u64, TrackKey),
        direction: Direction,
    ) -> Option<Found> {
        let mut waits = Vec::new();
        for &key in tracks {
            let Some(track) = self.tracks.get(&key) else { continue };
            let spans = track.long.near(&(self.from..u64::MAX)).iter().chain(&track.open);
            let is_wanted = |span: &&Span| {
                // Some drivers' threads are blocked for the whole trace. Such a wait is skipped.
                let is_blocked =
                    matches!(span.what, What::State { state: ThreadState::Blocked, .. });
                let is_throughout = is_blocked && span.start <= self.from && span.end >= self.until;
                let is_wait = span.is_wait() || self.is_asleep_in_slice(key, span);
                span.ns() >= MILLISECOND && is_wait && !is_throughout
            };
            waits.extend(spans.filter(is_wanted).map(|&span| Found { track: key, span }));
        }
        // The threshold ignores unfinished waits. One of those could be so long that it hides every
        // finished wait.
        let longest_ns = waits.iter().filter(|it| it.span.is_whole).map(|it| it.span.ns()).max();
        waits.retain(|it| it.span.ns() >= longest_ns.unwrap_or(0) / PART_OF_LONGEST);
        let place = |it: &Found| (it.span.start, it.track);
        match direction {
            Direction::Later => waits.into_iter().filter(|it| place(it) > from).min_by_key(place),
            Direction::Earlier => waits.into_iter().filter(|it| place(it) < from).max_by_key(place),
        }
    }

    /// The longest of the kept slices whose name contains `text`, ignoring case.
    pub fn longest_slice_named(&self, text: &str) -> Option<Found> {
        let text = text.trim().to_lowercase();
        let is_named = Vec::from_iter(
            self.labels.slices.texts().map(|name| name.to_lowercase().contains(&text)),
        );
        let is_it =
            |it: &Found| matches!(it.span.what, What::Slice(name) if is_named[name.0 as usize]);
        let all = self.tracks.iter().flat_map(|(&track, kept)| {
            let spans = kept.long.near(&(self.from..u64::MAX)).iter().chain(&kept.open);
            spans.map(move |&span| Found { track, span })
        });
        all.filter(is_it).max_by_key(|it| (it.span.is_whole, it.span.ns(), it.span.start, it.track))
    }

    /// Whether the span is a sleep inside one of the thread's slices. Such a thread is in the
    /// middle of some work, so it is not waiting for work.
    fn is_asleep_in_slice(&self, key: TrackKey, span: &Span) -> bool {
        let (TrackKey::Thread(thread), What::State { state: ThreadState::Sleeping, .. }) =
            (key, span.what)
        else {
            return false;
        };
        let holds_it = |slice: &Span| slice.is_whole && slice.overlap(&span.time()) == span.ns();
        let has_slice = |slices: &Track| slices.long.near(&span.time()).iter().any(holds_it);
        let outermost =
            |writer| self.tracks.get(&TrackKey::Slices(thread, Lane { writer, depth: 0 }));
        [Writer::App, Writer::Driver, Writer::Fence]
            .into_iter()
            .filter_map(outermost)
            .any(|it| has_slice(it))
    }
}
