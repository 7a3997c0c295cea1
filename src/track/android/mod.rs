//! What Android's own markers say: frames, launches, ANRs and low-memory kills.
//!
//! `Markers` parses and pairs every marker, and passes each one on to this module.

mod anrs;
mod call_slices;
mod display;
mod drawn_frames;
mod low_memory;
mod slice_names;
mod startups;

pub use self::call_slices::{CallSlices, method_of};
pub use self::drawn_frames::Drawings;
pub use self::slice_names::{FramePart, FrameRole, Monitor, kept_form};
pub use self::startups::{LaunchMarkers, StartKind};

use self::drawn_frames::DrawnFrames;
use self::startups::Startups;
use super::sink::Sink;
use super::tracker::{Context, Shared};
use super::victims::Victims;

/// Which kinds of evidence for frames and launches the trace has shown. The best kind replaces the
/// others, even for frames and launches that were found before it appeared.
#[derive(Clone, Copy, Debug, Default)]
pub struct AndroidSigns {
    pub has_frame_timeline: bool,
    pub launch_markers: LaunchMarkers,
}

#[derive(Clone, Default)]
pub struct Android {
    frames: DrawnFrames,
    startups: Startups,
    victims: Victims,
}

impl Android {
    /// `pid` is the process that the marker names.
    pub fn begin(&mut self, name: &[u8], role: Option<FrameRole>, pid: i32, context: &mut Context) {
        match role {
            Some(FrameRole::Part(part)) => self.frames.begin(part, pid, context),
            Some(FrameRole::Fence(fence)) => self.frames.begin_fence(fence, pid),
            None => {
                self.startups.begin(name, pid, context);
                low_memory::marker(name, &mut self.victims, context);
            }
        }
    }

    pub fn end(&mut self, role: Option<FrameRole>, start: u64, context: &mut Context) {
        self.frames.note_work(start, context);
        match role {
            Some(FrameRole::Part(part)) => {
                if let Some(frame) = self.frames.end(part, start, context) {
                    self.startups.drawn(frame, context);
                }
            }
            Some(FrameRole::Fence(fence)) if fence.is_wait => {
                self.frames.end_wait(fence.number, context)
            }
            Some(FrameRole::Fence(_)) | None => {}
        }
    }

    pub fn begin_async(&mut self, name: &[u8], context: &mut Context) {
        self.startups.begin_async(name, context);
    }

    /// `start` is `None` if there has been a gap since the slice began.
    pub fn end_async(&mut self, name: &[u8], start: Option<u64>, context: &mut Context) {
        self.startups.end_async(name, start, context);
    }

    pub fn instant(&mut self, name: &[u8], context: &mut Context) {
        self.startups.instant(name, context);
        low_memory::marker(name, &mut self.victims, context);
    }

    pub fn counter(&mut self, name: &[u8], value: i64, context: &mut Context) {
        self.frames.display.counter(name, context.record.ts);
        anrs::counter(name, context);
        low_memory::counter(name, value, &mut self.victims, context);
    }

    pub fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        self.frames.unfinished(shared, sink);
    }
}
