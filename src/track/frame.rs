//! What is known of a frame, whichever way it was found.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// The number at the end of the names of the frame's slices.
    pub token: Option<i64>,
    pub jank: Jank,
    /// The display's period. Only a frame that is estimated from markers has it.
    pub period_ns: Option<u32>,
    /// How long after its planned start the frame began.
    pub late_start_ns: Option<i64>,
    /// How long after its deadline the frame was done. This is negative for a frame that was early.
    pub overrun_ns: Option<i64>,
    /// The last part of its time, after its render thread had finished, in which only the GPU worked on it.
    pub gpu_ns: Option<u64>,
    /// The token of SurfaceFlinger's frame that showed it.
    pub shown_in: Option<i64>,
}

impl Frame {
    /// The name for a frame in a trigger and in a hit.
    pub const NAME: &str = "frame";

    pub fn is_estimate(&self) -> bool {
        self.period_ns.is_some()
    }
}

/// Why a frame was janky, as the frame timeline's `jank_type` bits. No bit is set for a frame that
/// was not janky.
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

/// The reasons that are the app's own fault come first.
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

    /// Types outside `MISSED_FRAME`, such as buffer stuffing or a display that is off, cause no
    /// stutter by themselves. They are kept only together with a type that does.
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
