//! What is known of a frame, whichever way it was found.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// What its slices' names end in.
    pub token: Option<i64>,
    pub jank: Jank,
    /// The display's, for a frame that is estimated from markers.
    pub period_ns: Option<u32>,
    /// From when it should have begun until it did.
    pub late_start_ns: Option<i64>,
    /// From when it should have been done until it was. It is negative for a frame that was early.
    pub overrun_ns: Option<i64>,
    /// The last part of its time, after its render thread had finished, in which only the GPU worked on it.
    pub gpu_ns: Option<u64>,
    /// The token of SurfaceFlinger's frame that showed it.
    pub shown_in: Option<i64>,
}

impl Frame {
    /// What a frame goes by in a trigger and in a hit.
    pub const NAME: &str = "frame";

    pub fn is_estimate(&self) -> bool {
        self.period_ns.is_some()
    }
}

/// Why a frame was janky, as the frame timeline's bits. It has none if the frame was not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Jank(u32);

const NO_JANK: u32 = 1;
const APP_DEADLINE: u32 = 64;
const DROPPED: u32 = 1024;
const RESYNC_JITTER: u32 = 4096;
/// The types that Perfetto's `android_is_missed_frame_type` counts: five of SurfaceFlinger and the
/// display, the app's missed deadline and its resync jitter, and a dropped frame.
const MISSED_FRAME: u32 = 2 | 4 | 8 | 16 | 32 | APP_DEADLINE | RESYNC_JITTER | DROPPED;
const ESTIMATED: u32 = 1 << 31;

/// The app's own fault comes first.
const REASONS: [(u32, &str); 16] = [
    (ESTIMATED, "over the period"),
    (APP_DEADLINE, "app deadline missed"),
    (2, "SurfaceFlinger scheduling"),
    (4, "prediction error"),
    (8, "display HAL"),
    (16, "SurfaceFlinger CPU deadline missed"),
    (32, "SurfaceFlinger GPU deadline missed"),
    (128, "buffer stuffing"),
    (256, "unknown jank"),
    (512, "SurfaceFlinger stuffing"),
    (DROPPED, "dropped"),
    (2048, "not animating"),
    (RESYNC_JITTER, "resync jitter"),
    (8192, "display off"),
    (16384, "display mode change"),
    (32768, "display power mode change"),
];

impl Jank {
    pub const LONGER_THAN_PERIOD: Self = Self(ESTIMATED);

    /// Other types, such as a stuffed buffer or a display that is off, make no stutter by themselves.
    /// They are kept only beside one that does.
    pub fn of_types(types: u32) -> Self {
        Self(if types & MISSED_FRAME == 0 { 0 } else { types & !(NO_JANK | ESTIMATED) })
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn is_janky(self) -> bool {
        self.0 != 0
    }

    pub fn has_missed_app_deadline(self) -> bool {
        self.0 & APP_DEADLINE != 0
    }

    pub fn is_dropped(self) -> bool {
        self.0 & DROPPED != 0
    }

    /// Returns whether all that went wrong did so in SurfaceFlinger or the display.
    pub fn is_after_app(self) -> bool {
        self.is_janky() && self.0 & (ESTIMATED | APP_DEADLINE | RESYNC_JITTER | DROPPED) == 0
    }

    /// `None` for a frame that was not janky.
    pub fn reasons(self) -> Option<String> {
        let named = REASONS.iter().filter(|(bit, _)| self.0 & bit != 0).map(|(_, name)| *name);
        self.is_janky().then(|| Vec::from_iter(named).join(", "))
    }
}
