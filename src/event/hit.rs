//! What fired a trigger, and who kills processes for want of memory.

use std::ops::Range;

use super::SECOND;

/// The stall, slice or kill that met a trigger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    /// The kind of stall, or the slice's name.
    pub what: String,
    pub start: u64,
    pub end: u64,
    pub cpu: u16,
    /// 0 where it was no thread's.
    pub tid: i32,
    pub thread: String,
    /// The wait had not ended when the hit was saved. `end` is then the moment at which the wait
    /// passed its limit.
    pub is_still_going: bool,
}

impl Hit {
    /// A kill is explained by this much of its victim's time.
    pub const BEFORE_KILL_NS: u64 = SECOND;
    /// The name for an ANR in a trigger and in a hit.
    pub const ANR: &str = "anr";
    /// Android waits at least this long for an app before it declares an ANR.
    pub const BEFORE_ANR_NS: u64 = 5 * SECOND;

    pub fn ns(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    pub fn killer(&self) -> Option<Killer> {
        Killer::named(&self.what).filter(|_| self.start == self.end)
    }

    pub fn is_kill(&self) -> bool {
        self.killer().is_some()
    }

    pub fn is_anr(&self) -> bool {
        self.what == Self::ANR && self.start == self.end
    }

    /// Returns the range of the thread's time that explains the hit.
    pub fn time_to_explain(&self) -> Range<u64> {
        let lead_ns = match self.is_kill() {
            true => Self::BEFORE_KILL_NS,
            false if self.is_anr() => Self::BEFORE_ANR_NS,
            false => 0,
        };
        self.start.saturating_sub(lead_ns)..self.end
    }
}

/// Who ends processes for want of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Killer {
    /// The kernel's own.
    Oom,
    /// Android's, in lmkd or in an old kernel.
    LowMemory,
    SystemdOomd,
    EarlyOom,
}

impl Killer {
    /// The daemons that kill before the kernel has to. Each daemon's threads have its `name` as
    /// their comm.
    pub const DAEMONS: [Self; 2] = [Self::SystemdOomd, Self::EarlyOom];

    /// Returns the name for this killer in a trigger, in a hit and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Oom => "oom",
            Self::LowMemory => "lmk",
            Self::SystemdOomd => "systemd-oomd",
            Self::EarlyOom => "earlyoom",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let mut all = [Self::Oom, Self::LowMemory].into_iter().chain(Self::DAEMONS);
        all.find(|killer| killer.name() == name)
    }

    /// Whether its kills count as OOM kills. Android's are routine, and are counted apart.
    pub fn is_oom(self) -> bool {
        self != Self::LowMemory
    }

    /// Returns the name for use in a sentence, after the word "the".
    pub fn title(self) -> &'static str {
        match self {
            Self::Oom => "OOM killer",
            Self::LowMemory => "low-memory killer",
            Self::SystemdOomd => "systemd-oomd daemon",
            Self::EarlyOom => "earlyoom daemon",
        }
    }
}
