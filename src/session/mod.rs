//! Joins a source to the model and the recorder, on one timeline for live and replay.
//!
//! The dashboard asks a [`Session`] for snapshots. It holds no lock while it draws, so a stalled
//! terminal delays nothing else.

pub mod around_hit;
mod arriving;
mod chunker;
mod cut_out;
mod explainer;
mod follower;
mod heaps;
mod history;
mod job;
mod marked;
mod output;
mod playback;
mod player;
mod playhead;
mod recorder;
mod saving;
mod summariser;
mod tail;

use std::ops::Range;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use self::arriving::Arriving;
pub use self::chunker::Chunker;
pub use self::cut_out::CutOut;
pub use self::explainer::Explainer;
pub use self::follower::Follower;
pub use self::heaps::Heaps;
pub use self::history::{Flight, FlightHistory, History, LateGaps, Place};
pub use self::job::Job;
use self::marked::Marked;
pub use self::output::{Output, RoomMaker};
use self::playback::Playback;
pub use self::playhead::{Mode, Playhead};
pub use self::recorder::{Recorder, Status};
use self::tail::Tail;
pub use self::tail::TailLine;
use crate::event::Feed;
use crate::event::{Hit, SECOND};
use crate::model::{Model, Query, Snapshot, Window};
use crate::source::file::Saved;
use crate::source::live::{Control, Request};
use crate::timeline::SharedSummary;
use crate::why::{Answer, Evidence, NoMatch, Question};

enum Source {
    /// This machine's kernel.
    Live(Arriving, Control),
    /// A recording that is arriving through a pipe.
    Stream(Arriving),
    File(Box<Playback>),
}

pub struct Session {
    source: Source,
    tail: Option<Tail>,
    marked: Option<Marked>,
    /// The threads that save ranges or history to files. Each stays here until its result has been
    /// reported.
    saves: Vec<JoinHandle<Status>>,
    pub heaps: Heaps,
}

impl Session {
    fn of(source: Source, heaps: Heaps) -> Self {
        Self { source, tail: None, marked: None, saves: Vec::new(), heaps }
    }

    pub fn live(feed: Box<dyn Feed>, control: Control, flight_bytes: usize) -> Result<Self> {
        let arriving = Arriving::new(Follower::start(feed, flight_bytes)?);
        Ok(Self::of(Source::Live(arriving, control), Heaps::default()))
    }

    pub fn stream(feed: Box<dyn Feed>, flight_bytes: usize) -> Result<Self> {
        let arriving = Arriving::new(Follower::start(feed, flight_bytes)?);
        Ok(Self::of(Source::Stream(arriving), Heaps::default()))
    }

    pub fn play(mut saved: Saved) -> Result<Self> {
        let heaps = Heaps::new(std::mem::take(&mut saved.heaps));
        Ok(Self::of(Source::File(Box::new(Playback::new(saved)?)), heaps))
    }

    /// Opens a file paused, either at the hit that it was recorded for or else at its end.
    pub fn open(saved: Saved) -> Result<Self> {
        let mut session = Self::play(saved)?;
        if session.hit().is_none() {
            session.seek(u64::MAX)?;
        }
        Ok(session)
    }

    /// Lets `elapsed` of real time pass. Returns whether work is left, and it should be called again.
    pub fn update(&mut self, elapsed: Duration) -> bool {
        let tail = self.tail.as_mut();
        let is_seeking = match &mut self.source {
            Source::Live(arriving, _) | Source::Stream(arriving) => arriving.update(tail),
            Source::File(playback) => playback.update(elapsed, tail),
        };
        let restarts = self.restarts();
        if let Some(outdated) = self.marked.take_if(|marked| marked.restarts != restarts) {
            self.marked = self.sum(outdated.range).ok();
        }
        let is_summing = self.marked.as_mut().is_some_and(|marked| marked.model().is_none());
        is_seeking || is_summing
    }

    fn restarts(&self) -> u32 {
        match &self.source {
            Source::Live(..) | Source::Stream(_) => 0,
            Source::File(playback) => playback.player.scan.lock().restarts,
        }
    }

    /// Marks a range and pauses at its end. Once the range has been summed, every snapshot covers
    /// only that range.
    pub fn mark(&mut self, range: Range<u64>) -> Result<()> {
        ensure!(range.start < range.end, "the range is empty; move, then mark its other end");
        // For a live source or a stream, seeking to the very end would return to the present.
        let is_live = self.arriving().is_some();
        let last = if is_live { self.playhead().until.saturating_sub(1) } else { u64::MAX };
        self.seek(range.end.min(last))?;
        self.marked = Some(self.sum(range)?);
        Ok(())
    }

    fn sum(&self, range: Range<u64>) -> Result<Marked> {
        let restarts = self.restarts();
        let place = self.history_of(range.clone())?.0.with_levels_before(range.start);
        let end = match &self.source {
            Source::File(playback) => range.end.min(playback.rough_end()),
            Source::Live(..) | Source::Stream(_) => range.end,
        };
        Marked::start(range.clone(), place, end.saturating_sub(range.start), restarts)
    }

    /// Returns a history that holds the end of the range, and the part of the range that it holds.
    fn history_of(&self, range: Range<u64>) -> Result<(Box<dyn History>, Range<u64>)> {
        ensure!(range.start <= range.end, "the range ends before it starts");
        match &self.source {
            Source::Live(arriving, _) | Source::Stream(arriving) => {
                let (history, range) = arriving.history_of(range)?;
                Ok((Box::new(history), range))
            }
            Source::File(playback) => Ok((Box::new(playback.player.scan.clone()), range)),
        }
    }

    /// Returns whether a range was marked.
    pub fn clear_mark(&mut self) -> bool {
        self.marked.take().is_some()
    }

    pub fn marked(&self) -> Option<Range<u64>> {
        self.marked.as_ref().map(|marked| marked.range.clone())
    }

    /// Writes the marked range to a new file, or else all that the flight recorder holds.
    pub fn save(&mut self) -> Result<()> {
        let hint = "this is already a file; to save a part of it, mark that with m in the timeline";
        let place = match self.marked() {
            Some(range) => self.history_of(range.clone())?.0.with_levels_before(range.start),
            None => self.follower().ok().context(hint)?.lock().flight.history().before(0),
        };
        self.saves.push(saving::save(place, self.marked())?);
        Ok(())
    }

    /// Whether a file is about to be completed.
    pub fn is_saving(&self) -> bool {
        !self.saves.is_empty() || self.follower().is_ok_and(Follower::is_saving)
    }

    /// The files that have been completed, or have failed, since the last call.
    pub fn take_finished(&mut self) -> Vec<Status> {
        let mut finished = self.follower().map(Follower::take_finished).unwrap_or_default();
        let saves = self.saves.extract_if(.., |save| save.is_finished());
        finished.extend(saves.filter_map(|save| save.join().ok()));
        finished
    }

    /// Keeps the timeline's summary up to date. A live source or a stream has a summary only while
    /// it is wanted. A file always gets one, but sooner if it is wanted. Returns whether work is
    /// left.
    pub fn keep_summary(&mut self, is_wanted: bool) -> Result<bool> {
        match &mut self.source {
            Source::Live(it, _) | Source::Stream(it) => it.keep_summary(is_wanted),
            Source::File(it) => it.keep_summary(is_wanted),
        }
    }

    pub fn summary(&self) -> Option<&SharedSummary> {
        match &self.source {
            Source::Live(it, _) | Source::Stream(it) => it.summary.as_ref().map(|it| &it.summary),
            Source::File(playback) => Some(&playback.summary.summary),
        }
    }

    /// Returns the hit that the file was recorded for.
    pub fn hit(&self) -> Option<&Hit> {
        match &self.source {
            Source::Live(..) | Source::Stream(_) => None,
            Source::File(playback) => playback.hit.as_ref(),
        }
    }

    fn with_model<T>(&mut self, work: impl FnOnce(&mut Model) -> T) -> T {
        match &mut self.source {
            Source::Live(arriving, _) | Source::Stream(arriving) => arriving.with_model(work),
            Source::File(playback) => work(playback.player.model()),
        }
    }

    /// The figures of the marked range, or else as of the moment on show.
    pub fn snapshot(&mut self, query: &Query) -> Snapshot {
        match self.marked.as_mut().and_then(Marked::model) {
            Some(model) => model.snapshot(query),
            None => self.with_model(|model| model.snapshot(query)),
        }
    }

    /// Returns a place from which a range can be replayed, whichever moment is on show.
    pub fn place_before(&self, range: Range<u64>) -> Result<Place> {
        let (history, range) = self.history_of(range)?;
        Ok(history.before(range.start))
    }

    /// Starts to answer a question about a range, whichever moment is on show.
    pub fn explain(&self, range: Range<u64>, question: Question) -> Result<Explainer> {
        self.examine(range, move |evidence| question.answer(evidence))
    }

    /// Like `explain`, for any function of a range's evidence.
    pub fn examine<T: Send + 'static>(
        &self,
        range: Range<u64>,
        answer: impl FnOnce(&Evidence) -> Result<T, NoMatch> + Send + 'static,
    ) -> Result<Explainer<T>> {
        let (history, range) = self.history_of(range)?;
        Explainer::start(history.to_explain(&range), range, answer)
    }

    /// Returns the findings about who lost the most time in the window. Returns `None` unless the
    /// present moment of a live source or a stream is displayed.
    pub fn live_findings(&self, window: Window) -> Option<Answer> {
        let state = &mut *self.arriving().filter(|it| it.is_at_present())?.follower.lock();
        Some(state.log.findings(window.ns().unwrap_or(u64::MAX), state.model.trackers()))
    }

    pub fn playhead(&self) -> Playhead {
        match &self.source {
            Source::Live(arriving, _) | Source::Stream(arriving) => arriving.playhead(),
            Source::File(playback) => playback.playhead(),
        }
    }

    pub fn toggle_pause(&mut self) {
        self.clear_mark();
        match &mut self.source {
            Source::Live(arriving, _) | Source::Stream(arriving) => arriving.toggle_pause(),
            Source::File(playback) => playback.toggle_pause(),
        }
        self.clear_tail_at_present();
    }

    /// Moves the playhead by a number of steps. A step is one second, or less in a short file.
    pub fn step(&mut self, steps: i64) -> Result<()> {
        let Playhead { from, until, position, is_live, .. } = self.playhead();
        let mut lengths = [SECOND, SECOND / 10, SECOND / 100].into_iter();
        let fits = lengths.find(|length| is_live || until - from >= 10 * length);
        let length = fits.unwrap_or(SECOND / 1000) as i64;
        self.seek(position.saturating_add_signed(steps * length).max(from))
    }

    /// Pauses at `ts`. Seeking past the end of a live source or a stream returns to the present.
    /// Seeking outside a marked range clears the mark.
    pub fn seek(&mut self, ts: u64) -> Result<()> {
        self.marked.take_if(|marked| !(marked.range.start..=marked.range.end).contains(&ts));
        match &mut self.source {
            Source::Live(arriving, _) | Source::Stream(arriving) => arriving.seek(ts)?,
            Source::File(playback) => playback.seek(ts),
        }
        self.clear_tail_at_present();
        Ok(())
    }

    /// Moves a paused playhead to a view's own cursor. The last position of such a cursor is 1 ns
    /// before the end of the trace.
    pub fn catch_up_with(&mut self, cursor: u64) -> Result<()> {
        let playhead = self.playhead();
        match cursor.saturating_add(1) {
            next if playhead.is_moving() || next == playhead.position => Ok(()),
            next if next >= playhead.until && !playhead.is_live => self.seek(next),
            _ => self.seek(cursor.max(playhead.from)),
        }
    }

    /// Clears the tail on a return to the present, because its events are from another time.
    fn clear_tail_at_present(&mut self) {
        if self.arriving().is_some_and(Arriving::is_at_present)
            && let Some(tail) = &mut self.tail
        {
            tail.clear();
        }
    }

    pub fn change_speed(&mut self, by: isize) -> Result<f64> {
        let Source::File(playback) = &mut self.source else {
            bail!("only a file has a speed; step through live history with the arrows");
        };
        Ok(playback.change_speed(by))
    }

    /// Keeps a tail of the events that match, or none.
    pub fn watch_events(&mut self, filter: Option<&str>) {
        if self.tail.as_ref().map(Tail::filter) != filter {
            self.tail = filter.map(Tail::new);
        }
    }

    /// The latest events, and when paused also those that come next.
    pub fn tail(&mut self) -> Vec<TailLine> {
        let Some(tail) = &mut self.tail else { return Vec::new() };
        match &self.source {
            Source::Live(arriving, _) | Source::Stream(arriving) => arriving.fill_tail(tail),
            Source::File(playback) if playback.is_playing => {}
            Source::File(playback) => playback.player.look_ahead(tail),
        }
        let mut lines = tail.lines();
        if let Some(range) = self.marked() {
            lines.retain(|line| (range.start..=range.end).contains(&line.record.ts));
        }
        self.with_model(|model| {
            for line in lines.iter_mut().filter(|line| line.comm.bytes().is_empty()) {
                line.comm = model.thread_name(line.record.tid);
            }
        });
        lines
    }

    /// Whether this machine's kernel is the source, so that events can be switched.
    pub fn is_local(&self) -> bool {
        matches!(self.source, Source::Live(..))
    }

    pub fn request(&self, request: Request) {
        if let Source::Live(_, control) = &self.source {
            control.send(request);
        }
    }

    pub fn catalogue(&self) -> Vec<String> {
        match &self.source {
            Source::Live(_, control) => control.catalogue(),
            Source::Stream(_) | Source::File(_) => Vec::new(),
        }
    }

    fn arriving(&self) -> Option<&Arriving> {
        match &self.source {
            Source::Live(arriving, _) | Source::Stream(arriving) => Some(arriving),
            Source::File(_) => None,
        }
    }

    pub fn follower(&self) -> Result<&Follower> {
        let follower = self.arriving().map(|arriving| &arriving.follower);
        follower.context("this is already a file; convert it with `tracetop record SOURCE -o FILE`")
    }

    /// Stops tracing, finishes every recording, and returns how they went.
    pub fn finish(mut self) -> Vec<Status> {
        self.stop()
    }

    fn stop(&mut self) -> Vec<Status> {
        let mut finished = match &mut self.source {
            Source::Live(arriving, control) => {
                control.send(Request::Stop);
                arriving.follower.wait_for_end();
                arriving.follower.finish_recordings()
            }
            // A pipe can't be told to stop, so its thread is left to end with the process.
            Source::Stream(arriving) => arriving.follower.finish_recordings(),
            Source::File(_) => Vec::new(),
        };
        finished.extend(self.saves.drain(..).filter_map(|save| save.join().ok()));
        finished
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop();
    }
}
