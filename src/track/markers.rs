//! Slices and counters from the markers that programs and drivers write.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::android::Android;
use super::interval::{Sample, Unit};
use super::labels::Labels;
use super::marker_parse::{AsyncKey, Mark, MarkFields};
use super::marker_pids::MarkerPids;
use super::pairing::Ending;
use super::sink::Sink;
use super::slices::{AsyncId, Slices, Source};
use super::track_events;
use super::tracker::{Context, Owner, Shared, Tracker};
use crate::event::{Event, EventGroup, OpenSlice, SideEvent};
use crate::ftrace::Schema;

#[derive(Clone, Default)]
pub struct Markers {
    pub(super) slices: Slices,
    pub(super) android: Android,
    pids: MarkerPids,
}

#[derive(Clone)]
pub struct Fields {
    source: Source,
    mark: MarkFields,
}

impl Tracker for Markers {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[
        EventGroup {
            name: "driver markers",
            events: &[
                "mali/tracing_mark_write",
                "dpu/tracing_mark_write",
                "g2d/tracing_mark_write",
                "sde/tracing_mark_write",
                "mdss/tracing_mark_write",
                "samsung/tracing_mark_write",
                "lwis/tracing_mark_write",
                "panel/panel_write_generic",
                "systrace/0",
            ],
            needed: 0,
            if_missing: "load the GPU's driver; mostly phones have these",
            spans_suspend: true,
            ..EventGroup::DEFAULTS
        },
        // These events are always on, because the kernel has no `enable` file for them.
        EventGroup {
            name: "app markers",
            also_subscribed: &["ftrace/print"],
            is_default: false,
            spans_suspend: true,
            ..EventGroup::DEFAULTS
        },
        track_events::GROUP,
    ];

    fn bind(schema: &Schema, labels: &mut Labels) -> Option<Fields> {
        let mark = MarkFields::bind(schema)?;
        Some(Fields { source: Source::new(writer(&schema.group), labels), mark })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let source = fields.source;
        let Some((mark, pid)) = fields.mark.read(event.payload) else { return };
        let pid = pid.map(|named| match (&fields.mark, &mark) {
            (MarkFields::Driver { .. }, _) => named,
            (_, Mark::Begin(_) | Mark::End) => self.pids.of_slice(named, context),
            _ => self.pids.of_other(named, context),
        });
        match mark {
            Mark::Begin(name) => self.begin(source, name, pid, context),
            Mark::End => self.end(source, context),
            Mark::AsyncBegin(name, key) => {
                self.slices.begin_async(source, name, async_id(key, pid, context), context);
                self.android.begin_async(name, context);
            }
            Mark::AsyncEnd(key @ AsyncKey { name, .. }) => {
                let leader = pid.and_then(|pid| Some(context.shared.tasks.find(pid)?.slot));
                match self.slices.end_async(async_id(key, pid, context), leader, context) {
                    Ending::Paired(begun) => {
                        self.android.end_async(name, Some(begun.start), context)
                    }
                    Ending::Dropped => self.android.end_async(name, None, context),
                    Ending::Unmatched => context.sample(Sample::UnmatchedEnd, None),
                }
            }
            Mark::Counter(name, value) => {
                source.set(name, pid, Unit::Plain, value, context);
                self.android.counter(name, value, context);
            }
            Mark::Instant(name) => self.instant(source, name, context),
        }
    }

    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, sink: &mut dyn Sink) {
        let slices = match event {
            SideEvent::OpenSlices(slices) => slices,
            SideEvent::Track(event) => return track_events::add(self, event, shared, sink),
            _ => return,
        };
        // The table of sources has no size limit, so only known writers may be added to it.
        let group_of = |source: &str| {
            let writes =
                |event: &&str| writer(event.split('/').next().unwrap_or_default()) == source;
            let has_source = |group: &&EventGroup| {
                group.events.iter().chain(group.also_subscribed).any(writes)
                    || group.is_outside_kernel && source == track_events::TRACK_EVENTS
            };
            super::group_id(Self::EVENTS.iter().find(has_source)?)
        };
        for slice in slices {
            let thread = shared.tasks.find(slice.tid).map(|thread| thread.id);
            let Some((thread, group)) = thread.zip(group_of(&slice.source)) else { continue };
            let source = Source::new(&slice.source, &mut shared.labels);
            let name = slice.name.as_bytes();
            self.slices.begin_at(Owner::Thread(thread), source, name, shared.now, group, shared);
        }
    }

    fn preamble(&self, shared: &Shared) -> Option<SideEvent> {
        let mut open = Vec::new();
        for (thread, name) in self.slices.open_on_threads(shared) {
            if shared.tasks.find_living(thread).is_some() {
                let name = &shared.labels.slices[name];
                open.push(OpenSlice {
                    tid: thread.tid,
                    source: name.source.to_string(),
                    name: name.text.to_string(),
                });
            }
        }
        (!open.is_empty()).then_some(SideEvent::OpenSlices(open))
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        self.slices.unfinished(shared, sink);
        self.android.unfinished(shared, sink);
    }

    fn open_count(&self) -> usize {
        self.slices.open_count()
    }
}

/// These methods serve both markers and track events.
impl Markers {
    pub(super) fn begin(
        &mut self,
        source: Source,
        name: &[u8],
        pid: Option<i32>,
        context: &mut Context,
    ) {
        let slice = self.slices.begin(source, name, context);
        if let Some((slice, slot)) = slice.zip(context.own_thread()) {
            let Shared { call_slices, tasks, labels, .. } = &mut *context.shared;
            call_slices.begin(&tasks[slot], slice.name, &labels.slices[slice.name].text);
        }
        self.android.begin(name, slice.and_then(|it| it.role), pid.unwrap_or(0), context);
    }

    pub(super) fn end(&mut self, source: Source, context: &mut Context) {
        if let Some(ended) = self.slices.end(source, context) {
            self.android.end(ended.value.role, ended.start, context);
        }
        if let Some(slot) = context.own_thread() {
            let around = self.slices.innermost(source, context);
            context.shared.call_slices.end(&context.shared.tasks[slot], around);
        }
    }

    pub(super) fn instant(&mut self, source: Source, name: &[u8], context: &mut Context) {
        let (id, thread) = (source.slice_name(name, context), context.own_thread());
        context.sample(Sample::Instant(id), thread);
        self.android.instant(name, context);
    }
}

fn writer(group: &str) -> &str {
    if group == "ftrace" { "user" } else { group }
}

fn async_id(key: AsyncKey, pid: Option<i32>, context: &Context) -> AsyncId {
    let generation = pid.map(|pid| context.shared.tasks.generation_of(pid));
    let hash = FxBuildHasher.hash_one((key, pid, generation));
    if key.is_on_track { AsyncId::Nesting(hash) } else { AsyncId::Single(hash) }
}
