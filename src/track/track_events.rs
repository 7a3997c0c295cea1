//! Track events, as the slices, instants and counters that markers would have made.

use std::sync::LazyLock;

use super::coverage::GroupId;
use super::interval::{Sample, Unit};
use super::markers::Markers;
use super::pairing::Ending;
use super::sink::Sink;
use super::slices::{AsyncId, Source};
use super::tracker::{Context, Shared};
use crate::event::{EventGroup, NO_TID, Record, Track, TrackEvent, TrackStep};

/// The source of their slices and counters.
pub const TRACK_EVENTS: &str = "track_event";

pub const GROUP: EventGroup = EventGroup {
    name: "track events",
    is_default: false,
    is_outside_kernel: true,
    ..EventGroup::DEFAULTS
};

pub fn add(markers: &mut Markers, event: &TrackEvent, shared: &mut Shared, sink: &mut dyn Sink) {
    static GROUP_ID: LazyLock<Option<GroupId>> = LazyLock::new(|| super::group_id(&GROUP));
    let (Some(group), &Track { uuid, pid, tid, is_of_thread, .. }) = (*GROUP_ID, &*event.track)
    else {
        return;
    };
    let source = Source::new(TRACK_EVENTS, &mut shared.labels);
    // A track that has a process but no thread belongs to the process's leader, as an asynchronous
    // marker does.
    let record = Record { tid: tid.or(pid).unwrap_or(NO_TID), ..Record::placeholder(shared.now) };
    let context = &mut Context::new(shared, &record, group, sink);
    let thread = context.own_thread();
    if let Some((thread, pid)) = thread.zip(pid) {
        context.learn_process(thread, pid);
    }
    let name = if event.name.is_empty() { &event.track.name } else { &event.name }.as_bytes();
    let counter_name = if event.track.name.is_empty() { name } else { event.track.name.as_bytes() };
    match event.step {
        TrackStep::Begin if is_of_thread => {
            markers.begin(source, event.name.as_bytes(), pid, context)
        }
        TrackStep::End if is_of_thread => markers.end(source, context),
        TrackStep::Begin => {
            markers.slices.begin_async(source, name, AsyncId::Nesting(uuid), context);
            markers.android.begin_async(name, context);
        }
        TrackStep::End => match markers.slices.end_async(AsyncId::Nesting(uuid), thread, context) {
            Ending::Paired(begun) => {
                let name = context.shared.labels.slices[begun.value].text.clone();
                markers.android.end_async(name.as_bytes(), Some(begun.start), context);
            }
            Ending::Dropped => {}
            Ending::Unmatched => context.sample(Sample::UnmatchedEnd, None),
        },
        TrackStep::Instant => markers.instant(source, name, context),
        TrackStep::Counter(value) => {
            source.set(counter_name, pid, Unit::Plain, value, context);
            markers.android.counter(counter_name, value, context);
        }
        TrackStep::RealCounter(value) => {
            source.set(counter_name, pid, Unit::Millionths, (value * 1e6).round() as i64, context)
        }
        TrackStep::Loss => {
            markers.slices.drop_open(source, (!is_of_thread).then_some(uuid), context)
        }
    }
    for &flow in &event.flows {
        context.sample(Sample::Flow(flow), thread.filter(|_| is_of_thread));
    }
}
