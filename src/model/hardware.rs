//! Hardware counters, and their place in each layout of `sched_switch_with_ctrs`.

use super::window::Merge;
use crate::ftrace::{Field, Schema};

/// `None` where the source has no such counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hardware {
    pub cycles: Option<u64>,
    pub instructions: Option<u64>,
    pub stall_cycles: Option<u64>,
    pub l3_misses: Option<u64>,
    pub l2_misses: Option<u64>,
}

impl Hardware {
    pub fn ipc(&self) -> Option<f64> {
        self.per_cycle(self.instructions)
    }

    /// Of cycles spent waiting for memory.
    pub fn stall_share(&self) -> Option<f64> {
        self.per_cycle(self.stall_cycles)
    }

    fn per_cycle(&self, count: Option<u64>) -> Option<f64> {
        Some(count? as f64 / self.cycles.filter(|&cycles| cycles > 0)? as f64)
    }
}

impl Merge for Hardware {
    fn merge(&mut self, later: &Self) {
        let add = |sum: &mut Option<u64>, more: Option<u64>| {
            more.inspect(|more| sum.get_or_insert(0).merge(more));
        };
        add(&mut self.cycles, later.cycles);
        add(&mut self.instructions, later.instructions);
        add(&mut self.stall_cycles, later.stall_cycles);
        add(&mut self.l3_misses, later.l3_misses);
        add(&mut self.l2_misses, later.l2_misses);
    }
}

/// Qualcomm's `ctrN` count whatever was programmed into them, so they are left to the Events view.
#[derive(Clone)]
pub struct CounterFields {
    pub tid: Field,
    cycles: Option<Field>,
    /// The activity monitor's, which its other two counters must be set against.
    monitor_cycles: Option<Field>,
    instructions: Option<Field>,
    stall_cycles: Option<Field>,
    l3_misses: Option<Field>,
    l2_misses: Option<Field>,
}

impl CounterFields {
    pub fn bind(schema: &Schema) -> Option<Self> {
        Some(Self {
            tid: schema.int(&["prev_pid", "old_pid"])?,
            cycles: schema.int(&["cyc", "cctr"]),
            monitor_cycles: schema.int(&["amu0"]),
            instructions: schema.int(&["inst", "amu1"]),
            stall_cycles: schema.int(&["stallbm", "amu2"]),
            l3_misses: schema.int(&["l3dm"]),
            l2_misses: schema.int(&["l2dm"]),
        })
    }

    /// The values are already differences.
    pub fn read(&self, payload: &[u8]) -> Hardware {
        let read = |field: &Option<Field>| field.as_ref().map(|field| field.bits(payload));
        match read(&self.monitor_cycles) {
            // A CPU with no activity monitor reports zeros for it.
            Some(0) => Hardware { cycles: read(&self.cycles), ..Hardware::default() },
            monitor_cycles => Hardware {
                cycles: monitor_cycles.or(read(&self.cycles)),
                instructions: read(&self.instructions),
                stall_cycles: read(&self.stall_cycles),
                l3_misses: read(&self.l3_misses),
                l2_misses: read(&self.l2_misses),
            },
        }
    }
}
