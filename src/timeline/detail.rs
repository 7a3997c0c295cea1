//! Every span of one short range: the long ones from a summary, and the rest replayed.
//!
//! A span that the summary has let go is short, so it lies wholly within a known margin of the
//! range. That bounds the replay, however long the sleeps and slices around it are.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::sink::SpanSink;
use super::span::{Span, TrackKey};
use super::summary::Summary;
use super::track::Spans;
use crate::event::{Feed, read_while};
use crate::track::Trackers;

/// A burst of more than this many spans is drawn from the summary until the user zooms in.
const MAX_SPANS: usize = 4_000_000;

pub struct DetailPlan {
    range: Range<u64>,
    /// The time that must be replayed: the range, with a margin on each side.
    pub margins: Range<u64>,
    least_ns: u64,
    generation: u32,
    long_spans: Vec<(TrackKey, Span)>,
}

pub struct Detail {
    range: Range<u64>,
    generation: u32,
    /// `None` if there were too many spans.
    pub(super) tracks: Option<FxHashMap<TrackKey, Spans>>,
}

impl Detail {
    /// Whether this detail was made for all of `range`, as far as the summary covers that range.
    pub fn is_for(&self, range: &Range<u64>, summary: &Summary) -> bool {
        let wanted = summary.covered(range);
        let is_whole = self.tracks.is_some() || wanted == self.range;
        let contains = self.range.start <= wanted.start && wanted.end <= self.range.end;
        self.generation == summary.generation && contains && is_whole
    }
}

impl Summary {
    fn covered(&self, range: &Range<u64>) -> Range<u64> {
        range.start.max(self.from)..range.end.min(self.until.saturating_add(1))
    }

    /// Planning is quick. The slow work is done by [`DetailPlan::run`].
    pub fn plan_detail(&self, range: &Range<u64>) -> DetailPlan {
        let range = self.covered(range);
        let mut spans = Vec::new();
        for (&key, track) in &self.tracks {
            let known = track.long.near(&range).iter().chain(&track.open);
            spans.extend(known.filter(|span| span.overlap(&range) > 0).map(|span| (key, *span)));
        }
        let end = range.end.saturating_add(self.least_ns).min(self.until);
        let margins = range.start.saturating_sub(self.least_ns).min(end)..end;
        DetailPlan {
            range,
            margins,
            least_ns: self.least_ns,
            generation: self.generation,
            long_spans: spans,
        }
    }
}

impl DetailPlan {
    /// `trackers` must have seen everything that came before `feed`, and nothing within the
    /// margins.
    pub fn run(self, mut trackers: Trackers, feed: &mut dyn Feed) -> Detail {
        let (range, generation) = (self.range.clone(), self.generation);
        let is_wanted = |span: &Span| !span.is_long(self.least_ns) && span.overlap(&range) > 0;
        let (mut sink, mut lists, mut count) = (SpanSink::default(), Lists::default(), 0);
        read_while(feed, |batch| {
            let needs_more = trackers.add_up_to(batch, self.margins.end, &mut sink);
            count += add(&mut lists, sink.spans.drain(..).filter(|(_, span)| is_wanted(span)));
            needs_more && count <= MAX_SPANS
        });
        if count + add(&mut lists, self.long_spans.iter().copied()) > MAX_SPANS {
            return Detail { range, generation, tracks: None };
        }
        // A state that a gap has cut short is emitted only when its thread is next seen.
        let is_over = |span: &Span| span.end < trackers.now();
        let cut_short = sink.unfinished(&trackers).into_iter();
        add(&mut lists, cut_short.filter(|(_, span)| is_wanted(span) && is_over(span)));
        let tracks = lists.into_iter().map(|(key, list)| (key, in_order(list))).collect();
        Detail { range, generation, tracks: Some(tracks) }
    }
}

type Lists = FxHashMap<TrackKey, Vec<Span>>;

/// Returns how many spans it has added.
fn add(lists: &mut Lists, spans: impl Iterator<Item = (TrackKey, Span)>) -> usize {
    spans.map(|(key, span)| lists.entry(key).or_default().push(span)).count()
}

fn in_order(mut list: Vec<Span>) -> Spans {
    list.sort_by_key(|span| (span.end, span.start));
    // A span that was cut short may also be among the summary's open spans.
    list.dedup_by(|later, earlier| later == earlier && !later.is_whole);
    Spans::of_sorted(list)
}
