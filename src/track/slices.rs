//! The slices that are open, and the counters, of any writer of markers.

use super::android::{FrameRole, kept_form};
use super::coverage::GroupId;
use super::interval::{IntervalKind, Sample, Unit};
use super::labels::Labels;
use super::names::{NameId, SourceId};
use super::pairing::{Begun, Ending, Pairing};
use super::sink::Sink;
use super::slice_paths::PathId;
use super::tasks::{Slot, TaskId};
use super::tracker::{Context, Owner, Shared};

/// How many slices may be open on one thread or track. Past this, the outermost are dropped.
const MAX_DEPTH: usize = 256;

/// One writer of markers, in both tables of names.
#[derive(Clone, Copy)]
pub struct Source {
    of_slices: SourceId,
    of_counters: SourceId,
}

impl Source {
    pub fn new(name: &str, labels: &mut Labels) -> Self {
        Self { of_slices: labels.slices.source(name), of_counters: labels.counters.source(name) }
    }

    pub fn slice_name(self, name: &[u8], context: &mut Context) -> NameId {
        context.shared.labels.slices.id(self.of_slices, name)
    }

    pub fn set(self, name: &[u8], pid: Option<i32>, unit: Unit, value: i64, context: &mut Context) {
        let name = context.shared.labels.counters.id(self.of_counters, name);
        let generation = pid.map_or(0, |pid| context.shared.tasks.generation_of(pid));
        context.sample(Sample::Counter { name, pid, generation, unit, value }, None);
    }
}

#[derive(Clone, Copy)]
pub struct Nested {
    pub name: NameId,
    pub role: Option<FrameRole>,
    parent: Option<PathId>,
    children_ns: u64,
}

/// The hash of what the end of an asynchronous slice must match.
#[derive(Clone, Copy)]
pub enum AsyncId {
    /// A second beginning takes the place of the first.
    Single(u64),
    /// A second beginning is inside the first, as on one of atrace's tracks.
    Nesting(u64),
}

#[derive(Clone, Default)]
pub struct Slices {
    nested: Pairing<(Owner, SourceId), Nested, MAX_DEPTH>,
    asynchronous: Pairing<u64, NameId>,
    on_tracks: Pairing<u64, NameId, MAX_DEPTH>,
}

impl Slices {
    /// Returns `None` if the trace does not say which thread the event happened in.
    pub fn begin(&mut self, source: Source, name: &[u8], context: &mut Context) -> Option<Nested> {
        let owner = context.owner()?;
        Some(self.begin_at(owner, source, name, context.record.ts, context.group, context.shared))
    }

    /// Returns the name of the innermost slice that the event's own thread is in.
    pub fn innermost(&self, source: Source, context: &mut Context) -> Option<NameId> {
        let key = (context.owner()?, source.of_slices);
        Some(self.nested.innermost_unbroken(key, &context.shared.coverage)?.name)
    }

    /// Drops every slice that is open on the track, because the end events may be lost. With no
    /// track, it drops those of the event's own thread.
    pub fn drop_open(&mut self, source: Source, track: Option<u64>, context: &mut Context) {
        let owner = context.owner();
        let mut take = |context: &Context| match track {
            Some(key) => self.on_tracks.take(key, context).is_some(),
            None => owner.is_some_and(|owner| {
                self.nested.take((owner, source.of_slices), context).is_some()
            }),
        };
        while take(context) {
            context.sample(Sample::DroppedPair, None);
        }
    }

    pub fn begin_at(
        &mut self,
        owner: Owner,
        source: Source,
        name: &[u8],
        start: u64,
        group: GroupId,
        shared: &mut Shared,
    ) -> Nested {
        let Shared { labels, coverage, .. } = shared;
        let (key, role) = ((owner, source.of_slices), FrameRole::of(name));
        let name = labels.slices.id_or_kept(source.of_slices, name, kept_form);
        let around = self.nested.innermost_unbroken(key, coverage);
        let parent =
            around.and_then(|it| labels.slice_paths.id(it.parent, labels.slices[it.name].family));
        let slice = Nested { name, role, parent, children_ns: 0 };
        self.nested.begin_at(key, slice, start, group, coverage);
        slice
    }

    /// Returns the slice that it has ended.
    pub fn end(&mut self, source: Source, context: &mut Context) -> Option<Begun<Nested>> {
        let key = context.owner().map(|owner| (owner, source.of_slices));
        match key.map_or(Ending::Unmatched, |key| self.nested.end(key, context)) {
            Ending::Paired(begun) => {
                if let Some(around) = self.nested.innermost(key?) {
                    let ns = context.record.ts.saturating_sub(begun.start);
                    around.children_ns = around.children_ns.saturating_add(ns);
                }
                context.interval(kind_of(&begun), begun.start);
                return Some(begun);
            }
            Ending::Dropped => {}
            Ending::Unmatched => context.sample(Sample::UnmatchedEnd, None),
        }
        None
    }

    pub fn begin_async(&mut self, source: Source, name: &[u8], id: AsyncId, context: &mut Context) {
        let name = source.slice_name(name, context);
        match id {
            AsyncId::Single(key) => self.asynchronous.begin(key, name, context),
            AsyncId::Nesting(key) => self.on_tracks.begin(key, name, context),
        }
    }

    /// `leader` is the first thread of the process that it belongs to.
    pub fn end_async(
        &mut self,
        id: AsyncId,
        leader: Option<Slot>,
        context: &mut Context,
    ) -> Ending<NameId> {
        let ending = match id {
            AsyncId::Single(key) => self.asynchronous.end(key, context),
            AsyncId::Nesting(key) => self.on_tracks.end(key, context),
        };
        if let Ending::Paired(begun) = &ending {
            context.interval_of(leader, IntervalKind::async_slice(begun.value), begun.start);
        }
        ending
    }

    pub fn open_count(&self) -> usize {
        self.nested.key_count() + self.asynchronous.key_count() + self.on_tracks.key_count()
    }

    /// Returns the slices that are open on threads. For each thread, the outermost slice comes
    /// first.
    pub fn open_on_threads(&self, shared: &Shared) -> impl Iterator<Item = (TaskId, NameId)> {
        self.nested.unfinished(&shared.coverage).filter_map(|((owner, _), begun)| match owner {
            Owner::Thread(thread) => Some((thread, begun.value.name)),
            Owner::Idle(_) | Owner::Nobody => None,
        })
    }

    pub fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        for ((owner, _), begun) in self.nested.unfinished(&shared.coverage) {
            shared.unfinished(kind_of(begun), begun.start, owner, sink);
        }
        let on_tracks = self.on_tracks.unfinished(&shared.coverage);
        for (_, begun) in self.asynchronous.unfinished(&shared.coverage).chain(on_tracks) {
            let kind = IntervalKind::async_slice(begun.value);
            shared.unfinished(kind, begun.start, Owner::Nobody, sink);
        }
    }
}

fn kind_of(begun: &Begun<Nested>) -> IntervalKind {
    let Nested { name, parent, children_ns, .. } = begun.value;
    IntervalKind::Slice { name, depth: Some(begun.depth), parent, children_ns }
}
