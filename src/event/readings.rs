//! Readings of the kernel's own counters: pressure, cgroups and interrupts.

/// Time in which tasks were stalled, as the kernel's pressure files count it.
///
/// The order is Perfetto's: CPU, I/O and memory, each with `some` and then `full`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pressure(pub [Option<u64>; 6]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    Cpu = 0,
    Io = 1,
    Memory = 2,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Memory, Self::Io];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Io => "io",
            Self::Memory => "memory",
        }
    }
}

impl Pressure {
    /// Returns the time in which at least one task was stalled.
    pub fn some_ns(&self, resource: Resource) -> Option<u64> {
        self.0[resource as usize * 2]
    }

    /// Returns the time in which all non-idle tasks were stalled.
    pub fn full_ns(&self, resource: Resource) -> Option<u64> {
        self.0[resource as usize * 2 + 1]
    }

    pub fn set(&mut self, resource: Resource, some_ns: Option<u64>, full_ns: Option<u64>) {
        self.0[resource as usize * 2] = some_ns;
        self.0[resource as usize * 2 + 1] = full_ns;
    }
}

/// Counters that only rise. Each is `None` where it was not read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub cpu_ns: Option<u64>,
    /// The time throttled by the cgroup's own CPU quota, summed over CPUs.
    pub throttled_ns: Option<u64>,
    pub oom_kills: Option<u64>,
    pub pressure: Pressure,
}

impl Counts {
    /// Joins each counter with the other's of the same name.
    pub fn combine(
        &self,
        other: &Self,
        join: impl Fn(Option<u64>, Option<u64>) -> Option<u64>,
    ) -> Self {
        let pressure = std::array::from_fn(|at| join(self.pressure.0[at], other.pressure.0[at]));
        Self {
            cpu_ns: join(self.cpu_ns, other.cpu_ns),
            throttled_ns: join(self.throttled_ns, other.throttled_ns),
            oom_kills: join(self.oom_kills, other.oom_kills),
            pressure: Pressure(pressure),
        }
    }

    pub fn map(&self, change: impl Fn(u64) -> u64) -> Self {
        self.combine(self, |count, _| count.map(&change))
    }

    pub fn since(&self, earlier: &Self) -> Self {
        self.combine(earlier, |now, before| now?.checked_sub(before?))
    }
}

/// What a cgroup holds and is allowed, at one time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CgroupLevels {
    pub memory_bytes: Option<u64>,
    /// The lower of its hard and its throttling limit.
    pub memory_limit_bytes: Option<u64>,
    /// In thousandths of a CPU.
    pub quota_millicpus: Option<u64>,
}

/// A reading of one cgroup's files. One that has been removed gets a last one, with no figures.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CgroupReading {
    pub path: String,
    /// The counts are from this time until the side event's.
    pub since: u64,
    pub counts: Counts,
    pub levels: CgroupLevels,
}

impl CgroupReading {
    pub fn has_figures(&self) -> bool {
        (self.counts, self.levels) != Default::default()
    }
}

/// How often one interrupt came, as /proc counts it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InterruptCount {
    pub name: String,
    pub is_soft: bool,
    /// Each CPU that had any, with how many.
    pub by_cpu: Vec<(u16, u64)>,
}
