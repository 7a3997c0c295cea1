//! Which CPUs share a clock. They are neighbours whose frequencies change together.

use crate::event::MICROSECOND;

/// The kernel emits the events for all the CPUs of a cluster in one loop, so they are at most this
/// far apart.
const SAME_CHANGE_WITHIN: u64 = 500 * MICROSECOND;

/// What the events that change one CPU's frequency have shown.
#[derive(Clone, Copy, Default)]
pub struct Changes {
    count: u64,
    /// How many of the changes matched a change that was just made to the CPU numbered one lower.
    shared: u64,
    last_ts: u64,
    pub last_khz: u32,
    pub highest_khz: u32,
}

impl Changes {
    /// Counts a change of frequency. `lower` holds the changes of the CPU numbered one lower.
    pub fn add(&mut self, khz: u32, ts: u64, lower: Self) {
        let is_shared =
            lower.last_khz == khz && ts.saturating_sub(lower.last_ts) <= SAME_CHANGE_WITHIN;
        self.count += 1;
        self.shared += u64::from(is_shared);
        (self.last_ts, self.last_khz, self.highest_khz) = (ts, khz, khz.max(self.highest_khz));
    }

    /// Returns whether the two CPUs share a clock. Not every change has to match, because a few may
    /// be lost or cut off by the ends of the trace.
    pub fn follows(&self, lower: &Self) -> bool {
        self.shared > 0 && self.shared * 10 >= self.count.max(lower.count) * 8
    }

    pub fn is_any(&self) -> bool {
        self.count > 0
    }
}

/// By CPU: the first and last of those that share its clock. `None` where no change was traced.
pub fn clusters(cpus: &[Changes]) -> Vec<Option<(u16, u16)>> {
    let mut clusters = Vec::with_capacity(cpus.len());
    for cluster in cpus.chunk_by(|lower, higher| higher.follows(lower)) {
        let ends = (clusters.len() as u16, (clusters.len() + cluster.len() - 1) as u16);
        clusters.extend(cluster.iter().map(|cpu| cpu.is_any().then_some(ends)));
    }
    clusters
}

/// The first and the last of the CPUs that share a clock.
pub type Cluster = (u16, u16);

pub fn cluster_name((first, last): Cluster) -> String {
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}
