//! Every track of a trace, in bounded memory.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::sink::Update;
use super::span::{Span, TrackKey};
use super::threads::Threads;
use super::track::Track;
use crate::track::Labels;

/// Tracks beyond this many are left out. An empty track takes about 600 bytes.
pub const MAX_TRACKS: usize = 200_000;
/// Up to this many runs take so little memory that they may outnumber the spans.
const FEW_RUNS: usize = 1_000_000;
/// No real trace lasts this long, and buckets must not overflow.
const LONGEST_NS: u64 = 1 << 60;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The initial length of a bucket. It is rounded up to a power of two.
    pub bucket_ns: u64,
    /// Past this many runs, the length of the buckets doubles. Each run takes 12 bytes.
    pub runs: usize,
    /// Past this many spans, the shortest are dropped. Each span takes 40 bytes.
    pub spans: usize,
}

impl Limits {
    pub const LIVE: Self = Self { bucket_ns: 1 << 22, runs: 400_000, spans: 60_000 };

    pub fn for_file(duration: u64) -> Self {
        Self { bucket_ns: duration >> 17, runs: 12_000_000, spans: 500_000 }
    }
}

pub struct Summary {
    /// The trace's first timestamp, from which buckets are counted. 0 until the trace has one.
    pub start: u64,
    /// The summary covers the time from `from` to `until`.
    pub from: u64,
    pub until: u64,
    /// How many times the summary has been restarted. Anything taken from an earlier generation is
    /// out of date.
    pub generation: u32,
    /// How much of the trace the summary holds, from 0 to 1.
    pub share_read: f64,
    pub threads: Threads,
    pub labels: Labels,
    pub own_pid: Option<i32>,
    pub has_left_out_tracks: bool,
    /// Spans of at least this length are kept exactly. While this is 0, every span is kept.
    pub(super) least_ns: u64,
    pub(super) shift: u32,
    pub(super) tracks: FxHashMap<TrackKey, Box<Track>>,
    /// A gap is announced at its start, and may reach past `until`.
    later_gaps: Vec<(TrackKey, Span)>,
    /// How many spans have been added in total.
    span_count: usize,
    limits: Limits,
}

/// A summary that one thread adds to while another thread draws it.
#[derive(Clone)]
pub struct SharedSummary(Arc<Mutex<Summary>>);

impl SharedSummary {
    pub fn new(limits: Limits) -> Self {
        Self(Arc::new(Mutex::new(Summary::new(limits))))
    }

    /// Returns an empty summary to replace this one. The new summary covers the time from `from`
    /// on.
    pub fn successor(&self, from: u64) -> Self {
        let Summary { generation, limits, .. } = *self.lock();
        let summary = Summary { from, generation: generation + 1, ..Summary::new(limits) };
        Self(Arc::new(Mutex::new(summary)))
    }

    /// `share_read` is how much of the trace the summary holds after this update.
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

    /// The length of the summary's smallest buckets.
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

    /// Makes the summary coarser if the rest of the trace would take it past its limits. This is
    /// done early, while there is little to redo.
    fn keep_to_limits(&mut self, share_read: f64) {
        let so_far = |limit: usize| (limit as f64 * (share_read + 0.1).min(1.0)) as usize;
        let runs: usize = self.tracks.values().map(|track| track.run_count()).sum();
        // If there are more runs than spans, the buckets are too fine to save any replaying.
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
