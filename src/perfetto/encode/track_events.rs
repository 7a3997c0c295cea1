//! Track events as Perfetto's own packets, with whole names and times.

use rustc_hash::FxHashSet;

use super::put_packet;
use crate::event::{Track, TrackEvent, TrackStep};
use crate::perfetto::number::{COUNTER, INSTANT, SLICE_BEGIN, SLICE_END};
use crate::perfetto::proto::track_descriptor::{Counter, Process, Thread};
use crate::perfetto::proto::{self, TracePacket, TrackDescriptor};

/// The ids of the tracks that stand for a process or a thread start with these letters.
const PROCESS_TRACKS: u64 = u64::from_be_bytes(*b"ttp\0\0\0\0\0");
const THREAD_TRACKS: u64 = u64::from_be_bytes(*b"ttt\0\0\0\0\0");

/// An encoder serves one chunk, so that a chunk needs no descriptors from earlier chunks.
#[derive(Default)]
pub struct TrackEncoder {
    described: FxHashSet<u64>,
}

impl TrackEncoder {
    pub fn put(&mut self, out: &mut Vec<u8>, ts: u64, event: &TrackEvent) {
        let flows = |is_last| {
            Vec::from_iter(event.flows.iter().filter(|it| it.is_last == is_last).map(|it| it.id))
        };
        let mut message = proto::TrackEvent {
            name: (!event.name.is_empty()).then(|| event.name.as_bytes().into()),
            flow_ids: flows(false),
            terminating_flow_ids: flows(true),
            ..Default::default()
        };
        match event.step {
            TrackStep::Begin => message.r#type = Some(SLICE_BEGIN),
            TrackStep::End => message.r#type = Some(SLICE_END),
            TrackStep::Instant => message.r#type = Some(INSTANT),
            TrackStep::Counter(value) => {
                (message.r#type, message.counter_value) = (Some(COUNTER), Some(value))
            }
            TrackStep::RealCounter(value) => {
                (message.r#type, message.double_counter_value) = (Some(COUNTER), Some(value))
            }
            TrackStep::Loss => message.is_loss = Some(true),
        }
        message.track_uuid =
            Some(self.describe(out, &event.track, message.r#type == Some(COUNTER)));
        put_packet(out, ts, TracePacket { track_event: Some(message), ..Default::default() });
    }

    /// Returns the track's id in the recording.
    fn describe(&mut self, out: &mut Vec<u8>, track: &Track, is_counter: bool) -> u64 {
        let &Track { uuid, pid, tid, .. } = track;
        let of_thread = tid.map(|tid| {
            let thread = Some(Thread { pid, tid: Some(tid.into()), thread_name: None });
            self.put_once(out, THREAD_TRACKS | tid as u64, || TrackDescriptor {
                thread,
                ..Default::default()
            })
        });
        if let Some(uuid) = of_thread.filter(|_| track.is_of_thread) {
            return uuid;
        }
        let parent_uuid = of_thread.or_else(|| {
            let process = Some(Process { pid, process_name: None });
            Some(self.put_once(out, PROCESS_TRACKS | pid? as u64, || TrackDescriptor {
                process,
                ..Default::default()
            }))
        });
        self.put_once(out, uuid, || TrackDescriptor {
            parent_uuid,
            name: (!track.name.is_empty()).then(|| track.name.as_bytes().into()),
            counter: is_counter.then(Counter::default),
            ..Default::default()
        })
    }

    fn put_once(
        &mut self,
        out: &mut Vec<u8>,
        uuid: u64,
        descriptor: impl FnOnce() -> TrackDescriptor,
    ) -> u64 {
        if self.described.insert(uuid) {
            let track_descriptor = Some(TrackDescriptor { uuid: Some(uuid), ..descriptor() });
            put_packet(out, 0, TracePacket { track_descriptor, ..Default::default() });
        }
        uuid
    }
}
