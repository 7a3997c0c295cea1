//! Time that a trace did not see.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// `None` means all CPUs.
    pub cpu: Option<u16>,
    pub start: u64,
    pub end: u64,
    pub reason: GapReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GapReason {
    /// The kernel or a recorder dropped events, or a page of them could not be read.
    LostEvents,
    /// A switch did not follow from the one before it, so some between them are missing.
    MissingSwitch,
    /// An event that a tracker needs was switched off.
    EventOff,
    /// Someone else stopped or narrowed our tracing.
    TracingOff,
    /// Someone else changed the trace's clock, which also empties its buffer.
    ClockChanged,
    CpuOffline,
    Suspended,
    /// A recorder's ring buffer has overwritten this CPU's earliest events, but still has earlier
    /// events of another CPU.
    Overwritten,
    /// This CPU's events end before the trace does, as the file or its recorder's buffer was full
    /// or cut off.
    Truncated,
    /// Stands for many gaps, and the time between them, once there are too many to list.
    Merged,
}

impl GapReason {
    const NAMED: [(Self, &str); 10] = [
        (Self::LostEvents, "lost_events"),
        (Self::MissingSwitch, "missing_switch"),
        (Self::EventOff, "event_off"),
        (Self::TracingOff, "tracing_off"),
        (Self::ClockChanged, "clock_changed"),
        (Self::CpuOffline, "cpu_offline"),
        (Self::Suspended, "suspended"),
        (Self::Overwritten, "overwritten"),
        (Self::Truncated, "truncated"),
        (Self::Merged, "merged"),
    ];

    /// Returns the name that `report --json` prints and that recordings store.
    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].1
    }

    /// Returns whether events may be missing. An offline CPU hides none, because it did nothing.
    pub fn hides_events(self) -> bool {
        self != Self::CpuOffline
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::NAMED.into_iter().find(|named| named.1 == name).map(|named| named.0)
    }
}
