//! Decides when the processes need not be scanned.
//!
//! While the trace shows who runs, ends and is renamed, a scan is for new processes and for memory.
//! There is nothing new without a fork, and no memory grows without a fault.

use nix::sys::resource::{UsageWho, getrusage};

use crate::event::SECOND;

/// A scan is made at least this often, because memory can shrink without a fault, and a single
/// fault can map a huge page.
const LONGEST_PAUSE: u64 = 4 * SECOND;
const FEW_FAULTS: u64 = 64;

/// The kernel's counts since boot, whose growth shows that a scan may find something new.
#[derive(Clone, Copy)]
struct Signs {
    forks: u64,
    faults_of_others: u64,
}

#[derive(Default)]
pub struct ScanPace {
    last: Option<Signs>,
    scanned_at: u64,
    /// Whether the counts were also unchanged at the last scan. A new process needs two scans, and
    /// /proc may show it only some time after its fork was counted.
    was_still: bool,
}

impl ScanPace {
    /// `forks` and `faults` are the kernel's counts. Unless it returns true, a scan must follow.
    pub fn may_skip(
        &mut self,
        is_needed: bool,
        forks: Option<u64>,
        faults: Option<u64>,
        now: u64,
    ) -> bool {
        let own = getrusage(UsageWho::RUSAGE_SELF).ok();
        let own = own.map_or(0, |usage| usage.minor_page_faults() + usage.major_page_faults());
        let signs = forks.zip(faults).map(|(forks, faults)| Signs {
            forks,
            faults_of_others: faults.saturating_sub(own as u64),
        });
        let is_still = signs.zip(self.last).is_some_and(|(now, last)| {
            now.forks == last.forks
                && now.faults_of_others.abs_diff(last.faults_of_others) < FEW_FAULTS
        });
        if !is_needed && is_still && self.was_still && now < self.scanned_at + LONGEST_PAUSE {
            return true;
        }
        *self = Self { last: signs, scanned_at: now, was_still: is_still };
        false
    }
}
