//! Every track of a trace, in bounded memory.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::sink::Update;
use super::span::{Span, TrackKey};
use super::threads::Threads;
use super::track::Track;
use crate::track::Labels;

/// A track takes about 600 bytes before it holds anything. Later ones are left out.
pub const MAX_TRACKS: usize = 200_000;
/// So many are never worth saving.
const FEW_RUNS: usize = 1_000_000;
/// No real trace lasts this long, and buckets must not overflow.
const LONGEST_NS: u64 = 1 << 60;

#[derive(Clone, Copy)]
pub struct Limits {
    /// At first. It is rounded up to a power of two.
    pub bucket_ns: u64,
    /// Each takes 12 bytes. Past this many, buckets double.
    pub runs: usize,
    /// Each takes 40 bytes. Past this many, the shortest are let go.
    pub spans: usize,
}

impl Limits {
    pub const LIVE: Self = Self { bucket_ns: 1 << 22, runs: 400_000, spans: 60_000 };

    pub fn for_file(duration: u64) -> Self {
        Self { bucket_ns: duration >> 17, runs: 12_000_000, spans: 500_000 }
    }
}

pub struct Summary {
    /// The trace's first time, which buckets count from. 0 until it has one.
    pub start: u64,
    /// The times that it covers.
    pub from: u64,
    pub until: u64,
    /// How many times it has started again, so that what was taken from it is out of date.
    pub generation: u32,
    /// How much of the trace it has, from 0 to 1.
    pub share_read: f64,
    pub threads: Threads,
    pub labels: Labels,
    pub own_pid: Option<i32>,
    pub has_left_out_tracks: bool,
    /// Spans of this length are kept exactly. While it is 0, all are.
    pub(super) least_ns: u64,
    pub(super) shift: u32,
    pub(super) tracks: FxHashMap<TrackKey, Box<Track>>,
    /// A gap is announced at its start, and may reach past `until`.
    later_gaps: Vec<(TrackKey, Span)>,
    /// Of all that it has been given.
    span_count: usize,
    limits: Limits,
}

/// One thread adds to it while another draws it.
#[derive(Clone)]
pub struct SharedSummary(Arc<Mutex<Summary>>);

impl SharedSummary {
    pub fn new(limits: Limits) -> Self {
        Self(Arc::new(Mutex::new(Summary::new(limits))))
    }

    /// An empty one to take its place, which covers the time from `from` on.
    pub fn successor(&self, from: u64) -> Self {
        let Summary { generation, limits, .. } = *self.lock();
        let summary = Summary { from, generation: generation + 1, ..Summary::new(limits) };
        Self(Arc::new(Mutex::new(summary)))
    }

    /// `share_read` says how much of the trace it then has.
    pub fn apply(&self, update: Update, share_read: f64) {
        self.lock().apply(update, share_read);
    }

    pub fn lock(&self) -> MutexGuard<'_, Summary> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Summary {
    fn new(limits: Limits) -> Self {
        Self {
            start: 0,
            from: 0,
            until: 0,
            generation: 0,
            share_read: 0.0,
            threads: Threads::default(),
            labels: Labels::default(),
            own_pid: None,
            has_left_out_tracks: false,
            least_ns: 0,
            shift: limits.bucket_ns.clamp(1, LONGEST_NS >> 17).next_power_of_two().ilog2(),
            tracks: FxHashMap::default(),
            later_gaps: Vec::new(),
            span_count: 0,
            limits,
        }
    }

    /// The length of its smallest buckets.
    pub fn bucket_ns(&self) -> u64 {
        1 << self.shift
    }

    fn apply(&mut self, update: Update, share_read: f64) {
        (self.start, self.until) = (update.time.start, update.time.end);
        self.from = self.from.max(self.start);
        (self.labels, self.own_pid) = (update.labels, update.own_pid);
        self.has_left_out_tracks |= update.has_left_out_counters;
        update.threads.into_iter().for_each(|(id, info)| self.threads.set(id, info));
        while self.offset(self.until.saturating_add(1)) >> self.shift >= u32::MAX.into() {
            self.double_buckets();
        }

        self.span_count += update.spans.len();
        for (key, span) in update.spans {
            match key {
                TrackKey::Gaps | TrackKey::Losses => self.later_gaps.push((key, span)),
                _ => self.add(key, span),
            }
        }
        self.add_due_gaps();
        self.tracks.values_mut().for_each(|track| track.update_coarser_levels());
        self.set_open(update.open);
        self.share_read = share_read;
        self.keep_to_limits(share_read);
    }

    pub(super) fn offset(&self, ts: u64) -> u64 {
        ts.saturating_sub(self.start).min(LONGEST_NS)
    }

    #[inline]
    fn track(&mut self, key: TrackKey, span: &Span) -> Option<&mut Track> {
        let has_room = self.tracks.len() < MAX_TRACKS || key < TrackKey::Thread(Default::default());
        match self.tracks.entry(key) {
            Entry::Occupied(known) => Some(known.into_mut()),
            Entry::Vacant(new) if has_room => {
                Some(new.insert(Track::new(self.shift, span.what).into()))
            }
            Entry::Vacant(_) => {
                self.has_left_out_tracks = true;
                None
            }
        }
    }

    #[inline]
    fn add(&mut self, key: TrackKey, span: Span) {
        let end = span.drawn_end().min(self.until.saturating_add(1));
        let time = self.offset(span.start)..self.offset(end);
        let is_long = span.is_long(self.least_ns);
        let Some(track) = self.track(key, &span) else { return };
        track.add(&span, time);
        if is_long {
            track.long.add(span);
        }
    }

    fn add_due_gaps(&mut self) {
        let until = self.until;
        let mut due = Vec::from_iter(self.later_gaps.extract_if(.., |(_, gap)| gap.end <= until));
        due.sort_by_key(|(_, gap)| gap.end);
        due.into_iter().for_each(|(key, gap)| self.add(key, gap));
    }

    fn set_open(&mut self, mut open: Vec<(TrackKey, Span)>) {
        let begun_gaps = self.later_gaps.iter().filter(|(_, gap)| gap.start < self.until);
        open.extend(begun_gaps.map(|&(key, gap)| (key, Span { end: self.until, ..gap })));
        self.tracks.values_mut().for_each(|track| track.open.clear());
        for (key, span) in open {
            if let Some(track) = self.track(key, &span) {
                track.note_value(&span);
                track.open.push(span);
            }
        }
    }

    /// Limits are met early, while there is little to redo, if the rest of the trace would pass them.
    fn keep_to_limits(&mut self, share_read: f64) {
        let so_far = |limit: usize| (limit as f64 * (share_read + 0.1).min(1.0)) as usize;
        let runs: usize = self.tracks.values().map(|track| track.run_count()).sum();
        // Buckets that hold less than a span save no replaying.
        let most_runs = so_far(self.limits.runs).min(so_far(FEW_RUNS).max(self.span_count));
        // However large its buckets, a track has a few runs.
        if runs > most_runs + 16 * self.tracks.len() {
            self.double_buckets();
        }
        let spans =
            |summary: &Self| summary.tracks.values().map(|it| it.long.count()).sum::<usize>();
        while spans(self) > so_far(self.limits.spans) + self.tracks.len()
            && self.least_ns < LONGEST_NS
        {
            self.least_ns = (2 * self.least_ns).max(self.bucket_ns());
            self.tracks.values_mut().for_each(|track| track.long.keep_long(self.least_ns));
        }
    }

    fn double_buckets(&mut self) {
        if self.bucket_ns() < LONGEST_NS >> 8 {
            self.shift += 1;
            self.tracks.values_mut().for_each(|track| track.double_buckets());
        }
    }
}
